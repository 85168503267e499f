// Writes each kind of node into a formula.
#include "graph/build.h"
#include "graph/fusion/fuser.h"

const tg_expression *tg_fuser_read(tg_fuser *fuser, const tg_node *node, tg_read how) {
    tg_arena *arena = fuser->graph->arena;
    if (node->kind == TG_NODE_VIEW) {
        how.mapping = tg_mapping_through(fuser->graph, how.mapping, node);
        how.repeats |= node->attributes.view->coverage == TG_COVERS_REPEATEDLY;
        node = node->operands[0];
    }

    struct {
        const tg_group *group;
        const tg_node *node;
        tg_mapping mapping;
    } key = {how.group, node, *how.mapping};

    tg_read *read = tg_map_get(&fuser->known, &key, sizeof key);
    if (read && !how.expression) {
        read->repeats |= how.repeats;
        read->needs_memory |= how.needs_memory;
        return read->expression;
    }

    tg_formula *formula = &how.group->formula;
    if (!how.expression) {
        how.expression = TG_NEW(arena, tg_expression, 1);
        how.expression->id = formula->expressions.count;
        how.expression->dtype = node->dtype;
        TG_PUSH(arena, &formula->expressions, how.expression);
    }
    read = tg_arena_copy(arena, &how, 1, sizeof how);
    tg_map_put(arena, &fuser->known, &key, sizeof key, read);
    if (fuser->traits[node->id].is_free) {
        tg_fuser_add_member(fuser, node, read);
    } else {
        TG_PUSH(arena, &fuser->reads[node->id], read);
    }
    return read->expression;
}

static const tg_expression *read_by(tg_fuser *fuser, const tg_node *node, const tg_read *user,
                                    const tg_mapping *mapping, bool needs_memory) {
    return tg_fuser_read(
        fuser, node,
        (tg_read){.group = user->group, .mapping = mapping, .needs_memory = needs_memory});
}

tg_axes tg_fuser_add_axes(tg_group *group, const tg_node *node, uint32_t axis_set) {
    tg_formula *formula = &group->formula;
    tg_axes added = {0};
    for (int j = 0; j < node->shape.rank; j++) {
        if (!tg_axis_is_in(axis_set, j) || tg_size_is(node->shape.at[j], 1)) {
            continue;
        }
        tg_axes_append(&added, formula->rank);
        formula->extents[formula->rank++] = node->shape.at[j];
    }
    return added;
}

static void add_gather(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    tg_graph *graph = fuser->graph;
    const tg_node *data = node->operands[0];
    int axis = node->attributes.number;
    int batch_rank = node->attributes.batch_rank;
    int index_rank = node->operands[1]->shape.rank - batch_rank;
    int of_data[TG_MAX_RANK];
    int of_indices[TG_MAX_RANK];
    for (int j = 0; j < node->shape.rank; j++) {
        bool is_indexed = j >= axis && j < axis + index_rank;
        of_data[j] = is_indexed ? TG_NO_AXIS : j < axis ? j : j - index_rank + 1;
        of_indices[j] = j < batch_rank ? j : is_indexed ? j - axis + batch_rank : TG_NO_AXIS;
    }
    tg_read indices = {.group = read->group,
                       .mapping =
                           tg_mapping_renumber(graph, read->mapping, node->shape.rank, of_indices)};
    indices.repeats =
        read->repeats || tg_mapping_axes(indices.mapping) != tg_mapping_axes(read->mapping);

    tg_mapping *mapping = tg_mapping_renumber(graph, read->mapping, node->shape.rank, of_data);
    mapping->index = tg_fuser_read(fuser, node->operands[1], indices);
    mapping->index_limit = data->shape.at[axis];
    mapping->axes[TG_INDEXED_AXIS] = (int8_t)axis;
    mapping->steps[TG_INDEXED_AXIS] = tg_size_constant(graph->sizes, 1);
    read->expression->kind = TG_EXPRESSION_CAST;
    read->expression->operands[read->expression->operand_count++] =
        read_by(fuser, data, read, mapping, true);
}

static void add_reduce(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    tg_formula *formula = &read->group->formula;
    const tg_node *operand = node->operands[0];
    uint32_t axis_set = node->attributes.axis_set;
    if (formula->family == TG_FAMILY_MAP) {
        formula->family = tg_graph_reduces_rows(node) ? TG_FAMILY_ROWS : TG_FAMILY_WINDOWS;
        formula->reduced = tg_axes_among(&formula->spanned, ~tg_mapping_axes(read->mapping));
        if (formula->reduced.count == 0) {
            formula->reduced = tg_fuser_add_axes(read->group, operand, axis_set);
        }
    }
    int kept[TG_MAX_RANK];
    for (int j = 0, next = 0; j < operand->shape.rank; j++) {
        if (!tg_axis_is_in(axis_set, j)) {
            kept[next++] = j;
        }
    }
    tg_mapping *mapping = tg_mapping_renumber(fuser->graph, read->mapping, node->shape.rank, kept);
    tg_mapping_walk(fuser->graph, mapping, operand, axis_set, &formula->reduced);
    read->expression->kind = TG_EXPRESSION_REDUCE;
    read->expression->operands[read->expression->operand_count++] =
        read_by(fuser, operand, read, mapping, false);
    TG_PUSH(fuser->graph->arena, &formula->reductions, read->expression);
}

// Gives the product new axes for its depth, and gives the mappings of its two operands.
static void map_factors(tg_fuser *fuser, const tg_node *node, const tg_read *read,
                        tg_product *product, tg_mapping **out_mappings) {
    int batch_rank = node->attributes.batch_rank;
    int depth_rank = node->attributes.depth_rank;
    int first_column = node->shape.rank - tg_graph_column_rank(node);
    int of_a[TG_MAX_RANK];
    int of_b[TG_MAX_RANK];
    for (int j = 0; j < node->shape.rank; j++) {
        of_a[j] = j < first_column ? j : TG_NO_AXIS;
        of_b[j] = j < batch_rank     ? j
                  : j < first_column ? TG_NO_AXIS
                                     : j - first_column + batch_rank + depth_rank;
    }
    const tg_node *a = node->operands[0];
    product->result = read->expression;
    product->depth = tg_fuser_add_axes(read->group, a, tg_axis_range(first_column, depth_rank));
    // The operands may hold an unknown size and a known one for the same extent.
    for (int k = 0; k < product->depth.count; k++) {
        tg_size *extent = &read->group->formula.extents[product->depth.at[k]];
        *extent = tg_build_resolve(fuser->graph, *extent);
    }
    read->expression->kind = TG_EXPRESSION_PRODUCT;
    out_mappings[0] = tg_mapping_renumber(fuser->graph, read->mapping, node->shape.rank, of_a);
    out_mappings[1] = tg_mapping_renumber(fuser->graph, read->mapping, node->shape.rank, of_b);
    for (int k = 0, next = 0; k < depth_rank; k++) {
        if (tg_size_is(a->shape.at[first_column + k], 1)) {
            continue;
        }
        int axis = product->depth.at[next++];
        out_mappings[0]->axes[axis] = (int8_t)(first_column + k);
        out_mappings[1]->axes[axis] = (int8_t)(batch_rank + k);
        out_mappings[0]->steps[axis] = out_mappings[1]->steps[axis] =
            tg_size_constant(fuser->graph->sizes, 1);
    }
}

static void add_product(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    tg_formula *formula = &read->group->formula;
    tg_product *product = node->kind == TG_NODE_SCORES ? &formula->scores : &formula->product;
    tg_mapping *mappings[2];
    map_factors(fuser, node, read, product, mappings);
    if (node->kind != TG_NODE_SCORES) {
        formula->family = node->kind == TG_NODE_DOT      ? TG_FAMILY_MATMUL
                          : node->kind == TG_NODE_STAGED ? TG_FAMILY_STAGED
                                                         : TG_FAMILY_ATTENTION;
        bool has_parts = node->kind == TG_NODE_STAGED && node->attributes.number;
        formula->parts = has_parts ? node->shape.at[0] : tg_size_constant(fuser->graph->sizes, 1);
        int batch_rank = node->attributes.batch_rank;
        int column_rank = tg_graph_column_rank(node);
        int first_column = node->shape.rank - column_rank;
        tg_mapping_covers(fuser->graph, formula, read->mapping, node, 0, batch_rank,
                          &formula->batch);
        tg_mapping_covers(fuser->graph, formula, read->mapping, node, batch_rank,
                          first_column - batch_rank, &formula->rows);
        tg_mapping_covers(fuser->graph, formula, read->mapping, node, first_column, column_rank,
                          &formula->columns);
    }
    if (node->kind == TG_NODE_DOT) {
        mappings[1] = tg_mapping_create(fuser->graph);
        formula->panel_width =
            node->operands[1]->kind == TG_NODE_PACK ? node->operands[1]->attributes.number : 0;
    }
    product->a =
        read_by(fuser, node->operands[0], read, mappings[0], node->kind != TG_NODE_ATTENTION);
    product->b = read_by(fuser, node->operands[1], read, mappings[1], true);
    if (node->operand_count > 2) {
        formula->weight = read_by(fuser, node->operands[2], read, mappings[0], false);
    }
}

static void find_image_axes(const tg_fuser *fuser, const tg_node *image, const tg_read *read,
                            tg_axes *out_axes) {
    for (int j = 0; j < image->shape.rank; j++) {
        tg_mapping_covers(fuser->graph, &read->group->formula, read->mapping, image, j, 1,
                          &out_axes[j]);
    }
}

// The image gets axes of its own, since its pixels are read a patch at a time.
static const tg_expression *read_image(tg_fuser *fuser, const tg_node *image, const tg_read *user,
                                       tg_axes *out_axes) {
    tg_axes added = tg_fuser_add_axes(user->group, image, UINT32_MAX);
    tg_mapping *mapping = tg_mapping_create(fuser->graph);
    tg_mapping_walk(fuser->graph, mapping, image, UINT32_MAX, &added);
    tg_read read = {.group = user->group, .mapping = mapping, .needs_memory = true};
    find_image_axes(fuser, image, &read, out_axes);
    return tg_fuser_read(fuser, image, read);
}

static void add_winograd(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    tg_formula *formula = &read->group->formula;
    tg_product *product = &formula->product;
    const tg_node *b = node->operands[1];
    read->expression->kind = TG_EXPRESSION_PRODUCT;
    product->result = read->expression;
    formula->images.tile = node->attributes.number;
    find_image_axes(fuser, node, read, formula->images.result);
    product->a = read_image(fuser, node->operands[0], read, formula->images.a);
    if (node->kind == TG_NODE_WINOGRAD) {
        formula->family = TG_FAMILY_WINOGRAD;
        formula->panel_width = b->attributes.number;
        product->b = read_by(fuser, b, read, tg_mapping_create(fuser->graph), true);
    } else {
        formula->family = TG_FAMILY_WINOGRAD_GRADIENT;
        formula->parts = node->shape.at[0];
        product->b = read_image(fuser, b, read, formula->images.b);
    }
}

static void add_position(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    tg_size_pool *sizes = fuser->graph->sizes;
    tg_size offset =
        node->kind == TG_NODE_SIZE ? node->attributes.size : tg_size_constant(sizes, 0);
    read->expression->kind = TG_EXPRESSION_POSITION;
    read->expression->place.affine = tg_mapping_affine(read->mapping, offset, node->shape.rank,
                                                       (tg_size[]){tg_size_constant(sizes, 1)});
}

void tg_fuser_add_member(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    TG_PUSH(fuser->graph->arena, &read->group->members, node);
    tg_expression *expression = read->expression;
    expression->math = node->attributes.math;
    switch (node->kind) {
    case TG_NODE_SCALAR:
        expression->kind = TG_EXPRESSION_CONSTANT;
        expression->constant = node->attributes.scalar;
        break;
    case TG_NODE_SIZE:
    case TG_NODE_IOTA:
        add_position(fuser, node, read);
        break;
    case TG_NODE_GATHER:
        add_gather(fuser, node, read);
        break;
    case TG_NODE_REDUCE:
        add_reduce(fuser, node, read);
        break;
    case TG_NODE_WINOGRAD:
    case TG_NODE_WINOGRAD_GRADIENT:
        add_winograd(fuser, node, read);
        break;
    case TG_NODE_DOT:
    case TG_NODE_STAGED:
    case TG_NODE_SCORES:
    case TG_NODE_ATTENTION:
        add_product(fuser, node, read);
        break;
    case TG_NODE_SCATTER:
    case TG_NODE_SCAN:
    case TG_NODE_SORT:
    case TG_NODE_PHILOX:
        tg_fuser_add_sequence(fuser, node, read);
        break;
    default:
        // A copy is a cast to its own dtype.
        expression->kind = node->kind == TG_NODE_MATH      ? TG_EXPRESSION_MATH
                           : node->kind == TG_NODE_BITCAST ? TG_EXPRESSION_BITCAST
                                                           : TG_EXPRESSION_CAST;
        for (int i = 0; i < node->operand_count; i++) {
            tg_read how = *read;
            how.expression = NULL;
            expression->operands[expression->operand_count++] =
                tg_fuser_read(fuser, node->operands[i], how);
        }
    }
}
