// Launches kernels on a device, by the convention of emit/gpu.h, and reads back their reports.
#include <inttypes.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"
#include "base/log.h"
#include "emit/gpu.h"
#include "runtime/loaded.h"
#include "trace/counters.h"

enum {
    EXTRA_BUFFERS = 3,   // Spills, reports and arguments.
    EXTRA_ARGUMENTS = 3, // Points, groups and the launch's number.
    // Enough groups to keep a compute unit busy. More would only spread spills beyond the cache.
    SPILLING_GROUPS_PER_UNIT = 8,
    MAX_SPILL_BYTES = 256 << 20,
};

typedef struct reporting_launch {
    const tg_loaded_kernel *kernel;
    const char *origin;
} reporting_launch;

struct tg_reports {
    tg_arena arena;
    tg_stream *stream;
    char *address;                      // Of a tg_gpu_reports.
    TG_LIST(reporting_launch) launches; // By their numbers.
    reporting_launch next;
};

// The start of a tg_gpu_reports.
typedef struct report_counts {
    uint32_t failures;
    uint32_t prints;
} report_counts;

// Reports.

static void release_reports(struct tg_reports *reports) {
    tg_stream_give_back(reports->stream, reports->address);
    tg_arena_release(&reports->arena);
    free(reports);
}

static tg_status begin_reports(tg_queue *queue) {
    struct tg_reports *reports = calloc(1, sizeof *reports);
    if (!reports) {
        return tg_status_out_of_memory();
    }
    void *address = NULL;
    tg_status status = tg_stream_borrow(queue->stream, sizeof(tg_gpu_reports), &address);
    status = status ? status : tg_stream_fill(queue->stream, address, 0, sizeof(report_counts));
    *reports = (struct tg_reports){.stream = queue->stream, .address = address};
    if (status) {
        release_reports(reports);
        return status;
    }
    queue->reports = reports;
    return NULL;
}

static void push_launch(void *context) {
    struct tg_reports *reports = context;
    TG_PUSH(&reports->arena, &reports->launches, reports->next);
}

static tg_status expect_reports(tg_queue *queue, reporting_launch launch) {
    if (!queue->reports) {
        TG_TRY(begin_reports(queue));
    }
    queue->reports->next = launch;
    return tg_arena_run(&queue->reports->arena, push_launch, queue->reports);
}

// In the order of a host with one thread. Those of one point stay as they were written.
static int compare_records(const void *a, const void *b) {
    const tg_gpu_report *first = *(const tg_gpu_report *const *)a;
    const tg_gpu_report *second = *(const tg_gpu_report *const *)b;
    if (first->launch != second->launch) {
        return first->launch < second->launch ? -1 : 1;
    }
    if (first->point != second->point) {
        return first->point < second->point ? -1 : 1;
    }
    return (first > second) - (first < second);
}

static const tg_gpu_report **fetch_records(struct tg_reports *reports, size_t offset,
                                           int64_t count) {
    tg_arena *arena = &reports->arena;
    tg_gpu_report *records = TG_NEW(arena, tg_gpu_report, count);
    tg_arena_check(arena,
                   tg_stream_download_uncounted(reports->stream, records, reports->address + offset,
                                                count * (int64_t)sizeof *records));
    const tg_gpu_report **sorted = TG_NEW(arena, const tg_gpu_report *, count);
    for (int64_t i = 0; i < count; i++) {
        sorted[i] = &records[i];
    }
    qsort(sorted, (size_t)count, sizeof *sorted, compare_records);
    return sorted;
}

// A faulty device must not make the host read out of bounds.
static const tg_report_site *site_of(struct tg_reports *reports, const tg_gpu_report *record) {
    if (record->launch >= 0 && record->launch < reports->launches.count) {
        const tg_launch_facts *facts = &reports->launches.items[record->launch].kernel->facts;
        if (record->site >= 0 && record->site < facts->sites.count) {
            return &facts->sites.items[record->site];
        }
    }
    tg_arena_fail(&reports->arena, TG_INTERNAL, "%s: a kernel's report is corrupt",
                  tg_stream_device(reports->stream)->id);
}

// The launches after one that failed would not have run on the host, so they stay silent.
static void print_records(struct tg_reports *reports, int64_t written, int64_t last_launch) {
    int64_t count = tg_min(written, TG_GPU_PRINTS);
    const tg_gpu_report **records = fetch_records(reports, offsetof(tg_gpu_reports, prints), count);
    for (int64_t i = 0; i < count && records[i]->launch <= last_launch; i++) {
        tg_report_print(site_of(reports, records[i]), records[i]->values);
    }
    if (written > count) {
        tg_log_write(TG_LOG_WARNING, "%s keeps %d printed lines a call, and lost %" PRId64 " more",
                     tg_stream_device(reports->stream)->id, TG_GPU_PRINTS, written - count);
    }
}

static void read_reports(void *context) {
    struct tg_reports *reports = context;
    report_counts counts = {0};
    tg_arena_check(&reports->arena, tg_stream_download_uncounted(reports->stream, &counts,
                                                                 reports->address, sizeof counts));
    const tg_gpu_report *failure = NULL;
    if (counts.failures > 0) {
        failure = fetch_records(reports, offsetof(tg_gpu_reports, failures),
                                tg_min(counts.failures, TG_GPU_FAILURES))[0];
    }
    if (counts.prints > 0) {
        print_records(reports, counts.prints, failure ? failure->launch : INT64_MAX);
    }
    if (failure) {
        tg_status status = tg_report_failure(site_of(reports, failure), failure->values);
        const char *origin = reports->launches.items[failure->launch].origin;
        tg_arena_check(&reports->arena, origin ? tg_status_annotate(status, "%s", origin) : status);
    }
}

tg_status tg_runtime_finish(tg_queue *queue) {
    struct tg_reports *reports = queue->reports;
    if (!reports) {
        return NULL;
    }
    queue->reports = NULL;
    tg_status status = tg_arena_run(&reports->arena, read_reports, reports);
    release_reports(reports);
    return status;
}

// Launches.

static int64_t count_groups(const tg_loaded_kernel *kernel, int64_t points) {
    const tg_launch_facts *facts = &kernel->facts;
    const tg_device_description *description = &kernel->device->description;
    // Some devices count all the work-items of a launch in 32 bits.
    int64_t groups = tg_min(points, INT32_MAX / facts->group_size);
    if (facts->workspace_bytes > 0) {
        int64_t room = tg_min(MAX_SPILL_BYTES, description->max_allocation_bytes);
        groups = tg_min(groups, (int64_t)description->compute_units * SPILLING_GROUPS_PER_UNIT);
        groups = tg_min(groups, tg_max(1, room / facts->workspace_bytes));
    }
    return groups;
}

// `buffers` and `arguments` hold the kernel's own, and have room for the extra ones.
static tg_status launch_groups(tg_queue *queue, const tg_loaded_kernel *kernel, void **buffers,
                               int64_t *arguments, int64_t points) {
    const tg_launch_facts *facts = &kernel->facts;
    tg_stream *stream = queue->stream;
    tg_driver_launch launch = {
        .groups = count_groups(kernel, points),
        .group_size = facts->group_size,
        .buffer_count = facts->buffer_count,
        .argument_count = facts->argument_count,
        .buffers = buffers,
        .arguments = arguments,
    };
    arguments[launch.argument_count++] = points;
    arguments[launch.argument_count++] = launch.groups;
    arguments[launch.argument_count++] = queue->reports ? queue->reports->launches.count - 1 : 0;

    void *spills = NULL;
    if (facts->workspace_bytes > 0) {
        TG_TRY(tg_stream_borrow(stream, launch.groups * facts->workspace_bytes, &spills));
        buffers[launch.buffer_count++] = spills;
    }
    if (facts->sites.count > 0 && queue->reports) {
        buffers[launch.buffer_count++] = queue->reports->address;
    }
    void *stored = NULL;
    tg_status status = NULL;
    if (facts->has_arguments_in_memory) {
        int64_t bytes = launch.argument_count * (int64_t)sizeof *arguments;
        status = tg_stream_borrow(stream, bytes, &stored);
        status = status ? status : tg_stream_upload_uncounted(stream, stored, arguments, bytes);
        buffers[launch.buffer_count++] = stored;
        launch.argument_count = 0;
    }
    status = status ? status : tg_stream_launch(stream, kernel->code.handle, &launch);
    tg_stream_give_back(stream, stored);
    tg_stream_give_back(stream, spills);
    return status;
}

static tg_status launch_with_room(tg_queue *queue, const tg_loaded_kernel *kernel,
                                  void *const *buffers, const int64_t *arguments, int64_t points) {
    enum {
        USUAL_COUNT = 128
    };

    void *usual_buffers[USUAL_COUNT];
    int64_t usual_arguments[USUAL_COUNT];
    int buffer_count = kernel->facts.buffer_count;
    int argument_count = kernel->facts.argument_count;
    size_t count = (size_t)tg_max(buffer_count + EXTRA_BUFFERS, argument_count + EXTRA_ARGUMENTS);
    bool is_usual = count <= USUAL_COUNT;
    void **all_buffers = is_usual ? usual_buffers : malloc(count * sizeof *all_buffers);
    int64_t *all_arguments = is_usual ? usual_arguments : malloc(count * sizeof *all_arguments);

    tg_status status = tg_status_out_of_memory();
    if (all_buffers && all_arguments) {
        for (int i = 0; i < buffer_count; i++) {
            all_buffers[i] = buffers[i];
        }
        for (int i = 0; i < argument_count; i++) {
            all_arguments[i] = arguments[i];
        }
        status = launch_groups(queue, kernel, all_buffers, all_arguments, points);
    }
    if (!is_usual) {
        free(all_arguments);
        free(all_buffers);
    }
    return status;
}

static tg_status enqueue(tg_queue *queue, const tg_loaded_kernel *kernel, void *const *buffers,
                         const int64_t *arguments, const char *origin) {
    const tg_device *device = tg_stream_device(queue->stream);
    if (kernel->device != device->target.device) {
        return tg_status_make(TG_INTERNAL, "%s: the kernel was loaded for another device",
                              device->id);
    }
    if (!kernel->device) {
        int threads = tg_runtime_threads(kernel, arguments, device->target.threads);
        return tg_runtime_launch_uncounted(kernel, buffers, arguments, threads);
    }
    int64_t points = 0;
    TG_TRY(tg_runtime_count_points(kernel, arguments, &points));
    if (points == 0) {
        return NULL;
    }
    if (kernel->facts.sites.count > 0) {
        TG_TRY(expect_reports(queue, (reporting_launch){kernel, origin}));
    }
    return launch_with_room(queue, kernel, buffers, arguments, points);
}

tg_status tg_runtime_enqueue_uncounted(tg_queue *queue, const tg_loaded_kernel *kernel,
                                       void *const *buffers, const int64_t *arguments,
                                       const char *origin) {
    tg_status status = enqueue(queue, kernel, buffers, arguments, origin);
    return origin ? tg_status_annotate(status, "%s", origin) : status;
}

tg_status tg_runtime_enqueue(tg_queue *queue, const tg_loaded_kernel *kernel, void *const *buffers,
                             const int64_t *arguments, const char *origin) {
    tg_counter_add(TG_COUNTER_LAUNCHES, 1);
    tg_counter_add(TG_COUNTER_DEVICE_LAUNCHES, kernel->device != NULL);
    return tg_runtime_enqueue_uncounted(queue, kernel, buffers, arguments, origin);
}
