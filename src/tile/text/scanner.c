// The tokens of the text form.
#include "tile/text/scanner.h"

#include <inttypes.h>
#include <string.h>

#include "tile/text/words.h"

void tg_scan_fail(tg_scanner *scanner, tg_token token, const char *format, ...) {
    scanner->blamed = token;
    va_list arguments;
    va_start(arguments, format);
    tg_status status = tg_status_make_v(TG_INVALID_ARGUMENT, format, arguments);
    va_end(arguments);
    tg_arena_check(scanner->arena, status);
    __builtin_unreachable();
}

void tg_scan_fail_expecting(tg_scanner *scanner, const char *what) {
    tg_token token = scanner->token;
    const char *found = token.kind == TG_TOKEN_TEXT_END   ? "the end of the text"
                        : token.kind == TG_TOKEN_LINE_END ? "the end of the line"
                        : token.kind == TG_TOKEN_STRING
                            ? "a string"
                            : tg_arena_format(scanner->arena, "'%.40s'", token.text);
    tg_scan_fail(scanner, token, "expected %s, found %s", what, found);
}

// 0 at the end.
static char peek(const tg_scanner *scanner, int ahead) {
    return scanner->end - scanner->next > ahead ? scanner->next[ahead] : '\0';
}

static bool is_among(char c, const char *set) {
    return c != 0 && strchr(set, c);
}

static bool is_in_word(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_among(c, "0123456789_.+-");
}

static tg_token here(const tg_scanner *scanner, tg_token_kind kind) {
    return (tg_token){kind, "", scanner->line, (int)(scanner->next - scanner->line_start) + 1};
}

static void skip_blanks(tg_scanner *scanner) {
    while (is_among(peek(scanner, 0), " \t\r")) {
        scanner->next++;
    }
    if (peek(scanner, 0) == '/' && peek(scanner, 1) == '/') {
        const char *end = memchr(scanner->next, '\n', (size_t)(scanner->end - scanner->next));
        scanner->next = end ? end : scanner->end;
    }
}

static int hex_digit(char c) {
    static const char digits[] = "0123456789abcdef";
    return is_among(c, digits) ? (int)(strchr(digits, c) - digits) : -1;
}

static char scan_escape(tg_scanner *scanner) {
    char letter = peek(scanner, 1);
    if (letter == '"' || letter == '\\') {
        scanner->next += 2;
        return letter;
    }
    int high = hex_digit(peek(scanner, 2));
    int low = hex_digit(peek(scanner, 3));
    if (letter != 'x' || high < 0 || low < 0 || high + low == 0) {
        tg_scan_fail(scanner, here(scanner, TG_TOKEN_STRING),
                     "an escape is \\\", \\\\, or \\x01 to \\xff");
    }
    scanner->next += 4;
    return (char)(16 * high + low);
}

static const char *scan_string(tg_scanner *scanner) {
    tg_token start = here(scanner, TG_TOKEN_STRING);
    tg_text text = {0};
    scanner->next++;
    while (peek(scanner, 0) != '"') {
        char c = peek(scanner, 0);
        if (c == 0 || c == '\n') {
            tg_scan_fail(scanner, start, "this string is not closed");
        }
        if (c == '\\') {
            c = scan_escape(scanner);
        } else {
            scanner->next++;
        }
        tg_text_append(scanner->arena, &text, &c, 1);
    }
    scanner->next++;
    return tg_text_string(&text);
}

static tg_token scan_token(tg_scanner *scanner) {
    skip_blanks(scanner);
    tg_token token = here(scanner, TG_TOKEN_TEXT_END);
    const char *start = scanner->next;
    if (start == scanner->end) {
        return token;
    }
    if (*start == '"') {
        return (tg_token){TG_TOKEN_STRING, scan_string(scanner), token.line, token.column};
    }
    scanner->next++;
    if (*start == '\n') {
        scanner->line++;
        scanner->line_start = scanner->next;
        return (tg_token){TG_TOKEN_LINE_END, "", token.line, token.column};
    }
    if (*start < ' ' || *start > '~') {
        tg_scan_fail(scanner, token, "byte 0x%02x is out of place", (unsigned char)*start);
    }

    token.kind = *start == '%' ? TG_TOKEN_NAME : is_in_word(*start) ? TG_TOKEN_WORD : TG_TOKEN_MARK;
    while (token.kind != TG_TOKEN_MARK && is_in_word(peek(scanner, 0))) {
        scanner->next++;
    }
    token.text = tg_arena_format(scanner->arena, "%.*s", (int)(scanner->next - start), start);
    return token;
}

static void skip_empty_lines(tg_scanner *scanner) {
    while (scanner->token.kind == TG_TOKEN_LINE_END) {
        scanner->token = scan_token(scanner);
    }
}

void tg_scan_begin(tg_scanner *scanner, tg_arena *arena, const char *text, size_t size) {
    *scanner = (tg_scanner){arena, text, text + size, text, 1, {.kind = TG_TOKEN_LINE_END}, {0}};
    skip_empty_lines(scanner);
}

bool tg_scan_is(const tg_scanner *scanner, const char *text) {
    return scanner->token.kind != TG_TOKEN_STRING && strcmp(scanner->token.text, text) == 0;
}

bool tg_scan_accept(tg_scanner *scanner, const char *text) {
    bool matches = tg_scan_is(scanner, text);
    if (matches) {
        scanner->token = scan_token(scanner);
    }
    return matches;
}

void tg_scan_expect(tg_scanner *scanner, const char *text) {
    if (!tg_scan_accept(scanner, text)) {
        tg_scan_fail_expecting(scanner, tg_arena_format(scanner->arena, "'%s'", text));
    }
}

tg_token tg_scan_take(tg_scanner *scanner, tg_token_kind kind, const char *what) {
    tg_token token = scanner->token;
    if (token.kind != kind) {
        tg_scan_fail_expecting(scanner, what);
    }
    scanner->token = scan_token(scanner);
    return token;
}

int64_t tg_scan_integer(tg_scanner *scanner, int64_t lowest, int64_t highest) {
    tg_scalar value = {0};
    if (scanner->token.kind != TG_TOKEN_WORD ||
        !tg_words_parse_scalar(scanner->arena, TG_I64, scanner->token.text, &value) ||
        value.integer < lowest || value.integer > highest) {
        tg_scan_fail_expecting(scanner, tg_arena_format(scanner->arena,
                                                        "an integer from %" PRId64 " to %" PRId64,
                                                        lowest, highest));
    }
    scanner->token = scan_token(scanner);
    return value.integer;
}

void tg_scan_line_end(tg_scanner *scanner) {
    if (scanner->token.kind != TG_TOKEN_TEXT_END) {
        tg_scan_take(scanner, TG_TOKEN_LINE_END, "the end of the line");
    }
    skip_empty_lines(scanner);
}
