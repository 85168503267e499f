// Writes a scatter, scan, sort or Philox into the formula of a group of its own. Elementwise ops
// before it may join. None after it can, since its elements are final only at the end.
#include "graph/fusion/fuser.h"

// The axes of the space that walk the node's from `first` up to `end`.
static tg_axes axes_between(const tg_read *read, int first, int end) {
    const tg_axes *spanned = &read->group->formula.spanned;
    tg_axes axes = {0};
    for (int i = 0; i < spanned->count; i++) {
        int walked = read->mapping->axes[spanned->at[i]];
        if (walked >= first && walked < end) {
            tg_axes_append(&axes, spanned->at[i]);
        }
    }
    return axes;
}

static void begin(const tg_node *node, const tg_read *read, tg_family family, int first_row,
                  int first_column) {
    tg_formula *formula = &read->group->formula;
    formula->family = family;
    formula->batch = axes_between(read, 0, first_row);
    formula->rows = axes_between(read, first_row, first_column);
    formula->columns = axes_between(read, first_column, node->shape.rank);
    read->expression->kind = TG_EXPRESSION_SEQUENCE;
}

// What would be computed one element at a time is better stored by a kernel that uses vectors.
static void add_operand(tg_fuser *fuser, const tg_node *operand, const tg_read *read,
                        const tg_mapping *mapping, bool is_read_singly) {
    tg_read how = {.group = read->group, .mapping = mapping, .needs_memory = is_read_singly};
    read->expression->operands[read->expression->operand_count++] =
        tg_fuser_read(fuser, operand, how);
}

static void add_stored(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    tg_arena *arena = fuser->graph->arena;
    tg_formula *formula = &read->group->formula;
    tg_expression *load = TG_NEW(arena, tg_expression, 1);
    *load = (tg_expression){
        .id = formula->expressions.count, .kind = TG_EXPRESSION_LOAD, .dtype = node->dtype};
    TG_PUSH(arena, &formula->expressions, load);
    TG_PUSH(arena, &read->group->transfers,
            (tg_transfer){.node = node, .mapping = read->mapping, .load = load});
    formula->stored = load;
}

static void add_scatter(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    tg_graph *graph = fuser->graph;
    tg_formula *formula = &read->group->formula;
    const tg_node *indices = node->operands[1];
    int row_rank = node->attributes.number;
    begin(node, read, TG_FAMILY_SCATTER, 0, row_rank);
    formula->reduced = tg_fuser_add_axes(read->group, indices, UINT32_MAX);

    int in_updates[TG_MAX_RANK];
    for (int j = 0; j < node->shape.rank; j++) {
        in_updates[j] = j < row_rank ? TG_NO_AXIS : j - row_rank + indices->shape.rank;
    }
    tg_mapping *of_indices = tg_mapping_create(graph);
    tg_mapping *of_updates =
        tg_mapping_renumber(graph, read->mapping, node->shape.rank, in_updates);
    tg_mapping_walk(graph, of_indices, indices, UINT32_MAX, &formula->reduced);
    tg_mapping_walk(graph, of_updates, indices, UINT32_MAX, &formula->reduced);

    bool is_narrow = formula->columns.count == 0;
    add_operand(fuser, node->operands[0], read, read->mapping, false);
    add_operand(fuser, indices, read, of_indices, true);
    add_operand(fuser, node->operands[2], read, of_updates, is_narrow);
    add_stored(fuser, node, read);
}

static void add_scan(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    begin(node, read, TG_FAMILY_SCAN, node->attributes.number, node->attributes.number + 1);
    bool is_narrow = read->group->formula.columns.count == 0;
    add_operand(fuser, node->operands[0], read, read->mapping, is_narrow);
}

static void add_sort(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    tg_formula *formula = &read->group->formula;
    const tg_node *x = node->operands[0];
    int last = node->shape.rank - 1;
    begin(node, read, TG_FAMILY_SORT, last, last + 1);
    formula->reduced = tg_fuser_add_axes(read->group, x, 1U << last);

    int in_operand[TG_MAX_RANK];
    for (int j = 0; j <= last; j++) {
        in_operand[j] = j < last ? j : TG_NO_AXIS;
    }
    tg_mapping *mapping = tg_mapping_renumber(fuser->graph, read->mapping, last + 1, in_operand);
    tg_mapping_walk(fuser->graph, mapping, x, 1U << last, &formula->reduced);
    add_operand(fuser, x, read, mapping, true);
    add_stored(fuser, node, read);
}

static void add_philox(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    begin(node, read, TG_FAMILY_PHILOX, 0, 0);
    for (int i = 0; i < node->operand_count; i++) {
        add_operand(fuser, node->operands[i], read, tg_mapping_create(fuser->graph), false);
    }
}

void tg_fuser_add_sequence(tg_fuser *fuser, const tg_node *node, const tg_read *read) {
    if (node->kind == TG_NODE_SCATTER) {
        add_scatter(fuser, node, read);
    } else if (node->kind == TG_NODE_SCAN) {
        add_scan(fuser, node, read);
    } else if (node->kind == TG_NODE_PHILOX) {
        add_philox(fuser, node, read);
    } else {
        add_sort(fuser, node, read);
    }
}
