#include "emit/code.h"

#include <inttypes.h>
#include <string.h>

typedef struct expansion {
    tg_text text;
    tg_scope *scope; // The innermost one among the operands'.
} expansion;

static tg_scope *inner_of(tg_scope *a, tg_scope *b) {
    return a->depth > b->depth ? a : b;
}

static expansion expand(tg_code_writer *code, const char *format, va_list arguments) {
    expansion result = {.scope = code->root};
    for (;; format++) {
        size_t plain = strcspn(format, "$@");
        tg_text_append(code->arena, &result.text, format, (int64_t)plain);
        format += plain;
        if (!*format) {
            return result;
        }
        const char *piece = NULL;
        if (*format == '$') {
            const tg_term *term = va_arg(arguments, const tg_term *);
            result.scope = inner_of(result.scope, term->scope);
            piece = term->text;
        } else {
            piece = va_arg(arguments, const char *);
        }
        tg_text_append(code->arena, &result.text, piece, (int64_t)strlen(piece));
    }
}

// Expands the `format` and the variable arguments of the function that it stands in.
#define EXPAND(result)                                                                             \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    expansion result = expand(code, format, arguments);                                            \
    va_end(arguments)

static tg_term *new_term(tg_code_writer *code, tg_scope *scope) {
    tg_term *term = TG_NEW(code->arena, tg_term, 1);
    term->id = code->term_count++;
    term->text = tg_arena_format(code->arena, "t%d", term->id);
    term->scope = scope;
    return term;
}

static tg_term *declare(tg_code_writer *code, tg_scope *scope, const char *type,
                        const char *value) {
    tg_term *term = new_term(code, scope);
    tg_text_format(code->arena, &scope->text, "%*s%s %s = %s;\n", 2 * scope->depth + 2, "", type,
                   term->text, value);
    return term;
}

static tg_term *share(tg_code_writer *code, const char *type, expansion value, int memory_id) {
    const char *key = tg_arena_format(code->arena, "%d %s=%s", memory_id, type, value.text.items);
    tg_term *term = tg_map_get(&code->terms, key, strlen(key));
    if (term && term->scope->is_open && term->scope->depth <= code->scope->depth) {
        return term;
    }

    tg_scope *scope = code->scope;
    while (scope->depth > value.scope->depth && !scope->is_branch) {
        scope = scope->parent;
    }
    term = declare(code, scope, type, value.text.items);
    tg_map_put(code->arena, &code->terms, key, strlen(key), term);
    return term;
}

void tg_code_begin(tg_code_writer *code, tg_arena *arena) {
    tg_scope *root = TG_NEW(arena, tg_scope, 1);
    root->is_open = true;
    *code = (tg_code_writer){.arena = arena, .root = root, .scope = root};
    tg_code_fence(code);
}

tg_term *tg_code_literal(tg_code_writer *code, const char *format, ...) {
    EXPAND(literal);
    tg_term *term = new_term(code, literal.scope);
    term->text = literal.text.items;
    return term;
}

tg_term *tg_code_integer(tg_code_writer *code, int64_t value) {
    const char *suffix = code->is_strict ? "" : "LL";
    const char *text = value == INT64_MIN
                           ? tg_arena_format(code->arena, "(-0x7fffffffffffffff%s - 1)", suffix)
                       : value < 0 ? tg_arena_format(code->arena, "(%" PRId64 "%s)", value, suffix)
                                   : tg_arena_format(code->arena, "%" PRId64 "%s", value, suffix);
    tg_term *term = tg_code_literal(code, "@", text);
    term->is_nonnegative = value >= 0;
    return term;
}

tg_term *tg_code_define(tg_code_writer *code, const char *type, const char *format, ...) {
    EXPAND(value);
    return share(code, type, value, -1);
}

tg_term *tg_code_read(tg_code_writer *code, const char *type, const char *format, ...) {
    EXPAND(value);
    value.scope = inner_of(value.scope, code->memory->scope);
    return share(code, type, value, code->memory->id);
}

void tg_code_fence(tg_code_writer *code) {
    code->memory = new_term(code, code->scope);
}

tg_term *tg_code_variable(tg_code_writer *code, const char *type, const char *format, ...) {
    EXPAND(value);
    return declare(code, code->scope, type, value.text.items);
}

static void write_line(tg_code_writer *code, tg_text *text, int depth, const char *line,
                       const char *end) {
    tg_text_format(code->arena, text, "%*s%s%s\n", 2 * depth + 2, "", line, end);
}

tg_term *tg_code_array(tg_code_writer *code, const char *type, int64_t count) {
    tg_term *array = new_term(code, code->scope);
    tg_code_line(code, "@ $[$] = {0};", type, array, tg_code_integer(code, count));
    return array;
}

void tg_code_insert(tg_code_writer *code, int position, const char *line) {
    tg_text *text = &code->scope->text;
    const char *rest = tg_arena_format(code->arena, "%s", tg_text_string(text) + position);
    text->count = position;
    write_line(code, text, code->scope->depth, line, "");
    tg_text_format(code->arena, text, "%s", rest);
}

void tg_code_line(tg_code_writer *code, const char *format, ...) {
    EXPAND(line);
    write_line(code, &code->scope->text, code->scope->depth, line.text.items, "");
}

// The header stays with the new scope until it closes, so that what is hoisted lands before it.
static void open_scope(tg_code_writer *code, const char *header, bool is_branch) {
    tg_scope *scope = TG_NEW(code->arena, tg_scope, 1);
    *scope = (tg_scope){.parent = code->scope,
                        .depth = code->scope->depth + 1,
                        .is_open = true,
                        .is_branch = is_branch};
    write_line(code, &scope->text, code->scope->depth, header, " {");
    code->scope = scope;
}

void tg_code_open(tg_code_writer *code, const char *format, ...) {
    EXPAND(header);
    open_scope(code, header.text.items, false);
}

void tg_code_open_branch(tg_code_writer *code, const char *format, ...) {
    EXPAND(header);
    open_scope(code, header.text.items, true);
}

tg_term *tg_code_open_loop(tg_code_writer *code, const tg_term *lower, const tg_term *upper,
                           const tg_term *step) {
    tg_term *index = new_term(code, code->scope);
    tg_code_open(code, "for (i64 $ = $; $ < $; $ += $)", index, lower, index, upper, index, step);
    index->scope = code->scope;
    index->is_nonnegative = lower->is_nonnegative;
    return index;
}

tg_term *tg_code_open_count(tg_code_writer *code, int64_t count, int64_t step) {
    const tg_term *upper = tg_code_integer(code, count * step);
    if (count * step > INT32_MAX) {
        return tg_code_open_loop(code, tg_code_integer(code, 0), upper,
                                 tg_code_integer(code, step));
    }
    tg_term *index = new_term(code, code->scope);
    tg_code_open(code, "for (i32 $ = 0; $ < $; $ += $)", index, index, upper, index,
                 tg_code_integer(code, step));
    index->scope = code->scope;
    index->is_nonnegative = true;
    index->most = (int32_t)((count - 1) * step);
    return index;
}

void tg_code_unroll(const tg_term *index) {
    index->scope->is_unrolled = true;
}

void tg_code_close(tg_code_writer *code) {
    tg_scope *scope = code->scope;
    scope->is_open = false;
    code->scope = scope->parent;
    if (scope->is_unrolled && code->unroll) {
        tg_code_line(code, "@", code->unroll);
    }
    tg_text_append(code->arena, &code->scope->text, scope->text.items, scope->text.count);
    tg_code_line(code, "}");
    if (code->memory->scope == scope) {
        tg_code_fence(code);
    }
}

void tg_code_close_until(tg_code_writer *code, const tg_scope *outside) {
    while (code->scope != outside) {
        tg_code_close(code);
    }
}

void tg_code_open_guess(tg_code_writer *code) {
    code->guessing = code->scope;
    code->guess = new_term(code, code->scope);
    code->conditions.count = 0;
    tg_code_open(code, "if ($)", code->guess);
    tg_code_fence(code);
}

bool tg_code_is_before_guess(const tg_code_writer *code, const tg_term *term) {
    return code->guessing && term->scope->depth <= code->guessing->depth;
}

void tg_code_guess(tg_code_writer *code, const tg_term *condition) {
    TG_FOR_EACH (known, &code->conditions) {
        if (*known == condition) {
            return;
        }
    }
    TG_PUSH(code->arena, &code->conditions, condition);
}

const tg_term *tg_code_close_guess(tg_code_writer *code) {
    tg_text line = {0};
    tg_text_format(code->arena, &line, "u8 %s = 1", code->guess->text);
    TG_FOR_EACH (condition, &code->conditions) {
        tg_text_format(code->arena, &line, " & %s", (*condition)->text);
    }
    write_line(code, &code->guessing->text, code->guessing->depth, line.items, ";");
    code->guessing = NULL;
    tg_code_close(code);
    return code->conditions.count > 0 ? code->guess : NULL;
}
