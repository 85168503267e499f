// JSON. What is accepted is the same when written and read again, and any bytes can be a string.
#include "base/json.h"

#include <string.h>

#include "fuzz/parsers.h"

static fuzz_seeds draw_seeds(tg_arena *arena) {
    static const char *const texts[] = {
        "[{\"nc_count\": 2, \"bdf\": \"00:1e.0\", \"connected_to\": [0, 3]}, {}]",
        "{\"GPU\": [{\"Index\": \"0\", \"Name\": \"a\\tb\\\\c\\/\\\"\"}], \"\": null}",
        " [true, false, -0.5e+10, 0, 12E-3, [[[[]]]]]\r\n",
        "\"\\u00e9 \\ud83d\\ude00 \\ud800 \\u0000 \xc2\x85 \xe2\x80\xa8 \xf0\x9f\x98\x80\"",
    };
    return fuzz_seeds_of(arena, texts, TG_COUNT_OF(texts));
}

static void put_value(tg_arena *arena, tg_text *text, const tg_json *value, int depth) {
    FUZZ_PROMISE(arena, depth <= TG_JSON_MAX_DEPTH);
    bool is_object = value->kind == TG_JSON_OBJECT;
    if (!is_object && value->kind != TG_JSON_ARRAY) {
        (value->kind == TG_JSON_STRING ? tg_json_put_string : tg_json_put)(arena, text,
                                                                           value->text);
        return;
    }
    tg_json_put(arena, text, is_object ? "{" : "[");
    TG_FOR_EACH (member, &value->members) {
        tg_json_put(arena, text, member == value->members.items ? "" : ",");
        if (is_object) {
            tg_json_put_string(arena, text, (*member)->key);
            tg_json_put(arena, text, ":");
        }
        put_value(arena, text, *member, depth + 1);
    }
    tg_json_put(arena, text, is_object ? "}" : "]");
}

static const char *write_and_read(tg_arena *arena, const tg_json **value) {
    tg_text text = {0};
    put_value(arena, &text, *value, 0);
    int64_t offset = 0;
    *value = tg_json_parse(arena, text.items, &offset);
    FUZZ_PROMISE(arena, *value);
    return text.items;
}

// The first round replaces what is not UTF-8.
static void check_settles(tg_arena *arena, const tg_json *value) {
    write_and_read(arena, &value);
    const char *second = write_and_read(arena, &value);
    FUZZ_PROMISE(arena, strcmp(write_and_read(arena, &value), second) == 0);
}

static bool read_value(tg_arena *arena, tg_bytes input) {
    const char *text = tg_bytes_to_string(arena, input);
    check_settles(arena, &(tg_json){.kind = TG_JSON_STRING, .text = text});
    int64_t offset = 0;
    const tg_json *value = tg_json_parse(arena, text, &offset);
    FUZZ_PROMISE(arena, offset >= 0 && offset <= (int64_t)strlen(text));
    if (value) {
        check_settles(arena, value);
    }
    return value;
}

const fuzz_parser fuzz_json = {"json", draw_seeds, read_value};
