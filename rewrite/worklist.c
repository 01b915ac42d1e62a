#include "rewrite/worklist.h"

#include "rewrite/plan/wide.h"

// A change is followed past a node with more users only if its label changed.
enum { FEW_USERS = 8 };

enum {
    VISIT_QUEUED = 1,
    VISIT_WAITING = 2,
    VISIT_STALE = 4, // it or an input has changed since it was labelled
    VISIT_PUT_OFF = 8,
};

void worklist_init(Worklist *list, Labels *labels, IdVec anchors, uint32_t depth) {
    Analysis *analysis = labels->analysis;
    *list = (Worklist){.pool = analysis->pool,
                       .graph = analysis->graph,
                       .analysis = analysis,
                       .labels = labels,
                       .depth = depth,
                       .anchors = anchors};
    VEC_RESERVE(list->pool, list->visits, graph_room(list->graph));
    VEC_COVER(list->pool, list->visits, list->graph->nodes.count);
    for (uint32_t i = 0; i < anchors.count; i++)
        list->visits.items[anchors.items[i]] = VISIT_QUEUED;
}

void worklist_add(Worklist *list, NodeId node) {
    if (!labels_anchor(list->labels, node) ||
        (list->visits.items[node] & (VISIT_QUEUED | VISIT_PUT_OFF)))
        return;
    list->visits.items[node] |= VISIT_QUEUED;
    heap_push(list->pool, &list->revisits, list->graph, node);
}

void worklist_put_off(Worklist *list, NodeId node) {
    list->visits.items[node] |= VISIT_PUT_OFF;
    VEC_PUSH(list->pool, list->put_off, node);
}

bool worklist_is_put_off(const Worklist *list, NodeId node) {
    return list->visits.items[node] & VISIT_PUT_OFF;
}

void worklist_keep_waiting(Worklist *list, NodeId node) {
    if (!(list->visits.items[node] & VISIT_WAITING))
        VEC_PUSH(list->pool, list->waiting, node);
    list->visits.items[node] |= VISIT_WAITING;
}

// Queues the nodes of a list that are still live, and empties it. They lose the list's flag.
static void enqueue_again(Worklist *list, IdVec *nodes, uint8_t flag) {
    for (uint32_t i = 0; i < nodes->count; i++) {
        list->visits.items[nodes->items[i]] &= (uint8_t)~flag;
        if (graph_has(list->graph, nodes->items[i], NODE_LIVE))
            worklist_add(list, nodes->items[i]);
    }
    nodes->count = 0;
}

static bool revisit_is_next(const Worklist *list) {
    if (!list->revisits.nodes.count)
        return false;
    if (!list->anchors.count)
        return true;
    return graph_before(list->graph, VEC_LAST(list->anchors), list->revisits.nodes.items[0]);
}

// On a large graph, the first visits would mostly wait for memory. This fetches an anchor that is
// due soon, with its neighbours, and the uses of a nearer one. GCC would drop a call that only
// prefetches.
__attribute__((always_inline)) static inline void prefetch_anchors(const Worklist *list) {
    enum { FAR = 6, NEAR = 3, BEFORE = 4, AFTER = 2 };
    const Graph *graph = list->graph;
    const NodeId *next = &VEC_LAST(list->anchors);
    NodeId far = list->anchors.count > FAR ? next[-FAR] : 0;
    if (far < BEFORE || far + AFTER >= graph->nodes.count)
        return;
    for (NodeId node = far - BEFORE; node <= far + AFTER; node++)
        __builtin_prefetch(graph_node(graph, node));
    __builtin_prefetch(list->analysis->nodes.items + far - BEFORE);
    __builtin_prefetch(list->analysis->nodes.items + far + AFTER);
    __builtin_prefetch(list->labels->by_node.items + far);

    UseId inputs = graph_node(graph, next[-NEAR])->inputs;
    if (inputs < 2 * BEFORE || inputs + BEFORE > graph->uses.count)
        return;
    for (UseId use = inputs - 2 * BEFORE; use <= inputs + BEFORE; use += BEFORE)
        __builtin_prefetch(graph->uses.items + use);
}

static NodeId pop_first_visit(Worklist *list) {
    prefetch_anchors(list);
    return list->anchors.items[--list->anchors.count];
}

// The latest node that is still to be visited, or 0.
static NodeId dequeue(Worklist *list) {
    const Graph *graph = list->graph;
    while (list->anchors.count || list->revisits.nodes.count) {
        NodeId node =
            revisit_is_next(list) ? heap_pop(&list->revisits, graph) : pop_first_visit(list);
        list->visits.items[node] &= (uint8_t)~VISIT_QUEUED;
        if (graph_has(graph, node, NODE_LIVE))
            return node;
    }
    return 0;
}

void worklist_start_round(Worklist *list) {
    enqueue_again(list, &list->waiting, VISIT_WAITING);
}

NodeId worklist_next(Worklist *list) {
    NodeId node = dequeue(list);
    if (node)
        return node;
    enqueue_again(list, &list->put_off, VISIT_PUT_OFF);
    return dequeue(list);
}

static void add_change(Worklist *list, NodeId node, uint32_t depth, bool is_stale) {
    if (!graph_has(list->graph, node, NODE_LIVE) ||
        !call_is_matchable(analysis_call_info(list->analysis, node)))
        return;
    VEC_PUSH(list->pool, list->changes, (Change){node, depth});
    if (is_stale)
        list->visits.items[node] |= VISIT_STALE;
}

// True if the node's state changed.
static bool label_if_stale(Worklist *list, NodeId node) {
    if (!(list->visits.items[node] & VISIT_STALE))
        return false;
    list->visits.items[node] &= (uint8_t)~VISIT_STALE;
    return labels_update(list->labels, node);
}

static bool has_few_users(const Graph *graph, NodeId node) {
    UseId use = graph_node(graph, node)->users;
    for (int count = 0; use && count < FEW_USERS; count++)
        use = graph->uses.items[use].next;
    return !use;
}

// Trying a `cat` of n values again for a change to each would take quadratic time.
static bool awaits_later_round(const Worklist *list, NodeId node) {
    return (list->visits.items[node] & VISIT_WAITING) && has_many_inputs(list->graph, node);
}

// A changed label always goes on to the users. Otherwise only a node that can be inside a match
// leads further, and only for a bounded number of steps: the later round makes up for the rest.
// That is to find nodes that did not fire, so it is not done while there are none.
static void propagate_changes(Worklist *list) {
    const Graph *graph = list->graph;
    uint32_t allowance = list->waiting.count ? list->changes.count * FEW_USERS * FEW_USERS : 0;
    for (uint32_t i = 0; i < list->changes.count; i++) {
        Change change = list->changes.items[i];
        bool changed = label_if_stale(list, change.node);
        if (!awaits_later_round(list, change.node))
            worklist_add(list, change.node);
        bool goes_on = change.depth && i < allowance &&
                       labels_state(list->labels, change.node)->id &&
                       has_few_users(graph, change.node);
        if (changed || goes_on)
            FOR_EACH_USE (graph, change.node, use)
                add_change(list, graph_user(graph, use), change.depth - (change.depth > 0),
                           changed);
    }
    list->changes.count = 0;
}

void worklist_revisit_around(Worklist *list, const Plan *plan) {
    uint32_t depth = list->depth - 1;
    VEC_COVER(list->pool, list->visits, list->graph->nodes.count);
    for (uint32_t i = 0; i < plan->made.count; i++) {
        labels_update(list->labels, plan->made.items[i]);
        worklist_add(list, plan->made.items[i]);
    }
    for (uint32_t i = 0; i < plan->rewires.count; i++) {
        UseId use = plan->rewires.items[i].use;
        add_change(list, graph_user(list->graph, use), depth, !labels_keep(list->labels, use));
    }
    for (uint32_t i = 0; i < plan->retypes.count; i++)
        add_change(list, plan->retypes.items[i].node, depth, true);
    for (uint32_t i = 0; i < plan->loosened.count; i++)
        if (graph_has(list->graph, plan->loosened.items[i], NODE_LIVE) &&
            labels_state(list->labels, plan->loosened.items[i])->id)
            add_change(list, plan->loosened.items[i], depth, true);
    propagate_changes(list);
}
