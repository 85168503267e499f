#include "ops/job.h"

#include <inttypes.h>

#include "base/integer.h"
#include "base/pages.h"

void tg_job_refuse(const tg_job *job, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = tg_arena_format_v(job->arena, format, arguments);
    va_end(arguments);
    tg_arena_fail(job->arena, TG_INVALID_ARGUMENT, "%s", message);
}

const char *tg_job_shape_text(const tg_job *job, const tg_shape *shape) {
    tg_text text = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        tg_text_format(job->arena, &text, "%s%" PRId64, axis ? ", " : "", shape->extents[axis]);
    }
    return tg_arena_format(job->arena, "[%s]", tg_text_string(&text));
}

// Arrays.

static void check_dtype(const tg_job *job, const char *name, tg_dtype dtype, uint32_t dtypes) {
    bool is_known = (unsigned)dtype < TG_DTYPE_COUNT;
    if (is_known && dtypes >> dtype & 1) {
        return;
    }
    tg_text wanted = {0};
    for (tg_dtype each = 0; dtypes >> each; each++) {
        const char *gap = dtypes >> each == 1 ? " or " : ", ";
        if (dtypes >> each & 1) {
            tg_text_format(job->arena, &wanted, "%s%s", wanted.count ? gap : "",
                           tg_dtype_name(each));
        }
    }
    tg_job_refuse(job, "%s must have the dtype %s, not %s", name, tg_text_string(&wanted),
                  is_known ? tg_dtype_name(dtype) : "one that Tegula lacks");
}

static tg_argument take_array(const tg_job *job, const char *name, const tg_array *array,
                              uint32_t dtypes) {
    check_dtype(job, name, array->dtype, dtypes);
    if (array->rank < 0 || array->rank > TG_ARRAY_MAX_RANK) {
        tg_job_refuse(job, "%s must have at most %d axes, not %d", name, TG_ARRAY_MAX_RANK,
                      array->rank);
    }
    tg_argument taken = {name, array->data, array->dtype, .shape.rank = array->rank};
    int64_t count = 1; // As if no extent were 0.
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        int64_t extent = taken.shape.extents[axis] = array->extents[axis];
        taken.strides[axis] = array->strides ? array->strides[axis] : count;
        if (extent < 0 || __builtin_mul_overflow(count, tg_max(extent, 1), &count) ||
            count > TG_MAX_BYTES) {
            tg_job_refuse(job, "%s cannot have the extent %" PRId64, name, extent);
        }
    }
    tg_reach reach;
    if (!tg_argument_reach(&taken, &reach)) {
        tg_job_refuse(job, "the strides of %s are too large for any memory", name);
    }
    if (job->has_elements && reach.end > 0 &&
        (!taken.data || (uintptr_t)taken.data % (uintptr_t)tg_dtype_bytes(taken.dtype))) {
        tg_job_refuse(job, "the data of %s is NULL, or is not aligned to its elements", name);
    }
    return taken;
}

void tg_job_name(tg_job *job, char letter, int64_t extent) {
    job->extents[letter - 'a'] = extent;
    job->owners[letter - 'a'] = "the operands";
}

static void match_leading(tg_job *job, const tg_argument *argument, int count) {
    tg_shape leading = argument->shape;
    leading.rank = count;
    if (!job->leading_owner) {
        job->leading = leading;
        job->leading_owner = argument->name;
    }
    if (!tg_shape_equal(&leading, &job->leading)) {
        tg_job_refuse(job, "%s has the shape %s, but to match %s it must begin with %s",
                      argument->name, tg_job_shape_text(job, &argument->shape), job->leading_owner,
                      tg_job_shape_text(job, &job->leading));
    }
}

void tg_job_match(tg_job *job, const tg_argument *argument, const char *pattern) {
    const tg_shape *shape = &argument->shape;
    bool has_leading = pattern[0] == '*';
    const char *letters = pattern + has_leading;
    int count = (int)strlen(letters);
    int first = shape->rank - count;
    if (first < 0 || (first > 0 && !has_leading)) {
        tg_job_refuse(job, "%s must have %s%d %s, but has the shape %s", argument->name,
                      has_leading ? "at least " : "", count, count == 1 ? "axis" : "axes",
                      tg_job_shape_text(job, shape));
    }
    if (has_leading) {
        match_leading(job, argument, first);
    }
    for (int i = 0; i < count; i++) {
        int letter = letters[i] - 'a';
        if (!job->owners[letter]) {
            job->extents[letter] = shape->extents[first + i];
            job->owners[letter] = argument->name;
        }
        if (shape->extents[first + i] != job->extents[letter]) {
            tg_job_refuse(job, "%s has the shape %s, but to match %s its axis %d must be %" PRId64,
                          argument->name, tg_job_shape_text(job, shape), job->owners[letter],
                          first + i, job->extents[letter]);
        }
    }
}

tg_argument tg_job_take(tg_job *job, const char *name, uint32_t dtypes, const char *pattern) {
    if (job->operands_taken == job->request->operand_count) {
        tg_job_refuse(job, "%s is missing", name);
    }
    tg_argument taken =
        take_array(job, name, &job->request->operands[job->operands_taken++], dtypes);
    if (pattern) {
        tg_job_match(job, &taken, pattern);
    }
    return taken;
}

double tg_job_number(tg_job *job, const char *name, double least, double most) {
    if (job->numbers_taken == job->request->number_count) {
        tg_job_refuse(job, "%s is missing", name);
    }
    double value = job->request->numbers[job->numbers_taken++];
    if (!(value >= least && value <= most)) {
        tg_job_refuse(job, "%s must be from %g to %g, not %g", name, least, most, value);
    }
    return value;
}

tg_argument tg_job_expect_any(tg_job *job, const char *name, uint32_t dtypes, const char *pattern) {
    if (job->results.count == job->request->result_count) {
        tg_job_refuse(job, "%s is missing", name);
    }
    tg_argument result = take_array(job, name, &job->request->results[job->results.count], dtypes);
    tg_job_match(job, &result, pattern);
    if (job->has_elements && !tg_argument_is_dense(&result)) {
        tg_job_refuse(job, "%s must be dense and row-major", name);
    }
    TG_PUSH(job->arena, &job->results, result);
    return result;
}

void tg_job_expect(tg_job *job, const char *name, tg_dtype dtype, const char *pattern) {
    tg_job_expect_any(job, name, 1U << dtype, pattern);
}

// The graph's inputs.

void tg_job_feed(tg_job *job, const tg_argument *argument, const char *pattern) {
    int axis = tg_argument_unit_axis(argument);
    tg_job_input input = {*argument, pattern, axis != TG_NO_AXIS,
                          axis != TG_NO_AXIS && axis != argument->shape.rank - 1};
    if (input.is_turned) {
        tg_argument_turn(&input.argument);
    }
    TG_PUSH(job->arena, &job->inputs, input);
}

static void feed_number(tg_job *job, tg_dtype dtype, tg_scalar value) {
    tg_argument number = {.data = TG_NEW(job->arena, tg_scalar, 1), .dtype = dtype};
    tg_scalar_write(dtype, value, number.data);
    tg_job_feed(job, &number, NULL);
}

void tg_job_feed_real(tg_job *job, double value) {
    feed_number(job, TG_F32, tg_scalar_of(TG_F32, value));
}

void tg_job_feed_integer(tg_job *job, int64_t value) {
    feed_number(job, TG_I64, (tg_scalar){.integer = value});
}

static void check_apart(const tg_job *job, const tg_argument *result, const tg_argument *other) {
    tg_reach written;
    tg_reach read;
    tg_argument_reach(result, &written);
    tg_argument_reach(other, &read);
    intptr_t start = (intptr_t)other->data - (intptr_t)result->data;
    if (written.end > 0 && read.end > 0 && start + read.first < written.end &&
        start + read.end > 0) {
        tg_job_refuse(job, "%s must not overlap %s", result->name, other->name);
    }
}

void tg_job_finish(const tg_job *job) {
    const tg_request *request = job->request;
    if (job->operands_taken < request->operand_count ||
        job->numbers_taken < request->number_count || job->results.count < request->result_count) {
        tg_job_refuse(job, "there are too many arguments");
    }
    for (int i = 0; job->has_elements && i < job->results.count; i++) {
        TG_FOR_EACH (input, &job->inputs) {
            check_apart(job, &job->results.items[i], &input->argument);
        }
    }
}
