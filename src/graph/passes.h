// The rewrites that prepare a graph for fusion, in the order that they run.
#ifndef TG_GRAPH_PASSES_H
#define TG_GRAPH_PASSES_H

#include "device/target.h"
#include "graph/graph.h"

// Computes channels-first images with their channels last, so that their transposes cancel.
void tg_pass_choose_layouts(tg_graph *graph);

// Does elementwise ops before broadcasts, and sums over the batches of a product inside it.
void tg_pass_simplify(tg_graph *graph);

// Marks each product of a softmax of a product as attention.
void tg_pass_find_attention(tg_graph *graph);

// Moves scales by weights, such as batch norm's, into the weights of the product before them.
void tg_pass_fold_scales(tg_graph *graph);

// Gives convolutions of 3 by 3 taps, and their gradients, fewer products where that pays.
void tg_pass_use_winograd(tg_graph *graph, const tg_target *target);

// Spells out the other softmaxes, gives each dot the operand layout that its kernel reads, and puts
// a copy wherever a value must be in one particular place.
void tg_pass_lower(tg_graph *graph, const tg_target *target);

#endif
