// Properties that a value has if all its inputs have them. Each is worked out when it is first
// asked for, and remembered for the node and for the ancestors that had to be looked at.
#include "eval/analysis.h"
#include "graph/text/layout.h"

enum { NOT_ASKED, HOLDS, FAILS };

static uint8_t own_constness(const Analysis *analysis, NodeId node) {
    const Graph *graph = analysis->graph;
    const CallInfo *info = analysis_call_info(analysis, node);
    if (graph_has(graph, node, NODE_CONSTANT))
        return HOLDS;
    // Text has no flags. Once parameters have become inputs, what is left in it as an attribute is
    // a constant, unless something may write it. The record of a run has all the host's flags.
    bool lacks_flags = graph->source && !layout_of(graph)->record.count;
    if (info->kind == CALL_ATTRIBUTE && analysis->stage != STAGE_PRE_GRAD && lacks_flags &&
        !analysis->seen_writes && !graph_has(graph, node, NODE_PARAMETER))
        return HOLDS;
    bool varies = !call_is_computed(info) || facts_act(&info->facts) ||
                  (info->facts.tags & TAG_UNINITIALIZED);
    return varies ? FAILS : NOT_ASKED;
}

// A compiler follows a uniform value through elementwise ops and views. A composite op may turn
// into those.
static uint8_t own_uniformity(const Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    if (call_may_be_uniform(info) || info->value_class == CLASS_SCALAR)
        return HOLDS;
    if (info->kind == CALL_RESULT || info->facts.aliases.count ||
        (info->facts.tags & (TAG_POINTWISE | TAG_ELIDABLE | TAG_COMPOSITE)))
        return NOT_ASKED;
    return FAILS;
}

// Decides a node, or pushes an input that must be decided first.
static void decide(Analysis *analysis, Inherited property, NodeId node) {
    uint8_t *known = analysis->inherited[property].items;
    known[node] = property == INHERITED_CONSTANT ? own_constness(analysis, node)
                                                 : own_uniformity(analysis, node);
    NodeId undecided = 0;
    for (uint32_t i = 0; !known[node] && i < graph_input_count(analysis->graph, node); i++) {
        NodeId input = graph_input(analysis->graph, node, i);
        known[node] = known[input] == FAILS ? FAILS : NOT_ASKED;
        undecided = known[input] ? undecided : input;
    }
    if (!known[node] && undecided)
        VEC_PUSH(analysis->pool, analysis->stack, undecided);
    else if (!known[node])
        known[node] = HOLDS;
}

bool analysis_inherits(Analysis *analysis, Inherited property, NodeId node) {
    VEC_EXTEND(analysis->pool, analysis->inherited[property], analysis->graph->nodes.count);
    const uint8_t *known = analysis->inherited[property].items;
    uint32_t base = analysis->stack.count;
    VEC_PUSH(analysis->pool, analysis->stack, node);
    while (analysis->stack.count > base) {
        if (known[VEC_LAST(analysis->stack)])
            analysis->stack.count--;
        else
            decide(analysis, property, VEC_LAST(analysis->stack));
    }
    return known[node] == HOLDS;
}

static uint8_t remembered(const Analysis *analysis, Inherited property, NodeId node) {
    if (node >= analysis->inherited[property].count)
        return NOT_ASKED;
    return analysis->inherited[property].items[node];
}

// An answer rests only on answers that are remembered too, so the walk ends where none is.
static void forget_below(Analysis *analysis, Inherited property, NodeId top) {
    uint32_t base = analysis->stack.count;
    VEC_PUSH(analysis->pool, analysis->stack, top);
    while (analysis->stack.count > base) {
        NodeId node = analysis->stack.items[--analysis->stack.count];
        FOR_EACH_USE (analysis->graph, node, use) {
            NodeId user = graph_user(analysis->graph, use);
            if (!remembered(analysis, property, user))
                continue;
            analysis->inherited[property].items[user] = NOT_ASKED;
            VEC_PUSH(analysis->pool, analysis->stack, user);
        }
    }
}

void analysis_pass_on_inherited(Analysis *analysis, NodeId old, NodeId replacement) {
    for (Inherited property = 0; property < INHERITED_COUNT; property++) {
        uint8_t was = remembered(analysis, property, old);
        if (was && (was == HOLDS) != analysis_inherits(analysis, property, replacement))
            forget_below(analysis, property, replacement);
    }
}
