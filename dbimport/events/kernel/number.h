/* Doubles as JSON, character for character what histograms.json_number writes.
 *
 * Python's repr gives the shortest digits that read back as the same double. For 1e-14 <= |x| < 1e15 those can be
 * found exactly in 128-bit integers, with no tables. Other numbers are declined, and their record goes to protobuf.
 */
#ifndef DBIMPORT_NUMBER_H
#define DBIMPORT_NUMBER_H

#include <math.h>

#include "buffer.h"

#define NUMBER_MAX_CHARS 32

/* Writes the digits so that they end just before `end`, and returns their start. */
static inline char *write_digits(char *end, uint64_t value) {
    for (; value >= 100; value /= 100) {
        unsigned pair = (unsigned)(value % 100);
        *--end = (char)('0' + pair % 10);
        *--end = (char)('0' + pair / 10);
    }
    if (value >= 10) *--end = (char)('0' + value % 10), value /= 10;
    *--end = (char)('0' + value);
    return end;
}

static inline char *write_chars(char *out, const char *chars, int count) {
    memcpy(out, chars, (size_t)count);
    return out + count;
}

#ifdef __SIZEOF_INT128__
typedef unsigned __int128 uint128;

/* Finds the shortest digits * 10^exponent that rounds to `x`, and of those the nearest. */
static inline bool shortest_digits(double x, uint64_t *digits, int *exponent) {
    uint64_t bits = load_u64((const uint8_t *)&x), fraction = bits & ((1ull << 52) - 1);
    uint64_t mantissa = fraction | (1ull << 52);
    int power_of_two = (int)(bits >> 52) - 1023;
    int scale = 16 - (int)floor(power_of_two * 0.30102999566398120); /* x * 10^scale has 17 or 18 digits */
    uint128 fives = 1;
    for (uint64_t base = 5, rest = (uint64_t)scale; rest; rest >>= 1, base *= base)
        if (rest & 1) fives *= base;

    /* x and the midpoints to its neighbours, times 10^scale, as fixed-point numbers with `shift` fraction bits. */
    int shift = 54 - power_of_two - scale;
    uint128 mask = ((uint128)1 << shift) - 1, exact = fives * (4 * mantissa);
    uint128 below = exact - (fraction ? 2 * fives : fives), above = exact + 2 * fives;
    bool odd = mantissa & 1; /* a midpoint reads back as the even neighbour */
    uint64_t low = (uint64_t)(below >> shift) + ((below & mask) || odd);
    uint64_t high = (uint64_t)(above >> shift) - (!(above & mask) && odd);

    uint64_t nearest = (uint64_t)(exact >> shift), unit = 1;
    for (*exponent = -scale; (low + 9) / 10 <= high / 10; ++*exponent)
        low = (low + 9) / 10, high /= 10, nearest /= 10, unit *= 10;
    uint128 rest = exact - ((uint128)(nearest * unit) << shift), half = (uint128)unit << (shift - 1);
    nearest += rest > half || (rest == half && (nearest & 1));
    *digits = nearest < low ? low : nearest > high ? high : nearest;
    return true;
}
#else
static inline bool shortest_digits(double x, uint64_t *digits, int *exponent) { return false; }
#endif

/* Returns the end of what it wrote, or NULL if it declines. */
static inline char *write_number(char *out, double x) {
    char scratch[24], *end = scratch + sizeof scratch;
    if (x < 0) *out++ = '-';
    x = fabs(x);
    if (!(x < 1e15)) return NULL;
    uint64_t digits = (uint64_t)x;
    int exponent = 0;
    if ((double)digits != x && (x < 1e-14 || !shortest_digits(x, &digits, &exponent))) return NULL;

    const char *start = write_digits(end, digits);
    int count = (int)(end - start), point = count + exponent;
    if (exponent == 0) return write_chars(out, start, count);
    if (point > 0) {
        out = write_chars(out, start, point);
        *out++ = '.';
        return write_chars(out, start + point, count - point);
    }
    if (point > -4) return write_chars(write_chars(out, "0.000", 2 - point), start, count);
    *out++ = *start;
    if (count > 1) *out++ = '.';
    out = write_chars(write_chars(out, start + 1, count - 1), "e-", 2);
    *out++ = (char)('0' + (1 - point) / 10);
    *out++ = (char)('0' + (1 - point) % 10);
    return out;
}

#endif
