// What rewrite/memory/memory.c asks of the storage classes.
#ifndef RW_REWRITE_MEMORY_STORAGE_H
#define RW_REWRITE_MEMORY_STORAGE_H

#include "rewrite/memory/memory.h"

// Enters the graph's side effects, which are in graph order.
void storage_start(Memory *memory, const IdVec *side_effects);
// Enters a new one.
void storage_add(Memory *memory, NodeId node);
void storage_join_sources(Memory *memory, NodeId node, Typing typing);

#endif
