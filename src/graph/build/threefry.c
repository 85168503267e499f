// Threefry 2x32 with twenty rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
// It is an elementwise function of the position, and is outlined only because fusion would cut so
// long a chain in two. The upper half of the key and of the counter is their first word, and the
// two words that result are combined by XOR.
#include "graph/build_bits.h"
#include "graph/outline.h"

enum {
    STAGES = 5,
    ROUNDS_EACH = 4,
    KEY_PARITY = 0x1BD11BDA,
};

static const int rotations[2][ROUNDS_EACH] = {{13, 15, 26, 6}, {17, 29, 16, 24}};

static const tg_expression *with_number(tg_outline *outline, tg_math math, const tg_expression *x,
                                        double number) {
    return tg_outline_math(outline, math, x, tg_outline_number(outline, x->dtype, number));
}

static void split_words(tg_outline *outline, const tg_expression *x,
                        const tg_expression **out_words) {
    out_words[0] = tg_outline_cast(outline, with_number(outline, TG_SHR, x, 32), TG_U32);
    out_words[1] = tg_outline_cast(outline, x, TG_U32);
}

static void mix(tg_outline *outline, const tg_expression **words, int rotation) {
    words[0] = tg_outline_math(outline, TG_ADD, words[0], words[1]);
    const tg_expression *high = with_number(outline, TG_SHL, words[1], rotation);
    const tg_expression *low = with_number(outline, TG_SHR, words[1], 32 - rotation);
    words[1] =
        tg_outline_math(outline, TG_XOR, tg_outline_math(outline, TG_OR, high, low), words[0]);
}

static void add_key(tg_outline *outline, const tg_expression **words,
                    const tg_expression *const *key, int stage) {
    words[0] = tg_outline_math(outline, TG_ADD, words[0], key[stage % 3]);
    words[1] = tg_outline_math(outline, TG_ADD, words[1],
                               with_number(outline, TG_ADD, key[(stage + 1) % 3], stage));
}

tg_node *tg_build_threefry_words(tg_graph *graph, tg_node *key, tg_node *counter, tg_size count) {
    tg_outline *outline = tg_outline_begin(graph, TG_FAMILY_MAP);
    tg_outline_name(outline, 'i', count);
    const tg_expression *keys[3];
    split_words(outline, tg_outline_read(outline, key, ""), keys);
    keys[2] = with_number(outline, TG_XOR, tg_outline_math(outline, TG_XOR, keys[0], keys[1]),
                          KEY_PARITY);

    const tg_expression *words[2];
    const tg_expression *position =
        tg_outline_cast(outline, tg_outline_position(outline, 'i'), TG_U64);
    split_words(outline,
                tg_outline_math(outline, TG_ADD, position, tg_outline_read(outline, counter, "")),
                words);
    add_key(outline, words, keys, 0);
    for (int stage = 1; stage <= STAGES; stage++) {
        for (int round = 0; round < ROUNDS_EACH; round++) {
            mix(outline, words, rotations[(stage - 1) % 2][round]);
        }
        add_key(outline, words, keys, stage);
    }
    return tg_outline_write(outline, tg_outline_math(outline, TG_XOR, words[0], words[1]), "i");
}
