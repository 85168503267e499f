// Opens, checks and removes folders of code, and loads from them.
#include "device/cpu/folder.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#define TEMPORARY_PREFIX "tegula-compiling-"

enum {
    ENOUGH_ROOM_BYTES = 8 << 20,
    MAX_DEPTH = 4,
    // A temporary folder that is younger may be about to be locked.
    GRACE_SECONDS = 60,
};

bool tg_folder_trusts(const struct stat *info) {
    bool has_trusted_owner = info->st_uid == geteuid() || info->st_uid == 0;
    return has_trusted_owner && !(info->st_mode & (S_IWGRP | S_IWOTH));
}

// A failure shows when the folder is opened.
static void make_folders(const char *path) {
    char prefix[PATH_MAX];
    for (size_t end = 1; end <= strlen(path) && end < sizeof prefix; end++) {
        if (path[end] == '/' || path[end] == '\0') {
            snprintf(prefix, sizeof prefix, "%.*s", (int)end, path);
            mkdir(prefix, 0700);
        }
    }
}

tg_status tg_folder_open_existing(const char *path, int *out_folder) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        return tg_status_make(TG_UNAVAILABLE, "cannot open %s: %s", path, strerror(errno));
    }
    struct stat info = {0};
    if (fstat(folder, &info) != 0 || !tg_folder_trusts(&info)) {
        close(folder);
        return tg_status_make(TG_UNAVAILABLE, "%s %s",
                              info.st_mode & (S_IWGRP | S_IWOTH) ? "other users can write to"
                                                                 : "another user owns",
                              path);
    }
    *out_folder = folder;
    return NULL;
}

tg_status tg_folder_open(const char *path, int *out_folder) {
    if (access(path, F_OK) != 0) {
        make_folders(path);
    }
    return tg_folder_open_existing(path, out_folder);
}

// Some file systems report no size.
bool tg_folder_has_room(const char *path) {
    struct statvfs disk;
    return statvfs(path, &disk) != 0 || disk.f_blocks == 0 ||
           (geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize >= ENOUGH_ROOM_BYTES;
}

bool tg_folder_may_hold_code(const char *path) {
    struct statvfs disk;
    return statvfs(path, &disk) != 0 || !(disk.f_flag & ST_NOEXEC);
}

void tg_folder_list(int folder, void (*visit)(void *context, const char *name), void *context) {
    int reopened = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (reopened < 0) {
        return;
    }
    DIR *listing = fdopendir(reopened);
    if (!listing) {
        close(reopened);
        return;
    }
    for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        visit(context, entry->d_name);
    }
    closedir(listing);
}

tg_status tg_folder_load(int folder, const char *name, tg_cpu_entry *out_entry) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", folder, name);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        return tg_status_make(TG_UNAVAILABLE, "%s", dlerror());
    }
    *out_entry = (tg_cpu_entry)dlsym(library, TG_CPU_ENTRY_NAME);
    if (!*out_entry) {
        dlclose(library);
        return tg_status_make(TG_UNAVAILABLE, "%s holds no kernel", name);
    }
    return NULL;
}

static int open_inner(int folder, const char *name) {
    return openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

typedef struct removal {
    int folder;
    int depth;
} removal;

static void remove_entry(void *context, const char *name) {
    const removal *from = context;
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || unlinkat(from->folder, name, 0) == 0) {
        return;
    }
    int inner = from->depth < MAX_DEPTH ? open_inner(from->folder, name) : -1;
    if (inner >= 0) {
        tg_folder_list(inner, remove_entry, &(removal){inner, from->depth + 1});
        close(inner);
        unlinkat(from->folder, name, AT_REMOVEDIR);
    }
}

// A temporary folder is locked for as long as its maker lives.
static void remove_if_abandoned(void *parent, const char *name) {
    bool is_temporary = strncmp(name, TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)) == 0;
    int folder = is_temporary ? open_inner(((removal *)parent)->folder, name) : -1;
    if (folder < 0) {
        return;
    }
    struct stat info;
    if (fstat(folder, &info) == 0 && info.st_uid == geteuid() &&
        info.st_mtime < time(NULL) - GRACE_SECONDS && flock(folder, LOCK_EX | LOCK_NB) == 0) {
        tg_folder_list(folder, remove_entry, &(removal){folder, 1});
        unlinkat(((removal *)parent)->folder, name, AT_REMOVEDIR);
    }
    close(folder);
}

static void sweep_once(const char *parent) {
    static atomic_flag has_swept = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&has_swept)) {
        return;
    }
    int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        tg_folder_list(folder, remove_if_abandoned, &(removal){folder, 0});
        close(folder);
    }
}

tg_status tg_folder_create_temporary(const char *parent, tg_temporary_folder *out_folder) {
    // A name that was cut short no longer ends in the pattern, and `mkdtemp` refuses it.
    snprintf(out_folder->path, sizeof out_folder->path, "%s/" TEMPORARY_PREFIX "XXXXXX", parent);
    if (!mkdtemp(out_folder->path)) {
        return tg_status_make(TG_UNAVAILABLE, "cannot make a folder in %s: %s", parent,
                              strerror(errno));
    }
    tg_status status = tg_folder_open_existing(out_folder->path, &out_folder->descriptor);
    if (status) {
        rmdir(out_folder->path);
        return status;
    }
    // Where there are no locks, no one can take one to sweep it either.
    flock(out_folder->descriptor, LOCK_EX | LOCK_NB);
    sweep_once(parent);
    return NULL;
}

void tg_folder_remove_temporary(tg_temporary_folder *folder) {
    tg_folder_list(folder->descriptor, remove_entry, &(removal){folder->descriptor, 1});
    close(folder->descriptor);
    rmdir(folder->path);
}
