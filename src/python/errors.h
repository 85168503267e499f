// Failures as Python's exceptions.
#ifndef TG_PYTHON_ERRORS_H
#define TG_PYTHON_ERRORS_H

#include <Python.h>
#include <stdbool.h>

#include "base/status.h"

// Consumes the status, and gives NULL for the caller to return. A lack of memory is a MemoryError,
// and all else is of `type`.
static inline PyObject *tg_python_raise(PyObject *type, tg_status status) {
    bool is_memory = tg_status_code(status) == TG_RESOURCE_EXHAUSTED;
    PyErr_Format(is_memory ? PyExc_MemoryError : type, "%s", tg_status_message(status));
    tg_status_free(status);
    return NULL;
}

#endif
