// Sweeps over the tasks that derive. Several may each write a part of a buffer, and one may read
// a part while it writes another, so dependence follows the order of tasks, not of buffers.
#include "graph/execute/derived.h"

static bool names_marked(const tg_task *task, const bool *marks) {
    TG_FOR_EACH (operand, &task->operands) {
        if (marks[operand->buffer]) {
            return true;
        }
    }
    return false;
}

bool tg_task_writes_marked(const tg_task *task, const bool *marks) {
    TG_FOR_EACH (operand, &task->operands) {
        if (operand->is_written && marks[operand->buffer]) {
            return true;
        }
    }
    return false;
}

void tg_derived_mark_dependents(const tg_routine *routine, bool *marks) {
    TG_FOR_EACH (task, &routine->tasks) {
        if (task->derives && names_marked(task, marks)) {
            TG_FOR_EACH (operand, &task->operands) {
                marks[operand->buffer] |= operand->is_written;
            }
        }
    }
}

void tg_derived_mark_sources(const tg_routine *routine, bool *marks) {
    for (int i = routine->tasks.count - 1; i >= 0; i--) {
        const tg_task *task = &routine->tasks.items[i];
        if (task->derives && tg_task_writes_marked(task, marks)) {
            TG_FOR_EACH (operand, &task->operands) {
                marks[operand->buffer] = true;
            }
        }
    }
}

// Gives whether it marked any.
static bool mark_needs_of(const tg_routine *routine, const tg_task *task, const bool *is_available,
                          bool *marks) {
    bool has_marked = false;
    TG_FOR_EACH (operand, &task->operands) {
        int buffer = operand->buffer;
        if (!marks[buffer] && routine->buffers[buffer].kind == TG_BUFFER_DERIVED &&
            (operand->is_written || !is_available[buffer])) {
            marks[buffer] = has_marked = true;
        }
    }
    return has_marked;
}

void tg_derived_mark_needed(const tg_routine *routine, const bool *is_available, bool *marks) {
    // One sweep is enough, unless it marks a buffer that has a later writer too.
    for (bool has_marked = true; has_marked;) {
        has_marked = false;
        for (int i = routine->tasks.count - 1; i >= 0; i--) {
            const tg_task *task = &routine->tasks.items[i];
            if (task->derives && tg_task_writes_marked(task, marks)) {
                has_marked |= mark_needs_of(routine, task, is_available, marks);
            }
        }
    }
}

const tg_digest *tg_derived_seeds(const tg_routine *routine) {
    tg_digest *seeds = TG_NEW(routine->graph->arena, tg_digest, routine->buffer_count);
    bool *matters = TG_NEW(routine->graph->arena, bool, routine->buffer_count);
    TG_FOR_EACH (buffer, &routine->keepable) {
        matters[*buffer] = true;
    }
    tg_derived_mark_sources(routine, matters);

    for (int i = 0; i < routine->buffer_count; i++) {
        const tg_program_buffer *buffer = &routine->buffers[i];
        int64_t bytes = tg_size_estimate(buffer->bytes);
        tg_hash_integer(&seeds[i], buffer->kind);
        tg_hash_integer(&seeds[i], bytes);
        if (matters[i] && buffer->kind == TG_BUFFER_CONSTANT) {
            tg_hash_bytes(&seeds[i], buffer->data, (size_t)bytes);
        }
    }
    return seeds;
}

static tg_digest task_key(const tg_task *task, const tg_digest *keys) {
    tg_digest key = tg_runtime_digest(task->kernel);
    TG_FOR_EACH (argument, &task->arguments) {
        tg_hash_integer(&key, tg_size_estimate(*argument));
    }
    TG_FOR_EACH (operand, &task->operands) {
        tg_hash_bytes(&key, &keys[operand->buffer], sizeof *keys);
    }
    return key;
}

void tg_derived_complete_keys(const tg_routine *routine, tg_digest *keys) {
    TG_FOR_EACH (task, &routine->tasks) {
        if (!task->derives) {
            continue;
        }
        tg_digest key = task_key(task, keys);
        TG_FOR_EACH (operand, &task->operands) {
            tg_hash_integer(&key, operand->is_written);
            if (operand->is_written) {
                tg_hash_bytes(&keys[operand->buffer], &key, sizeof key);
            }
        }
    }
}
