// Turns `asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(y))` into `ptx_cvt_f32_f16((x), (y))`.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

enum {
    MAX_OPERANDS = 32
};

typedef struct statement {
    char text[512];
    int operand_count;
    const char *starts[MAX_OPERANDS];
    const char *ends[MAX_OPERANDS];
} statement;

static bool is_of_word(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

// Gives what follows `word` and any spaces, or NULL if `at` does not start with it.
static const char *after(const char *at, const char *word) {
    size_t length = strlen(word);
    if (strncmp(at, word, length) != 0 || (is_of_word(*word) && is_of_word(at[length]))) {
        return NULL;
    }
    return at + length + strspn(at + length, " \t\n");
}

// Reads literals that follow each other. Escapes become spaces.
static const char *read_text(const char *at, statement *s) {
    size_t length = 0;
    while (at && *at == '"') {
        for (at++; *at && *at != '"' && length + 1 < sizeof s->text; at++) {
            s->text[length++] = (char)(*at == '\\' && at[1] ? (at++, ' ') : *at);
        }
        at = after(at, "\"");
    }
    return at;
}

static const char *skip_parentheses(const char *at) {
    for (int depth = 0; *at; at++) {
        depth += (*at == '(') - (*at == ')');
        if (depth == 0) {
            return at + 1;
        }
    }
    return NULL;
}

// Whatever is in parentheses is an operand. Constraints and clobbers are the real compiler's to
// check.
static const char *read_operands(const char *at, statement *s) {
    while (at && *at && *at != ')') {
        if (*at != '(') {
            at++;
        } else if (s->operand_count < MAX_OPERANDS) {
            s->starts[s->operand_count] = at;
            at = s->ends[s->operand_count++] = skip_parentheses(at);
        } else {
            return NULL;
        }
    }
    return at && *at ? at + 1 : NULL;
}

static bool write_call(const statement *s, FILE *out) {
    const char *at = s->text + strspn(s->text, " ");
    fputs("ptx_", out);
    for (; is_of_word(*at) || *at == '.'; at++) {
        fputc(*at == '.' ? '_' : *at, out);
    }
    fputc('(', out);
    const char *separator = "";
    for (at += strspn(at, " {["); *at == '%'; at += strspn(at, " ,{}[]")) {
        char *end = NULL;
        long i = strtol(at + 1, &end, 10);
        if (end == at + 1 || i < 0 || i >= s->operand_count) {
            return false;
        }
        fprintf(out, "%s%.*s", separator, (int)(s->ends[i] - s->starts[i]), s->starts[i]);
        separator = ", ";
        at = end;
    }
    fputc(')', out);
    at = after(at, ";");
    return at && !*at;
}

bool translate_assembly(const char *source, FILE *out) {
    for (const char *at = source; *at;) {
        const char *rest = at == source || !is_of_word(at[-1]) ? after(at, "asm") : NULL;
        if (!rest) {
            fputc(*at++, out);
            continue;
        }
        statement s = {0};
        rest = after(rest, "volatile") ? after(rest, "volatile") : rest;
        at = read_operands(read_text(after(rest, "("), &s), &s);
        if (!at || !write_call(&s, out)) {
            return false;
        }
    }
    return true;
}
