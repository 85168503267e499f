// Locks an op's variables, flattens its tensors so that one executable serves every shape, and
// puts the new values in place.
#include "tensorflow/device/update_op.h"

#include <string.h>

#include "tensorflow/device/locks.h"

enum {
    MOST_OPERANDS = 11
};

typedef struct run {
    tg_context *context;
    tg_locks locks;
    int count;
    tg_dtype dtypes[MOST_OPERANDS];
    tg_tensor given[MOST_OPERANDS];
    tg_tensor flat[MOST_OPERANDS];
    tg_tensor selection; // Has the shape of the rows that the indices name.
    // Where several variables' new values wait until all the old ones have been read.
    void *new_values[TG_MAX_LOCKED];
    void *tokens[TG_MAX_LOCKED];
} run;

static tg_status decline(void) {
    return tg_status_make(TG_UNIMPLEMENTED, "the operands are unusual");
}

static tg_status read_operand(run *job, int input) {
    TF_DataType type = 0;
    if (input < job->locks.count) {
        job->given[input] = tg_context_view(job->locks.values[input]);
        type = tg_tf.TensorType(job->locks.values[input]);
    } else {
        TG_TRY(tg_context_read_input(job->context, input, &job->given[input], &type));
    }
    bool is_usual = tg_dtype_from_tensorflow(type, &job->dtypes[input]) &&
                    job->given[input].rank <= TG_MAX_RANK;
    return is_usual ? NULL : decline();
}

// Flattening.

static int64_t count_from(const tg_tensor *tensor, int first) {
    int64_t count = 1;
    for (int axis = first; axis < tensor->rank; axis++) {
        count *= tensor->extents[axis];
    }
    return count;
}

static bool have_one_shape(const tg_tensor *a, const tg_tensor *b) {
    return a->rank == b->rank &&
           memcmp(a->extents, b->extents, (size_t)a->rank * sizeof a->extents[0]) == 0;
}

static void make_vector(tg_tensor *tensor) {
    tensor->extents[0] = count_from(tensor, 0);
    tensor->rank = 1;
}

static void make_matrix(tg_tensor *tensor, int64_t rows, int64_t columns) {
    tensor->rank = 2;
    tensor->extents[0] = rows;
    tensor->extents[1] = columns;
}

static bool are_in_range(const tg_tensor *indices, int64_t limit) {
    const int32_t *elements = indices->data;
    for (int64_t i = 0; i < indices->extents[0]; i++) {
        if (elements[i] < 0 || elements[i] >= limit) {
            return false;
        }
    }
    return true;
}

static bool flatten_indices(run *job, int input) {
    const tg_tensor *table = &job->given[0];
    tg_tensor *indices = &job->flat[input];
    if (indices->rank + table->rank - 1 > TG_MAX_RANK) {
        return false;
    }
    job->selection = *indices;
    for (int axis = 1; axis < table->rank; axis++) {
        job->selection.extents[job->selection.rank++] = table->extents[axis];
    }
    make_vector(indices);
    return job->dtypes[input] != TG_I32 ||
           (indices->is_on_host && are_in_range(indices, table->extents[0]));
}

// False if the operand does not fit its role.
static bool flatten(run *job, int input, tg_operand_role role) {
    const tg_tensor *given = &job->given[input];
    tg_tensor *flat = &job->flat[input];
    *flat = *given;
    if (role != TG_OPERAND_INDICES && job->dtypes[input] != job->dtypes[0]) {
        return false;
    }
    switch (role) {
    case TG_OPERAND_WHOLE:
        make_vector(flat);
        return have_one_shape(given, &job->given[0]);
    case TG_OPERAND_SCALAR:
        return given->rank == 0;
    case TG_OPERAND_TABLE:
        make_matrix(flat, given->extents[0], count_from(given, 1));
        return given->rank > 0 && count_from(given, 0) > 0;
    case TG_OPERAND_INDICES:
        return flatten_indices(job, input);
    case TG_OPERAND_ROWS:
        if (given->rank > 0) {
            make_matrix(flat, job->flat[1].extents[0], job->flat[0].extents[1]);
        }
        return given->rank == 0 || have_one_shape(given, &job->selection);
    }
    return false;
}

// Results.

static int64_t count_bytes(const run *job, int variable) {
    return (int64_t)tg_tf.TensorByteSize(job->locks.values[variable]);
}

static tg_status place_result(void *context, int result, int rank, const int64_t *extents,
                              void **out_data) {
    (void)rank;
    (void)extents;
    run *job = context;
    if (tg_tf.NumOutputs(job->context->handle) > 0) {
        return tg_context_allocate_output(job->context, result, job->selection.rank,
                                          job->selection.extents, out_data);
    }
    if (job->locks.count == 1) {
        *out_data = tg_context_address(job->locks.values[0]);
        return NULL;
    }
    TG_TRY(tg_context_allocate(job->context, count_bytes(job, result), &job->new_values[result],
                               &job->tokens[result]));
    *out_data = job->new_values[result];
    return NULL;
}

static tg_status allocate(void *context, int64_t bytes, void **out_address, void **out_token) {
    const run *job = context;
    return tg_context_allocate(job->context, bytes, out_address, out_token);
}

static bool changes_nothing(const run *job) {
    bool has_no_elements = false;
    for (int i = 0; i < job->count; i++) {
        has_no_elements |= count_from(&job->flat[i], 0) == 0;
    }
    return has_no_elements && tg_tf.NumOutputs(job->context->handle) == 0;
}

static tg_status perform(run *job, const tg_update *update, tg_eager *eager) {
    TG_TRY(tg_locks_acquire(job->context, &job->locks));
    for (int i = 0; i < job->count; i++) {
        TG_TRY(read_operand(job, i));
        TG_TRY(flatten(job, i, update->roles[i]) ? NULL : decline());
    }
    if (changes_nothing(job)) {
        return NULL;
    }

    tg_call call = tg_context_call(job->context, job->flat);
    call.context = job;
    call.allocate_output = place_result;
    call.allocate = allocate;
    call.hold_weight = NULL;
    TG_TRY(tg_eager_run(eager, job->count, job->dtypes, &call));
    for (int i = 0; i < job->locks.count && job->tokens[i]; i++) {
        TG_TRY(tg_stream_copy(job->context->stream, TG_WITHIN_DEVICE,
                              tg_tf.TensorData(job->locks.values[i]), job->new_values[i],
                              count_bytes(job, i)));
    }
    return NULL;
}

tg_status tg_update_op_run(const tg_update *update, tg_eager *eager, tg_context *context) {
    run job = {.context = context, .count = (int)strlen(update->roles)};
    tg_status failure = perform(&job, update, eager);
    for (int i = 0; i < job.locks.count; i++) {
        tg_tf.DeleteTensor(job.tokens[i]);
    }
    tg_locks_release(&job.locks);
    return failure;
}
