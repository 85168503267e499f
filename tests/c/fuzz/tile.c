// The text of tile IR. What is accepted is well formed, and is the same when printed and read
// again.
#include <string.h>

#include "fuzz/parsers.h"
#include "support/files.h"
#include "support/random_kernel.h"
#include "tile/passes.h"
#include "tile/text.h"

enum {
    RANDOM_KERNELS = 24
};

static fuzz_seeds draw_seeds(tg_arena *arena) {
    const char *texts[RANDOM_KERNELS + 2] = {
        test_read_file(arena, TEST_SOURCE_DIR "/tile/flash_attention.tile"),
        test_read_file(arena, TEST_SOURCE_DIR "/tile/histogram.tile"),
    };
    for (int i = 0; i < RANDOM_KERNELS; i++) {
        texts[2 + i] = tg_tile_format(arena, test_random_kernel(arena, i % 2, false).kernel);
    }
    return fuzz_seeds_of(arena, texts, TG_COUNT_OF(texts));
}

typedef struct parsed {
    tg_arena *arena;
    const tg_kernel *kernel;
} parsed;

static void read_back(void *context) {
    const parsed *first = context;
    tg_arena *arena = first->arena;
    tg_tile_verify(arena, first->kernel);
    const char *text = tg_tile_format(arena, first->kernel);
    const tg_kernel *second = tg_tile_parse(arena, text, strlen(text));
    tg_digest digests[] = {tg_tile_digest(first->kernel), tg_tile_digest(second)};
    FUZZ_PROMISE(arena, memcmp(&digests[0], &digests[1], sizeof(tg_digest)) == 0);
    FUZZ_PROMISE(arena, strcmp(tg_tile_format(arena, second), text) == 0);
}

static bool read_kernel(tg_arena *arena, tg_bytes input) {
    fuzz_must_pass(arena, read_back,
                   &(parsed){arena, tg_tile_parse(arena, input.data, input.size)});
    return true;
}

const fuzz_parser fuzz_tile = {"tile", draw_seeds, read_kernel};
