// The host as a target for kernels.
#ifndef TG_DEVICE_CPU_TARGET_H
#define TG_DEVICE_CPU_TARGET_H

#include "base/settings.h"
#include "device/target.h"
#include "discover/host.h"

// The widest instruction set that the host has, and the threads that the settings allow.
tg_target tg_cpu_target(const tg_host *host, const tg_settings *settings);

// Replaces all that the code for `target` depends on by what the name of an instruction set
// implies, so that any machine with that set generates the same source. Fails if the host lacks it.
TG_MUST_USE tg_status tg_cpu_name_target(const tg_host *host, const char *name, tg_target *target);

// That of this machine and this process's settings.
TG_MUST_USE tg_status tg_cpu_host_target(tg_target *out_target);

// Changes the instruction set of `target`, and the numbers that follow from it.
void tg_cpu_set_isa(tg_target *target, tg_isa isa);

bool tg_cpu_supports(const tg_host *host, tg_isa isa);

// What a compiler needs to be told to use `isa`. The list ends with NULL.
const char *const *tg_cpu_isa_flags(tg_isa isa);

#endif
