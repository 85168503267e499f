// Kernels, as the real NVRTC and its assembler see them. No GPU is needed.
//
// Each kernel gets a line with its registers. TEGULA_TEST_CASES takes a piece of a name, like
// "matmul/f16" or "bench/", and leaves those kernels' sources and PTX in the build's folder
// `nvrtc`.
#include <dlfcn.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "../../../bench/gpu/problem.h"
#include "device/cuda/card.h"
#include "emit/gpu.h"
#include "graph/conformance.h"
#include "graph/conformance/cases.h"
#include "graph/program.h"
#include "kernels/kernels.h"
#include "support/devices.h"
#include "support/random_kernel.h"
#include "support/stand_in.h"
#include "test.h"
#include "tile/passes.h"

typedef struct survey {
    tg_arena *arena;
    tg_cuda_compiler compiler;
    tg_target target;
    tg_map sources; // That have been seen.
    bool is_sample; // Then one kernel of each family is enough.
    uint32_t families;
    int matrix_kernels;
    int faults;
} survey;

static survey *begin_survey(tg_arena *arena, int architecture) {
    test_use_stand_in("cuda_driver");
    setenv("STAND_IN_ARCHITECTURE", tg_arena_format(arena, "%d", architecture), true);
    // What comes from NVRTC's own cache has no log.
    setenv("CUDA_CACHE_DISABLE", "1", true);
    CHECK_OK(tg_cuda_load(&tg_cuda, &(int32_t){0}));
    setvbuf(stdout, NULL, _IOLBF, 0);
    survey *s = TG_NEW(arena, survey, 1);
    s->arena = arena;
    tg_status status = tg_cuda_find_compiler(&tg_cuda, architecture, &s->compiler);
    if (status) {
        test_skip("%s", tg_status_message(status));
    }
    tg_device_description card = {0};
    CHECK_OK(tg_cuda_describe(&tg_cuda, 0, &card));
    card.compute_units = architecture == 80 ? 108 : 132; // An A100 and an H100.
    s->target = tg_target_of_description(&card, 1);
    return s;
}

static char *fetch(survey *s, tg_cu_program program, const char *what) {
    Dl_info info;
    CHECK(dladdr(s->compiler.call.CompileProgram, &info));
    void *library = dlopen(info.dli_fname, RTLD_NOW);
    tg_cu_get_result_size get_size =
        dlsym(library, tg_arena_format(s->arena, "nvrtcGet%sSize", what));
    tg_cu_get_result get = dlsym(library, tg_arena_format(s->arena, "nvrtcGet%s", what));
    size_t size = 0;
    CHECK_EQUAL(get_size(program, &size), 0);
    char *text = TG_NEW(s->arena, char, (int64_t)size + 1);
    CHECK_EQUAL(get(program, text), 0);
    return text;
}

// Gives the PTX. The log has the assembler's report.
static const char *compile(survey *s, const char *source, const char **out_log) {
    const tg_cu_compiler_functions *nvrtc = &s->compiler.call;
    const char *options[] = {s->compiler.target, TG_NVRTC_OPTIONS, "--ptxas-options=-v"};
    tg_cu_program program = NULL;
    CHECK_EQUAL(nvrtc->CreateProgram(&program, source, "kernel.cu", 0, NULL, NULL), 0);
    tg_cu_result result = nvrtc->CompileProgram(program, TG_COUNT_OF(options), options);
    *out_log = fetch(s, program, "ProgramLog");
    CHECK_THAT(result == 0, "%.2000s", *out_log);
    const char *ptx = fetch(s, program, "PTX");
    nvrtc->DestroyProgram(&program);
    return ptx;
}

// The sum of the numbers that stand before `words`, of which there is at least one.
static long count_in(const char *log, const char *words) {
    CHECK_CONTAINS(log, words);
    long sum = 0;
    for (const char *at = strstr(log, words); at; at = strstr(at + 1, words)) {
        const char *start = at;
        while (start > log && start[-1] != ' ') {
            start--;
        }
        sum += strtol(start, NULL, 10);
    }
    return sum;
}

static void keep(survey *s, const char *name, const char *suffix, const char *text) {
    if (getenv("TEGULA_TEST_CASES")) {
        char *base = tg_arena_format(s->arena, "%s.%zu.%s", name, s->sources.count, suffix);
        for (char *slash = strchr(base, '/'); slash; slash = strchr(slash, '/')) {
            *slash = '.';
        }
        mkdir(TEST_BUILD_DIR "/nvrtc", 0700);
        FILE *file = fopen(tg_arena_format(s->arena, TEST_BUILD_DIR "/nvrtc/%s", base), "w");
        CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
    }
}

// The bit of its family, or 0 if no generator made it.
static uint32_t family_of(const tg_kernel *kernel) {
    for (tg_family family = 0; family < TG_FAMILY_COUNT; family++) {
        if (strcmp(kernel->name, tg_kernels_family_name(family)) == 0) {
            return 1U << family;
        }
    }
    return 0;
}

// The instruction that the kernel's products must take, or NULL if they must take none.
static const char *instruction_for(const tg_target *target, tg_dtype dtype) {
    static const char *const types[TG_DTYPE_COUNT] = {
        [TG_F16] = ".f32.f16.f16.f32",
        [TG_BF16] = ".f32.bf16.bf16.f32",
        [TG_F32] = ".f32.tf32.tf32.f32",
    };
    return tg_target_has_matrix(target, dtype) ? types[dtype] : NULL;
}

static void expect(survey *s, bool holds, const char *fault) {
    if (!holds) {
        printf("  FAULT: %s\n", fault);
        s->faults++;
    }
}

// A generator's kernel is held to more than one that a user wrote.
static void examine(survey *s, const char *name, const tg_target *target, tg_dtype dtype,
                    const tg_kernel *kernel) {
    uint32_t family = family_of(kernel);
    if (s->is_sample && s->families & family) {
        return;
    }
    s->families |= family;
    test_note("%s, kernel %s", name, kernel->name);
    const tg_kernel *lowered = tg_tile_lower(s->arena, kernel, target, false);
    tg_gpu_source source = tg_emit_gpu(s->arena, lowered, target);
    if (tg_map_get(&s->sources, source.text, strlen(source.text))) {
        return;
    }
    tg_map_put(s->arena, &s->sources, source.text, strlen(source.text), s);
    keep(s, name, "cu", source.text);
    clock_t start = clock();
    const char *log = NULL;
    const char *ptx = compile(s, source.text, &log);
    keep(s, name, "ptx", ptx);

    long spilled = count_in(log, " bytes spill stores");
    long stacked = count_in(log, " bytes stack frame");
    bool has_matrices = strstr(ptx, "mma.sync");
    printf("%-36s %-9s %4.1f s %4d items %4ld registers %4ld stack %4ld spilled%s\n", name,
           kernel->name, (double)(clock() - start) / CLOCKS_PER_SEC, source.group_size,
           count_in(log, " registers"), stacked, spilled, has_matrices ? " mma" : "");
    if (family) {
        expect(s, spilled == 0, "it spills registers");
        expect(s, stacked == 0 || spilled > 0, "it keeps arrays on the stack");
        expect(s, source.spill_bytes == 0, "it keeps tiles in global memory");
    }
    // NVRTC may forget an access's alignment, and then takes it apart. Two halves are one word.
    if (strncmp(name, "bench/", strlen("bench/")) == 0) {
        bool stores_pairs = tg_dtype_bytes(dtype) == 2 && strstr(ptx, "st.global.u32");
        expect(s, stores_pairs || strstr(ptx, "st.global.v"), "it stores no vectors");
    }
    if (family & (1U << TG_FAMILY_STAGED | 1U << TG_FAMILY_ATTENTION)) {
        const char *instruction = instruction_for(target, dtype);
        expect(s, instruction ? strstr(ptx, instruction) != NULL : !has_matrices,
               instruction ? "it lacks its matrix instruction" : "it rounds its operands");
        s->matrix_kernels += has_matrices;
    }
}

static void examine_cases(survey *s, const char *filter) {
    tg_conformance_options options = {
        .seed = test_random(), .filter = filter, .is_quick = s->is_sample};
    tg_conformance_cases cases = tg_conformance_list(s->arena, &s->target, &options);
    TG_FOR_EACH (item, &cases) {
        tg_conformance_kernel_list kernels = {0};
        if (!item->skip) {
            kernels = tg_conformance_kernels(s->arena, item);
        }
        TG_FOR_EACH (kernel, &kernels) {
            examine(s, item->name, &item->target, item->dtype, *kernel);
        }
    }
}

// At the sizes of the benchmark on a GPU, which take the largest tiles.
static void examine_problem(survey *s, problem p) {
    const char *name = tg_arena_format(s->arena, "bench/%s", problem_name(&p).text);
    const char *filter = getenv("TEGULA_TEST_CASES");
    if (filter && !strstr(name, filter)) {
        return;
    }
    problem_set_shapes(&p, SCALE_LARGE);
    tg_graph *graph = tg_graph_create(s->arena);
    problem_build(graph, &p);
    tg_target target = s->target;
    target.group.allows_tf32 = p.allows_tf32;
    tg_program program = tg_program_compile(graph, &target, &(tg_kernel_set){.arena = s->arena});
    TG_FOR_EACH (step, &program.steps) {
        examine(s, name, &target, p.dtype, step->kernel);
    }
}

static void examine_all(tg_arena *arena, int architecture, bool is_full) {
    survey *s = begin_survey(arena, architecture);
    const char *filter = getenv("TEGULA_TEST_CASES");
    s->is_sample = !filter && !is_full;
    tg_dtype sampled = test_random() % 2 ? TG_F16 : TG_BF16;
    for (const problem *p = workloads; p->operation; p++) {
        bool is_product = p->operation == &matmul || p->operation == &attention;
        if (!s->is_sample || (is_product && p->dtype == sampled)) {
            examine_problem(s, *p);
        }
    }
    examine_cases(s, s->is_sample ? "graph/" : filter);
    CHECK_EQUAL(s->faults, 0);
    for (tg_family family = 0; family < TG_FAMILY_COUNT && !filter; family++) {
        CHECK_EQUAL(s->families >> family & 1, tg_conformance_uses_family(&s->target, family));
    }
    CHECK(filter ? s->sources.count > 0 : s->matrix_kernels >= 2 || architecture < 80);
}

TEST(sm_80) {
    examine_all(arena, 80, test_is_full());
}

TEST(sm_90) {
    examine_all(arena, 90, test_is_full());
}

// It has no matrix instruction that kernels use, and lacks some others.
TEST(sm_75) {
    if (test_is_full() || getenv("TEGULA_TEST_CASES")) {
        examine_all(arena, 75, false);
    }
}

// The stand-in's C++ compiler takes much that NVRTC does not.
TEST(random_kernels_compile) {
    survey *s = begin_survey(arena, 80);
    for (int i = 0; i < (test_is_full() ? 40 : 2); i++) {
        test_kernel_case drawn = test_random_kernel(arena, i % 4 == 3, i % 2);
        examine(s, "random", &s->target, TG_F32, drawn.kernel);
    }
    CHECK(s->sources.count >= 2);
}

// The driver's own calls.

static const char multiply_add[] =
    "extern \"C\" __global__ void tegula_kernel(float *x) { x[0] = x[1] * x[2] + x[3]; }";

TEST(a_known_card_gets_a_cubin_and_a_failure_quotes_the_log) {
    survey *s = begin_survey(arena, 90);
    void *binary = NULL;
    int64_t bytes = 0;
    CHECK_OK(tg_cuda_compile(&s->compiler, multiply_add, &binary, &bytes));
    CHECK(bytes > (int64_t)sizeof(Elf64_Ehdr) && memcmp(binary, ELFMAG, SELFMAG) == 0);
    free(binary);
    CHECK_FAILS(tg_cuda_compile(&s->compiler, "int a = undeclared;", &binary, &bytes), TG_INTERNAL,
                "\"undeclared\" is undefined");
}

// The assembler may contract a multiplication and an addition only if they name no rounding.
TEST(a_future_card_gets_ptx_that_is_not_contracted) {
    survey *s = begin_survey(arena, 990);
    void *binary = NULL;
    int64_t bytes = 0;
    CHECK_OK(tg_cuda_compile(&s->compiler, multiply_add, &binary, &bytes));
    CHECK_EQUAL(strnlen(binary, (size_t)bytes), bytes - 1);
    CHECK_CONTAINS(binary, "mul.rn.f32");
    CHECK_CONTAINS(binary, "add.rn.f32");
    free(binary);
}
