// The executables of the kernel library, which the process keeps.
//
// One serves all jobs that differ only in numbers, strides and the extents of small letters.
#ifndef TG_OPS_CATALOG_H
#define TG_OPS_CATALOG_H

#include "graph/executable.h"
#include "ops/function.h"

// Compiles it if it is new. A `device` of NULL is the host. Runs inside a run of the job's arena.
tg_executable *tg_catalog_find(const tg_library_function *function, const tg_job *job,
                               tg_device *device);

#endif
