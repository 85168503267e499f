// Inputs that once crashed a parser, or made it slow or greedy.
#include <stdlib.h>

#include "discover/visibility.h"
#include "fuzz/graphs.h"
#include "test.h"

static tg_status read_graph(tg_text graph) {
    bool is_accepted = false;
    return fuzz_read(&fuzz_protobuf, tg_bytes_of_text(&graph), &is_accepted);
}

TEST(a_node_of_a_function_needs_its_inputs) {
    CHECK_OK(read_graph(fuzz_spell_call(arena, "i Identity c:output:0")));
    CHECK_FAILS(read_graph(fuzz_spell_call(arena, "i Identity")), TG_INVALID_ARGUMENT,
                "lacks an input");
}

TEST(a_port_has_a_limit) {
    CHECK_FAILS(read_graph(fuzz_spell_graph(arena, "x _Arg; a Neg x:999999999; r _Retval a")),
                TG_UNIMPLEMENTED, "'x' has more than 65536 outputs");
}

TEST(a_name_stands_for_one_node) {
    static const char *const graphs[] = {"^x _Arg", "x:1 _Arg", "x _Arg; x _Arg"};
    for (int i = 0; i < TG_COUNT_OF(graphs); i++) {
        CHECK_FAILS(read_graph(fuzz_spell_graph(arena, graphs[i])), TG_INVALID_ARGUMENT,
                    "no edge could name");
    }
}

TEST(a_long_range_is_cut_and_its_repeats_are_seen) {
    tg_inventory inventory = {.vendor = tg_vendor_named("neuron")};
    setenv("NEURON_RT_VISIBLE_CORES", "0-211211", true);
    CHECK_EQUAL(tg_visibility_read(arena, &inventory, 1).units.count, 4096);
    setenv("NEURON_RT_VISIBLE_CORES", "0-4000,17", true);
    CHECK_CONTAINS(tg_visibility_read(arena, &inventory, 1).error, "\"17\" is there twice");
}
