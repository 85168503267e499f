// Puts a barrier before each step that conflicts with one since the last barrier.
//
// What a step touches is known only once it is written, so its barrier is inserted afterwards. A
// loop ends with a barrier if what its end leaves pending conflicts with what its head reaches.
#include "emit/gpu/emitter.h"

typedef struct touch {
    tg_footprint block;
    bool is_write;
} touch;

typedef TG_LIST(touch) touches;

// What may have happened since the last barrier.
typedef struct history {
    touches pending;
    int reached; // The heads of the flows of this depth and deeper were among it.
} history;

struct tg_gpu_flow {
    tg_gpu_flow *parent;
    tg_gpu_flow_kind kind;
    int depth;
    history bypass;  // Of the other ways to its end.
    touches exposed; // Reached from its head with no barrier.
};

typedef struct tg_hazards {
    history past;
    tg_gpu_flow *flow;
    touches step;
    int step_position; // In the text of the scope that has the step.
} tg_hazards;

static bool overlap(const tg_kernel *kernel, const tg_footprint *a, const tg_footprint *b) {
    if (a->buffer || b->buffer) {
        return a->buffer && b->buffer && tg_ref_may_alias(kernel, a->buffer, b->buffer);
    }
    return a->is_local == b->is_local && a->offset < b->offset + b->bytes &&
           b->offset < a->offset + a->bytes;
}

static bool conflict(const tg_emitter *emitter, const touches *earlier, const touches *later,
                     bool counts_buffers) {
    TG_FOR_EACH (a, earlier) {
        TG_FOR_EACH (b, later) {
            if ((a->is_write || b->is_write) && (counts_buffers || !a->block.buffer) &&
                overlap(emitter->kernel, &a->block, &b->block)) {
                return true;
            }
        }
    }
    return false;
}

static void add(tg_arena *arena, touches *set, touch added) {
    TG_FOR_EACH (old, set) {
        if (old->block.buffer == added.block.buffer &&
            old->block.is_local == added.block.is_local &&
            old->block.offset == added.block.offset && old->block.bytes == added.block.bytes) {
            old->is_write |= added.is_write;
            return;
        }
    }
    TG_PUSH(arena, set, added);
}

static void add_all(tg_arena *arena, touches *set, const touches *added) {
    TG_FOR_EACH (one, added) {
        add(arena, set, *one);
    }
}

static void join(tg_arena *arena, history *into, const history *other) {
    add_all(arena, &into->pending, &other->pending);
    into->reached = other->reached < into->reached ? other->reached : into->reached;
}

static history after_barrier(void) {
    return (history){.reached = INT_MAX};
}

static void begin_step(tg_emitter *emitter) {
    tg_hazards *hazards = emitter->group->hazards;
    if (!emitter->group->is_alone) {
        hazards->step.count = 0;
        hazards->step_position = emitter->code->scope->text.count;
    }
    tg_code_fence(emitter->code);
}

// Before the present step.
static void insert_barrier(tg_emitter *emitter) {
    tg_group *group = emitter->group;
    tg_code_insert(emitter->code, group->hazards->step_position, group->dialect->barrier);
    group->hazards->past = after_barrier();
    group->barriers++;
}

void tg_gpu_begin_hazards(tg_emitter *emitter) {
    emitter->group->hazards = TG_NEW(emitter->arena, tg_hazards, 1);
    begin_step(emitter);
}

void tg_gpu_touch(tg_emitter *emitter, const tg_memory *memory, bool is_write) {
    add(emitter->arena, &emitter->group->hazards->step, (touch){memory->block, is_write});
}

void tg_gpu_touch_buffers(tg_emitter *emitter) {
    TG_FOR_EACH (op, &emitter->group->buffers) {
        touch all = {.block.buffer = (*op)->results.items[0], .is_write = true};
        add(emitter->arena, &emitter->group->hazards->step, all);
    }
}

void tg_gpu_step(tg_emitter *emitter) {
    tg_hazards *hazards = emitter->group->hazards;
    if (emitter->group->is_alone) {
        begin_step(emitter);
        return;
    }
    if (conflict(emitter, &hazards->past.pending, &hazards->step, true)) {
        insert_barrier(emitter);
    }
    add_all(emitter->arena, &hazards->past.pending, &hazards->step);
    for (tg_gpu_flow *flow = hazards->flow; flow && flow->depth >= hazards->past.reached;
         flow = flow->parent) {
        add_all(emitter->arena, &flow->exposed, &hazards->step);
    }
    begin_step(emitter);
}

tg_gpu_flow *tg_gpu_enter(tg_emitter *emitter, tg_gpu_flow_kind kind) {
    tg_hazards *hazards = emitter->group->hazards;
    tg_gpu_flow *flow = TG_NEW(emitter->arena, tg_gpu_flow, 1);
    *flow = (tg_gpu_flow){.parent = hazards->flow,
                          .kind = kind,
                          .depth = hazards->flow ? hazards->flow->depth + 1 : 0,
                          .bypass = after_barrier()};
    join(emitter->arena, &flow->bypass, &hazards->past);
    join(emitter->arena, &hazards->past, &(history){.reached = flow->depth});
    hazards->flow = flow;
    begin_step(emitter);
    return flow;
}

void tg_gpu_note_exit(tg_emitter *emitter, tg_gpu_flow *loop) {
    tg_gpu_step(emitter);
    join(emitter->arena, &loop->bypass, &emitter->group->hazards->past);
}

void tg_gpu_switch(tg_emitter *emitter, tg_gpu_flow *branch, const char *header) {
    tg_hazards *hazards = emitter->group->hazards;
    tg_gpu_step(emitter);
    history taken = hazards->past;
    hazards->past = branch->bypass;
    branch->bypass = taken;
    tg_code_close(emitter->code);
    tg_code_open_branch(emitter->code, "@", header);
    begin_step(emitter);
}

void tg_gpu_end_flow(tg_emitter *emitter, tg_gpu_flow *flow, bool needs_barrier) {
    tg_hazards *hazards = emitter->group->hazards;
    tg_gpu_step(emitter);
    bool repeats = flow->kind != TG_GPU_BRANCH && !emitter->group->is_alone;
    if (needs_barrier || (repeats && conflict(emitter, &hazards->past.pending, &flow->exposed,
                                              flow->kind == TG_GPU_LOOP))) {
        insert_barrier(emitter);
    }
    join(emitter->arena, &hazards->past, &flow->bypass);
    hazards->flow = flow->parent;
}
