/* The kernel's Python face. ../_kernel.pyi documents each function. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "scan.h"

/* Below this, handing over the GIL and waiting to get it back costs more than the work. */
#define RELEASE_GIL_BYTES (64 << 10)
/* Up to here a step is exact as a double, and an INTEGER column turns it back. */
#define MAX_FLOAT_STEP (INT64_C(1) << 50)

static PyThreadState *release_gil_for(Py_ssize_t bytes) { return bytes < RELEASE_GIL_BYTES ? NULL : PyEval_SaveThread(); }

static void retake_gil(PyThreadState *thread) {
    if (thread) PyEval_RestoreThread(thread);
}

static PyObject *buffer_bytes(const Buffer *buffer) {
    return PyBytes_FromStringAndSize(buffer->data, (Py_ssize_t)buffer->size);
}

static PyObject *key_object(const Scan *scan, size_t i) {
    const Key *key = (Key *)scan->keys.data + i;
    size_t tag = span_size(key->tag), metadata = span_size(key->metadata);
    uint32_t prefix[2] = {key->form, (uint32_t)tag};
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(sizeof prefix + tag + metadata));
    if (!bytes) return NULL;
    char *out = PyBytes_AS_STRING(bytes);
    memcpy(out, prefix, sizeof prefix);
    if (tag) memcpy(out + sizeof prefix, key->tag.at, tag);
    if (metadata) memcpy(out + sizeof prefix + tag, key->metadata.at, metadata);
    return bytes;
}

static PyObject *first_record_object(const Scan *scan, size_t i) {
    return PyLong_FromUnsignedLong(((Key *)scan->keys.data)[i].first_record);
}

static PyObject *histogram_object(const Scan *scan, size_t i) {
    const Histogram *h = (Histogram *)scan->histograms.data + i;
    return Py_BuildValue("IILdddds#", h->key, h->record, (long long)h->step, h->wall_time, h->count, h->min, h->max,
                         scan->json.data + h->json_start, (Py_ssize_t)(h->json_end - h->json_start));
}

static PyObject *other_object(const Scan *scan, size_t i) {
    const Other *other = (Other *)scan->others.data + i;
    return Py_BuildValue("Inn", other->record, (Py_ssize_t)other->start, (Py_ssize_t)other->end);
}

static PyObject *list_of(PyObject *(*make)(const Scan *, size_t), const Scan *scan, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = make(scan, i);
        if (item) PyList_SET_ITEM(list, (Py_ssize_t)i, item);
        else Py_CLEAR(list);
    }
    return list;
}

static PyObject *kernel_scan(PyObject *module, PyObject *args) {
    Py_buffer data;
    Py_ssize_t max_records;
    int check;
    if (!PyArg_ParseTuple(args, "y*ni", &data, &max_records, &check)) return NULL;
    Scan scan = {0};
    PyThreadState *thread = release_gil_for(data.len);
    scan_records(&scan, (Span){data.buf, (uint8_t *)data.buf + data.len},
                 (size_t)Py_MAX(0, Py_MIN(max_records, INT32_MAX)), check);
    retake_gil(thread);
    PyObject *result = scan_failed(&scan) ? PyErr_NoMemory() : Py_BuildValue(
        "nNNNNNN", (Py_ssize_t)scan.end, buffer_bytes(&scan.digests),
        list_of(key_object, &scan, key_count(&scan)), list_of(first_record_object, &scan, key_count(&scan)),
        buffer_bytes(&scan.points), list_of(histogram_object, &scan, scan.histograms.size / sizeof(Histogram)),
        list_of(other_object, &scan, scan.others.size / sizeof(Other)));
    scan_free(&scan);
    PyBuffer_Release(&data);
    return result;
}

static PyObject *checksum_with(Crc function, PyObject *argument) {
    Py_buffer data;
    if (PyObject_GetBuffer(argument, &data, PyBUF_SIMPLE) < 0) return NULL;
    uint32_t crc = function(data.buf, (size_t)data.len);
    PyBuffer_Release(&data);
    return PyLong_FromUnsignedLong(crc);
}

static PyObject *kernel_crc32c(PyObject *module, PyObject *data) { return checksum_with(crc32c, data); }

static PyObject *kernel_crc32c_portable(PyObject *module, PyObject *data) { return checksum_with(crc32c_portable, data); }

/* One pass of a counting sort: it counts if `rows` is NULL, and otherwise places each row at its group's cursor. */
static bool distribute(PyObject *chunks, size_t *cursors, size_t groups, char *rows) {
    for (Py_ssize_t c = 0; c < PyTuple_GET_SIZE(chunks); c++) {
        PyObject *points, *table;
        if (!PyArg_Parse(PyTuple_GET_ITEM(chunks, c), "(SS)", &points, &table)) return false;
        size_t count = (size_t)PyBytes_GET_SIZE(points) / sizeof(Point), keys = (size_t)PyBytes_GET_SIZE(table) / 4;
        for (size_t i = 0; i < count; i++) {
            const uint8_t *point = (uint8_t *)PyBytes_AS_STRING(points) + i * sizeof(Point);
            size_t key = load_u32(point);
            size_t group = key < keys ? load_u32((uint8_t *)PyBytes_AS_STRING(table) + 4 * key) : groups;
            if (group >= groups) {
                PyErr_SetString(PyExc_IndexError, "a point has no group");
                return false;
            }
            if (rows) memcpy(rows + cursors[group] * sizeof(Row), point + offsetof(Point, row), sizeof(Row));
            cursors[group]++;
        }
    }
    return true;
}

static PyObject *kernel_group(PyObject *module, PyObject *args) {
    PyObject *chunks, *rows = NULL, *counts = NULL, *result = NULL;
    Py_ssize_t groups;
    if (!PyArg_ParseTuple(args, "O!n", &PyTuple_Type, &chunks, &groups)) return NULL;
    if (!(counts = PyList_New(groups))) return NULL;
    size_t *cursors = calloc((size_t)groups + 1, sizeof *cursors), total = 0;
    if (!cursors) PyErr_NoMemory();
    if (!cursors || !distribute(chunks, cursors, (size_t)groups, NULL)) goto done;
    for (Py_ssize_t group = 0; group < groups; group++) {
        size_t count = cursors[group];
        PyObject *number = PyLong_FromSize_t(count);
        if (!number) goto done;
        PyList_SET_ITEM(counts, group, number);
        cursors[group] = total;
        total += count;
    }
    rows = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(total * sizeof(Row)));
    if (rows && distribute(chunks, cursors, (size_t)groups, PyBytes_AS_STRING(rows)))
        result = PyTuple_Pack(2, rows, counts);
done:
    free(cursors);
    Py_XDECREF(rows);
    Py_DECREF(counts);
    return result;
}

static PyObject *position_object(int64_t at) { return at < 0 ? Py_NewRef(Py_None) : PyLong_FromLongLong(at); }

static PyObject *kernel_extremes(PyObject *module, PyObject *argument) {
    Py_buffer rows;
    if (PyObject_GetBuffer(argument, &rows, PyBUF_SIMPLE) < 0) return NULL;
    Extremes e = find_extremes(rows.buf, (size_t)rows.len / sizeof(Row));
    PyBuffer_Release(&rows);
    return Py_BuildValue("dLLddNNN", e.newest_wall_time, (long long)e.min_step, (long long)e.max_step, e.min_value,
                         e.max_value, position_object(e.min_at), position_object(e.max_at), position_object(e.nan_at));
}

/* Making and freeing three objects a point would be a sixth of the writer's time. So a float that only the list
 * refers to gets the new value, as CPython's own arithmetic does it. */
static inline bool set_float(PyObject *list, Py_ssize_t at, double value) {
    PyObject *old = PyList_GET_ITEM(list, at);
#if !defined(PYPY_VERSION) && !defined(Py_GIL_DISABLED)
    if (PyFloat_CheckExact(old) && Py_REFCNT(old) == 1) return ((PyFloatObject *)old)->ob_fval = value, true;
#endif
    PyObject *new = PyFloat_FromDouble(value);
    return new && PyList_SetItem(list, at, new) == 0;
}

static inline bool set_step(PyObject *list, Py_ssize_t at, int64_t step) {
    if (-MAX_FLOAT_STEP <= step && step <= MAX_FLOAT_STEP) return set_float(list, at, (double)step);
    PyObject *new = PyLong_FromLongLong(step);
    return new && PyList_SetItem(list, at, new) == 0;
}

static PyObject *kernel_fill(PyObject *module, PyObject *args) {
    PyObject *list;
    Py_buffer rows;
    if (!PyArg_ParseTuple(args, "O!y*", &PyList_Type, &list, &rows)) return NULL;
    Py_ssize_t count = rows.len / (Py_ssize_t)sizeof(Row);
    bool ok = PyList_GET_SIZE(list) == 3 * count;
    for (Py_ssize_t i = 0; ok && i < 3 * count; i++) /* freeing anything else could run code that resizes the list */
        ok = PyFloat_CheckExact(PyList_GET_ITEM(list, i)) || PyLong_CheckExact(PyList_GET_ITEM(list, i));
    if (!ok) PyErr_SetString(PyExc_ValueError, "the list must hold three numbers for each row");
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        Row row = load_row(rows.buf, (size_t)i);
        ok = set_step(list, 3 * i, row.step) && set_float(list, 3 * i + 1, row.wall_time) &&
             set_float(list, 3 * i + 2, row.value);
    }
    PyBuffer_Release(&rows);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static inline double nullable_double(PyObject *number) { return number == Py_None ? NAN : PyFloat_AsDouble(number); }

static PyObject *kernel_pack_rows(PyObject *module, PyObject *rows) {
    PyObject *iterator = PyObject_GetIter(rows), *item;
    if (!iterator) return NULL;
    Buffer packed = {0};
    while (!PyErr_Occurred() && (item = PyIter_Next(iterator))) {
        if (PyTuple_Check(item) && PyTuple_GET_SIZE(item) == 3) {
            Row row = {.step = PyLong_AsLongLong(PyTuple_GET_ITEM(item, 0))};
            if (!PyErr_Occurred()) row.wall_time = nullable_double(PyTuple_GET_ITEM(item, 1));
            if (!PyErr_Occurred()) row.value = nullable_double(PyTuple_GET_ITEM(item, 2));
            if (!buffer_append(&packed, &row, sizeof row)) PyErr_NoMemory();
        } else {
            PyErr_SetString(PyExc_TypeError, "a row is a tuple of step, wall time and value");
        }
        Py_DECREF(item);
    }
    PyObject *result = PyErr_Occurred() ? NULL : buffer_bytes(&packed);
    free(packed.data);
    Py_DECREF(iterator);
    return result;
}

static PyMethodDef methods[] = {
    {"scan", kernel_scan, METH_VARARGS, NULL},
    {"crc32c", kernel_crc32c, METH_O, NULL},
    {"crc32c_portable", kernel_crc32c_portable, METH_O, NULL},
    {"group", kernel_group, METH_VARARGS, NULL},
    {"extremes", kernel_extremes, METH_O, NULL},
    {"pack_rows", kernel_pack_rows, METH_O, NULL},
    {"fill", kernel_fill, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_kernel", NULL, -1, methods, NULL, NULL, NULL, NULL};

PyMODINIT_FUNC PyInit__kernel(void) {
    crc32c_init();
    PyObject *module = PyModule_Create(&definition);
    const char *crc = crc32c == crc32c_portable ? "portable" : "hardware";
    if (module && PyModule_AddStringConstant(module, "CRC", crc) < 0) Py_CLEAR(module);
    return module;
}
