// The functions of NVRTC or MTRTC.
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

#if IS_MUSA
#define COMPILER_API(name) __attribute__((visibility("default"))) int mtrtc##name
#else
#define COMPILER_API(name) __attribute__((visibility("default"))) int nvrtc##name
#endif

enum {
    INVALID_INPUT = 3,
    INVALID_OPTION = 5,
    COMPILATION_FAILED = 6,
};

typedef struct program {
    char *source;
    char *log;
    size_t log_length;
    image *binary;
} program;

static const int architectures[] = {70, 75, 80, 86, 89, 90};

COMPILER_API(CreateProgram)(program **out_program, const char *source, const char *name,
                            int header_count, const char *const *headers,
                            const char *const *header_names) {
    if (!name || header_count || headers || header_names) {
        return INVALID_INPUT;
    }
    *out_program = calloc(1, sizeof(program));
    (*out_program)->source = strdup(source);
    return 0;
}

COMPILER_API(DestroyProgram)(program **p) {
    free((*p)->source);
    free((*p)->log);
    free((*p)->binary);
    free(*p);
    *p = NULL;
    return 0;
}

static bool read_architecture(const char *option, const char *kind, image *header) {
    char start[64];
    size_t length = (size_t)snprintf(start, sizeof start, "--gpu-architecture=%s_", kind);
    if (strncmp(option, start, length) != 0) {
        return false;
    }
    header->architecture = (int)strtol(option + length, NULL, 10);
    header->is_portable = strcmp(kind, "compute") == 0;
    return true;
}

static bool is_known(int architecture) {
    for (size_t i = 0; i < sizeof architectures / sizeof *architectures; i++) {
        if (architectures[i] == architecture) {
            return true;
        }
    }
    return false;
}

// These two give what is wrong, or NULL.

static const char *read_mtrtc_options(const program *p, int count, const char *const *options,
                                      image *header) {
    for (int i = 0; i < count; i++) {
        if (!read_architecture(options[i], "mp", header)) {
            complain(INVALID_VALUE, "%s would corrupt the heap of MTRTC", options[i]);
            abort();
        }
    }
    return strstr(p->source, "#pragma clang fp contract(off)") ? NULL : "it would contract";
}

static const char *read_nvrtc_options(int count, const char *const *options, image *header) {
    bool contracts = true;
    for (int i = 0; i < count; i++) {
        contracts &= strcmp(options[i], "--fmad=false") != 0;
        if (!read_architecture(options[i], "sm", header)) {
            read_architecture(options[i], "compute", header);
        }
    }
    if (!is_known(header->architecture)) {
        return "invalid value for --gpu-architecture";
    }
    return contracts ? "it would contract" : NULL;
}

COMPILER_API(CompileProgram)(program *p, int count, const char *const *options) {
    image header = {.is_musa = IS_MUSA};
    const char *objection = IS_MUSA ? read_mtrtc_options(p, count, options, &header)
                                    : read_nvrtc_options(count, options, &header);
    FILE *log = open_memstream(&p->log, &p->log_length);
    if (objection) {
        fprintf(log, "error: %s", objection);
    } else {
        p->binary = compile_source(p->source, header, log);
    }
    fclose(log);
    return objection ? INVALID_OPTION : p->binary ? 0 : COMPILATION_FAILED;
}

COMPILER_API(GetProgramLogSize)(program *p, size_t *out_size) {
    *out_size = p->log_length + 1;
    return 0;
}

COMPILER_API(GetProgramLog)(program *p, char *out_log) {
    memcpy(out_log, p->log ? p->log : "", p->log_length + 1);
    return 0;
}

// A result of the other kind is empty.
static size_t result_bytes(const program *p, bool is_portable) {
    bool exists = p->binary && p->binary->is_portable == is_portable;
    return exists ? sizeof(image) + p->binary->object_bytes : 0;
}

#define FORMAT(name, is_portable)                                                                  \
    COMPILER_API(Get##name##Size)(program * p, size_t *out_size) {                                 \
        *out_size = result_bytes(p, is_portable);                                                  \
        return 0;                                                                                  \
    }                                                                                              \
    COMPILER_API(Get##name)(program * p, char *out_binary) {                                       \
        memcpy(out_binary, p->binary, result_bytes(p, is_portable));                               \
        return 0;                                                                                  \
    }

#if IS_MUSA

FORMAT(FatBin, false)

#else

FORMAT(CUBIN, false)
FORMAT(PTX, true)

COMPILER_API(Version)(int *out_major, int *out_minor) {
    *out_major = 12;
    *out_minor = VERSION;
    return 0;
}

COMPILER_API(GetNumSupportedArchs)(int *out_count) {
    *out_count = sizeof architectures / sizeof *architectures;
    return 0;
}

COMPILER_API(GetSupportedArchs)(int *out_architectures) {
    memcpy(out_architectures, architectures, sizeof architectures);
    return 0;
}

#endif
