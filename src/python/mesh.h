// What `tegula.mesh` asks of mesh/ and discover/.
#ifndef TG_PYTHON_MESH_H
#define TG_PYTHON_MESH_H

#include <Python.h>

// python/tegula/_native.pyi has their signatures.
extern PyMethodDef tg_python_mesh_functions[];

#endif
