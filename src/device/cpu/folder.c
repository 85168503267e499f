// Opens, checks and removes folders of code, and loads from them.
#include "device/cpu/folder.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
    struct stat info;
    if (fstat(folder, &info) != 0 || !tg_folder_trusts(&info)) {
        close(folder);
        return tg_status_make(TG_UNAVAILABLE, "other users can write to %s", path);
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

tg_status tg_folder_create_temporary(const char *parent, tg_temporary_folder *out_folder) {
    // A name that was cut short no longer ends in the pattern, and `mkdtemp` refuses it.
    snprintf(out_folder->path, sizeof out_folder->path, "%s/tegula-XXXXXX", parent);
    if (!mkdtemp(out_folder->path)) {
        return tg_status_make(TG_UNAVAILABLE, "cannot make a folder in %s: %s", parent,
                              strerror(errno));
    }
    tg_status status = tg_folder_open_existing(out_folder->path, &out_folder->descriptor);
    if (status) {
        rmdir(out_folder->path);
    }
    return status;
}

static void remove_file(void *folder, const char *name) {
    unlinkat(((tg_temporary_folder *)folder)->descriptor, name, 0);
}

void tg_folder_remove_temporary(tg_temporary_folder *folder) {
    tg_folder_list(folder->descriptor, remove_file, folder);
    close(folder->descriptor);
    rmdir(folder->path);
}
