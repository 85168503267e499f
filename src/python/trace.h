// The functions of the extension that show what Tegula does.
#ifndef TG_PYTHON_TRACE_H
#define TG_PYTHON_TRACE_H

#include <Python.h>

extern PyMethodDef tg_python_trace_functions[];

#endif
