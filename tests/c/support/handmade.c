// The one kernel of hand-made programs, and a caller that owns arrays as a framework does.
#include "support/handmade.h"

#include <stdlib.h>

#include "runtime/runtime.h"
#include "tile/builder.h"
#include "trace/counters.h"

enum {
    BLOCK = 16,
    MAX_INPUTS = 64
};

// Its arguments are the length, the offset, and the number of blocks.
static const tg_kernel *adding_kernel(tg_arena *arena) {
    tg_builder *builder = tg_tile_begin(arena, "add");
    tg_value *length = tg_tile_argument(builder, tg_tile_declare_argument(builder), true);
    tg_value *offset = tg_tile_argument(builder, tg_tile_declare_argument(builder), true);
    tg_grid_axis axis = {.extent = TG_DYNAMIC, .argument = tg_tile_declare_argument(builder)};
    tg_value *block = tg_tile_program_id(builder, tg_tile_declare_axis(builder, axis));
    tg_value *start = tg_tile_binary(builder, TG_MUL, block, tg_tile_index(builder, BLOCK));

    tg_value *terms[2];
    for (int i = 0; i < 2; i++) {
        int number = tg_tile_declare_buffer(builder, TG_F32, false);
        tg_value *ref = tg_tile_buffer(builder, number, TG_SHAPE(TG_DYNAMIC), &length);
        terms[i] = tg_tile_load(builder, tg_tile_window(builder, ref, &start), TG_SHAPE(BLOCK));
    }
    tg_value *sum = tg_tile_binary(builder, TG_ADD, terms[0], terms[1]);
    tg_tile_check(builder, tg_tile_binary(builder, TG_EQ, sum, sum), "not a number", NULL, 0);

    tg_value *end = tg_tile_binary(builder, TG_ADD, offset, length);
    int number = tg_tile_declare_buffer(builder, TG_F32, true);
    tg_value *ref = tg_tile_buffer(builder, number, TG_SHAPE(TG_DYNAMIC), &end);
    start = tg_tile_binary(builder, TG_ADD, start, offset);
    tg_access access = tg_tile_window(builder, ref, &start);
    access.value = sum;
    tg_tile_store(builder, access);
    return builder->kernel;
}

static int add_buffer(handmade *made, tg_program_buffer buffer, tg_size length) {
    buffer.bytes = tg_size_times(length, sizeof(float));
    TG_PUSH(made->graph->arena, &made->program.buffers, buffer);
    return made->program.buffers.count - 1;
}

static tg_node *add_node(handmade *made, tg_node_kind kind, int number, tg_size length) {
    tg_node node = {
        .kind = kind, .dtype = TG_F32, .shape = {1, {length}}, .attributes.number = number};
    return tg_graph_intern(made->graph, &node);
}

int handmade_input(handmade *made, int64_t length, bool is_weight) {
    tg_graph *graph = made->graph;
    int number = graph->inputs.count;
    tg_size size = tg_size_constant(graph->sizes, length);
    if (length == TG_DYNAMIC) {
        size = tg_size_symbol(graph->sizes, true);
        TG_PUSH(graph->arena, &graph->symbols, (tg_symbol_source){.input = number});
    }
    TG_PUSH(graph->arena, &graph->inputs,
            (tg_graph_input){add_node(made, TG_NODE_INPUT, number, size), is_weight, NULL});
    return add_buffer(made, (tg_program_buffer){.kind = TG_BUFFER_INPUT, .number = number}, size);
}

int handmade_output(handmade *made, tg_size length) {
    int number = made->graph->outputs.count;
    TG_PUSH(made->graph->arena, &made->graph->outputs, add_node(made, TG_NODE_IOTA, 0, length));
    return add_buffer(made, (tg_program_buffer){.kind = TG_BUFFER_OUTPUT, .number = number},
                      length);
}

int handmade_constant(handmade *made, int64_t length, float value) {
    float *data = TG_NEW(made->graph->arena, float, length);
    for (int64_t i = 0; i < length; i++) {
        data[i] = value;
    }
    return add_buffer(made, (tg_program_buffer){.kind = TG_BUFFER_CONSTANT, .data = data},
                      tg_size_constant(made->graph->sizes, length));
}

int handmade_buffer(handmade *made, tg_buffer_kind kind, tg_size length) {
    return add_buffer(made, (tg_program_buffer){.kind = kind}, length);
}

tg_size handmade_length(const handmade *made, int buffer) {
    return tg_size_div(made->program.buffers.items[buffer].bytes,
                       tg_size_constant(made->graph->sizes, sizeof(float)));
}

tg_step *handmade_add(handmade *made, int a, int b, int sum, int64_t offset) {
    tg_arena *arena = made->graph->arena;
    tg_size_pool *sizes = made->graph->sizes;
    tg_size length = handmade_length(made, b);
    tg_size arguments[] = {length, tg_size_constant(sizes, offset),
                           tg_size_ceil_div(length, tg_size_constant(sizes, BLOCK))};
    TG_PUSH(arena, &made->program.steps,
            (tg_step){.kernel = adding_kernel(made->kernel_arena),
                      .buffers = tg_arena_copy(arena, (int[]){a, b, sum}, 3, sizeof(int)),
                      .arguments = tg_arena_copy(arena, arguments, 3, sizeof(tg_size)),
                      .cycles = length,
                      .product_flops = length});
    return &made->program.steps.items[made->program.steps.count - 1];
}

int handmade_sum(handmade *made, tg_buffer_kind kind, int a, int b) {
    tg_size length = handmade_length(made, b);
    int sum = kind == TG_BUFFER_OUTPUT ? handmade_output(made, length)
                                       : handmade_buffer(made, kind, length);
    handmade_add(made, a, b, sum, 0);
    return sum;
}

// A program is written together with its graph, and its kernels need the other arena.
static _Thread_local void (*writer)(handmade *made);

static void build_nothing(tg_graph *graph, void *context) {
    (void)graph;
    (void)context;
}

static tg_program write_program(tg_graph *graph, const tg_target *target, tg_kernel_set *kernels) {
    (void)target;
    handmade made = {.graph = graph, .kernel_arena = kernels->arena};
    writer(&made);
    return made.program;
}

tg_status handmade_create(void (*write)(handmade *made), int64_t cache_limit,
                          tg_executable **out_executable) {
    tg_recipe recipe = {
        .cache_limit = cache_limit, .build = build_nothing, .compile = write_program};
    CHECK_OK(tg_runtime_host_target(&recipe.target));
    writer = write;
    return tg_executable_create_by(&recipe, 1, (void *[]){NULL}, out_executable);
}

static void fill(array *x, float value) {
    for (int64_t i = 0; i < x->length; i++) {
        x->elements[i] = value;
    }
}

array *array_create(int64_t length, float value) {
    array *x = malloc(sizeof *x + (size_t)length * sizeof(float));
    CHECK(x);
    atomic_init(&x->references, 1);
    x->refuses_holds = false;
    x->length = length;
    fill(x, value);
    return x;
}

void array_release(array *x) {
    if (x && atomic_fetch_sub(&x->references, 1) == 1) {
        free(x);
    }
}

void array_assign(array **variable, float value) {
    array *old = *variable;
    if (old->references == 1) {
        fill(old, value);
        return;
    }
    *variable = array_create(old->length, value);
    array_release(old);
}

typedef struct call_state {
    array *const *inputs;
    array *result;
} call_state;

static tg_status allocate_output(void *context, int output, int rank, const int64_t *extents,
                                 void **out_data) {
    call_state *state = context;
    CHECK(output == 0 && rank == 1 && !state->result);
    state->result = array_create(extents[0], -1);
    *out_data = state->result->elements;
    return NULL;
}

static void *hold_weight(void *context, int input) {
    array *weight = ((call_state *)context)->inputs[input];
    if (weight->refuses_holds) {
        return NULL;
    }
    weight->references++;
    return weight;
}

static void release_weight(void *token) {
    array_release(token);
}

tg_status handmade_call(tg_executable *executable, array *const *inputs, int count,
                        array **out_result) {
    CHECK(count <= MAX_INPUTS);
    tg_tensor tensors[MAX_INPUTS];
    for (int i = 0; i < count; i++) {
        tensors[i] =
            (tg_tensor){.data = inputs[i]->elements, .rank = 1, .extents = {inputs[i]->length}};
    }
    call_state state = {.inputs = inputs};
    tg_call call = {.inputs = tensors,
                    .context = &state,
                    .allocate_output = allocate_output,
                    .hold_weight = hold_weight,
                    .release = release_weight};
    tg_status status = tg_executable_run(executable, &call);
    if (status) {
        array_release(state.result);
    }
    *out_result = status ? NULL : state.result;
    return status;
}

int handmade_expect(tg_executable *executable, array *const *inputs, int count, float expected) {
    int64_t launches = tg_counter_read(TG_COUNTER_LAUNCHES);
    array *result = NULL;
    CHECK_OK(handmade_call(executable, inputs, count, &result));
    CHECK(result);
    for (int64_t i = 0; i < result->length; i++) {
        CHECK_CLOSE(result->elements[i], expected, 0);
    }
    array_release(result);
    return (int)(tg_counter_read(TG_COUNTER_LAUNCHES) - launches);
}
