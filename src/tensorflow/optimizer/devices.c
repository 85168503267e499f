// Moves nodes between the CPU and a device, where TensorFlow's placement would hurt.
#include <string.h>

#include "base/log.h"
#include "tensorflow/controls.h"
#include "tensorflow/optimizer/passes.h"

static bool reads(const tg_flow_node *user, const tg_flow_tensor *tensor) {
    for (int i = 0; i < user->def->data_input_count; i++) {
        if (user->inputs.items[i] == tensor) {
            return true;
        }
    }
    return false;
}

static bool is_read_beside(const tg_flow_tensor *tensor, const tg_flow_node *near) {
    TG_FOR_EACH (user, &tensor->node->users) {
        if (tg_flow_share_device(*user, near) && reads(*user, tensor)) {
            return true;
        }
    }
    return false;
}

// TensorFlow takes a shape where the tensor was made. The device's cluster would get it as numbers,
// and not know that they are the extents of its own input.
static bool measures_for(const tg_flow_node *node, const tg_flow_node *user) {
    bool is_there = node->role == TG_ROLE_SHAPE;
    for (int i = 0; is_there && i < node->def->data_input_count; i++) {
        is_there = is_read_beside(node->inputs.items[i], user);
    }
    return is_there;
}

// What a pass has added, such as a variable's next value, stands beside the variable.
static bool was_added_for(const tg_flow_node *node, const tg_flow_node *user) {
    bool serves_only = node->is_added;
    TG_FOR_EACH (other, &node->users) {
        serves_only = serves_only && tg_flow_share_device(*other, user);
    }
    return serves_only;
}

static const tg_flow_node *find_user_on_device(const tg_flow_node *node) {
    TG_FOR_EACH (user, &node->users) {
        if (tg_flow_is_on_device(*user) && !(*user)->refusal) {
            return *user;
        }
    }
    return NULL;
}

void tg_flow_attract(tg_flow *flow) {
    for (int i = flow->nodes.count - 1; i >= 0; i--) {
        tg_flow_node *node = flow->nodes.items[i];
        bool may_move = !node->refusal && !node->is_preserved && tg_flow_is_on_local_cpu(node);
        const tg_flow_node *user = may_move ? find_user_on_device(node) : NULL;
        if (user && (measures_for(node, user) || was_added_for(node, user))) {
            tg_flow_move_to_device(flow, node, user->def->device);
        }
    }
}

// The ops that write a temporary variable have no kernels, and must be where it is.
static bool must_leave(const tg_flow_node *node, tg_kernel_test *has_kernel) {
    return !node->group && tg_flow_is_on_device(node) &&
           (strstr(node->def->op, "TemporaryVariable") || !has_kernel(node->def));
}

bool tg_flow_evict(tg_flow *flow, tg_kernel_test *has_kernel) {
    bool has_moved = false;
    TG_FOR_EACH (node, &flow->nodes) {
        if (must_leave(*node, has_kernel)) {
            tg_log_write(TG_LOG_INFO, "moved to the CPU: %s %s: the device has no kernel for it",
                         (*node)->def->op, (*node)->def->name);
            const char *name = (*node)->def->device;
            int task = (int)(tg_controls_local_device(name) - name);
            tg_flow_move_to_device(flow, *node,
                                   tg_arena_format(flow->arena, "%.*sCPU:0", task, name));
            has_moved = true;
        }
    }
    return has_moved;
}
