#include "ops/catalog.h"

#include <ctype.h>

#include "base/hash.h"
#include "base/lock.h"

enum {
    MOST_VARIANTS = 4,
    // For any processor, since the order of sums must not depend on the threads.
    HOST_PROGRAMS = 16,
    PROGRAMS_PER_UNIT = 2,
};

typedef struct entry {
    tg_digest key;
    tg_executable *variants[MOST_VARIANTS];
} entry;

static struct {
    tg_lock lock;
    tg_arena arena;
    tg_map entries;
} catalog;

// Building.

typedef struct variant {
    const tg_library_function *function;
    const tg_job *job;
    tg_device *device;
    tg_special_case special; // Has no letter in the general variant.
} variant;

// In the pattern. Those of the leading axes are negative.
static int position_of(const tg_job_input *input, int axis) {
    int from_end = input->argument.shape.rank - axis;
    from_end = input->is_turned && from_end <= 2 ? 3 - from_end : from_end;
    return (int)strlen(input->pattern) - from_end;
}

static char letter_of(const tg_job_input *input, int axis) {
    int position = position_of(input, axis);
    return position < 0 ? '*' : input->pattern[position];
}

// As `tg_build_input` takes them: axes of one name get the same number below TG_DYNAMIC.
static tg_shape describe_extents(const tg_job_input *input, tg_special_case special) {
    tg_shape shape = input->argument.shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        char letter = letter_of(input, axis);
        int name = letter == '*' ? -position_of(input, axis) : letter;
        if (letter == '?') {
            shape.extents[axis] = TG_DYNAMIC;
        } else if (letter == special.letter && special.most == 1) {
            shape.extents[axis] = 1;
        } else if (letter == '*' || islower((unsigned char)letter)) {
            shape.extents[axis] = TG_DYNAMIC - 1 - name;
        }
    }
    return shape;
}

static tg_node *build_input(tg_graph *graph, const tg_job_input *input, tg_special_case special) {
    tg_shape shape = describe_extents(input, special);
    tg_node *x = tg_build_strided_input(graph, input->argument.dtype, shape.rank, shape.extents,
                                        input->has_dense_rows);
    for (int axis = 0; axis < shape.rank; axis++) {
        if (letter_of(input, axis) == special.letter) {
            tg_size all =
                tg_size_min(x->shape.at[axis], tg_size_constant(graph->sizes, special.most));
            x = tg_build_slice(graph, x, axis, tg_size_constant(graph->sizes, 0), all, 1);
        }
    }
    return input->is_turned ? tg_build_move_axis(graph, x, shape.rank - 1, shape.rank - 2) : x;
}

static void build(tg_graph *graph, void *context) {
    const variant *wanted = context;
    const tg_job *job = wanted->job;
    tg_assembly assembly = {graph, job->request->form,
                            TG_NEW(graph->arena, tg_node *, job->inputs.count),
                            job->results.items[0].dtype, HOST_PROGRAMS};
    if (wanted->device && tg_target_has_groups(&wanted->device->target)) {
        assembly.programs = PROGRAMS_PER_UNIT * wanted->device->target.group.compute_units;
    }
    for (int i = 0; i < job->inputs.count; i++) {
        assembly.inputs[i] = build_input(graph, &job->inputs.items[i], wanted->special);
    }
    wanted->function->build(&assembly);
}

static int count_variants(const tg_library_function *function) {
    int count = 1;
    while (function->special_cases && function->special_cases[count - 1].letter) {
        count++;
    }
    return count;
}

// All variants are compiled at once, so that no later length has to wait for a compiler.
static tg_status create(variant general, entry *out_entry) {
    variant variants[MOST_VARIANTS];
    void *contexts[MOST_VARIANTS];
    int count = count_variants(general.function);
    for (int i = 0; i < count; i++) {
        variants[i] = general;
        if (i > 0) {
            variants[i].special = general.function->special_cases[i - 1];
        }
        contexts[i] = &variants[i];
    }
    return tg_executable_create_all(general.device, count, build, contexts, out_entry->variants);
}

// Keeping.

static tg_digest key_of(const variant *wanted) {
    const tg_job *job = wanted->job;
    tg_digest key = {0};
    int64_t owners[] = {(intptr_t)wanted->function, (intptr_t)wanted->device,
                        job->results.items[0].dtype};
    tg_hash_bytes(&key, owners, sizeof owners);
    tg_hash_string(&key, job->request->form);
    TG_FOR_EACH (input, &job->inputs) {
        tg_shape shape = describe_extents(input, wanted->special);
        int traits[] = {input->argument.dtype, input->has_dense_rows, input->is_turned};
        tg_hash_bytes(&key, traits, sizeof traits);
        tg_hash_bytes(&key, shape.extents, (size_t)shape.rank * sizeof *shape.extents);
    }
    return key;
}

static const entry *look_up(tg_digest key) {
    tg_lock_acquire(&catalog.lock);
    const entry *found = tg_map_get(&catalog.entries, &key, sizeof key);
    tg_lock_release(&catalog.lock);
    return found;
}

// Unless another thread was first, the catalog takes over the executables.
static void insert(void *context) {
    entry *made = context;
    if (!tg_map_get(&catalog.entries, &made->key, sizeof made->key)) {
        tg_map_put(&catalog.arena, &catalog.entries, &made->key, sizeof made->key,
                   tg_arena_copy(&catalog.arena, made, 1, sizeof *made));
        *made = (entry){0};
    }
}

static tg_status add(variant general, tg_digest key) {
    entry made = {.key = key};
    TG_TRY(create(general, &made));
    tg_lock_acquire(&catalog.lock);
    tg_status status = tg_arena_run(&catalog.arena, insert, &made);
    tg_lock_release(&catalog.lock);
    for (int i = 0; i < MOST_VARIANTS; i++) {
        tg_executable_destroy(made.variants[i]);
    }
    return status;
}

tg_executable *tg_catalog_find(const tg_library_function *function, const tg_job *job,
                               tg_device *device) {
    variant general = {function, job, device, {0}};
    tg_digest key = key_of(&general);
    const entry *found = look_up(key);
    if (!found) {
        tg_arena_check(job->arena, add(general, key));
        found = look_up(key);
    }
    for (int i = 1; i < count_variants(function); i++) {
        const tg_special_case *special = &function->special_cases[i - 1];
        int64_t extent = tg_job_extent(job, special->letter);
        if (extent > 0 && extent <= special->most) {
            return found->variants[i];
        }
    }
    return found->variants[0];
}
