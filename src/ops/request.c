// Serves a request. For a device, the arrays are copied there and back.
#include "ops/request.h"

#include "ops/catalog.h"
#include "runtime/devices.h"

typedef struct service {
    tg_job job;
    tg_stream *stream;        // NULL on the host.
    TG_LIST(void *) borrowed; // Of the stream.
    void **outputs;
} service;

static const tg_library_function *find_function(const tg_job *job) {
    static const tg_library_function *const lists[] = {tg_attention_functions, tg_paged_functions,
                                                       tg_product_functions, tg_random_functions,
                                                       tg_row_functions};
    for (int i = 0; i < TG_COUNT_OF(lists); i++) {
        for (const tg_library_function *each = lists[i]; each->name; each++) {
            if (strcmp(each->name, job->request->name) == 0) {
                return each;
            }
        }
    }
    tg_job_refuse(job, "the kernel library has no such function");
}

static tg_device *find_device(const tg_job *job) {
    const char *name = job->request->device;
    tg_device *device = NULL;
    if (name && *name) {
        tg_arena_check(job->arena,
                       tg_status_annotate(tg_runtime_find_device(name, &device), "device"));
    }
    return device && !tg_device_is_host(device) ? device : NULL;
}

static char *borrow(service *work, int64_t bytes) {
    TG_PUSH(work->job.arena, &work->borrowed, NULL);
    void **address = &work->borrowed.items[work->borrowed.count - 1];
    tg_arena_check(work->job.arena, tg_stream_borrow(work->stream, bytes, address));
    return *address;
}

static tg_tensor lend_input(service *work, const tg_job_input *input) {
    const tg_argument *array = &input->argument;
    tg_tensor tensor = {.data = array->data,
                        .rank = array->shape.rank,
                        .strides = array->strides,
                        .is_on_host = !input->pattern};
    memcpy(tensor.extents, array->shape.extents, sizeof tensor.extents);
    tg_reach reach;
    if (work->stream && input->pattern && tg_argument_reach(array, &reach)) {
        int64_t bytes = reach.end - reach.first;
        char *copy = borrow(work, bytes);
        tensor.data = bytes > 0 ? copy - reach.first : NULL;
        if (bytes > 0) {
            const char *first = (const char *)array->data + reach.first;
            tg_arena_check(work->job.arena, tg_stream_upload(work->stream, copy, first, bytes));
        }
    }
    return tensor;
}

static int64_t bytes_of(const tg_argument *result) {
    return tg_shape_elements(&result->shape) * tg_dtype_bytes(result->dtype);
}

static tg_status give_output(void *context, int output, int rank, const int64_t *extents,
                             void **out_data) {
    const service *work = context;
    tg_shape shape = {.rank = rank};
    memcpy(shape.extents, extents, (size_t)rank * sizeof *extents);
    const tg_argument *result = &work->job.results.items[output];
    if (tg_shape_elements(&shape) != tg_shape_elements(&result->shape)) {
        return tg_status_make(TG_INTERNAL, "the graph's output does not fit %s", result->name);
    }
    *out_data = work->outputs[output];
    return NULL;
}

static void run(service *work, tg_executable *executable) {
    const tg_job *job = &work->job;
    tg_tensor *inputs = TG_NEW(job->arena, tg_tensor, job->inputs.count);
    for (int i = 0; i < job->inputs.count; i++) {
        inputs[i] = lend_input(work, &job->inputs.items[i]);
    }
    const tg_argument *results = job->results.items;
    work->outputs = TG_NEW(job->arena, void *, job->results.count);
    for (int i = 0; i < job->results.count; i++) {
        work->outputs[i] = work->stream ? borrow(work, bytes_of(&results[i])) : results[i].data;
    }
    tg_call call = {
        .inputs = inputs, .context = work, .allocate_output = give_output, .stream = work->stream};
    tg_arena_check(job->arena, tg_executable_run(executable, &call));
    for (int i = 0; work->stream && i < job->results.count; i++) {
        tg_arena_check(job->arena, tg_stream_download(work->stream, results[i].data,
                                                      work->outputs[i], bytes_of(&results[i])));
    }
}

static void serve(void *context) {
    service *work = context;
    tg_job *job = &work->job;
    const tg_library_function *function = find_function(job);
    function->take(job);
    tg_job_finish(job);
    tg_device *device = find_device(job);
    if (!job->has_elements) {
        return;
    }
    if (device) {
        tg_arena_check(job->arena, tg_stream_shared(device, &work->stream));
    }
    run(work, tg_catalog_find(function, job, device));
}

static tg_status take(const tg_request *request, bool has_elements) {
    tg_arena arena = {0};
    service work = {.job = {.arena = &arena, .request = request, .has_elements = has_elements}};
    tg_status status = tg_arena_run(&arena, serve, &work);
    TG_FOR_EACH (address, &work.borrowed) {
        tg_stream_give_back(work.stream, *address);
    }
    tg_arena_release(&arena);
    return tg_status_annotate(status, "%s", request->name);
}

tg_status tg_request_run(const tg_request *request) {
    return take(request, true);
}

tg_status tg_request_check(const tg_request *request) {
    return take(request, false);
}
