#include "fuzz/graphs.h"

#include <stdlib.h>
#include <string.h>

#include "tensorflow/import/op.h"
#include "test.h"

#define CPU "/job:localhost/replica:0/task:0/device:CPU:0"
#define FUNCTION_NAME "__conv_xla_1"

enum {
    DRAWS_PER_OP = 150
};

// The numbers of fields.
enum {
    GRAPH_LIBRARY = 2,
    LIBRARY_FUNCTION = 1,
    FUNCTION_SIGNATURE = 1,
    FUNCTION_NODE = 3,
    FUNCTION_RESULT = 4,
    SIGNATURE_INPUT = 2,
    SIGNATURE_OUTPUT = 3,
    ATTRIBUTE_FUNCTION = 10,
    NAME = 1,
};

static tg_bytes name_message(tg_arena *arena, const char *name) {
    tg_text message = {0};
    tg_wire_put_string(arena, &message, NAME, name);
    return tg_bytes_of_text(&message);
}

// A letter for the kind, and the value: sSAME, i3, b1, t3 for a DataType, fNAME for a function, and
// numbers with commas after l for a list of integers, y of DataTypes, x for a shape, v for a vector
// and k for a scalar of int32.
static void put_attribute(tg_arena *arena, tg_text *node, const char *name, char *spelling) {
    char kind = *spelling++;
    tg_shape_def shape = {0};
    int32_t elements[TG_MAX_RANK];
    tg_text list = {0};
    for (char *rest = spelling; !strchr("sf", kind) && rest && *rest; shape.rank++) {
        shape.extents[shape.rank] = strtol(strsep(&rest, ","), NULL, 10);
        elements[shape.rank] = (int32_t)shape.extents[shape.rank];
        tg_wire_put_integer(arena, &list, kind == 'y' ? TG_ATTRIBUTE_TYPE : TG_ATTRIBUTE_INTEGER,
                            shape.extents[shape.rank]);
    }
    tg_text value = {0};
    if (kind == 's') {
        tg_wire_put_string(arena, &value, TG_ATTRIBUTE_STRING, spelling);
    } else if (kind == 'f') {
        tg_wire_put_bytes(arena, &value, ATTRIBUTE_FUNCTION, name_message(arena, spelling));
    } else if (kind == 'l' || kind == 'y') {
        tg_wire_put_bytes(arena, &value, TG_ATTRIBUTE_LIST, tg_bytes_of_text(&list));
    } else if (kind == 'x') {
        tg_wire_put_bytes(arena, &value, TG_ATTRIBUTE_SHAPE, tg_shape_def_encode(arena, &shape));
    } else if (kind == 'v') {
        tg_wire_put_bytes(arena, &value, TG_ATTRIBUTE_TENSOR,
                          tg_tensor_def_encode_vector(arena, TG_I32, elements, shape.rank));
    } else if (kind == 'k') {
        enum {
            TENSOR_TYPE = 1,
            TENSOR_INTEGER = 7
        };

        tg_text scalar = {0};
        tg_wire_put_integer(arena, &scalar, TENSOR_TYPE, tg_dtype_to_tensorflow(TG_I32));
        tg_wire_put_integer(arena, &scalar, TENSOR_INTEGER, shape.extents[0]);
        tg_wire_put_bytes(arena, &value, TG_ATTRIBUTE_TENSOR, tg_bytes_of_text(&scalar));
    } else {
        int field = kind == 'i'   ? TG_ATTRIBUTE_INTEGER
                    : kind == 'b' ? TG_ATTRIBUTE_BOOL
                                  : TG_ATTRIBUTE_TYPE;
        tg_wire_put_integer(arena, &value, field, shape.extents[0]);
    }
    tg_attribute_put(arena, node, name, tg_bytes_of_text(&value));
}

static void put_nodes(tg_arena *arena, tg_text *message, int field, const char *nodes) {
    for (char *rest = tg_arena_format(arena, "%s", nodes); rest;) {
        char *words = strsep(&rest, ";");
        words += words[0] == ' ';
        const char *name = strsep(&words, " ");
        tg_text node = tg_node_def_start(arena, name, strsep(&words, " "), CPU);
        while (words) {
            char *value = strsep(&words, " ");
            const char *key = strsep(&value, "=");
            if (value) {
                put_attribute(arena, &node, key, value);
            } else if (key[0]) {
                tg_wire_put_string(arena, &node, TG_NODE_DEF_INPUT, key);
            }
        }
        tg_wire_put_bytes(arena, message, field, tg_bytes_of_text(&node));
    }
}

tg_text fuzz_spell_graph(tg_arena *arena, const char *nodes) {
    tg_text graph = {0};
    put_nodes(arena, &graph, TG_GRAPH_DEF_NODE, nodes);
    return graph;
}

tg_text fuzz_spell_call(tg_arena *arena, const char *last_node) {
    tg_text signature = {0};
    tg_wire_put_string(arena, &signature, NAME, FUNCTION_NAME);
    tg_wire_put_bytes(arena, &signature, SIGNATURE_INPUT, name_message(arena, "a"));
    tg_wire_put_bytes(arena, &signature, SIGNATURE_INPUT, name_message(arena, "b"));
    tg_wire_put_bytes(arena, &signature, SIGNATURE_OUTPUT, name_message(arena, "y"));
    tg_text result = {0};
    tg_wire_put_string(arena, &result, TG_MAP_ENTRY_KEY, "y");
    tg_wire_put_string(arena, &result, TG_MAP_ENTRY_VALUE, "i:output:0");
    tg_text function = {0};
    tg_wire_put_bytes(arena, &function, FUNCTION_SIGNATURE, tg_bytes_of_text(&signature));
    put_nodes(arena, &function, FUNCTION_NODE, "c Conv2D a b strides=l1,1,1,1 padding=sSAME");
    put_nodes(arena, &function, FUNCTION_NODE, last_node);
    tg_wire_put_bytes(arena, &function, FUNCTION_RESULT, tg_bytes_of_text(&result));
    tg_text library = {0};
    tg_wire_put_bytes(arena, &library, LIBRARY_FUNCTION, tg_bytes_of_text(&function));

    tg_text graph =
        fuzz_spell_graph(arena, "x _Arg shape=x1,5,5,4; w _Arg shape=x3,3,2,4; n Neg x; "
                                "c PartitionedCall n w _XlaMustCompile=b1 Tin=y1,1 Tout=y1 "
                                "f=f" FUNCTION_NAME "; r _Retval c");
    tg_wire_put_bytes(arena, &graph, GRAPH_LIBRARY, tg_bytes_of_text(&library));
    return graph;
}

static const char *const structures[] = {
    "x _Arg shape=x-1; p _Arg; a Tanh x; s Switch a p; no Neg s; yes Exp s:1; m Merge no yes; "
    "n NoOp ^a; b Tanh m ^n; r _Retval b",

    "x _Arg shape=x4; p _Arg; k Const value=k4; l EmptyTensorList k k element_dtype=t1; "
    "ex Enter x frame_name=sL; el Enter l frame_name=sL; ep Enter p frame_name=sL is_constant=b1; "
    "mx Merge ex nx; ml Merge el nl; go LoopCond ep; sx Switch mx go; sl Switch ml go; "
    "body Tanh sx:1; push TensorListPushBack sl:1 body element_dtype=t1; nx NextIteration body; "
    "nl NextIteration push; out Exit sl; pop TensorListPopBack out k element_dtype=t1; "
    "b Neg pop:1; r _Retval b",

    "h _Arg; old ReadVariableOp h dtype=t1 shape=x4; a Neg old; u AssignAddVariableOp h a "
    "dtype=t1; "
    "new ReadVariableOp h ^u dtype=t1 shape=x4; b Exp new; w AssignVariableOp h b dtype=t1; "
    "r _Retval b ^w",

    "h _Arg; i _Arg T=t3 shape=x2; k Const value=k0; t ReadVariableOp h dtype=t1 shape=x90000,8; "
    "g GatherV2 t i k; a Neg g; u ResourceScatterAdd h i a; r _Retval a ^u",

    "x _Arg shape=x4; a Tanh x; v TemporaryVariable shape=x4; z ZerosLike a; i Assign v z; "
    "p AssignAdd i a; q AssignAdd i x; s DestroyTemporaryVariable i ^p ^q; c Neg s; r _Retval c",

    "x _Arg shape=x-1,4; s Shape x; o CollectiveReduceV2 x shape=x-1,4; b Reshape o s; c Exp b; "
    "r _Retval c",
};

static const char *const operands[] = {
    "_Arg shape=x2,4,4,2", "_Arg shape=x2,2,2,2",  "_Arg shape=x2,2,2,2,2", "_Arg shape=x-1,2",
    "_Arg shape=x2",       "_Arg shape=x",         "_Arg T=t3 shape=x2",    "_Arg T=t10 shape=x2",
    "Const value=k1",      "Const value=v2,2,2,2", "Const value=v1,0",      "Const value=v2,2",
};

static const char *const attributes[] = {
    "",
    "strides=l1,1,1,1 ksize=l1,2,2,1 dilations=l1,1,1,1 padding=sSAME data_format=sNHWC",
    "strides=l1,1,1,1,1 ksize=l1,2,2,2,1 padding=sSAME",
    "axis=i0 keep_dims=b1 block_size=i2 seq_dim=i1 begin_mask=i1 mode=sREFLECT DstT=t3",
    "equation=s...b,...b->... num=i2 num_split=i1 is_training=b0 shape=x2 dtype=t1",
};

#define DRAW(choices) ((choices)[test_random_between(0, TG_COUNT_OF(choices) - 1)])

// An operand often repeats the one before it, as the operands of real nodes do.
static tg_text draw_node(tg_arena *arena, const tg_import_row *row) {
    tg_text nodes = {0};
    tg_text inputs = {0};
    const char *operand = DRAW(operands);
    for (int i = 0; i < abs(row->input_count); i++) {
        tg_text_format(arena, &nodes, "%c %s; ", 'a' + i, operand);
        tg_text_format(arena, &inputs, "%c ", 'a' + i);
        operand = test_random() % 2 ? operand : DRAW(operands);
    }
    tg_text_format(arena, &nodes, "y %s %s%s; r _Retval y", row->name, tg_text_string(&inputs),
                   DRAW(attributes));
    return fuzz_spell_graph(arena, nodes.items);
}

static void draw_op(tg_arena *arena, const tg_import_row *row, fuzz_seeds *seeds) {
    bool is_accepted = false;
    for (int draw = 0; !is_accepted && draw < DRAWS_PER_OP; draw++) {
        tg_text graph = draw_node(arena, row);
        tg_status_free(fuzz_read(&fuzz_protobuf, tg_bytes_of_text(&graph), &is_accepted));
        if (is_accepted) {
            TG_PUSH(arena, seeds, tg_bytes_of_text(&graph));
        }
    }
}

fuzz_seeds fuzz_spell_structures(tg_arena *arena) {
    fuzz_seeds seeds = {0};
    for (int i = 0; i <= TG_COUNT_OF(structures); i++) {
        tg_text graph = i < TG_COUNT_OF(structures)
                            ? fuzz_spell_graph(arena, structures[i])
                            : fuzz_spell_call(arena, "i Identity c:output:0");
        TG_PUSH(arena, &seeds, tg_bytes_of_text(&graph));
    }
    return seeds;
}

fuzz_seeds fuzz_draw_graphs(tg_arena *arena) {
    fuzz_seeds seeds = fuzz_spell_structures(arena);
    for (const tg_import_table *const *table = tg_import_tables; *table; table++) {
        for (int i = 0; i < (*table)->count; i++) {
            draw_op(arena, &(*table)->rows[i], &seeds);
        }
    }
    return seeds;
}
