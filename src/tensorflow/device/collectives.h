// The ops behind collectives between devices. A kernel runs on one device, and one that waited for
// others could take the last of TensorFlow's threads. So a collective is plain dataflow:
//
//   TegulaOffer, on each device, copies a tensor into a buffer and gives a ticket for that.
//   TegulaCollect, on the CPU, takes the tickets of some rings and runs the collective on each.
//   TegulaTake, on each device, turns its ticket into the buffer, as a vector.
#ifndef TG_TENSORFLOW_DEVICE_COLLECTIVES_H
#define TG_TENSORFLOW_DEVICE_COLLECTIVES_H

#include "tensorflow/device/registry.h"

// The ops must be defined before the registry is created.
TG_MUST_USE tg_status tg_collectives_define(void);
void tg_collectives_register(tg_registry *registry);

#endif
