// Nodes by their order in the graph. Renumbering keeps that order, so it does not disturb a heap.
#ifndef RW_REWRITE_PLAN_HEAP_H
#define RW_REWRITE_PLAN_HEAP_H

#include "graph/graph.h"

// All zeros is an empty heap that gives the latest node first.
typedef struct Heap {
    IdVec nodes;
    bool earliest_first;
} Heap;

void heap_push(Pool *pool, Heap *heap, const Graph *graph, NodeId node);
NodeId heap_pop(Heap *heap, const Graph *graph);

#endif
