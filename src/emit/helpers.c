// Writes the small functions of generated code from templates, each when it is first named.
#include <string.h>

#include "emit/emitter.h"

tg_dtype tg_emit_held_as(tg_dtype dtype) {
    return dtype == TG_F16 || dtype == TG_BF16 ? TG_U16 : dtype;
}

static const char *placeholder(tg_emitter *emitter, const tg_helper_request *wanted, char letter) {
    switch (letter) {
    case 'V':
        return emitter->backend->type(emitter, wanted->dtype, wanted->is_vector);
    case 'T':
        return emitter->backend->type(emitter, wanted->dtype, false);
    case 'N':
        return wanted->full_name;
    case 'F':
        return wanted->name;
    default:
        return emitter->backend->placeholder(emitter, wanted, letter);
    }
}

// Expands `text` up to its end or the next backquote, and gives that place.
static const char *expand(tg_emitter *emitter, tg_helper_request wanted, const char *text,
                          tg_text *out) {
    tg_arena *arena = emitter->arena;
    for (; *text && (*text != '`' || wanted.lane < 0); text++) {
        if (*text == '`') {
            const char *repeated = text + 1;
            tg_helper_request each = wanted;
            for (each.lane = 0; each.lane < emitter->lanes; each.lane++) {
                tg_text_format(arena, out, "%s", each.lane ? ", " : "");
                text = expand(emitter, each, repeated, out);
            }
        } else if (*text == '#' && wanted.lane >= 0) {
            tg_text_format(arena, out, "%d", wanted.lane);
        } else if (*text != '$') {
            tg_text_append(arena, out, text, 1);
        } else if (*++text == '(' || *text == '[') {
            int length = (int)strcspn(text + 1, ")]");
            tg_helper_request other = wanted;
            other.name = length ? tg_arena_format(arena, "%.*s", length, text + 1) : wanted.name;
            other.is_vector &= *text == '(';
            tg_text_format(arena, out, "%s", tg_emit_request(emitter, other));
            text += length + 1;
        } else {
            tg_text_format(arena, out, "%s", placeholder(emitter, &wanted, *text));
        }
    }
    return text;
}

const char *tg_emit_find_helper(tg_emitter *emitter, const tg_helper *rows, int count,
                                const tg_helper_request *wanted, int machines) {
    const char *spaced = tg_arena_format(emitter->arena, " %s ", wanted->name);
    for (const tg_helper *row = rows; row < rows + count; row++) {
        if (strstr(row->names, spaced) && tg_dtype_is(wanted->dtype, row->kinds) &&
            (row->forms & (wanted->is_vector ? TG_FOR_VECTORS : TG_FOR_SCALARS)) &&
            (row->machines == 0 || (row->machines & machines))) {
            return row->text;
        }
    }
    tg_arena_fail(emitter->arena, TG_INTERNAL, "the emitter has no %s", wanted->full_name);
}

bool tg_emit_claim(tg_emitter *emitter, const char *name) {
    if (tg_map_get(&emitter->helper_names, name, strlen(name))) {
        return false;
    }
    tg_map_put(emitter->arena, &emitter->helper_names, name, strlen(name), emitter);
    return true;
}

const char *tg_emit_request(tg_emitter *emitter, tg_helper_request wanted) {
    wanted.dtype = tg_emit_held_as(wanted.dtype);
    wanted.lane = -1;
    wanted.full_name =
        tg_arena_format(emitter->arena, "%s_%s%s", wanted.name, wanted.is_local ? "local_" : "",
                        emitter->backend->type(emitter, wanted.dtype, wanted.is_vector));
    if (tg_emit_claim(emitter, wanted.full_name)) {
        tg_text text = {0};
        expand(emitter, wanted, emitter->backend->helper_text(emitter, &wanted), &text);
        tg_text_format(emitter->arena, &emitter->helpers, "HELPER %s\n", text.items);
    }
    return wanted.full_name;
}

const char *tg_emit_helper(tg_emitter *emitter, const char *name, tg_dtype dtype, bool is_vector) {
    return tg_emit_request(
        emitter, (tg_helper_request){.name = name, .dtype = dtype, .is_vector = is_vector});
}

void tg_emit_preamble(tg_emitter *emitter, const char *text) {
    expand(emitter, (tg_helper_request){.lane = -1}, text, &emitter->helpers);
}
