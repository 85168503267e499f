#include "device/opencl/signals.h"

#include <link.h>
#include <stdint.h>

#include "base/status.h"

static int first_vendor_library;

typedef struct search {
    uintptr_t address;
    int position;
} search;

static int visit_library(struct dl_phdr_info *library, size_t size, void *context) {
    (void)size;
    search *wanted = context;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            wanted->address - (library->dlpi_addr + segment->p_vaddr) < segment->p_memsz) {
            return 1;
        }
    }
    wanted->position++;
    return 0;
}

void tg_signals_expect_vendors(void) {
    search nowhere = {0};
    dl_iterate_phdr(visit_library, &nowhere);
    first_vendor_library = nowhere.position;
}

// Libraries are listed in the order in which they were loaded.
static int is_in_vendor_library(uintptr_t address) {
    search wanted = {address, 0};
    return dl_iterate_phdr(visit_library, &wanted) && wanted.position >= first_vendor_library;
}

void tg_signals_save(tg_signal_handlers *out_saved) {
    for (int number = 1; number < TG_COUNT_OF(out_saved->actions); number++) {
        sigaction(number, NULL, &out_saved->actions[number]);
    }
}

void tg_signals_restore(const tg_signal_handlers *saved) {
    for (int number = 1; number < TG_COUNT_OF(saved->actions); number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) == 0 &&
            now.sa_handler != saved->actions[number].sa_handler &&
            is_in_vendor_library((uintptr_t)now.sa_handler)) {
            sigaction(number, &saved->actions[number], NULL);
        }
    }
}
