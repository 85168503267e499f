#include "device/drivers.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/settings.h"
#include "device/cpu/driver.h"
#include "device/cpu/folder.h"
#include "device/cuda/driver.h"
#include "device/opencl/driver.h"

// `get` must load no library: that is for `count_devices`.
static const struct {
    const tg_driver *(*get)(void);
    bool is_native; // Otherwise it serves many vendors, and yields to the drivers on the path.
} built_in[] = {
    {tg_cpu_driver, true},
    {tg_cuda_driver, true},
    {tg_musa_driver, true},
    {tg_opencl_driver, false},
};

static const tg_driver_host host = {TG_DRIVER_VERSION, tg_status_make, tg_status_free};

const tg_driver *tg_drivers_find(const tg_drivers *drivers, const char *name) {
    for (int i = 0; i < drivers->count; i++) {
        if (strcmp(drivers->items[i]->name, name) == 0) {
            return drivers->items[i];
        }
    }
    return NULL;
}

// Tables.

static bool is_good_name(const char *name) {
    tg_device_name parsed;
    return name && tg_settings_parse_device(name, &parsed) && strcmp(parsed.driver, name) == 0 &&
           strcmp(name, "gpu") != 0 && strcmp(name, "none") != 0;
}

static const char *find_missing_function(const tg_driver *driver) {
    bool pins = driver->allocate_pinned || driver->release_pinned;
    bool has_events = driver->create_event || driver->destroy_event || driver->record ||
                      driver->follow || driver->query_event || driver->wait_event;
#define ROW(function, is_needed)                                                                   \
    {                                                                                              \
        #function, (is_needed) && !driver->function                                                \
    }

    const struct {
        const char *name;
        bool is_missing;
    } functions[] = {
        ROW(count_devices, true),
        ROW(describe, true),
        ROW(open, true),
        ROW(allocate, true),
        ROW(release, true),
        ROW(allocate_pinned, pins),
        ROW(release_pinned, pins),
        ROW(create_stream, true),
        ROW(destroy_stream, true),
        ROW(wait_stream, true),
        ROW(copy, true),
        ROW(fill, true),
        ROW(create_event, has_events),
        ROW(destroy_event, has_events),
        ROW(record, has_events),
        ROW(follow, has_events),
        ROW(query_event, has_events),
        ROW(wait_event, has_events),
        ROW(compile, true),
        ROW(load, true),
        ROW(launch, true),
    };

#undef ROW
    for (int i = 0; i < TG_COUNT_OF(functions); i++) {
        if (functions[i].is_missing) {
            return functions[i].name;
        }
    }
    return NULL;
}

static tg_status check_table(const tg_driver *driver) {
    if (!driver) {
        return tg_status_make(TG_UNAVAILABLE, "its tg_driver_get gave no driver");
    }
    if (driver->version < 1 || driver->version > TG_DRIVER_VERSION) {
        return tg_status_make(TG_UNAVAILABLE,
                              "it has version %d of the driver interface, and this Tegula knows "
                              "versions up to %d",
                              driver->version, TG_DRIVER_VERSION);
    }
    if (!is_good_name(driver->name)) {
        return tg_status_make(TG_UNAVAILABLE,
                              "its name must be up to %d lower-case letters, digits and "
                              "underscores, with no digit first, and neither gpu nor none",
                              TG_MAX_DRIVER_NAME);
    }
    const char *missing = find_missing_function(driver);
    return missing ? tg_status_make(TG_UNAVAILABLE, "its table lacks `%s`", missing) : NULL;
}

static tg_status add_driver(tg_drivers *drivers, const tg_driver *driver) {
    TG_TRY(check_table(driver));
    const tg_driver *namesake = tg_drivers_find(drivers, driver->name);
    // The path may lead to one library twice.
    if (namesake == driver) {
        return NULL;
    }
    if (namesake || tg_drivers_find(tg_drivers_built_in(), driver->name)) {
        return tg_status_make(TG_UNAVAILABLE, "another driver is named %s", driver->name);
    }
    if (drivers->count + TG_COUNT_OF(built_in) >= TG_MAX_DRIVERS) {
        return tg_status_make(TG_UNAVAILABLE, "there are too many drivers");
    }
    drivers->items[drivers->count++] = driver;
    return NULL;
}

// Libraries.

// `out_library` is set once the loader knows the library by the number of the folder.
static tg_status open_trusted_library(int folder, const char *name, void **out_library) {
    struct stat info;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(info.st_mode)) {
        return tg_status_make(TG_UNAVAILABLE, "it is not a plain file");
    }
    if (!tg_folder_trusts(&info)) {
        return tg_status_make(TG_UNAVAILABLE, "other users can write to it");
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", folder, name);
    *out_library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return *out_library ? NULL : tg_status_make(TG_UNAVAILABLE, "%s", dlerror());
}

// What counts is the file that any links lead to, and the folder that holds it.
static tg_status load_library(tg_drivers *drivers, const char *path) {
    char real[PATH_MAX];
    if (!realpath(path, real)) {
        return tg_status_make(TG_UNAVAILABLE, "%s", strerror(errno));
    }
    char *slash = strrchr(real, '/');
    *slash = '\0';
    int folder = -1;
    TG_TRY(tg_folder_open_existing(slash == real ? "/" : real, &folder));
    void *library = NULL;
    tg_status status = open_trusted_library(folder, slash + 1, &library);
    if (status) {
        close(folder);
        return status;
    }
    // The folder stays open: its number is part of the library's name, and of its $ORIGIN.
    __typeof__(tg_driver_get) *get = (__typeof__(get))dlsym(library, "tg_driver_get");
    return get ? add_driver(drivers, get(&host))
               : tg_status_make(TG_UNAVAILABLE, "it does not export tg_driver_get");
}

static void note_failure(tg_drivers *drivers, const char *path, tg_status status) {
    status = tg_status_annotate(status, "cannot load %s from TEGULA_DRIVER_PATH", path);
    if (status && drivers->failure) {
        tg_log_write(TG_LOG_INFO, "%s", tg_status_message(status));
    }
    drivers->failure = tg_status_first(drivers->failure, status);
}

static int is_library(const struct dirent *entry) {
    const char *suffix = strrchr(entry->d_name, '.');
    return suffix && strcmp(suffix, ".so") == 0;
}

static tg_status load_folder(tg_drivers *drivers, const char *path) {
    int folder = -1;
    TG_TRY(tg_folder_open_existing(path, &folder));
    close(folder);
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_library, alphasort);
    if (count < 0) {
        return tg_status_make(TG_UNAVAILABLE, "%s", strerror(errno));
    }
    for (int i = 0; i < count; i++) {
        char file[PATH_MAX + sizeof entries[i]->d_name];
        snprintf(file, sizeof file, "%s/%s", path, entries[i]->d_name);
        note_failure(drivers, file, load_library(drivers, file));
        free(entries[i]);
    }
    free(entries);
    return NULL;
}

static void load_path(tg_drivers *drivers) {
    const tg_settings *settings = NULL;
    // Whoever asks for a device reports a bad variable.
    tg_status_free(tg_settings_get(&settings));
    for (const char *rest = settings->driver_path; rest && *rest; rest += strspn(rest, ":")) {
        char path[PATH_MAX];
        int length = (int)strcspn(rest, ":");
        snprintf(path, sizeof path, "%.*s", length, rest);
        rest += length;
        struct stat info;
        if (length > 0) {
            bool is_folder = stat(path, &info) == 0 && S_ISDIR(info.st_mode);
            note_failure(drivers, path,
                         is_folder ? load_folder(drivers, path) : load_library(drivers, path));
        }
    }
}

// Lists.

static void add_built_in(tg_drivers *drivers, bool is_native) {
    for (int i = 0; i < TG_COUNT_OF(built_in); i++) {
        if (built_in[i].is_native == is_native) {
            drivers->items[drivers->count++] = built_in[i].get();
        }
    }
}

const tg_drivers *tg_drivers_built_in(void) {
    static tg_lock lock;
    static tg_drivers drivers;
    tg_lock_acquire(&lock);
    if (drivers.count == 0) {
        add_built_in(&drivers, true);
        add_built_in(&drivers, false);
    }
    tg_lock_release(&lock);
    return &drivers;
}

const tg_drivers *tg_drivers_all(void) {
    static tg_lock lock;
    static tg_drivers drivers;
    tg_lock_acquire(&lock);
    if (drivers.count == 0) {
        add_built_in(&drivers, true);
        load_path(&drivers);
        add_built_in(&drivers, false);
    }
    tg_lock_release(&lock);
    return &drivers;
}
