// What the interpreter's two halves share: values.c has tiles and control flow, memory.c refs.
#ifndef TG_TILE_INTERPRETER_MACHINE_H
#define TG_TILE_INTERPRETER_MACHINE_H

#include "tile/interpreter.h"

typedef struct tg_machine {
    tg_arena *arena;
    const tg_kernel *kernel;
    const tg_interpreter_launch *launch;
    tg_text *printed;
    int64_t *program_ids;
    bool is_first_step; // Along the ordered axes.
    int depth;          // Of regions.
    // Both by id. An element is its bits in memory, so that moving a NaN keeps them.
    uint64_t **tiles;
    struct machine_ref **refs;
} tg_machine;

uint64_t *tg_machine_tile(tg_machine *m, const tg_value *value);

// Element `i` in row-major order. A scalar stands for all.
uint64_t tg_machine_bits(tg_machine *m, const tg_value *value, int64_t i);
tg_scalar tg_machine_get(tg_machine *m, const tg_value *value, int64_t i);
void tg_machine_set(tg_machine *m, const tg_value *value, int64_t i, tg_scalar element);

void tg_machine_coordinates(const tg_shape *shape, int64_t i, int64_t *out_coordinates);

_Noreturn void tg_machine_fail(tg_machine *m, const tg_op *op, tg_code code, const char *message);

// For the opcodes from BUFFER to WAIT.
void tg_machine_run_memory_op(tg_machine *m, const tg_op *op);

#endif
