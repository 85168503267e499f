// Finds the process's groups under each mounted hierarchy, and reads their limits.
#include "discover/cgroup.h"

#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

typedef struct search {
    tg_arena *arena;
    const tg_probe *probe;
    const char *memberships; // The text of /proc/self/cgroup.
    tg_cgroup_limits limits;
} search;

// Gives 0 for "max", and for a file that is absent.
static int64_t read_number(search *state, const char *folder, const char *name, int position) {
    char *text = tg_probe_read(state->arena, state->probe, "%s/%s", folder, name);
    int64_t number = 0;
    for (int i = 0; i <= position; i++) {
        number = strtoll(text, &text, 10);
    }
    return number;
}

static void limit_cpus(search *state, int64_t quota, int64_t period) {
    if (quota > 0 && period > 0) {
        state->limits.cpus = tg_min(state->limits.cpus, tg_ceil_div(quota, period));
    }
}

static void limit_memory(search *state, int64_t bytes) {
    if (bytes > 0) {
        state->limits.memory_bytes = tg_min(state->limits.memory_bytes, bytes);
    }
}

// A group has only the files of its own version and controllers.
static void read_group(search *state, const char *folder) {
    limit_cpus(state, read_number(state, folder, "cpu.max", 0),
               read_number(state, folder, "cpu.max", 1));
    limit_cpus(state, read_number(state, folder, "cpu.cfs_quota_us", 0),
               read_number(state, folder, "cpu.cfs_period_us", 0));
    limit_memory(state, read_number(state, folder, "memory.max", 0));
    limit_memory(state, read_number(state, folder, "memory.limit_in_bytes", 0));
}

static bool list_holds(search *state, const char *list, const char *item) {
    return strstr(tg_arena_format(state->arena, ",%s,", list),
                  tg_arena_format(state->arena, ",%s,", item));
}

// Lines are "id:controllers:path". Version 2 names no controller, so "" finds its line.
static const char *find_group(search *state, const char *controller) {
    char *rest = tg_arena_format(state->arena, "%s", state->memberships);
    while (rest) {
        char *line = strsep(&rest, "\n");
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && list_holds(state, controllers, controller)) {
            return line;
        }
    }
    return "";
}

// A container's mount shows only the part of the hierarchy below `root`.
static void read_hierarchy(search *state, const char *controller, const char *root,
                           const char *mount_point) {
    const char *group = find_group(state, controller);
    size_t hidden = strcmp(root, "/") == 0 ? 0 : strlen(root);
    group = strncmp(group, root, hidden) == 0 ? group + hidden : "";

    char *folder = tg_arena_format(state->arena, "%s%s", mount_point, group);
    char *below_mount = folder + strlen(mount_point);
    read_group(state, folder);
    for (char *slash = strrchr(below_mount, '/'); slash; slash = strrchr(below_mount, '/')) {
        *slash = '\0';
        read_group(state, folder);
    }
}

// A line is "id parent device root mount-point ... - type source options".
static void read_mount(search *state, char *line) {
    char *tail = strstr(line, " - cgroup");
    if (!tail) {
        return;
    }
    const char *options = strrchr(tail, ' ') + 1;
    bool is_version_2 = tail[strlen(" - cgroup")] == '2';
    for (int skipped = 0; skipped < 3; skipped++) {
        strsep(&line, " ");
    }
    const char *root = strsep(&line, " ");
    const char *mount_point = strsep(&line, " ");
    if (!mount_point) {
        return;
    }
    if (is_version_2) {
        read_hierarchy(state, "", root, mount_point);
    } else if (list_holds(state, options, "cpu")) {
        read_hierarchy(state, "cpu", root, mount_point);
    } else if (list_holds(state, options, "memory")) {
        read_hierarchy(state, "memory", root, mount_point);
    }
}

tg_cgroup_limits tg_cgroup_read_limits(tg_arena *arena, const tg_probe *probe) {
    search state = {
        .arena = arena,
        .probe = probe,
        .memberships = tg_probe_read(arena, probe, "/proc/self/cgroup"),
        .limits = {INT64_MAX, INT64_MAX},
    };
    char *mounts = tg_probe_read(arena, probe, "/proc/self/mountinfo");
    while (mounts) {
        read_mount(&state, strsep(&mounts, "\n"));
    }
    return state.limits;
}
