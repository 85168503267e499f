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
    // A letter an input: data, extents, shape or constant. "+" after the first repeats it.
    const char *inputs;
    int dtypes; // That the attribute T may have.
    int variant;
    tg_import_function *import;
} row;

// In the order of strcmp.
static const row rows[] = {
    {"Abs", "d", NUMBER, TG_ABS, tg_import_math},
    {"Add", "dd", NUMBER, TG_ADD, tg_import_math},
    {"AddN", "d+", NUMBER, 0, tg_import_add_n},
    {"AddV2", "dd", NUMBER, TG_ADD, tg_import_math},
    {"All", "dc", BOOL, TG_AND, tg_import_reduce},
    {"Any", "dc", BOOL, TG_OR, tg_import_reduce},
    {"ArgMax", "dc", NUMBER, TG_MAX, tg_import_arg_extreme},
    {"ArgMin", "dc", NUMBER, TG_MIN, tg_import_arg_extreme},
    {"Atan2", "dd", FLOAT, TG_ATAN2, tg_import_math},
    {"AvgPool", "d", FLOAT, 2, tg_import_average_pool},
    {"AvgPool3D", "d", FLOAT, 3, tg_import_average_pool},
    {"BatchMatMul", "dd", FLOAT, false, tg_import_batch_matmul},
    {"BatchMatMulV2", "dd", FLOAT, true, tg_import_batch_matmul},
    {"BatchMatMulV3", "dd", FLOAT, true, tg_import_batch_matmul},
    {"BatchToSpaceND", "dcs", ANY, 0, tg_import_batch_to_space},
    {"BiasAdd", "dd", NUMBER, 0, tg_import_bias_add},
    {"BitwiseAnd", "dd", INTEGER, TG_AND, tg_import_math},
    {"BitwiseOr", "dd", INTEGER, TG_OR, tg_import_math},
    {"BitwiseXor", "dd", INTEGER, TG_XOR, tg_import_math},
    {"BroadcastTo", "ds", ANY, 0, tg_import_broadcast_to},
    {"Cast", "d", ANY, 0, tg_import_cast},
    {"Ceil", "d", FLOAT, TG_CEIL, tg_import_math},
    {"ConcatV2", "d+c", ANY, 0, tg_import_concat},
    {"Const", "", ANY, 0, tg_import_const},
    {"Conv2D", "dd", FLOAT, 2, tg_import_convolution},
    {"Conv2DBackpropInput", "sdd", FLOAT, 2, tg_import_transposed_convolution},
    {"Conv3D", "dd", FLOAT, 3, tg_import_convolution},
    {"Conv3DBackpropInputV2", "sdd", FLOAT, 3, tg_import_transposed_convolution},
    {"Cos", "d", FLOAT, TG_COS, tg_import_math},
    {"Cumsum", "dc", NUMBER, 0, tg_import_cumsum},
    {"DepthToSpace", "d", ANY, 0, tg_import_depth_to_space},
    {"DepthwiseConv2dNative", "dd", FLOAT, 2, tg_import_depthwise_convolution},
    {"Div", "dd", NUMBER, TG_DIV, tg_import_divide},
    {"DivNoNan", "dd", FLOAT, TG_DIV, tg_import_no_nan},
    {"Einsum", "d+", FLOAT, 0, tg_import_einsum},
    {"Elu", "d", FLOAT, 0, tg_import_elu},
    {"EnsureShape", "d", ANY, 0, tg_import_ensure_shape},
    {"Equal", "dd", NUMBER | BOOL, TG_EQ, tg_import_equality},
    {"Erf", "d", FLOAT, TG_ERF, tg_import_math},
    {"Erfc", "d", FLOAT, TG_ERFC, tg_import_math},
    {"Exp", "d", FLOAT, TG_EXP, tg_import_math},
    {"ExpandDims", "dc", ANY, 0, tg_import_expand_dims},
    {"Expm1", "d", FLOAT, TG_EXPM1, tg_import_math},
    {"Fill", "sd", ANY, 0, tg_import_fill},
    {"Floor", "d", FLOAT, TG_FLOOR, tg_import_math},
    {"FloorDiv", "dd", NUMBER, 0, tg_import_floor_div},
    {"FloorMod", "dd", NUMBER, 0, tg_import_floor_mod},
    {"FusedBatchNorm", "ddddd", FLOAT, 5, tg_import_batch_norm},
    {"FusedBatchNormV2", "ddddd", FLOAT, 5, tg_import_batch_norm},
    {"FusedBatchNormV3", "ddddd", FLOAT, 6, tg_import_batch_norm},
    {"Gather", "dd", ANY, 0, tg_import_gather},
    {"GatherV2", "ddc", ANY, 0, tg_import_gather},
    {"Greater", "dd", NUMBER, TG_LT, tg_import_swapped_math},
    {"GreaterEqual", "dd", NUMBER, TG_LE, tg_import_swapped_math},
    {"Identity", "d", ANY, 0, tg_import_identity},
    {"Inv", "d", FLOAT, 0, tg_import_reciprocal},
    {"Invert", "d", INTEGER, TG_NOT, tg_import_math},
    {"IsFinite", "d", FLOAT, TG_LT, tg_import_compare_to_infinity},
    {"IsInf", "d", FLOAT, TG_EQ, tg_import_compare_to_infinity},
    {"IsNan", "d", FLOAT, 0, tg_import_is_nan},
    {"LeakyRelu", "d", FLOAT, 0, tg_import_leaky_relu},
    {"Less", "dd", NUMBER, TG_LT, tg_import_math},
    {"LessEqual", "dd", NUMBER, TG_LE, tg_import_math},
    {"Log", "d", FLOAT, TG_LOG, tg_import_math},
    {"Log1p", "d", FLOAT, TG_LOG1P, tg_import_math},
    {"LogSoftmax", "d", FLOAT, 0, tg_import_log_softmax},
    {"LogicalAnd", "dd", BOOL, TG_AND, tg_import_math},
    {"LogicalNot", "d", BOOL, TG_NOT, tg_import_math},
    {"LogicalOr", "dd", BOOL, TG_OR, tg_import_math},
    {"MatMul", "dd", FLOAT, 0, tg_import_matmul},
    {"MatrixBandPart", "dss", ANY, 0, tg_import_band_part},
    {"Max", "dc", NUMBER, TG_MAX, tg_import_reduce},
    {"MaxPool", "d", FLOAT, 2, tg_import_max_pool},
    {"MaxPool3D", "d", FLOAT, 3, tg_import_max_pool},
    {"Maximum", "dd", NUMBER, TG_MAX, tg_import_math},
    {"Mean", "dc", FLOAT, 0, tg_import_mean},
    {"Min", "dc", NUMBER, TG_MIN, tg_import_reduce},
    {"Minimum", "dd", NUMBER, TG_MIN, tg_import_math},
    {"MirrorPad", "ds", ANY, 0, tg_import_mirror_pad},
    {"Mod", "dd", NUMBER, TG_REM, tg_import_divide},
    {"Mul", "dd", NUMBER, TG_MUL, tg_import_math},
    {"MulNoNan", "dd", FLOAT, TG_MUL, tg_import_no_nan},
    {"Neg", "d", NUMBER, TG_NEG, tg_import_math},
    {"NotEqual", "dd", NUMBER | BOOL, TG_NE, tg_import_equality},
    {"OneHot", "dsdd", ANY, 0, tg_import_one_hot},
    {"OnesLike", "e", ANY, 1, tg_import_fill_like},
    {"Pack", "d+", ANY, 0, tg_import_pack},
    {"Pad", "ds", ANY, 0, tg_import_pad},
    {"PadV2", "dsd", ANY, 0, tg_import_pad},
    {"Pow", "dd", NUMBER, 0, tg_import_pow},
    {"PreventGradient", "d", ANY, 0, tg_import_identity},
    {"Prod", "dc", NUMBER, TG_MUL, tg_import_reduce},
    {"Range", "sss", INTEGER, 0, tg_import_range},
    {"Rank", "e", ANY, 0, tg_import_rank},
    {"RealDiv", "dd", FLOAT, TG_DIV, tg_import_math},
    {"Reciprocal", "d", FLOAT, 0, tg_import_reciprocal},
    {"Relu", "d", NUMBER, 0, tg_import_relu},
    {"Relu6", "d", NUMBER, 0, tg_import_relu6},
    {"Reshape", "ds", ANY, 0, tg_import_reshape},
    {"ResizeBilinear", "ds", ANY, 0, tg_import_resize_bilinear},
    {"ResizeNearestNeighbor", "ds", ANY, 0, tg_import_resize_nearest},
    {"ReverseV2", "dc", ANY, 0, tg_import_reverse},
    {"Rint", "d", FLOAT, TG_ROUND, tg_import_math},
    {"Round", "d", FLOAT, TG_ROUND, tg_import_math},
    {"Rsqrt", "d", FLOAT, TG_RSQRT, tg_import_math},
    {"Select", "ddd", ANY, 0, tg_import_select},
    {"SelectV2", "ddd", ANY, TG_SELECT, tg_import_math},
    {"Selu", "d", FLOAT, 0, tg_import_selu},
    {"Shape", "e", ANY, 0, tg_import_shape},
    {"ShapeN", "e+", ANY, 0, tg_import_shape},
    {"Sigmoid", "d", FLOAT, TG_LOGISTIC, tg_import_math},
    {"Sign", "d", NUMBER, TG_SIGN, tg_import_math},
    {"Sin", "d", FLOAT, TG_SIN, tg_import_math},
    {"Size", "e", ANY, 0, tg_import_element_count},
    {"Slice", "dss", ANY, 0, tg_import_slice},
    {"Snapshot", "d", ANY, 0, tg_import_identity},
    {"Softmax", "d", FLOAT, 0, tg_import_softmax},
    {"Softplus", "d", FLOAT, 0, tg_import_softplus},
    {"Softsign", "d", FLOAT, 0, tg_import_softsign},
    {"SpaceToBatchND", "dcs", ANY, 0, tg_import_space_to_batch},
    {"SpaceToDepth", "d", ANY, 0, tg_import_space_to_depth},
    {"Split", "cd", ANY, 0, tg_import_split},
    {"SplitV", "dsc", ANY, 0, tg_import_split_v},
    {"Sqrt", "d", FLOAT, TG_SQRT, tg_import_math},
    {"Square", "d", NUMBER, 0, tg_import_square},
    {"SquaredDifference", "dd", NUMBER, 0, tg_import_squared_difference},
    {"Squeeze", "d", ANY, 0, tg_import_squeeze},
    {"StopGradient", "d", ANY, 0, tg_import_identity},
    {"StridedSlice", "dssc", ANY, 0, tg_import_strided_slice},
    {"Sub", "dd", NUMBER, TG_SUB, tg_import_math},
    {"Sum", "dc", NUMBER, TG_ADD, tg_import_reduce},
    {"Tan", "d", FLOAT, 0, tg_import_tan},
    {"Tanh", "d", FLOAT, TG_TANH, tg_import_math},
    {"Tile", "ds", ANY, 0, tg_import_tile},
    {"Transpose", "dc", ANY, 0, tg_import_transpose},
    {"TruncateDiv", "dd", INTEGER, TG_DIV, tg_import_divide},
    {"TruncateMod", "dd", NUMBER, TG_REM, tg_import_divide},
    {"Unpack", "d", ANY, 0, tg_import_unpack},
    {"ZerosLike", "e", ANY, 0, tg_import_fill_like},
    {"_UnaryOpsComposition", "d", FLOAT, 0, tg_import_composition},
};

static int compare_name(const void *name, const void *candidate) {
    return strcmp(name, ((const row *)candidate)->name);
}

static const row *find_row(const char *name) {
    return bsearch(name, rows, TG_COUNT_OF(rows), sizeof(row), compare_name);
}

// 0 if the op takes another number of inputs.
static char input_letter(const row *found, int input, int count) {
    const char *letters = found->inputs;
    int length = (int)strlen(letters);
    if (length < 2 || letters[1] != '+') {
        return count == length && input < count ? letters[input] : (char)0;
    }
    int repeats = count - (length - 2);
    return repeats < 1 || input >= count ? (char)0
                                         : letters[input < repeats ? 0 : input - repeats + 2];
}

bool tg_import_knows(const char *op) {
    return find_row(op);
}

bool tg_import_accepts(tg_dtype dtype) {
    return ANY >> dtype & 1;
}

tg_input_use tg_import_input_use(const tg_node_def *node, int input) {
    switch (input_letter(find_row(node->op), input, node->data_input_count)) {
    case 'e':
        return TG_INPUT_EXTENTS;
    case 's':
        return TG_INPUT_SHAPE;
    case 'c':
        return TG_INPUT_CONSTANT;
    default:
        return TG_INPUT_DATA;
    }
}

tg_importer *tg_importer_create(tg_graph *graph) {
    tg_importer *importer = TG_NEW(graph->arena, tg_importer, 1);
    importer->graph = graph;
    return importer;
}

static void expect_tensor(const tg_import_op *op, const tg_node *x) {
    tg_import_expect(op, x && tg_import_accepts(x->dtype), "a supported dtype");
    tg_import_expect(op, x->shape.rank <= TG_MAX_IMPORTED_RANK, "fewer axes");
}

static tg_node *import_as(tg_import_op *op, const char *name) {
    const row *found = find_row(name);
    if (!found) {
        tg_arena_fail(op->graph->arena, TG_UNIMPLEMENTED, "%s is not supported", name);
    }
    tg_import_expect(op,
                     *found->inputs ? input_letter(found, 0, op->input_count) : !op->input_count,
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
