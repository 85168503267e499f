// Kernels in tile IR that Python launches itself, on memory that it owns.
#ifndef TG_PYTHON_KERNEL_H
#define TG_PYTHON_KERNEL_H

#include <Python.h>

// load(text) gives a capsule that holds the kernel.
PyObject *tg_python_load(PyObject *module, PyObject *string);

// launch(kernel, addresses, sizes, result_count, most_threads). There is an address and a size in
// bytes for each operand, and then for each result. The caller keeps that memory alive.
PyObject *tg_python_launch(PyObject *module, PyObject *arguments);

#endif
