// Loops and branches that all items take alike.
//
// A compiler that turns items into loops, such as PoCL's, copies all the code after a barrier that
// may be skipped. That takes exponential time, and has given wrong code. It also adds barriers of
// its own to the loops that it can tell to be alike for all items. So for such a target, a kernel
// with barriers is written a second time, with a variable that says whether the group is active:
//
// - a flow with barriers is *flat*: it takes both branches, and at least one trip of a loop;
// - all else stands under a guard that tests the variable, and that seems to depend on the item;
// - a failed check clears the variable for good, instead of returning.
#include "base/integer.h"
#include "emit/gpu/emitter.h"

void tg_gpu_begin_flat(tg_emitter *emitter, const tg_gpu_flows *earlier) {
    tg_group *group = emitter->group;
    group->earlier_flows = earlier;
    group->is_alive = tg_code_variable(emitter->code, "u8", "1");
    group->is_active = tg_code_variable(emitter->code, "u8", "1");
}

const tg_scope *tg_gpu_open_guard(tg_emitter *emitter, const tg_term *condition) {
    tg_code_writer *code = emitter->code;
    const tg_group *group = emitter->group;
    const tg_scope *outside = code->scope;
    if (group->is_active) {
        const tg_term *exists =
            tg_code_literal(code, "$ < $", group->item, tg_code_integer(code, group->size));
        condition =
            tg_code_literal(code, "$ & ($)", group->is_active, condition ? condition : exists);
    }
    if (condition) {
        tg_code_open(code, "if ($)", condition);
        tg_code_fence(code);
    }
    return outside;
}

const tg_term *tg_gpu_if_active(tg_emitter *emitter, const tg_term *condition) {
    const tg_term *is_active = emitter->group->is_active;
    return !is_active ? condition
                      : tg_code_variable(emitter->code, "u8", condition ? "$ & $" : "$", is_active,
                                         condition);
}

void tg_gpu_end_if(tg_emitter *emitter, const tg_term *condition) {
    const tg_group *group = emitter->group;
    if (group->is_active) {
        tg_code_line(emitter->code, "if ($) $ = $ = 0;", condition, group->is_active,
                     group->is_alive);
    } else {
        tg_code_line(emitter->code, "if ($) return;", condition);
    }
}

static tg_gpu_construct *begin(tg_emitter *emitter) {
    tg_group *group = emitter->group;
    tg_gpu_construct *construct = TG_NEW(emitter->arena, tg_gpu_construct, 1);
    tg_gpu_step(emitter);
    construct->barriers = -group->barriers;
    construct->outside = emitter->code->scope;
    if (group->is_active && group->earlier_flows->items[group->flows.count]->barriers > 0) {
        construct->was_active = tg_gpu_if_active(emitter, NULL);
    } else {
        tg_gpu_open_guard(emitter, NULL);
    }
    TG_PUSH(emitter->arena, &group->flows, construct);
    return construct;
}

// In a flat construct. The condition may be NULL.
static void activate(tg_emitter *emitter, const tg_gpu_construct *construct,
                     const tg_term *condition) {
    const tg_group *group = emitter->group;
    tg_code_line(emitter->code, condition ? "$ = $ & $ & ($);" : "$ = $ & $;", group->is_active,
                 construct->was_active, group->is_alive, condition);
}

static void enter_loop(tg_emitter *emitter, tg_gpu_construct *loop, tg_gpu_flow_kind kind) {
    if (emitter->group->is_active && !loop->was_active) {
        tg_code_line(emitter->code, "if (!$) break;", emitter->group->is_active);
    }
    loop->flow = tg_gpu_enter(emitter, kind);
}

// Its trips are known to the compiler, and at least two.
static bool is_counted(const tg_sum *lower, const tg_sum *upper, const tg_sum *step) {
    return tg_sum_is(lower, 0) && upper->count == 0 && step->count == 0 && step->constant > 0 &&
           step->constant < upper->constant && upper->constant <= INT32_MAX;
}

static const tg_term *open_flat_loop(tg_emitter *emitter, tg_gpu_construct *loop,
                                     const tg_term *first, const tg_term *end,
                                     const tg_term *step) {
    tg_code_writer *code = emitter->code;
    const tg_term *next = tg_code_variable(code, "i64", "$", first);
    activate(emitter, loop, tg_code_literal(code, "$ < $", next, end));
    tg_code_open(code, "for (;;)");
    tg_term *index = tg_code_variable(code, "i64", "$", next);
    index->is_nonnegative = first->is_nonnegative;
    tg_code_line(code, "$ = (u64)$ + $;", next, next, step);
    loop->goes_on = tg_code_literal(code, "$ & ($ < $)", emitter->group->is_active, next, end);
    return index;
}

tg_gpu_construct *tg_gpu_open_for(tg_emitter *emitter, tg_gpu_flow_kind kind, const tg_sum *lower,
                                  const tg_sum *upper, const tg_sum *step) {
    tg_code_writer *code = emitter->code;
    const tg_term *first = tg_sum_term(code, lower);
    const tg_term *end = tg_sum_term(code, upper);
    const tg_term *stride = tg_sum_term(code, step);
    if (!tg_sum_is_positive(code, step)) {
        end = tg_code_define(code, "i64", "$ > 0 ? $ : $", stride, end, first);
    }
    tg_gpu_construct *loop = begin(emitter);
    if (is_counted(lower, upper, step)) {
        const tg_term *trip =
            tg_code_open_count(code, tg_ceil_div(upper->constant, step->constant), 1);
        loop->index = tg_sum_times(code, tg_sum_of(code, trip), step->constant);
    } else {
        loop->index =
            tg_sum_of(code, loop->was_active ? open_flat_loop(emitter, loop, first, end, stride)
                                             : tg_code_open_loop(code, first, end, stride));
    }
    enter_loop(emitter, loop, kind);
    tg_sum_assume_positive(code, tg_sum_sub(code, upper, loop->index));
    return loop;
}

tg_gpu_construct *tg_gpu_open_while(tg_emitter *emitter) {
    tg_gpu_construct *loop = begin(emitter);
    tg_code_open(emitter->code, "for (;;)");
    loop->goes_on = loop->was_active ? emitter->group->is_active : NULL;
    enter_loop(emitter, loop, TG_GPU_LOOP);
    return loop;
}

void tg_gpu_continue_if(tg_emitter *emitter, tg_gpu_construct *loop, const tg_term *condition) {
    tg_gpu_note_exit(emitter, loop->flow);
    if (loop->was_active) {
        activate(emitter, loop, condition);
    } else {
        tg_code_line(emitter->code, "if (!$) break;", condition);
    }
}

tg_gpu_construct *tg_gpu_open_if(tg_emitter *emitter, const tg_term *condition) {
    tg_gpu_construct *branch = begin(emitter);
    branch->condition = condition;
    tg_code_open_branch(emitter->code, branch->was_active ? "" : "if ($)", condition);
    if (branch->was_active) {
        activate(emitter, branch, condition);
    }
    branch->flow = tg_gpu_enter(emitter, TG_GPU_BRANCH);
    return branch;
}

void tg_gpu_open_else(tg_emitter *emitter, tg_gpu_construct *branch) {
    tg_gpu_switch(emitter, branch->flow, branch->was_active ? "" : "else");
    if (branch->was_active) {
        activate(emitter, branch, tg_code_literal(emitter->code, "!$", branch->condition));
    }
}

void tg_gpu_close(tg_emitter *emitter, tg_gpu_construct *construct) {
    // Else the compiler may copy the loop's last test into the branches before it.
    bool needs_barrier = construct->was_active && !construct->condition;
    tg_gpu_end_flow(emitter, construct->flow, needs_barrier);
    if (construct->goes_on) {
        tg_code_line(emitter->code, "if (!($)) break;", construct->goes_on);
    }
    tg_code_close_until(emitter->code, construct->outside);
    if (construct->was_active) {
        activate(emitter, construct, NULL);
    }
    construct->barriers += emitter->group->barriers;
    tg_gpu_step(emitter);
}
