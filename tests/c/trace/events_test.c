// Listeners, and the JSON that they write.
#include "trace/events.h"

#include "base/json.h"
#include "test.h"
#include "trace/recording.h"

TEST(any_bytes_make_a_string_that_reads_back) {
    static const char *const cases[][2] = {
        {"a\"b\\c\n\x01", "a\"b\\c\n\x01"},
        {"\xe6\x97\xa5 \xf0\x9f\x98\x80 \xe2\x80\xa8\xc2\x85",
         "\xe6\x97\xa5 \xf0\x9f\x98\x80 \xe2\x80\xa8\xc2\x85"},
        {"\xff|\xe6\x97", "\xef\xbf\xbd|\xef\xbf\xbd\xef\xbf\xbd"},
        {"\xc0\x80", "\xef\xbf\xbd\xef\xbf\xbd"},
    };
    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        tg_text json = {0};
        int64_t offset = 0;
        tg_json_put_string(arena, &json, cases[i][0]);
        const tg_json *read = tg_json_parse(arena, json.items, &offset);
        CHECK(read);
        CHECK_STRING(read->text, cases[i][1]);
    }
    tg_text json = {0};
    tg_json_put_integer(arena, &json, "", INT64_MIN);
    CHECK_STRING(json.items, "-9223372036854775808");
}

static void emit_some(void *context, int thread) {
    (void)context;
    (void)thread;
    for (int i = 0; i < 1000; i++) {
        TG_TRACE(LAUNCH, i % 2 ? "odd" : "even", .bytes = 3);
    }
}

TEST(recordings_hear_all_threads_until_they_stop) {
    (void)arena;
    tg_recording *summary = NULL;
    tg_recording *timeline = NULL;
    CHECK(!tg_trace_is_on());
    CHECK_OK(tg_recording_start(true, &summary));
    CHECK_OK(tg_recording_start(false, &timeline));
    test_on_threads(4, emit_some, NULL);
    tg_recording_stop(summary);
    emit_some(NULL, 0);
    tg_recording_stop(timeline);
    CHECK(!tg_trace_is_on() && !tg_trace_times_devices());
    CHECK_EQUAL(timeline->events.count, 5000);
    CHECK_EQUAL(summary->events.count, 2);
    CHECK_EQUAL(summary->repeats.items[1], 2000);
    CHECK_EQUAL(summary->events.items[1].bytes, 6000);
    tg_recording_destroy(summary);
    tg_recording_destroy(timeline);
}
