// What the files of the CPU emitter share.
//
// Statements (stores, reductions, dots and the filling of stored tiles) open loop nests, and ask
// for the values that they need at a point of the nest. Asking for a value computes it there.
#ifndef TG_EMIT_CPU_EMITTER_H
#define TG_EMIT_CPU_EMITTER_H

#include "emit/cpu.h"
#include "emit/storage.h"
#include "emit/sum.h"
#include "emit/workspace.h"

// A place in a tile: one element, or one for each lane of a vector.
typedef struct tg_point {
    const tg_sum *at[TG_MAX_RANK]; // Of the first lane.
    int lane_axis;                 // TG_NO_AXIS for one element.
    int64_t lane_step;
    const tg_sum *valid; // How many lanes are inside the tile. The others may hold anything.
} tg_point;

typedef enum tg_form {
    TG_FORM_SCALAR, // `term`, the same in all lanes.
    TG_FORM_VECTOR, // `term`.
    TG_FORM_LINEAR, // An i64 that is `base` + lane * `step`. No i64 has the scalar form.
    TG_FORM_PREFIX, // A bool that is true in the lanes below `base`.
} tg_form;

// What a value holds at a point.
typedef struct tg_element {
    tg_form form;
    tg_dtype dtype;
    const tg_term *term;
    const tg_sum *base;
    const tg_sum *step;
    bool is_number; // A float constant but NaN or -0, with which min and max are cheap.
    bool is_zero;   // That constant is 0.
} tg_element;

// A ref, or the memory of a stored tile.
typedef struct tg_memory {
    tg_dtype dtype;
    int rank;
    const tg_term *pointer;
    const tg_sum *extents[TG_MAX_RANK];
    const tg_sum *strides[TG_MAX_RANK];
    const tg_term *in_range; // If not NULL and false, nothing of it is.
    int padded_axis;         // Whole vectors may be written along it.
} tg_memory;

typedef struct tg_binding {
    const tg_memory *memory;
    const tg_term **registers;
    tg_element element;    // A scalar's value, or a tile's at `point`.
    const tg_point *point; // The last that was asked for.
} tg_binding;

typedef struct tg_emitter {
    tg_arena *arena;
    const tg_kernel *kernel;
    const tg_target *target;
    int lanes;
    tg_code_writer *code;
    const tg_storage *storage; // By value id.
    tg_binding *bindings;      // Likewise.
    const tg_sum **program_ids;
    int position; // Of the op being written, as `tg_storage` counts.
    tg_workspace workspace;
    tg_text helpers;
    tg_map helper_names;
    tg_cpu_source source;
} tg_emitter;

// cpu_helpers.c: types, and functions that are written into the source when first named.

void tg_cpu_declare_types(tg_emitter *emitter);
const char *tg_cpu_type(tg_dtype dtype, bool is_vector);
const char *tg_cpu_pointer_type(tg_dtype dtype);
const char *tg_cpu_helper(tg_emitter *emitter, const char *name, tg_dtype dtype, bool is_vector);

// cpu_math.c: arithmetic on elements.

tg_element tg_cpu_element(tg_emitter *emitter, tg_dtype dtype, const tg_term *term, bool is_vector);
tg_element tg_cpu_linear(const tg_sum *base, const tg_sum *step);
tg_element tg_cpu_index(tg_emitter *emitter, const tg_sum *value);
tg_element tg_cpu_constant(tg_emitter *emitter, tg_dtype dtype, tg_scalar value);
bool tg_cpu_is_uniform(tg_element element);
// Only a uniform element can be a scalar.
const tg_term *tg_cpu_term(tg_emitter *emitter, tg_element element, bool is_vector);
tg_element tg_cpu_math(tg_emitter *emitter, tg_math math, const tg_element *operands);
tg_element tg_cpu_binary(tg_emitter *emitter, tg_math math, tg_element a, tg_element b);
tg_element tg_cpu_cast(tg_emitter *emitter, tg_element x, tg_dtype dtype);
tg_element tg_cpu_bitcast(tg_emitter *emitter, tg_element x, tg_dtype dtype);

// cpu_value.c: a value at a point.

// Points are compared by address, so one must not change once it has been asked for.
tg_point *tg_cpu_point(tg_emitter *emitter);
tg_point *tg_cpu_copy_point(tg_emitter *emitter, const tg_point *point);
tg_element tg_cpu_coordinate(tg_emitter *emitter, const tg_point *point, int axis);
tg_element tg_cpu_value(tg_emitter *emitter, const tg_value *value, const tg_point *point);
// Ignores any storage that the op's result has.
tg_element tg_cpu_compute(tg_emitter *emitter, const tg_op *op, const tg_point *point);
const tg_sum *tg_cpu_index_of(const tg_emitter *emitter, const tg_value *index);

// cpu_ref.c: the layout of refs and stored tiles.

const tg_memory *tg_cpu_ref(tg_emitter *emitter, const tg_op *op);
// Memory for as long as `value` is used.
tg_memory *tg_cpu_allocate(tg_emitter *emitter, const tg_value *value, bool is_padded);
// Padded memory for the present op alone.
tg_memory *tg_cpu_borrow(tg_emitter *emitter, tg_dtype dtype, const tg_shape *shape);
// The same dense memory in another shape.
const tg_memory *tg_cpu_reshape(tg_emitter *emitter, const tg_memory *memory,
                                const tg_shape *shape);

// cpu_access.c: reading and writing memory.

tg_element tg_cpu_read(tg_emitter *emitter, const tg_memory *tile, const tg_point *point);
void tg_cpu_write(tg_emitter *emitter, const tg_memory *tile, const tg_point *point,
                  tg_element value);
tg_element tg_cpu_load(tg_emitter *emitter, const tg_op *op, const tg_point *point);
void tg_cpu_store(tg_emitter *emitter, const tg_op *op);
tg_element tg_cpu_atomic(tg_emitter *emitter, const tg_op *op, const tg_point *point);
tg_element tg_cpu_compare_swap(tg_emitter *emitter, const tg_op *op);
void tg_cpu_prefetch(tg_emitter *emitter, const tg_op *op);
// Fetches what a load with scalar indices has at `point`, which may be outside its tile.
void tg_cpu_prefetch_load(tg_emitter *emitter, const tg_op *op, const tg_point *point);

// cpu_nest.c: loops over the points of a tile.

typedef struct tg_nest {
    const tg_shape *shape;
    int lane_axis;         // TG_NO_AXIS to take one element at a time.
    const tg_point *outer; // Or NULL. Axes that it has a coordinate for are not looped over.
    const tg_sum *bounds[TG_MAX_RANK]; // Or NULL. Coordinates from these on are skipped.
    void (*body)(tg_emitter *emitter, const tg_point *point, void *context);
    void *context;
} tg_nest;

void tg_cpu_nest(tg_emitter *emitter, const tg_nest *nest);
// Loops over the first `count` multiples of `step`, and gives the index. One trip needs no loop.
const tg_sum *tg_cpu_open_range(tg_emitter *emitter, int64_t count, int64_t step);
void tg_cpu_close_range(tg_emitter *emitter, int64_t count);
// The point of a tile's register `number`.
const tg_point *tg_cpu_register_point(tg_emitter *emitter, const tg_shape *shape, int64_t number);
// Makes `registers` the value's, and copies them to memory if it lives there too.
void tg_cpu_bind_registers(tg_emitter *emitter, const tg_value *value, const tg_term **registers);

// cpu_fill.c: computing a value into memory.

void tg_cpu_fill(tg_emitter *emitter, const tg_memory *tile, const tg_value *value);
// Only the part of that shape from `origin` on.
void tg_cpu_fill_part(tg_emitter *emitter, const tg_memory *tile, const tg_value *value,
                      const tg_point *origin, const tg_shape *part);

// cpu_reduce.c, cpu_dot.c and cpu_control.c: one op each, with its results bound.

void tg_cpu_reduce(tg_emitter *emitter, const tg_op *op);
void tg_cpu_dot(tg_emitter *emitter, const tg_op *op);
void tg_cpu_control(tg_emitter *emitter, const tg_op *op);

// cpu.c

void tg_cpu_region(tg_emitter *emitter, const tg_region *region);

#endif
