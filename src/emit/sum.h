// Index analysis: 64-bit indices as a constant plus multiples of terms.
//
// In this form the emitter can see that two addresses differ by a constant, that an index moves by
// one from lane to lane, and that a loop's bound already keeps an access in range. Signs are
// reasoned about as if index arithmetic never overflowed.
#ifndef TG_EMIT_SUM_H
#define TG_EMIT_SUM_H

#include "emit/code.h"

typedef struct tg_sum_part {
    const tg_term *term;
    int64_t factor;
} tg_sum_part;

// Parts are ordered from the outermost scope inwards, so that partial sums leave loops.
typedef struct tg_sum {
    int64_t constant;
    int count;
    tg_sum_part parts[];
} tg_sum;

const tg_sum *tg_sum_constant(tg_code_writer *code, int64_t value);
const tg_sum *tg_sum_of(tg_code_writer *code, const tg_term *term);

const tg_sum *tg_sum_add(tg_code_writer *code, const tg_sum *a, const tg_sum *b);
const tg_sum *tg_sum_sub(tg_code_writer *code, const tg_sum *a, const tg_sum *b);
const tg_sum *tg_sum_plus(tg_code_writer *code, const tg_sum *a, int64_t b);
const tg_sum *tg_sum_times(tg_code_writer *code, const tg_sum *a, int64_t b);
// Distributes over `a`: pass the index first and the stride second.
const tg_sum *tg_sum_mul(tg_code_writer *code, const tg_sum *a, const tg_sum *b);
const tg_sum *tg_sum_min(tg_code_writer *code, const tg_sum *a, const tg_sum *b);
const tg_sum *tg_sum_max(tg_code_writer *code, const tg_sum *a, const tg_sum *b);

static inline bool tg_sum_is(const tg_sum *sum, int64_t value) {
    return sum->count == 0 && sum->constant == value;
}

bool tg_sum_is_nonnegative(const tg_sum *sum);
// Whether its constant and factors are.
bool tg_sum_is_multiple(const tg_sum *sum, int64_t of);
// Its greatest value if it is an i32 that is not negative, else -1.
int64_t tg_sum_most(const tg_sum *sum);

// Records that `sum` is above zero until the present scope closes.
void tg_sum_assume_positive(tg_code_writer *code, const tg_sum *sum);
bool tg_sum_is_positive(tg_code_writer *code, const tg_sum *sum);
bool tg_sum_is_at_least(tg_code_writer *code, const tg_sum *sum, int least);

// Inside a guess of the writer's, these make a fact part of its condition if they can, for all
// trips of the counted loops inside it. They give whether the fact may be relied on.
bool tg_sum_guess_at_least(tg_code_writer *code, const tg_sum *sum, int least);
// For a pointer to elements of `bytes`.
bool tg_sum_guess_aligned(tg_code_writer *code, const tg_term *pointer, const tg_sum *offset,
                          int bytes, int alignment);

// What is known to be small is added up in 32 bits, so the term may be an i32.
const tg_term *tg_sum_term(tg_code_writer *code, const tg_sum *sum);

// `base` + `sum`, where `type` is that of `base`.
const tg_term *tg_sum_offset(tg_code_writer *code, const char *type, const tg_term *base,
                             const tg_sum *sum);

#endif
