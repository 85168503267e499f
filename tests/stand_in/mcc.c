// Stands for mcc, when it makes a module for one architecture.
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

static bool is_given(char **arguments, const char *option) {
    while (*arguments && strcmp(*arguments, option) != 0) {
        arguments++;
    }
    return *arguments;
}

int main(int count, char **arguments) {
    static const char target[] = "--offload-arch=mp_";
    image header = {.is_musa = true};
    const char *input = NULL;
    const char *output = NULL;
    for (int i = 1; i < count; i++) {
        if (strcmp(arguments[i], "-o") == 0) {
            output = arguments[++i];
        } else if (strncmp(arguments[i], target, strlen(target)) == 0) {
            header.architecture = (int)strtol(arguments[i] + strlen(target), NULL, 10);
        } else if (arguments[i][0] != '-') {
            input = arguments[i];
        }
    }
    if (!input || !output || !header.architecture || !is_given(arguments, "--cuda-device-only") ||
        !is_given(arguments, "-mtgpu") || !is_given(arguments, "-ffp-contract=off")) {
        return complain(INVALID_VALUE, "mcc lacks an option");
    }

    static char *source;
    FILE *in = fopen(input, "r");
    if (!in || getdelim(&source, &(size_t){0}, '\0', in) < 0) {
        return complain(INVALID_VALUE, "mcc cannot read %s", input);
    }
    image *binary = compile_source(source, header, stderr);
    FILE *out = binary ? fopen(output, "w") : NULL;
    return !out || fwrite(binary, sizeof *binary + binary->object_bytes, 1, out) != 1 ||
           fclose(out);
}
