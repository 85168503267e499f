// What the CPU and GPU emitters share.
//
// Statements (stores, reductions, dots and the filling of stored tiles) open loop nests, and ask
// for the values that they need at a point of the nest. Asking for a value computes it there.
#ifndef TG_EMIT_EMITTER_H
#define TG_EMIT_EMITTER_H

#include "device/target.h"
#include "emit/layout.h"
#include "emit/storage.h"
#include "emit/sum.h"
#include "emit/workspace.h"

// A place in a tile: one element, or one for each lane of a vector.
typedef struct tg_point {
    const tg_sum *at[TG_MAX_RANK]; // Of the first lane.
    int lane_axis;                 // TG_NO_AXIS for one element.
    int64_t lane_step;
    const tg_sum *valid; // How many lanes are inside the tile. The others may hold anything.
    // In a group, unless `layout` is NULL, the point is this slot of the present item.
    const tg_layout *layout;
    const tg_sum *slot[TG_MAX_RANK];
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

// The bytes that a ref or a stored tile may touch, in a group.
typedef struct tg_footprint {
    const tg_value *buffer; // Or NULL for a part of the working memory.
    bool is_local;
    int64_t offset;
    int64_t bytes;
} tg_footprint;

// A ref, or the memory of a stored tile.
typedef struct tg_memory {
    tg_dtype dtype;
    int rank;
    const tg_term *pointer;
    const tg_sum *extents[TG_MAX_RANK];
    const tg_sum *strides[TG_MAX_RANK];
    const tg_term *in_range; // If not NULL and false, nothing of it is.
    int padded_axis;         // Whole vectors may be written along it.
    bool is_aligned;         // The pointer is known to suit any vector.
    tg_footprint block;
} tg_memory;

typedef struct tg_binding {
    const tg_memory *memory;
    const tg_term **registers;       // On a CPU, one for each vector.
    const struct tg_registers *held; // In a group.
    tg_element element;              // A scalar's value, or a tile's at `point`.
    const tg_point *point;           // The last that was asked for.
} tg_binding;

typedef struct tg_emitter {
    tg_arena *arena;
    const struct tg_backend *backend;
    const tg_kernel *kernel;
    const tg_target *target;
    int lanes; // Of every vector. In a group, each nest sets it.
    tg_code_writer *code;
    const tg_storage *storage; // By value id.
    tg_binding *bindings;      // Likewise.
    const tg_sum **program_ids;
    int position; // Of the op being written, as `tg_storage` counts.
    tg_workspace workspace;
    tg_text helpers;
    tg_map helper_names;
    tg_op_list sites;
    struct tg_group *group; // NULL on a CPU.
} tg_emitter;

// A small function of generated code that was asked for.
typedef struct tg_helper_request {
    const char *name;
    const char *full_name;
    tg_dtype dtype;
    bool is_vector;
    bool is_local; // Its pointer is to local memory.
    int lane;      // Whose text is being written, or -1.
} tg_helper_request;

// All that the shared files leave to an emitter.
typedef struct tg_backend {
    const char *(*type)(tg_emitter *emitter, tg_dtype dtype, bool is_vector);
    const char *(*pointer_type)(tg_emitter *emitter, const tg_memory *memory);
    const char *(*helper_text)(tg_emitter *emitter, const tg_helper_request *wanted);
    const char *(*placeholder)(tg_emitter *emitter, const tg_helper_request *wanted, char letter);

    // A positive NaN or infinity.
    const char *(*special)(tg_emitter *emitter, tg_dtype dtype, bool is_nan);
    // An element of any other form as a vector.
    const tg_term *(*spread)(tg_emitter *emitter, tg_element element);
    const tg_term *(*apply)(tg_emitter *emitter, tg_math math, const tg_element *operands,
                            bool is_vector);
    const tg_sum *(*divide)(tg_emitter *emitter, const tg_sum *a, const tg_sum *b);
    // To another dtype than its own and bool.
    tg_element (*convert)(tg_emitter *emitter, tg_element x, tg_dtype dtype);
    tg_element (*bitcast)(tg_emitter *emitter, tg_element x, tg_dtype dtype);

    tg_term *(*argument)(tg_emitter *emitter, int number);
    const tg_term *(*buffer)(tg_emitter *emitter, const tg_memory *memory, int number);
    // From the value's registers or memory. False if it has none.
    bool (*recall)(tg_emitter *emitter, const tg_value *value, const tg_point *point,
                   tg_element *out_element);
    tg_element (*load)(tg_emitter *emitter, const tg_op *op, const tg_point *point);
} tg_backend;

// helpers.c: functions that are written into the source when first named.

enum {
    TG_FOR_SCALARS = 1,
    TG_FOR_VECTORS = 2,
    TG_FOR_BOTH = TG_FOR_SCALARS | TG_FOR_VECTORS
};

// In the text, a `$` and a letter is the backend's placeholder, except for:
//   $V  the type, scalar or vector      $T  its element      $N  the helper's own name
//   $F  the name that was asked for     $(name)  another helper     $[name]  its scalar form
//   `...`  is repeated for each lane, with commas between and the lane's number for #
typedef struct tg_helper {
    const char *names; // Each between spaces.
    tg_kind kinds;
    int forms;
    int machines; // A set of the backend's, or 0 for any.
    const char *text;
} tg_helper;

// The text of the first row that fits. `machines` are those that the target counts as.
const char *tg_emit_find_helper(tg_emitter *emitter, const tg_helper *rows, int count,
                                const tg_helper_request *wanted, int machines);
// Gives the function's name. Only `name`, `dtype`, `is_vector` and `is_local` need to be set.
const char *tg_emit_request(tg_emitter *emitter, tg_helper_request wanted);
const char *tg_emit_helper(tg_emitter *emitter, const char *name, tg_dtype dtype, bool is_vector);
// Appends to the helpers, expanding lanes.
void tg_emit_preamble(tg_emitter *emitter, const char *text);
// Whether this is the first time that `name` is claimed for a declaration.
bool tg_emit_claim(tg_emitter *emitter, const char *name);
// The dtype whose C type holds one of `dtype`: halves are bits.
tg_dtype tg_emit_held_as(tg_dtype dtype);

// element.c: arithmetic on elements.

tg_element tg_emit_element(tg_emitter *emitter, tg_dtype dtype, const tg_term *term,
                           bool is_vector);
tg_element tg_emit_linear(const tg_sum *base, const tg_sum *step);
tg_element tg_emit_index(tg_emitter *emitter, const tg_sum *value);
tg_element tg_emit_constant(tg_emitter *emitter, tg_dtype dtype, tg_scalar value);
// Whether it is the same in all lanes.
bool tg_emit_is_uniform(tg_element element);
// Only a uniform element can be a scalar.
const tg_term *tg_emit_term(tg_emitter *emitter, tg_element element, bool is_vector);
tg_element tg_emit_math(tg_emitter *emitter, tg_math math, const tg_element *operands);
tg_element tg_emit_binary(tg_emitter *emitter, tg_math math, tg_element a, tg_element b);
tg_element tg_emit_cast(tg_emitter *emitter, tg_element x, tg_dtype dtype);
// The C operator that is `math` for `dtype` where nothing overflows, or NULL.
const char *tg_emit_operator(tg_math math, tg_dtype dtype);

// value.c: a value at a point.

// Points are compared by address, so one must not change once it has been asked for.
tg_point *tg_emit_point(tg_emitter *emitter);
tg_point *tg_emit_copy_point(tg_emitter *emitter, const tg_point *point);
// The point of a tile whose axis i is at axis `followed[i]` of `point`, or at 0 for TG_NO_AXIS.
tg_point *tg_emit_follow_point(tg_emitter *emitter, const tg_point *point, int rank,
                               const int *followed);
// Where the operand of a broadcast, reshape, transpose or slice has the result's `point`.
const tg_point *tg_emit_source_point(tg_emitter *emitter, const tg_op *op, const tg_point *point);
tg_element tg_emit_coordinate(tg_emitter *emitter, const tg_point *point, int axis);
tg_element tg_emit_value(tg_emitter *emitter, const tg_value *value, const tg_point *point);
// Ignores any storage that the op's result has. The op has no effect, and is no reduction or dot.
tg_element tg_emit_compute(tg_emitter *emitter, const tg_op *op, const tg_point *point);
const tg_sum *tg_emit_index_of(const tg_emitter *emitter, const tg_value *index);
const tg_sum *tg_emit_grid_extent(tg_emitter *emitter, const tg_grid_axis *axis);
// Sets the program ids of the parallel axes, from their number in row-major order.
void tg_emit_bind_point(tg_emitter *emitter, const tg_term *point);

// ref.c: the layout of refs and stored tiles.

// Dense, and as yet without a pointer.
tg_memory *tg_emit_dense(tg_emitter *emitter, tg_dtype dtype, const tg_shape *shape);
// A buffer or a view.
const tg_memory *tg_emit_ref(tg_emitter *emitter, const tg_op *op);
// The same dense memory in another shape.
const tg_memory *tg_emit_reshape(tg_emitter *emitter, const tg_memory *memory,
                                 const tg_shape *shape);
// The same strides from another first element.
tg_memory *tg_emit_shift(tg_emitter *emitter, const tg_memory *memory, const tg_sum *offset);

// place.c: where the lanes of an access are, and which of them take part.

typedef struct tg_lane_place {
    const tg_memory *memory;
    bool is_vector;
    tg_element offset;
    const tg_term *condition; // For all lanes together, or NULL.
    const tg_sum *low;        // Only lanes from `low` up to `high` take part.
    const tg_sum *high;
    const tg_term *lanes; // Of those, only where this vector is true, if it is not NULL.
} tg_lane_place;

// At the first element.
tg_lane_place tg_emit_place(tg_emitter *emitter, const tg_memory *memory, const tg_point *point);
void tg_emit_advance(tg_emitter *emitter, tg_lane_place *where, int axis, tg_element position);
tg_lane_place tg_emit_locate(tg_emitter *emitter, const tg_access *access, const tg_point *point,
                             bool is_load);
tg_lane_place tg_emit_locate_in_tile(tg_emitter *emitter, const tg_memory *tile,
                                     const tg_point *point);
// Of the first lane, if the offset is linear.
const tg_term *tg_emit_address(tg_emitter *emitter, const tg_lane_place *where);

#endif
