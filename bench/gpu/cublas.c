// cuBLAS, in the same primary context and on the same buffers as Tegula. It sums in f32 too.
#include "contestant.h"
#include "device/cuda/driver.h"
#include "device/cuda/sdk.h"
#include "peers_abi.h"

typedef struct state {
    cublas_handle handle;
    cublas_destroy destroy;
    cublas_multiply multiply;
} state;

static bool applies(const stage *s) {
    return s->device->driver == tg_cuda_driver() && s->problem->operation == &matmul;
}

static tg_status take(void *context, void *library) {
    state *own = context;
    tg_status status = NULL;
    cublas_create create = tg_cuda_find(library, "cublas", "Create", "_v2", true, &status);
    own->destroy = tg_cuda_find(library, "cublas", "Destroy", "_v2", true, &status);
    own->multiply = tg_cuda_find(library, "cublas", "GemmEx", "", true, &status);
    TG_TRY(status);
    unsigned error = create(&own->handle);
    return error ? tg_status_make(TG_UNAVAILABLE, "cublasCreate failed with error %u", error)
                 : NULL;
}

static void pop_context(void) {
    tg_cuda.call.CtxPopCurrent(&(tg_cu_context){NULL});
}

// The context stays current until the end.
static void *start(const stage *s) {
    static const char *const names[] = {"libcublas.so.13", "libcublas.so.12", "libcublas.so.11",
                                        NULL};
    state *own = TG_NEW(s->arena, state, 1);
    int card = 0;
    tg_cu_context context = NULL;
    tg_arena_check(s->arena, TG_CU_CALL(&tg_cuda, DeviceGet, &card, s->device->ordinal));
    tg_arena_check(s->arena, TG_CU_CALL(&tg_cuda, DevicePrimaryCtxRetain, &context, card));
    tg_arena_check(s->arena, TG_CU_CALL(&tg_cuda, CtxPushCurrent, context));
    tg_status status = tg_cuda_search(&tg_cuda, names, take, own);
    if (status) {
        pop_context();
    }
    tg_arena_check(s->arena, status);
    return own;
}

// Its matrices are column-major, so it gets the transposed product.
static void run(const stage *s, void *context, int64_t count) {
    const state *own = context;
    const problem *p = s->problem;
    int rows = (int)p->sizes[0];
    int depth = (int)p->sizes[1];
    int columns = (int)p->sizes[2];
    unsigned type = p->dtype == TG_F16 ? BLAS_F16 : p->dtype == TG_BF16 ? BLAS_BF16 : BLAS_F32;
    unsigned arithmetic = p->allows_tf32 ? BLAS_ROUNDS_TO_TF32 : BLAS_SUMS_IN_F32;
    for (int64_t i = 0; i < count; i++) {
        unsigned error =
            own->multiply(own->handle, BLAS_AS_IT_IS, BLAS_AS_IT_IS, columns, rows, depth,
                          &(float){1}, s->inputs[1], type, columns, s->inputs[0], type, depth,
                          &(float){0}, s->output, type, columns, arithmetic, BLAS_ANY_ALGORITHM);
        if (error) {
            tg_arena_fail(s->arena, TG_INTERNAL, "cublasGemmEx failed with error %u", error);
        }
    }
    tg_arena_check(s->arena, TG_CU_CALL(&tg_cuda, CtxSynchronize));
}

static void end(void *context) {
    const state *own = context;
    own->destroy(own->handle);
    pop_context();
}

const contestant cublas = {"cuBLAS", applies, start, run, NULL, end};
