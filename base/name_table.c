#include "base/name_table.h"

enum { FIRST_CAPACITY = 64 };

static bool spells(const char *text, HashedName name) {
    return strncmp(text, name.text, name.size) == 0 && !text[name.size];
}

NameId name_table_find(const NameTable *table, HashedName name) {
    if (!table->slots)
        return 0;
    uint32_t mask = table->capacity - 1;
    for (uint32_t i = name.hash & mask; table->slots[i].id; i = (i + 1) & mask) {
        NameSlot slot = table->slots[i];
        if (slot.hash == name.hash && spells(name_table_text(table, slot.id), name))
            return slot.id;
    }
    return 0;
}

static void place(NameTable *table, NameSlot slot) {
    uint32_t mask = table->capacity - 1;
    uint32_t i = slot.hash & mask;
    while (table->slots[i].id)
        i = (i + 1) & mask;
    table->slots[i] = slot;
}

static void grow(Pool *pool, NameTable *table) {
    if (table->capacity > INT32_MAX / 2)
        report_out_of_memory(pool->report);
    NameTable grown = *table;
    grown.capacity = table->capacity ? 2 * table->capacity : FIRST_CAPACITY;
    grown.slots = POOL_ARRAY(pool, NameSlot, grown.capacity);
    for (uint32_t i = 0; i < table->capacity; i++)
        if (table->slots[i].id)
            place(&grown, table->slots[i]);
    pool_resize(pool, table->slots, table->capacity * sizeof(NameSlot), 0);
    *table = grown;
}

NameId name_table_add(Pool *pool, NameTable *table, HashedName name) {
    if (table->texts.count >= table->capacity / 2)
        grow(pool, table);
    const char *copy = pool_string(pool, name.text, name.size);
    VEC_PUSH(pool, table->texts, copy);
    place(table, (NameSlot){name.hash, table->texts.count});
    return table->texts.count;
}
