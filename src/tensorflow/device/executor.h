// What TensorFlow's runtime does with a device: it takes regions of memory, copies, and waits.
//
// TensorFlow asks for a stream for kernels and three for copies, and is given the same one each
// time. An upload is staged, so the host need not wait for it, and a download waits. Hence all that
// the host can see of a piece of work is done when its call returns, and every event has passed.
// That saves a round of TensorFlow's event polling for each copy. It also lets a lost device fail
// the download, where TensorFlow would abort the process on an event that failed.
#ifndef TG_TENSORFLOW_DEVICE_EXECUTOR_H
#define TG_TENSORFLOW_DEVICE_EXECUTOR_H

#include "tensorflow/device/platform_abi.h"

// The functions take an SP_Device whose handle is a tg_offer.
void tg_executor_describe(SP_StreamExecutor *out_executor);

#endif
