#include "base/json.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

typedef struct parser {
    tg_arena *arena;
    const char *next;
} parser;

static bool take(parser *p, const char *word) {
    size_t length = strlen(word);
    bool is_there = strncmp(p->next, word, length) == 0;
    p->next += is_there ? length : 0;
    return is_there;
}

static void skip_spaces(parser *p) {
    p->next += strspn(p->next, " \t\r\n");
}

static bool take_digits(parser *p) {
    size_t count = strspn(p->next, "0123456789");
    p->next += count;
    return count > 0;
}

static bool take_number(parser *p) {
    take(p, "-");
    if (!(take(p, "0") || take_digits(p)) || (take(p, ".") && !take_digits(p))) {
        return false;
    }
    if (!take(p, "e") && !take(p, "E")) {
        return true;
    }
    p->next += *p->next == '+' || *p->next == '-';
    return take_digits(p);
}

// Strings.

// The four digits after "\u", or -1.
static long take_code_unit(parser *p) {
    char digits[5] = "";
    for (int i = 0; i < 4; i++) {
        if (!isxdigit((unsigned char)*p->next)) {
            return -1;
        }
        digits[i] = *p->next++;
    }
    return strtol(digits, NULL, 16);
}

static void append_character(tg_arena *arena, tg_text *text, long code) {
    static const uint8_t marks[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uint8_t bytes[4] = {(uint8_t)(marks[more] | code >> 6 * more)};
    for (int i = 1; i <= more; i++) {
        bytes[i] = (uint8_t)(0x80 | (code >> 6 * (more - i) & 0x3f));
    }
    tg_text_append(arena, text, bytes, 1 + more);
}

// Half of a surrogate pair, and a zero, become the replacement character.
static bool take_unicode(parser *p, tg_text *text) {
    long code = take_code_unit(p);
    parser ahead = *p;
    long low = code >> 10 == 0x36 && take(&ahead, "\\u") ? take_code_unit(&ahead) : 0;
    if (low >> 10 == 0x37) {
        code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
        *p = ahead;
    }
    append_character(p->arena, text, code <= 0 || code >> 11 == 0x1b ? 0xfffd : code);
    return code >= 0;
}

static bool take_escape(parser *p, tg_text *text) {
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = *p->next ? strchr(letters, *p->next) : NULL;
    if (!letter) {
        return take(p, "u") && take_unicode(p, text);
    }
    p->next++;
    tg_text_append(p->arena, text, &meanings[letter - letters], 1);
    return true;
}

static const char *parse_string(parser *p) {
    tg_text text = {0};
    if (!take(p, "\"")) {
        return NULL;
    }
    while (!take(p, "\"")) {
        if ((unsigned char)*p->next < ' ') {
            return NULL;
        }
        if (!take(p, "\\")) {
            tg_text_append(p->arena, &text, p->next++, 1);
        } else if (!take_escape(p, &text)) {
            return NULL;
        }
    }
    return tg_text_string(&text);
}

// Values.

static tg_json *parse_value(parser *p, int depth);

static const char *parse_key(parser *p) {
    skip_spaces(p);
    const char *key = parse_string(p);
    skip_spaces(p);
    return key && take(p, ":") ? key : NULL;
}

static bool parse_members(parser *p, tg_json *value, int depth, const char *end) {
    skip_spaces(p);
    if (take(p, end)) {
        return true;
    }
    do {
        const char *key = value->kind == TG_JSON_OBJECT ? parse_key(p) : "";
        tg_json *member = key && depth < TG_JSON_MAX_DEPTH ? parse_value(p, depth + 1) : NULL;
        if (!member) {
            return false;
        }
        member->key = key;
        TG_PUSH(p->arena, &value->members, member);
    } while (take(p, ","));
    return take(p, end);
}

static bool parse_contents(parser *p, tg_json *value, int depth) {
    const char *start = p->next;
    if (take(p, "[") || take(p, "{")) {
        value->kind = *start == '[' ? TG_JSON_ARRAY : TG_JSON_OBJECT;
        return parse_members(p, value, depth, *start == '[' ? "]" : "}");
    }
    if (*start == '"') {
        value->kind = TG_JSON_STRING;
        value->text = parse_string(p);
        return value->text;
    }
    bool is_word = take(p, "true") || take(p, "false") || take(p, "null");
    if (!is_word && !take_number(p)) {
        return false;
    }
    tg_text text = {0};
    tg_text_append(p->arena, &text, start, p->next - start);
    value->kind = is_word ? TG_JSON_WORD : TG_JSON_NUMBER;
    value->text = text.items;
    return true;
}

static tg_json *parse_value(parser *p, int depth) {
    tg_json *value = TG_NEW(p->arena, tg_json, 1);
    value->key = value->text = "";
    skip_spaces(p);
    if (!parse_contents(p, value, depth)) {
        return NULL;
    }
    skip_spaces(p);
    return value;
}

const tg_json *tg_json_parse(tg_arena *arena, const char *text, int64_t *out_offset) {
    parser p = {arena, text};
    const tg_json *value = parse_value(&p, 0);
    *out_offset = p.next - text;
    return *p.next ? NULL : value;
}

const tg_json *tg_json_member(const tg_json *object, const char *key) {
    static const tg_json null = {.kind = TG_JSON_WORD, .key = "", .text = ""};
    TG_FOR_EACH (member, &object->members) {
        if (strcmp((*member)->key, key) == 0) {
            return *member;
        }
    }
    return &null;
}
