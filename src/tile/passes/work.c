// Estimates of how long ops take.
#include "tile/passes.h"
#include "tile/passes/list.h"

// For a loop whose bounds only a run can tell.
enum {
    USUAL_TRIPS = 16
};

double tg_op_work(const tg_op *op) {
    if (op->code == TG_OP_DOT) {
        const tg_shape *a = &op->operands.items[0]->shape;
        return (double)tg_shape_elements(&op->results.items[0]->shape) *
               (double)a->extents[a->rank - 1];
    }
    if (op->code == TG_OP_MATH) {
        return (double)tg_shape_elements(&op->results.items[0]->shape) *
               tg_math_describe(op->attributes.math)->cost;
    }
    if (op->code == TG_OP_REDUCE) {
        return (double)tg_shape_elements(&op->operands.items[0]->shape);
    }
    return tg_op_is_access(op) ? (double)tg_shape_elements(&tg_op_accessed(op)->shape) : 0;
}

static double count_trips(const tg_op *op) {
    if (op->code != TG_OP_FOR) {
        return op->code == TG_OP_WHILE ? USUAL_TRIPS : 1;
    }
    tg_scalar bounds[3];
    for (int i = 0; i < TG_COUNT_OF(bounds); i++) {
        if (!tg_value_is_constant(op->operands.items[i], &bounds[i])) {
            return USUAL_TRIPS;
        }
    }
    double length = (double)bounds[1].integer - (double)bounds[0].integer;
    return length > 0 && bounds[2].integer > 0 ? length / (double)bounds[2].integer : 0;
}

static double work_of_region(const tg_region *region) {
    double work = 0;
    TG_FOR_EACH (op, &region->ops) {
        work += tg_op_work(*op);
        for (int i = 0; i < (*op)->region_count; i++) {
            work += count_trips(*op) * work_of_region(&(*op)->regions[i]);
        }
    }
    return work;
}

double tg_tile_work(const tg_kernel *kernel) {
    return work_of_region(&kernel->body);
}
