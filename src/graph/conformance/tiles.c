// The tile kernels for memory, reductions, dots, control flow and reports. Their elements are small
// whole numbers, so every result is exact.
#include "graph/conformance/tiles.h"

#define OPERANDS(...) ((const tg_tile_operand[]){__VA_ARGS__, {0}})
#define IN(name, dtype, ...) {name, dtype, false, __VA_ARGS__}
#define OUT(name, dtype, ...) {name, dtype, true, __VA_ARGS__}
#define WITHIN(lowest, highest) .from = {TG_DRAW_WHOLE, lowest, highest}
#define SMALL WITHIN(-3, 3)
#define DISTINCT WITHIN(-120, 120)

enum {
    SUMS = TG_IN_FLOATS | TG_IN_I32 | TG_IN_I64,
    DOTS = TG_IN_FLOATS | TG_IN_TF32 | TG_IN_I8,
};

// clang-format off
static const tg_tile_row rows[] = {
    {"launch", "launch", "every group runs, and gets its buffers and all 64 bits of each argument",
     0, 1, OPERANDS(OUT("y", "i64", SMALL)),
     .body =
     "%third = argument 2 : i64\n"
     "%both = xor %third, %last : i64\n"
     "%mixed = xor %both, %program : i64\n"
     "%old = load %y, %first, %0 axes=[-1] : i64\n"
     "%new = add %old, %mixed : i64\n"
     "store %y, %first, %new axes=[-1]\n",
     .more_arguments = 2, .most_rows = 70001},

    {"many_arguments", "launch", "a kernel may have more arguments than fit its parameters",
     0, 1, OPERANDS(OUT("y", "i64", SMALL)),
     .body =
     "%mixed = xor %last, %program : i64\n"
     "store %y, %first, %mixed axes=[-1]\n",
     .more_arguments = 600},

    {"masks", "access", "loads and stores skip what is masked or out of range",
     TG_IN_EVERY_WIDTH | TG_IN_BOOL, 100, OPERANDS(IN("x", "$", DISTINCT), OUT("y", "$", DISTINCT)),
     .body =
     "%i = iota 0 : i64[100]\n"
     "%3 = constant 3 : i64\n"
     "%7 = constant 7 : i64\n"
     "%third = rem %i, %3 : i64[100]\n"
     "%seventh = rem %i, %7 : i64[100]\n"
     "%is_read = ne %third, %2 : bool[100]\n"
     "%is_written = ne %seventh, %1 : bool[100]\n"
     "%before = sub %first, %1 : i64\n"
     "%other = cast %7 : $\n"
     "%a = load %x, %before, %other, %is_read : $[100]\n"
     "store %y, %first, %a, %is_written\n"},

    {"gathers", "access", "positions may come from data, and those out of range are skipped",
     TG_IN_EVERY_WIDTH, 24,
     OPERANDS(IN("table", "$", 37, 5, DISTINCT), IN("rows", "i32", WITHIN(-2, 39)),
              OUT("y", "$", 0, 5, DISTINCT)),
     .body =
     "%none = constant -1 : i32\n"
     "%narrow = load %rows, %first, %none axes=[0] : i32[24, 5]\n"
     "%from = cast %narrow : i64[24, 5]\n"
     "%a = load %table, %from, %0, %zero axes=[-1, 1] : $[24, 5]\n"
     "%i = iota 0 : i64[24, 5]\n"
     "%end = sub %n, %1 : i64\n"
     "%start = sub %end, %first : i64\n"
     "%to = sub %start, %i : i64[24, 5]\n"
     "store %y, %to, %0, %a axes=[-1, 1]\n"},

    {"shapes", "access", "tiles are transposed, sliced, joined, reshaped and broadcast",
     TG_IN_EVERY_WIDTH, 20, OPERANDS(IN("x", "$", 0, 12, DISTINCT), OUT("y", "$", 0, 18, DISTINCT)),
     .body =
     "%a = load %x, %first, %0, %zero : $[20, 12]\n"
     "%turned = transpose %a axes=[1, 0] : $[12, 20]\n"
     "%poured = reshape %turned : $[20, 12]\n"
     "%backward = slice %a starts=[19, 10] steps=[-1, -2] : $[20, 4]\n"
     "%column = slice %poured starts=[0, 7] : $[20, 1]\n"
     "%columns = broadcast %column : $[20, 2]\n"
     "%joined = concatenate 1 %poured, %backward, %columns : $[20, 18]\n"
     "store %y, %first, %0, %joined\n"},

    {"views", "access", "views are clipped, and a copy through scratch is whole once it is awaited",
     TG_IN_I8 | TG_IN_F32, 9, OPERANDS(IN("x", "$", 0, 30, DISTINCT), OUT("y", "$", 0, 14, DISTINCT)),
     .body =
     "%near = scratch : ref $[9, 14]\n"
     "%arrived = scratch : ref i32\n"
     "%none = constant 0 : i32\n"
     "%one = constant 1 : i32\n"
     "store %arrived, %none\n"
     "%odd = view_slice %x, %first, %1 steps=[1, 2] : ref $[9, 14]\n"
     "copy %odd, %near\n"
     "signal %arrived, %one\n"
     "wait %arrived, %one\n"
     "%flat = view_as %near : ref $[14, 9]\n"
     "%a = load %flat, %0, %0, %zero axes=[1, 0] : $[9, 14]\n"
     "store %y, %first, %0, %a\n"},

    {"reductions", "reductions", "a group's work-items combine along each axis, and along both",
     SUMS, 7,
     OPERANDS(IN("x", "$", 0, 150, SMALL), OUT("of_rows", "$", SMALL),
              OUT("of_columns", "$", 0, 150, SMALL), OUT("of_all", "$", SMALL)),
     .body =
     "%a = load %x, %first, %0, %zero : $[7, 150]\n"
     "%sums = reduce add %a over=[1] : $[7]\n"
     "store %of_rows, %first, %sums\n"
     "%greatest = reduce max %a over=[0] : $[150]\n"
     "store %of_columns, %first, %0, %greatest axes=[-1, 0]\n"
     "%total = reduce add %a over=[0, 1] : $\n"
     "store %of_all, %first, %total axes=[-1]\n"},

    {"dots", "dots", "a dot's sum is carried through a loop",
     DOTS, 32,
     OPERANDS(IN("a", "$", 0, 48, SMALL), IN("b", "$", 48, 32, SMALL), OUT("c", "#", 0, 32, SMALL)),
     .body =
     "%16 = constant 16 : i64\n"
     "%48 = constant 48 : i64\n"
     "%nothing = cast %0 : #\n"
     "%start = load %c, %first, %0, %nothing : #[32, 32]\n"
     "%end = for %0, %48, %16, %start (%k, %sum) {\n"
     "  %left = load %a, %first, %k, %zero : $[32, 16]\n"
     "  %right = load %b, %k, %0, %zero : $[16, 32]\n"
     "  %next = dot %left, %right, %sum : #[32, 32]\n"
     "  yield %next\n"
     "}\n"
     "store %c, %first, %0, %end\n"},

    {"ragged_dots", "dots", "dots may have any extents, batches, and a dot as an operand",
     TG_IN_F32 | TG_IN_BF16 | TG_IN_I32, 10,
     OPERANDS(IN("a", "$", 0, 13, SMALL), IN("b", "$", 13, 21, SMALL), OUT("c", "#", 0, 5, SMALL)),
     .body =
     "%left = load %a, %first, %0, %zero : $[10, 13]\n"
     "%right = load %b, %0, %0, %zero : $[13, 21]\n"
     "%nothing = cast %0 : #\n"
     "%empty = broadcast %nothing : #[10, 21]\n"
     "%product = dot %left, %right, %empty : #[10, 21]\n"
     "%halves = reshape %product : #[2, 5, 21]\n"
     "%turned = transpose %halves axes=[0, 2, 1] : #[2, 21, 5]\n"
     "%squares = broadcast %nothing : #[2, 5, 5]\n"
     "%inner = dot %halves, %turned, %squares : #[2, 5, 5]\n"
     "%flat = reshape %inner : #[10, 5]\n"
     "store %c, %first, %0, %flat\n"},

    {"atomics", "atomics", "atomics from many groups lose no update",
     SUMS | TG_IN_I8, 50,
     OPERANDS(IN("bins", "i64", WITHIN(-1, 7)), IN("x", "$", WITHIN(-1, 1)),
              OUT("sums", "$", 7, 0, SMALL), OUT("least", "$", 7, 0, DISTINCT)),
     .body =
     "%none = constant -1 : i64\n"
     "%bin = load %bins, %first, %none : i64[50]\n"
     "%a = load %x, %first, %zero : $[50]\n"
     "%old_sums = atomic add %sums, %bin, %a axes=[-1] : $[50]\n"
     "%old_least = atomic min %least, %bin, %a axes=[-1] : $[50]\n",
     .has_atomics = true, .most_rows = 3000},

    {"exchanges", "atomics", "atomics give the old elements, in order",
     TG_IN_I32 | TG_IN_I64 | TG_IN_F32, 12,
     OPERANDS(IN("x", "$", SMALL), OUT("cells", "$", WITHIN(0, 1)), OUT("old", "$", SMALL)),
     .body =
     "%a = load %x, %first, %zero : $[12]\n"
     "%seven = constant 7 : $\n"
     "%cell = view_slice %cells, %first drop=[0] : ref $\n"
     "%found = compare_swap %cell, %zero, %seven : $\n"
     "%i = iota 0 : i64[12]\n"
     "%side = and %i, %1 : i64[12]\n"
     "%at = add %first, %side : i64[12]\n"
     "%replaced = atomic select %cells, %at, %a axes=[-1] : $[12]\n"
     "%both = add %replaced, %found : $[12]\n"
     "store %old, %first, %both\n",
     .has_atomics = true},

    {"loops", "control", "loops and branches that depend on data carry tiles",
     TG_IN_I32 | TG_IN_F32, 11,
     OPERANDS(IN("trips", "i64", WITHIN(0, 4)), IN("x", "$", 0, 11, SMALL), OUT("y", "$", 0, 11, SMALL)),
     .body =
     "%count = load %trips, %first, %0 axes=[-1] : i64\n"
     "%a = load %x, %first, %0, %zero : $[11, 11]\n"
     "%mixed = for %0, %count, %1, %a (%i, %tile) {\n"
     "  %parity = and %i, %1 : i64\n"
     "  %is_even = eq %parity, %0 : bool\n"
     "  %next = if %is_even {\n"
     "    %turned = transpose %tile axes=[1, 0] : $[11, 11]\n"
     "    yield %turned\n"
     "  } else {\n"
     "    %more = add %tile, %a : $[11, 11]\n"
     "    yield %more\n"
     "  }\n"
     "  yield %next\n"
     "}\n"
     "%limit = constant 20 : $\n"
     "%step = constant 6 : $\n"
     "%raised = while %mixed (%tile) {\n"
     "  %peak = reduce max %tile over=[0, 1] : $\n"
     "  %is_low = lt %peak, %limit : bool\n"
     "  yield %is_low\n"
     "} do (%tile) {\n"
     "  %next = add %tile, %step : $[11, 11]\n"
     "  yield %next\n"
     "}\n"
     "store %y, %first, %0, %raised\n"},

    {"barriers", "control", "a work-item sees what the others of its group have stored",
     TG_IN_I32 | TG_IN_I8, 300, OPERANDS(IN("x", "$", SMALL), OUT("y", "$", SMALL)),
     .body =
     "%near = scratch : ref $[300]\n"
     "%a = load %x, %first, %zero : $[300]\n"
     "store %near, %0, %a\n"
     "%3 = constant 3 : i64\n"
     "%shift = constant 67 : i64\n"
     "for %0, %3, %1 (%round) {\n"
     "  %own = load %near, %0, %zero : $[300]\n"
     "  %further = load %near, %shift, %zero : $[300]\n"
     "  %sum = add %own, %further : $[300]\n"
     "  store %near, %0, %sum\n"
     "}\n"
     "%b = load %near, %0, %zero : $[300]\n"
     "store %y, %first, %b\n"
     "%c = load %y, %first, %zero : $[300]\n"
     "%backward = slice %c starts=[299] steps=[-1] : $[300]\n"
     "store %y, %first, %backward\n"},

    {"ordered_axes", "control", "scratch and outputs last along an ordered axis",
     TG_IN_F32, 70,
     OPERANDS(IN("x", "$", SMALL), OUT("y", "$", SMALL), OUT("total", "$", 70, 0, SMALL)),
     .body =
     "%kept = scratch : ref $[70]\n"
     "%is_first = eq %program, %0 : bool\n"
     "if %is_first {\n"
     "  %zeros = broadcast %zero : $[70]\n"
     "  store %kept, %0, %zeros\n"
     "}\n"
     "%a = load %x, %first, %zero : $[70]\n"
     "%earlier = load %kept, %1, %zero : $[70]\n"
     "%running = add %earlier, %a : $[70]\n"
     "store %kept, %0, %running\n"
     "store %y, %first, %running\n"
     "%so_far = load %total, %0, %zero : $[70]\n"
     "%more = add %so_far, %a : $[70]\n"
     "store %total, %0, %more\n",
     .is_ordered = true},

    {"large_tiles", NULL, "tiles may be larger than local memory",
     TG_IN_I64, 130, OPERANDS(IN("x", "$", 0, 130, DISTINCT), OUT("y", "$", 0, 130, SMALL)),
     .body =
     "%near = scratch : ref $[130, 130]\n"
     "%a = load %x, %first, %0, %zero : $[130, 130]\n"
     "store %near, %0, %0, %a\n"
     "%turned = load %near, %0, %0, %zero axes=[1, 0] : $[130, 130]\n"
     "store %y, %first, %0, %turned\n"},

    // With few rows it mostly passes, and with many it fails in several programs.
    {"checks", "reports", "a failed check names the first element that fails it",
     TG_IN_I32 | TG_IN_F32, 90, OPERANDS(IN("x", "$", WITHIN(0, 19)), OUT("y", "$", SMALL)),
     .body =
     "%a = load %x, %first, %zero : $[90]\n"
     "%i = iota 0 : i64[90]\n"
     "%position = add %first, %i : i64[90]\n"
     "%limit = constant 19 : $\n"
     "%is_good = lt %a, %limit : bool[90]\n"
     "check \"x[{}] is {}\" %is_good, %position, %a @ \"checks\":1\n"
     "store %y, %first, %a\n"},

    {"prints", "reports", "a program's prints come in order",
     TG_IN_I64 | TG_IN_F16, 3, OPERANDS(IN("x", "$", DISTINCT)),
     .body =
     "%a = load %x, %first, %zero : $[3]\n"
     "%is_zero = eq %a, %zero : bool[3]\n"
     "print \"step {}\" %program\n"
     "print \"{} is zero: {}\" %a, %is_zero\n",
     .is_ordered = true},
};
// clang-format on

static void list(tg_listing *listing) {
    for (int i = 0; i < TG_COUNT_OF(rows); i++) {
        tg_listing_add_tile_row(listing, &tg_conformance_tiles, &rows[i]);
    }
}

const tg_conformance_part tg_conformance_tiles = {list, tg_tile_row_run, tg_tile_row_kernels};
