// TensorFlow aborts the process when a second plugin registers an optimizer for the CPU.
#ifndef TG_TENSORFLOW_RIVALS_H
#define TG_TENSORFLOW_RIVALS_H

#include "base/status.h"

// Fails, naming the library, if such a plugin is loaded. Needs `tg_abi_load` first.
TG_MUST_USE tg_status tg_rivals_check(void);

#endif
