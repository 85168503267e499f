// PyTorch's attention, in the process of attention.py, which says how the two talk.
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "contestant.h"
#include "device/cuda/driver.h"

typedef struct state {
    pid_t process;
    int channel;
} state;

static bool applies(const stage *s) {
    return s->problem->operation == &attention &&
           (s->device->driver == tg_cuda_driver() || tg_device_is_host(s->device));
}

static void tell(const stage *s, const state *own, const void *data, int64_t bytes) {
    if (send(own->channel, data, (size_t)bytes, MSG_NOSIGNAL) != bytes) {
        tg_arena_fail(s->arena, TG_INTERNAL, "PyTorch's process has ended");
    }
}

static void hear(const stage *s, const state *own, void *out_data, int64_t bytes) {
    if (tg_file_read(own->channel, out_data, bytes) != bytes) {
        tg_arena_fail(s->arena, TG_INTERNAL, "PyTorch's process has ended");
    }
}

static void end(void *context) {
    const state *own = context;
    close(own->channel);
    if (own->process > 0) {
        waitpid(own->process, NULL, 0);
    }
}

static void spawn(const char *const *arguments, state *own) {
    int ends[2] = {-1, -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
        posix_spawnp(&own->process, arguments[0], &actions, NULL, (char *const *)arguments,
                     environ);
        posix_spawn_file_actions_destroy(&actions);
        close(ends[1]);
    }
    own->channel = ends[0];
}

static void *start(const stage *s) {
    const problem *p = s->problem;
    const char *script = BENCH_SOURCE_DIR "/attention.py";
    const char *device = tg_device_is_host(s->device) ? "cpu" : s->device->id;
    const char *arguments[] = {"python3", script, device, tg_dtype_name(p->dtype), NULL};
    state *own = TG_NEW(s->arena, state, 1);
    spawn(arguments, own);
    if (tg_file_read(own->channel, &(char){0}, 1) != 1) {
        end(own);
        tg_arena_fail(s->arena, TG_NOT_FOUND, "python3 has no torch that sees the device");
    }
    tell(s, own, p->sizes, 3 * sizeof *p->sizes);
    for (int i = 0; i < p->input_count; i++) {
        tell(s, own, p->inputs[i].data, problem_bytes(p, &p->inputs[i]));
    }
    return own;
}

static void run(const stage *s, void *own, int64_t count) {
    tell(s, own, &count, sizeof count);
    hear(s, own, &(char){0}, 1);
}

static void read_output(const stage *s, void *own) {
    tell(s, own, &(int64_t){0}, sizeof(int64_t));
    hear(s, own, s->problem->output.data, problem_bytes(s->problem, &s->problem->output));
}

const contestant pytorch = {"PyTorch", applies, start, run, read_output, end};
