// Open addressing with linear probing.
#include "native.h"

enum { FIRST_CAPACITY = 64 };

static Identity *probe(const IdentityMap *map, const PyObject *object) {
    uint64_t hash = (uint64_t)(uintptr_t)object * UINT64_C(0x9E3779B97F4A7C15);
    for (size_t at = (size_t)(hash >> 32U);; at++) {
        Identity *slot = &map->slots[at & (map->capacity - 1)];
        if (slot->object == object || !slot->object)
            return slot;
    }
}

bool identity_map_reserve(IdentityMap *map, size_t count) {
    if (2 * count <= map->capacity)
        return true;
    IdentityMap grown = {.capacity = FIRST_CAPACITY, .count = map->count};
    while (grown.capacity < 2 * count)
        grown.capacity *= 2;
    grown.slots = PyMem_Calloc(grown.capacity, sizeof(Identity));
    if (!grown.slots) {
        PyErr_NoMemory();
        return false;
    }
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->slots[i].object)
            *probe(&grown, map->slots[i].object) = map->slots[i];
    }
    PyMem_Free(map->slots);
    *map = grown;
    return true;
}

bool identity_map_add(IdentityMap *map, Identity entry) {
    if (!identity_map_reserve(map, map->count + 1))
        return false;
    *probe(map, entry.object) = entry;
    map->count++;
    return true;
}

const Identity *identity_map_find(const IdentityMap *map, const PyObject *object) {
    if (!map->capacity)
        return NULL;
    const Identity *slot = probe(map, object);
    return slot->object ? slot : NULL;
}

void identity_map_clear(IdentityMap *map) {
    PyMem_Free(map->slots);
    *map = (IdentityMap){0};
}
