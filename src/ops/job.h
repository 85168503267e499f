// Takes in a request: checks its arguments, and turns them into the inputs of a graph.
//
// Everything here runs inside a run of the job's arena, which a wrong argument ends. A pattern
// names an array's axes. It has a letter for each, and may begin with '*' for any number of leading
// ones.
#ifndef TG_OPS_JOB_H
#define TG_OPS_JOB_H

#include <string.h>

#include "base/list.h"
#include "ops/argument.h"
#include "ops/request.h"

enum {
    TG_TAKES_FLOATS = 1 << TG_F32 | 1 << TG_BF16 | 1 << TG_F16,
    TG_TAKES_INTEGERS = (2 << TG_U64) - (1 << TG_I8),
    TG_JOB_LETTERS = 'z' - 'a' + 1,
};

typedef struct tg_job_input {
    tg_argument argument;
    const char *pattern; // NULL for a number, which stays on the host.
    bool has_dense_rows;
    // To give it those, its last two axes have changed places. Not so the pattern's.
    bool is_turned;
} tg_job_input;

typedef struct tg_job {
    tg_arena *arena;
    const tg_request *request;
    bool has_elements; // Otherwise the request is only being checked.
    int operands_taken;
    int numbers_taken;
    // What the patterns' letters stand for, and the first argument that had each.
    int64_t extents[TG_JOB_LETTERS];
    const char *owners[TG_JOB_LETTERS];
    tg_shape leading;
    const char *leading_owner;
    TG_LIST(tg_job_input) inputs;
    TG_LIST(tg_argument) results;
} tg_job;

_Noreturn TG_PRINTF(2) void tg_job_refuse(const tg_job *job, const char *format, ...);

static inline bool tg_form_has(const char *form, char letter) {
    return strchr(form, letter) != NULL;
}

static inline int64_t tg_job_extent(const tg_job *job, char letter) {
    return job->extents[letter - 'a'];
}

// For a letter that no argument has.
void tg_job_name(tg_job *job, char letter, int64_t extent);

// The next operand, which must have one of the set of `dtypes`, and fit `pattern` unless that is
// NULL.
tg_argument tg_job_take(tg_job *job, const char *name, uint32_t dtypes, const char *pattern);
void tg_job_match(tg_job *job, const tg_argument *argument, const char *pattern);

// The next number, which must be from `least` to `most`.
double tg_job_number(tg_job *job, const char *name, double least, double most);

// The next result.
void tg_job_expect(tg_job *job, const char *name, tg_dtype dtype, const char *pattern);
tg_argument tg_job_expect_any(tg_job *job, const char *name, uint32_t dtypes, const char *pattern);

// Adds an input to the graph. A capital letter makes its extent a part of the code, as does '1'. A
// '?' is an extent that need equal no other.
void tg_job_feed(tg_job *job, const tg_argument *argument, const char *pattern);
void tg_job_feed_real(tg_job *job, double value);
void tg_job_feed_integer(tg_job *job, int64_t value);

// Comes last. Fails if anything is left over, or a result overlaps an input.
void tg_job_finish(const tg_job *job);

const char *tg_job_shape_text(const tg_job *job, const tg_shape *shape);

#endif
