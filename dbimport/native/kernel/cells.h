/* A value on its way to SQLite. No Python in here. */
#ifndef DBIMPORT_CELLS_H
#define DBIMPORT_CELLS_H

#include <stdint.h>

typedef struct {
    enum { NULL_CELL, INTEGER_CELL, REAL_CELL, TEXT_CELL, BLOB_CELL } type;
    int size;
    union {
        int64_t integer;
        double real;
        const char *bytes;
    };
} Cell;

static inline Cell integer_cell(int64_t value) { return (Cell){INTEGER_CELL, .integer = value}; }
static inline Cell real_cell(double value) { return (Cell){REAL_CELL, .real = value}; }

#endif
