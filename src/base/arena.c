#include "base/arena.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 16
};

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

// Under AddressSanitizer each allocation is a block of its own, so that overruns are seen.
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum {
    BLOCK_BYTES = 0
};
#else
enum {
    BLOCK_BYTES = 32 * 1024
};
#endif

struct tg_arena_block {
    struct tg_arena_block *previous;
    _Alignas(ALIGNMENT) char bytes[];
};

struct tg_arena_run {
    jmp_buf exit;
    volatile tg_status status;
};

void tg_arena_rewind(tg_arena *arena, tg_arena earlier) {
    if (earlier.left > 0) {
        memset(earlier.next, 0, earlier.left);
    }
    while (arena->blocks != earlier.blocks) {
        struct tg_arena_block *block = arena->blocks;
        arena->blocks = block->previous;
        free(block);
    }
    arena->next = earlier.next;
    arena->left = earlier.left;
}

void tg_arena_release(tg_arena *arena) {
    tg_arena_rewind(arena, (tg_arena){0});
}

tg_status tg_arena_run(tg_arena *arena, void (*work)(void *context), void *context) {
    struct tg_arena_run *outer = arena->run;
    struct tg_arena_run run = {.status = NULL};
    arena->run = &run;
    if (setjmp(run.exit) == 0) {
        work(context);
    }
    arena->run = outer;
    return run.status;
}

static _Noreturn void unwind(tg_arena *arena, tg_status status) {
    arena->run->status = status;
    longjmp(arena->run->exit, 1);
}

void tg_arena_check(tg_arena *arena, tg_status status) {
    if (status) {
        unwind(arena, status);
    }
}

void tg_arena_fail(tg_arena *arena, tg_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tg_status status = tg_status_make_v(code, format, arguments);
    va_end(arguments);
    unwind(arena, status);
}

static char *add_block(tg_arena *arena, size_t bytes) {
    struct tg_arena_block *block = calloc(1, sizeof *block + bytes);
    if (!block) {
        unwind(arena, tg_status_out_of_memory());
    }
    block->previous = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *tg_arena_allocate(tg_arena *arena, int64_t count, size_t size) {
    size_t bytes = 0;
    if (count < 0 || __builtin_mul_overflow((size_t)count, size, &bytes) || bytes > SIZE_MAX / 2) {
        unwind(arena, tg_status_out_of_memory());
    }
    if (bytes >= BLOCK_BYTES / 4 + 1 || BLOCK_BYTES == 0) {
        return add_block(arena, bytes);
    }

    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes >= arena->left) {
        arena->next = add_block(arena, BLOCK_BYTES);
        arena->left = BLOCK_BYTES;
    }
    char *memory = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return memory;
}

void *tg_arena_copy(tg_arena *arena, const void *data, int64_t count, size_t size) {
    void *copy = tg_arena_allocate(arena, count, size);
    if (count > 0) {
        memcpy(copy, data, (size_t)count * size);
    }
    return copy;
}

char *tg_arena_format_v(tg_arena *arena, const char *format, va_list arguments) {
    char short_text[128];
    va_list first_try;
    va_copy(first_try, arguments);
    int length = vsnprintf(short_text, sizeof short_text, format, first_try);
    va_end(first_try);
    if (length < 0) {
        unwind(arena, tg_status_out_of_memory());
    }
    if (length < (int)sizeof short_text) {
        return tg_arena_copy(arena, short_text, length + 1, 1);
    }
    char *text = tg_arena_allocate(arena, (int64_t)length + 1, 1);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *tg_arena_format(tg_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = tg_arena_format_v(arena, format, arguments);
    va_end(arguments);
    return text;
}
