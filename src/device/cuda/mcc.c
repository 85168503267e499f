#include "device/cuda/mcc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "base/settings.h"
#include "device/cpu/folder.h"

#define SOURCE_NAME "kernel.mu"
#define BINARY_NAME "kernel.mubin"
#define LOG_NAME "kernel.log"

static atomic_bool has_timed_out;

bool tg_mcc_find(const tg_cuda_sdk *sdk, char out_program[PATH_MAX]) {
    const char *homes[] = {sdk->home, sdk->usual_home};
    for (int i = 0; i < TG_COUNT_OF(homes); i++) {
        if (homes[i][0] && snprintf(out_program, PATH_MAX, "%s/bin/mcc", homes[i]) < PATH_MAX &&
            access(out_program, X_OK) == 0) {
            return true;
        }
    }
    out_program[0] = '\0';
    return false;
}

static tg_status start(const char *program, const char *target, int64_t time_limit,
                       const char *source, const tg_temporary_folder *folder,
                       tg_process *out_process) {
    int log = -1;
    if (tg_file_create(folder->descriptor, SOURCE_NAME, source, (int64_t)strlen(source))) {
        log = openat(folder->descriptor, LOG_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    }
    if (log < 0) {
        return tg_status_make(TG_RESOURCE_EXHAUSTED,
                              "cannot write to %s: %s; make room there or set TMPDIR", folder->path,
                              strerror(errno));
    }
    char input[PATH_MAX + NAME_MAX];
    char output[PATH_MAX + NAME_MAX];
    snprintf(input, sizeof input, "%s/" SOURCE_NAME, folder->path);
    snprintf(output, sizeof output, "%s/" BINARY_NAME, folder->path);
    const char *arguments[] = {program,  input,  "-o",  output,       "--cuda-device-only",
                               "-mtgpu", target, "-O2", "-std=c++17", "-ffp-contract=off",
                               "-w",     NULL};
    int error = tg_process_start(&(tg_command){arguments, NULL, log, log, time_limit}, out_process);
    close(log);
    return error ? tg_status_make(TG_UNAVAILABLE, "cannot run %s: %s", program, strerror(error))
                 : NULL;
}

static tg_status collect(const char *program, const tg_process *process, int folder,
                         void **out_binary, int64_t *out_bytes) {
    tg_process_state state = tg_process_wait(process);
    if (state == TG_PROCESS_TIMED_OUT) {
        has_timed_out = true;
        return tg_status_make(TG_RESOURCE_EXHAUSTED, "%s did not finish in time", program);
    }
    struct stat info;
    if (state == TG_PROCESS_FAILED || fstatat(folder, BINARY_NAME, &info, 0) != 0 ||
        info.st_size == 0) {
        tg_quotation said = tg_process_quote(folder, LOG_NAME);
        return tg_status_make(TG_INTERNAL, "%s failed (%s)", program, said.text);
    }
    void *binary = malloc((size_t)info.st_size);
    if (!binary) {
        return tg_status_out_of_memory();
    }
    if (tg_file_read_start(folder, BINARY_NAME, binary, info.st_size) != info.st_size) {
        free(binary);
        return tg_status_make(TG_INTERNAL, "cannot read what %s made", program);
    }
    *out_binary = binary;
    *out_bytes = info.st_size;
    return NULL;
}

tg_status tg_mcc_compile(const char *program, const char *target, int64_t time_limit,
                         const char *source, void **out_binary, int64_t *out_bytes) {
    if (has_timed_out) {
        return tg_status_make(TG_RESOURCE_EXHAUSTED,
                              "%s did not finish in time earlier, and is not run again", program);
    }
    const tg_settings *settings = NULL;
    TG_TRY(tg_settings_get(&settings));
    tg_temporary_folder folder;
    TG_TRY(tg_folder_create_temporary(settings->temporary_dir ? settings->temporary_dir : "/tmp",
                                      &folder));
    tg_process process = {0};
    tg_status status = start(program, target, time_limit, source, &folder, &process);
    if (!status) {
        status = collect(program, &process, folder.descriptor, out_binary, out_bytes);
    }
    tg_folder_remove_temporary(&folder);
    return status;
}
