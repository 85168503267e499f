// The recipe for the host or a device.
#include "discover/host.h"
#include "graph/execute/recipe.h"
#include "runtime/runtime.h"

// The weights themselves take as much again, and the calls need room too.
enum {
    MEMORY_PER_CACHE_BYTE = 3
};

#define ASSUMED_MEMORY_BYTES ((int64_t)4 << 30)

tg_status tg_executable_create_all(tg_device *device, int count,
                                   void (*build)(tg_graph *graph, void *context),
                                   void *const *contexts, tg_executable **out_executables) {
    const tg_host *host = NULL;
    TG_TRY(tg_host_get(&host));
    int64_t memory_bytes = host->memory_bytes ? host->memory_bytes : ASSUMED_MEMORY_BYTES;
    tg_recipe recipe = {.cache_limit = memory_bytes / MEMORY_PER_CACHE_BYTE,
                        .build = build,
                        .compile = tg_program_compile};
    if (device && !tg_device_is_host(device)) {
        recipe.target = device->target;
        recipe.cache_limit = device->description.memory_bytes / MEMORY_PER_CACHE_BYTE;
    } else {
        TG_TRY(tg_runtime_host_target(&recipe.target));
    }
    return tg_executable_create_by(&recipe, count, contexts, out_executables);
}

tg_status tg_executable_create(tg_device *device, void (*build)(tg_graph *graph, void *context),
                               void *context, tg_executable **out_executable) {
    return tg_executable_create_all(device, 1, build, &context, out_executable);
}
