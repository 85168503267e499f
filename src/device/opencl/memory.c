// Gives OpenCL's buffers, which have no addresses, made-up ones that offsets can be added to.
//
// An address is a mark, the number of a block, and an offset. The mark makes it one that no 64-bit
// processor maps for a user, even if it ignores the top byte, so a host that follows it faults.
#include <inttypes.h>
#include <stdlib.h>

#include "base/integer.h"
#include "base/pages.h"
#include "device/opencl/parts.h"

enum {
    OFFSET_BITS = 38,
    NUMBER_BITS = 17,
    MAX_BLOCKS = 1 << NUMBER_BITS,
};

static const uint64_t mark = (uint64_t)0x81 << (OFFSET_BITS + NUMBER_BITS);

// It changes only while no one has its address, so reading it takes no lock.
typedef struct block {
    const tg_opencl_device *device; // NULL while it is free.
    tg_cl_memory memory;
    int64_t bytes;
    struct block *next_free;
} block;

typedef struct pinned {
    struct pinned *next;
    tg_cl_memory memory;
    char *mapped;
} pinned;

static struct {
    pthread_mutex_t mutex;
    block *first_free;
    int used; // The blocks from here on have never been.
    pinned *pins;
} pool = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static block blocks[MAX_BLOCKS];

// Addresses.

static void *enter_block(block entered) {
    pthread_mutex_lock(&pool.mutex);
    block *slot = pool.first_free;
    if (slot) {
        pool.first_free = slot->next_free;
    } else if (pool.used < MAX_BLOCKS) {
        slot = &blocks[pool.used++];
    }
    pthread_mutex_unlock(&pool.mutex);
    if (!slot) {
        return NULL;
    }
    *slot = entered;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (void *)(mark | (uint64_t)(slot - blocks) << OFFSET_BITS);
}

static block *find_block(const tg_opencl_device *device, const void *address) {
    uint64_t number = ((uintptr_t)address ^ mark) >> OFFSET_BITS;
    return number < MAX_BLOCKS && blocks[number].device == device ? &blocks[number] : NULL;
}

tg_status tg_opencl_locate(const tg_opencl_device *device, const void *address, int64_t bytes,
                           tg_opencl_place *out_place) {
    const block *found = find_block(device, address);
    if (!found) {
        return tg_status_make(TG_INVALID_ARGUMENT, "%p is not an address on the device", address);
    }
    int64_t offset = (int64_t)((uintptr_t)address & (((uint64_t)1 << OFFSET_BITS) - 1));
    if (bytes > 0 && bytes > found->bytes - offset) {
        return tg_status_make(TG_INVALID_ARGUMENT,
                              "%" PRId64 " bytes at offset %" PRId64 " overrun a block of %" PRId64,
                              bytes, offset, found->bytes);
    }
    *out_place = (tg_opencl_place){found->memory, offset};
    return NULL;
}

// The device's memory.

static tg_status check_allocation(int32_t error) {
    if (error == TG_CL_OUT_OF_RESOURCES || error == TG_CL_MAP_FAILURE ||
        error == TG_CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) {
        return tg_status_make(TG_RESOURCE_EXHAUSTED, "out of memory (OpenCL's error %d)", error);
    }
    return tg_opencl_check(error, "an allocation");
}

// Most platforms find room for a buffer at its first use, when it is too late to say there is none.
static tg_status create_resident(tg_opencl_device *device, int64_t bytes, void **out_address) {
    int32_t error = 0;
    tg_cl_memory memory =
        tg_cl.CreateBuffer(device->context, TG_CL_MEM_READ_WRITE, (size_t)bytes, NULL, &error);
    TG_TRY(check_allocation(error));
    tg_cl_event moved = NULL;
    error = tg_cl.EnqueueMigrateMemObjects(
        device->service, 1, &memory, TG_CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, &moved);
    tg_status status = check_allocation(tg_opencl_await(device->service, error, moved));
    *out_address = status ? NULL : enter_block((block){device, memory, bytes, NULL});
    if (*out_address) {
        return NULL;
    }
    tg_cl.ReleaseMemObject(memory);
    return status ? status
                  : tg_status_make(TG_RESOURCE_EXHAUSTED, "%d blocks are in use", MAX_BLOCKS);
}

tg_status tg_opencl_allocate(tg_driver_device *handle, int64_t bytes, void **out_address) {
    tg_opencl_device *device = (tg_opencl_device *)handle;
    TG_OPENCL_TAKE_TURN(device);
    // An atomic on a narrow element swaps the whole word.
    bytes = tg_round_up(bytes, sizeof(uint32_t));
    // Some platforms would go on allocating, and page to the host at every launch.
    int64_t earlier = atomic_fetch_add(&device->allocated_bytes, bytes);
    bool fits = earlier + bytes <= device->description.memory_bytes;
    tg_status status =
        fits ? create_resident(device, bytes, out_address) : tg_status_out_of_memory();
    if (status) {
        device->allocated_bytes -= bytes;
    }
    return status;
}

// OpenCL keeps a buffer for as long as commands use it.
void tg_opencl_release(tg_driver_device *handle, void *address) {
    tg_opencl_device *device = (tg_opencl_device *)handle;
    TG_OPENCL_TAKE_TURN(device);
    block *released = find_block(device, address);
    if (released) {
        tg_cl.ReleaseMemObject(released->memory);
        device->allocated_bytes -= released->bytes;
        pthread_mutex_lock(&pool.mutex);
        *released = (block){.next_free = pool.first_free};
        pool.first_free = released;
        pthread_mutex_unlock(&pool.mutex);
    }
}

// OpenCL does not tell what other processes have taken.
tg_status tg_opencl_count_free_bytes(tg_driver_device *handle, int64_t *out_bytes) {
    const tg_opencl_device *device = (tg_opencl_device *)handle;
    *out_bytes = tg_max(0, device->description.memory_bytes - device->allocated_bytes);
    return NULL;
}

// Pinned memory is a buffer on the host that stays mapped.

static char *aligned_start(const pinned *pin) {
    return pin->mapped + -(uintptr_t)pin->mapped % TG_BUFFER_ALIGNMENT;
}

static tg_status map_pinned(const tg_opencl_device *device, size_t bytes, pinned *pin) {
    int32_t error = 0;
    pin->memory = tg_cl.CreateBuffer(
        device->context, TG_CL_MEM_READ_WRITE | TG_CL_MEM_ALLOC_HOST_PTR, bytes, NULL, &error);
    TG_TRY(check_allocation(error));
    pin->mapped =
        tg_cl.EnqueueMapBuffer(device->service, pin->memory, true, TG_CL_MAP_READ | TG_CL_MAP_WRITE,
                               0, bytes, 0, NULL, NULL, &error);
    if (error) {
        tg_cl.ReleaseMemObject(pin->memory);
    }
    return check_allocation(error);
}

tg_status tg_opencl_allocate_pinned(tg_driver_device *handle, int64_t bytes, void **out_memory) {
    const tg_opencl_device *device = (tg_opencl_device *)handle;
    TG_OPENCL_TAKE_TURN(device);
    pinned *pin = malloc(sizeof *pin);
    if (!pin) {
        return tg_status_out_of_memory();
    }
    tg_status status = map_pinned(device, (size_t)bytes + TG_BUFFER_ALIGNMENT, pin);
    if (status) {
        free(pin);
        return status;
    }
    *out_memory = aligned_start(pin);
    pthread_mutex_lock(&pool.mutex);
    pin->next = pool.pins;
    pool.pins = pin;
    pthread_mutex_unlock(&pool.mutex);
    return NULL;
}

void tg_opencl_release_pinned(tg_driver_device *handle, void *memory) {
    const tg_opencl_device *device = (tg_opencl_device *)handle;
    TG_OPENCL_TAKE_TURN(device);
    pthread_mutex_lock(&pool.mutex);
    pinned **link = &pool.pins;
    while (*link && aligned_start(*link) != memory) {
        link = &(*link)->next;
    }
    pinned *pin = *link;
    *link = pin ? pin->next : NULL;
    pthread_mutex_unlock(&pool.mutex);
    if (pin) {
        tg_cl.EnqueueUnmapMemObject(device->service, pin->memory, pin->mapped, 0, NULL, NULL);
        tg_cl.Finish(device->service);
        tg_cl.ReleaseMemObject(pin->memory);
        free(pin);
    }
}
