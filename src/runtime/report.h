// The messages of checks and prints, wherever their kernel ran.
#ifndef TG_RUNTIME_REPORT_H
#define TG_RUNTIME_REPORT_H

#include "tile/ir.h"

// A check or a print.
typedef struct tg_report_site {
    bool is_check;
    const char *message;
    tg_location location;
    TG_LIST(tg_dtype) dtypes; // Of the values that it reports.
} tg_report_site;

// Writes one line.
void tg_report_print(const tg_report_site *site, const tg_scalar *values);

// The status of a check that failed.
TG_MUST_USE tg_status tg_report_failure(const tg_report_site *site, const tg_scalar *values);

#endif
