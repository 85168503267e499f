#include "emit/sum.h"

// Longer sums are folded into one term, which keeps each operation constant in time.
enum {
    MAX_PARTS = 24
};

static int64_t wrap_multiply_add(int64_t a, int64_t b, int64_t c) {
    return (int64_t)((uint64_t)a * (uint64_t)b + (uint64_t)c);
}

static tg_sum *new_sum(tg_code_writer *code, int64_t constant, int capacity) {
    tg_sum *sum =
        tg_arena_allocate(code->arena, 1, sizeof *sum + (size_t)capacity * sizeof(tg_sum_part));
    sum->constant = constant;
    return sum;
}

const tg_sum *tg_sum_constant(tg_code_writer *code, int64_t value) {
    return new_sum(code, value, 0);
}

const tg_sum *tg_sum_of(tg_code_writer *code, const tg_term *term) {
    tg_sum *sum = new_sum(code, 0, 1);
    sum->parts[sum->count++] = (tg_sum_part){term, 1};
    return sum;
}

static bool precedes(const tg_term *a, const tg_term *b) {
    return a->scope->depth != b->scope->depth ? a->scope->depth < b->scope->depth : a->id < b->id;
}

// a + b * factor
static const tg_sum *merge(tg_code_writer *code, const tg_sum *a, const tg_sum *b, int64_t factor) {
    tg_sum *sum =
        new_sum(code, wrap_multiply_add(b->constant, factor, a->constant), a->count + b->count);
    for (int i = 0, j = 0; i < a->count || j < b->count;) {
        bool from_a =
            j == b->count || (i < a->count && !precedes(b->parts[j].term, a->parts[i].term));
        tg_sum_part part = from_a ? a->parts[i++] : (tg_sum_part){b->parts[j].term, 0};
        if (j < b->count && b->parts[j].term == part.term) {
            part.factor = wrap_multiply_add(b->parts[j++].factor, factor, part.factor);
        }
        if (part.factor != 0) {
            sum->parts[sum->count++] = part;
        }
    }
    return sum->count > MAX_PARTS ? tg_sum_of(code, tg_sum_term(code, sum)) : sum;
}

const tg_sum *tg_sum_add(tg_code_writer *code, const tg_sum *a, const tg_sum *b) {
    return merge(code, a, b, 1);
}

const tg_sum *tg_sum_sub(tg_code_writer *code, const tg_sum *a, const tg_sum *b) {
    return merge(code, a, b, -1);
}

const tg_sum *tg_sum_plus(tg_code_writer *code, const tg_sum *a, int64_t b) {
    return merge(code, a, tg_sum_constant(code, b), 1);
}

const tg_sum *tg_sum_times(tg_code_writer *code, const tg_sum *a, int64_t b) {
    return merge(code, tg_sum_constant(code, 0), a, b);
}

const tg_sum *tg_sum_mul(tg_code_writer *code, const tg_sum *a, const tg_sum *b) {
    if (b->count == 0) {
        return tg_sum_times(code, a, b->constant);
    }
    const tg_sum *product = tg_sum_times(code, b, a->constant);
    for (int i = 0; i < a->count; i++) {
        const tg_term *left = a->parts[i].term;
        const tg_term *right = tg_sum_term(code, b);
        tg_term *term = tg_code_define(code, "i64", "$ * $", left, right);
        term->is_nonnegative = left->is_nonnegative && right->is_nonnegative;
        product = merge(code, product, tg_sum_of(code, term), a->parts[i].factor);
    }
    return product;
}

static const tg_sum *extreme(tg_code_writer *code, const tg_sum *a, const tg_sum *b, bool is_max) {
    if (a->count == 0 && b->count == 0) {
        return (a->constant > b->constant) == is_max ? a : b;
    }
    if (tg_sum_is(tg_sum_sub(code, a, b), 0)) {
        return a;
    }
    const tg_term *left = tg_sum_term(code, a);
    const tg_term *right = tg_sum_term(code, b);
    tg_term *term =
        tg_code_define(code, "i64", "$ @ $ ? $ : $", left, is_max ? ">" : "<", right, left, right);
    term->is_nonnegative = is_max ? left->is_nonnegative || right->is_nonnegative
                                  : left->is_nonnegative && right->is_nonnegative;
    return tg_sum_of(code, term);
}

const tg_sum *tg_sum_min(tg_code_writer *code, const tg_sum *a, const tg_sum *b) {
    return extreme(code, a, b, false);
}

const tg_sum *tg_sum_max(tg_code_writer *code, const tg_sum *a, const tg_sum *b) {
    return extreme(code, a, b, true);
}

bool tg_sum_is_nonnegative(const tg_sum *sum) {
    if (sum->count == 0) {
        return sum->constant >= 0;
    }
    // Huge coefficients are a sign of hashing and the like, which does overflow.
    bool result = sum->constant >= 0 && sum->constant <= INT32_MAX;
    for (int i = 0; i < sum->count; i++) {
        const tg_sum_part *part = &sum->parts[i];
        result =
            result && part->term->is_nonnegative && part->factor > 0 && part->factor <= INT32_MAX;
    }
    return result;
}

void tg_sum_assume_positive(tg_code_writer *code, const tg_sum *sum) {
    TG_PUSH(code->arena, &code->scope->positive, sum);
}

bool tg_sum_is_positive(tg_code_writer *code, const tg_sum *sum) {
    if (sum->constant > 0 && tg_sum_is_nonnegative(sum)) {
        return true;
    }
    for (const tg_scope *scope = code->scope; scope; scope = scope->parent) {
        TG_FOR_EACH (fact, &scope->positive) {
            const tg_sum *excess = tg_sum_sub(code, sum, *fact);
            if (excess->count == 0 && excess->constant >= 0 && excess->constant <= INT32_MAX) {
                return true;
            }
        }
    }
    return false;
}

bool tg_sum_is_at_least(tg_code_writer *code, const tg_sum *sum, int least) {
    // A constant near the least integer would wrap around to the greatest.
    return sum->constant > INT64_MIN / 2 &&
           tg_sum_is_positive(code, tg_sum_plus(code, sum, 1 - (int64_t)least));
}

// Each partial sum is a term of its own. `total` may be NULL for zero.
static tg_term *accumulate(tg_code_writer *code, const char *type, const tg_term *total,
                           const tg_sum *sum) {
    tg_term *last = NULL;
    for (int i = 0; i < sum->count; i++) {
        const tg_term *part = sum->parts[i].term;
        if (sum->parts[i].factor != 1) {
            part = last = tg_code_define(code, "i64", "$ * $", part,
                                         tg_code_integer(code, sum->parts[i].factor));
        }
        if (total) {
            part = last = tg_code_define(code, type, "$ + $", total, part);
        }
        total = part;
    }
    if (sum->constant != 0) {
        last = tg_code_define(code, type, "$ + $", total, tg_code_integer(code, sum->constant));
    }
    return last;
}

const tg_term *tg_sum_term(tg_code_writer *code, const tg_sum *sum) {
    if (sum->count == 0) {
        return tg_code_integer(code, sum->constant);
    }
    tg_term *term = accumulate(code, "i64", NULL, sum);
    if (!term) {
        return sum->parts[0].term;
    }
    term->is_nonnegative = tg_sum_is_nonnegative(sum);
    return term;
}

const tg_term *tg_sum_offset(tg_code_writer *code, const char *type, const tg_term *base,
                             const tg_sum *sum) {
    const tg_term *term = accumulate(code, type, base, sum);
    return term ? term : base;
}
