// CLBlast's SGEMM, as it is installed, on the same OpenCL context and buffers as Tegula.
#include <dlfcn.h>

#include "contestant.h"
#include "device/opencl/driver.h"
#include "device/opencl/parts.h"
#include "peers_abi.h"

typedef struct state {
    clblast_multiply multiply;
    tg_cl_queue queue;
    tg_opencl_place a, b, c;
} state;

static bool applies(const stage *s) {
    return s->device->driver == tg_opencl_driver() && s->problem->operation == &matmul &&
           s->problem->dtype == TG_F32 && !s->problem->allows_tf32;
}

static void *start(const stage *s) {
    state *own = TG_NEW(s->arena, state, 1);
    void *library = dlopen("libclblast.so.1", RTLD_NOW | RTLD_LOCAL);
    own->multiply = library ? dlsym(library, "CLBlastSgemm") : NULL;
    if (!own->multiply) {
        tg_arena_fail(s->arena, TG_NOT_FOUND, "%s", dlerror());
    }
    const tg_opencl_device *device = (const tg_opencl_device *)s->device->handle;
    tg_arena_check(s->arena, tg_opencl_locate(device, s->inputs[0], 1, &own->a));
    tg_arena_check(s->arena, tg_opencl_locate(device, s->inputs[1], 1, &own->b));
    tg_arena_check(s->arena, tg_opencl_locate(device, s->output, 1, &own->c));
    int32_t error = 0;
    own->queue = tg_cl.CreateCommandQueue(device->context, device->id, 0, &error);
    tg_arena_check(s->arena, tg_opencl_check(error, "creating a queue"));
    return own;
}

#define MATRIX(place, stride) (place).memory, (size_t)(place).offset / sizeof(float), stride

static void run(const stage *s, void *context, int64_t count) {
    state *own = context;
    size_t rows = (size_t)s->problem->sizes[0];
    size_t depth = (size_t)s->problem->sizes[1];
    size_t columns = (size_t)s->problem->sizes[2];
    for (int64_t i = 0; i < count; i++) {
        int error = own->multiply(CLBLAST_ROW_MAJOR, CLBLAST_AS_IT_IS, CLBLAST_AS_IT_IS, rows,
                                  columns, depth, 1, MATRIX(own->a, depth), MATRIX(own->b, columns),
                                  0, MATRIX(own->c, columns), &own->queue, NULL);
        tg_arena_check(s->arena, tg_opencl_check(error, "CLBlastSgemm"));
    }
    tg_arena_check(s->arena, tg_opencl_check(tg_cl.Finish(own->queue), "waiting for CLBlast"));
}

static void end(void *context) {
    tg_cl.ReleaseCommandQueue(((state *)context)->queue);
}

const contestant clblast = {"CLBlast", applies, start, run, NULL, end};
