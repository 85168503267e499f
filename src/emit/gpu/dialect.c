// The dialects, and the types of generated code.
#include "base/integer.h"
#include "emit/gpu/emitter.h"

#define C_INTEGERS                                                                                 \
    "typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;\n"         \
    "typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;\n"                \
    "typedef unsigned long long u64; typedef float f32;\n"

static const tg_gpu_dialect c_dialect = {
    .preamble = "#define HELPER static inline __attribute__((always_inline, unused))\n"
                "#if defined __FP_FAST_FMA || defined __FMA__ || defined __aarch64__\n"
                "#define FUSED 1\n#else\n#define FUSED 0\n#endif\n" C_INTEGERS,
    .entry = "void ",
    .global = "",
    .local = "",
    .local_array = "",
    .item = "0",
    .group = "group",
    // Memory changes its type from one step to another.
    .barrier = "__asm__ volatile(\"\" ::: \"memory\");",
    .fence = "",
    .has_arrays = true,
};

static const tg_gpu_dialect opencl_dialect = {
    .preamble = "#pragma OPENCL FP_CONTRACT OFF\n"
                "#define HELPER static inline __attribute__((always_inline))\n"
                "typedef char i8; typedef short i16; typedef int i32; typedef long i64;\n"
                "typedef uchar u8; typedef ushort u16; typedef uint u32; typedef ulong u64;\n"
                "typedef float f32;\n",
    .f64_pragma = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n",
    .wide_atomics_pragma = "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n",
    .entry = "kernel __attribute__((reqd_work_group_size($, 1, 1))) void ",
    .global = "global ",
    .local = "local ",
    .local_array = "local ",
    .restricted = "restrict ",
    .item = "get_local_id(0)",
    .group = "get_group_id(0)",
    .barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
    .fence = "mem_fence(CLK_GLOBAL_MEM_FENCE);",
    .unroll = "#pragma unroll",
    .has_offsets = true,
    .has_vectors = true,
};

static const tg_gpu_dialect cuda_dialect = {
    .preamble =
        "#define METHOD __device__ __forceinline__\n#define HELPER static METHOD\n" C_INTEGERS,
    .entry = "extern \"C\" __global__ void __launch_bounds__($) ",
    .heavy_entry = "extern \"C\" __global__ void __launch_bounds__($, 1) ",
    .global = "",
    .local = "",
    .local_array = "__shared__ ",
    .restricted = "__restrict__ ",
    .item = "threadIdx.x",
    .group = "blockIdx.x",
    .barrier = "__syncthreads();",
    .fence = "__threadfence();",
    .unroll = "#pragma unroll",
    .adds_floats = true,
    .has_methods = true,
};

const tg_gpu_dialect *tg_gpu_dialect_of(tg_dialect dialect) {
    return dialect == TG_DIALECT_C        ? &c_dialect
           : dialect == TG_DIALECT_OPENCL ? &opencl_dialect
                                          : &cuda_dialect;
}

static int vector_alignment(const tg_emitter *emitter, tg_dtype dtype, int lanes) {
    return (int)tg_min((int64_t)lanes * tg_dtype_bytes(dtype), tg_gpu_alignment(emitter));
}

int tg_gpu_alignment(const tg_emitter *emitter) {
    return emitter->group->dialect->has_vectors ? TG_MAX_LANES * 8 : 16;
}

int tg_gpu_vector_alignment(const tg_emitter *emitter, tg_dtype dtype) {
    return vector_alignment(emitter, dtype, emitter->lanes);
}

static const char *scalar_type(tg_emitter *emitter, tg_dtype dtype) {
    if (dtype == TG_F64 && !emitter->target->group.has_f64) {
        tg_arena_fail(emitter->arena, TG_UNIMPLEMENTED, "the device has no f64");
    }
    if (dtype == TG_F64 && tg_emit_claim(emitter, "f64")) {
        const char *pragma = emitter->group->dialect->f64_pragma;
        tg_text_format(emitter->arena, &emitter->helpers, "%stypedef double f64;\n",
                       pragma ? pragma : "");
    }
    return tg_dtype_name(dtype == TG_BOOL ? TG_U8 : tg_emit_held_as(dtype));
}

// Where lanes are methods, halves lie in pairs in whole words. A compiler would else give each a
// register of its own, and wait for a load just to take it apart.
static void declare_struct(tg_emitter *emitter, const char *name, tg_dtype dtype, int lanes) {
    tg_arena *arena = emitter->arena;
    const char *scalar = tg_dtype_name(dtype);
    bool has_methods = emitter->group->dialect->has_methods;
    int paired = has_methods && dtype == TG_U16;
    tg_text members = {0};
    tg_text parameters = {0};
    tg_text values = {0};
    for (int i = 0; i < lanes; i++) {
        tg_text_format(arena, &parameters, "%s%s s%x", i ? ", " : "", scalar, i);
        if (i & paired) {
            tg_text_format(arena, &values, " | (u32)s%x << 16", i);
        } else {
            tg_text_format(arena, &values, "%s(%s)s%x", i ? ", " : "", paired ? "u32" : scalar, i);
            tg_text_format(arena, &members, "%s %c%x; ", paired ? "u32" : scalar,
                           has_methods ? 'm' : 's', i);
        }
        if (has_methods) {
            tg_text_format(arena, &members, "METHOD %s s%x() const { return m%x%s; } ", scalar, i,
                           i & ~paired, i & paired ? " >> 16" : "");
        }
    }
    tg_text_format(arena, &emitter->helpers,
                   "typedef struct __attribute__((aligned(%d))) %s { %s} %s;\n"
                   "HELPER %s make_%s(%s) { %s v = {%s}; return v; }\n",
                   vector_alignment(emitter, dtype, lanes), name, members.items, name, name, name,
                   parameters.items, name, values.items);
}

const char *tg_gpu_lane_name(const tg_emitter *emitter, int lane) {
    return tg_arena_format(emitter->arena, "%x%s", lane,
                           emitter->group->dialect->has_methods ? "()" : "");
}

const char *tg_gpu_type(tg_emitter *emitter, tg_dtype dtype, int lanes) {
    static const char *const opencl_names[TG_DTYPE_COUNT] = {
        [TG_I8] = "char",   [TG_I16] = "short",  [TG_I32] = "int",  [TG_I64] = "long",
        [TG_U8] = "uchar",  [TG_U16] = "ushort", [TG_U32] = "uint", [TG_U64] = "ulong",
        [TG_F32] = "float", [TG_F64] = "double",
    };
    if (lanes == 1) {
        return scalar_type(emitter, dtype);
    }
    dtype = dtype == TG_BOOL ? TG_I32 : tg_emit_held_as(dtype);
    const char *scalar = scalar_type(emitter, dtype);
    if (emitter->group->dialect->has_vectors) {
        return tg_arena_format(emitter->arena, "%s%d", opencl_names[dtype], lanes);
    }
    const char *name = tg_arena_format(emitter->arena, "%sx%d", scalar, lanes);
    if (tg_emit_claim(emitter, name)) {
        declare_struct(emitter, name, dtype, lanes);
    }
    return name;
}

const char *tg_gpu_element_type(tg_emitter *emitter, tg_dtype dtype, bool is_vector) {
    return tg_gpu_type(emitter, dtype, is_vector ? emitter->lanes : 1);
}

const char *tg_gpu_maker(tg_emitter *emitter, tg_dtype dtype) {
    return tg_arena_format(emitter->arena,
                           emitter->group->dialect->has_vectors ? "(%s)" : "make_%s",
                           tg_gpu_type(emitter, dtype, emitter->lanes));
}

const char *tg_gpu_address_space(const tg_emitter *emitter, bool is_local) {
    return is_local ? emitter->group->dialect->local : emitter->group->dialect->global;
}

const char *tg_gpu_pointer_type(tg_emitter *emitter, const tg_memory *memory) {
    return tg_arena_format(emitter->arena, "%s%s *",
                           tg_gpu_address_space(emitter, memory->block.is_local),
                           scalar_type(emitter, memory->dtype));
}

tg_dtype tg_gpu_integer_like(tg_dtype dtype, bool is_signed) {
    int first = is_signed ? TG_I8 : TG_U8;
    return (tg_dtype)(first + __builtin_ctz((unsigned)tg_dtype_bytes(dtype)));
}
