// Writes JSON. Telemetry does so for every launch, so this does without printf.
#include <stdbool.h>
#include <string.h>

#include "base/json.h"

void tg_json_put(tg_arena *arena, tg_text *json, const char *text) {
    tg_text_append(arena, json, text, (int64_t)strlen(text));
}

void tg_json_put_integer(tg_arena *arena, tg_text *json, const char *before, int64_t value) {
    char digits[24];
    char *first = digits + sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        *--first = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0) {
        *--first = '-';
    }
    tg_json_put(arena, json, before);
    tg_text_append(arena, json, first, digits + sizeof digits - first);
}

// Of a character that may stand in a string as it is, or 0. Some readers end a line at U+0085,
// U+2028 and U+2029.
static int count_plain_bytes(const unsigned char *text, uint32_t *out_code) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *out_code = text[0];
    if (text[0] < 0x80) {
        return text[0] >= ' ' && text[0] != '"' && text[0] != '\\';
    }
    int count = text[0] >= 0xf8   ? 0
                : text[0] >= 0xf0 ? 4
                : text[0] >= 0xe0 ? 3
                : text[0] >= 0xc0 ? 2
                                  : 0;
    uint32_t code = text[0] & 0x7fU >> count;
    for (int i = 1; i < count; i++) {
        count = (text[i] & 0xc0) == 0x80 ? count : 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool is_valid =
        count > 0 && code >= least[count] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    *out_code = is_valid ? code : 0xfffd;
    return is_valid && code != 0x85 && code != 0x2028 && code != 0x2029 ? count : 0;
}

void tg_json_put_string(tg_arena *arena, tg_text *json, const char *string) {
    tg_json_put(arena, json, "\"");
    for (const unsigned char *start = (const unsigned char *)string; *start;) {
        const unsigned char *end = start;
        uint32_t code = 0;
        for (int count; (count = count_plain_bytes(end, &code));) {
            end += count;
        }
        tg_text_append(arena, json, start, end - start);
        if (*end) {
            tg_text_format(arena, json, "\\u%04x", code);
            end += code == 0x85 ? 2 : code >> 8 == 0x20 ? 3 : 1;
        }
        start = end;
    }
    tg_json_put(arena, json, "\"");
}
