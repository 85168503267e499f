// Stateless random numbers, with the very bits of TensorFlow's CPU kernels.
#include <math.h>

#include "graph/build_bits.h"
#include "tensorflow/import/op.h"

enum {
    ALGORITHM_PHILOX = 1,
    ALGORITHM_AUTO_SELECT = 3, // Philox too, on a CPU.
};

// The variant says what follows an op's first input, the shape.
enum {
    FROM_SEED,
    FROM_KEY_COUNTER_ALGORITHM
};

// Three u64 of rank 0.
typedef struct stream {
    tg_node *key;
    tg_node *counter_low;
    tg_node *counter_high;
} stream;

static tg_node *element(const tg_import_op *op, tg_node *vector, int index) {
    tg_node *one =
        tg_build_slice(op->graph, vector, 0, tg_import_size(op, index), tg_import_size(op, 1), 1);
    return tg_build_cast(op->graph, tg_build_drop_axis(op->graph, one, 0), TG_U64);
}

static tg_node *join_words(tg_graph *graph, tg_node *low, tg_node *high) {
    high = tg_build_with_number(graph, TG_SHL, tg_build_cast(graph, high, TG_U64), 32);
    return tg_build_binary(graph, TG_OR, high, tg_build_cast(graph, low, TG_U64));
}

static tg_size vector_length(const tg_import_op *op, const tg_node *x) {
    tg_import_expect(op, x->shape.rank == 1, "a vector");
    return x->shape.at[0];
}

// A seed is scrambled by one block of Philox under a fixed key.
static stream stream_of_seed(const tg_import_op *op, tg_node *seed) {
    tg_graph *graph = op->graph;
    tg_build_require_equal(graph, vector_length(op, seed), tg_import_size(op, 2),
                           "a seed has {} elements, but must have {}");
    tg_node *key = tg_build_scalar(graph, TG_U64, (tg_scalar){.integer = 0x02461e293ec8f720});
    tg_node *low = element(op, seed, 0);
    tg_node *mix =
        tg_build_random_words(graph, key, low, element(op, seed, 1), tg_import_size(op, 4));
    tg_node *words[4];
    for (int i = 0; i < TG_COUNT_OF(words); i++) {
        words[i] = element(op, mix, i);
    }
    stream result = {.key = join_words(graph, words[0], words[1])};
    result.counter_low = tg_build_number(graph, TG_U64, 0);
    result.counter_high = join_words(graph, words[2], words[3]);
    return result;
}

static stream read_stream(const tg_import_op *op) {
    if (op->variant == FROM_SEED) {
        return stream_of_seed(op, op->inputs[1]);
    }
    int64_t algorithm = tg_import_read_integers(op, 3, 0, 1).items[0];
    tg_import_expect(op, algorithm == ALGORITHM_PHILOX || algorithm == ALGORITHM_AUTO_SELECT,
                     "Philox");
    tg_size one = tg_import_size(op, 1);
    tg_build_require_equal(op->graph, vector_length(op, op->inputs[1]), one,
                           "a key has {} elements, but must have {}");
    tg_size length = vector_length(op, op->inputs[2]);
    TG_REQUIRE(op->graph, tg_size_less(one, length),
               "a counter has {} elements, but must have at least 2", length);
    stream result = {.key = element(op, op->inputs[1], 0)};
    result.counter_low = element(op, op->inputs[2], 0);
    result.counter_high = element(op, op->inputs[2], 1);
    return result;
}

static tg_node *import_algorithm(tg_import_op *op) {
    return tg_build_number(op->graph, TG_I32, ALGORITHM_PHILOX);
}

// The variant says whether the algorithm is an output too.
static tg_node *import_key_counter(tg_import_op *op) {
    tg_graph *graph = op->graph;
    stream seeded = stream_of_seed(op, op->inputs[0]);
    tg_node *is_low =
        tg_build_with_number(graph, TG_EQ, tg_build_iota(graph, 1, 0, tg_import_size(op, 2)), 0);
    TG_PUSH(graph->arena, &op->outputs, tg_build_insert_axis(graph, seeded.key, 0));
    TG_PUSH(graph->arena, &op->outputs,
            tg_build_select(graph, is_low, seeded.counter_low, seeded.counter_high));
    if (op->variant) {
        TG_PUSH(graph->arena, &op->outputs, import_algorithm(op));
    }
    return NULL;
}

// A u32 for each element of the op's result, or a u64 of two words if `dtype` is that wide.
static tg_node *draw_bits(const tg_import_op *op, tg_dtype dtype) {
    tg_graph *graph = op->graph;
    tg_extents shape = tg_import_read_shape(op, 0);
    tg_size count = tg_size_product(graph->sizes, shape.at, shape.rank);
    int words_each = tg_dtype_bytes(dtype) == 8 ? 2 : 1;
    stream from = read_stream(op);
    tg_node *words = tg_build_random_words(graph, from.key, from.counter_low, from.counter_high,
                                           tg_size_times(count, words_each));
    tg_node *parts[2];
    for (int i = 0; i < words_each; i++) {
        parts[i] = tg_build_slice(graph, words, 0, tg_import_size(op, i), count, words_each);
        parts[i] = tg_build_reshape(graph, parts[i], &shape);
    }
    if (words_each == 1) {
        return parts[0];
    }
    // A double has its first word on top.
    int low = dtype == TG_F64;
    return join_words(graph, parts[low], parts[1 - low]);
}

// The lowest bits become the whole fraction.
static tg_node *import_uniform(tg_import_op *op) {
    static const int fraction_bits[TG_DTYPE_COUNT] = {
        [TG_F16] = 10, [TG_BF16] = 7, [TG_F32] = 23, [TG_F64] = 52};
    tg_graph *graph = op->graph;
    tg_dtype dtype = tg_attribute_dtype(op->def, "dtype", TG_F32);
    double steps = ldexp(1, fraction_bits[dtype]);
    // More machines convert signed integers in one step.
    tg_node *x = tg_build_cast(graph, draw_bits(op, dtype), dtype == TG_F64 ? TG_I64 : TG_I32);
    x = tg_build_with_number(graph, TG_AND, x, steps - 1);
    x = tg_build_cast(graph, x, dtype == TG_F64 ? TG_F64 : TG_F32);
    return tg_build_cast(graph, tg_build_with_number(graph, TG_MUL, x, 1 / steps), dtype);
}

static tg_node *import_full_integers(tg_import_op *op) {
    tg_dtype dtype = tg_attribute_dtype(op->def, "dtype", TG_U64);
    return tg_build_cast(op->graph, draw_bits(op, dtype), dtype);
}

static tg_node *import_integers(tg_import_op *op) {
    tg_graph *graph = op->graph;
    tg_node *low = op->inputs[op->input_count - 2];
    tg_node *high = op->inputs[op->input_count - 1];
    tg_import_expect(op, low->shape.rank == 0 && high->shape.rank == 0, "two scalar bounds");
    tg_node *bits = draw_bits(op, low->dtype);

    tg_size count = tg_size_product(graph->sizes, bits->shape.at, bits->shape.rank);
    tg_node *is_empty = tg_build_size(graph, TG_BOOL, tg_size_equal(count, tg_import_size(op, 0)));
    tg_node *is_ordered = tg_build_binary(graph, TG_LT, low, high);
    tg_build_check(graph, tg_build_binary(graph, TG_OR, is_ordered, is_empty), low,
                   "maxval must be greater than minval, which is {}");

    tg_node *range = tg_build_cast(graph, tg_build_binary(graph, TG_SUB, high, low), bits->dtype);
    tg_node *offset = tg_build_cast(graph, tg_build_binary(graph, TG_REM, bits, range), low->dtype);
    return tg_build_binary(graph, TG_ADD, low, offset);
}

enum {
    WORD_INTEGERS = TG_INTEGERS | 1 << TG_U32 | 1 << TG_U64
};

static const char philox_only[] = "The algorithm is a constant: Philox, or chosen automatically";

static const tg_import_row rows[] = {
    {"StatelessRandomGetAlg", 0, 1 << TG_I32, 0, import_algorithm, NULL},
    {"StatelessRandomGetKeyCounter", 1, TG_INTEGERS, false, import_key_counter, NULL},
    {"StatelessRandomGetKeyCounterAlg", 1, TG_INTEGERS, true, import_key_counter, NULL},
    {"StatelessRandomUniform", 2, TG_FLOATS, FROM_SEED, import_uniform, NULL},
    {"StatelessRandomUniformFullInt", 2, WORD_INTEGERS, FROM_SEED, import_full_integers, NULL},
    {"StatelessRandomUniformFullIntV2", 4, WORD_INTEGERS, FROM_KEY_COUNTER_ALGORITHM,
     import_full_integers, philox_only},
    {"StatelessRandomUniformInt", 4, TG_INTEGERS, FROM_SEED, import_integers, NULL},
    {"StatelessRandomUniformIntV2", 6, TG_INTEGERS, FROM_KEY_COUNTER_ALGORITHM, import_integers,
     philox_only},
    {"StatelessRandomUniformV2", 4, TG_FLOATS, FROM_KEY_COUNTER_ALGORITHM, import_uniform,
     philox_only},
};

const tg_import_table tg_random_ops = {"Stateless random numbers", rows, TG_COUNT_OF(rows)};
