// Lists the cases, and chooses among them.
#include "graph/conformance/cases.h"

#include <string.h>

#include "base/hash.h"

static const tg_conformance_part *const parts[] = {
    &tg_conformance_memory, &tg_conformance_streams, &tg_conformance_elementwise,
    &tg_conformance_tiles,  &tg_conformance_graphs,
};

static void add_variant(tg_listing *listing, tg_conformance_case item, int number,
                        bool has_products) {
    bool is_tf32 = 1 << number == TG_IN_TF32;
    item.knows_extents = 1 << number == TG_IN_KNOWN;
    item.dtype = number < TG_DTYPE_COUNT ? (tg_dtype)number : TG_F32;
    item.target.group.allows_tf32 = is_tf32;
    item.name = tg_arena_format(listing->arena, "%s/%s", item.name,
                                is_tf32              ? "tf32"
                                : item.knows_extents ? "known"
                                                     : tg_dtype_name(item.dtype));

    bool takes_matrices = has_products && tg_target_has_matrix(&item.target, item.dtype);
    if (takes_matrices && item.kind) {
        item.kind = tg_arena_format(listing->arena, "%s on matrix instructions", item.kind);
    }
    if (item.knows_extents) {
        item.kind = "known extents";
    }
    if (is_tf32 && !takes_matrices) {
        item.skip = "the device has no matrix instructions for TF32";
    } else if (!tg_target_has_dtype(&item.target, item.dtype)) {
        item.skip = "the device has no f64";
    }
    TG_PUSH(listing->arena, &listing->cases, item);
}

void tg_listing_add(tg_listing *listing, tg_conformance_case model, uint32_t variants) {
    model.target = *listing->target;
    if (!variants) {
        TG_PUSH(listing->arena, &listing->cases, model);
    }
    for (int number = 0; variants >> number; number++) {
        if (variants >> number & 1) {
            add_variant(listing, model, number, variants & TG_IN_TF32);
        }
    }
}

void tg_listing_add_contract(tg_listing *listing, const tg_conformance_part *part,
                             const tg_contract_row *rows, int count) {
    for (const tg_contract_row *row = rows; row < rows + count; row++) {
        tg_conformance_case item = {.name = tg_arena_format(listing->arena, "driver/%s", row->name),
                                    .claim = row->claim,
                                    .kind = row->is_long ? NULL : row->name,
                                    .part = part,
                                    .row = row};
        tg_listing_add(listing, item, 0);
    }
}

void tg_conformance_run_contract(tg_attempt *attempt) {
    const tg_contract_row *row = attempt->item->row;
    row->run(attempt);
}

static bool passes_filter(const char *name, const char *filter) {
    while (filter && *(filter += strspn(filter, ", "))) {
        size_t length = strcspn(filter, ", ");
        if (memmem(name, strlen(name), filter, length)) {
            return true;
        }
        filter += length;
    }
    return !filter;
}

// Of the cases of one kind, the one with the lowest ticket is drawn.
static uint64_t ticket_of(const tg_conformance_case *item, uint64_t seed) {
    tg_digest digest = {0};
    tg_hash_integer(&digest, (int64_t)seed);
    tg_hash_string(&digest, item->name);
    return item->skip ? UINT64_MAX : digest.high >> 1;
}

static bool is_drawn(const tg_conformance_cases *cases, const tg_conformance_case *item,
                     uint64_t seed) {
    if (!item->kind) {
        return false;
    }
    uint64_t ticket = ticket_of(item, seed);
    TG_FOR_EACH (other, cases) {
        if (other->kind && strcmp(other->kind, item->kind) == 0 &&
            ticket_of(other, seed) < ticket) {
            return false;
        }
    }
    return true;
}

tg_conformance_cases tg_conformance_list(tg_arena *arena, const tg_target *target,
                                         const tg_conformance_options *options) {
    tg_listing listing = {.arena = arena, .target = target};
    for (int i = 0; i < TG_COUNT_OF(parts); i++) {
        parts[i]->list(&listing);
    }
    tg_conformance_cases named = {0};
    TG_FOR_EACH (item, &listing.cases) {
        if (passes_filter(item->name, options->filter)) {
            TG_PUSH(arena, &named, *item);
        }
    }
    tg_conformance_cases chosen = {0};
    TG_FOR_EACH (item, &named) {
        if (!options->is_quick || is_drawn(&named, item, options->seed)) {
            TG_PUSH(arena, &chosen, *item);
        }
    }
    return chosen;
}

tg_conformance_kernel_list tg_conformance_kernels(tg_arena *arena,
                                                  const tg_conformance_case *item) {
    return item->part->kernels ? item->part->kernels(arena, item) : (tg_conformance_kernel_list){0};
}
