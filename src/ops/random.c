// Uniform and normal numbers, each a function of one word of a counter-based stream.
//
// The form is 'p' for Philox or 't' for Threefry. The operand is the key: one integer, or its upper
// and its lower 32 bits. The numbers are the same halves of the offset, and the two parameters.
#include <float.h>
#include <math.h>

#include "base/integer.h"
#include "graph/build_bits.h"
#include "kernels/formula.h"
#include "ops/function.h"

static uint64_t join_halves(uint64_t upper, uint64_t lower) {
    return upper << 32 | (uint32_t)lower;
}

static uint64_t take_key(tg_job *job) {
    tg_argument key = tg_job_take(job, "key", TG_TAKES_INTEGERS, NULL);
    if (key.shape.rank > 0 && !tg_shape_equal(&key.shape, &TG_SHAPE(2))) {
        tg_job_refuse(job, "key must be one integer or two, but has the shape %s",
                      tg_job_shape_text(job, &key.shape));
    }
    if (!job->has_elements) {
        return 0;
    }
    int64_t first = tg_argument_integer(&key, 0, 0);
    if (key.shape.rank == 0) {
        return (uint64_t)first;
    }
    int64_t second = tg_argument_integer(&key, 1, 0);
    if (tg_min(first, second) < INT32_MIN || tg_max(first, second) > UINT32_MAX) {
        tg_job_refuse(job, "the two halves of key must have 32 bits each");
    }
    return join_halves((uint64_t)first, (uint64_t)second);
}

static void take_stream(tg_job *job) {
    tg_job_feed_integer(job, (int64_t)take_key(job));
    uint64_t upper = (uint64_t)tg_job_number(job, "offset", 0, UINT32_MAX);
    uint64_t offset = join_halves(upper, (uint64_t)tg_job_number(job, "offset", 0, UINT32_MAX));
    uint64_t words = tg_form_has(job->request->form, 'p') ? TG_PHILOX_WORDS : 1;
    tg_job_feed_integer(job, (int64_t)(offset / words));
    tg_job_feed_integer(job, (int64_t)(offset % words));
    tg_argument out = tg_job_expect_any(job, "out", TG_TAKES_FLOATS, "*");
    tg_job_feed_integer(job, tg_shape_elements(&out.shape));
}

static void take_uniform(tg_job *job) {
    take_stream(job);
    double low = tg_job_number(job, "low", -FLT_MAX, FLT_MAX);
    tg_job_feed_real(job, low);
    double high = tg_job_number(job, "high", low, fmin(low, 0) + FLT_MAX);
    tg_job_feed_real(job, (float)high - (float)low);
}

static void take_normal(tg_job *job) {
    take_stream(job);
    tg_job_feed_real(job, tg_job_number(job, "mean", -FLT_MAX, FLT_MAX));
    tg_job_feed_real(job, tg_job_number(job, "stddev", 0, FLT_MAX));
}

static tg_size take_size(tg_assembly *assembly) {
    int count = 0;
    tg_size size = tg_build_sizes_of(assembly->graph, tg_assembly_take(assembly), &count)[0];
    return tg_build_require_extent(assembly->graph, size);
}

static tg_node *build_words(tg_assembly *assembly) {
    tg_graph *graph = assembly->graph;
    tg_node *key = tg_build_cast(graph, tg_assembly_take(assembly), TG_U64);
    tg_node *counter = tg_build_cast(graph, tg_assembly_take(assembly), TG_U64);
    tg_size skipped = take_size(assembly);
    tg_size count = take_size(assembly);
    if (!tg_form_has(assembly->form, 'p')) {
        return tg_build_threefry_words(graph, key, counter, count);
    }
    tg_node *words = tg_build_random_words(graph, key, counter, tg_build_number(graph, TG_U64, 0),
                                           tg_size_add(skipped, count));
    return tg_build_slice(graph, words, 0, skipped, count, 1);
}

// From 0 up to 1, with no more bits than `dtype` has of fraction, so that rounding leaves it
// below 1.
static tg_node *build_fractions(tg_assembly *assembly, tg_dtype dtype) {
    tg_graph *graph = assembly->graph;
    int bits = dtype == TG_F32 ? 23 : dtype == TG_F16 ? 10 : 7;
    tg_node *upper = tg_build_with_number(graph, TG_SHR, build_words(assembly), 32 - bits);
    upper = tg_build_cast(graph, tg_build_cast(graph, upper, TG_I32), TG_F32);
    return tg_build_with_number(graph, TG_MUL, upper, ldexp(1, -bits));
}

static void give_scaled(tg_assembly *assembly, tg_node *x) {
    tg_graph *graph = assembly->graph;
    tg_node *shift = tg_assembly_take(assembly);
    x = tg_build_binary(graph, TG_MUL, x, tg_assembly_take(assembly));
    tg_build_output(
        graph, tg_build_cast(graph, tg_build_binary(graph, TG_ADD, x, shift), assembly->dtype));
}

static void build_uniform(tg_assembly *assembly) {
    give_scaled(assembly, build_fractions(assembly, assembly->dtype));
}

// The inverse of erf is x times one of these polynomials (Giles, "Approximating the erfinv
// function"). The highest terms come first.
enum {
    TERMS = 9
};

static const double middle_terms[TERMS] = {2.81022636e-08,  3.43273939e-07, -3.5233877e-06,
                                           -4.39150654e-06, 0.00021858087,  -0.00125372503,
                                           -0.00417768164,  0.246640727,    1.50140941};
static const double tail_terms[TERMS] = {-0.000200214257, 0.000100950558, 0.00134934322,
                                         -0.00367342844,  0.00573950773,  -0.0076224613,
                                         0.00943887047,   1.00167406,     2.83297682};

static tg_node *polynomial(tg_graph *graph, tg_node *x, const double *terms) {
    tg_node *sum = tg_build_number(graph, TG_F32, terms[0]);
    for (int i = 1; i < TERMS; i++) {
        sum = tg_build_math(graph, TG_FMA,
                            (tg_node *[]){sum, x, tg_build_number(graph, TG_F32, terms[i])});
    }
    return sum;
}

static tg_node *inverse_erf(tg_graph *graph, tg_node *x) {
    tg_node *w = tg_build_binary(graph, TG_MUL, x, tg_build_unary(graph, TG_NEG, x));
    w = tg_build_unary(graph, TG_NEG, tg_build_unary(graph, TG_LOG1P, w));
    tg_node *middle = polynomial(graph, tg_build_with_number(graph, TG_SUB, w, 2.5), middle_terms);
    tg_node *root = tg_build_unary(graph, TG_SQRT, w);
    tg_node *tail = polynomial(graph, tg_build_with_number(graph, TG_SUB, root, 3), tail_terms);
    return tg_build_binary(
        graph, TG_MUL, x,
        tg_build_select(graph, tg_build_with_number(graph, TG_LT, w, 5), middle, tail));
}

// The fractions are spread from just above -1 to just below 1.
static void build_normal(tg_assembly *assembly) {
    tg_graph *graph = assembly->graph;
    tg_node *x = tg_build_with_number(graph, TG_MUL, build_fractions(assembly, TG_F32), 2);
    x = tg_build_with_number(graph, TG_ADD, x, nextafterf(-1, 0));
    give_scaled(assembly, tg_build_with_number(graph, TG_MUL, inverse_erf(graph, x), M_SQRT2));
}

const tg_library_function tg_random_functions[] = {
    {"uniform", take_uniform, build_uniform, NULL},
    {"normal", take_normal, build_normal, NULL},
    {0},
};
