// A graph as text, for people to read.
#ifndef TG_GRAPH_DUMP_H
#define TG_GRAPH_DUMP_H

#include "graph/graph.h"

// Writes the nodes that the outputs and checks need, as trace/dump.h does.
void tg_graph_dump(const tg_graph *graph, int number, const char *ending);

#endif
