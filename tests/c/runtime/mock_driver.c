// The example driver, with cards and faults to order. A copy named `alpha.so` is the driver
// `alpha`, and reads two variables:
//
// - `MOCK_alpha_CARDS` has a letter for each device. Equal letters are one card, and a capital is a
//   discrete GPU.
// - `MOCK_alpha_FAULT` is one of the words that `has_fault` is asked about.
#define tg_driver_get get_example
#include "driver/example.c" // NOLINT(bugprone-suspicious-include)
#undef tg_driver_get

#include <ctype.h>

static char name[32];
static tg_driver_device mock_devices[8];

static const char *variable(const char *suffix, const char *fallback) {
    char whole[64];
    snprintf(whole, sizeof whole, "MOCK_%s_%s", name, suffix);
    const char *value = getenv(whole);
    return value ? value : fallback;
}

static bool has_fault(const char *word) {
    return strcmp(variable("FAULT", ""), word) == 0;
}

static tg_status count_cards(int32_t *out_count) {
    if (has_fault("must_not_start")) {
        abort();
    }
    *out_count = (int32_t)strlen(variable("CARDS", "A"));
    return has_fault("no_library") ? host->fail(TG_UNAVAILABLE, "libmock.so is missing") : NULL;
}

static tg_status describe_card(int32_t ordinal, tg_device_description *out_description) {
    tg_status status = describe(ordinal, out_description);
    int letter = (unsigned char)variable("CARDS", "A")[ordinal];
    snprintf(out_description->pci_address, sizeof out_description->pci_address, "ffff:%02x:00.0",
             tolower(letter));
    out_description->features |= isupper(letter) ? TG_FEATURE_DISCRETE : 0;
    out_description->features &= has_fault("no_f64") ? ~(uint32_t)TG_FEATURE_F64 : ~0U;
    out_description->vector_bytes *= !has_fault("bad_description");
    if (has_fault("new_compiler")) {
        strcpy(out_description->compiler, "another");
    }
    return status;
}

static tg_status open_card(int32_t ordinal, tg_driver_device **out_device) {
    if (has_fault("must_not_open")) {
        abort();
    }
    *out_device = &mock_devices[ordinal];
    return NULL;
}

static tg_status wait_or_fail(tg_driver_stream *stream) {
    return has_fault("lost") ? host->fail(TG_UNAVAILABLE, "the device is lost")
                             : wait_stream(stream);
}

static tg_status fill_or_skip(tg_driver_stream *stream, void *address, uint8_t value,
                              int64_t bytes) {
    return fill(stream, address, value, bytes - has_fault("short_fill"));
}

static tg_status compile_or_fail(tg_driver_device *device, const char *source, void **out_binary,
                                 int64_t *out_bytes) {
    // Tegula may hold no lock that a fork waits for.
    if (has_fault("forking_compiler")) {
        pid_t child = fork();
        if (child == 0) {
            _exit(0);
        }
        waitpid(child, NULL, 0);
    }
    volatile float least = 0x1p-149F;
    if (least + least == 0) {
        return host->fail(TG_INTERNAL, "the compiler's thread flushes subnormals");
    }
    return has_fault("failed_build") ? host->fail(TG_INTERNAL, "line 3: no such thing")
                                     : compile(device, source, out_binary, out_bytes);
}

static tg_status load_or_refuse(tg_driver_device *device, const void *binary, int64_t bytes,
                                tg_driver_kernel **out_kernel) {
    static atomic_int loads;
    return has_fault("refuses_first_binary") && loads++ == 0
               ? host->fail(TG_INTERNAL, "the binary is stale")
               : load(device, binary, bytes, out_kernel);
}

static tg_status launch_or_skip(tg_driver_stream *stream, tg_driver_kernel *kernel,
                                const tg_driver_launch *request) {
    tg_driver_launch changed = *request;
    changed.groups -= has_fault("skips_a_group");
    return launch(stream, kernel, &changed);
}

TG_API const tg_driver *tg_driver_get(const tg_driver_host *given_host) {
    static tg_driver driver;
    Dl_info self;
    dladdr(name, &self);
    const char *file = strrchr(self.dli_fname, '/') + 1;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(file, "."), file);

    driver = *get_example(given_host);
    driver.version += has_fault("later_version");
    driver.name = name;
    driver.count_devices = count_cards;
    driver.describe = describe_card;
    driver.open = open_card;
    driver.wait_stream = wait_or_fail;
    driver.fill = has_fault("no_fill") ? NULL : fill_or_skip;
    driver.release_pinned = has_fault("half_pinned") ? release : NULL;
    driver.compile = compile_or_fail;
    driver.load = load_or_refuse;
    driver.launch = launch_or_skip;
    return has_fault("no_table") ? NULL : &driver;
}
