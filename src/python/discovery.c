#include "python/discovery.h"

#include <sys/stat.h>

#include "discover/assignment.h"
#include "discover/host.h"
#include "discover/lease.h"
#include "discover/visibility.h"
#include "python/errors.h"
#include "python/objects.h"

// Each function finds its answer in an arena without the GIL, and then makes objects of it.

typedef struct report {
    tg_inventory inventory;
    tg_visibility visibility;
    const char **reasons; // For each accelerator, and then for the family.
} report;

typedef struct query {
    tg_arena arena;
    tg_probe probe;
    const tg_vendor *vendor; // NULL for all.
    TG_LIST(report) reports;
    tg_names ids;
    tg_variables variables;
    int count;
    int file;
    tg_units units;
} query;

static PyObject *answer(query *q, void (*find)(void *context), PyObject *(*describe)(query *q)) {
    PyThreadState *thread = PyEval_SaveThread();
    q->probe = tg_probe_chosen();
    tg_status status = tg_arena_run(&q->arena, find, q);
    PyEval_RestoreThread(thread);
    bool is_misuse = tg_status_code(status) == TG_INVALID_ARGUMENT;
    PyObject *result =
        status ? tg_python_raise(is_misuse ? PyExc_ValueError : PyExc_RuntimeError, status)
               : describe(q);
    tg_arena_release(&q->arena);
    return result;
}

// A converter for "O&".
static int read_family(PyObject *string, void *out_vendor) {
    const char *name = PyUnicode_AsUTF8AndSize(string, NULL);
    const tg_vendor *vendor = name ? tg_vendor_named(name) : NULL;
    if (name && !vendor) {
        PyErr_Format(PyExc_ValueError, "there is no family %R", string);
    }
    *(const tg_vendor **)out_vendor = vendor;
    return vendor != NULL;
}

static PyObject *number_of(int64_t number, bool is_known) {
    return is_known ? PyLong_FromLongLong(number) : Py_NewRef(Py_None);
}

// With an `owner`, only its own.
static PyObject *ids_of(const tg_units *units, const tg_accelerator *owner) {
    PyObject *ids = PyList_New(0);
    TG_FOR_EACH (unit, units) {
        if (!owner || unit->owner == owner) {
            tg_python_append(&ids, tg_python_text(unit->id));
        }
    }
    return ids;
}

// What needs no machine.

static PyObject *list_families(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    PyObject *list = PyList_New(0);
    for (const tg_vendor *each = tg_vendors; each < tg_vendors + tg_vendor_count; each++) {
        tg_python_append(&list,
                         Py_BuildValue("(sssz)", each->name, each->resource,
                                       each->filters[each->written_filter].names[0], each->type));
    }
    return list;
}

static PyObject *check_amount(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const tg_vendor *vendor = NULL;
    double amount = 0;
    return PyArg_ParseTuple(arguments, "O&d", read_family, &vendor, &amount)
               ? tg_python_text(tg_vendor_check_amount(vendor, amount))
               : NULL;
}

static PyObject *count_on_instance(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const tg_vendor *vendor = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "O&s", read_family, &vendor, &name)) {
        return NULL;
    }
    const tg_instance *instance = tg_vendor_instance(vendor, name);
    return number_of(instance ? instance->count : 0, instance);
}

// The host.

static PyObject *describe_host(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    tg_probe probe = tg_probe_chosen();
    tg_host host;
    tg_status status = tg_host_discover(&probe, &host);
    if (status) {
        return tg_python_raise(PyExc_RuntimeError, status);
    }
    PyObject *sets = PyList_New(0);
    for (int bit = 0; tg_host_feature_names[bit]; bit++) {
        if (host.features >> bit & 1) {
            tg_python_append(&sets, tg_python_text(tg_host_feature_names[bit]));
        }
    }
    return Py_BuildValue(
        "{sNsNsisNsLs(LLL)}", "name", tg_python_text(host.name), "instruction_sets", sets, "cpus",
        host.cpus, "cpu_quota", number_of(host.cpu_quota, host.cpu_quota), "memory_bytes",
        (long long)host.memory_bytes, "cache_bytes", (long long)host.near_cache_bytes,
        (long long)host.core_cache_bytes, (long long)host.shared_cache_bytes);
}

// Surveys.

static tg_machine scan(query *q) {
    struct stat info;
    if (q->probe.root[0] && (stat(q->probe.root, &info) != 0 || !S_ISDIR(info.st_mode))) {
        tg_arena_fail(&q->arena, TG_INVALID_ARGUMENT, "TEGULA_SYSROOT=\"%.200s\" is not a folder",
                      q->probe.root);
    }
    return tg_machine_scan(&q->arena, &q->probe);
}

static tg_inventory take_inventory(query *q) {
    tg_machine machine = scan(q);
    return tg_inventory_take(&q->arena, &machine, q->vendor);
}

static void find_reports(void *context) {
    query *q = context;
    tg_machine machine = scan(q);
    for (const tg_vendor *each = tg_vendors; each < tg_vendors + tg_vendor_count; each++) {
        if (q->vendor && each != q->vendor) {
            continue;
        }
        report found = {.inventory = tg_inventory_take(&q->arena, &machine, each)};
        int count = found.inventory.accelerators.count;
        found.visibility = tg_visibility_read(&q->arena, &found.inventory, TG_MAX_FILTERS);
        found.reasons = TG_NEW(&q->arena, const char *, count + 1);
        for (int i = 0; i <= count; i++) {
            found.reasons[i] =
                tg_visibility_why_not(&q->arena, &found.inventory, &found.visibility,
                                      i < count ? found.inventory.accelerators.items[i] : NULL);
        }
        TG_PUSH(&q->arena, &q->reports, found);
    }
}

static PyObject *describe_accelerator(const report *found, const tg_accelerator *chip) {
    PyObject *links = PyList_New(0);
    TG_FOR_EACH (other, &found->inventory.accelerators) {
        if (tg_accelerator_is_linked(chip, *other)) {
            tg_python_append(&links, PyLong_FromLong((*other)->index));
        }
    }
    // clang-format off
    return Py_BuildValue(
        "{sisNsNsNsNsNsNsNsNsNsNsN}",
        "position", chip->index,
        "name", tg_python_text(chip->name),
        "type", tg_python_text(chip->type),
        "uuid", tg_python_text(chip->uuid),
        "bus_address", tg_python_text(chip->bus_address),
        "numa_node", number_of(chip->numa_node, chip->numa_node >= 0),
        "memory_bytes", number_of(chip->memory_bytes, chip->memory_bytes > 0),
        "compute_capability", number_of(chip->capability, chip->capability > 0),
        "links", links,
        "ids", ids_of(&found->inventory.units, chip),
        "visible_ids", ids_of(&found->visibility.units, chip),
        "reason", tg_python_text(found->reasons[chip->index]));
    // clang-format on
}

static PyObject *describe_reports(query *q) {
    PyObject *list = PyList_New(0);
    TG_FOR_EACH (found, &q->reports) {
        PyObject *accelerators = PyList_New(0);
        TG_FOR_EACH (chip, &found->inventory.accelerators) {
            tg_python_append(&accelerators, describe_accelerator(found, *chip));
        }
        const tg_visibility *visibility = &found->visibility;
        // clang-format off
        tg_python_append(&list, Py_BuildValue(
            "{sssNsNsNsNsN}",
            "family", found->inventory.vendor->name,
            "accelerators", accelerators,
            "visible_ids", visibility->settings ? ids_of(&visibility->units, NULL) : Py_NewRef(Py_None),
            "error", tg_python_text(visibility->error),
            "reason", tg_python_text(found->reasons[found->inventory.accelerators.count]),
            "notes", tg_python_text(found->inventory.notes.items)));
        // clang-format on
    }
    return list;
}

static PyObject *survey(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query q = {0};
    return PyArg_ParseTuple(arguments, "|O&", read_family, &q.vendor)
               ? answer(&q, find_reports, describe_reports)
               : NULL;
}

// Assignments.

static void find_variables(void *context) {
    query *q = context;
    tg_inventory inventory = tg_assignment_needs_inventory(q->vendor)
                                 ? take_inventory(q)
                                 : (tg_inventory){.vendor = q->vendor};
    q->variables = tg_assignment_plan(&q->arena, &inventory, q->ids);
}

static PyObject *describe_variables(query *q) {
    PyObject *list = PyList_New(0);
    TG_FOR_EACH (variable, &q->variables) {
        tg_python_append(&list, Py_BuildValue("(sz)", variable->name, variable->value));
    }
    return list;
}

static PyObject *assign(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query q = {0};
    PyObject *ids = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O!", read_family, &q.vendor, &PyTuple_Type, &ids)) {
        return NULL;
    }
    q.ids.count = (int)PyTuple_Size(ids);
    q.ids.items = (const char **)PyMem_Calloc((size_t)q.ids.count, sizeof *q.ids.items);
    if (!q.ids.items) {
        return PyErr_NoMemory();
    }
    for (int i = 0; i < q.ids.count && !PyErr_Occurred(); i++) {
        q.ids.items[i] = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(ids, i), NULL);
    }
    PyObject *result = PyErr_Occurred() ? NULL : answer(&q, find_variables, describe_variables);
    PyMem_Free((void *)q.ids.items);
    return result;
}

// Leases.

static void find_lease(void *context) {
    query *q = context;
    tg_inventory inventory = take_inventory(q);
    q->units = tg_lease_take(&q->arena, &inventory, q->count, q->file);
}

static PyObject *describe_lease(query *q) {
    return ids_of(&q->units, NULL);
}

static PyObject *lease(PyObject *Py_UNUSED(module), PyObject *arguments) {
    query q = {0};
    return PyArg_ParseTuple(arguments, "O&ii", read_family, &q.vendor, &q.count, &q.file)
               ? answer(&q, find_lease, describe_lease)
               : NULL;
}

PyMethodDef tg_python_discovery_functions[] = {
    {"assign", assign, METH_VARARGS, "The variables that give a process these ids of a family."},
    {"check_amount", check_amount, METH_VARARGS, "What an amount must be, unless it is that."},
    {"count_on_instance", count_on_instance, METH_VARARGS, "Of a family, on a type of EC2's."},
    {"families", list_families, METH_NOARGS, "The name, resource, variable and type of each."},
    {"host", describe_host, METH_NOARGS, "The processor and its limits."},
    {"lease", lease, METH_VARARGS,
     "Locks some of a family's ids in a file, if they come free soon."},
    {"survey", survey, METH_VARARGS, "What the machine has of one family, or of each."},
    {NULL, NULL, 0, NULL},
};
