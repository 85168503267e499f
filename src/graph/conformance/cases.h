// The parts of the suite, each of which makes cases of the rows of a table.
#ifndef TG_GRAPH_CONFORMANCE_CASES_H
#define TG_GRAPH_CONFORMANCE_CASES_H

#include "graph/conformance/attempt.h"
#include "kernels/formula.h"

// A row has a case for each of a set of variants: the dtypes, and two more.
enum {
    TG_IN_BOOL = 1 << TG_BOOL,
    TG_IN_I8 = 1 << TG_I8,
    TG_IN_I32 = 1 << TG_I32,
    TG_IN_I64 = 1 << TG_I64,
    TG_IN_F16 = 1 << TG_F16,
    TG_IN_BF16 = 1 << TG_BF16,
    TG_IN_F32 = 1 << TG_F32,
    TG_IN_F64 = 1 << TG_F64,
    TG_IN_TF32 = 1 << TG_DTYPE_COUNT,  // f32, on matrix instructions.
    TG_IN_KNOWN = 2 << TG_DTYPE_COUNT, // f32, in a graph that knows its extents.

    TG_IN_HALVES = TG_IN_F16 | TG_IN_BF16,
    TG_IN_FLOATS = TG_IN_HALVES | TG_IN_F32 | TG_IN_F64,
    TG_IN_EVERY_DTYPE = TG_IN_TF32 - 1,
    TG_IN_EVERY_WIDTH = TG_IN_I8 | TG_IN_F16 | TG_IN_F32 | TG_IN_I64,
};

enum {
    TG_QUICK_SIZES = 2 // A quick run takes only so many of a case's sizes.
};

typedef struct tg_listing {
    tg_arena *arena;
    const tg_target *target;
    tg_conformance_cases cases;
} tg_listing;

// Adds a copy of `model` for each variant, or one with no dtype in its name if there are none.
void tg_listing_add(tg_listing *listing, tg_conformance_case model, uint32_t variants);

typedef struct tg_conformance_part {
    void (*list)(tg_listing *listing);
    void (*run)(tg_attempt *attempt);
    // May be NULL.
    tg_conformance_kernel_list (*kernels)(tg_arena *arena, const tg_conformance_case *item);
} tg_conformance_part;

extern const tg_conformance_part tg_conformance_memory;
extern const tg_conformance_part tg_conformance_streams;
extern const tg_conformance_part tg_conformance_elementwise;
extern const tg_conformance_part tg_conformance_tiles;
extern const tg_conformance_part tg_conformance_graphs;

// The row of a part that tests the driver's contract.
typedef struct tg_contract_row {
    const char *name;
    void (*run)(tg_attempt *attempt);
    const char *claim;
    bool is_long; // Too much for a quick run.
} tg_contract_row;

void tg_listing_add_contract(tg_listing *listing, const tg_conformance_part *part,
                             const tg_contract_row *rows, int count);
void tg_conformance_run_contract(tg_attempt *attempt);

bool tg_conformance_uses_family(const tg_target *target, tg_family family);

#endif
