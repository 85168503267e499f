// The table of element types, and conversions of single values between them.
#include "base/dtype.h"

#include <float.h>
#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are read as little-endian");

static const struct {
    const char *name;
    int bytes;
    tg_kind kind;
} dtypes[] = {

#define X(name, text, bytes, kind) {text, bytes, TG_KIND_##kind},
    TG_DTYPES(X)
#undef X
};

const char *tg_dtype_name(tg_dtype dtype) {
    return dtypes[dtype].name;
}

int tg_dtype_bytes(tg_dtype dtype) {
    return dtypes[dtype].bytes;
}

bool tg_dtype_is(tg_dtype dtype, tg_kind kinds) {
    return (dtypes[dtype].kind & kinds) != 0;
}

double tg_dtype_greatest(tg_dtype dtype) {
    static const double greatest[TG_DTYPE_COUNT] = {
        [TG_F16] = 0x1.ffcp15, [TG_BF16] = 0x1.fep127, [TG_F32] = FLT_MAX, [TG_F64] = DBL_MAX};
    return greatest[dtype];
}

// f16 and bf16 differ only in how they share 15 bits between exponent and fraction.
typedef struct half_format {
    int fraction_bits;
    int bias;
    uint16_t infinity;
} half_format;

enum {
    HALF_SIGN = 0x8000
};

static half_format format_of(tg_dtype dtype) {
    return dtype == TG_F16 ? (half_format){10, 15, 0x7c00} : (half_format){7, 127, 0x7f80};
}

static double decode_half(half_format format, uint16_t bits) {
    int rest = bits & ~HALF_SIGN;
    double magnitude = rest == format.infinity ? INFINITY : NAN;
    if (rest < format.infinity) {
        int exponent = rest >> format.fraction_bits ? rest >> format.fraction_bits : 1;
        int significand = rest - ((exponent - 1) << format.fraction_bits);
        magnitude = ldexp(significand, exponent - format.bias - format.fraction_bits);
    }
    return copysign(magnitude, bits & HALF_SIGN ? -1 : 1);
}

static uint16_t encode_half(half_format format, double value) {
    int sign = signbit(value) ? HALF_SIGN : 0;
    double magnitude = fabs(value);
    if (isnan(value)) {
        return (uint16_t)(sign | format.infinity | 1 << (format.fraction_bits - 1));
    }
    if (magnitude >= ldexp(2, format.bias)) {
        return (uint16_t)(sign | format.infinity);
    }
    int least = 1 - format.bias;
    int exponent = magnitude < ldexp(1, least) ? least : ilogb(magnitude);
    // A significand that rounds up to the next power of two carries into the exponent.
    int significand = (int)nearbyint(ldexp(magnitude, format.fraction_bits - exponent));
    return (uint16_t)(sign | (((exponent - least) << format.fraction_bits) + significand));
}

static double round_real(tg_dtype dtype, double value) {
    if (dtype == TG_F64) {
        return value;
    }
    if (dtype == TG_F32) {
        return (float)value;
    }
    return decode_half(format_of(dtype), encode_half(format_of(dtype), value));
}

static int64_t wrap(tg_dtype dtype, uint64_t bits) {
    int unused = 64 - 8 * dtypes[dtype].bytes;
    bits <<= unused;
    return tg_dtype_is(dtype, TG_KIND_SIGNED) ? (int64_t)bits >> unused : (int64_t)(bits >> unused);
}

static int64_t saturate(tg_dtype dtype, double value) {
    bool is_signed = tg_dtype_is(dtype, TG_KIND_SIGNED);
    int bits = 8 * dtypes[dtype].bytes - is_signed;
    uint64_t highest = UINT64_MAX >> (64 - bits);
    double limit = ldexp(1, bits);
    if (value >= limit) {
        return (int64_t)highest;
    }
    if (value > 0) {
        return (int64_t)(uint64_t)value;
    }
    if (isnan(value) || !is_signed) {
        return 0;
    }
    return value <= -limit ? (int64_t)~highest : (int64_t)value;
}

static double integer_to_real(int64_t integer, tg_dtype from, tg_dtype to) {
    bool is_negative = from != TG_U64 && integer < 0;
    uint64_t magnitude = is_negative ? -(uint64_t)integer : (uint64_t)integer;
    // On the way to a narrower float, the bits that f64 would round away become one sticky bit,
    // so that the value is rounded only once.
    uint64_t lost = 0x7ff;
    if (to != TG_F64 && magnitude >> 53 && (magnitude & lost)) {
        magnitude = (magnitude & ~lost) | (lost + 1);
    }
    return round_real(to, is_negative ? -(double)magnitude : (double)magnitude);
}

tg_scalar tg_scalar_convert(tg_scalar value, tg_dtype from, tg_dtype to) {
    bool is_real = tg_dtype_is(from, TG_KIND_FLOAT);
    if (to == TG_BOOL) {
        return (tg_scalar){.integer = is_real ? value.real != 0 : value.integer != 0};
    }
    if (tg_dtype_is(to, TG_KIND_FLOAT)) {
        return (tg_scalar){.real = is_real ? round_real(to, value.real)
                                           : integer_to_real(value.integer, from, to)};
    }
    return (tg_scalar){.integer =
                           is_real ? saturate(to, value.real) : wrap(to, (uint64_t)value.integer)};
}

tg_scalar tg_scalar_of(tg_dtype dtype, double value) {
    return tg_scalar_convert((tg_scalar){.real = value}, TG_F64, dtype);
}

typedef union element_bits {
    uint64_t integer;
    uint16_t half;
    float single;
    double real;
} element_bits;

tg_scalar tg_scalar_read(tg_dtype dtype, const void *element) {
    element_bits bits = {0};
    memcpy(&bits, element, (size_t)dtypes[dtype].bytes);
    switch (dtype) {
    case TG_F16:
    case TG_BF16:
        return (tg_scalar){.real = decode_half(format_of(dtype), bits.half)};
    case TG_F32:
        return (tg_scalar){.real = bits.single};
    case TG_F64:
        return (tg_scalar){.real = bits.real};
    default:
        return tg_scalar_convert((tg_scalar){.integer = (int64_t)bits.integer}, TG_U64, dtype);
    }
}

void tg_scalar_write(tg_dtype dtype, tg_scalar value, void *out_element) {
    element_bits bits = {.integer = (uint64_t)value.integer};
    if (dtype == TG_F16 || dtype == TG_BF16) {
        bits.half = encode_half(format_of(dtype), value.real);
    } else if (dtype == TG_F32) {
        bits.single = (float)value.real;
    }
    memcpy(out_element, &bits, (size_t)dtypes[dtype].bytes);
}
