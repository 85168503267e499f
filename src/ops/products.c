// Matrix products, plain and in groups.
#include <inttypes.h>

#include "base/integer.h"
#include "ops/function.h"

// Matmul.

// Gives both the same leading axes, by NumPy's rule.
static void broadcast_batches(const tg_job *job, tg_argument *factors) {
    const tg_shape given[] = {factors[0].shape, factors[1].shape};
    int rank = (int)tg_max(given[0].rank, given[1].rank);
    for (int i = 0; i < 2; i++) {
        while (factors[i].shape.rank < rank) {
            tg_argument_repeat(&factors[i], 0, 1);
        }
    }
    for (int axis = 0; axis < rank - 2; axis++) {
        int which = factors[0].shape.extents[axis] == 1 ? 0 : 1;
        tg_argument *repeated = &factors[which];
        int64_t extent = factors[1 - which].shape.extents[axis];
        if (repeated->shape.extents[axis] == 1) {
            repeated->shape.extents[axis] = extent;
            repeated->strides[axis] = 0;
        }
        if (repeated->shape.extents[axis] != extent) {
            tg_job_refuse(job, "the leading axes of a and b, of shapes %s and %s, do not broadcast",
                          tg_job_shape_text(job, &given[0]), tg_job_shape_text(job, &given[1]));
        }
    }
}

// With one matrix or vector for b, all of a's leading axes are rows.
static void take_rows(tg_job *job, tg_argument a, tg_argument b) {
    bool is_vector = b.shape.rank < 2;
    tg_job_match(job, &a, "*k");
    tg_job_match(job, &b, is_vector ? "k" : "kj");
    tg_job_expect(job, "out", a.dtype, is_vector ? "*" : "*j");
    if (is_vector) {
        tg_argument_repeat(&b, 1, 1);
        tg_job_name(job, 'j', 1);
    }
    tg_argument_merge_leading(&a, 1, 1);
    tg_job_name(job, 'i', a.shape.extents[a.shape.rank - 2]);
    tg_job_feed(job, &a, "*ik");
    tg_job_feed(job, &b, "kj");
}

static void take_matmul(tg_job *job) {
    tg_argument a = tg_job_take(job, "a", TG_TAKES_FLOATS, NULL);
    tg_argument factors[] = {a, tg_job_take(job, "b", 1U << a.dtype, NULL)};
    if (factors[1].shape.rank <= 2 || a.shape.rank == 0) {
        take_rows(job, a, factors[1]);
        return;
    }
    broadcast_batches(job, factors);
    tg_job_match(job, &factors[0], "*ik");
    tg_job_match(job, &factors[1], "*kj");
    tg_job_expect(job, "out", a.dtype, a.shape.rank == 1 ? "*j" : "*ij");
    tg_argument_merge_leading(factors, 2, 2);
    tg_job_feed(job, &factors[0], "*ik");
    tg_job_feed(job, &factors[1], "*kj");
}

// A product of one column becomes a reduction, which reads the matrix once and in order. One row is
// turned into that.
static void build_matmul(tg_assembly *assembly) {
    tg_node *a = tg_assembly_take(assembly);
    tg_node *b = tg_assembly_take(assembly);
    bool is_row = tg_size_is(a->shape.at[a->shape.rank - 2], 1);
    tg_build_output(assembly->graph, tg_build_matmul(assembly->graph, is_row ? b : a,
                                                     is_row ? a : b, is_row, is_row));
}

// With few rows, packing b would take longer than multiplying it.
static const tg_special_case matmul_cases[] = {{'i', 1}, {'j', 1}, {'i', 192}, {0}};

// Groups.

static void take_sizes(tg_job *job) {
    tg_argument sizes = tg_job_take(job, "group_sizes", TG_TAKES_INTEGERS, "g");
    int64_t left = tg_job_extent(job, 'i');
    for (int64_t group = 0; job->has_elements && group < sizes.shape.extents[0]; group++) {
        int64_t size = tg_argument_integer(&sizes, group, 0);
        if (size < 0) {
            tg_job_refuse(job, "group_sizes[%" PRId64 "] is negative: %" PRId64, group, size);
        }
        if (size > left) {
            tg_job_refuse(job, "group_sizes add up to more than the %" PRId64 " rows of lhs",
                          tg_job_extent(job, 'i'));
        }
        left -= size;
    }
    tg_job_feed(job, &sizes, "g");
}

static tg_dtype take_factors(tg_job *job, const char *name, const char *pattern) {
    tg_argument lhs = tg_job_take(job, "lhs", TG_TAKES_FLOATS, "ik");
    tg_argument other = tg_job_take(job, name, 1U << lhs.dtype, pattern);
    tg_job_feed(job, &lhs, "ik");
    tg_job_feed(job, &other, pattern);
    take_sizes(job);
    return lhs.dtype;
}

static void take_grouped(tg_job *job) {
    tg_job_expect(job, "out", take_factors(job, "rhs", "gkj"), "ij");
}

static void build_grouped(tg_assembly *assembly) {
    tg_node **x = assembly->inputs;
    tg_build_output(assembly->graph, tg_build_ragged_matmul(assembly->graph, x[0], x[1], x[2]));
}

// Of rhs, in whose place it takes the gradient of the result. That of lhs is a grouped matmul.
static void take_grouped_gradient(tg_job *job) {
    tg_job_expect(job, "out", take_factors(job, "the gradient", "ij"), "gkj");
}

static void build_grouped_gradient(tg_assembly *assembly) {
    tg_node **x = assembly->inputs;
    tg_build_output(assembly->graph, tg_build_ragged_gradient(assembly->graph, x[0], x[1], x[2]));
}

const tg_library_function tg_product_functions[] = {
    {"matmul", take_matmul, build_matmul, matmul_cases},
    {"grouped_matmul", take_grouped, build_grouped, NULL},
    {"grouped_matmul_gradient", take_grouped_gradient, build_grouped_gradient, NULL},
    {0},
};
