// Orders a grid by boxes. Each ring of the last dimension tours one box, and all boxes are toured
// alike. Their corners then form a coarser grid, which the dimension before divides in the same
// way.
#ifndef TG_MESH_TILING_H
#define TG_MESH_TILING_H

#include "mesh/mesh.h"

void tg_tiling_order(tg_arena *arena, tg_mesh *mesh);

#endif
