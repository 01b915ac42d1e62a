// Finding the last write that a tensor has seen.
//
// A mask is made within the graph and has few aliases, which a walk finds. Storage that came from
// outside, or that an unknown call has been given, is exposed: any write at all may reach it.
#include "elements/account.h"

enum { MAX_SCANNED = 1024 };

static void note_use(AliasWalk *walk, History *history, UseId use, NodeId moment) {
    Analysis *analysis = walk->analysis;
    const Graph *graph = analysis->graph;
    NodeId user = graph_user(graph, use);
    const Facts *facts = analysis_facts(analysis, user);
    bool writes = inputs_have(facts->writes, graph_use_index(graph, use));
    // A graph records a tensor's last shape, so a change of shape counts even after the moment,
    // through whatever may be that very tensor.
    if (writes &&
        ((facts->tags & TAG_RESHAPES) || call_has_out_argument(analysis_call_info(analysis, user))))
        history->is_reshaped = true;
    if (graph_before(graph, moment, user)) {
        if (!(facts->tags & TAG_OPAQUE) && alias_source(analysis, user, ALIAS_IDENTITY, BY_TYPES))
            alias_walk_follow(walk, use);
        return;
    }
    alias_walk_follow(walk, use);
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

static bool reads_another_alias(const AliasWalk *walk, NodeId update) {
    const Graph *graph = walk->analysis->graph;
    NodeId target = analysis_updated_input(walk->analysis, update);
    for (uint32_t i = 0; i < graph_input_count(graph, update); i++)
        if (graph_input(graph, update, i) != target &&
            alias_walk_has(walk, graph_input(graph, update, i)))
            return true;
    return false;
}

History history_of(Analysis *analysis, NodeId node, NodeId moment) {
    const Graph *graph = analysis->graph;
    History history = {0};
    if (!analysis->seen_writes)
        return history;
    PoolMark mark = pool_mark(analysis->scratch);
    AliasWalk walk = {.analysis = analysis, .kind = ALIAS_STORAGE, .goes_up = true};
    alias_walk_add(&walk, node);
    for (NodeId alias = alias_walk_next(&walk); alias; alias = alias_walk_next(&walk)) {
        history.is_exposed |= form_is_source(graph_call(graph, alias)->form) ||
                              (analysis_facts(analysis, alias)->tags & TAG_OPAQUE);
        FOR_EACH_USE (graph, alias, use) {
            if (walk.ran_out)
                break;
            note_use(&walk, &history, use, moment);
        }
    }
    history.is_reshaped |= walk.ran_out;

    NodeId made = analysis_is_result(analysis, node) ? graph_input(graph, node, 0) : node;
    if (history.is_exposed)
        history.write = any_write(analysis, made, moment);
    if (!graph_before(graph, made, history.write))
        history.write = 0;
    if (history.write && analysis_call_info(analysis, history.write)->is_update)
        history.overlaps = reads_another_alias(&walk, history.write);
    pool_release(analysis->scratch, mark);
    return history;
}
