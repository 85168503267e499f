// Makes loops plain enough to reason about. A `while` that counts up to a bound becomes a `for`,
// and a value that stays as it is, or counts along with the index, is no longer carried.
#include "tile/passes/formula.h"
#include "tile/passes/list.h"
#include "tile/passes/rewrite.h"

// A loop over an index by steps of one. Bounds and initial values are the new kernel's.
typedef struct counted_loop {
    tg_value *lower;
    tg_value *upper;
    int count;
    tg_value *const *initial;
    const tg_region *body;
} counted_loop;

static const tg_value *carried(const tg_region *body, int i) {
    return body->parameters.items[body->parameters.count - body->yields.count + i];
}

static bool stays(const tg_region *body, int i) {
    return body->yields.items[i] == carried(body, i);
}

// Whether each trip adds a constant to an integer scalar.
static bool counts(const tg_region *body, int i, tg_scalar *out_increment) {
    const tg_value *x = carried(body, i);
    const tg_op *next = body->yields.items[i]->op;
    if (x->shape.rank > 0 || !tg_dtype_is(x->dtype, TG_KIND_INTEGER) || next->code != TG_OP_MATH ||
        next->attributes.math != TG_ADD) {
        return false;
    }
    tg_value *const *terms = next->operands.items;
    return (terms[0] == x && tg_value_is_constant(terms[1], out_increment)) ||
           (terms[1] == x && tg_value_is_constant(terms[0], out_increment));
}

// Carried value `i` when the index is `index`, or NULL if only the loop can tell.
static tg_value *value_at(tg_builder *b, const counted_loop *loop, int i, tg_value *index) {
    tg_value *initial = loop->initial[i];
    tg_scalar increment;
    if (!counts(loop->body, i, &increment)) {
        return stays(loop->body, i) ? initial : NULL;
    }
    tg_value *gain =
        multiply(b, subtract(b, index, loop->lower), tg_tile_index(b, increment.integer));
    return tg_tile_cast(b, add(b, tg_tile_cast(b, initial, TG_I64), gain), initial->dtype);
}

static void build_for(tg_rewriter *rewriter, const tg_op *op, const counted_loop *loop) {
    tg_builder *b = rewriter->builder;
    tg_value *end = tg_tile_binary(b, TG_MAX, loop->lower, loop->upper);
    tg_value **results = TG_NEW(b->arena, tg_value *, loop->count);
    TG_LIST(int) kept = {0};
    tg_value **values = TG_NEW(b->arena, tg_value *, loop->count);
    for (int i = 0; i < loop->count; i++) {
        results[i] = value_at(b, loop, i, end);
        if (!results[i]) {
            values[kept.count] = loop->initial[i];
            TG_PUSH(b->arena, &kept, i);
        }
    }

    tg_op *built =
        tg_tile_begin_for(b, loop->lower, loop->upper, tg_tile_index(b, 1), values, kept.count);
    tg_value **arguments = TG_NEW(b->arena, tg_value *, 1 + loop->count);
    arguments[0] = tg_tile_loop_index(built);
    for (int i = 0, next = 0; i < loop->count; i++) {
        arguments[1 + i] =
            results[i] ? value_at(b, loop, i, arguments[0]) : tg_tile_loop_carried(built, next++);
    }
    tg_value **yields =
        tg_rewrite_region(rewriter, loop->body, arguments + (op->code == TG_OP_WHILE));
    for (int i = 0; i < kept.count; i++) {
        values[i] = yields[kept.items[i]];
    }

    tg_value **last = tg_tile_end(b, built, values, kept.count);
    for (int i = 0; i < kept.count; i++) {
        results[kept.items[i]] = last[i];
    }
    tg_rewrite_replace(rewriter, op, results);
}

// Which of a while's values the first region takes as `x`, or -1.
static int find_parameter(const tg_op *loop, const tg_value *x) {
    for (int i = 0; i < loop->operands.count; i++) {
        if (loop->regions[0].parameters.items[i] == x) {
            return i;
        }
    }
    return -1;
}

// The new kernel's value for an operand of the test, if it is the same on every trip.
static tg_value *find_bound(tg_rewriter *rewriter, const tg_op *loop, const tg_value *x) {
    tg_scalar constant;
    int i = find_parameter(loop, x);
    if (i >= 0) {
        return stays(&loop->regions[1], i) ? loop->operands.items[i] : NULL;
    }
    // Nothing inside the loop has been rewritten yet.
    return tg_value_is_constant(x, &constant)
               ? tg_tile_constant(rewriter->builder, x->dtype, constant)
               : rewriter->replacements[x->id];
}

static bool recognise_while(tg_rewriter *rewriter, const tg_op *op, counted_loop *out_loop) {
    const tg_op *test = op->regions[0].yields.items[0]->op;
    if (test->code != TG_OP_MATH || test->attributes.math != TG_LT ||
        tg_region_has_effect(&op->regions[0])) {
        return false;
    }
    int counter = find_parameter(op, test->operands.items[0]);
    tg_value *bound = find_bound(rewriter, op, test->operands.items[1]);
    tg_scalar increment;
    if (counter < 0 || !bound || bound->dtype == TG_U64 ||
        !counts(&op->regions[1], counter, &increment) || increment.integer != 1) {
        return false;
    }
    tg_builder *b = rewriter->builder;
    tg_value *lower = tg_tile_cast(b, op->operands.items[counter], TG_I64);
    *out_loop = (counted_loop){lower, tg_tile_cast(b, bound, TG_I64), op->operands.count,
                               op->operands.items, &op->regions[1]};
    return true;
}

static bool recognise_for(const tg_op *op, counted_loop *out_loop) {
    tg_value *const *operands = op->operands.items;
    tg_scalar step;
    *out_loop =
        (counted_loop){operands[0], operands[1], op->results.count, operands + 3, op->regions};
    return tg_value_is_constant(operands[2], &step) && step.integer == 1;
}

static void simplify(tg_rewriter *rewriter, const tg_op *op) {
    counted_loop loop;
    if ((op->code == TG_OP_FOR && recognise_for(op, &loop)) ||
        (op->code == TG_OP_WHILE && recognise_while(rewriter, op, &loop))) {
        build_for(rewriter, op, &loop);
    } else {
        tg_rewrite_keep(rewriter, op);
    }
}

tg_kernel *tg_tile_count_loops(tg_arena *arena, const tg_kernel *kernel) {
    return tg_tile_rewrite(arena, kernel, simplify, NULL);
}
