// Stands between Tegula and the C library's allocators, by the linker's --wrap: it counts what is
// held, and refuses one allocation on demand.
#ifndef TG_TESTS_MEMORY_HEAP_H
#define TG_TESTS_MEMORY_HEAP_H

#include <stdbool.h>
#include <stdint.h>

// From the heap or mapped, and not yet given back. Only differences mean anything.
int64_t heap_held_bytes(void);

// Starts to number the allocations from 0. The one with number `refused`, if any, fails. Unless it
// is NULL, `out_callers` gets the address that each of the first `capacity` came from.
void heap_begin(int64_t refused, const void **out_callers, int64_t capacity);

// Gives how many there were since `heap_begin`. None fails after this.
int64_t heap_end(void);

#endif
