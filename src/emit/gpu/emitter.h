// What the files of the GPU emitter share.
//
// All items of a group run the kernel's control flow together, and each has its own copy of every
// scalar. A statement is a nest in which each item visits its slots of a layout.
#ifndef TG_EMIT_GPU_EMITTER_H
#define TG_EMIT_GPU_EMITTER_H

#include "emit/emitter.h"
#include "emit/gpu.h"

enum {
    TG_WARP_ITEMS = 32 // In CUDA, they run a matrix instruction or an exchange together.
};

// What differs between languages, apart from the rows of helpers.c.
typedef struct tg_gpu_dialect {
    const char *preamble;   // Defines HELPER, which starts the definition of an inline function.
    const char *f64_pragma; // Or NULL.
    const char *wide_atomics_pragma;
    const char *entry;       // What stands before the function's name. `$` is the group's size.
    const char *heavy_entry; // For a kernel that needs registers more than company, or NULL.
    const char *global;      // What a pointer's type starts with.
    const char *local;
    const char *local_array; // What the declaration of local memory starts with.
    const char *restricted;
    const char *item;
    const char *group;
    const char *barrier; // For all memory.
    const char *fence;   // Orders an item's accesses as other groups see them.
    const char *unroll;
    bool has_arrays;  // Of buffers and of arguments, in place of a parameter for each.
    bool has_offsets; // After each buffer.
    bool adds_floats; // Atomically.
    // Vectors have operators, and need no alignment in memory. Otherwise they are structs. Either
    // way their lanes are `.s0` to `.sf`.
    bool has_vectors;
    bool has_methods; // The lanes of its structs are instead `.s0()` to `.sf()`.
} tg_gpu_dialect;

// Where a tile lives. One that is in neither place is computed at each use. Uses in its layout
// read the registers, and the others the memory.
typedef struct tg_gpu_plan {
    const tg_layout *layout;    // In which it is computed when it is stored, or copied by a fill.
    const tg_layout *visited;   // In which a reduction goes through its operand.
    const tg_layout *exchanged; // The same, once the items of a warp have shared their totals.
    bool in_registers;
    bool in_memory;
    bool is_firm; // The layout comes from a dot, and what is computed from the tile keeps it.
} tg_gpu_plan;

// A private array of an item's slots, in row-major order. They are scalars if there is one lane.
typedef struct tg_registers {
    tg_dtype dtype;
    const tg_layout *layout;
    const tg_term *array;
} tg_registers;

typedef TG_LIST(struct tg_gpu_construct *) tg_gpu_flows;

typedef struct tg_group {
    const tg_gpu_dialect *dialect;
    int size;
    int lanes;             // The most that a plain nest has.
    const tg_term *item;   // Its number, an i32.
    const tg_term *point;  // Of the grid's parallel axes.
    tg_gpu_plan *plans;    // By value id.
    tg_op_list reductions; // All of the kernel's.
    tg_op_list buffers;    // Likewise, those that may be written.
    tg_workspace spill;    // The emitter's own workspace is the local memory.
    struct tg_hazards *hazards;
    bool holds_much; // Some tile takes a good part of an item's registers.
    bool is_alone;   // The first item runs the present code by itself, as one step.
    int barriers;    // So far.
    tg_gpu_flows flows;
    // NULL unless the kernel is written for the second time; see flow.c.
    const tg_gpu_flows *earlier_flows;
    const tg_term *is_active;
    const tg_term *is_alive;
} tg_group;

// dialect.c: dialects and types.

const tg_gpu_dialect *tg_gpu_dialect_of(tg_dialect dialect);
// Like "f32" or "f32x4", declared when first named. A vector of bools has i32 lanes of 0 or -1.
const char *tg_gpu_type(tg_emitter *emitter, tg_dtype dtype, int lanes);
// A vector has the emitter's present lanes.
const char *tg_gpu_element_type(tg_emitter *emitter, tg_dtype dtype, bool is_vector);
// What follows `.s` to give that lane of a vector.
const char *tg_gpu_lane_name(const tg_emitter *emitter, int lane);
// What makes a vector of a list of its lanes in parentheses.
const char *tg_gpu_maker(tg_emitter *emitter, tg_dtype dtype);
// The bytes that any vector's address must be a multiple of, and those for one of `dtype`.
int tg_gpu_alignment(const tg_emitter *emitter);
int tg_gpu_vector_alignment(const tg_emitter *emitter, tg_dtype dtype);
// The integers of the same width.
tg_dtype tg_gpu_integer_like(tg_dtype dtype, bool is_signed);
const char *tg_gpu_pointer_type(tg_emitter *emitter, const tg_memory *memory);
const char *tg_gpu_address_space(const tg_emitter *emitter, bool is_local);

// helpers.c: small functions.

const char *tg_gpu_helper_text(tg_emitter *emitter, const tg_helper_request *wanted);
const char *tg_gpu_placeholder(tg_emitter *emitter, const tg_helper_request *wanted, char letter);

// math.c: arithmetic on elements.

const char *tg_gpu_special(tg_emitter *emitter, tg_dtype dtype, bool is_nan);
const tg_term *tg_gpu_spread(tg_emitter *emitter, tg_element element);
const tg_term *tg_gpu_apply(tg_emitter *emitter, tg_math math, const tg_element *operands,
                            bool is_vector);
const tg_sum *tg_gpu_divide(tg_emitter *emitter, const tg_sum *a, const tg_sum *b);
tg_element tg_gpu_convert(tg_emitter *emitter, tg_element x, tg_dtype dtype);
tg_element tg_gpu_bitcast(tg_emitter *emitter, tg_element x, tg_dtype dtype);
tg_element tg_gpu_lane(tg_emitter *emitter, tg_element x, int lane);

// size.c: the group, for all the ops of a kernel.

int tg_gpu_choose_lanes(const tg_target *target, const tg_op_list *ops);
int tg_gpu_choose_size(const tg_target *target, const tg_op_list *ops, int lanes);

// plan.c: the layout and home of each tile.

void tg_gpu_plan_kernel(tg_emitter *emitter);
// Coalesced for memory that is contiguous `along` that axis.
const tg_layout *tg_gpu_plain_layout(const tg_emitter *emitter, const tg_shape *shape, int along);
// Of the nest of a store.
const tg_layout *tg_gpu_write_layout(const tg_emitter *emitter, const tg_op *op);
// Whether an item has room for its share of a dot's result. Other tiles get half as much.
bool tg_gpu_fits_registers(const tg_emitter *emitter, tg_dtype dtype, const tg_layout *layout);

// barrier.c: barriers, where a hazard needs one.
//
// Code is cut into steps, inside which no item depends on what another does. Reads and writes note
// the memory that they touch, and a step that conflicts with those since the last barrier gets one
// before it. All of these but `tg_gpu_touch` stand where every item passes.

void tg_gpu_begin_hazards(tg_emitter *emitter);
void tg_gpu_touch(tg_emitter *emitter, const tg_memory *memory, bool is_write);
// As if it wrote every buffer.
void tg_gpu_touch_buffers(tg_emitter *emitter);
// Ends the present step, and begins the next. Each op and each nest begins one.
void tg_gpu_step(tg_emitter *emitter);

// The history of a loop or branch, for flow.c, which opens and closes its scope.
typedef struct tg_gpu_flow tg_gpu_flow;

typedef enum tg_gpu_flow_kind {
    TG_GPU_BRANCH,
    TG_GPU_LOOP,
    TG_GPU_POINTS, // A loop whose trips share only the working memory.
} tg_gpu_flow_kind;

tg_gpu_flow *tg_gpu_enter(tg_emitter *emitter, tg_gpu_flow_kind kind);
void tg_gpu_end_flow(tg_emitter *emitter, tg_gpu_flow *flow, bool needs_barrier);
// The loop may be left here.
void tg_gpu_note_exit(tg_emitter *emitter, tg_gpu_flow *loop);
// Closes a branch, and opens the other.
void tg_gpu_switch(tg_emitter *emitter, tg_gpu_flow *branch, const char *header);

// flow.c: the loops and branches of the grid and of the IR.

typedef struct tg_gpu_construct {
    const tg_sum *index; // Of a `for`.
    tg_gpu_flow *flow;
    const tg_scope *outside;
    int barriers;
    const tg_term *was_active; // NULL unless it is flat.
    const tg_term *condition;
    const tg_term *goes_on;
} tg_gpu_construct;

void tg_gpu_begin_flat(tg_emitter *emitter, const tg_gpu_flows *earlier);
// Around what has an effect, or a loop, and no step inside it. `condition` may be NULL. Arithmetic
// may leave the guard, but no read. Gives the scope to close until.
const tg_scope *tg_gpu_open_guard(tg_emitter *emitter, const tg_term *condition);
// The condition for a single effect outside of any guard. Either may be NULL for true.
const tg_term *tg_gpu_if_active(tg_emitter *emitter, const tg_term *condition);
// Ends the group.
void tg_gpu_end_if(tg_emitter *emitter, const tg_term *condition);

tg_gpu_construct *tg_gpu_open_for(tg_emitter *emitter, tg_gpu_flow_kind kind, const tg_sum *lower,
                                  const tg_sum *upper, const tg_sum *step);
tg_gpu_construct *tg_gpu_open_while(tg_emitter *emitter);
void tg_gpu_continue_if(tg_emitter *emitter, tg_gpu_construct *loop, const tg_term *condition);
tg_gpu_construct *tg_gpu_open_if(tg_emitter *emitter, const tg_term *condition);
void tg_gpu_open_else(tg_emitter *emitter, tg_gpu_construct *branch);
void tg_gpu_close(tg_emitter *emitter, tg_gpu_construct *construct);

// nest.c: the slots of an item.

typedef void tg_gpu_body(tg_emitter *emitter, const tg_point *point, void *context);

typedef struct tg_gpu_nest {
    const tg_layout *layout;
    bool is_for_owners; // Else every item that holds an element visits it.
    uint32_t inner;     // Axes that the body loops over itself, by `tg_gpu_loop`.
    tg_gpu_body *body;
    void *context;
} tg_gpu_nest;

// A step that visits each slot that is not empty, in loops. `lanes` is the layout's meanwhile.
// The body may be asked for twice, for two versions of the nest.
void tg_gpu_run(tg_emitter *emitter, const tg_gpu_nest *nest);
void tg_gpu_loop(tg_emitter *emitter, const tg_point *outer, uint32_t axis_set, tg_gpu_body *body,
                 void *context);
// The present item's point at constant `slots`, one for each axis or NULL for zeros, empty or not.
// Sets the emitter's `lanes` to the layout's.
tg_point *tg_gpu_point(tg_emitter *emitter, const tg_layout *layout, const int64_t *slots);
// The value of one of the layout's digits for the present item.
const tg_sum *tg_gpu_digit(tg_emitter *emitter, const tg_layout *layout, int digit);
// Whether the present item is the owner of what it holds, or NULL if all are.
const tg_term *tg_gpu_is_owner(tg_emitter *emitter, const tg_layout *layout);

// tile.c: the registers and memory of stored tiles.

// Local memory if it has room, else spilled. Dense and aligned, for as long as `value` is used.
tg_memory *tg_gpu_allocate(tg_emitter *emitter, const tg_value *value, const tg_shape *shape);
// Likewise for the present op alone. The caller may change its extents and strides.
tg_memory *tg_gpu_borrow(tg_emitter *emitter, tg_dtype dtype, const tg_shape *shape);
// The most that it can take from local memory.
int64_t tg_gpu_free_local_bytes(tg_emitter *emitter);
// Zeroed.
const tg_registers *tg_gpu_declare_registers(tg_emitter *emitter, tg_dtype dtype,
                                             const tg_layout *layout);
// The point has their layout. The loops that lead to it are unrolled.
tg_element tg_gpu_get(tg_emitter *emitter, const tg_registers *registers, const tg_point *point);
void tg_gpu_set(tg_emitter *emitter, const tg_registers *registers, const tg_point *point,
                tg_element value);
bool tg_gpu_recall(tg_emitter *emitter, const tg_value *value, const tg_point *point,
                   tg_element *out_element);

// Computes a value into memory, in the layout of its plan.
void tg_gpu_fill(tg_emitter *emitter, const tg_memory *tile, const tg_value *value);
void tg_gpu_fill_registers(tg_emitter *emitter, const tg_registers *registers,
                           const tg_value *value);
void tg_gpu_copy_registers(tg_emitter *emitter, const tg_registers *to, const tg_registers *from);
// Makes registers in its plan's layout the value's, and copies them to memory if it lives there.
void tg_gpu_bind_registers(tg_emitter *emitter, const tg_value *value,
                           const tg_registers *registers);
// Gives a stored value the homes of its plan, and fills them with what `source` gives at each
// point.
typedef tg_element tg_gpu_element_source(tg_emitter *emitter, const tg_point *point, void *context);
void tg_gpu_define(tg_emitter *emitter, const tg_value *value, tg_gpu_element_source *source,
                   void *context);
// The source whose context is another value.
tg_element tg_gpu_value_at(tg_emitter *emitter, const tg_point *point, void *value);

// access.c: reading and writing memory. A point needs only `at` and `lane_axis`.

tg_element tg_gpu_read(tg_emitter *emitter, const tg_memory *tile, const tg_point *point);
void tg_gpu_write(tg_emitter *emitter, const tg_memory *tile, const tg_point *point,
                  tg_element value);
tg_element tg_gpu_load(tg_emitter *emitter, const tg_op *op, const tg_point *point);
void tg_gpu_store(tg_emitter *emitter, const tg_op *op);

// reduce.c

// `layout` without the digits that a reduction can combine by exchanges within a warp.
const tg_layout *tg_gpu_exchanged_layout(const tg_emitter *emitter, const tg_op *op,
                                         const tg_layout *layout);

// dot.c. The plan has a dot's sum used in the layout of its result, and each factor in the
// layout of its own plan, as by `tg_gpu_fill`.

// How many items the dot would like, at most the target's `group.size`.
int tg_gpu_dot_group_size(const tg_target *target, const tg_op *op);
// Of its result, for the group's actual size, which may be another.
const tg_layout *tg_gpu_dot_layout(const tg_emitter *emitter, const tg_op *op);

// dot.c, reduce.c, atomic.c, report.c and control.c: one op each, with its
// results bound.

void tg_gpu_dot(tg_emitter *emitter, const tg_op *op);
void tg_gpu_reduce(tg_emitter *emitter, const tg_op *op);
void tg_gpu_atomic(tg_emitter *emitter, const tg_op *op);
void tg_gpu_report_op(tg_emitter *emitter, const tg_op *op);
void tg_gpu_control(tg_emitter *emitter, const tg_op *op);

// entry.c

// Whether the op's operands are filled into the memory of its result.
bool tg_gpu_is_assembled(const tg_op *op);
void tg_gpu_region(tg_emitter *emitter, const tg_region *region);

#endif
