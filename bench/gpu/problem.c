#include "problem.h"

#include <math.h>
#include <stdio.h>

#include "graph/build.h"

enum {
    SAMPLES = 256
};

const problem workloads[] = {
    {&matmul, .dtype = TG_F32},       {&matmul, .dtype = TG_F32, .allows_tf32 = true},
    {&matmul, .dtype = TG_F16},       {&matmul, .dtype = TG_BF16},
    {&convolution, .dtype = TG_F32},  {&convolution, .dtype = TG_F16},
    {&attention, .dtype = TG_F32},    {&attention, .dtype = TG_F16},
    {&attention, .dtype = TG_BF16},   {&softmax, .dtype = TG_F32},
    {&layer_norm, .dtype = TG_F32},   {&elementwise, .dtype = TG_F32},
    {&elementwise, .dtype = TG_BF16}, {0},
};

label problem_name(const problem *p) {
    label name;
    snprintf(name.text, sizeof name.text, "%s/%s", p->operation->name,
             p->allows_tf32 ? "tf32" : tg_dtype_name(p->dtype));
    return name;
}

void problem_set_shapes(problem *p, scale size) {
    p->sizes = p->operation->sizes[size];
    p->operation->shape(p, p->sizes[0], p->sizes[1], p->sizes[2]);
    while (p->input_count < MAX_INPUTS && p->inputs[p->input_count].shape.rank > 0) {
        p->input_count++;
    }
}

void problem_build(tg_graph *graph, void *context) {
    const problem *p = context;
    graph->options.allows_tf32 = p->allows_tf32;
    tg_node *inputs[MAX_INPUTS];
    for (int i = 0; i < p->input_count; i++) {
        const tg_shape *shape = &p->inputs[i].shape;
        inputs[i] = tg_build_input(graph, p->dtype, shape->rank, shape->extents, false);
    }
    tg_build_output(graph, p->operation->build(graph, inputs));
}

static uint64_t draw(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 32;
}

int64_t problem_bytes(const problem *p, const array *a) {
    return a->count * tg_dtype_bytes(p->dtype);
}

double problem_read(const problem *p, const array *a, int64_t index) {
    return tg_scalar_read(p->dtype, (const char *)a->data + index * tg_dtype_bytes(p->dtype)).real;
}

static void allocate(tg_arena *arena, const problem *p, array *a) {
    a->count = tg_shape_elements(&a->shape);
    a->data = TG_NEW(arena, char, problem_bytes(p, a));
}

void problem_draw_inputs(tg_arena *arena, problem *p) {
    allocate(arena, p, &p->output);
    uint64_t state = 1;
    for (array *a = p->inputs; a < p->inputs + p->input_count; a++) {
        allocate(arena, p, a);
        for (int64_t i = 0; i < a->count; i++) {
            tg_scalar value = tg_scalar_of(p->dtype, (double)draw(&state) * 0x1p-31 - 1);
            tg_scalar_write(p->dtype, value, (char *)a->data + i * tg_dtype_bytes(p->dtype));
        }
    }
}

// A few roundings of the dtype. In f32, a sum of thousands of terms errs by more than that.
static double tolerance(const problem *p) {
    if (p->dtype == TG_BF16) {
        return 0x1p-5;
    }
    return p->dtype == TG_F16 || p->allows_tf32 ? 0x1p-8 : 0x1p-15;
}

double problem_check(tg_arena *arena, const problem *p, const char *contestant) {
    for (int64_t i = 0; i < p->output.count; i++) {
        if (!isfinite(problem_read(p, &p->output, i))) {
            tg_arena_fail(arena, TG_INTERNAL, "element %lld from %s is not finite", (long long)i,
                          contestant);
        }
    }
    int64_t indices[SAMPLES];
    double expected[SAMPLES];
    double squares = 0;
    uint64_t state = 2;
    for (int i = 0; i < SAMPLES; i++) {
        indices[i] = i < 2 ? i * (p->output.count - 1) : (int64_t)draw(&state) % p->output.count;
        expected[i] = p->operation->expect(p, indices[i]);
        squares += expected[i] * expected[i];
    }
    double worst = 0;
    for (int i = 0; i < SAMPLES; i++) {
        double actual = problem_read(p, &p->output, indices[i]);
        double error = fabs(actual - expected[i]) / (fabs(expected[i]) + sqrt(squares / SAMPLES));
        if (!(error <= tolerance(p))) {
            tg_arena_fail(arena, TG_INTERNAL, "element %lld from %s is %.9g, not %.9g",
                          (long long)indices[i], contestant, actual, expected[i]);
        }
        worst = fmax(worst, error);
    }
    return worst;
}
