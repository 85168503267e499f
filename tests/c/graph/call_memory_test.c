// The layout of a call's memory, and the stock that it comes from.
#include <string.h>

#include "base/integer.h"
#include "graph/execute/call_layout.h"
#include "graph/execute/stock.h"
#include "test.h"

enum {
    MEBIBYTE = 1 << 20
};

typedef struct tenant {
    tg_span *span;
    int64_t offset;
    int64_t bytes;
} tenant;

TEST(live_buffers_never_overlap_and_waste_little) {
    tg_call_layout layout = {.arena = arena};
    tenant tenants[40] = {{0}};
    int64_t live = 0;
    int64_t peak = 0;
    for (int round = 0; round < 20000; round++) {
        tenant *chosen = &tenants[test_random_between(0, TG_COUNT_OF(tenants) - 1)];
        if (chosen->span) {
            tg_call_layout_vacate(&layout, chosen->span);
            live -= chosen->bytes;
            chosen->span = NULL;
            continue;
        }
        int64_t bytes = test_random_between(1, 1 << test_random_between(4, 16));
        tg_span *span = tg_call_layout_place(&layout, bytes);
        int64_t offset = tg_span_offset(span);
        CHECK(offset % TG_BUFFER_ALIGNMENT == 0 && offset + bytes <= layout.bytes);
        for (const tenant *other = tenants; other < tenants + TG_COUNT_OF(tenants); other++) {
            CHECK(!other->span || other->offset + other->bytes <= offset ||
                  offset + bytes <= other->offset);
        }
        *chosen = (tenant){span, offset, bytes};
        peak = tg_max(peak, live += bytes);
    }
    CHECK_THAT(layout.bytes < 2 * peak, "%ld bytes for a peak of %ld", (long)layout.bytes,
               (long)peak);
}

TEST(the_hole_vacated_last_is_used_first) {
    tg_call_layout layout = {.arena = arena};
    tg_span *spans[6];
    for (int i = 0; i < TG_COUNT_OF(spans); i++) {
        spans[i] = tg_call_layout_place(&layout, 1024);
    }
    tg_call_layout_vacate(&layout, spans[0]);
    tg_call_layout_vacate(&layout, spans[4]);
    tg_call_layout_vacate(&layout, spans[2]);
    CHECK_EQUAL(tg_span_offset(tg_call_layout_place(&layout, 1024)), 2 * 1024);
    CHECK_EQUAL(tg_span_offset(tg_call_layout_place(&layout, 1024)), 4 * 1024);
    CHECK_EQUAL(tg_span_offset(tg_call_layout_place(&layout, 1024)), 0);
}

TEST(holes_join_and_the_last_one_grows) {
    tg_call_layout layout = {.arena = arena};
    tg_span *spans[4];
    for (int i = 0; i < TG_COUNT_OF(spans); i++) {
        spans[i] = tg_call_layout_place(&layout, 64);
    }
    tg_call_layout_vacate(&layout, spans[1]);
    tg_call_layout_vacate(&layout, spans[3]);
    tg_call_layout_vacate(&layout, spans[2]);
    CHECK_EQUAL(tg_span_offset(tg_call_layout_place(&layout, 640)), 64);
    CHECK_EQUAL(layout.bytes, 704);
}

static void place_too_much(void *context) {
    tg_call_layout layout = {.arena = context};
    tg_call_layout_place(&layout, TG_MAX_BYTES);
    tg_call_layout_place(&layout, TG_MAX_BYTES);
}

TEST(a_layout_that_would_overflow_fails) {
    CHECK_FAILS(tg_arena_run(arena, place_too_much, arena), TG_RESOURCE_EXHAUSTED, "too large");
}

static void *use(int64_t bytes, int64_t seconds) {
    void *memory = NULL;
    CHECK_OK(tg_stock_take(bytes, seconds, &memory));
    CHECK((uintptr_t)memory % TG_BUFFER_ALIGNMENT == 0);
    memset(memory, 1, (size_t)bytes);
    tg_stock_give_back(memory);
    return memory;
}

TEST(calls_in_turn_share_one_block) {
    use(MEBIBYTE, 0);
    void *block = use(5 * MEBIBYTE, 0);
    CHECK(use(100, 0) == block && use(5 * MEBIBYTE, 0) == block);
    CHECK_EQUAL(tg_stock_idle_bytes() / MEBIBYTE, 5);
    tg_stock_clear();
    CHECK_EQUAL(tg_stock_idle_bytes(), 0);
}

TEST(calls_at_once_get_the_smallest_blocks_that_fit) {
    void *big = NULL;
    CHECK_OK(tg_stock_take(MEBIBYTE, 0, &big));
    void *small = use(100, 0);
    CHECK(small != big);
    tg_stock_give_back(big);
    CHECK(use(100, 0) == small && use(MEBIBYTE, 0) == big);
}

TEST(a_block_goes_when_much_less_has_long_been_enough) {
    use(MEBIBYTE, 0);
    for (int i = 0; i < 10 * TG_STOCK_IDLE_CALLS; i++) {
        use(100, TG_STOCK_IDLE_SECONDS);
    }
    CHECK(tg_stock_idle_bytes() > MEBIBYTE);
    use(100, TG_STOCK_IDLE_SECONDS + 1);
    CHECK(tg_stock_idle_bytes() < MEBIBYTE / 8);
}

TEST(a_block_stays_for_rare_calls_that_need_it) {
    for (int hour = 0; hour < 2 * TG_STOCK_IDLE_CALLS; hour++) {
        use(hour % 2 ? 100 : MEBIBYTE, 3600L * hour);
        CHECK(tg_stock_idle_bytes() > MEBIBYTE);
    }
}

TEST(memory_that_cannot_be_had_is_a_status) {
    void *memory = NULL;
    CHECK_FAILS(tg_stock_take(TG_MAX_BYTES, 0, &memory), TG_RESOURCE_EXHAUSTED, "out of memory");
}
