// The program that libFuzzer drives. `fuzzer --json [OPTION...] FOLDER` adds that parser's seeds to
// the folder and goes on from there, and `fuzzer --json FILE` repeats a finding.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "fuzz/parsers.h"
#include "test.h"

enum {
    MOST_ADDED_BYTES = 32
};

static const fuzz_parser *const parsers[] = {&fuzz_tile, &fuzz_protobuf, &fuzz_json,
                                             &fuzz_visibility};
static const fuzz_parser *chosen;

// A few bytes can ask for a huge constant. That fails as a status.
const char *__asan_default_options(void) { // NOLINT(bugprone-reserved-identifier, cert-dcl*)
    return "allocator_may_return_null=1:max_allocation_size_mb=64";
}

typedef struct sowing {
    tg_arena arena;
    const char *folder;
} sowing;

// Those that an earlier run has left stay as they are.
static void write_seeds(void *context) {
    sowing *work = context;
    fuzz_seeds seeds = chosen->draw_seeds(&work->arena);
    for (int i = 0; i < seeds.count; i++) {
        tg_file_create(AT_FDCWD, tg_arena_format(&work->arena, "%s/seed-%d", work->folder, i),
                       seeds.items[i].data, (int64_t)seeds.items[i].size);
    }
}

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
    const char *option = *count > 2 ? (*arguments)[1] : "";
    for (int i = 0; i < TG_COUNT_OF(parsers); i++) {
        if (strncmp(option, "--", 2) == 0 && strcmp(option + 2, parsers[i]->name) == 0) {
            chosen = parsers[i];
        }
    }
    CHECK_THAT(chosen, "usage: fuzzer --tile|--protobuf|--json|--visibility [OPTION...] PATH");
    sowing work = {.folder = (*arguments)[*count - 1]};
    CHECK_OK(tg_arena_run(&work.arena, write_seeds, &work));
    tg_arena_release(&work.arena);
    return 0;
}

// Mutation. A change of length inside a protobuf message spoils every message around it, so most
// changes are made to one field, and the lengths before it are then written anew.

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

typedef struct mutation {
    tg_arena arena;
    tg_bytes message;
    TG_LIST(tg_wire_field) fields; // Those of the message that have a length.
} mutation;

static void list_fields(void *context) {
    mutation *work = context;
    tg_bytes rest = work->message;
    work->fields.count = 0;
    for (tg_wire_field field; tg_wire_next(&work->arena, &rest, &field);) {
        if (field.type == TG_WIRE_BYTES) {
            TG_PUSH(&work->arena, &work->fields, field);
        }
    }
}

static tg_bytes mutate(mutation *work, tg_bytes message) {
    tg_arena *arena = &work->arena;
    work->message = message;
    tg_status_free(tg_arena_run(arena, list_fields, work)); // A string need be no message.
    tg_text text = {0};
    if (work->fields.count == 0 || test_random() % 8 == 0) {
        size_t capacity = message.size + MOST_ADDED_BYTES;
        tg_text_append(arena, &text, message.data, (int64_t)message.size);
        tg_text_append(arena, &text, (char[MOST_ADDED_BYTES]){0}, MOST_ADDED_BYTES);
        return (tg_bytes){text.items,
                          LLVMFuzzerMutate((uint8_t *)text.items, message.size, capacity)};
    }
    tg_wire_field field = work->fields.items[test_random_between(0, work->fields.count - 1)];
    const char *after = field.encoded.data + field.encoded.size;
    tg_text_append(arena, &text, message.data, field.encoded.data - message.data);
    // Now and then the field is dropped, or repeated.
    for (int64_t left = test_random() % 8 ? 1 : test_random_between(0, 2); left > 0; left--) {
        tg_wire_put_bytes(arena, &text, field.number,
                          left > 1 ? field.bytes : mutate(work, field.bytes));
    }
    tg_text_append(arena, &text, after, message.data + message.size - after);
    return tg_bytes_of_text(&text);
}

static void mutate_message(void *context) {
    mutation *work = context;
    work->message = mutate(work, work->message);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    (void)seed;
    if (chosen != &fuzz_protobuf) {
        return LLVMFuzzerMutate(data, size, capacity);
    }
    mutation work = {.message = {(const char *)data, size}};
    CHECK_OK(tg_arena_run(&work.arena, mutate_message, &work));
    size = work.message.size < capacity ? work.message.size : capacity;
    memcpy(data, work.message.data, size);
    tg_arena_release(&work.arena);
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool is_accepted = false;
    tg_status status = fuzz_read(chosen, (tg_bytes){(const char *)data, size}, &is_accepted);
    if (tg_status_code(status) == TG_INTERNAL) {
        fprintf(stderr, "%s\n", tg_status_message(status));
        abort();
    }
    tg_status_free(status);
    return 0;
}
