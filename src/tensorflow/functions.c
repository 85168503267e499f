// Asks the eager context for a function. A TensorFlow that lacks the means just has none.
#include "tensorflow/functions.h"

#include "tensorflow/abi.h"

typedef struct TFE_Context TFE_Context;
typedef TFE_Context *get_context_function(void);
typedef void get_definition_function(TFE_Context *, const char *, TF_Buffer *, TF_Status *);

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

tg_bytes tg_functions_find(tg_arena *arena, const char *name) {
    // tensorflow::GetCEagerContext(), which the C API has no word for.
    get_context_function *get_context =
        (get_context_function *)tg_abi_find("_ZN10tensorflow16GetCEagerContextEv");
    get_definition_function *get_definition =
        (get_definition_function *)tg_abi_find("TFE_ContextGetFunctionDef");
    TFE_Context *context = get_context && get_definition ? get_context() : NULL;
    if (!context) {
        return (tg_bytes){0};
    }

    TF_Status *status = tg_tf.NewStatus();
    TF_Buffer *buffer = tg_tf.NewBuffer();
    get_definition(context, name, buffer, status);
    copying job = {.arena = arena, .buffer = buffer};
    tg_status failure = tg_tf.GetCode(status) == TF_OK ? tg_arena_run(arena, copy, &job) : NULL;
    tg_tf.DeleteBuffer(buffer);
    tg_tf.DeleteStatus(status);
    tg_arena_check(arena, failure);
    return job.result;
}
