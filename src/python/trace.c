#include "python/trace.h"

#include "python/errors.h"
#include "python/objects.h"
#include "trace/dump.h"
#include "trace/progress.h"
#include "trace/recording.h"
#include "trace/telemetry.h"

#define RECORDING "tegula.recording"

static PyObject *finish(tg_status status) {
    bool is_argument = tg_status_code(status) == TG_INVALID_ARGUMENT;
    return status ? tg_python_raise(is_argument ? PyExc_ValueError : PyExc_OSError, status)
                  : Py_NewRef(Py_None);
}

// Recordings.

static void destroy_recording(PyObject *capsule) {
    tg_recording_destroy(PyCapsule_GetPointer(capsule, RECORDING));
}

static PyObject *record(PyObject *Py_UNUSED(module), PyObject *is_summary) {
    tg_recording *recording = NULL;
    tg_status status = tg_recording_start(is_summary == Py_True, &recording);
    if (status) {
        return finish(status);
    }
    PyObject *capsule = PyCapsule_New(recording, RECORDING, destroy_recording);
    if (!capsule) {
        tg_recording_destroy(recording);
    }
    return capsule;
}

static PyObject *summarize(PyObject *Py_UNUSED(module), PyObject *capsule) {
    tg_recording *recording = PyCapsule_GetPointer(capsule, RECORDING);
    if (!recording) {
        return NULL;
    }
    tg_recording_stop(recording);
    PyObject *rows = PyList_New(0);
    for (int i = 0; recording->is_summary && i < recording->events.count; i++) {
        const tg_trace_event *event = &recording->events.items[i];
        tg_python_append(&rows,
                         Py_BuildValue("(sNNNNLLLLL)", tg_trace_kind_name(event->kind),
                                       tg_python_text(event->name), tg_python_text(event->detail),
                                       tg_python_text(event->origin), tg_python_text(event->device),
                                       (long long)recording->repeats.items[i],
                                       (long long)event->count, (long long)event->duration,
                                       (long long)event->bytes, (long long)event->flops));
    }
    return rows;
}

static PyObject *write_trace(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule = NULL;
    int file = -1;
    tg_recording *recording = PyArg_ParseTuple(arguments, "Oi", &capsule, &file)
                                  ? PyCapsule_GetPointer(capsule, RECORDING)
                                  : NULL;
    if (!recording) {
        return NULL;
    }
    tg_recording_stop(recording);
    return finish(tg_recording_write_trace(recording, file));
}

static PyObject *note_left(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *kind = NULL;
    const char *origin = NULL;
    const char *reason = NULL;
    if (!PyArg_ParseTuple(arguments, "sys", &kind, &origin, &reason)) {
        return NULL;
    }
    TG_TRACE(LEFT, kind, reason, .origin = origin);
    Py_RETURN_NONE;
}

// Telemetry.

static PyObject *read_defaults(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    const tg_settings *settings = NULL;
    tg_status status = tg_settings_get(&settings);
    const tg_telemetry_options *options = &settings->telemetry;
    return status ? finish(status)
                  : Py_BuildValue("(yiiN)", options->log_path, options->buffer_size,
                                  options->flush_interval_ms,
                                  PyBool_FromLong(options->include_stack_trace));
}

static PyObject *configure(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tg_telemetry_options options = {0};
    int flags[2] = {0};
    if (!PyArg_ParseTuple(arguments, "p|yiip", &flags[0], &options.log_path, &options.buffer_size,
                          &options.flush_interval_ms, &flags[1])) {
        return NULL;
    }
    options.enabled = flags[0];
    options.include_stack_trace = flags[1];
    PyThreadState *thread = PyEval_SaveThread();
    tg_status status = tg_telemetry_configure(&options);
    PyEval_RestoreThread(thread);
    return finish(status);
}

static PyObject *check_health(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    tg_telemetry_follow_settings();
    tg_telemetry_health health = tg_telemetry_check();
    return Py_BuildValue("(NLL)", PyBool_FromLong(health.is_enabled), (long long)health.logged,
                         (long long)health.dropped);
}

// The rest.

static PyObject *set_dump_folder(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path = NULL;
    return PyArg_ParseTuple(arguments, "|y", &path) ? finish(tg_dump_set_folder(path)) : NULL;
}

static PyObject *show_progress(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    tg_progress_assume_reader();
    Py_RETURN_NONE;
}

PyMethodDef tg_python_trace_functions[] = {
    {"configure_telemetry", configure, METH_VARARGS, "Whether it is on, and then its options."},
    {"note_left", note_left, METH_VARARGS, "Tells listeners of work that stays with a framework."},
    {"record", record, METH_O, "Starts a recording, or with True a summary."},
    {"set_dump_dir", set_dump_folder, METH_VARARGS, "Without a path, it turns dumps off."},
    {"show_progress", show_progress, METH_NOARGS, "Even if standard error is no terminal."},
    {"summarize", summarize, METH_O, "Stops a summary, and gives its rows."},
    {"telemetry_defaults", read_defaults, METH_NOARGS, "The options that the variables give."},
    {"telemetry_health", check_health, METH_NOARGS,
     "Whether it is on, and the events logged and dropped."},
    {"write_trace", write_trace, METH_VARARGS, "Stops a recording, and writes it to an open file."},
    {NULL, NULL, 0, NULL},
};
