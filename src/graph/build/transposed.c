// Transposed convolutions: the gradient of a convolution with respect to its input.
#include "base/integer.h"
#include "graph/build/window.h"

// Each phase of the stride is a convolution of its own.
enum {
    MAX_PHASES = 64
};

// Position `row * stride + phase` of the result takes tap t from position
// `row + (phase + shift - t * dilation) / stride` of x, for every t that makes the division exact.
typedef struct transposed_axis {
    int64_t taps;
    int64_t stride;
    int64_t dilation; // It is 1, or the stride is.
    int64_t shift;    // The forward convolution's leading padding, if that is known. Else 0.
    int64_t padding;  // Put before x, for all phases alike.
    tg_size rows;
} transposed_axis;

// Gives [batch, rows..., channels], with an axis of phases after each of the rows from `axis` on.
static tg_node *convolve_phases(tg_graph *graph, tg_node *x, tg_node *filter, tg_size groups,
                                const transposed_axis *axes, tg_window window, int axis) {
    if (axis == window.rank) {
        return tg_build_convolve_groups(graph, x, filter, &window, groups);
    }
    const transposed_axis *along = &axes[axis];
    tg_size zero = tg_size_constant(graph->sizes, 0);
    tg_node *phases[MAX_PHASES];
    for (int phase = 0; phase < along->stride; phase++) {
        int64_t first_tap = (phase + along->shift) % along->stride;
        int64_t count = tg_ceil_div(tg_max(along->taps - first_tap, 0), along->stride);
        int64_t reach = (count - 1) * along->dilation;
        int64_t start = (phase + along->shift) / along->stride - reach + along->padding;
        tg_size taps = tg_size_plus(zero, count);
        tg_size last_tap = tg_size_plus(zero, first_tap + (count - 1) * along->stride);
        tg_node *phase_filter = tg_build_slice(graph, filter, axis, last_tap, taps, -along->stride);
        tg_node *phase_x = tg_build_slice(graph, x, axis + 1, tg_size_plus(zero, start),
                                          tg_size_plus(along->rows, tg_max(reach, 0)), 1);
        window.axes[axis] = (tg_window_axis){taps, 1, along->dilation, zero, zero, along->rows};
        tg_node *result =
            convolve_phases(graph, phase_x, phase_filter, groups, axes, window, axis + 1);
        phases[phase] = tg_build_insert_axis(graph, result, axis + 2);
    }
    return tg_build_concat(graph, phases, (int)along->stride, axis + 2);
}

// Also pads `x` for it.
static transposed_axis plan_phases(tg_graph *graph, tg_node **x, const tg_window_axis *forward,
                                   int axis, tg_size extent) {
    transposed_axis along = {
        tg_size_estimate(forward->taps), forward->stride, forward->dilation, 0, 0, NULL};
    tg_size count = tg_build_resolve(graph, forward->count);
    tg_size_is_constant(forward->before, &along.shift);
    tg_size positions = tg_size_add(extent, tg_size_plus(forward->before, -along.shift));
    along.rows = tg_size_ceil_div(positions, tg_size_constant(graph->sizes, along.stride));
    along.padding = tg_max((along.taps - 1) * along.dilation - along.shift, 0) / along.stride;
    tg_size reach = tg_size_plus(along.rows, tg_ceil_div(along.shift, along.stride));
    tg_size after = tg_size_max(tg_size_sub(reach, count), tg_size_constant(graph->sizes, 0));
    *x = tg_build_pad(graph, *x, axis, tg_size_constant(graph->sizes, along.padding), after,
                      tg_build_number(graph, (*x)->dtype, 0));
    return along;
}

static bool has_few_phases(const tg_window *window) {
    int64_t count = 1;
    for (const tg_window_axis *axis = window->axes; axis < window->axes + window->rank; axis++) {
        count *= tg_min(axis->stride, MAX_PHASES + 1);
        if (!tg_size_is_constant(axis->taps, NULL) || (axis->stride > 1 && axis->dilation > 1)) {
            return false;
        }
    }
    return count <= MAX_PHASES;
}

// [taps..., inputs of a group, outputs] as [taps..., outputs of a group, inputs].
static tg_node *exchange_channels(tg_graph *graph, tg_node *filter, tg_size groups) {
    int last = filter->shape.rank - 1;
    if (tg_size_is(groups, 1)) {
        return tg_build_move_axis(graph, filter, last, last - 1);
    }
    filter = tg_build_groups_first(graph, filter, groups);
    return tg_build_groups_last(graph, tg_build_move_axis(graph, filter, last + 1, last));
}

static tg_node *interleave_phases(tg_graph *graph, tg_node *x, tg_node *filter, tg_size groups,
                                  const tg_window *window, const tg_extents *shape) {
    tg_extents whole = *shape;
    transposed_axis axes[TG_MAX_WINDOW_RANK] = {0};
    for (int i = 0; i < window->rank; i++) {
        axes[i] = plan_phases(graph, &x, &window->axes[i], i + 1, shape->at[i + 1]);
        whole.at[i + 1] = tg_size_times(tg_build_resolve(graph, axes[i].rows), axes[i].stride);
    }
    tg_node *phases = convolve_phases(graph, x, filter, groups, axes, *window, 0);
    tg_node *result = tg_build_reshape(graph, phases, &whole);
    for (int i = 0; i < window->rank; i++) {
        tg_size start = tg_size_plus(window->axes[i].before, -axes[i].shift);
        result = tg_build_slice(graph, result, i + 1, start, shape->at[i + 1], 1);
    }
    return result;
}

// What each tap of each window adds to the result: [batch, windows..., taps..., channels].
static tg_node *multiply_taps(tg_graph *graph, tg_node *x, tg_node *filter, tg_size groups) {
    filter = tg_build_move_axis(graph, filter, filter->shape.rank - 2, 0);
    if (tg_size_is(groups, 1)) {
        return tg_build_dot(graph, x, filter, 0, 1);
    }
    x = tg_build_groups_first(graph, x, groups);
    filter = tg_build_groups_first(graph, filter, groups);
    return tg_build_groups_last(graph, tg_build_dot(graph, x, filter, 1, 1));
}

tg_node *tg_build_transposed_convolution(tg_graph *graph, tg_node *x, tg_node *filter,
                                         const tg_window *window, const tg_extents *shape) {
    int last = window->rank + 1;
    tg_build_require_windows(graph, x, window, shape->at[0]);
    tg_build_require_image(graph, filter, window);
    tg_build_require_equal(graph, x->shape.at[last], filter->shape.at[last],
                           "the gradient has {} channels and the filter {}");
    tg_size groups = tg_build_count_groups(graph, shape->at[last], filter->shape.at[last - 1]);
    filter = exchange_channels(graph, filter, groups);
    if (has_few_phases(window)) {
        return interleave_phases(graph, x, filter, groups, window, shape);
    }
    return tg_build_add_windows(graph, multiply_taps(graph, x, filter, groups), window, shape);
}
