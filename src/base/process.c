#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"

static size_t count_strings(const char *const *strings) {
    size_t count = 0;
    while (strings && strings[count]) {
        count++;
    }
    return count;
}

static bool is_changed(const char *variable, const char *const *changes) {
    while (*changes && strncmp(variable, *changes, strcspn(*changes, "=") + 1) != 0) {
        changes++;
    }
    return *changes;
}

const char **tg_process_change_environment(const char *const *changes) {
    const char *const *own = (const char *const *)environ;
    size_t own_count = count_strings(own);
    size_t count = count_strings(changes);
    const char **all = (const char **)calloc(count + own_count + 1, sizeof *all);
    if (!all) {
        return NULL;
    }
    memcpy((void *)all, (const void *)changes, count * sizeof *all);
    for (size_t i = 0; i < own_count && own[i]; i++) {
        if (!is_changed(own[i], changes)) {
            all[count++] = own[i];
        }
    }
    return all;
}

// The process leads a group of its own, so that its children can be killed with it, and has none
// of the host's signal settings.
int tg_process_start(const tg_command *command, tg_process *out_process) {
    out_process->deadline = tg_clock_now() + command->time_limit;
    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);

    int error = ENOMEM;
    if (posix_spawn_file_actions_adddup2(&actions, command->output, STDOUT_FILENO) == 0 &&
        posix_spawn_file_actions_adddup2(&actions, command->errors, STDERR_FILENO) == 0 &&
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0) {
        error = posix_spawnp(&out_process->id, command->arguments[0], &actions, &attributes,
                             (char *const *)command->arguments,
                             command->environment ? (char *const *)command->environment : environ);
    }
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

tg_process_state tg_process_poll(const tg_process *process) {
    int outcome = 0;
    if (waitpid(process->id, &outcome, WNOHANG) != 0) {
        return outcome == 0 ? TG_PROCESS_ENDED : TG_PROCESS_FAILED;
    }
    if (tg_clock_now() < process->deadline) {
        return TG_PROCESS_RUNNING;
    }
    kill(-process->id, SIGKILL);
    // One that is stuck in a broken driver may never die.
    int64_t patience = tg_clock_now() + TG_SECOND;
    while (waitpid(process->id, NULL, WNOHANG) == 0 && tg_clock_now() < patience) {
        tg_clock_sleep(TG_PROCESS_POLL_INTERVAL);
    }
    return TG_PROCESS_TIMED_OUT;
}

tg_process_state tg_process_wait(const tg_process *process) {
    tg_process_state state = TG_PROCESS_RUNNING;
    while (state == TG_PROCESS_RUNNING) {
        tg_clock_sleep(TG_PROCESS_POLL_INTERVAL);
        state = tg_process_poll(process);
    }
    return state;
}

tg_quotation tg_process_quote(int folder, const char *log_name) {
    tg_quotation said;
    int64_t length = tg_file_read_start(folder, log_name, said.text, sizeof said.text - 1);
    length -= length > 0 && said.text[length - 1] == '\n';
    said.text[length] = '\0';
    return length > 0 ? said : (tg_quotation){"with no message"};
}
