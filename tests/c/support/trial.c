// Compiles a trial's graph, draws its inputs, and judges what comes out.
#include "support/trial.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "device/cpu/target.h"
#include "graph/execute/recipe.h"
#include "graph/reference.h"
#include "runtime/runtime.h"
#include "support/devices.h"
#include "support/mirror.h"

// A step, with what is needed of its kernel once the IR is gone.
typedef struct loaded_step {
    tg_step step;
    const tg_loaded_kernel *kernel;
    int buffer_count;
    int argument_count;
    bool derives;
    const char *family;
} loaded_step;

typedef struct trial_state {
    tg_arena *arena;
    const char *description;
    tg_target target;
    tg_stream *stream; // NULL on the host.
    TG_LIST(trial_input_spec) specs;
    TG_LIST(mirror) drawn; // All live to the end, so a weight's address is never reused.
    tg_executable *executable;
    tg_program program;
    TG_LIST(loaded_step) steps;
} trial_state;

// Compiling.

// The device as it is, or with the limits of a usual GPU or of a small one.
static tg_target choose_device_target(const tg_device *device) {
    tg_target target = device->target;
    int choice = PICK(0, 1, 1, 2);
    if (choice > 0) {
        target.vector_bytes = (int)tg_min(target.vector_bytes, 16);
        target.group.size = (int)tg_min(target.group.size, choice == 1 ? 256 : 64);
        target.group.local_bytes =
            tg_min(target.group.local_bytes, choice == 1 ? 48 << 10 : 28 << 10);
        target.group.compute_units = choice == 1 ? 108 : 4;
        target.near_cache_bytes = target.core_cache_bytes = target.group.local_bytes;
    }
    return target;
}

static tg_target choose_host_target(void) {
    tg_target target;
    CHECK_OK(tg_runtime_host_target(&target));
    const tg_host *host = NULL;
    CHECK_OK(tg_host_get(&host));
    static const tg_isa others[] = {TG_ISA_GENERIC, TG_ISA_SSE2, TG_ISA_AVX2, TG_ISA_AVX2};
    tg_isa isa = PICK_FROM(others);
    if (test_random_between(0, 1) && tg_cpu_supports(host, isa)) {
        tg_cpu_set_isa(&target, isa);
    }
    // Generators block for the caches and split for the threads, so small cases meet those paths.
    if (test_random_between(0, 3) == 0) {
        target.near_cache_bytes = 8 << 10;
        target.core_cache_bytes = 32 << 10;
    }
    target.threads = (int)test_random_between(1, 4);
    return target;
}

trial *trial_begin(tg_arena *arena, const char *format, ...) {
    trial *t = TG_NEW(arena, trial, 1);
    t->graph = tg_graph_create(arena);
    t->state = TG_NEW(arena, trial_state, 1);
    t->state->arena = arena;
    tg_device *device = test_device();
    if (device && !tg_device_is_host(device)) {
        t->state->target = choose_device_target(device);
        CHECK_OK(tg_stream_create(device, &t->state->stream));
    } else {
        t->state->target = choose_host_target();
    }
    va_list arguments;
    va_start(arguments, format);
    t->state->description = tg_arena_format_v(arena, format, arguments);
    va_end(arguments);
    test_note("%s", t->state->description);
    return t;
}

void trial_describe(trial *t, const char *more) {
    t->state->description = tg_arena_format(t->state->arena, "%s: %s", t->state->description, more);
}

const char *trial_shape_text(tg_arena *arena, tg_shape shape) {
    tg_text text = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        tg_text_format(arena, &text, "%s%" PRId64, axis ? "," : "", shape.extents[axis]);
    }
    return tg_arena_format(arena, "[%s]", tg_text_string(&text));
}

static void discard(const mirror *memory) {
    mirror_free(memory);
    fenced_free(&memory->original);
}

void trial_end(trial *t) {
    CHECK_THAT(t->state->executable, "nothing was compared");
    tg_executable_destroy(t->state->executable);
    TG_FOR_EACH (memory, &t->state->drawn) {
        discard(memory);
    }
    if (t->state->stream) {
        tg_stream_destroy(t->state->stream);
    }
}

static _Thread_local trial_state *compiling;

// The passes work on a copy, which shares the trial's arena, sizes and nodes.
static void copy_graph(tg_graph *graph, void *context) {
    const trial *t = context;
    *graph = *t->graph;
    graph->outputs = graph->checks = (tg_nodes){0};
    TG_FOR_EACH (output, &t->graph->outputs) {
        TG_PUSH(graph->arena, &graph->outputs, *output);
    }
    TG_FOR_EACH (check, &t->graph->checks) {
        TG_PUSH(graph->arena, &graph->checks, *check);
    }
}

static tg_program compile_and_note(tg_graph *graph, const tg_target *target, tg_kernel_set *set) {
    trial_state *state = compiling;
    state->program = tg_program_compile(graph, target, set);
    int count = state->program.steps.count;
    const tg_kernel **kernels = TG_NEW(set->arena, const tg_kernel *, count);
    const tg_loaded_kernel **loaded = TG_NEW(set->arena, const tg_loaded_kernel *, count);
    for (int i = 0; i < count; i++) {
        kernels[i] = state->program.steps.items[i].kernel;
    }
    CHECK_OK(tg_runtime_load(target, kernels, count, loaded));
    for (int i = 0; i < count; i++) {
        loaded_step step = {state->program.steps.items[i],
                            loaded[i],
                            kernels[i]->buffers.count,
                            kernels[i]->argument_count,
                            false,
                            tg_arena_format(state->arena, "%s", kernels[i]->name)};
        for (int j = 0; j < step.buffer_count; j++) {
            tg_buffer_kind kind = state->program.buffers.items[step.step.buffers[j]].kind;
            step.derives |= kind == TG_BUFFER_DERIVED && kernels[i]->buffers.items[j].is_written;
        }
        TG_PUSH(state->arena, &state->steps, step);
    }
    return state->program;
}

static void compile(trial *t) {
    compiling = t->state;
    tg_recipe recipe = {t->state->target, INT64_MAX, copy_graph, compile_and_note};
    CHECK_OK(tg_executable_create_by(&recipe, 1, (void *[]){t}, &t->state->executable));
    TG_FOR_EACH (step, &t->state->steps) {
        t->steps += !step->derives;
    }
}

// Inputs.

tg_size trial_size(const trial *t, int64_t value) {
    return tg_size_constant(t->graph->sizes, value);
}

tg_node *trial_add(trial *t, trial_input_spec spec) {
    if (spec.lowest == 0 && spec.highest == 0) {
        spec.lowest = tg_dtype_is(spec.dtype, TG_KIND_BOOL | TG_KIND_UNSIGNED) ? 0 : -1;
        spec.highest = 1;
    }
    TG_PUSH(t->state->arena, &t->state->specs, spec);
    for (int axis = 0; axis < spec.shape.rank; axis++) {
        int64_t *extent = &spec.shape.extents[axis];
        if (*extent < 0) {
            *extent = t->ties_unknowns ? *extent + TG_DYNAMIC : TG_DYNAMIC;
        }
    }
    return tg_build_input(t->graph, spec.dtype, spec.shape.rank, spec.shape.extents,
                          spec.is_weight);
}

tg_node *trial_input(trial *t, tg_shape shape) {
    return trial_add(t, (trial_input_spec){.dtype = TG_F32, .shape = shape});
}

tg_node *trial_weight(trial *t, tg_shape shape) {
    return trial_add(t, (trial_input_spec){.dtype = TG_F32, .shape = shape, .is_weight = true});
}

tg_node *trial_constant(trial *t, tg_shape shape) {
    int64_t count = tg_shape_elements(&shape);
    float *data = TG_NEW(t->state->arena, float, count);
    for (int64_t i = 0; i < count; i++) {
        data[i] = (float)test_random_real(-1, 1);
    }
    return tg_build_constant(t->graph, TG_F32, shape.rank, shape.extents, data);
}

static double draw_element(const trial_input_spec *spec) {
    static const double specials[] = {NAN, INFINITY, -INFINITY};
    if (!tg_dtype_is(spec->dtype, TG_KIND_FLOAT)) {
        return (double)test_random_between((int64_t)spec->lowest, (int64_t)spec->highest);
    }
    int64_t special = spec->has_specials ? test_random_between(0, 199) : TG_COUNT_OF(specials);
    return special < TG_COUNT_OF(specials) ? specials[special]
                                           : test_random_real(spec->lowest, spec->highest);
}

// Gives the host's tensor, and the one to pass. On a device, a few of those stay on the host.
static tg_tensor draw_input(trial_state *state, const trial_input_spec *spec,
                            trial_unknowns unknowns, tg_tensor *out_passed) {
    const int64_t values[] = {unknowns.a, unknowns.b, unknowns.c};
    tg_tensor tensor = {.rank = spec->shape.rank};
    int64_t count = 1;
    for (int axis = 0; axis < tensor.rank; axis++) {
        int64_t extent = spec->shape.extents[axis];
        tensor.extents[axis] = extent < 0 ? values[UNKNOWN_A - extent] : extent;
        count *= tensor.extents[axis];
    }
    int width = tg_dtype_bytes(spec->dtype);
    fenced memory = fenced_allocate(count * width, (fence_side)test_random_between(0, 1));
    for (int64_t i = 0; i < count; i++) {
        tg_scalar_write(spec->dtype, tg_scalar_of(spec->dtype, draw_element(spec)),
                        memory.data + i * width);
    }
    fenced_make_read_only(&memory);
    tensor.is_on_host = state->stream && test_random_between(0, 3) == 0;
    mirror copy = mirror_create(tensor.is_on_host ? NULL : state->stream, memory);
    TG_PUSH(state->arena, &state->drawn, copy);
    tensor.data = memory.data;
    *out_passed = tensor;
    out_passed->data = copy.data;
    return tensor;
}

// Running.

// One draw of the inputs, and what they should give.
typedef struct comparison {
    trial *trial;
    trial_unknowns unknowns;
    const char *refusal; // Part of its message, if one is expected.
    tg_arena arena;
    tg_tensor *inputs;
    tg_tensor *passed;
    const tg_reference_tensor *expected;
    mirror *results; // Of the first call.
} comparison;

typedef struct caller {
    const comparison *comparison;
    mirror *outputs;
    int allocated;
} caller;

static tg_status allocate_output(void *context, int output, int rank, const int64_t *extents,
                                 void **out_data) {
    caller *self = context;
    const comparison *c = self->comparison;
    CHECK_EQUAL(output, self->allocated++);
    tg_shape shape = {.rank = rank};
    memcpy(shape.extents, extents, (size_t)rank * sizeof *extents);
    CHECK(!c->expected || tg_shape_equal(&shape, &c->expected[output].shape));
    tg_dtype dtype = c->trial->graph->outputs.items[output]->dtype;
    self->outputs[output] = mirror_create(
        c->trial->state->stream,
        fenced_allocate(tg_shape_elements(&shape) * tg_dtype_bytes(dtype), FENCE_AFTER));
    *out_data = self->outputs[output].data;
    return NULL;
}

static void *hold_weight(void *context, int input) {
    const caller *self = context;
    CHECK(self->comparison->trial->state->specs.items[input].is_weight);
    return self->comparison->trial;
}

static void release_weight(void *token) {
    (void)token;
}

static caller make_caller(comparison *c) {
    return (caller){.comparison = c,
                    .outputs = TG_NEW(&c->arena, mirror, c->trial->graph->outputs.count)};
}

static tg_status call(caller *self) {
    const trial_state *state = self->comparison->trial->state;
    self->allocated = 0;
    tg_call request = {.inputs = self->comparison->passed,
                       .context = self,
                       .allocate_output = allocate_output,
                       .hold_weight = hold_weight,
                       .release = release_weight,
                       .stream = state->stream};
    TG_TRY(tg_executable_run(state->executable, &request));
    for (int i = 0; i < self->allocated; i++) {
        mirror_read(&self->outputs[i]);
    }
    return NULL;
}

static void free_outputs(const caller *self) {
    for (int i = 0; i < self->allocated; i++) {
        discard(&self->outputs[i]);
    }
}

static void check_same_bits(const comparison *c, int output, const fenced *again) {
    const fenced *first = &c->results[output].original;
    CHECK_EQUAL(again->bytes, first->bytes);
    CHECK_THAT(memcmp(again->data, first->data, (size_t)again->bytes) == 0,
               "output %d differs between two runs", output);
}

static void call_repeatedly(void *callers, int thread) {
    caller *self = (caller *)callers + thread;
    for (int round = 0; round < 8; round++) {
        CHECK_OK(call(self));
        for (int i = 0; i < self->allocated; i++) {
            check_same_bits(self->comparison, i, &self->outputs[i].original);
        }
        free_outputs(self);
    }
}

static void call_at_once(comparison *c) {
    caller *callers = TG_NEW(&c->arena, caller, c->trial->callers);
    for (int i = 0; i < c->trial->callers; i++) {
        callers[i] = make_caller(c);
    }
    test_on_threads(c->trial->callers, call_repeatedly, callers);
}

static mirror fence_buffer(comparison *c, const tg_program_buffer *buffer, int64_t bytes,
                           fence_side side) {
    fenced memory = fenced_allocate(bytes, side);
    if (buffer->kind == TG_BUFFER_INPUT || buffer->kind == TG_BUFFER_CONSTANT) {
        bool is_input = buffer->kind == TG_BUFFER_INPUT;
        memcpy(memory.data, is_input ? c->inputs[buffer->number].data : buffer->data,
               (size_t)bytes);
        fenced_make_read_only(&memory);
    } else if (buffer->kind == TG_BUFFER_TEMPORARY) {
        c->trial->largest_temporary = tg_max(c->trial->largest_temporary, bytes);
    }
    return mirror_create(c->trial->state->stream, memory);
}

static tg_status launch(tg_stream *stream, const tg_loaded_kernel *kernel, void *const *buffers,
                        const int64_t *arguments, int threads) {
    if (!stream) {
        return tg_runtime_launch(kernel, buffers, arguments, threads);
    }
    tg_queue queue = {.stream = stream};
    tg_status status = tg_runtime_enqueue(&queue, kernel, buffers, arguments, NULL);
    return tg_status_first(status, tg_runtime_finish(&queue));
}

static void run_step_by_step(comparison *c, fence_side side) {
    const trial_state *state = c->trial->state;
    const int64_t *sizes = tg_reference_sizes(&c->arena, c->trial->graph, c->inputs);
    const tg_program_buffer *buffers = state->program.buffers.items;
    mirror *memory = TG_NEW(&c->arena, mirror, state->program.buffers.count);
    c->trial->largest_temporary = c->trial->product_flops = 0;
    for (int i = 0; i < state->program.buffers.count; i++) {
        memory[i] = fence_buffer(c, &buffers[i], sizes[tg_size_id(buffers[i].bytes)], side);
    }
    TG_FOR_EACH (step, &state->steps) {
        void **operands = TG_NEW(&c->arena, void *, step->buffer_count);
        int64_t *arguments = TG_NEW(&c->arena, int64_t, step->argument_count);
        for (int i = 0; i < step->buffer_count; i++) {
            operands[i] = memory[step->step.buffers[i]].data;
        }
        for (int i = 0; i < step->argument_count; i++) {
            arguments[i] = sizes[tg_size_id(step->step.arguments[i])];
        }
        CHECK_OK(
            launch(state->stream, step->kernel, operands, arguments, side == FENCE_AFTER ? 1 : 3));
        c->trial->product_flops += sizes[tg_size_id(step->step.product_flops)];
    }
    for (int i = 0; i < state->program.buffers.count; i++) {
        if (buffers[i].kind == TG_BUFFER_OUTPUT) {
            mirror_read(&memory[i]);
            check_same_bits(c, buffers[i].number, &memory[i].original);
        }
        discard(&memory[i]);
    }
}

// Judging.

// Inputs are near 1 and errors add up along sums, so the scale is the largest result's, or 1.
static double tolerance_of(tg_dtype dtype, const tg_reference_tensor *expected) {
    static const double relative[TG_DTYPE_COUNT] = {
        [TG_F16] = 4e-3, [TG_BF16] = 3e-2, [TG_F32] = 2e-5, [TG_F64] = 1e-12};
    double scale = 1;
    for (int64_t i = 0; i < tg_shape_elements(&expected->shape); i++) {
        double value = expected->elements[i].real;
        scale = isfinite(value) ? fmax(scale, fabs(value)) : scale;
    }
    return relative[dtype] * scale;
}

static void judge_output(const comparison *c, int output) {
    const tg_reference_tensor *expected = &c->expected[output];
    tg_dtype dtype = c->trial->graph->outputs.items[output]->dtype;
    bool is_float = tg_dtype_is(dtype, TG_KIND_FLOAT);
    double tolerance = is_float ? tolerance_of(dtype, expected) : 0;
    for (int64_t i = 0; i < tg_shape_elements(&expected->shape); i++) {
        tg_scalar want = expected->elements[i];
        tg_scalar got =
            tg_scalar_read(dtype, c->results[output].original.data + i * tg_dtype_bytes(dtype));
        bool agrees =
            got.integer == want.integer || (is_float && (fabs(got.real - want.real) <= tolerance ||
                                                         (isnan(got.real) && isnan(want.real))));
        CHECK_THAT(agrees, "element %" PRId64 " of output %d is %.9g, not %.9g", i, output,
                   tg_scalar_convert(got, dtype, TG_F64).real,
                   tg_scalar_convert(want, dtype, TG_F64).real);
    }
}

static void draw_and_compare(void *context) {
    comparison *c = context;
    trial_state *state = c->trial->state;
    c->inputs = TG_NEW(&c->arena, tg_tensor, state->specs.count);
    c->passed = TG_NEW(&c->arena, tg_tensor, state->specs.count);
    for (int i = 0; i < state->specs.count; i++) {
        c->inputs[i] = draw_input(state, &state->specs.items[i], c->unknowns, &c->passed[i]);
    }
    c->expected = tg_reference_evaluate(&c->arena, c->trial->graph, c->inputs);
    CHECK_THAT(!c->expected == (c->refusal != NULL), "the reference %s the inputs",
               c->expected ? "takes" : "refuses");

    caller first = make_caller(c);
    if (c->refusal) {
        CHECK_FAILS(call(&first), TG_INVALID_ARGUMENT, c->refusal);
    } else {
        CHECK_OK(call(&first));
        CHECK_EQUAL(first.allocated, c->trial->graph->outputs.count);
        c->results = first.outputs;
        for (int i = 0; i < first.allocated; i++) {
            judge_output(c, i);
        }
        run_step_by_step(c, FENCE_AFTER);
        run_step_by_step(c, FENCE_BEFORE);
        if (c->trial->callers > 0) {
            call_at_once(c);
        }
    }
    free_outputs(&first);
}

void trial_expect_refusal(trial *t, trial_unknowns unknowns, const char *part_of_message) {
    const tg_target *target = &t->state->target;
    test_note("%s; unknowns %" PRId64 ", %" PRId64 ", %" PRId64 "; instruction set %d, %" PRId64
              " bytes of cache, %d threads, groups of %d, vectors of %d bytes",
              t->state->description, unknowns.a, unknowns.b, unknowns.c, target->isa,
              target->core_cache_bytes, target->threads, target->group.size, target->vector_bytes);
    if (!t->state->executable) {
        compile(t);
    }
    comparison c = {.trial = t, .unknowns = unknowns, .refusal = part_of_message};
    CHECK_OK(tg_arena_run(&c.arena, draw_and_compare, &c));
    tg_arena_release(&c.arena);
}

void trial_compare(trial *t, trial_unknowns unknowns) {
    trial_expect_refusal(t, unknowns, NULL);
}

void trial_finish(trial *t, tg_node *result) {
    tg_build_output(t->graph, result);
    trial_compare(t, (trial_unknowns){0});
    trial_end(t);
}

int trial_count(const trial *t, const char *family) {
    int count = 0;
    TG_FOR_EACH (step, &t->state->steps) {
        count += strcmp(step->family, family) == 0;
    }
    return count;
}

bool trial_is_sampled(int period) {
    return test_random_between(1, period) == 1 || test_is_full();
}
