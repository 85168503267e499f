// `tegula._native`: what the Python package asks of libtegula, through the stable ABI.
#include <Python.h>

#include "discover/host.h"
#include "trace/counters.h"

// Consumes the status, and gives NULL for the caller to return.
static PyObject *raise_status(tg_status status) {
    bool is_memory = tg_status_code(status) == TG_RESOURCE_EXHAUSTED;
    PyErr_Format(is_memory ? PyExc_MemoryError : PyExc_RuntimeError, "%s",
                 tg_status_message(status));
    tg_status_free(status);
    return NULL;
}

static PyObject *list_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    const tg_host *host = NULL;
    tg_status status = tg_host_get(&host);
    if (status) {
        return raise_status(status);
    }
    // The format replaces bytes that are not UTF-8, where a plain conversion would raise.
    return Py_BuildValue("[(sNsL)]", "cpu:0", PyUnicode_FromFormat("%s", host->name), "cpu",
                         (long long)host->memory_bytes);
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

static PyMethodDef functions[] = {
    {"devices", list_devices, METH_NOARGS, "The id, name, driver and memory of each device."},
    {"stats", read_counters, METH_NOARGS, "The process's counters, by name."},
    {"version", get_version, METH_NOARGS, "The version of the library."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "tegula._native",
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__native(void) {
    return PyModuleDef_Init(&definition);
}
