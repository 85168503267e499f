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
    bool is_unrolled;
    tg_text text;
    TG_LIST(const struct tg_sum *) positive; // Facts that hold inside it; see emit/sum.h.
} tg_scope;

// A variable or a literal.
typedef struct tg_term {
    const char *text;
    tg_scope *scope;
    int id;
    bool is_nonnegative;
    const struct tg_term *factor; // Or NULL. It is a multiple of this.
    int32_t most;                 // If not 0, it is an i32 from 0 to this.
} tg_term;

typedef struct tg_code_writer {
    tg_arena *arena;
    tg_scope *root;
    tg_scope *scope;
    tg_map terms;
    int term_count;
    const tg_term *memory; // Stands for the present contents of memory.
    // The compiler may take signed overflow to be impossible, and may lack `long long`.
    bool is_strict;
    // While a guess is open: the scope around it, its variable, and the conditions that it has.
    tg_scope *guessing;
    const tg_term *guess;
    TG_LIST(const tg_term *) conditions;
    const char *unroll; // The line that makes the compiler unroll a loop, or NULL.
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

// A new array, declared here and zeroed.
tg_term *tg_code_array(tg_code_writer *code, const char *type, int64_t count);

// Puts a line into the present scope, at what was then the end of its text.
void tg_code_insert(tg_code_writer *code, int position, const char *line);
void tg_code_line(tg_code_writer *code, const char *format, ...);

void tg_code_open(tg_code_writer *code, const char *format, ...);
void tg_code_open_branch(tg_code_writer *code, const char *format, ...);
// Opens a counted loop, and gives its index.
tg_term *tg_code_open_loop(tg_code_writer *code, const tg_term *lower, const tg_term *upper,
                           const tg_term *step);
// The same in 32 bits, over the first `count` multiples of `step`. There are at least two.
tg_term *tg_code_open_count(tg_code_writer *code, int64_t count, int64_t step);
// Has the open loop of that index unrolled.
void tg_code_unroll(const tg_term *index);
void tg_code_close(tg_code_writer *code);
void tg_code_close_until(tg_code_writer *code, const tg_scope *outside);

// Opens a branch whose condition is made up of what its contents come to assume; see emit/sum.h.
void tg_code_open_guess(tg_code_writer *code);
// Whether the term exists before the open guess.
bool tg_code_is_before_guess(const tg_code_writer *code, const tg_term *term);
// Adds such a term to its condition.
void tg_code_guess(tg_code_writer *code, const tg_term *condition);
// Gives its condition, or NULL if nothing was assumed.
const tg_term *tg_code_close_guess(tg_code_writer *code);

#endif
