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

// The entry of an op whose picks have been indexed.
typedef struct PickedOp {
    bool has_other_users;
} PickedOp;

static uint64_t op_key(NodeId op) {
    return pair_key(op, UINT32_MAX);
}

// Two results may have one key, since the caller sifts the list anyway.
static uint64_t pick_key(NodeId op, int64_t index) {
    return pair_key(op, (uint32_t)index & INT32_MAX);
}

void labels_note_pick(Labels *labels, UseId use) {
    Analysis *analysis = labels->analysis;
    Use edge = analysis->graph->uses.items[use];
    PickedOp *picked = table_get(&labels->picks, op_key(edge.value));
    if (!picked)
        return;
    const CallInfo *info = analysis_call_info(analysis, edge.user);
    picked->has_other_users |= info->kind != CALL_RESULT || info->index < 0;
    if (info->kind != CALL_RESULT)
        return;
    uint64_t key = pick_key(edge.value, analysis_result_index(analysis, edge.user));
    IdVec *picks = table_get(&labels->picks, key);
    if (!picks) {
        picks = POOL_NEW(analysis->pool, IdVec);
        table_add(analysis->pool, &labels->picks, key, picks);
    }
    VEC_PUSH(analysis->pool, *picks, edge.user);
}

static const PickedOp *index_picks(Labels *labels, NodeId op) {
    Pool *pool = labels->analysis->pool;
    PickedOp *picked = table_get(&labels->picks, op_key(op));
    if (picked)
        return picked;
    picked = POOL_NEW(pool, PickedOp);
    table_add(pool, &labels->picks, op_key(op), picked);
    FOR_EACH_USE (labels->analysis->graph, op, use)
        labels_note_pick(labels, use);
    return picked;
}

IdVec labels_picks(Labels *labels, NodeId op, int64_t index) {
    index_picks(labels, op);
    const IdVec *picks = table_get(&labels->picks, pick_key(op, index));
    return picks ? *picks : (IdVec){0};
}

bool labels_only_picked(Labels *labels, NodeId op) {
    return !index_picks(labels, op)->has_other_users;
}

void labels_note_use(Labels *labels, UseId use) {
    labels_note_pick(labels, use);
    const Use *edge = &labels->analysis->graph->uses.items[use];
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
