#include "contest.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const contestant *const peers[] = {&clblast, &cublas, &pytorch};

static const double turn_seconds = 0.1;

typedef struct entry {
    const contestant *contestant;
    void *state; // Once it has started.
    double error;
    int64_t calls; // In a turn.
    // Of one call, in each round.
    double seconds[MAX_ROUNDS];
    double busy_seconds[MAX_ROUNDS];
} entry;

typedef struct contest {
    const contest_options *options;
    stage stage;
    entry own;
    entry peer;
    tg_status absence; // Of the peer.
} contest;

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void take_turn(const stage *s, entry *e, int round) {
    double busy_start = now(CLOCK_PROCESS_CPUTIME_ID);
    double start = now(CLOCK_MONOTONIC);
    e->contestant->run(s, e->state, e->calls);
    e->seconds[round] = (now(CLOCK_MONOTONIC) - start) / (double)e->calls;
    e->busy_seconds[round] = (now(CLOCK_PROCESS_CPUTIME_ID) - busy_start) / (double)e->calls;
}

// The output starts as NaN, so that an element which is not written shows.
static void check(const stage *s, entry *e) {
    problem *p = s->problem;
    int64_t bytes = problem_bytes(p, &p->output);
    tg_arena_check(s->arena, tg_stream_fill(s->stream, s->output, 0xff, bytes));
    tg_arena_check(s->arena, tg_stream_wait(s->stream));
    e->contestant->run(s, e->state, 1);
    if (e->contestant->read) {
        e->contestant->read(s, e->state);
    } else {
        tg_arena_check(s->arena, tg_stream_download(s->stream, p->output.data, s->output, bytes));
    }
    e->error = problem_check(s->arena, p, e->contestant->name);
}

// This warms the device up too.
static void warm_up(const contest *c, entry *e) {
    check(&c->stage, e);
    for (e->calls = 1; !c->options->is_tiny; e->calls *= 2) {
        take_turn(&c->stage, e, 0);
        if (e->seconds[0] * (double)e->calls >= turn_seconds) {
            break;
        }
    }
}

static void set_stage(stage *s, bool is_tiny) {
    problem *p = s->problem;
    bool is_gpu = s->device->description.features & TG_FEATURE_DISCRETE;
    problem_set_shapes(p, is_tiny ? SCALE_TINY : is_gpu ? SCALE_LARGE : SCALE_SMALL);
    problem_draw_inputs(s->arena, p);
    tg_arena_check(s->arena, tg_stream_create(s->device, &s->stream));
    tg_arena_check(s->arena, tg_stream_borrow(s->stream, problem_bytes(p, &p->output), &s->output));
    for (int i = 0; i < p->input_count; i++) {
        int64_t bytes = problem_bytes(p, &p->inputs[i]);
        tg_arena_check(s->arena, tg_stream_borrow(s->stream, bytes, &s->inputs[i]));
        tg_arena_check(s->arena,
                       tg_stream_upload(s->stream, s->inputs[i], p->inputs[i].data, bytes));
    }
}

static void start_peer(void *context) {
    contest *c = context;
    for (int i = 0; i < TG_COUNT_OF(peers) && !c->options->is_alone; i++) {
        if (peers[i]->applies(&c->stage)) {
            c->peer.contestant = peers[i];
            c->peer.state = peers[i]->start(&c->stage);
            return;
        }
    }
}

static void compete(void *context) {
    contest *c = context;
    set_stage(&c->stage, c->options->is_tiny);
    c->own.state = tegula.start(&c->stage);
    warm_up(c, &c->own);
    c->absence = tg_arena_run(c->stage.arena, start_peer, c);
    if (c->peer.state) {
        warm_up(c, &c->peer);
    }
    for (int turn = 0; turn < 2 * c->options->rounds; turn++) {
        int round = turn / 2;
        entry *e = (turn + round) % 2 ? &c->peer : &c->own;
        if (e->state) {
            take_turn(&c->stage, e, round);
        }
    }
}

// The table.

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Of `values`, each divided by its `divisors`, unless that is NULL.
static double median(const contest *c, const double *values, const double *divisors) {
    int count = c->options->rounds;
    double sorted[MAX_ROUNDS];
    for (int i = 0; i < count; i++) {
        sorted[i] = divisors ? values[i] / divisors[i] : values[i];
    }
    qsort(sorted, (size_t)count, sizeof *sorted, compare);
    return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

static void print_row(const contest *c) {
    const problem *p = c->stage.problem;
    char sizes[64];
    snprintf(sizes, sizeof sizes, "%lldx%lldx%lld", (long long)p->sizes[0], (long long)p->sizes[1],
             (long long)p->sizes[2]);
    int64_t bytes = problem_bytes(p, &p->output);
    for (int i = 0; i < p->input_count; i++) {
        bytes += problem_bytes(p, &p->inputs[i]);
    }
    double seconds = median(c, c->own.seconds, NULL);
    printf("%-15s %9.3f %9.3f %9.1f %-7s %7.0e", sizes, seconds * 1e3,
           median(c, c->own.busy_seconds, NULL) * 1e3,
           (p->flops > 0 ? p->flops : (double)bytes) / seconds * 1e-9,
           p->flops > 0 ? "GFLOP/s" : "GB/s", c->own.error);
    if (c->absence) {
        printf("  no %s: %s", c->peer.contestant->name, tg_status_message(c->absence));
    } else if (c->peer.state) {
        printf("  %-7s %9.3f %6.2f", c->peer.contestant->name,
               median(c, c->peer.seconds, NULL) * 1e3, median(c, c->peer.seconds, c->own.seconds));
    }
    // Only there is the device's work this process's.
    if (c->peer.state && c->peer.contestant == &clblast &&
        !(c->stage.device->description.features & TG_FEATURE_DISCRETE)) {
        printf(" (%.2f by CPU time)", median(c, c->peer.busy_seconds, c->own.busy_seconds));
    }
    putchar('\n');
}

static bool run_workload(tg_device *device, const contest_options *options, problem p) {
    tg_arena arena = {0};
    contest c = {options, {&arena, &p, .device = device}, .own.contestant = &tegula};
    tg_status status = tg_arena_run(&arena, compete, &c);
    bool has_passed = !status;
    if (has_passed) {
        print_row(&c);
    } else {
        printf("FAILED: %s\n", tg_status_message(status));
    }
    tg_status_free(tg_status_first(status, c.absence));
    if (c.peer.state) {
        c.peer.contestant->end(c.peer.state);
    }
    if (c.own.state) {
        tegula.end(c.own.state);
    }
    if (c.stage.stream) {
        tg_stream_destroy(c.stage.stream);
    }
    tg_arena_release(&arena);
    return has_passed;
}

static bool is_wanted(const contest_options *options, const char *name) {
    for (int i = 0; i < options->name_count; i++) {
        if (strstr(name, options->names[i])) {
            return true;
        }
    }
    return options->name_count == 0;
}

bool contest_run(tg_device *device, const contest_options *options) {
    printf("%-17s %-15s %9s %9s %17s %7s  %-7s %9s %6s\n", "Workload", "Sizes", "ms", "CPU ms",
           "Rate", "Error", "Peer", "ms", "Speed");
    int ran = 0;
    int passed = 0;
    for (const problem *p = workloads; p->operation; p++) {
        label name = problem_name(p);
        bool has_tf32 = device->target.group.matrix_dtypes >> TG_F32 & 1;
        if (is_wanted(options, name.text) && (has_tf32 || !p->allows_tf32)) {
            printf("%-17s ", name.text);
            fflush(stdout);
            ran++;
            passed += run_workload(device, options, *p);
        }
    }
    if (ran == 0) {
        puts("No workload of this device has such a name.");
    }
    return ran > 0 && passed == ran;
}
