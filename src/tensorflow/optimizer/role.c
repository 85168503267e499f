// The table of the ops that have a role.
#include "tensorflow/optimizer/role.h"

#include <string.h>

#include "base/status.h"

// A name that ends in '*' is a prefix.
static const struct {
    const char *op;
    tg_role role;
} roles[] = {
    {"Const", TG_ROLE_CONSTANT},
    {"ReadVariableOp", TG_ROLE_READ},
    {"NoOp", TG_ROLE_NO_OP},
    {"Identity", TG_ROLE_IDENTITY},

    {"Shape", TG_ROLE_SHAPE},
    {"ShapeN", TG_ROLE_SHAPE},
    {"Size", TG_ROLE_SHAPE},
    {"Rank", TG_ROLE_SHAPE},

    {"IdentityN", TG_ROLE_VIEW},
    {"StopGradient", TG_ROLE_VIEW},
    {"PreventGradient", TG_ROLE_VIEW},
    {"EnsureShape", TG_ROLE_VIEW},
    {"Reshape", TG_ROLE_VIEW},
    {"Squeeze", TG_ROLE_VIEW},
    {"ExpandDims", TG_ROLE_VIEW},

    {"AssignVariableOp", TG_ROLE_UPDATE},
    {"AssignAddVariableOp", TG_ROLE_UPDATE},
    {"AssignSubVariableOp", TG_ROLE_UPDATE},
    {"ResourceApply*", TG_ROLE_WRITE},
    {"ResourceSparseApply*", TG_ROLE_SPARSE_WRITE},
    {"ResourceScatter*", TG_ROLE_SPARSE_WRITE},
    {"ResourceStridedSliceAssign", TG_ROLE_WRITE},

    {"Switch", TG_ROLE_SWITCH},
    {"RefSwitch", TG_ROLE_SWITCH},
    {"_SwitchN", TG_ROLE_SWITCH},
    {"Merge", TG_ROLE_MERGE},
    {"RefMerge", TG_ROLE_MERGE},
    {"_XlaMerge", TG_ROLE_MERGE},
    {"Enter", TG_ROLE_ENTER},
    {"RefEnter", TG_ROLE_ENTER},
    {"Exit", TG_ROLE_EXIT},
    {"RefExit", TG_ROLE_EXIT},
    {"NextIteration", TG_ROLE_NEXT_ITERATION},
    {"RefNextIteration", TG_ROLE_NEXT_ITERATION},
    {"ControlTrigger", TG_ROLE_TRIGGER},

    {"_Retval", TG_ROLE_RESULT},
    {"_DeviceRetval", TG_ROLE_RESULT},
    {"_Arg", TG_ROLE_PLUMBING},
    {"Placeholder", TG_ROLE_PLUMBING},
    {"VarHandleOp", TG_ROLE_PLUMBING},
    {"VariableV2", TG_ROLE_PLUMBING},
    {"LoopCond", TG_ROLE_PLUMBING},

    {"Collective*", TG_ROLE_WAIT},
    {"Nccl*", TG_ROLE_WAIT},
    {"Recv", TG_ROLE_WAIT},
    {"_Recv", TG_ROLE_WAIT},
    {"_HostRecv", TG_ROLE_WAIT},
    {"QueueEnqueue*", TG_ROLE_WAIT},
    {"QueueDequeue*", TG_ROLE_WAIT},
    {"Stage*", TG_ROLE_WAIT},
    {"Unstage", TG_ROLE_WAIT},
    {"MapStage", TG_ROLE_WAIT},
    {"MapPeek", TG_ROLE_WAIT},
    {"MapUnstage*", TG_ROLE_WAIT},
    {"OrderedMap*", TG_ROLE_WAIT},
    {"BarrierTakeMany", TG_ROLE_WAIT},
    {"AccumulatorTakeGradient", TG_ROLE_WAIT},
    {"SparseAccumulatorTakeGradient", TG_ROLE_WAIT},
    {"ResourceAccumulatorTakeGradient", TG_ROLE_WAIT},
    {"MutexLock", TG_ROLE_WAIT},
    // These may hold any of the above.
    {"PyFunc", TG_ROLE_WAIT},
    {"EagerPyFunc", TG_ROLE_WAIT},
    {"StatefulPartitionedCall", TG_ROLE_WAIT},
    {"RemoteCall", TG_ROLE_WAIT},
    {"If", TG_ROLE_WAIT},
    {"Case", TG_ROLE_WAIT},
    {"While", TG_ROLE_WAIT},
};

tg_role tg_role_of(const char *op) {
    for (int i = 0; i < TG_COUNT_OF(roles); i++) {
        size_t length = strcspn(roles[i].op, "*");
        if (strncmp(op, roles[i].op, length) == 0 && (roles[i].op[length] || !op[length])) {
            return roles[i].role;
        }
    }
    return TG_ROLE_COMPUTE;
}

int tg_role_least_inputs(tg_role role) {
    switch (role) {
    case TG_ROLE_SWITCH:
    case TG_ROLE_UPDATE:
        return 2;
    case TG_ROLE_READ:
    case TG_ROLE_SPARSE_WRITE:
    case TG_ROLE_IDENTITY:
    case TG_ROLE_MERGE:
    case TG_ROLE_ENTER:
    case TG_ROLE_EXIT:
    case TG_ROLE_NEXT_ITERATION:
        return 1;
    default:
        return 0;
    }
}

bool tg_role_computes(tg_role role) {
    return role < TG_ROLE_CONSTANT;
}

bool tg_role_writes(tg_role role) {
    return role == TG_ROLE_UPDATE || role == TG_ROLE_WRITE || role == TG_ROLE_SPARSE_WRITE;
}

bool tg_role_passes_on(tg_role role) {
    return role == TG_ROLE_IDENTITY || (role >= TG_ROLE_SWITCH && role <= TG_ROLE_NEXT_ITERATION);
}

bool tg_role_is_free(tg_role role) {
    return role == TG_ROLE_IDENTITY || role == TG_ROLE_VIEW;
}
