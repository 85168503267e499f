// Tile IR: a kernel is a grid of programs over buffers, in structured SSA form.
//
// A value is a tile of static shape (a scalar has rank 0) or a ref to memory, whose extents and
// strides may be known only at run time. Kernels live in an arena and do not change once built:
// a pass builds a new one.
#ifndef TG_TILE_IR_H
#define TG_TILE_IR_H

#include "base/dtype.h"
#include "base/list.h"
#include "tile/math.h"

enum {
    TG_DYNAMIC = -1,
    TG_NO_AXIS = -1
};

typedef struct tg_shape {
    int rank;
    int64_t extents[TG_MAX_RANK]; // A tile's are at least 1. A ref's may be 0 or TG_DYNAMIC.
} tg_shape;

// TG_SHAPE(6, 64). A scalar's is TG_SCALAR.
#define TG_SHAPE(...)                                                                              \
    ((tg_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define TG_SCALAR ((tg_shape){0})

typedef struct tg_op tg_op;

typedef struct tg_value {
    int id; // Below the kernel's `value_count`.
    tg_dtype dtype;
    bool is_ref;
    tg_shape shape;
    tg_op *op; // Gives this result, or owns the region that takes this parameter.
} tg_value;

typedef TG_LIST(tg_value *) tg_values;

// "Index" below means an i64. Operands are in parentheses, and attributes in backquotes.
typedef enum tg_opcode {
    // An index that the launch supplies: argument `number`. With `is_size` it is never negative.
    TG_OP_ARGUMENT,
    // The index of this program along grid axis `number`.
    TG_OP_PROGRAM_ID,
    // The scalar `constant`.
    TG_OP_CONSTANT,
    // An integer tile of each element's own coordinate along axis `number`.
    TG_OP_IOTA,
    // (operands) `math` of each element. Each operand is a scalar or has the result's shape.
    TG_OP_MATH,
    // (x) To the result's dtype, as `tg_scalar_convert` does.
    TG_OP_CAST,
    // (x) The same bits as another dtype of the same width. Neither is bool.
    TG_OP_BITCAST,
    // (x) Repeats a scalar, or the axes of extent 1 of a tile of the result's rank.
    TG_OP_BROADCAST,
    // (x) The same elements in row-major order.
    TG_OP_RESHAPE,
    // (x) Axis i of the result is axis `axes[i]` of x.
    TG_OP_TRANSPOSE,
    // (x) Element i along each axis is element `starts` + i * `steps` of x, and is inside x.
    TG_OP_SLICE,
    // (pieces) Joined along axis `number`.
    TG_OP_CONCATENATE,
    // (x) Drops the axes whose bits are in `axis_set`, combining by `math` in an order that is
    // unspecified but the same on every run.
    TG_OP_REDUCE,
    // (a[..., m, k], b[..., k, n], sum[..., m, n]) sum + a * b, with a and b cast to sum's dtype.
    TG_OP_DOT,

    // (lower, upper, step, initial values) Runs its region with (index, carried values) for each
    // index from lower up to but not including upper. The region yields the next carried values,
    // and the results are the last. A step below 1 runs nothing.
    TG_OP_FOR,
    // (initial values) Both regions take the carried values. While the first yields true, the
    // second yields their next values.
    TG_OP_WHILE,
    // (bool scalar) Runs the first region if it is true, else the second, and gives its yields.
    TG_OP_IF,

    // (an index for each dynamic extent) Buffer `number` as a dense row-major ref.
    TG_OP_BUFFER,
    // A dense ref of static shape, private to the program and undefined until written. One in the
    // kernel's outermost region keeps its contents along the ordered grid axes.
    TG_OP_SCRATCH,
    // (ref, a start for each axis, an index for each dynamic extent) Element i along each axis is
    // element start + i * `steps` of ref, with steps of at least 1. Axes in `axis_set` are taken
    // at their start and dropped. The view is clipped where it passes the end of ref. A negative
    // start, or a dropped axis out of range, puts all of its elements out of range.
    TG_OP_VIEW_SLICE,
    // (ref) Another static shape or dtype for the same bytes of a dense ref of static shape: a
    // buffer, scratch, another such view, or a slice of one that takes whole trailing axes. What
    // lies beyond the end of a clipped ref makes the whole view out of range.
    TG_OP_VIEW_AS,
    // (ref, offset, an extent for each axis, a stride for each axis) Any layout, in elements from
    // the first of ref. Whoever builds it promises that what is accessed lies inside the buffer.
    TG_OP_VIEW_STRIDED,

    // Accesses take (ref, an index for each of its axes, value, optional bool mask). The value is
    // a scalar or has the access's shape, like the mask and each index. For each element, the
    // position on axis i of ref is index i, plus the element's coordinate along `axes[i]` unless
    // that is TG_NO_AXIS: so scalar indices give a window, and tiles a gather. An element is
    // skipped if its mask is false or a position is out of range. The builder promises that
    // positions on the axes in `axis_set` are in range where the mask is true, so they need no
    // test.
    //
    // Gives the elements, and `value` for those that are skipped.
    TG_OP_LOAD,
    // Writes `value`, whose shape is the access's. Of elements with one position, any may stay.
    TG_OP_STORE,
    // Like a store, but combines each element with memory by `math` (one that reduces, or SELECT
    // to exchange), atomically and in row-major order. Gives the old elements, 0 where skipped.
    TG_OP_ATOMIC,
    // (ref, expected, desired) On a ref of rank 0: atomically writes desired if it holds the bits
    // of expected. Gives the old value, or 0 if out of range.
    TG_OP_COMPARE_SWAP,
    // (ref, a scalar index for each axis) A hint that this will be read. Any position is harmless.
    TG_OP_PREFETCH,
    // (source, destination) Refs of one shape and dtype that do not overlap. Complete once started.
    // Elements out of range read as 0, and are not written.
    TG_OP_COPY,
    // (i32 ref of rank 0, i32 amount) Adds to a semaphore.
    TG_OP_SIGNAL,
    // (i32 ref of rank 0, i32 amount) Gives other launches time to bring a semaphore up to the
    // amount, and changes nothing. It ends at once unless the launch has a tg_waiter.
    TG_OP_AWAIT,
    // (i32 ref of rank 0, i32 amount) Takes from a semaphore, and faults if it holds too little.
    TG_OP_WAIT,

    // (bool condition, values) At the first false element, ends the launch with `message`, in which
    // each "{}" stands for that element of the next value. Values are scalars or of its shape.
    TG_OP_CHECK,
    // (values) Prints `message` likewise, once for each element. Tiles among them share a shape.
    TG_OP_PRINT,

    TG_OPCODE_COUNT
} tg_opcode;

// Where in the user's program an op came from. `file` may be a node's name, or NULL.
typedef struct tg_location {
    const char *file;
    int line;
} tg_location;

// What an opcode does not use is zero.
typedef struct tg_attributes {
    int number;
    bool is_size;
    tg_math math;
    tg_scalar constant;
    uint32_t axis_set;
    int8_t axes[TG_MAX_RANK];
    const int64_t *starts; // One for each axis of the first operand.
    const int64_t *steps;  // Likewise.
    const char *message;
} tg_attributes;

typedef struct tg_region {
    tg_values parameters;
    TG_LIST(tg_op *) ops;
    tg_values yields; // Tiles, never refs.
} tg_region;

struct tg_op {
    tg_opcode code;
    tg_values operands;
    tg_values results;
    int region_count;
    tg_region *regions;
    tg_attributes attributes;
    tg_location location;
};

typedef struct tg_grid_axis {
    int64_t extent; // Or TG_DYNAMIC: then it is the value of `argument`.
    int argument;
    // For each point of the parallel axes, one worker runs the ordered ones in row-major order.
    bool is_ordered;
} tg_grid_axis;

typedef struct tg_kernel_buffer {
    tg_dtype dtype;
    bool is_written;
    // Two buffers may overlap only if this is the same for both. By default, the buffer's number.
    int alias_group;
} tg_kernel_buffer;

typedef struct tg_kernel {
    const char *name; // For people. It never reaches generated code.
    TG_LIST(tg_grid_axis) grid;
    TG_LIST(tg_kernel_buffer) buffers;
    int argument_count;
    int value_count;
    tg_region body;
} tg_kernel;

int64_t tg_shape_elements(const tg_shape *shape);
bool tg_shape_equal(const tg_shape *a, const tg_shape *b);
int tg_shape_dynamic_count(const tg_shape *shape);

// The set of `count` axes from `first` on.
static inline uint32_t tg_axis_range(int first, int count) {
    return ((1U << count) - 1) << first;
}

static inline bool tg_axis_is_in(uint32_t axis_set, int axis) {
    return axis_set >> axis & 1;
}

// The parts of a load, store or atomic.
typedef struct tg_access {
    tg_value *ref;
    tg_value *indices[TG_MAX_RANK];
    int8_t axes[TG_MAX_RANK];
    uint32_t trusted; // The axes that are promised to be in range.
    tg_value *value;  // For a load's builder, NULL means 0.
    tg_value *mask;   // Or NULL.
} tg_access;

static inline bool tg_op_is_elementwise(const tg_op *op) {
    return op->code == TG_OP_MATH || op->code == TG_OP_CAST || op->code == TG_OP_BITCAST;
}

static inline bool tg_op_is_access(const tg_op *op) {
    return op->code == TG_OP_LOAD || op->code == TG_OP_STORE || op->code == TG_OP_ATOMIC;
}

tg_access tg_op_access(const tg_op *op);

// The value that has the shape of an access.
const tg_value *tg_op_accessed(const tg_op *access);

// Whether an access has only scalar indices, and gives each of its elements another position.
bool tg_op_is_window(const tg_op *access);

// Whether it is a window through no strides of the builder's, which may show an element twice.
bool tg_op_is_distinct(const tg_op *access);

// Whether the op is a broadcast, transpose or slice, or a reshape that only adds and drops axes of
// extent 1. If so, gives the axis of the result that each axis of the operand follows, which is
// TG_NO_AXIS for one of extent 1. `out_followed` has TG_MAX_RANK items.
bool tg_op_follow_axes(const tg_op *op, int *out_followed);

// Whether `value` is a constant scalar, or a broadcast of one. `out_constant` may be NULL.
bool tg_value_is_constant(const tg_value *value, tg_scalar *out_constant);

// The buffer or scratch op that a ref is a view of.
const tg_op *tg_ref_root(const tg_value *ref);
bool tg_ref_may_alias(const tg_kernel *kernel, const tg_value *a, const tg_value *b);

// The index that was given for a TG_DYNAMIC extent of `ref`, before any clipping.
tg_value *tg_ref_dynamic_extent(const tg_value *ref, int axis);

// The ref that `op` itself writes, or NULL. Its regions are not searched.
const tg_value *tg_op_written_ref(const tg_op *op);

// Whether anything in the region must run even if its results are unused.
bool tg_region_has_effect(const tg_region *region);
bool tg_op_has_effect(const tg_op *op);

typedef TG_LIST(const tg_op *) tg_op_list;

// Appends the ops of `region`, each before those of its own regions.
void tg_region_flatten(tg_arena *arena, const tg_region *region, tg_op_list *ops);

#endif
