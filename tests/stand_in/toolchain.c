// Makes a binary of a kernel's source, with the system's C++ compiler.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stand_in.h"

typedef struct files {
    char folder[PATH_MAX];
    char source[PATH_MAX + 16];
    char object[PATH_MAX + 16];
    char log[PATH_MAX + 16];
} files;

static const char *objection(const char *source) {
    while (has_fault("hanging_build")) {
        sleep(1);
    }
    if (has_fault("failed_build")) {
        return "the build was told to fail";
    }
    if (strstr(source, "#include")) {
        return "there are no headers";
    }
    return NULL;
}

static bool write_source(const char *source, const image *header, const char *path) {
    FILE *out = fopen(path, "we");
    if (!out) {
        return false;
    }
    fprintf(out, "#define STAND_IN_ARCHITECTURE %d\n#define __%s_ARCH__ %d\n",
            header->is_musa ? 0 : header->architecture, header->is_musa ? "MUSA" : "CUDA",
            10 * header->architecture);
    fprintf(out, "#include \"%s/prelude.h\"\n#line 1 \"kernel\"\n", SOURCES);
    bool is_translated = translate_assembly(source, out);
    fputs("\nSTAND_IN_EXPORT(tegula_kernel)\n", out);
    return fclose(out) == 0 && is_translated;
}

// Tests have many kernels and little data, so time is best saved by not optimizing.
static void run_compiler(const files *paths) {
    const char *arguments[] = {
        "c++",
        "-std=c++17",
        "-O0",
        "-w",
        "-pipe",
        "-fno-exceptions",
        "-fno-rtti",
        "-fsigned-char",
        "-fno-asynchronous-unwind-tables",
        "-fvisibility=hidden",
        "-ffp-contract=off",
        "-fsanitize=alignment,bounds,integer-divide-by-zero,shift-exponent,signed-integer-overflow",
        "-shared",
        "-fPIC",
        "-nostdlib",
        "-Wl,-z,defs,-Bsymbolic",
        paths->source,
        "-o",
        paths->object,
        "-lm",
        "-lc",
        "-lgcc",
        NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, paths->log, O_WRONLY | O_CREAT, 0600);
    pid_t process = 0;
    if (posix_spawnp(&process, arguments[0], &actions, NULL, (char *const *)arguments, environ) ==
        0) {
        while (waitpid(process, NULL, 0) < 0 && errno == EINTR) {
        }
    }
    posix_spawn_file_actions_destroy(&actions);
}

// Gives the file's bytes after `room` others, or NULL.
static char *read_file(const char *path, size_t room, size_t *out_bytes) {
    struct stat info;
    FILE *file = stat(path, &info) == 0 ? fopen(path, "re") : NULL;
    if (!file) {
        return NULL;
    }
    char *bytes = calloc(room + (size_t)info.st_size + 1, 1);
    *out_bytes = bytes ? fread(bytes + room, 1, (size_t)info.st_size, file) : 0;
    fclose(file);
    return bytes;
}

static image *build(const char *source, image header, const files *paths, FILE *log) {
    if (!write_source(source, &header, paths->source)) {
        fputs("error: cannot translate an inline instruction", log);
        return NULL;
    }
    run_compiler(paths);
    image *binary = (image *)read_file(paths->object, sizeof header, &header.object_bytes);
    if (!binary) {
        char *said = read_file(paths->log, 0, &(size_t){0});
        fputs(said ? said : "error: cannot run c++", log);
        free(said);
        return NULL;
    }
    const char *bound = strstr(source, "__launch_bounds__(");
    header.max_group_size = bound ? (int)strtol(strchr(bound, '(') + 1, NULL, 10) : MAX_GROUP_SIZE;
    memcpy(header.magic, IMAGE_MAGIC, sizeof header.magic);
    *binary = header;
    return binary;
}

image *compile_source(const char *source, image header, FILE *log) {
    const char *reason = objection(source);
    files paths = {.folder = "/tmp/stand-in-XXXXXX"};
    if (reason || !mkdtemp(paths.folder)) {
        fprintf(log, "error: %s", reason ? reason : "cannot make a folder");
        return NULL;
    }
    snprintf(paths.source, sizeof paths.source, "%s/kernel.cc", paths.folder);
    snprintf(paths.object, sizeof paths.object, "%s/kernel.so", paths.folder);
    snprintf(paths.log, sizeof paths.log, "%s/log", paths.folder);
    image *binary = build(source, header, &paths, log);
    unlink(paths.source);
    unlink(paths.object);
    unlink(paths.log);
    rmdir(paths.folder);
    return binary;
}
