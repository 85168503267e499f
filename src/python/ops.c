#include "python/ops.h"

#include <string.h>

#include "base/dtype.h"
#include "ops/request.h"
#include "python/dlpack.h"
#include "python/errors.h"

// What keeps an array valid while the GIL is released. A capsule is kept by its tuple.
typedef struct loan {
    Py_buffer buffer;
    int64_t strides[TG_ARRAY_MAX_RANK];
} loan;

// The library names the argument that has this.
#define UNKNOWN_DTYPE TG_DTYPE_COUNT

static int find_dtype(int code, int64_t bits) {
    static const unsigned kinds[] = {[kDLInt] = TG_KIND_SIGNED,
                                     [kDLUInt] = TG_KIND_UNSIGNED,
                                     [kDLFloat] = TG_KIND_FLOAT,
                                     [kDLBfloat] = TG_KIND_FLOAT,
                                     [kDLBool] = TG_KIND_BOOL};
    for (tg_dtype dtype = 0; code < TG_COUNT_OF(kinds) && dtype < TG_DTYPE_COUNT; dtype++) {
        if (tg_dtype_is(dtype, kinds[code]) && 8L * tg_dtype_bytes(dtype) == bits &&
            (dtype == TG_BF16) == (code == kDLBfloat)) {
            return dtype;
        }
    }
    return UNKNOWN_DTYPE;
}

static bool read_capsule(PyObject *capsule, tg_array *out_array) {
    const DLTensor *tensor = PyCapsule_GetPointer(capsule, "dltensor");
    if (!tensor) {
        return false;
    }
    if (tensor->device.device_type != kDLCPU) {
        PyErr_SetString(PyExc_ValueError, "an array is not in the host's memory");
        return false;
    }
    DLDataType type = tensor->dtype;
    *out_array = (tg_array){
        .data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL,
        .dtype = type.lanes == 1 ? find_dtype(type.code, type.bits) : UNKNOWN_DTYPE,
        .rank = tensor->ndim,
        .strides = tensor->strides,
    };
    for (int axis = 0; axis < tensor->ndim && axis < TG_ARRAY_MAX_RANK; axis++) {
        out_array->extents[axis] = tensor->shape[axis];
    }
    return true;
}

// The protocol has no bf16, so that comes as a struct with one field of this name.
static int buffer_dtype(const Py_buffer *buffer) {
    static const char *const letters[] = {
        [kDLInt] = "bhilq", [kDLUInt] = "BHILQ", [kDLFloat] = "efd", [kDLBool] = "?"};
    const char *format = buffer->format + strspn(buffer->format, "@=");
    if (strcmp(format, "T{H:bfloat16:}") == 0) {
        return TG_BF16;
    }
    for (int code = 0; strlen(format) == 1 && code < TG_COUNT_OF(letters); code++) {
        if (letters[code] && strchr(letters[code], *format)) {
            return find_dtype(code, 8 * buffer->itemsize);
        }
    }
    return UNKNOWN_DTYPE;
}

static bool read_buffer(PyObject *object, loan *kept, tg_array *out_array) {
    const Py_buffer *buffer = &kept->buffer;
    if (PyObject_GetBuffer(object, &kept->buffer, PyBUF_RECORDS_RO) < 0) {
        return false;
    }
    *out_array = (tg_array){.data = buffer->buf,
                            .dtype = buffer_dtype(buffer),
                            .rank = buffer->ndim,
                            .strides = kept->strides};
    for (int axis = 0; axis < buffer->ndim && axis < TG_ARRAY_MAX_RANK; axis++) {
        out_array->extents[axis] = buffer->shape[axis];
        kept->strides[axis] = buffer->itemsize ? buffer->strides[axis] / buffer->itemsize : 0;
        if (buffer->shape[axis] > 1 &&
            kept->strides[axis] * buffer->itemsize != buffer->strides[axis]) {
            out_array->data = NULL; // It is refused as unaligned.
        }
    }
    return true;
}

static bool read_arrays(PyObject *objects, loan *loans, tg_array *out_arrays) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(objects); i++) {
        PyObject *object = PyTuple_GetItem(objects, i);
        if (!(PyCapsule_CheckExact(object) ? read_capsule(object, &out_arrays[i])
                                           : read_buffer(object, &loans[i], &out_arrays[i]))) {
            return false;
        }
    }
    return true;
}

static bool read_numbers(PyObject *objects, double *out_numbers) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(objects) && !PyErr_Occurred(); i++) {
        out_numbers[i] = PyFloat_AsDouble(PyTuple_GetItem(objects, i));
    }
    return !PyErr_Occurred();
}

static PyObject *serve(const tg_request *request, bool runs) {
    PyThreadState *thread = PyEval_SaveThread();
    tg_status status = runs ? tg_request_run(request) : tg_request_check(request);
    PyEval_RestoreThread(thread);
    if (status) {
        tg_code code = tg_status_code(status);
        bool is_misuse = code == TG_INVALID_ARGUMENT || code == TG_NOT_FOUND;
        return tg_python_raise(is_misuse ? PyExc_ValueError : PyExc_RuntimeError, status);
    }
    Py_RETURN_NONE;
}

PyObject *tg_python_request(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tg_request request = {0};
    PyObject *number_objects = NULL;
    PyObject *array_objects = NULL;
    int runs = 0;
    if (!PyArg_ParseTuple(arguments, "sssO!O!ip", &request.name, &request.form, &request.device,
                          &PyTuple_Type, &number_objects, &PyTuple_Type, &array_objects,
                          &request.result_count, &runs)) {
        return NULL;
    }
    int count = (int)PyTuple_Size(array_objects);
    request.operand_count = count - request.result_count;
    request.number_count = (int)PyTuple_Size(number_objects);
    loan *loans = PyMem_Calloc((size_t)count, sizeof *loans);
    tg_array *arrays = PyMem_Calloc((size_t)count, sizeof *arrays);
    double *numbers = PyMem_Calloc((size_t)request.number_count, sizeof *numbers);

    PyObject *result = NULL;
    if (!loans || !arrays || !numbers) {
        PyErr_NoMemory();
    } else if (read_numbers(number_objects, numbers) && read_arrays(array_objects, loans, arrays)) {
        request.operands = arrays;
        request.results = arrays + request.operand_count;
        request.numbers = numbers;
        result = serve(&request, runs);
    }
    for (int i = 0; loans && i < count; i++) {
        PyBuffer_Release(&loans[i].buffer);
    }
    PyMem_Free(numbers);
    PyMem_Free(arrays);
    PyMem_Free(loans);
    return result;
}
