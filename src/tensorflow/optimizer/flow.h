// TensorFlow's dataflow graph as the optimizer sees it. It lives in an arena, and all that works on
// it runs inside a run of that arena.
#ifndef TG_TENSORFLOW_OPTIMIZER_FLOW_H
#define TG_TENSORFLOW_OPTIMIZER_FLOW_H

#include "device/device.h"
#include "tensorflow/cluster.h"
#include "tensorflow/import.h"
#include "tensorflow/optimizer/role.h"

// TensorFlow reads these attributes on any node. They list the ports that are in host memory.
#define TG_HOST_INPUTS "_input_hostmem"
#define TG_HOST_OUTPUTS "_output_hostmem"

typedef struct tg_flow_node tg_flow_node;
typedef TG_LIST(tg_flow_node *) tg_flow_nodes;

// When a node runs. Interned: nodes with the same one are in the same loop, are dead together, and
// come after the same waiting ops.
typedef const struct tg_condition *tg_condition;

// Where and when a node runs. Interned.
typedef const struct tg_flow_site *tg_flow_site;

typedef struct tg_flow_tensor {
    tg_flow_node *node;
    int port; // May be TG_CONTROL_PORT.
    bool is_used;
    bool is_reference; // It shares the buffer of a v1 variable, which is written in place.
    bool has_dtype;
    tg_dtype dtype;
    tg_shape_def shape; // Equal extents below TG_DYNAMIC are one unknown.
    // The tensor whose buffer this one passes on, through identities, branches and loops.
    struct tg_flow_tensor *origin;
    tg_condition condition;
    tg_side side;   // Where a cluster on a device takes it from, or gives it.
    bool is_output; // Of its node's cluster.
    int output;
} tg_flow_tensor;

typedef TG_LIST(tg_flow_tensor *) tg_flow_tensors;

// A while loop.
typedef struct tg_frame {
    struct tg_frame *parent;
    tg_flow_nodes enters;
    int ready_count;      // Of its Enter nodes, while the graph is sorted.
    tg_condition outside; // That of the loop as a whole.
} tg_frame;

// How late a value is ready. With no site: in time for the clusters of `stage`. With one: in
// time only for the cluster of that stage and site, which takes part in making it.
typedef struct tg_position {
    int stage;
    tg_flow_site site;
} tg_position;

// Nodes that will be one cluster.
typedef struct tg_flow_group {
    tg_position position;
    tg_flow_nodes members; // In order.

    tg_graph *trial;
    tg_importer *importer;
    tg_map values; // From a tensor's address to its value in the trial.
    bool has_failed;

    tg_cluster cluster;
    tg_bytes encoded;
    tg_flow_tensors inputs;
    tg_flow_tensors control_inputs;
    const char *name;
} tg_flow_group;

struct tg_flow_node {
    const tg_node_def *def;
    tg_role role;
    tg_flow_tensors inputs; // As in `def`: data first.
    tg_flow_tensors outputs;
    tg_flow_tensor control;
    tg_flow_nodes users; // Once for each edge.
    int unsorted_inputs;

    bool is_added;     // By a pass.
    bool is_preserved; // Its name must survive.
    bool is_fetched;
    bool may_be_fed;
    bool is_needed;
    bool only_orders; // It is there only to make its users wait.
    bool is_entry; // A NoOp that starts an opened call. Its reads need not wait for its operands.
    bool gives_weight;
    bool is_changing;    // A read of a variable that the graph writes as often as it reads it.
    bool is_copied;      // A small constant, which goes into each cluster that reads it.
    bool follows_shapes; // It gives integers that depend only on shapes and constants.
    bool follows_input;  // It depends on more than constants and random numbers.
    bool follows_host;   // A member on a device that needs nothing in the device's memory.
    const tg_flow_tensor *pushed; // For a pop from a list: what it takes off, if that is known.
    tg_frame *frame;              // Of its outputs. NULL outside all loops.
    tg_flow_site site;

    const char *refusal; // Why it is left to TensorFlow, or NULL.
    tg_position position;
    tg_flow_group *group;
};

// A convolution that was taken out of the call of that name.
typedef struct tg_opened {
    const char *call;
    const tg_flow_node *convolution;
} tg_opened;

typedef struct tg_flow {
    tg_arena *arena;
    tg_graph_def def;
    tg_flow_nodes nodes; // Each after its inputs, but for the back edges of loops.
    TG_LIST(tg_flow_group *) groups;
    TG_LIST(tg_opened) opened;
    tg_device *(*find_device)(const char *name); // May be NULL, or give that.
    bool is_session;
    bool has_hidden_shapes; // Some that TensorFlow could not infer are known here.
    bool doubts_loops;      // One is known to change the rank of a variable.
    int added_count;        // Of nodes.
} tg_flow;

// The lists hold the names of nodes.
tg_flow *tg_flow_create(tg_arena *arena, tg_bytes graph_def, const tg_strings *preserved,
                        const tg_strings *fetched);

// A node with no inputs yet. `attributes` are fields of a NodeDef. Its name is new, and its device
// is that of the node `near`.
tg_flow_node *tg_flow_add_node(tg_flow *flow, const tg_flow_node *near, const char *op,
                               tg_bytes attributes);

// Another node like this one, with no users.
tg_flow_node *tg_flow_copy_node(tg_flow *flow, const tg_flow_node *node);

// Makes the tensor, with its type and its users, the next output of `node`.
void tg_flow_move_output(tg_arena *arena, tg_flow_tensor *tensor, tg_flow_node *node);

// Adds a control edge, unless it is there.
void tg_flow_run_after(tg_arena *arena, tg_flow_node *node, tg_flow_node *earlier);

// Gives the node another op, under its old name and with its old edges.
void tg_flow_redefine(tg_flow *flow, tg_flow_node *node, const char *op, tg_bytes attributes);

void tg_flow_move_to_device(tg_flow *flow, tg_flow_node *node, const char *device);

// `attributes` are fields of a NodeDef.
void tg_flow_add_attributes(tg_flow *flow, tg_flow_node *node, tg_bytes attributes);

// Keeps the node's name and its control inputs. Its outputs must get no more use.
void tg_flow_make_no_op(tg_flow *flow, tg_flow_node *node);

// Brings the rest of the flow, the NodeDefs included, in line with the nodes' lists of inputs.
void tg_flow_relink(tg_flow *flow);

// Makes the tensor if no edge has named it.
tg_flow_tensor *tg_flow_output(tg_arena *arena, tg_flow_node *node, int port);

bool tg_flow_is_op(const tg_flow_node *node, const char *op, int data_input_count);
bool tg_flow_is_back_edge(const tg_flow_tensor *input, const tg_flow_node *user);

// Whether its buffer cannot change while a reference to it is held. That is not so for a v1
// reference variable, which is written in place, or for a fed tensor, which may be NumPy's memory.
// In a session, a resource variable adopts the buffer of either when it is assigned one.
bool tg_flow_is_weight(const tg_flow_tensor *tensor);

// On the CPU or on a device of Tegula's, in this process. A graph does not say which task of a
// distributed job that is, and another may lack Tegula.
bool tg_flow_is_local(const tg_flow_node *node);
bool tg_flow_is_on_local_cpu(const tg_flow_node *node);
bool tg_flow_is_on_device(const tg_flow_node *node);

bool tg_flow_share_device(const tg_flow_node *a, const tg_flow_node *b);

// Whether the node only passes on the order of its control inputs.
bool tg_flow_is_transparent(const tg_flow_node *node);

// Whether the node is transparent, and a member of the group may be among what it waits for.
bool tg_flow_may_follow(const tg_flow_node *node, const tg_flow_group *group);

// Adds an address to a set. False if it was there.
bool tg_flow_visit(tg_arena *arena, tg_map *visited, const void *address);
bool tg_flow_has_visited(const tg_map *visited, const void *address);

#endif
