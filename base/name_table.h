// Numbers for names, of which a graph may have millions.
#ifndef RW_BASE_NAME_TABLE_H
#define RW_BASE_NAME_TABLE_H

#include "base/hash.h"
#include "base/pool.h"

typedef uint32_t NameId; // from 1, in the order of adding; 0 is no name

typedef struct HashedName {
    const char *text;
    uint32_t size, hash;
} HashedName;

typedef struct NameSlot {
    uint32_t hash;
    NameId id; // 0 in a free slot
} NameSlot;

// What is known of a name goes in an array by NameId, so that only its first use needs a search.
// The slots, which are read at random, are half the size of a Table's. All zeros is an empty table.
typedef struct NameTable {
    VEC(const char *) texts; // by id, less 1
    NameSlot *slots;
    uint32_t capacity; // of `slots`; a power of two
} NameTable;

static inline HashedName name_hashed(const char *text, size_t size) {
    return (HashedName){text, (uint32_t)size, (uint32_t)hash_bytes(text, size)};
}

// What a search will read first, for __builtin_prefetch. That call stays with the caller, since GCC
// deletes a function that does nothing else.
static inline const NameSlot *name_table_first_slot(const NameTable *table, HashedName name) {
    return table->slots ? &table->slots[name.hash & (table->capacity - 1)] : NULL;
}

NameId name_table_find(const NameTable *table, HashedName name);
// Adds a copy of a name that is not in the table.
NameId name_table_add(Pool *pool, NameTable *table, HashedName name);

// With a NUL.
static inline const char *name_table_text(const NameTable *table, NameId id) {
    return table->texts.items[id - 1];
}

#endif
