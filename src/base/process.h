// Runs a compiler or a tool, with no shell and within a time limit.
//
// The host may ignore SIGCHLD or reap every child itself, and then an exit status never arrives.
// So processes are polled, and a caller judges one that seems to have succeeded by what it leaves.
#ifndef TG_BASE_PROCESS_H
#define TG_BASE_PROCESS_H

#include <sys/types.h>

#include "base/clock.h"

enum {
    TG_PROCESS_POLL_INTERVAL = TG_MILLISECOND
};

typedef struct tg_process {
    pid_t id;
    int64_t deadline;
} tg_process;

typedef enum tg_process_state {
    TG_PROCESS_RUNNING,
    TG_PROCESS_ENDED, // With no sign of failure.
    TG_PROCESS_FAILED,
    TG_PROCESS_TIMED_OUT, // It has been killed, with its children.
} tg_process_state;

typedef struct tg_command {
    const char *const *arguments;   // Start with a name or path, and end with NULL.
    const char *const *environment; // Ends with NULL too, or is NULL for this process's own.
    int output;                     // These two are open files.
    int errors;
    int64_t time_limit;
} tg_command;

// This process's environment, with `changes` like "NAME=value" in force. Both lists end with NULL.
// Gives a heap block that points into them, or NULL.
const char **tg_process_change_environment(const char *const *changes);

// Gives 0 or an error number.
int tg_process_start(const tg_command *command, tg_process *out_process);

// Call these only until the process is no longer running.
tg_process_state tg_process_poll(const tg_process *process);
tg_process_state tg_process_wait(const tg_process *process);

// The start of a log, for a message.
typedef struct tg_quotation {
    char text[1501];
} tg_quotation;

tg_quotation tg_process_quote(int folder, const char *log_name);

#endif
