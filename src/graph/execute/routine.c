// Turns steps into tasks, and sinks work on weights to its first use, so that a call that must do
// that work itself needs memory for only a little of it at a time, and finds it in cache.
#include "graph/execute/routine.h"

#include <stdlib.h>

#include "base/integer.h"

static const char *keep(tg_arena *arena, const char *text) {
    return text ? tg_arena_format(arena, "%s", text) : NULL;
}

static tg_task make_task(tg_arena *arena, const tg_program *program, const tg_step *step,
                         const tg_loaded_kernel *kernel) {
    tg_task task = {.kernel = kernel,
                    .cycles = step->cycles,
                    .product_flops = step->product_flops,
                    .name = keep(arena, step->kernel->name),
                    .origin = keep(arena, step->origin),
                    .nodes = keep(arena, step->nodes),
                    .special_constants = step->special_constants};
    for (int i = 0; i < step->kernel->buffers.count; i++) {
        tg_operand operand = {step->buffers[i], step->kernel->buffers.items[i].is_written,
                              step->kernel->buffers.items[i].dtype};
        tg_buffer_kind kind = program->buffers.items[operand.buffer].kind;
        task.derives |= operand.is_written && kind == TG_BUFFER_DERIVED;
        TG_PUSH(arena, &task.operands, operand);
    }
    for (int i = 0; i < step->kernel->argument_count; i++) {
        TG_PUSH(arena, &task.arguments, step->arguments[i]);
    }
    return task;
}

// Keeping what a task derived from anything that changes would give wrong numbers in silence.
static void check_derivation(const tg_routine *routine, const tg_task *task) {
    bool is_static = true;
    TG_FOR_EACH (argument, &task->arguments) {
        is_static &= tg_size_is_constant(*argument, NULL);
    }
    TG_FOR_EACH (operand, &task->operands) {
        const tg_program_buffer *buffer = &routine->buffers[operand->buffer];
        if (buffer->kind == TG_BUFFER_INPUT) {
            is_static &= routine->graph->inputs.items[buffer->number].is_weight;
        } else if (buffer->kind == TG_BUFFER_DERIVED) {
            is_static &= tg_size_is_constant(buffer->bytes, NULL);
        } else {
            is_static &= buffer->kind == TG_BUFFER_CONSTANT;
        }
    }
    if (!is_static) {
        tg_arena_fail(routine->graph->arena, TG_INTERNAL,
                      "work on weights depends on more than weights and constants");
    }
}

// A task runs no later than step `due`.
typedef struct turn {
    int due;
    const tg_task *task;
} turn;

static int compare_turns(const void *left, const void *right) {
    const turn *a = left;
    const turn *b = right;
    if (a->due != b->due) {
        return a->due - b->due;
    }
    if (a->task->derives != b->task->derives) {
        return a->task->derives ? -1 : 1;
    }
    return (a->task > b->task) - (a->task < b->task);
}

static void need_operands(const turn *user, int *buffer_due) {
    TG_FOR_EACH (operand, &user->task->operands) {
        buffer_due[operand->buffer] = (int)tg_min(buffer_due[operand->buffer], user->due);
    }
}

static turn *take_turns(const tg_routine *routine, const tg_task *tasks, int count) {
    turn *turns = TG_NEW(routine->graph->arena, turn, count);
    int *buffer_due = TG_NEW(routine->graph->arena, int, routine->buffer_count);
    for (int i = 0; i < routine->buffer_count; i++) {
        buffer_due[i] = count;
    }
    for (int i = 0; i < count; i++) {
        turns[i] = (turn){tasks[i].derives ? count : i, &tasks[i]};
        need_operands(&turns[i], buffer_due);
    }
    for (int i = count - 1; i >= 0; i--) {
        if (!tasks[i].derives) {
            continue;
        }
        TG_FOR_EACH (operand, &tasks[i].operands) {
            if (operand->is_written) {
                turns[i].due = (int)tg_min(turns[i].due, buffer_due[operand->buffer]);
            }
        }
        need_operands(&turns[i], buffer_due);
    }
    qsort(turns, (size_t)count, sizeof *turns, compare_turns);
    return turns;
}

static void list_keepable_and_weights(tg_routine *routine) {
    tg_arena *arena = routine->graph->arena;
    bool *is_listed = TG_NEW(arena, bool, routine->buffer_count);
    TG_FOR_EACH (task, &routine->tasks) {
        TG_FOR_EACH (operand, &task->operands) {
            tg_buffer_kind kind = routine->buffers[operand->buffer].kind;
            bool is_weight = task->derives && kind == TG_BUFFER_INPUT;
            bool is_keepable = (!task->derives && kind == TG_BUFFER_DERIVED) ||
                               (routine->device && kind == TG_BUFFER_CONSTANT);
            if (!(is_weight || is_keepable) || is_listed[operand->buffer]) {
                continue;
            }
            is_listed[operand->buffer] = true;
            if (is_weight) {
                TG_PUSH(arena, &routine->weights, operand->buffer);
            } else {
                TG_PUSH(arena, &routine->keepable, operand->buffer);
            }
        }
    }
}

const tg_routine *tg_routine_make(const tg_graph *graph, const tg_program *program,
                                  const tg_loaded_kernel *const *kernels, tg_device *device) {
    tg_arena *arena = graph->arena;
    tg_routine *routine = TG_NEW(arena, tg_routine, 1);
    routine->graph = graph;
    routine->device = device;
    routine->buffer_count = program->buffers.count;
    routine->buffers = tg_arena_copy(arena, program->buffers.items, program->buffers.count,
                                     sizeof *routine->buffers);

    int count = program->steps.count;
    tg_task *tasks = TG_NEW(arena, tg_task, count);
    for (int i = 0; i < count; i++) {
        tasks[i] = make_task(arena, program, &program->steps.items[i], kernels[i]);
        if (tasks[i].derives) {
            check_derivation(routine, &tasks[i]);
        }
        routine->most_operands = (int)tg_max(routine->most_operands, tasks[i].operands.count);
    }

    const turn *turns = take_turns(routine, tasks, count);
    for (int i = 0; i < count; i++) {
        TG_PUSH(arena, &routine->tasks, *turns[i].task);
    }
    list_keepable_and_weights(routine);
    return routine;
}
