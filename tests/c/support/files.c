// Writes and counts files for tests.
#include "support/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/list.h"
#include "device/cpu/folder.h"
#include "test.h"

const char *test_path(tg_arena *arena, const char *path) {
    return tg_arena_format(arena, "%s/%s", test_folder(), path);
}

const char *test_write_file(tg_arena *arena, const char *path, const char *text) {
    path = test_path(arena, path);
    int parent = -1;
    int length = (int)(strrchr(path, '/') - path);
    CHECK_OK(tg_folder_open(tg_arena_format(arena, "%.*s", length, path), &parent));
    close(parent);
    unlink(path);
    CHECK(tg_file_create(AT_FDCWD, path, text, (int64_t)strlen(text)));
    CHECK(chmod(path, 0755) == 0);
    return path;
}

static void count_file(void *count, const char *name) {
    *(int *)count += strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

int test_count_files(tg_arena *arena, const char *path) {
    int folder = open(test_path(arena, path), O_RDONLY | O_DIRECTORY);
    CHECK(folder >= 0);
    int count = 0;
    tg_folder_list(folder, count_file, &count);
    close(folder);
    return count;
}

const char *test_read_file(tg_arena *arena, const char *path) {
    FILE *file = fopen(path, "rb");
    CHECK_THAT(file, "cannot open %s", path);
    tg_text text = {0};
    char chunk[4096];
    for (size_t size = sizeof chunk; size == sizeof chunk;) {
        size = fread(chunk, 1, sizeof chunk, file);
        tg_text_append(arena, &text, chunk, (int64_t)size);
    }
    fclose(file);
    return tg_text_string(&text);
}
