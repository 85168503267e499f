// Bitcasts and random words.
#include "graph/build/node.h"
#include "graph/build_bits.h"
#include "kernels/formula.h"

static tg_node *reinterpret(tg_graph *graph, tg_node *x, tg_dtype dtype) {
    // Casts between integers wrap, and can be read as sizes.
    if (x->dtype == dtype ||
        (tg_dtype_is(x->dtype, TG_KIND_INTEGER) && tg_dtype_is(dtype, TG_KIND_INTEGER))) {
        return tg_build_cast(graph, x, dtype);
    }
    return tg_build_node(graph, &(tg_node){.kind = TG_NODE_BITCAST,
                                           .dtype = dtype,
                                           .shape = tg_build_shape(graph, x),
                                           .operand_count = 1,
                                           .operands = &x});
}

static tg_dtype unsigned_like(tg_dtype dtype) {
    static const tg_dtype by_bytes[] = {[1] = TG_U8, [2] = TG_U16, [4] = TG_U32, [8] = TG_U64};
    return by_bytes[tg_dtype_bytes(dtype)];
}

// Shifts each of the narrow parts of a wide integer by its place in it, the lowest first.
static tg_node *shift_parts(tg_graph *graph, tg_math math, tg_node *x, tg_dtype narrow) {
    tg_size parts =
        tg_size_constant(graph->sizes, tg_dtype_bytes(x->dtype) / tg_dtype_bytes(narrow));
    tg_node *places = tg_build_cast(graph, tg_build_iota(graph, 1, 0, parts), x->dtype);
    places = tg_build_with_number(graph, TG_MUL, places, 8 * tg_dtype_bytes(narrow));
    return tg_build_binary(graph, math, x, places);
}

static tg_node *join_parts(tg_graph *graph, tg_node *x, tg_dtype wide) {
    int last = x->shape.rank - 1;
    if (last < 0) {
        tg_arena_fail(graph->arena, TG_INVALID_ARGUMENT, "a scalar cannot become a wider dtype");
    }
    tg_size parts = tg_size_constant(graph->sizes, tg_dtype_bytes(wide) / tg_dtype_bytes(x->dtype));
    tg_build_require_equal(graph, x->shape.at[last], parts,
                           "a bitcast's last axis is of size {}, but must be of {}");
    tg_node *shifted = shift_parts(graph, TG_SHL, tg_build_cast(graph, x, wide), x->dtype);
    return tg_build_reduce(graph, TG_OR, shifted, 1U << last, false);
}

tg_node *tg_build_bitcast(tg_graph *graph, tg_node *x, tg_dtype dtype) {
    if (x->dtype == TG_BOOL || dtype == TG_BOOL) {
        tg_arena_fail(graph->arena, TG_UNIMPLEMENTED, "a bitcast of bools");
    }
    tg_dtype from = unsigned_like(x->dtype);
    tg_dtype to = unsigned_like(dtype);
    if (tg_dtype_bytes(to) > tg_dtype_bytes(from)) {
        x = join_parts(graph, reinterpret(graph, x, from), to);
    } else if (to != from) {
        x = tg_build_insert_axis(graph, reinterpret(graph, x, from), x->shape.rank);
        x = tg_build_cast(graph, shift_parts(graph, TG_SHR, x, to), to);
    }
    return reinterpret(graph, x, dtype);
}

tg_node *tg_build_random_words(tg_graph *graph, tg_node *key, tg_node *counter_low,
                               tg_node *counter_high, tg_size count) {
    tg_node node = {.kind = TG_NODE_PHILOX,
                    .dtype = TG_U32,
                    .operand_count = 3,
                    .operands = (tg_node *[]){key, counter_low, counter_high}};
    tg_size blocks = tg_size_ceil_div(count, tg_size_constant(graph->sizes, TG_PHILOX_WORDS));
    tg_build_append_extent(graph, &node.shape, tg_size_times(blocks, TG_PHILOX_WORDS));
    return tg_build_slice(graph, tg_build_node(graph, &node), 0, tg_size_constant(graph->sizes, 0),
                          count, 1);
}
