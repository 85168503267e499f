// Keeps the process's choices, and reads a session's.
#include "tensorflow/controls.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/integer.h"
#include "base/settings.h"
#include "tensorflow/abi.h"
#include "tensorflow/wire.h"

// A session's patterns are a parameter of a custom optimizer. None has this name, and TensorFlow
// passes over such an entry.
#define OPTIMIZER "tegula"
#define PARAMETER "disabled_fusion_patterns"

// Fields, each after the name of its message.
enum {
    CONFIG_INTRA_OP_THREADS = 2,
    CONFIG_GRAPH_OPTIONS = 10,
    GRAPH_OPTIONS_REWRITER = 10,
    REWRITER_CUSTOM_OPTIMIZER = 200,
    OPTIMIZER_NAME = 1,
    OPTIMIZER_PARAMETER = 2,
    PARAMETER_KEY = 1,
    PARAMETER_VALUE = 2,
    VALUE_STRING = 2,
};

enum {
    AS_IN_SETTINGS = -1,
    MAX_QUOTED = 100,
};

static _Atomic uint32_t disabled_patterns;
static const char *_Atomic task_devices;
static atomic_int chosen_precision = AS_IN_SETTINGS;

static tg_precision current_precision(void) {
    const tg_settings *settings = NULL;
    tg_status_free(tg_settings_get(&settings));
    int chosen = chosen_precision;
    return chosen == AS_IN_SETTINGS ? settings->precision : (tg_precision)chosen;
}

tg_graph_options tg_controls_options(void) {
    tg_graph_options options = {.disabled_patterns = disabled_patterns};
    tg_precision precision = current_precision();
    if (precision != TG_PRECISION_NONE) {
        options.lowers_products = true;
        options.lowered_dtype = precision == TG_PRECISION_BFLOAT16 ? TG_BF16 : TG_F16;
    }
    return options;
}

static bool (*is_tf32_enabled)(void);

// TensorFlow has this switch only in C++. Without it, products stay exact.
static void find_tf32_switch(void) {
    is_tf32_enabled = (bool (*)(void))tg_abi_find("_ZN3tsl33tensor_float_32_execution_enabledEv");
}

tg_graph_options tg_controls_options_on(const tg_device *device) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    tg_graph_options options = tg_controls_options();
    if (device && device->target.group.matrix_dtypes >> TG_F32 & 1) {
        pthread_once(&once, find_tf32_switch);
        options.allows_tf32 = is_tf32_enabled && is_tf32_enabled();
    }
    return options;
}

#define DEVICES_OF(job, task) "/job:" job "/replica:0/task:" task "/device:"

const char *tg_controls_local_device(const char *name) {
    const char *const prefixes[] = {DEVICES_OF("localhost", "0"), task_devices};
    for (int i = 0; i < TG_COUNT_OF(prefixes) && prefixes[i]; i++) {
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0) {
            return name + strlen(prefixes[i]);
        }
    }
    return NULL;
}

// An earlier name is not freed: another thread may be reading it.
tg_status tg_controls_set_task(const char *job, int task) {
    char *prefix = NULL;
    if (asprintf(&prefix, DEVICES_OF("%s", "%d"), job, task) < 0) {
        return tg_status_out_of_memory();
    }
    task_devices = prefix;
    return NULL;
}

static tg_bytes trim(tg_bytes text) {
    while (text.size > 0 && isspace((unsigned char)text.data[0])) {
        text = (tg_bytes){text.data + 1, text.size - 1};
    }
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1])) {
        text.size--;
    }
    return text;
}

static bool is_word(tg_bytes text, const char *word) {
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

static int quoted_size(tg_bytes text) {
    return (int)tg_min((int64_t)text.size, MAX_QUOTED);
}

const char *tg_controls_precision(void) {
    return tg_precision_names[current_precision()];
}

tg_status tg_controls_set_precision(const char *name, size_t size) {
    tg_bytes word = trim((tg_bytes){name, size});
    for (int precision = 0; tg_precision_names[precision]; precision++) {
        if (is_word(word, tg_precision_names[precision])) {
            chosen_precision = precision;
            return NULL;
        }
    }
    return tg_status_make(TG_INVALID_ARGUMENT,
                          "'%.*s' is not a mixed precision; use 'bfloat16', 'float16' or None",
                          quoted_size(word), word.data);
}

uint32_t tg_controls_disabled_patterns(void) {
    return disabled_patterns;
}

void tg_controls_set_disabled_patterns(uint32_t patterns) {
    disabled_patterns = patterns;
}

const char *tg_controls_pattern_name(int pattern) {
#define X(name, text) text,
    static const char *const names[] = {TG_PATTERNS(X)};
#undef X
    return pattern >= 0 && pattern < TG_PATTERN_COUNT ? names[pattern] : NULL;
}

static tg_status add_pattern(tg_bytes name, uint32_t *patterns) {
    if (name.size == 0) {
        return NULL;
    }
    if (is_word(name, "all")) {
        *patterns = UINT32_MAX;
        return NULL;
    }
    for (int pattern = 0; pattern < TG_PATTERN_COUNT; pattern++) {
        if (is_word(name, tg_controls_pattern_name(pattern))) {
            *patterns |= (uint32_t)1 << pattern;
            return NULL;
        }
    }
#define X(name, text) text ", "
    return tg_status_make(TG_INVALID_ARGUMENT, "'%.*s' is not a fusion pattern; use %sor all",
                          quoted_size(name), name.data, TG_PATTERNS(X));
#undef X
}

tg_status tg_controls_parse_patterns(const char *text, size_t size, uint32_t *out_patterns) {
    uint32_t patterns = 0;
    for (size_t start = 0; start < size;) {
        const char *comma = memchr(text + start, ',', size - start);
        size_t end = comma ? (size_t)(comma - text) : size;
        TG_TRY(add_pattern(trim((tg_bytes){text + start, end - start}), &patterns));
        start = end + 1;
    }
    *out_patterns = patterns;
    return NULL;
}

typedef struct config_reader {
    tg_arena arena;
    tg_bytes config;
    tg_session_controls controls;
} config_reader;

// Takes fields off `message` up to the next `number` whose own field `key` is `name`.
static bool next_named(tg_arena *arena, tg_bytes *message, int number, int key, const char *name,
                       tg_bytes *out_found) {
    for (tg_wire_field field; tg_wire_next(arena, message, &field);) {
        if (field.number == number &&
            tg_bytes_are(tg_wire_find(arena, field.bytes, key).bytes, name)) {
            *out_found = field.bytes;
            return true;
        }
    }
    return false;
}

static uint32_t read_patterns(tg_arena *arena, tg_bytes optimizer) {
    uint32_t patterns = 0;
    tg_bytes parameter;
    if (next_named(arena, &optimizer, OPTIMIZER_PARAMETER, PARAMETER_KEY, PARAMETER, &parameter)) {
        tg_bytes value = tg_wire_find(arena, parameter, PARAMETER_VALUE).bytes;
        tg_bytes text = tg_wire_find(arena, value, VALUE_STRING).bytes;
        tg_arena_check(arena, tg_controls_parse_patterns(text.data, text.size, &patterns));
    }
    return patterns;
}

static void read_config(void *context) {
    config_reader *reader = context;
    tg_arena *arena = &reader->arena;
    reader->controls.threads =
        (int)tg_wire_find(arena, reader->config, CONFIG_INTRA_OP_THREADS).bits;

    // Merging two configs leaves an entry from each.
    tg_bytes options = tg_wire_find(arena, reader->config, CONFIG_GRAPH_OPTIONS).bytes;
    tg_bytes rewriter = tg_wire_find(arena, options, GRAPH_OPTIONS_REWRITER).bytes;
    for (tg_bytes optimizer; next_named(arena, &rewriter, REWRITER_CUSTOM_OPTIMIZER, OPTIMIZER_NAME,
                                        OPTIMIZER, &optimizer);) {
        reader->controls.disabled_patterns |= read_patterns(arena, optimizer);
    }
}

tg_status tg_controls_read_config(const char *config, size_t size,
                                  tg_session_controls *out_controls) {
    config_reader reader = {.config = {config, size}};
    tg_status status = tg_arena_run(&reader.arena, read_config, &reader);
    tg_arena_release(&reader.arena);
    *out_controls = reader.controls;
    return tg_status_annotate(status, "in the ConfigProto");
}
