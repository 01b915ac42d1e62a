// Looking at a graph's nodes.
#include "api/api.h"

static bool holds(const rw_graph *graph, rw_node node) {
    return graph && graph_holds(graph_of(graph), node);
}

// Whether iteration can go on from here: a live node, or 0 for the graph's ends.
static bool is_place(const rw_graph *graph, rw_node node) {
    return node ? holds(graph, node) && graph_has(graph_of(graph), node, NODE_LIVE) : graph != NULL;
}

rw_node rw_graph_next(const rw_graph *graph, rw_node node) {
    return is_place(graph, node) ? graph_node(graph_of(graph), node)->next : 0;
}

rw_node rw_graph_previous(const rw_graph *graph, rw_node node) {
    return is_place(graph, node) ? graph_node(graph_of(graph), node)->previous : 0;
}

static const rw_call *call_for_host(Pool *pool, const Graph *graph, NodeId node) {
    const Call *call = graph_call(graph, node);
    // An input's default is part of its text only.
    Value arguments =
        value_items(VALUE_LIST, call->arguments, call->form == FORM_INPUT ? 0 : call->count);
    rw_call out = {.form = (rw_form)call->form,
                   .target = call->target,
                   .count = arguments.count,
                   .keyword_count = call->keyword_count,
                   .arguments =
                       value_for_host(pool, graph_fill(graph, node, arguments, pool)).as.items,
                   .keywords = call->keywords};
    return pool_copy(pool, &out, sizeof out);
}

const rw_call *rw_node_call(rw_context *context, const rw_graph *graph, rw_node node) {
    if (!GIVEN(context, graph))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    entry_require(&entry, holds(graph, node), __func__, "the graph has no such node");
    const rw_call *call =
        call_for_host(context_return_buffer(context, RETURN_CALL), graph_of(graph), node);
    entry_close(&entry);
    return call;
}

typedef struct NodeQuery {
    Analysis *analysis;
    NodeId node;
    const Type *type;
} NodeQuery;

static void ask_analysis(void *argument) {
    NodeQuery *query = argument;
    query->type = analysis_type(query->analysis, query->node);
}

static const char *type_text(rw_context *context, const Graph *graph, NodeId node) {
    NodeQuery query = {graph->host_call.run, node, graph_type(graph, node)};
    // The analysis reports to the run's context. Without a guard, a failure there would jump
    // across the host's frames.
    if (query.analysis && node != graph->host_call.asked &&
        !report_guard(query.analysis->pool->report, ask_analysis, &query))
        report_fail(&context->report, NOWHERE, "rw_node_type: the type could not be found");
    Text text = {.pool = context_return_buffer(context, RETURN_TYPE)};
    type_write(&text, query.type ? query.type : graph->types.unknown, true);
    return text_string(&text);
}

const char *rw_node_type(rw_context *context, rw_graph *graph, rw_node node) {
    if (!GIVEN(context, graph))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    entry_require(&entry, holds(graph, node), __func__, "the graph has no such node");
    const char *text = type_text(context, graph_of(graph), node);
    entry_close(&entry);
    return text;
}

const char *rw_node_name(const rw_graph *graph, rw_node node) {
    return holds(graph, node) ? graph_node_text(graph_of(graph), node).name : NULL;
}

unsigned rw_node_flags(const rw_graph *graph, rw_node node) {
    unsigned shown = (2 * RW_RETYPED - 1) & ~(unsigned)NODE_LIVE;
    return holds(graph, node) ? graph_node(graph_of(graph), node)->flags & shown : 0;
}

rw_node rw_node_origin(const rw_graph *graph, rw_node node) {
    return holds(graph, node) ? graph_made_for(graph_of(graph), node) : 0;
}

size_t rw_node_users(const rw_graph *graph, rw_node node, rw_node *users, size_t room) {
    size_t count = 0;
    if (!holds(graph, node))
        return 0;
    FOR_EACH_USE (graph_of(graph), node, use)
        if (count++ < room && users)
            users[count - 1] = graph_user(graph_of(graph), use);
    return count;
}

size_t rw_graph_inputs(const rw_graph *graph, rw_node *inputs, size_t room) {
    if (!graph)
        return 0;
    size_t count = 0;
    FOR_EACH_NODE (graph_of(graph), node)
        if (graph_call(graph_of(graph), node)->form == FORM_INPUT && count++ < room && inputs)
            inputs[count - 1] = node;
    return count;
}

size_t rw_graph_static_inputs(const rw_graph *graph, size_t *positions, size_t room) {
    if (!graph)
        return 0;
    size_t count = 0;
    size_t position = 0;
    FOR_EACH_NODE (graph_of(graph), node) {
        if (graph_call(graph_of(graph), node)->form != FORM_INPUT)
            continue;
        if (graph_has(graph_of(graph), node, NODE_STATIC) && count++ < room && positions)
            positions[count - 1] = position;
        position++;
    }
    return count;
}
