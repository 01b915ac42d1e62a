// Autograd keeps one history and one version counter for a tensor and its views: a version class.
// Unlike in rewrite/memory/memory.h, each parameter, buffer and attribute has a class of its own.
// Otherwise one update of a running mean would count as overwriting every saved weight.
#include "rewrite/safety/history.h"

#include "rewrite/safety/observers.h"

typedef struct VersionClass {
    NodeId parent; // itself, for the node that stands for them all
    NodeId last_write;
    bool has_overwrite;
} VersionClass;

typedef struct Tracer {
    Plan *plan;
    VersionClass *classes; // by node; node 0 is among the inputs that may be one tensor
} Tracer;

static NodeId head_of(VersionClass *classes, NodeId node) {
    while (classes[node].parent != node)
        node = classes[node].parent = classes[classes[node].parent].parent;
    return node;
}

static VersionClass *class_of(const Tracer *tracer, NodeId node) {
    return &tracer->classes[head_of(tracer->classes, node)];
}

static VersionClass *class_of_input(const Tracer *tracer, NodeId node, uint32_t index) {
    return class_of(tracer, graph_input(tracer->plan->graph, node, index));
}

// An unknown call is taken to write and to view nothing.
static Facts declared_facts(Analysis *analysis, NodeId node) {
    Facts facts = *analysis_facts(analysis, node);
    if (facts.tags & TAG_OPAQUE)
        facts.writes = facts.aliases = (Inputs){0};
    return facts;
}

static void join_classes(const Tracer *tracer, NodeId node) {
    Analysis *analysis = tracer->plan->analysis;
    const Graph *graph = analysis->graph;
    VersionClass *own = &tracer->classes[node];
    own->parent = node;
    if (analysis_call_info(analysis, node)->kind == CALL_INPUT &&
        !graph_has(graph, node, NODE_STATIC | NODE_DISJOINT))
        own->parent = 0;
    if (analysis_is_result(analysis, node) &&
        !has_fresh_results(analysis, graph_input(graph, node, 0)))
        own->parent = graph_input(graph, node, 0);
    Inputs aliases = declared_facts(analysis, node).aliases;
    for (uint32_t i = 0; i < aliases.count; i++)
        class_of(tracer, node)->parent = class_of_input(tracer, node, aliases.items[i])->parent;
}

static void note_writes(const Tracer *tracer, NodeId node) {
    Inputs writes = declared_facts(tracer->plan->analysis, node).writes;
    for (uint32_t i = 0; i < writes.count; i++)
        class_of_input(tracer, node, writes.items[i])->last_write = node;
}

static bool meets_overwrite(const Tracer *tracer, NodeId node) {
    Plan *plan = tracer->plan;
    NodeId op = plan_op_of(plan, node);
    Inputs saves = analysis_facts(plan->analysis, node)->saves;
    for (uint32_t i = 0; i < graph_input_count(plan->graph, node); i++) {
        const VersionClass *input = class_of_input(tracer, node, i);
        if (input->has_overwrite ||
            (graph_before(plan->graph, node, input->last_write) && inputs_have(saves, i)))
            return true;
    }
    return analysis_facts(plan->analysis, op)->saves_result &&
           graph_before(plan->graph, op, class_of(tracer, node)->last_write);
}

static void note_overwrite(const Tracer *tracer, NodeId node) {
    if (!meets_overwrite(tracer, node) || !is_tracked(tracer->plan, node))
        return;
    class_of(tracer, node)->has_overwrite = true;
    Inputs writes = declared_facts(tracer->plan->analysis, node).writes;
    for (uint32_t i = 0; i < writes.count; i++)
        class_of_input(tracer, node, writes.items[i])->has_overwrite = true;
}

static void trace_histories(Plan *plan) {
    const Graph *graph = plan->graph;
    Tracer tracer = {plan, POOL_ARRAY(plan->analysis->scratch, VersionClass, graph->nodes.count)};
    FOR_EACH_NODE (graph, node)
        join_classes(&tracer, node);
    FOR_EACH_NODE (graph, node)
        note_writes(&tracer, node);
    FOR_EACH_NODE (graph, node)
        note_overwrite(&tracer, node);
    VEC_EXTEND(plan->analysis->pool, plan->overwritten, graph->nodes.count);
    FOR_EACH_NODE (graph, node)
        plan->overwritten.items[node] = class_of(&tracer, node)->has_overwrite;
}

bool history_has_overwrite(Plan *plan, NodeId node) {
    if (!plan->overwritten.count)
        trace_histories(plan);
    return plan->overwritten.items[node];
}

void history_follow_commit(Plan *plan) {
    const Graph *graph = plan->graph;
    if (!plan->overwritten.count)
        return;
    VEC_COVER(plan->analysis->pool, plan->overwritten, graph->nodes.count);
    bool *overwritten = plan->overwritten.items;
    // A later write may have overwritten a root, and now goes to its replacement.
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        overwritten[pair->new] |= overwritten[pair->old];
        overwritten[pair->origins[ALIAS_STORAGE].new.node] |= overwritten[pair->old];
    }
    for (uint32_t i = 0; i < plan->made.count; i++)
        for (uint32_t j = 0; j < graph_input_count(graph, plan->made.items[i]); j++)
            overwritten[plan->made.items[i]] |=
                overwritten[graph_input(graph, plan->made.items[i], j)];
}
