// Walks over the views of one tensor.
#include "rewrite/functionalize/views.h"

#define TAGS_OF_STORAGE                                                                            \
    (TAG_HIGHER_ORDER | TAG_READS_STORAGE | TAG_READS_OFFSET | TAG_COPIES_STORAGE | TAG_ELIDABLE)

NodeId viewed_by(Analysis *analysis, NodeId node) {
    if (facts_act(&analysis_call_info(analysis, node)->facts))
        return 0;
    return alias_source(analysis, node, ALIAS_STORAGE, FOR_ANY_TYPES);
}

NodeId base_of(Analysis *analysis, NodeId node) {
    while (viewed_by(analysis, node))
        node = viewed_by(analysis, node);
    return node;
}

bool list_views(Analysis *analysis, NodeId base, IdVec *views) {
    const Graph *graph = analysis->graph;
    AliasWalk walk = {.analysis = analysis, .kind = ALIAS_STORAGE, .typing = FOR_ANY_TYPES};
    alias_walk_add(&walk, base);
    for (NodeId view = alias_walk_next(&walk); view; view = alias_walk_next(&walk))
        FOR_EACH_USE (graph, view, use)
            if (viewed_by(analysis, graph_user(graph, use)) == view)
                alias_walk_follow(&walk, use);
    *views = walk.aliases;
    return !walk.ran_out;
}

// A detached node that takes the same views of a base at that offset. 0 if one may be a copy.
static NodeId view_again(Analysis *analysis, NodeId node, NodeId base, Value offset) {
    IdVec views = {0};
    for (; node != base; node = viewed_by(analysis, node)) {
        if (!viewed_by(analysis, node) || views.count == MOST_ALIASES ||
            alias_derive(analysis, node, ALIAS_STORAGE, BY_TYPES).truth != TRUTH_YES)
            return 0;
        VEC_PUSH(analysis->scratch, views, node);
    }
    NodeId again = alias_base_at(analysis, base, offset);
    while (views.count) {
        NodeId view = views.items[--views.count];
        again = alias_view_again(analysis, view, viewed_by(analysis, view), again);
    }
    return again;
}

// A stated offset is not trusted: a graph that was traced on real tensors states 0 for all.
const Type *place_in(Analysis *analysis, NodeId node, NodeId base, Value offset) {
    const Type *whole = analysis_type(analysis, base);
    if (whole->kind != TYPE_TENSOR)
        return NULL;
    NodeId first = analysis->graph->nodes.count;
    analysis->origin = graph_origin(analysis->graph, node);
    analysis->planned_from = first;
    NodeId copy = view_again(analysis, node, base, offset);
    const Type *type = copy ? analysis_type(analysis, copy) : NULL;
    graph_discard_from(analysis->graph, first);
    bool is_known = type && type->kind == TYPE_TENSOR && type->strides && !type->strides_assumed &&
                    type->offset.kind != VALUE_UNSET;
    return is_known && !type->layout && type->dtype == whole->dtype ? type : NULL;
}

bool reads_only_values(const Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    return info->kind == CALL_OP && info->allocates_result && !(info->facts.tags & TAGS_OF_STORAGE);
}
