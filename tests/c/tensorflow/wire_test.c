// The protobuf wire format, and TensorFlow's messages in it.
#include <string.h>

#include "tensorflow/graph_def.h"
#include "test.h"

#define BYTES(literal) ((tg_bytes){literal, sizeof(literal) - 1})

typedef struct reading {
    tg_arena *arena;
    tg_bytes message;
} reading;

static void read_fields(void *context) {
    reading *input = context;
    for (tg_wire_field field; tg_wire_next(input->arena, &input->message, &field);) {
    }
}

static tg_status try_reading(tg_arena *arena, void (*work)(void *context), tg_bytes message) {
    // A copy of the exact size, so that the sanitizer sees a read beyond the end.
    message.data = tg_arena_copy(arena, message.data, (int64_t)message.size, 1);
    return tg_arena_run(arena, work, &(reading){arena, message});
}

TEST(writes_the_standard_encoding) {
    tg_text message = {0};
    tg_wire_put_integer(arena, &message, 1, 300);
    tg_wire_put_string(arena, &message, 16, "ab");
    tg_bytes expected = BYTES("\x08\xac\x02\x82\x01\x02"
                              "ab");
    CHECK_EQUAL(message.count, expected.size);
    CHECK(memcmp(message.items, expected.data, expected.size) == 0);
}

TEST(integers_come_back) {
    const int64_t values[] = {0, 1, 127, 128, 16383, 16384, -1, INT64_MAX, INT64_MIN};
    tg_text message = {0};
    for (int i = 0; i < TG_COUNT_OF(values); i++) {
        tg_wire_put_integer(arena, &message, 7, values[i]);
    }
    tg_integers read = tg_wire_repeated(arena, tg_bytes_of_text(&message), 7, TG_WIRE_VARINT);
    CHECK_EQUAL(read.count, TG_COUNT_OF(values));
    CHECK(memcmp(read.items, values, sizeof values) == 0);
    CHECK_EQUAL(tg_wire_find(arena, tg_bytes_of_text(&message), 7).bits, INT64_MIN);
    CHECK_EQUAL(tg_wire_find(arena, tg_bytes_of_text(&message), 8).number, 0);
}

TEST(lists_may_be_packed_or_not) {
    tg_integers read = tg_wire_repeated(arena, BYTES("\x08\x01\x0a\x02\x02\x03\x10\x09\x08\x04"), 1,
                                        TG_WIRE_VARINT);
    CHECK_EQUAL(read.count, 4);
    for (int i = 0; i < 4; i++) {
        CHECK_EQUAL(read.items[i], i + 1);
    }
}

TEST(malformed_messages_are_refused) {
    const struct {
        tg_bytes message;
        const char *cause;
    } cases[] = {
        {BYTES("\x08"), "ends inside"},
        {BYTES("\x08\x80"), "ends inside"},
        {BYTES("\x0d\x01\x02"), "ends inside"},
        {BYTES("\x0a\x05xy"), "ends inside"},
        {BYTES("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "ends inside"},
        {BYTES("\x08\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"), "too long"},
        {BYTES("\x00\x01"), "out of range"},
        {BYTES("\x0b"), "unknown type"},
    };

    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        test_note("case %d", i);
        CHECK_FAILS(try_reading(arena, read_fields, cases[i].message), TG_INVALID_ARGUMENT,
                    cases[i].cause);
    }
}

static tg_bytes make_node(tg_arena *arena) {
    tg_text node = {0};
    tg_wire_put_string(arena, &node, TG_NODE_DEF_NAME, "n");
    tg_wire_put_string(arena, &node, TG_NODE_DEF_OP, "Op");
    tg_wire_put_string(arena, &node, TG_NODE_DEF_INPUT, "a");
    tg_wire_put_string(arena, &node, TG_NODE_DEF_INPUT, "b/c:12");
    tg_wire_put_string(arena, &node, TG_NODE_DEF_INPUT, "^d");
    tg_attribute_put(arena, &node, "axis", BYTES("\x18\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"));
    tg_attribute_put(arena, &node, "alpha", BYTES("\x25\x00\x00\x00\x3f"));
    tg_attribute_put(arena, &node, "keep", BYTES("\x28\x00"));
    tg_attribute_put(arena, &node, "padding", BYTES("\x12\x04SAME"));
    tg_attribute_put(arena, &node, "T", BYTES("\x30\x09"));
    tg_attribute_put(arena, &node, "strides", BYTES("\x0a\x04\x1a\x02\x01\x02"));
    tg_attribute_put(arena, &node, "names", BYTES("\x0a\x06\x12\x01x\x12\x01y"));
    tg_attribute_put(arena, &node, "shape", BYTES("\x3a\x06\x12\x02\x08\x03\x12\x00"));
    tg_attribute_put(arena, &node, "value",
                     BYTES("\x42\x0c\x08\x03\x12\x04\x12\x02\x08\x04\x3a\x02\x05\x06"));
    return tg_bytes_of_text(&node);
}

TEST(nodes_have_inputs_and_attributes) {
    tg_node_def node = tg_node_def_parse(arena, make_node(arena));
    CHECK_STRING(node.op, "Op");
    CHECK_EQUAL(node.data_input_count, 2);
    CHECK_STRING(node.inputs.items[1].node, "b/c");
    CHECK_EQUAL(node.inputs.items[1].port, 12);
    CHECK_STRING(tg_input_def_format(arena, node.inputs.items[2]), "^d");

    CHECK_EQUAL(tg_attribute_integer(&node, "axis", 0), -1);
    CHECK_EQUAL(tg_attribute_integer(&node, "absent", 5), 5);
    CHECK_CLOSE(tg_attribute_float(&node, "alpha", 0), 0.5, 0);
    CHECK(!tg_attribute_bool(&node, "keep", true));
    CHECK_STRING(tg_attribute_string(&node, "padding", ""), "SAME");
    CHECK_EQUAL(tg_attribute_dtype(&node, "T", TG_F32), TG_I64);
    CHECK_EQUAL(tg_attribute_integers(&node, "strides").items[1], 2);
    CHECK_EQUAL(tg_attribute_integers(&node, "absent").count, 0);
    CHECK_STRING(tg_attribute_strings(&node, "names").items[1], "y");
    tg_shape_def shape = tg_attribute_shape(&node, "shape");
    CHECK(shape.rank == 2 && shape.extents[0] == 3 && shape.extents[1] == 0);
}

TEST(the_last_value_of_a_tensor_repeats) {
    tg_node_def node = tg_node_def_parse(arena, make_node(arena));
    tg_tensor_def tensor = tg_attribute_tensor(&node, "value");
    const int32_t expected[] = {5, 6, 6, 6};
    tg_scalar value;
    CHECK_EQUAL(tensor.count, 4);
    CHECK(memcmp(tg_tensor_def_data(arena, &tensor), expected, sizeof expected) == 0);
    CHECK(!tg_tensor_def_is_uniform(arena, &tensor, &value));
}

TEST(a_huge_uniform_tensor_is_not_expanded) {
    tg_tensor_def tensor;
    tg_scalar value;
    CHECK(tg_tensor_def_parse(
        arena, BYTES("\x08\x01\x12\x09\x12\x07\x08\x80\x80\x80\x80\x80\x20\x2d\x00\x00\x00\x40"),
        &tensor));
    CHECK_EQUAL(tensor.count, (int64_t)1 << 40);
    CHECK(tg_tensor_def_is_uniform(arena, &tensor, &value));
    CHECK_CLOSE(value.real, 2, 0);
}

static void read_tensor(void *context) {
    const reading *input = context;
    tg_tensor_def tensor;
    CHECK(tg_tensor_def_parse(input->arena, input->message, &tensor));
    tg_tensor_def_data(input->arena, &tensor);
}

TEST(content_must_fit_the_shape) {
    CHECK_OK(try_reading(arena, read_tensor, BYTES("\x08\x04\x12\x04\x12\x02\x08\x02\x22\x02xy")));
    CHECK_FAILS(
        try_reading(arena, read_tensor, BYTES("\x08\x04\x12\x04\x12\x02\x08\x03\x22\x02xy")),
        TG_INVALID_ARGUMENT, "does not fit");
}

static void read_node(void *context) {
    const reading *input = context;
    tg_node_def node = tg_node_def_parse(input->arena, input->message);
    tg_attribute_integer(&node, "axis", 0);
    tg_attribute_integers(&node, "strides");
    tg_attribute_strings(&node, "names");
    tg_attribute_shape(&node, "shape");
    tg_tensor_def tensor = tg_attribute_tensor(&node, "value");
    tg_scalar value;
    tg_tensor_def_is_uniform(input->arena, &tensor, &value);
}

TEST(damaged_nodes_are_read_or_refused) {
    tg_bytes node = make_node(arena);
    int refused = 0;
    for (int round = 0; round < 2000; round++) {
        char *damaged = tg_arena_copy(arena, node.data, (int64_t)node.size, 1);
        damaged[test_random_between(0, (int64_t)node.size - 1)] = (char)test_random();
        tg_status status = try_reading(arena, read_node, (tg_bytes){damaged, node.size});
        tg_code code = tg_status_code(status);
        CHECK(code == TG_OK || code == TG_INVALID_ARGUMENT || code == TG_UNIMPLEMENTED);
        refused += code != TG_OK;
        tg_status_free(status);
    }
    CHECK(refused > 0 && refused < 2000);
}
