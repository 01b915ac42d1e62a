// What the files behind rewrite/memory/memory.h ask of each other.
#ifndef RW_REWRITE_MEMORY_STORAGE_H
#define RW_REWRITE_MEMORY_STORAGE_H

#include "rewrite/memory/memory.h"

// The class of inputs and attributes. Class 0 is none, and never has a write.
enum { STORAGE_EXTERNAL = 1 };

// rewrite/memory/storage.c
void storage_start(Regions *regions, uint32_t expected_classes);
// Gives a class to a node that has none.
uint32_t storage_give(Regions *regions, NodeId node);
void storage_merge(Regions *regions, uint32_t a, uint32_t b);
// The class of one of a node's inputs, which may be a whole list of results.
uint32_t storage_of_input(Regions *regions, NodeId node, uint32_t index);
// The same as comparing its class, but it gives none.
bool storage_is_external(Regions *regions, NodeId node);
// For a query: 0 for a node that is only planned, or whose results are each storage of their own.
uint32_t storage_if_any(Regions *regions, NodeId node);

static inline uint32_t storage_find(Regions *regions, uint32_t id) {
    Storage *storages = regions->storages.items;
    while (storages[id].parent != id)
        id = storages[id].parent = storages[storages[id].parent].parent;
    return id;
}

static inline bool storage_has(const Regions *regions, NodeId node) {
    return node < regions->storage_of.count && regions->storage_of.items[node];
}

// The class that the node has been given, or 0.
static inline uint32_t storage_given(Regions *regions, NodeId node) {
    return storage_has(regions, node) ? storage_find(regions, regions->storage_of.items[node]) : 0;
}

static inline uint32_t storage_own(Regions *regions, NodeId node) {
    uint32_t id = storage_given(regions, node);
    return id ? id : storage_give(regions, node);
}

// rewrite/memory/writes.c
void writes_start(Regions *regions, const Landmarks *landmarks);
// For a landmark that is new, and for one that has been erased.
void writes_add(Regions *regions, NodeId node);
void writes_remove(Regions *regions, NodeId node);
// For updates that have just been given a class.
void writes_note_updates(Regions *regions, uint32_t id, uint32_t count, NodeId last);
// Adds what one class knows of its writes to another.
void writes_merge(Regions *regions, Storage *kept, const Storage *merged);

#endif
