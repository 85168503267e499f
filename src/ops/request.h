// A call of any function of the kernel library, in the one form that all front ends make.
#ifndef TG_OPS_REQUEST_H
#define TG_OPS_REQUEST_H

#include "base/status.h"
#include "tegula/array.h"

typedef struct tg_request {
    const char *name;
    // A letter for each option that changes the code, or that brings operands or numbers. The file
    // of each function lists its own.
    const char *form;
    const char *device; // NULL or empty for the host.
    const tg_array *operands;
    int operand_count;
    const double *numbers;
    int number_count;
    const tg_array *results;
    int result_count;
} tg_request;

TG_MUST_USE tg_status tg_request_run(const tg_request *request);

// Fails where that would for a shape, a dtype or a number. Reads no element, and runs nothing.
TG_MUST_USE tg_status tg_request_check(const tg_request *request);

#endif
