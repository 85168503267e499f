// Cuts the text form into tokens, one ahead of the parser.
#ifndef TG_TILE_TEXT_SCANNER_H
#define TG_TILE_TEXT_SCANNER_H

#include <stdbool.h>

#include "base/list.h"

typedef enum tg_token_kind {
    TG_TOKEN_WORD,   // A keyword or a number.
    TG_TOKEN_NAME,   // Of a value, with its "%".
    TG_TOKEN_STRING, // Without quotes and escapes.
    TG_TOKEN_MARK,   // Any other character.
    TG_TOKEN_LINE_END,
    TG_TOKEN_TEXT_END,
} tg_token_kind;

typedef struct tg_token {
    tg_token_kind kind;
    const char *text;
    int line;
    int column; // In bytes, from 1.
} tg_token;

typedef struct tg_scanner {
    tg_arena *arena;
    const char *next;
    const char *end;
    const char *line_start;
    int line;
    tg_token token;
    // Where the run failed, if it does. The parser points this at a statement before building it.
    tg_token blamed;
} tg_scanner;

// Leaves the scanner at the first token that is not a line's end.
void tg_scan_begin(tg_scanner *scanner, tg_arena *arena, const char *text, size_t size);

_Noreturn TG_PRINTF(3) void tg_scan_fail(tg_scanner *scanner, tg_token token, const char *format,
                                         ...);
_Noreturn void tg_scan_fail_expecting(tg_scanner *scanner, const char *what);

// For words and marks. `accept` and `expect` move on.
bool tg_scan_is(const tg_scanner *scanner, const char *text);
bool tg_scan_accept(tg_scanner *scanner, const char *text);
void tg_scan_expect(tg_scanner *scanner, const char *text);

// Moves past a token that must be of `kind`, and which errors call `what`.
tg_token tg_scan_take(tg_scanner *scanner, tg_token_kind kind, const char *what);
int64_t tg_scan_integer(tg_scanner *scanner, int64_t lowest, int64_t highest);

// Moves past the end of a line, and any empty lines after it.
void tg_scan_line_end(tg_scanner *scanner);

#endif
