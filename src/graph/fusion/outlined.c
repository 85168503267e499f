// Makes a group of a kernel that the builder has spelled out. Nothing joins it.
#include "graph/fusion/fuser.h"
#include "graph/outline.h"

static const tg_mapping *map_access(tg_graph *graph, const tg_outline_access *access,
                                    const tg_node *node) {
    tg_mapping *mapping = tg_mapping_create(graph);
    mapping->index = access->index;
    for (int j = 0; j < node->shape.rank; j++) {
        int axis = (int)access->axes[j];
        if (axis == TG_NO_AXIS) {
            continue;
        }
        mapping->axes[axis] = (int8_t)j;
        mapping->steps[axis] = tg_size_constant(graph->sizes, 1);
        mapping->index_limit = axis == TG_INDEXED_AXIS ? node->shape.at[j] : mapping->index_limit;
    }
    return mapping;
}

void tg_fuser_note_result(const tg_node *result) {
    result->operands[0]->attributes.outline->results.items[result->attributes.number].node = result;
}

void tg_fuser_add_outlined(tg_fuser *fuser, const tg_node *kernel, int position) {
    tg_graph *graph = fuser->graph;
    const tg_outline *outline = kernel->attributes.outline;
    tg_group *group = TG_NEW(graph->arena, tg_group, 1);
    *group = (tg_group){.root = kernel, .position = position, .formula = outline->formula};
    TG_PUSH(graph->arena, &fuser->result.groups, group);

    for (int i = 0; i < outline->results.count; i++) {
        const tg_outline_access *result = &outline->results.items[i];
        if (!result->node) {
            tg_arena_fail(graph->arena, TG_INTERNAL, "result %d of a kernel is not used", i);
        }
        tg_transfer store = {result->node, map_access(graph, result, result->node), .result = i};
        TG_PUSH(graph->arena, &group->transfers, store);
        if (result->load) {
            store.load = result->load;
            TG_PUSH(graph->arena, &group->transfers, store);
        }
    }
    for (int i = 0; i < kernel->operand_count; i++) {
        const tg_outline_access *operand = &outline->operands.items[i];
        tg_fuser_read(fuser, kernel->operands[i],
                      (tg_read){.group = group,
                                .mapping = map_access(graph, operand, kernel->operands[i]),
                                .needs_memory = true,
                                .expression = operand->load});
    }
}
