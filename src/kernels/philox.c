// Random words, by Philox 4x32 with ten rounds (Salmon et al., "Parallel random numbers: as easy as
// 1, 2, 3"). Each lane takes one value of the counter through the rounds to its four words.
#include "kernels/sequence.h"
#include "kernels/spread.h"

enum {
    WORDS = TG_PHILOX_WORDS,
    ROUNDS = 10,
    PROGRAM_BLOCKS = 1024,
    WORD_CYCLES = 3,
};

static const double multipliers[] = {0xD2511F53, 0xCD9E8D57};
static const double key_steps[] = {0x9E3779B9, 0xBB67AE85};

static tg_value *with_number(tg_builder *builder, tg_math math, tg_value *x, double number) {
    return tg_tile_binary(builder, math, x, tg_tile_number(builder, x->dtype, number));
}

static void split_words(tg_builder *builder, tg_value *x, tg_value **out_words) {
    out_words[0] = tg_tile_cast(builder, x, TG_U32);
    out_words[1] = tg_tile_cast(builder, with_number(builder, TG_SHR, x, 32), TG_U32);
}

static tg_value *add_carrying(tg_builder *builder, tg_value *x, tg_value **carry) {
    tg_value *sum = tg_tile_binary(builder, TG_ADD, x, *carry);
    *carry = tg_tile_cast(builder, tg_tile_binary(builder, TG_LT, sum, x), x->dtype);
    return sum;
}

// The words of the 128-bit counter, plus `first`, plus each lane's number.
static void count(tg_builder *builder, tg_value *const *halves, tg_value *first, tg_shape shape,
                  tg_value **out_words) {
    tg_value *carry = tg_tile_cast(builder, first, TG_U64);
    split_words(builder, add_carrying(builder, halves[0], &carry), out_words);
    split_words(builder, add_carrying(builder, halves[1], &carry), out_words + 2);
    carry = tg_tile_iota(builder, TG_U32, shape, 0);
    for (int i = 0; i < WORDS; i++) {
        out_words[i] = add_carrying(builder, out_words[i], &carry);
    }
}

static void mix(tg_builder *builder, tg_value **words, tg_value **key) {
    tg_value *old[] = {words[0], words[1], words[2], words[3]};
    for (int pair = 0, i = 0; pair < 2; pair++, i += 2) {
        tg_value *high = with_number(builder, TG_MULHI, old[2 - i], multipliers[1 - pair]);
        tg_value *keyed = tg_tile_binary(builder, TG_XOR, old[i + 1], key[pair]);
        words[i] = tg_tile_binary(builder, TG_XOR, high, keyed);
        words[i + 1] = with_number(builder, TG_MUL, old[2 - i], multipliers[1 - pair]);
        key[pair] = with_number(builder, TG_ADD, key[pair], key_steps[pair]);
    }
}

// As a loop, the rounds keep their words in registers.
static tg_value **scramble(tg_builder *builder, tg_value *const *counter, tg_value *const *key) {
    tg_value *state[] = {counter[0], counter[1], counter[2], counter[3], key[0], key[1]};
    tg_op *loop =
        tg_tile_begin_for(builder, tg_tile_index(builder, 0), tg_tile_index(builder, ROUNDS),
                          tg_tile_index(builder, 1), state, TG_COUNT_OF(state));
    for (int i = 0; i < TG_COUNT_OF(state); i++) {
        state[i] = tg_tile_loop_carried(loop, i);
    }
    mix(builder, state, state + WORDS);
    return tg_tile_end(builder, loop, state, TG_COUNT_OF(state));
}

// The result as a ref of [blocks, words].
static tg_value *view_blocks(tg_generator *generator, tg_value *blocks) {
    const tg_place *place = &generator->formula->results.items[0].place;
    tg_value *step =
        tg_generate_argument(generator, place->affine.steps[generator->formula->spanned.at[0]]);
    tg_value *offset = tg_generate_argument(generator, place->affine.offset);
    return tg_tile_view_strided(generator->builder,
                                tg_generate_buffer(generator, place, TG_U32, true), offset, 2,
                                (tg_value *[]){blocks, tg_tile_index(generator->builder, WORDS)},
                                (tg_value *[]){tg_generate_times(generator, step, WORDS), step});
}

static void store_words(tg_builder *builder, tg_value *result, tg_value *first, tg_value **words) {
    for (int i = 0; i < WORDS; i++) {
        tg_tile_store(builder, (tg_access){.ref = result,
                                           .indices = {first, tg_tile_index(builder, i)},
                                           .axes = {0, TG_NO_AXIS},
                                           .value = words[i]});
    }
}

void tg_generate_philox(tg_generator *generator) {
    tg_builder *builder = generator->builder;
    tg_size length = tg_generate_elements(generator, &generator->formula->spanned);
    tg_size block_count = tg_size_div(length, tg_generate_constant(generator, WORDS));
    tg_value *blocks = tg_generate_argument(generator, block_count);
    tg_value *result = view_blocks(generator, blocks);

    tg_site *site = tg_site_begin(generator);
    tg_value *key[2];
    split_words(builder, tg_site_evaluate(site, tg_sequence_operand(generator, 0)), key);
    tg_value *counter[] = {tg_site_evaluate(site, tg_sequence_operand(generator, 1)),
                           tg_site_evaluate(site, tg_sequence_operand(generator, 2))};

    tg_size programs =
        tg_size_ceil_div(block_count, tg_generate_constant(generator, PROGRAM_BLOCKS));
    tg_value *start =
        tg_generate_times(generator, tg_generate_grid_axis(generator, programs), PROGRAM_BLOCKS);
    tg_value *end = tg_generate_plus(generator, start, PROGRAM_BLOCKS);
    // On the host, two vectors hide the latency of the multiplications.
    int64_t lanes = tg_target_has_groups(generator->target)
                        ? tg_spread_points(generator->target)
                        : 2 * (int64_t)tg_generate_lanes(generator->target, TG_U32);
    tg_op *loop = tg_generate_begin_loop(generator, start, tg_generate_min(generator, end, blocks),
                                         lanes, NULL);
    tg_value *words[WORDS];
    count(builder, counter, tg_tile_loop_index(loop), TG_SHAPE(lanes), words);
    store_words(builder, result, tg_tile_loop_index(loop), scramble(builder, words, key));
    tg_generate_end_loop(generator, loop, NULL);
    generator->result.cycles = tg_size_times(length, WORD_CYCLES);
}
