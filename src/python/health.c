#include "python/health.h"

#include "base/settings.h"
#include "device/drivers.h"
#include "python/errors.h"
#include "python/objects.h"
#include "runtime/cache.h"
#include "runtime/census.h"

static PyObject *check_cache(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    const tg_settings *settings = NULL;
    tg_status status = tg_settings_get(&settings);
    status = status ? status : tg_cache_check(settings->cache_dir);
    return status ? tg_python_raise(PyExc_RuntimeError, status)
                  : PyUnicode_DecodeFSDefault(settings->cache_dir);
}

static PyObject *measure_cache(PyObject *Py_UNUSED(module), PyObject *clears) {
    const tg_settings *settings = NULL;
    tg_status status = tg_settings_get(&settings);
    if (status) {
        return tg_python_raise(PyExc_ValueError, status);
    }
    tg_cache cache = tg_cache_open(settings->cache_dir);
    tg_cache_use use = tg_cache_trim(cache, clears == Py_True ? -1 : INT64_MAX);
    tg_cache_close(cache);
    return Py_BuildValue("(NiLi)", tg_python_text(settings->cache_dir), use.files,
                         (long long)use.bytes, TG_CACHE_MAX_BYTES);
}

static PyObject *list_drivers(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    const tg_drivers *drivers = tg_drivers_all();
    PyObject *names = PyList_New(0);
    for (int i = 0; i < drivers->count; i++) {
        tg_python_append(&names, tg_python_text(drivers->items[i]->name));
    }
    return Py_BuildValue("(NN)", names, tg_python_text(tg_status_message(drivers->failure)));
}

static PyObject *take_census(PyObject *Py_UNUSED(module), PyObject *string) {
    const char *name = PyUnicode_AsUTF8AndSize(string, NULL);
    const tg_driver *driver = name ? tg_drivers_find(tg_drivers_all(), name) : NULL;
    if (!driver) {
        return name ? PyErr_Format(PyExc_ValueError, "no driver is named %R", string) : NULL;
    }
    tg_candidates seen;
    tg_status status = tg_census_list(driver, &seen);
    PyObject *absence = tg_python_text(tg_status_message(status));
    tg_status_free(status);
    PyObject *devices = PyList_New(0);
    for (int i = 0; i < seen.count; i++) {
        const tg_device *device = &seen.items[i].device;
        tg_python_append(&devices, Py_BuildValue("(sNN)", device->id,
                                                 tg_python_text(device->description.name),
                                                 tg_python_text(device->description.pci_address)));
    }
    return Py_BuildValue("(NN)", absence, devices);
}

PyMethodDef tg_python_health_functions[] = {
    {"census", take_census, METH_O,
     "Why a driver has no device, and the id, name and address of each."},
    {"check_cache", check_cache, METH_NOARGS, "The folder of the code cache, if that can be used."},
    {"measure_cache", measure_cache, METH_O, "Its folder, files, bytes and limit. True clears it."},
    {"drivers", list_drivers, METH_NOARGS, "Their names, and why one of the path did not load."},
    {NULL, NULL, 0, NULL},
};
