#include "device/cuda/compiler.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "device/cuda/mcc.h"

enum {
    MAX_QUOTED_BYTES = 4000,
    MAX_ARCHITECTURES = 128,
    MCC_SECONDS = 300,
};

// MTRTC has no option for this, and an option that it does not know corrupts its heap.
static const char musa_preface[] = "#pragma clang fp contract(off)\n";

static tg_status check(const tg_cuda_compiler *compiler, const char *name, tg_cu_result result) {
    return result == 0 ? NULL
                       : tg_status_make(TG_INTERNAL, "%s%s failed with error %u",
                                        compiler->sdk->compiler_prefix, name, result);
}

#define CALL(compiler, name, ...) check(compiler, #name, (compiler)->call.name(__VA_ARGS__))

static tg_status find_functions(tg_cuda_compiler *compiler, void *library) {
    const char *prefix = compiler->sdk->compiler_prefix;
    bool needs_all = compiler->sdk->dialect == TG_DIALECT_CUDA;
    tg_status status = NULL;
#define X(name, suffix, is_needed, parameters)                                                     \
    compiler->call.name =                                                                          \
        tg_cuda_find(library, prefix, #name, suffix, is_needed || needs_all, &status);
    TG_CU_COMPILER_FUNCTIONS(X)
#undef X
    return status;
}

static tg_status choose_format(tg_cuda_compiler *compiler, void *library, const char *format) {
    const char *prefix = compiler->sdk->compiler_prefix;
    char name[32];
    tg_status status = NULL;
    snprintf(name, sizeof name, "Get%s", format);
    compiler->get_result = tg_cuda_find(library, prefix, name, "", true, &status);
    snprintf(name, sizeof name, "Get%sSize", format);
    compiler->get_result_size = tg_cuda_find(library, prefix, name, "", true, &status);
    return status;
}

static const char *library_path(const tg_cuda_compiler *compiler) {
    Dl_info info;
    return dladdr(compiler->call.CreateProgram, &info) && info.dli_fname ? info.dli_fname : "";
}

// NVRTC opens this by its bare name, which fails if their folder is not one of the loader's.
static void preload_builtins(const tg_cuda_compiler *compiler, int major, int minor) {
    const char *own = library_path(compiler);
    const char *slash = strrchr(own, '/');
    if (slash) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - own), own,
                 major, minor);
        dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
}

// The newest that NVRTC knows and that is not newer than the device's, or 0.
static tg_status find_nearest_architecture(const tg_cuda_compiler *compiler, int *out_nearest) {
    int count = 0;
    int known[MAX_ARCHITECTURES] = {0};
    TG_TRY(CALL(compiler, GetNumSupportedArchs, &count));
    if (count > MAX_ARCHITECTURES) {
        return tg_status_make(TG_UNAVAILABLE, "it lists %d architectures", count);
    }
    TG_TRY(CALL(compiler, GetSupportedArchs, known));
    *out_nearest = 0;
    for (int i = 0; i < count; i++) {
        if (known[i] <= compiler->architecture && known[i] > *out_nearest) {
            *out_nearest = known[i];
        }
    }
    return NULL;
}

// A cubin runs on any driver of NVRTC's major version. A device that is too new for NVRTC gets PTX,
// which its driver finishes.
static tg_status take_nvrtc(void *context, void *library) {
    tg_cuda_compiler *compiler = context;
    int major = 0;
    int minor = 0;
    int nearest = 0;
    TG_TRY(find_functions(compiler, library));
    TG_TRY(CALL(compiler, Version, &major, &minor));
    TG_TRY(find_nearest_architecture(compiler, &nearest));
    if (major > compiler->sdk->version / 1000) {
        return tg_status_make(TG_UNAVAILABLE, "NVRTC %d.%d is too new for a driver of CUDA %d",
                              major, minor, compiler->sdk->version / 1000);
    }
    if (nearest == 0) {
        return tg_status_make(TG_UNAVAILABLE, "NVRTC %d.%d is too new for sm_%d", major, minor,
                              compiler->architecture);
    }
    bool is_known = nearest == compiler->architecture;
    TG_TRY(choose_format(compiler, library, is_known ? "CUBIN" : "PTX"));
    preload_builtins(compiler, major, minor);
    compiler->architecture = nearest;
    snprintf(compiler->target, sizeof compiler->target, "--gpu-architecture=%s_%d",
             is_known ? "sm" : "compute", nearest);
    snprintf(compiler->identity, sizeof compiler->identity, "NVRTC %d.%d %s %s %s %s", major, minor,
             compiler->target, TG_NVRTC_OPTIONS);
    return NULL;
}

// The file stands for the version, which neither compiler is sure to tell quickly.
static void identify_by_file(tg_cuda_compiler *compiler, const char *name, const char *path) {
    struct stat info = {0};
    stat(path, &info);
    snprintf(compiler->identity, sizeof compiler->identity, "%s %lld.%lld for driver %d %s", name,
             (long long)info.st_size, (long long)info.st_mtime, compiler->sdk->version,
             compiler->target);
}

static tg_status take_mtrtc(void *context, void *library) {
    tg_cuda_compiler *compiler = context;
    TG_TRY(find_functions(compiler, library));
    TG_TRY(choose_format(compiler, library, "FatBin"));
    snprintf(compiler->target, sizeof compiler->target, "--gpu-architecture=mp_%d",
             compiler->architecture);
    identify_by_file(compiler, "MTRTC", library_path(compiler));
    return NULL;
}

static bool take_mcc(tg_cuda_compiler *compiler) {
    if (!tg_mcc_find(compiler->sdk, compiler->program)) {
        return false;
    }
    compiler->time_limit = (int64_t)MCC_SECONDS * TG_SECOND;
    snprintf(compiler->target, sizeof compiler->target, "--offload-arch=mp_%d",
             compiler->architecture);
    identify_by_file(compiler, "mcc", compiler->program);
    return true;
}

tg_status tg_cuda_find_compiler(const tg_cuda_sdk *sdk, int architecture,
                                tg_cuda_compiler *out_compiler) {
    *out_compiler = (tg_cuda_compiler){.sdk = sdk, .architecture = architecture};
    bool is_cuda = sdk->dialect == TG_DIALECT_CUDA;
    tg_status cause = tg_cuda_search(sdk, sdk->compiler_libraries,
                                     is_cuda ? take_nvrtc : take_mtrtc, out_compiler);
    tg_status status = NULL;
    if (cause && (is_cuda || !take_mcc(out_compiler))) {
        status = tg_status_make(TG_UNAVAILABLE, "%s; %s", tg_status_message(cause),
                                is_cuda ? "set CUDA_HOME to a CUDA toolkit that suits the device"
                                        : "there is no mcc either: set MUSA_HOME to the MUSA SDK");
    }
    tg_status_free(cause);
    return status;
}

static tg_status explain(const tg_cuda_compiler *compiler, tg_cu_program program,
                         tg_cu_result result) {
    size_t size = 0;
    char *log = compiler->call.GetProgramLogSize(program, &size) == 0 ? calloc(size + 1, 1) : NULL;
    bool has_log = log && compiler->call.GetProgramLog(program, log) == 0 && log[0];
    tg_status status = tg_status_make(TG_INTERNAL, "%sCompileProgram failed with error %u (%.*s)",
                                      compiler->sdk->compiler_prefix, result, MAX_QUOTED_BYTES,
                                      has_log ? log : "with no message");
    free(log);
    return status;
}

static tg_status build(const tg_cuda_compiler *compiler, tg_cu_program program, void **out_binary,
                       int64_t *out_bytes) {
    const char *options[] = {compiler->target, TG_NVRTC_OPTIONS};
    int count = compiler->sdk->dialect == TG_DIALECT_CUDA ? TG_COUNT_OF(options) : 1;
    tg_cu_result result = compiler->call.CompileProgram(program, count, options);
    if (result != 0) {
        return explain(compiler, program, result);
    }
    size_t size = 0;
    if (compiler->get_result_size(program, &size) != 0 || size == 0) {
        return tg_status_make(TG_INTERNAL, "%s gave no binary", compiler->identity);
    }
    char *binary = malloc(size);
    if (!binary) {
        return tg_status_out_of_memory();
    }
    if (compiler->get_result(program, binary) != 0) {
        free(binary);
        return tg_status_make(TG_INTERNAL, "%s did not hand over its binary", compiler->identity);
    }
    *out_binary = binary;
    *out_bytes = (int64_t)size;
    return NULL;
}

static tg_status compile_text(const tg_cuda_compiler *compiler, const char *text, void **out_binary,
                              int64_t *out_bytes) {
    if (compiler->program[0]) {
        return tg_mcc_compile(compiler->program, compiler->target, compiler->time_limit, text,
                              out_binary, out_bytes);
    }
    const char *name = compiler->sdk->dialect == TG_DIALECT_CUDA ? "kernel.cu" : "kernel.mu";
    tg_cu_program program = NULL;
    TG_TRY(CALL(compiler, CreateProgram, &program, text, name, 0, NULL, NULL));
    tg_status status = build(compiler, program, out_binary, out_bytes);
    compiler->call.DestroyProgram(&program);
    return status;
}

tg_status tg_cuda_compile(const tg_cuda_compiler *compiler, const char *source, void **out_binary,
                          int64_t *out_bytes) {
    char *text = NULL;
    const char *preface = compiler->sdk->dialect == TG_DIALECT_MUSA ? musa_preface : "";
    if (asprintf(&text, "%s%s", preface, source) < 0) {
        return tg_status_out_of_memory();
    }
    tg_status status = compile_text(compiler, text, out_binary, out_bytes);
    free(text);
    return status;
}
