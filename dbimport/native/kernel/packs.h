/* Makes rows of the table _packs. store/scalars/packs.py describes them and is the reference. No Python in here. */
#ifndef DBIMPORT_PACKS_H
#define DBIMPORT_PACKS_H

#include <stdio.h>

#include "cells.h"
#include "columns.h"

/* Where each part is in a row. VALUES and TIMES are each a divisor, and then an offset for each slot. */
enum { FIRST_STEP, STRIDE, STEPS, VALUES, TIME_BASE = VALUES + 1 + PACK_POINTS, TIMES, PACK_COLUMNS = TIMES + 1 + PACK_POINTS };
enum { WIDEST_STEP = 20, MOST_BITS = 62, MOST_DIVISOR_BITS = 1023 };

typedef struct {
    Span rows, segments;
    int64_t left; /* of the current segment's points */
    Cell cells[PACK_COLUMNS];
    char steps[PACK_POINTS * WIDEST_STEP + 1];
} Packer;

static inline int trailing_zeros(uint64_t bits) {
#ifdef __GNUC__
    return __builtin_ctzll(bits);
#else
    int count = 0;
    for (; !(bits & 1); bits >>= 1) count++;
    return count;
#endif
}

/* The least power of two that makes the finite numbers whole, and not less than 1. Returns its exponent, or -1. */
static inline int divisor_bits(const double *numbers, int count) {
    int needed = 0, highest = 0;
    for (int i = 0; i < count; i++) {
        uint64_t bits = load_u64((const uint8_t *)&numbers[i]);
        int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
        if (numbers[i] == 0 || exponent == 1024) continue;
        int lowest = exponent - 52 + trailing_zeros(bits | 1ull << 52);
        if (exponent == -1023) return -1;
        needed = -lowest > needed ? -lowest : needed;
        highest = exponent + 1023 > highest ? exponent + 1023 : highest;
    }
    return needed <= MOST_DIVISOR_BITS && highest - 1023 + needed < MOST_BITS ? needed : -1;
}

/* Returns the base. */
static inline int64_t pack_numbers(const double *numbers, int count, bool has_base, Cell *cells) {
    int bits = divisor_bits(numbers, count);
    double divisor = bits < 0 ? 1 : ldexp(1, bits);
    int64_t base = has_base && bits >= 0 && isfinite(numbers[0]) ? (int64_t)(numbers[0] * divisor) : 0;
    cells[0] = real_cell(divisor);
    for (int i = 0; i < PACK_POINTS; i++) {
        if (i >= count) cells[1 + i] = integer_cell(0);
        else if (bits < 0 || !isfinite(numbers[i])) cells[1 + i] = real_cell(numbers[i] + 0.0); /* not -0 */
        else cells[1 + i] = integer_cell((int64_t)(numbers[i] * divisor) - base);
    }
    return base;
}

static inline void pack_steps(const int64_t *steps, int count, Packer *packer) {
    int64_t low = steps[0], high = steps[0];
    uint64_t stride = count > 1 ? (uint64_t)steps[1] - (uint64_t)steps[0] : 0;
    bool is_even = true;
    for (int i = 1; i < count; i++) {
        low = steps[i] < low ? steps[i] : low, high = steps[i] > high ? steps[i] : high;
        is_even &= (uint64_t)steps[i] - (uint64_t)steps[i - 1] == stride;
    }
    uint64_t range = (uint64_t)high - (uint64_t)low;
    bool is_narrow = range < 1ull << MOST_BITS;
    Cell *cells = packer->cells;
    if (is_narrow && is_even) {
        cells[FIRST_STEP] = integer_cell(steps[0]), cells[STRIDE] = integer_cell((int64_t)stride), cells[STEPS] = (Cell){NULL_CELL};
        return;
    }
    int width = is_narrow ? 1 : WIDEST_STEP;
    for (; is_narrow && range >= 10; range /= 10) width++;
    for (int i = 0; i < count; i++) {
        char *text = packer->steps + i * width;
        if (!is_narrow) snprintf(text, WIDEST_STEP + 1, "%020lld", (long long)steps[i]);
        uint64_t rest = (uint64_t)steps[i] - (uint64_t)low;
        for (int at = width - 1; is_narrow && at >= 0; at--, rest /= 10) text[at] = (char)('0' + rest % 10);
    }
    cells[FIRST_STEP] = integer_cell(is_narrow ? low : 0), cells[STRIDE] = integer_cell(width);
    cells[STEPS] = (Cell){TEXT_CELL, count * width, .bytes = packer->steps};
}

/* Fills the cells with the next pack. False at the end, or where the rows are fewer than the segments say. */
static bool pack_next(Packer *packer) {
    for (; packer->left <= 0; packer->segments.at += sizeof(Segment)) {
        if (span_size(packer->segments) < sizeof(Segment)) return false;
        packer->left = (int64_t)load_u64(packer->segments.at + offsetof(Segment, count));
    }
    int count = packer->left < PACK_POINTS ? (int)packer->left : PACK_POINTS;
    if (span_size(packer->rows) < count * sizeof(Row)) return false;
    int64_t steps[PACK_POINTS];
    double times[PACK_POINTS], values[PACK_POINTS];
    for (int i = 0; i < count; i++) {
        Row row = load_row(packer->rows.at, (size_t)i);
        steps[i] = row.step, times[i] = row.wall_time, values[i] = row.value;
    }
    pack_steps(steps, count, packer);
    pack_numbers(values, count, false, packer->cells + VALUES);
    packer->cells[TIME_BASE] = integer_cell(pack_numbers(times, count, true, packer->cells + TIMES));
    packer->rows.at += count * sizeof(Row), packer->left -= count;
    return true;
}

#endif
