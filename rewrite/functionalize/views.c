// Walks over the views of one tensor.
#include "rewrite/functionalize/views.h"

enum { MOST_VIEWS = 256, MOST_DEPTH = 32 };

#define TAGS_OF_STORAGE                                                                            \
    (TAG_HIGHER_ORDER | TAG_READS_STORAGE | TAG_READS_OFFSET | TAG_COPIES_STORAGE | TAG_ELIDABLE)

NodeId viewed_by(const Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    if (info->kind == CALL_RESULT) {
        NodeId list = graph_input(analysis->graph, node, 0);
        return analysis_call_info(analysis, list)->facts.aliases.count ? list : 0;
    }
    if (info->kind != CALL_OP || info->facts.aliases.count != 1 || facts_act(&info->facts))
        return 0;
    return graph_input(analysis->graph, node, info->facts.aliases.items[0]);
}

NodeId base_of(const Analysis *analysis, NodeId node) {
    while (viewed_by(analysis, node))
        node = viewed_by(analysis, node);
    return node;
}

bool list_views(Analysis *analysis, NodeId base, IdVec *views) {
    const Graph *graph = analysis->graph;
    VEC_PUSH(analysis->scratch, *views, base);
    for (uint32_t i = 0; i < views->count && views->count <= MOST_VIEWS; i++)
        FOR_EACH_USE (graph, views->items[i], use)
            if (viewed_by(analysis, graph_user(graph, use)) == views->items[i])
                VEC_PUSH(analysis->scratch, *views, graph_user(graph, use));
    return views->count <= MOST_VIEWS;
}

// A detached node that takes the same views of a base at that offset. 0 if one may be a copy.
static NodeId view_again(Analysis *analysis, NodeId node, NodeId base, Value offset,
                         uint32_t depth) {
    Graph *graph = analysis->graph;
    NodeId viewed = viewed_by(analysis, node);
    NodeId again = 0;
    if (node != base) {
        bool is_view = viewed && (analysis_is_result(analysis, node) ||
                                  analysis_facts(analysis, node)->aliases_surely);
        if (is_view && depth < MOST_DEPTH)
            again = view_again(analysis, viewed, base, offset, depth + 1);
        if (!again)
            return 0;
    }
    NodeId *inputs = POOL_ARRAY(analysis->scratch, NodeId, graph_input_count(graph, node));
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
        inputs[i] =
            again && graph_input(graph, node, i) == viewed ? again : graph_input(graph, node, i);
    NodeId copy = analysis_make_from(analysis, graph_node(graph, node)->call, inputs);
    if (node == base) {
        Type fields = *analysis_type(analysis, base);
        fields.offset = offset;
        analysis->nodes.items[copy].type = type_intern(&graph->types, &fields)->id;
    }
    return copy;
}

// A stated offset is not trusted: a graph that was traced on real tensors states 0 for all.
const Type *place_in(Analysis *analysis, NodeId node, NodeId base, Value offset) {
    const Type *whole = analysis_type(analysis, base);
    if (whole->kind != TYPE_TENSOR)
        return NULL;
    NodeId first = analysis->graph->nodes.count;
    analysis->origin = graph_origin(analysis->graph, node);
    analysis->planned_from = first;
    NodeId copy = view_again(analysis, node, base, offset, 0);
    const Type *type = copy ? analysis_type(analysis, copy) : NULL;
    graph_discard_from(analysis->graph, first);
    bool is_known = type && type->kind == TYPE_TENSOR && type->strides && !type->strides_assumed &&
                    type->offset.kind != VALUE_UNSET;
    return is_known && !type->layout && type->dtype == whole->dtype ? type : NULL;
}

bool reads_only_values(const Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    return info->kind == CALL_OP && !info->facts.aliases.count && !facts_write(&info->facts) &&
           !(info->facts.tags & TAGS_OF_STORAGE);
}
