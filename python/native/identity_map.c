// Open addressing with linear probing. The entries lie in the order in which they came, so the part
// that is read at random is small enough to stay in the processor's cache.
#include "native.h"

enum { FIRST_CAPACITY = 64 };

static uint32_t *probe(const IdentityMap *map, const PyObject *object) {
    uint64_t hash = (uint64_t)(uintptr_t)object * UINT64_C(0x9E3779B97F4A7C15);
    for (size_t at = (size_t)(hash >> 32U);; at++) {
        uint32_t *slot = &map->slots[at & (map->capacity - 1)];
        if (!*slot || map->entries[*slot - 1].object == object)
            return slot;
    }
}

bool identity_map_reserve(IdentityMap *map, size_t count) {
    if (2 * count <= map->capacity)
        return true;
    size_t capacity = FIRST_CAPACITY;
    while (capacity < 2 * count)
        capacity *= 2;
    uint32_t *slots = PyMem_Calloc(capacity, sizeof *slots);
    Identity *entries = slots ? PyMem_Realloc(map->entries, capacity / 2 * sizeof *entries) : NULL;
    if (!entries) {
        PyMem_Free(slots);
        PyErr_NoMemory();
        return false;
    }
    PyMem_Free(map->slots);
    *map = (IdentityMap){entries, slots, capacity, map->count};
    for (uint32_t i = 0; i < map->count; i++)
        *probe(map, entries[i].object) = i + 1;
    return true;
}

bool identity_map_add(IdentityMap *map, Identity entry) {
    if (!identity_map_reserve(map, (size_t)map->count + 1))
        return false;
    uint32_t *slot = probe(map, entry.object);
    map->entries[map->count++] = entry;
    *slot = map->count;
    return true;
}

const Identity *identity_map_find(const IdentityMap *map, const PyObject *object) {
    if (!map->capacity)
        return NULL;
    uint32_t slot = *probe(map, object);
    return slot ? &map->entries[slot - 1] : NULL;
}

void identity_map_clear(IdentityMap *map) {
    PyMem_Free(map->entries);
    PyMem_Free(map->slots);
    *map = (IdentityMap){0};
}
