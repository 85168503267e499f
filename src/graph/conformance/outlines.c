// The graphs whose kernels are outlined. The reference evaluator cannot follow an outline, so each
// is also spelled in plain ops, in f64.
#include "graph/build_attention.h"
#include "graph/conformance/graphs.h"

enum {
    A = TG_UNKNOWN_A,
    B = TG_UNKNOWN_B,
    C = TG_UNKNOWN_C,
    WIDTH = 32,
};

static tg_node *wide(tg_graph *graph, tg_node *x) {
    return tg_build_cast(graph, x, TG_F64);
}

static tg_node *product(tg_graph *graph, const char *equation, tg_node *a, tg_node *b) {
    return tg_build_einsum(graph, equation, wide(graph, a), wide(graph, b));
}

static tg_node *times(tg_graph *graph, tg_node *a, tg_node *b) {
    return tg_build_binary(graph, TG_MUL, wide(graph, a), wide(graph, b));
}

static tg_node *narrow(tg_sample *s, tg_node *x) {
    return tg_build_cast(s->graph, x, s->item->dtype);
}

// Whether first <= x < end.
static tg_node *is_between(tg_graph *graph, tg_node *first, tg_node *x, tg_node *end) {
    return tg_build_binary(graph, TG_AND, tg_build_binary(graph, TG_LE, first, x),
                           tg_build_binary(graph, TG_LT, x, end));
}

// Attention in plain ops. Logits are bhgqk.

static tg_node *spell_mask(tg_graph *graph, const tg_node_mask *mask, const tg_node *logits) {
    tg_node *query = tg_build_iota(graph, 5, 3, logits->shape.at[3]);
    tg_node *key = tg_build_iota(graph, 5, 4, logits->shape.at[4]);
    tg_node *const *given = mask->operands;
    switch (mask->kind) {
    case TG_KEYS_NEAR:
        return is_between(graph, tg_build_binary(graph, TG_SUB, query, given[0]), key,
                          tg_build_binary(graph, TG_ADD, query,
                                          tg_build_with_number(graph, TG_ADD, given[1], 1)));
    case TG_KEYS_CHUNK:
        return tg_build_binary(graph, TG_EQ, tg_build_binary(graph, TG_DIV, query, given[0]),
                               tg_build_binary(graph, TG_DIV, key, given[0]));
    case TG_KEYS_SEGMENT:
        query = tg_build_rearrange(graph, given[0], 5,
                                   (int[]){0, TG_NO_AXIS, TG_NO_AXIS, 1, TG_NO_AXIS});
        key = tg_build_rearrange(graph, given[1], 5,
                                 (int[]){0, TG_NO_AXIS, TG_NO_AXIS, TG_NO_AXIS, 1});
        return tg_build_binary(graph, TG_EQ, query, key);
    case TG_KEYS_MARKED:
        return given[0];
    default:
        return tg_build_binary(graph, mask->kind == TG_KEYS_OF_BOTH ? TG_AND : TG_OR,
                               spell_mask(graph, mask->sides[0], logits),
                               spell_mask(graph, mask->sides[1], logits));
    }
}

static tg_node *sum_over_keys(tg_graph *graph, tg_node *x) {
    return tg_build_reduce(graph, TG_ADD, x, 1U << 4, true);
}

// The logits here are small. A query that sees no key gets zeros.
static tg_node *spell_weights(tg_graph *graph, const tg_attention *attention) {
    tg_node *logits = product(graph, "bhgqd,bhkd->bhgqk", attention->queries, attention->keys);
    logits = times(graph, logits, attention->logits.scale);
    tg_node *terms = times(graph, tg_build_unary(graph, TG_EXP, logits),
                           spell_mask(graph, attention->mask, logits));
    return tg_build_binary(
        graph, TG_DIV, terms,
        tg_build_with_number(graph, TG_MAX, sum_over_keys(graph, terms), 1e-100));
}

static tg_node *attend(tg_sample *s, const tg_attention *attention) {
    if (!s->is_reference) {
        return tg_build_attention(s->graph, attention, NULL);
    }
    return narrow(s, product(s->graph, "bhgqk,bhke->bhgqe", spell_weights(s->graph, attention),
                             attention->values));
}

// Attention with masks.

static tg_attention draw_attention(tg_sample *s, const tg_node_mask *mask) {
    tg_attention attention = {.logits = {.scale = tg_build_number(s->graph, TG_F32, 0.5)},
                              .mask = mask};
    attention.queries = tg_sample_reals(s, TG_SHAPE(A, 1, 2, B, WIDTH));
    attention.keys = tg_sample_reals(s, TG_SHAPE(A, 1, C, WIDTH));
    attention.values = tg_sample_reals(s, TG_SHAPE(A, 1, C, WIDTH));
    return attention;
}

static tg_node_mask draw_window(tg_sample *s) {
    tg_node_mask mask = {.kind = TG_KEYS_NEAR};
    mask.operands[0] = tg_sample_wholes(s, TG_I64, TG_SCALAR, 10, 140);
    mask.operands[1] = tg_sample_wholes(s, TG_I64, TG_SCALAR, 0, 3);
    return mask;
}

static tg_node *local_attention(tg_sample *s) {
    tg_node_mask window = draw_window(s);
    tg_attention attention = draw_attention(s, &window);
    return attend(s, &attention);
}

static tg_node *masked_attention(tg_sample *s) {
    tg_node_mask chunks = {TG_KEYS_CHUNK,
                           .operands = {tg_sample_wholes(s, TG_I64, TG_SCALAR, 5, 70)}};
    tg_node_mask marks = {
        TG_KEYS_MARKED, .operands = {tg_sample_wholes(s, TG_BOOL, TG_SHAPE(1, 1, 1, B, C), 0, 1)}};
    tg_node_mask segments = {.kind = TG_KEYS_SEGMENT};
    segments.operands[0] = tg_sample_wholes(s, TG_I32, TG_SHAPE(A, B), 0, 3);
    segments.operands[1] = tg_sample_wholes(s, TG_I32, TG_SHAPE(A, C), 0, 2);
    tg_node_mask either = {TG_KEYS_OF_EITHER, .sides = {&chunks, &marks}};
    tg_node_mask both = {TG_KEYS_OF_BOTH, .sides = {&either, &segments}};
    tg_attention attention = draw_attention(s, &both);
    return attend(s, &attention);
}

static void spell_gradients(tg_graph *graph, const tg_attention *attention, tg_node *of_output,
                            tg_node **out_gradients) {
    tg_node *weights = spell_weights(graph, attention);
    tg_node *of_weights = product(graph, "bhgqe,bhke->bhgqk", of_output, attention->values);
    tg_node *excess = tg_build_binary(graph, TG_SUB, of_weights,
                                      sum_over_keys(graph, times(graph, weights, of_weights)));
    tg_node *of_scores = times(graph, times(graph, weights, excess), attention->logits.scale);
    out_gradients[0] = product(graph, "bhgqk,bhkd->bhgqd", of_scores, attention->keys);
    out_gradients[1] = product(graph, "bhgqk,bhgqd->bhkd", of_scores, attention->queries);
    out_gradients[2] = product(graph, "bhgqk,bhgqe->bhke", weights, of_output);
}

static tg_node *attention_gradient(tg_sample *s) {
    tg_node_mask window = draw_window(s);
    tg_attention attention = draw_attention(s, &window);
    tg_attention_trace trace = {.of_output = tg_sample_reals(s, TG_SHAPE(A, 1, 2, B, WIDTH))};
    tg_node *gradients[3];
    if (s->is_reference) {
        spell_gradients(s->graph, &attention, trace.of_output, gradients);
    } else {
        trace.output = tg_build_attention(s->graph, &attention, &trace.log_totals);
        tg_build_attention_gradient(s->graph, &attention, &trace, 4, gradients);
    }
    tg_build_output(s->graph, narrow(s, gradients[0]));
    tg_build_output(s->graph, narrow(s, gradients[1]));
    return narrow(s, gradients[2]);
}

// Pages. A sequence has B of the 7, and a length that they hold if B is at least 3.

// Gives bhkd.
static tg_node *spell_pages(tg_graph *graph, tg_pages pages, tg_node *indices) {
    tg_node *x = pages.elements;
    if (pages.scales) {
        x = tg_build_with_number(graph, TG_DIV, times(graph, x, pages.scales),
                                 TG_PAGE_SCALE_DIVISOR);
    }
    x = tg_build_merge_axes(graph, tg_build_gather(graph, x, indices, 1, 0), 2);
    return tg_build_move_axis(graph, x, 1, 0);
}

static tg_node *attend_pages(tg_sample *s, tg_pages keys, tg_pages values) {
    tg_graph *graph = s->graph;
    tg_paged_attention paged = {
        .keys = keys, .values = values, .logits = {.scale = tg_build_number(graph, TG_F32, 0.5)}};
    paged.queries = tg_sample_reals(s, TG_SHAPE(A, 2, 3, WIDTH));
    paged.lengths = tg_sample_wholes(s, TG_I32, TG_SHAPE(A), 0, 48);
    paged.indices = tg_sample_wholes(s, TG_I32, TG_SHAPE(A, B), 0, 6);
    if (!s->is_reference) {
        return tg_build_paged_attention(graph, &paged, 8);
    }
    tg_attention attention = {.queries = tg_build_insert_axis(graph, paged.queries, 3),
                              .keys = spell_pages(graph, keys, paged.indices),
                              .values = spell_pages(graph, values, paged.indices),
                              .logits = paged.logits};
    tg_node *lengths =
        tg_build_rearrange(graph, tg_build_cast(graph, paged.lengths, TG_I64), 5,
                           (int[]){0, TG_NO_AXIS, TG_NO_AXIS, TG_NO_AXIS, TG_NO_AXIS});
    tg_node *key = tg_build_iota(graph, 5, 4, attention.keys->shape.at[2]);
    attention.mask =
        &(tg_node_mask){TG_KEYS_MARKED, .operands = {tg_build_binary(graph, TG_LT, key, lengths)}};
    return tg_build_drop_axis(graph, attend(s, &attention), 3);
}

static tg_pages draw_pages(tg_sample *s, bool has_scales) {
    if (!has_scales) {
        return (tg_pages){tg_sample_reals(s, TG_SHAPE(2, 7, 16, WIDTH)), NULL};
    }
    tg_node *elements = tg_sample_wholes(s, TG_I8, TG_SHAPE(2, 7, 16, WIDTH), -128, 127);
    return (tg_pages){elements, tg_sample_reals(s, TG_SHAPE(2, 7, 16, 1))};
}

static tg_node *paged_attention(tg_sample *s) {
    tg_pages keys = draw_pages(s, false);
    return attend_pages(s, keys, draw_pages(s, false));
}

static tg_node *quantized_pages(tg_sample *s) {
    tg_pages keys = draw_pages(s, true);
    return attend_pages(s, keys, draw_pages(s, true));
}

// Ragged products. The groups may leave rows over, or claim more than there are.

// Gives [groups, rows, depth], with zeros for the rows of other groups.
static tg_node *spell_groups(tg_graph *graph, tg_node *a, tg_node *sizes) {
    sizes = tg_build_rearrange(graph, tg_build_cast(graph, sizes, TG_I64), 3,
                               (int[]){0, TG_NO_AXIS, TG_NO_AXIS});
    tg_node *ends = tg_build_scan(graph, TG_ADD, sizes, 0);
    tg_node *row = tg_build_iota(graph, 3, 1, a->shape.at[0]);
    return times(graph, a,
                 is_between(graph, tg_build_binary(graph, TG_SUB, ends, sizes), row, ends));
}

static tg_node *ragged_matmul(tg_sample *s) {
    tg_node *a = tg_sample_reals(s, TG_SHAPE(A, B));
    tg_node *b = tg_sample_reals(s, TG_SHAPE(4, B, C));
    tg_node *sizes = tg_sample_wholes(s, TG_I32, TG_SHAPE(4), 0, 40);
    return s->is_reference
               ? narrow(s, product(s->graph, "gik,gkj->ij", spell_groups(s->graph, a, sizes), b))
               : tg_build_ragged_matmul(s->graph, a, b, sizes);
}

static tg_node *ragged_gradient(tg_sample *s) {
    tg_node *a = tg_sample_reals(s, TG_SHAPE(A, B));
    tg_node *b = tg_sample_reals(s, TG_SHAPE(A, C));
    tg_node *sizes = tg_sample_wholes(s, TG_I32, TG_SHAPE(4), 0, 40);
    return s->is_reference
               ? narrow(s, product(s->graph, "gik,ij->gkj", spell_groups(s->graph, a, sizes), b))
               : tg_build_ragged_gradient(s->graph, a, b, sizes);
}

enum {
    FLOATS = TG_IN_F32 | TG_IN_HALVES,
};

// clang-format off
const tg_graph_row tg_outline_rows[] = {
    {"local_attention", local_attention, TG_FAMILY_ATTENTION, FLOATS,
     SIZES(AT(1, 70, 45), AT(0, 3, 3), AT(1, 3, 0), AT(2, 1, 1), AT(1, 200, 200))},
    {"masked_attention", masked_attention, TG_FAMILY_ATTENTION, FLOATS,
     SIZES(AT(2, 19, 70), AT(1, 0, 3), AT(1, 1, 1), AT(1, 129, 65))},
    {"attention_gradient", attention_gradient, TG_FAMILY_ATTENTION_GRADIENT, FLOATS,
     SIZES(AT(1, 50, 37), AT(1, 0, 3), AT(1, 3, 0), AT(2, 2, 2), AT(1, 130, 259))},
    {"paged_attention", paged_attention, TG_FAMILY_ATTENTION, FLOATS,
     SIZES(AT(2, 17), AT(0, 3), AT(1, 3), AT(9, 4))},
    {"quantized_pages", quantized_pages, TG_FAMILY_ATTENTION, TG_IN_F32,
     SIZES(AT(2, 17), AT(0, 3), AT(9, 4))},
    {"ragged_matmul", ragged_matmul, TG_FAMILY_STAGED, FLOATS,
     SIZES(AT(75, 37, 21), AT(5, 0, 3), AT(0, 3, 5), AT(1, 1, 1), AT(170, 130, 129))},
    {"ragged_gradient", ragged_gradient, TG_FAMILY_STAGED, FLOATS,
     SIZES(AT(75, 37, 21), AT(0, 3, 5), AT(1, 1, 1), AT(170, 130, 129))},
    {0},
};
// clang-format on
