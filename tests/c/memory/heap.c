#include "memory/heap.h"

#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

static _Atomic int64_t held_bytes;
static _Atomic int64_t count;
static _Atomic int64_t refused_number = -1;
static const void **callers;
static int64_t caller_capacity;

int64_t heap_held_bytes(void) {
    return held_bytes;
}

void heap_begin(int64_t refused, const void **out_callers, int64_t capacity) {
    count = 0;
    refused_number = refused;
    callers = out_callers;
    caller_capacity = capacity;
}

int64_t heap_end(void) {
    refused_number = -1;
    caller_capacity = 0;
    return count;
}

static bool is_refused(const void *caller) {
    int64_t number = atomic_fetch_add(&count, 1);
    if (number < caller_capacity) {
        callers[number] = caller;
    }
    if (number == refused_number) {
        errno = ENOMEM;
    }
    return number == refused_number;
}

#define IS_REFUSED() is_refused(__builtin_return_address(0))

static void *hold(void *block) {
    held_bytes += (int64_t)malloc_usable_size(block);
    return block;
}

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*)
void *__real_malloc(size_t size);
void *__real_calloc(size_t elements, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);
char *__real_strdup(const char *text);
void __real_free(void *block);
void *__real_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset);
int __real_munmap(void *address, size_t size);

void *__wrap_malloc(size_t size) {
    return IS_REFUSED() ? NULL : hold(__real_malloc(size));
}

void *__wrap_calloc(size_t elements, size_t size) {
    return IS_REFUSED() ? NULL : hold(__real_calloc(elements, size));
}

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    return IS_REFUSED() ? NULL : hold(__real_aligned_alloc(alignment, size));
}

char *__wrap_strdup(const char *text) {
    return IS_REFUSED() ? NULL : hold(__real_strdup(text));
}

int __wrap_asprintf(char **out_text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = IS_REFUSED() ? -1 : vasprintf(out_text, format, arguments);
    va_end(arguments);
    hold(length < 0 ? NULL : *out_text);
    return length;
}

void __wrap_free(void *block) {
    held_bytes -= (int64_t)malloc_usable_size(block);
    __real_free(block);
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    void *pages =
        IS_REFUSED() ? MAP_FAILED : __real_mmap(address, size, protection, flags, file, offset);
    held_bytes += pages == MAP_FAILED ? 0 : (int64_t)size;
    return pages;
}

int __wrap_munmap(void *address, size_t size) {
    held_bytes -= (int64_t)size;
    return __real_munmap(address, size);
}

// NOLINTEND(*-reserved-identifier,cert-dcl*)
