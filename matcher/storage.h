// What matcher/regions.c asks of matcher/storage.c.
#ifndef RW_MATCHER_STORAGE_H
#define RW_MATCHER_STORAGE_H

#include "matcher/regions.h"

// Every landmark of the graph must follow, in graph order. Their count is a guess.
void storage_start(Regions *regions, uint32_t landmark_count);
void storage_add(Regions *regions, NodeId node);
// For a landmark that has been erased.
void storage_remove(Regions *regions, NodeId node);

#endif
