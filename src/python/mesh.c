#include "python/mesh.h"

#include <string.h>

#include "discover/wiring.h"
#include "mesh/mesh.h"
#include "python/errors.h"
#include "python/objects.h"

// Lists of integers come as the bytes of an array of int.
typedef struct integers {
    const char *bytes;
    Py_ssize_t size;
} integers;

typedef struct query {
    tg_arena arena;
    tg_core sides;
    int wraps[3];
    integers links; // Their bytes are NULL for a grid.
    integers sizes;
    PyObject *options;
    tg_snake_options snakes;
    tg_topology topology;
    tg_mesh mesh;
    tg_hops hops[TG_MAX_MESH_RANK];
    int joins_cores;
    tg_wiring wiring;
} query;

// Runs `work` without the GIL. Raises and gives false if it fails.
static bool run(query *q, void (*work)(void *context)) {
    PyThreadState *thread = PyEval_SaveThread();
    tg_status status = tg_arena_run(&q->arena, work, q);
    PyEval_RestoreThread(thread);
    bool has_passed = !status;
    if (status) {
        tg_python_raise(PyExc_ValueError, status);
    }
    return has_passed;
}

// A converter for "O&".
static int read_topology(PyObject *description, void *out_query) {
    query *q = out_query;
    int *sides = q->sides.at;
    return PyArg_ParseTuple(description, "(iiii)(ppp)z#", &sides[0], &sides[1], &sides[2],
                            &sides[3], &q->wraps[0], &q->wraps[1], &q->wraps[2], &q->links.bytes,
                            &q->links.size);
}

static void make_topology(void *context) {
    query *q = context;
    int count = (int)(q->links.size / (Py_ssize_t)sizeof(tg_link));
    const bool wraps[] = {q->wraps[0], q->wraps[1], q->wraps[2]};
    q->topology = tg_topology_grid(&q->arena, q->sides, wraps);
    if (q->links.bytes) {
        tg_links links = {tg_arena_copy(&q->arena, q->links.bytes, count, sizeof(tg_link)), count,
                          count};
        q->topology =
            tg_topology_graph(&q->arena, q->sides.at[TG_MESH_X], q->sides.at[TG_MESH_CORE], &links);
    }
}

static PyObject *check_topology(PyObject *Py_UNUSED(module), PyObject *description) {
    query q = {0};
    bool is_valid = read_topology(description, &q) && run(&q, make_topology);
    tg_arena_release(&q.arena);
    return is_valid ? Py_NewRef(Py_None) : NULL;
}

static void make_mesh(void *context) {
    query *q = context;
    tg_mesh *mesh = &q->mesh;
    make_topology(q);
    *mesh = (tg_mesh){&q->topology, .rank = (int)(q->sizes.size / (Py_ssize_t)sizeof(int))};
    if (mesh->rank < 1 || mesh->rank > TG_MAX_MESH_RANK) {
        tg_arena_fail(&q->arena, TG_INVALID_ARGUMENT, "shape must have 1 to %d sizes",
                      TG_MAX_MESH_RANK);
    }
    memcpy(mesh->sizes, q->sizes.bytes, (size_t)mesh->rank * sizeof(int));
    if (q->options) {
        tg_mesh_order_snakes(&q->arena, &q->snakes, mesh);
    } else {
        tg_mesh_order_short(&q->arena, mesh);
    }
    for (int i = 0; i < mesh->rank; i++) {
        q->hops[i] = tg_mesh_hops(mesh, i);
    }
}

static bool read_options(PyObject *tuple, tg_snake_options *out_options) {
    int *axes = out_options->ring_axes;
    int *bounds = out_options->ring_bounds.at;
    int flags[3] = {0};
    if (!PyArg_ParseTuple(tuple, "i(iiii)(iiii)ppp", &out_options->ring_dims, &axes[0], &axes[1],
                          &axes[2], &axes[3], &bounds[0], &bounds[1], &bounds[2], &bounds[3],
                          &flags[0], &flags[1], &flags[2])) {
        return false;
    }
    for (int i = 0; i < TG_MESH_AXES; i++) {
        axes[i] &= TG_MESH_AXES - 1;
    }
    out_options->can_split_host_across_rings = flags[0];
    out_options->build_ring_across_rings = flags[1];
    out_options->rotate_ring_across_rings = flags[2];
    return true;
}

static PyObject *describe_mesh(const query *q) {
    PyObject *cores = PyList_New(0);
    PyObject *hops = PyList_New(0);
    for (int i = 0; i < tg_core_volume(q->sides); i++) {
        const int *at = q->mesh.cores[i].at;
        tg_python_append(&cores, Py_BuildValue("(iiii)", at[0], at[1], at[2], at[3]));
    }
    for (int i = 0; i < q->mesh.rank; i++) {
        tg_python_append(&hops,
                         Py_BuildValue("(iL)", q->hops[i].worst, (long long)q->hops[i].total));
    }
    return Py_BuildValue("(NN)", cores, hops);
}

static PyObject *order_mesh(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query q = {0};
    bool is_made = PyArg_ParseTuple(arguments, "O&y#|O!", read_topology, &q, &q.sizes.bytes,
                                    &q.sizes.size, &PyTuple_Type, &q.options) &&
                   (!q.options || read_options(q.options, &q.snakes)) && run(&q, make_mesh);
    PyObject *result = is_made ? describe_mesh(&q) : NULL;
    tg_arena_release(&q.arena);
    return result;
}

static void find_wiring(void *context) {
    query *q = context;
    tg_probe probe = tg_probe_chosen();
    q->wiring = tg_wiring_discover(&q->arena, &probe, q->joins_cores);
}

static PyObject *describe_wiring(const tg_wiring *wiring) {
    const int *sides = wiring->sides;
    return Py_BuildValue("(iiii)(iii)y#i", sides[0], sides[1], sides[2], wiring->cores,
                         wiring->wraps[0], wiring->wraps[1], wiring->wraps[2], wiring->hops,
                         (Py_ssize_t)sides[0] * sides[0], wiring->spans_hosts ? wiring->host : -1);
}

static PyObject *discover_wiring(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query q = {0};
    bool is_found = PyArg_ParseTuple(arguments, "p", &q.joins_cores) && run(&q, find_wiring);
    PyObject *result = is_found ? describe_wiring(&q.wiring) : NULL;
    tg_arena_release(&q.arena);
    return result;
}

PyMethodDef tg_python_mesh_functions[] = {
    {"check_topology", check_topology, METH_O, "Raises ValueError unless it makes sense."},
    {"order_mesh", order_mesh, METH_VARARGS,
     "The cores of a mesh, and the hops of each dimension."},
    {"wiring", discover_wiring, METH_VARARGS, "The sides, wraps, hops and host of this machine's."},
    {NULL, NULL, 0, NULL},
};
