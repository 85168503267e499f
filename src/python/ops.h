// The kernel library for Python.
#ifndef TG_PYTHON_OPS_H
#define TG_PYTHON_OPS_H

#include <Python.h>

// request(name, form, device, numbers, arrays, result_count, runs): see ops/request.h. The results
// are the last of the arrays. Each is a DLPack capsule, or has the buffer protocol.
PyObject *tg_python_request(PyObject *module, PyObject *arguments);

#endif
