#include "tile/passes/interval.h"

static tg_wide lesser(tg_wide a, tg_wide b) {
    return a < b ? a : b;
}

static tg_wide greater(tg_wide a, tg_wide b) {
    return a > b ? a : b;
}

tg_interval tg_interval_of_dtype(tg_dtype dtype) {
    tg_wide count = (tg_wide)1 << (dtype == TG_BOOL ? 1 : 8 * tg_dtype_bytes(dtype));
    tg_wide least = tg_dtype_is(dtype, TG_KIND_SIGNED) ? -count / 2 : 0;
    return (tg_interval){least, least + count - 1};
}

tg_interval tg_interval_hull(tg_interval a, tg_interval b) {
    return (tg_interval){lesser(a.least, b.least), greater(a.most, b.most)};
}

tg_interval tg_interval_meet(tg_interval a, tg_interval b) {
    tg_interval both = {greater(a.least, b.least), lesser(a.most, b.most)};
    return both.least <= both.most ? both : a;
}

static tg_interval between(tg_wide a, tg_wide b) {
    return (tg_interval){lesser(a, b), greater(a, b)};
}

tg_interval tg_interval_add(tg_interval a, tg_interval b, tg_wide factor) {
    b = between(b.least * factor, b.most * factor);
    return (tg_interval){a.least + b.least, a.most + b.most};
}

tg_interval tg_interval_apply(tg_math math, tg_dtype dtype, const tg_interval *operands) {
    tg_interval any = tg_interval_of_dtype(dtype);
    tg_interval a = operands[0];
    tg_interval b = operands[tg_math_describe(math)->arity > 1];
    switch (math) {
    case TG_ADD:
    case TG_SUB:
        return tg_interval_add(a, b, math == TG_ADD ? 1 : -1);
    case TG_MUL:
        return dtype == TG_U64 ? any
                               : tg_interval_hull(between(a.least * b.least, a.least * b.most),
                                                  between(a.most * b.least, a.most * b.most));
    case TG_DIV:
        return b.least < 1 ? any
                           : tg_interval_hull(between(a.least / b.least, a.least / b.most),
                                              between(a.most / b.least, a.most / b.most));
    case TG_REM:
        return b.least < 1 ? any
                           : tg_interval_meet(tg_interval_hull(a, (tg_interval){0}),
                                              (tg_interval){1 - b.most, b.most - 1});
    case TG_MIN:
        return (tg_interval){lesser(a.least, b.least), lesser(a.most, b.most)};
    case TG_MAX:
        return (tg_interval){greater(a.least, b.least), greater(a.most, b.most)};
    case TG_AND:
        return b.least >= 0   ? (tg_interval){0, b.most}
               : a.least >= 0 ? (tg_interval){0, a.most}
                              : any;
    case TG_SHR:
        return b.least < 0 || b.least > 64 || a.least < 0 ? any
                                                          : (tg_interval){0, a.most >> b.least};
    case TG_SELECT:
        return tg_interval_hull(b, operands[2]);
    default:
        return any;
    }
}
