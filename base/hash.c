#include "base/hash.h"

#include <stdio.h>
#include <string.h>

#ifndef __clang_analyzer__
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

uint64_t hash_bytes(const void *data, size_t size) {
    return XXH3_64bits(data, size);
}

uint64_t hash_string(const char *text) {
    return hash_bytes(text, strlen(text));
}

void hash_digest(const void *data, size_t size, char digest[DIGEST_TEXT_SIZE]) {
    XXH128_hash_t hash = XXH3_128bits(data, size);
    (void)snprintf(digest, DIGEST_TEXT_SIZE, "%016llx%016llx", (unsigned long long)hash.high64,
                   (unsigned long long)hash.low64);
}
