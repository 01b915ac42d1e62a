// Arenas, and arrays that grow in them. No function here returns NULL: see base/report.h.
#ifndef RW_BASE_POOL_H
#define RW_BASE_POOL_H

#include <string.h>

#include "base/report.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define POOL_POISONED 1
#endif
#elif defined(__SANITIZE_ADDRESS__)
#define POOL_POISONED 1
#endif

typedef struct PoolChunk PoolChunk;
typedef struct PoolBlock PoolBlock;

// An arena. Small allocations are cut from chunks in order, and those of POOL_LARGE bytes or more
// get a block each, so that they can be resized in place. Memory is given back all at once, or back
// to a mark; marks are released in the reverse of the order in which they were taken.
//
// `(Pool){.report = report}` is an empty pool. It may be moved by assignment.
typedef struct Pool {
    Report *report; // where failures go; the entry point that is using the pool sets it
    char *next, *end;
    PoolChunk *chunk;  // the one being filled, linked to older ones
    PoolChunk *spare;  // the largest released chunk, kept for reuse
    PoolBlock *blocks; // large allocations, newest first
    uint64_t blocks_made;
} Pool;

typedef struct PoolMark {
    PoolChunk *chunk;
    char *next;
    uint64_t blocks_made;
} PoolMark;

enum { POOL_ALIGNMENT = 8, POOL_LARGE = 16384 };

void pool_free(Pool *pool);
void *pool_take_slowly(Pool *pool, size_t size);
void pool_release_slowly(Pool *pool, PoolMark mark);

// Memory with any contents.
static inline void *pool_take(Pool *pool, size_t size) {
#ifndef POOL_POISONED
    size_t rounded = (size + POOL_ALIGNMENT - 1) & ~(size_t)(POOL_ALIGNMENT - 1);
    if (size < POOL_LARGE && rounded < (size_t)(pool->end - pool->next)) {
        pool->next += rounded;
        return pool->next - rounded;
    }
#endif
    return pool_take_slowly(pool, size);
}

static inline void *pool_zeroed(Pool *pool, size_t size) {
    return memset(pool_take(pool, size), 0, size);
}

#define POOL_NEW(pool, Type) ((Type *)pool_zeroed(pool, sizeof(Type)))
#define POOL_ARRAY(pool, Type, count) ((Type *)pool_zeroed(pool, sizeof(Type) * (size_t)(count)))

void *pool_copy(Pool *pool, const void *data, size_t size);
char *pool_string(Pool *pool, const char *text, size_t size); // adds a NUL
char *pool_strdup(Pool *pool, const char *text);

// Moves an allocation of exactly `old_size` bytes to one of `size`. With a size of 0, drops it.
void *pool_resize(Pool *pool, void *data, size_t old_size, size_t size);

static inline PoolMark pool_mark(const Pool *pool) {
    return (PoolMark){pool->chunk, pool->next, pool->blocks_made};
}

// Takes back all that was allocated since the mark. An array that grew since then is lost too.
static inline void pool_release(Pool *pool, PoolMark mark) {
#ifndef POOL_POISONED
    if (mark.chunk == pool->chunk && mark.blocks_made == pool->blocks_made) {
        pool->next = mark.next;
        return;
    }
#endif
    pool_release_slowly(pool, mark);
}

// A growing array; all zeros is empty. Growing moves `items`, and always uses the same pool.
#define VEC(Type)                                                                                  \
    struct {                                                                                       \
        Type *items; /* NOLINT(bugprone-macro-parentheses): a type */                              \
        uint32_t count, capacity;                                                                  \
    }

void *vec_grow(Pool *pool, void *items, uint32_t *capacity, size_t wanted, size_t item_size);

// Makes room for `wanted` items in all.
#define VEC_RESERVE(pool, vec, wanted)                                                             \
    ((void)((size_t)(wanted) > (vec).capacity &&                                                   \
            ((vec).items = vec_grow(pool, (void *)(vec).items, &(vec).capacity, wanted,            \
                                    sizeof *(vec).items))))

// The item must not be computed by code that itself adds to `vec`.
#define VEC_PUSH(pool, vec, ...)                                                                   \
    (VEC_RESERVE(pool, vec, (size_t)(vec).count + 1), (vec).items[(vec).count] = (__VA_ARGS__),    \
     (void)(vec).count++)

// Lengthens the array to at least `wanted` items; the new ones are zeros.
#define VEC_EXTEND(pool, vec, wanted)                                                              \
    ((void)((wanted) > (vec).count && (VEC_RESERVE(pool, vec, wanted),                             \
                                       memset((void *)((vec).items + (vec).count), 0,              \
                                              ((wanted) - (vec).count) * sizeof *(vec).items),     \
                                       (vec).count = (wanted))))

// The same with 64 items to spare, for an array by node while a graph grows a node at a time.
#define VEC_COVER(pool, vec, wanted)                                                               \
    ((void)((wanted) > (vec).count && (VEC_EXTEND(pool, vec, (wanted) + 64), true)))

#define VEC_LAST(vec) ((vec).items[(vec).count - 1])

typedef VEC(uint32_t) IdVec;

#endif
