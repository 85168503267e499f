// Gives tiles memory, and computes values into it. One that is cheap along another axis than the
// memory's lanes is transposed on the way, a square of vectors at a time, in registers.
#include "base/integer.h"
#include "device/cpu/entry.h"
#include "emit/cpu/emitter.h"

static tg_memory *allocate(tg_emitter *emitter, tg_dtype dtype, const tg_shape *shape,
                           bool is_padded, int last) {
    tg_code_writer *code = emitter->code;
    tg_shape padded = *shape;
    int axis = is_padded ? tg_storage_lane_axis(shape) : TG_NO_AXIS;
    if (axis != TG_NO_AXIS) {
        padded.extents[axis] = tg_round_up(shape->extents[axis], emitter->lanes);
    }
    tg_memory *memory = tg_emit_dense(emitter, dtype, &padded);
    memory->padded_axis = axis;
    // A whole vector may be read from any element.
    int64_t elements = tg_shape_elements(&padded) + emitter->lanes;
    int64_t bytes = tg_round_up(elements * tg_dtype_bytes(dtype), TG_CPU_WORKSPACE_ALIGNMENT);
    int64_t offset = tg_workspace_place(emitter->arena, &emitter->workspace, bytes,
                                        emitter->position, (int)tg_max(last, emitter->position));
    const char *type = tg_cpu_pointer_type(dtype);
    memory->pointer =
        tg_code_define(code, type, "(@)(workspace + $)", type, tg_code_integer(code, offset));
    return memory;
}

tg_memory *tg_cpu_allocate(tg_emitter *emitter, const tg_value *value, bool is_padded) {
    return allocate(emitter, value->dtype, &value->shape, is_padded,
                    emitter->storage[value->id].last);
}

tg_memory *tg_cpu_borrow(tg_emitter *emitter, tg_dtype dtype, const tg_shape *shape) {
    return allocate(emitter, dtype, shape, true, emitter->position);
}

typedef struct filling {
    const tg_memory *tile;
    const tg_value *value;
    const tg_point *origin; // Or NULL.
    int from_axis;
    int to_axis;
} filling;

static const tg_point *from_origin(tg_emitter *emitter, const filling *job, const tg_point *point) {
    if (!job->origin) {
        return point;
    }
    tg_point *moved = tg_emit_copy_point(emitter, point);
    for (int axis = 0; axis < job->value->shape.rank; axis++) {
        moved->at[axis] = tg_sum_add(emitter->code, point->at[axis], job->origin->at[axis]);
    }
    return moved;
}

static void fill_point(tg_emitter *emitter, const tg_point *point, void *context) {
    const filling *job = context;
    point = from_origin(emitter, job, point);
    tg_cpu_write(emitter, job->tile, point, tg_emit_value(emitter, job->value, point));
}

// Vector `number` of the square at `corner`, where vectors run along one axis and follow each other
// along the other.
static const tg_point *vector_of(tg_emitter *emitter, const filling *job, const tg_point *corner,
                                 int along, int across, int number) {
    tg_point *point = tg_emit_copy_point(emitter, corner);
    point->lane_axis = along;
    point->at[along] = tg_sum_times(emitter->code, corner->at[along], emitter->lanes);
    point->at[across] = tg_sum_plus(
        emitter->code, tg_sum_times(emitter->code, corner->at[across], emitter->lanes), number);
    return from_origin(emitter, job, point);
}

static void transpose_square(tg_emitter *emitter, const tg_point *corner, void *context) {
    const filling *job = context;
    tg_code_writer *code = emitter->code;
    tg_dtype dtype = job->value->dtype;
    int lanes = emitter->lanes;
    const tg_term **vectors = TG_NEW(emitter->arena, const tg_term *, lanes);
    for (int i = 0; i < lanes; i++) {
        vectors[i] = tg_emit_term(
            emitter,
            tg_emit_value(emitter, job->value,
                          vector_of(emitter, job, corner, job->from_axis, job->to_axis, i)),
            true);
    }

    // Each round rotates the bits of (vector, lane) by one, until the two have changed places.
    for (int round = 1; round < lanes; round *= 2) {
        const tg_term **zipped = TG_NEW(emitter->arena, const tg_term *, lanes);
        for (int i = 0; i < lanes; i++) {
            const char *zip = tg_emit_helper(emitter, i % 2 ? "zip_high" : "zip_low", dtype, true);
            zipped[i] = tg_code_define(code, tg_cpu_type(dtype, true), "@($, $)", zip,
                                       vectors[i / 2], vectors[i / 2 + lanes / 2]);
        }
        vectors = zipped;
    }
    for (int i = 0; i < lanes; i++) {
        tg_cpu_write(emitter, job->tile,
                     vector_of(emitter, job, corner, job->to_axis, job->from_axis, i),
                     tg_emit_element(emitter, dtype, vectors[i], true));
    }
}

void tg_cpu_fill_part(tg_emitter *emitter, const tg_memory *tile, const tg_value *value,
                      const tg_point *origin, const tg_shape *part) {
    int lanes = emitter->lanes;
    filling job = {tile, value, origin, tg_storage_transposed_axis(value->op, lanes),
                   tg_storage_lane_axis(part)};
    tg_nest nest = {.shape = part,
                    .lane_axis = job.to_axis,
                    .body = fill_point,
                    .context = &job,
                    .computed = origin ? NULL : value};
    tg_shape squares = *part;
    if (job.from_axis != TG_NO_AXIS && !emitter->bindings[value->id].memory &&
        job.from_axis != job.to_axis && part->extents[job.from_axis] % lanes == 0 &&
        part->extents[job.to_axis] % lanes == 0) {
        squares.extents[job.from_axis] /= lanes;
        squares.extents[job.to_axis] /= lanes;
        nest = (tg_nest){
            .shape = &squares, .lane_axis = TG_NO_AXIS, .body = transpose_square, .context = &job};
    }
    tg_code_fence(emitter->code);
    tg_cpu_nest(emitter, &nest);
}

void tg_cpu_fill(tg_emitter *emitter, const tg_memory *tile, const tg_value *value) {
    tg_cpu_fill_part(emitter, tile, value, NULL, &value->shape);
}
