// Runs the suite's graphs on a device, and compares them with the reference evaluator.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "graph/conformance/graphs.h"
#include "graph/program.h"
#include "graph/reference.h"
#include "kernels/kernels.h"

// Building.

// With groups, one family takes every product.
static tg_family family_on(const tg_target *target, tg_family family) {
    bool is_product = family == TG_FAMILY_MATMUL || family == TG_FAMILY_PACK ||
                      family == TG_FAMILY_WINOGRAD || family == TG_FAMILY_WINOGRAD_GRADIENT;
    return is_product && tg_target_has_groups(target) ? TG_FAMILY_STAGED : family;
}

bool tg_conformance_uses_family(const tg_target *target, tg_family family) {
    return family_on(target, family) == family;
}

static tg_shape fill_in(tg_shape shape, const tg_unknowns *unknowns) {
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t extent = shape.extents[axis];
        shape.extents[axis] = extent < 0 ? unknowns->at[TG_UNKNOWN_A - extent] : extent;
    }
    return shape;
}

tg_node *tg_sample_add(tg_sample *sample, tg_sample_input input) {
    const tg_graph_row *row = sample->item->row;
    if (sample->item->knows_extents) {
        input.shape = fill_in(input.shape, &row->sizes[0]);
    }
    TG_PUSH(sample->graph->arena, &sample->inputs, input);
    return tg_build_input(sample->graph, input.dtype, input.shape.rank, input.shape.extents,
                          input.is_weight);
}

tg_node *tg_sample_reals(tg_sample *sample, tg_shape shape) {
    return tg_sample_add(
        sample, (tg_sample_input){sample->item->dtype, shape, {TG_DRAW_REAL, -1, 1}, false});
}

tg_node *tg_sample_wholes(tg_sample *sample, tg_dtype dtype, tg_shape shape, double lowest,
                          double highest) {
    return tg_sample_add(sample,
                         (tg_sample_input){dtype, shape, {TG_DRAW_WHOLE, lowest, highest}, false});
}

static tg_sample build_sample(tg_graph *graph, const tg_conformance_case *item, bool is_reference) {
    const tg_graph_row *row = item->row;
    tg_sample sample = {.item = item, .graph = graph, .is_reference = is_reference};
    graph->options.allows_tf32 = item->target.group.allows_tf32;
    tg_build_output(graph, row->build(&sample));
    return sample;
}

static void build_for_executable(tg_graph *graph, void *item) {
    build_sample(graph, item, false);
}

static tg_conformance_kernel_list generate(tg_arena *arena, const tg_conformance_case *item) {
    tg_graph *graph = build_sample(tg_graph_create(arena), item, false).graph;
    tg_program program = tg_program_compile(graph, &item->target, &(tg_kernel_set){.arena = arena});
    tg_conformance_kernel_list kernels = {0};
    TG_FOR_EACH (step, &program.steps) {
        TG_PUSH(arena, &kernels, step->kernel);
    }
    return kernels;
}

// Calling.

typedef struct call {
    tg_attempt *attempt;
    const tg_sample *sample;
    const tg_tensor *inputs;             // On the host.
    const tg_reference_tensor *expected; // NULL if the inputs are to be refused.
    tg_placement placement;
    TG_LIST(tg_guarded) read;
    TG_LIST(tg_guarded) outputs;
    TG_LIST(tg_guarded) temporaries;
    tg_shape request; // Of the output that is being allocated, or the bytes of a temporary.
} call;

static void place_output(void *context) {
    call *c = context;
    int output = c->outputs.count;
    TG_EXPECT(c->attempt, !c->expected || tg_shape_equal(&c->request, &c->expected[output].shape),
              "output %d has the wrong shape", output);
    int width = tg_dtype_bytes(c->sample->graph->outputs.items[output]->dtype);
    TG_PUSH(c->attempt->arena, &c->outputs,
            tg_guarded_place(c->attempt, c->placement,
                             tg_arena_format(c->attempt->arena, "output %d", output), NULL,
                             tg_shape_elements(&c->request) * width, width));
}

static tg_status allocate_output(void *context, int output, int rank, const int64_t *extents,
                                 void **out_data) {
    call *c = context;
    c->request.rank = rank;
    memcpy(c->request.extents, extents, (size_t)rank * sizeof *extents);
    TG_TRY(tg_arena_run(c->attempt->arena, place_output, c));
    *out_data = c->outputs.items[output].address;
    return NULL;
}

static void place_temporary(void *context) {
    call *c = context;
    TG_PUSH(c->attempt->arena, &c->temporaries,
            tg_guarded_place(c->attempt, c->placement, "the temporaries", NULL,
                             tg_shape_elements(&c->request), TG_DEVICE_ALIGNMENT));
}

// The attempt keeps all memory for longer than the executable, so a token need stand for nothing.
static tg_status allocate(void *context, int64_t bytes, void **out_address, void **out_token) {
    call *c = context;
    c->request = TG_SHAPE(bytes);
    TG_TRY(tg_arena_run(c->attempt->arena, place_temporary, c));
    *out_address = c->temporaries.items[c->temporaries.count - 1].address;
    *out_token = c->attempt;
    return NULL;
}

static void *hold_weight(void *context, int input) {
    (void)input;
    return ((call *)context)->attempt;
}

static void release(void *token) {
    (void)token;
}

static tg_shape shape_of(const tg_tensor *tensor) {
    tg_shape shape = {.rank = tensor->rank};
    memcpy(shape.extents, tensor->extents, sizeof shape.extents);
    return shape;
}

static const tg_tensor *place_inputs(call *c) {
    tg_arena *arena = c->attempt->arena;
    tg_tensor *placed = tg_arena_copy(arena, c->inputs, c->sample->inputs.count, sizeof *placed);
    for (int i = 0; i < c->sample->inputs.count; i++) {
        tg_shape shape = shape_of(&placed[i]);
        int width = tg_dtype_bytes(c->sample->inputs.items[i].dtype);
        TG_PUSH(arena, &c->read,
                tg_guarded_place(c->attempt, c->placement, tg_arena_format(arena, "input %d", i),
                                 placed[i].data, tg_shape_elements(&shape) * width, width));
        placed[i].data = c->read.items[i].address;
    }
    return placed;
}

// Judging.

// Errors add up along sums, so the scale is the largest result's. If there are few, all may be sums
// that cancelled, and the scale is at least that of the inputs.
static double tolerance_of(const call *c, tg_dtype dtype, const tg_reference_tensor *expected) {
    static const double relative[TG_DTYPE_COUNT] = {
        [TG_F16] = 4e-3, [TG_BF16] = 3e-2, [TG_F32] = 2e-5, [TG_F64] = 1e-12};
    int64_t count = tg_shape_elements(&expected->shape);
    double scale = count < 16;
    for (int64_t i = 0; tg_dtype_is(dtype, TG_KIND_FLOAT) && i < count; i++) {
        double value = expected->elements[i].real;
        scale = isfinite(value) ? fmax(scale, fabs(value)) : scale;
    }
    return scale * relative[c->sample->graph->options.allows_tf32 ? TG_F16 : dtype];
}

static const char *position_text(tg_arena *arena, const tg_shape *shape, int64_t index) {
    const char *text = "";
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        text = tg_arena_format(arena, "%s%" PRId64 "%s", axis ? ", " : "",
                               index % shape->extents[axis], text);
        index /= shape->extents[axis];
    }
    return text;
}

static void judge_output(const call *c, int output) {
    tg_arena *arena = c->attempt->arena;
    const tg_reference_tensor *expected = &c->expected[output];
    tg_dtype dtype = c->sample->graph->outputs.items[output]->dtype;
    double tolerance = tolerance_of(c, dtype, expected);
    const char *contents = tg_guarded_fetch(c->attempt, &c->outputs.items[output]);
    for (int64_t i = 0, count = tg_shape_elements(&expected->shape); i < count; i++) {
        tg_scalar actual = tg_scalar_read(dtype, contents + i * tg_dtype_bytes(dtype));
        TG_EXPECT(c->attempt, tg_element_agrees(dtype, actual, expected->elements[i], tolerance),
                  "output %d at [%s] is %s, not %s", output,
                  position_text(arena, &expected->shape, i), tg_element_text(arena, dtype, actual),
                  tg_element_text(arena, dtype, expected->elements[i]));
    }
}

static void call_and_judge(call *c, tg_executable *executable) {
    tg_attempt *attempt = c->attempt;
    tg_call request = {.inputs = place_inputs(c),
                       .context = c,
                       .allocate_output = allocate_output,
                       .hold_weight = hold_weight,
                       .release = release,
                       .stream = attempt->stream,
                       .allocate = allocate};
    tg_status status = tg_executable_run(executable, &request);
    if (!c->expected) {
        tg_attempt_expect_failure(attempt, status, TG_INVALID_ARGUMENT, "an index out of range");
    } else {
        tg_attempt_check(attempt, status);
    }
    for (int i = 0; c->expected && i < c->sample->graph->outputs.count; i++) {
        judge_output(c, i);
    }
    TG_FOR_EACH (input, &c->read) {
        tg_guarded_expect_unchanged(attempt, input);
    }
    TG_FOR_EACH (temporary, &c->temporaries) {
        tg_guarded_fetch(attempt, temporary);
    }
}

static void run_at_size(tg_attempt *attempt, const tg_sample *sample, tg_executable *executable,
                        const tg_unknowns *unknowns) {
    tg_arena *arena = attempt->arena;
    tg_tensor *inputs = TG_NEW(arena, tg_tensor, sample->inputs.count);
    tg_text shapes = {0};
    for (int i = 0; i < sample->inputs.count; i++) {
        const tg_sample_input *input = &sample->inputs.items[i];
        tg_shape shape = fill_in(input->shape, unknowns);
        inputs[i].rank = shape.rank;
        memcpy(inputs[i].extents, shape.extents, sizeof shape.extents);
        inputs[i].data =
            tg_elements_draw(attempt, input->dtype, tg_shape_elements(&shape), input->from);
        tg_text_format(arena, &shapes, " [");
        for (int axis = 0; axis < shape.rank; axis++) {
            tg_text_format(arena, &shapes, "%s%" PRId64, axis ? ", " : "", shape.extents[axis]);
        }
        tg_text_format(arena, &shapes, "]");
    }
    const tg_reference_tensor *expected = tg_reference_evaluate(arena, sample->graph, inputs);
    for (tg_placement placement = 0; placement < TG_PLACEMENT_COUNT; placement++) {
        attempt->step = tg_arena_format(arena, "on inputs%s, %s", tg_text_string(&shapes),
                                        tg_placement_text(placement));
        call_and_judge(&(call){attempt, sample, inputs, expected, .placement = placement},
                       executable);
    }
    attempt->step = NULL;
}

// Cases.

static void note_families(tg_attempt *attempt, const tg_conformance_kernel_list *kernels) {
    const tg_target *target = &attempt->item->target;
    for (tg_family family = 0; family < TG_FAMILY_COUNT; family++) {
        const char *name = tg_kernels_family_name(family);
        TG_FOR_EACH (kernel, kernels) {
            if (strcmp((*kernel)->name, name) == 0) {
                TG_EXPECT(attempt, tg_conformance_uses_family(target, family),
                          "the suite expects no %s kernel on this device", name);
                attempt->families |= 1U << family;
            }
        }
    }
    const tg_graph_row *row = attempt->item->row;
    tg_family wanted = family_on(target, row->family);
    // Knowing that an extent is small may favour another.
    TG_EXPECT(attempt, attempt->families >> wanted & 1 || attempt->item->knows_extents,
              "the graph has no %s kernel", tg_kernels_family_name(wanted));
}

static void destroy_executable(tg_device *device, void *executable) {
    (void)device;
    tg_executable_destroy(executable);
}

static void run(tg_attempt *attempt) {
    const tg_conformance_case *item = attempt->item;
    const tg_graph_row *row = item->row;
    tg_conformance_kernel_list kernels = generate(attempt->arena, item);
    note_families(attempt, &kernels);

    void **owned = tg_attempt_own(attempt, destroy_executable);
    tg_executable *executable = NULL;
    tg_attempt_check(attempt, tg_executable_create(attempt->device, build_for_executable,
                                                   (void *)item, &executable));
    *owned = executable;

    tg_sample sample = build_sample(tg_graph_create(attempt->arena), item, true);
    int count = item->knows_extents ? 1 : attempt->is_quick ? TG_QUICK_SIZES : row->size_count;
    for (int i = 0; i < count; i++) {
        tg_launch_counts before = tg_launches_count();
        run_at_size(attempt, &sample, executable, &row->sizes[i]);
        // No row's first sizes leave a kernel without work.
        tg_launches_expect(attempt, before, i == 0 ? TG_PLACEMENT_COUNT * kernels.count : 0);
    }
}

static void list_rows(tg_listing *listing, const tg_graph_row *rows) {
    for (const tg_graph_row *row = rows; row->name; row++) {
        bool is_used = tg_conformance_uses_family(listing->target, row->family);
        tg_conformance_case item = {
            .name = tg_arena_format(listing->arena, "graph/%s", row->name),
            .claim = "the graph's kernels give what the reference evaluator does",
            .kind = is_used ? tg_kernels_family_name(row->family) : "product",
            .part = &tg_conformance_graphs,
            .row = row};
        tg_listing_add(listing, item, row->variants);
    }
}

static void list(tg_listing *listing) {
    list_rows(listing, tg_graph_rows);
    list_rows(listing, tg_outline_rows);
}

const tg_conformance_part tg_conformance_graphs = {list, run, generate};
