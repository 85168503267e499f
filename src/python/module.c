// `tegula._native`: what the Python package asks of libtegula, through the stable ABI.
#include <Python.h>

#include "base/settings.h"
#include "graph/conformance.h"
#include "python/discovery.h"
#include "python/errors.h"
#include "python/health.h"
#include "python/kernel.h"
#include "python/mesh.h"
#include "python/objects.h"
#include "python/ops.h"
#include "python/trace.h"
#include "runtime/devices.h"
#include "trace/counters.h"
#include "trace/events.h"
#include "xla/call.h"
#include "xla/handler.h"

// Raises ValueError unless the variables are understood.
static const tg_settings *get_settings(void) {
    const tg_settings *settings = NULL;
    tg_status status = tg_status_first(tg_settings_get(&settings), tg_runtime_check_settings());
    if (status) {
        tg_python_raise(PyExc_ValueError, status);
        return NULL;
    }
    return settings;
}

static PyObject *describe_device(const tg_device *device) {
    // The format replaces bytes that are not UTF-8, where a plain conversion would raise.
    return Py_BuildValue("(sNsL)", device->id, PyUnicode_FromFormat("%s", device->description.name),
                         device->driver->name, (long long)device->description.memory_bytes);
}

static PyObject *list_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    if (!get_settings()) {
        return NULL;
    }
    tg_devices devices;
    PyThreadState *thread = PyEval_SaveThread();
    tg_status status = tg_runtime_all_devices(&devices);
    PyEval_RestoreThread(thread);
    if (status) {
        return tg_python_raise(PyExc_RuntimeError, status);
    }
    PyObject *list = PyList_New(0);
    for (int i = 0; i < devices.count; i++) {
        tg_python_append(&list, describe_device(devices.items[i]));
    }
    return list;
}

static PyObject *leave_to_framework(PyObject *Py_UNUSED(module), PyObject *string) {
    const char *name = PyUnicode_AsUTF8AndSize(string, NULL);
    if (!name) {
        return NULL;
    }
    tg_status status = tg_runtime_leave_to_framework(name);
    if (status) {
        return tg_python_raise(PyExc_RuntimeError, status);
    }
    Py_RETURN_NONE;
}

static PyObject *read_counters(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    PyObject *counters = PyDict_New();
    for (tg_counter counter = 0; counters && counter < TG_COUNTER_COUNT; counter++) {
        PyObject *value = PyLong_FromLongLong(tg_counter_read(counter));
        if (!value || PyDict_SetItemString(counters, tg_counter_name(counter), value) < 0) {
            Py_CLEAR(counters);
        }
        Py_XDECREF(value);
    }
    return counters;
}

static PyObject *get_version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    return PyUnicode_FromString(TG_VERSION);
}

static PyObject *read_settings(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    const tg_settings *settings = get_settings();
    if (!settings) {
        return NULL;
    }
    return Py_BuildValue("{sNsNsN}", "disable", PyBool_FromLong(settings->disable), "strict",
                         PyBool_FromLong(settings->strict), "check_kernels",
                         PyBool_FromLong(settings->check_kernels));
}

static PyObject *fall_back(PyObject *Py_UNUSED(module), PyObject *message) {
    static atomic_bool warned;
    PyObject *bytes = PyUnicode_AsEncodedString(message, "utf-8", "replace");
    if (!bytes) {
        return NULL;
    }
    tg_log_warn_once(&warned, "%s", PyBytes_AsString(bytes));
    tg_counter_add(TG_COUNTER_FALLBACKS, 1);
    TG_TRACE(LEFT, "kernel", .detail = PyBytes_AsString(bytes));
    Py_DECREF(bytes);
    Py_RETURN_NONE;
}

static PyObject *compile_kernel(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *text = NULL;
    Py_ssize_t size = 0;
    int peers = 0;
    if (!PyArg_ParseTuple(arguments, "s#|i", &text, &size, &peers)) {
        return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    tg_status status = tg_xla_call_prepare(text, (size_t)size, peers);
    PyEval_RestoreThread(thread);
    if (status) {
        return tg_python_raise(PyExc_RuntimeError, status);
    }
    Py_RETURN_NONE;
}

static PyObject *describe_handler(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    return Py_BuildValue("(ii)NNNN", TG_XLA_API_MAJOR, TG_XLA_API_MINOR,
                         PyCapsule_New((void *)tg_xla_handle, NULL, NULL),
                         PyCapsule_New(&tg_xla_state_id, NULL, NULL),
                         PyCapsule_New((void *)&tg_xla_state_info, NULL, NULL),
                         PyCapsule_New((void *)tg_xla_handle_request, NULL, NULL));
}

static PyObject *run_conformance(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name = NULL;
    const char *filter = NULL;
    unsigned long long seed = 0;
    int is_quick = 0;
    int as_json = 0;
    if (!PyArg_ParseTuple(arguments, "sKzpp", &name, &seed, &filter, &is_quick, &as_json)) {
        return NULL;
    }
    tg_conformance_options options = {seed, filter, is_quick, as_json};
    tg_device *device = NULL;
    bool has_passed = false;
    PyThreadState *thread = PyEval_SaveThread();
    tg_status status = tg_runtime_open_device(name, &device);
    status = status ? status : tg_conformance_run(device, &options, stdout, &has_passed);
    PyEval_RestoreThread(thread);
    return status ? tg_python_raise(PyExc_RuntimeError, status) : PyBool_FromLong(has_passed);
}

static PyMethodDef functions[] = {
    {"compile", compile_kernel, METH_VARARGS,
     "Loads the kernel of a custom call into the process."},
    {"conformance", run_conformance, METH_VARARGS,
     "Runs the suite on a device, reports to standard output, and tells whether it passed."},
    {"devices", list_devices, METH_NOARGS, "The id, name, driver and memory of each device."},
    {"fall_back", fall_back, METH_O, "Counts a fallback, and warns of the first."},
    {"launch", tg_python_launch, METH_VARARGS, "Runs a loaded kernel on memory of the host."},
    {"leave_to_framework", leave_to_framework, METH_O, "Keeps `gpu` off a driver's cards."},
    {"load", tg_python_load, METH_O, "Loads the kernel of a custom call, for `launch`."},
    {"request", tg_python_request, METH_VARARGS, "Runs or checks a call of the kernel library."},
    {"settings", read_settings, METH_NOARGS, "The switches that the environment sets."},
    {"stats", read_counters, METH_NOARGS, "The process's counters, by name."},
    {"version", get_version, METH_NOARGS, "The version of the library."},
    {"xla_handler", describe_handler, METH_NOARGS,
     "The API version, and capsules: the kernels' handler, its type id and info, the library's."},
    {NULL, NULL, 0, NULL},
};

static int add_functions(PyObject *module) {
    bool has_failed = PyModule_AddFunctions(module, tg_python_discovery_functions) < 0 ||
                      PyModule_AddFunctions(module, tg_python_health_functions) < 0 ||
                      PyModule_AddFunctions(module, tg_python_mesh_functions) < 0 ||
                      PyModule_AddFunctions(module, tg_python_trace_functions) < 0;
    return has_failed ? -1 : 0;
}

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tegula._native",
    .m_methods = functions,
    .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, (void *)add_functions}, {0, NULL}},
};

PyMODINIT_FUNC PyInit__native(void) {
    return PyModuleDef_Init(&definition);
}
