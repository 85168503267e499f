// Work that a device does in order, while the host goes on. Any number of threads may share a
// stream.
#ifndef TG_DEVICE_STREAM_H
#define TG_DEVICE_STREAM_H

#include "device/device.h"

typedef struct tg_stream tg_stream;

TG_MUST_USE tg_status tg_stream_create(tg_device *device, tg_stream **out_stream);
// Waits for its work.
void tg_stream_destroy(tg_stream *stream);

// The one for all callers that only visit the device, so that they share the memory that it lends.
TG_MUST_USE tg_status tg_stream_shared(tg_device *device, tg_stream **out_stream);

tg_device *tg_stream_device(const tg_stream *stream);
TG_MUST_USE tg_status tg_stream_wait(tg_stream *stream);

// Host memory must stay valid, and a source unchanged, until the copy has run.
TG_MUST_USE tg_status tg_stream_copy(tg_stream *stream, tg_direction direction, void *destination,
                                     const void *source, int64_t bytes);
// Goes through pinned memory, so `source` is free again on return, though the copy may not have
// run.
TG_MUST_USE tg_status tg_stream_upload(tg_stream *stream, void *destination, const void *source,
                                       int64_t bytes);
// Waits until `destination` is written.
TG_MUST_USE tg_status tg_stream_download(tg_stream *stream, void *destination, const void *source,
                                         int64_t bytes);
// The same for what is no tensor, and so is left out of the counters.
TG_MUST_USE tg_status tg_stream_upload_uncounted(tg_stream *stream, void *destination,
                                                 const void *source, int64_t bytes);
TG_MUST_USE tg_status tg_stream_download_uncounted(tg_stream *stream, void *destination,
                                                   const void *source, int64_t bytes);
TG_MUST_USE tg_status tg_stream_fill(tg_stream *stream, void *address, uint8_t value,
                                     int64_t bytes);
TG_MUST_USE tg_status tg_stream_launch(tg_stream *stream, tg_driver_kernel *kernel,
                                       const tg_driver_launch *launch);

// Device memory for work on this stream alone. It may be given back as soon as the last of that
// work has been put on the stream, which keeps it for the next to borrow.
TG_MUST_USE tg_status tg_stream_borrow(tg_stream *stream, int64_t bytes, void **out_address);
void tg_stream_give_back(tg_stream *stream, void *address);

// Stands for the work that a stream had when it was last recorded. A new one has passed.
typedef struct tg_event tg_event;

TG_MUST_USE tg_status tg_event_create(tg_device *device, tg_event **out_event);
void tg_event_destroy(tg_event *event);
TG_MUST_USE tg_status tg_event_record(tg_event *event, tg_stream *stream);
TG_MUST_USE tg_status tg_event_query(tg_event *event, bool *out_has_passed);
TG_MUST_USE tg_status tg_event_wait(tg_event *event);
// The stream's later work runs after the event, which is of the same device.
TG_MUST_USE tg_status tg_stream_follow(tg_stream *stream, tg_event *event);

#endif
