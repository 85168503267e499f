// The stand-in for CUDA and MUSA catches what its page says, so that passing on it means something.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/devices.h"
#include "support/stand_in.h"
#include "test.h"

enum {
    ITEMS = 64,
    BYTES = ITEMS * sizeof(float) + 4,
};

// Runs one group of `body`, which has `float *x` and `item`, and gives the first elements of x.
static tg_status run(tg_arena *arena, const char *sdk, const char *body, float values[ITEMS]) {
    tg_device *device = test_stand_in(sdk);
    const char *source =
        tg_arena_format(arena,
                        "extern \"C\" __global__ void tegula_kernel(char *buffer) {\n"
                        "float *x = (float *)buffer; unsigned item = threadIdx.x;\n%s\n}",
                        body);
    tg_driver_kernel *kernel = NULL;
    TG_TRY(test_load_source(device, source, &kernel));
    void *address = NULL;
    tg_stream *stream = test_stream(device);
    CHECK_OK(tg_device_allocate(device, BYTES, &address));
    CHECK_OK(tg_stream_upload(stream, address, values, ITEMS * sizeof(float)));
    CHECK_OK(tg_stream_launch(stream, kernel, &(tg_driver_launch){1, ITEMS, 1, 0, &address, NULL}));
    return tg_stream_download(stream, values, address, ITEMS * sizeof(float));
}

static tg_status try(tg_arena *arena, const char *sdk, const char *body) {
    return run(arena, sdk, body, (float[ITEMS]){0});
}

TEST(the_host_cannot_read_the_devices_memory) {
    void *address = NULL;
    int ends[2];
    CHECK_OK(tg_device_allocate(test_stand_in("cuda"), 1, &address));
    CHECK(pipe(ends) == 0);
    CHECK(syscall(SYS_write, ends[1], address, 1) < 0);
}

TEST(a_missing_barrier_gives_nan) {
    float values[ITEMS] = {0};
    CHECK_OK(run(arena, "cuda",
                 "__shared__ float tile[64]; tile[item] = 1; x[item] = tile[63 - item];", values));
    CHECK(isnan(values[0]) || isnan(values[ITEMS - 1]));
}

TEST(a_barrier_that_some_miss_is_caught) {
    CHECK_FAILS(try(arena, "cuda", "if (item < 32) __syncthreads(); else __syncthreads();"),
                TG_UNAVAILABLE, "illegal instruction");
}

#define VECTOR "struct __align__(16) vector { float lanes[4]; } v; "

TEST(a_misaligned_vector_is_caught) {
    CHECK_OK(try(arena, "cuda", VECTOR "v = *(vector *)(x + 4);"));
    CHECK_FAILS(try(arena, "cuda", VECTOR "v = *(vector *)(x + 2);"), TG_UNAVAILABLE,
                "misaligned address");
}

TEST(signed_overflow_is_caught) {
    CHECK_FAILS(try(arena, "cuda", "x[item] = (int)item + 0x7ffffff0;"), TG_UNAVAILABLE, "is lost");
}

TEST(a_write_past_a_buffer_is_caught) {
    CHECK_FAILS(try(arena, "musa", "x[item + 2] = 0;"), TG_UNAVAILABLE, "illegal memory access");
}

TEST(musa_has_little_local_memory_and_no_ptx) {
    CHECK_OK(try(arena, "musa", "__shared__ float tile[7168]; x[item] = tile[item];"));
    CHECK_FAILS(try(arena, "musa", "__shared__ float tile[7169]; x[item] = tile[item];"),
                TG_INTERNAL, "image is invalid");
    CHECK_FAILS(try(arena, "musa", "asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(*x) : \"h\"((short)0));"),
                TG_INTERNAL, "ptx_cvt_f32_f16");
}

TEST(halves_round_to_nearest_even) {
    const float given[] = {1 + 0x1p-11F, 1 + 0x3p-11F, 65519, 65520,
                           0x1p-25F,     0x3p-25F,     -0.1F, NAN};
    float values[ITEMS] = {0};
    memcpy(values, given, sizeof given);
    CHECK_OK(run(arena, "cuda",
                 "unsigned short h;\n"
                 "asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(h) : \"f\"(x[item]));\n"
                 "asm volatile(\"cvt.f32.f16 %0, \" \"%1;\\n\" : \"=f\"(x[item]) : \"h\"(h));",
                 values));
    for (int i = 0; i < TG_COUNT_OF(given); i++) {
        CHECK_CLOSE(values[i], tg_scalar_of(TG_F16, given[i]).real, 0);
    }
}
