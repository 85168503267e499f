// Builds tile IR op by op, inside an arena run. An ill-typed op fails the run.
#ifndef TG_TILE_BUILDER_H
#define TG_TILE_BUILDER_H

#include "tile/types.h"

typedef struct tg_builder {
    tg_arena *arena;
    tg_kernel *kernel;
    tg_location location;      // Given to each new op.
    TG_LIST(tg_region *) open; // New ops go to the last.
} tg_builder;

// Starts an empty kernel, which is `builder->kernel` and is whole whenever no loop or `if` is open.
tg_builder *tg_tile_begin(tg_arena *arena, const char *name);

// These declare a part of the kernel's signature, and give its number.
int tg_tile_declare_argument(tg_builder *builder);
int tg_tile_declare_buffer(tg_builder *builder, tg_dtype dtype, bool is_written);
int tg_tile_declare_axis(tg_builder *builder, tg_grid_axis axis);

tg_value *tg_tile_argument(tg_builder *builder, int number, bool is_size);
tg_value *tg_tile_program_id(tg_builder *builder, int axis);
tg_value *tg_tile_constant(tg_builder *builder, tg_dtype dtype, tg_scalar value);
tg_value *tg_tile_number(tg_builder *builder, tg_dtype dtype, double value);
tg_value *tg_tile_index(tg_builder *builder, int64_t value);
tg_value *tg_tile_iota(tg_builder *builder, tg_dtype dtype, tg_shape shape, int axis);

tg_value *tg_tile_math(tg_builder *builder, tg_math math, tg_value *const *operands);
tg_value *tg_tile_unary(tg_builder *builder, tg_math math, tg_value *x);
tg_value *tg_tile_binary(tg_builder *builder, tg_math math, tg_value *a, tg_value *b);
tg_value *tg_tile_ternary(tg_builder *builder, tg_math math, tg_value *a, tg_value *b, tg_value *c);

// These give `x` itself where they would change nothing.
tg_value *tg_tile_cast(tg_builder *builder, tg_value *x, tg_dtype dtype);
tg_value *tg_tile_bitcast(tg_builder *builder, tg_value *x, tg_dtype dtype);
tg_value *tg_tile_broadcast(tg_builder *builder, tg_value *x, tg_shape shape);
tg_value *tg_tile_reshape(tg_builder *builder, tg_value *x, tg_shape shape);

tg_value *tg_tile_transpose(tg_builder *builder, tg_value *x, const int8_t *axes);
tg_value *tg_tile_slice(tg_builder *builder, tg_value *x, const int64_t *starts,
                        const int64_t *steps, tg_shape shape);
tg_value *tg_tile_concatenate(tg_builder *builder, tg_value *const *pieces, int count, int axis);
tg_value *tg_tile_reduce(tg_builder *builder, tg_math math, tg_value *x, uint32_t axis_set);
tg_value *tg_tile_dot(tg_builder *builder, tg_value *a, tg_value *b, tg_value *sum);

// Control flow. `begin` opens the op's first region, `next` yields from it and opens the second,
// and `end` yields from the last and gives the op's results. Parameters are in the op's regions.
tg_op *tg_tile_begin_for(tg_builder *builder, tg_value *lower, tg_value *upper, tg_value *step,
                         tg_value *const *initial, int count);
tg_op *tg_tile_begin_while(tg_builder *builder, tg_value *const *initial, int count);
tg_op *tg_tile_begin_if(tg_builder *builder, tg_value *condition);
void tg_tile_next(tg_builder *builder, tg_op *op, tg_value *const *yields, int count);
// An `if` without results may end after its first region.
tg_value **tg_tile_end(tg_builder *builder, tg_op *op, tg_value *const *yields, int count);

static inline tg_value *tg_tile_loop_index(const tg_op *loop) {
    return loop->regions[0].parameters.items[0];
}

static inline tg_value *tg_tile_loop_carried(const tg_op *loop, int i) {
    return loop->regions[0].parameters.items[1 + i];
}

// `dynamic` has an index for each TG_DYNAMIC in `shape`.
tg_value *tg_tile_buffer(tg_builder *builder, int number, tg_shape shape, tg_value *const *dynamic);
tg_value *tg_tile_scratch(tg_builder *builder, tg_dtype dtype, tg_shape shape);
// `steps` may be NULL for ones. `shape` is the view's, without the dropped axes.
tg_value *tg_tile_view_slice(tg_builder *builder, tg_value *ref, tg_value *const *starts,
                             const int64_t *steps, uint32_t dropped, tg_shape shape,
                             tg_value *const *dynamic);
tg_value *tg_tile_view_as(tg_builder *builder, tg_value *ref, tg_dtype dtype, tg_shape shape);
// All extents of its type are TG_DYNAMIC.
tg_value *tg_tile_view_strided(tg_builder *builder, tg_value *ref, tg_value *offset, int rank,
                               tg_value *const *extents, tg_value *const *strides);

// The access whose axis i runs along axis i of `ref`, from `starts` (NULL for zeros), all tested.
tg_access tg_tile_window(tg_builder *builder, tg_value *ref, tg_value *const *starts);
tg_value *tg_tile_load(tg_builder *builder, tg_access access, tg_shape shape);
void tg_tile_store(tg_builder *builder, tg_access access);
tg_value *tg_tile_atomic(tg_builder *builder, tg_math math, tg_access access);
tg_value *tg_tile_compare_swap(tg_builder *builder, tg_value *ref, tg_value *expected,
                               tg_value *desired);
void tg_tile_prefetch(tg_builder *builder, tg_value *ref, tg_value *const *indices);
void tg_tile_copy(tg_builder *builder, tg_value *source, tg_value *destination);
void tg_tile_signal(tg_builder *builder, tg_value *semaphore, tg_value *amount);
void tg_tile_wait(tg_builder *builder, tg_value *semaphore, tg_value *amount);

void tg_tile_check(tg_builder *builder, tg_value *condition, const char *message,
                   tg_value *const *values, int count);
void tg_tile_print(tg_builder *builder, const char *message, tg_value *const *values, int count);

// Any op without regions, for passes and the parser. `stated` supplies what the operands leave
// open of the result's type. Gives the result, or NULL if the opcode has none.
tg_value *tg_tile_append(tg_builder *builder, tg_opcode code, tg_value *const *operands, int count,
                         const tg_attributes *attributes, const tg_type *stated);

// Likewise begins any op with regions.
tg_op *tg_tile_begin_op(tg_builder *builder, tg_opcode code, tg_value *const *operands, int count);

#endif
