// Sizes as interned polynomials over atoms, each with bounds that let comparisons be decided.
#include "base/size.h"

#include <string.h>

#include "base/integer.h"
#include "base/list.h"
#include "base/map.h"

// A polynomial that would outgrow these becomes an atom, so no operation costs more than a
// constant.
enum {
    MAX_TERMS = 16,
    MAX_DEGREE = 8,
    MAX_OPERANDS = 16,
    MAX_PROOF_DEPTH = 3,
};

// All but the first are atoms.
typedef enum size_kind {
    POLYNOMIAL,
    SYMBOL,
    SUM,
    PRODUCT,
    QUOTIENT,
    REMAINDER,
    MINIMUM,
    MAXIMUM,
    EQUAL,
    LESS,
    SELECT,
    BROADCAST,
} size_kind;

// Has no padding, and unused factors are NULL, so that its bytes can be a key.
typedef struct term {
    int64_t coefficient;
    tg_size factors[MAX_DEGREE]; // Atoms, by rising id.
} term;

// Terms are in the order of their factors' ids, so a constant one comes first.
typedef struct polynomial {
    int count;
    bool overflowed;
    term terms[MAX_TERMS];
} polynomial;

// The limits of 64 bits stand for no bound.
typedef struct bounds {
    int64_t low;
    int64_t high;
} bounds;

struct tg_size_node {
    tg_size_pool *pool;
    int id;
    size_kind kind;
    int symbol;
    int operand_count;
    const tg_size *operands;
    int term_count; // An atom has one term, which is itself.
    const term *terms;
    bounds bounds;
    int64_t estimate;
};

struct tg_size_pool {
    tg_arena *arena;
    TG_LIST(tg_size) sizes;
    tg_map polynomials;
    tg_map atoms;
    int symbol_count;
};

// Evaluation.

static int64_t saturating_add(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? INT64_MIN : INT64_MAX) : sum;
}

static int64_t saturating_mul(int64_t a, int64_t b) {
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product)) {
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    }
    return product;
}

static int64_t floor_mod(int64_t a, int64_t b) {
    int64_t remainder = b == 0 || b == -1 ? 0 : a % b;
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static int64_t floor_div(int64_t a, int64_t b) {
    if (b == 0 || b == -1) {
        return saturating_mul(a, b);
    }
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int degree_of(const term *t) {
    int degree = 0;
    while (degree < MAX_DEGREE && t->factors[degree]) {
        degree++;
    }
    return degree;
}

static int64_t apply(size_kind kind, const int64_t *x, int count) {
    switch (kind) {
    case SUM:
        return saturating_add(x[0], x[1]);
    case PRODUCT:
        return saturating_mul(x[0], x[1]);
    case QUOTIENT:
        return floor_div(x[0], x[1]);
    case REMAINDER:
        return floor_mod(x[0], x[1]);
    case MINIMUM:
        return tg_min(x[0], x[1]);
    case MAXIMUM:
        return tg_max(x[0], x[1]);
    case EQUAL:
        return x[0] == x[1];
    case LESS:
        return x[0] < x[1];
    case SELECT:
        return x[0] ? x[1] : x[2];
    default:
        for (int i = 0; i < count; i++) {
            if (x[i] != 1) {
                return x[i];
            }
        }
        return 1;
    }
}

// From the `values` of earlier sizes, or from their estimates if that is NULL. Not for symbols.
static int64_t evaluate(tg_size size, const int64_t *values) {
    if (size->kind != POLYNOMIAL) {
        int64_t operands[MAX_OPERANDS] = {0};
        for (int i = 0; i < size->operand_count; i++) {
            operands[i] = values ? values[size->operands[i]->id] : size->operands[i]->estimate;
        }
        return apply(size->kind, operands, size->operand_count);
    }
    int64_t sum = 0;
    for (const term *t = size->terms; t < size->terms + size->term_count; t++) {
        int64_t product = t->coefficient;
        for (int i = 0; i < MAX_DEGREE && t->factors[i]; i++) {
            tg_size factor = t->factors[i];
            product = saturating_mul(product, values ? values[factor->id] : factor->estimate);
        }
        sum = saturating_add(sum, product);
    }
    return sum;
}

void tg_size_evaluate(const tg_size_pool *pool, const int64_t *symbols, int64_t *out_values) {
    for (int i = 0; i < pool->sizes.count; i++) {
        tg_size size = pool->sizes.items[i];
        out_values[i] = size->kind == SYMBOL ? symbols[size->symbol] : evaluate(size, out_values);
    }
}

// Bounds.

static const bounds unbounded = {INT64_MIN, INT64_MAX};

static bounds add_bounds(bounds a, bounds b) {
    return (bounds){
        a.low == INT64_MIN || b.low == INT64_MIN ? INT64_MIN : saturating_add(a.low, b.low),
        a.high == INT64_MAX || b.high == INT64_MAX ? INT64_MAX : saturating_add(a.high, b.high)};
}

static bounds join_bounds(bounds a, bounds b) {
    return (bounds){tg_min(a.low, b.low), tg_max(a.high, b.high)};
}

static bounds corner(int64_t a, int64_t b) {
    int64_t product = saturating_mul(a, b);
    product = product == -INT64_MAX ? INT64_MIN : product;
    return (bounds){product, product};
}

static bounds multiply_bounds(bounds a, bounds b) {
    return join_bounds(join_bounds(corner(a.low, b.low), corner(a.low, b.high)),
                       join_bounds(corner(a.high, b.low), corner(a.high, b.high)));
}

static bounds polynomial_bounds(const polynomial *p) {
    bounds sum = {0, 0};
    for (const term *t = p->terms; t < p->terms + p->count; t++) {
        bounds product = {t->coefficient, t->coefficient};
        for (int i = 0; i < MAX_DEGREE && t->factors[i]; i++) {
            product = multiply_bounds(product, t->factors[i]->bounds);
        }
        sum = add_bounds(sum, product);
    }
    return sum;
}

static bounds quotient_bounds(bounds a, bounds b) {
    if (b.low > 0 && b.low == b.high) {
        return (bounds){a.low == INT64_MIN ? a.low : floor_div(a.low, b.low),
                        a.high == INT64_MAX ? a.high : floor_div(a.high, b.low)};
    }
    return a.low >= 0 && b.low >= 0 ? (bounds){0, a.high} : unbounded;
}

// Polynomials.

static int compare_factors(const term *a, const term *b) {
    for (int i = 0; i < MAX_DEGREE; i++) {
        if (a->factors[i] != b->factors[i]) {
            return (a->factors[i] ? a->factors[i]->id : -1) -
                   (b->factors[i] ? b->factors[i]->id : -1);
        }
    }
    return 0;
}

static void add_term(polynomial *p, term t) {
    int at = 0;
    while (at < p->count && compare_factors(&p->terms[at], &t) < 0) {
        at++;
    }
    term *place = &p->terms[at];
    if (at < p->count && compare_factors(place, &t) == 0) {
        p->overflowed |=
            __builtin_add_overflow(place->coefficient, t.coefficient, &place->coefficient);
        if (place->coefficient == 0) {
            memmove(place, place + 1, (size_t)(--p->count - at) * sizeof t);
        }
    } else if (p->count == MAX_TERMS) {
        p->overflowed = true;
    } else if (t.coefficient != 0) {
        memmove(place + 1, place, (size_t)(p->count++ - at) * sizeof t);
        *place = t;
    }
}

static void add_product(polynomial *p, const term *a, const term *b) {
    term product = {0};
    int a_degree = degree_of(a);
    int b_degree = degree_of(b);
    if (a_degree + b_degree > MAX_DEGREE ||
        __builtin_mul_overflow(a->coefficient, b->coefficient, &product.coefficient)) {
        p->overflowed = true;
        return;
    }
    for (int i = 0, j = 0, degree = 0;;) {
        tg_size left = i < a_degree ? a->factors[i] : NULL;
        tg_size right = j < b_degree ? b->factors[j] : NULL;
        bool from_a = left && (!right || left->id < right->id);
        tg_size factor = from_a ? left : right;
        if (!factor) {
            break;
        }
        i += from_a;
        j += !from_a;
        bool is_own_square = factor->bounds.low >= 0 && factor->bounds.high <= 1;
        if (!is_own_square || degree == 0 || product.factors[degree - 1] != factor) {
            product.factors[degree++] = factor;
        }
    }
    add_term(p, product);
}

// Adds `scale` times `size`.
static void add_multiple(polynomial *p, tg_size size, int64_t scale) {
    for (int i = 0; i < size->term_count; i++) {
        add_product(p, &size->terms[i], &(term){.coefficient = scale});
    }
}

// Whether `divisor` goes into `t` exactly.
static bool divide_term(const term *t, const term *divisor, term *out_quotient) {
    if (floor_mod(t->coefficient, divisor->coefficient) != 0) {
        return false;
    }
    *out_quotient = (term){.coefficient = floor_div(t->coefficient, divisor->coefficient)};
    int matched = 0;
    for (int i = 0; i < MAX_DEGREE && t->factors[i]; i++) {
        if (t->factors[i] == divisor->factors[matched]) {
            matched++;
        } else {
            out_quotient->factors[i - matched] = t->factors[i];
        }
    }
    return matched == degree_of(divisor);
}

// Interning.

tg_size_pool *tg_size_pool_create(tg_arena *arena) {
    tg_size_pool *pool = TG_NEW(arena, tg_size_pool, 1);
    pool->arena = arena;
    return pool;
}

static tg_size add_node(tg_size_pool *pool, struct tg_size_node description) {
    struct tg_size_node *node = tg_arena_copy(pool->arena, &description, 1, sizeof description);
    node->pool = pool;
    node->id = pool->sizes.count;
    if (node->kind != POLYNOMIAL) {
        node->term_count = 1;
        node->terms = tg_arena_copy(pool->arena, &(term){1, {node}}, 1, sizeof(term));
    }
    node->estimate = node->kind == SYMBOL ? 1 : evaluate(node, NULL);
    TG_PUSH(pool->arena, &pool->sizes, node);
    return node;
}

static tg_size intern(tg_size_pool *pool, const polynomial *p) {
    if (p->count == 1 && p->terms[0].coefficient == 1 && degree_of(&p->terms[0]) == 1) {
        return p->terms[0].factors[0];
    }
    size_t bytes = (size_t)p->count * sizeof(term);
    tg_size size = tg_map_get(&pool->polynomials, p->terms, bytes);
    if (!size) {
        const term *terms = tg_arena_copy(pool->arena, p->terms, p->count, sizeof(term));
        size = add_node(pool, (struct tg_size_node){.term_count = p->count,
                                                    .terms = terms,
                                                    .bounds = polynomial_bounds(p)});
        tg_map_put(pool->arena, &pool->polynomials, p->terms, bytes, (void *)size);
    }
    return size;
}

// An atom, or its value if the operands or the bounds leave only one.
static tg_size atom(size_kind kind, const tg_size *operands, int count, bounds range) {
    tg_size_pool *pool = operands[0]->pool;
    int key[MAX_OPERANDS + 1] = {(int)kind};
    int64_t values[MAX_OPERANDS] = {0};
    bool is_constant = true;
    for (int i = 0; i < count; i++) {
        key[i + 1] = operands[i]->id;
        is_constant &= tg_size_is_constant(operands[i], &values[i]);
    }
    if (is_constant || range.low == range.high) {
        return tg_size_constant(pool, is_constant ? apply(kind, values, count) : range.low);
    }
    size_t bytes = (size_t)(count + 1) * sizeof(int);
    tg_size size = tg_map_get(&pool->atoms, key, bytes);
    if (!size) {
        const tg_size *copy = tg_arena_copy(pool->arena, operands, count, sizeof(tg_size));
        size = add_node(
            pool, (struct tg_size_node){
                      .kind = kind, .operand_count = count, .operands = copy, .bounds = range});
        tg_map_put(pool->arena, &pool->atoms, key, bytes, (void *)size);
    }
    return size;
}

static tg_size pair(size_kind kind, tg_size a, tg_size b, bounds range) {
    return atom(kind, (tg_size[]){a, b}, 2, range);
}

static tg_size unordered_pair(size_kind kind, tg_size a, tg_size b, bounds range) {
    return a->id < b->id ? pair(kind, a, b, range) : pair(kind, b, a, range);
}

tg_size tg_size_constant(tg_size_pool *pool, int64_t value) {
    polynomial p = {0};
    add_term(&p, (term){.coefficient = value});
    return intern(pool, &p);
}

tg_size tg_size_symbol(tg_size_pool *pool, bool is_extent) {
    bounds range = {is_extent ? 0 : INT64_MIN, INT64_MAX};
    return add_node(pool, (struct tg_size_node){
                              .kind = SYMBOL, .symbol = pool->symbol_count++, .bounds = range});
}

// Arithmetic.

tg_size tg_size_add(tg_size a, tg_size b) {
    polynomial sum = {0};
    add_multiple(&sum, a, 1);
    add_multiple(&sum, b, 1);
    return sum.overflowed ? unordered_pair(SUM, a, b, add_bounds(a->bounds, b->bounds))
                          : intern(a->pool, &sum);
}

tg_size tg_size_mul(tg_size a, tg_size b) {
    polynomial product = {0};
    for (int i = 0; i < a->term_count; i++) {
        for (int j = 0; j < b->term_count; j++) {
            add_product(&product, &a->terms[i], &b->terms[j]);
        }
    }
    return product.overflowed ? unordered_pair(PRODUCT, a, b, multiply_bounds(a->bounds, b->bounds))
                              : intern(a->pool, &product);
}

tg_size tg_size_sub(tg_size a, tg_size b) {
    return tg_size_add(a, tg_size_times(b, -1));
}

tg_size tg_size_plus(tg_size a, int64_t b) {
    return tg_size_add(a, tg_size_constant(a->pool, b));
}

tg_size tg_size_times(tg_size a, int64_t b) {
    return tg_size_mul(a, tg_size_constant(a->pool, b));
}

tg_size tg_size_product(tg_size_pool *pool, const tg_size *factors, int count) {
    tg_size product = tg_size_constant(pool, 1);
    for (int i = 0; i < count; i++) {
        product = tg_size_mul(product, factors[i]);
    }
    return product;
}

// Gives `rest` and a quotient such that a = quotient * b + rest, with as little in `rest` as shows.
static tg_size divide_exactly(tg_size a, tg_size b, tg_size *out_rest) {
    if (a == b || b->term_count != 1) {
        *out_rest = a == b ? tg_size_constant(a->pool, 0) : a;
        return tg_size_constant(a->pool, a == b);
    }
    polynomial quotient = {0};
    polynomial rest = {0};
    int64_t divisor;
    for (const term *t = a->terms; t < a->terms + a->term_count; t++) {
        term part;
        if (divide_term(t, b->terms, &part)) {
            add_term(&quotient, part);
        } else if (degree_of(t) == 0 && tg_size_is_constant(b, &divisor)) {
            add_term(&quotient, (term){.coefficient = floor_div(t->coefficient, divisor)});
            add_term(&rest, (term){.coefficient = floor_mod(t->coefficient, divisor)});
        } else {
            add_term(&rest, *t);
        }
    }
    *out_rest = intern(a->pool, &rest);
    return intern(a->pool, &quotient);
}

tg_size tg_size_div(tg_size a, tg_size b) {
    tg_size rest;
    tg_size quotient = divide_exactly(a, b, &rest);
    return tg_size_is(rest, 0)
               ? quotient
               : tg_size_add(quotient,
                             pair(QUOTIENT, rest, b, quotient_bounds(rest->bounds, b->bounds)));
}

tg_size tg_size_mod(tg_size a, tg_size b) {
    tg_size rest;
    divide_exactly(a, b, &rest);
    if (tg_size_is(rest, 0) || (rest->bounds.low >= 0 && rest->bounds.high < b->bounds.low)) {
        return rest;
    }
    int64_t high = b->bounds.high == INT64_MAX ? INT64_MAX : tg_max(b->bounds.high, 1) - 1;
    return pair(REMAINDER, rest, b, (bounds){tg_min(b->bounds.low, 0), high});
}

tg_size tg_size_ceil_div(tg_size a, tg_size b) {
    if (b->bounds.low >= 0 && !tg_size_is(tg_size_mod(a, b), 0)) {
        return tg_size_div(tg_size_plus(tg_size_add(a, b), -1), b);
    }
    return tg_size_times(tg_size_div(tg_size_times(a, -1), b), -1);
}

// Comparisons.

// Whether a + gap <= b can be proved.
static bool is_below(tg_size a, tg_size b, int64_t gap, int depth) {
    polynomial difference = {0};
    add_multiple(&difference, b, 1);
    add_multiple(&difference, a, -1);
    if (!difference.overflowed && polynomial_bounds(&difference).low >= gap) {
        return true;
    }
    if (depth++ == MAX_PROOF_DEPTH) {
        return false;
    }
    if (a->kind == MINIMUM || a->kind == MAXIMUM) {
        int proved =
            is_below(a->operands[0], b, gap, depth) + is_below(a->operands[1], b, gap, depth);
        if (proved >= (a->kind == MINIMUM ? 1 : 2)) {
            return true;
        }
    }
    if (b->kind == MINIMUM || b->kind == MAXIMUM) {
        int proved =
            is_below(a, b->operands[0], gap, depth) + is_below(a, b->operands[1], gap, depth);
        return proved >= (b->kind == MAXIMUM ? 1 : 2);
    }
    return false;
}

tg_size tg_size_min(tg_size a, tg_size b) {
    if (is_below(a, b, 0, 0)) {
        return a;
    }
    bounds range = {tg_min(a->bounds.low, b->bounds.low), tg_min(a->bounds.high, b->bounds.high)};
    return is_below(b, a, 0, 0) ? b : unordered_pair(MINIMUM, a, b, range);
}

tg_size tg_size_max(tg_size a, tg_size b) {
    if (is_below(a, b, 0, 0)) {
        return b;
    }
    bounds range = {tg_max(a->bounds.low, b->bounds.low), tg_max(a->bounds.high, b->bounds.high)};
    return is_below(b, a, 0, 0) ? a : unordered_pair(MAXIMUM, a, b, range);
}

tg_size tg_size_equal(tg_size a, tg_size b) {
    if (a == b || is_below(a, b, 1, 0) || is_below(b, a, 1, 0)) {
        return tg_size_constant(a->pool, a == b);
    }
    return unordered_pair(EQUAL, a, b, (bounds){0, 1});
}

tg_size tg_size_less(tg_size a, tg_size b) {
    return pair(LESS, a, b, (bounds){is_below(a, b, 1, 0), !is_below(b, a, 0, 0)});
}

tg_size tg_size_select(tg_size condition, tg_size if_true, tg_size if_false) {
    int64_t value = 0;
    if (if_true == if_false || tg_size_is_constant(condition, &value)) {
        return value ? if_true : if_false;
    }
    return atom(SELECT, (tg_size[]){condition, if_true, if_false}, 3,
                join_bounds(if_true->bounds, if_false->bounds));
}

// A broadcast is the set of the extents that went into it, by rising id.
tg_size tg_size_broadcast(tg_size a, tg_size b) {
    if (a == b || tg_size_is(b, 1) || (tg_size_is_constant(a, NULL) && !tg_size_is(a, 1))) {
        return a;
    }
    if (tg_size_is(a, 1) || tg_size_is_constant(b, NULL)) {
        return b;
    }
    const tg_size *left = a->kind == BROADCAST ? a->operands : &a;
    const tg_size *right = b->kind == BROADCAST ? b->operands : &b;
    int left_count = a->kind == BROADCAST ? a->operand_count : 1;
    int right_count = b->kind == BROADCAST ? b->operand_count : 1;
    tg_size members[2 * MAX_OPERANDS] = {a};
    int count = 0;
    for (int i = 0, j = 0; i < left_count || j < right_count;) {
        bool from_left = j == right_count || (i < left_count && left[i]->id < right[j]->id);
        tg_size member = from_left ? left[i++] : right[j++];
        if (count == 0 || members[count - 1] != member) {
            members[count++] = member;
        }
    }
    bounds range = join_bounds(a->bounds, b->bounds);
    return count > MAX_OPERANDS ? unordered_pair(BROADCAST, a, b, range)
                                : atom(BROADCAST, members, count, range);
}

// Questions.

bool tg_size_is_constant(tg_size size, int64_t *out_value) {
    if (size->term_count > 1 || (size->term_count == 1 && size->terms[0].factors[0])) {
        return false;
    }
    if (out_value) {
        *out_value = size->estimate;
    }
    return true;
}

bool tg_size_is(tg_size size, int64_t value) {
    return tg_size_is_constant(size, NULL) && size->estimate == value;
}

bool tg_size_is_nonnegative(tg_size size) {
    return size->bounds.low >= 0;
}

bool tg_size_is_at_most(tg_size size, int64_t limit) {
    return size->bounds.high <= limit;
}

int64_t tg_size_estimate(tg_size size) {
    return size->estimate;
}

int tg_size_id(tg_size size) {
    return size->id;
}

int tg_size_count(const tg_size_pool *pool) {
    return pool->sizes.count;
}

int tg_size_symbol_count(const tg_size_pool *pool) {
    return pool->symbol_count;
}
