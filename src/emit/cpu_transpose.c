// Transposes a square of vectors at a time, in registers.
#include "emit/cpu_emitter.h"

typedef struct transposition {
    const tg_memory *tile;
    const tg_value *value;
    int from_axis;
    int to_axis;
} transposition;

// Vector `number` of the square at `corner`, where vectors run along one axis and follow each other
// along the other.
static const tg_point *vector_of(tg_emitter *emitter, const tg_point *corner, int along, int across,
                                 int number) {
    tg_point *point = tg_cpu_copy_point(emitter, corner);
    point->lane_axis = along;
    point->at[along] = tg_sum_times(emitter->code, corner->at[along], emitter->lanes);
    point->at[across] = tg_sum_plus(
        emitter->code, tg_sum_times(emitter->code, corner->at[across], emitter->lanes), number);
    return point;
}

static void transpose_square(tg_emitter *emitter, const tg_point *corner, void *context) {
    const transposition *job = context;
    tg_code_writer *code = emitter->code;
    tg_dtype dtype = job->value->dtype;
    int lanes = emitter->lanes;
    const tg_term **vectors = TG_NEW(emitter->arena, const tg_term *, lanes);
    for (int i = 0; i < lanes; i++) {
        vectors[i] =
            tg_cpu_term(emitter,
                        tg_cpu_value(emitter, job->value,
                                     vector_of(emitter, corner, job->from_axis, job->to_axis, i)),
                        true);
    }

    // Each round rotates the bits of (vector, lane) by one, until the two have changed places.
    const char *zip = tg_cpu_helper(emitter, "zip", dtype, true);
    for (int round = 1; round < lanes; round *= 2) {
        const tg_term **zipped = TG_NEW(emitter->arena, const tg_term *, lanes);
        for (int i = 0; i < lanes; i++) {
            zipped[i] = tg_code_define(code, tg_cpu_type(dtype, true), "@($, $, $)", zip,
                                       vectors[i / 2], vectors[i / 2 + lanes / 2],
                                       tg_code_integer(code, i % 2 ? lanes / 2 : 0));
        }
        vectors = zipped;
    }
    for (int i = 0; i < lanes; i++) {
        tg_cpu_write(emitter, job->tile,
                     vector_of(emitter, corner, job->to_axis, job->from_axis, i),
                     tg_cpu_element(emitter, dtype, vectors[i], true));
    }
}

void tg_cpu_fill_transposed(tg_emitter *emitter, const tg_memory *tile, const tg_value *value,
                            int axis) {
    transposition job = {tile, value, axis, tg_storage_lane_axis(&value->shape)};
    tg_shape squares = value->shape;
    squares.extents[job.from_axis] /= emitter->lanes;
    squares.extents[job.to_axis] /= emitter->lanes;
    tg_cpu_nest(emitter, &(tg_nest){.shape = &squares,
                                    .lane_axis = TG_NO_AXIS,
                                    .body = transpose_square,
                                    .context = &job});
}
