// Attention of one query a sequence over a cache in pages.
//
// A form has the letters of ops/heads.h. With 'k' or 'v', those pages are followed by their scales.
#include <inttypes.h>

#include "base/integer.h"
#include "ops/heads.h"

typedef struct cache_side {
    char letter;
    const char *name;
    const char *scales_name;
    const char *pattern;
    const char *fed_as;
} cache_side;

static const cache_side sides[] = {
    {'k', "k_pages", "the scales of k_pages", "hpsd", "hpSD"},
    {'v', "v_pages", "the scales of v_pages", "hpse", "hpSE"},
};

static void take_pages(tg_job *job, const cache_side *side) {
    bool has_scales = tg_form_has(job->request->form, side->letter);
    tg_argument pages =
        tg_job_take(job, side->name, has_scales ? 1U << TG_I8 : TG_TAKES_FLOATS, side->pattern);
    tg_job_feed(job, &pages, side->fed_as);
    if (has_scales) {
        tg_argument scales = tg_job_take(job, side->scales_name, TG_TAKES_FLOATS, "hpso");
        tg_job_feed(job, &scales, "hpS1");
    }
}

// Only the pages that a sequence reaches need exist.
static void check_sequence(const tg_job *job, const tg_argument *lengths,
                           const tg_argument *indices, int64_t row) {
    int64_t length = tg_argument_integer(lengths, row, 0);
    int64_t slots = tg_job_extent(job, 's');
    if (length < 0 || tg_ceil_div(length, slots) > tg_job_extent(job, 'n')) {
        tg_job_refuse(job,
                      "lengths[%" PRId64 "] is %" PRId64 ", but page_indices gives each sequence "
                      "%" PRId64 " pages of %" PRId64,
                      row, length, tg_job_extent(job, 'n'), slots);
    }
    for (int64_t page = 0; page < tg_ceil_div(length, slots); page++) {
        int64_t index = tg_argument_integer(indices, row, page);
        if (index < 0 || index >= tg_job_extent(job, 'p')) {
            tg_job_refuse(job,
                          "page_indices[%" PRId64 ", %" PRId64 "] is %" PRId64
                          ", which is out of range for %" PRId64 " pages",
                          row, page, index, tg_job_extent(job, 'p'));
        }
    }
}

static void take_paged(tg_job *job) {
    tg_argument q = tg_job_take(job, "q", TG_TAKES_FLOATS, "bcd");
    tg_job_name(job, 'o', 1);
    take_pages(job, &sides[0]);
    take_pages(job, &sides[1]);
    if (tg_job_extent(job, 's') == 0) {
        tg_job_refuse(job, "the pages of k_pages must not be empty");
    }
    tg_heads_take(job);
    tg_argument lengths = tg_job_take(job, "lengths", TG_TAKES_INTEGERS, "b");
    tg_argument indices = tg_job_take(job, "page_indices", TG_TAKES_INTEGERS, "bn");
    for (int64_t row = 0; job->has_elements && row < tg_job_extent(job, 'b'); row++) {
        check_sequence(job, &lengths, &indices, row);
    }
    tg_heads_split(job, &q);
    tg_job_feed(job, &q, "bhGD");
    tg_job_feed(job, &lengths, "b");
    tg_job_feed(job, &indices, "bn");
    tg_job_expect(job, "out", q.dtype, "bce");
}

static tg_pages build_pages(tg_assembly *assembly, const cache_side *side) {
    tg_node *elements = tg_assembly_take(assembly);
    return (tg_pages){
        elements, tg_form_has(assembly->form, side->letter) ? tg_assembly_take(assembly) : NULL};
}

static void build_paged(tg_assembly *assembly) {
    tg_paged_attention attention = {.keys = build_pages(assembly, &sides[0])};
    attention.values = build_pages(assembly, &sides[1]);
    attention.logits = tg_heads_build_logits(assembly);
    attention.queries = tg_assembly_take(assembly);
    attention.lengths = tg_assembly_take(assembly);
    attention.indices = tg_assembly_take(assembly);
    tg_build_output(assembly->graph,
                    tg_build_paged_attention(assembly->graph, &attention, assembly->programs));
}

const tg_library_function tg_paged_functions[] = {
    {"paged_attention", take_paged, build_paged, NULL},
    {0},
};
