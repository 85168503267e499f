// Outlines of attention, of its gradient, and of attention over pages.
#include "graph/build_attention.h"
#include "graph/outline.h"

enum {
    MOST_GRADIENT_PARTS = 16, // Each takes memory for all of the queries.
    LEAST_PART_KEYS = 128,
};

static tg_size constant(const tg_graph *graph, int64_t value) {
    return tg_size_constant(graph->sizes, value);
}

// Masks.

// Combines the bits of each stretch of a square's length. The last repeats the axis' last element.
static tg_node *summarize(tg_graph *graph, tg_node *x, int axis, bool is_marks) {
    tg_size side = constant(graph, TG_MASK_SQUARE);
    tg_node *starts = tg_build_iota(graph, 2, 0, tg_size_ceil_div(x->shape.at[axis], side));
    tg_node *positions =
        tg_build_binary(graph, TG_ADD, tg_build_with_number(graph, TG_MUL, starts, TG_MASK_SQUARE),
                        tg_build_iota(graph, 2, 1, side));
    x = tg_build_gather_clamped(graph, x, positions, axis, 0);
    if (is_marks) {
        x = tg_build_select(graph, x, tg_build_number(graph, TG_U8, TG_SQUARE_HAS_TRUE),
                            tg_build_number(graph, TG_U8, TG_SQUARE_HAS_FALSE));
    }
    return tg_build_reduce(graph, TG_OR, x, 1U << (axis + 1), false);
}

static const tg_expression *read_spread(tg_outline *outline, tg_node *x, const char *letters) {
    tg_extents shape = {0};
    for (; letters[shape.rank]; shape.rank++) {
        shape.at[shape.rank] = outline->extents[letters[shape.rank] - 'a'];
    }
    return tg_outline_read(outline, tg_build_broadcast(outline->graph, x, &shape), letters);
}

static void read_marks(tg_outline *outline, tg_node *marks, tg_key_mask *mask) {
    tg_graph *graph = outline->graph;
    static const char letters[][2][2] = {{"q", "r"}, {"k", "s"}};
    for (int i = 0; i < 2; i++) {
        if (!outline->extents[letters[i][1][0] - 'a']) {
            tg_outline_name(outline, letters[i][1][0],
                            tg_size_ceil_div(outline->extents[letters[i][0][0] - 'a'],
                                             constant(graph, TG_MASK_SQUARE)));
        }
        mask->squares[i] = tg_outline_axes(outline, letters[i][1]);
    }
    mask->operands[0] = read_spread(outline, marks, "bhgqk");
    mask->operands[1] =
        read_spread(outline, summarize(graph, summarize(graph, marks, 3, true), 4, false), "bhgrs");
}

static const tg_key_mask *read_mask(tg_outline *outline, const tg_node_mask *given) {
    if (!given) {
        return NULL;
    }
    tg_key_mask *mask = TG_NEW(outline->graph->arena, tg_key_mask, 1);
    mask->kind = given->kind;
    if (given->kind == TG_KEYS_MARKED) {
        read_marks(outline, given->operands[0], mask);
        return mask;
    }
    for (int i = 0; i < 2; i++) {
        mask->sides[i] = read_mask(outline, given->sides[i]);
        if (given->operands[i]) {
            mask->operands[i] = tg_outline_read(outline, given->operands[i], i == 0 ? "bq" : "bk");
        }
    }
    return mask;
}

// Logits.

typedef struct logit {
    const tg_expression *value;
    const tg_expression *slope; // With respect to the score.
} logit;

static logit add_scores(tg_outline *outline, const tg_expression *queries,
                        const tg_expression *keys, const tg_logits *logits) {
    const tg_expression *scores = tg_outline_supplied(outline, TG_F32);
    outline->formula.scores = (tg_product){scores, queries, keys, tg_outline_axes(outline, "d")};
    const tg_expression *scale = tg_outline_read(outline, logits->scale, "");
    if (!logits->cap) {
        return (logit){tg_outline_math(outline, TG_MUL, scores, scale), scale};
    }
    const tg_expression *cap = tg_outline_read(outline, logits->cap, "");
    const tg_expression *ratio = tg_outline_math(outline, TG_DIV, scale, cap);
    const tg_expression *bent =
        tg_outline_math(outline, TG_TANH, tg_outline_math(outline, TG_MUL, scores, ratio), NULL);
    const tg_expression *slope =
        tg_outline_math(outline, TG_SUB, tg_outline_number(outline, TG_F32, 1),
                        tg_outline_math(outline, TG_MUL, bent, bent));
    return (logit){tg_outline_math(outline, TG_MUL, bent, cap),
                   tg_outline_math(outline, TG_MUL, slope, scale)};
}

// Fills in all that attention and its gradient share.
static logit add_operands(tg_outline *outline, const tg_attention *attention) {
    tg_formula *formula = &outline->formula;
    const tg_expression *queries = tg_outline_read(outline, attention->queries, "bhgqd");
    const tg_expression *keys = tg_outline_read(outline, attention->keys, "bhkd");
    formula->product.b = tg_outline_read(outline, attention->values, "bhke");
    formula->product.result = tg_outline_supplied(outline, TG_F32);
    formula->product.depth = tg_outline_axes(outline, "k");
    formula->batch = tg_outline_axes(outline, "bh");
    formula->rows = tg_outline_axes(outline, "q");
    formula->columns = tg_outline_axes(outline, "e");
    formula->mask = read_mask(outline, attention->mask);
    return add_scores(outline, queries, keys, &attention->logits);
}

static tg_node *write_log_totals(tg_outline *outline, const char *letters) {
    outline->formula.log_total = tg_outline_supplied(outline, TG_F32);
    return tg_outline_write(outline, outline->formula.log_total, letters);
}

tg_node *tg_build_attention(tg_graph *graph, const tg_attention *attention,
                            tg_node **out_log_totals) {
    tg_outline *outline = tg_outline_begin(graph, TG_FAMILY_ATTENTION);
    tg_product *product = &outline->formula.product;
    product->a = add_operands(outline, attention).value;
    tg_node *output = tg_outline_write(
        outline, tg_outline_cast(outline, product->result, attention->queries->dtype), "bhgqe");
    if (out_log_totals) {
        *out_log_totals = write_log_totals(outline, "bhgq");
    }
    return output;
}

// Among how many the keys are shared out, so that there are about `programs`.
static tg_size count_parts(tg_graph *graph, const tg_node *queries, tg_size keys, int programs) {
    tg_size one = constant(graph, 1);
    tg_size heads = tg_size_max(one, tg_size_mul(queries->shape.at[0], queries->shape.at[1]));
    return tg_size_max(one, tg_size_min(tg_size_ceil_div(constant(graph, programs), heads),
                                        tg_size_div(keys, constant(graph, LEAST_PART_KEYS))));
}

// For each query, the mean under its softmax of the gradients of its weights.
static tg_node *mean_gradient(tg_graph *graph, const tg_attention_trace *trace) {
    tg_node *terms = tg_build_binary(graph, TG_MUL, tg_build_cast(graph, trace->output, TG_F32),
                                     tg_build_cast(graph, trace->of_output, TG_F32));
    return tg_build_reduce(graph, TG_ADD, terms, 1U << (terms->shape.rank - 1), false);
}

void tg_build_attention_gradient(tg_graph *graph, const tg_attention *attention,
                                 const tg_attention_trace *trace, int programs,
                                 tg_node **out_gradients) {
    tg_outline *outline = tg_outline_begin(graph, TG_FAMILY_ATTENTION_GRADIENT);
    tg_formula *formula = &outline->formula;
    tg_attention_gradient *gradient = &formula->gradient;
    logit logits = add_operands(outline, attention);
    tg_size parts = count_parts(graph, attention->queries, attention->keys->shape.at[2], programs);
    tg_outline_name(outline, 'p', tg_size_min(parts, constant(graph, MOST_GRADIENT_PARTS)));
    gradient->parts = tg_outline_axes(outline, "p");
    gradient->sharers = tg_outline_axes(outline, "g");

    const tg_expression *log_total = tg_outline_read(outline, trace->log_totals, "bhgq");
    formula->product.a = tg_outline_math(
        outline, TG_EXP, tg_outline_math(outline, TG_SUB, logits.value, log_total), NULL);
    gradient->of_weights = (tg_product){tg_outline_supplied(outline, TG_F32),
                                        tg_outline_read(outline, trace->of_output, "bhgqe"),
                                        formula->product.b, formula->columns};
    const tg_expression *excess =
        tg_outline_math(outline, TG_SUB, gradient->of_weights.result,
                        tg_outline_read(outline, mean_gradient(graph, trace), "bhgq"));
    gradient->of_scores =
        tg_outline_math(outline, TG_MUL,
                        tg_outline_math(outline, TG_MUL, formula->product.a, excess), logits.slope);

    tg_dtype dtype = attention->queries->dtype;
    tg_node *of_queries = tg_outline_write(outline, tg_outline_supplied(outline, TG_F32), "pbhgqd");
    tg_outline_read_back(outline);
    out_gradients[0] =
        tg_build_cast(graph, tg_build_reduce(graph, TG_ADD, of_queries, 1, false), dtype);
    out_gradients[1] = tg_outline_write(outline, tg_outline_supplied(outline, dtype), "bhkd");
    out_gradients[2] = tg_outline_write(outline, tg_outline_supplied(outline, dtype), "bhke");
}

// Pages.

static const tg_expression *read_pages(tg_outline *outline, const tg_pages *pages,
                                       const char *letters, const tg_expression *index) {
    const tg_expression *elements = tg_outline_gather(outline, pages->elements, letters, index);
    if (!pages->scales) {
        return elements;
    }
    const tg_expression *scale =
        tg_outline_cast(outline, tg_outline_gather(outline, pages->scales, letters, index), TG_F32);
    scale = tg_outline_math(outline, TG_MUL, scale,
                            tg_outline_number(outline, TG_F32, 1 / TG_PAGE_SCALE_DIVISOR));
    return tg_outline_math(outline, TG_MUL, tg_outline_cast(outline, elements, TG_F32), scale);
}

// Part p of a sequence has its share of that sequence's own pages.
static const tg_key_mask *share_pages(tg_outline *outline, tg_node *lengths) {
    tg_graph *graph = outline->graph;
    int64_t slots = tg_size_estimate(outline->extents['k' - 'a']);
    const tg_expression *size = tg_outline_number(outline, TG_I64, (double)slots);
    const tg_expression *length =
        tg_outline_cast(outline, tg_outline_read(outline, lengths, "b"), TG_I64);
    tg_size round = tg_size_times(outline->extents['p' - 'a'], slots);
    const tg_expression *spare =
        tg_outline_read(outline, tg_build_size(graph, TG_I64, tg_size_plus(round, -1)), "");
    const tg_expression *pages =
        tg_outline_math(outline, TG_DIV, tg_outline_math(outline, TG_ADD, length, spare),
                        tg_outline_read(outline, tg_build_size(graph, TG_I64, round), ""));
    const tg_expression *share = tg_outline_math(outline, TG_MUL, pages, size);
    const tg_expression *first =
        tg_outline_math(outline, TG_MUL, share, tg_outline_position(outline, 'p'));
    tg_key_mask mask = {
        .kind = TG_KEYS_BETWEEN,
        .operands = {first, tg_outline_math(outline, TG_MIN, length,
                                            tg_outline_math(outline, TG_ADD, first, share))}};
    return tg_arena_copy(graph->arena, &mask, 1, sizeof mask);
}

// The rows of a tile are the heads that share their keys. The parts are weighed by their totals.
tg_node *tg_build_paged_attention(tg_graph *graph, const tg_paged_attention *attention,
                                  int programs) {
    tg_outline *outline = tg_outline_begin(graph, TG_FAMILY_ATTENTION);
    tg_formula *formula = &outline->formula;
    const tg_expression *queries = tg_outline_read(outline, attention->queries, "bhgd");
    const tg_expression *index = tg_outline_read(outline, attention->indices, "bn");
    const tg_expression *keys = read_pages(outline, &attention->keys, "h?kd", index);
    formula->product.b = read_pages(outline, &attention->values, "h?ke", index);
    formula->product.a = add_scores(outline, queries, keys, &attention->logits).value;
    formula->product.result = tg_outline_supplied(outline, TG_F32);
    formula->product.depth = tg_outline_axes(outline, "nk");
    formula->rows = tg_outline_axes(outline, "g");
    formula->columns = tg_outline_axes(outline, "e");
    tg_size capacity =
        tg_size_mul(attention->indices->shape.at[1], attention->keys.elements->shape.at[2]);
    tg_outline_name(outline, 'p', count_parts(graph, attention->queries, capacity, programs));
    formula->mask = share_pages(outline, attention->lengths);

    tg_node *parts = tg_outline_write(outline, formula->product.result, "bhpge");
    tg_node *log_totals = tg_build_move_axis(graph, write_log_totals(outline, "bhpg"), 2, 3);
    tg_node *weights = tg_build_move_axis(graph, tg_build_softmax(graph, log_totals), 3, 2);
    parts = tg_build_binary(graph, TG_MUL, parts, tg_build_insert_axis(graph, weights, 4));
    return tg_build_cast(graph, tg_build_reduce(graph, TG_ADD, parts, 1U << 2, false),
                         attention->queries->dtype);
}
