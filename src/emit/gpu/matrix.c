// Dots on matrix instructions, which are PTX's mma.sync.
//
// A warp multiplies a fragment of a by one of b, and adds the product to a square of 16 by 16 sums.
// A fragment is 16 rows of a or columns of b, 32 bytes deep. Each item has one word in each of its
// four quarters: item 4g + t has word t of row or column g.
#include "emit/gpu/dot.h"

enum {
    QUARTER_SIDE = 8,
    QUARTER_BYTES = 16,
    WORDS = 4, // Of an item in a fragment, and of a row in a quarter.
};

typedef struct instruction {
    const char *name; // Of the function that holds it.
    const char *text;
} instruction;

// clang-format off
#define MULTIPLY(name, variant)                                                                    \
    {name, "HELPER void " name "(float *d, const unsigned *a, const unsigned *b) {\n"              \
           "  asm(\"mma.sync.aligned." variant ".f32 \"\n"                                         \
           "      \"{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};\"\n"           \
           "      : \"+f\"(d[0]), \"+f\"(d[1]), \"+f\"(d[2]), \"+f\"(d[3])\n"                      \
           "      : \"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3]),\n"                         \
           "        \"r\"(b[0]), \"r\"(b[1]));\n"                                                  \
           "}\n"}
#define LOAD(name, variant)                                                                        \
    {name, "HELPER void " name "(unsigned *r, const void *row) {\n"                                \
           "  asm volatile(\"ldmatrix.sync.aligned.m8n8.x4" variant ".shared.b16 \"\n"             \
           "      \"{%0, %1, %2, %3}, [%4];\"\n"                                                   \
           "      : \"=r\"(r[0]), \"=r\"(r[1]), \"=r\"(r[2]), \"=r\"(r[3])\n"                      \
           "      : \"r\"((unsigned)__cvta_generic_to_shared(row)) : \"memory\");\n"               \
           "}\n"}
// clang-format on

static const instruction multiplications[] = {
    [TG_F16] = MULTIPLY("tg_mma_f16", "m16n8k16.row.col.f32.f16.f16"),
    [TG_BF16] = MULTIPLY("tg_mma_bf16", "m16n8k16.row.col.f32.bf16.bf16"),
    [TG_F32] = MULTIPLY("tg_mma_tf32", "m16n8k8.row.col.f32.tf32.tf32"),
};
static const instruction straight_load = LOAD("tg_load_matrices", "");
static const instruction turning_load = LOAD("tg_load_matrices_transposed", ".trans");
static const instruction rounding = {
    "tg_round_tf32",
    "HELPER unsigned tg_round_tf32(float x) {\n"
    "  unsigned r;\n"
    "  asm(\"cvt.rna.tf32.f32 %0, %1;\" : \"=r\"(r) : \"f\"(x));\n"
    "  return r;\n"
    "}\n",
};

static const char *use(tg_emitter *emitter, const instruction *wanted) {
    if (tg_emit_claim(emitter, wanted->name)) {
        tg_text_format(emitter->arena, &emitter->helpers, "%s", wanted->text);
    }
    return wanted->name;
}

static void add_digit(tg_layout *draft, int axis, int count, int64_t step) {
    draft->digits[draft->digit_count++] = (tg_digit){axis, count, step};
}

// Completes a layout whose digits so far place an item in its warp. Warps that differ along
// `shared_axis` hold the same.
static const tg_layout *add_warps(tg_arena *arena, tg_layout draft, const tg_dealing *dealing,
                                  int shared_axis) {
    draft.shape = dealing->shape;
    for (int axis = draft.shape.rank - 1; axis >= 0; axis--) {
        bool is_batch = axis < draft.shape.rank - 2;
        add_digit(&draft, axis == shared_axis ? TG_NO_AXIS : axis, dealing->units[axis],
                  dealing->atoms[axis] * (is_batch ? 1 : TG_MATRIX_SIDE));
        draft.slots[axis] = dealing->atoms[axis] * (is_batch ? 1 : 2);
        draft.slot_steps[axis] = is_batch ? 1 : QUARTER_SIDE;
    }
    return tg_layout_finish(arena, draft);
}

const tg_layout *tg_gpu_matrix_layout(tg_arena *arena, const tg_dealing *dealing) {
    int last = dealing->shape.rank - 1;
    tg_layout draft = {.lane_axis = last, .lanes = 2};
    add_digit(&draft, last, WORDS, 2);
    add_digit(&draft, last - 1, QUARTER_SIDE, 1);
    return add_warps(arena, draft, dealing, TG_NO_AXIS);
}

// Eight rows of 16 bytes are read at once, or else four rows of eight words.
int64_t tg_gpu_matrix_stride(tg_dtype dtype, int64_t length, bool runs_along_depth) {
    return length + (dtype == TG_F32 && runs_along_depth ? WORDS : QUARTER_SIDE);
}

typedef struct factor {
    const tg_gpu_product *product;
    const tg_memory *memory;
    bool is_a;
    int side_axis;
    int depth_axis;
    int64_t word; // In elements.
} factor;

static factor factor_of(const tg_gpu_product *product, bool is_a) {
    int last = product->dealing.shape.rank - 1;
    const tg_memory *memory = is_a ? product->a : product->b;
    return (factor){product,
                    memory,
                    is_a,
                    is_a ? last - 1 : last,
                    is_a ? last : last - 1,
                    4 / tg_dtype_bytes(memory->dtype)};
}

// Where an item reads the fragment at depth `k` for the square at `slots`, if `draft` has its
// digits within the warp.
static tg_point *locate(tg_emitter *emitter, const factor *f, tg_layout draft, const int64_t *slots,
                        const tg_sum *k) {
    const tg_layout *layout = add_warps(emitter->arena, draft, &f->product->dealing, f->depth_axis);
    int64_t own[TG_MAX_RANK];
    for (int axis = 0; axis < layout->shape.rank; axis++) {
        own[axis] = axis == f->depth_axis ? 0 : slots[axis];
    }
    tg_point *point = tg_gpu_point(emitter, layout, own);
    point->at[f->depth_axis] = tg_sum_add(emitter->code, point->at[f->depth_axis], k);
    return point;
}

// Instructions want a's quarters down its rows first, and b's along the depth first.
static bool is_further_along_side(const factor *f, int quarter) {
    return f->is_a ? quarter % 2 : quarter / 2;
}

static bool is_deeper(const factor *f, int quarter) {
    return f->is_a ? quarter / 2 : quarter % 2;
}

// With one instruction, to which each item gives the address of one row of one quarter.
static void load_fragment(tg_emitter *emitter, const factor *f, const tg_term *words,
                          const int64_t *slots, const tg_sum *k) {
    bool is_turned = !tg_sum_is(f->memory->strides[f->depth_axis], 1);
    tg_layout draft = {0};
    add_digit(&draft, is_turned ? f->depth_axis : f->side_axis, QUARTER_SIDE, 1);
    for (int quarter = 1; quarter <= 2; quarter++) {
        bool deepens = is_deeper(f, quarter);
        add_digit(&draft, deepens ? f->depth_axis : f->side_axis, 2,
                  deepens ? WORDS * f->word : QUARTER_SIDE);
    }
    tg_lane_place row =
        tg_emit_locate_in_tile(emitter, f->memory, locate(emitter, f, draft, slots, k));
    tg_gpu_touch(emitter, f->memory, false);
    tg_code_line(emitter->code, "@($, $);",
                 use(emitter, is_turned ? &turning_load : &straight_load), words,
                 tg_emit_address(emitter, &row));
}

static const tg_term *read_bits(tg_emitter *emitter, const factor *f, const tg_point *first,
                                int64_t side, int64_t depth) {
    tg_point *point = tg_emit_copy_point(emitter, first);
    point->at[f->side_axis] = tg_sum_plus(emitter->code, first->at[f->side_axis], side);
    point->at[f->depth_axis] = tg_sum_plus(emitter->code, first->at[f->depth_axis], depth);
    tg_element element = tg_gpu_read(emitter, f->memory, point);
    return f->word == 1 ? tg_gpu_bitcast(emitter, element, TG_U32).term : element.term;
}

// An element at a time, from any memory.
static void read_fragment(tg_emitter *emitter, const factor *f, const tg_term *words,
                          const int64_t *slots, const tg_sum *k) {
    tg_layout draft = {0};
    add_digit(&draft, f->depth_axis, WORDS, f->word);
    add_digit(&draft, f->side_axis, QUARTER_SIDE, 1);
    const tg_point *first = locate(emitter, f, draft, slots, k);
    for (int quarter = 0; quarter < WORDS; quarter++) {
        int64_t side = is_further_along_side(f, quarter) ? QUARTER_SIDE : 0;
        int64_t depth = is_deeper(f, quarter) ? WORDS * f->word : 0;
        const tg_term *word = read_bits(emitter, f, first, side, depth);
        if (f->word == 2) {
            word = tg_code_define(emitter->code, "u32", "(u32)$ | (u32)$ << 16", word,
                                  read_bits(emitter, f, first, side, depth + 1));
        }
        tg_code_line(emitter->code, "$[$] = $;", words, tg_code_integer(emitter->code, quarter),
                     word);
    }
}

// The instruction that loads a fragment takes aligned rows of local memory, and turns only halves.
static bool can_load(const factor *f) {
    const tg_memory *memory = f->memory;
    int along =
        tg_sum_is(memory->strides[f->depth_axis], 1) || f->word == 1 ? f->depth_axis : f->side_axis;
    bool can = memory->block.is_local && memory->is_aligned && tg_sum_is(memory->strides[along], 1);
    for (int axis = 0; axis < memory->rank; axis++) {
        const tg_sum *stride = memory->strides[axis];
        can &= axis == along || (stride->count == 0 && stride->constant % (WORDS * f->word) == 0);
    }
    return can;
}

static const tg_term *fetch_fragment(tg_emitter *emitter, const factor *f, const int64_t *slots,
                                     const tg_sum *k) {
    const tg_term *words = tg_code_array(emitter->code, "u32", WORDS);
    (can_load(f) ? load_fragment : read_fragment)(emitter, f, words, slots, k);
    // The instruction itself would truncate.
    for (int i = 0; f->word == 1 && i < WORDS; i++) {
        const tg_term *index = tg_code_integer(emitter->code, i);
        tg_element bits = tg_emit_element(
            emitter, TG_U32, tg_code_variable(emitter->code, "u32", "$[$]", words, index), false);
        tg_code_line(emitter->code, "$[$] = @($);", words, index, use(emitter, &rounding),
                     tg_gpu_bitcast(emitter, bits, TG_F32).term);
    }
    return words;
}

// One instruction has the sums of two slots, one above the other. `upper` is the number of the
// first.
static void multiply_fragments(tg_emitter *emitter, const tg_gpu_product *product, int64_t upper,
                               const tg_term *a, const tg_term *b, int64_t half) {
    tg_code_writer *code = emitter->code;
    const tg_layout *layout = product->sums->layout;
    const tg_term *d = tg_code_array(code, "f32", WORDS);
    const tg_term *slots[2];
    for (int i = 0; i < 2; i++) {
        int64_t number = upper + i * layout->slots[layout->shape.rank - 1];
        slots[i] =
            tg_code_literal(code, "$[$]", product->sums->array, tg_code_integer(code, number));
    }
    tg_code_line(code, "$[0] = $.s0(), $[1] = $.s1(), $[2] = $.s0(), $[3] = $.s1();", d, slots[0],
                 d, slots[0], d, slots[1], d, slots[1]);
    tg_code_line(code, "@($, $, $ + $);", use(emitter, &multiplications[product->a->dtype]), d, a,
                 b, tg_code_integer(code, 2 * half));
    tg_code_line(code, "$ = make_f32x2($[0], $[1]), $ = make_f32x2($[2], $[3]);", slots[0], d, d,
                 slots[1], d, d);
}

// Each fragment is fetched for the first square that needs it.
static void multiply_step(tg_emitter *emitter, const tg_gpu_product *product, const tg_sum *k) {
    const tg_layout *layout = product->sums->layout;
    int last = layout->shape.rank - 1;
    factor left = factor_of(product, true);
    factor right = factor_of(product, false);
    const tg_term *a = NULL;
    const tg_term **b = TG_NEW(emitter->arena, const tg_term *, layout->slots[last] / 2);
    for (int64_t number = 0; number < tg_layout_slots(layout); number++) {
        int64_t slots[TG_MAX_RANK];
        tg_layout_slot(layout, number, slots);
        int64_t row = slots[last - 1];
        int64_t column = slots[last];
        if (row % 2 != 0) {
            continue;
        }
        if (column == 0) {
            a = fetch_fragment(emitter, &left, slots, k);
        }
        if (row == 0 && column % 2 == 0) {
            b[column / 2] = fetch_fragment(emitter, &right, slots, k);
        }
        multiply_fragments(emitter, product, number, a, b[column / 2], column % 2);
    }
}

void tg_gpu_matrix_multiply(tg_emitter *emitter, const tg_gpu_product *product) {
    int64_t step = 2 * QUARTER_BYTES / tg_dtype_bytes(product->a->dtype);
    if (product->depth == step) {
        multiply_step(emitter, product, tg_sum_constant(emitter->code, 0));
    } else {
        const tg_term *k = tg_code_open_count(emitter->code, product->depth / step, step);
        tg_code_unroll(k);
        tg_code_fence(emitter->code);
        multiply_step(emitter, product, tg_sum_of(emitter->code, k));
        tg_code_close(emitter->code);
    }
    tg_code_fence(emitter->code);
}
