// Runs the passes, and generates a kernel for each group that is left.
#include "graph/program.h"

#include <string.h>

#include "base/hash.h"
#include "graph/dump.h"
#include "graph/passes.h"
#include "graph/placement.h"
#include "kernels/kernels.h"
#include "runtime/watch.h"
#include "tile/passes.h"
#include "trace/dump.h"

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

// A product or a reduction goes first, since the kernel's time is mostly its. Views and constants
// belong to whichever op made them first, and are left out.
static const char *list_origins(tg_arena *arena, const tg_group *group) {
    tg_map seen = {0};
    tg_text text = {0};
    for (int i = 2 * group->members.count - 1; i >= 0; i--) {
        const tg_node *node = group->members.items[i % group->members.count];
        bool computes =
            node == group->root || (node->operand_count > 0 && node->kind != TG_NODE_VIEW);
        bool is_heavy = node->kind == TG_NODE_REDUCE || node->kind == TG_NODE_DOT ||
                        node->kind >= TG_NODE_STAGED;
        if (computes && (is_heavy || i < group->members.count) && node->origin &&
            !tg_map_get(&seen, node->origin, strlen(node->origin))) {
            tg_map_put(arena, &seen, node->origin, strlen(node->origin), &seen);
            tg_text_format(arena, &text, "%s%s", text.count ? ", " : "", node->origin);
        }
    }
    return text.items;
}

static unsigned classify_constants(const tg_group *group) {
    unsigned kinds = 0;
    TG_FOR_EACH (member, &group->members) {
        kinds |= tg_watch_classify((*member)->dtype, (*member)->attributes.scalar);
    }
    return kinds;
}

// Gives an equal kernel if there is one, and then frees all since `before`.
static const tg_kernel *intern(tg_graph *graph, tg_kernel_set *set, const tg_kernel *kernel,
                               tg_arena before) {
    tg_digest digest = tg_tile_digest(kernel);
    tg_hash_string(&digest, kernel->name);
    const tg_kernel *known = tg_map_get(&set->by_content, &digest, sizeof digest);
    if (!known) {
        tg_map_put(set->arena, &set->by_content, &digest, sizeof digest, (void *)kernel);
        return kernel;
    }
    // The generator has also added sizes to the graph.
    if (set->arena != graph->arena) {
        tg_arena_rewind(set->arena, before);
    }
    return known;
}

static tg_step generate_step(tg_graph *graph, const tg_group *group, const tg_target *target,
                             tg_kernel_set *kernels) {
    const char *nodes = list_origins(kernels->arena, group);
    tg_arena before = *kernels->arena;
    tg_generated generated =
        tg_kernels_generate(kernels->arena, graph->sizes, target, &group->formula);
    tg_step step = {
        .buffers = tg_arena_copy(graph->arena, generated.buffers.items, generated.buffers.count,
                                 sizeof(int)),
        .arguments = tg_arena_copy(graph->arena, generated.arguments.items,
                                   generated.arguments.count, sizeof(tg_size)),
        .cycles = generated.cycles,
        .product_flops = generated.product_flops,
        .origin = group->root->origin,
        .nodes = nodes,
        .special_constants = classify_constants(group),
    };
    step.kernel = intern(graph, kernels, generated.kernel, before);
    return step;
}

typedef struct pass {
    const char *file; // The ending of its dump.
    bool is_wanted;
    void (*run)(tg_graph *graph);
    void (*run_for)(tg_graph *graph, const tg_target *target);
} pass;

static void run_passes(tg_graph *graph, const tg_target *target) {
    // In a group a scale is free in the epilogue, while folding it would copy the weights and widen
    // their halves. Winograd's tiles are sized for a core's cache.
    bool has_groups = tg_target_has_groups(target);
    const tg_graph_options *options = &graph->options;
    const pass passes[] = {
        {"0-built.txt", true, .run = NULL},
        {"1-layouts.txt", true, .run = tg_pass_choose_layouts},
        {"2-simplify.txt", true, .run = tg_pass_simplify},
        {"3-attention.txt", tg_options_allow(options, TG_PATTERN_ATTENTION),
         .run = tg_pass_find_attention},
        {"4-fold.txt", !has_groups && tg_options_allow(options, TG_PATTERN_BATCH_NORM_FOLD),
         .run = tg_pass_fold_scales},
        {"5-winograd.txt", !has_groups && tg_options_allow(options, TG_PATTERN_WINOGRAD),
         .run_for = tg_pass_use_winograd},
        {"6-lower.txt", true, .run_for = tg_pass_lower},
    };
    int dump = tg_dump_is_on() ? tg_dump_next() : 0;
    for (const pass *step = passes; step < passes + TG_COUNT_OF(passes); step++) {
        if (step->is_wanted && step->run) {
            step->run(graph);
        }
        if (step->is_wanted && step->run_for) {
            step->run_for(graph, target);
        }
        if (step->is_wanted && dump) {
            tg_graph_dump(graph, dump, step->file);
        }
    }
}

tg_program tg_program_compile(tg_graph *graph, const tg_target *target, tg_kernel_set *kernels) {
    run_passes(graph, target);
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
        TG_PUSH(graph->arena, &program.steps, generate_step(graph, group, target, kernels));
    }
    return program;
}
