/* Scalar points and their statistics. columns.py describes the layouts and is the reference. */
#ifndef DBIMPORT_COLUMNS_H
#define DBIMPORT_COLUMNS_H

#include <math.h>

#include "buffer.h"

typedef struct {
    int64_t step;
    double wall_time, value;
} Row;

typedef struct {
    uint32_t key, record;
    Row row;
} Point;

enum { BLOCK_POINTS = 1024 };

typedef struct {
    int64_t max_step;
    double newest_wall_time;
} Reach;

typedef struct {
    int64_t min_step, max_step;
    double min_value, max_value;
    double min_at, max_at, nan_at; /* NaN: there is none */
} Extremes;

typedef struct {
    int64_t loose, series, first_seq, first_id, count, epoch, orphaned;
    Extremes extremes;
} Segment;

static inline Row load_row(const uint8_t *rows, size_t index) {
    Row row;
    memcpy(&row, rows + index * sizeof row, sizeof row);
    return row;
}

static Reach find_reach(const uint8_t *rows, size_t count) {
    Reach found = {INT64_MIN, 0};
    for (size_t i = 0; i < count; i++) {
        Row row = load_row(rows, i);
        if (row.step > found.max_step) found.max_step = row.step;
        if (row.wall_time > found.newest_wall_time && row.wall_time < INFINITY) found.newest_wall_time = row.wall_time;
    }
    return found;
}

static Extremes find_extremes(const uint8_t *rows, size_t count) {
    Extremes found = {INT64_MAX, INT64_MIN, NAN, NAN, NAN, NAN, NAN};
    for (size_t i = 0; i < count; i++) {
        Row row = load_row(rows, i);
        if (row.step < found.min_step) found.min_step = row.step;
        if (row.step > found.max_step) found.max_step = row.step;
        if (isnan(row.value)) {
            if (isnan(found.nan_at)) found.nan_at = (double)i;
            continue;
        }
        if (!(row.value >= found.min_value)) found.min_value = row.value, found.min_at = (double)i;
        if (!(row.value <= found.max_value)) found.max_value = row.value, found.max_at = (double)i;
    }
    return found;
}

#endif
