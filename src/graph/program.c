// Runs the passes, and generates a kernel for each group that is left.
#include "graph/program.h"

#include "graph/passes.h"
#include "graph/placement.h"
#include "kernels/kernels.h"

static void fill_places(tg_group *group, const tg_layout *const *layouts) {
    TG_FOR_EACH (transfer, &group->transfers) {
        const tg_layout *layout = layouts[transfer->node->id];
        tg_place *place = transfer->load ? &transfer->load->place
                                         : &group->formula.results.items[transfer->result].place;
        place->buffer = layout->buffer;
        place->affine = tg_mapping_affine(transfer->mapping, layout->offset,
                                          transfer->node->shape.rank, layout->strides);
    }
}

static tg_step generate_step(tg_graph *graph, const tg_group *group, const tg_target *target,
                             tg_arena *kernel_arena) {
    tg_generated generated =
        tg_kernels_generate(kernel_arena, graph->sizes, target, &group->formula);
    return (tg_step){
        .kernel = generated.kernel,
        .buffers = tg_arena_copy(graph->arena, generated.buffers.items, generated.buffers.count,
                                 sizeof(int)),
        .arguments = tg_arena_copy(graph->arena, generated.arguments.items,
                                   generated.arguments.count, sizeof(tg_size)),
        .cycles = generated.cycles,
        .product_flops = generated.product_flops,
        .origin = group->root->origin,
    };
}

tg_program tg_program_compile(tg_graph *graph, const tg_target *target, tg_arena *kernel_arena) {
    tg_pass_choose_layouts(graph);
    tg_pass_simplify(graph);
    if (tg_options_allow(&graph->options, TG_PATTERN_ATTENTION)) {
        tg_pass_find_attention(graph);
    }
    // In a group a scale is free in the epilogue, while folding it would copy the weights and widen
    // their halves. Winograd's tiles are sized for a core's cache.
    bool has_groups = tg_target_has_groups(target);
    if (!has_groups && tg_options_allow(&graph->options, TG_PATTERN_BATCH_NORM_FOLD)) {
        tg_pass_fold_scales(graph);
    }
    if (!has_groups && tg_options_allow(&graph->options, TG_PATTERN_WINOGRAD)) {
        tg_pass_use_winograd(graph);
    }
    tg_pass_lower(graph, target);
    tg_fusion fusion = tg_fuse(graph);
    tg_program program = {0};
    const tg_layout **layouts = tg_place_nodes(graph, &fusion, &program);
    for (int i = fusion.groups.count - 1; i >= 0; i--) {
        tg_group *group = fusion.groups.items[i];
        const tg_node *root = group->root;
        if (root->kind == TG_NODE_COPY && layouts[root->id] == layouts[root->operands[0]->id]) {
            continue;
        }
        fill_places(group, layouts);
        TG_PUSH(graph->arena, &program.steps, generate_step(graph, group, target, kernel_arena));
    }
    return program;
}
