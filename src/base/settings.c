// Reads and checks the environment variables.
#include "base/settings.h"

#include <ctype.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const tg_precision_names[] = {"none", "bfloat16", "float16", NULL};

static tg_settings settings;
static char first_error[512];

static const char *variable(const char *name) {
    const char *value = secure_getenv(name);
    return value && value[0] ? value : NULL;
}

static void refuse(const char *name, const char *accepted) {
    if (!first_error[0]) {
        snprintf(first_error, sizeof first_error, "%s=\"%.100s\" is not understood; use %s", name,
                 variable(name), accepted);
    }
}

static const char *skip_spaces(const char *text) {
    while (isspace((unsigned char)*text)) {
        text++;
    }
    return text;
}

// Gives the position of the variable's value among `words`, which end with NULL.
static int read_word(const char *name, const char *const *words, int fallback,
                     const char *accepted) {
    const char *value = variable(name);
    if (!value) {
        return fallback;
    }
    value = skip_spaces(value);
    for (int i = 0; words[i]; i++) {
        size_t length = strlen(words[i]);
        if (strncasecmp(value, words[i], length) == 0 && !*skip_spaces(value + length)) {
            return i;
        }
    }
    refuse(name, accepted);
    return fallback;
}

static bool read_boolean(const char *name) {
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on", NULL};
    return read_word(name, words, 0, "1 or 0, true or false, yes or no, on or off") % 2 == 1;
}

// Gives 0 unless a count from 1 to `most` stands before `terminator` or the end.
static int parse_count(const char *text, int most, char terminator) {
    char *end = NULL;
    long count = strtol(text, &end, 10);
    char next = *skip_spaces(end);
    bool is_whole = next == '\0' || next == terminator;
    return is_whole && count >= 1 && count <= most ? (int)count : 0;
}

static void read_threads(void) {
    const char *own = variable("TEGULA_NUM_THREADS");
    settings.threads = own ? parse_count(own, TG_MAX_THREADS, '\0') : 0;
    if (own && !settings.threads) {
        refuse("TEGULA_NUM_THREADS", "a whole number from 1 to 256");
    }
    // OpenMP lists a count for each level of nesting. A bad value is not ours to refuse.
    const char *openmp = variable("OMP_NUM_THREADS");
    settings.openmp_threads = openmp ? parse_count(openmp, TG_MAX_THREADS, ',') : 0;
}

static int read_count(const char *name, int fallback) {
    const char *value = variable(name);
    int count = value ? parse_count(value, INT_MAX, '\0') : fallback;
    if (!count) {
        refuse(name, "a whole number from 1 up");
    }
    return count ? count : fallback;
}

// Copies the value, because the host may change its environment later.
static const char *read_path(const char *name, const char *suffix, char out_path[PATH_MAX]) {
    const char *value = variable(name);
    if (!value) {
        return NULL;
    }
    if (snprintf(out_path, PATH_MAX, "%s%s", value, suffix) >= PATH_MAX) {
        refuse(name, "a shorter path");
        return NULL;
    }
    return out_path;
}

static const char *read_target(void) {
    static char name[32];
    const char *value = variable("TEGULA_TARGET");
    if (!value) {
        return NULL;
    }
    snprintf(name, sizeof name, "%s", skip_spaces(value));
    for (size_t end = strlen(name); end > 0 && isspace((unsigned char)name[end - 1]); end--) {
        name[end - 1] = '\0';
    }
    return name;
}

static const char *read_cache_dir(void) {
    static char path[PATH_MAX];
    if (read_path("TEGULA_CACHE_DIR", "", path)) {
        return path;
    }
    // The XDG specification says to ignore a relative path.
    if (read_path("XDG_CACHE_HOME", "/tegula", path) && path[0] == '/') {
        return path;
    }
    return read_path("HOME", "/.cache/tegula", path);
}

const char *tg_settings_parse_device(const char *text, tg_device_name *out_name) {
    enum {
        MAX_DIGITS = 4
    };

    *out_name = (tg_device_name){.ordinal = -1};
    text = skip_spaces(text);
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    if (length == 0 || length > TG_MAX_DRIVER_NAME || isdigit((unsigned char)text[0])) {
        return NULL;
    }
    for (size_t i = 0; i < length; i++) {
        out_name->driver[i] =
            (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    }
    text += length;
    if (*text == ':') {
        size_t digits = strspn(++text, "0123456789");
        if (digits == 0 || digits > MAX_DIGITS) {
            return NULL;
        }
        out_name->ordinal = (int)strtol(text, NULL, 10);
        text += digits;
    }
    return skip_spaces(text);
}

static bool parse_devices(const char *text, tg_device_choice *choice) {
    do {
        tg_device_name name;
        text = tg_settings_parse_device(text, &name);
        if (!text || choice->count == TG_MAX_DEVICE_NAMES) {
            return false;
        }
        choice->is_gpu = strcmp(name.driver, "gpu") == 0;
        if (choice->is_gpu || strcmp(name.driver, "none") == 0) {
            return choice->count == 0 && name.ordinal < 0 && !*text;
        }
        choice->names[choice->count++] = name;
    } while (*text++ == ',');
    return text[-1] == '\0';
}

static void read_devices(void) {
    const char *value = variable("TEGULA_DEVICES");
    if (value && !parse_devices(value, &settings.devices)) {
        settings.devices = (tg_device_choice){0};
        refuse("TEGULA_DEVICES", TG_DEVICE_CHOICE_FORMS);
    }
}

static void read_debugging(void) {
    static char dump_dir[PATH_MAX];
    static char log_path[PATH_MAX];
    settings.check_numerics = read_boolean("TEGULA_CHECK_NUMERICS");
    settings.check_kernels = read_boolean("TEGULA_CHECK_KERNELS");
    settings.dump_dir = read_path("TEGULA_DUMP_DIR", "", dump_dir);
    const char *log = read_path("TEGULA_TELEMETRY_LOG_PATH", "", log_path);
    settings.telemetry = (tg_telemetry_options){
        .enabled = read_boolean("TEGULA_TELEMETRY"),
        .log_path = log ? log : "tegula_telemetry.jsonl",
        .buffer_size = read_count("TEGULA_TELEMETRY_BUFFER_SIZE", 10000),
        .flush_interval_ms = read_count("TEGULA_TELEMETRY_FLUSH_INTERVAL_MS", 100),
        .include_stack_trace = read_boolean("TEGULA_TELEMETRY_INCLUDE_STACK_TRACE"),
    };
}

static void read_settings(void) {
    static const char *const modes[] = {"auto", "all", NULL};
    static const char *const levels[] = {"off", "warning", "info", "debug", NULL};
    static char compiler[PATH_MAX];
    static char temporary_dir[PATH_MAX];
    static char driver_path[PATH_MAX];

    settings.disable = read_boolean("TEGULA_DISABLE");
    settings.strict = read_boolean("TEGULA_STRICT");
    settings.cluster = read_word("TEGULA_CLUSTER", modes, TG_CLUSTER_AUTO, "auto or all");
    settings.precision = read_word("TEGULA_MIXED_PRECISION", tg_precision_names, TG_PRECISION_NONE,
                                   "bfloat16, float16 or none");
    settings.log = read_word("TEGULA_LOG", levels, TG_LOG_WARNING, "off, warning, info or debug");
    read_threads();
    settings.peer_timeout = read_count("TEGULA_PEER_TIMEOUT", 60);
    settings.target = read_target();
    settings.compiler = read_path("TEGULA_CC", "", compiler);
    settings.cache_dir = read_cache_dir();
    settings.temporary_dir = read_path("TMPDIR", "", temporary_dir);
    settings.driver_path = read_path("TEGULA_DRIVER_PATH", "", driver_path);
    read_devices();
    read_debugging();
}

tg_status tg_settings_get(const tg_settings **out_settings) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    *out_settings = &settings;
    return first_error[0] ? tg_status_make(TG_INVALID_ARGUMENT, "%s", first_error) : NULL;
}

const char *tg_settings_sysroot(void) {
    const char *root = variable("TEGULA_SYSROOT");
    return root ? root : "";
}
