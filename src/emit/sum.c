#include "emit/sum.h"

// Longer sums are folded into one term, which keeps each operation constant in time.
enum {
    MAX_PARTS = 24
};

static int64_t wrap_multiply_add(int64_t a, int64_t b, int64_t c) {
    return (int64_t)((uint64_t)a * (uint64_t)b + (uint64_t)c);
}

// What goes before the first operand of a sum or product that may wrap around.
static const char *wrapping(const tg_code_writer *code) {
    return code->is_strict ? "(u64)" : "";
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
        tg_term *term = tg_code_define(code, "i64", "@$ * $", wrapping(code), left, right);
        term->is_nonnegative = left->is_nonnegative && right->is_nonnegative;
        term->factor = right;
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

bool tg_sum_is_multiple(const tg_sum *sum, int64_t of) {
    bool result = sum->constant % of == 0;
    for (int i = 0; i < sum->count; i++) {
        result = result && sum->parts[i].factor % of == 0;
    }
    return result;
}

// Small enough that all the parts of a sum, and a constant of this size, add up in an i32.
static bool is_small(int64_t value) {
    return value > INT32_MIN / (MAX_PARTS + 1) && value < INT32_MAX / (MAX_PARTS + 1);
}

static bool is_narrow(const tg_sum_part *part) {
    return part->term->most > 0 && is_small(part->factor) &&
           is_small(part->factor * part->term->most);
}

int64_t tg_sum_most(const tg_sum *sum) {
    int64_t most = sum->constant;
    for (int i = 0; i < sum->count; i++) {
        if (!is_narrow(&sum->parts[i]) || !is_small(sum->constant)) {
            return -1;
        }
        most += sum->parts[i].factor * sum->parts[i].term->most;
    }
    return tg_sum_is_nonnegative(sum) && most <= INT32_MAX ? most : -1;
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

// A sum as it is being added up. Each partial sum is a term of its own.
typedef struct total {
    const char *type;
    const char *cast;
    const tg_term *term; // NULL for zero.
    tg_term *last;       // That was defined.
} total;

static void add_term(tg_code_writer *code, total *so_far, const tg_term *term) {
    if (so_far->term) {
        term = so_far->last =
            tg_code_define(code, so_far->type, "@$ + $", so_far->cast, so_far->term, term);
    }
    so_far->term = term;
}

static void add_parts(tg_code_writer *code, total *so_far, const tg_sum *sum, bool are_narrow) {
    for (const tg_sum_part *part = sum->parts; part < sum->parts + sum->count; part++) {
        if (is_narrow(part) != are_narrow) {
            continue;
        }
        const tg_term *term = part->term;
        if (part->factor != 1) {
            term = so_far->last = tg_code_define(code, are_narrow ? "i32" : "i64", "@$ * $",
                                                 are_narrow ? "" : wrapping(code), term,
                                                 tg_code_integer(code, part->factor));
        }
        add_term(code, so_far, term);
    }
}

static void add_sum(tg_code_writer *code, total *so_far, const tg_sum *sum) {
    total narrow = {.type = "i32", .cast = ""};
    add_parts(code, so_far, sum, false);
    add_parts(code, &narrow, sum, true);
    if (!so_far->term && is_small(sum->constant)) {
        *so_far = narrow;
    } else if (narrow.term) {
        add_term(code, so_far, narrow.term);
    }
    if (sum->constant != 0) {
        add_term(code, so_far, tg_code_integer(code, sum->constant));
    }
}

const tg_term *tg_sum_term(tg_code_writer *code, const tg_sum *sum) {
    if (sum->count == 0) {
        return tg_code_integer(code, sum->constant);
    }
    total all = {.type = "i64", .cast = wrapping(code)};
    add_sum(code, &all, sum);
    if (all.last) {
        all.last->is_nonnegative = tg_sum_is_nonnegative(sum);
    }
    return all.term;
}

const tg_term *tg_sum_offset(tg_code_writer *code, const char *type, const tg_term *base,
                             const tg_sum *sum) {
    total all = {.type = type, .cast = "", .term = base};
    add_sum(code, &all, sum);
    return all.term;
}

// The parts that exist before the open guess, and the constant.
static const tg_sum *outer_parts(tg_code_writer *code, const tg_sum *sum) {
    tg_sum *outer = new_sum(code, sum->constant, sum->count);
    for (int i = 0; i < sum->count; i++) {
        if (tg_code_is_before_guess(code, sum->parts[i].term)) {
            outer->parts[outer->count++] = sum->parts[i];
        }
    }
    return outer;
}

// The format takes the sum and then the number.
static void guess(tg_code_writer *code, const char *format, const tg_sum *sum, int64_t number) {
    tg_scope *inside = code->scope;
    code->scope = code->guessing;
    const tg_term *term = tg_sum_term(code, sum);
    tg_code_guess(code, tg_code_define(code, "u8", format, term, tg_code_integer(code, number)));
    code->scope = inside;
}

bool tg_sum_guess_at_least(tg_code_writer *code, const tg_sum *sum, int least) {
    if (!code->guessing || !is_small(sum->constant)) {
        return false;
    }
    int64_t needed = least - sum->constant;
    int64_t lowest = 0; // Of the outer parts, if they are all narrow.
    int64_t highest = 0;
    bool is_bounded = true;
    for (const tg_sum_part *part = sum->parts; part < sum->parts + sum->count; part++) {
        int64_t reach = is_narrow(part) ? part->factor * part->term->most : 0;
        if (tg_code_is_before_guess(code, part->term)) {
            is_bounded &= is_narrow(part);
            *(reach < 0 ? &lowest : &highest) += reach;
        } else if (is_narrow(part)) {
            needed -= reach < 0 ? reach : 0;
        } else {
            return false;
        }
    }
    if (is_bounded && (lowest >= needed || highest < needed)) {
        return lowest >= needed;
    }
    guess(code, "$ >= $", tg_sum_plus(code, outer_parts(code, sum), -sum->constant), needed);
    return true;
}

bool tg_sum_guess_aligned(tg_code_writer *code, const tg_term *pointer, const tg_sum *offset,
                          int bytes, int alignment) {
    int64_t elements = alignment / bytes;
    if (!tg_code_is_before_guess(code, pointer)) {
        return false;
    }
    // What is left over is the same for most items, and for many accesses.
    const tg_sum *left = tg_sum_constant(code, offset->constant % elements);
    for (const tg_sum_part *part = offset->parts; part < offset->parts + offset->count; part++) {
        const tg_term *stride = part->term->factor;
        if (part->factor % elements == 0) {
            continue;
        }
        if (tg_code_is_before_guess(code, part->term)) {
            left = merge(code, left, tg_sum_of(code, part->term), part->factor);
        } else if (stride && tg_code_is_before_guess(code, stride)) {
            guess(code, "(u32)$ % $ == 0", tg_sum_of(code, stride), elements);
        } else {
            return false;
        }
    }
    const tg_sum *address = tg_sum_of(code, tg_code_define(code, "i64", "(u64)$", pointer));
    guess(code, "(u32)$ % $ == 0", merge(code, address, left, bytes), alignment);
    return true;
}
