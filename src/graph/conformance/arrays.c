#include "graph/conformance/arrays.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "trace/counters.h"

enum {
    GUARD_BYTES = 4 * TG_DEVICE_ALIGNMENT
};

// None is subnormal in f32, since a device may flush those.
static tg_scalar draw_special_float(tg_attempt *attempt, tg_dtype dtype) {
    static const double specials[] = {0,   1,   0.5, 1.5,  2.5, 1e-3,    100,
                                      300, 7e4, 5e9, 1e20, NAN, INFINITY};
    double value = specials[tg_attempt_between(attempt, 0, TG_COUNT_OF(specials) - 1)];
    return tg_scalar_of(dtype, tg_attempt_between(attempt, 0, 1) ? value : -value);
}

static tg_scalar draw_special_integer(tg_attempt *attempt, tg_dtype dtype) {
    uint64_t width = 8 * (uint64_t)tg_dtype_bytes(dtype);
    uint64_t top = 1ULL << (width - 1);
    uint64_t any = tg_attempt_bits(attempt);
    uint64_t specials[] = {0, UINT64_MAX, top, top - 1, width, width - 1, any, any >> any % 64};
    return tg_scalar_read(dtype,
                          &specials[tg_attempt_between(attempt, 0, TG_COUNT_OF(specials) - 1)]);
}

static tg_scalar draw_element(tg_attempt *attempt, tg_dtype dtype, tg_distribution from) {
    bool is_float = tg_dtype_is(dtype, TG_KIND_FLOAT);
    if (dtype == TG_BOOL) {
        return (tg_scalar){.integer = tg_attempt_between(attempt, 0, 1)};
    }
    if (from.draw == TG_DRAW_HOSTILE && tg_attempt_between(attempt, 0, 1)) {
        return is_float ? draw_special_float(attempt, dtype) : draw_special_integer(attempt, dtype);
    }
    if (is_float && from.draw != TG_DRAW_WHOLE) {
        return tg_scalar_of(dtype, tg_attempt_real(attempt, from.lowest, from.highest));
    }
    int64_t whole = tg_attempt_between(attempt, (int64_t)from.lowest, (int64_t)from.highest);
    return tg_scalar_convert((tg_scalar){.integer = whole}, TG_I64, dtype);
}

char *tg_elements_draw(tg_attempt *attempt, tg_dtype dtype, int64_t count, tg_distribution from) {
    int width = tg_dtype_bytes(dtype);
    char *contents = TG_NEW(attempt->arena, char, count *width);
    for (int64_t i = 0; i < count; i++) {
        tg_scalar_write(dtype, draw_element(attempt, dtype, from), contents + i * width);
    }
    return contents;
}

const char *tg_placement_text(tg_placement placement) {
    return placement == TG_PLACE_GUARDED ? "with buffers at offsets into their allocations"
                                         : "with each buffer a whole allocation";
}

tg_guarded tg_guarded_place(tg_attempt *attempt, tg_placement placement, const char *name,
                            const void *contents, int64_t bytes, int width) {
    tg_guarded array = {.name = name, .bytes = bytes};
    if (placement == TG_PLACE_GUARDED) {
        array.before = GUARD_BYTES + width * tg_attempt_between(attempt, 0, 1);
        array.after = GUARD_BYTES;
    }
    int64_t total = array.before + bytes + array.after;
    char *image = TG_NEW(attempt->arena, char, total);
    // This is NaN in every float dtype. It varies, so that a copy of one guard to another shows.
    char low = (char)tg_attempt_between(attempt, 0xf1, 0xfe);
    for (int64_t i = 0; i < total; i++) {
        image[i] = (char)(i % 2 ? 0xff : low);
    }
    if (contents) {
        memcpy(image + array.before, contents, (size_t)bytes);
    }
    array.image = image;
    if (total > 0) {
        char *allocation = tg_attempt_allocate(attempt, total);
        tg_attempt_upload(attempt, allocation, image, total);
        array.address = allocation + array.before;
    }
    return array;
}

const char *tg_guarded_fetch(tg_attempt *attempt, const tg_guarded *array) {
    int64_t end = array->before + array->bytes;
    if (!array->address) {
        return array->image;
    }
    char *image = tg_attempt_download(attempt, array->address - array->before, end + array->after);
    for (int64_t i = 0; i < array->before; i++) {
        TG_EXPECT(attempt, image[i] == array->image[i],
                  "something wrote %" PRId64 " bytes before the start of %s", array->before - i,
                  array->name);
    }
    for (int64_t i = end; i < end + array->after; i++) {
        TG_EXPECT(attempt, image[i] == array->image[i],
                  "something wrote byte %" PRId64 " of %s, which has only %" PRId64,
                  i - array->before, array->name, array->bytes);
    }
    return image + array->before;
}

void tg_guarded_expect_unchanged(tg_attempt *attempt, const tg_guarded *array) {
    const char *what = tg_arena_format(attempt->arena, "%s, which is only read,", array->name);
    tg_attempt_compare_bytes(attempt, what, tg_guarded_fetch(attempt, array),
                             array->image + array->before, array->bytes);
}

bool tg_element_agrees(tg_dtype dtype, tg_scalar actual, tg_scalar expected, double tolerance) {
    if (!tg_dtype_is(dtype, TG_KIND_FLOAT)) {
        return actual.integer == expected.integer;
    }
    if (!isfinite(expected.real)) {
        return isnan(expected.real) ? isnan(actual.real) : actual.real == expected.real;
    }
    return fabs(actual.real - expected.real) <= tolerance;
}

const char *tg_element_text(tg_arena *arena, tg_dtype dtype, tg_scalar element) {
    if (tg_dtype_is(dtype, TG_KIND_FLOAT)) {
        return tg_arena_format(arena, "%.*g", dtype == TG_F64 ? 17 : 9, element.real);
    }
    return dtype == TG_U64 ? tg_arena_format(arena, "%" PRIu64, (uint64_t)element.integer)
                           : tg_arena_format(arena, "%" PRId64, element.integer);
}

tg_launch_counts tg_launches_count(void) {
    return (tg_launch_counts){tg_counter_read(TG_COUNTER_LAUNCHES),
                              tg_counter_read(TG_COUNTER_DEVICE_LAUNCHES)};
}

void tg_launches_expect(tg_attempt *attempt, tg_launch_counts before, int64_t least) {
    tg_launch_counts now = tg_launches_count();
    int64_t all = now.all - before.all;
    int64_t on_devices = now.on_devices - before.on_devices;
    int64_t own = tg_device_is_host(attempt->device) ? all - on_devices : on_devices;
    TG_EXPECT(attempt, own == all && own >= least,
              "the device ran %" PRId64 " of %" PRId64 " launches, and at least %" PRId64
              " were due",
              own, all, least);
}
