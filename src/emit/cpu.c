// The entry function, its loops over the grid, and the ops of a region in order.
#include "emit/cpu.h"

#include "device/cpu/entry.h"
#include "emit/cpu_emitter.h"

static void report_point(tg_emitter *emitter, const tg_point *point, void *context) {
    const tg_op *op = *(const tg_op **)context;
    tg_code_writer *code = emitter->code;
    bool is_check = op->code == TG_OP_CHECK;
    const tg_term *reports =
        is_check ? tg_code_literal(code, "__builtin_expect(!$, 0)",
                                   tg_cpu_value(emitter, op->operands.items[0], point).term)
                 : tg_code_integer(code, 1);
    tg_code_open_branch(code, "if ($)", reports);
    tg_code_line(code, "scalar values[$];", tg_code_integer(code, op->operands.count + 1));
    for (int i = is_check; i < op->operands.count; i++) {
        tg_element value = tg_cpu_value(emitter, op->operands.items[i], point);
        tg_code_line(code, "values[$].@ = $;", tg_code_integer(code, i - is_check),
                     tg_dtype_is(value.dtype, TG_KIND_FLOAT) ? "real" : "integer",
                     tg_cpu_term(emitter, value, false));
    }
    tg_code_line(code, "reporter->report(reporter, $, values);@",
                 tg_code_integer(code, emitter->source.sites.count), is_check ? " return 1;" : "");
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
    TG_PUSH(emitter->arena, &emitter->source.sites, op);
}

static const tg_memory *concatenate(tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    int axis = op->attributes.number;
    const tg_memory *whole = tg_cpu_allocate(emitter, result, false);
    tg_memory part = *whole;
    TG_FOR_EACH (piece, &op->operands) {
        tg_cpu_fill(emitter, &part, *piece);
        const tg_sum *length =
            tg_sum_times(emitter->code, whole->strides[axis], (*piece)->shape.extents[axis]);
        part.pointer =
            tg_sum_offset(emitter->code, tg_cpu_pointer_type(part.dtype), part.pointer, length);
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
        tg_cpu_fill(emitter, tg_cpu_reshape(emitter, dense, &operand->shape), operand);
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
        vectors[i] = tg_cpu_term(emitter, tg_cpu_compute(emitter, op, point), true);
    }
    tg_cpu_bind_registers(emitter, result, vectors);
}

static void define_result(tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    tg_binding *binding = &emitter->bindings[result->id];
    if (result->is_ref) {
        binding->memory = tg_cpu_ref(emitter, op);
    } else if (result->shape.rank == 0) {
        binding->element = tg_cpu_compute(emitter, op, tg_cpu_point(emitter));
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

static const tg_term *grid_extent(tg_emitter *emitter, const tg_grid_axis *axis) {
    tg_code_writer *code = emitter->code;
    return axis->extent == TG_DYNAMIC
               ? tg_code_define(code, "i64", "arguments[$]", tg_code_integer(code, axis->argument))
               : tg_code_integer(code, axis->extent);
}

static void emit_grid(tg_emitter *emitter) {
    tg_code_writer *code = emitter->code;
    const tg_kernel *kernel = emitter->kernel;
    const tg_term *one = tg_code_integer(code, 1);
    const tg_term *rest =
        tg_code_open_loop(code, tg_code_literal(code, "begin"), tg_code_literal(code, "end"), one);
    for (int i = kernel->grid.count - 1; i >= 0; i--) {
        if (kernel->grid.items[i].is_ordered) {
            continue;
        }
        const tg_term *extent = grid_extent(emitter, &kernel->grid.items[i]);
        tg_term *id = tg_code_define(code, "i64", "(u64)$ % (u64)$", rest, extent);
        id->is_nonnegative = true;
        emitter->program_ids[i] = tg_sum_of(code, id);
        rest = tg_code_define(code, "i64", "(u64)$ / (u64)$", rest, extent);
    }
    for (int i = 0; i < kernel->grid.count; i++) {
        if (kernel->grid.items[i].is_ordered) {
            emitter->program_ids[i] = tg_sum_of(
                code, tg_code_open_loop(code, tg_code_integer(code, 0),
                                        grid_extent(emitter, &kernel->grid.items[i]), one));
        }
    }
    tg_cpu_region(emitter, &kernel->body);
    while (code->scope != code->root) {
        tg_code_close(code);
    }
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

tg_cpu_source tg_emit_cpu(tg_arena *arena, const tg_kernel *kernel, const tg_target *target) {
    tg_code_writer code;
    tg_code_begin(&code, arena);
    // All vectors of a kernel have as many lanes as a register has of its widest floats.
    int lanes = target->vector_bytes / (has_f64_tiles(&kernel->body) ? 8 : 4);
    tg_emitter emitter = {
        .arena = arena,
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
    emitter.source.workspace_bytes = emitter.workspace.bytes;
    emitter.source.text = tg_arena_format(
        arena,
        "%s\n"
        "typedef union { i64 integer; f64 real; } scalar;\n"
        "struct reporter { void (*report)(struct reporter *, i64, const scalar *); };\n\n"
        "int " TG_CPU_ENTRY_NAME "(void *const *buffers, const i64 *arguments, i64 begin, i64 end, "
        "char *workspace, struct reporter *reporter) {\n"
        "%s  return 0;\n}\n",
        tg_text_string(&emitter.helpers), tg_text_string(&code.root->text));
    return emitter.source;
}
