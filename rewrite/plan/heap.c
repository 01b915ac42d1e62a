#include "rewrite/plan/heap.h"

#include <assert.h>

static bool precedes(const Heap *heap, const Graph *graph, NodeId a, NodeId b) {
    return heap->earliest_first ? graph_before(graph, a, b) : graph_before(graph, b, a);
}

void heap_push(Pool *pool, Heap *heap, const Graph *graph, NodeId node) {
    VEC_PUSH(pool, heap->nodes, node);
    NodeId *nodes = heap->nodes.items;
    uint32_t place = heap->nodes.count - 1;
    for (; place && precedes(heap, graph, node, nodes[(place - 1) / 2]); place = (place - 1) / 2)
        nodes[place] = nodes[(place - 1) / 2];
    nodes[place] = node;
}

NodeId heap_pop(Heap *heap, const Graph *graph) {
    assert(heap->nodes.count);
    NodeId *nodes = heap->nodes.items;
    NodeId top = nodes[0];
    uint32_t count = --heap->nodes.count;
    uint32_t place = 0;
    for (uint32_t child = 1; child < count; place = child, child = 2 * child + 1) {
        child += child + 1 < count && precedes(heap, graph, nodes[child + 1], nodes[child]);
        if (!precedes(heap, graph, nodes[child], nodes[count]))
            break;
        nodes[place] = nodes[child];
    }
    nodes[place] = nodes[count];
    return top;
}
