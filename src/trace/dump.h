// Files that show each stage of a compilation. Any thread may write one, the pool's too.
#ifndef TG_TRACE_DUMP_H
#define TG_TRACE_DUMP_H

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

// In place of TEGULA_DUMP_DIR. NULL turns dumps off. It makes the folder, and those above it.
TG_MUST_USE tg_status tg_dump_set_folder(const char *path);

bool tg_dump_is_on(void);

// Numbers the things that are dumped, so that the files of each sort together.
int tg_dump_next(void);

// To PROCESS-NUMBER-NAME.ENDING, with only the name's letters and digits. A failure is a warning.
void tg_dump_write(int number, const char *name, const char *ending, const void *bytes,
                   int64_t count);

#endif
