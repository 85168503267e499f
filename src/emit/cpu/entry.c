// The entry function, its loops over the grid, and the ops of a region in order.
#include "emit/cpu.h"

#include "device/cpu/entry.h"
#include "emit/cpu/emitter.h"

static void report_point(tg_emitter *emitter, const tg_point *point, void *context) {
    const tg_op *op = *(const tg_op **)context;
    tg_code_writer *code = emitter->code;
    bool is_check = op->code == TG_OP_CHECK;
    const tg_term *reports =
        is_check ? tg_code_literal(code, "__builtin_expect(!$, 0)",
                                   tg_emit_value(emitter, op->operands.items[0], point).term)
                 : tg_code_integer(code, 1);
    tg_code_open_branch(code, "if ($)", reports);
    tg_code_line(code, "scalar values[$];", tg_code_integer(code, op->operands.count + 1));
    for (int i = is_check; i < op->operands.count; i++) {
        tg_element value = tg_emit_value(emitter, op->operands.items[i], point);
        tg_code_line(code, "values[$].@ = $;", tg_code_integer(code, i - is_check),
                     tg_dtype_is(value.dtype, TG_KIND_FLOAT) ? "real" : "integer",
                     tg_emit_term(emitter, value, false));
    }
    tg_code_line(code, "reporter->report(reporter, $, values);@",
                 tg_code_integer(code, emitter->sites.count), is_check ? " return 1;" : "");
    tg_code_close(code);
}

static void emit_report(tg_emitter *emitter, const tg_op *op) {
    tg_shape shape = TG_SCALAR;
    TG_FOR_EACH (operand, &op->operands) {
        shape = (*operand)->shape.rank > 0 ? (*operand)->shape : shape;
    }
    tg_cpu_nest(
        emitter,
        &(tg_nest){.shape = &shape, .lane_axis = TG_NO_AXIS, .body = report_point, .context = &op});
    TG_PUSH(emitter->arena, &emitter->sites, op);
}

static const tg_memory *concatenate(tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    int axis = op->attributes.number;
    const tg_memory *whole = tg_cpu_allocate(emitter, result, false);
    const tg_memory *part = whole;
    TG_FOR_EACH (piece, &op->operands) {
        tg_cpu_fill(emitter, part, *piece);
        const tg_sum *length =
            tg_sum_times(emitter->code, whole->strides[axis], (*piece)->shape.extents[axis]);
        part = tg_emit_shift(emitter, part, length);
    }
    return whole;
}

typedef struct atomic_update {
    const tg_op *op;
    const tg_memory *old;
} atomic_update;

static void update_point(tg_emitter *emitter, const tg_point *point, void *context) {
    const atomic_update *update = context;
    tg_cpu_write(emitter, update->old, point, tg_cpu_atomic(emitter, update->op, point));
}

static const tg_memory *compute_into_memory(tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    if (op->code == TG_OP_CONCATENATE) {
        return concatenate(emitter, op);
    }
    if (op->code == TG_OP_RESHAPE) {
        const tg_value *operand = op->operands.items[0];
        const tg_memory *dense = tg_cpu_allocate(emitter, result, false);
        tg_cpu_fill(emitter, tg_emit_reshape(emitter, dense, &operand->shape), operand);
        return dense;
    }
    const tg_memory *memory = tg_cpu_allocate(emitter, result, true);
    if (op->code == TG_OP_ATOMIC) {
        tg_cpu_nest(emitter, &(tg_nest){.shape = &result->shape,
                                        .lane_axis = TG_NO_AXIS,
                                        .body = update_point,
                                        .context = &(atomic_update){op, memory}});
    } else {
        tg_cpu_fill(emitter, memory, result);
    }
    return memory;
}

static void compute_into_registers(tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    int64_t count = tg_storage_vectors(&result->shape, emitter->lanes);
    const tg_term **vectors = TG_NEW(emitter->arena, const tg_term *, count);
    for (int64_t i = 0; i < count; i++) {
        const tg_point *point = tg_cpu_register_point(emitter, &result->shape, i);
        vectors[i] = tg_emit_term(emitter, tg_emit_compute(emitter, op, point), true);
    }
    tg_cpu_bind_registers(emitter, result, vectors);
}

static void define_result(tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    tg_binding *binding = &emitter->bindings[result->id];
    if (op->code == TG_OP_SCRATCH) {
        binding->memory = tg_cpu_allocate(emitter, result, false);
    } else if (result->is_ref) {
        binding->memory = tg_emit_ref(emitter, op);
    } else if (op->code == TG_OP_COMPARE_SWAP) {
        binding->element = tg_cpu_compare_swap(emitter, op);
    } else if (result->shape.rank == 0 && op->code == TG_OP_ATOMIC) {
        binding->element = tg_cpu_atomic(emitter, op, tg_emit_point(emitter));
    } else if (result->shape.rank == 0) {
        binding->element = tg_emit_compute(emitter, op, tg_emit_point(emitter));
    } else if (emitter->storage[result->id].in_memory) {
        binding->memory = compute_into_memory(emitter, op);
    } else if (emitter->storage[result->id].in_registers) {
        compute_into_registers(emitter, op);
    }
}

void tg_cpu_region(tg_emitter *emitter, const tg_region *region) {
    TG_FOR_EACH (item, &region->ops) {
        const tg_op *op = *item;
        emitter->position++;
        tg_code_fence(emitter->code);
        switch (op->code) {
        case TG_OP_FOR:
        case TG_OP_WHILE:
        case TG_OP_IF:
            tg_cpu_control(emitter, op);
            break;
        case TG_OP_REDUCE:
            tg_cpu_reduce(emitter, op);
            break;
        case TG_OP_DOT:
            tg_cpu_dot(emitter, op);
            break;
        case TG_OP_STORE:
            tg_cpu_store(emitter, op);
            break;
        case TG_OP_AWAIT:
            tg_cpu_await(emitter, op);
            break;
        case TG_OP_PREFETCH:
            tg_cpu_prefetch(emitter, op);
            break;
        case TG_OP_CHECK:
        case TG_OP_PRINT:
            emit_report(emitter, op);
            break;
        default:
            define_result(emitter, op);
        }
    }
    emitter->position++;
}

static void emit_grid(tg_emitter *emitter) {
    tg_code_writer *code = emitter->code;
    const tg_kernel *kernel = emitter->kernel;
    const tg_term *one = tg_code_integer(code, 1);
    tg_emit_bind_point(emitter, tg_code_open_loop(code, tg_code_literal(code, "begin"),
                                                  tg_code_literal(code, "end"), one));
    for (int i = 0; i < kernel->grid.count; i++) {
        if (kernel->grid.items[i].is_ordered) {
            emitter->program_ids[i] = tg_sum_of(
                code,
                tg_code_open_loop(
                    code, tg_code_integer(code, 0),
                    tg_sum_term(code, tg_emit_grid_extent(emitter, &kernel->grid.items[i])), one));
        }
    }
    tg_cpu_region(emitter, &kernel->body);
    tg_code_close_until(code, code->root);
}

static bool has_f64_tiles(const tg_region *region) {
    TG_FOR_EACH (op, &region->ops) {
        TG_FOR_EACH (value, &(*op)->results) {
            if ((*value)->dtype == TG_F64 && !(*value)->is_ref && (*value)->shape.rank > 0) {
                return true;
            }
        }
        for (int i = 0; i < (*op)->region_count; i++) {
            if (has_f64_tiles(&(*op)->regions[i])) {
                return true;
            }
        }
    }
    return false;
}

static const char *type_of(tg_emitter *emitter, tg_dtype dtype, bool is_vector) {
    (void)emitter;
    return tg_cpu_type(dtype, is_vector);
}

static const char *pointer_type_of(tg_emitter *emitter, const tg_memory *memory) {
    (void)emitter;
    return tg_cpu_pointer_type(memory->dtype);
}

static const char *special(tg_emitter *emitter, tg_dtype dtype, bool is_nan) {
    return tg_arena_format(emitter->arena, is_nan ? "__builtin_nan%s(\"\")" : "__builtin_inf%s()",
                           dtype == TG_F32 ? "f" : "");
}

static tg_term *argument(tg_emitter *emitter, int number) {
    return tg_code_define(emitter->code, "i64", "arguments[$]",
                          tg_code_integer(emitter->code, number));
}

static const tg_term *buffer(tg_emitter *emitter, const tg_memory *memory, int number) {
    return tg_code_define(emitter->code, tg_cpu_pointer_type(memory->dtype), "buffers[$]",
                          tg_code_integer(emitter->code, number));
}

static const tg_backend backend = {
    .type = type_of,
    .pointer_type = pointer_type_of,
    .helper_text = tg_cpu_helper_text,
    .placeholder = tg_cpu_placeholder,
    .special = special,
    .spread = tg_cpu_spread,
    .apply = tg_cpu_apply,
    .divide = tg_cpu_divide,
    .convert = tg_cpu_convert,
    .bitcast = tg_cpu_bitcast,
    .argument = argument,
    .buffer = buffer,
    .recall = tg_cpu_recall,
    .load = tg_cpu_load,
};

tg_cpu_source tg_emit_cpu(tg_arena *arena, const tg_kernel *kernel, const tg_target *target) {
    tg_code_writer code;
    tg_code_begin(&code, arena);
    // All vectors of a kernel have as many lanes as a register has of its widest floats.
    int lanes = target->vector_bytes / (has_f64_tiles(&kernel->body) ? 8 : 4);
    tg_emitter emitter = {
        .arena = arena,
        .backend = &backend,
        .kernel = kernel,
        .target = target,
        .lanes = lanes,
        .code = &code,
        .storage = tg_storage_assign(arena, kernel, lanes, target->vector_registers - 2),
        .bindings = TG_NEW(arena, tg_binding, kernel->value_count),
        .program_ids = TG_NEW(arena, const tg_sum *, kernel->grid.count),
    };
    tg_cpu_declare_types(&emitter);
    emit_grid(&emitter);
    const char *text = tg_arena_format(
        arena,
        "%s\n"
        "typedef union { i64 integer; f64 real; } scalar;\n"
        "struct reporter { void (*report)(struct reporter *, i64, const scalar *); "
        "int (*await)(struct reporter *, const void *, i32); };\n\n"
        "int " TG_CPU_ENTRY_NAME "(void *const *buffers, const i64 *arguments, i64 begin, i64 end, "
        "char *workspace, struct reporter *reporter) {\n"
        "%s  return 0;\n}\n",
        tg_text_string(&emitter.helpers), tg_text_string(&code.root->text));
    return (tg_cpu_source){text, emitter.workspace.bytes, emitter.sites};
}
