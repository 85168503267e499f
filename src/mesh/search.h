// Finds rings by trial, within a fixed number of steps, so every machine finds the same ones.
#ifndef TG_MESH_SEARCH_H
#define TG_MESH_SEARCH_H

#include "mesh/mesh.h"

void tg_search_graph(tg_arena *arena, tg_mesh *mesh);

// Replaces the cores of a small mesh if it finds last rings whose worst step is shorter.
void tg_search_improve(tg_arena *arena, tg_mesh *mesh);

#endif
