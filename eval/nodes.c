// Planning nodes, and questions about nodes that look past a single one.
#include "eval/analysis.h"

static NodeId adopt(Analysis *analysis, NodeId node) {
    graph_set_origin(analysis->graph, node, analysis->origin);
    analysis_resolve(analysis, node);
    return node;
}

NodeId analysis_make(Analysis *analysis, const Call *call) {
    return adopt(analysis, graph_make(analysis->graph, call));
}

NodeId analysis_make_from(Analysis *analysis, CallId call, const NodeId *inputs) {
    return adopt(analysis, graph_make_from(analysis->graph, call, inputs));
}

int64_t analysis_result_count(Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    if (info->value_class == CLASS_TENSOR || info->value_class == CLASS_SCALAR)
        return -1;
    if (info->wrapper)
        return info->result_count;
    if (info->kind == CALL_OP && info->bound_calls[0].op->result_count > 1)
        return info->bound_calls[0].op->result_count;
    const Type *type = analysis_type(analysis, node);
    return type->kind == TYPE_TUPLE ? (int64_t)type->count : -1;
}

int64_t analysis_result_index(Analysis *analysis, NodeId result) {
    int64_t index = analysis_call_info(analysis, result)->index;
    int64_t count =
        index < 0 ? analysis_result_count(analysis, graph_input(analysis->graph, result, 0)) : -1;
    return count > 0 ? index + count : index;
}

static bool picks(Analysis *analysis, NodeId candidate, NodeId node, int64_t index) {
    return analysis_is_result(analysis, candidate) &&
           graph_input(analysis->graph, candidate, 0) == node &&
           analysis_result_index(analysis, candidate) == index;
}

NodeId analysis_make_result(Analysis *analysis, NodeId node, int64_t index) {
    Value arguments[] = {value_node(node), value_int(index)};
    return analysis_make(analysis, &(Call){.form = FORM_FUNCTION,
                                           .target = "operator.getitem",
                                           .count = 2,
                                           .arguments = arguments});
}

NodeId analysis_result(Analysis *analysis, NodeId node, int64_t index) {
    const Graph *graph = analysis->graph;
    FOR_EACH_USE (graph, node, use)
        if (picks(analysis, graph_user(graph, use), node, index))
            return graph_user(graph, use);
    NodeId first = node > analysis->planned_from ? node : analysis->planned_from;
    for (NodeId planned = first; planned < graph->nodes.count; planned++)
        if (picks(analysis, planned, node, index))
            return planned;
    return analysis_make_result(analysis, node, index);
}

int64_t analysis_written_result(const Analysis *analysis, NodeId node, const char *name) {
    const CallInfo *info = analysis_call_info(analysis, node);
    int place =
        info->written_results ? signature_find(&info->bound_calls[0].op->signature, name) : -1;
    return place < 0 ? -1 : info->written_results[place];
}

bool analysis_same_node(Analysis *analysis, NodeId a, NodeId b) {
    const Graph *graph = analysis->graph;
    while (a != b && analysis_is_result(analysis, a) && analysis_is_result(analysis, b)) {
        if (analysis_result_index(analysis, a) != analysis_result_index(analysis, b))
            return false;
        a = graph_input(graph, a, 0);
        b = graph_input(graph, b, 0);
    }
    return a == b || (analysis_call_info(analysis, a)->kind == CALL_ATTRIBUTE &&
                      graph_node(graph, a)->call == graph_node(graph, b)->call);
}

void analysis_forget_elements(Analysis *analysis, NodeId node) {
    Conclusion *first = table_get(&analysis->accounts, pair_key(node, 0));
    if (!first)
        return;
    PoolMark mark = pool_mark(analysis->scratch);
    VEC(Conclusion *) forgotten = {0};
    VEC_PUSH(analysis->scratch, forgotten, first);
    while (forgotten.count) {
        Conclusion *conclusion = forgotten.items[--forgotten.count];
        conclusion->holds = false;
        while (conclusion->dependents.count)
            VEC_PUSH(analysis->scratch, forgotten,
                     conclusion->dependents.items[--conclusion->dependents.count]);
    }
    pool_release(analysis->scratch, mark);
}

// Whether the node is an op whose elements nothing describes.
static bool has_no_elements(const Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    for (uint32_t i = 0; i < info->bound_call_count; i++)
        if (info->bound_calls[i].op->elements.count)
            return false;
    return info->kind == CALL_OP && info->allocates_result;
}

// What follows from one unknown tensor follows from another, so most rewrites forget nothing.
static bool are_equally_unknown(Analysis *analysis, NodeId a, NodeId b) {
    if (!has_no_elements(analysis, a) || !has_no_elements(analysis, b))
        return false;
    const Type *first = analysis_type(analysis, a);
    const Type *second = analysis_type(analysis, b);
    return first->kind == TYPE_TENSOR && first->dtype == second->dtype && same_shape(first, second);
}

void analysis_note_replacement(Analysis *analysis, NodeId old, NodeId replacement) {
    if (analysis->accounts.count && !are_equally_unknown(analysis, old, replacement))
        analysis_forget_elements(analysis, old);
    analysis_pass_on_inherited(analysis, old, replacement);
}
