// Runs kernels through the interpreter and the runtime, and compares what they leave.
#include "support/kernel_case.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/integer.h"
#include "device/cpu/target.h"
#include "runtime/runtime.h"
#include "support/devices.h"
#include "support/files.h"
#include "support/mirror.h"
#include "test.h"
#include "tile/interpreter.h"
#include "tile/passes.h"
#include "tile/passes/axes.h"
#include "tile/text.h"
#include "tile/types.h"

static int64_t bytes_of(const test_block *block) {
    return block->count * tg_dtype_bytes(block->dtype);
}

test_block *test_case_add_buffer(tg_arena *arena, test_kernel_case *kernel_case, tg_dtype dtype,
                                 int64_t count) {
    TG_PUSH(arena, &kernel_case->buffers, (test_buffer){kernel_case->blocks.count, 0, count});
    test_block block = {.dtype = dtype, .count = count};
    block.contents = TG_NEW(arena, char, bytes_of(&block));
    TG_PUSH(arena, &kernel_case->blocks, block);
    return &kernel_case->blocks.items[kernel_case->blocks.count - 1];
}

static test_outcome begin_outcome(tg_arena *arena, const test_kernel_case *c) {
    test_outcome outcome = {.blocks = TG_NEW(arena, char *, c->blocks.count)};
    for (int i = 0; i < c->blocks.count; i++) {
        const test_block *block = &c->blocks.items[i];
        outcome.blocks[i] = tg_arena_copy(arena, block->contents, bytes_of(block), 1);
    }
    return outcome;
}

static tg_interpreter_launch place_buffers(tg_arena *arena, const test_kernel_case *c,
                                           char *const *blocks) {
    void **buffers = TG_NEW(arena, void *, c->buffers.count);
    int64_t *sizes = TG_NEW(arena, int64_t, c->buffers.count);
    for (int i = 0; i < c->buffers.count; i++) {
        const test_buffer *buffer = &c->buffers.items[i];
        int bytes = tg_dtype_bytes(c->blocks.items[buffer->block].dtype);
        buffers[i] = blocks[buffer->block] + buffer->first * bytes;
        sizes[i] = buffer->count * bytes;
    }
    return (tg_interpreter_launch){buffers, sizes, c->arguments.items, false, 0};
}

static void show(tg_arena *arena, const test_kernel_case *c) {
    fprintf(stderr, "%s// arguments:", tg_tile_format(arena, c->kernel));
    TG_FOR_EACH (argument, &c->arguments) {
        fprintf(stderr, " %" PRId64, *argument);
    }
    fprintf(stderr, "\n");
}

// Consumes the status, which must be success or a failed check.
static const char *failure_of(tg_arena *arena, const test_kernel_case *c, tg_status status) {
    if (status && tg_status_code(status) != TG_INVALID_ARGUMENT) {
        show(arena, c);
        CHECK_OK(status);
    }
    const char *message = tg_arena_format(arena, "%s", tg_status_message(status));
    tg_status_free(status);
    return message;
}

// The ordered axes that the passes made parallel.
static uint32_t freed_axes(const tg_kernel *kernel, const tg_kernel *lowered) {
    uint32_t freed = 0;
    for (int axis = 0; axis < kernel->grid.count; axis++) {
        freed |=
            (uint32_t)(kernel->grid.items[axis].is_ordered && !lowered->grid.items[axis].is_ordered)
            << axis;
    }
    return freed;
}

test_outcome test_case_interpret(tg_arena *arena, const test_kernel_case *kernel_case,
                                 const tg_kernel *kernel) {
    test_outcome outcome = begin_outcome(arena, kernel_case);
    tg_interpreter_launch launch = place_buffers(arena, kernel_case, outcome.blocks);
    launch.is_lowered = kernel != kernel_case->kernel;
    launch.backward_axes = freed_axes(kernel_case->kernel, kernel);
    tg_text printed = {0};
    outcome.failure =
        failure_of(arena, kernel_case, tg_tile_interpret(arena, kernel, &launch, &printed));
    outcome.printed = tg_text_string(&printed);
    return outcome;
}

static tg_status launch_on(tg_stream *stream, const tg_loaded_kernel *loaded,
                           const tg_interpreter_launch *launch, int threads) {
    if (!stream) {
        return tg_runtime_launch(loaded, launch->buffers, launch->arguments, threads);
    }
    tg_queue queue = {.stream = stream};
    tg_status status = tg_runtime_enqueue(&queue, loaded, launch->buffers, launch->arguments, NULL);
    return tg_status_first(status, tg_runtime_finish(&queue));
}

static void launch_capturing(tg_arena *arena, const test_kernel_case *c,
                             const tg_loaded_kernel *loaded, const tg_interpreter_launch *launch,
                             tg_stream *stream, int threads, test_outcome *out_outcome) {
    const char *path = test_path(arena, "printed");
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    fflush(stdout);
    int saved = dup(STDOUT_FILENO);
    CHECK(file >= 0 && saved >= 0 && dup2(file, STDOUT_FILENO) >= 0);
    tg_status status = launch_on(stream, loaded, launch, threads);
    CHECK(dup2(saved, STDOUT_FILENO) >= 0 && close(saved) == 0 && close(file) == 0);
    out_outcome->failure = failure_of(arena, c, status);
    out_outcome->printed = test_read_file(arena, path);
}

test_outcome test_case_launch(tg_arena *arena, const test_kernel_case *kernel_case,
                              const tg_target *target, int threads) {
    const test_kernel_case *c = kernel_case;
    const tg_loaded_kernel *loaded = NULL;
    tg_status status = tg_runtime_load(target, &c->kernel, 1, &loaded);
    if (status) {
        show(arena, c);
        CHECK_OK(status);
    }

    test_outcome outcome = begin_outcome(arena, c);
    tg_stream *stream = target->device ? test_stream(target->device) : NULL;
    mirror *copies = TG_NEW(arena, mirror, c->blocks.count);
    char **blocks = TG_NEW(arena, char *, c->blocks.count);
    for (int i = 0; i < c->blocks.count; i++) {
        fence_side side = (i + c->kernel->value_count) % 3 ? FENCE_AFTER : FENCE_BEFORE;
        fenced memory = fenced_allocate(bytes_of(&c->blocks.items[i]), side);
        memcpy(memory.data, outcome.blocks[i], (size_t)memory.bytes);
        copies[i] = mirror_create(stream, memory);
        blocks[i] = copies[i].data;
    }
    tg_interpreter_launch launch = place_buffers(arena, c, blocks);
    launch_capturing(arena, c, loaded, &launch, stream, threads, &outcome);
    for (int i = 0; i < c->blocks.count; i++) {
        mirror_read(&copies[i]);
        memcpy(outcome.blocks[i], copies[i].original.data, (size_t)copies[i].original.bytes);
        mirror_free(&copies[i]);
        fenced_free(&copies[i].original);
    }
    return outcome;
}

static bool reals_agree(const test_block *block, double expected, double actual) {
    // For approximations: a relative error, and an absolute one for subnormals.
    static const double tolerances[TG_DTYPE_COUNT][2] = {
        [TG_F16] = {0x1p-10, 0x1p-24},
        [TG_BF16] = {0x1p-7, 0x1p-133},
        [TG_F32] = {9 * 0x1p-23, 9 * 0x1p-149},
        [TG_F64] = {0x1p-50, 0x1p-1073},
    };
    if (isnan(expected) || isnan(actual)) {
        return isnan(expected) && isnan(actual);
    }
    if (expected == actual) {
        return !block->keeps_zero_signs || !signbit(expected) == !signbit(actual);
    }
    const double *tolerance = tolerances[block->dtype];
    return block->is_approximate && isfinite(expected) &&
           fabs(actual - expected) <= tolerance[0] * fabs(expected) + tolerance[1];
}

// Describes the first difference, or gives NULL.
static const char *compare_block(tg_arena *arena, const test_block *block, const char *expected,
                                 const char *actual) {
    int bytes = tg_dtype_bytes(block->dtype);
    for (int64_t i = 0; i < block->count; i++) {
        if (memcmp(expected + i * bytes, actual + i * bytes, (size_t)bytes) == 0) {
            continue;
        }
        tg_scalar wanted = tg_scalar_read(block->dtype, expected + i * bytes);
        tg_scalar got = tg_scalar_read(block->dtype, actual + i * bytes);
        if (!tg_dtype_is(block->dtype, TG_KIND_FLOAT)) {
            return tg_arena_format(arena, "element %" PRId64 " is %" PRId64 ", not %" PRId64, i,
                                   got.integer, wanted.integer);
        }
        if (!reals_agree(block, wanted.real, got.real)) {
            return tg_arena_format(arena, "element %" PRId64 " is %.17g, not %.17g", i, got.real,
                                   wanted.real);
        }
    }
    return NULL;
}

void test_case_compare(tg_arena *arena, const test_kernel_case *kernel_case,
                       const test_outcome *expected, const test_outcome *actual, const char *how) {
    const test_kernel_case *c = kernel_case;
    if (strcmp(actual->failure, expected->failure) != 0 ||
        strcmp(actual->printed, expected->printed) != 0) {
        show(arena, c);
        FAIL("%s reports \"%.200s%s\", not \"%.200s%s\"", how, actual->printed, actual->failure,
             expected->printed, expected->failure);
    }
    // What a failed launch has written is unspecified.
    for (int i = 0; i < c->buffers.count && !expected->failure[0]; i++) {
        int block = c->buffers.items[i].block;
        const char *difference = compare_block(arena, &c->blocks.items[block],
                                               expected->blocks[block], actual->blocks[block]);
        if (difference) {
            show(arena, c);
            FAIL("%s: in the block of buffer %d, %s", how, i, difference);
        }
    }
}

static bool is_half(const tg_value *value) {
    return value->dtype == TG_F16 || value->dtype == TG_BF16;
}

// The promises of `tg_tile_lower` about one op.
static bool converts_f16(const tg_op *cast) {
    tg_dtype from = cast->operands.items[0]->dtype;
    tg_dtype to = cast->results.items[0]->dtype;
    return (from == TG_F16 && to == TG_F32) ||
           (to == TG_F16 && (from == TG_F32 || from == TG_BOOL));
}

static bool is_lowered(const tg_op *op, const tg_target *target) {
    tg_math math = op->attributes.math;
    tg_value *const *operands = op->operands.items;
    bool has_half = op->results.count > 0 && is_half(op->results.items[0]);
    TG_FOR_EACH (operand, &op->operands) {
        has_half |= is_half(*operand);
    }
    switch (op->code) {
    case TG_OP_MATH:
        if (math == TG_SIGN || math == TG_RSQRT || math == TG_LOGISTIC) {
            return false;
        }
        if (target->has_exponentials && (math == TG_EXP || math == TG_EXP2)) {
            return !has_half;
        }
        return math >= TG_EXP && math <= TG_ERFC ? operands[0]->dtype == TG_F64
                                                 : !has_half || math == TG_SELECT;
    case TG_OP_ATOMIC:
        return !has_half || math == TG_SELECT;
    case TG_OP_DOT:
        if (tg_tile_takes_matrix(op, target)) {
            return operands[2]->dtype == TG_F32;
        }
        return !has_half && operands[0]->dtype == operands[2]->dtype &&
               operands[1]->dtype == operands[2]->dtype;
    case TG_OP_CAST:
        return !has_half || (target->converts_f16 && converts_f16(op));
    case TG_OP_REDUCE:
    case TG_OP_CHECK:
    case TG_OP_PRINT:
        return !has_half;
    default:
        return op->code != TG_OP_COPY && op->code != TG_OP_SIGNAL && op->code != TG_OP_WAIT;
    }
}

static const char *describe_code(tg_arena *arena, const tg_target *target) {
    if (!target->device) {
        return tg_arena_format(arena, "code for instruction set %d", target->isa);
    }
    return tg_arena_format(arena, "code for groups of %d with vectors of %d bytes",
                           target->group.size, target->vector_bytes);
}

const tg_kernel *test_case_check(tg_arena *arena, const test_kernel_case *kernel_case,
                                 const tg_target *target, bool compiles) {
    const tg_kernel *lowered = tg_tile_lower(arena, kernel_case->kernel, target, true);
    tg_op_list ops = {0};
    tg_region_flatten(arena, &lowered->body, &ops);
    TG_FOR_EACH (op, &ops) {
        CHECK_THAT(is_lowered(*op, target), "a %s was not lowered", tg_op_name(*op));
    }

    test_outcome expected = test_case_interpret(arena, kernel_case, kernel_case->kernel);
    test_outcome actual = test_case_interpret(arena, kernel_case, lowered);
    if (*expected.failure && freed_axes(kernel_case->kernel, lowered)) {
        CHECK_THAT(*actual.failure, "no step failed, in any order");
        return lowered;
    }
    test_case_compare(arena, kernel_case, &expected, &actual, "the lowered kernel");
    if (compiles) {
        actual = test_case_launch(arena, kernel_case, target, 1);
        test_case_compare(arena, kernel_case, &expected, &actual, describe_code(arena, target));
    }
    return lowered;
}

test_targets test_host_targets(tg_arena *arena) {
    const tg_host *host = NULL;
    tg_target target;
    CHECK_OK(tg_host_get(&host));
    CHECK_OK(tg_runtime_host_target(&target));
    test_targets targets = {0};
    for (int isa = (int)target.isa; isa >= 0; isa--) {
        if (tg_cpu_supports(host, isa)) {
            tg_cpu_set_isa(&target, isa);
            TG_PUSH(arena, &targets, target);
        }
    }
    return targets;
}

test_targets test_device_targets(tg_arena *arena, const tg_device *device) {
    // Small enough that the tiles of tests fill the slots, leave registers and spill.
    static const struct {
        int size;
        int vector_bytes;
        int item_registers;
        int64_t local_bytes;
    } limits[] = {{4, 16, 255, 4096}, {6, 8, 32, 512}, {32, 16, 64, 0}, {2, 32, 128, 2048}};

    test_targets targets = {0};
    TG_PUSH(arena, &targets, device->target);
    for (int i = 0; i < TG_COUNT_OF(limits); i++) {
        tg_target target = device->target;
        target.group.size = (int)tg_min(target.group.size, limits[i].size);
        target.group.multiple = 1;
        target.group.item_registers = limits[i].item_registers;
        target.group.local_bytes = limits[i].local_bytes;
        target.group.matrix_dtypes = 0;
        target.group.loops_over_items |= i % 2;
        target.vector_bytes = limits[i].vector_bytes;
        TG_PUSH(arena, &targets, target);
    }
    return targets;
}

test_targets test_chosen_targets(tg_arena *arena) {
    const tg_device *device = test_device();
    return device && tg_target_has_groups(&device->target) ? test_device_targets(arena, device)
                                                           : test_host_targets(arena);
}

tg_kernel *test_read_kernel(tg_arena *arena, const char *name) {
    const char *text =
        test_read_file(arena, tg_arena_format(arena, TEST_SOURCE_DIR "/tile/%s", name));
    return tg_tile_parse(arena, text, strlen(text));
}

tg_kernel *test_parse_kernel(tg_arena *arena, const char *rest) {
    const char *text = tg_arena_format(arena, "tegula tile 1\nkernel \"test\"\n%s", rest);
    return tg_tile_parse(arena, text, strlen(text));
}

int test_count_ops(tg_arena *arena, const tg_kernel *kernel, const char *name) {
    tg_op_list ops = {0};
    tg_region_flatten(arena, &kernel->body, &ops);
    int count = 0;
    TG_FOR_EACH (op, &ops) {
        count += strcmp(tg_op_name(*op), name) == 0;
    }
    return count;
}
