// The elementwise functions, shared by tile IR, the kernel generators and the graph.
#ifndef TG_TILE_MATH_H
#define TG_TILE_MATH_H

#include "base/dtype.h"

// Name, text, operands, accepted kinds, whether it gives a bool, rough cost in instructions.
//
// All operands have one dtype, but for the bool that SELECT takes first. Floats follow IEEE 754.
// Integers wrap. DIV and REM truncate; an integer x / 0 has all bits set, x % 0 is x, and the least
// integer over -1 is itself with remainder 0. MIN and MAX give NaN if either operand is NaN, and
// take -0 to be below 0. FMA rounds once where the machine can, else twice. A shift
// count is unsigned, and one past the width shifts everything out; SHR keeps a signed type's sign.
// ROUND goes to the even neighbour. SIGN keeps NaN and zeros. Only NE is true of NaN. CLZ counts
// the zeros before the first one, so it gives the width for 0. MULHI is the upper half of the whole
// product. The exponent of an integer POW is unsigned.
#define TG_MATH_FUNCTIONS(X)                                                                       \
    X(ADD, "add", 2, NUMBER, false, 1)                                                             \
    X(SUB, "sub", 2, NUMBER, false, 1)                                                             \
    X(MUL, "mul", 2, NUMBER, false, 1)                                                             \
    X(MULHI, "mulhi", 2, UNSIGNED, false, 4)                                                       \
    X(DIV, "div", 2, NUMBER, false, 8)                                                             \
    X(REM, "rem", 2, NUMBER, false, 40)                                                            \
    X(FMA, "fma", 3, FLOAT, false, 1)                                                              \
    X(MIN, "min", 2, NUMBER, false, 1)                                                             \
    X(MAX, "max", 2, NUMBER, false, 1)                                                             \
    X(NEG, "neg", 1, NUMBER, false, 1)                                                             \
    X(ABS, "abs", 1, NUMBER, false, 1)                                                             \
    X(SIGN, "sign", 1, NUMBER, false, 4)                                                           \
    X(AND, "and", 2, BITS, false, 1)                                                               \
    X(OR, "or", 2, BITS, false, 1)                                                                 \
    X(XOR, "xor", 2, BITS, false, 1)                                                               \
    X(NOT, "not", 1, BITS, false, 1)                                                               \
    X(SHL, "shl", 2, INTEGER, false, 1)                                                            \
    X(SHR, "shr", 2, INTEGER, false, 1)                                                            \
    X(POPCOUNT, "popcount", 1, INTEGER, false, 16)                                                 \
    X(CLZ, "clz", 1, INTEGER, false, 16)                                                           \
    X(EQ, "eq", 2, ANY, true, 1)                                                                   \
    X(NE, "ne", 2, ANY, true, 1)                                                                   \
    X(LT, "lt", 2, NUMBER, true, 1)                                                                \
    X(LE, "le", 2, NUMBER, true, 1)                                                                \
    X(SELECT, "select", 3, ANY, false, 1)                                                          \
    X(FLOOR, "floor", 1, FLOAT, false, 1)                                                          \
    X(CEIL, "ceil", 1, FLOAT, false, 1)                                                            \
    X(ROUND, "round", 1, FLOAT, false, 1)                                                          \
    X(SQRT, "sqrt", 1, FLOAT, false, 8)                                                            \
    X(RSQRT, "rsqrt", 1, FLOAT, false, 16)                                                         \
    X(EXP, "exp", 1, FLOAT, false, 16)                                                             \
    X(EXP2, "exp2", 1, FLOAT, false, 16)                                                           \
    X(EXPM1, "expm1", 1, FLOAT, false, 24)                                                         \
    X(LOG, "log", 1, FLOAT, false, 24)                                                             \
    X(LOG1P, "log1p", 1, FLOAT, false, 32)                                                         \
    X(TANH, "tanh", 1, FLOAT, false, 24)                                                           \
    X(LOGISTIC, "logistic", 1, FLOAT, false, 24)                                                   \
    X(ERF, "erf", 1, FLOAT, false, 24)                                                             \
    X(ERFC, "erfc", 1, FLOAT, false, 32)                                                           \
    X(SIN, "sin", 1, FLOAT, false, 32)                                                             \
    X(COS, "cos", 1, FLOAT, false, 32)                                                             \
    X(TAN, "tan", 1, FLOAT, false, 64)                                                             \
    X(ASIN, "asin", 1, FLOAT, false, 64)                                                           \
    X(ACOS, "acos", 1, FLOAT, false, 64)                                                           \
    X(ATAN, "atan", 1, FLOAT, false, 64)                                                           \
    X(SINH, "sinh", 1, FLOAT, false, 64)                                                           \
    X(COSH, "cosh", 1, FLOAT, false, 64)                                                           \
    X(ASINH, "asinh", 1, FLOAT, false, 64)                                                         \
    X(ACOSH, "acosh", 1, FLOAT, false, 64)                                                         \
    X(ATANH, "atanh", 1, FLOAT, false, 64)                                                         \
    X(CBRT, "cbrt", 1, FLOAT, false, 64)                                                           \
    X(POW, "pow", 2, NUMBER, false, 64)                                                            \
    X(ATAN2, "atan2", 2, FLOAT, false, 64)

typedef enum tg_math {
#define X(name, text, arity, kinds, compares, cost) TG_##name,
    TG_MATH_FUNCTIONS(X)
#undef X
    TG_MATH_COUNT
} tg_math;

typedef struct tg_math_info {
    const char *name;
    int arity;
    tg_kind kinds;
    bool compares;
    int cost;
} tg_math_info;

const tg_math_info *tg_math_describe(tg_math math);

// The reference result, for operands of `dtype`: computed in f64 by the C library, then rounded.
tg_scalar tg_math_evaluate(tg_math math, tg_dtype dtype, const tg_scalar *operands);

// Whether `math` can reduce: ADD, MUL, MIN, MAX, AND, OR and XOR.
bool tg_math_reduces(tg_math math);

// What such a reduction gives for no elements.
tg_scalar tg_math_identity(tg_math math, tg_dtype dtype);

#endif
