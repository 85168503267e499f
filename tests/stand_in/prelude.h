// The part of CUDA C++ that kernels use, for the system's C++ compiler.
#include "machine.h"

static machine *stand_in;

#define __global__ __attribute__((visibility("default")))
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((section("shared_memory")))
#define threadIdx (stand_in->item)
#define blockIdx (stand_in->group)
#define blockDim (stand_in->group_size)
#define gridDim (stand_in->groups)
#define warpSize (stand_in->warp_size)

typedef decltype(sizeof 0) size_t;

// An empty variable sees to it that the section exists.
__shared__ __attribute__((used)) char stand_in_no_memory[0];
extern "C" __attribute__((visibility("hidden"))) char __start_shared_memory[],
    __stop_shared_memory[];

static void __syncthreads() {
    stand_in->barrier(__builtin_return_address(0));
}

// One work-item runs at a time.
static void __threadfence() {
}

static size_t __cvta_generic_to_shared(const void *pointer) {
    return (const char *)pointer - __start_shared_memory;
}

// What the sanitizer calls. A vendor's compiler may do anything with such code.
#define FAULT(check, is_misaligned)                                                                \
    extern "C" void __ubsan_handle_##check(void *location, ...) {                                  \
        stand_in->fault((const source_location *)location, #check, is_misaligned);                 \
    }
FAULT(type_mismatch_v1, true)
FAULT(add_overflow, false)
FAULT(sub_overflow, false)
FAULT(mul_overflow, false)
FAULT(negate_overflow, false)
FAULT(divrem_overflow, false)
FAULT(shift_out_of_bounds, false)
FAULT(out_of_bounds, false)
#undef FAULT

// Functions of one work-item. A row is the result, the name, the parameters and the value.

// clang-format off
#define ROW(T, name, parameters, ...) static inline T name parameters { return __VA_ARGS__; }
#define BITS(To, name, From) ROW(To, name, (From x), __builtin_bit_cast(To, x))
BITS(unsigned, __float_as_uint, float) BITS(float, __uint_as_float, unsigned)
BITS(int, __float_as_int, float) BITS(float, __int_as_float, int)
BITS(long long, __double_as_longlong, double) BITS(double, __longlong_as_double, long long)

#define UNARY(name) extern "C" float name##f(float); extern "C" double name(double); \
    ROW(float, name, (float x), name##f(x))
#define BINARY(name) extern "C" float name##f(float, float); extern "C" double name(double, double); \
    ROW(float, name, (float x, float y), name##f(x, y))
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(trunc) UNARY(sqrt) UNARY(cbrt) UNARY(exp)
UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log1p) UNARY(erf) UNARY(erfc) UNARY(sin)
UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh)
UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(lgamma)
BINARY(fmin) BINARY(fmax) BINARY(fmod) BINARY(pow) BINARY(atan2) BINARY(copysign) BINARY(nextafter)
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);
ROW(float, fma, (float a, float b, float c), fmaf(a, b, c))
ROW(float, rsqrtf, (float x), 1 / sqrt((double)x))
ROW(float, rsqrt, (float x), rsqrtf(x))
ROW(double, rsqrt, (double x), 1 / sqrt(x))

#define ORDER(T) ROW(T, min, (T a, T b), a < b ? a : b) ROW(T, max, (T a, T b), a > b ? a : b)
ORDER(int) ORDER(unsigned) ORDER(long long) ORDER(unsigned long long)
ROW(int, __popc, (unsigned x), __builtin_popcount(x))
ROW(int, __popcll, (unsigned long long x), __builtin_popcountll(x))
ROW(int, __clz, (int x), x ? __builtin_clz(x) : 32)
ROW(int, __clzll, (long long x), x ? __builtin_clzll(x) : 64)
ROW(unsigned, __umulhi, (unsigned a, unsigned b), (unsigned long long)a * b >> 32)
ROW(unsigned long long, __umul64hi, (unsigned long long a, unsigned long long b),
    (unsigned __int128)a * b >> 64)

// Atomics, on the types that every architecture has them for.
#define ATOMIC(name, T, value) \
    static inline T name(T *address, T x) { T old = *address; *address = value; return old; }
#define INTEGER_ATOMICS(T) \
    ATOMIC(atomicAdd, T, (unsigned long long)old + x) ATOMIC(atomicExch, T, x) \
    ATOMIC(atomicMin, T, min(old, x)) ATOMIC(atomicMax, T, max(old, x)) \
    ATOMIC(atomicAnd, T, old & x) ATOMIC(atomicOr, T, old | x) ATOMIC(atomicXor, T, old ^ x) \
    ROW(T, atomicCAS, (T *address, T expected, T x), \
        atomicExch(address, *address == expected ? x : *address))
INTEGER_ATOMICS(int) INTEGER_ATOMICS(unsigned) INTEGER_ATOMICS(unsigned long long)
ATOMIC(atomicMin, long long, min(old, x)) ATOMIC(atomicMax, long long, max(old, x))
ATOMIC(atomicAdd, float, old + x) ATOMIC(atomicAdd, double, old + x) ATOMIC(atomicExch, float, x)

#undef ROW
#undef BITS
#undef UNARY
#undef BINARY
#undef ORDER
#undef ATOMIC
#undef INTEGER_ATOMICS
    // clang-format on

    template <class T>
    static T __shfl_sync(unsigned, T value, int lane) {
    unsigned registers[3] = {0, 0, (unsigned)lane};
    __builtin_memcpy(registers, &value, sizeof value);
    stand_in->warp(WARP_SHUFFLE, registers);
    __builtin_memcpy(&value, registers, sizeof value);
    return value;
}

template <class T> static T __shfl_xor_sync(unsigned mask, T value, int bits) {
    return __shfl_sync(mask, value, (threadIdx.x % warpSize) ^ bits);
}

// PTX instructions, with their operands in the manual's order. assembly.c writes the calls.
// The architecture is 0 for MUSA, which has none of them.

#if STAND_IN_ARCHITECTURE > 0

static inline void ptx_cvt_f32_f16(float &d, unsigned short a) {
    d = stand_in->widen(a, 10);
}

static inline void ptx_cvt_rn_f16_f32(unsigned short &d, float a) {
    d = stand_in->narrow(a, 10);
}

#endif

#if STAND_IN_ARCHITECTURE >= 80

#define __CUDA_ARCH__ (10 * STAND_IN_ARCHITECTURE)

// A NaN gives the canonical one, and -0 is below 0.
static inline void ptx_min_NaN_f32(float &d, float a, float b) {
    d = a != a || b != b ? __uint_as_float(0x7fffffff)
        : a == b         ? __uint_as_float(__float_as_uint(a) | __float_as_uint(b))
                         : fminf(a, b);
}

static inline void ptx_max_NaN_f32(float &d, float a, float b) {
    d = a != a || b != b ? __uint_as_float(0x7fffffff)
        : a == b         ? __uint_as_float(__float_as_uint(a) & __float_as_uint(b))
                         : fmaxf(a, b);
}

// To the nearest, and a tie away from zero.
static inline void ptx_cvt_rna_tf32_f32(unsigned &d, float a) {
    d = a == a ? (__float_as_uint(a) + 0x1000) & ~0x1fffU : 0x7fffe000;
}

#define MULTIPLY(name, instruction)                                                                \
    static inline void ptx_mma_sync_aligned_##name##_f32(                                          \
        float &d0, float &d1, float &d2, float &d3, unsigned a0, unsigned a1, unsigned a2,         \
        unsigned a3, unsigned b0, unsigned b1, float c0, float c1, float c2, float c3) {           \
        struct {                                                                                   \
            unsigned operands[6];                                                                  \
            float sums[4];                                                                         \
        } registers = {{a0, a1, a2, a3, b0, b1}, {c0, c1, c2, c3}};                                \
        stand_in->warp(instruction, (unsigned *)&registers);                                       \
        d0 = registers.sums[0], d1 = registers.sums[1];                                            \
        d2 = registers.sums[2], d3 = registers.sums[3];                                            \
    }
MULTIPLY(m16n8k16_row_col_f32_f16_f16, WARP_MULTIPLY_F16)
MULTIPLY(m16n8k16_row_col_f32_bf16_bf16, WARP_MULTIPLY_BF16)
MULTIPLY(m16n8k8_row_col_f32_tf32_tf32, WARP_MULTIPLY_TF32)
#undef MULTIPLY

#endif

#if STAND_IN_ARCHITECTURE >= 75

#define LOAD(suffix, instruction)                                                                  \
    static inline void ptx_ldmatrix_sync_aligned_m8n8_x4##suffix(                                  \
        unsigned &r0, unsigned &r1, unsigned &r2, unsigned &r3, unsigned address) {                \
        unsigned r[5] = {0, 0, 0, 0, address};                                                     \
        stand_in->warp(instruction, r);                                                            \
        r0 = r[0], r1 = r[1], r2 = r[2], r3 = r[3];                                                \
    }
LOAD(_shared_b16, WARP_LOAD)
LOAD(_trans_shared_b16, WARP_LOAD_TRANSPOSED)
#undef LOAD

#endif

// Takes a launch's parameters apart by the type of the kernel's function.

template <class T> constexpr char stand_in_kind = sizeof(T) == 8 ? 'i' : '?';
template <class T> constexpr char stand_in_kind<T *> = 'p';

template <class Function> struct stand_in_call;

template <class... Parameters> struct stand_in_call<void(Parameters...)> {
    static constexpr char kinds[] = {stand_in_kind<Parameters>..., 0};

    stand_in_call(void (*function)(Parameters...), Parameters... parameters) {
        function(parameters...);
    }

    // Braces evaluate from left to right.
    template <void (*function)(Parameters...)> static void run(const unsigned long long *values) {
        stand_in_call{function, (Parameters)*values++...};
    }
};

#define STAND_IN_EXPORT(function)                                                                  \
    extern "C" __global__ const kernel stand_in_kernel = {                                         \
        &stand_in, stand_in_call<decltype(function)>::run<function>,                               \
        stand_in_call<decltype(function)>::kinds, __start_shared_memory, __stop_shared_memory};
