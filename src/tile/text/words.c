// Keywords and numbers of the text form.
#include "tile/text/words.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char nan_prefix[] = "nan_0x";

const char *tg_words_axis_set(tg_opcode code) {
    return code == TG_OP_REDUCE ? "over" : code == TG_OP_VIEW_SLICE ? "drop" : "trusted";
}

const char *tg_words_second_region(tg_opcode code) {
    return code == TG_OP_IF ? "else" : "do";
}

// The host may have chosen a locale that writes a decimal comma. Gives the one to go back to.
static locale_t enter_plain_locale(tg_arena *arena) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) {
        tg_arena_check(arena, tg_status_out_of_memory());
    }
    return uselocale(plain);
}

static void leave_plain_locale(locale_t previous) {
    freelocale(uselocale(previous));
}

static const char *format_real(tg_arena *arena, tg_dtype dtype, tg_scalar value) {
    if (isnan(value.real) && value.integer != (tg_scalar){.real = NAN}.integer) {
        return tg_arena_format(arena, "%s%" PRIx64, nan_prefix, (uint64_t)value.integer);
    }
    char word[32];
    locale_t previous = enter_plain_locale(arena);
    for (int digits = 6; digits <= 17; digits++) {
        snprintf(word, sizeof word, "%.*g", digits, value.real);
        if (tg_scalar_of(dtype, strtod(word, NULL)).integer == value.integer) {
            break;
        }
    }
    leave_plain_locale(previous);
    return tg_arena_format(arena, "%s", word);
}

const char *tg_words_format_scalar(tg_arena *arena, tg_dtype dtype, tg_scalar value) {
    if (dtype == TG_BOOL) {
        return value.integer ? "true" : "false";
    }
    if (tg_dtype_is(dtype, TG_KIND_FLOAT)) {
        return format_real(arena, dtype, value);
    }
    return dtype == TG_U64 ? tg_arena_format(arena, "%" PRIu64, (uint64_t)value.integer)
                           : tg_arena_format(arena, "%" PRId64, value.integer);
}

static bool parse_real(tg_arena *arena, tg_dtype dtype, const char *word, tg_scalar *out_value) {
    char *end = NULL;
    if (strncmp(word, nan_prefix, strlen(nan_prefix)) == 0) {
        errno = 0;
        out_value->integer = (int64_t)strtoull(word + strlen(nan_prefix), &end, 16);
        return errno == 0 && *end == 0 && isnan(out_value->real);
    }
    locale_t previous = enter_plain_locale(arena);
    *out_value = tg_scalar_of(dtype, strtod(word, &end));
    leave_plain_locale(previous);
    return end != word && *end == 0;
}

bool tg_words_parse_scalar(tg_arena *arena, tg_dtype dtype, const char *word,
                           tg_scalar *out_value) {
    if (dtype == TG_BOOL) {
        out_value->integer = strcmp(word, "true") == 0;
        return out_value->integer || strcmp(word, "false") == 0;
    }
    if (tg_dtype_is(dtype, TG_KIND_FLOAT)) {
        return parse_real(arena, dtype, word, out_value);
    }
    char *end = NULL;
    errno = 0;
    out_value->integer =
        dtype == TG_U64 ? (int64_t)strtoull(word, &end, 10) : strtoll(word, &end, 10);
    return errno == 0 && end != word && *end == 0 && (dtype != TG_U64 || word[0] != '-') &&
           tg_scalar_convert(*out_value, TG_I64, dtype).integer == out_value->integer;
}
