// The cache.
#include "api/api.h"

_Static_assert((int)RW_CACHE_BYPASS == (int)CACHE_BYPASS, "the uses are the same");

rw_cache *rw_cache_new(rw_context *context, const char *folder, uint64_t max_bytes) {
    if (!GIVEN(context, folder))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    entry_require(&entry, *folder, __func__, "the folder has no name");
    Cache *cache = cache_new(entry.report, folder, max_bytes);
    entry_close(&entry);
    return (rw_cache *)cache;
}

void rw_cache_free(rw_cache *cache) {
    cache_release((Cache *)cache);
}

uint64_t rw_cache_count(const rw_cache *cache, rw_cache_use use) {
    if (!cache)
        return 0;
    return (unsigned)use < CACHE_USE_COUNT ? atomic_load(&((Cache *)cache)->counts[use]) : 0;
}
