// The small functions of generated code, in each dialect.
#include <string.h>

#include "emit/gpu/emitter.h"

enum {
    SCALAR = TG_FOR_SCALARS,
    VECTOR = TG_FOR_VECTORS,
    BOTH = TG_FOR_BOTH
};

enum {
    ANY = 0,
    C = 1 << TG_DIALECT_C,
    OPENCL = 1 << TG_DIALECT_OPENCL,
    CUDA = 1 << TG_DIALECT_CUDA,
    MUSA = 1 << TG_DIALECT_MUSA,
    OPERATORS = 1 << 8, // The type has them: a scalar, or a vector of OpenCL.
    LONG = 1 << 9,      // A vector of too many lanes to spell out what is rare.
    WORD = 1 << 10,     // Elements of 4 bytes.
    DOUBLE_WORD = 1 << 11,
    CUDA_WORD = 1 << 12,
    CUDA_GLOBAL = 1 << 13, // The pointer is not to local memory.
};

#define UNARY_LIBRARY                                                                              \
    " sqrt floor ceil exp exp2 expm1 log log1p tanh erf erfc sin cos tan asin acos atan sinh "     \
    "cosh asinh acosh atanh cbrt "
#define UNARY "$V $N($V a) "
#define BINARY "$V $N($V a, $V b) "
#define TERNARY "$V $N($V a, $V b, $V c) "
#define IS_LEAST "(a != a) | (a < b) | ((a == b) & ($(bits)(a) < 0))"
#define IS_GREATEST "(a != a) | (a > b) | ((a == b) & ($(bits)(b) < 0))"
#define EXTREME(name, test)                                                                        \
    BINARY "{\n#if __CUDA_ARCH__ >= 800\n"                                                         \
           "  f32 r; asm(\"" name ".NaN.f32 %0, %1, %2;\" : \"=f\"(r) : \"f\"(a), \"f\"(b)); "     \
           "return r;\n#else\n  return " test " ? a : b;\n#endif\n}"
#define IS_ALIGNED "(u64)p % $A == 0"
#define LOAD_SOME "$V $N($P p, i64 step, u8 whole, $M m, $V v) "
#define STORE_SOME "void $N($P p, i64 step, u8 whole, $M m, $V v) "
#define GATHER "$V $N($P p, $X at, $M m, $V v) "
#define SCATTER "void $N($P p, $X at, $M m, $V v) "
#define AS_ARRAYS "union { $M v; i32 s[$L]; } k = {m}; union { $V v; $T s[$L]; } x = {v}; "
#define EACH_IN_MASK "_Pragma(\"nounroll\") for (int i = 0; i < $L; i++) if (k.s[i]) "
#define SWAP "$V $N($P p, $V a, $V b) "
#define UPDATE "$V $N($P p, $V a) "

// The placeholders:
//   $I  signed integers of that width   $U  unsigned ones     $W  an unsigned scalar that wraps
//   $M  bools                           $X  indices           $P  a pointer to an element
//   $B  an element's bits               $L  the lanes         $A  a vector's alignment
//   $K  what makes a $V of its lanes    $k  the same for $M   $l  the lane's digit
//   $H  the bits of f16                 $o  the operator      $S  the pointer's address space
//   $c  $f  the prefix and suffix of the C library's names    $w  `swap` for a word
static const tg_helper helpers[] = {
    {" splat ", TG_KIND_ANY, VECTOR, OPENCL, "$V $N($T a) { return ($V)(a); }"},
    {" splat ", TG_KIND_ANY, VECTOR, ANY, "$V $N($T a) { return $K(`a`); }"},
    {" count ", TG_KIND_INTEGER, VECTOR, OPENCL,
     "$V $N(u$B a, u$B step) { return as_$V(($U)(`#`) * step + a); }"},
    {" count ", TG_KIND_INTEGER, VECTOR, ANY,
     "$V $N($W a, $W step) { return $K(`a + # * step`); }"},
    {" prefix ", TG_KIND_SIGNED, VECTOR, OPENCL,
     "$V $N(i64 n) { return ($V)(`#`) < (i32)(n < 0 ? 0 : n > $L ? $L : n); }"},
    {" prefix ", TG_KIND_SIGNED, VECTOR, ANY, "$V $N(i64 n) { return $K(`-(# < n)`); }"},
    {" all ", TG_KIND_SIGNED, VECTOR, OPENCL, "u8 $N($V m) { return all(m); }"},
    {" all ", TG_KIND_SIGNED, VECTOR, ANY,
     "u8 $N($V m) { u8 r = 1; `r &= m.s$l != 0`; return r; }"},
    {" bits ", TG_KIND_NUMBER, BOTH, OPERATORS,
     "$I $N($V a) { union { $V from; $I to; } x = {a}; return x.to; }"},
    {" from_bits ", TG_KIND_NUMBER, BOTH, OPERATORS,
     "$V $N($I a) { union { $I from; $V to; } x = {a}; return x.to; }"},
    {" bits ", TG_KIND_NUMBER, VECTOR, ANY, "$I $N($V a) { return make_$I(`$[](a.s$l)`); }"},
    {" from_bits ", TG_KIND_NUMBER, VECTOR, ANY, "$V $N($I a) { return $K(`$[](a.s$l)`); }"},

    {" select ", TG_KIND_ANY, SCALAR, ANY, "$V $N(u8 m, $V a, $V b) { return m ? a : b; }"},
    {" select ", TG_KIND_ANY, VECTOR, OPENCL,
     "$V $N($M m, $V a, $V b) { return convert_$I(m) ? a : b; }"},
    {" select ", TG_KIND_ANY, VECTOR, ANY,
     "$V $N($M m, $V a, $V b) { return $K(`m.s$l ? a.s$l : b.s$l`); }"},
    {" eq ne lt le ", TG_KIND_ANY, VECTOR, OPENCL,
     "$M $N($V a, $V b) { return convert_$M(a $o b); }"},
    {" eq ne lt le ", TG_KIND_ANY, VECTOR, ANY,
     "$M $N($V a, $V b) { return $k(`-(a.s$l $o b.s$l)`); }"},

    {" add sub mul ", TG_KIND_INTEGER, SCALAR, ANY, BINARY "{ return ($W)a $o ($W)b; }"},
    {" add sub mul ", TG_KIND_INTEGER, VECTOR, OPENCL,
     BINARY "{ return as_$V(as_$U(a) $o as_$U(b)); }"},
    {" neg ", TG_KIND_INTEGER, SCALAR, ANY, UNARY "{ return 0 - ($W)a; }"},
    {" neg ", TG_KIND_INTEGER, VECTOR, OPENCL, UNARY "{ return as_$V(-as_$U(a)); }"},
    {" abs ", TG_KIND_UNSIGNED, BOTH, ANY, UNARY "{ return a; }"},
    {" abs ", TG_KIND_SIGNED, BOTH, OPERATORS, UNARY "{ return a < ($T)0 ? $(neg)(a) : a; }"},
    {" min ", TG_KIND_INTEGER, BOTH, OPERATORS, BINARY "{ return a < b ? a : b; }"},
    {" max ", TG_KIND_INTEGER, BOTH, OPERATORS, BINARY "{ return a > b ? a : b; }"},
    {" shl ", TG_KIND_INTEGER, SCALAR, ANY, BINARY "{ return ($U)b < $B ? ($W)a << b : 0; }"},
    {" shr ", TG_KIND_INTEGER, SCALAR, ANY,
     BINARY "{ return ($U)b < $B ? a >> b : a >> ($B - 1) >> 1; }"},
    {" shl ", TG_KIND_INTEGER, VECTOR, OPENCL,
     BINARY "{ return as_$U(b) < (u$B)$B ? as_$V(as_$U(a) << as_$U(b)) : a ^ a; }"},
    {" shr ", TG_KIND_INTEGER, VECTOR, OPENCL,
     BINARY "{ return as_$U(b) < (u$B)$B ? a >> b : a >> ($T)($B - 1) >> ($T)1; }"},
    {" popcount clz ", TG_KIND_INTEGER, BOTH, OPENCL, UNARY "{ return $F(a); }"},
    {" popcount ", TG_KIND_INTEGER, SCALAR, C, UNARY "{ return __builtin_popcountll(($U)a); }"},
    {" popcount ", TG_KIND_INTEGER, SCALAR, ANY, UNARY "{ return __popcll(($U)a); }"},
    {" clz ", TG_KIND_INTEGER, SCALAR, C,
     UNARY "{ return a ? __builtin_clzll(($U)a) - (64 - $B) : $B; }"},
    {" clz ", TG_KIND_INTEGER, SCALAR, ANY, UNARY "{ return __clzll(($U)a) - (64 - $B); }"},
    {" mulhi ", TG_KIND_UNSIGNED, BOTH, OPENCL, BINARY "{ return mul_hi(a, b); }"},
    {" mulhi ", TG_KIND_UNSIGNED, SCALAR, C, BINARY "{ return (unsigned __int128)a * b >> $B; }"},
    {" mulhi ", TG_KIND_UNSIGNED, SCALAR, DOUBLE_WORD, BINARY "{ return __umul64hi(a, b); }"},
    {" mulhi ", TG_KIND_UNSIGNED, SCALAR, ANY, BINARY "{ return (u64)a * b >> $B; }"},
    {" pow ", TG_KIND_INTEGER, SCALAR, ANY,
     BINARY "{ $W r = 1, x = a; for ($U n = b; n; n >>= 1, x *= x) r *= n & 1 ? x : 1; "
            "return r; }"},
    {" div ", TG_KIND_SIGNED, SCALAR, ANY,
     BINARY "{ return b == 0 ? -1 : b == -1 ? $(neg)(a) : a / b; }"},
    {" div ", TG_KIND_UNSIGNED, SCALAR, ANY, BINARY "{ return b == 0 ? ($V)-1 : a / b; }"},
    {" rem ", TG_KIND_INTEGER, SCALAR, ANY, BINARY "{ return ($W)a - ($W)$(div)(a, b) * ($W)b; }"},

    {" min min_number ", TG_KIND_FLOAT, SCALAR, CUDA_WORD, EXTREME("min", IS_LEAST)},
    {" max max_number ", TG_KIND_FLOAT, SCALAR, CUDA_WORD, EXTREME("max", IS_GREATEST)},
    {" min ", TG_KIND_FLOAT, BOTH, OPERATORS, BINARY "{ return " IS_LEAST " ? a : b; }"},
    {" max ", TG_KIND_FLOAT, BOTH, OPERATORS, BINARY "{ return " IS_GREATEST " ? a : b; }"},
    // For a `b` that is neither NaN nor -0.
    {" min_number ", TG_KIND_FLOAT, BOTH, OPERATORS, BINARY "{ return a > b ? b : a; }"},
    {" max_number ", TG_KIND_FLOAT, BOTH, OPERATORS, BINARY "{ return a <= b ? b : a; }"},
    {" fma ", TG_KIND_FLOAT, SCALAR, C,
     TERNARY "{ return FUSED ? __builtin_fma$f(a, b, c) : a * b + c; }"},
    {" fma ", TG_KIND_FLOAT, BOTH, OPERATORS, TERNARY "{ return $cfma$f(a, b, c); }"},
    {" abs ", TG_KIND_FLOAT, BOTH, OPERATORS, UNARY "{ return $cfabs$f(a); }"},
    {" round ", TG_KIND_FLOAT, BOTH, OPERATORS, UNARY "{ return $crint$f(a); }"},
    // In the vector versions of PoCL 3.1, one large lane spoils the others.
    {" sin cos tan ", TG_KIND_FLOAT, VECTOR, OPENCL, UNARY "{ return $K(`$[](a.s$l)`); }"},
    {" pow rem ", TG_KIND_FLOAT, VECTOR, OPENCL, BINARY "{ return $K(`$[](a.s$l, b.s$l)`); }"},
    {" rem ", TG_KIND_FLOAT, BOTH, OPERATORS, BINARY "{ return $cfmod$f(a, b); }"},
    {UNARY_LIBRARY, TG_KIND_FLOAT, BOTH, OPERATORS, UNARY "{ return $c$F$f(a); }"},
    {" pow atan2 ", TG_KIND_FLOAT, BOTH, OPERATORS, BINARY "{ return $c$F$f(a, b); }"},

    // What is left for vectors is done a lane at a time.
    {" add sub mul div ", TG_KIND_FLOAT, VECTOR, ANY, BINARY "{ return $K(`a.s$l $o b.s$l`); }"},
    {" and or xor ", TG_KIND_INTEGER, VECTOR, ANY, BINARY "{ return $K(`a.s$l $o b.s$l`); }"},
    {" neg ", TG_KIND_FLOAT, VECTOR, ANY, UNARY "{ return $K(`-a.s$l`); }"},
    {" not ", TG_KIND_INTEGER, VECTOR, ANY, UNARY "{ return $K(`~a.s$l`); }"},
    {" neg abs round popcount clz" UNARY_LIBRARY, TG_KIND_NUMBER, VECTOR, ANY,
     UNARY "{ return $K(`$[](a.s$l)`); }"},
    {" add sub mul mulhi div rem min max min_number max_number shl shr pow atan2 ", TG_KIND_NUMBER,
     VECTOR, ANY, BINARY "{ return $K(`$[](a.s$l, b.s$l)`); }"},
    {" fma ", TG_KIND_FLOAT, VECTOR, ANY, TERNARY "{ return $K(`$[](a.s$l, b.s$l, c.s$l)`); }"},

    {" exchange ", TG_KIND_NUMBER, SCALAR, CUDA,
     "$V $N($V a, int distance) { return __shfl_xor_sync(0xffffffff, a, distance); }"},
    {" exchange ", TG_KIND_NUMBER, VECTOR, CUDA,
     "$V $N($V a, int distance) { return $K(`$[](a.s$l, distance)`); }"},

    // Between f32 and the bits of an f16, for the targets that say that they convert.
    {" from_f16 ", TG_KIND_FLOAT, SCALAR, OPENCL,
     "f32 $N(u16 a) { return vload_half(0, (const half *)&a); }"},
    {" to_f16 ", TG_KIND_FLOAT, SCALAR, OPENCL,
     "u16 $N(f32 a) { u16 r; vstore_half_rte(a, 0, (half *)&r); return r; }"},
    {" from_f16 ", TG_KIND_FLOAT, VECTOR, OPENCL,
     "$V $N($H a) { return vload_half$L(0, (const half *)&a); }"},
    {" to_f16 ", TG_KIND_FLOAT, VECTOR, OPENCL,
     "$H $N($V a) { $H r; vstore_half$L_rte(a, 0, (half *)&r); return r; }"},
    {" from_f16 ", TG_KIND_FLOAT, SCALAR, CUDA,
     "f32 $N(u16 a) { f32 r; asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(r) : \"h\"(a)); return r; }"},
    {" to_f16 ", TG_KIND_FLOAT, SCALAR, CUDA,
     "u16 $N(f32 a) { u16 r; asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(r) : \"f\"(a)); return r; }"},
    {" from_f16 ", TG_KIND_FLOAT, VECTOR, CUDA, "$V $N($H a) { return $K(`$[](a.s$l)`); }"},
    {" to_f16 ", TG_KIND_FLOAT, VECTOR, CUDA, "$H $N($V a) { return make_$H(`$[](a.s$l)`); }"},
    // The bits of the same number as an f64, for devices without that type.
    {" wide_bits ", TG_KIND_FLOAT, SCALAR, ANY,
     "u64 $N(f32 a) { u64 x = (u32)$(bits)(a), sign = x >> 31 << 63, e = 896; x &= 0x7fffffff; "
     "if (x == 0) return sign; if (x >> 23 == 255) e = 1792; "
     "for (; x >> 23 == 0; x <<= 1) e--; return sign | ((x << 29) + (e << 52)); }"},

    // `load` and `store` need alignment. The others move the lanes of a mask, which is `whole` if
    // it has them all, and touch no other memory.
    {" load ", TG_KIND_NUMBER, VECTOR, ANY, "$V $N($P p) { return *($S$V *)p; }"},
    // Inside a loop, NVRTC forgets that the type is aligned, and would store lane by lane.
    {" store ", TG_KIND_NUMBER, VECTOR, CUDA_GLOBAL,
     "void $N($P p, $V v) { *($V *)((char *)p - ((u64)p & ($A - 1))) = v; }"},
    {" store ", TG_KIND_NUMBER, VECTOR, ANY, "void $N($P p, $V v) { *($S$V *)p = v; }"},
    {" load_unaligned ", TG_KIND_NUMBER, VECTOR, OPENCL, "$V $N($P p) { return vload$L(0, p); }"},
    {" store_unaligned ", TG_KIND_NUMBER, VECTOR, OPENCL,
     "void $N($P p, $V v) { vstore$L(v, 0, p); }"},
    {" load_some ", TG_KIND_NUMBER, VECTOR, LONG,
     LOAD_SOME "{ if (whole) return step == 1 ? $(load_unaligned)(p) : step == 0 ? ($V)(*p) : "
               "$K(`p[# * step]`); " AS_ARRAYS EACH_IN_MASK "x.s[i] = p[i * step]; return x.v; }"},
    {" store_some ", TG_KIND_NUMBER, VECTOR, LONG,
     STORE_SOME
     "{ if (whole && step == 1) { $(store_unaligned)(p, v); return; } " AS_ARRAYS EACH_IN_MASK
     "p[i * step] = x.s[i]; }"},
    {" load_some ", TG_KIND_NUMBER, VECTOR, OPENCL,
     LOAD_SOME "{ return whole && step == 1 ? $(load_unaligned)(p) : "
               "$K(`m.s$l ? p[# * step] : v.s$l`); }"},
    {" store_some ", TG_KIND_NUMBER, VECTOR, OPENCL,
     STORE_SOME "{ if (whole && step == 1) $(store_unaligned)(p, v); "
                "else `(void)(m.s$l ? p[# * step] = v.s$l : 0)`; }"},
    {" load_some ", TG_KIND_NUMBER, VECTOR, ANY,
     LOAD_SOME "{ if (whole && step == 1 && " IS_ALIGNED ") return $(load)(p); "
               "return $K(`m.s$l ? p[# * step] : v.s$l`); }"},
    {" store_some ", TG_KIND_NUMBER, VECTOR, ANY,
     STORE_SOME "{ if (whole && step == 1 && " IS_ALIGNED ") $(store)(p, v); "
                "else `(void)(m.s$l ? p[# * step] = v.s$l : 0)`; }"},
    {" gather ", TG_KIND_NUMBER, VECTOR, LONG,
     GATHER "{ union { $X v; i64 s[$L]; } j = {at}; " AS_ARRAYS EACH_IN_MASK
            "x.s[i] = p[j.s[i]]; return x.v; }"},
    {" scatter ", TG_KIND_NUMBER, VECTOR, LONG,
     SCATTER "{ union { $X v; i64 s[$L]; } j = {at}; " AS_ARRAYS EACH_IN_MASK
             "p[j.s[i]] = x.s[i]; }"},
    {" gather ", TG_KIND_NUMBER, VECTOR, ANY, GATHER "{ return $K(`m.s$l ? p[at.s$l] : v.s$l`); }"},
    {" scatter ", TG_KIND_NUMBER, VECTOR, ANY,
     SCATTER "{ `(void)(m.s$l ? p[at.s$l] = v.s$l : 0)`; }"},

    // Atomics give the old value. `swap` writes b if that is a, and `swap_part` does so within the
    // word around a narrow element.
    {" swap swap_part ", TG_KIND_UNSIGNED, SCALAR, C,
     SWAP "{ __atomic_compare_exchange_n(p, &a, b, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); "
          "return a; }"},
    {" swap ", TG_KIND_UNSIGNED, SCALAR, CUDA | MUSA, SWAP "{ return atomicCAS(p, a, b); }"},
    {" swap ", TG_KIND_UNSIGNED, SCALAR, WORD, SWAP "{ return atomic_cmpxchg(p, a, b); }"},
    {" swap ", TG_KIND_UNSIGNED, SCALAR, DOUBLE_WORD, SWAP "{ return atom_cmpxchg(p, a, b); }"},
    {" swap_part ", TG_KIND_UNSIGNED, SCALAR, ANY,
     SWAP "{ u32 skew = (u32)(u64)p % 4, shift = 8 * skew, rest = 0; for (;;) { "
          "u32 guess = rest | (u32)a << shift, seen = $w(($Su32 *)(($Su8 *)p - skew), guess, "
          "rest | (u32)b << shift); if (seen == guess || ($V)(seen >> shift) != a) "
          "return seen >> shift; rest = seen ^ (u32)a << shift; } }"},
    {" fetch_add ", TG_KIND_INTEGER, SCALAR, C,
     UPDATE "{ return __atomic_fetch_add(p, a, __ATOMIC_SEQ_CST); }"},
    {" fetch_add ", TG_KIND_INTEGER, SCALAR, OPENCL, UPDATE "{ return atomic_add(p, a); }"},
    {" fetch_add ", TG_KIND_NUMBER, SCALAR, ANY, UPDATE "{ return atomicAdd(p, a); }"},
};

const char *tg_gpu_helper_text(tg_emitter *emitter, const tg_helper_request *wanted) {
    bool has_vectors = emitter->group->dialect->has_vectors;
    int bytes = tg_dtype_bytes(wanted->dtype);
    int machines = 1 << emitter->target->group.dialect;
    machines |= has_vectors || !wanted->is_vector ? OPERATORS : 0;
    machines |= has_vectors && !tg_target_has_short_vectors(emitter->target) ? LONG : 0;
    machines |= bytes == 4 ? WORD : bytes == 8 ? DOUBLE_WORD : 0;
    machines |= machines & CUDA && machines & WORD ? CUDA_WORD : 0;
    machines |= machines & CUDA && !wanted->is_local ? CUDA_GLOBAL : 0;
    return tg_emit_find_helper(emitter, helpers, TG_COUNT_OF(helpers), wanted, machines);
}

static const char *operator_named(const tg_helper_request *wanted) {
    int math = 0;
    while (strcmp(tg_math_describe(math)->name, wanted->name) != 0) {
        math++;
    }
    return tg_emit_operator(math, wanted->dtype);
}

const char *tg_gpu_placeholder(tg_emitter *emitter, const tg_helper_request *wanted, char letter) {
    tg_arena *arena = emitter->arena;
    tg_dialect dialect = emitter->target->group.dialect;
    tg_dtype dtype = wanted->dtype;
    int lanes = wanted->is_vector ? emitter->lanes : 1;
    switch (letter) {
    case 'I':
    case 'U':
        return tg_gpu_type(emitter, tg_gpu_integer_like(dtype, letter == 'I'), lanes);
    case 'W':
        return tg_dtype_bytes(dtype) == 8 ? "u64" : "u32";
    case 'M':
        return tg_gpu_type(emitter, TG_BOOL, lanes);
    case 'X':
        return tg_gpu_type(emitter, TG_I64, lanes);
    case 'H':
        return tg_gpu_type(emitter, TG_F16, lanes);
    case 'K':
    case 'k':
        return tg_gpu_maker(emitter, letter == 'K' ? dtype : TG_BOOL);
    case 'S':
        return tg_gpu_address_space(emitter, wanted->is_local);
    case 'P':
        return tg_gpu_pointer_type(
            emitter, &(tg_memory){.dtype = dtype, .block.is_local = wanted->is_local});
    case 'B':
        return tg_arena_format(arena, "%d", 8 * tg_dtype_bytes(dtype));
    case 'L':
        return tg_arena_format(arena, "%d", lanes);
    case 'A':
        return tg_arena_format(arena, "%d", tg_gpu_vector_alignment(emitter, dtype));
    case 'l':
        return tg_gpu_lane_name(emitter, wanted->lane);
    case 'c':
        return dialect == TG_DIALECT_C ? "__builtin_" : "";
    case 'f':
        return dtype == TG_F32 && dialect != TG_DIALECT_OPENCL ? "f" : "";
    case 'w':
        return tg_emit_request(
            emitter,
            (tg_helper_request){.name = "swap", .dtype = TG_U32, .is_local = wanted->is_local});
    default:
        return operator_named(wanted);
    }
}
