// The types and small functions of generated code, and all that differs between instruction sets.
//
// Single instructions are inline assembly: it means the same to every compiler, needs no header,
// and keeps a compiler from splitting or fusing a multiply-add against the IR's wishes.
#include "emit/cpu/emitter.h"

enum {
    SCALAR = TG_FOR_SCALARS,
    VECTOR = TG_FOR_VECTORS,
    BOTH = TG_FOR_BOTH
};

enum {
    ANY_ISA = 0,
    SSE2 = 1 << TG_ISA_SSE2,
    AVX2 = 1 << TG_ISA_AVX2,
    AVX512 = 1 << TG_ISA_AVX512,
    AVX = AVX2 | AVX512,
    NEON = 1 << TG_ISA_NEON,
};

#define LIBRARY_FUNCTIONS                                                                          \
    " sqrt floor ceil exp exp2 expm1 log log1p tanh erf erfc sin cos tan asin acos atan sinh "     \
    "cosh "                                                                                        \
    "asinh acosh atanh cbrt "
#define UNARY "$V $N($V a) "
#define BINARY "$V $N($V a, $V b) "
#define TERNARY "$V $N($V a, $V b, $V c) "
#define LOAD_PART "$V $N($T *p, i64 low, i64 high, $V v) "
#define STORE_PART "void $N($T *p, i64 low, i64 high, $V v) "
#define IS_WHOLE "__builtin_expect(low <= 0 && high >= LANES, 1)"
#define EACH_IN_PART "for (i64 i = low > 0 ? low : 0; i < high && i < LANES; i++) "
#define LOAD_MASKED "$V $N($T *p, unsigned short k, $V v) "
#define STORE_MASKED "void $N($T *p, unsigned short k, $V v) "
#define EACH_IN_MASK "for (int i; k && (i = __builtin_ctz(k), 1); k &= k - 1) "
#define ROUNDING(instruction, mode)                                                                \
    UNARY "{ __asm__(\"" instruction "$p $$" mode ", %0, %0\" : \"+v\"(a)); return a; }"
#define VACATE                                                                                     \
    "void $N(void) { __asm__ volatile(\"\" ::: \"xmm0\", \"xmm1\", \"xmm2\", \"xmm3\", \"xmm4\", " \
    "\"xmm5\", \"xmm6\", \"xmm7\", \"xmm8\", \"xmm9\", \"xmm10\", \"xmm11\", \"xmm12\", "          \
    "\"xmm13\", \"xmm14\", \"xmm15\""

// A row for an instruction set fits only vectors that fill a register with elements of 4 or 8
// bytes. The placeholders:
//   $I  signed integers of that width   $U  unsigned ones    $B  an element's bits
//   $f  "f" for f32                     $p  "s" or "d"       $a  the NEON arrangement
//   $d  "d" or "q"                      $H  $I, but at least 16 bits wide
static const tg_helper helpers[] = {
    // Says that every vector register is overwritten.
    {" vacate ", TG_KIND_ANY, SCALAR, SSE2 | AVX2, VACATE "); }"},
    {" vacate ", TG_KIND_ANY, SCALAR, AVX512,
     VACATE
     ", \"xmm16\", \"xmm17\", \"xmm18\", \"xmm19\", \"xmm20\", \"xmm21\", \"xmm22\", \"xmm23\", "
     "\"xmm24\", \"xmm25\", \"xmm26\", \"xmm27\", \"xmm28\", \"xmm29\", \"xmm30\", \"xmm31\"); }"},
    {" vacate ", TG_KIND_ANY, SCALAR, ANY_ISA, "void $N(void) {}"},
    {" splat ", TG_KIND_NUMBER, VECTOR, ANY_ISA, "$V $N($T a) { return ($V){`a`}; }"},
    {" select ", TG_KIND_ANY, SCALAR, ANY_ISA, "$V $N(u8 m, $V a, $V b) { return m ? a : b; }"},
    {" select ", TG_KIND_ANY, VECTOR, ANY_ISA,
     "$V $N(vbool m, $V a, $V b) { $I k = __builtin_convertvector(__builtin_convertvector(m, $H), "
     "$I); return ($V)((k & ($I)a) "
     "| (~k & ($I)b)); }"},

    {" fma ", TG_KIND_FLOAT, VECTOR, AVX,
     TERNARY
     "{ __asm__(\"vfmadd231p$p %2, %1, %0\" : \"+v\"(c) : \"v\"(a), \"v\"(b)); return c; }"},
    {" fma ", TG_KIND_FLOAT, VECTOR, NEON,
     TERNARY
     "{ __asm__(\"fmla %0.$a, %1.$a, %2.$a\" : \"+w\"(c) : \"w\"(a), \"w\"(b)); return c; }"},
    {" fma ", TG_KIND_FLOAT, SCALAR, AVX | NEON, TERNARY "{ return __builtin_fma$f(a, b, c); }"},
    {" fma ", TG_KIND_FLOAT, VECTOR, ANY_ISA,
     TERNARY "{ return ($V){`$[fma](a[#], b[#], c[#])`}; }"},
    {" fma ", TG_KIND_FLOAT, SCALAR, ANY_ISA, TERNARY "{ return a * b + c; }"},

    // The "number" forms give `b` if either is NaN or they are equal.
    {" min_number ", TG_KIND_FLOAT, VECTOR, AVX,
     BINARY "{ __asm__(\"vminp$p %2, %1, %0\" : \"=v\"(a) : \"v\"(a), \"v\"(b)); return a; }"},
    {" max_number ", TG_KIND_FLOAT, VECTOR, AVX,
     BINARY "{ __asm__(\"vmaxp$p %2, %1, %0\" : \"=v\"(a) : \"v\"(a), \"v\"(b)); return a; }"},
    {" min ", TG_KIND_FLOAT, SCALAR, ANY_ISA,
     BINARY "{ return a != a || a < b || (a == b && __builtin_signbit(a)) ? a : b; }"},
    {" max ", TG_KIND_FLOAT, SCALAR, ANY_ISA,
     BINARY "{ return a != a || a > b || (a == b && __builtin_signbit(b)) ? a : b; }"},
    // The two orders differ only for NaN, which survives an "or", and for zeros of both signs.
    {" min ", TG_KIND_FLOAT, VECTOR, ANY_ISA,
     BINARY "{ return ($V)(($I)$(min_number)(a, b) | ($I)$(min_number)(b, a)); }"},
    {" max ", TG_KIND_FLOAT, VECTOR, AVX512,
     BINARY "{ unsigned short k; $V r = ($V)(($I)a | ($I)b); "
            "__asm__(\"vcmpordp$p %2, %1, %0\" : \"=Yk\"(k) : \"v\"(a), \"v\"(b)); "
            "__asm__(\"vrangep$p $$5, %2, %1, %0%{%3%}\" : \"+v\"(r) : \"v\"(a), \"v\"(b), "
            "\"Yk\"(k)); return r; }"},
    {" max ", TG_KIND_FLOAT, VECTOR, ANY_ISA,
     BINARY "{ $I x = ($I)$(max_number)(a, b), y = ($I)$(max_number)(b, a); return ($V)(x | y) - "
            "($V)(x ^ y); }"},
    {" min min_number ", TG_KIND_NUMBER, BOTH, ANY_ISA,
     BINARY "{ return $(select)($(truth)(a < b), a, b); }"},
    {" max max_number ", TG_KIND_NUMBER, BOTH, ANY_ISA,
     BINARY "{ return $(select)($(truth)(a > b), a, b); }"},
    {" truth ", TG_KIND_ANY, SCALAR, ANY_ISA, "u8 $N(int a) { return a; }"},
    {" truth ", TG_KIND_ANY, VECTOR, ANY_ISA,
     "vbool $N($I a) { return __builtin_convertvector(__builtin_convertvector(a, $H), vbool); }"},

    {" abs ", TG_KIND_FLOAT, SCALAR, ANY_ISA, UNARY "{ return __builtin_fabs$f(a); }"},
    {" abs ", TG_KIND_FLOAT, VECTOR, ANY_ISA, UNARY "{ return ($V)(($U)a << 1 >> 1); }"},
    {" abs ", TG_KIND_INTEGER, BOTH, ANY_ISA,
     UNARY "{ return $(select)($(truth)(a < 0), -a, a); }"},
    {" shl ", TG_KIND_INTEGER, BOTH, ANY_ISA,
     BINARY
     "{ return $(select)($(truth)(($U)b < $B), ($V)(($U)a << (($U)b & ($B - 1))), a ^ a); }"},
    {" shr ", TG_KIND_INTEGER, BOTH, ANY_ISA,
     BINARY "{ return $(select)($(truth)(($U)b < $B), a >> (b & ($B - 1)), a >> ($B - 1) >> 1); }"},
    {" popcount ", TG_KIND_INTEGER, SCALAR, ANY_ISA,
     UNARY "{ return __builtin_popcountll(($U)a); }"},
    {" clz ", TG_KIND_INTEGER, SCALAR, ANY_ISA,
     UNARY "{ return a ? __builtin_clzll(($U)a) - (64 - $B) : $B; }"},
    {" mulhi ", TG_KIND_UNSIGNED, SCALAR, ANY_ISA,
     BINARY "{ return (unsigned __int128)a * b >> $B; }"},
    {" mulhi ", TG_KIND_UNSIGNED, VECTOR, AVX,
     BINARY "{ if ($B != 32) return ($V){`$[](a[#], b[#])`}; "
            "typedef u64 pairs __attribute__((vector_size(sizeof a))); pairs even, odd; "
            "__asm__(\"vpmuludq %2, %1, %0\" : \"=v\"(even) : \"v\"(a), \"v\"(b)); "
            "__asm__(\"vpmuludq %2, %1, %0\" : \"=v\"(odd) : \"v\"((pairs)a >> 32), "
            "\"v\"((pairs)b >> 32)); return ($V)(even >> 32 | (odd & ~0ULL << 32)); }"},
    {" pow ", TG_KIND_INTEGER, SCALAR, ANY_ISA,
     BINARY "{ u64 r = 1, x = a; for ($U n = b; n; n >>= 1, x *= x) r *= n & 1 ? x : 1; "
            "return r; }"},
    {" div ", TG_KIND_SIGNED, SCALAR, ANY_ISA,
     BINARY "{ return b == 0 ? -1 : b == -1 ? -a : a / b; }"},
    {" div ", TG_KIND_UNSIGNED, SCALAR, ANY_ISA, BINARY "{ return b == 0 ? -1 : a / b; }"},
    {" rem ", TG_KIND_INTEGER, SCALAR, ANY_ISA,
     BINARY "{ return a - ($V)((u64)$(div)(a, b) * (u64)b); }"},
    {" rem ", TG_KIND_FLOAT, SCALAR, ANY_ISA, BINARY "{ return __builtin_fmod$f(a, b); }"},
    // Indices are divided by the same few extents again and again: multiply by the inverse instead.
    {" inverse ", TG_KIND_SIGNED, SCALAR, ANY_ISA,
     "u64 $N(i64 b) { return b > 0 && b >> 32 == 0 ? ~0ULL / b : 0; }"},
    {" div_by_inverse ", TG_KIND_SIGNED, SCALAR, ANY_ISA,
     "i64 $N(i64 a, i64 b, u64 inverse) { return __builtin_expect(inverse && a >> 32 == 0, 1) ? "
     "(i64)((unsigned __int128)(u64)(a + 1) * inverse >> 64) : $(div)(a, b); }"},

    {" sqrt ", TG_KIND_FLOAT, VECTOR, AVX,
     UNARY "{ __asm__(\"vsqrtp$p %0, %0\" : \"+v\"(a)); return a; }"},
    {" sqrt ", TG_KIND_FLOAT, VECTOR, SSE2,
     UNARY "{ __asm__(\"sqrtp$p %0, %0\" : \"+x\"(a)); return a; }"},
    {" sqrt ", TG_KIND_FLOAT, VECTOR, NEON,
     UNARY "{ __asm__(\"fsqrt %0.$a, %0.$a\" : \"+w\"(a)); return a; }"},
    {" round ", TG_KIND_FLOAT, VECTOR, AVX512, ROUNDING("vrndscalep", "8")},
    {" floor ", TG_KIND_FLOAT, VECTOR, AVX512, ROUNDING("vrndscalep", "9")},
    {" ceil ", TG_KIND_FLOAT, VECTOR, AVX512, ROUNDING("vrndscalep", "10")},
    {" round ", TG_KIND_FLOAT, VECTOR, AVX2, ROUNDING("vroundp", "8")},
    {" floor ", TG_KIND_FLOAT, VECTOR, AVX2, ROUNDING("vroundp", "9")},
    {" ceil ", TG_KIND_FLOAT, VECTOR, AVX2, ROUNDING("vroundp", "10")},
    {" round ", TG_KIND_FLOAT, SCALAR, ANY_ISA, UNARY "{ return __builtin_rint$f(a); }"},
    {LIBRARY_FUNCTIONS, TG_KIND_FLOAT, SCALAR, ANY_ISA, UNARY "{ return __builtin_$F$f(a); }"},
    {" pow atan2 ", TG_KIND_FLOAT, SCALAR, ANY_ISA, BINARY "{ return __builtin_$F$f(a, b); }"},
    {" round popcount clz" LIBRARY_FUNCTIONS, TG_KIND_NUMBER, VECTOR, ANY_ISA,
     UNARY "{ for (int i = 0; i < LANES; i++) a[i] = $[](a[i]); return a; }"},
    {" mulhi div rem pow atan2 ", TG_KIND_NUMBER, VECTOR, ANY_ISA,
     BINARY "{ for (int i = 0; i < LANES; i++) a[i] = $[](a[i], b[i]); return a; }"},

    // Between f32 and the bits of an f16, for the targets that say that they convert.
    {" from_f16 ", TG_KIND_FLOAT, VECTOR, AVX,
     "$V $N(vu16 a) { $V r; __asm__(\"vcvtph2ps %1, %0\" : \"=v\"(r) : \"v\"(a)); return r; }"},
    {" to_f16 ", TG_KIND_FLOAT, VECTOR, AVX,
     "vu16 $N($V a) { vu16 r; __asm__(\"vcvtps2ph $$0, %1, %0\" : \"=v\"(r) : \"v\"(a)); "
     "return r; }"},
    {" from_f16 ", TG_KIND_FLOAT, SCALAR, AVX,
     "f32 $N(u32 a) { f32 r; __asm__(\"vmovd %1, %0; vcvtph2ps %0, %0\" : \"=x\"(r) : \"r\"(a)); "
     "return r; }"},
    {" to_f16 ", TG_KIND_FLOAT, SCALAR, AVX,
     "u16 $N(f32 a) { u32 r; __asm__(\"vcvtps2ph $$0, %1, %1; vmovd %1, %0\" : \"=r\"(r), "
     "\"+x\"(a)); return r; }"},
    {" from_f16 ", TG_KIND_FLOAT, VECTOR, ANY_ISA, "$V $N(vu16 a) { return ($V){`$[](a[#])`}; }"},
    {" to_f16 ", TG_KIND_FLOAT, VECTOR, ANY_ISA, "vu16 $N($V a) { return (vu16){`$[](a[#])`}; }"},

    // A part is the lanes from `low` up to `high`. Memory outside it is not touched.
    {" load ", TG_KIND_NUMBER, VECTOR, ANY_ISA,
     "$V $N($T *p) { $V v; __builtin_memcpy(&v, p, sizeof v); return v; }"},
    {" store ", TG_KIND_NUMBER, VECTOR, ANY_ISA,
     "void $N($T *p, $V v) { __builtin_memcpy(p, &v, sizeof v); }"},
    {" load_part ", TG_KIND_NUMBER, VECTOR, AVX512,
     LOAD_PART "{ return $(load_masked)(p, below(high) & ~below(low), v); }"},
    {" store_part ", TG_KIND_NUMBER, VECTOR, AVX512,
     STORE_PART "{ $(store_masked)(p, below(high) & ~below(low), v); }"},
    {" load_part ", TG_KIND_NUMBER, VECTOR, AVX2,
     LOAD_PART
     "{ if (" IS_WHOLE
     ") return $(load)(p); vbool m = prefix(high) & ~prefix(low); $V r; __asm__(\"vmaskmovp$p %1, "
     "%2, %0\" : \"=x\"(r) : \"m\"(*($T(*)[LANES])p), \"x\"(m)); return $(select)(m, r, v); }"},
    {" load_part ", TG_KIND_NUMBER, VECTOR, ANY_ISA,
     LOAD_PART "{ if (" IS_WHOLE ") return $(load)(p); " EACH_IN_PART
               "v[i] = ((volatile $T *)p)[i]; return v; }"},
    {" store_part ", TG_KIND_NUMBER, VECTOR, ANY_ISA,
     STORE_PART "{ if (" IS_WHOLE ") $(store)(p, v); else " EACH_IN_PART
                "((volatile $T *)p)[i] = v[i]; }"},
    // A mask has a bit for each lane. Masked moves stream badly, so whole vectors avoid them.
    {" bits ", TG_KIND_BOOL, VECTOR, AVX512,
     "unsigned $N(vbool m) { unsigned short k; __asm__(\"vpmov$d2m %1, %0\" : \"=Yk\"(k) : "
     "\"v\"(m)); return k; }"},
    {" bits ", TG_KIND_BOOL, VECTOR, AVX2,
     "unsigned $N(vbool m) { unsigned k; __asm__(\"vmovmskp$p %1, %0\" : \"=r\"(k) : \"x\"(m)); "
     "return k; }"},
    {" bits ", TG_KIND_BOOL, VECTOR, ANY_ISA,
     "unsigned $N(vbool m) { unsigned k = 0; for (int i = 0; i < LANES; i++) k |= m[i] & 1U << i; "
     "return k; }"},
    {" load_masked ", TG_KIND_NUMBER, VECTOR, AVX512,
     LOAD_MASKED "{ if (k == below(LANES)) return $(load)(p); __asm__(\"vmovup$p %1, %0%{%2%}\" : "
                 "\"+v\"(v) : \"m\"(*($T(*)[LANES])p), "
                 "\"Yk\"(k)); return v; }"},
    {" store_masked ", TG_KIND_NUMBER, VECTOR, AVX512,
     STORE_MASKED "{ if (k == below(LANES)) $(store)(p, v); else __asm__(\"vmovup$p %1, %0%{%2%}\" "
                  ": \"+m\"(*($T(*)[LANES])p) : \"v\"(v), \"Yk\"(k)); }"},
    {" load_masked ", TG_KIND_NUMBER, VECTOR, ANY_ISA,
     LOAD_MASKED "{ if (k == below(LANES)) return $(load)(p); " EACH_IN_MASK
                 "v[i] = ((volatile $T *)p)[i]; return v; }"},
    {" store_masked ", TG_KIND_NUMBER, VECTOR, ANY_ISA,
     STORE_MASKED "{ if (k == below(LANES)) $(store)(p, v); else " EACH_IN_MASK
                  "((volatile $T *)p)[i] = v[i]; }"},
    {" load_strided ", TG_KIND_NUMBER, VECTOR, ANY_ISA,
     "$V $N($T *p, i64 s, i64 low, i64 high, $V v) { if (s == 1) return $(load_part)(p, low, high, "
     "v); if (" IS_WHOLE ") return s ? ($V){`p[# * s]`} : $(splat)(*p); " EACH_IN_PART
     "v[i] = p[i * s]; return v; }"},
    {" store_strided ", TG_KIND_NUMBER, VECTOR, ANY_ISA,
     "void $N($T *p, i64 s, i64 low, i64 high, $V v) { if (s == 1) $(store_part)(p, low, high, v); "
     "else " EACH_IN_PART "p[i * s] = v[i]; }"},
    {" gather ", TG_KIND_NUMBER, VECTOR, ANY_ISA,
     "$V $N($T *p, vi64 at, vbool m, $V v) { for (int i = 0; i < LANES; i++) if (m[i]) v[i] = "
     "p[at[i]]; return v; }"},
    {" scatter ", TG_KIND_NUMBER, VECTOR, ANY_ISA,
     "void $N($T *p, vi64 at, vbool m, $V v) { for (int i = 0; i < LANES; i++) if (m[i]) p[at[i]] "
     "= v[i]; }"},
    // These interleave the first halves of two vectors, and the second halves.
    {" zip_low ", TG_KIND_ANY, VECTOR, ANY_ISA,
     BINARY "{ return SHUFFLE($I, a, b, `# % 2 * LANES + # / 2`); }"},
    {" zip_high ", TG_KIND_ANY, VECTOR, ANY_ISA,
     BINARY "{ return SHUFFLE($I, a, b, `# % 2 * LANES + (LANES + #) / 2`); }"},
    // Lane i of the result is lane i ^ distance.
    {" exchange ", TG_KIND_ANY, VECTOR, ANY_ISA,
     "$V $N($V a, int distance) { return ($V){`a[# ^ distance]`}; }"},
};

static const char *const scalar_types[] = {
#define X(name, text, bytes, kind) text,
    TG_DTYPES(X)
#undef X
};

static const char *const vector_types[] = {
#define X(name, text, bytes, kind) "v" text,
    TG_DTYPES(X)
#undef X
};

static const char *const pointer_types[] = {
#define X(name, text, bytes, kind) text " *",
    TG_DTYPES(X)
#undef X
};

const char *tg_cpu_type(tg_dtype dtype, bool is_vector) {
    return is_vector ? vector_types[tg_emit_held_as(dtype)]
                     : scalar_types[dtype == TG_BOOL ? TG_U8 : tg_emit_held_as(dtype)];
}

const char *tg_cpu_pointer_type(tg_dtype dtype) {
    return pointer_types[dtype == TG_BOOL ? TG_U8 : tg_emit_held_as(dtype)];
}

// A vector of bools has all bits set in its true lanes, and fills a register.
static int lane_bytes(const tg_emitter *emitter, tg_dtype dtype, bool is_vector) {
    return dtype == TG_BOOL && is_vector ? emitter->target->vector_bytes / emitter->lanes
                                         : tg_dtype_bytes(dtype);
}

const char *tg_cpu_placeholder(tg_emitter *emitter, const tg_helper_request *wanted, char letter) {
    int bits = 8 * lane_bytes(emitter, wanted->dtype, wanted->is_vector);
    const char *prefix = wanted->is_vector ? "v" : "";
    switch (letter) {
    case 'I':
        return tg_arena_format(emitter->arena, "%si%d", prefix, bits);
    case 'H':
        return tg_arena_format(emitter->arena, "%si%d", prefix, bits == 8 ? 16 : bits);
    case 'U':
        return tg_arena_format(emitter->arena, "%su%d", prefix, bits);
    case 'B':
        return tg_arena_format(emitter->arena, "%d", bits);
    case 'f':
        return bits == 32 ? "f" : "";
    case 'p':
        return bits == 32 ? "s" : "d";
    case 'd':
        return bits == 32 ? "d" : "q";
    case 'a':
        return bits == 32 ? "4s" : "2d";
    default:
        return "$";
    }
}

const char *tg_cpu_helper_text(tg_emitter *emitter, const tg_helper_request *wanted) {
    const tg_target *target = emitter->target;
    bool fills_register =
        !wanted->is_vector ||
        lane_bytes(emitter, wanted->dtype, true) * emitter->lanes == target->vector_bytes;
    return tg_emit_find_helper(emitter, helpers, TG_COUNT_OF(helpers), wanted,
                               fills_register ? 1 << target->isa : 0);
}

void tg_cpu_declare_types(tg_emitter *emitter) {
    static const char *const c_types[TG_DTYPE_COUNT] = {
        [TG_I8] = "signed char",   [TG_I16] = "short",
        [TG_I32] = "int",          [TG_I64] = "long long",
        [TG_U8] = "unsigned char", [TG_U16] = "unsigned short",
        [TG_U32] = "unsigned",     [TG_U64] = "unsigned long long",
        [TG_F32] = "float",        [TG_F64] = "double",
    };
    tg_arena *arena = emitter->arena;
    tg_text *out = &emitter->helpers;
    tg_text_format(arena, out,
                   "#pragma GCC diagnostic ignored \"-Wpsabi\"\n"
                   "#define HELPER static inline __attribute__((always_inline, unused))\n"
                   "#ifdef __clang__\n"
                   "#define SHUFFLE(I, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)\n"
                   "#else\n"
                   "#define SHUFFLE(I, a, b, ...) __builtin_shuffle(a, b, (I){__VA_ARGS__})\n"
                   "#endif\n"
                   "enum { LANES = %d };\n",
                   emitter->lanes);
    for (int dtype = 0; dtype < TG_DTYPE_COUNT; dtype++) {
        if (c_types[dtype]) {
            tg_text_format(arena, out, "typedef %s %s, %s __attribute__((vector_size(%d)));\n",
                           c_types[dtype], scalar_types[dtype], vector_types[dtype],
                           emitter->lanes * tg_dtype_bytes((tg_dtype)dtype));
        }
    }
    int mask_bits = 8 * lane_bytes(emitter, TG_BOOL, true);
    tg_text_format(arena, out, "typedef i%d lane;\ntypedef vi%d vbool;\n", mask_bits, mask_bits);
    tg_emit_preamble(
        emitter, "HELPER vbool lane_numbers(void) { return (vbool){`#`}; }\n"
                 "HELPER lane clamp_lanes(i64 n) { return n < 0 ? 0 : n > LANES ? LANES : n; }\n"
                 "HELPER vbool prefix(i64 n) { return (vbool)(lane_numbers() < clamp_lanes(n)); }\n"
                 "HELPER unsigned below(i64 n) { return (1U << clamp_lanes(n)) - 1; }\n");
}
