// Outlines of the products whose groups have sizes that are data.
#include "graph/build.h"
#include "graph/outline.h"

// The axes are those of groups, rows (i), depth (k) and columns (j).
static tg_node *multiply(tg_graph *graph, tg_node *a, tg_node *b, tg_node *sizes, bool cuts_depth) {
    tg_outline *outline = tg_outline_begin(graph, TG_FAMILY_STAGED);
    tg_formula *formula = &outline->formula;
    formula->ragged = (tg_ragged){tg_outline_read(outline, sizes, "g"), cuts_depth};
    formula->product.a = tg_outline_read(outline, a, cuts_depth ? "ki" : "ik");
    formula->product.b = tg_outline_read(outline, b, cuts_depth ? "kj" : "gkj");
    formula->product.result = tg_outline_supplied(outline, TG_F32);
    formula->product.depth = tg_outline_axes(outline, "k");
    formula->batch = tg_outline_axes(outline, "g");
    formula->rows = tg_outline_axes(outline, "i");
    formula->columns = tg_outline_axes(outline, "j");
    return tg_outline_write(outline, tg_outline_cast(outline, formula->product.result, a->dtype),
                            cuts_depth ? "gij" : "ij");
}

tg_node *tg_build_ragged_matmul(tg_graph *graph, tg_node *a, tg_node *b, tg_node *sizes) {
    return multiply(graph, a, b, sizes, false);
}

tg_node *tg_build_ragged_gradient(tg_graph *graph, tg_node *a, tg_node *of_result, tg_node *sizes) {
    return multiply(graph, a, of_result, sizes, true);
}
