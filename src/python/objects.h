// Small steps in making Python's objects, which pass a failure on.
#ifndef TG_PYTHON_OBJECTS_H
#define TG_PYTHON_OBJECTS_H

#include <Python.h>

// None for NULL or "". Bytes that are not UTF-8 are replaced.
static inline PyObject *tg_python_text(const char *text) {
    return text && text[0] ? PyUnicode_FromFormat("%s", text) : Py_NewRef(Py_None);
}

// Consumes `item`. A failure clears the list.
static inline void tg_python_append(PyObject **list, PyObject *item) {
    if (*list && (!item || PyList_Append(*list, item) < 0)) {
        Py_CLEAR(*list);
    }
    Py_XDECREF(item);
}

#endif
