// What rewrite/memory/memory.c asks of the storage classes.
#ifndef RW_REWRITE_MEMORY_STORAGE_H
#define RW_REWRITE_MEMORY_STORAGE_H

#include "rewrite/memory/memory.h"

// Enters the graph's side effects, which are in graph order.
void storage_start(Memory *memory, const IdVec *side_effects);
// Enters a new one.
void storage_add(Memory *memory, NodeId node);
void storage_join_sources(Memory *memory, NodeId node, Typing typing);

// For the nodes that the graph has gained.
static inline void storage_make_room(Memory *memory) {
    VEC_COVER(memory->analysis->pool, memory->storage_of, memory->analysis->graph->nodes.count);
}

#endif
