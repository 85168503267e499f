// Prints a kernel, leaving out attributes that have their defaults.
#include <inttypes.h>

#include "tile/text.h"
#include "tile/text/words.h"
#include "tile/types.h"

typedef struct printer {
    tg_arena *arena;
    tg_text text;
    int depth;
} printer;

#define WRITE(p, ...) tg_text_format((p)->arena, &(p)->text, __VA_ARGS__)

static void start_line(printer *p) {
    WRITE(p, "\n%*s", 2 * p->depth, "");
}

static void write_string(printer *p, const char *string) {
    WRITE(p, " \"");
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        if (*c == '"' || *c == '\\') {
            WRITE(p, "\\%c", *c);
        } else if (*c < ' ' || *c > '~') {
            WRITE(p, "\\x%02x", *c);
        } else {
            WRITE(p, "%c", *c);
        }
    }
    WRITE(p, "\"");
}

// Writes nothing if there are no values.
static void write_values(printer *p, const char *before, const tg_values *values,
                         const char *after) {
    for (int i = 0; i < values->count; i++) {
        WRITE(p, "%s%%%d%s", i ? ", " : before, values->items[i]->id,
              i == values->count - 1 ? after : "");
    }
}

static void write_integers(printer *p, const char *key, const int64_t *integers, int count) {
    WRITE(p, " %s=[", key);
    for (int i = 0; i < count; i++) {
        WRITE(p, "%s%" PRId64, i ? ", " : "", integers[i]);
    }
    WRITE(p, "]");
}

static void write_unless_all(printer *p, const char *key, const int64_t *integers, int count,
                             int64_t usual) {
    for (int i = 0; i < count; i++) {
        if (integers[i] != usual) {
            write_integers(p, key, integers, count);
            return;
        }
    }
}

static void write_axes(printer *p, const int8_t *axes, int rank) {
    int64_t integers[TG_MAX_RANK];
    bool is_identity = true;
    for (int axis = 0; axis < rank; axis++) {
        integers[axis] = (int64_t)axes[axis];
        is_identity &= axes[axis] == axis;
    }
    if (!is_identity) {
        write_integers(p, "axes", integers, rank);
    }
}

static void write_axis_set(printer *p, const tg_op *op) {
    int64_t axes[TG_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < TG_MAX_RANK; axis++) {
        if (tg_axis_is_in(op->attributes.axis_set, axis)) {
            axes[count++] = axis;
        }
    }
    if (count > 0) {
        write_integers(p, tg_words_axis_set(op->code), axes, count);
    }
}

static void write_immediates(printer *p, const tg_op *op, int uses) {
    const tg_attributes *attributes = &op->attributes;
    if ((uses & TG_USES_MATH) && op->code != TG_OP_MATH) {
        WRITE(p, " %s", tg_math_describe(attributes->math)->name);
    }
    if (uses & TG_USES_NUMBER) {
        WRITE(p, " %d%s", attributes->number, attributes->is_size ? " size" : "");
    }
    if (uses & TG_USES_CONSTANT) {
        tg_dtype dtype = op->results.items[0]->dtype;
        WRITE(p, " %s", tg_words_format_scalar(p->arena, dtype, attributes->constant));
    }
    if (uses & TG_USES_MESSAGE) {
        write_string(p, attributes->message);
    }
}

static void write_lists(printer *p, const tg_op *op, int uses) {
    int rank = op->operands.count ? op->operands.items[0]->shape.rank : 0;
    if (uses & TG_USES_AXES) {
        write_axes(p, op->attributes.axes, rank);
    }
    if (uses & TG_USES_STARTS) {
        write_unless_all(p, "starts", op->attributes.starts, rank, 0);
    }
    if (uses & TG_USES_STEPS) {
        write_unless_all(p, "steps", op->attributes.steps, rank, 1);
    }
    if (uses & TG_USES_AXIS_SET) {
        write_axis_set(p, op);
    }
}

static void write_location(printer *p, tg_location location) {
    if (location.file || location.line) {
        WRITE(p, " @");
        if (location.file) {
            write_string(p, location.file);
        }
        WRITE(p, ":%d", location.line);
    }
}

static void write_region(printer *p, const tg_region *region);

static void write_op(printer *p, const tg_op *op) {
    const tg_opcode_info *info = tg_opcode_describe(op->code);
    start_line(p);
    write_values(p, "", &op->results, " = ");
    WRITE(p, "%s", tg_op_name(op));
    write_immediates(p, op, info->attributes);
    write_values(p, " ", &op->operands, "");
    write_lists(p, op, info->attributes);
    if (info->has_result) {
        WRITE(p, " : %s", tg_type_text(p->arena, tg_type_of(op->results.items[0])));
    }
    write_location(p, op->location);

    for (int i = 0; i < op->region_count; i++) {
        const tg_region *region = &op->regions[i];
        if (i == 0) {
            write_region(p, region);
        } else if (op->code != TG_OP_IF || region->ops.count || region->yields.count) {
            WRITE(p, " %s", tg_words_second_region(op->code));
            write_region(p, region);
        }
    }
}

static void write_contents(printer *p, const tg_region *region) {
    p->depth++;
    TG_FOR_EACH (op, &region->ops) {
        write_op(p, *op);
    }
    if (region->yields.count) {
        start_line(p);
        write_values(p, "yield ", &region->yields, "");
    }
    p->depth--;
    start_line(p);
    WRITE(p, "}");
}

static void write_region(printer *p, const tg_region *region) {
    write_values(p, " (", &region->parameters, ")");
    WRITE(p, " {");
    write_contents(p, region);
}

static void write_signature(printer *p, const tg_kernel *kernel) {
    WRITE(p, "tegula tile %d\nkernel", TG_TEXT_VERSION);
    write_string(p, kernel->name);
    if (kernel->argument_count) {
        WRITE(p, "\narguments %d", kernel->argument_count);
    }
    TG_FOR_EACH (axis, &kernel->grid) {
        WRITE(p, "\ngrid %s ", axis->is_ordered ? "ordered" : "parallel");
        if (axis->extent == TG_DYNAMIC) {
            WRITE(p, "argument %d", axis->argument);
        } else {
            WRITE(p, "%" PRId64, axis->extent);
        }
    }
    for (int i = 0; i < kernel->buffers.count; i++) {
        const tg_kernel_buffer *buffer = &kernel->buffers.items[i];
        WRITE(p, "\n%s %s", buffer->is_written ? "writes" : "reads", tg_dtype_name(buffer->dtype));
        if (buffer->alias_group != i) {
            WRITE(p, " alias %d", buffer->alias_group);
        }
    }
}

const char *tg_tile_format(tg_arena *arena, const tg_kernel *kernel) {
    printer p = {.arena = arena};
    write_signature(&p, kernel);
    WRITE(&p, "\n{");
    write_contents(&p, &kernel->body);
    WRITE(&p, "\n");
    return tg_text_string(&p.text);
}
