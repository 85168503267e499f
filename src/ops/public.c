// The functions of tegula/ops.h, each of which writes a request.
#include <math.h>
#include <stdbool.h>
#include <stddef.h>

#include "ops/request.h"
#include "tegula/ops.h"

enum {
    LONGEST_FORM = 80, // Beyond what any function takes, so that the message is the function's.
    MOST_PARTS = 2 * LONGEST_FORM,
};

typedef struct draft {
    const char *name;
    char form[LONGEST_FORM + 1];
    int form_length;
    tg_array operands[MOST_PARTS];
    int operand_count;
    double numbers[MOST_PARTS];
    int number_count;
    const char *missing; // The first argument that must not be NULL, and is.
} draft;

static bool is_given(draft *call, const char *name, const void *argument) {
    call->missing = call->missing || argument ? call->missing : name;
    return argument != NULL;
}

static void add_letter(draft *call, char letter) {
    call->form[call->form_length++] = letter;
}

static void add_number(draft *call, double number) {
    call->numbers[call->number_count++] = number;
}

static void add_array(draft *call, const char *name, const tg_array *array) {
    if (is_given(call, name, array)) {
        call->operands[call->operand_count++] = *array;
    }
}

static void add_optional(draft *call, char letter, const tg_array *array) {
    if (array) {
        add_letter(call, letter);
        add_array(call, NULL, array);
    }
}

static tg_status run(draft *call, const char *device, const tg_array *out) {
    is_given(call, "out", out);
    if (call->missing) {
        return tg_status_make(TG_INVALID_ARGUMENT, "%s: %s must not be NULL", call->name,
                              call->missing);
    }
    return tg_request_run(&(tg_request){call->name, call->form, device, call->operands,
                                        call->operand_count, call->numbers, call->number_count, out,
                                        1});
}

tg_status tg_ops_matmul(const char *device, const tg_array *a, const tg_array *b,
                        const tg_array *out) {
    draft call = {.name = "matmul"};
    add_array(&call, "a", a);
    add_array(&call, "b", b);
    return run(&call, device, out);
}

tg_status tg_ops_grouped_matmul(const char *device, const tg_array *lhs, const tg_array *rhs,
                                const tg_array *group_sizes, const tg_array *out) {
    draft call = {.name = "grouped_matmul"};
    add_array(&call, "lhs", lhs);
    add_array(&call, "rhs", rhs);
    add_array(&call, "group_sizes", group_sizes);
    return run(&call, device, out);
}

tg_status tg_ops_softmax(const char *device, const tg_array *x, const tg_array *out) {
    draft call = {.name = "softmax"};
    add_array(&call, "x", x);
    return run(&call, device, out);
}

static void add_norm(draft *call, const tg_array *x, const tg_array *weight, double eps) {
    add_array(call, "x", x);
    add_optional(call, 'w', weight);
    add_number(call, eps);
}

tg_status tg_ops_layer_norm(const char *device, const tg_array *x, const tg_array *weight,
                            const tg_array *bias, double eps, const tg_array *out) {
    draft call = {.name = "layer_norm"};
    add_norm(&call, x, weight, eps);
    add_optional(&call, 'b', bias);
    return run(&call, device, out);
}

tg_status tg_ops_rms_norm(const char *device, const tg_array *x, const tg_array *weight, double eps,
                          const tg_array *out) {
    draft call = {.name = "rms_norm"};
    add_norm(&call, x, weight, eps);
    return run(&call, device, out);
}

tg_status tg_ops_gelu(const char *device, const tg_array *x, tg_gelu_formula formula,
                      const tg_array *out) {
    if (formula != TG_GELU_EXACT && formula != TG_GELU_TANH) {
        return tg_status_make(TG_INVALID_ARGUMENT, "gelu: there is no formula %d", formula);
    }
    draft call = {.name = "gelu", .form = {formula == TG_GELU_TANH ? 't' : '\0'}};
    add_array(&call, "x", x);
    return run(&call, device, out);
}

// Attention.

static void add_logit_options(draft *call, const tg_logit_options *options) {
    if (options && options->scale != 0) {
        add_letter(call, 'x');
        add_number(call, options->scale);
    }
    if (options && options->logit_cap != 0) {
        add_letter(call, 't');
        add_number(call, options->logit_cap);
    }
}

static void add_mask(draft *call, const tg_mask *mask) {
    if (call->form_length == LONGEST_FORM || !is_given(call, "a side of mask", mask)) {
        return;
    }
    switch (mask->kind) {
    case TG_MASK_CAUSAL:
    case TG_MASK_LOCAL:
        add_letter(call, 'l');
        add_number(call, mask->kind == TG_MASK_LOCAL ? (double)mask->left : INFINITY);
        add_number(call, mask->kind == TG_MASK_LOCAL ? (double)mask->right : 0);
        break;
    case TG_MASK_CHUNKED:
        add_letter(call, 'c');
        add_number(call, (double)mask->size);
        break;
    case TG_MASK_ARRAY:
        add_letter(call, 'a');
        add_array(call, "the array of mask", mask->arrays[0]);
        break;
    case TG_MASK_SEGMENTS:
        add_letter(call, 's');
        add_array(call, "segment_ids", mask->arrays[0]);
        add_array(call, "segment_ids", mask->arrays[1]);
        break;
    case TG_MASK_AND:
    case TG_MASK_OR:
        add_letter(call, mask->kind == TG_MASK_AND ? '&' : '|');
        add_mask(call, mask->sides[0]);
        add_mask(call, mask->sides[1]);
        break;
    default:
        add_letter(call, '?');
    }
}

tg_status tg_ops_attention(const char *device, const tg_array *q, const tg_array *k,
                           const tg_array *v, const tg_mask *mask, const tg_logit_options *options,
                           const tg_array *out) {
    draft call = {.name = "attention"};
    add_array(&call, "q", q);
    add_array(&call, "k", k);
    add_array(&call, "v", v);
    add_logit_options(&call, options);
    if (mask) {
        add_letter(&call, ':');
        add_mask(&call, mask);
    }
    return run(&call, device, out);
}

tg_status tg_ops_paged_attention(const char *device, const tg_array *q, const tg_paged_cache *cache,
                                 const tg_logit_options *options, const tg_array *out) {
    draft call = {.name = "paged_attention"};
    add_array(&call, "q", q);
    if (is_given(&call, "cache", cache)) {
        add_array(&call, "k_pages", cache->k_pages);
        add_optional(&call, 'k', cache->k_scales);
        add_array(&call, "v_pages", cache->v_pages);
        add_optional(&call, 'v', cache->v_scales);
        add_array(&call, "lengths", cache->lengths);
        add_array(&call, "page_indices", cache->page_indices);
    }
    add_logit_options(&call, options);
    return run(&call, device, out);
}

// Random numbers.

static tg_status draw(const char *name, const char *device, const tg_random_stream *stream,
                      const double *parameters, const tg_array *out) {
    draft call = {.name = name};
    if (is_given(&call, "stream", stream)) {
        if (stream->algorithm != TG_RANDOM_PHILOX && stream->algorithm != TG_RANDOM_THREEFRY) {
            return tg_status_make(TG_INVALID_ARGUMENT, "%s: there is no algorithm %d", name,
                                  stream->algorithm);
        }
        add_letter(&call, stream->algorithm == TG_RANDOM_PHILOX ? 'p' : 't');
        add_array(&call, "key", &(tg_array){.data = (void *)&stream->key, .dtype = TG_U64});
        add_number(&call, (uint32_t)(stream->offset >> 32));
        add_number(&call, (uint32_t)stream->offset);
    }
    add_number(&call, parameters[0]);
    add_number(&call, parameters[1]);
    return run(&call, device, out);
}

tg_status tg_ops_uniform(const char *device, const tg_random_stream *stream, double low,
                         double high, const tg_array *out) {
    return draw("uniform", device, stream, (double[]){low, high}, out);
}

tg_status tg_ops_normal(const char *device, const tg_random_stream *stream, double mean,
                        double stddev, const tg_array *out) {
    return draw("normal", device, stream, (double[]){mean, stddev}, out);
}
