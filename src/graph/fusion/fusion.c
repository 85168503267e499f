// Decides, for each node, whether it joins a group that reads it or is stored.
#include "graph/fusion/fuser.h"

enum {
    MAX_MEMBERS = 96, // Bounds a kernel's compile time, and all recursion over a formula.
    MAX_RESULTS = 6,
    MIN_ROW = 16,           // Work done once a row is scalar, so it needs this many to share it.
    MAX_LONE_ROW = 1 << 16, // A row has one thread, so a longer one is not fused for its sake.
};

static tg_size elements_of(const tg_fuser *fuser, const tg_formula *formula, const tg_axes *axes) {
    tg_size product = tg_size_constant(fuser->graph->sizes, 1);
    for (int i = 0; i < axes->count; i++) {
        product = tg_size_mul(product, formula->extents[axes->at[i]]);
    }
    return product;
}

static bool is_last_of(const tg_axes *part, const tg_axes *whole) {
    int before = whole->count - part->count;
    for (int i = 0; i < part->count; i++) {
        if (before < 0 || part->at[i] != whole->at[before + i]) {
            return false;
        }
    }
    return true;
}

// Whether the read takes each element of the node at one point of the axes that it moves along.
static bool covers(const tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    return tg_mapping_covers(fuser->graph, &read->group->formula, read->mapping, node, 0,
                             node->shape.rank, &(tg_axes){0});
}

// Whether the node has one element for each element of the group's results.
static bool matches_results(const tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    return covers(fuser, node, read) &&
           tg_mapping_axes(read->mapping) == tg_axes_set(&read->group->formula.spanned);
}

// The axes of a row if the node has one element for each row of the group, and otherwise none.
static tg_axes row_shared_by(const tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    const tg_formula *formula = &read->group->formula;
    uint32_t spanned = tg_axes_set(&formula->spanned);
    uint32_t moving = tg_mapping_axes(read->mapping);
    if (!covers(fuser, node, read) || (moving & ~spanned)) {
        return (tg_axes){0};
    }
    if (formula->family == TG_FAMILY_ROWS) {
        return moving == (spanned & ~tg_axes_set(&formula->reduced)) ? formula->reduced
                                                                     : (tg_axes){0};
    }
    tg_axes row = tg_axes_among(&formula->spanned, ~moving);
    return formula->family == TG_FAMILY_MAP && is_last_of(&row, &formula->spanned) ? row
                                                                                   : (tg_axes){0};
}

static bool elementwise_can_join(const tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    if (!read->repeats) {
        return true;
    }
    const tg_formula *formula = &read->group->formula;
    tg_axes row = row_shared_by(fuser, node, read);
    tg_size length = elements_of(fuser, formula, &row);
    return row.count > 0 &&
           (formula->family == TG_FAMILY_ROWS || !tg_size_is_constant(length, NULL) ||
            tg_size_estimate(length) >= MIN_ROW);
}

static bool reduce_can_join(const tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    const tg_formula *formula = &read->group->formula;
    if (formula->family == TG_FAMILY_MAP && matches_results(fuser, node, read)) {
        return true;
    }
    tg_axes row = row_shared_by(fuser, node, read);
    if (row.count == 0 || !tg_graph_reduces_rows(node)) {
        return false;
    }
    tg_size length = elements_of(fuser, formula, &row);
    bool is_lone =
        tg_mapping_axes(read->mapping) == 0 &&
        tg_size_estimate(length) > (tg_size_is_constant(length, NULL) ? MAX_LONE_ROW : 1);
    if (is_lone && formula->family == TG_FAMILY_MAP) {
        return false;
    }

    const tg_extents *shape = &node->operands[0]->shape;
    int next = 0;
    for (int j = 0; j < shape->rank; j++) {
        if (!tg_axis_is_in(node->attributes.axis_set, j) || tg_size_is(shape->at[j], 1)) {
            continue;
        }
        if (next == row.count || shape->at[j] != formula->extents[row.at[next++]]) {
            return false;
        }
    }
    return next == row.count;
}

// The product's columns become the vectors of the epilogue, so they must be its innermost axes.
static bool product_can_join(const tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    const tg_formula *formula = &read->group->formula;
    if (formula->family != TG_FAMILY_MAP || !matches_results(fuser, node, read)) {
        return false;
    }
    tg_axes columns = {0};
    int column_rank = tg_graph_column_rank(node);
    tg_mapping_covers(fuser->graph, formula, read->mapping, node, node->shape.rank - column_rank,
                      column_rank, &columns);
    return is_last_of(&columns, &formula->spanned);
}

static bool is_copied_by(const tg_node *node, const tg_group *group) {
    return group->root->kind == TG_NODE_COPY && group->root->operands[0] == node;
}

// The axes of a row if the node is a statistic of each of the group's rows, and otherwise none.
static tg_axes row_described_by(const tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    return fuser->traits[node->id].row_total && tg_mapping_axes(read->mapping)
               ? row_shared_by(fuser, node, read)
               : (tg_axes){0};
}

// A node that later groups read too can be one more result of the first. Not so for a mere copy,
// which vanishes if the node is stored in the copy's place.
static bool can_be_extra_result(const tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    const tg_formula *formula = &read->group->formula;
    if (formula->results.count == MAX_RESULTS || is_copied_by(node, read->group)) {
        return false;
    }
    return (formula->family == TG_FAMILY_MAP && matches_results(fuser, node, read)) ||
           row_described_by(fuser, node, read).count > 0;
}

// The read of the group that runs first, if that group has only one.
static const tg_read *first_read(const tg_reads *reads) {
    const tg_read *first = NULL;
    bool is_alone = false;
    TG_FOR_EACH (read, reads) {
        if (first && (*read)->group->position > first->group->position) {
            continue;
        }
        is_alone = !first || (*read)->group != first->group;
        first = *read;
    }
    return is_alone ? first : NULL;
}

static bool can_join(const tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    const tg_group *group = read->group;
    const bool *is_fixed = fuser->result.schedule.is_fixed;
    if (read->needs_memory || is_fixed[node->id] != is_fixed[group->root->id]) {
        return false;
    }
    const tg_traits *traits = &fuser->traits[node->id];
    if ((group->member_count >= MAX_MEMBERS || traits->is_kept_apart) && !traits->is_logit) {
        return false;
    }
    switch (node->kind) {
    case TG_NODE_MATH:
    case TG_NODE_CAST:
    case TG_NODE_BITCAST:
    case TG_NODE_GATHER:
        return elementwise_can_join(fuser, node, read);
    case TG_NODE_REDUCE:
        return reduce_can_join(fuser, node, read);
    case TG_NODE_DOT:
    case TG_NODE_STAGED:
    case TG_NODE_WINOGRAD:
    case TG_NODE_ATTENTION:
        return product_can_join(fuser, node, read);
    case TG_NODE_SCORES:
        return true;
    default:
        return false;
    }
}

static void add_store(tg_fuser *fuser, const tg_node *node, const tg_read *read,
                      const tg_expression *value) {
    tg_group *group = read->group;
    tg_arena *arena = fuser->graph->arena;
    TG_PUSH(arena, &group->transfers,
            (tg_transfer){
                .node = node, .mapping = read->mapping, .result = group->formula.results.count});
    TG_PUSH(arena, &group->formula.results, (tg_result){.value = value});
}

// A new group that spans `shaped`, and the read that takes each of its elements once.
static tg_read begin_group(tg_fuser *fuser, const tg_node *root, int position,
                           const tg_node *shaped) {
    tg_group *group = TG_NEW(fuser->graph->arena, tg_group, 1);
    *group = (tg_group){.root = root, .position = position};
    TG_PUSH(fuser->graph->arena, &fuser->result.groups, group);
    group->formula.spanned = tg_fuser_add_axes(group, shaped, UINT32_MAX);
    tg_mapping *mapping = tg_mapping_create(fuser->graph);
    tg_mapping_walk(fuser->graph, mapping, shaped, UINT32_MAX, &group->formula.spanned);
    return (tg_read){.group = group, .mapping = mapping};
}

static void begin_pack(tg_fuser *fuser, const tg_node *pack, int position) {
    const tg_node *b = pack->operands[0];
    tg_read read = begin_group(fuser, pack, position, b);
    tg_formula *formula = &read.group->formula;
    int batch_rank = pack->attributes.batch_rank;
    int first_column = batch_rank + pack->attributes.depth_rank;
    formula->family = TG_FAMILY_PACK;
    formula->panel_width = pack->attributes.number;
    tg_mapping_covers(fuser->graph, formula, read.mapping, b, 0, batch_rank, &formula->batch);
    tg_mapping_covers(fuser->graph, formula, read.mapping, b, batch_rank, first_column - batch_rank,
                      &formula->product.depth);
    tg_mapping_covers(fuser->graph, formula, read.mapping, b, first_column,
                      b->shape.rank - first_column, &formula->columns);
    const tg_expression *value = tg_fuser_read(fuser, b, read);
    read.mapping = tg_mapping_create(fuser->graph);
    add_store(fuser, pack, &read, value);
}

static void begin_check(tg_fuser *fuser, const tg_node *check, int position) {
    tg_read read = begin_group(fuser, check, position, check->operands[0]);
    tg_result result = {.condition = tg_fuser_read(fuser, check->operands[0], read),
                        .message = check->attributes.message};
    result.value = tg_fuser_read(fuser, check->operands[1], read);
    TG_PUSH(fuser->graph->arena, &read.group->formula.results, result);
}

static void begin_computed(tg_fuser *fuser, const tg_node *node, int position) {
    tg_group *sibling = tg_fuser_find_siblings(fuser, node);
    tg_read read = sibling
                       ? (tg_read){.group = sibling, .mapping = sibling->transfers.items[0].mapping}
                       : begin_group(fuser, node, position, node);
    tg_fuser_read(fuser, node, read);
    const tg_read *own = fuser->reads[node->id].items[--fuser->reads[node->id].count];
    add_store(fuser, node, own, own->expression);
    tg_fuser_add_member(fuser, node, own);
}

static void join(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    read->group->member_count++;
    tg_fuser_add_member(fuser, node, read);
}

// Whether every reader can compute the node, so that it need not be stored.
static bool all_can_join(const tg_fuser *fuser, const tg_node *node) {
    const tg_reads *reads = &fuser->reads[node->id];
    if (reads->count > 1 && reads->count > fuser->traits[node->id].most_repeats) {
        return false;
    }
    TG_FOR_EACH (read, reads) {
        if (!can_join(fuser, node, *read) ||
            (reads->count > 1 && is_copied_by(node, (*read)->group))) {
            return false;
        }
    }
    return reads->count > 0;
}

static void add_extra_result(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    tg_formula *formula = &read->group->formula;
    tg_axes row = row_described_by(fuser, node, read);
    if (row.count > 0) {
        formula->family = TG_FAMILY_ROWS;
        formula->reduced = row;
    }
    join(fuser, node, read);
    add_store(fuser, node, read, read->expression);
}

static void begin(tg_fuser *fuser, const tg_node *node, int position) {
    switch (node->kind) {
    case TG_NODE_INPUT:
    case TG_NODE_CONSTANT:
    case TG_NODE_RESHAPE:
    case TG_NODE_CONCAT:
        break;
    case TG_NODE_PACK:
        begin_pack(fuser, node, position);
        break;
    case TG_NODE_RESULT:
        tg_fuser_note_result(node);
        break;
    default:
        begin_computed(fuser, node, position);
    }
}

static void fuse_node(tg_fuser *fuser, const tg_node *node, int position) {
    const tg_reads *reads = &fuser->reads[node->id];
    if (node->kind == TG_NODE_CHECK) {
        begin_check(fuser, node, position);
        return;
    }
    if (node->kind == TG_NODE_KERNEL) {
        tg_fuser_add_outlined(fuser, node, position);
        return;
    }
    if (all_can_join(fuser, node)) {
        TG_FOR_EACH (read, reads) {
            join(fuser, node, *read);
        }
        return;
    }

    const tg_read *joined = first_read(reads);
    if (joined && can_join(fuser, node, joined) && can_be_extra_result(fuser, node, joined)) {
        add_extra_result(fuser, node, joined);
    } else {
        joined = NULL;
        begin(fuser, node, position);
    }
    fuser->result.is_stored[node->id] = true;
    TG_FOR_EACH (item, reads) {
        const tg_read *read = *item;
        if (read == joined) {
            continue;
        }
        read->expression->kind = TG_EXPRESSION_LOAD;
        TG_PUSH(fuser->graph->arena, &read->group->transfers,
                (tg_transfer){.node = node, .mapping = read->mapping, .load = read->expression});
    }
}

// A copy is kept between calls only if what it is a part of is. An output never is.
static void unfix_copies(const tg_graph *graph, tg_schedule *schedule) {
    TG_FOR_EACH (output, &graph->outputs) {
        schedule->is_fixed[(*output)->id] = false;
    }
    TG_FOR_EACH (item, &schedule->nodes) {
        const tg_node *node = *item;
        bool is_made_of_copies = node->kind == TG_NODE_CONCAT || node->kind == TG_NODE_RESHAPE;
        for (int i = 0; is_made_of_copies && i < node->operand_count; i++) {
            schedule->is_fixed[node->operands[i]->id] = schedule->is_fixed[node->id];
        }
    }
}

tg_fusion tg_fuse(tg_graph *graph) {
    tg_fuser fuser = {.graph = graph,
                      .result.schedule = tg_graph_schedule(graph),
                      .reads = TG_NEW(graph->arena, tg_reads, graph->nodes.count)};
    tg_schedule *schedule = &fuser.result.schedule;
    unfix_copies(graph, schedule);
    fuser.turns = tg_fuser_reorder(graph, schedule);
    fuser.traits = tg_fuser_find_traits(graph, schedule);
    tg_fuser_break_patterns(&fuser);
    fuser.result.is_stored = TG_NEW(graph->arena, bool, graph->nodes.count);
    for (int position = schedule->nodes.count - 1; position >= 0; position--) {
        const tg_node *node = schedule->nodes.items[position];
        if (node->kind != TG_NODE_VIEW && !fuser.traits[node->id].is_free) {
            fuse_node(&fuser, node, position);
        }
    }
    return fuser.result;
}
