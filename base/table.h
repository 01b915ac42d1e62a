// Hash tables with open addressing. All zeros is an empty table; nothing is ever removed.
#ifndef RW_BASE_TABLE_H
#define RW_BASE_TABLE_H

#include "base/hash.h"
#include "base/pool.h"

typedef struct TableSlot {
    uint64_t hash;
    void *entry; // NULL in a free slot
} TableSlot;

// A set of entries that hold their own keys. The caller supplies hashes and equality.
typedef struct Table {
    TableSlot *slots;
    uint32_t count, capacity; // the capacity is a power of two
} Table;

typedef bool TableSame(const void *entry, const void *key);

// The first slot to probe. It comes from the top bits of a product, since only those depend on
// every bit of the hash.
static inline uint32_t table_home(const Table *table, uint64_t hash) {
    return (uint32_t)((((hash * 0x9E3779B97F4A7C15ULL) >> 32U) * table->capacity) >> 32U);
}

// The entry with this hash that `same` accepts, or NULL. Without `same`, the hash is the key.
static inline void *table_find(const Table *table, uint64_t hash, TableSame *same,
                               const void *key) {
    if (!table->count)
        return NULL;
    for (uint32_t i = table_home(table, hash);; i = (i + 1) & (table->capacity - 1)) {
        const TableSlot *slot = &table->slots[i];
        if (!slot->entry || (slot->hash == hash && (!same || same(slot->entry, key))))
            return slot->entry;
    }
}

// Adds an entry that is not in the table.
void table_add(Pool *pool, Table *table, uint64_t hash, const void *entry);

// A table used as a map from 64-bit keys.
static inline void *table_get(const Table *table, uint64_t key) {
    return table_find(table, key, NULL, NULL);
}

static inline uint64_t pair_key(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32U | low;
}

// A table used as a map from names. The first member of each entry is its `const char *` name.
void *table_named(const Table *table, const char *name);
void table_add_named(Pool *pool, Table *table, const void *entry);

// A table used as a set of strings: the one copy of `text` in it.
const char *table_intern(Pool *pool, Table *table, const char *text, size_t size);

#endif
