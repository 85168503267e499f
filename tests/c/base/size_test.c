// Sizes: the normal form, what can be proved, and random expressions against plain arithmetic.
#include "base/size.h"

#include <math.h>

#include "base/integer.h"
#include "test.h"

TEST(arithmetic_cancels) {
    tg_size_pool *pool = tg_size_pool_create(arena);
    tg_size a = tg_size_symbol(pool, true);
    tg_size b = tg_size_symbol(pool, true);
    tg_size two = tg_size_constant(pool, 2);
    CHECK(tg_size_mul(tg_size_add(a, b), tg_size_sub(a, b)) ==
          tg_size_sub(tg_size_mul(a, a), tg_size_mul(b, b)));
    CHECK(tg_size_div(tg_size_times(a, 128), tg_size_constant(pool, 128)) == a);
    CHECK(tg_size_div(tg_size_times(tg_size_mul(a, b), 6), tg_size_times(b, 2)) ==
          tg_size_times(a, 3));
    CHECK(tg_size_is(tg_size_mod(tg_size_plus(tg_size_times(a, 4), 3), two), 1));
    CHECK(tg_size_ceil_div(a, two) == tg_size_plus(tg_size_div(tg_size_plus(a, -1), two), 1));
    CHECK_EQUAL(tg_size_estimate(tg_size_plus(tg_size_times(tg_size_mul(a, b), 6), 1)), 7);
}

TEST(extents_decide_comparisons) {
    tg_size_pool *pool = tg_size_pool_create(arena);
    tg_size extent = tg_size_symbol(pool, true);
    tg_size any = tg_size_symbol(pool, false);
    tg_size zero = tg_size_constant(pool, 0);
    CHECK(tg_size_max(extent, zero) == extent);
    CHECK(tg_size_max(any, zero) != any);
    CHECK(tg_size_is_nonnegative(tg_size_max(any, zero)));
    CHECK(tg_size_is(tg_size_less(extent, zero), 0));
    CHECK(tg_size_is(tg_size_equal(tg_size_plus(extent, 1), zero), 0));
    CHECK(tg_size_min(tg_size_min(extent, any), any) == tg_size_min(any, extent));
    CHECK(!tg_size_is_constant(tg_size_less(any, extent), NULL));
}

TEST(broadcast_absorbs) {
    tg_size_pool *pool = tg_size_pool_create(arena);
    tg_size a = tg_size_symbol(pool, true);
    tg_size b = tg_size_symbol(pool, true);
    tg_size both = tg_size_broadcast(a, b);
    CHECK(tg_size_broadcast(b, a) == both);
    CHECK(tg_size_broadcast(both, a) == both);
    CHECK(tg_size_broadcast(tg_size_constant(pool, 1), a) == a);
    CHECK(tg_size_is(tg_size_broadcast(a, tg_size_constant(pool, 5)), 5));

    int64_t *values = TG_NEW(arena, int64_t, tg_size_count(pool));
    tg_size_evaluate(pool, (int64_t[]){1, 0}, values);
    CHECK_EQUAL(values[tg_size_id(both)], 0);
    tg_size_evaluate(pool, (int64_t[]){7, 1}, values);
    CHECK_EQUAL(values[tg_size_id(both)], 7);
}

TEST(growth_is_bounded_and_saturates) {
    enum {
        FACTORS = 40
    };

    tg_size_pool *pool = tg_size_pool_create(arena);
    tg_size product = tg_size_constant(pool, 1);
    int64_t symbols[FACTORS];
    for (int i = 0; i < FACTORS; i++) {
        product = tg_size_mul(product, tg_size_plus(tg_size_symbol(pool, true), 1));
        symbols[i] = 1;
    }
    CHECK(tg_size_count(pool) < 10 * FACTORS);
    int64_t *values = TG_NEW(arena, int64_t, tg_size_count(pool));
    tg_size_evaluate(pool, symbols, values);
    CHECK_EQUAL(values[tg_size_id(product)], INT64_C(1) << FACTORS);
    symbols[3] = INT64_C(1) << FACTORS;
    tg_size_evaluate(pool, symbols, values);
    CHECK_EQUAL(values[tg_size_id(product)], INT64_MAX);
}

typedef struct known {
    tg_size size;
    int64_t value;
} known;

static int64_t floor_div(int64_t a, int64_t b) {
    return (int64_t)floor((double)a / (double)b);
}

static known combine(known a, known b, known c) {
    int64_t x = a.value;
    int64_t y = b.value;
    switch (test_random_between(y ? 0 : 3, 10)) {
    case 0:
        return (known){tg_size_div(a.size, b.size), floor_div(x, y)};
    case 1:
        return (known){tg_size_mod(a.size, b.size), x - floor_div(x, y) * y};
    case 2:
        return (known){tg_size_ceil_div(a.size, b.size), -floor_div(-x, y)};
    case 3:
        return (known){tg_size_add(a.size, b.size), x + y};
    case 4:
        return (known){tg_size_sub(a.size, b.size), x - y};
    case 5:
        return (known){tg_size_mul(a.size, b.size), x * y};
    case 6:
        return (known){tg_size_min(a.size, b.size), tg_min(x, y)};
    case 7:
        return (known){tg_size_max(a.size, b.size), tg_max(x, y)};
    case 8:
        return (known){tg_size_equal(a.size, b.size), x == y};
    case 9:
        return (known){tg_size_less(a.size, b.size), x < y};
    default:
        return (known){tg_size_select(tg_size_less(a.size, c.size), b.size, c.size),
                       x < c.value ? y : c.value};
    }
}

TEST(random_expressions_keep_their_values) {
    enum {
        SYMBOLS = 3,
        LEAVES = 6,
        COUNT = 40
    };

    for (int trial = 0; trial < 2000; trial++) {
        tg_size_pool *pool = tg_size_pool_create(arena);
        int64_t symbols[LEAVES];
        known all[COUNT];
        for (int i = 0; i < LEAVES; i++) {
            symbols[i] = test_random_between(i < SYMBOLS - 1 ? 0 : -4, 6);
            all[i] = (known){i < SYMBOLS ? tg_size_symbol(pool, i < SYMBOLS - 1)
                                         : tg_size_constant(pool, symbols[i]),
                             symbols[i]};
        }
        for (int i = LEAVES; i < COUNT;) {
            known a = all[test_random_between(0, i - 1)];
            known b = all[test_random_between(0, i - 1)];
            all[i] = combine(a, b, all[test_random_between(0, i - 1)]);
            i += all[i].value > -1000 && all[i].value < 1000;
        }
        int64_t *values = TG_NEW(arena, int64_t, tg_size_count(pool));
        tg_size_evaluate(pool, symbols, values);
        for (int i = 0; i < COUNT; i++) {
            test_note("trial %d, expression %d", trial, i);
            CHECK_EQUAL(values[tg_size_id(all[i].size)], all[i].value);
            CHECK(all[i].value >= 0 || !tg_size_is_nonnegative(all[i].size));
        }
    }
}
