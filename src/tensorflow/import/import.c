// The table of TensorFlow's ops that can be imported, and what is checked for all of them.
#include <stdlib.h>
#include <string.h>

#include "tensorflow/import/op.h"

// Sets of dtypes.
enum {
    FLOAT = 1 << TG_F32,
    INTEGER = 1 << TG_I32 | 1 << TG_I64,
    BOOL = 1 << TG_BOOL,
    NUMBER = FLOAT | INTEGER,
    ANY = NUMBER | BOOL | 1 << TG_I8 | 1 << TG_I16 | 1 << TG_U8 | 1 << TG_U16 | 1 << TG_U32 |
        1 << TG_U64,
};

typedef struct row {
    const char *name;
    int input_count; // Or, if negative, the least number negated.
    int dtypes;      // That the attribute T may have.
    int variant;
    tg_import_function *import;
} row;

// In the order of strcmp.
static const row rows[] = {
    {"Abs", 1, NUMBER, TG_ABS, tg_import_math},
    {"Add", 2, NUMBER, TG_ADD, tg_import_math},
    {"AddN", -1, NUMBER, 0, tg_import_add_n},
    {"AddV2", 2, NUMBER, TG_ADD, tg_import_math},
    {"All", 2, BOOL, TG_AND, tg_import_reduce},
    {"Any", 2, BOOL, TG_OR, tg_import_reduce},
    {"ArgMax", 2, NUMBER, TG_MAX, tg_import_arg_extreme},
    {"ArgMin", 2, NUMBER, TG_MIN, tg_import_arg_extreme},
    {"Atan2", 2, FLOAT, TG_ATAN2, tg_import_math},
    {"AvgPool", 1, FLOAT, 2, tg_import_average_pool},
    {"AvgPool3D", 1, FLOAT, 3, tg_import_average_pool},
    {"BatchMatMul", 2, FLOAT, false, tg_import_batch_matmul},
    {"BatchMatMulV2", 2, FLOAT, true, tg_import_batch_matmul},
    {"BatchMatMulV3", 2, FLOAT, true, tg_import_batch_matmul},
    {"BatchToSpaceND", 3, ANY, 0, tg_import_batch_to_space},
    {"BiasAdd", 2, NUMBER, 0, tg_import_bias_add},
    {"BitwiseAnd", 2, INTEGER, TG_AND, tg_import_math},
    {"BitwiseOr", 2, INTEGER, TG_OR, tg_import_math},
    {"BitwiseXor", 2, INTEGER, TG_XOR, tg_import_math},
    {"BroadcastTo", 2, ANY, 0, tg_import_broadcast_to},
    {"Cast", 1, ANY, 0, tg_import_cast},
    {"Ceil", 1, FLOAT, TG_CEIL, tg_import_math},
    {"ConcatV2", -2, ANY, 0, tg_import_concat},
    {"Const", 0, ANY, 0, tg_import_const},
    {"Conv2D", 2, FLOAT, 2, tg_import_convolution},
    {"Conv2DBackpropInput", 3, FLOAT, 2, tg_import_transposed_convolution},
    {"Conv3D", 2, FLOAT, 3, tg_import_convolution},
    {"Conv3DBackpropInputV2", 3, FLOAT, 3, tg_import_transposed_convolution},
    {"Cos", 1, FLOAT, TG_COS, tg_import_math},
    {"Cumsum", 2, NUMBER, 0, tg_import_cumsum},
    {"DepthToSpace", 1, ANY, 0, tg_import_depth_to_space},
    {"DepthwiseConv2dNative", 2, FLOAT, 2, tg_import_depthwise_convolution},
    {"Div", 2, NUMBER, TG_DIV, tg_import_divide},
    {"DivNoNan", 2, FLOAT, TG_DIV, tg_import_no_nan},
    {"Einsum", -1, FLOAT, 0, tg_import_einsum},
    {"Elu", 1, FLOAT, 0, tg_import_elu},
    {"EnsureShape", 1, ANY, 0, tg_import_ensure_shape},
    {"Equal", 2, NUMBER | BOOL, TG_EQ, tg_import_equality},
    {"Erf", 1, FLOAT, TG_ERF, tg_import_math},
    {"Erfc", 1, FLOAT, TG_ERFC, tg_import_math},
    {"Exp", 1, FLOAT, TG_EXP, tg_import_math},
    {"ExpandDims", 2, ANY, 0, tg_import_expand_dims},
    {"Expm1", 1, FLOAT, TG_EXPM1, tg_import_math},
    {"Fill", 2, ANY, 0, tg_import_fill},
    {"Floor", 1, FLOAT, TG_FLOOR, tg_import_math},
    {"FloorDiv", 2, NUMBER, 0, tg_import_floor_div},
    {"FloorMod", 2, NUMBER, 0, tg_import_floor_mod},
    {"FusedBatchNorm", 5, FLOAT, 5, tg_import_batch_norm},
    {"FusedBatchNormV2", 5, FLOAT, 5, tg_import_batch_norm},
    {"FusedBatchNormV3", 5, FLOAT, 6, tg_import_batch_norm},
    {"Gather", 2, ANY, 0, tg_import_gather},
    {"GatherV2", 3, ANY, 0, tg_import_gather},
    {"Greater", 2, NUMBER, TG_LT, tg_import_swapped_math},
    {"GreaterEqual", 2, NUMBER, TG_LE, tg_import_swapped_math},
    {"Identity", 1, ANY, 0, tg_import_identity},
    {"Inv", 1, FLOAT, 0, tg_import_reciprocal},
    {"Invert", 1, INTEGER, TG_NOT, tg_import_math},
    {"IsFinite", 1, FLOAT, TG_LT, tg_import_compare_to_infinity},
    {"IsInf", 1, FLOAT, TG_EQ, tg_import_compare_to_infinity},
    {"IsNan", 1, FLOAT, 0, tg_import_is_nan},
    {"LeakyRelu", 1, FLOAT, 0, tg_import_leaky_relu},
    {"Less", 2, NUMBER, TG_LT, tg_import_math},
    {"LessEqual", 2, NUMBER, TG_LE, tg_import_math},
    {"Log", 1, FLOAT, TG_LOG, tg_import_math},
    {"Log1p", 1, FLOAT, TG_LOG1P, tg_import_math},
    {"LogSoftmax", 1, FLOAT, 0, tg_import_log_softmax},
    {"LogicalAnd", 2, BOOL, TG_AND, tg_import_math},
    {"LogicalNot", 1, BOOL, TG_NOT, tg_import_math},
    {"LogicalOr", 2, BOOL, TG_OR, tg_import_math},
    {"MatMul", 2, FLOAT, 0, tg_import_matmul},
    {"MatrixBandPart", 3, ANY, 0, tg_import_band_part},
    {"Max", 2, NUMBER, TG_MAX, tg_import_reduce},
    {"MaxPool", 1, FLOAT, 2, tg_import_max_pool},
    {"MaxPool3D", 1, FLOAT, 3, tg_import_max_pool},
    {"Maximum", 2, NUMBER, TG_MAX, tg_import_math},
    {"Mean", 2, FLOAT, 0, tg_import_mean},
    {"Min", 2, NUMBER, TG_MIN, tg_import_reduce},
    {"Minimum", 2, NUMBER, TG_MIN, tg_import_math},
    {"MirrorPad", 2, ANY, 0, tg_import_mirror_pad},
    {"Mod", 2, NUMBER, TG_REM, tg_import_divide},
    {"Mul", 2, NUMBER, TG_MUL, tg_import_math},
    {"MulNoNan", 2, FLOAT, TG_MUL, tg_import_no_nan},
    {"Neg", 1, NUMBER, TG_NEG, tg_import_math},
    {"NotEqual", 2, NUMBER | BOOL, TG_NE, tg_import_equality},
    {"OneHot", 4, ANY, 0, tg_import_one_hot},
    {"OnesLike", 1, ANY, 1, tg_import_fill_like},
    {"Pack", -1, ANY, 0, tg_import_pack},
    {"Pad", 2, ANY, 0, tg_import_pad},
    {"PadV2", 3, ANY, 0, tg_import_pad},
    {"Pow", 2, NUMBER, 0, tg_import_pow},
    {"PreventGradient", 1, ANY, 0, tg_import_identity},
    {"Prod", 2, NUMBER, TG_MUL, tg_import_reduce},
    {"Range", 3, INTEGER, 0, tg_import_range},
    {"Rank", 1, ANY, 0, tg_import_rank},
    {"RealDiv", 2, FLOAT, TG_DIV, tg_import_math},
    {"Reciprocal", 1, FLOAT, 0, tg_import_reciprocal},
    {"Relu", 1, NUMBER, 0, tg_import_relu},
    {"Relu6", 1, NUMBER, 0, tg_import_relu6},
    {"Reshape", 2, ANY, 0, tg_import_reshape},
    {"ResizeBilinear", 2, ANY, 0, tg_import_resize_bilinear},
    {"ResizeNearestNeighbor", 2, ANY, 0, tg_import_resize_nearest},
    {"ReverseV2", 2, ANY, 0, tg_import_reverse},
    {"Rint", 1, FLOAT, TG_ROUND, tg_import_math},
    {"Round", 1, FLOAT, TG_ROUND, tg_import_math},
    {"Rsqrt", 1, FLOAT, TG_RSQRT, tg_import_math},
    {"Select", 3, ANY, 0, tg_import_select},
    {"SelectV2", 3, ANY, TG_SELECT, tg_import_math},
    {"Selu", 1, FLOAT, 0, tg_import_selu},
    {"Shape", 1, ANY, 0, tg_import_shape},
    {"ShapeN", -1, ANY, 0, tg_import_shape},
    {"Sigmoid", 1, FLOAT, TG_LOGISTIC, tg_import_math},
    {"Sign", 1, NUMBER, TG_SIGN, tg_import_math},
    {"Sin", 1, FLOAT, TG_SIN, tg_import_math},
    {"Size", 1, ANY, 0, tg_import_element_count},
    {"Slice", 3, ANY, 0, tg_import_slice},
    {"Snapshot", 1, ANY, 0, tg_import_identity},
    {"Softmax", 1, FLOAT, 0, tg_import_softmax},
    {"Softplus", 1, FLOAT, 0, tg_import_softplus},
    {"Softsign", 1, FLOAT, 0, tg_import_softsign},
    {"SpaceToBatchND", 3, ANY, 0, tg_import_space_to_batch},
    {"SpaceToDepth", 1, ANY, 0, tg_import_space_to_depth},
    {"Split", 2, ANY, 0, tg_import_split},
    {"SplitV", 3, ANY, 0, tg_import_split_v},
    {"Sqrt", 1, FLOAT, TG_SQRT, tg_import_math},
    {"Square", 1, NUMBER, 0, tg_import_square},
    {"SquaredDifference", 2, NUMBER, 0, tg_import_squared_difference},
    {"Squeeze", 1, ANY, 0, tg_import_squeeze},
    {"StopGradient", 1, ANY, 0, tg_import_identity},
    {"StridedSlice", 4, ANY, 0, tg_import_strided_slice},
    {"Sub", 2, NUMBER, TG_SUB, tg_import_math},
    {"Sum", 2, NUMBER, TG_ADD, tg_import_reduce},
    {"Tan", 1, FLOAT, 0, tg_import_tan},
    {"Tanh", 1, FLOAT, TG_TANH, tg_import_math},
    {"Tile", 2, ANY, 0, tg_import_tile},
    {"Transpose", 2, ANY, 0, tg_import_transpose},
    {"TruncateDiv", 2, INTEGER, TG_DIV, tg_import_divide},
    {"TruncateMod", 2, NUMBER, TG_REM, tg_import_divide},
    {"Unpack", 1, ANY, 0, tg_import_unpack},
    {"ZerosLike", 1, ANY, 0, tg_import_fill_like},
    {"_UnaryOpsComposition", 1, FLOAT, 0, tg_import_composition},
};

static int compare_name(const void *name, const void *candidate) {
    return strcmp(name, ((const row *)candidate)->name);
}

static const row *find_row(const char *name) {
    return bsearch(name, rows, TG_COUNT_OF(rows), sizeof(row), compare_name);
}

bool tg_import_knows(const char *op) {
    return find_row(op);
}

bool tg_import_accepts(tg_dtype dtype) {
    return ANY >> dtype & 1;
}

tg_importer *tg_importer_create(tg_graph *graph) {
    tg_importer *importer = TG_NEW(graph->arena, tg_importer, 1);
    importer->graph = graph;
    return importer;
}

static void expect_tensor(const tg_import_op *op, const tg_node *x) {
    tg_import_expect(op, x && tg_import_accepts(x->dtype) && x->shape.rank <= TG_MAX_IMPORTED_RANK,
                     "a tensor of a supported dtype and rank");
}

static tg_node *import_as(tg_import_op *op, const char *name) {
    const row *found = find_row(name);
    if (!found) {
        tg_arena_fail(op->graph->arena, TG_UNIMPLEMENTED, "%s is not supported", name);
    }
    int count = found->input_count;
    tg_import_expect(op, count < 0 ? op->input_count >= -count : op->input_count == count,
                     "another number of inputs");
    if (tg_attribute_exists(op->def, "T")) {
        tg_import_expect(op, found->dtypes >> tg_attribute_dtype(op->def, "T", TG_F32) & 1,
                         "a supported dtype");
    }
    op->variant = found->variant;
    return found->import(op);
}

// Grappler's chain of unary ops.
tg_node *tg_import_composition(tg_import_op *op) {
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
    }
    tg_node *output = import_as(op, op->def->op);
    if (output) {
        TG_PUSH(op->graph->arena, &op->outputs, output);
    }
    TG_FOR_EACH (x, &op->outputs) {
        if (*x) {
            expect_tensor(op, *x);
        }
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
