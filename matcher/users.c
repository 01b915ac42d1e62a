// The users of a busy value, indexed by the item that they may match. A list is made when it is
// first wanted. New users join its far end, and stale ones leave when a search comes upon them.
// The nodes that pick an op's results are indexed too, by the result.
#include "matcher/labels.h"

typedef struct UserList {
    UserLink *first;
    UserLink *end;
} UserList;

static void append(Labels *labels, UserList *list, NodeId user) {
    // The list ends in an empty link, which is never dropped, so that appending needs no search.
    list->end->user = user;
    list->end = list->end->next = POOL_NEW(labels->analysis->pool, UserLink);
}

UserLink **labels_users(Labels *labels, NodeId value, uint32_t item) {
    const Graph *graph = labels->analysis->graph;
    Pool *pool = labels->analysis->pool;
    UserList *list = table_get(&labels->user_lists, pair_key(value, item));
    if (list)
        return &list->first;
    list = POOL_NEW(pool, UserList);
    list->first = list->end = POOL_NEW(pool, UserLink);
    FOR_EACH_USE (graph, value, use)
        if (labels_have(labels, graph_user(graph, use), item))
            append(labels, list, graph_user(graph, use));
    table_add(pool, &labels->user_lists, pair_key(value, item), list);
    return &list->first;
}

static bool reads(const Graph *graph, NodeId user, NodeId value) {
    for (uint32_t i = 0; i < graph_input_count(graph, user); i++)
        if (graph_input(graph, user, i) == value)
            return true;
    return false;
}

UserLink *labels_next_user(const Labels *labels, UserLink **place, NodeId value, uint32_t item) {
    const Graph *graph = labels->analysis->graph;
    for (; (*place)->user; *place = (*place)->next) {
        NodeId user = (*place)->user;
        if (graph_has(graph, user, NODE_LIVE) && labels_have(labels, user, item) &&
            reads(graph, user, value))
            return *place;
    }
    return NULL;
}

// The key whose entry tells that an op's picks have been indexed.
static uint64_t op_key(NodeId op) {
    return pair_key(op, UINT32_MAX);
}

// Two results may have one key, since the caller sifts the list anyway.
static uint64_t pick_key(Analysis *analysis, NodeId result) {
    uint32_t index = (uint32_t)analysis_result_index(analysis, result) & INT32_MAX;
    return pair_key(graph_input(analysis->graph, result, 0), index);
}

static void note_if_pick(Labels *labels, NodeId node) {
    Analysis *analysis = labels->analysis;
    if (!analysis_is_result(analysis, node))
        return;
    uint64_t key = pick_key(analysis, node);
    IdVec *picks = table_get(&labels->picks, key);
    if (!picks) {
        picks = POOL_NEW(analysis->pool, IdVec);
        table_add(analysis->pool, &labels->picks, key, picks);
    }
    VEC_PUSH(analysis->pool, *picks, node);
}

IdVec labels_picks(Labels *labels, NodeId result) {
    Analysis *analysis = labels->analysis;
    NodeId op = graph_input(analysis->graph, result, 0);
    if (!table_get(&labels->picks, op_key(op))) {
        FOR_EACH_USE (analysis->graph, op, use)
            note_if_pick(labels, graph_user(analysis->graph, use));
        table_add(analysis->pool, &labels->picks, op_key(op), labels);
    }
    const IdVec *picks = table_get(&labels->picks, pick_key(analysis, result));
    return picks ? *picks : (IdVec){0};
}

void labels_note_use(Labels *labels, UseId use) {
    const Use *edge = &labels->analysis->graph->uses.items[use];
    if (table_get(&labels->picks, op_key(edge->value)))
        note_if_pick(labels, edge->user);
    const State *state = labels_state(labels, edge->user);
    for (uint32_t i = 0; i < state->item_count; i++) {
        UserList *list = table_get(&labels->user_lists, pair_key(edge->value, state->items[i]));
        if (list)
            append(labels, list, edge->user);
    }
}

void labels_note_user(Labels *labels, NodeId user) {
    const Graph *graph = labels->analysis->graph;
    for (uint32_t i = 0; i < graph_input_count(graph, user); i++)
        labels_note_use(labels, graph_node(graph, user)->inputs + i);
}
