// Whole reads and writes. `folder` is an open folder that `name` is relative to, or AT_FDCWD.
#ifndef TG_BASE_FILE_H
#define TG_BASE_FILE_H

#include <stdbool.h>
#include <stdint.h>

// Read until the buffer is full or the file ends, and give the count. A file that cannot be read
// counts as ended.
int64_t tg_file_read(int file, void *out_bytes, int64_t capacity);
int64_t tg_file_read_start(int folder, const char *name, void *out_bytes, int64_t capacity);

// Gives how many were written. If that is not all, `errno` says why.
int64_t tg_file_write(int file, const void *bytes, int64_t count);

// Makes a file that did not exist, and that only its owner can write. On failure none is left,
// and `errno` says why.
bool tg_file_create(int folder, const char *name, const void *bytes, int64_t count);

#endif
