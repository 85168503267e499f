// A dot is a microkernel: a block of sums in registers, updated by an outer product for each step
// of the depth. One that fits a single block takes its sums from registers and leaves them there,
// so they stay in place across the loops around it. One of many rows first computes each panel of
// its right operand into compact memory, which the blocks then stream through.
#include "base/integer.h"
#include "emit/cpu/emitter.h"

enum {
    UNROLLED_DEPTH = 4,
    SHORT_STEP = 12, // In multiply-adds.
};

typedef struct product {
    const tg_value *a;
    const tg_value *b;
    const tg_value *sum;
    int row_axis;
    const tg_point *batch;
    const tg_memory *result;
    const tg_memory *panel; // For some columns of b at a time, or NULL to read b where it is.
} product;

typedef struct block {
    const tg_sum *row;
    const tg_sum *column;
    int64_t rows;
    int64_t columns;
    int64_t vectors; // In a row.
    const tg_memory *panel;
} block;

// A point of any of the three operands. If `valid` is not 0, so many lanes run along the last axis.
static const tg_point *matrix_point(tg_emitter *emitter, const product *dot, const tg_sum *row,
                                    const tg_sum *column, int64_t valid) {
    tg_point *point = tg_emit_copy_point(emitter, dot->batch);
    point->at[dot->row_axis] = row;
    point->at[dot->row_axis + 1] = column;
    if (valid > 0) {
        point->lane_axis = dot->row_axis + 1;
        point->valid = tg_sum_constant(emitter->code, tg_min(valid, emitter->lanes));
    }
    return point;
}

static const tg_point *vector_point(tg_emitter *emitter, const product *dot, const block *part,
                                    const tg_sum *row, int64_t vector) {
    int64_t column = vector * emitter->lanes;
    return matrix_point(emitter, dot, row, tg_sum_plus(emitter->code, part->column, column),
                        part->columns - column);
}

static const tg_point *sum_point(tg_emitter *emitter, const product *dot, const block *part,
                                 int64_t number) {
    return vector_point(emitter, dot, part,
                        tg_sum_plus(emitter->code, part->row, number / part->vectors),
                        number % part->vectors);
}

static void add_outer_product(tg_emitter *emitter, const product *dot, const block *part,
                              const tg_sum *k, const tg_term **sums) {
    tg_dtype dtype = dot->sum->dtype;
    tg_element *b = TG_NEW(emitter->arena, tg_element, part->vectors);
    for (int64_t j = 0; j < part->vectors; j++) {
        const tg_point *point = vector_point(emitter, dot, part, k, j);
        b[j] = part->panel ? tg_cpu_read(emitter, part->panel, point)
                           : tg_emit_value(emitter, dot->b, point);
    }
    for (int64_t i = 0; i < part->rows; i++) {
        tg_element a = tg_emit_value(
            emitter, dot->a,
            matrix_point(emitter, dot, tg_sum_plus(emitter->code, part->row, i), k, 0));
        for (int64_t j = 0; j < part->vectors; j++, sums++) {
            tg_element sum = tg_emit_element(emitter, dtype, *sums, true);
            sum = tg_dtype_is(dtype, TG_KIND_FLOAT)
                      ? tg_emit_math(emitter, TG_FMA, (tg_element[]){a, b[j], sum})
                      : tg_emit_binary(emitter, TG_ADD, sum,
                                       tg_emit_binary(emitter, TG_MUL, a, b[j]));
            *sums = sum.term;
        }
    }
}

static const tg_term **multiply_block(tg_emitter *emitter, const product *dot, const block *part) {
    tg_code_writer *code = emitter->code;
    int64_t count = part->rows * part->vectors;
    int64_t depth = dot->b->shape.extents[dot->row_axis];
    const tg_term **sums = TG_NEW(emitter->arena, const tg_term *, count);
    for (int64_t i = 0; i < count; i++) {
        sums[i] = tg_emit_term(
            emitter, tg_emit_value(emitter, dot->sum, sum_point(emitter, dot, part, i)), true);
    }
    if (depth <= UNROLLED_DEPTH) {
        for (int64_t k = 0; k < depth; k++) {
            add_outer_product(emitter, dot, part, tg_sum_constant(code, k), sums);
        }
        return sums;
    }

    const char *type = tg_cpu_type(dot->sum->dtype, true);
    const tg_term **next = TG_NEW(emitter->arena, const tg_term *, count);
    for (int64_t i = 0; i < count; i++) {
        sums[i] = tg_code_variable(code, type, "$", sums[i]);
    }
    // Short steps through a panel go in pairs, so that the loop's own instructions count less.
    int64_t step = part->panel && count <= SHORT_STEP && depth % 2 == 0 ? 2 : 1;
    const tg_sum *k = tg_cpu_open_range(emitter, depth / step, step);
    for (int64_t i = 0; i < count; i++) {
        next[i] = tg_code_variable(code, type, "$", sums[i]);
    }
    for (int64_t i = 0; i < step; i++) {
        add_outer_product(emitter, dot, part, tg_sum_plus(code, k, i), next);
    }
    for (int64_t i = 0; i < count; i++) {
        tg_code_line(code, "$ = $;", sums[i], next[i]);
    }
    tg_cpu_close_range(emitter, depth / step);
    return sums;
}

static void store_block(tg_emitter *emitter, const product *dot, const block *part) {
    const tg_term **sums = multiply_block(emitter, dot, part);
    for (int64_t i = 0; i < part->rows * part->vectors; i++) {
        tg_cpu_write(emitter, dot->result, sum_point(emitter, dot, part, i),
                     tg_emit_element(emitter, dot->sum->dtype, sums[i], true));
    }
}

// Gives memory that has these columns of b at b's own coordinates.
static const tg_memory *pack_panel(tg_emitter *emitter, const product *dot, const tg_sum *column,
                                   int64_t columns) {
    tg_code_writer *code = emitter->code;
    tg_memory *panel = tg_arena_copy(emitter->arena, dot->panel, 1, sizeof *panel);
    tg_shape part = dot->b->shape;
    part.extents[dot->row_axis + 1] = columns;
    for (int axis = 0; axis < dot->row_axis; axis++) {
        part.extents[axis] = 1;
        panel->strides[axis] = tg_sum_constant(code, 0);
    }
    panel->pointer = tg_sum_offset(code, tg_cpu_pointer_type(panel->dtype), panel->pointer,
                                   tg_sum_times(code, column, -1));
    tg_cpu_fill_part(emitter, panel, dot->b,
                     matrix_point(emitter, dot, tg_sum_constant(code, 0), column, 0), &part);
    tg_code_fence(code);
    return panel;
}

static int64_t panel_width(const tg_emitter *emitter) {
    return (int64_t)emitter->target->vector_registers / 8 * emitter->lanes;
}

// The load of a window that panels of b are copied from, perhaps converted, or NULL.
static const tg_op *panel_source(const tg_emitter *emitter, const tg_value *b) {
    while (!emitter->bindings[b->id].memory && b->op->code == TG_OP_CAST) {
        b = b->op->operands.items[0];
    }
    if (emitter->bindings[b->id].memory || b->op->code != TG_OP_LOAD) {
        return NULL;
    }
    return tg_op_is_window(b->op) ? b->op : NULL;
}

// A panel's rows lie too far apart for the processor to foresee. So each of the `blocks` that use a
// panel fetches a share of the next one.
static void prefetch_panel(tg_emitter *emitter, const product *dot, const block *part,
                           int64_t blocks) {
    tg_code_writer *code = emitter->code;
    const tg_op *load = panel_source(emitter, dot->b);
    int64_t width = panel_width(emitter);
    if (!load || part->columns < width || dot->b->shape.extents[dot->row_axis + 1] == width) {
        return;
    }
    int64_t turns = tg_ceil_div(dot->b->shape.extents[dot->row_axis], blocks * part->rows);
    int64_t line = tg_min(width, TG_CACHE_LINE / tg_dtype_bytes(load->results.items[0]->dtype));
    const tg_sum *row = tg_sum_add(code, tg_sum_times(code, part->row, turns),
                                   tg_cpu_open_range(emitter, turns * part->rows, 1));
    // Last elements, since the present panel may have brought the start of an unaligned row.
    for (int64_t last = width + line - 1; last < 2 * width; last += line) {
        tg_cpu_prefetch_load(
            emitter, load,
            matrix_point(emitter, dot, row, tg_sum_plus(code, part->column, last), 0));
    }
    tg_cpu_close_range(emitter, turns * part->rows);
}

// All the rows of some columns, in blocks as tall as the registers allow.
static void multiply_columns(tg_emitter *emitter, const product *dot, const tg_sum *column,
                             int64_t columns) {
    enum {
        MAX_ROWS = 12
    };

    int64_t rows = dot->sum->shape.extents[dot->row_axis];
    block part = {
        .column = column, .columns = columns, .vectors = tg_ceil_div(columns, emitter->lanes)};
    part.rows =
        tg_min(tg_min(rows, MAX_ROWS), (emitter->target->vector_registers - 1) / part.vectors - 1);
    part.panel = dot->panel ? pack_panel(emitter, dot, column, columns) : NULL;
    int64_t count = rows / part.rows;
    part.row = tg_cpu_open_range(emitter, count, part.rows);
    if (part.panel) {
        prefetch_panel(emitter, dot, &part, count);
    }
    store_block(emitter, dot, &part);
    tg_cpu_close_range(emitter, count);

    part.row = tg_sum_constant(emitter->code, count * part.rows);
    part.rows = rows % part.rows;
    if (part.rows > 0) {
        store_block(emitter, dot, &part);
    }
}

// NULL if b is one stored panel already.
static const tg_memory *borrow_panel(tg_emitter *emitter, const tg_value *b) {
    tg_shape shape = b->shape;
    int64_t *columns = &shape.extents[shape.rank - 1];
    if (emitter->bindings[b->id].memory && *columns <= panel_width(emitter)) {
        return NULL;
    }
    *columns = tg_min(tg_round_up(*columns, emitter->lanes), panel_width(emitter));
    for (int axis = 0; axis < shape.rank - 2; axis++) {
        shape.extents[axis] = 1;
    }
    return tg_cpu_borrow(emitter, b->dtype, &shape);
}

static void multiply_matrix(tg_emitter *emitter, const tg_point *batch, void *context) {
    product *dot = context;
    dot->batch = batch;
    int64_t columns = dot->sum->shape.extents[dot->row_axis + 1];
    int64_t width = panel_width(emitter);
    int64_t count = columns / width;
    if (count > 0) {
        multiply_columns(emitter, dot, tg_cpu_open_range(emitter, count, width), width);
        tg_cpu_close_range(emitter, count);
    }
    if (columns % width > 0) {
        multiply_columns(emitter, dot, tg_sum_constant(emitter->code, count * width),
                         columns % width);
    }
}

void tg_cpu_dot(tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    product dot = {op->operands.items[0], op->operands.items[1], op->operands.items[2],
                   .row_axis = result->shape.rank - 2, .batch = tg_emit_point(emitter)};
    if (emitter->storage[result->id].in_registers) {
        const tg_sum *zero = tg_sum_constant(emitter->code, 0);
        int64_t columns = result->shape.extents[1];
        block whole = {
            zero, zero, result->shape.extents[0], columns, tg_ceil_div(columns, emitter->lanes),
            NULL};
        tg_cpu_bind_registers(emitter, result, multiply_block(emitter, &dot, &whole));
        return;
    }
    dot.result = tg_cpu_allocate(emitter, result, true);
    dot.panel = tg_storage_packs(emitter->storage, op) ? borrow_panel(emitter, dot.b) : NULL;
    tg_shape batches = result->shape;
    batches.rank -= 2;
    tg_cpu_nest(emitter, &(tg_nest){.shape = &batches,
                                    .lane_axis = TG_NO_AXIS,
                                    .body = multiply_matrix,
                                    .context = &dot});
    emitter->bindings[result->id].memory = dot.result;
}
