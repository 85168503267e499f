// The XLA handler, called as XLA would call it.
#include <stdlib.h>
#include <string.h>

#include "support/files.h"
#include "test.h"
#include "tile/text.h"
#include "xla/handler.h"

// A stand-in for XLA. Its errors are statuses, and its context holds the state.

struct tg_xla_context {
    void *state;
    bool refuses_state;
};

static XLA_FFI_Error *create_error(XLA_FFI_Error_Create_Args *request) {
    return (XLA_FFI_Error *)tg_status_make((tg_code)request->errc, "%s", request->message);
}

static XLA_FFI_Error *set_state(XLA_FFI_State_Set_Args *request) {
    CHECK(request->type_id == &tg_xla_state_id);
    if (request->ctx->refuses_state) {
        return (XLA_FFI_Error *)tg_status_make(TG_INTERNAL, "no state wanted");
    }
    request->ctx->state = request->state;
    return NULL;
}

static XLA_FFI_Error *get_state(XLA_FFI_State_Get_Args *request) {
    CHECK_EQUAL(request->stage, XLA_FFI_ExecutionStage_INSTANTIATE);
    request->state = request->ctx->state;
    return NULL;
}

static const XLA_FFI_Api api = {
    .XLA_FFI_Error_Create = create_error,
    .XLA_FFI_State_Set = set_state,
    .XLA_FFI_State_Get = get_state,
};

// Like XLA's, the text has no terminator.
static tg_status instantiate_named(XLA_FFI_ExecutionContext *context, const char *attribute,
                                   const char *text) {
    size_t size = strlen(text);
    char *exact = malloc(size ? size : 1);
    CHECK(exact);
    memcpy(exact, text, size); // NOLINT(bugprone-not-null-terminated-result)
    XLA_FFI_CallFrame frame = {
        .api = &api,
        .ctx = context,
        .stage = XLA_FFI_ExecutionStage_INSTANTIATE,
        .attrs = {.size = 1,
                  .types = (int[]){XLA_FFI_AttrType_STRING},
                  .names =
                      (XLA_FFI_ByteSpan *[]){&(XLA_FFI_ByteSpan){attribute, strlen(attribute)}},
                  .attrs = (void *[]){&(XLA_FFI_ByteSpan){exact, size}}},
    };
    tg_status status = (tg_status)tg_xla_handle(&frame);
    free(exact);
    return status;
}

static XLA_FFI_ExecutionContext instantiate(tg_arena *arena, const char *text) {
    setenv("TEGULA_CACHE_DIR", test_path(arena, "cache"), true);
    setenv("TEGULA_NUM_THREADS", "3", true);
    XLA_FFI_ExecutionContext context = {0};
    CHECK_OK(instantiate_named(&context, "kernel", text));
    return context;
}

// The last of `count` arrays is the one result.
static tg_status execute(XLA_FFI_ExecutionContext *context, XLA_FFI_Buffer *arrays, int count) {
    void *pointers[TG_TEXT_MAX_PARAMETERS];
    int types[TG_TEXT_MAX_PARAMETERS];
    for (int i = 0; i < count; i++) {
        pointers[i] = &arrays[i];
        types[i] = XLA_FFI_ArgType_BUFFER;
    }
    XLA_FFI_CallFrame frame = {
        .api = &api,
        .ctx = context,
        .stage = XLA_FFI_ExecutionStage_EXECUTE,
        .args = {.size = count - 1, .types = types, .args = pointers},
        .rets = {.size = 1, .types = types, .rets = pointers + count - 1},
    };
    return (tg_status)tg_xla_handle(&frame);
}

#define SCALAR(type, pointer) {.dtype = XLA_FFI_DataType_##type, .data = (pointer)}
#define VECTOR(type, pointer, length)                                                              \
    {                                                                                              \
        .dtype = XLA_FFI_DataType_##type, .data = (pointer), .rank = 1, .dims = (int64_t[]) {      \
            length                                                                                 \
        }                                                                                          \
    }
#define EXECUTE(context, ...)                                                                      \
    execute(context, (XLA_FFI_Buffer[]){__VA_ARGS__},                                              \
            (int)(sizeof((XLA_FFI_Buffer[]){__VA_ARGS__}) / sizeof(XLA_FFI_Buffer)))

static const char doubling[] = "tegula tile 1\n"
                               "kernel \"double\"\n"
                               "arguments 1\n"
                               "grid parallel argument 0\n"
                               "reads i32\n"
                               "writes i32 alias 0\n"
                               "{\n"
                               "%n = argument 0 size : i64\n"
                               "%i = program_id 0 : i64\n"
                               "%zero = constant 0 : i32\n"
                               "%in = buffer 0 %n : ref i32[?]\n"
                               "%out = buffer 1 %n : ref i32[?]\n"
                               "%x = load %in, %i, %zero axes=[-1] : i32\n"
                               "%fine = le %zero, %x : bool\n"
                               "check \"{} is negative\" %fine, %x @ \"user.py\":7\n"
                               "%y = add %x, %x : i32\n"
                               "store %out, %i, %y axes=[-1]\n"
                               "}\n";

TEST(metadata_is_answered_without_running) {
    XLA_FFI_Metadata metadata = {.traits = 1};
    XLA_FFI_Metadata_Extension extension = {{.type = XLA_FFI_Extension_Metadata}, &metadata};
    tg_xla_state_id.type_id = 42;
    CHECK(!tg_xla_handle(&(XLA_FFI_CallFrame){.extension_start = &extension.extension_base}));
    CHECK_EQUAL(metadata.api_version.major_version, TG_XLA_API_MAJOR);
    CHECK_EQUAL(metadata.api_version.minor_version, TG_XLA_API_MINOR);
    CHECK_EQUAL(metadata.state_type_id.type_id, 42);
    CHECK_EQUAL(metadata.traits, 0);
}

static void double_often(void *context, int thread) {
    for (int32_t round = 0; round < 100; round++) {
        int32_t in[] = {thread, round, 3}, out[3];
        CHECK_OK(
            EXECUTE(context, SCALAR(S32, &(int32_t){3}), VECTOR(S32, in, 3), VECTOR(S32, out, 3)));
        CHECK(out[0] == 2 * thread && out[1] == 2 * round && out[2] == 6);
    }
}

static XLA_FFI_ExecutionContext inherited;

static void double_in_child(tg_arena *arena) {
    (void)arena;
    double_often(&inherited, 0);
}

TEST(one_state_serves_many_threads_and_a_forked_child) {
    inherited = instantiate(arena, doubling);
    test_on_threads(8, double_often, &inherited);
    test_in_child(double_in_child);
    tg_xla_state_info.deleter(inherited.state);
}

TEST(arguments_have_any_width_and_arrays_may_be_aliased_or_empty) {
    XLA_FFI_ExecutionContext context = instantiate(arena, doubling);
    int32_t x[] = {1, 2};
    CHECK_OK(EXECUTE(&context, SCALAR(U8, &(uint8_t){2}), VECTOR(S32, x, 2), VECTOR(S32, x, 2)));
    CHECK_OK(EXECUTE(&context, SCALAR(S64, &(int64_t){2}), VECTOR(U4, x, 16), VECTOR(F64, x, 1)));
    CHECK(x[0] == 4 && x[1] == 8);
    CHECK_OK(
        EXECUTE(&context, SCALAR(S16, &(int16_t){0}), VECTOR(S32, NULL, 0), VECTOR(S32, NULL, 0)));
    tg_xla_state_info.deleter(context.state);
}

TEST(a_failed_check_and_wrong_operands_are_errors) {
    XLA_FFI_ExecutionContext context = instantiate(arena, doubling);
    int32_t x[] = {1, -5}, two = 2;
    XLA_FFI_Buffer size = SCALAR(S32, &two), pair = VECTOR(S32, x, 2), unknown = pair;
    unknown.dtype = 1000;
    tg_code code = TG_INVALID_ARGUMENT;
    CHECK_FAILS(EXECUTE(&context, size, pair, pair), code, "user.py:7: -5 is negative");
    CHECK_FAILS(EXECUTE(&context, size, pair), code, "has 1 operands and 1 results");
    CHECK_FAILS(EXECUTE(&context, pair, pair, pair), code, "argument 0 is not an integer scalar");
    CHECK_FAILS(EXECUTE(&context, SCALAR(F32, &two), pair, pair), code, "not an integer scalar");
    CHECK_FAILS(EXECUTE(&context, size, pair, VECTOR(S32, x, 1)), code,
                "kernel double: buffer 1 should have 8 bytes, but has 4");
    CHECK_FAILS(EXECUTE(&context, size, unknown, pair), code, "buffer 0 has an unknown dtype");
    CHECK_FAILS(EXECUTE(&context, SCALAR(S8, &(int8_t){-2}), pair, pair), code, "impossible");
    CHECK_FAILS(EXECUTE(&context, SCALAR(S64, &(int64_t){(1LL << 62) + 2}), pair, pair), code,
                "impossible");
    tg_xla_state_info.deleter(context.state);
}

TEST(an_operand_is_written_only_if_a_result_aliases_it) {
    XLA_FFI_ExecutionContext context = instantiate(arena, "tegula tile 1\n"
                                                          "kernel \"set\"\n"
                                                          "writes i32\n"
                                                          "writes i32 alias 0\n"
                                                          "{\n"
                                                          "%in = buffer 0 : ref i32\n"
                                                          "%one = constant 1 : i32\n"
                                                          "store %in, %one\n"
                                                          "}\n");
    int32_t a = 0, b = 0;
    CHECK_FAILS(EXECUTE(&context, SCALAR(S32, &a), SCALAR(S32, &b)), TG_INVALID_ARGUMENT,
                "an operand that no result aliases");
    CHECK_OK(EXECUTE(&context, SCALAR(S32, &b), SCALAR(S32, &b)));
    CHECK(a == 0 && b == 1);
    tg_xla_state_info.deleter(context.state);
}

TEST(a_kernel_may_have_as_many_buffers_as_the_text_allows) {
    int count = TG_TEXT_MAX_PARAMETERS;
    int32_t *cells = TG_NEW(arena, int32_t, count);
    XLA_FFI_Buffer *arrays = TG_NEW(arena, XLA_FFI_Buffer, count);
    tg_text text = {0};
    tg_text_format(arena, &text, "tegula tile 1\nkernel \"many\"\n");
    for (int i = 0; i < count; i++) {
        cells[i] = i;
        arrays[i] = (XLA_FFI_Buffer)SCALAR(S32, &cells[i]);
        tg_text_format(arena, &text, "%s i32\n", i < count - 1 ? "reads" : "writes");
    }
    tg_text_format(arena, &text,
                   "{\n%%a = buffer %d : ref i32\n%%b = buffer %d : ref i32\ncopy %%a, %%b\n}\n",
                   count - 2, count - 1);
    XLA_FFI_ExecutionContext context = instantiate(arena, text.items);
    CHECK_OK(execute(&context, arrays, count));
    CHECK_EQUAL(cells[count - 1], count - 2);
    tg_xla_state_info.deleter(context.state);
}

TEST(what_cannot_be_instantiated_leaves_no_state) {
    tg_xla_state_info.deleter(instantiate(arena, doubling).state);
    XLA_FFI_ExecutionContext context = {0};
    tg_code code = TG_INVALID_ARGUMENT;
    CHECK_FAILS(instantiate_named(&context, "kernels", doubling), code, "takes one attribute");
    for (int size = 0; size < (int)strlen(doubling) - 1; size++) {
        const char *start = tg_arena_format(arena, "%.*s", size, doubling);
        CHECK_FAILS(instantiate_named(&context, "kernel", start), code, "cannot read");
    }
    CHECK_FAILS(instantiate_named(&context, "kernel",
                                  "tegula tile 1\nkernel \"k\"\ngrid parallel 4\nreads i8\n{\n"
                                  "%n = program_id 0 : i64\n%in = buffer 0 %n : ref i8[?]\n}\n"),
                code, "neither fixed nor an argument");
    context.refuses_state = true;
    CHECK_FAILS(instantiate_named(&context, "kernel", doubling), TG_INTERNAL, "no state wanted");
    CHECK(!context.state);
}
