// The optimizer, on graphs written out here. Tensors are float vectors, but a node whose name
// starts with "int" gives int32 scalars, and with "double" float64. "Opaque" stands for any op that
// is not supported.
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/optimizer/passes.h"
#include "test.h"

#define CPU "/job:localhost/replica:0/task:0/device:CPU:0"
#define DEVICE "/job:localhost/replica:0/task:0/device:TEGULA:0"

enum {
    LENGTH = 1000
};

typedef struct sketch {
    tg_arena *arena;
    tg_text graph;
    const char *device;
    tg_strings preserved;
    tg_strings fetched;
    tg_device *(*find_device)(const char *name);
} sketch;

static void put_value(tg_arena *arena, tg_text *node, bool is_uniform) {
    tg_text tensor = {0};
    tg_wire_put_integer(arena, &tensor, 1, tg_dtype_to_tensorflow(TG_F32));
    tg_wire_put_bytes(arena, &tensor, 2, tg_shape_def_encode(arena, &(tg_shape_def){1, {LENGTH}}));
    if (!is_uniform) {
        float elements[LENGTH] = {1, 2, 3};
        tg_wire_put_bytes(arena, &tensor, 4, (tg_bytes){(const char *)elements, sizeof elements});
    }
    tg_text value = {0};
    tg_wire_put_bytes(arena, &value, TG_ATTRIBUTE_TENSOR, tg_bytes_of_text(&tensor));
    tg_attribute_put(arena, node, "value", tg_bytes_of_text(&value));
}

// Adds the node "name Op inputs...". A Const is small unless its name starts with "big".
TG_PRINTF(2) static void add(sketch *s, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *words = tg_arena_format_v(s->arena, format, arguments);
    va_end(arguments);

    const char *name = strsep(&words, " ");
    const char *op = strsep(&words, " ");
    tg_text node = {0};
    tg_wire_put_string(s->arena, &node, TG_NODE_DEF_NAME, name);
    tg_wire_put_string(s->arena, &node, TG_NODE_DEF_OP, op);
    while (words) {
        tg_wire_put_string(s->arena, &node, TG_NODE_DEF_INPUT, strsep(&words, " "));
    }
    tg_wire_put_string(s->arena, &node, TG_NODE_DEF_DEVICE, s->device);
    if (strcmp(op, "Const") == 0) {
        put_value(s->arena, &node, strncmp(name, "big", 3) != 0);
    } else if (strcmp(op, "Enter") == 0) {
        tg_text frame = {0};
        tg_wire_put_string(s->arena, &frame, TG_ATTRIBUTE_STRING, "loop");
        tg_attribute_put(s->arena, &node, "frame_name", tg_bytes_of_text(&frame));
    } else if (strcmp(op, "_Retval") == 0) {
        TG_PUSH(s->arena, &s->fetched, name);
        TG_PUSH(s->arena, &s->preserved, name);
    }
    tg_wire_put_bytes(s->arena, &s->graph, TG_GRAPH_DEF_NODE, tg_bytes_of_text(&node));
}

// Nodes, separated by "; ".
static void add_on(sketch *s, const char *device, const char *nodes) {
    s->device = device;
    for (char *rest = tg_arena_format(s->arena, "%s", nodes); rest;) {
        const char *node = strsep(&rest, ";");
        add(s, "%s", node + (node[0] == ' '));
    }
}

static sketch draw(tg_arena *arena, const char *nodes) {
    sketch s = {.arena = arena};
    add_on(&s, CPU, nodes);
    return s;
}

static tg_flow *load(const sketch *s, const tg_text *graph) {
    return tg_flow_create(s->arena, tg_bytes_of_text(graph), &s->preserved, &s->fetched);
}

typedef struct outcome {
    tg_flow *flow;
    tg_text bytes;
    tg_flow *rewritten; // Loading it has shown that it has no cycle, and no edge from nowhere.
} outcome;

static outcome optimize_in(const sketch *s, tg_cluster_mode mode) {
    outcome result = {.flow = load(s, &s->graph)};
    result.flow->find_device = s->find_device;
    CHECK(tg_flow_screen(result.flow));
    TG_FOR_EACH (node, &result.flow->nodes) {
        bool is_integer = strncmp((*node)->def->name, "int", 3) == 0;
        bool is_double = strncmp((*node)->def->name, "double", 6) == 0;
        TG_FOR_EACH (output, &(*node)->outputs) {
            (*output)->has_dtype = true;
            (*output)->dtype = is_integer ? TG_I32 : is_double ? TG_F64 : TG_F32;
            (*output)->shape = (tg_shape_def){is_integer ? 0 : 1, {LENGTH}};
        }
    }
    tg_flow_cluster(result.flow, mode);
    tg_pieces pieces = tg_flow_rewrite(result.flow);
    TG_FOR_EACH (piece, &pieces.list) {
        tg_text_append(s->arena, &result.bytes, piece->data, (int64_t)piece->size);
    }
    result.rewritten = load(s, &result.bytes);
    return result;
}

static outcome optimize(const sketch *s) {
    return optimize_in(s, TG_CLUSTER_ALL);
}

static tg_flow_node *find(const tg_flow *flow, const char *name) {
    TG_FOR_EACH (node, &flow->nodes) {
        if (strcmp((*node)->def->name, name) == 0) {
            return *node;
        }
    }
    FAIL("no node '%s'", name);
}

// For each of the names, a letter for its group, or '-' if it was left.
static const char *groups_of(const tg_flow *flow, const char *names) {
    tg_text letters = {0};
    TG_LIST(const tg_flow_group *) seen = {0};
    for (char *rest = tg_arena_format(flow->arena, "%s", names); rest;) {
        const tg_flow_group *group = find(flow, strsep(&rest, " "))->group;
        int index = 0;
        while (index < seen.count && seen.items[index] != group) {
            index++;
        }
        if (group && index == seen.count) {
            TG_PUSH(flow->arena, &seen, group);
        }
        tg_text_format(flow->arena, &letters, "%c", group ? 'A' + index : '-');
    }
    return tg_text_string(&letters);
}

// With a star after each weight.
static const char *inputs_of(const tg_flow *flow, const char *member) {
    const tg_flow_group *group = find(flow, member)->group;
    tg_text text = {0};
    TG_FOR_EACH (input, &group->cluster.inputs) {
        tg_text_format(flow->arena, &text, "%s%s ", input->tensor, input->is_weight ? "*" : "");
    }
    TG_FOR_EACH (input, &group->control_inputs) {
        tg_text_format(flow->arena, &text, "^%s ", (*input)->node->def->name);
    }
    return tg_text_string(&text);
}

TEST(an_unsupported_op_makes_two_clusters) {
    sketch s = draw(arena, "x _Arg; a Tanh x; b Neg a; o Opaque b; c AddV2 o a; d Exp c; "
                           "r _Retval d");
    CHECK_STRING(groups_of(optimize(&s).flow, "a b o c d"), "AA-BB");
}

TEST(work_on_weights_joins_its_layer) {
    sketch s = draw(arena, "x _Arg; h _Arg; w ReadVariableOp h; scale Rsqrt w; a Tanh x; "
                           "o Opaque a; b Mul o scale; r _Retval b");
    tg_flow *flow = optimize(&s).flow;
    CHECK_STRING(groups_of(flow, "a scale b"), "ABB");
    CHECK_STRING(inputs_of(flow, "b"), "w* o ");
}

TEST(only_reads_and_big_constants_are_weights) {
    sketch s = draw(arena, "x _Arg; v VariableV2; w ReadVariableOp x; big Const; small Const; "
                           "sum AddN x v w big small; r _Retval sum");
    CHECK_STRING(inputs_of(optimize(&s).flow, "sum"), "x v w* big* ");
}

TEST(control_edges_are_kept) {
    sketch s = draw(arena, "x _Arg; before Opaque x; a Tanh x ^before; b Neg a; "
                           "after Opaque x ^a ^b; c Exp b ^after; r _Retval c");
    outcome result = optimize(&s);
    CHECK_STRING(groups_of(result.flow, "a b c"), "AAB");
    CHECK_STRING(inputs_of(result.flow, "a"), "x ^before ");
    const tg_flow_node *after = find(result.rewritten, "after");
    CHECK_EQUAL(after->inputs.count, 2);
    CHECK_STRING(after->inputs.items[1]->node->def->op, TG_CLUSTER_OP);
}

TEST(constants_and_no_ops_do_not_split) {
    sketch s = draw(arena, "x _Arg; o Opaque x; a Tanh x; k Const ^a; n NoOp ^a ^o; b Mul a k ^n; "
                           "r _Retval b");
    tg_flow *flow = optimize(&s).flow;
    CHECK_STRING(groups_of(flow, "a b"), "AA");
    CHECK_STRING(inputs_of(flow, "b"), "x ^o ");
}

TEST(branches_stay_apart) {
    sketch s = draw(arena, "x _Arg; p _Arg; a Tanh x; q Identity p; s Switch a p; t Switch x q; "
                           "no Neg s; yes Exp s:1; too Neg t:1; m Merge no yes; n Merge t too; "
                           "b Tanh m; c Tanh n; d Exp x; r1 _Retval b; r2 _Retval c; r3 _Retval d");
    CHECK_STRING(groups_of(optimize(&s).flow, "a d no yes too"), "AABCC");
}

TEST(what_follows_whole_branches_is_one_cluster_again) {
    sketch s = draw(arena, "x _Arg; p _Arg; q _Arg; s Switch x p; t Switch x q; u Switch x q; "
                           "no Neg s; m Merge no s:1; n Merge t:1 t; half Merge s t:1; "
                           "got CollectiveBcastRecvV2 u; late Merge got u:1; "
                           "a Tanh m; e Exp x; f Opaque e; b Mul n f; c Mul half f; d Mul late f; "
                           "r1 _Retval a; r2 _Retval b; r3 _Retval c; r4 _Retval d");
    CHECK_STRING(groups_of(optimize(&s).flow, "a b c d"), "AABC");
}

TEST(loops_have_clusters_and_weights) {
    sketch s = draw(arena, "x _Arg; p _Arg; w ReadVariableOp p; a Tanh x; "
                           "ex Enter x; ea Enter a; ew Enter w; ep Enter p; "
                           "mx Merge ex nx; ma Merge ea na; mw Merge ew nw; go LoopCond ep; "
                           "sx Switch mx go; sa Switch ma go; sw Switch mw go; "
                           "body Mul sx:1 sw:1; more AddV2 body sa:1; other Neg sa:1; "
                           "nx NextIteration more; na NextIteration other; nw NextIteration sw:1; "
                           "out Exit sx; b Neg out; r _Retval b");
    tg_flow *flow = optimize(&s).flow;
    CHECK_STRING(groups_of(flow, "a body more other b"), "ABBBC");
    const char *inputs = inputs_of(flow, "body");
    CHECK_CONTAINS(inputs, "sw:1* ");
    CHECK_CONTAINS(inputs, "sx:1 ");
    CHECK_CONTAINS(inputs, "sa:1 ");
}

TEST(nothing_waits_for_a_collective_that_it_did_not_wait_for) {
    sketch s = draw(arena, "x _Arg; got CollectiveBcastRecvV2 x; a Tanh got; b Neg x; "
                           "sent CollectiveBcastSendV2 b; r1 _Retval a; r2 _Retval sent");
    CHECK_STRING(groups_of(optimize(&s).flow, "a b"), "AB");
}

TEST(devices_stay_apart) {
    sketch s = draw(arena, "x _Arg; a Tanh x");
    s.device = "/job:localhost/replica:0/task:0/device:CPU:1";
    add(&s, "b Neg a");
    s.device = "/job:localhost/replica:0/task:0/device:GPU:0";
    add(&s, "c Neg b");
    s.device = "/job:worker/replica:0/task:0/device:CPU:0";
    add(&s, "d Neg c");
    add(&s, "r _Retval d");
    CHECK_STRING(groups_of(optimize(&s).flow, "a b c d"), "AB--");
}

// With an "@" after each one that is in host memory.
static const char *sides_of(tg_arena *arena, const tg_cluster_ports *ports) {
    tg_text text = {0};
    TG_FOR_EACH (port, ports) {
        tg_text_format(arena, &text, "%s%s ", port->tensor, port->side == TG_SIDE_HOST ? "@" : "");
    }
    return tg_text_string(&text);
}

static tg_graph *build_side(tg_arena *arena, const tg_flow_group *group, tg_side side) {
    tg_cluster cluster = tg_cluster_parse(arena, group->encoded);
    CHECK(cluster.has_side[side]);
    tg_graph *graph = tg_graph_create(arena);
    tg_cluster_build(graph, &cluster, side);
    return graph;
}

TEST(a_device_takes_even_what_would_not_pay) {
    sketch s = draw(arena, "x _Arg; a Tanh x");
    add_on(&s, DEVICE, "b Neg a; r _Retval b");
    CHECK_STRING(groups_of(optimize_in(&s, TG_CLUSTER_AUTO).flow, "a b"), "-A");
}

TEST(the_host_gives_what_follows_from_its_integers_and_from_shapes) {
    sketch s = {.arena = arena};
    add_on(&s, DEVICE,
           "x _Arg; int _Arg; int_read ReadVariableOp x; a Tanh x; int_size Size a; "
           "int_next AddV2 int int_size; go Less int_next int; "
           "int_sum AddV2 int_read int; "
           "r1 _Retval a; r2 _Retval int_next; r3 _Retval go; r4 _Retval int_sum");
    outcome result = optimize(&s);
    CHECK_STRING(groups_of(result.flow, "a int_next go int_sum"), "AAAA");
    const tg_flow_group *group = find(result.flow, "a")->group;
    const char *inputs = sides_of(arena, &group->cluster.inputs);
    const char *outputs = sides_of(arena, &group->cluster.outputs);
    const char *const ports[] = {"x ",         "int@ ", "int_read ", "a ",
                                 "int_next@ ", "go@ ",  "int_sum "};
    for (int i = 0; i < TG_COUNT_OF(ports); i++) {
        CHECK_CONTAINS(i < 3 ? inputs : outputs, ports[i]);
    }
    CHECK_EQUAL(build_side(arena, group, TG_SIDE_HOST)->outputs.count, 2);
    CHECK_EQUAL(build_side(arena, group, TG_SIDE_DEVICE)->outputs.count, 2);

    tg_integers on_host =
        tg_attribute_integers(find(result.rewritten, group->name)->def, TG_HOST_OUTPUTS);
    CHECK(on_host.count == 2 && on_host.items[0] == 0 && on_host.items[1] == 1);
}

TEST(an_index_is_checked_where_it_is) {
    sketch s = {.arena = arena};
    add_on(&s, DEVICE,
           "x _Arg; int _Arg; int_read ReadVariableOp x; a Gather x int; "
           "b Gather x int_read; r1 _Retval a; r2 _Retval b");
    const tg_flow_group *group = find(optimize(&s).flow, "a")->group;
    for (tg_side side = 0; side < TG_SIDE_COUNT; side++) {
        const tg_graph *graph = build_side(arena, group, side);
        CHECK_EQUAL(graph->checks.count, 1);
        CHECK_STRING(graph->checks.items[0]->origin, side == TG_SIDE_HOST ? "a" : "b");
    }
}

TEST(a_weight_that_is_copied_to_its_cluster_is_none) {
    sketch s = draw(arena, "h _Arg; far ReadVariableOp h");
    add_on(&s, DEVICE, "g _Arg; near ReadVariableOp g; a Mul far near");
    add_on(&s, CPU, "b AddN a far near; r _Retval b");
    tg_flow *flow = optimize(&s).flow;
    CHECK_STRING(inputs_of(flow, "a"), "far near* ");
    CHECK_STRING(inputs_of(flow, "b"), "a far* near ");
}

TEST(a_shape_follows_its_tensor_to_the_device_but_does_not_bring_it) {
    sketch s = draw(arena, "x _Arg; y _Arg; size Shape x; other Shape y");
    add_on(&s, DEVICE, "a Reshape x size; b Reshape a other; r _Retval b");
    CHECK_STRING(groups_of(optimize(&s).flow, "size a b other"), "AAAB");
}

static tg_device *find_device_without_f64(const char *name) {
    static tg_device device = {.target.group.size = 64};
    return strcmp(name, DEVICE) == 0 ? &device : NULL;
}

TEST(a_dtype_that_the_device_lacks_costs_only_its_own_nodes) {
    sketch s = draw(arena, "x _Arg; double _Arg; double_a Tanh double");
    add_on(&s, DEVICE, "double_b Neg double_a; c Neg x; r1 _Retval double_b; r2 _Retval c");
    s.find_device = find_device_without_f64;
    CHECK_STRING(groups_of(optimize(&s).flow, "double_a double_b c"), "A-B");
}

TEST(a_saved_size_stays_on_the_host_unless_its_list_gets_out) {
    sketch s = {.arena = arena};
    add_on(&s, DEVICE,
           "int _Arg; empty EmptyTensorList int int; "
           "list TensorListPushBack empty int; same Identity list; "
           "int_pop TensorListPopBack same int; int_a Neg int_pop:1; r _Retval int_a");
    for (int gets_out = 0; gets_out < 2; gets_out++) {
        outcome result = optimize(&s);
        CHECK_EQUAL(tg_attribute_exists(find(result.rewritten, "list")->def, TG_HOST_INPUTS),
                    !gets_out);
        CHECK_EQUAL(tg_attribute_exists(find(result.rewritten, "int_pop")->def, TG_HOST_OUTPUTS),
                    !gets_out);
        add(&s, "out%d _Retval list", gets_out);
    }
}

static bool is_not_opaque(const tg_node_def *node) {
    return strcmp(node->op, "Opaque") != 0;
}

TEST(what_has_no_kernel_leaves_the_device) {
    sketch s = {.arena = arena};
    add_on(&s, DEVICE, "x _Arg; o Opaque x; a Tanh o; r _Retval a");
    tg_flow *flow = load(&s, &s.graph);
    CHECK(tg_flow_evict(flow, is_not_opaque));
    CHECK_STRING(find(flow, "o")->def->device, CPU);
    CHECK_STRING(find(flow, "a")->def->device, DEVICE);
    CHECK(!tg_flow_evict(flow, is_not_opaque));
}

TEST(sessions_keep_their_feeds_and_fetches) {
    sketch s = draw(arena, "x Placeholder; unused Neg x; fed Tanh unused; k Const; a Mul fed k; "
                           "b Neg a; c Exp b");
    const char *names[] = {"b", "c", "fed", "k"};
    s.fetched = (tg_strings){.items = names, .count = 2};
    s.preserved = (tg_strings){.items = names, .count = 4};
    outcome result = optimize(&s);
    CHECK_STRING(groups_of(result.flow, "unused fed a b c"), "--AAB");
    CHECK_STRING(inputs_of(result.flow, "a"), "fed k ");
    CHECK_STRING(find(result.rewritten, "b")->def->op, "Identity");
}

TEST(the_rest_is_copied_and_a_second_run_does_nothing) {
    sketch s = draw(arena, "x _Arg; big Const; a Mul x big; r _Retval a");
    tg_wire_put_string(arena, &s.graph, 99, "a field from the future");
    outcome result = optimize(&s);
    tg_bytes big = find(result.flow, "big")->def->encoded;
    CHECK(memmem(result.bytes.items, (size_t)result.bytes.count, big.data, big.size));
    CHECK(tg_bytes_are(tg_wire_find(arena, tg_bytes_of_text(&result.bytes), 99).bytes,
                       "a field from the future"));

    s.graph = result.bytes;
    add(&s, "b Neg x");
    add(&s, "r2 _Retval b");
    CHECK(!tg_flow_screen(load(&s, &s.graph)));
}

static bool waits_for(const tg_flow *flow, const char *name, const char *earlier) {
    const tg_flow_node *wanted = find(flow, earlier);
    tg_map visited = {0};
    tg_flow_nodes pending = {0};
    TG_PUSH(flow->arena, &pending, find(flow, name));
    while (pending.count > 0) {
        const tg_flow_node *node = pending.items[--pending.count];
        TG_FOR_EACH (input, &node->inputs) {
            if (tg_flow_visit(flow->arena, &visited, (*input)->node)) {
                TG_PUSH(flow->arena, &pending, (*input)->node);
            }
        }
    }
    return tg_flow_has_visited(&visited, wanted);
}

#define MOMENTUM                                                                                   \
    "m _Arg; w _Arg; rate _Arg; old ReadVariableOp m; a Neg old; um AssignAddVariableOp m a; "

TEST(a_read_after_an_update_is_forwarded) {
    sketch s = draw(arena, MOMENTUM "new ReadVariableOp m ^um; r1 ReadVariableOp w; "
                                    "r2 ReadVariableOp w; b AddN new r1 r2; "
                                    "uw AssignSubVariableOp w b; r _Retval rate ^uw");
    outcome result = optimize(&s);
    CHECK_STRING(groups_of(result.flow, "a um b uw"), "A-A-");
    CHECK_EQUAL(find(result.flow, "a")->group->cluster.inputs.count, 2);
    CHECK(!strchr(inputs_of(result.flow, "a"), '*'));
    CHECK_STRING(find(result.rewritten, "um")->def->op, "AssignAddVariableOp");
    CHECK(waits_for(result.rewritten, "uw", "um"));
}

TEST(a_read_after_what_may_change_its_variable_is_not) {
    const char *const between[] = {"Opaque m", "AssignVariableOp w a"};
    for (int i = 0; i < TG_COUNT_OF(between); i++) {
        sketch s = draw(arena, MOMENTUM "new ReadVariableOp m ^other; b Exp new; r _Retval b");
        add(&s, "other %s ^um", between[i]);
        outcome result = optimize(&s);
        CHECK_STRING(groups_of(result.flow, "a b"), "AB");
        CHECK(waits_for(result.rewritten, "new", "other"));
    }
}

TEST(the_old_value_is_read_between_other_effects_and_the_update) {
    sketch s = draw(arena, "m _Arg; o Opaque m; a Neg o; u AssignAddVariableOp m a; "
                           "new ReadVariableOp m ^u; b Exp new; r _Retval b");
    outcome result = optimize(&s);
    CHECK_STRING(groups_of(result.flow, "a b"), "AA");
    const tg_flow_node *old = find(result.flow, "b")->group->inputs.items[1]->node;
    CHECK_STRING(old->def->op, "ReadVariableOp");
    CHECK(waits_for(result.rewritten, old->def->name, "o"));
    CHECK(waits_for(result.rewritten, "u", old->def->name));
    CHECK(waits_for(result.rewritten, "r", "u"));
}

TEST(a_session_forwards_nothing) {
    sketch s = draw(arena, MOMENTUM "new ReadVariableOp m ^um; b Exp new");
    const char *name = "b";
    s.fetched = s.preserved = (tg_strings){.items = &name, .count = 1};
    CHECK_STRING(groups_of(optimize(&s).flow, "a b"), "AB");
}

TEST(an_accumulation_is_a_sum_again_unless_it_is_watched) {
    const char *sum = "x _Arg; o Opaque x; a Tanh x; b Exp x; v TemporaryVariable ^o; "
                      "z ZerosLike a; i Assign v z; p AssignAdd i a; q AssignAdd i b; "
                      "s DestroyTemporaryVariable i ^p ^q; c Neg s; r _Retval c";
    sketch s = draw(arena, sum);
    tg_flow *flow = optimize(&s).flow;
    CHECK_STRING(groups_of(flow, "a b s c"), "AAAA");
    CHECK_STRING(inputs_of(flow, "s"), "x ^o ");

    add(&s, "watcher Opaque p");
    CHECK_STRING(groups_of(optimize(&s).flow, "a b s c"), "AA-B");
}

TEST(each_cluster_takes_shapes_for_itself) {
    sketch s = draw(arena, "x _Arg; size Shape x; a Reshape x size; o Opaque a; b Reshape o size; "
                           "r _Retval b");
    CHECK_STRING(inputs_of(optimize(&s).flow, "b"), "x o ");
}

TEST(a_graph_that_is_not_placed_is_left) {
    sketch s = draw(arena, "x _Arg; a Tanh x");
    s.device = "";
    add(&s, "r _Retval a");
    CHECK(!tg_flow_screen(load(&s, &s.graph)));
}

static sketch draw_chain(tg_arena *arena, const char *start, int length, const char *every_tenth) {
    sketch s = draw(arena, start);
    for (int i = 1; i <= length; i++) {
        add(&s, "n%d %s n%d", i, i % 10 == 5 ? every_tenth : "Tanh", i - 1);
    }
    add(&s, "r _Retval n%d", length);
    return s;
}

TEST(auto_takes_what_pays) {
    sketch tiny = draw_chain(arena, "n0 _Arg", 3, "Tanh");
    CHECK_EQUAL(optimize_in(&tiny, TG_CLUSTER_AUTO).flow->groups.count, 0);
    sketch initializer = draw_chain(arena, "shape Const; n0 RandomUniform shape", 100, "Tanh");
    CHECK_EQUAL(optimize_in(&initializer, TG_CLUSTER_AUTO).flow->groups.count, 0);

    sketch s = draw_chain(arena, "x _Arg; n0 Identity x; r0 _Retval n0", 100, "Tanh");
    CHECK_STRING(groups_of(optimize_in(&s, TG_CLUSTER_AUTO).flow, "n0 n1 n100"), "-AA");
}

TEST(depth_is_no_limit) {
    sketch deep = draw_chain(arena, "n0 _Arg", 30000, "Tanh");
    CHECK_EQUAL(optimize(&deep).flow->groups.count, 1);
    sketch waiting = draw_chain(arena, "n0 _Arg", 10000, "CollectiveReduceV2");
    CHECK_EQUAL(optimize(&waiting).flow->groups.count, 1001);
}

TEST(many_updates_of_one_variable_are_one_cluster) {
    sketch s = draw(arena, "h _Arg; u0 NoOp");
    for (int i = 1; i <= 1000; i++) {
        add(&s, "old%d ReadVariableOp h ^u%d", i, i - 1);
        add(&s, "step%d Tanh old%d", i, i);
        add(&s, "u%d AssignAddVariableOp h step%d", i, i);
    }
    add(&s, "r _Retval step1000 ^u1000");
    outcome result = optimize(&s);
    CHECK_STRING(groups_of(result.flow, "step1 step64 step65 step1000"), "AAAA");
    CHECK(waits_for(result.rewritten, "u1000", "u1") && waits_for(result.rewritten, "u65", "u64"));
}

// Bit i is set if the node comes after the stateful node "n<i>".
static uint64_t find_ancestors(const tg_flow *flow, const char *name) {
    const tg_flow_node *start = find(flow, name);
    uint64_t ancestors = 0;
    tg_map visited = {0};
    tg_flow_nodes pending = {0};
    TG_PUSH(flow->arena, &pending, (tg_flow_node *)start);
    while (pending.count > 0) {
        const tg_flow_node *node = pending.items[--pending.count];
        if (strcmp(node->def->op, "Opaque") == 0) {
            ancestors |= (uint64_t)1 << strtol(node->def->name + 1, NULL, 10);
        }
        TG_FOR_EACH (input, &node->inputs) {
            if (tg_flow_visit(flow->arena, &visited, (*input)->node)) {
                TG_PUSH(flow->arena, &pending, (*input)->node);
            }
        }
    }
    return ancestors;
}

static sketch draw_random(tg_arena *arena, int count) {
    static const char *const ops[] = {"AddN", "AddN", "AddN", "Opaque", "Const", "QueueDequeueV2"};
    sketch s = draw(arena, "n0 _Arg; first Tanh n0; r _Retval first");
    for (int i = 1; i < count; i++) {
        const char *op = ops[test_random_between(0, TG_COUNT_OF(ops) - 1)];
        int a = (int)test_random_between(0, i - 1);
        int b = (int)test_random_between(0, i - 1);
        s.device = test_random_between(0, 7) ? CPU : "/job:localhost/replica:0/task:0/device:CPU:1";
        add(&s, "wait%d NoOp ^n%d", i, b);
        switch (strcmp(op, "Const") == 0 ? 0 : test_random_between(1, 4)) {
        case 0:
            add(&s, "n%d Const ^n%d", i, a);
            break;
        case 1:
            add(&s, "n%d %s n%d ^wait%d", i, op, a, i);
            break;
        case 2:
            add(&s, "n%d Identity n%d ^n%d", i, a, b);
            break;
        default:
            add(&s, "n%d %s n%d n%d", i, op, a, b);
        }
        if (test_random_between(0, 3) == 0) {
            add(&s, "r%d _Retval n%d", i, i);
        }
    }
    return s;
}

TEST(random_graphs_keep_their_order_and_get_no_cycle) {
    for (int round = 0; round < (test_is_full() ? 2000 : 200); round++) {
        test_note("round %d", round);
        sketch s = draw_random(arena, 40);
        outcome result = optimize_in(&s, round % 2 ? TG_CLUSTER_ALL : TG_CLUSTER_AUTO);
        TG_FOR_EACH (node, &result.flow->nodes) {
            const char *name = (*node)->def->name;
            if (!(*node)->group) {
                uint64_t before = find_ancestors(result.flow, name);
                CHECK_EQUAL(find_ancestors(result.rewritten, name) & before, before);
            }
        }
        TG_FOR_EACH (group, &result.flow->groups) {
            tg_cluster cluster = tg_cluster_parse(arena, (*group)->encoded);
            tg_graph *graph = tg_graph_create(arena);
            tg_cluster_build(graph, &cluster, TG_SIDE_HOST);
            CHECK_EQUAL(graph->outputs.count, (*group)->cluster.outputs.count);
        }
    }
}

// Node "n<i>" is a value or an update.
static sketch draw_random_updates(tg_arena *arena, int count) {
    static const char *const updates[] = {"AssignVariableOp", "AssignAddVariableOp"};
    sketch s = draw(arena, "h0 _Arg; h1 _Arg; x _Arg; n0 Tanh x; r _Retval n0");
    tg_integers values = {0};
    TG_PUSH(arena, &values, 0);
    for (int i = 1; i < count; i++) {
        int value = (int)values.items[test_random_between(0, values.count - 1)];
        int earlier = (int)test_random_between(i < 3 ? 0 : i - 3, i - 1);
        int handle = test_random_between(0, 3) == 0;
        int kind = (int)test_random_between(0, 7);
        if (kind < 2) {
            add(&s, "n%d %s h%d n%d ^n%d", i, updates[kind], handle, value, earlier);
        } else if (kind < 4) {
            add(&s, "n%d ReadVariableOp h%d ^n%d", i, handle, earlier);
        } else {
            add(&s, "n%d %s n%d ^n%d", i, kind == 4 ? "Opaque" : "Neg", value, earlier);
        }
        if (kind >= 2) {
            TG_PUSH(arena, &values, i);
        }
        TG_PUSH(arena, &s.preserved, kind <= 4 ? tg_arena_format(arena, "n%d", i) : "r");
    }
    return s;
}

TEST(random_effects_keep_their_order) {
    for (int round = 0; round < (test_is_full() ? 2000 : 200); round++) {
        test_note("round %d", round);
        sketch s = draw_random_updates(arena, 20);
        const tg_flow *before = load(&s, &s.graph);
        const tg_flow *after = optimize(&s).rewritten;
        TG_FOR_EACH (name, &s.preserved) {
            TG_FOR_EACH (earlier, &s.preserved) {
                bool are_reads = find(before, *name)->role == TG_ROLE_READ &&
                                 find(before, *earlier)->role == TG_ROLE_READ;
                CHECK(are_reads || !waits_for(before, *name, *earlier) ||
                      waits_for(after, *name, *earlier));
            }
        }
    }
}
