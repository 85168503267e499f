// Ordered grid axes become parallel where their steps cannot meet, and nowhere else.
#include "support/kernel_case.h"
#include "test.h"
#include "tile/passes.h"

enum {
    ELEMENTS = 12 * 12
};

static const char prelude[] = "grid ordered 3\ngrid ordered 3\nreads i32\nwrites i32\n{\n"
                              "%0 = constant 0 : i64\n"
                              "%3 = constant 3 : i64\n"
                              "%4 = constant 4 : i64\n"
                              "%zero = constant 0 : i32\n"
                              "%i = program_id 0 : i64\n"
                              "%j = program_id 1 : i64\n"
                              "%row = mul %i, %4 : i64\n"
                              "%column = mul %j, %4 : i64\n"
                              "%in = buffer 0 : ref i32[12, 12]\n"
                              "%out = buffer 1 : ref i32[12, 12]\n"
                              "%s = scratch : ref i32[4, 4]\n"
                              "%x = load %in, %row, %column, %zero : i32[4, 4]\n";

#define FILL_WHERE(id) "%first = eq %" id ", %0 : bool\nif %first {\nstore %s, %0, %0, %x\n}\n"
#define ACCUMULATE                                                                                 \
    "%old = load %s, %0, %0, %zero : i32[4, 4]\n%sum = add %old, %x : i32[4, 4]\n"                 \
    "store %s, %0, %0, %sum\nstore %out, %row, %column, %sum"

// 'p' stands for an axis that should become parallel, and 'o' for one that must stay ordered.
static const struct {
    const char *axes;
    const char *text;
} examples[] = {
    {"pp", "store %out, %row, %column, %x"},
    {"pp", "%v = view_slice %out, %row, %column : ref i32[4, 4]\nstore %v, %j, %i, %x"},
    {"po", "store %out, %row, %0, %x"},
    {"op", "%r = atomic add %out, %0, %column, %x : i32[4, 4]"},
    {"op", "%near = mul %i, %3 : i64\nstore %out, %near, %column, %x"},
    {"oo", "%y = load %out, %column, %row, %zero : i32[4, 4]\nstore %out, %row, %column, %y"},
    {"oo", "store %out, %row, %column, %x\nprint \"{}\" %i"},
    {"pp", "store %s, %0, %0, %x\n" ACCUMULATE},
    {"po", FILL_WHERE("j") ACCUMULATE},
    {"oo", FILL_WHERE("i") ACCUMULATE},
    {"oo", "%both = add %i, %j : i64\n" FILL_WHERE("both") ACCUMULATE},
};

TEST(axes_are_freed_only_on_proof) {
    tg_target target = test_host_targets(arena).items[0];
    for (int i = 0; i < TG_COUNT_OF(examples); i++) {
        test_note("%s", examples[i].text);
        const char *text = tg_arena_format(arena, "%s%s\n}", prelude, examples[i].text);
        test_kernel_case c = {.kernel = test_parse_kernel(arena, text)};
        for (int buffer = 0; buffer < 2; buffer++) {
            int32_t *contents =
                (int32_t *)test_case_add_buffer(arena, &c, TG_I32, ELEMENTS)->contents;
            for (int j = 0; j < ELEMENTS; j++) {
                contents[j] = (int32_t)test_random();
            }
        }
        const tg_kernel *lowered = test_case_check(arena, &c, &target, false);
        for (int axis = 0; axis < 2; axis++) {
            CHECK_EQUAL(lowered->grid.items[axis].is_ordered, examples[i].axes[axis] == 'o');
        }
    }
}
