// Finds an op in the tables, and checks what is common to all of them.
#include <string.h>

#include "graph/precision.h"
#include "tensorflow/import/op.h"

static tg_import_function import_composition;

static const tg_import_row composition = {
    "_UnaryOpsComposition", 1, TG_FLOATS & ~(1 << TG_BF16), 0, import_composition, NULL};
static const tg_import_table grappler_ops = {"Made by Grappler", &composition, 1};

const tg_import_table *const tg_import_tables[] = {&tg_math_ops,        &tg_special_ops,
                                                   &tg_activation_ops,  &tg_gradient_ops,
                                                   &tg_loss_ops,        &tg_reduce_ops,
                                                   &tg_order_ops,       &tg_product_ops,
                                                   &tg_convolution_ops, &tg_pool_ops,
                                                   &tg_norm_ops,        &tg_image_ops,
                                                   &tg_resize_ops,      &tg_color_ops,
                                                   &tg_projection_ops,  &tg_shape_ops,
                                                   &tg_slice_ops,       &tg_scatter_ops,
                                                   &tg_matrix_ops,      &tg_random_ops,
                                                   &grappler_ops,       NULL};

static const tg_import_row *find_row(const char *name) {
    for (const tg_import_table *const *table = tg_import_tables; *table; table++) {
        for (int j = 0; j < (*table)->count; j++) {
            const tg_import_row *row = &(*table)->rows[j];
            if (row->name[0] == name[0] && strcmp(row->name, name) == 0) {
                return row;
            }
        }
    }
    return NULL;
}

bool tg_import_knows(const char *op) {
    return find_row(op);
}

bool tg_import_accepts(tg_dtype dtype) {
    return TG_ALL_DTYPES >> dtype & 1;
}

tg_importer *tg_importer_create(tg_graph *graph) {
    tg_importer *importer = TG_NEW(graph->arena, tg_importer, 1);
    importer->graph = graph;
    return importer;
}

// The gradient of Tile reshapes to twice the rank and sums, and neither op adds axes of its own.
static void expect_tensor(const tg_import_op *op, const tg_node *x) {
    bool takes_any_rank = strcmp(op->def->op, "Reshape") == 0 || strcmp(op->def->op, "Sum") == 0;
    tg_import_expect(op,
                     x && tg_import_accepts(x->dtype) &&
                         (takes_any_rank || x->shape.rank <= TG_MAX_IMPORTED_RANK),
                     "a tensor of a supported dtype and rank");
}

static tg_node *round_to(tg_graph *graph, tg_node *x, tg_dtype dtype) {
    return x->dtype == TG_F32 ? tg_build_cast_source(graph, x, dtype) : x;
}

static tg_node *import_widened(tg_import_op *op, tg_import_function *import_wide) {
    tg_dtype dtype = TG_F32;
    tg_node **inputs = TG_NEW(op->graph->arena, tg_node *, op->input_count);
    for (int i = 0; i < op->input_count; i++) {
        inputs[i] = tg_build_widen(op->graph, op->inputs[i]);
        dtype = inputs[i] == op->inputs[i] ? dtype : op->inputs[i]->dtype;
    }
    op->inputs = inputs;
    tg_node *output = import_wide(op);
    TG_FOR_EACH (x, &op->outputs) {
        *x = round_to(op->graph, *x, dtype);
    }
    return output ? round_to(op->graph, output, dtype) : NULL;
}

static void lower_factors(tg_import_op *op) {
    tg_node **inputs = TG_NEW(op->graph->arena, tg_node *, op->input_count);
    for (int i = 0; i < op->input_count; i++) {
        inputs[i] = tg_build_lower_factor(op->graph, op->inputs[i]);
    }
    op->inputs = inputs;
}

static tg_node *import_as(tg_import_op *op, const char *name) {
    const tg_import_row *found = find_row(name);
    if (!found) {
        tg_arena_fail(op->graph->arena, TG_UNIMPLEMENTED, "%s is not supported", name);
    }
    int count = found->input_count;
    tg_import_expect(op, count < 0 ? op->input_count >= -count : op->input_count == count,
                     "another number of inputs");
    const char *typed_by = tg_attribute_exists(op->def, "dtype") ? "dtype" : "T";
    // Where any dtype will do, the attribute may be a list of them.
    if (found->dtypes != TG_ALL_DTYPES && tg_attribute_exists(op->def, typed_by)) {
        tg_import_expect(op, found->dtypes >> tg_attribute_dtype(op->def, typed_by, TG_F32) & 1,
                         "a supported dtype");
    }
    op->variant = found->variant;
    // An Einsum of one input multiplies nothing.
    if (found->dtypes & TG_PRODUCT && op->input_count > 1) {
        lower_factors(op);
    }
    return found->dtypes & TG_WIDENED ? import_widened(op, found->import) : found->import(op);
}

// Grappler's chain of unary ops.
static tg_node *import_composition(tg_import_op *op) {
    tg_strings names = tg_attribute_strings(op->def, "op_names");
    tg_node *x = op->inputs[0];
    for (int i = 0; i < names.count; i++) {
        tg_import_op step = *op;
        step.inputs = &x;
        tg_import_expect(op, strcmp(names.items[i], op->def->op) != 0, "a chain of simple ops");
        x = import_as(&step, names.items[i]);
        expect_tensor(op, x);
    }
    return x;
}

static void import(void *context) {
    tg_import_op *op = context;
    for (int i = 0; i < op->input_count; i++) {
        expect_tensor(op, op->inputs[i]);
        bool is_reshaped = i == 0 && strcmp(op->def->op, "Reshape") == 0;
        tg_import_expect(op, is_reshaped || !tg_build_lacks_rank(op->inputs[i]), "a known rank");
    }
    tg_node *output = import_as(op, op->def->op);
    if (output) {
        TG_PUSH(op->graph->arena, &op->outputs, output);
    }
    TG_FOR_EACH (x, &op->outputs) {
        expect_tensor(op, *x);
    }
}

tg_nodes tg_import_node(tg_importer *importer, const tg_node_def *node, tg_node *const *inputs) {
    tg_graph *graph = importer->graph;
    graph->origin = tg_arena_format(graph->arena, "%s", node->name);
    tg_import_op op = {importer, graph, node, inputs, node->data_input_count, 0, {0}};
    tg_status status = tg_arena_run(graph->arena, import, &op);
    graph->origin = NULL;

    // What the builder calls invalid, TensorFlow must report in its own words.
    if (tg_status_code(status) == TG_INVALID_ARGUMENT) {
        tg_status invalid = status;
        status = tg_status_make(TG_UNIMPLEMENTED, "%s", tg_status_message(invalid));
        tg_status_free(invalid);
    }
    tg_arena_check(graph->arena, tg_status_annotate(status, "%s (%s)", node->name, node->op));
    return op.outputs;
}
