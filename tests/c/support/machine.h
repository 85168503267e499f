// What the interpreter's two halves share: interpreter.c has values, interpreter_memory.c refs.
#ifndef TG_TESTS_MACHINE_H
#define TG_TESTS_MACHINE_H

#include "support/interpreter.h"

typedef struct machine {
    tg_arena *arena;
    const tg_kernel *kernel;
    const test_launch *launch;
    tg_text *printed;
    int64_t *program_ids;
    bool is_first_step; // Along the ordered axes.
    int depth;          // Of regions.
    // Both by id. An element is its bits in memory, so that moving a NaN keeps them.
    uint64_t **tiles;
    struct machine_ref **refs;
} machine;

uint64_t *machine_tile(machine *m, const tg_value *value);

// Element `i` in row-major order. A scalar stands for all.
uint64_t machine_bits(machine *m, const tg_value *value, int64_t i);
tg_scalar machine_get(machine *m, const tg_value *value, int64_t i);
void machine_set(machine *m, const tg_value *value, int64_t i, tg_scalar element);

void machine_coordinates(const tg_shape *shape, int64_t i, int64_t *out_coordinates);

_Noreturn void machine_fail(machine *m, const tg_op *op, tg_code code, const char *message);

// For the opcodes from BUFFER to WAIT.
void machine_run_memory_op(machine *m, const tg_op *op);

#endif
