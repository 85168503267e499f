// Reads the text form into the builder, which checks the types.
#include <limits.h>
#include <string.h>

#include "base/map.h"
#include "tile/builder.h"
#include "tile/text.h"
#include "tile/text/scanner.h"
#include "tile/text/words.h"

typedef TG_LIST(tg_token) token_list;

typedef struct parser {
    tg_arena *arena;
    const char *text;
    size_t size;
    tg_scanner *scanner;
    tg_builder *builder;
    tg_map values;     // By name. NULL once out of scope.
    token_list scoped; // The names in scope, innermost last.
} parser;

// An op's line, without its regions.
typedef struct statement {
    token_list results;
    tg_token name;
    tg_opcode code;
    tg_values operands;
    tg_attributes attributes;
    tg_type type;
} statement;

static tg_dtype parse_dtype(tg_scanner *s) {
    for (tg_dtype dtype = 0; dtype < TG_DTYPE_COUNT; dtype++) {
        if (tg_scan_accept(s, tg_dtype_name(dtype))) {
            return dtype;
        }
    }
    tg_scan_fail_expecting(s, "a dtype");
}

static tg_type parse_type(tg_scanner *s) {
    tg_type type = {.is_ref = tg_scan_accept(s, "ref")};
    type.dtype = parse_dtype(s);
    if (tg_scan_accept(s, "[")) {
        do {
            if (type.shape.rank == TG_MAX_RANK) {
                tg_scan_fail(s, s->token, "a shape has at most %d axes", TG_MAX_RANK);
            }
            type.shape.extents[type.shape.rank++] =
                tg_scan_accept(s, "?") ? TG_DYNAMIC : tg_scan_integer(s, 0, INT64_MAX);
        } while (tg_scan_accept(s, ","));
        tg_scan_expect(s, "]");
    }
    return type;
}

// There may be none.
static token_list parse_names(parser *p) {
    token_list names = {0};
    while (names.count ? tg_scan_accept(p->scanner, ",")
                       : p->scanner->token.kind == TG_TOKEN_NAME) {
        TG_PUSH(p->arena, &names, tg_scan_take(p->scanner, TG_TOKEN_NAME, "a value's name"));
    }
    return names;
}

static tg_value *look_up(const parser *p, const tg_token *name) {
    return tg_map_get(&p->values, name->text, strlen(name->text));
}

static tg_values parse_uses(parser *p) {
    token_list names = parse_names(p);
    tg_values values = {0};
    TG_FOR_EACH (name, &names) {
        tg_value *value = look_up(p, name);
        if (!value) {
            tg_scan_fail(p->scanner, *name, "%.40s is not defined here", name->text);
        }
        TG_PUSH(p->arena, &values, value);
    }
    return values;
}

static void define(parser *p, tg_token at, const token_list *names, const tg_values *values) {
    if (names->count != values->count) {
        tg_scan_fail(p->scanner, at, "there are %d names for %d values", names->count,
                     values->count);
    }
    for (int i = 0; i < names->count; i++) {
        const tg_token *name = &names->items[i];
        if (look_up(p, name)) {
            tg_scan_fail(p->scanner, *name, "%.40s is already defined", name->text);
        }
        tg_map_put(p->arena, &p->values, name->text, strlen(name->text), values->items[i]);
        TG_PUSH(p->arena, &p->scoped, *name);
    }
}

static bool accept_math(tg_scanner *s, tg_math *out_math) {
    for (tg_math math = 0; math < TG_MATH_COUNT; math++) {
        if (tg_scan_accept(s, tg_math_describe(math)->name)) {
            *out_math = math;
            return true;
        }
    }
    return false;
}

static tg_opcode parse_opcode(tg_scanner *s, tg_math *out_math) {
    for (tg_opcode code = 0; code < TG_OPCODE_COUNT; code++) {
        if (code == TG_OP_MATH ? accept_math(s, out_math)
                               : tg_scan_accept(s, tg_opcode_describe(code)->name)) {
            return code;
        }
    }
    tg_scan_fail_expecting(s, "an op");
}

static void parse_immediates(tg_scanner *s, statement *st, int uses) {
    tg_attributes *attributes = &st->attributes;
    if (uses & TG_USES_MATH && st->code != TG_OP_MATH && !accept_math(s, &attributes->math)) {
        tg_scan_fail_expecting(s, "a function");
    }
    if (uses & TG_USES_NUMBER) {
        attributes->number = (int)tg_scan_integer(s, 0, INT_MAX);
    }
    if (uses & TG_USES_IS_SIZE) {
        attributes->is_size = tg_scan_accept(s, "size");
    }
    if (uses & TG_USES_MESSAGE) {
        attributes->message = tg_scan_take(s, TG_TOKEN_STRING, "a message").text;
    }
}

// Reads "key=[...]" with `count` integers, if it is there.
static void accept_list(tg_scanner *s, const char *key, int count, int64_t lowest, int64_t highest,
                        int64_t *out_integers) {
    if (!tg_scan_accept(s, key)) {
        return;
    }
    tg_scan_expect(s, "=");
    tg_scan_expect(s, "[");
    for (int i = 0; i < count; i++) {
        if (i > 0) {
            tg_scan_expect(s, ",");
        }
        out_integers[i] = tg_scan_integer(s, lowest, highest);
    }
    tg_scan_expect(s, "]");
}

static void parse_axes(tg_scanner *s, int rank, int8_t *out_axes) {
    int64_t axes[TG_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        axes[axis] = axis;
    }
    accept_list(s, "axes", rank, TG_NO_AXIS, TG_MAX_RANK - 1, axes);
    for (int axis = 0; axis < rank; axis++) {
        out_axes[axis] = (int8_t)axes[axis];
    }
}

static const int64_t *parse_per_axis(tg_scanner *s, const char *key, int rank, int64_t usual) {
    int64_t *integers = TG_NEW(s->arena, int64_t, rank);
    for (int axis = 0; axis < rank; axis++) {
        integers[axis] = usual;
    }
    accept_list(s, key, rank, INT64_MIN, INT64_MAX, integers);
    return integers;
}

static uint32_t parse_axis_set(tg_scanner *s, const char *key) {
    uint32_t axis_set = 0;
    if (tg_scan_accept(s, key)) {
        tg_scan_expect(s, "=");
        tg_scan_expect(s, "[");
        do {
            axis_set |= 1U << tg_scan_integer(s, 0, TG_MAX_RANK - 1);
        } while (tg_scan_accept(s, ","));
        tg_scan_expect(s, "]");
    }
    return axis_set;
}

static void parse_lists(tg_scanner *s, statement *st, int uses) {
    int rank = st->operands.count ? st->operands.items[0]->shape.rank : 0;
    if (uses & TG_USES_AXES) {
        parse_axes(s, rank, st->attributes.axes);
    }
    if (uses & TG_USES_STARTS) {
        st->attributes.starts = parse_per_axis(s, "starts", rank, 0);
    }
    if (uses & TG_USES_STEPS) {
        st->attributes.steps = parse_per_axis(s, "steps", rank, 1);
    }
    if (uses & TG_USES_AXIS_SET) {
        st->attributes.axis_set = parse_axis_set(s, tg_words_axis_set(st->code));
    }
}

static void parse_constant(tg_scanner *s, statement *st) {
    tg_token word = tg_scan_take(s, TG_TOKEN_WORD, "a constant");
    tg_scan_expect(s, ":");
    st->type = parse_type(s);
    if (!tg_words_parse_scalar(s->arena, st->type.dtype, word.text, &st->attributes.constant)) {
        tg_scan_fail(s, word, "'%.40s' is not a value of %s", word.text,
                     tg_dtype_name(st->type.dtype));
    }
}

static tg_location parse_location(tg_scanner *s) {
    tg_location location = {0};
    if (tg_scan_accept(s, "@")) {
        if (!tg_scan_is(s, ":")) {
            location.file = tg_scan_take(s, TG_TOKEN_STRING, "a file's name").text;
        }
        tg_scan_expect(s, ":");
        location.line = (int)tg_scan_integer(s, INT_MIN, INT_MAX);
    }
    return location;
}

static statement parse_statement(parser *p) {
    tg_scanner *s = p->scanner;
    statement st = {.results = parse_names(p)};
    if (st.results.count > 0) {
        tg_scan_expect(s, "=");
    }
    st.name = s->token;
    st.code = parse_opcode(s, &st.attributes.math);
    const tg_opcode_info *info = tg_opcode_describe(st.code);
    parse_immediates(s, &st, info->attributes);
    st.operands = parse_uses(p);
    parse_lists(s, &st, info->attributes);
    if (info->attributes & TG_USES_CONSTANT) {
        parse_constant(s, &st);
    } else if (info->has_result) {
        tg_scan_expect(s, ":");
        st.type = parse_type(s);
    }
    p->builder->location = parse_location(s);
    return st;
}

static tg_values parse_region(parser *p, const tg_region *region);

static tg_op *build_with_regions(parser *p, const statement *st) {
    tg_scanner *s = p->scanner;
    if (p->builder->open.count > TG_TEXT_MAX_NESTING) {
        tg_scan_fail(s, st->name, "regions nest more than %d deep", TG_TEXT_MAX_NESTING);
    }
    tg_op *op = tg_tile_begin_op(p->builder, st->code, st->operands.items, st->operands.count);
    tg_values yields = parse_region(p, &op->regions[0]);
    const char *word = tg_words_second_region(op->code);
    bool omits_else = op->code == TG_OP_IF && yields.count == 0 && !tg_scan_is(s, word);
    if (op->region_count == 2 && !omits_else) {
        tg_scan_expect(s, word);
        tg_tile_next(p->builder, op, yields.items, yields.count);
        yields = parse_region(p, &op->regions[1]);
    }
    s->blamed = st->name;
    tg_tile_end(p->builder, op, yields.items, yields.count);
    return op;
}

static tg_op *build_plain(parser *p, const statement *st) {
    p->scanner->blamed = st->name;
    tg_tile_append(p->builder, st->code, st->operands.items, st->operands.count, &st->attributes,
                   &st->type);
    const tg_region *region = p->builder->open.items[p->builder->open.count - 1];
    tg_op *op = region->ops.items[region->ops.count - 1];
    tg_op_verify(p->arena, p->builder->kernel, op, &st->type);
    return op;
}

// Gives its yields.
static tg_values parse_region(parser *p, const tg_region *region) {
    tg_scanner *s = p->scanner;
    int outer_names = p->scoped.count;
    tg_token start = s->token;
    token_list parameters = {0};
    if (tg_scan_accept(s, "(")) {
        parameters = parse_names(p);
        tg_scan_expect(s, ")");
    }
    define(p, start, &parameters, &region->parameters);
    tg_scan_expect(s, "{");
    tg_scan_line_end(s);

    while (!tg_scan_is(s, "}") && !tg_scan_is(s, "yield")) {
        statement st = parse_statement(p);
        tg_op *op =
            tg_opcode_describe(st.code)->regions ? build_with_regions(p, &st) : build_plain(p, &st);
        define(p, st.name, &st.results, &op->results);
        tg_scan_line_end(s);
    }
    tg_values yields = {0};
    if (region != &p->builder->kernel->body && tg_scan_accept(s, "yield")) {
        yields = parse_uses(p);
        tg_scan_line_end(s);
    }
    tg_scan_expect(s, "}");

    while (p->scoped.count > outer_names) {
        const char *name = p->scoped.items[--p->scoped.count].text;
        tg_map_put(p->arena, &p->values, name, strlen(name), NULL);
    }
    return yields;
}

static void parse_grid_axis(tg_scanner *s, tg_builder *builder) {
    if (builder->kernel->grid.count == TG_TEXT_MAX_GRID_AXES) {
        tg_scan_fail(s, s->token, "a grid has at most %d axes", TG_TEXT_MAX_GRID_AXES);
    }
    tg_grid_axis axis = {.extent = TG_DYNAMIC, .is_ordered = tg_scan_accept(s, "ordered")};
    if (!axis.is_ordered && !tg_scan_accept(s, "parallel")) {
        tg_scan_fail_expecting(s, "'parallel' or 'ordered'");
    }
    if (tg_scan_accept(s, "argument")) {
        axis.argument = (int)tg_scan_integer(s, 0, builder->kernel->argument_count - 1);
    } else {
        axis.extent = tg_scan_integer(s, 0, INT64_MAX);
    }
    tg_tile_declare_axis(builder, axis);
}

static void parse_buffer(tg_scanner *s, tg_builder *builder) {
    if (builder->kernel->buffers.count == TG_TEXT_MAX_PARAMETERS) {
        tg_scan_fail(s, s->token, "a kernel has at most %d buffers", TG_TEXT_MAX_PARAMETERS);
    }
    bool is_written = tg_scan_is(s, "writes");
    tg_scan_expect(s, is_written ? "writes" : "reads");
    int number = tg_tile_declare_buffer(builder, parse_dtype(s), is_written);
    if (tg_scan_accept(s, "alias")) {
        builder->kernel->buffers.items[number].alias_group =
            (int)tg_scan_integer(s, INT_MIN, INT_MAX);
    }
}

static void parse_version(tg_scanner *s) {
    tg_scan_expect(s, "tegula");
    tg_scan_expect(s, "tile");
    tg_token token = s->token;
    int version = (int)tg_scan_integer(s, 0, INT_MAX);
    if (version != TG_TEXT_VERSION) {
        tg_scan_fail(s, token, "this text has version %d, and this Tegula reads version %d",
                     version, TG_TEXT_VERSION);
    }
    tg_scan_line_end(s);
}

static void parse_kernel(void *context) {
    parser *p = context;
    tg_scanner *s = p->scanner;
    tg_scan_begin(s, p->arena, p->text, p->size);
    parse_version(s);
    tg_scan_expect(s, "kernel");
    p->builder = tg_tile_begin(p->arena, tg_scan_take(s, TG_TOKEN_STRING, "a name").text);
    tg_scan_line_end(s);

    if (tg_scan_accept(s, "arguments")) {
        p->builder->kernel->argument_count = (int)tg_scan_integer(s, 0, TG_TEXT_MAX_PARAMETERS);
        tg_scan_line_end(s);
    }
    while (tg_scan_accept(s, "grid")) {
        parse_grid_axis(s, p->builder);
        tg_scan_line_end(s);
    }
    while (tg_scan_is(s, "reads") || tg_scan_is(s, "writes")) {
        parse_buffer(s, p->builder);
        tg_scan_line_end(s);
    }
    parse_region(p, &p->builder->kernel->body);
    tg_scan_line_end(s);
    tg_scan_take(s, TG_TOKEN_TEXT_END, "the end of the text");
}

tg_kernel *tg_tile_parse(tg_arena *arena, const char *text, size_t size) {
    if (size > TG_TEXT_MAX_BYTES) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT,
                      "line 1, column 1: the text has %zu bytes, and the limit is %d", size,
                      TG_TEXT_MAX_BYTES);
    }
    tg_scanner scanner = {0};
    parser p = {.arena = arena, .text = text, .size = size, .scanner = &scanner};
    tg_status status = tg_arena_run(arena, parse_kernel, &p);
    tg_arena_check(arena, tg_status_annotate(status, "line %d, column %d", scanner.blamed.line,
                                             scanner.blamed.column));
    return p.builder->kernel;
}
