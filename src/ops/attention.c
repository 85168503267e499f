// Attention and its gradient.
//
// A form has the letters of ops/heads.h, and 'r' to ask for the second result that the gradient
// needs. It ends with ':' and the mask, if there is one. There, '&' and '|' come before their two
// sides, 'l' takes the numbers left and right, 'c' a size, 'a' an array and 's' two arrays of ids.
#include <math.h>

#include "ops/heads.h"

enum {
    LONGEST_MASK = 63 // Bounds the recursion, and the code.
};

// Taking the mask.

static void feed_distance(tg_job *job, const char *name, double least) {
    double distance = tg_job_number(job, name, least, INFINITY);
    tg_job_feed_integer(job, (int64_t)fmin(distance, (double)TG_MASK_FAR));
}

// Axes that only repeat are given an extent of 1, so that they are summarized once.
static void take_marks(tg_job *job) {
    tg_argument marks = tg_job_take(job, "mask", 1U << TG_BOOL, NULL);
    tg_shape given = marks.shape;
    tg_shape whole = TG_SHAPE(tg_job_extent(job, 'b'), tg_job_extent(job, 'c'),
                              tg_job_extent(job, 'q'), tg_job_extent(job, 'k'));
    while (marks.shape.rank < whole.rank) {
        tg_argument_repeat(&marks, 0, 1);
    }
    int64_t *extents = marks.shape.extents;
    for (int axis = 0; axis < whole.rank; axis++) {
        if (given.rank > whole.rank ||
            (extents[axis] != 1 && extents[axis] != whole.extents[axis])) {
            tg_job_refuse(job, "mask has the shape %s, which does not broadcast to %s",
                          tg_job_shape_text(job, &given), tg_job_shape_text(job, &whole));
        }
        extents[axis] = marks.strides[axis] == 0 && extents[axis] > 1 ? 1 : extents[axis];
    }
    if (extents[1] == 1) {
        tg_argument_split(&marks, 1, 1, 1);
    } else {
        tg_heads_split(job, &marks);
    }
    tg_job_feed(job, &marks, extents[4] == whole.extents[3] ? "????k" : "????1");
}

static tg_dtype take_ids(tg_job *job, uint32_t dtypes, const char *pattern) {
    tg_argument ids = tg_job_take(job, "segment_ids", dtypes, NULL);
    tg_job_match(job, &ids, pattern + (ids.shape.rank == 1));
    if (ids.shape.rank == 1) {
        tg_argument_repeat(&ids, 0, tg_job_extent(job, 'b'));
    }
    tg_job_feed(job, &ids, pattern);
    return ids.dtype;
}

// Gives the rest of the form.
static const char *take_term(tg_job *job, const char *form) {
    switch (*form) {
    case '&':
    case '|':
        return take_term(job, take_term(job, form + 1));
    case 'l':
        feed_distance(job, "the left of a local mask", 0);
        feed_distance(job, "the right of a local mask", 0);
        break;
    case 'c':
        feed_distance(job, "the size of a chunked mask", 1);
        break;
    case 'a':
        take_marks(job);
        break;
    case 's':
        take_ids(job, 1U << take_ids(job, TG_TAKES_INTEGERS, "bq"), "bk");
        break;
    default:
        tg_job_refuse(job, "mask is of no known kind");
    }
    return form + 1;
}

static void take_mask(tg_job *job) {
    const char *colon = strchr(job->request->form, ':');
    if (colon && strlen(colon + 1) > LONGEST_MASK) {
        tg_job_refuse(job, "mask must be made of at most %d masks", (LONGEST_MASK + 1) / 2);
    }
    if (colon) {
        take_term(job, colon + 1);
    }
}

// Taking the rest.

static tg_dtype take_operands(tg_job *job) {
    tg_argument q = tg_job_take(job, "q", TG_TAKES_FLOATS, "bcqd");
    tg_argument k = tg_job_take(job, "k", 1U << q.dtype, "bhkd");
    tg_argument v = tg_job_take(job, "v", 1U << q.dtype, "bhke");
    tg_heads_take(job);
    tg_heads_split(job, &q);
    tg_job_feed(job, &q, "bhgqD");
    tg_job_feed(job, &k, "bhkD");
    tg_job_feed(job, &v, "bhkE");
    take_mask(job);
    return q.dtype;
}

static void take_attention(tg_job *job) {
    tg_job_expect(job, "out", take_operands(job), "bcqe");
    if (tg_form_has(job->request->form, 'r')) {
        tg_job_expect(job, "the log totals", TG_F32, "bcq");
    }
}

static void take_by_head(tg_job *job, const char *name, tg_dtype dtype, bool has_width) {
    tg_argument x = tg_job_take(job, name, 1U << dtype, has_width ? "bcqe" : "bcq");
    tg_heads_split(job, &x);
    tg_job_feed(job, &x, has_width ? "bhgqE" : "bhgq");
}

static void take_gradient(tg_job *job) {
    tg_dtype dtype = take_operands(job);
    take_by_head(job, "out", dtype, true);
    take_by_head(job, "the log totals", TG_F32, false);
    take_by_head(job, "the gradient", dtype, true);
    tg_job_expect(job, "the gradient of q", dtype, "bcqd");
    tg_job_expect(job, "the gradient of k", dtype, "bhkd");
    tg_job_expect(job, "the gradient of v", dtype, "bhke");
}

// Building.

static const tg_node_mask *build_term(tg_assembly *assembly, const char **form) {
    static const struct {
        char letter;
        tg_key_mask_kind kind;
        int operands;
    } terms[] = {
        {'&', TG_KEYS_OF_BOTH, 0}, {'|', TG_KEYS_OF_EITHER, 0}, {'l', TG_KEYS_NEAR, 2},
        {'c', TG_KEYS_CHUNK, 1},   {'a', TG_KEYS_MARKED, 1},    {'s', TG_KEYS_SEGMENT, 2},
    };

    int row = 0;
    while (row < TG_COUNT_OF(terms) - 1 && terms[row].letter != **form) {
        row++;
    }
    ++*form;
    tg_node_mask *mask = TG_NEW(assembly->graph->arena, tg_node_mask, 1);
    mask->kind = terms[row].kind;
    for (int i = 0; i < 2; i++) {
        mask->operands[i] = i < terms[row].operands ? tg_assembly_take(assembly) : NULL;
        mask->sides[i] = terms[row].operands == 0 ? build_term(assembly, form) : NULL;
    }
    return mask;
}

static tg_attention build_operands(tg_assembly *assembly) {
    tg_attention attention = {.logits = tg_heads_build_logits(assembly)};
    attention.queries = tg_assembly_take(assembly);
    attention.keys = tg_assembly_take(assembly);
    attention.values = tg_assembly_take(assembly);
    const char *form = strchr(assembly->form, ':');
    if (form) {
        form++;
        attention.mask = build_term(assembly, &form);
    }
    return attention;
}

static void build_attention(tg_assembly *assembly) {
    tg_attention attention = build_operands(assembly);
    tg_node *log_totals = NULL;
    tg_build_output(assembly->graph,
                    tg_build_attention(assembly->graph, &attention,
                                       tg_form_has(assembly->form, 'r') ? &log_totals : NULL));
    if (log_totals) {
        tg_build_output(assembly->graph, log_totals);
    }
}

static void build_gradient(tg_assembly *assembly) {
    tg_attention attention = build_operands(assembly);
    tg_attention_trace trace = {assembly->inputs[0], assembly->inputs[1], assembly->inputs[2]};
    tg_node *gradients[3];
    tg_build_attention_gradient(assembly->graph, &attention, &trace, assembly->programs, gradients);
    for (int i = 0; i < 3; i++) {
        tg_build_output(assembly->graph, gradients[i]);
    }
}

const tg_library_function tg_attention_functions[] = {
    {"attention", take_attention, build_attention, NULL},
    {"attention_gradient", take_gradient, build_gradient, NULL},
    {0},
};
