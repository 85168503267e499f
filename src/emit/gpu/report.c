// Checks and prints, which leave records for the host.
//
// Every item goes through all the elements of a check, so all of them know when to end. That is
// slow, but the passes have put a check of a tile behind a parallel test of the whole.
#include "emit/gpu/emitter.h"

typedef struct site {
    const tg_op *op;
    const tg_term *has_failed; // NULL for a print.
} site;

static const tg_term *bits_of(tg_emitter *emitter, tg_element x) {
    const tg_term *term = tg_emit_term(emitter, x, false);
    if (!tg_dtype_is(x.dtype, TG_KIND_FLOAT)) {
        return term;
    }
    const char *name = x.dtype == TG_F32 ? "wide_bits" : "bits";
    return tg_code_literal(emitter->code, "@($)", tg_emit_helper(emitter, name, x.dtype, false),
                           term);
}

static void write_record(tg_emitter *emitter, const tg_op *op, const tg_point *point) {
    tg_code_writer *code = emitter->code;
    const char *global = emitter->group->dialect->global;
    bool is_check = op->code == TG_OP_CHECK;
    size_t count =
        is_check ? offsetof(tg_gpu_reports, failure_count) : offsetof(tg_gpu_reports, print_count);
    size_t records =
        is_check ? offsetof(tg_gpu_reports, failures) : offsetof(tg_gpu_reports, prints);
    const tg_term *number = tg_code_variable(code, "u32", "@((@u32 *)(reports + $), 1)",
                                             tg_emit_helper(emitter, "fetch_add", TG_U32, false),
                                             global, tg_code_integer(code, (int64_t)count));
    tg_code_open_branch(code, "if ($ < $)", number,
                        tg_code_integer(code, is_check ? TG_GPU_FAILURES : TG_GPU_PRINTS));
    tg_code_line(code, "@i64 *record = (@i64 *)(reports + $ + $ * $);", global, global,
                 tg_code_integer(code, (int64_t)records), number,
                 tg_code_integer(code, sizeof(tg_gpu_report)));
    tg_code_line(code, "record[0] = launch, record[1] = $, record[2] = $;", emitter->group->point,
                 tg_code_integer(code, emitter->sites.count));
    int64_t word = offsetof(tg_gpu_report, values) / sizeof(int64_t);
    for (int i = is_check; i < op->operands.count; i++) {
        const tg_term *bits =
            bits_of(emitter, tg_emit_value(emitter, op->operands.items[i], point));
        tg_code_line(code, "record[$] = $;", tg_code_integer(code, word++), bits);
    }
    tg_code_close(code);
}

static void report_point(tg_emitter *emitter, const tg_point *point, void *context) {
    const site *here = context;
    tg_code_writer *code = emitter->code;
    if (!here->has_failed) {
        write_record(emitter, here->op, point);
        return;
    }
    const tg_term *holds = tg_emit_value(emitter, here->op->operands.items[0], point).term;
    tg_code_open_branch(code, "if (!$ && !$ && $ == 0)", holds, here->has_failed,
                        emitter->group->item);
    write_record(emitter, here->op, point);
    tg_code_close(code);
    tg_code_line(code, "$ |= !$;", here->has_failed, holds);
}

void tg_gpu_report_op(tg_emitter *emitter, const tg_op *op) {
    tg_shape shape = TG_SCALAR;
    TG_FOR_EACH (operand, &op->operands) {
        shape = (*operand)->shape.rank > 0 ? (*operand)->shape : shape;
    }
    bool is_check = op->code == TG_OP_CHECK;
    site here = {op, is_check ? tg_code_variable(emitter->code, "u8", "0") : NULL};
    const tg_layout *layout =
        tg_layout_serial(emitter->arena, &shape, is_check ? emitter->group->size : 1);
    tg_gpu_run(emitter, &(tg_gpu_nest){.layout = layout, .body = report_point, .context = &here});
    if (is_check) {
        tg_gpu_end_if(emitter, here.has_failed);
    }
    TG_PUSH(emitter->arena, &emitter->sites, op);
}
