// A folder of entries, each named by its key, that threads and processes share without locks.
//
// An entry is written under another name and then renamed, and carries a digest of its key and
// contents; so whatever happens to a writer or to the disk, a reader gets it whole or not at all.
#ifndef RW_PASSES_CACHE_CACHE_H
#define RW_PASSES_CACHE_CACHE_H

#include <stdatomic.h>

#include "base/hash.h"
#include "base/text.h"

typedef enum CacheUse { CACHE_OFF, CACHE_HIT, CACHE_MISS, CACHE_BYPASS, CACHE_USE_COUNT } CacheUse;

// A handle to a cache folder, shared by the host and the pipelines that use it. It keeps nothing of
// the entries in memory, and all that changes in it is atomic.
typedef struct Cache {
    Pool pool;
    const char *folder;
    uint64_t max_bytes;
    atomic_uint owners;
    atomic_uint writes; // tells one writer's unfinished files apart
    _Atomic uint64_t counts[CACHE_USE_COUNT];
} Cache;

typedef struct Bytes {
    const char *data;
    size_t size;
} Bytes;

// `max_bytes` is 0 for the default.
Cache *cache_new(Report *report, const char *folder, uint64_t max_bytes);
void cache_retain(Cache *cache);
void cache_release(Cache *cache);

// A key is a digest. These two take their memory from `pool`, and warn through its report.
// The data is NULL if there is no such entry, or it is damaged.
Bytes cache_read(const Cache *cache, Pool *pool, const char *key);
void cache_write(Cache *cache, Pool *pool, const char *key, Bytes contents);

#endif
