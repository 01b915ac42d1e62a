// Putting back an unpacked call that the rules left alone. It must work after a failure too, so
// nothing here allocates.
#include "rewrite/functionalize/unpacked_call.h"

static bool was_made(const UnpackedCall *unpacked, NodeId node) {
    return node >= unpacked->first && node <= unpacked->last;
}

// Whether the made nodes that are left still read one another.
static bool is_still_wired(const Graph *graph, const UnpackedCall *unpacked) {
    const NodeId *was = unpacked->inputs.items;
    for (NodeId node = unpacked->first; node <= unpacked->last; node++)
        for (uint32_t i = 0; i < graph_input_count(graph, node); i++, was++)
            if (graph_has(graph, node, NODE_LIVE) && was_made(unpacked, *was) &&
                graph_input(graph, node, i) != *was)
                return false;
    return true;
}

// Whether other nodes read the call only through the stand-ins.
static bool is_read_only_through_stand_ins(const Graph *graph, const UnpackedCall *unpacked) {
    uint32_t next = 0;
    for (NodeId node = unpacked->call; node <= unpacked->last; node++) {
        if (next < unpacked->results.count && node == unpacked->results.items[next].stand_in) {
            next++;
            continue;
        }
        FOR_EACH_USE (graph, node, use)
            if (!was_made(unpacked, graph_user(graph, use)))
                return false;
    }
    return true;
}

static NodeId current_input(const Graph *graph, const UnpackedCall *unpacked, uint32_t index) {
    UseId new_use = unpacked->new_uses[index];
    return new_use ? graph->uses.items[new_use].value : graph_input(graph, unpacked->old, index);
}

// What an unwrapped call now writes in place of this tensor.
static NodeId current_tensor(const Graph *graph, const UnpackedCall *unpacked, NodeId tensor) {
    uint32_t index = 0;
    while (graph_input(graph, unpacked->old, index) != tensor)
        index++;
    return current_input(graph, unpacked, index);
}

static bool can_repack(Analysis *analysis, const UnpackedCall *unpacked) {
    const Graph *graph = analysis->graph;
    bool can = graph_has(graph, unpacked->call, NODE_LIVE) && is_still_wired(graph, unpacked) &&
               is_read_only_through_stand_ins(graph, unpacked);
    for (uint32_t i = 0; can && i < unpacked->views.count; i++)
        can = !unpacked->views.items[i].undo || view_is_intact(analysis, &unpacked->views.items[i]);
    for (uint32_t i = 0; can && i < graph_input_count(graph, unpacked->old); i++) {
        NodeId input = current_input(graph, unpacked, i);
        can = graph_has(graph, input, NODE_LIVE) && graph_before(graph, input, unpacked->call);
    }
    for (uint32_t i = 0; can && unpacked->unwrapped && i < unpacked->results.count; i++) {
        NodeId tensor = current_tensor(graph, unpacked, unpacked->results.items[i].old);
        can = may_write_again(analysis, tensor, unpacked->call,
                              tensor != unpacked->results.items[i].old);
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

static void restore_readers(Graph *graph, const UnpackedCall *unpacked) {
    for (uint32_t i = 0; i < unpacked->results.count; i++) {
        UnpackedResult result = unpacked->results.items[i];
        NodeId tensor = current_tensor(graph, unpacked, result.old);
        if (tensor != result.original)
            flag_users_changed(graph, result.stand_in);
        if (graph_has(graph, result.stand_in, NODE_LIVE))
            replace_quietly(graph, result.stand_in, tensor);
    }
}

static void repack_call(Graph *graph, const UnpackedCall *unpacked) {
    if (unpacked->unwrapped)
        restore_readers(graph, unpacked);
    Node *old = graph_node(graph, unpacked->old);
    for (uint32_t i = 0; i < graph_input_count(graph, unpacked->old); i++)
        graph->uses.items[old->inputs + i].value = current_input(graph, unpacked, i);
    for (NodeId node = unpacked->first; node <= unpacked->call; node++)
        old->flags |= graph_node(graph, node)->flags & NODE_CHANGED;
    revive(graph, unpacked->old, unpacked->call);
    for (uint32_t i = 0; i < unpacked->results.count; i++) {
        UnpackedResult result = unpacked->results.items[i];
        if (graph_has(graph, result.stand_in, NODE_LIVE)) {
            revive(graph, result.old, result.stand_in);
            replace_quietly(graph, result.stand_in, result.old);
        }
    }
    erase_unused(graph, unpacked->call, unpacked->last);
}

static void settle_call(Graph *graph, const UnpackedCall *unpacked) {
    if (unpacked->goes_back)
        repack_call(graph, unpacked);
    for (uint32_t i = 0; i < unpacked->results.count; i++)
        flag_users_changed(graph, unpacked->results.items[i].stand_in);
    erase_unused(graph, unpacked->call + 1, unpacked->last_list);
    erase_unused(graph, unpacked->first, unpacked->call - 1);
}

static bool gives_readers_back(const UnpackedCall *unpacked) {
    return unpacked->unwrapped && unpacked->goes_back;
}

void repack_calls(Analysis *analysis, const UnpackedCalls *all) {
    // Last to first, since a call may read the result of one that was unpacked before it.
    for (uint32_t i = all->count; i-- > 0;) {
        all->items[i]->goes_back = can_repack(analysis, all->items[i]);
        if (!gives_readers_back(all->items[i]))
            settle_call(analysis->graph, all->items[i]);
    }
    // First to last, so that each reader moves once however many calls write its tensor.
    for (uint32_t i = 0; i < all->count; i++)
        if (gives_readers_back(all->items[i]))
            settle_call(analysis->graph, all->items[i]);
}
