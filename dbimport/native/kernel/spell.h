/* Writes rows of text from columns, as export/spelling.py describes. */
#ifndef DBIMPORT_SPELL_H
#define DBIMPORT_SPELL_H

#include <Python.h>

#include "number.h"

#define CELL_MAX_CHARS (2 * NUMBER_MAX_CHARS + 8)

typedef struct {
    Py_buffer before, numbers, codes; /* the last two may be empty */
    int are_whole;
    Span *texts; /* one that is not bytes has no start */
    Py_ssize_t text_count;
} TextColumn;

/* The stable ABI reads objects only through calls, which need the GIL. So this finds their bytes beforehand. */
static bool take_texts(TextColumn *column, PyObject *texts) {
    column->text_count = PyTuple_Size(texts);
    column->texts = calloc((size_t)column->text_count + 1, sizeof(Span));
    for (Py_ssize_t at = 0; column->texts && at < column->text_count; at++) {
        PyObject *text = PyTuple_GetItem(texts, at);
        const uint8_t *start = PyBytes_Check(text) ? (uint8_t *)PyBytes_AsString(text) : NULL;
        if (start) column->texts[at] = (Span){start, start + PyBytes_Size(text)};
    }
    return column->texts != NULL;
}

/* Rows are spelled without the GIL until one needs Python. It is then kept, since each taking may be a long wait. */
static inline void keep_gil(PyThreadState **released) {
    if (*released) PyEval_RestoreThread(*released);
    *released = NULL;
}

static inline bool spell_integer(Buffer *text, int64_t value) {
    char scratch[24 + NUMBER_MAX_CHARS], *end = scratch + 24, *out = buffer_reserve(text, CELL_MAX_CHARS);
    if (!out) return false;
    if (value < 0) *out++ = '-';
    const char *start = write_digits(end, value < 0 ? -(uint64_t)value : (uint64_t)value);
    text->size = (size_t)(write_chars(out, start, (int)(end - start)) - text->data);
    return true;
}

static inline bool spell_double(Buffer *text, double value, PyThreadState **released) {
    char *out = buffer_reserve(text, CELL_MAX_CHARS);
    if (!out) return false;
    bool is_negative_zero = value == 0 && signbit(value);
    if (!is_negative_zero && (out = write_number(out, value))) {
        if (value == (double)(int64_t)value) *out++ = '.', *out++ = '0';
        text->size = (size_t)(out - text->data);
        return true;
    }
    keep_gil(released);
    char *repr = PyOS_double_to_string(value, 'r', 0, Py_DTSF_ADD_DOT_0, NULL);
    bool ok = repr && buffer_append(text, repr, strlen(repr));
    PyMem_Free(repr);
    return ok;
}

/* On failure, either an exception is set or memory has run out. */
static inline bool spell_cell(Buffer *text, const TextColumn *column, size_t row, PyThreadState **released) {
    if (column->before.len && !buffer_append(text, column->before.buf, (size_t)column->before.len)) return false;
    int32_t code = column->codes.len ? (int32_t)load_u32((uint8_t *)column->codes.buf + 4 * row) : -1;
    if (code < 0 && column->numbers.len) {
        const uint8_t *at = (uint8_t *)column->numbers.buf + 8 * row;
        if (column->are_whole) return spell_integer(text, (int64_t)load_u64(at));
        return spell_double(text, load_double(at), released);
    }
    Span cell = code >= 0 && code < column->text_count ? column->texts[code] : (Span){0};
    if (!cell.at) {
        keep_gil(released);
        PyErr_SetString(PyExc_IndexError, "a cell has no text");
        return false;
    }
    return !span_size(cell) || buffer_append(text, cell.at, span_size(cell));
}

#endif
