// Decides in whose memory a cluster on a device takes and gives each tensor.
//
// TensorFlow keeps int32 tensors in host memory, and reads sizes and predicates there. A cluster
// takes integers where they are. What it computes from those alone, or from shapes, the host
// computes. TensorFlow copies a tensor that is on another side than is assumed here.
#include "tensorflow/optimizer/passes.h"

// Of an int64 or bool tensor that is more likely to steer the graph than to be data.
enum {
    MAX_STEERING_ELEMENTS = 64
};

static bool is_index_or_flag(const tg_flow_tensor *tensor) {
    return tensor->has_dtype &&
           (tensor->dtype == TG_I32 || tensor->dtype == TG_I64 || tensor->dtype == TG_BOOL);
}

static bool is_small(const tg_shape_def *shape) {
    double count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->extents[axis] < 0) {
            return false;
        }
        count *= (double)shape->extents[axis];
    }
    return count <= MAX_STEERING_ELEMENTS;
}

// An output that nothing uses may have no dtype.
static bool follows_host(const tg_flow_node *node) {
    bool follows = true;
    TG_FOR_EACH (output, &node->outputs) {
        follows &= !(*output)->is_used || is_index_or_flag(*output);
    }
    for (int i = 0; node->role != TG_ROLE_SHAPE && i < node->def->data_input_count; i++) {
        const tg_flow_tensor *input = node->inputs.items[i];
        follows &= input->node->group == node->group
                       ? input->node->follows_host
                       : input->node->is_copied || input->side == TG_SIDE_HOST;
    }
    return follows;
}

// Variables and lists on a device keep all their elements there.
static bool takes_from_store(const tg_flow_node *node) {
    return node->role == TG_ROLE_READ || (tg_attribute_exists(node->def, "element_dtype") &&
                                          !tg_attribute_exists(node->def, TG_HOST_OUTPUTS));
}

// As a loop does with the shapes that its gradient needs.
static bool saves_from_host(const tg_flow_node *node) {
    if (!tg_flow_is_op(node, "TensorListPushBack", 2) || !tg_flow_is_on_device(node)) {
        return false;
    }
    const tg_flow_tensor *item = node->inputs.items[1];
    return item->side == TG_SIDE_HOST && item->dtype == TG_I32 && !node->is_preserved;
}

static bool is_on_host(const tg_flow_tensor *tensor) {
    const tg_flow_node *node = tensor->node;
    if (!is_index_or_flag(tensor) || !tg_flow_is_on_device(node)) {
        return is_index_or_flag(tensor);
    }
    if (node->group) {
        return node->follows_host && (tensor->dtype == TG_I32 || is_small(&tensor->shape));
    }
    return node->role == TG_ROLE_SHAPE || (tensor->dtype == TG_I32 && !takes_from_store(node));
}

void tg_flow_find_sides(tg_flow *flow) {
    TG_FOR_EACH (item, &flow->nodes) {
        tg_flow_node *node = *item;
        node->follows_host = node->group && follows_host(node);
        if (saves_from_host(node)) {
            tg_flow_stack_on_host(flow, node);
        }
        TG_FOR_EACH (output, &node->outputs) {
            (*output)->side = is_on_host(*output) ? TG_SIDE_HOST : TG_SIDE_DEVICE;
        }
    }
}
