// Gives convolutions of 3 by 3 taps, and their filters' gradients, to Winograd's kernels.
//
// A filter has more points than taps. In a graph that trains they are made in each step, which
// takes a batch to repay. Otherwise they are kept, and cost memory and the time to read them.
#include <math.h>
#include <stdlib.h>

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
    USUAL_BATCH = 32,     // Stands in for an unknown one, in training.
    TRANSFORM_COST = 10,  // In multiply-adds, for each point of a tile and each channel.
};

// So many times the weights' own bytes may go to points, beyond what plain filters would take.
static const double most_growth = 1.4;
// The share of the plain time that tiles must stay under.
static const double least_gain = 0.9;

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

typedef struct layer {
    const tg_node *dot;
    double batch;
    double height;
    double width;
    double inputs;
    double outputs;
    double worth; // Of large tiles: the time that they save for each byte that they add.
} layer;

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

// False unless the kernels can take the dot.
static bool measure(const tg_node *dot, const window_axes *axes, int64_t usual_batch,
                    layer *out_layer) {
    if (!slides(dot, axes) || !has_known_shapes(dot)) {
        return false;
    }
    const tg_size *extents = dot->operands[0]->shape.at;
    int64_t image[4] = {usual_batch};
    bool is_known = true;
    for (int i = 0; i < 4; i++) {
        is_known &= tg_size_is_constant(extents[axes->image[i]], &image[i]) || i == 0;
    }
    *out_layer = (layer){dot,
                         (double)image[0],
                         (double)image[1],
                         (double)image[2],
                         (double)image[3],
                         .outputs = (double)tg_size_estimate(dot->shape.at[3])};
    return is_known && image[1] > 0 && image[2] > 0 && suits_channels(extents[axes->image[3]]) &&
           suits_channels(dot->shape.at[3]);
}

// Here and below, a tile of 0 stands for the plain convolution.
static double count_tiles(const layer *of, int tile) {
    double side = tile ? tile : 1;
    return of->batch * ceil(of->height / side) * ceil(of->width / side);
}

static double count_points(int tile) {
    return (double)(tile ? tg_kernels_winograd_points(tile) : (int64_t)TAPS * TAPS);
}

static double filter_bytes(const layer *of, int tile) {
    return count_points(tile) * of->inputs * of->outputs * tg_dtype_bytes(TG_F32);
}

// In multiply-adds. Reading a weight from memory takes as long as two for each lane, and only
// partly overlaps with them.
static double estimate_time(const tg_target *target, const layer *of, int tile) {
    double tiles = count_tiles(of, tile);
    double reading = target->vector_bytes / 2.0;
    double transforms = tile ? TRANSFORM_COST * tiles * (of->inputs + of->outputs) : 0;
    return count_points(tile) * (hypot(tiles, reading) * of->inputs * of->outputs + transforms);
}

// Where it saves at least half of the multiplications, on enough tiles.
static void choose_for_training(const tg_schedule *schedule, int *tiles) {
    TG_FOR_EACH (node, &schedule->nodes) {
        layer of;
        if (measure(*node, &forward_axes, USUAL_BATCH, &of) ||
            measure(*node, &gradient_axes, USUAL_BATCH, &of)) {
            double count = count_tiles(&of, TG_WINOGRAD_LARGE);
            bool pays = 2 * POINTS * count <= count_points(0) * count_tiles(&of, 0);
            tiles[(*node)->id] = pays && count >= LEAST_TILES ? TG_WINOGRAD_LARGE : 0;
        }
    }
}

static int by_worth(const void *first, const void *second) {
    const layer *a = first;
    const layer *b = second;
    return a->worth != b->worth ? (a->worth < b->worth) - (a->worth > b->worth)
                                : a->dot->id - b->dot->id;
}

static double count_weight_bytes(const tg_graph *graph, const tg_schedule *schedule) {
    double bytes = 0;
    TG_FOR_EACH (item, &schedule->nodes) {
        const tg_node *node = *item;
        if (node->operand_count == 0 && schedule->is_fixed[node->id]) {
            bytes += (double)tg_size_estimate(tg_graph_elements(graph, node, 0, node->shape.rank)) *
                     tg_dtype_bytes(node->dtype);
        }
    }
    return bytes;
}

// Small tiles always have room. What is left goes to the layers that gain most from large ones.
static void choose_for_inference(const tg_graph *graph, const tg_schedule *schedule,
                                 const tg_target *target, int *tiles) {
    double room = most_growth * count_weight_bytes(graph, schedule);
    TG_LIST(layer) layers = {0};
    TG_FOR_EACH (node, &schedule->nodes) {
        layer of;
        if (!measure(*node, &forward_axes, 1, &of) ||
            !schedule->is_fixed[(*node)->operands[1]->id]) {
            continue;
        }
        double plain = least_gain * estimate_time(target, &of, 0);
        double small = estimate_time(target, &of, TG_WINOGRAD_SMALL);
        int tile = tiles[of.dot->id] = small < plain ? TG_WINOGRAD_SMALL : 0;
        room -= filter_bytes(&of, tile) - filter_bytes(&of, 0);
        of.worth = (fmin(plain, small) - estimate_time(target, &of, TG_WINOGRAD_LARGE)) /
                   (filter_bytes(&of, TG_WINOGRAD_LARGE) - filter_bytes(&of, tile));
        TG_PUSH(graph->arena, &layers, of);
    }
    if (layers.count > 0) {
        qsort(layers.items, (size_t)layers.count, sizeof(layer), by_worth);
    }
    TG_FOR_EACH (of, &layers) {
        double growth = filter_bytes(of, TG_WINOGRAD_LARGE) - filter_bytes(of, tiles[of->dot->id]);
        if (of->worth > 0 && growth <= room) {
            room -= growth;
            tiles[of->dot->id] = TG_WINOGRAD_LARGE;
        }
    }
}

// Pads an image, of which `margin` rows and columns are no results, to whole tiles.
static tg_node *fill_tiles(tg_graph *graph, tg_node *x, int margin) {
    for (int axis = 2; axis > 0; axis--) {
        int64_t side = tg_size_estimate(tg_build_resolve(graph, x->shape.at[axis])) - margin;
        x = tg_build_pad(
            graph, x, axis, tg_size_constant(graph->sizes, 0),
            tg_size_constant(graph->sizes, tg_round_up(side, TG_WINOGRAD_LARGE) - side),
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
    return tg_build_view(graph, windows->operands[0], &shape, &view);
}

// [points, taps, taps]
static tg_node *filter_transform(tg_graph *graph, int tile) {
    float weights[POINTS][TAPS][TAPS];
    int side = tile + TAPS - 1;
    for (int point = 0; point < side * side; point++) {
        for (int tap = 0; tap < TAPS * TAPS; tap++) {
            weights[point][tap / TAPS][tap % TAPS] =
                (float)(tg_kernels_winograd_weight(tile, point / side, tap / TAPS) *
                        tg_kernels_winograd_weight(tile, point % side, tap % TAPS));
        }
    }
    return tg_build_constant(graph, TG_F32, 3,
                             (int64_t[]){tg_kernels_winograd_points(tile), TAPS, TAPS}, weights);
}

static tg_node *convolve(tg_graph *graph, const tg_node *dot, int tile) {
    tg_node *image = image_under(graph, dot->operands[0], &forward_axes);
    tg_node *points =
        tg_build_einsum(graph, "pyx,yxio->pio", filter_transform(graph, tile), dot->operands[1]);
    return tg_graph_intern(graph, &(tg_node){.kind = TG_NODE_WINOGRAD,
                                             .dtype = TG_F32,
                                             .shape = dot->shape,
                                             .operand_count = 2,
                                             .operands = (tg_node *[]){image, points},
                                             .attributes = {.number = tile, .depth_rank = 1}});
}

static tg_node *differentiate(tg_graph *graph, const tg_node *dot) {
    tg_node *image =
        fill_tiles(graph, image_under(graph, dot->operands[0], &gradient_axes), TAPS - 1);
    tg_node *gradient = fill_tiles(graph, dot->operands[1], 0);
    tg_size tiles =
        tg_size_div(tg_graph_elements(graph, gradient, 0, 3),
                    tg_size_constant(graph->sizes, (int64_t)TG_WINOGRAD_LARGE * TG_WINOGRAD_LARGE));
    const tg_size *channels = &dot->shape.at[2];
    tg_size parts = tg_kernels_winograd_parts(tiles, tg_size_estimate(channels[0]),
                                              tg_size_estimate(channels[1]));
    tg_node node = {
        .kind = TG_NODE_WINOGRAD_GRADIENT,
        .dtype = TG_F32,
        .shape = {4, {parts, tg_size_constant(graph->sizes, POINTS), channels[0], channels[1]}},
        .operand_count = 2,
        .operands = (tg_node *[]){image, gradient},
        .attributes.number = TG_WINOGRAD_LARGE};
    return tg_build_einsum(graph, "pyx,npio->yxio", filter_transform(graph, TG_WINOGRAD_LARGE),
                           tg_graph_intern(graph, &node));
}

static tg_node *replace(tg_graph *graph, const tg_node *original, tg_node *rebuilt, void *tiles) {
    int tile = ((const int *)tiles)[original->id];
    if (tile && slides(rebuilt, &forward_axes)) {
        return convolve(graph, rebuilt, tile);
    }
    return tile && slides(rebuilt, &gradient_axes) ? differentiate(graph, rebuilt)
                                                   : tg_graph_rebuild(graph, rebuilt);
}

void tg_pass_use_winograd(tg_graph *graph, const tg_target *target) {
    tg_schedule schedule = tg_graph_schedule(graph);
    int *tiles = TG_NEW(graph->arena, int, graph->nodes.count);
    bool convolves = false;
    bool trains = false;
    TG_FOR_EACH (node, &schedule.nodes) {
        convolves |= slides(*node, &forward_axes);
        trains |= slides(*node, &gradient_axes);
    }
    if (trains) {
        choose_for_training(&schedule, tiles);
    } else {
        choose_for_inference(graph, &schedule, target, tiles);
    }
    if (convolves || trains) {
        tg_graph_rewrite(graph, &schedule, replace, tiles);
    }
}
