// Finds out whether this process can get kernels at all, by running a tiny one.
#include "runtime/loaded.h"
#include "tile/builder.h"

static const tg_kernel *build_squaring(tg_arena *arena, int count) {
    tg_builder *builder = tg_tile_begin(arena, "probe");
    int number = tg_tile_declare_buffer(builder, TG_F32, true);
    tg_value *buffer = tg_tile_buffer(builder, number, TG_SHAPE(count), NULL);
    tg_access access = tg_tile_window(builder, buffer, NULL);
    tg_value *x = tg_tile_load(builder, access, TG_SHAPE(count));
    access.value = tg_tile_binary(builder, TG_MUL, x, x);
    tg_tile_store(builder, access);
    return builder->kernel;
}

static void probe(void *arena) {
    // As wide as the widest vector, so that the assembler is tried on the target's instructions.
    enum {
        COUNT = 16
    };

    float numbers[COUNT];
    for (int i = 0; i < COUNT; i++) {
        numbers[i] = (float)i;
    }

    tg_target target;
    const tg_kernel *kernel = build_squaring(arena, COUNT);
    const tg_loaded_kernel *loaded = NULL;
    tg_arena_check(arena, tg_runtime_host_target(&target));
    tg_arena_check(arena, tg_runtime_load(&target, &kernel, 1, &loaded));
    tg_arena_check(arena, tg_runtime_launch_uncounted(loaded, (void *[]){numbers}, NULL, 1));

    for (int i = 0; i < COUNT; i++) {
        if (numbers[i] != (float)(i * i)) {
            tg_arena_fail(arena, TG_INTERNAL,
                          "compiled code gave a wrong answer; set TEGULA_CC to another compiler "
                          "and empty the cache");
        }
    }
}

tg_status tg_runtime_probe(void) {
    tg_arena arena = {0};
    tg_status status = tg_arena_run(&arena, probe, &arena);
    tg_arena_release(&arena);
    return status;
}
