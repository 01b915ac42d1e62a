#include "ops/cache.h"

#include <assert.h>

#include "ops/shipped.h"

typedef struct OpCache {
    OpTable table; // first, so that a pointer to it leads back here
    Pool pool;
    CallMemo memo;
} OpCache;

static void free_cache(OpCache *cache) {
    pool_free(&cache->memo.pool);
    pool_free(&cache->pool);
}

static OpCache *new_cache(const OpTable *parent, Report *report) {
    Pool pool = {.report = report};
    OpCache *cache = POOL_NEW(&pool, OpCache);
    cache->pool = pool;
    cache->table = (OpTable){.pool = &cache->pool,
                             .parent = parent,
                             .compiler = parent->compiler,
                             .op_count = parent->op_count};
    return cache;
}

static OpCache *take_cache(OpShelf *shelf) {
    OpCache *cache = NULL;
    for (size_t i = 0; !cache && i < SHELF_PLACES; i++)
        cache = atomic_exchange(&shelf->places[i], NULL);
    return cache;
}

// False if the shelf is full.
static bool put_cache(OpShelf *shelf, OpCache *cache) {
    for (size_t i = 0; i < SHELF_PLACES; i++) {
        OpCache *none = NULL;
        if (atomic_compare_exchange_strong(&shelf->places[i], &none, cache))
            return true;
    }
    return false;
}

void ops_borrow_cache(OpTable *ops) {
    const OpTable *parent = ops->parent;
    if (!parent || !parent->shelf)
        return;
    assert(ops->op_count == parent->op_count);
    OpCache *cache = take_cache(parent->shelf);
    if (!cache)
        cache = new_cache(parent, ops->pool->report);
    cache->pool.report = cache->memo.pool.report = ops->pool->report;
    ops->parent = ops->cache = &cache->table;
    // Both tables will grow, so the cache is left an id for each op that it could ever hold.
    ops->op_count += shipped_entry_count;
}

void ops_return_cache(OpTable *ops) {
    OpCache *cache = (OpCache *)ops->cache;
    if (!cache)
        return;
    if (cache->memo.size > MAX_MEMO_SIZE) {
        pool_free(&cache->memo.pool);
        cache->memo = (CallMemo){0};
    }
    bool is_whole = cache->table.unfinished == 0;
    if (!is_whole || !put_cache(cache->table.parent->shelf, cache))
        free_cache(cache);
}

CallMemo *ops_memo(const OpTable *ops) {
    return ops->cache ? &((OpCache *)ops->cache)->memo : NULL;
}

void shelf_clear(OpShelf *shelf) {
    for (OpCache *cache = take_cache(shelf); cache; cache = take_cache(shelf))
        free_cache(cache);
}
