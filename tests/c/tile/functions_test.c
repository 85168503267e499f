// The f32 formulas keep their stated bounds against the C library: on every instruction set, so
// with FMA rounding once and twice, and with subnormals kept and flushed.
#include <float.h>
#include <math.h>
#include <string.h>

#include "device/cpu/processor.h"
#include "runtime/runtime.h"
#include "support/kernel_case.h"
#include "test.h"
#include "tile/builder.h"

enum {
    BATCH = 4096,
    MAX_TARGETS = 4
};

typedef struct function {
    tg_math math;
    double bound;   // In units in the last place.
    double largest; // Of its magnitude.
    int kernel_count;
    const tg_loaded_kernel *kernels[MAX_TARGETS];
} function;

static void compile(tg_arena *arena, function *f) {
    tg_builder *b = tg_tile_begin(arena, tg_math_describe(f->math)->name);
    tg_access accesses[2];
    for (int i = 0; i < 2; i++) {
        tg_value *ref =
            tg_tile_buffer(b, tg_tile_declare_buffer(b, TG_F32, i == 1), TG_SHAPE(BATCH), NULL);
        accesses[i] = tg_tile_window(b, ref, NULL);
    }
    accesses[1].value = tg_tile_unary(b, f->math, tg_tile_load(b, accesses[0], TG_SHAPE(BATCH)));
    tg_tile_store(b, accesses[1]);

    const tg_kernel *kernel = b->kernel;
    test_targets targets = test_host_targets(arena);
    TG_FOR_EACH (target, &targets) {
        CHECK(f->kernel_count < MAX_TARGETS);
        CHECK_OK(tg_runtime_load(target, &kernel, 1, &f->kernels[f->kernel_count++]));
    }
}

static double reference(tg_math math, double x) {
    return tg_math_evaluate(math, TG_F64, &(tg_scalar){.real = x}).real;
}

// Infinity counts as the value after the largest.
static double error_in_ulps(double exact, float actual) {
    if (isnan(exact) || isnan(actual) || isinf(exact)) {
        return exact == actual || (isnan(exact) && isnan(actual)) ? 0 : INFINITY;
    }
    if (!signbit(exact) != !signbit(actual) || (exact == 0 && actual != 0)) {
        return INFINITY;
    }
    double size = fabs(exact) < 0x1p128 ? fabs(exact) : 0x1p128;
    double got = isinf(actual) ? 0x1p128 : fabsf(actual);
    tg_scalar binade = {.real = size < FLT_MIN ? FLT_MIN : size > FLT_MAX ? FLT_MAX : size};
    binade.integer &= INT64_C(0x7ff) << 52;
    return fabs(got - size) / (binade.real * FLT_EPSILON);
}

static void check_result(const function *f, float x, double exact, float actual, bool flushes) {
    if (flushes && fpclassify(x) == FP_SUBNORMAL) {
        exact = reference(f->math, copysign(0, x));
        actual = fpclassify(actual) == FP_SUBNORMAL ? copysignf(0, actual) : actual;
    }
    if (flushes && actual == 0 && fabs(exact) < FLT_MIN * (1 + f->bound * FLT_EPSILON)) {
        exact = copysign(0, exact);
    }
    double error = error_in_ulps(exact, actual);
    CHECK_THAT(error <= f->bound && !(fabsf(actual) > f->largest),
               "%s(%.9g) is %.9g, not %.9g%s: %.2f ULP", tg_math_describe(f->math)->name, x, actual,
               exact, flushes ? ", when flushing" : "", error);
}

static void run(const tg_loaded_kernel *kernel, float *x, bool flushes, float *out_y) {
    uint64_t mode = tg_cpu_float_mode();
    tg_cpu_set_float_mode(flushes ? mode | TEST_FLUSHING_BITS : mode);
    tg_status status = tg_runtime_launch(kernel, (void *[]){x, out_y}, NULL, 1);
    tg_cpu_set_float_mode(mode);
    CHECK_OK(status);
}

static void check_batch(const function *f, float *x) {
    double exact[BATCH];
    for (int i = 0; i < BATCH; i++) {
        exact[i] = reference(f->math, x[i]);
    }
    for (int k = 0; k < 2 * f->kernel_count; k++) {
        bool flushes = k % 2 == 1 && TEST_FLUSHING_BITS != 0;
        float y[BATCH];
        run(f->kernels[k / 2], x, flushes, y);
        for (int i = 0; i < BATCH; i++) {
            check_result(f, x[i], exact[i], y[i], flushes);
        }
    }
}

static float float_of(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

// The neighbours of the places where a formula or its result changes kind.
static void check_edges(const function *f) {
    static const float edges[] = {0,          FLT_MIN,    0x1p-25F,   0.34657359F, 0.70710678F,
                                  1,          1.4142135F, 3.9051248F, 9.0109F,     10.054F,
                                  13.265625F, 17.3287F,   87.336545F, 88.722839F,  103.97208F,
                                  176,        FLT_MAX};
    for (int edge = 0; edge < TG_COUNT_OF(edges); edge++) {
        uint32_t bits;
        memcpy(&bits, &edges[edge], sizeof bits);
        float x[BATCH];
        for (uint32_t i = 0; i < BATCH; i++) {
            x[i] = float_of((bits + i / 2 - BATCH / 4) ^ (i << 31));
        }
        check_batch(f, x);
    }
}

static void check_function(tg_arena *arena, tg_math math, double bound, double largest) {
    function f = {.math = math, .bound = bound, .largest = largest};
    compile(arena, &f);
    check_edges(&f);
    float x[BATCH];
    for (int batch = 0; batch < (test_is_full() ? 4096 : 48); batch++) {
        static const double ranges[] = {1, 5, 110};
        for (int i = 0; i < BATCH; i++) {
            x[i] = i % 4 == 3 ? float_of((uint32_t)test_random())
                              : (float)test_random_real(-ranges[i % 4], ranges[i % 4]);
        }
        check_batch(&f, x);
    }
}

TEST(exp) {
    check_function(arena, TG_EXP, 3, INFINITY);
}

TEST(expm1) {
    check_function(arena, TG_EXP2, 2, INFINITY);
    check_function(arena, TG_EXPM1, 2, INFINITY);
}

TEST(log) {
    check_function(arena, TG_LOG, 2, INFINITY);
}

TEST(log1p) {
    check_function(arena, TG_LOG1P, 2, INFINITY);
}

TEST(tanh) {
    check_function(arena, TG_TANH, 3, 1);
}

TEST(logistic) {
    check_function(arena, TG_LOGISTIC, 5, 1);
}

TEST(erf) {
    check_function(arena, TG_ERF, 8, 1);
}

TEST(erfc) {
    check_function(arena, TG_ERFC, 9, 2);
}

// Activations must saturate exactly, and a softmax must give its masked scores no weight at all.
TEST(limits_are_exact) {
    static const struct {
        tg_math math;
        float x;
        float y;
    } limits[] = {
        {TG_EXP2, 3, 8},      {TG_EXP2, -126, 0x1p-126F}, {TG_EXP, 0, 1},
        {TG_EXP, -1e9F, 0},   {TG_EXPM1, -20, -1},        {TG_LOG, 1, 0},
        {TG_TANH, 10, 1},     {TG_TANH, -1e30F, -1},      {TG_LOGISTIC, 0, 0.5F},
        {TG_LOGISTIC, 20, 1}, {TG_ERF, 3.92F, 1},         {TG_ERF, -1e30F, -1},
        {TG_ERFC, 0, 1},      {TG_ERFC, -5, 2},           {TG_ERFC, INFINITY, 0},
    };

    for (int i = 0; i < TG_COUNT_OF(limits); i++) {
        function f = {.math = limits[i].math};
        compile(arena, &f);
        for (int k = 0; k < f.kernel_count; k++) {
            float x[BATCH] = {limits[i].x};
            float y[BATCH];
            run(f.kernels[k], x, false, y);
            CHECK_CLOSE(y[0], limits[i].y, 0);
        }
    }
}
