// A kernel that the builder spells out, because fusion would not find it: one whose loops depend on
// data, or that has results of several shapes.
//
// Lower-case letters name the axes of its space, as in an einsum. The first operand that has a
// letter gives it its extent. A later one may have an extent that is known to be 1, and is
// repeated.
#ifndef TG_GRAPH_OUTLINE_H
#define TG_GRAPH_OUTLINE_H

#include "graph/graph.h"
#include "kernels/formula.h"

enum {
    TG_OUTLINE_LETTERS = 'z' - 'a' + 1
};

// An operand or a result. Each of its axes is walked by one of the space, or by TG_NO_AXIS.
typedef struct tg_outline_access {
    int8_t axes[TG_MAX_RANK];
    const tg_expression *index; // For its TG_INDEXED_AXIS, if it has one.
    tg_expression *load;        // Blank until fusion. A result has one only if it is read back.
    // An operand's as it was built. A result's as the passes have left it, once fusion meets it.
    const tg_node *node;
} tg_outline_access;

typedef struct tg_outline {
    tg_graph *graph;
    tg_formula formula; // The builder fills in what its family needs.
    tg_size extents[TG_OUTLINE_LETTERS];
    int8_t axes[TG_OUTLINE_LETTERS];
    TG_LIST(tg_outline_access) operands;
    TG_LIST(tg_outline_access) results;
    tg_node *kernel; // From the first result on, after which no operand may be added.
} tg_outline;

tg_outline *tg_outline_begin(tg_graph *graph, tg_family family);

// For a letter that no operand has.
void tg_outline_name(tg_outline *outline, char letter, tg_size extent);

tg_axes tg_outline_axes(const tg_outline *outline, const char *letters);

const tg_expression *tg_outline_read(tg_outline *outline, tg_node *x, const char *letters);

// The same where `index` gives the position on the axis that has a '?'. It is clamped.
const tg_expression *tg_outline_gather(tg_outline *outline, tg_node *x, const char *letters,
                                       const tg_expression *index);

// A value that the generator supplies, such as a product.
const tg_expression *tg_outline_supplied(tg_outline *outline, tg_dtype dtype);

// The i64 coordinate along a letter.
const tg_expression *tg_outline_position(tg_outline *outline, char letter);

const tg_expression *tg_outline_number(tg_outline *outline, tg_dtype dtype, double value);
const tg_expression *tg_outline_cast(tg_outline *outline, const tg_expression *x, tg_dtype dtype);

// `b` is NULL for a function of one operand.
const tg_expression *tg_outline_math(tg_outline *outline, tg_math math, const tg_expression *a,
                                     const tg_expression *b);

// Adds a result, which the graph must use.
tg_node *tg_outline_write(tg_outline *outline, const tg_expression *value, const char *letters);

// Lets the kernel load what it has stored of its first result.
void tg_outline_read_back(tg_outline *outline);

#endif
