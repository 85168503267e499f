// Matrix products.
#include "graph/precision.h"
#include "tensorflow/import/op.h"

static tg_node *import_matmul(tg_import_op *op) {
    tg_import_expect(op, op->inputs[0]->shape.rank == 2 && op->inputs[1]->shape.rank == 2,
                     "two matrices");
    return tg_build_matmul(op->graph, op->inputs[0], op->inputs[1],
                           tg_attribute_bool(op->def, "transpose_a", false),
                           tg_attribute_bool(op->def, "transpose_b", false));
}

// The variant says whether the batch axes broadcast.
static tg_node *import_batch_matmul(tg_import_op *op) {
    tg_dtype dtype = tg_attribute_dtype(op->def, "Tout", op->inputs[0]->dtype);
    tg_node *a = tg_build_cast_source(op->graph, op->inputs[0], dtype);
    tg_node *b = tg_build_cast_source(op->graph, op->inputs[1], dtype);
    if (!op->variant) {
        tg_import_expect(op, a->shape.rank == b->shape.rank, "inputs of one rank");
        for (int i = 0; i < a->shape.rank - 2; i++) {
            tg_build_require_equal(op->graph, a->shape.at[i], b->shape.at[i],
                                   "the batches of a product differ in size: {} and {}");
        }
    }
    return tg_build_matmul(op->graph, a, b, tg_attribute_bool(op->def, "adj_x", false),
                           tg_attribute_bool(op->def, "adj_y", false));
}

static tg_node *import_einsum(tg_import_op *op) {
    tg_import_expect(op, op->input_count <= 2, "one or two inputs");
    return tg_build_einsum(op->graph, tg_attribute_string(op->def, "equation", ""), op->inputs[0],
                           op->input_count == 2 ? op->inputs[1] : NULL);
}

static const tg_import_row rows[] = {
    {"BatchMatMul", 2, TG_NUMBERS | TG_PRODUCT, false, import_batch_matmul, NULL},
    {"BatchMatMulV2", 2, TG_NUMBERS | TG_PRODUCT, true, import_batch_matmul, NULL},
    {"BatchMatMulV3", 2, (TG_NUMBERS & ~(1 << TG_F16)) | TG_PRODUCT, true, import_batch_matmul,
     NULL},
    {"Einsum", -1, TG_NUMBERS | TG_PRODUCT, 0, import_einsum, NULL},
    {"MatMul", 2, TG_NUMBERS | TG_PRODUCT, 0, import_matmul, NULL},
};

const tg_import_table tg_product_ops = {"Products", rows, TG_COUNT_OF(rows)};
