/* CRC-32C: the processor's instructions where it has them, else slicing-by-8. */
#ifndef DBIMPORT_CRC32C_H
#define DBIMPORT_CRC32C_H

#include "buffer.h"

static uint32_t crc_table[8][256];

static uint32_t crc32c_portable(const uint8_t *at, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (; size >= 8; at += 8, size -= 8) {
        uint64_t word = load_u64(at) ^ crc;
        crc = 0;
        for (int i = 0; i < 8; i++) crc ^= crc_table[7 - i][(word >> (8 * i)) & 0xff];
    }
    for (; size; at++, size--) crc = crc_table[0][(crc ^ *at) & 0xff] ^ (crc >> 8);
    return ~crc;
}

#if defined(__GNUC__) && defined(__x86_64__)
#include <nmmintrin.h>
#define CRC_TARGET __attribute__((target("sse4.2")))
#define CRC_AVAILABLE __builtin_cpu_supports("sse4.2")
#define CRC_8(crc, word) ((uint32_t)_mm_crc32_u64(crc, word))
#define CRC_4 _mm_crc32_u32
#define CRC_1 _mm_crc32_u8
#elif defined(__aarch64__) && defined(__ARM_FEATURE_CRC32)
#include <arm_acle.h>
#define CRC_TARGET
#define CRC_AVAILABLE true
#define CRC_8 __crc32cd
#define CRC_4 __crc32cw
#define CRC_1 __crc32cb
#elif defined(__aarch64__) && defined(__linux__) && defined(__GNUC__) && !defined(__clang__)
#include <arm_acle.h>
#include <sys/auxv.h>
#define CRC_TARGET __attribute__((target("+crc")))
#define CRC_AVAILABLE (getauxval(AT_HWCAP) & HWCAP_CRC32)
#define CRC_8 __crc32cd
#define CRC_4 __crc32cw
#define CRC_1 __crc32cb
#endif

#ifdef CRC_TARGET
CRC_TARGET static inline uint32_t crc32c_hardware(const uint8_t *at, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (; size >= 8; at += 8, size -= 8) crc = CRC_8(crc, load_u64(at));
    if (size & 4) crc = CRC_4(crc, load_u32(at)), at += 4;
    for (size &= 3; size; at++, size--) crc = CRC_1(crc, *at);
    return ~crc;
}
#endif

typedef uint32_t (*Crc)(const uint8_t *, size_t);
static Crc crc32c = crc32c_portable;

static void crc32c_init(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
        crc_table[0][byte] = crc;
    }
    for (int slice = 1; slice < 8; slice++)
        for (int byte = 0; byte < 256; byte++) {
            uint32_t crc = crc_table[slice - 1][byte];
            crc_table[slice][byte] = crc_table[0][crc & 0xff] ^ (crc >> 8);
        }
#ifdef CRC_TARGET
    if (CRC_AVAILABLE) crc32c = crc32c_hardware;
#endif
}

static inline uint32_t crc_mask(uint32_t crc) { return ((crc >> 15) | (crc << 17)) + 0xa282ead8u; }

#endif
