// Makes plans: evaluates the sizes, tests the requirements, and chooses tasks, threads and places.
#include "graph/execute/plan.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/pages.h"
#include "graph/execute/call_layout.h"
#include "graph/execute/derived.h"

// What one more thread adds to a launch. With n threads that takes about cycles / n + n times this,
// which is least where n is the root of their ratio: two threads from 10,000 cycles.
enum {
    CYCLES_PER_THREAD = 2500
};

typedef struct plan_maker {
    tg_plan *plan;
    tg_arena *arena;
    const tg_routine *routine;
    const tg_tensor *inputs;
    const bool *is_available;
    const bool *wanted;
    bool *is_computed; // By buffer: the keepable and derived ones that the plan writes.
} plan_maker;

static int64_t read_symbol(const tg_graph *graph, int symbol, const tg_tensor *inputs) {
    const tg_symbol_source *source = &graph->symbols.items[symbol];
    const tg_tensor *input = &inputs[source->input];
    if (!source->is_element) {
        return (source->is_stride ? input->strides : input->extents)[source->index];
    }
    tg_dtype dtype = graph->inputs.items[source->input].node->dtype;
    const char *elements = input->host_copy ? input->host_copy : input->data;
    return tg_scalar_read(dtype, elements + (int64_t)source->index * tg_dtype_bytes(dtype)).integer;
}

bool tg_plan_suits(const tg_plan *plan, const tg_tensor *inputs) {
    const tg_graph *graph = plan->routine->graph;
    for (int i = 0; i < graph->symbols.count; i++) {
        if (plan->symbols[i] != read_symbol(graph, i, inputs)) {
            return false;
        }
    }
    for (int i = 0; plan->is_on_host && i < graph->inputs.count; i++) {
        if (plan->is_on_host[i] != inputs[i].is_on_host) {
            return false;
        }
    }
    return true;
}

static void evaluate_sizes(plan_maker *maker) {
    const tg_graph *graph = maker->routine->graph;
    int64_t *symbols = TG_NEW(maker->arena, int64_t, graph->symbols.count);
    for (int i = 0; i < graph->symbols.count; i++) {
        symbols[i] = read_symbol(graph, i, maker->inputs);
    }
    int64_t *values = TG_NEW(maker->arena, int64_t, tg_size_count(graph->sizes));
    tg_size_evaluate(graph->sizes, symbols, values);
    maker->plan->symbols = symbols;
    maker->plan->values = values;
}

static int64_t value_of(const plan_maker *maker, tg_size size) {
    return maker->plan->values[tg_size_id(size)];
}

static _Noreturn void refuse(const plan_maker *maker, const tg_requirement *requirement) {
    tg_text text = {0};
    if (requirement->origin) {
        tg_text_format(maker->arena, &text, "%s: ", requirement->origin);
    }
    const char *rest = requirement->message;
    for (int i = 0; i < requirement->value_count; i++) {
        const char *gap = strstr(rest, "{}");
        if (!gap) {
            break;
        }
        tg_text_format(maker->arena, &text, "%.*s%" PRId64, (int)(gap - rest), rest,
                       value_of(maker, requirement->values[i]));
        rest = gap + strlen("{}");
    }
    tg_arena_fail(maker->arena, TG_INVALID_ARGUMENT, "%s%s", tg_text_string(&text), rest);
}

static void test_requirements(const plan_maker *maker) {
    TG_FOR_EACH (requirement, &maker->routine->graph->requirements) {
        if (!value_of(maker, requirement->condition)) {
            refuse(maker, requirement);
        }
    }
}

static tg_shape shape_output(const plan_maker *maker, int output) {
    const tg_node *node = maker->routine->graph->outputs.items[output];
    tg_shape shape = {.rank = node->shape.rank};
    double bytes = tg_dtype_bytes(node->dtype);
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.extents[axis] = value_of(maker, node->shape.at[axis]);
        if (shape.extents[axis] < 0) {
            tg_arena_fail(maker->arena, TG_INVALID_ARGUMENT,
                          "output %d would have the negative extent %" PRId64, output,
                          shape.extents[axis]);
        }
        bytes *= (double)shape.extents[axis];
    }
    if (bytes > (double)TG_MAX_BYTES) {
        tg_arena_fail(maker->arena, TG_RESOURCE_EXHAUSTED, "output %d is too large for any memory",
                      output);
    }
    return shape;
}

static void choose_derived(plan_maker *maker) {
    maker->is_computed = TG_NEW(maker->arena, bool, maker->routine->buffer_count);
    TG_FOR_EACH (buffer, &maker->routine->keepable) {
        maker->is_computed[*buffer] =
            maker->wanted ? maker->wanted[*buffer] : !maker->is_available[*buffer];
    }
    tg_derived_mark_needed(maker->routine, maker->is_available, maker->is_computed);
}

static int64_t add_saturating(int64_t total, int64_t amount) {
    return total + tg_min(tg_max(amount, 0), INT64_MAX - total);
}

static void add_launch(const plan_maker *maker, const tg_task *task) {
    int64_t *arguments = TG_NEW(maker->arena, int64_t, task->arguments.count);
    for (int i = 0; i < task->arguments.count; i++) {
        arguments[i] = value_of(maker, task->arguments.items[i]);
    }
    int64_t cycles = tg_max(value_of(maker, task->cycles), CYCLES_PER_THREAD);
    int threads = (int)sqrt((double)cycles / CYCLES_PER_THREAD);

    tg_plan *plan = maker->plan;
    TG_PUSH(maker->arena, &plan->launches, (tg_launch){task, arguments, threads});
    plan->product_flops = add_saturating(plan->product_flops, value_of(maker, task->product_flops));
    plan->most_threads = (int)tg_max(plan->most_threads, threads);
}

static bool is_wanted(const plan_maker *maker, int buffer) {
    return maker->wanted && maker->wanted[buffer];
}

static bool is_only_on_host(const plan_maker *maker, int buffer) {
    const tg_program_buffer *source = &maker->routine->buffers[buffer];
    return source->kind == TG_BUFFER_INPUT
               ? maker->inputs[source->number].is_on_host
               : source->kind == TG_BUFFER_CONSTANT && !maker->is_available[buffer];
}

static void choose_uploads(const plan_maker *maker) {
    const tg_routine *routine = maker->routine;
    tg_plan *plan = maker->plan;
    bool *is_on_host = TG_NEW(maker->arena, bool, routine->graph->inputs.count);
    for (int i = 0; i < routine->graph->inputs.count; i++) {
        is_on_host[i] = maker->inputs[i].is_on_host;
    }
    plan->is_on_host = is_on_host;

    bool *is_named = TG_NEW(maker->arena, bool, routine->buffer_count);
    TG_FOR_EACH (launch, &plan->launches) {
        TG_FOR_EACH (operand, &launch->task->operands) {
            is_named[operand->buffer] = true;
        }
    }
    for (int i = 0; i < routine->buffer_count; i++) {
        if ((is_named[i] || is_wanted(maker, i)) && is_only_on_host(maker, i)) {
            TG_PUSH(maker->arena, &plan->uploads,
                    (tg_upload){i, value_of(maker, routine->buffers[i].bytes)});
        }
    }
}

static bool lives_in_call(const plan_maker *maker, int buffer) {
    return maker->routine->buffers[buffer].kind == TG_BUFFER_TEMPORARY ||
           (maker->is_computed[buffer] && !is_wanted(maker, buffer));
}

static tg_span *place(const plan_maker *maker, tg_call_layout *layout, int buffer) {
    int64_t bytes = value_of(maker, maker->routine->buffers[buffer].bytes);
    tg_span *span = tg_call_layout_place(layout, tg_max(bytes, 1));
    TG_PUSH(maker->arena, &maker->plan->placements, (tg_placement){buffer, tg_span_offset(span)});
    return span;
}

typedef struct buffer_life {
    const tg_launch *last;
    tg_span *span;
} buffer_life;

static void place_buffers(const plan_maker *maker) {
    tg_plan *plan = maker->plan;
    buffer_life *lives = TG_NEW(maker->arena, buffer_life, maker->routine->buffer_count);
    TG_FOR_EACH (launch, &plan->launches) {
        TG_FOR_EACH (operand, &launch->task->operands) {
            lives[operand->buffer].last = launch;
        }
    }

    tg_call_layout layout = {.arena = maker->arena};
    TG_FOR_EACH (upload, &plan->uploads) {
        if (!is_wanted(maker, upload->buffer)) {
            lives[upload->buffer].span = place(maker, &layout, upload->buffer);
        }
    }
    TG_FOR_EACH (launch, &plan->launches) {
        TG_FOR_EACH (operand, &launch->task->operands) {
            buffer_life *life = &lives[operand->buffer];
            if (!life->span && lives_in_call(maker, operand->buffer)) {
                life->span = place(maker, &layout, operand->buffer);
            }
        }
        TG_FOR_EACH (operand, &launch->task->operands) {
            buffer_life *life = &lives[operand->buffer];
            if (life->span && life->last == launch) {
                tg_call_layout_vacate(&layout, life->span);
                life->span = NULL;
            }
        }
    }
    plan->bytes = layout.bytes;
}

static void make_plan(void *context) {
    plan_maker *maker = context;
    evaluate_sizes(maker);
    test_requirements(maker);
    for (int i = 0; !maker->wanted && i < maker->routine->graph->outputs.count; i++) {
        TG_PUSH(maker->arena, &maker->plan->outputs, shape_output(maker, i));
    }
    choose_derived(maker);
    TG_FOR_EACH (task, &maker->routine->tasks) {
        if (task->derives ? tg_task_writes_marked(task, maker->is_computed) : !maker->wanted) {
            add_launch(maker, task);
        }
    }
    if (maker->routine->device) {
        choose_uploads(maker);
    }
    place_buffers(maker);
}

tg_status tg_plan_create(const tg_routine *routine, const tg_tensor *inputs,
                         const bool *is_available, const bool *wanted, tg_plan **out_plan) {
    tg_plan *plan = calloc(1, sizeof *plan);
    if (!plan) {
        return tg_status_out_of_memory();
    }
    atomic_init(&plan->references, 1);
    plan->routine = routine;

    plan_maker maker = {.plan = plan,
                        .arena = &plan->arena,
                        .routine = routine,
                        .inputs = inputs,
                        .is_available = is_available,
                        .wanted = wanted};
    tg_status status = tg_arena_run(&plan->arena, make_plan, &maker);
    if (status) {
        tg_plan_release(plan);
        return status;
    }
    *out_plan = plan;
    return NULL;
}

void tg_plan_retain(tg_plan *plan) {
    atomic_fetch_add(&plan->references, 1);
}

void tg_plan_release(tg_plan *plan) {
    if (plan && atomic_fetch_sub(&plan->references, 1) == 1) {
        tg_arena_release(&plan->arena);
        free(plan);
    }
}
