// The kernel library. docs/kernels.md says what each function computes.
//
// `device` is an id such as "opencl:0", or NULL for the host. Arrays are in the host's memory
// either way. `out` must be dense, have the result's shape and dtype, and overlap no operand. A
// function returns once `out` is written, and any number of threads may call at once. A wrong
// argument gives TG_INVALID_ARGUMENT, with a message that names it.
#ifndef TEGULA_OPS_H
#define TEGULA_OPS_H

#include "tegula/array.h"
#include "tegula/status.h"

#ifdef __cplusplus
extern "C" {
#endif

TG_API TG_MUST_USE tg_status tg_ops_matmul(const char *device, const tg_array *a, const tg_array *b,
                                           const tg_array *out);

TG_API TG_MUST_USE tg_status tg_ops_grouped_matmul(const char *device, const tg_array *lhs,
                                                   const tg_array *rhs, const tg_array *group_sizes,
                                                   const tg_array *out);

TG_API TG_MUST_USE tg_status tg_ops_softmax(const char *device, const tg_array *x,
                                            const tg_array *out);

// `weight` and `bias` may be NULL.
TG_API TG_MUST_USE tg_status tg_ops_layer_norm(const char *device, const tg_array *x,
                                               const tg_array *weight, const tg_array *bias,
                                               double eps, const tg_array *out);
TG_API TG_MUST_USE tg_status tg_ops_rms_norm(const char *device, const tg_array *x,
                                             const tg_array *weight, double eps,
                                             const tg_array *out);

typedef enum tg_gelu_formula {
    TG_GELU_EXACT = 0,
    TG_GELU_TANH = 1,
} tg_gelu_formula;

TG_API TG_MUST_USE tg_status tg_ops_gelu(const char *device, const tg_array *x,
                                         tg_gelu_formula formula, const tg_array *out);

// Attention.

// With the fields that each reads.
typedef enum tg_mask_kind {
    TG_MASK_CAUSAL = 0,
    TG_MASK_LOCAL = 1,    // left, right
    TG_MASK_CHUNKED = 2,  // size
    TG_MASK_ARRAY = 3,    // arrays[0]
    TG_MASK_SEGMENTS = 4, // arrays: the ids of the queries, and those of the keys
    TG_MASK_AND = 5,      // sides
    TG_MASK_OR = 6,       // sides
} tg_mask_kind;

typedef struct tg_mask {
    tg_mask_kind kind;
    int64_t left;
    int64_t right;
    int64_t size;
    const tg_array *arrays[2];
    const struct tg_mask *sides[2];
} tg_mask;

// A field of 0 is the default: one over the root of the width, and no cap.
typedef struct tg_logit_options {
    double scale;
    double logit_cap;
} tg_logit_options;

// `mask` and `options` may be NULL.
TG_API TG_MUST_USE tg_status tg_ops_attention(const char *device, const tg_array *q,
                                              const tg_array *k, const tg_array *v,
                                              const tg_mask *mask, const tg_logit_options *options,
                                              const tg_array *out);

typedef struct tg_paged_cache {
    const tg_array *k_pages;
    const tg_array *v_pages;
    const tg_array *k_scales; // Of int8 pages, and otherwise NULL.
    const tg_array *v_scales;
    const tg_array *lengths;
    const tg_array *page_indices;
} tg_paged_cache;

TG_API TG_MUST_USE tg_status tg_ops_paged_attention(const char *device, const tg_array *q,
                                                    const tg_paged_cache *cache,
                                                    const tg_logit_options *options,
                                                    const tg_array *out);

// Random numbers.

typedef enum tg_random_algorithm {
    TG_RANDOM_PHILOX = 0,
    TG_RANDOM_THREEFRY = 1,
} tg_random_algorithm;

typedef struct tg_random_stream {
    tg_random_algorithm algorithm;
    uint64_t key;
    uint64_t offset; // The position in the stream of the first element.
} tg_random_stream;

TG_API TG_MUST_USE tg_status tg_ops_uniform(const char *device, const tg_random_stream *stream,
                                            double low, double high, const tg_array *out);
TG_API TG_MUST_USE tg_status tg_ops_normal(const char *device, const tg_random_stream *stream,
                                           double mean, double stddev, const tg_array *out);

#ifdef __cplusplus
}
#endif

#endif
