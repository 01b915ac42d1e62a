// Changes to the node list and the use lists. Nothing here allocates or fails.
//
// Order labels follow Dietz and Sleator: when two neighbours have no label between them, the nodes
// that follow are spread out, as far as the first one that leaves more than j * j labels for j
// nodes. An insertion costs O(log n) renumberings, amortised.
#include <assert.h>

#include "graph/graph.h"

#define ORDER_STEP (UINT64_C(1) << ORDER_STEP_BITS)

static void spread_after(Graph *graph, NodeId start) {
    Node *nodes = graph->nodes.items;
    uint64_t base = nodes[start].order;
    uint64_t count = 1;
    NodeId end = nodes[start].next;
    while (end && nodes[end].order - base <= (count + 1) * (count + 1)) {
        end = nodes[end].next;
        count++;
    }
    uint64_t step = end ? (nodes[end].order - base) / count : ORDER_STEP;
    for (NodeId node = nodes[start].next; node != end; node = nodes[node].next)
        nodes[node].order = base += step;
}

static void link_node(Graph *graph, NodeId node, NodeId after) {
    Node *nodes = graph->nodes.items;
    assert(!after || graph_has(graph, after, NODE_LIVE));
    NodeId next = nodes[after].next;
    if (next && nodes[next].order - nodes[after].order < 2)
        spread_after(graph, after);
    uint64_t gap = next ? (nodes[next].order - nodes[after].order) / 2 : ORDER_STEP;
    nodes[node].order = nodes[after].order + gap;
    nodes[node].previous = after;
    nodes[node].next = next;
    nodes[after].next = nodes[next].previous = node;
}

static void unlink_node(Graph *graph, NodeId node) {
    Node *nodes = graph->nodes.items;
    nodes[nodes[node].previous].next = nodes[node].next;
    nodes[nodes[node].next].previous = nodes[node].previous;
}

static void link_use(Graph *graph, UseId id) {
    Use *use = &graph->uses.items[id];
    Node *value = graph_node(graph, use->value);
    use->previous = 0;
    use->next = value->users;
    if (use->next)
        graph->uses.items[use->next].previous = id;
    value->users = id;
}

static void unlink_use(Graph *graph, UseId id) {
    const Use *use = &graph->uses.items[id];
    if (use->previous)
        graph->uses.items[use->previous].next = use->next;
    else
        graph_node(graph, use->value)->users = use->next;
    if (use->next)
        graph->uses.items[use->next].previous = use->previous;
}

void graph_attach(Graph *graph, NodeId node, NodeId after) {
    link_node(graph, node, after);
    for (uint32_t i = 0, count = graph_input_count(graph, node); i < count; i++)
        link_use(graph, graph_node(graph, node)->inputs + i);
    graph_node(graph, node)->flags |= NODE_LIVE;
    graph->live_count++;
}

void graph_move(Graph *graph, NodeId node, NodeId after) {
    assert(graph_has(graph, node, NODE_LIVE));
    if (node == after || graph_node(graph, node)->previous == after)
        return;
    unlink_node(graph, node);
    link_node(graph, node, after);
    graph_node(graph, node)->flags |= NODE_MOVED;
    graph->edited = true;
}

void graph_rewire(Graph *graph, UseId use, NodeId value) {
    assert(graph_has(graph, graph_user(graph, use), NODE_LIVE));
    unlink_use(graph, use);
    graph->uses.items[use].value = value;
    link_use(graph, use);
    graph_node(graph, graph_user(graph, use))->flags |= NODE_CHANGED;
    graph->edited = true;
}

void graph_erase(Graph *graph, NodeId node) {
    Node *erased = graph_node(graph, node);
    assert(graph_has(graph, node, NODE_LIVE));
    unlink_node(graph, node);
    for (uint32_t i = 0, count = graph_input_count(graph, node); i < count; i++)
        unlink_use(graph, erased->inputs + i);
    erased->flags = (erased->flags & ~(uint32_t)NODE_LIVE) | NODE_ERASED;
    graph->live_count--;
    graph->edited = true;
}

void graph_forget_edits(Graph *graph) {
    for (uint32_t i = 1; graph->edited && i < graph->nodes.count; i++)
        graph->nodes.items[i].flags &= ~(uint32_t)NODE_EDITS;
    graph->edited = false;
    for (uint32_t i = 0; i < graph->children.count; i++)
        graph_forget_edits(graph->children.items[i]);
}
