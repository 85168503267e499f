// Asks the eager context for a function. A TensorFlow that lacks the means just has none.
#include "tensorflow/functions.h"

#include "tensorflow/eager_abi.h"

typedef struct eager_abi {
#define X(name, result, parameters) result(*name) parameters; // NOLINT(bugprone-macro-parentheses)
    TG_EAGER_FUNCTIONS(X)
#undef X
    TFE_Context *(*get_context)(void);
} eager_abi;

typedef struct copying {
    tg_arena *arena;
    const TF_Buffer *buffer;
    tg_bytes result;
} copying;

static void copy(void *context) {
    copying *job = context;
    tg_text text = {0};
    tg_text_append(job->arena, &text, job->buffer->data, (int64_t)job->buffer->length);
    job->result = tg_bytes_of_text(&text);
}

static bool load(eager_abi *out_abi) {
    // tensorflow::GetCEagerContext(), which the C API has no word for.
    out_abi->get_context =
        (__typeof__(out_abi->get_context))tg_abi_find("_ZN10tensorflow16GetCEagerContextEv");
    bool is_whole = out_abi->get_context;
#define X(name, result, parameters)                                                                \
    out_abi->name = (__typeof__(out_abi->name))tg_abi_find(#name);                                 \
    is_whole = is_whole && out_abi->name;
    TG_EAGER_FUNCTIONS(X)
#undef X
    return is_whole;
}

tg_bytes tg_functions_find(tg_arena *arena, const char *name) {
    eager_abi abi;
    TFE_Context *context = load(&abi) ? abi.get_context() : NULL;
    if (!context) {
        return (tg_bytes){0};
    }

    TF_Status *status = tg_tf.NewStatus();
    TF_Buffer *buffer = tg_tf.NewBuffer();
    // This takes a reference, so another thread may drop the function meanwhile.
    TF_Function *function = abi.TFE_ContextGetFunction(context, name, status);
    if (tg_tf.GetCode(status) == TF_OK) {
        abi.TF_FunctionToFunctionDef(function, buffer, status);
        abi.TF_DeleteFunction(function);
    }
    copying job = {.arena = arena, .buffer = buffer};
    tg_status failure = tg_tf.GetCode(status) == TF_OK ? tg_arena_run(arena, copy, &job) : NULL;
    tg_tf.DeleteBuffer(buffer);
    tg_tf.DeleteStatus(status);
    tg_arena_check(arena, failure);
    return job.result;
}
