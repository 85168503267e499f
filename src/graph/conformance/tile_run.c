// Runs the suite's tile kernels on a device, and compares them with the interpreter.
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "graph/conformance/tiles.h"
#include "runtime/runtime.h"
#include "tile/interpreter.h"
#include "tile/text.h"

void tg_listing_add_tile_row(tg_listing *listing, const tg_conformance_part *part,
                             const tg_tile_row *row) {
    int first = listing->cases.count;
    tg_conformance_case model = {.name = tg_arena_format(listing->arena, "tile/%s", row->name),
                                 .claim = row->claim,
                                 .kind = row->kind,
                                 .part = part,
                                 .row = row};
    tg_listing_add(listing, model, row->variants);

    const tg_target *target = listing->target;
    bool lacks_wide_atomics = tg_target_has_groups(target) && !target->group.has_wide_atomics;
    for (int i = first; i < listing->cases.count; i++) {
        tg_conformance_case *item = &listing->cases.items[i];
        if (row->has_atomics && lacks_wide_atomics && tg_dtype_bytes(item->dtype) == 8) {
            item->skip = "the device has no atomics on 64 bits";
        }
    }
}

// Writing the kernel.

static const char *fill_in_dtypes(tg_arena *arena, const char *text, tg_dtype dtype) {
    tg_dtype of_sums = tg_dtype_bytes(dtype) >= 4          ? dtype
                       : tg_dtype_is(dtype, TG_KIND_FLOAT) ? TG_F32
                                                           : TG_I32;
    tg_text filled = {0};
    for (const char *c = text; *c; c++) {
        if (*c == '$' || *c == '#') {
            tg_text_format(arena, &filled, "%s", tg_dtype_name(*c == '$' ? dtype : of_sums));
        } else {
            tg_text_append(arena, &filled, c, 1);
        }
    }
    return tg_text_string(&filled);
}

static void write_buffer(tg_arena *arena, tg_text *text, const tg_tile_operand *operand,
                         int number) {
    const char *rows = operand->rows ? tg_arena_format(arena, "%" PRId64, operand->rows) : "?";
    const char *columns =
        operand->columns ? tg_arena_format(arena, ", %" PRId64, operand->columns) : "";
    tg_text_format(arena, text, "%%%s = buffer %d%s : ref %s[%s%s]\n", operand->name, number,
                   operand->rows ? "" : " %n", operand->dtype, rows, columns);
}

static const tg_kernel *write_kernel(tg_arena *arena, const tg_conformance_case *item) {
    const tg_tile_row *row = item->row;
    tg_text text = {0};
    tg_text_format(arena, &text, "tegula tile 1\nkernel \"%s\"\narguments %d\ngrid %s argument 1\n",
                   item->name, 2 + row->more_arguments, row->is_ordered ? "ordered" : "parallel");
    for (const tg_tile_operand *operand = row->operands; operand->name; operand++) {
        tg_text_format(arena, &text, "%s %s\n", operand->is_written ? "writes" : "reads",
                       operand->dtype);
    }
    tg_text_format(arena, &text,
                   "{\n"
                   "%%n = argument 0 size : i64\n"
                   "%%last = argument %d : i64\n"
                   "%%program = program_id 0 : i64\n"
                   "%%block = constant %d : i64\n"
                   "%%first = mul %%program, %%block : i64\n"
                   "%%0 = constant 0 : i64\n"
                   "%%1 = constant 1 : i64\n"
                   "%%2 = constant 2 : i64\n"
                   "%%zero = cast %%0 : $\n",
                   1 + row->more_arguments, row->block);
    for (const tg_tile_operand *operand = row->operands; operand->name; operand++) {
        write_buffer(arena, &text, operand, (int)(operand - row->operands));
    }
    tg_text_format(arena, &text, "%s}\n", row->body);
    const char *filled = fill_in_dtypes(arena, text.items, item->dtype);
    return tg_tile_parse(arena, filled, strlen(filled));
}

tg_conformance_kernel_list tg_tile_row_kernels(tg_arena *arena, const tg_conformance_case *item) {
    tg_conformance_kernel_list kernels = {0};
    TG_PUSH(arena, &kernels, write_kernel(arena, item));
    return kernels;
}

// Running it.

typedef struct outcome {
    const char *failure; // The message of a failed check, or "".
    const char *printed;
} outcome;

// One draw of the operands, and what the interpreter makes of them.
typedef struct problem {
    tg_attempt *attempt;
    const tg_tile_row *row;
    const tg_kernel *kernel;
    const tg_loaded_kernel *loaded;
    int64_t *arguments;
    int64_t *bytes; // These are by buffer.
    char **before;
    void **after;
    outcome expected;
} problem;

static const char *take_failed_check(tg_attempt *attempt, tg_status status) {
    if (tg_status_code(status) == TG_INVALID_ARGUMENT) {
        return tg_attempt_expect_failure(attempt, status, TG_INVALID_ARGUMENT, "a check");
    }
    tg_attempt_check(attempt, status);
    return "";
}

static void draw_and_interpret(problem *p, int64_t rows) {
    tg_arena *arena = p->attempt->arena;
    p->arguments = TG_NEW(arena, int64_t, p->kernel->argument_count);
    for (int i = 2; i < p->kernel->argument_count; i++) {
        p->arguments[i] = (int64_t)tg_attempt_bits(p->attempt);
    }
    p->arguments[0] = rows;
    p->arguments[1] = tg_ceil_div(rows, p->row->block);

    int count = p->kernel->buffers.count;
    p->bytes = TG_NEW(arena, int64_t, count);
    p->before = TG_NEW(arena, char *, count);
    p->after = TG_NEW(arena, void *, count);
    for (int i = 0; i < count; i++) {
        const tg_tile_operand *operand = &p->row->operands[i];
        tg_dtype dtype = p->kernel->buffers.items[i].dtype;
        int64_t elements = (operand->rows ? operand->rows : rows) * tg_max(operand->columns, 1);
        p->bytes[i] = elements * tg_dtype_bytes(dtype);
        p->before[i] = tg_elements_draw(p->attempt, dtype, elements, operand->from);
        p->after[i] = tg_arena_copy(arena, p->before[i], p->bytes[i], 1);
    }
    tg_text printed = {0};
    tg_interpreter_launch launch = {p->after, p->bytes, p->arguments, .is_lowered = false};
    p->expected.failure =
        take_failed_check(p->attempt, tg_tile_interpret(arena, p->kernel, &launch, &printed));
    p->expected.printed = tg_text_string(&printed);
}

static void free_text(tg_device *device, void *text) {
    (void)device;
    free(text);
}

static outcome launch(const problem *p, void *const *addresses) {
    void **owned = tg_attempt_own(p->attempt, free_text);
    char *printed = NULL;
    size_t length = 0;
    FILE *sink = open_memstream(&printed, &length);
    TG_EXPECT(p->attempt, sink, "out of memory");

    FILE *earlier = tg_runtime_redirect_prints(sink);
    tg_queue queue = {.stream = p->attempt->stream};
    tg_status status = tg_runtime_enqueue(&queue, p->loaded, addresses, p->arguments, NULL);
    status = tg_status_first(status, tg_runtime_finish(&queue));
    tg_runtime_redirect_prints(earlier);
    fclose(sink);
    *owned = printed;
    return (outcome){take_failed_check(p->attempt, status), printed ? printed : ""};
}

// Judging.

// A device may flush a subnormal result, unless the kernel itself rounds it to f16.
static double tolerance_of(tg_dtype dtype, tg_scalar expected, int error_bound) {
    static const double unit[TG_DTYPE_COUNT] = {
        [TG_F16] = 0x1p-10, [TG_BF16] = 0x1p-7, [TG_F32] = FLT_EPSILON, [TG_F64] = DBL_EPSILON};
    if (!tg_dtype_is(dtype, TG_KIND_FLOAT)) {
        return 0;
    }
    // Halves are computed in f32, so only their rounding can go the other way.
    double units = tg_dtype_bytes(dtype) == 2 ? error_bound > 0 : error_bound;
    double size = fmax(fabs(expected.real), dtype == TG_F16 ? 0x1p-14 : 0);
    return fmax(units * unit[dtype] * size, dtype == TG_F64 ? DBL_MIN : FLT_MIN);
}

static tg_scalar element_of(const problem *p, int buffer, const void *contents, int64_t index) {
    tg_dtype dtype = p->kernel->buffers.items[buffer].dtype;
    return tg_scalar_read(dtype, (const char *)contents + index * tg_dtype_bytes(dtype));
}

static const char *operands_text(const problem *p, int64_t index) {
    tg_arena *arena = p->attempt->arena;
    tg_text text = {0};
    for (int i = 0; p->row->is_elementwise && !p->row->operands[i].is_written; i++) {
        tg_text_format(arena, &text, "%s %s = %s", i ? " and" : ", where", p->row->operands[i].name,
                       tg_element_text(arena, p->kernel->buffers.items[i].dtype,
                                       element_of(p, i, p->before[i], index)));
    }
    return tg_text_string(&text);
}

static void judge_buffer(const problem *p, int buffer, const tg_guarded *array) {
    tg_arena *arena = p->attempt->arena;
    tg_dtype dtype = p->kernel->buffers.items[buffer].dtype;
    const char *contents = tg_guarded_fetch(p->attempt, array);
    // What a launch wrote before it failed is unspecified.
    int64_t count = *p->expected.failure ? 0 : array->bytes / tg_dtype_bytes(dtype);
    for (int64_t i = 0; i < count; i++) {
        tg_scalar actual = element_of(p, buffer, contents, i);
        tg_scalar expected = element_of(p, buffer, p->after[buffer], i);
        double tolerance = tolerance_of(dtype, expected, p->row->operands[buffer].error_bound);
        TG_EXPECT(p->attempt, tg_element_agrees(dtype, actual, expected, tolerance),
                  "element %" PRId64 " of %s is %s, not %s%s", i, array->name,
                  tg_element_text(arena, dtype, actual), tg_element_text(arena, dtype, expected),
                  operands_text(p, i));
    }
}

static void launch_and_judge(const problem *p, tg_placement placement) {
    tg_attempt *attempt = p->attempt;
    int count = p->kernel->buffers.count;
    tg_guarded *arrays = TG_NEW(attempt->arena, tg_guarded, count);
    void **addresses = TG_NEW(attempt->arena, void *, count);
    for (int i = 0; i < count; i++) {
        const char *name =
            tg_arena_format(attempt->arena, "buffer %d (%s)", i, p->row->operands[i].name);
        arrays[i] = tg_guarded_place(attempt, placement, name, p->before[i], p->bytes[i],
                                     tg_dtype_bytes(p->kernel->buffers.items[i].dtype));
        addresses[i] = arrays[i].address;
    }
    tg_launch_counts before = tg_launches_count();
    outcome actual = launch(p, addresses);
    tg_launches_expect(attempt, before, p->arguments[1] > 0);

    TG_EXPECT(attempt, strcmp(actual.failure, p->expected.failure) == 0,
              "the failure was \"%s\", not \"%s\"", actual.failure, p->expected.failure);
    TG_EXPECT(attempt, strcmp(actual.printed, p->expected.printed) == 0,
              "it printed \"%.300s\", not \"%.300s\"", actual.printed, p->expected.printed);
    for (int i = 0; i < count; i++) {
        if (p->row->operands[i].is_written) {
            judge_buffer(p, i, &arrays[i]);
        } else {
            tg_guarded_expect_unchanged(attempt, &arrays[i]);
        }
    }
}

void tg_tile_row_run(tg_attempt *attempt) {
    const tg_tile_row *row = attempt->item->row;
    problem p = {attempt, row, .kernel = write_kernel(attempt->arena, attempt->item)};
    tg_attempt_check(attempt, tg_runtime_load(&attempt->item->target, &p.kernel, 1, &p.loaded));

    int64_t block = row->block;
    const int64_t sizes[] = {block + block / 2 + 1, 0, 1, block, 5 * block - 1, row->most_rows};
    int count = attempt->is_quick ? TG_QUICK_SIZES : TG_COUNT_OF(sizes) - !row->most_rows;
    for (int i = 0; i < count; i++) {
        draw_and_interpret(&p, sizes[i]);
        for (tg_placement placement = 0; placement < TG_PLACEMENT_COUNT; placement++) {
            attempt->step =
                tg_arena_format(attempt->arena, "on %" PRId64 " rows in %" PRId64 " programs, %s",
                                sizes[i], p.arguments[1], tg_placement_text(placement));
            launch_and_judge(&p, placement);
        }
        attempt->step = NULL;
    }
}
