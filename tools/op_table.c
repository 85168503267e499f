// Writes the tables of docs/ops.md from the importer's. The page is what the tests of ops read.
//
//   op_table PAGE          replaces what stands between the page's two markers
//   op_table PAGE --check  fails if that would change the page
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "tensorflow/import/op.h"

enum {
    MAX_PAGE_BYTES = 1 << 20
};

static const char begin_marker[] = "<!-- Written by tools/op_table.c. -->\n";
static const char end_marker[] = "<!-- End of what it writes. -->\n";

// A set is named by the first of these that fit into what is left of it.
static const struct {
    int dtypes;
    const char *name;
} names[] = {
    {TG_ALL_DTYPES, "any"},        {TG_FLOATS, "floats"},
    {1 << TG_F16, "float16"},      {1 << TG_BF16, "bfloat16"},
    {1 << TG_F32, "float32"},      {1 << TG_F64, "float64"},
    {TG_ALL_INTEGERS, "integers"}, {1 << TG_I8, "int8"},
    {1 << TG_I16, "int16"},        {1 << TG_I32, "int32"},
    {1 << TG_I64, "int64"},        {1 << TG_U8, "uint8"},
    {1 << TG_U16, "uint16"},       {1 << TG_U32, "uint32"},
    {1 << TG_U64, "uint64"},       {TG_BOOLS, "bool"},
};

// The cells of a row that follow its name.
static const char *describe(tg_arena *arena, const tg_import_row *row) {
    tg_text text = {0};
    for (int i = 0, left = row->dtypes; i < TG_COUNT_OF(names); i++) {
        if ((left & names[i].dtypes) == names[i].dtypes) {
            tg_text_format(arena, &text, "%s%s", left == row->dtypes ? "" : ", ", names[i].name);
            left &= ~names[i].dtypes;
        }
    }
    tg_text_format(arena, &text, " | %s", row->limits ? row->limits : "");
    return tg_text_string(&text);
}

// Ops with one description share a line.
static void write_table(tg_arena *arena, tg_text *page, const tg_import_table *table) {
    tg_text_format(arena, page, "### %s\n\n| Ops | Dtypes | Limits |\n|---|---|---|\n",
                   table->title);
    bool *is_written = TG_NEW(arena, bool, table->count);
    for (int i = 0; i < table->count; i++) {
        if (is_written[i]) {
            continue;
        }
        const char *description = describe(arena, &table->rows[i]);
        for (int j = i; j < table->count; j++) {
            if (strcmp(describe(arena, &table->rows[j]), description) == 0) {
                tg_text_format(arena, page, "%s%s", j == i ? "| " : ", ", table->rows[j].name);
                is_written[j] = true;
            }
        }
        tg_text_format(arena, page, " | %s |\n", description);
    }
    tg_text_format(arena, page, "\n");
}

static const char *renew(tg_arena *arena, const char *old) {
    const char *begin = strstr(old, begin_marker);
    const char *end = begin ? strstr(begin, end_marker) : NULL;
    if (!end) {
        tg_arena_fail(arena, TG_INVALID_ARGUMENT, "the page cannot be read, or lacks a marker");
    }
    tg_text page = {0};
    tg_text_format(arena, &page, "%.*s%s\n", (int)(begin - old), old, begin_marker);
    for (const tg_import_table *const *table = tg_import_tables; *table; table++) {
        write_table(arena, &page, *table);
    }
    tg_text_format(arena, &page, "%s", end);
    return tg_text_string(&page);
}

typedef struct job {
    tg_arena arena;
    const char *path;
    bool only_checks;
} job;

static void run(void *context) {
    job *work = context;
    char *old = TG_NEW(&work->arena, char, MAX_PAGE_BYTES + 1);
    tg_file_read_start(AT_FDCWD, work->path, old, MAX_PAGE_BYTES);
    const char *page = renew(&work->arena, old);
    if (strcmp(page, old) == 0) {
        return;
    }
    if (work->only_checks) {
        tg_arena_fail(&work->arena, TG_INVALID_ARGUMENT,
                      "the page is out of date: build the target `ops_page`");
    }
    FILE *file = fopen(work->path, "w");
    bool is_written = file && fputs(page, file) >= 0;
    if (!file || fclose(file) != 0 || !is_written) {
        tg_arena_fail(&work->arena, TG_INVALID_ARGUMENT, "the page cannot be written");
    }
}

int main(int count, char **arguments) {
    if (count != 2 && (count != 3 || strcmp(arguments[2], "--check") != 0)) {
        fputs("usage: op_table PAGE [--check]\n", stderr);
        return 2;
    }
    job work = {.path = arguments[1], .only_checks = count == 3};
    tg_status status = tg_arena_run(&work.arena, run, &work);
    bool has_failed = status;
    if (has_failed) {
        fprintf(stderr, "%s: %s\n", work.path, tg_status_message(status));
    }
    tg_status_free(status);
    tg_arena_release(&work.arena);
    return has_failed;
}
