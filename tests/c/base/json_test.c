// The reader of JSON.
#include "base/json.h"
#include "test.h"

TEST(values_of_every_kind) {
    int64_t offset = 0;
    const tg_json *root = tg_json_parse(
        arena,
        " {\"a\": [-1.5e+3, true, {}], \"b\\n\": \"\\u00e9\\ud83d\\ude00\\ud83d\\\"\\u0000\"}\n",
        &offset);
    CHECK(root && root->kind == TG_JSON_OBJECT);
    const tg_json *list = tg_json_member(root, "a");
    CHECK_EQUAL(list->members.count, 3);
    CHECK_STRING(list->members.items[0]->text, "-1.5e+3");
    CHECK_EQUAL(list->members.items[1]->kind, TG_JSON_WORD);
    CHECK_STRING(tg_json_member(root, "b\n")->text, "\u00e9\U0001f600\ufffd\"\ufffd");
    CHECK_STRING(tg_json_member(tg_json_member(root, "c"), "d")->text, "");
}

TEST(faults_are_located) {
    static const struct {
        const char *text;
        int offset;
    } cases[] = {
        {"", 0},      {"[1,]", 3},    {"[1 2]", 3}, {"{\"a\" 1}", 5}, {"01", 1},     {"1.", 2},
        {"\"abc", 4}, {"\"\\x\"", 2}, {"tru", 0},   {"\"\\u12\"", 5}, {"\"\n\"", 1}, {"\"\\", 2},
    };

    for (int i = 0; i < TG_COUNT_OF(cases); i++) {
        int64_t offset = 0;
        test_note("%s", cases[i].text);
        CHECK(!tg_json_parse(arena, cases[i].text, &offset));
        CHECK_EQUAL(offset, cases[i].offset);
    }
}

TEST(nesting_has_a_limit) {
    for (int depth = TG_JSON_MAX_DEPTH; depth < 4 * TG_JSON_MAX_DEPTH; depth *= 2) {
        tg_text text = {0};
        for (int i = 0; i < 2 * depth; i++) {
            tg_text_append(arena, &text, i < depth ? "[" : "]", 1);
        }
        int64_t offset = 0;
        CHECK_EQUAL(tg_json_parse(arena, text.items, &offset) != NULL, depth == TG_JSON_MAX_DEPTH);
    }
}
