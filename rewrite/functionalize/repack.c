// Putting back an opened call that the rules left alone.
#include "rewrite/functionalize/unpacked_call.h"

static bool was_made(const OpenedCall *opened, NodeId node) {
    return node >= opened->first && node <= opened->last;
}

// Whether the made nodes that are left still read one another.
static bool hangs_together(const Graph *graph, const OpenedCall *opened) {
    const NodeId *was = opened->inputs.items;
    for (NodeId node = opened->first; node <= opened->last; node++)
        for (uint32_t i = 0; i < graph_input_count(graph, node); i++, was++)
            if (graph_has(graph, node, NODE_LIVE) && was_made(opened, *was) &&
                graph_input(graph, node, i) != *was)
                return false;
    return true;
}

// Whether other nodes read the call only through the stand-ins.
static bool is_sealed(const Graph *graph, const OpenedCall *opened) {
    uint32_t next = 0;
    for (NodeId node = opened->call; node <= opened->last; node++) {
        if (next < opened->results.count && node == opened->results.items[next].stand_in) {
            next++;
            continue;
        }
        FOR_EACH_USE (graph, node, use)
            if (!was_made(opened, graph_user(graph, use)))
                return false;
    }
    return true;
}

static NodeId current_input(const Graph *graph, const OpenedCall *opened, uint32_t index) {
    UseId heir = opened->heirs[index];
    return heir ? graph->uses.items[heir].value : graph_input(graph, opened->old, index);
}

// What a bare call now writes in place of this tensor.
static NodeId current_tensor(const Graph *graph, const OpenedCall *opened, NodeId tensor) {
    uint32_t index = 0;
    while (graph_input(graph, opened->old, index) != tensor)
        index++;
    return current_input(graph, opened, index);
}

static bool can_close(const Subject *subject, const OpenedCall *opened) {
    const Graph *graph = subject->graph;
    bool can = graph_has(graph, opened->call, NODE_LIVE) && hangs_together(graph, opened) &&
               is_sealed(graph, opened);
    for (uint32_t i = 0; can && i < opened->views.count; i++)
        can = !opened->views.items[i].undo || view_is_intact(subject, &opened->views.items[i]);
    for (uint32_t i = 0; can && i < graph_input_count(graph, opened->old); i++) {
        NodeId input = current_input(graph, opened, i);
        can = graph_has(graph, input, NODE_LIVE) && graph_before(graph, input, opened->call);
    }
    for (uint32_t i = 0; can && opened->bare && i < opened->results.count; i++) {
        NodeId tensor = current_tensor(graph, opened, opened->results.items[i].old);
        can =
            may_write_again(subject, tensor, opened->call, tensor != opened->results.items[i].old);
    }
    return can;
}

static void revive(Graph *graph, NodeId old, NodeId stand_in) {
    graph_attach(graph, old, stand_in);
    Node *node = graph_node(graph, old);
    node->flags &= ~(uint32_t)NODE_ERASED;
    node->flags |= graph_node(graph, stand_in)->flags & (NODE_MOVED | NODE_RETYPED);
}

static void erase_unused(Graph *graph, NodeId first, NodeId last) {
    for (NodeId node = last; node >= first; node--)
        if (graph_has(graph, node, NODE_LIVE) && !graph_node(graph, node)->users)
            graph_erase(graph, node);
}

static void return_readers(Graph *graph, const OpenedCall *opened) {
    for (uint32_t i = 0; i < opened->results.count; i++) {
        OpenedResult result = opened->results.items[i];
        NodeId tensor = current_tensor(graph, opened, result.old);
        if (tensor != result.old)
            flag_users(graph, result.stand_in);
        if (graph_has(graph, result.stand_in, NODE_LIVE))
            hand_over(graph, result.stand_in, tensor);
    }
}

static void close_call(Graph *graph, const OpenedCall *opened) {
    if (opened->bare)
        return_readers(graph, opened);
    Node *old = graph_node(graph, opened->old);
    for (uint32_t i = 0; i < graph_input_count(graph, opened->old); i++)
        graph->uses.items[old->inputs + i].value = current_input(graph, opened, i);
    for (NodeId node = opened->first; node <= opened->call; node++)
        old->flags |= graph_node(graph, node)->flags & NODE_CHANGED;
    revive(graph, opened->old, opened->call);
    for (uint32_t i = 0; i < opened->results.count; i++) {
        OpenedResult result = opened->results.items[i];
        if (graph_has(graph, result.stand_in, NODE_LIVE)) {
            revive(graph, result.old, result.stand_in);
            hand_over(graph, result.stand_in, result.old);
        }
    }
    erase_unused(graph, opened->call, opened->last);
}

void close_opened_calls(Subject *subject, const OpenedCalls *all) {
    Graph *graph = subject->graph;
    // Last to first, since a call may read the result of one that was opened before it.
    for (uint32_t i = all->count; i-- > 0;) {
        const OpenedCall *opened = all->items[i];
        if (can_close(subject, opened))
            close_call(graph, opened);
        for (uint32_t j = 0; j < opened->results.count; j++)
            flag_users(graph, opened->results.items[j].stand_in);
        erase_unused(graph, opened->call + 1, opened->last_list);
        erase_unused(graph, opened->first, opened->call - 1);
    }
}
