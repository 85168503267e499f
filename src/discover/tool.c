#include "discover/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/integer.h"
#include "base/process.h"

enum {
    MAX_OUTPUT_BYTES = 1 << 20,
    MAX_COMPLAINT_BYTES = 200,
};

static const char *find_tool(tg_arena *arena, const tg_probe *probe, const char *folder,
                             const char *name) {
    const char *path = secure_getenv("PATH");
    char *rest = tg_arena_format(arena, "%s:/usr/bin:%s", path ? path : "", folder ? folder : "");
    while (rest) {
        const char *each = strsep(&rest, ":");
        bool is_inside = strncmp(each, probe->root, strlen(probe->root)) == 0;
        const char *tool =
            tg_arena_format(arena, "%s%s/%s", is_inside ? "" : probe->root, each, name);
        if (each[0] == '/' && access(tool, X_OK) == 0) {
            return tool;
        }
    }
    return NULL;
}

// A file in memory that cannot grow, however much a tool prints.
static int open_sink(void) {
    int file = memfd_create("tegula-tool", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file >= 0 && (ftruncate(file, MAX_OUTPUT_BYTES) || fcntl(file, F_ADD_SEALS, F_SEAL_GROW))) {
        close(file);
        return -1;
    }
    return file;
}

// What was never written reads as zeros, which end the text.
static void drain(int sink, char *out_text, size_t capacity) {
    if (sink >= 0) {
        out_text[0] = pread(sink, out_text, capacity, 0) > 0 ? out_text[0] : '\0';
        close(sink);
    }
}

tg_tool_answer tg_tool_run(tg_arena *arena, const tg_probe *probe, const char *folder,
                           const char *const *command) {
    TG_LIST(const char *) arguments = {0};
    TG_PUSH(arena, &arguments, find_tool(arena, probe, folder, command[0]));
    if (!arguments.items[0]) {
        return (tg_tool_answer){.failure = "is not installed"};
    }
    while (*command++) {
        TG_PUSH(arena, &arguments, *command);
    }
    char *output = TG_NEW(arena, char, MAX_OUTPUT_BYTES + 1);
    char complaint[MAX_COMPLAINT_BYTES + 1] = "";
    const char **environment = tg_process_change_environment(
        (const char *[]){"LC_ALL=C", "AWS_EC2_METADATA_DISABLED=true", NULL});
    if (!environment) {
        tg_arena_check(arena, tg_status_out_of_memory());
    }
    tg_command wanted = {arguments.items, environment, .time_limit = probe->tool_time_limit};

    wanted.output = open_sink();
    wanted.errors = open_sink();
    tg_process process;
    int error =
        wanted.output < 0 || wanted.errors < 0 ? EMFILE : tg_process_start(&wanted, &process);
    free((void *)environment);
    tg_process_state state = error ? TG_PROCESS_FAILED : tg_process_wait(&process);
    drain(wanted.output, output, MAX_OUTPUT_BYTES);
    drain(wanted.errors, complaint, MAX_COMPLAINT_BYTES);

    const char *said = error          ? strerror(error)
                       : complaint[0] ? complaint
                       : output[0]    ? output
                                      : "it gave no message";
    switch (state) {
    case TG_PROCESS_ENDED:
        return (tg_tool_answer){.output = output};
    case TG_PROCESS_TIMED_OUT:
        return (tg_tool_answer){.failure =
                                    tg_arena_format(arena, "did not answer within %g s",
                                                    (double)probe->tool_time_limit / TG_SECOND)};
    default:
        return (tg_tool_answer){.failure = tg_arena_format(
                                    arena, "failed: %.*s",
                                    (int)tg_min((int64_t)strcspn(said, "\n"), MAX_COMPLAINT_BYTES),
                                    said)};
    }
}
