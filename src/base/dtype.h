// Element types, and single values of them.
#ifndef TG_BASE_DTYPE_H
#define TG_BASE_DTYPE_H

#include <stdbool.h>
#include <stdint.h>

#include "tegula/array.h"

// Users' tensors have up to 8 axes. Windows and reductions add some of their own.
enum {
    TG_MAX_RANK = 12
};

// Bits, so that a table can name the kinds that an operation accepts.
typedef enum tg_kind {
    TG_KIND_BOOL = 1,
    TG_KIND_SIGNED = 2,
    TG_KIND_UNSIGNED = 4,
    TG_KIND_FLOAT = 8,
    TG_KIND_INTEGER = TG_KIND_SIGNED | TG_KIND_UNSIGNED,
    TG_KIND_BITS = TG_KIND_BOOL | TG_KIND_INTEGER,
    TG_KIND_NUMBER = TG_KIND_INTEGER | TG_KIND_FLOAT,
    TG_KIND_ANY = TG_KIND_BOOL | TG_KIND_NUMBER,
} tg_kind;

// Name, text, bytes, kind.
#define TG_DTYPES(X)                                                                               \
    X(BOOL, "bool", 1, BOOL)                                                                       \
    X(I8, "i8", 1, SIGNED)                                                                         \
    X(I16, "i16", 2, SIGNED)                                                                       \
    X(I32, "i32", 4, SIGNED)                                                                       \
    X(I64, "i64", 8, SIGNED)                                                                       \
    X(U8, "u8", 1, UNSIGNED)                                                                       \
    X(U16, "u16", 2, UNSIGNED)                                                                     \
    X(U32, "u32", 4, UNSIGNED)                                                                     \
    X(U64, "u64", 8, UNSIGNED)                                                                     \
    X(F16, "f16", 2, FLOAT)                                                                        \
    X(BF16, "bf16", 2, FLOAT)                                                                      \
    X(F32, "f32", 4, FLOAT)                                                                        \
    X(F64, "f64", 8, FLOAT)

#define TG_DTYPE_COUNT (TG_F64 + 1)

const char *tg_dtype_name(tg_dtype dtype);
int tg_dtype_bytes(tg_dtype dtype);
bool tg_dtype_is(tg_dtype dtype, tg_kind kinds);

// The greatest finite value of a float dtype.
double tg_dtype_greatest(tg_dtype dtype);

// A value whose dtype is known from elsewhere: `real` for floats, already rounded to the dtype, and
// `integer` for the rest, extended by the dtype's sign (a u64 keeps its bits).
typedef union tg_scalar {
    int64_t integer;
    double real;
} tg_scalar;

// Floats round to nearest even. Integers wrap. A float becomes an integer by truncation,
// saturating, and NaN becomes 0. Whatever is not zero becomes true, NaN included.
tg_scalar tg_scalar_convert(tg_scalar value, tg_dtype from, tg_dtype to);

// `value`, converted as if from f64.
tg_scalar tg_scalar_of(tg_dtype dtype, double value);

tg_scalar tg_scalar_read(tg_dtype dtype, const void *element);
void tg_scalar_write(tg_dtype dtype, tg_scalar value, void *out_element);

#endif
