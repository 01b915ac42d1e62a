#include "base/table.h"

#include <assert.h>

typedef struct Slice {
    const char *text;
    size_t size;
} Slice;

static void place(Table *table, TableSlot slot) {
    uint32_t i = table_home(table, slot.hash);
    while (table->slots[i].entry)
        i = (i + 1) & (table->capacity - 1);
    table->slots[i] = slot;
}

static void grow(Pool *pool, Table *table) {
    if (table->capacity > INT32_MAX / 2)
        report_out_of_memory(pool->report);
    Table grown = {.count = table->count, .capacity = table->capacity ? 2 * table->capacity : 16};
    grown.slots = POOL_ARRAY(pool, TableSlot, grown.capacity);
    for (uint32_t i = 0; i < table->capacity; i++)
        if (table->slots[i].entry)
            place(&grown, table->slots[i]);
    pool_resize(pool, table->slots, table->capacity * sizeof(TableSlot), 0);
    *table = grown;
}

void table_add(Pool *pool, Table *table, uint64_t hash, const void *entry) {
    assert(entry); // NULL marks a free slot
    if (table->count >= table->capacity / 2)
        grow(pool, table);
    place(table, (TableSlot){hash, (void *)entry});
    table->count++;
}

static bool has_name(const void *entry, const void *name) {
    return strcmp(*(const char *const *)entry, name) == 0;
}

void *table_named(const Table *table, const char *name) {
    return table->count ? table_find(table, hash_string(name), has_name, name) : NULL;
}

void table_add_named(Pool *pool, Table *table, const void *entry) {
    table_add(pool, table, hash_string(*(const char *const *)entry), entry);
}

static bool spells(const void *entry, const void *key) {
    const Slice *slice = key;
    return strnlen(entry, slice->size + 1) == slice->size &&
           memcmp(entry, slice->text, slice->size) == 0;
}

const char *table_intern(Pool *pool, Table *table, const char *text, size_t size) {
    uint64_t hash = hash_bytes(text, size);
    const char *copy = table_find(table, hash, spells, &(Slice){text, size});
    if (!copy) {
        copy = pool_string(pool, text, size);
        table_add(pool, table, hash, copy);
    }
    return copy;
}
