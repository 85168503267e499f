// The protobuf wire format. A protobuf library could clash with the one inside TensorFlow.
//
// The reader takes one level of a message at a time and copies nothing, so nesting costs no stack.
// Malformed input ends the arena's run with TG_INVALID_ARGUMENT.
#ifndef TG_TENSORFLOW_WIRE_H
#define TG_TENSORFLOW_WIRE_H

#include <stdbool.h>

#include "base/list.h"

// Borrowed.
typedef struct tg_bytes {
    const char *data;
    size_t size;
} tg_bytes;

tg_bytes tg_bytes_of_text(const tg_text *text);
bool tg_bytes_are(tg_bytes bytes, const char *string);
char *tg_bytes_to_string(tg_arena *arena, tg_bytes bytes);

typedef enum tg_wire_type {
    TG_WIRE_VARINT = 0,
    TG_WIRE_FIXED64 = 1,
    TG_WIRE_BYTES = 2,
    TG_WIRE_FIXED32 = 5,
} tg_wire_type;

typedef struct tg_wire_field {
    int number;
    tg_wire_type type;
    uint64_t bits;    // The value of a number.
    tg_bytes bytes;   // The value of a string, message or packed list.
    tg_bytes encoded; // The whole field, tag included.
} tg_wire_field;

// Takes the first field off `message`. False if there is none.
bool tg_wire_next(tg_arena *arena, tg_bytes *message, tg_wire_field *out_field);

// The last field with this number, or all zeros, which is also what an absent field means.
tg_wire_field tg_wire_find(tg_arena *arena, tg_bytes message, int number);

typedef TG_LIST(int64_t) tg_integers;

// The bits of each element of a repeated number of the given type, packed or not.
tg_integers tg_wire_repeated(tg_arena *arena, tg_bytes message, int number, tg_wire_type type);

void tg_wire_put_integer(tg_arena *arena, tg_text *message, int number, int64_t value);
void tg_wire_put_bytes(tg_arena *arena, tg_text *message, int number, tg_bytes bytes);
void tg_wire_put_string(tg_arena *arena, tg_text *message, int number, const char *string);

// What comes before the `size` bytes of a string or message.
void tg_wire_put_header(tg_arena *arena, tg_text *message, int number, size_t size);

#endif
