// Autograd keeps one history and one version for a tensor and its views, so both are noted for
// such kin. Unlike in rewrite/memory/memory.h, each parameter, buffer and attribute is kin only to
// its views: otherwise one update of a running mean would spoil all that had saved a weight.
#include "rewrite/safety/history.h"

#include "rewrite/safety/observers.h"

typedef struct Kin {
    NodeId parent; // itself, for the node that stands for them all
    NodeId last_write;
    bool is_spoilt;
} Kin;

typedef struct Tracer {
    Plan *plan;
    Kin *kins; // by node; node 0 is among the inputs that may be one tensor
} Tracer;

static NodeId head_of(Kin *kins, NodeId node) {
    while (kins[node].parent != node)
        node = kins[node].parent = kins[kins[node].parent].parent;
    return node;
}

static Kin *kin_of(const Tracer *tracer, NodeId node) {
    return &tracer->kins[head_of(tracer->kins, node)];
}

static Kin *kin_of_input(const Tracer *tracer, NodeId node, uint32_t index) {
    return kin_of(tracer, graph_input(tracer->plan->graph, node, index));
}

// An unknown call is taken to write and to view nothing.
static Facts declared_facts(Analysis *analysis, NodeId node) {
    Facts facts = *analysis_facts(analysis, node);
    if (facts.tags & TAG_OPAQUE)
        facts.writes = facts.aliases = (Inputs){0};
    return facts;
}

static void join_kin(const Tracer *tracer, NodeId node) {
    Analysis *analysis = tracer->plan->analysis;
    const Graph *graph = analysis->graph;
    Kin *own = &tracer->kins[node];
    own->parent = node;
    if (analysis_call_info(analysis, node)->kind == CALL_INPUT &&
        !graph_has(graph, node, NODE_STATIC | NODE_DISJOINT))
        own->parent = 0;
    if (analysis_is_result(analysis, node) &&
        !has_fresh_results(analysis, graph_input(graph, node, 0)))
        own->parent = graph_input(graph, node, 0);
    Inputs aliases = declared_facts(analysis, node).aliases;
    for (uint32_t i = 0; i < aliases.count; i++)
        kin_of(tracer, node)->parent = kin_of_input(tracer, node, aliases.items[i])->parent;
}

static void note_writes(const Tracer *tracer, NodeId node) {
    Inputs writes = declared_facts(tracer->plan->analysis, node).writes;
    for (uint32_t i = 0; i < writes.count; i++)
        kin_of_input(tracer, node, writes.items[i])->last_write = node;
}

static bool reads_or_saves_spoilt(const Tracer *tracer, NodeId node) {
    Plan *plan = tracer->plan;
    NodeId op = plan_op_of(plan, node);
    Inputs saves = analysis_facts(plan->analysis, node)->saves;
    for (uint32_t i = 0; i < graph_input_count(plan->graph, node); i++) {
        const Kin *input = kin_of_input(tracer, node, i);
        if (input->is_spoilt ||
            (graph_before(plan->graph, node, input->last_write) && inputs_have(saves, i)))
            return true;
    }
    return analysis_facts(plan->analysis, op)->saves_result &&
           graph_before(plan->graph, op, kin_of(tracer, node)->last_write);
}

static void note_spoilt(const Tracer *tracer, NodeId node) {
    if (!reads_or_saves_spoilt(tracer, node) || !is_tracked(tracer->plan, node))
        return;
    kin_of(tracer, node)->is_spoilt = true;
    Inputs writes = declared_facts(tracer->plan->analysis, node).writes;
    for (uint32_t i = 0; i < writes.count; i++)
        kin_of_input(tracer, node, writes.items[i])->is_spoilt = true;
}

static void trace_histories(Plan *plan) {
    const Graph *graph = plan->graph;
    Tracer tracer = {plan, POOL_ARRAY(plan->analysis->scratch, Kin, graph->nodes.count)};
    FOR_EACH_NODE (graph, node)
        join_kin(&tracer, node);
    FOR_EACH_NODE (graph, node)
        note_writes(&tracer, node);
    FOR_EACH_NODE (graph, node)
        note_spoilt(&tracer, node);
    VEC_EXTEND(plan->analysis->pool, plan->spoilt, graph->nodes.count);
    FOR_EACH_NODE (graph, node)
        plan->spoilt.items[node] = kin_of(&tracer, node)->is_spoilt;
}

bool history_is_spoilt(Plan *plan, NodeId node) {
    if (!plan->spoilt.count)
        trace_histories(plan);
    return plan->spoilt.items[node];
}

void history_follow_commit(Plan *plan) {
    const Graph *graph = plan->graph;
    if (!plan->spoilt.count)
        return;
    VEC_COVER(plan->analysis->pool, plan->spoilt, graph->nodes.count);
    bool *spoilt = plan->spoilt.items;
    // A root may have been spoilt by a later write, which now goes to its replacement.
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        spoilt[pair->new] |= spoilt[pair->old];
        spoilt[pair->origins[ALIAS_STORAGE].new.node] |= spoilt[pair->old];
    }
    for (uint32_t i = 0; i < plan->made.count; i++)
        for (uint32_t j = 0; j < graph_input_count(graph, plan->made.items[i]); j++)
            spoilt[plan->made.items[i]] |= spoilt[graph_input(graph, plan->made.items[i], j)];
}
