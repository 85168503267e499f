// The text form of a kernel, which docs/tile-ir.md defines. Parsing what was printed gives a kernel
// with the same digest, name and locations. Both run inside an arena run.
#ifndef TG_TILE_TEXT_H
#define TG_TILE_TEXT_H

#include "tile/ir.h"

enum {
    TG_TEXT_VERSION = 1,
    // The parser's limits.
    TG_TEXT_MAX_BYTES = 16 << 20,
    TG_TEXT_MAX_NESTING = 64,
    TG_TEXT_MAX_GRID_AXES = 32,
    TG_TEXT_MAX_PARAMETERS = 4096, // Of arguments, and of buffers.
};

const char *tg_tile_format(tg_arena *arena, const tg_kernel *kernel);

// Gives a well-formed kernel, or fails the run with a message that starts "line 3, column 7: ".
// `text` needs no terminator.
tg_kernel *tg_tile_parse(tg_arena *arena, const char *text, size_t size);

#endif
