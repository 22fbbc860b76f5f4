/* The kernel's faces to Python and to SQLite. ../_kernel.pyi documents each function. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "feed.h"
#include "gather.h"
#include "scan.h"
#include "spell.h"

/* Below this, handing over the GIL and waiting to get it back costs more than the work. */
#define RELEASE_GIL_BYTES (64 << 10)
#define RELEASE_GIL_ROWS 2000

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
    char *out = PyBytes_AsString(bytes);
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
    PyObject *sums = h->has_sums ? Py_BuildValue("dd", h->sum, h->sum_squares) : Py_BuildValue("");
    return Py_BuildValue("IILddddNs#", h->key, h->record, (long long)h->step, h->wall_time, h->count, h->min, h->max,
                         sums, scan->json.data + h->json_start, (Py_ssize_t)(h->json_end - h->json_start));
}

static PyObject *other_object(const Scan *scan, size_t i) {
    const Other *other = (Other *)scan->others.data + i;
    return Py_BuildValue("Inn", other->record, (Py_ssize_t)other->start, (Py_ssize_t)other->end);
}

static PyObject *list_of(PyObject *(*make)(const Scan *, size_t), const Scan *scan, size_t count) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = make(scan, i);
        if (item) PyList_SetItem(list, (Py_ssize_t)i, item);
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

static Span span_of(PyObject *bytes) {
    const uint8_t *start = (uint8_t *)PyBytes_AsString(bytes);
    return (Span){start, start + PyBytes_Size(bytes)};
}

/* The chunks point into bytes, which stay alive and unchanged because they are in tuples within a tuple. */
static PyObject *kernel_group(PyObject *module, PyObject *args) {
    PyObject *given, *rows = NULL, *result = NULL;
    Py_ssize_t groups;
    if (!PyArg_ParseTuple(args, "O!n", &PyTuple_Type, &given, &groups)) return NULL;
    size_t count = (size_t)PyTuple_Size(given), total = 0;
    Chunk *chunks = calloc(count + 1, sizeof *chunks);
    size_t *cursors = groups < 0 ? NULL : calloc((size_t)groups + 1, sizeof *cursors);
    Buffer found = {0};
    if (!chunks || !cursors) {
        PyErr_NoMemory();
        goto done;
    }
    for (size_t i = 0; i < count; i++) {
        PyObject *points, *indexes;
        if (!PyArg_ParseTuple(PyTuple_GetItem(given, i), "SSI", &points, &indexes, &chunks[i].base)) goto done;
        chunks[i].points = span_of(points), chunks[i].indexes = span_of(indexes);
        total += span_size(chunks[i].points) / sizeof(Point);
    }
    if (!(rows = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(total * sizeof(Row))))) goto done;
    uint8_t *grouped = (uint8_t *)PyBytes_AsString(rows);
    PyThreadState *thread = release_gil_for(PyBytes_Size(rows));
    bool fits = group_points(chunks, count, cursors, (size_t)groups, grouped, &found);
    retake_gil(thread);
    if (!fits) PyErr_SetString(PyExc_IndexError, "a point has no group");
    else result = found.failed ? PyErr_NoMemory() : Py_BuildValue("ON", rows, buffer_bytes(&found));
done:
    free(chunks), free(cursors), free(found.data);
    Py_XDECREF(rows);
    return result;
}

static PyObject *kernel_segments(PyObject *module, PyObject *args) {
    Py_buffer data, stretches;
    long long first_id;
    if (!PyArg_ParseTuple(args, "y*y*L", &data, &stretches, &first_id)) return NULL;
    Span rows = {data.buf, (uint8_t *)data.buf + data.len};
    Buffer segments = {0};
    int64_t id = first_id;
    bool fits = (size_t)stretches.len % sizeof(Stretch) == 0;
    PyThreadState *thread = release_gil_for(data.len);
    for (size_t at = 0; fits && at < (size_t)stretches.len; at += sizeof(Stretch)) {
        Stretch stretch;
        memcpy(&stretch, (char *)stretches.buf + at, sizeof stretch);
        fits = add_segments(&segments, stretch, &rows, &id);
    }
    retake_gil(thread);
    PyObject *result = !fits            ? PyErr_Format(PyExc_ValueError, "a stretch is out of range")
                       : segments.failed ? PyErr_NoMemory()
                                         : buffer_bytes(&segments);
    free(segments.data);
    PyBuffer_Release(&data), PyBuffer_Release(&stretches);
    return result;
}

static bool read_cell(PyObject *value, Cell *cell) {
    Py_ssize_t size = 0;
    if (PyLong_Check(value)) {
        *cell = (Cell){INTEGER_CELL, .integer = PyLong_AsLongLong(value)};
        return cell->integer != -1 || !PyErr_Occurred();
    }
    if (value == Py_None) *cell = (Cell){NULL_CELL};
    else if (PyFloat_Check(value)) *cell = (Cell){REAL_CELL, .real = PyFloat_AsDouble(value)};
    else if (PyBytes_Check(value)) *cell = (Cell){BLOB_CELL, .bytes = PyBytes_AsString(value)}, size = PyBytes_Size(value);
    else if (!PyUnicode_Check(value)) return PyErr_Format(PyExc_TypeError, "SQLite cannot store %R", Py_TYPE(value)), false;
    else if (!(*cell = (Cell){TEXT_CELL, .bytes = PyUnicode_AsUTF8AndSize(value, &size)}).bytes) return false;
    cell->size = (int)Py_MIN(size, INT_MAX); /* which is over any limit of SQLite's, so it refuses that */
    return true;
}

static PyObject *call_with_feed(PyObject *callable, Feed *feed) {
    offer_feed(feed);
    PyObject *result = PyObject_CallNoArgs(callable);
    withdraw_feed(feed);
    return result;
}

/* The cells point into the rows' strings, which stay alive because the rows are tuples within a tuple. */
static PyObject *kernel_feed_tuples(PyObject *module, PyObject *args) {
    PyObject *rows, *callable;
    int columns;
    if (!PyArg_ParseTuple(args, "O!iO", &PyTuple_Type, &rows, &columns, &callable)) return NULL;
    if (columns < 1) return PyErr_Format(PyExc_ValueError, "a row needs a column");
    Cell *cells = PyMem_New(Cell, (size_t)PyTuple_Size(rows) * (size_t)columns), *end = cells;
    if (!cells) return PyErr_NoMemory();
    bool ok = true;
    for (Py_ssize_t i = 0; ok && i < PyTuple_Size(rows); i++) {
        PyObject *row = PyTuple_GetItem(rows, i);
        ok = PyTuple_Check(row) && PyTuple_Size(row) == columns;
        if (!ok) PyErr_Format(PyExc_TypeError, "each row must be a tuple of %d values", columns);
        for (int column = 0; ok && column < columns; column++) ok = read_cell(PyTuple_GetItem(row, column), end++);
    }
    PyObject *result = ok ? call_with_feed(callable, &(Feed){{(uint8_t *)cells, (uint8_t *)end}, columns}) : NULL;
    PyMem_Free(cells);
    return result;
}

static PyObject *kernel_feed_packed(PyObject *module, PyObject *args) {
    Py_buffer rows;
    const char *codes;
    PyObject *callable;
    if (!PyArg_ParseTuple(args, "y*sO", &rows, &codes, &callable)) return NULL;
    size_t columns = strlen(codes);
    Feed feed = {{rows.buf, (uint8_t *)rows.buf + rows.len}, (int)columns, codes};
    bool fits = columns && columns == strspn(codes, "qd") && (size_t)rows.len % (8 * columns) == 0;
    PyObject *result = fits ? call_with_feed(callable, &feed) : PyErr_Format(PyExc_ValueError, "the rows are not '%s'", codes);
    PyBuffer_Release(&rows);
    return result;
}

static PyObject *kernel_feed_packs(PyObject *module, PyObject *args) {
    Py_buffer rows, segments;
    PyObject *callable;
    if (!PyArg_ParseTuple(args, "y*y*O", &rows, &segments, &callable)) return NULL;
    Packer packer = {{rows.buf, (uint8_t *)rows.buf + rows.len}, {segments.buf, (uint8_t *)segments.buf + segments.len}};
    const uint8_t *cells = (uint8_t *)packer.cells;
    Feed feed = {{cells, cells + (pack_next(&packer) ? sizeof packer.cells : 0)}, PACK_COLUMNS, NULL, &packer};
    PyObject *result = call_with_feed(callable, &feed);
    PyBuffer_Release(&rows), PyBuffer_Release(&segments);
    return result;
}

static inline double nullable_double(PyObject *number) { return number == Py_None ? NAN : PyFloat_AsDouble(number); }

static PyObject *kernel_pack_rows(PyObject *module, PyObject *rows) {
    PyObject *iterator = PyObject_GetIter(rows), *item;
    if (!iterator) return NULL;
    Buffer packed = {0};
    while (!PyErr_Occurred() && (item = PyIter_Next(iterator))) {
        if (PyTuple_Check(item) && PyTuple_Size(item) == 3) {
            Row row = {.step = PyLong_AsLongLong(PyTuple_GetItem(item, 0))};
            if (!PyErr_Occurred()) row.wall_time = nullable_double(PyTuple_GetItem(item, 1));
            if (!PyErr_Occurred()) row.value = nullable_double(PyTuple_GetItem(item, 2));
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

static PyObject *kernel_spell(PyObject *module, PyObject *args) {
    PyObject *given;
    const char *after;
    Py_ssize_t after_size, rows, taken = 0;
    if (!PyArg_ParseTuple(args, "O!y#n", &PyTuple_Type, &given, &after, &after_size, &rows)) return NULL;
    TextColumn *columns = PyMem_New(TextColumn, (size_t)PyTuple_Size(given) + 1);
    bool ok = columns != NULL;
    while (ok && taken < PyTuple_Size(given)) {
        TextColumn *column = &columns[taken];
        PyObject *texts;
        ok = PyArg_ParseTuple(PyTuple_GetItem(given, taken), "y*y*py*O!", &column->before, &column->numbers,
                              &column->are_whole, &column->codes, &PyTuple_Type, &texts);
        if (!ok) break;
        taken++;
        if (!(ok = take_texts(column, texts))) break;
        ok = (!column->numbers.len || column->numbers.len / 8 >= rows) && (!column->codes.len || column->codes.len / 4 >= rows);
        if (!ok) PyErr_SetString(PyExc_ValueError, "a column is too short");
    }
    Buffer text = {0};
    PyThreadState *released = ok && rows >= RELEASE_GIL_ROWS ? PyEval_SaveThread() : NULL;
    for (Py_ssize_t row = 0; ok && row < rows; row++) {
        for (Py_ssize_t at = 0; ok && at < taken; at++) ok = spell_cell(&text, &columns[at], (size_t)row, &released);
        ok = ok && (!after_size || buffer_append(&text, after, (size_t)after_size));
    }
    keep_gil(&released);
    PyObject *result = ok ? buffer_bytes(&text) : PyErr_Occurred() ? NULL : PyErr_NoMemory();
    for (TextColumn *column = columns; column < columns + taken; column++) {
        PyBuffer_Release(&column->before), PyBuffer_Release(&column->numbers), PyBuffer_Release(&column->codes);
        free(column->texts);
    }
    PyMem_Free(columns);
    free(text.data);
    return result;
}

static PyMethodDef methods[] = {
    {"scan", kernel_scan, METH_VARARGS, NULL},
    {"crc32c", kernel_crc32c, METH_O, NULL},
    {"crc32c_portable", kernel_crc32c_portable, METH_O, NULL},
    {"group", kernel_group, METH_VARARGS, NULL},
    {"segments", kernel_segments, METH_VARARGS, NULL},
    {"pack_rows", kernel_pack_rows, METH_O, NULL},
    {"spell", kernel_spell, METH_VARARGS, NULL},
    {"feed_tuples", kernel_feed_tuples, METH_VARARGS, NULL},
    {"feed_packed", kernel_feed_packed, METH_VARARGS, NULL},
    {"feed_packs", kernel_feed_packs, METH_VARARGS, NULL},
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

/* SQLite derives this name from the file's. One that was built without extensions passes no routines. */
#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
int sqlite3_kernel_init(void *db, char **error, const Routine *api) {
    if (!api) return OK;
    int status = add_feed(db, api);
    return status == OK ? add_gather(db, api) : status;
}
