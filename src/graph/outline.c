#include "graph/outline.h"

#include "graph/build/node.h"

tg_outline *tg_outline_begin(tg_graph *graph, tg_family family) {
    tg_outline *outline = TG_NEW(graph->arena, tg_outline, 1);
    outline->graph = graph;
    outline->formula.family = family;
    outline->formula.parts = tg_size_constant(graph->sizes, 1);
    return outline;
}

void tg_outline_name(tg_outline *outline, char letter, tg_size extent) {
    tg_formula *formula = &outline->formula;
    extent = tg_build_resolve(outline->graph, extent);
    outline->extents[letter - 'a'] = extent;
    outline->axes[letter - 'a'] = TG_NO_AXIS;
    if (!tg_size_is(extent, 1)) {
        outline->axes[letter - 'a'] = (int8_t)formula->rank;
        formula->extents[formula->rank++] = extent;
    }
}

tg_axes tg_outline_axes(const tg_outline *outline, const char *letters) {
    tg_axes axes = {0};
    for (; *letters; letters++) {
        if (outline->axes[*letters - 'a'] != TG_NO_AXIS) {
            tg_axes_append(&axes, outline->axes[*letters - 'a']);
        }
    }
    return axes;
}

static tg_expression *add(tg_outline *outline, tg_expression expression) {
    tg_arena *arena = outline->graph->arena;
    expression.id = outline->formula.expressions.count;
    tg_expression *added = tg_arena_copy(arena, &expression, 1, sizeof expression);
    TG_PUSH(arena, &outline->formula.expressions, added);
    return added;
}

const tg_expression *tg_outline_gather(tg_outline *outline, tg_node *x, const char *letters,
                                       const tg_expression *index) {
    tg_outline_access access = {
        .index = index, .load = add(outline, (tg_expression){.dtype = x->dtype}), .node = x};
    for (int j = 0; j < x->shape.rank; j++) {
        if (letters[j] == '?') {
            access.axes[j] = TG_INDEXED_AXIS;
            continue;
        }
        if (!outline->extents[letters[j] - 'a']) {
            tg_outline_name(outline, letters[j], x->shape.at[j]);
        }
        access.axes[j] = outline->axes[letters[j] - 'a'];
        if (tg_size_is(x->shape.at[j], 1)) {
            access.axes[j] = TG_NO_AXIS;
        }
    }
    TG_PUSH(outline->graph->arena, &outline->operands, access);
    return access.load;
}

const tg_expression *tg_outline_read(tg_outline *outline, tg_node *x, const char *letters) {
    return tg_outline_gather(outline, x, letters, NULL);
}

const tg_expression *tg_outline_supplied(tg_outline *outline, tg_dtype dtype) {
    return add(outline, (tg_expression){.kind = TG_EXPRESSION_PRODUCT, .dtype = dtype});
}

const tg_expression *tg_outline_position(tg_outline *outline, char letter) {
    tg_size_pool *sizes = outline->graph->sizes;
    tg_expression position = {.kind = TG_EXPRESSION_POSITION,
                              .dtype = TG_I64,
                              .place.affine.offset = tg_size_constant(sizes, 0)};
    if (outline->axes[letter - 'a'] != TG_NO_AXIS) {
        position.place.affine.steps[outline->axes[letter - 'a']] = tg_size_constant(sizes, 1);
    }
    return add(outline, position);
}

const tg_expression *tg_outline_number(tg_outline *outline, tg_dtype dtype, double value) {
    return add(outline, (tg_expression){.kind = TG_EXPRESSION_CONSTANT,
                                        .dtype = dtype,
                                        .constant = tg_scalar_of(dtype, value)});
}

const tg_expression *tg_outline_cast(tg_outline *outline, const tg_expression *x, tg_dtype dtype) {
    tg_expression cast = {
        .kind = TG_EXPRESSION_CAST, .dtype = dtype, .operand_count = 1, .operands = {x}};
    return x->dtype == dtype ? x : add(outline, cast);
}

const tg_expression *tg_outline_math(tg_outline *outline, tg_math math, const tg_expression *a,
                                     const tg_expression *b) {
    const tg_math_info *info = tg_math_describe(math);
    return add(outline, (tg_expression){.kind = TG_EXPRESSION_MATH,
                                        .dtype = info->compares ? TG_BOOL : a->dtype,
                                        .math = math,
                                        .operand_count = info->arity,
                                        .operands = {a, b}});
}

static tg_node *make_kernel(tg_outline *outline) {
    tg_node kernel = {.kind = TG_NODE_KERNEL,
                      .operand_count = outline->operands.count,
                      .operands = TG_NEW(outline->graph->arena, tg_node *, outline->operands.count),
                      .attributes.outline = outline};
    for (int i = 0; i < kernel.operand_count; i++) {
        kernel.operands[i] = outline->graph->nodes.items[outline->operands.items[i].node->id];
    }
    return tg_graph_intern(outline->graph, &kernel);
}

tg_node *tg_outline_write(tg_outline *outline, const tg_expression *value, const char *letters) {
    tg_graph *graph = outline->graph;
    if (!outline->kernel) {
        outline->kernel = make_kernel(outline);
        outline->formula.spanned = tg_outline_axes(outline, letters);
    }
    tg_node result = {.kind = TG_NODE_RESULT,
                      .dtype = value->dtype,
                      .operand_count = 1,
                      .operands = &outline->kernel,
                      .attributes.number = outline->results.count};
    tg_outline_access access = {0};
    for (int j = 0; letters[j]; j++) {
        tg_build_append_extent(graph, &result.shape, outline->extents[letters[j] - 'a']);
        access.axes[j] = outline->axes[letters[j] - 'a'];
    }
    TG_PUSH(graph->arena, &outline->results, access);
    TG_PUSH(graph->arena, &outline->formula.results, (tg_result){.value = value});
    return tg_graph_intern(graph, &result);
}

void tg_outline_read_back(tg_outline *outline) {
    tg_expression load = {.kind = TG_EXPRESSION_LOAD,
                          .dtype = outline->formula.results.items[0].value->dtype};
    outline->formula.stored = outline->results.items[0].load = add(outline, load);
}
