/* Byte ranges, growing buffers and little-endian loads. No Python in here. */
#ifndef DBIMPORT_BUFFER_H
#define DBIMPORT_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The kernel needs a little-endian machine; dbimport works without it."
#endif

typedef struct {
    const uint8_t *at, *end;
} Span;

static inline size_t span_size(Span span) { return (size_t)(span.end - span.at); }

static inline bool span_equal(Span a, Span b) {
    return span_size(a) == span_size(b) && (a.at == a.end || memcmp(a.at, b.at, span_size(a)) == 0);
}

#define DEFINE_LOAD(name, type) \
    static inline type name(const uint8_t *at) { type value; memcpy(&value, at, sizeof value); return value; }
DEFINE_LOAD(load_u32, uint32_t)
DEFINE_LOAD(load_u64, uint64_t)
DEFINE_LOAD(load_float, float)
DEFINE_LOAD(load_double, double)

typedef struct {
    char *data;
    size_t size, capacity;
    bool failed; /* out of memory; stays set */
} Buffer;

/* Room for `extra` more bytes, or NULL. The caller adds what it uses to `size`. */
static inline void *buffer_reserve(Buffer *buffer, size_t extra) {
    if (buffer->capacity - buffer->size < extra) {
        size_t capacity = buffer->capacity * 2 + extra + 4096;
        char *data = realloc(buffer->data, capacity);
        if (!data) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    return buffer->data + buffer->size;
}

static inline bool buffer_append(Buffer *buffer, const void *data, size_t size) {
    void *room = buffer_reserve(buffer, size);
    if (!room) return false;
    memcpy(room, data, size);
    buffer->size += size;
    return true;
}

#endif
