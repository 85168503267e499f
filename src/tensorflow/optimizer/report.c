// Says what was clustered, and what was left to TensorFlow and why.
#include <string.h>

#include "base/log.h"
#include "tensorflow/optimizer/passes.h"
#include "trace/events.h"

typedef struct tally {
    const tg_flow_node *first;
    int count;
} tally;

static bool is_left(const tg_flow_node *node) {
    return node->refusal && tg_role_computes(node->role) && node->role != TG_ROLE_IDENTITY;
}

static void report_group(const tg_flow_group *group) {
    int weights = 0;
    TG_FOR_EACH (input, &group->cluster.inputs) {
        weights += input->is_weight;
    }
    tg_log_write(TG_LOG_INFO, "cluster %s: %d ops, %d inputs (%d weights), %d outputs", group->name,
                 group->members.count, group->cluster.inputs.count, weights,
                 group->cluster.outputs.count);
    TG_FOR_EACH (member, &group->members) {
        tg_log_write(TG_LOG_DEBUG, "  %s %s", (*member)->def->op, (*member)->def->name);
    }
}

// One line for each op, or with TEGULA_LOG=debug for each node.
static void report_refusals(const tg_flow *flow) {
    tg_map by_key = {0};
    TG_LIST(tally *) tallies = {0};
    TG_FOR_EACH (item, &flow->nodes) {
        const tg_flow_node *node = *item;
        if (!is_left(node)) {
            continue;
        }
        const char *key = tg_log_enabled(TG_LOG_DEBUG) ? node->def->name : node->def->op;
        tally *entry = tg_map_get(&by_key, key, strlen(key));
        if (!entry) {
            entry = TG_NEW(flow->arena, tally, 1);
            entry->first = node;
            tg_map_put(flow->arena, &by_key, key, strlen(key), entry);
            TG_PUSH(flow->arena, &tallies, entry);
        }
        entry->count++;
    }
    TG_FOR_EACH (entry, &tallies) {
        const tg_flow_node *node = (*entry)->first;
        int others = (*entry)->count - 1;
        tg_log_write(TG_LOG_INFO, "left to TensorFlow: %s %s%s: %s", node->def->op, node->def->name,
                     others ? tg_arena_format(flow->arena, " and %d more", others) : "",
                     node->refusal);
    }
}

void tg_flow_report(const tg_flow *flow) {
    if (!tg_log_enabled(TG_LOG_INFO)) {
        return;
    }
    TG_FOR_EACH (group, &flow->groups) {
        report_group(*group);
    }
    report_refusals(flow);
}

void tg_flow_trace(const tg_flow *flow) {
    if (!tg_trace_is_on()) {
        return;
    }
    TG_FOR_EACH (group, &flow->groups) {
        tg_text names = {0};
        TG_FOR_EACH (member, &(*group)->members) {
            tg_text_format(flow->arena, &names, "%s%s", names.count ? ", " : "",
                           (*member)->def->name);
        }
        TG_TRACE(CLUSTER, (*group)->name, names.items, .count = (*group)->members.count);
    }
    TG_FOR_EACH (node, &flow->nodes) {
        const tg_node_def *def = (*node)->def;
        if (is_left(*node) && def->device[0]) {
            TG_TRACE(LEFT, def->op, (*node)->refusal, .origin = def->name);
        }
    }
}
