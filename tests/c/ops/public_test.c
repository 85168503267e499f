// The functions of tegula/ops.h, on cases whose results can be worked out by hand. The Python tests
// compare the same kernels with PyTorch's on random ones.
#include <math.h>

#include "tegula/ops.h"
#include "test.h"
#include "trace/counters.h"

#define ARRAY(kind, elements, ...)                                                                 \
    (&(tg_array){.data = (elements),                                                               \
                 .dtype = (kind),                                                                  \
                 .rank = TG_COUNT_OF(((int64_t[]){__VA_ARGS__})),                                  \
                 .extents = {__VA_ARGS__}})
#define FLOATS(elements, ...) ARRAY(TG_F32, elements, __VA_ARGS__)
#define CHECK_FLOATS(actual, ...)                                                                  \
    check_floats(actual, (const double[]){__VA_ARGS__}, TG_COUNT_OF(((double[]){__VA_ARGS__})))

static void check_floats(const float *actual, const double *expected, int count) {
    for (int i = 0; i < count; i++) {
        test_note("element %d", i);
        CHECK_CLOSE(actual[i], expected[i], 1e-5);
    }
}

TEST(products_follow_strides) {
    float a[] = {1, 2, 3, 4, 5, 6};
    float b[] = {1, 0, -1, 2, 3, 1, 0, 10};
    float out[6];
    CHECK_OK(tg_ops_matmul(NULL, FLOATS(a, 3, 2), FLOATS(b, 2, 2), FLOATS(out, 3, 2)));
    CHECK_FLOATS(out, -1, 4, -1, 8, -1, 12);

    tg_array reversed = *FLOATS(a + 4, 3, 2);
    reversed.strides = (int64_t[]){-2, 1};
    int32_t sizes[] = {1, 1};
    CHECK_OK(tg_ops_grouped_matmul(NULL, &reversed, FLOATS(b, 2, 2, 2), ARRAY(TG_I32, sizes, 2),
                                   FLOATS(out, 3, 2)));
    CHECK_FLOATS(out, -1, 12, 9, 43, 0, 0);
}

TEST(functions_of_rows) {
    float x[] = {1, 7};
    float weight[] = {2, 3};
    float bias[] = {10, 20};
    float out[2];
    const tg_array *row = FLOATS(x, 2);
    const tg_array *result = FLOATS(out, 2);
    CHECK_OK(tg_ops_softmax(NULL, row, result));
    CHECK_FLOATS(out, 1 / (1 + exp(6)), 1 / (1 + exp(-6)));
    CHECK_OK(tg_ops_layer_norm(NULL, row, FLOATS(weight, 2), FLOATS(bias, 2), 7, result));
    CHECK_FLOATS(out, 8.5, 22.25);
    CHECK_OK(tg_ops_layer_norm(NULL, row, NULL, FLOATS(bias, 2), 0, result));
    CHECK_FLOATS(out, 9, 21);
    CHECK_OK(tg_ops_rms_norm(NULL, row, FLOATS(weight, 2), 0, result));
    CHECK_FLOATS(out, 0.4, 4.2);
    CHECK_OK(tg_ops_gelu(NULL, row, TG_GELU_EXACT, result));
    CHECK_FLOATS(out, 0.841345, 7);
    CHECK_OK(tg_ops_gelu(NULL, row, TG_GELU_TANH, result));
    CHECK_FLOATS(out, 0.841192, 7);
}

// With equal scores, each query gets the mean of the values that it sees.
static tg_status attend(const tg_mask *mask, float *out) {
    float zeros[4] = {0};
    float values[] = {1, 2, 4, 8};
    return tg_ops_attention(NULL, FLOATS(zeros, 1, 1, 4, 1), FLOATS(zeros, 1, 1, 4, 1),
                            FLOATS(values, 1, 1, 4, 1), mask, NULL, FLOATS(out, 1, 1, 4, 1));
}

TEST(every_kind_of_mask) {
    uint8_t marks[] = {0, 0, 0, 1};
    int32_t query_ids[] = {5, 5, 6, 7};
    int32_t key_ids[] = {5, 6, 6, 5};
    const tg_mask causal = {.kind = TG_MASK_CAUSAL};
    const tg_mask chunks = {.kind = TG_MASK_CHUNKED, .size = 2};
    const tg_mask last = {.kind = TG_MASK_ARRAY, .arrays = {ARRAY(TG_BOOL, marks, 4)}};
    float out[4];
    CHECK_OK(attend(&(tg_mask){.kind = TG_MASK_LOCAL, .right = 1}, out));
    CHECK_FLOATS(out, 1.5, 3, 6, 8);
    CHECK_OK(attend(&(tg_mask){.kind = TG_MASK_AND, .sides = {&causal, &chunks}}, out));
    CHECK_FLOATS(out, 1, 1.5, 4, 6);
    CHECK_OK(attend(&(tg_mask){.kind = TG_MASK_OR, .sides = {&causal, &last}}, out));
    CHECK_FLOATS(out, 4.5, 11.0 / 3, 3.75, 3.75);
    CHECK_OK(attend(&(tg_mask){.kind = TG_MASK_SEGMENTS,
                               .arrays = {ARRAY(TG_I32, query_ids, 4), ARRAY(TG_I32, key_ids, 4)}},
                    out));
    CHECK_FLOATS(out, 4.5, 4.5, 3, 0);
}

TEST(pages_with_scales_and_a_cap) {
    float query[] = {1};
    float keys[] = {NAN, 1, 0};
    int8_t values[] = {99, 51, 0};
    float scales[] = {NAN, 2.5F, 1};
    int32_t length[] = {2};
    int32_t indices[] = {2, 1, -5};
    float out[1];
    const tg_paged_cache cache = {.k_pages = FLOATS(keys, 1, 3, 1, 1),
                                  .v_pages = ARRAY(TG_I8, values, 1, 3, 1, 1),
                                  .v_scales = FLOATS(scales, 1, 3, 1, 1),
                                  .lengths = ARRAY(TG_I32, length, 1),
                                  .page_indices = ARRAY(TG_I32, indices, 1, 3)};
    const tg_logit_options options = {.scale = 3, .logit_cap = 2};
    const tg_array *q = FLOATS(query, 1, 1, 1);
    CHECK_OK(tg_ops_paged_attention(NULL, q, &cache, &options, FLOATS(out, 1, 1, 1)));
    CHECK_FLOATS(out, 1 / (1 + exp(-2 * tanh(1.5))));

    length[0] = 3;
    CHECK_FAILS(tg_ops_paged_attention(NULL, q, &cache, &options, FLOATS(out, 1, 1, 1)),
                TG_INVALID_ARGUMENT, "page_indices[0, 2] is -5");
}

TEST(an_offset_continues_a_stream) {
    for (int algorithm = TG_RANDOM_PHILOX; algorithm <= TG_RANDOM_THREEFRY; algorithm++) {
        float whole[9];
        float rest[2];
        tg_random_stream stream = {algorithm, test_random(), UINT32_MAX - 3};
        CHECK_OK(tg_ops_uniform(NULL, &stream, 4, 5, FLOATS(whole, 9)));
        stream.offset += 7;
        CHECK_OK(tg_ops_uniform(NULL, &stream, 4, 5, FLOATS(rest, 2)));
        CHECK(rest[0] == whole[7] && rest[1] == whole[8] && rest[0] != rest[1]);
        CHECK(rest[0] >= 4 && rest[0] < 5);
        CHECK_OK(tg_ops_normal(NULL, &stream, 100, 0.5, FLOATS(rest, 2)));
        CHECK(fabsf(rest[0] - 100) < 4 && rest[0] != rest[1]);
    }
}

TEST(wrong_arguments_are_named_and_nothing_runs) {
    float x[8] = {0};
    float out[8];
    int64_t sizes[] = {2, 1};
    const tg_array *square = FLOATS(x, 2, 2);
    const tg_array *result = FLOATS(out, 2, 2);
    tg_array strided = *result;
    strided.strides = (int64_t[]){4, 2};
    tg_mask endless = {.kind = TG_MASK_AND, .sides = {&endless, &endless}};
    const tg_code code = TG_INVALID_ARGUMENT;
    CHECK_FAILS(tg_ops_matmul(NULL, square, NULL, result), code, "b must not be NULL");
    CHECK_FAILS(tg_ops_matmul(NULL, square, FLOATS(x, 4, 2), result), code, "matmul: b ");
    CHECK_FAILS(tg_ops_softmax(NULL, ARRAY(TG_I32, x, 2, 2), result), code, "softmax: x ");
    CHECK_FAILS(tg_ops_softmax(NULL, ARRAY((tg_dtype)99, x, 2, 2), result), code, "softmax: x ");
    CHECK_FAILS(tg_ops_softmax(NULL, FLOATS(NULL, 2, 2), result), code, "data of x");
    CHECK_FAILS(tg_ops_softmax(NULL, FLOATS(x, -2, 2), result), code, "softmax: x ");
    CHECK_FAILS(tg_ops_softmax(NULL, &(tg_array){x, TG_F32, .rank = 9}, result), code,
                "softmax: x ");
    CHECK_FAILS(tg_ops_softmax(NULL, square, FLOATS(out, 4)), code, "softmax: out ");
    CHECK_FAILS(tg_ops_softmax(NULL, square, &strided), code, "softmax: out ");
    CHECK_FAILS(tg_ops_softmax(NULL, square, FLOATS(x + 3, 2, 2)), code, "overlap");
    CHECK_FAILS(tg_ops_rms_norm(NULL, square, NULL, NAN, result), code, "eps");
    CHECK_FAILS(
        tg_ops_grouped_matmul(NULL, square, FLOATS(x, 2, 2, 2), ARRAY(TG_I64, sizes, 2), result),
        code, "group_sizes");
    CHECK_FAILS(attend(&(tg_mask){.kind = TG_MASK_CHUNKED}, out), code, "size of a chunked mask");
    CHECK_FAILS(attend(&(tg_mask){.kind = (tg_mask_kind)99}, out), code, "mask");
    CHECK_FAILS(attend(&endless, out), code, "mask");
    CHECK_EQUAL(tg_counter_read(TG_COUNTER_LAUNCHES), 0);
}

static void normalize_ones(void *context, int thread) {
    (void)context;
    float x[64];
    float out[64];
    for (int length = 1 + thread; length <= 64; length += 5) {
        for (int i = 0; i < length; i++) {
            x[i] = 1;
        }
        CHECK_OK(tg_ops_softmax(NULL, FLOATS(x, length), FLOATS(out, length)));
        CHECK_CLOSE(out[length - 1], 1.0 / length, 1e-6);
    }
}

TEST(threads_may_make_the_first_call_at_once) {
    test_on_threads(4, normalize_ones, NULL);
}
