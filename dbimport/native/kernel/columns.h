/* Scalar points and their statistics. events/columns.py describes the layouts and is the reference. */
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

typedef struct {
    Span points, indexes;
    uint32_t base;
} Chunk;

enum { BLOCK_POINTS = 1024, PACK_POINTS = 16 };

typedef struct {
    int64_t index, count, first_step;
    double first_wall_time;
    int64_t max_step;
    double newest_wall_time;
} Group;

typedef struct {
    int64_t series, first_seq, count, epoch, orphaned;
} Stretch;

typedef struct {
    int64_t min_step, max_step;
    double min_value, max_value;
    double min_at, max_at, nan_at; /* NaN: there is none */
    int64_t first_step, last_step, step_of_min, step_of_max;
    double last_value;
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

/* One pass of a counting sort: it counts if `rows` is NULL, and otherwise places each row at its group's cursor. */
HOT bool distribute(const Chunk *chunks, size_t count, size_t *cursors, size_t groups, uint8_t *rows) {
    for (const Chunk *chunk = chunks; chunk < chunks + count; chunk++) {
        Span points = chunk->points;
        size_t keys = span_size(chunk->indexes) / 4;
        for (; span_size(points) >= sizeof(Point); points.at += sizeof(Point)) {
            size_t key = load_u32(points.at);
            size_t group = key < keys ? (size_t)chunk->base + load_u32(chunk->indexes.at + 4 * key) : groups;
            if (group >= groups) return false;
            if (rows) memcpy(rows + cursors[group] * sizeof(Row), points.at + offsetof(Point, row), sizeof(Row));
            cursors[group]++;
        }
    }
    return true;
}

static Group summarize(size_t index, const uint8_t *rows, size_t count) {
    Row first = load_row(rows, 0);
    Group found = {(int64_t)index, (int64_t)count, first.step, first.wall_time, first.step, 0};
    for (size_t i = 0; i < count; i++) {
        Row row = load_row(rows, i);
        if (row.step > found.max_step) found.max_step = row.step;
        if (row.wall_time > found.newest_wall_time && row.wall_time < INFINITY) found.newest_wall_time = row.wall_time;
    }
    return found;
}

/* `cursors` starts as zeros. False if a point has no group. */
static bool group_points(const Chunk *chunks, size_t count, size_t *cursors, size_t groups, uint8_t *rows, Buffer *found) {
    if (!distribute(chunks, count, cursors, groups, NULL)) return false;
    for (size_t group = 0, start = 0; group < groups; group++) {
        size_t size = cursors[group];
        cursors[group] = start;
        start += size;
    }
    distribute(chunks, count, cursors, groups, rows);
    for (size_t group = 0, start = 0; group < groups; start = cursors[group++]) { /* each cursor is at its group's end */
        if (cursors[group] == start) continue;
        Group summary = summarize(group, rows + start * sizeof(Row), cursors[group] - start);
        buffer_append(found, &summary, sizeof summary);
    }
    return true;
}

static inline double position_of(double value, const uint8_t *rows, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (load_row(rows, i).value == value) return (double)i;
    return NAN;
}

/* Positions are looked for afterwards, as noting them on the way takes a branch that is hard to predict. */
static Extremes find_extremes(const uint8_t *rows, size_t count) {
    Extremes found = {INT64_MAX, INT64_MIN, INFINITY, -INFINITY, .nan_at = NAN};
    for (size_t i = 0; i < count; i++) {
        Row row = load_row(rows, i);
        found.min_step = row.step < found.min_step ? row.step : found.min_step;
        found.max_step = row.step > found.max_step ? row.step : found.max_step;
        found.min_value = row.value < found.min_value ? row.value : found.min_value;
        found.max_value = row.value > found.max_value ? row.value : found.max_value;
        if (isnan(row.value) && isnan(found.nan_at)) found.nan_at = (double)i;
    }
    found.min_at = position_of(found.min_value, rows, count);
    found.max_at = position_of(found.max_value, rows, count);
    if (isnan(found.min_at)) {
        found.min_value = found.max_value = NAN;
    } else {
        found.step_of_min = load_row(rows, (size_t)found.min_at).step;
        found.step_of_max = load_row(rows, (size_t)found.max_at).step;
    }
    Row last = load_row(rows, count - 1);
    found.first_step = load_row(rows, 0).step, found.last_step = last.step, found.last_value = last.value;
    return found;
}

/* Adds one stretch's segments, and moves `rows` and `id` past it. False if it does not fit in their ranges. */
static bool add_segments(Buffer *segments, Stretch its, Span *rows, int64_t *id) {
    int64_t seq = its.first_seq, left = its.count;
    if (left < 0 || (uint64_t)left > span_size(*rows) / sizeof(Row)) return false;
    if (seq < 0 || seq > INT64_MAX - left || *id > INT64_MAX / 2) return false;
    while (left) {
        int64_t room = BLOCK_POINTS - seq % BLOCK_POINTS, count = left < room ? left : room;
        Extremes extremes = find_extremes(rows->at, (size_t)count);
        Segment segment = {*id < 0, its.series, seq, *id, count, its.epoch, its.orphaned, extremes};
        buffer_append(segments, &segment, sizeof segment);
        rows->at += (size_t)count * sizeof(Row), *id += count, seq += count, left -= count;
        if (*id > 0) *id += -*id & (PACK_POINTS - 1); /* a segment has its packs to itself */
    }
    return true;
}

#endif
