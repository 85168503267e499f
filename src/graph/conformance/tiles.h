// Kernels in the text form of tile IR, which run on a device and in the interpreter.
//
// Each works on n rows, a block of them in each program. A row of the table has only the body. It
// may use its buffers by name, and these:
//     %n, %program, %first (its first row), %last (the last argument)
//     %0, %1, %2 (indices), %zero (of the case's dtype)
// In the body and in a buffer's dtype, "$" is the case's dtype, and "#" that of its sums.
#ifndef TG_GRAPH_CONFORMANCE_TILES_H
#define TG_GRAPH_CONFORMANCE_TILES_H

#include "graph/conformance/arrays.h"
#include "graph/conformance/cases.h"

typedef struct tg_tile_operand {
    const char *name; // NULL ends a list.
    const char *dtype;
    bool is_written;
    int64_t rows;         // 0 for n.
    int64_t columns;      // 0 if it has only one axis.
    tg_distribution from; // Also of one that is written.
    int error_bound;      // In units in the last place.
} tg_tile_operand;

typedef struct tg_tile_row {
    const char *name;
    const char *kind;
    const char *claim;
    uint32_t variants;
    int block;
    const tg_tile_operand *operands;
    const char *body;
    bool is_ordered;
    bool is_elementwise; // A failure then shows the elements that were read.
    bool has_atomics;
    int more_arguments;
    int64_t most_rows; // If not 0, one more size.
} tg_tile_row;

void tg_listing_add_tile_row(tg_listing *listing, const tg_conformance_part *part,
                             const tg_tile_row *row);

tg_conformance_kernel_list tg_tile_row_kernels(tg_arena *arena, const tg_conformance_case *item);
void tg_tile_row_run(tg_attempt *attempt);

#endif
