// The life of an executable. It is built and compiled into a routine once. A call then takes a
// binding for its weights from the keeper, takes a plan for its extents, and runs that.
#include <stdlib.h>

#include "graph/execute/keeper.h"
#include "graph/execute/plan_cache.h"
#include "graph/execute/readback.h"
#include "graph/execute/recipe.h"
#include "graph/execute/signature.h"
#include "graph/execute/stock.h"

struct tg_executable {
    tg_arena arena; // The graph's.
    const tg_routine *routine;
    int threads;
    const tg_signature *signature;
    tg_keeper *keeper;
    tg_plan_cache plans;
};

// An executable in the making.
typedef struct draft {
    struct workshop *workshop;
    tg_executable *executable;
    void *context;
    tg_graph *graph;
    tg_program program;
    const tg_loaded_kernel **loaded;
} draft;

typedef struct workshop {
    const tg_recipe *recipe;
    tg_target target; // The recipe's, with TF32 for as long as every graph allows it.
    int count;
    draft *drafts;
    tg_arena arena; // For the kernels' IR, and all else that is dead once they are loaded.
    tg_kernel_set kernels;
} workshop;

static void compile_program(void *context) {
    draft *work = context;
    workshop *shop = work->workshop;
    shop->target.group.allows_tf32 &= work->graph->options.allows_tf32;
    work->program = shop->recipe->compile(work->graph, &shop->target, &shop->kernels);
}

// Either arena may fail. If the graph's does, it unwinds past the run of the workshop's, which is
// then fit only for release: so no other run of that one may be open around this.
static void build_and_compile(void *context) {
    draft *work = context;
    tg_arena *arena = &work->executable->arena;
    work->graph = tg_graph_create(arena);
    work->workshop->recipe->build(work->graph, work->context);
    tg_arena_check(arena, tg_arena_run(&work->workshop->arena, compile_program, work));
}

static void finish(void *context) {
    draft *work = context;
    const tg_recipe *recipe = work->workshop->recipe;
    const tg_routine *routine =
        tg_routine_make(work->graph, &work->program, work->loaded, recipe->target.device);
    work->executable->routine = routine;
    work->executable->signature = tg_signature_make(work->graph);
    work->executable->keeper = tg_keeper_make(routine, recipe->cache_limit);
    work->executable->threads = recipe->target.threads;
}

static void load_kernels(void *context) {
    workshop *shop = context;
    draft *drafts = shop->drafts;
    TG_LIST(const tg_kernel *) kernels = {0};
    for (int i = 0; i < shop->count; i++) {
        TG_FOR_EACH (step, &drafts[i].program.steps) {
            TG_PUSH(&shop->arena, &kernels, step->kernel);
        }
    }
    const tg_loaded_kernel **loaded = TG_NEW(&shop->arena, const tg_loaded_kernel *, kernels.count);
    tg_arena_check(&shop->arena,
                   tg_runtime_load(&shop->target, kernels.items, kernels.count, loaded));
    for (int i = 0; i < shop->count; i++) {
        drafts[i].loaded = loaded;
        loaded += drafts[i].program.steps.count;
    }
}

static tg_status make_all(workshop *shop) {
    shop->kernels.arena = &shop->arena;
    for (int i = 0; i < shop->count; i++) {
        draft *work = &shop->drafts[i];
        work->executable = calloc(1, sizeof *work->executable);
        if (!work->executable) {
            return tg_status_out_of_memory();
        }
        TG_TRY(tg_arena_run(&work->executable->arena, build_and_compile, work));
    }
    TG_TRY(tg_arena_run(&shop->arena, load_kernels, shop));
    for (int i = 0; i < shop->count; i++) {
        TG_TRY(tg_arena_run(&shop->drafts[i].executable->arena, finish, &shop->drafts[i]));
    }
    return NULL;
}

tg_status tg_executable_create_by(const tg_recipe *recipe, int count, void *const *contexts,
                                  tg_executable **out_executables) {
    if (count == 0) {
        return NULL;
    }
    workshop shop = {.recipe = recipe,
                     .target = recipe->target,
                     .count = count,
                     .drafts = calloc((size_t)count, sizeof(draft))};
    if (!shop.drafts) {
        return tg_status_out_of_memory();
    }
    shop.target.group.allows_tf32 = tg_target_has_groups(&shop.target);
    for (int i = 0; i < count; i++) {
        shop.drafts[i] = (draft){.workshop = &shop, .context = contexts[i]};
    }
    tg_status status = make_all(&shop);
    for (int i = 0; i < count; i++) {
        if (status) {
            tg_executable_destroy(shop.drafts[i].executable);
        }
        out_executables[i] = status ? NULL : shop.drafts[i].executable;
    }
    tg_arena_release(&shop.arena);
    free(shop.drafts);
    return status;
}

void tg_executable_destroy(tg_executable *executable) {
    if (!executable) {
        return;
    }
    if (executable->keeper) {
        // The stock may have grown for this one. The others soon take again what they need.
        if (tg_keeper_calls(executable->keeper) > 0) {
            tg_stock_clear();
        }
        tg_keeper_retire(executable->keeper);
    }
    tg_plan_cache_clear(&executable->plans);
    tg_arena_release(&executable->arena);
    free(executable);
}

bool tg_executable_accepts(const tg_executable *executable, const tg_tensor *inputs) {
    return tg_signature_accepts(executable->signature, inputs, NULL);
}

static tg_status run_accepted(tg_executable *executable, const tg_call *call) {
    tg_binding *binding = NULL;
    TG_TRY(tg_keeper_bind(executable->keeper, call, &binding));
    tg_plan *plan = NULL;
    tg_status status = tg_plan_cache_get(&executable->plans, binding, call->inputs, &plan);
    if (!status) {
        status = tg_plan_run(plan, call, binding->memory);
        tg_plan_release(plan);
    }
    tg_binding_release(binding);
    return status;
}

static tg_status run_on_device(tg_executable *executable, tg_call call) {
    const tg_routine *routine = executable->routine;
    if (!call.stream || tg_stream_device(call.stream) != routine->device) {
        return tg_status_make(TG_INVALID_ARGUMENT, "the call needs a stream of %s",
                              routine->device->id);
    }
    tg_tensor *readable = NULL;
    TG_TRY(tg_readback_sizes(routine->graph, &call, &readable));
    call.inputs = readable ? readable : call.inputs;
    tg_status status = run_accepted(executable, &call);
    free(readable);
    return status;
}

tg_status tg_executable_run(tg_executable *executable, const tg_call *call) {
    tg_status refusal = NULL;
    if (!tg_signature_accepts(executable->signature, call->inputs, &refusal)) {
        return refusal;
    }
    if (executable->routine->device) {
        return run_on_device(executable, *call);
    }
    tg_call bounded = *call;
    bounded.stream = NULL;
    if (call->threads <= 0 || call->threads > executable->threads) {
        bounded.threads = executable->threads;
    }
    return run_accepted(executable, &bounded);
}
