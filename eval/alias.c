#include "eval/alias.h"

static bool has_type_of_input(Analysis *analysis, NodeId op, uint32_t index) {
    const Type *own = analysis_type(analysis, op);
    const Type *source = analysis_type(analysis, graph_input(analysis->graph, op, index));
    if (own->kind != TYPE_TENSOR || source->kind != TYPE_TENSOR)
        return true;
    // In x.double().float(), both casts go.
    bool are_floats = own->dtype->class == DTYPE_FLOAT && source->dtype->class == DTYPE_FLOAT;
    if (!are_floats && own->dtype != source->dtype)
        return false;
    if (same_shape(own, source))
        return true;
    // `stack([x])` is traced as a copy and a view.
    Types *types = &analysis->graph->types;
    return value_identical(type_numel(types, own), type_numel(types, source));
}

Inputs alias_elided(Analysis *analysis, NodeId op, Inputs elided) {
    for (uint32_t i = 0; i < elided.count; i++) {
        NodeId other =
            elided.count == 2 ? graph_input(analysis->graph, op, elided.items[1 - i]) : 0;
        if (other && !analysis_may_be_uniform(analysis, other))
            continue;
        if (has_type_of_input(analysis, op, elided.items[i]))
            return (Inputs){&elided.items[i], 1};
    }
    return (Inputs){0};
}

bool alias_walk_has(const AliasWalk *walk, NodeId node) {
    if (!walk->aliases.count)
        return false;
    return walk->aliases.items[0] == node || table_get(&walk->found, node);
}

void alias_walk_add(AliasWalk *walk, NodeId node) {
    Pool *scratch = walk->analysis->scratch;
    if (alias_walk_has(walk, node))
        return;
    if (walk->aliases.count == MOST_ALIASES) {
        walk->ran_out = true;
        return;
    }
    if (walk->aliases.count)
        table_add(scratch, &walk->found, node, walk->analysis);
    VEC_PUSH(scratch, walk->aliases, node);
}

// After `p.copy_(q)`, compiled code may use q for p. Past pre-grad that has happened already.
static Inputs overwritten_by(const AliasWalk *walk, NodeId user) {
    const Facts *facts = &analysis_call_info(walk->analysis, user)->facts;
    if (walk->kind != ALIAS_COMPILED || walk->analysis->stage != STAGE_PRE_GRAD)
        return (Inputs){0};
    return facts->tags & TAG_UPDATES_INPUT ? facts->writes : (Inputs){0};
}

AliasLink alias_walk_link(const AliasWalk *walk, UseId use) {
    Analysis *analysis = walk->analysis;
    NodeId user = graph_user(analysis->graph, use);
    // A list holds each of its results, even if they are new.
    if (analysis_is_result(analysis, user))
        return LINK_ONLY_SOURCE;
    Inputs sources = alias_derive(analysis, user, walk->kind, walk->typing).sources;
    if (inputs_have(sources, graph_use_index(analysis->graph, use)))
        return sources.count == 1 ? LINK_ONLY_SOURCE : LINK_SOME_SOURCE;
    return overwritten_by(walk, user).count ? LINK_OVERWRITES : LINK_NONE;
}

void alias_walk_follow(AliasWalk *walk, UseId use) {
    const Graph *graph = walk->analysis->graph;
    NodeId user = graph_user(graph, use);
    AliasLink link = alias_walk_link(walk, use);
    if (link == LINK_ONLY_SOURCE || link == LINK_SOME_SOURCE)
        alias_walk_add(walk, user);
    if (link != LINK_OVERWRITES)
        return;
    Inputs overwritten = overwritten_by(walk, user);
    for (uint32_t i = 0; i < overwritten.count; i++)
        alias_walk_add(walk, graph_input(graph, user, overwritten.items[i]));
}

// A new result has no source. But it may be picked twice, or be passed on with its whole list.
static void add_other_holders(AliasWalk *walk, NodeId result) {
    Analysis *analysis = walk->analysis;
    const Graph *graph = analysis->graph;
    for (; analysis_is_result(analysis, result); result = graph_input(graph, result, 0)) {
        NodeId list = graph_input(graph, result, 0);
        FOR_EACH_USE (graph, list, use) {
            NodeId user = graph_user(graph, use);
            if (!analysis_is_result(analysis, user))
                alias_walk_add(walk, list);
            else if (user != result && analysis_same_node(analysis, user, result))
                alias_walk_add(walk, user);
        }
    }
}

NodeId alias_walk_next(AliasWalk *walk) {
    if (walk->ran_out || walk->visited == walk->aliases.count)
        return 0;
    NodeId node = walk->aliases.items[walk->visited++];
    if (!walk->goes_up)
        return node;
    Inputs sources = alias_derive(walk->analysis, node, walk->kind, walk->typing).sources;
    for (uint32_t i = 0; i < sources.count; i++)
        alias_walk_add(walk, graph_input(walk->analysis->graph, node, sources.items[i]));
    if (!sources.count)
        add_other_holders(walk, node);
    return node;
}

NodeId alias_view_again(Analysis *analysis, NodeId view, NodeId source, NodeId new_source) {
    const Graph *graph = analysis->graph;
    uint32_t count = graph_input_count(graph, view);
    NodeId *inputs = POOL_ARRAY(analysis->scratch, NodeId, count);
    for (uint32_t i = 0; i < count; i++) {
        NodeId input = graph_input(graph, view, i);
        inputs[i] = input == source ? new_source : input;
    }
    return analysis_make_from(analysis, graph_node(graph, view)->call, inputs);
}

NodeId alias_base_at(Analysis *analysis, NodeId base, Value offset) {
    Type fields = *analysis_type(analysis, base);
    fields.offset = offset;
    NodeId copy = alias_view_again(analysis, base, 0, 0);
    analysis->nodes.items[copy].type = type_intern(&analysis->graph->types, &fields)->id;
    return copy;
}
