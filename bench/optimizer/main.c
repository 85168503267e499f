// How the time to optimize a graph grows with its nodes: `make bench-optimizer`.
//
// It times all that the plugin does between reading a GraphDef and writing the new one, with the
// kernels' code at hand. TensorFlow's own passes and its inference of shapes are not in it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "graph/executable.h"
#include "tensorflow/optimizer/passes.h"

#define CPU "/job:localhost/replica:0/task:0/device:CPU:0"

enum {
    SMALL = 5000,
    LARGE = 50000,
    WIDTH = 16,
    ROUNDS = 7,
};

// Graphs. Nodes are known by their numbers, and node 0 is the input.

typedef struct sketch {
    tg_arena *arena;
    tg_text graph;
    int count;
    int awaited; // If above 0, the next node has a control edge from this one.
    int update;  // The last.
} sketch;

static const char *name_of(const sketch *s, int node) {
    return tg_arena_format(s->arena, "n%d", node);
}

// An operand below 0 is absent.
static int add(sketch *s, const char *op, int a, int b) {
    tg_text node = tg_node_def_start(s->arena, name_of(s, s->count), op, CPU);
    for (int i = 0, operands[] = {a, b}; i < 2 && operands[i] >= 0; i++) {
        tg_node_def_put_input(s->arena, &node, (tg_input_def){name_of(s, operands[i]), 0});
    }
    if (s->awaited > 0) {
        tg_node_def_put_input(s->arena, &node,
                              (tg_input_def){name_of(s, s->awaited), TG_CONTROL_PORT});
        s->awaited = 0;
    }
    tg_wire_put_bytes(s->arena, &s->graph, TG_GRAPH_DEF_NODE, tg_bytes_of_text(&node));
    return s->count++;
}

static int add_variable(sketch *s) {
    return add(s, "_Arg", -1, -1);
}

static int add_dense(sketch *s, int x, int kernel) {
    int product = add(s, "MatMul", x, add(s, "ReadVariableOp", kernel, -1));
    int biased = add(s, "AddV2", product, add(s, "ReadVariableOp", add_variable(s), -1));
    return add(s, "Tanh", biased, -1);
}

// Each of these gives a graph's next value from its last.

static int add_residual(sketch *s, int y) {
    return add(s, "AddV2", y, add_dense(s, y, add_variable(s)));
}

static int add_branch(sketch *s, int y) {
    return add(s, "MatMul", y, add_dense(s, 0, add_variable(s)));
}

static int add_elementwise(sketch *s, int y) {
    return add(s, "Abs", add(s, "Sub", 0, y), -1);
}

static int add_cluster(sketch *s, int y) {
    return add(s, "Dawsn", add_residual(s, add_residual(s, y)), -1);
}

static int add_momentum(sketch *s, int y) {
    int kernel = add_variable(s);
    int momentum = add_variable(s);
    y = add_dense(s, y, kernel);
    s->awaited = add(s, "AssignAddVariableOp", momentum, y);
    int step = add(s, "Neg", add(s, "ReadVariableOp", momentum, -1), -1);
    add(s, "AssignAddVariableOp", kernel, step);
    return y;
}

// Node 0 serves as the variable too.
static int add_unrolled_step(sketch *s, int y) {
    s->awaited = s->update;
    y = add(s, "MatMul", y, add(s, "ReadVariableOp", 0, -1));
    s->update = add(s, "AssignAddVariableOp", 0, add(s, "Tanh", y, -1));
    return y;
}

static const struct {
    const char *name;
    int (*extend)(sketch *s, int y);
} forms[] = {
    {"Residual layers", add_residual},
    {"Branches from one input", add_branch},
    {"One elementwise chain", add_elementwise},
    {"A cluster for every two layers", add_cluster},
    {"Layers with momentum updates", add_momentum},
    {"Unrolled updates of one variable", add_unrolled_step},
};

// The optimizer.

typedef struct job {
    tg_arena arena;
    int (*extend)(sketch *s, int y);
    int nodes;
    double seconds;
} job;

static double read_cpu_seconds(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

static void build_cluster(tg_graph *graph, void *cluster) {
    tg_cluster_build(graph, cluster, TG_SIDE_HOST);
}

static void compile(const tg_flow *flow) {
    int count = flow->groups.count;
    void **clusters = TG_NEW(flow->arena, void *, count);
    for (int i = 0; i < count; i++) {
        clusters[i] = &flow->groups.items[i]->cluster;
    }
    tg_executable **executables = TG_NEW(flow->arena, tg_executable *, count);
    tg_arena_check(flow->arena,
                   tg_executable_create_all(NULL, count, build_cluster, clusters, executables));
    for (int i = 0; i < count; i++) {
        tg_executable_destroy(executables[i]);
    }
}

static void optimize(tg_arena *arena, tg_bytes graph, const tg_strings *kept) {
    tg_flow *flow = tg_flow_create(arena, graph, kept, &(tg_strings){kept->items, .count = 1});
    tg_flow_screen(flow);
    TG_FOR_EACH (node, &flow->nodes) {
        TG_FOR_EACH (output, &(*node)->outputs) {
            (*output)->has_dtype = true;
            (*output)->dtype = TG_F32;
            (*output)->shape = (tg_shape_def){2, {WIDTH, WIDTH}};
        }
    }
    tg_flow_cluster(flow, TG_CLUSTER_ALL);
    if (flow->groups.count == 0) {
        tg_arena_fail(arena, TG_INTERNAL, "nothing was clustered");
    }
    compile(flow);
    tg_flow_rewrite(flow);
}

// The result, and then the updates.
static tg_strings list_kept(tg_arena *arena, tg_bytes graph) {
    tg_graph_def def = tg_graph_def_parse(arena, graph);
    tg_strings kept = {0};
    for (int i = def.nodes.count - 1; i >= 0; i--) {
        tg_role role = tg_role_of(def.nodes.items[i].op);
        if (role == TG_ROLE_RESULT || role == TG_ROLE_UPDATE) {
            TG_PUSH(arena, &kept, def.nodes.items[i].name);
        }
    }
    return kept;
}

static void run_job(void *context) {
    job *work = context;
    sketch s = {.arena = &work->arena};
    int y = add_dense(&s, add_variable(&s), 0);
    while (s.count < work->nodes) {
        y = work->extend(&s, y);
    }
    add(&s, "_Retval", y, -1);
    tg_strings kept = list_kept(s.arena, tg_bytes_of_text(&s.graph));
    double start = read_cpu_seconds();
    optimize(s.arena, tg_bytes_of_text(&s.graph), &kept);
    work->seconds = read_cpu_seconds() - start;
}

// The mean of as many runs as have LARGE nodes in all, so that each size meets as much of the
// host's noise.
static double measure(int form, int nodes) {
    int runs = LARGE / nodes;
    double seconds = 0;
    for (int run = 0; run < runs; run++) {
        job work = {.extend = forms[form].extend, .nodes = nodes};
        tg_status status = tg_arena_run(&work.arena, run_job, &work);
        tg_arena_release(&work.arena);
        if (status) {
            fprintf(stderr, "%s: %s\n", forms[form].name, tg_status_message(status));
            exit(EXIT_FAILURE);
        }
        seconds += work.seconds;
    }
    return seconds / runs;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double values[ROUNDS]) {
    qsort(values, ROUNDS, sizeof *values, compare);
    return values[ROUNDS / 2];
}

// The sizes take turns. The first round also compiles, and the median leaves it out.
static void report(int form) {
    double small[ROUNDS];
    double large[ROUNDS];
    double ratios[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        small[round] = measure(form, SMALL);
        large[round] = measure(form, LARGE);
        ratios[round] = large[round] / small[round];
    }
    printf("| %s | %.3f s | %.3f s | %.1f |\n", forms[form].name, median(small), median(large),
           median(ratios));
    fflush(stdout);
}

// An argument chooses the graphs whose names hold it.
int main(int count, char **arguments) {
    printf("| Graph | %d nodes | %d nodes | Ratio |\n|---|---|---|---|\n", SMALL, LARGE);
    for (int form = 0; form < TG_COUNT_OF(forms); form++) {
        if (count < 2 || strstr(forms[form].name, arguments[1])) {
            report(form);
        }
    }
    return EXIT_SUCCESS;
}
