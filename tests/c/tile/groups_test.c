// The GPU emitter in each dialect, against the interpreter, and the shape of its code.
#include <stdlib.h>
#include <string.h>

#include "emit/gpu.h"
#include "support/devices.h"
#include "support/files.h"
#include "support/random_kernel.h"
#include "support/stand_in.h"
#include "test.h"
#include "tile/builder.h"
#include "tile/passes.h"
#include "trace/counters.h"

#define between test_random_between

typedef test_kernel_case case_maker(tg_arena *arena);

typedef struct trial {
    tg_arena arena;
    case_maker *make;
    const tg_target *target;
} trial;

static void check_case(void *context) {
    trial *t = context;
    test_kernel_case c = t->make(&t->arena);
    test_case_check(&t->arena, &c, t->target, true);
}

// Every other kernel has the device's own limits.
static void sweep(tg_arena *arena, const tg_device *device, case_maker *make, int count) {
    test_targets targets = test_device_targets(arena, device);
    count *= test_is_full() ? 20 : 1;
    int64_t launches = tg_counter_read(TG_COUNTER_DEVICE_LAUNCHES);
    for (int i = 0; i < count; i++) {
        test_note("kernel %d", i);
        trial t = {.make = make,
                   .target = &targets.items[i % 2 ? between(1, targets.count - 1) : 0]};
        CHECK_OK(tg_arena_run(&t.arena, check_case, &t));
        tg_arena_release(&t.arena);
    }
    CHECK(tg_counter_read(TG_COUNTER_DEVICE_LAUNCHES) - launches >= count / 2);
}

static test_kernel_case any_kernel(tg_arena *arena) {
    return test_random_kernel(arena, between(0, 3) == 0, true);
}

static tg_access whole_buffer(tg_builder *b, test_kernel_case *c, tg_dtype dtype, tg_shape shape,
                              bool is_written) {
    int64_t count = tg_shape_elements(&shape);
    char *contents = test_case_add_buffer(b->arena, c, dtype, count)->contents;
    for (int64_t i = 0; i < count; i++) {
        tg_scalar_write(dtype, tg_scalar_of(dtype, (double)between(-99, 99)),
                        contents + i * tg_dtype_bytes(dtype));
    }
    int buffer = tg_tile_declare_buffer(b, dtype, is_written);
    return tg_tile_window(b, tg_tile_buffer(b, buffer, shape, NULL), NULL);
}

static void store_whole(tg_builder *b, test_kernel_case *c, tg_value *value) {
    tg_access access = whole_buffer(b, c, value->dtype, value->shape, true);
    access.value = value;
    tg_tile_store(b, access);
}

// Like a softmax over any axes, with tiles large enough to take many warps.
static test_kernel_case wide_reduction(tg_arena *arena) {
    static const int64_t extents[] = {1, 2, 4, 8, 16, 32, 64, 128, 1024, 3, 25, 100, 130, 1001};
    static const tg_dtype dtypes[] = {TG_F32, TG_F32, TG_I32, TG_I64, TG_F64, TG_I8};
    tg_builder *b = tg_tile_begin(arena, "reduction");
    test_kernel_case c = {.kernel = b->kernel};
    tg_shape shape = {.rank = (int)between(1, 3)};
    do {
        for (int axis = 0; axis < shape.rank; axis++) {
            shape.extents[axis] = extents[between(0, TG_COUNT_OF(extents) - 1)];
        }
    } while (tg_shape_elements(&shape) > 9000 || tg_shape_elements(&shape) < 100);
    uint32_t axes = (uint32_t)between(1, (1 << shape.rank) - 1);
    tg_shape kept = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        kept.extents[axis] = tg_axis_is_in(axes, axis) ? 1 : shape.extents[axis];
    }
    tg_dtype dtype = dtypes[between(0, TG_COUNT_OF(dtypes) - 1)];
    tg_value *x = tg_tile_load(b, whole_buffer(b, &c, dtype, shape, false), shape);
    tg_value *most = tg_tile_reshape(b, tg_tile_reduce(b, TG_MAX, x, axes), kept);
    tg_value *lowered = tg_tile_binary(b, TG_SUB, x, tg_tile_broadcast(b, most, shape));
    store_whole(b, &c, tg_tile_reduce(b, TG_ADD, lowered, axes));
    store_whole(b, &c, lowered);
    return c;
}

TEST(random_kernels_in_cuda) {
    sweep(arena, test_stand_in("cuda"), any_kernel, 30);
}

TEST(reductions_in_cuda) {
    sweep(arena, test_stand_in("cuda"), wide_reduction, 16);
}

TEST(random_kernels_in_musa) {
    sweep(arena, test_stand_in("musa"), any_kernel, 8);
}

TEST(random_kernels_in_c) {
    setenv("TEGULA_DRIVER_PATH", TEST_BUILD_DIR "/example", true);
    sweep(arena, test_require_device("example"), any_kernel, 10);
}

TEST(random_kernels_in_opencl) {
    sweep(arena, test_require_device("opencl"), any_kernel, 4);
}

TEST(oclgrind_finds_no_race_and_no_bad_access) {
    const char *log = test_path(arena, "log");
    setenv("OCL_ICD_VENDORS", "/usr/lib/oclgrind/liboclgrind-rt-icd.so", true);
    setenv("OCLGRIND_DATA_RACES", "1", true);
    setenv("OCLGRIND_UNIFORM_WRITES", "1", true);
    // Its optimizer makes operations that it then cannot run.
    setenv("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable", true);
    setenv("OCLGRIND_MAX_ERRORS", "5", true);
    setenv("OCLGRIND_LOG", log, true);
    const tg_device *device = test_require_device("opencl");
    CHECK_CONTAINS(device->description.name, "Oclgrind");
    sweep(arena, device, any_kernel, 12);
    sweep(arena, device, wide_reduction, 2);
    CHECK_STRING(test_read_file(arena, log), "");
}

static tg_target a_gpu(tg_dialect dialect) {
    tg_device_description description = {
        .dialect = dialect,
        .local_bytes = 48 << 10,
        .max_parameter_bytes = 1024,
        .compute_units = 1,
        .max_group_size = 1024,
        .group_multiple = 32,
        .vector_bytes = 16,
        .item_registers = 255,
    };
    return tg_target_of_description(&description, 1);
}

static tg_gpu_source emit(tg_arena *arena, const tg_target *target, const char *body) {
    const char *text = tg_arena_format(
        arena,
        "grid parallel 64\nreads f32\nwrites f32\n{\n"
        "%%0 = constant 0 : i64\n%%zero = constant 0 : f32\n%%id = program_id 0 : i64\n"
        "%%in = buffer 0 : ref f32[64, 32, 64]\n%%out = buffer 1 : ref f32[64, 32, 64]\n"
        "%%x = load %%in, %%id, %%0, %%0, %%zero axes=[-1, 0, 1] : f32[32, 64]\n%s\n"
        "store %%out, %%id, %%0, %%0, %%y axes=[-1, 0, 1]\n}",
        body);
    return tg_emit_gpu(arena, tg_tile_lower(arena, test_parse_kernel(arena, text), target, true),
                       target);
}

static int count_words(const char *text, const char *word) {
    int count = 0;
    for (const char *at = strstr(text, word); at; at = strstr(at + 1, word)) {
        count++;
    }
    return count;
}

static const char centred[] = "%s = reduce add %x over=[1] : f32[32]\n"
                              "%t = reshape %s : f32[32, 1]\n%u = broadcast %t : f32[32, 64]\n"
                              "%y = sub %x, %u : f32[32, 64]";

TEST(a_map_moves_vectors_and_has_no_barrier) {
    tg_target target = a_gpu(TG_DIALECT_CUDA);
    tg_gpu_source source = emit(arena, &target, "%y = tanh %x : f32[32, 64]");
    CHECK_EQUAL(source.group_size, 128);
    CHECK_CONTAINS(source.text, "= load_f32x4(");
    CHECK_EQUAL(count_words(source.text, "workspace") + count_words(source.text, "__sync"), 0);
}

TEST(only_the_partial_sums_of_rows_leave_the_registers) {
    tg_target target = a_gpu(TG_DIALECT_MUSA);
    const char *text = emit(arena, &target, centred).text;
    CHECK_CONTAINS(text, "char workspace[1024]");
    CHECK_EQUAL(count_words(text, "__syncthreads"), 2);
    CHECK_EQUAL(count_words(text, "__shfl"), 0);

    target = a_gpu(TG_DIALECT_CUDA);
    text = emit(arena, &target, centred).text;
    CHECK_EQUAL(count_words(text, "workspace") + count_words(text, "__sync"), 0);
}

TEST(tiles_spill_only_where_local_memory_is_full) {
    static const char reversed[] = "%e = sin %x : f32[32, 64]\n"
                                   "%r = slice %e starts=[31, 63] steps=[-1, -1] : f32[32, 64]\n"
                                   "%y = add %e, %r : f32[32, 64]";
    tg_target target = a_gpu(TG_DIALECT_OPENCL);
    target.group.local_bytes = 8192;
    CHECK_EQUAL(emit(arena, &target, reversed).spill_bytes, 0);
    target.group.local_bytes--;
    CHECK_EQUAL(emit(arena, &target, reversed).spill_bytes, 8192);
}

static void emit_f64(void *arena) {
    tg_target target = a_gpu(TG_DIALECT_OPENCL);
    emit(arena, &target,
         "%d = cast %x : f64[32, 64]\n%e = sin %d : f64[32, 64]\n%y = cast %e : f32[32, 64]");
}

TEST(f64_is_needed_only_by_kernels_that_have_it) {
    CHECK_FAILS(tg_arena_run(arena, emit_f64, arena), TG_UNIMPLEMENTED, "no f64");
    tg_target target = a_gpu(TG_DIALECT_OPENCL);
    const char *text = emit(arena, &target,
                            "%i = cast %x : i64[32, 64]\n%h = cast %i : bf16[32, 64]\n"
                            "%y = cast %h : f32[32, 64]\nprint \"{}\" %y")
                           .text;
    CHECK_EQUAL(count_words(text, "double"), 0);
}

TEST(arguments_that_do_not_fit_come_in_memory) {
    const int count = 20;
    tg_builder *b = tg_tile_begin(arena, "arguments");
    test_kernel_case c = {.kernel = b->kernel};
    tg_value *sum = tg_tile_iota(b, TG_I64, TG_SHAPE(8), 0);
    for (int i = 0; i < count; i++) {
        TG_PUSH(arena, &c.arguments, between(-9, 9));
        tg_value *argument = tg_tile_argument(b, tg_tile_declare_argument(b), false);
        sum = tg_tile_binary(b, TG_ADD, tg_tile_binary(b, TG_ADD, sum, sum), argument);
    }
    store_whole(b, &c, sum);
    tg_target target = test_stand_in("cuda")->target;
    target.group.parameter_bytes = 64;
    const tg_kernel *lowered = test_case_check(arena, &c, &target, true);
    CHECK(tg_emit_gpu(arena, lowered, &target).has_arguments_in_memory);
}

TEST(one_large_program_is_cut_into_pieces_that_still_take_matrix_instructions) {
    tg_builder *b = tg_tile_begin(arena, "product");
    test_kernel_case c = {.kernel = b->kernel};
    tg_shape shapes[] = {TG_SHAPE(112, 16), TG_SHAPE(16, 128)};
    tg_value *factors[2];
    for (int i = 0; i < 2; i++) {
        factors[i] = tg_tile_load(b, whole_buffer(b, &c, TG_F16, shapes[i], false), shapes[i]);
    }
    tg_value *zeros = tg_tile_broadcast(b, tg_tile_number(b, TG_F32, 0), TG_SHAPE(112, 128));
    store_whole(b, &c, tg_tile_dot(b, factors[0], factors[1], zeros));
    const tg_target *target = &test_stand_in("cuda")->target;
    const tg_kernel *lowered = test_case_check(arena, &c, target, true);
    CHECK(lowered->grid.count > 0);
    CHECK_CONTAINS(tg_emit_gpu(arena, lowered, target).text, "mma.sync");
}
