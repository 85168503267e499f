#include "tensorflow/wire.h"

#include <string.h>

enum {
    TYPE_BITS = 3,
    MAX_FIELD_NUMBER = (1 << 29) - 1,
    MAX_VARINT_BYTES = 10,
};

tg_bytes tg_bytes_of_text(const tg_text *text) {
    return (tg_bytes){text->items, (size_t)text->count};
}

bool tg_bytes_are(tg_bytes bytes, const char *string) {
    return bytes.size == strlen(string) &&
           (bytes.size == 0 || memcmp(bytes.data, string, bytes.size) == 0);
}

char *tg_bytes_to_string(tg_arena *arena, tg_bytes bytes) {
    char *string = TG_NEW(arena, char, (int64_t)bytes.size + 1);
    if (bytes.size > 0) {
        memcpy(string, bytes.data, bytes.size);
    }
    return string;
}

static _Noreturn void malformed(tg_arena *arena, const char *cause) {
    tg_arena_fail(arena, TG_INVALID_ARGUMENT, "malformed protobuf message: %s", cause);
}

static tg_bytes take_bytes(tg_arena *arena, tg_bytes *message, uint64_t size) {
    if (size > message->size) {
        malformed(arena, "it ends inside a field");
    }
    tg_bytes taken = {message->data, size};
    message->data += size;
    message->size -= size;
    return taken;
}

static uint64_t take_byte(tg_arena *arena, tg_bytes *message) {
    return (uint8_t)*take_bytes(arena, message, 1).data;
}

static uint64_t take_varint(tg_arena *arena, tg_bytes *message) {
    uint64_t value = 0;
    for (int i = 0; i < MAX_VARINT_BYTES; i++) {
        uint64_t byte = take_byte(arena, message);
        value |= (byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            return value;
        }
    }
    malformed(arena, "a number is too long");
}

static uint64_t take_number(tg_arena *arena, tg_bytes *message, tg_wire_type type) {
    if (type == TG_WIRE_VARINT) {
        return take_varint(arena, message);
    }
    if (type != TG_WIRE_FIXED32 && type != TG_WIRE_FIXED64) {
        malformed(arena, "a field has an unknown type");
    }
    uint64_t value = 0;
    for (int i = 0; i < (type == TG_WIRE_FIXED32 ? 4 : 8); i++) {
        value |= take_byte(arena, message) << (8 * i);
    }
    return value;
}

bool tg_wire_next(tg_arena *arena, tg_bytes *message, tg_wire_field *out_field) {
    if (message->size == 0) {
        return false;
    }
    tg_bytes before = *message;
    uint64_t tag = take_varint(arena, message);
    uint64_t number = tag >> TYPE_BITS;
    if (number == 0 || number > MAX_FIELD_NUMBER) {
        malformed(arena, "a field's number is out of range");
    }

    tg_wire_field field = {.number = (int)number, .type = tag & ((1 << TYPE_BITS) - 1)};
    if (field.type == TG_WIRE_BYTES) {
        field.bytes = take_bytes(arena, message, take_varint(arena, message));
    } else {
        field.bits = take_number(arena, message, field.type);
    }
    field.encoded = (tg_bytes){before.data, before.size - message->size};
    *out_field = field;
    return true;
}

tg_wire_field tg_wire_find(tg_arena *arena, tg_bytes message, int number) {
    tg_wire_field found = {0};
    for (tg_wire_field field; tg_wire_next(arena, &message, &field);) {
        if (field.number == number) {
            found = field;
        }
    }
    return found;
}

tg_integers tg_wire_repeated(tg_arena *arena, tg_bytes message, int number, tg_wire_type type) {
    tg_integers values = {0};
    for (tg_wire_field field; tg_wire_next(arena, &message, &field);) {
        if (field.number != number) {
            continue;
        }
        if (field.type == type) {
            TG_PUSH(arena, &values, (int64_t)field.bits);
        } else if (field.type != TG_WIRE_BYTES) {
            malformed(arena, "a list has an element of the wrong type");
        }
        while (field.bytes.size > 0) {
            TG_PUSH(arena, &values, (int64_t)take_number(arena, &field.bytes, type));
        }
    }
    return values;
}

static void put_varint(tg_arena *arena, tg_text *message, uint64_t value) {
    uint8_t bytes[MAX_VARINT_BYTES];
    int count = 0;
    for (; value >= 0x80; value >>= 7) {
        bytes[count++] = (uint8_t)(value | 0x80);
    }
    bytes[count++] = (uint8_t)value;
    tg_text_append(arena, message, bytes, count);
}

void tg_wire_put_integer(tg_arena *arena, tg_text *message, int number, int64_t value) {
    put_varint(arena, message, (uint64_t)number << TYPE_BITS | TG_WIRE_VARINT);
    put_varint(arena, message, (uint64_t)value);
}

void tg_wire_put_header(tg_arena *arena, tg_text *message, int number, size_t size) {
    put_varint(arena, message, (uint64_t)number << TYPE_BITS | TG_WIRE_BYTES);
    put_varint(arena, message, size);
}

void tg_wire_put_bytes(tg_arena *arena, tg_text *message, int number, tg_bytes bytes) {
    tg_wire_put_header(arena, message, number, bytes.size);
    tg_text_append(arena, message, bytes.data, (int64_t)bytes.size);
}

void tg_wire_put_string(tg_arena *arena, tg_text *message, int number, const char *string) {
    tg_wire_put_bytes(arena, message, number, (tg_bytes){string, strlen(string)});
}
