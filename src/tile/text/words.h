// The spellings that the printer and the parser share.
#ifndef TG_TILE_TEXT_WORDS_H
#define TG_TILE_TEXT_WORDS_H

#include "tile/ir.h"

// What an opcode calls its `axis_set`.
const char *tg_words_axis_set(tg_opcode code);

// What stands between an op's two regions.
const char *tg_words_second_region(tg_opcode code);

// Whatever the process's locale, and exact to the bit.
const char *tg_words_format_scalar(tg_arena *arena, tg_dtype dtype, tg_scalar value);
bool tg_words_parse_scalar(tg_arena *arena, tg_dtype dtype, const char *word, tg_scalar *out_value);

#endif
