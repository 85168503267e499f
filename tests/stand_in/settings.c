// The variables that README.md lists. They are read at each use, so that a test can change them.
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

long long setting(const char *name, long long usual) {
    const char *text = getenv(name);
    return text && *text ? strtoll(text, NULL, 0) : usual;
}

bool has_fault(const char *word) {
    const char *fault = getenv("STAND_IN_FAULT");
    return fault && strcmp(fault, word) == 0;
}

result complain(result failure, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("stand-in: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return failure;
}
