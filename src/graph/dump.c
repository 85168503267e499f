#include "graph/dump.h"

#include <inttypes.h>

#include "base/json.h"
#include "trace/dump.h"

static const char *name_node(const tg_node *node) {
    static const char *const names[] = {
        [TG_NODE_INPUT] = "input",       [TG_NODE_CONSTANT] = "constant",
        [TG_NODE_SCALAR] = "scalar",     [TG_NODE_SIZE] = "size",
        [TG_NODE_IOTA] = "iota",         [TG_NODE_CAST] = "cast",
        [TG_NODE_BITCAST] = "bitcast",   [TG_NODE_VIEW] = "view",
        [TG_NODE_RESHAPE] = "reshape",   [TG_NODE_CONCAT] = "concat",
        [TG_NODE_GATHER] = "gather",     [TG_NODE_CHECK] = "check",
        [TG_NODE_REDUCE] = "reduce",     [TG_NODE_DOT] = "dot",
        [TG_NODE_SOFTMAX] = "softmax",   [TG_NODE_SCATTER] = "scatter",
        [TG_NODE_SCAN] = "scan",         [TG_NODE_SORT] = "sort",
        [TG_NODE_PHILOX] = "philox",     [TG_NODE_KERNEL] = "kernel",
        [TG_NODE_RESULT] = "result",     [TG_NODE_COPY] = "copy",
        [TG_NODE_PACK] = "pack",         [TG_NODE_STAGED] = "staged",
        [TG_NODE_WINOGRAD] = "winograd", [TG_NODE_WINOGRAD_GRADIENT] = "winograd_gradient",
        [TG_NODE_SCORES] = "scores",     [TG_NODE_ATTENTION] = "attention",
    };
    const char *name = (int)node->kind < TG_COUNT_OF(names) ? names[node->kind] : NULL;
    return node->kind == TG_NODE_MATH ? tg_math_describe(node->attributes.math)->name
           : name                     ? name
                                      : "node";
}

static void put_node(tg_arena *arena, tg_text *text, const tg_node *node) {
    tg_text_format(arena, text, "%%%d = %s", node->id, name_node(node));
    if (node->kind == TG_NODE_REDUCE || node->kind == TG_NODE_SCATTER ||
        node->kind == TG_NODE_SCAN) {
        tg_text_format(arena, text, " %s", tg_math_describe(node->attributes.math)->name);
    }
    for (int i = 0; i < node->operand_count; i++) {
        tg_text_format(arena, text, "%s%%%d", i ? ", " : " ", node->operands[i]->id);
    }
    tg_text_format(arena, text, " : %s[", tg_dtype_name(node->dtype));
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int64_t extent = 0;
        bool is_known = tg_size_is_constant(node->shape.at[axis], &extent);
        extent = is_known ? extent : tg_size_id(node->shape.at[axis]);
        tg_text_format(arena, text, "%s%s%" PRId64, axis ? ", " : "", is_known ? "" : "n", extent);
    }
    tg_text_format(arena, text, node->origin ? "] @ " : "]");
    if (node->origin) {
        tg_json_put_string(arena, text, node->origin);
    }
    tg_text_format(arena, text, "\n");
}

void tg_graph_dump(const tg_graph *graph, int number, const char *ending) {
    tg_arena *arena = graph->arena;
    bool *is_needed = TG_NEW(arena, bool, graph->nodes.count);
    TG_FOR_EACH (root, &graph->outputs) {
        is_needed[(*root)->id] = true;
    }
    TG_FOR_EACH (root, &graph->checks) {
        is_needed[(*root)->id] = true;
    }
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const tg_node *node = graph->nodes.items[id];
        for (int i = 0; is_needed[id] && i < node->operand_count; i++) {
            is_needed[node->operands[i]->id] = true;
        }
    }
    tg_text text = {0};
    TG_FOR_EACH (node, &graph->nodes) {
        if (is_needed[(*node)->id]) {
            put_node(arena, &text, *node);
        }
    }
    TG_FOR_EACH (output, &graph->outputs) {
        tg_text_format(arena, &text, "output %%%d\n", (*output)->id);
    }
    tg_dump_write(number, "graph", ending, text.items, text.count);
}
