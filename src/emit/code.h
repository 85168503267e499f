// Writes C-like source as named, typed expressions in nested scopes.
//
// An expression is written once, in the outermost scope where its operands exist. So an emitter
// asks for whatever it needs wherever it needs it, and gets common subexpressions and loop
// invariants for free. In formats, `$` takes a term and `@` a string.
#ifndef TG_EMIT_CODE_H
#define TG_EMIT_CODE_H

#include <stdbool.h>

#include "base/list.h"
#include "base/map.h"

typedef struct tg_scope {
    struct tg_scope *parent;
    int depth;
    bool is_open;
    bool is_branch; // Nothing is hoisted out of a branch.
    tg_text text;
    TG_LIST(const struct tg_sum *) positive; // Facts that hold inside it; see emit/sum.h.
} tg_scope;

// A variable or a literal.
typedef struct tg_term {
    const char *text;
    tg_scope *scope;
    int id;
    bool is_nonnegative;
} tg_term;

typedef struct tg_code_writer {
    tg_arena *arena;
    tg_scope *root;
    tg_scope *scope;
    tg_map terms;
    int term_count;
    const tg_term *memory; // Stands for the present contents of memory.
} tg_code_writer;

void tg_code_begin(tg_code_writer *code, tg_arena *arena);

// A literal, or a name that the whole function sees.
tg_term *tg_code_literal(tg_code_writer *code, const char *format, ...);
tg_term *tg_code_integer(tg_code_writer *code, int64_t value);

// An expression that depends on its operands alone and is harmless to evaluate early.
tg_term *tg_code_define(tg_code_writer *code, const char *type, const char *format, ...);

// One that also reads memory. It moves no further out than the last `tg_code_fence`.
tg_term *tg_code_read(tg_code_writer *code, const char *type, const char *format, ...);
void tg_code_fence(tg_code_writer *code);

// A new variable, declared here. It may be an operand only once it has its last value.
tg_term *tg_code_variable(tg_code_writer *code, const char *type, const char *format, ...);

void tg_code_line(tg_code_writer *code, const char *format, ...);

void tg_code_open(tg_code_writer *code, const char *format, ...);
void tg_code_open_branch(tg_code_writer *code, const char *format, ...);
// Opens a counted loop, and gives its index.
tg_term *tg_code_open_loop(tg_code_writer *code, const tg_term *lower, const tg_term *upper,
                           const tg_term *step);
void tg_code_close(tg_code_writer *code);

#endif
