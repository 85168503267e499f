#include "xla/on_device.h"

#include <stdlib.h>

#include "runtime/devices.h"

tg_status tg_xla_find_stream(tg_stream **out_stream) {
    *out_stream = NULL;
    tg_devices chosen;
    TG_TRY(tg_runtime_chosen_devices(&chosen));
    if (chosen.count == 0 || tg_device_is_host(chosen.items[0])) {
        return NULL;
    }
    return tg_stream_shared(chosen.items[0], out_stream);
}

// One array on the device, for all the buffers that are it.
typedef struct twin {
    tg_host_array array;
    void *address;
} twin;

typedef struct visit {
    tg_stream *stream;
    twin *twins;
    int twin_count;
    void **buffers;
} visit;

static twin *find_twin(const visit *work, const tg_host_array *array) {
    twin *each = work->twins;
    while (each < work->twins + work->twin_count &&
           (each->array.data != array->data || each->array.bytes != array->bytes)) {
        each++;
    }
    return each;
}

static tg_status bind_array(visit *work, const tg_host_array *array, void **out_buffer) {
    twin *found = find_twin(work, array);
    if (found == work->twins + work->twin_count) {
        found->array = (tg_host_array){.data = array->data, .bytes = array->bytes};
        TG_TRY(tg_stream_borrow(work->stream, array->bytes, &found->address));
        work->twin_count++;
    }
    if (array->is_read && !found->array.is_read) {
        TG_TRY(tg_stream_upload(work->stream, found->address, array->data, array->bytes));
    }
    found->array.is_read |= array->is_read;
    found->array.is_written |= array->is_written;
    *out_buffer = found->address;
    return NULL;
}

static tg_status run(visit *work, const tg_loaded_kernel *kernel, const tg_host_array *arrays,
                     int count, const int64_t *arguments) {
    for (int i = 0; i < count; i++) {
        TG_TRY(bind_array(work, &arrays[i], &work->buffers[i]));
    }
    tg_queue queue = {.stream = work->stream};
    tg_status status = tg_runtime_enqueue(&queue, kernel, work->buffers, arguments, NULL);
    TG_TRY(tg_status_first(status, tg_runtime_finish(&queue)));
    for (const twin *each = work->twins; each < work->twins + work->twin_count; each++) {
        if (each->array.is_written) {
            TG_TRY(tg_stream_download(work->stream, each->array.data, each->address,
                                      each->array.bytes));
        }
    }
    return NULL;
}

tg_status tg_xla_run_on_device(tg_stream *stream, const tg_loaded_kernel *kernel,
                               const tg_host_array *arrays, int count, const int64_t *arguments) {
    visit work = {
        .stream = stream,
        .twins = calloc((size_t)count + 1, sizeof *work.twins),
        .buffers = calloc((size_t)count + 1, sizeof *work.buffers),
    };
    tg_status status = work.twins && work.buffers ? run(&work, kernel, arrays, count, arguments)
                                                  : tg_status_out_of_memory();
    for (int i = 0; i < work.twin_count; i++) {
        tg_stream_give_back(stream, work.twins[i].address);
    }
    free(work.buffers);
    free(work.twins);
    return status;
}
