// Hashes for tables (64 bits), and digests that stand for content (XXH3-128).
#ifndef RW_BASE_HASH_H
#define RW_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

enum { DIGEST_TEXT_SIZE = 33 }; // 32 hexadecimal digits and a NUL

uint64_t hash_bytes(const void *data, size_t size);
uint64_t hash_string(const char *text);
void hash_digest(const void *data, size_t size, char digest[DIGEST_TEXT_SIZE]);

static inline uint64_t hash_mix(uint64_t hash, uint64_t word) {
    uint64_t mixed = (hash ^ word) * 0x9E3779B97F4A7C15ULL;
    return mixed ^ (mixed >> 32U);
}

#endif
