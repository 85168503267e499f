// What `tegula doctor` asks about the cache and the drivers.
#ifndef TG_PYTHON_HEALTH_H
#define TG_PYTHON_HEALTH_H

#include <Python.h>

// python/tegula/_native.pyi has their signatures.
extern PyMethodDef tg_python_health_functions[];

#endif
