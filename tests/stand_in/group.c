// Runs the groups of a launch one after another, with a fiber for each work-item.
#include <fenv.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "stand_in.h"

enum {
    STACK_BYTES = 1 << 20, // All that a real work-item may have, and as much again.
    MAX_WARP_SIZE = 128,
};

typedef enum state {
    AT_WARP_INSTRUCTION,
    AT_BARRIER,
    DONE,
} state;

typedef struct fiber {
    void *registers[5];
    char *stack;
    bool is_started;
    state state;
    uintptr_t place; // Which barrier or instruction it waits at.
    unsigned *operands;
} fiber;

// The library's lock guards all of these.
static fiber scheduler;
static fiber items[MAX_GROUP_SIZE];
static struct machine machine;
static const struct kernel *running;
static const unsigned long long *running_parameters;
static result failure;

static void run_item(void);

// Only a fiber's start takes the C library's contexts. They make a system call at every switch,
// and sanitizers intercept its jumps.
__attribute__((noinline)) static void jump(fiber *to) {
    if (to->is_started) {
        __builtin_longjmp(to->registers, 1);
    }
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = (stack_t){.ss_sp = to->stack, .ss_size = STACK_BYTES};
    makecontext(&start, run_item, 0);
    to->is_started = true;
    setcontext(&start);
}

__attribute__((noinline)) static void switch_fibers(fiber *from, fiber *to) {
    if (!__builtin_setjmp(from->registers)) {
        jump(to);
    }
}

static void wait_at(state where, uintptr_t place) {
    fiber *own = &items[machine.item.x];
    own->state = where;
    own->place = place;
    switch_fibers(own, &scheduler);
}

static void run_item(void) {
    for (;;) {
        running->run(running_parameters);
        wait_at(DONE, 0);
    }
}

static void wait_at_barrier(const void *site) {
    wait_at(AT_BARRIER, (uintptr_t)site);
}

static void wait_for_warp(enum warp_instruction instruction, unsigned *registers) {
    items[machine.item.x].operands = registers;
    wait_at(AT_WARP_INSTRUCTION, instruction);
}

static void fault(const struct source_location *location, const char *check, bool is_misaligned) {
    failure =
        complain(is_misaligned ? MISALIGNED_ADDRESS : LAUNCH_FAILED, "%s:%u: %s", location->file,
                 location->line, is_misaligned ? "a misaligned access" : check);
    wait_at(DONE, 0);
}

static bool are_together(const fiber *first, int count) {
    for (int i = 1; i < count; i++) {
        if (first[i].state != first->state || first[i].place != first->place) {
            return false;
        }
    }
    return true;
}

// Until its lanes are at a barrier or done.
static result advance_warp(int first, int count, bool is_backwards) {
    for (;;) {
        unsigned *lanes[MAX_WARP_SIZE];
        for (int step = 0; step < count; step++) {
            int lane = is_backwards ? count - 1 - step : step;
            machine.item.x = (unsigned)(first + lane);
            switch_fibers(&scheduler, &items[first + lane]);
            TRY(failure);
            lanes[lane] = items[first + lane].operands;
        }
        if (!are_together(&items[first], count)) {
            return complain(ILLEGAL_INSTRUCTION, "the lanes of a warp wait at different places");
        }
        if (items[first].state != AT_WARP_INSTRUCTION) {
            return SUCCESS;
        }
        TRY(run_warp(running, (enum warp_instruction)items[first].place, lanes, count));
    }
}

static result run_group(int size, bool is_backwards) {
    memset(running->shared_start, 0xff, (size_t)(running->shared_end - running->shared_start));
    int warps = (size + machine.warp_size - 1) / machine.warp_size;
    do {
        for (int step = 0; step < warps; step++) {
            int first = (is_backwards ? warps - 1 - step : step) * machine.warp_size;
            int count = size - first < machine.warp_size ? size - first : machine.warp_size;
            TRY(advance_warp(first, count, is_backwards));
        }
        if (!are_together(items, size)) {
            return complain(ILLEGAL_INSTRUCTION, "the warps of a group wait at different places");
        }
        is_backwards = !is_backwards;
    } while (items[0].state == AT_BARRIER);
    return SUCCESS;
}

static result make_stacks(unsigned count) {
    for (fiber *item = items; item < items + count; item++) {
        if (!item->stack) {
            char *stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
            TRY(stack == MAP_FAILED ? OUT_OF_MEMORY : SUCCESS);
            mprotect(stack, (size_t)getpagesize(), PROT_NONE);
            item->stack = stack;
        }
    }
    return SUCCESS;
}

result run_groups(const struct kernel *kernel, const unsigned long long *parameters,
                  unsigned groups, unsigned group_size, int warp_size) {
    TRY(make_stacks(group_size));
    machine = (struct machine){
        .group_size = {group_size, 1, 1},
        .groups = {groups, 1, 1},
        .warp_size = warp_size,
        .barrier = wait_at_barrier,
        .warp = wait_for_warp,
        .fault = fault,
        .widen = widen,
        .narrow = narrow,
    };
    *kernel->machine = &machine;
    running = kernel;
    running_parameters = parameters;
    scheduler.is_started = true;
    failure = SUCCESS;

    // The caller's thread may flush subnormals.
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    result outcome = SUCCESS;
    for (unsigned left = groups; left > 0 && !outcome; left--) {
        machine.group.x = left - 1;
        outcome = run_group((int)group_size, left % 2);
    }
    fesetenv(&callers);

    for (unsigned i = 0; outcome && i < group_size; i++) {
        items[i].is_started = false;
    }
    return outcome;
}
