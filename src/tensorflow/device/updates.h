// The ops on variables that the device runs itself, and what each computes.
#ifndef TG_TENSORFLOW_DEVICE_UPDATES_H
#define TG_TENSORFLOW_DEVICE_UPDATES_H

#include "tensorflow/device/eager.h"

// What an input is, and the shape in which the import gets it. Variables come first.
typedef enum tg_operand_role {
    TG_OPERAND_WHOLE = 'w',   // As the first input, and flattened to a vector.
    TG_OPERAND_SCALAR = 's',  // Of the variable's dtype.
    TG_OPERAND_TABLE = 't',   // Flattened to rows.
    TG_OPERAND_INDICES = 'i', // Of the table's rows, as a vector. If int32, they are in range.
    TG_OPERAND_ROWS = 'r',    // One for each index, or a scalar.
} tg_operand_role;

typedef struct tg_update {
    const char *op;
    uint32_t dtypes;
    const char *roles; // One for each input.
    // Gives the op's output if it has one, and else the new value of each variable. A single
    // variable is overwritten while it is read, so its value must be elementwise or a scatter.
    tg_eager_import *import;
} tg_update;

// NULL if only the CPU can run the op.
const tg_update *tg_updates_find(const char *op);

// That of the node's op, which has one.
tg_eager_import tg_updates_import;

#endif
