// Conversions of single values, at the edges of each type.
#include <math.h>

#include "base/dtype.h"
#include "test.h"

static tg_scalar from_integer(int64_t value, tg_dtype from, tg_dtype to) {
    return tg_scalar_convert((tg_scalar){.integer = value}, from, to);
}

static uint16_t half_bits(tg_dtype dtype, double value) {
    uint16_t bits = 0;
    tg_scalar_write(dtype, tg_scalar_of(dtype, value), &bits);
    return bits;
}

static double half_value(tg_dtype dtype, int bits) {
    uint16_t element = (uint16_t)bits;
    return tg_scalar_read(dtype, &element).real;
}

TEST(halves_have_their_known_values) {
    CHECK(half_value(TG_F16, 0x3c00) == 1);
    CHECK(half_value(TG_F16, 0xfbff) == -65504);
    CHECK(half_value(TG_F16, 1) == 0x1p-24);
    CHECK(half_value(TG_F16, 0x7c00) == INFINITY);
    CHECK(isnan(half_value(TG_F16, 0x7c01)));
    CHECK_EQUAL(half_bits(TG_F16, -0.0), 0x8000);
    CHECK_EQUAL(half_bits(TG_F16, 65519.9), 0x7bff);
    CHECK_EQUAL(half_bits(TG_F16, 65520), 0x7c00);
    CHECK_EQUAL(half_bits(TG_F16, NAN), 0x7e00);
    CHECK_EQUAL(half_bits(TG_BF16, -1e300), 0xff80);
}

TEST(a_bf16_is_the_upper_half_of_an_f32) {
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        uint32_t single = bits << 16;
        CHECK_CLOSE(half_value(TG_BF16, (int)bits), tg_scalar_read(TG_F32, &single).real, 0);
    }
}

TEST(halves_round_to_nearest_even) {
    for (tg_dtype dtype = TG_F16; dtype <= TG_BF16; dtype++) {
        for (int bits = 0; isfinite(half_value(dtype, bits + 1)); bits++) {
            double middle = (half_value(dtype, bits) + half_value(dtype, bits + 1)) / 2;
            CHECK_EQUAL(half_bits(dtype, half_value(dtype, bits)), bits);
            CHECK_EQUAL(half_bits(dtype, nextafter(middle, 0)), bits);
            CHECK_EQUAL(half_bits(dtype, middle), bits + bits % 2);
            CHECK_EQUAL(half_bits(dtype, nextafter(middle, INFINITY)), bits + 1);
        }
    }
}

TEST(large_integers_round_once) {
    for (int i = 0; i < 10000; i++) {
        int64_t value = (int64_t)(test_random() << 38) + test_random_between(0, 2);
        value >>= test_random_between(0, 8);
        CHECK(from_integer(value, TG_I64, TG_F32).real == (float)value);
        CHECK(from_integer(value, TG_U64, TG_F32).real == (float)(uint64_t)value);
        CHECK(from_integer(value, TG_I64, TG_F64).real == (double)value);
    }
}

TEST(floats_saturate_and_integers_wrap) {
    CHECK_EQUAL(tg_scalar_of(TG_I8, -2.9).integer, -2);
    CHECK_EQUAL(tg_scalar_of(TG_I8, 128).integer, 127);
    CHECK_EQUAL(tg_scalar_of(TG_I8, -1e9).integer, -128);
    CHECK_EQUAL(tg_scalar_of(TG_U8, -1).integer, 0);
    CHECK_EQUAL(tg_scalar_of(TG_I32, NAN).integer, 0);
    CHECK_EQUAL(tg_scalar_of(TG_I64, 0x1p63).integer, INT64_MAX);
    CHECK_EQUAL(tg_scalar_of(TG_I64, -INFINITY).integer, INT64_MIN);
    CHECK_EQUAL(tg_scalar_of(TG_U64, 0x1p63).integer, INT64_MIN);
    CHECK_EQUAL(tg_scalar_of(TG_U64, INFINITY).integer, -1);
    CHECK_EQUAL(tg_scalar_of(TG_BOOL, NAN).integer, 1);
    CHECK_EQUAL(tg_scalar_of(TG_BOOL, -0.0).integer, 0);
    CHECK_EQUAL(from_integer(200, TG_I32, TG_I8).integer, -56);
    CHECK_EQUAL(from_integer(-1, TG_I8, TG_U32).integer, UINT32_MAX);
    CHECK_EQUAL(from_integer(256, TG_I32, TG_BOOL).integer, 1);
}

TEST(values_survive_memory) {
    for (tg_dtype dtype = 0; dtype < TG_DTYPE_COUNT; dtype++) {
        void *element = tg_arena_allocate(arena, 1, (size_t)tg_dtype_bytes(dtype));
        tg_scalar value = from_integer(-77, TG_I32, dtype);
        tg_scalar_write(dtype, value, element);
        CHECK_EQUAL(tg_scalar_read(dtype, element).integer, value.integer);
    }
    CHECK_EQUAL(tg_scalar_read(TG_BOOL, &(uint8_t){2}).integer, 1);
}
