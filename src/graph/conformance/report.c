// Runs the chosen cases, and reports them as text or JSON.
#include <inttypes.h>

#include "graph/conformance/cases.h"
#include "kernels/kernels.h"

typedef enum outcome {
    PASSED,
    SKIPPED,
    FAILED,
    OUTCOME_COUNT
} outcome;

static const char *const outcome_names[OUTCOME_COUNT] = {"passed", "skipped", "failed"};

typedef struct suite {
    tg_arena arena;
    tg_device *device;
    const tg_conformance_options *options;
    FILE *report;
    tg_conformance_cases cases;
    int outcomes[OUTCOME_COUNT];
    int family_cases[TG_FAMILY_COUNT]; // That passed.
} suite;

// A driver's text is in no known encoding, so each byte stands for one character.
static void write_json_string(FILE *report, const char *key, const char *text) {
    fprintf(report, "\"%s\": \"", key);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        bool is_plain = *c >= ' ' && *c <= '~' && *c != '"' && *c != '\\';
        fprintf(report, is_plain ? "%c" : "\\u%04x", *c);
    }
    fputc('"', report);
}

static void write_head(const suite *run) {
    const tg_device *device = run->device;
    if (!run->options->as_json) {
        fprintf(run->report, "%s (%s), seed %" PRIu64 "\n", device->id, device->description.name,
                run->options->seed);
        return;
    }
    fputc('{', run->report);
    write_json_string(run->report, "device", device->id);
    fputs(", ", run->report);
    write_json_string(run->report, "name", device->description.name);
    fprintf(run->report, ", \"seed\": %" PRIu64 ", \"cases\": [", run->options->seed);
}

// This is out before the case runs, and so names the one that hangs or crashes.
static void write_name(const suite *run, const tg_conformance_case *item) {
    if (run->options->as_json) {
        fputs(item == run->cases.items ? "\n  {" : ",\n  {", run->report);
        write_json_string(run->report, "name", item->name);
    } else {
        fprintf(run->report, "%-36s ", item->name);
    }
    fflush(run->report);
}

static void write_outcome(const suite *run, const tg_conformance_case *item, outcome result,
                          const char *message) {
    FILE *report = run->report;
    if (run->options->as_json) {
        fprintf(report, ", \"outcome\": \"%s\", ", outcome_names[result]);
        write_json_string(report, "claim", item->claim);
        fputs(", ", report);
        write_json_string(report, "message", message);
        fputc('}', report);
    } else if (result == FAILED) {
        fprintf(report, "FAILED\n    Wanted: %s\n    Found:  %s\n", item->claim, message);
        fprintf(report,
                "    Again:  tegula conformance --device %s --seed %" PRIu64 " --filter %s\n",
                run->device->id, run->options->seed, item->name);
    } else {
        fprintf(report, "%s%s%s\n", outcome_names[result], *message ? ": " : "", message);
    }
}

static void write_totals(const suite *run, bool has_passed) {
    FILE *report = run->report;
    bool as_json = run->options->as_json;
    fputs(as_json ? "\n], \"families\": {" : "\nCases that passed with each family of kernels: ",
          report);
    const char *separator = "";
    for (tg_family family = 0; family < TG_FAMILY_COUNT; family++) {
        if (tg_conformance_uses_family(&run->device->target, family)) {
            fprintf(report, as_json ? "%s\"%s\": %d" : "%s%s %d", separator,
                    tg_kernels_family_name(family), run->family_cases[family]);
            separator = ", ";
        }
    }
    fputs(as_json ? "}, " : "\n", report);
    for (outcome result = 0; result < OUTCOME_COUNT; result++) {
        if (as_json) {
            fprintf(report, "\"%s\": %d, ", outcome_names[result], run->outcomes[result]);
        } else {
            fprintf(report, "%d %s, ", run->outcomes[result], outcome_names[result]);
        }
    }
    if (as_json) {
        fprintf(report, "\"success\": %s}\n", has_passed ? "true" : "false");
    } else {
        fprintf(report, "so %s %s\n", run->device->id, has_passed ? "passes" : "FAILS");
    }
    fflush(report);
}

static void run_case(suite *run, const tg_conformance_case *item) {
    write_name(run, item);
    tg_arena arena = {0};
    tg_attempt attempt = {item, run->device, run->options->is_quick, &arena, .skip = item->skip};
    tg_status failure = item->skip ? NULL : tg_attempt_run(&attempt, run->options->seed);
    outcome result = failure ? FAILED : attempt.skip ? SKIPPED : PASSED;
    write_outcome(run, item, result, result == SKIPPED ? attempt.skip : tg_status_message(failure));
    run->outcomes[result]++;
    for (tg_family family = 0; result == PASSED && family < TG_FAMILY_COUNT; family++) {
        run->family_cases[family] += (int)(attempt.families >> family & 1);
    }
    tg_status_free(failure);
    tg_arena_release(&arena);
}

static bool misses_a_family(const suite *run) {
    for (tg_family family = 0; family < TG_FAMILY_COUNT; family++) {
        if (tg_conformance_uses_family(&run->device->target, family) &&
            run->family_cases[family] == 0) {
            return true;
        }
    }
    return false;
}

static void list_cases(void *context) {
    suite *run = context;
    run->cases = tg_conformance_list(&run->arena, &run->device->target, run->options);
    if (run->cases.count == 0) {
        tg_arena_fail(&run->arena, TG_NOT_FOUND, "no %scase has \"%s\" in its name",
                      run->options->is_quick ? "quick " : "", run->options->filter);
    }
}

tg_status tg_conformance_run(tg_device *device, const tg_conformance_options *options, FILE *report,
                             bool *out_has_passed) {
    suite run = {.device = device, .options = options, .report = report};
    tg_status status = tg_arena_run(&run.arena, list_cases, &run);
    *out_has_passed = false;
    if (!status) {
        write_head(&run);
        TG_FOR_EACH (item, &run.cases) {
            run_case(&run, item);
        }
        *out_has_passed = run.outcomes[FAILED] == 0 && (options->filter || !misses_a_family(&run));
        write_totals(&run, *out_has_passed);
    }
    tg_arena_release(&run.arena);
    return status;
}
