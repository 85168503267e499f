// Gives convolutions of 3 by 3 taps, and their filters' gradients, to Winograd's kernels.
//
// Only in a graph that trains. A filter has four times as many points as taps, which kept weights
// would pay for in memory and a small batch in time.
#include "base/integer.h"
#include "graph/build/node.h"
#include "graph/passes.h"
#include "graph/rewrite.h"
#include "kernels/kernels.h"

enum {
    TAPS = 3,
    POINTS = TG_WINOGRAD_POINTS,
    LEAST_CHANNELS = 16,
    MOST_CHANNELS = 1024, // A program's scratch grows with them.
    LEAST_TILES = 48,     // Fewer do not repay the filter's transform.
    USUAL_BATCH = 32,     // Stands in for an unknown one.
};

// Where a dot's view of sliding windows has each of its axes.
typedef struct window_axes {
    int image[4]; // Batch, height, width and channels.
    int taps[2];
} window_axes;

static const window_axes forward_axes = {{0, 1, 2, 5}, {3, 4}};
static const window_axes gradient_axes = {{3, 4, 5, 2}, {0, 1}};

static bool slides(const tg_node *dot, const window_axes *axes) {
    if (dot->kind != TG_NODE_DOT || dot->dtype != TG_F32 || dot->attributes.batch_rank != 0 ||
        dot->attributes.depth_rank != 3 || dot->shape.rank != 4 ||
        dot->operands[0]->kind != TG_NODE_VIEW || dot->operands[0]->shape.rank != 6) {
        return false;
    }
    const tg_node *windows = dot->operands[0];
    const tg_view *view = windows->attributes.view;
    for (int i = 0; i < 2; i++) {
        int tap = axes->taps[i];
        int position = axes->image[i + 1];
        if (!tg_size_is(windows->shape.at[tap], TAPS) || view->axes[tap] == TG_NO_AXIS ||
            view->axes[tap] != view->axes[position] || view->steps[tap] != view->steps[position]) {
            return false;
        }
    }
    return true;
}

static bool suits_channels(tg_size extent) {
    int64_t count = 0;
    return tg_size_is_constant(extent, &count) && count % TG_WINOGRAD_CHANNELS == 0 &&
           count >= LEAST_CHANNELS && count <= MOST_CHANNELS;
}

// Whether it saves at least half of the multiplications, on enough tiles.
static bool pays(const tg_node *dot, const window_axes *axes) {
    const tg_size *extents = dot->operands[0]->shape.at;
    int64_t batch = USUAL_BATCH;
    int64_t height = 0;
    int64_t width = 0;
    (void)tg_size_is_constant(extents[axes->image[0]], &batch);
    if (!tg_size_is_constant(extents[axes->image[1]], &height) ||
        !tg_size_is_constant(extents[axes->image[2]], &width)) {
        return false;
    }
    double tiles = (double)tg_ceil_div(height, TG_WINOGRAD_TILE) *
                   (double)tg_ceil_div(width, TG_WINOGRAD_TILE);
    return suits_channels(extents[axes->image[3]]) && suits_channels(dot->shape.at[3]) &&
           2 * POINTS * tiles <= TAPS * TAPS * (double)height * (double)width &&
           tiles * (double)batch >= LEAST_TILES;
}

// Pads an image, of which `margin` rows and columns are no results, to whole tiles.
static tg_node *fill_tiles(tg_graph *graph, tg_node *x, int margin) {
    for (int axis = 2; axis > 0; axis--) {
        int64_t side = tg_size_estimate(tg_build_resolve(graph, x->shape.at[axis])) - margin;
        x = tg_build_pad(graph, x, axis, tg_size_constant(graph->sizes, 0),
                         tg_size_constant(graph->sizes, tg_round_up(side, TG_WINOGRAD_TILE) - side),
                         tg_build_number(graph, TG_F32, 0));
    }
    return x;
}

// The image that the windows slide over.
static tg_node *image_under(tg_graph *graph, const tg_node *windows, const window_axes *axes) {
    const tg_view *sliding = windows->attributes.view;
    tg_view view = *sliding;
    tg_extents shape = {.rank = 4};
    for (int i = 0; i < shape.rank; i++) {
        int axis = axes->image[i];
        shape.at[i] = tg_size_plus(windows->shape.at[axis], i == 1 || i == 2 ? TAPS - 1 : 0);
        view.axes[i] = sliding->axes[axis];
        view.steps[i] = sliding->steps[axis];
    }
    return fill_tiles(graph, tg_build_view(graph, windows->operands[0], &shape, &view), TAPS - 1);
}

// [points, taps, taps]
static tg_node *filter_transform(tg_graph *graph) {
    float weights[POINTS][TAPS][TAPS];
    for (int point = 0; point < POINTS; point++) {
        for (int tap = 0; tap < TAPS * TAPS; tap++) {
            weights[point][tap / TAPS][tap % TAPS] =
                (float)(tg_kernels_winograd_weight(point / TG_WINOGRAD_SIDE, tap / TAPS) *
                        tg_kernels_winograd_weight(point % TG_WINOGRAD_SIDE, tap % TAPS));
        }
    }
    return tg_build_constant(graph, TG_F32, 3, (int64_t[]){POINTS, TAPS, TAPS}, weights);
}

static tg_node *convolve(tg_graph *graph, const tg_node *dot) {
    tg_node *image = image_under(graph, dot->operands[0], &forward_axes);
    tg_node *points =
        tg_build_einsum(graph, "pyx,yxio->pio", filter_transform(graph), dot->operands[1]);
    tg_node node = {.kind = TG_NODE_WINOGRAD,
                    .dtype = TG_F32,
                    .shape = dot->shape,
                    .operand_count = 2,
                    .operands = (tg_node *[]){image, points},
                    .attributes.depth_rank = 1};
    for (int axis = 1; axis < 3; axis++) {
        node.shape.at[axis] = tg_size_plus(image->shape.at[axis], 1 - TAPS);
    }
    tg_node *result = tg_graph_intern(graph, &node);
    for (int axis = 1; axis < 3; axis++) {
        result = tg_build_slice(graph, result, axis, tg_size_constant(graph->sizes, 0),
                                dot->shape.at[axis], 1);
    }
    return result;
}

static tg_node *differentiate(tg_graph *graph, const tg_node *dot) {
    tg_node *image = image_under(graph, dot->operands[0], &gradient_axes);
    tg_node *gradient = fill_tiles(graph, dot->operands[1], 0);
    tg_size tiles =
        tg_size_div(tg_graph_elements(graph, gradient, 0, 3),
                    tg_size_constant(graph->sizes, (int64_t)TG_WINOGRAD_TILE * TG_WINOGRAD_TILE));
    const tg_size *channels = &dot->shape.at[2];
    tg_size parts = tg_kernels_winograd_parts(tiles, tg_size_estimate(channels[0]),
                                              tg_size_estimate(channels[1]));
    tg_node node = {
        .kind = TG_NODE_WINOGRAD_GRADIENT,
        .dtype = TG_F32,
        .shape = {4, {parts, tg_size_constant(graph->sizes, POINTS), channels[0], channels[1]}},
        .operand_count = 2,
        .operands = (tg_node *[]){image, gradient}};
    return tg_build_einsum(graph, "pyx,npio->yxio", filter_transform(graph),
                           tg_graph_intern(graph, &node));
}

// The operands may hold an unknown size and a known one for the same extent.
static bool has_known_shapes(const tg_node *dot) {
    bool is_known = true;
    for (int i = 0; i < 2; i++) {
        for (int axis = 1; axis < 4; axis++) {
            is_known &= tg_size_is_constant((i ? dot : dot->operands[1])->shape.at[axis], NULL);
        }
    }
    return is_known;
}

static tg_node *replace(tg_graph *graph, const tg_node *original, tg_node *rebuilt, void *context) {
    (void)original;
    (void)context;
    if (slides(rebuilt, &forward_axes) && has_known_shapes(rebuilt) &&
        pays(rebuilt, &forward_axes)) {
        return convolve(graph, rebuilt);
    }
    if (slides(rebuilt, &gradient_axes) && has_known_shapes(rebuilt) &&
        pays(rebuilt, &gradient_axes)) {
        return differentiate(graph, rebuilt);
    }
    return tg_graph_rebuild(graph, rebuilt);
}

void tg_pass_use_winograd(tg_graph *graph) {
    tg_schedule schedule = tg_graph_schedule(graph);
    bool trains = false;
    TG_FOR_EACH (node, &schedule.nodes) {
        trains |= slides(*node, &gradient_axes);
    }
    if (trains) {
        tg_graph_rewrite(graph, &schedule, replace, NULL);
    }
}
