// Files in the test's own folder. Paths are relative to it, and made inside an arena run.
#ifndef TG_TESTS_SUPPORT_FILES_H
#define TG_TESTS_SUPPORT_FILES_H

#include "base/arena.h"

const char *test_path(tg_arena *arena, const char *path);

// Makes the folders above the file too, and gives its whole path. The file may be run.
const char *test_write_file(tg_arena *arena, const char *path, const char *text);

// By its whole path.
const char *test_read_file(tg_arena *arena, const char *path);

// Of a folder, without "." and "..".
int test_count_files(tg_arena *arena, const char *path);

#endif
