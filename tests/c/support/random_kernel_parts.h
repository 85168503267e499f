// What the generators of random values, accesses and statements share. Each is asked for something
// of a given type and builds what that needs, so little of a kernel is dead.
#ifndef TG_TESTS_SUPPORT_RANDOM_KERNEL_PARTS_H
#define TG_TESTS_SUPPORT_RANDOM_KERNEL_PARTS_H

#include "support/random_kernel.h"
#include "test.h"
#include "tile/builder.h"

// A buffer, or scratch.
typedef struct random_root {
    int buffer;
    tg_value *scratch;
    tg_dtype dtype;
    tg_shape shape; // With the extents of this launch.
    bool is_written;
} random_root;

typedef struct generator {
    tg_arena *arena;
    tg_builder *b;
    test_kernel_case result;
    bool is_plain;
    int fuel; // Once it is spent, only leaves are made.
    // Few, so that values can be used again.
    int64_t extents[3];
    tg_dtype dtypes[3];
    // These are in scope.
    tg_values values;
    tg_values counters; // Program ids and loop indices.
    TG_LIST(random_root) roots;
} generator;

static inline int64_t between(int64_t lowest, int64_t highest) {
    return test_random_between(lowest, highest);
}

static inline bool one_in(int count) {
    return between(1, count) == 1;
}

// random_value.c

tg_dtype random_dtype(generator *g, tg_kind kinds);
int64_t random_extent(generator *g);
tg_shape random_shape(generator *g);
void random_permutation(int count, int8_t *out_items);
tg_math random_reduction(tg_dtype dtype);

// An index whose value is given, as a constant or an argument.
tg_value *random_known(generator *g, int64_t value);
// One that is about in this range.
tg_value *random_index(generator *g, int64_t lowest, int64_t highest);

tg_value *random_value(generator *g, tg_dtype dtype, tg_shape shape);
// Or a scalar.
tg_value *random_operand(generator *g, tg_dtype dtype, tg_shape shape);
// A float is a whole number of at most 4.
tg_value *random_small(generator *g, tg_dtype dtype, tg_shape shape);
// Likewise, but no float is NaN or a negative zero.
tg_value *random_settled(generator *g, tg_dtype dtype, tg_shape shape);
tg_value *random_dot(generator *g, tg_value *sum);

// random_memory.c

tg_value *random_load(generator *g, tg_dtype dtype, tg_shape shape, bool is_small);
tg_value *random_atomic(generator *g, tg_dtype dtype, tg_shape shape);
// Stores `value` where nothing else will.
void random_observe(generator *g, tg_value *value, bool is_approximate);
void random_store(generator *g);
void random_update(generator *g);
void random_scratch(generator *g);
void random_copy(generator *g);
void random_semaphore(generator *g);
void random_prefetch(generator *g);

// random_kernel.c

tg_value *random_control(generator *g, tg_dtype dtype, tg_shape shape);

#endif
