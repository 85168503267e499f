// The operands and results of kernels: drawing them, placing them on a device, and judging them.
#ifndef TG_GRAPH_CONFORMANCE_ARRAYS_H
#define TG_GRAPH_CONFORMANCE_ARRAYS_H

#include "graph/conformance/attempt.h"

typedef enum tg_draw {
    TG_DRAW_WHOLE, // Sums of these are exact in any order.
    TG_DRAW_REAL,
    TG_DRAW_HOSTILE, // Also infinities, NaN, ties, and the ends of each integer's range.
} tg_draw;

typedef struct tg_distribution {
    tg_draw draw;
    double lowest;
    double highest;
} tg_distribution;

char *tg_elements_draw(tg_attempt *attempt, tg_dtype dtype, int64_t count, tg_distribution from);

// Each kernel runs with both.
typedef enum tg_placement {
    // Between guard bytes that read as NaN, and half of the time aligned only to an element.
    TG_PLACE_GUARDED,
    // In an allocation of just its size, so that a checker of accesses sees any stray one.
    TG_PLACE_ALONE,
    TG_PLACEMENT_COUNT
} tg_placement;

const char *tg_placement_text(tg_placement placement);

typedef struct tg_guarded {
    const char *name;
    char *address; // On the device.
    int64_t bytes;
    int64_t before; // Guard bytes.
    int64_t after;
    const char *image; // All of the allocation, as it was at first.
} tg_guarded;

// Without `contents`, the array is like its guards. `width` is that of an element.
tg_guarded tg_guarded_place(tg_attempt *attempt, tg_placement placement, const char *name,
                            const void *contents, int64_t bytes, int width);

// Gives the contents. The guards must be as they were.
const char *tg_guarded_fetch(tg_attempt *attempt, const tg_guarded *array);
void tg_guarded_expect_unchanged(tg_attempt *attempt, const tg_guarded *array);

// Floats may differ by `tolerance`. Any NaN equals any other, and a zero has no sign.
bool tg_element_agrees(tg_dtype dtype, tg_scalar actual, tg_scalar expected, double tolerance);
const char *tg_element_text(tg_arena *arena, tg_dtype dtype, tg_scalar element);

// The launches so far, to be given to the next function.
typedef struct tg_launch_counts {
    int64_t all;
    int64_t on_devices;
} tg_launch_counts;

tg_launch_counts tg_launches_count(void);

// Since `before`, the attempt's device must have run at least so many kernels, and no other any.
void tg_launches_expect(tg_attempt *attempt, tg_launch_counts before, int64_t least);

#endif
