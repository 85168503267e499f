// The optimizer: finds the clusters of a graph and puts one op in the place of each. It calls
// nothing in TensorFlow, takes near-linear time, and never recurses over the graph's depth.
#ifndef TG_TENSORFLOW_OPTIMIZER_PASSES_H
#define TG_TENSORFLOW_OPTIMIZER_PASSES_H

#include "base/settings.h"
#include "tensorflow/optimizer/flow.h"

// In the order of use:

// Refuses the nodes that cannot be clustered whatever their shapes. False if that is all of them.
bool tg_flow_screen(tg_flow *flow);

// Gives the FunctionDef of that name, or nothing.
typedef tg_bytes tg_function_finder(tg_arena *arena, const char *name);

// This and the next need the dtypes and shapes of the tensors. Puts its body in the place of each
// call by which Keras has XLA compile one convolution, but for those whose names are in `closed`.
void tg_flow_open_calls(tg_flow *flow, tg_function_finder *find, const tg_map *closed);

// Makes the groups, each with its cluster.
void tg_flow_cluster(tg_flow *flow, tg_cluster_mode mode);

// False if a loop hands back a value of another rank than the groups were made for.
bool tg_flow_loops_keep_ranks(const tg_flow *flow);

// Leaves a group's members to TensorFlow after all.
void tg_flow_group_dissolve(tg_flow_group *group, const char *refusal);
void tg_flow_drop_empty_groups(tg_flow *flow);

// Whether all opened calls have their convolutions in groups. Adds the others to `closed`: the flow
// cannot run as it is.
bool tg_flow_check_calls(const tg_flow *flow, tg_map *closed);

typedef bool tg_kernel_test(const tg_node_def *node);

// Moves to the CPU each node that is left on a device which has no kernel for it. Grappler makes
// such nodes after placement. Needs no shapes, and returns whether there was one.
bool tg_flow_evict(tg_flow *flow, tg_kernel_test *has_kernel);

// Moves to a device the AddN and ZerosLike of its lists and optionals. Likewise.
bool tg_flow_keep_containers_on_devices(tg_flow *flow);

// Logs the clusters, and what was left and why.
void tg_flow_report(const tg_flow *flow);
// The same as events, if the graph is about to run.
void tg_flow_trace(const tg_flow *flow);

// A message in pieces, so that big constants are copied only when they are joined.
typedef struct tg_pieces {
    TG_LIST(tg_bytes) list;
    size_t size;
} tg_pieces;

// The new GraphDef.
tg_pieces tg_flow_rewrite(const tg_flow *flow);

// The steps of `tg_flow_cluster`:

// Undoes Grappler's accumulation of a large sum in a temporary variable.
void tg_flow_restore_sums(tg_flow *flow);

// Replaces the read of a whole table, and a gather from it, by one lookup where that saves a copy.
void tg_flow_narrow_reads(tg_flow *flow);

// Gives shapes to the values that a loop has saved for its gradient.
void tg_flow_follow_lists(tg_flow *flow);

// Has a push onto a list take its value in host memory, and the pops give it there, if nothing else
// can come to see that value.
void tg_flow_stack_on_host(tg_flow *flow, tg_flow_node *push);

// Lets computation go ahead of the updates of variables that it follows.
void tg_flow_defer_updates(tg_flow *flow);

// Moves to a device the nodes that serve it and are on the CPU by nobody's choice.
void tg_flow_attract(tg_flow *flow);

// Gives each node its frame and its site.
void tg_flow_find_sites(tg_flow *flow);

// Puts every node that is not refused into a group, such that the groups form no cycle.
void tg_flow_partition(tg_flow *flow);

// Takes views off the edges of groups, where a cluster would copy what TensorFlow only passes on.
// With TG_CLUSTER_ALL only those that pass on a weight, whose copy would be new on each call.
void tg_flow_trim(tg_flow *flow, tg_cluster_mode mode);

// Imports each group, and refines the shapes of its tensors. Refuses the members that fail, and
// returns whether there were none.
bool tg_flow_try_import(tg_flow *flow);

// A tensor's value in the group's trial, or NULL.
tg_node *tg_flow_group_value(const tg_flow_group *group, const tg_flow_tensor *tensor);

// Decides which tensors the clusters on devices take and give in host memory.
void tg_flow_find_sides(tg_flow *flow);

// Fills in each group's cluster, inputs and name.
void tg_flow_outline(tg_flow *flow);

// Whether the group would run faster as a cluster, by enough to be worth compiling.
bool tg_flow_group_pays(tg_arena *arena, const tg_flow_group *group);

#endif
