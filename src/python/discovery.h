// What `tegula.discovery` and `tegula.ray` ask of discover/. A family is given by its name.
#ifndef TG_PYTHON_DISCOVERY_H
#define TG_PYTHON_DISCOVERY_H

#include <Python.h>

// python/tegula/_native.pyi has their signatures.
extern PyMethodDef tg_python_discovery_functions[];

#endif
