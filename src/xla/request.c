#include "xla/request.h"

#include <string.h>

#include "base/arena.h"
#include "base/dtype.h"
#include "ops/request.h"

typedef struct reading {
    const XLA_FFI_CallFrame *frame;
    tg_arena arena;
    tg_request request;
} reading;

static const void *find_attribute(reading *work, const char *name, int type) {
    const XLA_FFI_Attrs *attributes = &work->frame->attrs;
    for (int64_t i = 0; i < attributes->size; i++) {
        const XLA_FFI_ByteSpan *own = attributes->names[i];
        if (attributes->types[i] == type && own->len == strlen(name) &&
            memcmp(own->ptr, name, own->len) == 0) {
            return attributes->attrs[i];
        }
    }
    tg_arena_fail(&work->arena, TG_INVALID_ARGUMENT, "a call of tegula_request needs `%s`", name);
}

static const char *read_string(reading *work, const char *name) {
    const XLA_FFI_ByteSpan *text = find_attribute(work, name, XLA_FFI_AttrType_STRING);
    return tg_arena_format(&work->arena, "%.*s", (int)text->len, text->len ? text->ptr : "");
}

// An unknown dtype is left for the library to refuse, which can name the argument.
static tg_array read_buffer(const XLA_FFI_Buffer *buffer) {
    static const int codes[TG_DTYPE_COUNT] = {
        [TG_BOOL] = XLA_FFI_DataType_PRED, [TG_I8] = XLA_FFI_DataType_S8,
        [TG_I16] = XLA_FFI_DataType_S16,   [TG_I32] = XLA_FFI_DataType_S32,
        [TG_I64] = XLA_FFI_DataType_S64,   [TG_U8] = XLA_FFI_DataType_U8,
        [TG_U16] = XLA_FFI_DataType_U16,   [TG_U32] = XLA_FFI_DataType_U32,
        [TG_U64] = XLA_FFI_DataType_U64,   [TG_F16] = XLA_FFI_DataType_F16,
        [TG_BF16] = XLA_FFI_DataType_BF16, [TG_F32] = XLA_FFI_DataType_F32,
        [TG_F64] = XLA_FFI_DataType_F64,
    };
    tg_array array = {.data = buffer->data, .rank = (int)buffer->rank};
    while (array.dtype < TG_DTYPE_COUNT && codes[array.dtype] != buffer->dtype) {
        array.dtype++;
    }
    for (int axis = 0; axis < array.rank && axis < TG_ARRAY_MAX_RANK; axis++) {
        array.extents[axis] = buffer->dims[axis];
    }
    return array;
}

static const tg_array *read_buffers(reading *work, void *const *buffers, int64_t count) {
    tg_array *arrays = TG_NEW(&work->arena, tg_array, count);
    for (int64_t i = 0; i < count; i++) {
        arrays[i] = read_buffer(buffers[i]);
    }
    return arrays;
}

static void read_request(void *context) {
    reading *work = context;
    const XLA_FFI_CallFrame *frame = work->frame;
    const XLA_FFI_Array *numbers = find_attribute(work, "numbers", XLA_FFI_AttrType_ARRAY);
    int64_t count = numbers->dtype == XLA_FFI_DataType_F64 ? (int64_t)numbers->size : 0;
    work->request = (tg_request){
        .name = read_string(work, "name"),
        .form = read_string(work, "form"),
        .device = read_string(work, "device"),
        .operands = read_buffers(work, frame->args.args, frame->args.size),
        .operand_count = (int)frame->args.size,
        .numbers = numbers->data,
        .number_count = (int)count,
        .results = read_buffers(work, frame->rets.rets, frame->rets.size),
        .result_count = (int)frame->rets.size,
    };
}

tg_status tg_xla_run_request(const XLA_FFI_CallFrame *frame) {
    reading work = {.frame = frame};
    tg_status status = tg_arena_run(&work.arena, read_request, &work);
    status = status ? status : tg_request_run(&work.request);
    tg_arena_release(&work.arena);
    return status;
}
