// Reads and writes JSON, inside an arena run.
#ifndef TG_BASE_JSON_H
#define TG_BASE_JSON_H

#include "base/list.h"

enum {
    TG_JSON_MAX_DEPTH = 64
};

typedef enum tg_json_kind {
    TG_JSON_WORD, // true, false or null.
    TG_JSON_NUMBER,
    TG_JSON_STRING,
    TG_JSON_ARRAY,
    TG_JSON_OBJECT,
} tg_json_kind;

typedef struct tg_json {
    tg_json_kind kind;
    const char *key;  // In its object, or "".
    const char *text; // A word or a number as it is written, a string in UTF-8, or "".
    TG_LIST(const struct tg_json *) members;
} tg_json;

// Gives NULL, and the offset of the first byte that makes no sense, unless `text` is one value.
const tg_json *tg_json_parse(tg_arena *arena, const char *text, int64_t *out_offset);

// Gives a null for what is missing, so that calls can be chained.
const tg_json *tg_json_member(const tg_json *object, const char *key);

// These append: text that is JSON already; that and a number; a string, in which what is not UTF-8
// is replaced.
void tg_json_put(tg_arena *arena, tg_text *json, const char *text);
void tg_json_put_integer(tg_arena *arena, tg_text *json, const char *before, int64_t value);
void tg_json_put_string(tg_arena *arena, tg_text *json, const char *string);

#endif
