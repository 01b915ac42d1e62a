// What the files behind rewrite/memory/memory.h ask of each other.
#ifndef RW_REWRITE_MEMORY_STORAGE_H
#define RW_REWRITE_MEMORY_STORAGE_H

#include "rewrite/memory/memory.h"

// The class of inputs and attributes. Class 0 is none, and never has a write.
enum { STORAGE_EXTERNAL = 1 };

// rewrite/memory/storage.c
void storage_start(Memory *memory, uint32_t expected_classes);
// Gives a class to a node that has none.
uint32_t storage_give(Memory *memory, NodeId node);
void storage_merge(Memory *memory, uint32_t a, uint32_t b);
// The class of one of a node's inputs, which may be a whole list of results.
uint32_t storage_of_input(Memory *memory, NodeId node, uint32_t index);
// The same as comparing its class, but it gives none.
bool storage_is_external(Memory *memory, NodeId node);
// For a query: 0 for a node that is only planned, or whose results are each storage of their own.
uint32_t storage_if_any(Memory *memory, NodeId node);

static inline uint32_t storage_find(Memory *memory, uint32_t id) {
    Storage *storages = memory->storages.items;
    while (storages[id].parent != id)
        id = storages[id].parent = storages[storages[id].parent].parent;
    return id;
}

static inline bool storage_has(const Memory *memory, NodeId node) {
    return node < memory->storage_of.count && memory->storage_of.items[node];
}

// The class that the node has been given, or 0.
static inline uint32_t storage_given(Memory *memory, NodeId node) {
    return storage_has(memory, node) ? storage_find(memory, memory->storage_of.items[node]) : 0;
}

static inline uint32_t storage_own(Memory *memory, NodeId node) {
    uint32_t id = storage_given(memory, node);
    return id ? id : storage_give(memory, node);
}

// rewrite/memory/writes.c
void writes_start(Memory *memory, const SideEffects *side_effects);
// For a side effect that is new, and for one that has been erased.
void writes_add(Memory *memory, NodeId node);
void writes_remove(Memory *memory, NodeId node);
// For updates that have just been given a class.
void writes_note_updates(Memory *memory, uint32_t id, uint32_t count, NodeId last);
// Adds what one class knows of its writes to another.
void writes_merge(Memory *memory, Storage *kept, const Storage *merged);

#endif
