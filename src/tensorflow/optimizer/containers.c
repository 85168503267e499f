// Brings the sums and zeros of a device's tensor lists and optionals to that device.
//
// Its kernels for them know no other variant, such as a ragged tensor, and no strings. They cannot
// tell in time what they were given, so only a label selects them, and placement chooses the CPU.
#include <string.h>

#include "tensorflow/device/abi.h"
#include "tensorflow/device/containers.h"
#include "tensorflow/optimizer/passes.h"

// Not every device has float64.
static bool suits_every_device(int64_t type) {
    tg_dtype dtype;
    return tg_dtype_from_tensorflow(type, &dtype) && dtype != TG_F64;
}

static int64_t read_type(const tg_node_def *node, const char *name) {
    tg_bytes value = tg_attribute_value(node, name);
    return (int64_t)tg_wire_find(node->arena, value, TG_ATTRIBUTE_TYPE).bits;
}

// Whether the only variants that the node gives are containers of such tensors.
static bool makes_plain_container(const tg_node_def *node) {
    if (strcmp(node->op, "OptionalFromValue") != 0) {
        return strstr(node->op, "TensorList") &&
               suits_every_device(read_type(node, "element_dtype"));
    }
    tg_integers types = tg_attribute_types(node, "Toutput_types");
    bool are_plain = true;
    TG_FOR_EACH (type, &types) {
        are_plain = are_plain && suits_every_device(*type);
    }
    return are_plain;
}

static bool computes_with_variants(const tg_node_def *node) {
    return (strcmp(node->op, "AddN") == 0 || strcmp(node->op, "ZerosLike") == 0) &&
           read_type(node, "T") == TG_TYPE_VARIANT;
}

// `makers` maps a node to one on a device that shows what its variants are.
static tg_flow_node *find_maker(const tg_map *makers, tg_flow_node *node) {
    if (tg_flow_is_on_device(node) && makes_plain_container(node->def)) {
        return node;
    }
    bool keeps_kind =
        computes_with_variants(node->def) ||
        (tg_role_passes_on(node->role) && read_type(node->def, "T") == TG_TYPE_VARIANT);
    tg_flow_node *maker = NULL;
    for (int i = 0; keeps_kind && !maker && i < node->def->data_input_count; i++) {
        const void *source = node->inputs.items[i]->node;
        maker = tg_map_get(makers, (const void *)&source, sizeof source);
    }
    return maker;
}

static void bring_beside(tg_flow *flow, tg_flow_node *node, const tg_flow_node *maker) {
    tg_text label = {0};
    tg_attribute_put_bytes(flow->arena, &label, "_kernel", TG_ATTRIBUTE_STRING,
                           (tg_bytes){TG_CONTAINERS_LABEL, strlen(TG_CONTAINERS_LABEL)});
    tg_flow_add_attributes(flow, node, tg_bytes_of_text(&label));
    tg_flow_move_to_device(flow, node, maker->def->device);
}

bool tg_flow_keep_containers_on_devices(tg_flow *flow) {
    tg_map makers = {0};
    bool has_moved = false;
    TG_FOR_EACH (item, &flow->nodes) {
        tg_flow_node *node = *item;
        tg_flow_node *maker = node->may_be_fed ? NULL : find_maker(&makers, node);
        if (!maker) {
            continue;
        }
        const void *key = node;
        tg_map_put(flow->arena, &makers, (const void *)&key, sizeof key, maker);
        if (computes_with_variants(node->def) && tg_flow_is_on_local_cpu(node) &&
            !tg_attribute_exists(node->def, "_kernel")) {
            bring_beside(flow, node, maker);
            has_moved = true;
        }
    }
    return has_moved;
}
