// Random words and bitcasts, against the reference.
#include "graph/build_bits.h"
#include "support/trial.h"

static tg_node *wide_integer(trial *t, double lowest, double highest) {
    tg_node *x = trial_add(t, (trial_input_spec){TG_I64, TG_SCALAR, false, lowest, highest, false});
    return tg_build_cast(t->graph, x, TG_U64);
}

TEST(random_words_of_any_count_carry_through_the_counter) {
    static const int counts[] = {0, 1, 4, 63, 64, 4097, 9000};
    for (int round = 0; round < (test_is_full() ? 8 : 2); round++) {
        trial *t = trial_begin(arena, "random words");
        tg_node *sized = trial_input(t, TG_SHAPE(UNKNOWN_A));
        tg_node *key = wide_integer(t, -1e15, 1e15);
        tg_node *low = wide_integer(t, -40, -1);
        tg_node *high = wide_integer(t, -1, 1);
        tg_build_output(t->graph,
                        tg_build_random_words(t->graph, key, low, high, sized->shape.at[0]));
        for (int i = 0; i < TG_COUNT_OF(counts); i++) {
            trial_compare(t, (trial_unknowns){.a = counts[i]});
        }
        trial_end(t);
    }
}

TEST(a_bitcast_joins_the_kernel_around_it) {
    trial *t = trial_begin(arena, "bitcast");
    tg_node *x = tg_build_unary(t->graph, TG_NEG, trial_input(t, TG_SHAPE(3, 37)));
    tg_node *bits = tg_build_bitcast(t->graph, x, TG_I32);
    tg_build_output(t->graph, tg_build_unary(t->graph, TG_NOT, bits));
    trial_compare(t, (trial_unknowns){0});
    CHECK_EQUAL(t->steps, 1);
    trial_end(t);
}
