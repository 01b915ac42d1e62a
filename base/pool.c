#include "base/pool.h"

#include <assert.h>

#include "base/system.h"

#ifdef POOL_POISONED
#include <sanitizer/asan_interface.h>
#define POISON(data, size) ASAN_POISON_MEMORY_REGION(data, size)
#define UNPOISON(data, size) ASAN_UNPOISON_MEMORY_REGION(data, size)
enum { RED_ZONE = 16 };
#else
#define POISON(data, size) ((void)0)
#define UNPOISON(data, size) ((void)0)
enum { RED_ZONE = 0 };
#endif

enum { FIRST_CHUNK = 4096, LARGEST_CHUNK = 1 << 20 };

struct PoolChunk {
    PoolChunk *older;
    size_t size; // of what follows this header
};

struct PoolBlock {
    PoolBlock *newer, *older;
    uint64_t serial;
};

static char *chunk_data(PoolChunk *chunk) {
    return (char *)(chunk + 1);
}

static void link_block(Pool *pool, PoolBlock *block) {
    if (block->newer)
        block->newer->older = block;
    else
        pool->blocks = block;
    if (block->older)
        block->older->newer = block;
}

static void drop_block(Pool *pool, PoolBlock *block) {
    if (block == pool->blocks)
        pool->blocks = block->older;
    else
        block->newer->older = block->older;
    if (block->older)
        block->older->newer = block->newer;
    system_free(block);
}

static void *resize_block(Pool *pool, PoolBlock *old, size_t size) {
    PoolBlock *block = size < SIZE_MAX / 2 ? system_resize(old, sizeof *block + size) : NULL;
    if (!block)
        report_out_of_memory(pool->report);
    if (!old)
        *block = (PoolBlock){.older = pool->blocks, .serial = ++pool->blocks_made};
    link_block(pool, block);
    return block + 1;
}

static void add_chunk(Pool *pool, size_t needed) {
    PoolChunk *chunk = pool->spare;
    if (chunk && chunk->size >= needed) {
        pool->spare = NULL;
    } else {
        size_t size = pool->chunk ? 2 * pool->chunk->size : FIRST_CHUNK;
        size = size > LARGEST_CHUNK ? LARGEST_CHUNK : size;
        size = size < needed ? needed : size;
        chunk = system_resize(NULL, sizeof *chunk + size);
        if (!chunk)
            report_out_of_memory(pool->report);
        chunk->size = size;
    }
    POISON(chunk_data(chunk), chunk->size);
    chunk->older = pool->chunk;
    pool->chunk = chunk;
    pool->next = chunk_data(chunk);
    pool->end = pool->next + chunk->size;
}

void *pool_take_slowly(Pool *pool, size_t size) {
    if (size >= POOL_LARGE)
        return resize_block(pool, NULL, size);
    size_t rounded = (size + RED_ZONE + POOL_ALIGNMENT - 1) & ~(size_t)(POOL_ALIGNMENT - 1);
    if (!pool->chunk || rounded > (size_t)(pool->end - pool->next))
        add_chunk(pool, rounded);
    char *data = pool->next;
    pool->next += rounded;
    UNPOISON(data, size);
    return data;
}

void pool_release_slowly(Pool *pool, PoolMark mark) {
    while (pool->blocks && pool->blocks->serial > mark.blocks_made)
        drop_block(pool, pool->blocks);
    while (pool->chunk != mark.chunk) {
        PoolChunk *chunk = pool->chunk;
        assert(chunk); // or the mark is another pool's, or was released already
        pool->chunk = chunk->older;
        POISON(chunk_data(chunk), chunk->size);
        if (pool->spare && pool->spare->size >= chunk->size) {
            system_free(chunk);
        } else {
            system_free(pool->spare);
            pool->spare = chunk;
        }
    }
    pool->next = mark.next;
    pool->end = mark.chunk ? chunk_data(mark.chunk) + mark.chunk->size : NULL;
    POISON(pool->next, (size_t)(pool->end - pool->next));
}

void pool_free(Pool *pool) {
    Pool moved = *pool; // the pool may live in its own memory
    *pool = (Pool){.report = pool->report};
    pool_release_slowly(&moved, (PoolMark){0});
    system_free(moved.spare);
}

void *pool_copy(Pool *pool, const void *data, size_t size) {
    void *copy = pool_take(pool, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *pool_string(Pool *pool, const char *text, size_t size) {
    char *copy = pool_take(pool, size + 1);
    if (size)
        memcpy(copy, text, size);
    copy[size] = '\0';
    return copy;
}

char *pool_strdup(Pool *pool, const char *text) {
    return pool_string(pool, text, strlen(text));
}

void *pool_resize(Pool *pool, void *data, size_t old_size, size_t size) {
    PoolBlock *block = old_size >= POOL_LARGE ? (PoolBlock *)data - 1 : NULL;
    if (block && size >= POOL_LARGE)
        return resize_block(pool, block, size);
    void *moved = size ? pool_take(pool, size) : NULL;
    if (moved && data)
        memcpy(moved, data, old_size < size ? old_size : size);
    if (block)
        drop_block(pool, block);
    else
        POISON(data, old_size);
    return moved;
}

void *vec_grow(Pool *pool, void *items, uint32_t *capacity, size_t wanted, size_t item_size) {
    if (wanted > INT32_MAX)
        report_out_of_memory(pool->report);
    size_t grown = *capacity ? 2 * (size_t)*capacity : 4;
    grown = grown < wanted ? wanted : grown;
    items = pool_resize(pool, items, *capacity * item_size, grown * item_size);
    *capacity = (uint32_t)grown;
    return items;
}
