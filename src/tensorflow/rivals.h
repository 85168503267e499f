// TensorFlow aborts the process when a second plugin registers an optimizer for the CPU.
#ifndef TG_TENSORFLOW_RIVALS_H
#define TG_TENSORFLOW_RIVALS_H

#include <stdbool.h>

#include "base/status.h"

// Fails, naming the library, if such a plugin is loaded, and says whether it is another copy of
// this one. Needs `tg_abi_load` first.
TG_MUST_USE tg_status tg_rivals_check(bool *out_is_copy);

#endif
