// Looks up rows of a large table in the variable itself, where a read would copy all of it.
//
// Once a variable has had a sparse update, TensorFlow copies it for every read. Keras reads an
// embedding whole, and gathers from that.
#include <string.h>

#include "tensorflow/optimizer/passes.h"

// To copy fewer elements costs less than to take the lookup out of its cluster.
static const double least_table_size = 1 << 16;

static tg_map find_sparsely_written(const tg_flow *flow) {
    tg_map handles = {0};
    TG_FOR_EACH (node, &flow->nodes) {
        if ((*node)->role == TG_ROLE_SPARSE_WRITE) {
            tg_flow_visit(flow->arena, &handles, (*node)->inputs.items[0]->origin);
        }
    }
    return handles;
}

static bool is_large(const tg_shape_def *shape) {
    double size = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        size *= shape->extents[axis] < 0 ? least_table_size : (double)shape->extents[axis];
    }
    return size >= least_table_size;
}

static bool is_zero(tg_arena *arena, const tg_flow_node *node) {
    tg_tensor_def tensor;
    if (!node->is_copied || !tg_attribute_find_tensor(node->def, "value", &tensor) ||
        tensor.count != 1) {
        return false;
    }
    static const int64_t zero;
    return memcmp(tg_tensor_def_data(arena, &tensor), &zero,
                  (size_t)tg_dtype_bytes(tensor.dtype)) == 0;
}

// Nothing else waits for the read, so no write has to come between it and the lookup.
static bool is_lookup(tg_arena *arena, const tg_flow_node *node, const tg_map *handles) {
    if (!tg_flow_is_op(node, "GatherV2", 3) || node->refusal) {
        return false;
    }
    const tg_flow_tensor *table = node->inputs.items[0];
    const tg_flow_tensor *indices = node->inputs.items[1];
    const tg_flow_node *read = table->node;
    return read->role == TG_ROLE_READ && read->users.count == 1 && tg_flow_is_on_local_cpu(read) &&
           tg_flow_has_visited(handles, read->inputs.items[0]->origin) && is_large(&table->shape) &&
           indices->has_dtype && (indices->dtype == TG_I32 || indices->dtype == TG_I64) &&
           tg_attribute_integer(node->def, "batch_dims", 0) == 0 &&
           is_zero(arena, node->inputs.items[2]->node) && node->outputs.count == 1;
}

static void look_up_in_place(tg_flow *flow, tg_flow_node *gather) {
    tg_arena *arena = flow->arena;
    tg_flow_node *read = gather->inputs.items[0]->node;
    tg_text attributes = {0};
    tg_attribute_put(arena, &attributes, "dtype", tg_attribute_value(read->def, "dtype"));
    tg_attribute_put_dtype(arena, &attributes, "Tindices", gather->inputs.items[1]->dtype);
    tg_flow_node *lookup =
        tg_flow_add_node(flow, read, "ResourceGather", tg_bytes_of_text(&attributes));
    TG_PUSH(arena, &lookup->inputs, read->inputs.items[0]);
    TG_PUSH(arena, &lookup->inputs, gather->inputs.items[1]);
    tg_flow_move_output(arena, gather->outputs.items[0], lookup);

    tg_flow_node *replaced[] = {gather->inputs.items[2]->node, read, gather};
    for (int i = 0; i < TG_COUNT_OF(replaced); i++) {
        TG_FOR_EACH (input, &replaced[i]->inputs) {
            if ((*input)->port == TG_CONTROL_PORT) {
                tg_flow_run_after(arena, lookup, (*input)->node);
            }
        }
    }
    for (int i = 1; i < TG_COUNT_OF(replaced); i++) {
        tg_flow_make_no_op(flow, replaced[i]);
        tg_flow_run_after(arena, replaced[i], lookup);
    }
}

void tg_flow_narrow_reads(tg_flow *flow) {
    tg_map handles = find_sparsely_written(flow);
    int count = flow->nodes.count;
    for (int i = 0; i < count && !flow->is_session; i++) {
        if (is_lookup(flow->arena, flow->nodes.items[i], &handles)) {
            look_up_in_place(flow, flow->nodes.items[i]);
        }
    }
    if (flow->nodes.count > count) {
        tg_flow_relink(flow);
        tg_flow_screen(flow);
    }
}
