// What the files of the CPU emitter share.
#ifndef TG_EMIT_CPU_EMITTER_H
#define TG_EMIT_CPU_EMITTER_H

#include "emit/cpu.h"
#include "emit/emitter.h"

// helpers.c: types and small functions.

void tg_cpu_declare_types(tg_emitter *emitter);
const char *tg_cpu_type(tg_dtype dtype, bool is_vector);
const char *tg_cpu_pointer_type(tg_dtype dtype);
const char *tg_cpu_helper_text(tg_emitter *emitter, const tg_helper_request *wanted);
const char *tg_cpu_placeholder(tg_emitter *emitter, const tg_helper_request *wanted, char letter);

// math.c: the backend's arithmetic.

const tg_term *tg_cpu_spread(tg_emitter *emitter, tg_element element);
const tg_term *tg_cpu_apply(tg_emitter *emitter, tg_math math, const tg_element *operands,
                            bool is_vector);
const tg_sum *tg_cpu_divide(tg_emitter *emitter, const tg_sum *a, const tg_sum *b);
tg_element tg_cpu_convert(tg_emitter *emitter, tg_element x, tg_dtype dtype);
tg_element tg_cpu_bitcast(tg_emitter *emitter, tg_element x, tg_dtype dtype);

// access.c: reading and writing memory.

tg_element tg_cpu_read(tg_emitter *emitter, const tg_memory *tile, const tg_point *point);
void tg_cpu_write(tg_emitter *emitter, const tg_memory *tile, const tg_point *point,
                  tg_element value);
tg_element tg_cpu_load(tg_emitter *emitter, const tg_op *op, const tg_point *point);
void tg_cpu_store(tg_emitter *emitter, const tg_op *op);
tg_element tg_cpu_atomic(tg_emitter *emitter, const tg_op *op, const tg_point *point);
tg_element tg_cpu_compare_swap(tg_emitter *emitter, const tg_op *op);
void tg_cpu_await(tg_emitter *emitter, const tg_op *op);
void tg_cpu_prefetch(tg_emitter *emitter, const tg_op *op);
// Fetches what a load with scalar indices has at `point`, which may be outside its tile.
void tg_cpu_prefetch_load(tg_emitter *emitter, const tg_op *op, const tg_point *point);

// together.c: one value at several points.

enum {
    TG_CPU_TOGETHER = 4
};

const tg_element *tg_cpu_compute_together(tg_emitter *emitter, const tg_value *value,
                                          const tg_point *const *points);
// Makes `tg_emit_value` give that element, until it is asked for another point.
void tg_cpu_remember(tg_emitter *emitter, const tg_value *value, const tg_point *point,
                     tg_element element);

// nest.c: loops over the points of a tile.

typedef struct tg_nest {
    const tg_shape *shape;
    int lane_axis;         // TG_NO_AXIS to take one element at a time.
    const tg_point *outer; // Or NULL. Axes that it has a coordinate for are not looped over.
    const tg_sum *bounds[TG_MAX_RANK]; // Or NULL. Coordinates from these on are skipped.
    void (*body)(tg_emitter *emitter, const tg_point *point, void *context);
    void *context;
    const tg_value *computed; // Or NULL. What the body asks for at its own point.
} tg_nest;

void tg_cpu_nest(tg_emitter *emitter, const tg_nest *nest);
// Loops over the first `count` multiples of `step`, and gives the index. One trip needs no loop.
const tg_sum *tg_cpu_open_range(tg_emitter *emitter, int64_t count, int64_t step);
void tg_cpu_close_range(tg_emitter *emitter, int64_t count);
// The point of a tile's register `number`.
const tg_point *tg_cpu_register_point(tg_emitter *emitter, const tg_shape *shape, int64_t number);
// Makes `registers` the value's, and copies them to memory if it lives there too.
void tg_cpu_bind_registers(tg_emitter *emitter, const tg_value *value, const tg_term **registers);
bool tg_cpu_recall(tg_emitter *emitter, const tg_value *value, const tg_point *point,
                   tg_element *out_element);

// fill.c: the memory of stored tiles.

// Memory for as long as `value` is used.
tg_memory *tg_cpu_allocate(tg_emitter *emitter, const tg_value *value, bool is_padded);
// Padded memory for the present op alone.
tg_memory *tg_cpu_borrow(tg_emitter *emitter, tg_dtype dtype, const tg_shape *shape);
void tg_cpu_fill(tg_emitter *emitter, const tg_memory *tile, const tg_value *value);
// Only the part of that shape from `origin` on.
void tg_cpu_fill_part(tg_emitter *emitter, const tg_memory *tile, const tg_value *value,
                      const tg_point *origin, const tg_shape *part);

// reduce.c, dot.c and control.c: one op each, with its results bound.

void tg_cpu_reduce(tg_emitter *emitter, const tg_op *op);
void tg_cpu_dot(tg_emitter *emitter, const tg_op *op);
void tg_cpu_control(tg_emitter *emitter, const tg_op *op);

// entry.c

void tg_cpu_region(tg_emitter *emitter, const tg_region *region);

#endif
