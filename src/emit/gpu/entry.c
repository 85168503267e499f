// The entry function, its loops over the grid, and the ops of a region in order.
#include "emit/gpu.h"

#include <inttypes.h>

#include "base/integer.h"
#include "emit/gpu/emitter.h"

enum {
    LAUNCH_ARGUMENTS = 3, // After the kernel's own: points, groups and launch.
    SPILL_ALIGNMENT = 256,
};

bool tg_gpu_is_assembled(const tg_op *op) {
    int followed[TG_MAX_RANK];
    return op->code == TG_OP_CONCATENATE ||
           (op->code == TG_OP_RESHAPE && !tg_op_follow_axes(op, followed));
}

static const tg_memory *assemble(tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    const tg_memory *whole = tg_gpu_allocate(emitter, result, &result->shape);
    if (op->code == TG_OP_RESHAPE) {
        const tg_value *operand = op->operands.items[0];
        tg_gpu_fill(emitter, tg_emit_reshape(emitter, whole, &operand->shape), operand);
        return whole;
    }
    int axis = op->attributes.number;
    const tg_memory *part = whole;
    TG_FOR_EACH (piece, &op->operands) {
        tg_gpu_fill(emitter, part, *piece);
        part = tg_emit_shift(
            emitter, part,
            tg_sum_times(emitter->code, whole->strides[axis], (*piece)->shape.extents[axis]));
    }
    return whole;
}

static tg_element computed_at(tg_emitter *emitter, const tg_point *point, void *context) {
    return tg_emit_compute(emitter, context, point);
}

static void define_result(tg_emitter *emitter, const tg_op *op) {
    const tg_value *result = op->results.items[0];
    tg_binding *binding = &emitter->bindings[result->id];
    if (op->code == TG_OP_SCRATCH) {
        binding->memory = tg_gpu_allocate(emitter, result, &result->shape);
    } else if (result->is_ref) {
        binding->memory = tg_emit_ref(emitter, op);
    } else if (result->shape.rank == 0) {
        binding->element = tg_emit_compute(emitter, op, tg_emit_point(emitter));
    } else if (tg_gpu_is_assembled(op)) {
        binding->memory = assemble(emitter, op);
    } else if (emitter->storage[result->id].in_memory) {
        tg_gpu_define(emitter, result, computed_at, (void *)op);
    }
}

static void emit_op(tg_emitter *emitter, const tg_op *op) {
    switch (op->code) {
    case TG_OP_FOR:
    case TG_OP_WHILE:
    case TG_OP_IF:
        tg_gpu_control(emitter, op);
        break;
    case TG_OP_REDUCE:
        tg_gpu_reduce(emitter, op);
        break;
    case TG_OP_DOT:
        tg_gpu_dot(emitter, op);
        break;
    case TG_OP_STORE:
        tg_gpu_store(emitter, op);
        break;
    case TG_OP_ATOMIC:
    case TG_OP_COMPARE_SWAP:
        tg_gpu_atomic(emitter, op);
        break;
    case TG_OP_CHECK:
    case TG_OP_PRINT:
        tg_gpu_report_op(emitter, op);
        break;
    case TG_OP_AWAIT:    // Its launches have no peers.
    case TG_OP_PREFETCH: // Other groups run while this one waits.
        break;
    default:
        define_result(emitter, op);
    }
}

void tg_gpu_region(tg_emitter *emitter, const tg_region *region) {
    TG_FOR_EACH (op, &region->ops) {
        emitter->position++;
        emitter->lanes = 1;
        tg_gpu_step(emitter);
        emit_op(emitter, *op);
    }
    emitter->position++;
    tg_gpu_step(emitter);
}

static void emit_steps(tg_emitter *emitter, int first_axis) {
    tg_code_writer *code = emitter->code;
    const tg_kernel *kernel = emitter->kernel;
    for (int i = first_axis; i < kernel->grid.count; i++) {
        if (kernel->grid.items[i].is_ordered) {
            tg_gpu_construct *loop = tg_gpu_open_for(
                emitter, TG_GPU_LOOP, tg_sum_constant(code, 0),
                tg_emit_grid_extent(emitter, &kernel->grid.items[i]), tg_sum_constant(code, 1));
            emitter->program_ids[i] = loop->index;
            emit_steps(emitter, i + 1);
            tg_gpu_close(emitter, loop);
            return;
        }
    }
    tg_gpu_region(emitter, &kernel->body);
}

static void emit_grid(tg_emitter *emitter) {
    tg_code_writer *code = emitter->code;
    tg_group *group = emitter->group;
    tg_term *item = tg_code_variable(code, "i32", "@", group->dialect->item);
    item->is_nonnegative = true;
    item->most = group->size - 1;
    group->item = item;
    tg_gpu_begin_hazards(emitter);
    const tg_sum *groups = tg_sum_of(code, tg_code_literal(code, "groups"));
    tg_sum_assume_positive(code, groups);
    tg_gpu_construct *loop =
        tg_gpu_open_for(emitter, TG_GPU_POINTS,
                        tg_sum_of(code, tg_code_literal(code, "(i64)@", group->dialect->group)),
                        tg_sum_of(code, tg_code_literal(code, "points")), groups);
    group->point = tg_sum_term(code, loop->index);
    tg_emit_bind_point(emitter, group->point);
    emit_steps(emitter, 0);
    tg_gpu_close(emitter, loop);
}

// The function's parameters, and the lines that give the body its names for them.
typedef struct signature {
    tg_text parameters;
    tg_text names;
    int buffer_count;
} signature;

static void add_buffer(tg_emitter *emitter, signature *entry, const char *name, bool is_restricted,
                       const char *shift) {
    const tg_gpu_dialect *dialect = emitter->group->dialect;
    tg_arena *arena = emitter->arena;
    int number = entry->buffer_count++;
    const char *start = tg_arena_format(arena, "(char *)buffers[%d]", number);
    if (!dialect->has_arrays) {
        tg_text_format(arena, &entry->parameters, "%s%schar *%sp%d", number ? ", " : "",
                       dialect->global, is_restricted ? dialect->restricted : "", number);
        start = tg_arena_format(arena, "p%d", number);
    }
    if (dialect->has_offsets) {
        tg_text_format(arena, &entry->parameters, ", i64 o%d", number);
        start = tg_arena_format(arena, "p%d + o%d", number, number);
    }
    tg_text_format(arena, &entry->names, "  %schar *%s = %s%s;\n", dialect->global, name, start,
                   shift);
}

static void add_arguments(tg_emitter *emitter, signature *entry, bool are_in_memory) {
    static const char *const last_names[LAUNCH_ARGUMENTS] = {"points", "groups", "launch"};
    const tg_gpu_dialect *dialect = emitter->group->dialect;
    tg_arena *arena = emitter->arena;
    int count = emitter->kernel->argument_count;
    if (are_in_memory) {
        add_buffer(emitter, entry, "arguments", true, "");
    }
    for (int i = 0; i < count + LAUNCH_ARGUMENTS; i++) {
        const char *name = i < count ? tg_arena_format(arena, "a%d", i) : last_names[i - count];
        if (are_in_memory || dialect->has_arrays) {
            tg_text_format(arena, &entry->names, "  i64 %s = ((const %si64 *)arguments)[%d];\n",
                           name, dialect->global, i);
        } else {
            tg_text_format(arena, &entry->parameters, "%si64 %s",
                           entry->parameters.count ? ", " : "", name);
        }
    }
}

// Loads from such a buffer may pass stores and barriers, and take the read-only cache.
static bool is_constant(const tg_kernel *kernel, const tg_kernel_buffer *buffer) {
    TG_FOR_EACH (other, &kernel->buffers) {
        if (other->is_written && other->alias_group == buffer->alias_group) {
            return false;
        }
    }
    return true;
}

static bool has_room(const tg_emitter *emitter, int64_t buffers, int64_t arguments) {
    const tg_gpu_dialect *dialect = emitter->group->dialect;
    int64_t count = buffers * (1 + dialect->has_offsets) + arguments;
    return dialect->has_arrays || 8 * count <= emitter->target->group.parameter_bytes;
}

static signature sign(tg_emitter *emitter, tg_gpu_source *source) {
    tg_arena *arena = emitter->arena;
    const tg_kernel *kernel = emitter->kernel;
    const tg_gpu_dialect *dialect = emitter->group->dialect;
    signature entry = {0};
    for (int i = 0; i < kernel->buffers.count; i++) {
        add_buffer(emitter, &entry, tg_arena_format(arena, "b%d", i),
                   is_constant(kernel, &kernel->buffers.items[i]), "");
    }
    if (source->spill_bytes > 0) {
        add_buffer(
            emitter, &entry, "spill", false,
            tg_arena_format(arena, " + (i64)%s * %" PRId64, dialect->group, source->spill_bytes));
    }
    if (source->sites.count > 0) {
        add_buffer(emitter, &entry, "reports", false, "");
    }
    source->has_arguments_in_memory =
        !has_room(emitter, entry.buffer_count, kernel->argument_count + LAUNCH_ARGUMENTS);
    if (source->has_arguments_in_memory && !has_room(emitter, entry.buffer_count + 1, 0)) {
        tg_arena_fail(arena, TG_UNIMPLEMENTED, "the device cannot pass %d buffers to a kernel",
                      kernel->buffers.count);
    }
    add_arguments(emitter, &entry, source->has_arguments_in_memory);
    if (dialect->has_arrays) {
        tg_text_format(arena, &entry.parameters,
                       "void *const *buffers, const void *arguments, i64 group");
    }
    if (emitter->workspace.bytes > 0) {
        tg_text_format(arena, &entry.names,
                       "  %s__attribute__((aligned(%d))) char workspace[%" PRId64 "];\n",
                       dialect->local_array, tg_gpu_alignment(emitter), emitter->workspace.bytes);
    }
    return entry;
}

static tg_term *argument(tg_emitter *emitter, int number) {
    return tg_code_define(emitter->code, "i64", "a$", tg_code_integer(emitter->code, number));
}

static const tg_term *buffer(tg_emitter *emitter, const tg_memory *memory, int number) {
    const char *type = tg_gpu_pointer_type(emitter, memory);
    return tg_code_define(emitter->code, type, "(@)b$", type,
                          tg_code_integer(emitter->code, number));
}

static const tg_backend backend = {
    .type = tg_gpu_element_type,
    .pointer_type = tg_gpu_pointer_type,
    .helper_text = tg_gpu_helper_text,
    .placeholder = tg_gpu_placeholder,
    .special = tg_gpu_special,
    .spread = tg_gpu_spread,
    .apply = tg_gpu_apply,
    .divide = tg_gpu_divide,
    .convert = tg_gpu_convert,
    .bitcast = tg_gpu_bitcast,
    .argument = argument,
    .buffer = buffer,
    .recall = tg_gpu_recall,
    .load = tg_gpu_load,
};

// `earlier` is NULL, or the flows of the same kernel, which is then written flat.
static tg_emitter *emit_body(tg_arena *arena, const tg_kernel *kernel, const tg_target *target,
                             const tg_gpu_flows *earlier) {
    tg_emitter *emitter = TG_NEW(arena, tg_emitter, 1);
    *emitter = (tg_emitter){
        .arena = arena,
        .backend = &backend,
        .kernel = kernel,
        .target = target,
        .code = TG_NEW(arena, tg_code_writer, 1),
        .bindings = TG_NEW(arena, tg_binding, kernel->value_count),
        .program_ids = TG_NEW(arena, const tg_sum *, kernel->grid.count),
        .group = TG_NEW(arena, tg_group, 1),
    };
    emitter->group->dialect = tg_gpu_dialect_of(target->group.dialect);
    tg_code_begin(emitter->code, arena);
    emitter->code->is_strict = true;
    // Where items are loops, what they keep across a barrier is in memory anyway.
    emitter->code->unroll = target->group.loops_over_items ? NULL : emitter->group->dialect->unroll;
    if (earlier) {
        tg_gpu_begin_flat(emitter, earlier);
    }
    tg_gpu_plan_kernel(emitter);
    emit_grid(emitter);
    return emitter;
}

// An assembler may spill a few registers to fit one more group on a unit. In a loop or a dot, that
// would be paid over and over.
static bool repeats_work(const tg_region *region) {
    TG_FOR_EACH (item, &region->ops) {
        const tg_op *op = *item;
        bool repeats = op->code == TG_OP_FOR || op->code == TG_OP_WHILE || op->code == TG_OP_DOT;
        for (int i = 0; !repeats && i < op->region_count; i++) {
            repeats = repeats_work(&op->regions[i]);
        }
        if (repeats) {
            return true;
        }
    }
    return false;
}

tg_gpu_source tg_emit_gpu(tg_arena *arena, const tg_kernel *kernel, const tg_target *target) {
    tg_emitter *emitter = emit_body(arena, kernel, target, NULL);
    if (target->group.loops_over_items && emitter->group->barriers > 0) {
        emitter = emit_body(arena, kernel, target, &emitter->group->flows);
    }
    const tg_group *group = emitter->group;
    tg_code_writer *code = emitter->code;
    tg_gpu_source source = {.group_size = group->size,
                            .spill_bytes = tg_round_up(group->spill.bytes, SPILL_ALIGNMENT),
                            .sites = emitter->sites};
    signature entry = sign(emitter, &source);
    bool is_heavy = group->holds_much || repeats_work(&kernel->body);
    const char *heavy = is_heavy ? group->dialect->heavy_entry : NULL;
    const tg_term *head = tg_code_literal(code, heavy ? heavy : group->dialect->entry,
                                          tg_code_integer(code, group->size));
    source.text = tg_arena_format(arena, "%s%s\n%s" TG_KERNEL_NAME "(%s) {\n%s%s}\n",
                                  group->dialect->preamble, tg_text_string(&emitter->helpers),
                                  head->text, entry.parameters.items, tg_text_string(&entry.names),
                                  tg_text_string(&code->root->text));
    return source;
}
