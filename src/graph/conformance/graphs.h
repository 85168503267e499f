// Graphs that reach every family of kernels, each with the sizes that it runs at.
#ifndef TG_GRAPH_CONFORMANCE_GRAPHS_H
#define TG_GRAPH_CONFORMANCE_GRAPHS_H

#include "graph/build.h"
#include "graph/conformance/arrays.h"
#include "graph/conformance/cases.h"

// These stand for extents in the shape of an input.
enum {
    TG_UNKNOWN_A = TG_DYNAMIC - 1,
    TG_UNKNOWN_B = TG_DYNAMIC - 2,
    TG_UNKNOWN_C = TG_DYNAMIC - 3,
};

typedef struct tg_unknowns {
    int64_t at[3]; // A, B and C.
} tg_unknowns;

typedef struct tg_sample_input {
    tg_dtype dtype;
    tg_shape shape;
    tg_distribution from;
    bool is_weight;
} tg_sample_input;

// A row's graph, while it is built for one case.
typedef struct tg_sample {
    const tg_conformance_case *item;
    tg_graph *graph;
    bool is_reference; // Then it is for the reference evaluator.
    TG_LIST(tg_sample_input) inputs;
} tg_sample;

tg_node *tg_sample_add(tg_sample *sample, tg_sample_input input);

// Of the case's dtype, from -1 to 1.
tg_node *tg_sample_reals(tg_sample *sample, tg_shape shape);
tg_node *tg_sample_wholes(tg_sample *sample, tg_dtype dtype, tg_shape shape, double lowest,
                          double highest);

typedef struct tg_graph_row {
    const char *name;
    tg_node *(*build)(tg_sample *sample); // Gives the last output.
    tg_family family;                     // It must be among the graph's.
    uint32_t variants;
    // At least TG_QUICK_SIZES. A graph that knows its extents has those of the first.
    int size_count;
    const tg_unknowns *sizes;
} tg_graph_row;

// For the last two fields. A row has ragged sizes first, then empty ones, then some on both sides
// of the powers of two that tiles and groups have.
// clang-format off
#define AT(...) {{__VA_ARGS__}}
// clang-format on
#define SIZES(...) TG_COUNT_OF(((tg_unknowns[]){__VA_ARGS__})), ((const tg_unknowns[]){__VA_ARGS__})

// Each ends with a row that has no name.
extern const tg_graph_row tg_graph_rows[];
extern const tg_graph_row tg_outline_rows[];

#endif
