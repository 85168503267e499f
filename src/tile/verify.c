// Checks a whole kernel: its signature, that definitions dominate uses, and each op's types.
#include "tile/passes.h"
#include "tile/types.h"

typedef struct verifier {
    tg_arena *arena;
    const tg_kernel *kernel;
    const tg_value **visible; // By id.
    bool *was_defined;        // By id.
} verifier;

static void verify_signature(tg_arena *arena, const tg_kernel *kernel) {
    for (int i = 0; i < kernel->grid.count; i++) {
        const tg_grid_axis *axis = &kernel->grid.items[i];
        bool has_argument = axis->argument >= 0 && axis->argument < kernel->argument_count;
        if (axis->extent == TG_DYNAMIC ? !has_argument : axis->extent < 0) {
            tg_arena_fail(arena, TG_INVALID_ARGUMENT,
                          "grid axis %d needs an extent of at least 0, or a declared argument", i);
        }
    }
    for (int i = 0; i < kernel->buffers.count; i++) {
        if ((unsigned)kernel->buffers.items[i].dtype >= TG_DTYPE_COUNT) {
            tg_arena_fail(arena, TG_INVALID_ARGUMENT, "buffer %d has an unknown dtype", i);
        }
    }
    if (kernel->body.parameters.count || kernel->body.yields.count) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT, "a kernel's body takes and yields nothing");
    }
}

static bool has_valid_id(const verifier *v, const tg_value *value) {
    return value->id >= 0 && value->id < v->kernel->value_count;
}

static void define(verifier *v, const tg_op *op, const tg_values *values) {
    TG_FOR_EACH (item, values) {
        const tg_value *value = *item;
        if (!has_valid_id(v, value) || v->was_defined[value->id] || value->op != op) {
            tg_op_fail(v->arena, op, "defines %%%d, which is not its own", value->id);
        }
        v->was_defined[value->id] = true;
        v->visible[value->id] = value;
    }
}

static void forget(verifier *v, const tg_values *values) {
    TG_FOR_EACH (value, values) {
        v->visible[(*value)->id] = NULL;
    }
}

static void use(const verifier *v, const tg_op *op, const tg_values *values) {
    TG_FOR_EACH (item, values) {
        const tg_value *value = *item;
        if (!has_valid_id(v, value) || v->visible[value->id] != value) {
            tg_op_fail(v->arena, op, "uses %%%d where it is not defined", value->id);
        }
    }
}

void tg_op_verify(tg_arena *arena, const tg_kernel *kernel, const tg_op *op,
                  const tg_type *stated) {
    tg_type inferred = tg_op_infer(arena, kernel, op, stated);
    if (tg_opcode_describe(op->code)->has_result && !tg_type_equal(&inferred, stated)) {
        tg_op_fail(arena, op, "gives %s, not %s", tg_type_text(arena, inferred),
                   tg_type_text(arena, *stated));
    }
    const tg_value *ref = tg_op_written_ref(op);
    const tg_op *root = ref ? tg_ref_root(ref) : NULL;
    if (root && root->code == TG_OP_BUFFER &&
        !kernel->buffers.items[root->attributes.number].is_written) {
        tg_op_fail(arena, op, "writes buffer %d, which is read-only", root->attributes.number);
    }
}

static void verify_types(const verifier *v, const tg_op *op) {
    const tg_opcode_info *info = tg_opcode_describe(op->code);
    if (op->region_count != info->regions ||
        (info->regions == 0 && op->results.count != info->has_result)) {
        tg_op_fail(v->arena, op, "has the wrong number of results or regions");
    }
    tg_type stated = info->has_result ? tg_type_of(op->results.items[0]) : (tg_type){0};
    tg_op_verify(v->arena, v->kernel, op, &stated);
}

static void verify_region(verifier *v, const tg_op *owner, const tg_region *region) {
    define(v, owner, &region->parameters);
    TG_FOR_EACH (item, &region->ops) {
        const tg_op *op = *item;
        if ((unsigned)op->code >= TG_OPCODE_COUNT) {
            tg_arena_fail(v->arena, TG_INVALID_ARGUMENT, "%d is not an opcode", (int)op->code);
        }
        use(v, op, &op->operands);
        for (int i = 0; i < op->region_count; i++) {
            verify_region(v, op, &op->regions[i]);
        }
        verify_types(v, op);
        define(v, op, &op->results);
    }
    use(v, owner, &region->yields);

    forget(v, &region->parameters);
    TG_FOR_EACH (op, &region->ops) {
        forget(v, &(*op)->results);
    }
}

void tg_tile_verify(tg_arena *arena, const tg_kernel *kernel) {
    verify_signature(arena, kernel);
    verifier v = {
        .arena = arena,
        .kernel = kernel,
        .visible = TG_NEW(arena, const tg_value *, kernel->value_count),
        .was_defined = TG_NEW(arena, bool, kernel->value_count),
    };
    verify_region(&v, NULL, &kernel->body);
}
