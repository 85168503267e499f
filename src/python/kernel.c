#include "python/kernel.h"

#include "python/errors.h"
#include "xla/call.h"

static const char capsule_name[] = "tegula.kernel";

static void destroy(PyObject *capsule) {
    tg_xla_call_destroy(PyCapsule_GetPointer(capsule, capsule_name));
}

PyObject *tg_python_load(PyObject *Py_UNUSED(module), PyObject *string) {
    Py_ssize_t size = 0;
    const char *text = PyUnicode_AsUTF8AndSize(string, &size);
    if (!text) {
        return NULL;
    }
    tg_xla_call *call = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    tg_status status = tg_xla_call_create(text, (size_t)size, 0, &call);
    PyEval_RestoreThread(thread);
    if (status) {
        return tg_python_raise(PyExc_RuntimeError, status);
    }
    PyObject *capsule = PyCapsule_New(call, capsule_name, destroy);
    if (!capsule) {
        tg_xla_call_destroy(call);
    }
    return capsule;
}

static bool read_buffers(PyObject *addresses, PyObject *sizes, tg_xla_memory *out_buffers) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(sizes); i++) {
        PyObject *address = PyList_GetItem(addresses, i);
        out_buffers[i].data = address ? PyLong_AsVoidPtr(address) : NULL;
        out_buffers[i].bytes = PyErr_Occurred() ? 0 : PyLong_AsLongLong(PyTuple_GetItem(sizes, i));
        if (PyErr_Occurred()) {
            return false;
        }
    }
    return true;
}

static PyObject *run(const tg_xla_call *call, const tg_xla_memory *buffers, int operand_count,
                     int result_count, int most_threads) {
    PyThreadState *thread = PyEval_SaveThread();
    tg_status status = tg_xla_call_run_on(call, buffers, operand_count, result_count, most_threads);
    PyEval_RestoreThread(thread);
    if (status) {
        return tg_python_raise(PyExc_RuntimeError, status);
    }
    Py_RETURN_NONE;
}

PyObject *tg_python_launch(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule = NULL;
    PyObject *addresses = NULL;
    PyObject *sizes = NULL;
    int result_count = 0;
    int most_threads = 0;
    if (!PyArg_ParseTuple(arguments, "OO!O!ii", &capsule, &PyList_Type, &addresses, &PyTuple_Type,
                          &sizes, &result_count, &most_threads)) {
        return NULL;
    }
    const tg_xla_call *call = PyCapsule_GetPointer(capsule, capsule_name);
    if (!call) {
        return NULL;
    }
    int count = (int)PyTuple_Size(sizes);
    tg_xla_memory *buffers = PyMem_Calloc((size_t)count, sizeof *buffers);
    if (!buffers) {
        return PyErr_NoMemory();
    }
    PyObject *result = read_buffers(addresses, sizes, buffers)
                           ? run(call, buffers, count - result_count, result_count, most_threads)
                           : NULL;
    PyMem_Free(buffers);
    return result;
}
