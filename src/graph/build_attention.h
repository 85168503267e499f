// The part of the builder for attention with masks, pages and gradients. Plain attention needs none
// of this: a pass finds it among dots and a softmax.
//
// Letters name the axes: batch, heads of keys, the group of queries' heads that shares each,
// queries, keys, and the known widths d and e. The caller sees to it that their extents agree.
#ifndef TG_GRAPH_BUILD_ATTENTION_H
#define TG_GRAPH_BUILD_ATTENTION_H

#include "graph/build.h"
#include "kernels/attention/mask.h"

// Numbers have rank 0. Ids are bq and bk. The one operand of TG_KEYS_MARKED is bhgqk, and any of
// its first four axes may have extent 1, known or not.
typedef struct tg_node_mask {
    tg_key_mask_kind kind;
    tg_node *operands[2];
    const struct tg_node_mask *sides[2];
} tg_node_mask;

// A logit is a score times `scale`. With a `cap` it is then cap * tanh(logit / cap).
typedef struct tg_logits {
    tg_node *scale; // f32, of rank 0.
    tg_node *cap;   // Likewise, or NULL.
} tg_logits;

typedef struct tg_attention {
    tg_node *queries; // bhgqd
    tg_node *keys;    // bhkd
    tg_node *values;  // bhke
    tg_logits logits;
    const tg_node_mask *mask; // May be NULL.
} tg_attention;

// Gives bhgqe. `out_log_totals` may be NULL, or gets the f32 bhgq that the gradient needs.
tg_node *tg_build_attention(tg_graph *graph, const tg_attention *attention,
                            tg_node **out_log_totals);

typedef struct tg_attention_trace {
    tg_node *output;
    tg_node *log_totals;
    tg_node *of_output;
} tg_attention_trace;

// Gives the gradients of the queries, the keys and the values. `programs` would keep the machine
// busy, and takes part in the order of sums.
void tg_build_attention_gradient(tg_graph *graph, const tg_attention *attention,
                                 const tg_attention_trace *trace, int programs,
                                 tg_node **out_gradients);

// [heads, pages, known slots, width]. With `scales`, whose width is 1, an element stands for itself
// times its scale, over TG_PAGE_SCALE_DIVISOR.
typedef struct tg_pages {
    tg_node *elements;
    tg_node *scales;
} tg_pages;

#define TG_PAGE_SCALE_DIVISOR 127.5

typedef struct tg_paged_attention {
    tg_node *queries; // bhgd
    tg_pages keys;
    tg_pages values;
    tg_node *lengths; // b
    tg_node *indices; // [b, pages of each], clamped.
    tg_logits logits;
} tg_paged_attention;

// Gives bhge.
tg_node *tg_build_paged_attention(tg_graph *graph, const tg_paged_attention *attention,
                                  int programs);

#endif
