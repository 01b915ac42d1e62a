// Sorting nodes into those that look alike, as the same node of each layer does.
//
// This is colour refinement. A node starts with a colour for its call and its users' calls, and
// each round mixes in the colours of its inputs. So two nodes end alike if the ops beneath them
// are, to the depth of the rounds. Types are not looked at, since a host is slow to give them.
#include "check/explain/explainer.h"

enum { ROUNDS = 8 };

static uint64_t colour_of_call(const Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    // Each layer has weights of its own.
    if (info->kind == CALL_INPUT || info->kind == CALL_ATTRIBUTE)
        return hash_mix(1, info->kind);
    return hash_mix(2, info->id);
}

static uint64_t first_colour(const Explainer *explainer, NodeId node) {
    const Analysis *analysis = explainer->plan->analysis;
    uint64_t users = 0; // a sum, since their order does not matter
    FOR_EACH_USE (analysis->graph, node, use)
        users += colour_of_call(analysis, graph_user(analysis->graph, use));
    uint64_t colour = hash_mix(colour_of_call(analysis, node), users);
    return hash_mix(colour, (uintptr_t)maker_of(explainer, node));
}

// Last to first, so that the inputs still have the colours of the round before.
static void refine(const Graph *graph, const IdVec *nodes, uint64_t *colours) {
    for (uint32_t i = nodes->count; i-- > 0;) {
        NodeId node = nodes->items[i];
        for (uint32_t j = 0; j < graph_input_count(graph, node); j++)
            colours[node] = hash_mix(colours[node], colours[graph_input(graph, node, j)]);
    }
}

void find_likenesses(Explainer *explainer) {
    Analysis *analysis = explainer->plan->analysis;
    const Graph *graph = analysis->graph;
    PoolMark mark = pool_mark(analysis->scratch);
    uint64_t *colours = POOL_ARRAY(analysis->scratch, uint64_t, graph->nodes.count);
    IdVec nodes = {0};
    FOR_EACH_NODE (graph, node) {
        colours[node] = first_colour(explainer, node);
        VEC_PUSH(analysis->scratch, nodes, node);
    }
    for (int round = 0; round < ROUNDS; round++)
        refine(graph, &nodes, colours);

    VEC_EXTEND(analysis->pool, explainer->likenesses, graph->nodes.count);
    uint32_t *likenesses = explainer->likenesses.items;
    Table seen = {0};
    for (uint32_t i = 0; i < nodes.count; i++) {
        NodeId node = nodes.items[i];
        const uint32_t *known = table_get(&seen, colours[node]);
        likenesses[node] = known ? *known : seen.count;
        if (!known)
            table_add(analysis->scratch, &seen, colours[node], &likenesses[node]);
    }
    explainer->likeness_count = seen.count;
    pool_release(analysis->scratch, mark);
}
