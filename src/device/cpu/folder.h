// Folders that code may be loaded from: no one but the user or root can write them.
//
// A folder is checked once open and is then reached only through its descriptor, so nothing is
// gained by renaming it or one of its parents, and the parents need no check.
#ifndef TG_DEVICE_CPU_FOLDER_H
#define TG_DEVICE_CPU_FOLDER_H

#include <limits.h>
#include <sys/stat.h>

#include "base/status.h"
#include "device/cpu/entry.h"

// Whether no one but the user or root can write a file or folder.
bool tg_folder_trusts(const struct stat *info);

// The caller closes the descriptor.
TG_MUST_USE tg_status tg_folder_open_existing(const char *path, int *out_folder);

// Makes the folder and its parents if they are missing. The caller closes the descriptor.
TG_MUST_USE tg_status tg_folder_open(const char *path, int *out_folder);

// Whether its disk can take what a compiler writes.
bool tg_folder_has_room(const char *path);

// False on a mount with noexec.
bool tg_folder_may_hold_code(const char *path);

// Calls `visit` with each name in the folder.
void tg_folder_list(int folder, void (*visit)(void *context, const char *name), void *context);

// Loads a shared object for good. In one process, one name must always stand for the same code.
TG_MUST_USE tg_status tg_folder_load(int folder, const char *name, tg_cpu_entry *out_entry);

typedef struct tg_temporary_folder {
    int descriptor;
    char path[PATH_MAX];
} tg_temporary_folder;

// The first call also removes those that killed processes have left in `parent`.
TG_MUST_USE tg_status tg_folder_create_temporary(const char *parent,
                                                 tg_temporary_folder *out_folder);

// Removes it with all that it holds.
void tg_folder_remove_temporary(tg_temporary_folder *folder);

#endif
