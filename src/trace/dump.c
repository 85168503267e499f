#include "trace/dump.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/settings.h"

enum {
    MAX_NAME = 60
};

static const char *_Atomic chosen; // "" for none, or NULL while the variable decides.
static atomic_int count_so_far;

static const char *find_folder(void) {
    const tg_settings *settings = NULL;
    tg_status_free(tg_settings_get(&settings));
    const char *folder = chosen;
    folder = folder ? folder : settings->dump_dir;
    return folder && folder[0] ? folder : NULL;
}

static int open_folder(const char *path) {
    char parent[PATH_MAX];
    for (const char *end = path; *end && end - path < PATH_MAX;) {
        end = strchrnul(end + 1, '/');
        snprintf(parent, sizeof parent, "%.*s", (int)(end - path), path);
        mkdir(parent, 0700);
    }
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

// An earlier path is not freed: another thread may be reading it.
tg_status tg_dump_set_folder(const char *path) {
    if (!path) {
        chosen = "";
        return NULL;
    }
    int folder = open_folder(path);
    if (folder < 0) {
        return tg_status_make(TG_UNAVAILABLE, "cannot dump to %s: %s", path, strerror(errno));
    }
    close(folder);
    char *whole = realpath(path, NULL);
    if (!whole) {
        return tg_status_out_of_memory();
    }
    chosen = whole;
    return NULL;
}

bool tg_dump_is_on(void) {
    return find_folder() != NULL;
}

int tg_dump_next(void) {
    return ++count_so_far;
}

void tg_dump_write(int number, const char *name, const char *ending, const void *bytes,
                   int64_t count) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    static atomic_bool has_warned;
    const char *path = find_folder();
    if (!path) {
        return;
    }
    char safe[MAX_NAME + 1];
    snprintf(safe, sizeof safe, "%s", name);
    for (char *c = safe; *c; c++) {
        *c = strchr(plain, *c) ? *c : '_';
    }
    char file[NAME_MAX];
    snprintf(file, sizeof file, "%d-%05d-%s.%s", getpid(), number, safe, ending);
    int folder = open_folder(path);
    if (folder >= 0) {
        unlinkat(folder, file, 0); // Of an earlier process with this id.
    }
    if (folder < 0 || !tg_file_create(folder, file, bytes, count)) {
        tg_log_warn_once(&has_warned, "cannot dump to %s: %s", path, strerror(errno));
    }
    if (folder >= 0) {
        close(folder);
    }
}
