// Softmax, the normalisations and GELU, with their gradients. All are computed in f32.
//
// In a form, 'w' and 'b' bring a norm's weight and bias, and 't' asks for GELU's formula with tanh.
#include <float.h>
#include <math.h>

#include "ops/function.h"

static tg_node *take_wide(tg_assembly *assembly) {
    return tg_build_cast(assembly->graph, tg_assembly_take(assembly), TG_F32);
}

static void give(tg_assembly *assembly, tg_node *x, tg_dtype dtype) {
    tg_build_output(assembly->graph, tg_build_cast(assembly->graph, x, dtype));
}

static uint32_t last_axis(const tg_node *x) {
    return 1U << (x->shape.rank - 1);
}

static tg_node *times(tg_graph *graph, tg_node *a, tg_node *b) {
    return tg_build_binary(graph, TG_MUL, a, b);
}

// Feeds x and, if there is one, the gradient of the result, which is taken here.
static void feed_rows(tg_job *job, tg_argument x, const char *pattern, bool has_gradient) {
    tg_argument arrays[] = {x, x};
    if (has_gradient) {
        arrays[1] = tg_job_take(job, "the gradient", 1U << x.dtype, pattern);
    }
    tg_argument_merge_leading(arrays, 2, (int)strlen(pattern) - 1);
    for (int i = 0; i <= has_gradient; i++) {
        tg_job_feed(job, &arrays[i], pattern);
    }
    tg_job_expect(job, "out", x.dtype, pattern);
}

// Softmax.

static void take_softmax(tg_job *job) {
    feed_rows(job, tg_job_take(job, "x", TG_TAKES_FLOATS, "*n"), "*n", false);
}

static void build_softmax(tg_assembly *assembly) {
    give(assembly, tg_build_softmax(assembly->graph, take_wide(assembly)), assembly->dtype);
}

static void take_softmax_gradient(tg_job *job) {
    feed_rows(job, tg_job_take(job, "x", TG_TAKES_FLOATS, "*n"), "*n", true);
}

static void build_softmax_gradient(tg_assembly *assembly) {
    tg_graph *graph = assembly->graph;
    tg_node *y = tg_build_softmax(graph, take_wide(assembly));
    tg_node *of_y = take_wide(assembly);
    tg_node *mean = tg_build_reduce(graph, TG_ADD, times(graph, y, of_y), last_axis(y), true);
    give(assembly, times(graph, y, tg_build_binary(graph, TG_SUB, of_y, mean)), assembly->dtype);
}

// Normalisations.

static void take_any_norm(tg_job *job, bool is_gradient) {
    static const char *const names[] = {"weight", "bias"};
    tg_argument x = tg_job_take(job, "x", TG_TAKES_FLOATS, "*n");
    tg_argument vectors[2];
    int count = 0;
    for (int i = 0; i < 2; i++) {
        if (tg_form_has(job->request->form, names[i][0])) {
            vectors[count] = tg_job_take(job, names[i], TG_TAKES_FLOATS, "n");
            tg_job_feed(job, &vectors[count++], "n");
        }
    }
    tg_job_feed_real(job, tg_job_number(job, "eps", 0, FLT_MAX));
    feed_rows(job, x, "*n", is_gradient);
    for (int i = 0; is_gradient && i < count; i++) {
        tg_job_expect(job, "out", vectors[i].dtype, "n");
    }
}

static void take_norm(tg_job *job) {
    take_any_norm(job, false);
}

static void take_norm_gradient(tg_job *job) {
    take_any_norm(job, true);
}

typedef struct norm {
    tg_node *weight; // These two may be NULL, and have their own dtypes.
    tg_node *bias;
    tg_node *factor; // Of each row.
    tg_node *normal;
} norm;

static tg_node *center(tg_graph *graph, tg_node *x) {
    return tg_build_binary(graph, TG_SUB, x, tg_build_mean(graph, x, last_axis(x), true));
}

static norm normalize(tg_assembly *assembly, bool centers) {
    tg_graph *graph = assembly->graph;
    norm result = {0};
    result.weight = tg_form_has(assembly->form, 'w') ? tg_assembly_take(assembly) : NULL;
    result.bias = tg_form_has(assembly->form, 'b') ? tg_assembly_take(assembly) : NULL;
    tg_node *eps = tg_assembly_take(assembly);
    tg_node *x = take_wide(assembly);
    x = centers ? center(graph, x) : x;
    tg_node *variance = tg_build_mean(graph, times(graph, x, x), last_axis(x), true);
    result.factor = tg_build_unary(graph, TG_RSQRT, tg_build_binary(graph, TG_ADD, variance, eps));
    result.normal = times(graph, x, result.factor);
    return result;
}

static tg_node *with_vector(tg_graph *graph, tg_math math, tg_node *x, tg_node *vector) {
    if (!vector) {
        return x;
    }
    vector = tg_build_broadcast(graph, vector, &x->shape);
    return tg_build_binary(graph, math, x, tg_build_cast(graph, vector, TG_F32));
}

static void build_norm(tg_assembly *assembly, bool centers) {
    norm parts = normalize(assembly, centers);
    tg_node *y = with_vector(assembly->graph, TG_MUL, parts.normal, parts.weight);
    give(assembly, with_vector(assembly->graph, TG_ADD, y, parts.bias), assembly->dtype);
}

static void give_sum_of_rows(tg_assembly *assembly, tg_node *x, const tg_node *vector) {
    if (vector) {
        give(assembly, tg_build_reduce(assembly->graph, TG_ADD, x, last_axis(x) - 1, false),
             vector->dtype);
    }
}

static void build_norm_gradient(tg_assembly *assembly, bool centers) {
    tg_graph *graph = assembly->graph;
    norm parts = normalize(assembly, centers);
    tg_node *of_y = take_wide(assembly);
    tg_node *of_normal = with_vector(graph, TG_MUL, of_y, parts.weight);
    tg_node *along =
        tg_build_mean(graph, times(graph, of_normal, parts.normal), last_axis(of_y), true);
    tg_node *across = tg_build_binary(graph, TG_SUB, centers ? center(graph, of_normal) : of_normal,
                                      times(graph, parts.normal, along));
    give(assembly, times(graph, across, parts.factor), assembly->dtype);
    give_sum_of_rows(assembly, times(graph, of_y, parts.normal), parts.weight);
    give_sum_of_rows(assembly, of_y, parts.bias);
}

static void build_layer_norm(tg_assembly *assembly) {
    build_norm(assembly, true);
}

static void build_layer_norm_gradient(tg_assembly *assembly) {
    build_norm_gradient(assembly, true);
}

static void build_rms_norm(tg_assembly *assembly) {
    build_norm(assembly, false);
}

static void build_rms_norm_gradient(tg_assembly *assembly) {
    build_norm_gradient(assembly, false);
}

// GELU is x times a gate.

static const double cubic_term = 0.044715;
static const double root_8_over_pi = M_2_SQRTPI * M_SQRT2;

static void take_gelu(tg_job *job) {
    feed_rows(job, tg_job_take(job, "x", TG_TAKES_FLOATS, "*"), "*", false);
}

static void take_gelu_gradient(tg_job *job) {
    feed_rows(job, tg_job_take(job, "x", TG_TAKES_FLOATS, "*"), "*", true);
}

// The root of 8 / pi, times 1 + term * x^2.
static tg_node *parabola(tg_graph *graph, tg_node *x, double term) {
    tg_node *square =
        tg_build_with_number(graph, TG_MUL, times(graph, x, x), term * root_8_over_pi);
    return tg_build_with_number(graph, TG_ADD, square, root_8_over_pi);
}

// Both formulas keep their relative accuracy where the gate is small.
static tg_node *gate_of(const tg_assembly *assembly, tg_node *x) {
    tg_graph *graph = assembly->graph;
    if (tg_form_has(assembly->form, 't')) {
        return tg_build_unary(graph, TG_LOGISTIC, times(graph, x, parabola(graph, x, cubic_term)));
    }
    tg_node *tail =
        tg_build_unary(graph, TG_ERFC, tg_build_with_number(graph, TG_MUL, x, -M_SQRT1_2));
    return tg_build_with_number(graph, TG_MUL, tail, 0.5);
}

static tg_node *slope_of_gate(const tg_assembly *assembly, tg_node *x, tg_node *gate) {
    tg_graph *graph = assembly->graph;
    if (tg_form_has(assembly->form, 't')) {
        tg_node *spread = tg_build_binary(graph, TG_SUB, gate, times(graph, gate, gate));
        return times(graph, spread, parabola(graph, x, 3 * cubic_term));
    }
    tg_node *exponent = tg_build_with_number(graph, TG_MUL, times(graph, x, x), -0.5);
    return tg_build_with_number(graph, TG_MUL, tg_build_unary(graph, TG_EXP, exponent),
                                root_8_over_pi / 4);
}

static void build_gelu(tg_assembly *assembly) {
    tg_node *x = take_wide(assembly);
    give(assembly, times(assembly->graph, x, gate_of(assembly, x)), assembly->dtype);
}

static void build_gelu_gradient(tg_assembly *assembly) {
    tg_graph *graph = assembly->graph;
    tg_node *x = take_wide(assembly);
    tg_node *gate = gate_of(assembly, x);
    tg_node *slope =
        tg_build_binary(graph, TG_ADD, gate, times(graph, x, slope_of_gate(assembly, x, gate)));
    give(assembly, times(graph, take_wide(assembly), slope), assembly->dtype);
}

const tg_library_function tg_row_functions[] = {
    {"softmax", take_softmax, build_softmax, NULL},
    {"softmax_gradient", take_softmax_gradient, build_softmax_gradient, NULL},
    {"layer_norm", take_norm, build_layer_norm, NULL},
    {"layer_norm_gradient", take_norm_gradient, build_layer_norm_gradient, NULL},
    {"rms_norm", take_norm, build_rms_norm, NULL},
    {"rms_norm_gradient", take_norm_gradient, build_rms_norm_gradient, NULL},
    {"gelu", take_gelu, build_gelu, NULL},
    {"gelu_gradient", take_gelu_gradient, build_gelu_gradient, NULL},
    {0},
};
