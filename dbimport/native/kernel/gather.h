/* Two SQL aggregates that give Rows: _dbimport_rows(value, wall_time, step), and _dbimport_unpack of the columns of
 * _packs. The last column comes first, so that SQLite parses each row's header in one go. No Python in here.
 */
#ifndef DBIMPORT_GATHER_H
#define DBIMPORT_GATHER_H

#include <limits.h>

#include "columns.h"
#include "extension.h"
#include "packs.h"

/* A function is not told whose routines to use. So if a process has two copies of SQLite, only the first gets it. */
static const Routine *gather_api;

static inline Buffer *gathered(void *context) {
    return ((void *(*)(void *, int))gather_api[AGGREGATE_CONTEXT])(context, sizeof(Buffer)); /* zeros at first */
}

/* NULL reads as 0, so only then is the type asked for. */
static inline double real_or_nan(void *value) {
    double real = ((double (*)(void *))gather_api[VALUE_DOUBLE])(value);
    return real == 0 && ((int (*)(void *))gather_api[VALUE_TYPE])(value) == NULL_TYPE ? NAN : real;
}

static void gather_step(void *context, int count, void **values) {
    Row row = {((long long (*)(void *))gather_api[VALUE_INT64])(values[2]), real_or_nan(values[1]), real_or_nan(values[0])};
    Buffer *rows = gathered(context);
    if (!rows || !buffer_append(rows, &row, sizeof row)) ((void (*)(void *))gather_api[RESULT_ERROR_NOMEM])(context);
}

static inline long long integer_of(void *value) { return ((long long (*)(void *))gather_api[VALUE_INT64])(value); }

static inline int type_of(void *value) { return ((int (*)(void *))gather_api[VALUE_TYPE])(value); }

/* `part` is the divisor, and the columns after it come before it. Most offsets are small, and exact as doubles. */
static inline void unpack_numbers(long long base, void **part, Row *rows, size_t field) {
    double factor = 1 / real_or_nan(part[0]); /* a power of two */
    for (int i = 0; i < PACK_POINTS; i++) {
        void *cell = part[-1 - i];
        double offset = real_or_nan(cell), sum;
        if (fabs(offset) < 0x1p53 && (double)(long long)offset == offset) sum = (double)(long long)((uint64_t)base + (uint64_t)(long long)offset);
        else if (type_of(cell) == INTEGER_TYPE) sum = (double)(long long)((uint64_t)base + (uint64_t)integer_of(cell));
        else sum = (double)base + offset;
        sum *= factor;
        memcpy((char *)&rows[i] + field, &sum, sizeof sum);
    }
}

static inline void unpack_steps(void **row, Row *rows) {
    uint64_t first = (uint64_t)integer_of(row[-FIRST_STEP]), stride = (uint64_t)integer_of(row[-STRIDE]);
    const unsigned char *text = ((const unsigned char *(*)(void *))gather_api[VALUE_TEXT])(row[-STEPS]);
    uint64_t size = text ? (uint64_t)((int (*)(void *))gather_api[VALUE_BYTES])(row[-STEPS]) : 0;
    for (uint64_t i = 0; i < PACK_POINTS; i++) {
        uint64_t offset = text ? 0 : i * stride;
        if (text && stride && stride <= WIDEST_STEP && (i + 1) * stride <= size) {
            const unsigned char *digits = text + i * stride;
            for (uint64_t at = *digits == '-'; at < stride; at++) offset = 10 * offset + digits[at] - '0';
            offset = *digits == '-' ? -offset : offset;
        }
        rows[i].step = (int64_t)(first + offset);
    }
}

static void unpack_step(void *context, int count, void **values) {
    Buffer *all = gathered(context);
    Row *rows = all ? buffer_reserve(all, PACK_POINTS * sizeof(Row)) : NULL;
    if (!rows) {
        ((void (*)(void *))gather_api[RESULT_ERROR_NOMEM])(context);
        return;
    }
    void **row = values + PACK_COLUMNS - 1;
    unpack_steps(row, rows);
    unpack_numbers(0, row - VALUES, rows, offsetof(Row, value));
    unpack_numbers(integer_of(row[-TIME_BASE]), row - TIMES, rows, offsetof(Row, wall_time));
    all->size += PACK_POINTS * sizeof(Row);
}

/* SQLite calls this after a failure too, and frees the blob. No rows give NULL, and it refuses INT_MAX bytes. */
static void gather_final(void *context) {
    Buffer *rows = gathered(context);
    if (!rows || !rows->data) return;
    int size = rows->size < INT_MAX ? (int)rows->size : INT_MAX;
    ((void (*)(void *, const void *, int, void (*)(void *)))gather_api[RESULT_BLOB])(context, rows->data, size, free);
}

static int add_gather(void *db, const Routine *api) {
    if (!gather_api) gather_api = api;
    if (gather_api != api) return OK;
    int (*create)(void *, const char *, int, int, void *, Routine, Routine, Routine) =
        (int (*)(void *, const char *, int, int, void *, Routine, Routine, Routine))api[CREATE_FUNCTION];
    int status = create(db, "_dbimport_rows", 3, UTF8, NULL, NULL, (Routine)gather_step, (Routine)gather_final);
    if (status != OK) return status;
    return create(db, "_dbimport_unpack", PACK_COLUMNS, UTF8, NULL, NULL, (Routine)unpack_step, (Routine)gather_final);
}

#endif
