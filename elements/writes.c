// Finding the last write that a tensor has seen.
//
// The nodes that may share its storage are found by following views, up and down. A mask is made
// within the graph and has few of them. Storage that came from outside, or that an unknown call has
// been given, is exposed: any write at all may reach it.
#include "elements/account.h"

enum { MAX_SHARERS = 256, MAX_SCANNED = 1024 };

typedef struct Sharers {
    Analysis *analysis;
    NodeId moment;
    NodeId nodes[MAX_SHARERS];
    uint32_t count;
    History history;
} Sharers;

static bool is_sharer(const Sharers *sharers, NodeId node) {
    for (uint32_t i = 0; i < sharers->count; i++)
        if (sharers->nodes[i] == node)
            return true;
    return false;
}

static void add_sharer(Sharers *sharers, NodeId node) {
    if (is_sharer(sharers, node))
        return;
    if (sharers->count < MAX_SHARERS) {
        sharers->nodes[sharers->count++] = node;
        return;
    }
    sharers->history.is_reshaped = true; // for all that is known
}

static void follow_inputs(Sharers *sharers, NodeId node) {
    Analysis *analysis = sharers->analysis;
    CallKind kind = analysis_call_info(analysis, node)->kind;
    Inputs aliases = analysis_facts(analysis, node)->aliases;
    sharers->history.is_exposed |= kind == CALL_INPUT || kind == CALL_ATTRIBUTE;
    if (kind == CALL_RESULT)
        add_sharer(sharers, graph_input(analysis->graph, node, 0));
    for (uint32_t i = 0; i < aliases.count; i++)
        add_sharer(sharers, graph_input(analysis->graph, node, aliases.items[i]));
}

static bool has_happened(const Sharers *sharers, NodeId node) {
    return !graph_before(sharers->analysis->graph, sharers->moment, node);
}

static void follow_use(Sharers *sharers, UseId use) {
    Analysis *analysis = sharers->analysis;
    const Graph *graph = analysis->graph;
    History *history = &sharers->history;
    NodeId user = graph_user(graph, use);
    uint32_t input = use - graph_node(graph, user)->inputs;
    const CallInfo *info = analysis_call_info(analysis, user);
    const Facts *facts = analysis_facts(analysis, user);
    bool writes = inputs_have(facts->writes, input);
    // A graph records a tensor's last shape, so a change of shape counts even after the moment.
    if (writes && ((facts->tags & TAG_RESHAPES) || call_has_out_argument(info)))
        history->is_reshaped = true;
    if (!has_happened(sharers, user)) {
        if (info->aliases_one_input && info->aliased_input == input &&
            (facts->tags & TAG_RETURNS_ARGUMENT))
            add_sharer(sharers, user);
        return;
    }
    if (analysis_is_result(analysis, user) || inputs_have(facts->aliases, input))
        add_sharer(sharers, user);
    if (writes && graph_before(graph, history->write, user))
        history->write = user;
}

// The last node after `made` that writes anything. If that takes too long to find, the moment.
static NodeId any_write(Analysis *analysis, NodeId made, NodeId moment) {
    NodeId node = moment;
    for (int count = 0; graph_before(analysis->graph, made, node); count++) {
        if (count == MAX_SCANNED)
            return moment;
        if (facts_write(&analysis_call_info(analysis, node)->facts))
            return node;
        node = graph_node(analysis->graph, node)->previous;
    }
    return 0;
}

static bool reads_another_sharer(const Sharers *sharers, NodeId write) {
    const Graph *graph = sharers->analysis->graph;
    NodeId target = analysis_aliased_input(sharers->analysis, write);
    for (uint32_t i = 0; i < graph_input_count(graph, write); i++)
        if (graph_input(graph, write, i) != target &&
            is_sharer(sharers, graph_input(graph, write, i)))
            return true;
    return false;
}

History history_of(Analysis *analysis, NodeId node, NodeId moment) {
    const Graph *graph = analysis->graph;
    if (!analysis->seen_writes)
        return (History){0};
    Sharers sharers = {.analysis = analysis, .moment = moment, .nodes = {node}, .count = 1};
    for (uint32_t i = 0; i < sharers.count; i++) {
        NodeId sharer = sharers.nodes[i];
        if (analysis_facts(analysis, sharer)->tags & TAG_OPAQUE)
            sharers.history.is_exposed = true;
        follow_inputs(&sharers, sharer);
        FOR_EACH_USE (graph, sharer, use)
            follow_use(&sharers, use);
    }

    History history = sharers.history;
    NodeId made = analysis_is_result(analysis, node) ? graph_input(graph, node, 0) : node;
    if (history.is_exposed)
        history.write = any_write(analysis, made, moment);
    if (!graph_before(graph, made, history.write))
        history.write = 0;
    if (history.write && analysis_call_info(analysis, history.write)->is_update)
        history.overlaps = reads_another_sharer(&sharers, history.write);
    return history;
}
