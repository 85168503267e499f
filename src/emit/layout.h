// How the elements of a tile are dealt to the work-items of a group.
//
// An item has a number of slots along each axis, and each slot is a vector of `lanes` elements. A
// coordinate is the sum of what the item's digits, its slot and the lane add to that axis. Where
// that passes the tile's extent, the slot is empty. Plain maps, the register tiles of a product and
// the fragments of matrix instructions all have this form.
#ifndef TG_EMIT_LAYOUT_H
#define TG_EMIT_LAYOUT_H

#include "tile/ir.h"

enum {
    TG_MAX_LANES = 16,
    TG_MAX_DIGITS = 16,
};

// A digit of an item's number. Items that differ only in digits of TG_NO_AXIS hold the same
// elements, and the first of them is their owner.
typedef struct tg_digit {
    int axis;
    int count;
    int64_t step;
} tg_digit;

typedef struct tg_layout {
    tg_shape shape;
    int lane_axis; // TG_NO_AXIS if there is one lane.
    int lanes;     // 1, 2, 4, 8 or 16. It divides the extent, and the steps, of its axis.
    int64_t slots[TG_MAX_RANK];
    int64_t slot_steps[TG_MAX_RANK];
    int digit_count;
    tg_digit digits[TG_MAX_DIGITS]; // Least significant first. Items beyond their range are idle.
} tg_layout;

// Layouts are used in this form alone, in which equal ones have equal members.
const tg_layout *tg_layout_finish(tg_arena *arena, tg_layout draft);

// Either may be NULL.
bool tg_layout_equal(const tg_layout *a, const tg_layout *b);

// How many items are not idle.
int tg_layout_items(const tg_layout *layout);
// How many vectors each holds.
int64_t tg_layout_slots(const tg_layout *layout);
// The slots along each axis of vector `number`, in row-major order.
void tg_layout_slot(const tg_layout *layout, int64_t number, int64_t *out_slots);
// The axis of the lanes, or else the one along which neighbouring items lie.
int tg_layout_contiguous_axis(const tg_layout *layout);
// How many items have different coordinates along the axes.
int tg_layout_items_along(const tg_layout *layout, uint32_t axis_set);

// What a layout is chosen for.
typedef struct tg_spread {
    int items;
    int lanes;        // At most.
    int along;        // The axis that is contiguous in memory.
    uint32_t reduced; // The axes that are best kept inside an item.
} tg_spread;

// Neighbouring items take neighbouring vectors.
const tg_layout *tg_layout_spread(tg_arena *arena, const tg_shape *shape, tg_spread wanted);

// Each of the first `items` holds every element, in row-major order.
const tg_layout *tg_layout_serial(tg_arena *arena, const tg_shape *shape, int items);

// The layout in which axis i of `shape` is dealt like axis `followed[i]` of `layout`. An entry is
// TG_NO_AXIS for an axis of extent 1. Items that differed along an axis that is left out now hold
// the same.
const tg_layout *tg_layout_follow(tg_arena *arena, const tg_layout *layout, const tg_shape *shape,
                                  const int *followed);

// What the items hold of the operand of a broadcast, transpose, slice or reshape that follows axes,
// when they compute its result in `layout`. NULL if that is NULL, or if no layout says it.
const tg_layout *tg_layout_of_source(tg_arena *arena, const tg_layout *layout, const tg_op *op);

#endif
