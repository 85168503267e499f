// Convolutions by kept filters, in tiles of either size.
#include "graph/window.h"
#include "support/devices.h"
#include "support/trial.h"
#include "trace/counters.h"

typedef struct layer {
    int batch, height, width, inputs, outputs;
    bool is_padded;
} layer;

static tg_node *convolve(trial *t, layer l, bool is_kept) {
    tg_graph *graph = t->graph;
    tg_node *x = trial_input(t, TG_SHAPE(l.batch, l.height, l.width, l.inputs));
    tg_node *filter =
        (is_kept ? trial_weight : trial_input)(t, TG_SHAPE(3, 3, l.inputs, l.outputs));
    tg_window window = {.rank = 2};
    for (int i = 0; i < 2; i++) {
        window.axes[i] = (tg_window_axis){.taps = trial_size(t, 3), .stride = 1, .dilation = 1};
        tg_build_fit_windows(graph, &window.axes[i], x->shape.at[i + 1], l.is_padded, l.is_padded);
    }
    tg_node *y = tg_build_convolution(graph, x, filter, &window);
    return tg_build_with_number(
        graph, TG_MAX, tg_build_binary(graph, TG_ADD, y, trial_weight(t, TG_SHAPE(l.outputs))), 0);
}

// Other weights leave room for the filter of large tiles.
static trial *begin_layer(tg_arena *arena, layer l, bool has_room) {
    trial *t = trial_begin(arena, "%d of %dx%d, %d to %d channels%s%s", l.batch, l.height, l.width,
                           l.inputs, l.outputs, l.is_padded ? ", padded" : "",
                           has_room ? ", with room" : "");
    tg_build_output(t->graph, convolve(t, l, true));
    if (has_room) {
        tg_build_output(t->graph, trial_weight(t, TG_SHAPE(16, l.inputs, l.outputs)));
    }
    return t;
}

// Groups multiply directly.
static int expected_kernels(void) {
    const tg_device *device = test_device();
    return !(device && tg_target_has_groups(&device->target));
}

TEST(whole_and_ragged_tiles) {
    for (int round = 0; round < (test_is_full() ? 32 : 2); round++) {
        layer l = {PICK(1, 2),       PICK(20, 21, 23),      PICK(19, 22, 24),
                   PICK(32, 48, 64), PICK(48, 64, 80, 128), PICK(0, 1)};
        trial *t = begin_layer(arena, l, round % 2);
        trial_compare(t, (trial_unknowns){0});
        CHECK_EQUAL(trial_count(t, "winograd"), expected_kernels());
        trial_end(t);
    }
}

TEST(any_batch) {
    trial *t = begin_layer(arena, (layer){UNKNOWN_A, 13, 14, 32, 128, true}, PICK(0, 1));
    static const int batches[] = {0, 1, 3};
    for (int i = 0; i < TG_COUNT_OF(batches); i++) {
        trial_compare(t, (trial_unknowns){.a = batches[i]});
    }
    CHECK_EQUAL(trial_count(t, "winograd"), expected_kernels());
    trial_end(t);
}

TEST(points_take_at_most_two_and_a_half_times_the_weights) {
    const layer l = {1, 24, 24, 64, 64, true};
    const int64_t channel_pair_bytes = (int64_t)l.inputs * l.outputs * (int64_t)sizeof(float);
    for (int has_room = 0; has_room < 2 * expected_kernels(); has_room++) {
        int64_t before = tg_counter_read(TG_COUNTER_WEIGHT_CACHE_BYTES);
        trial *t = begin_layer(arena, l, has_room);
        trial_compare(t, (trial_unknowns){0});
        int64_t kept = tg_counter_read(TG_COUNTER_WEIGHT_CACHE_BYTES) - before;
        CHECK_EQUAL(kept / channel_pair_bytes, has_room ? 36 : 16);
        trial_end(t);
    }
}

TEST(a_filter_that_is_not_kept_stays_plain) {
    trial *t = trial_begin(arena, "a filter as an argument");
    tg_build_output(t->graph, convolve(t, (layer){1, 16, 16, 32, 32, true}, false));
    trial_compare(t, (trial_unknowns){0});
    CHECK_EQUAL(trial_count(t, "winograd"), 0);
    trial_end(t);
}
