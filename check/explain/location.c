// Where a node is: in the graph's text, and in the model.
//
// For the length of a run, the engine unpacks some calls that write into nodes of its own, and has
// their readers read those. No location shows that: such a node is told as the one that it stands
// for, and a reader as it was written.
#include "check/common/quote.h"
#include "check/explain/explainer.h"
#include "graph/text/write.h"

enum { LONGEST_STATEMENT = 200 };

void record_graph(Pool *pool, GraphRecord *record, const Graph *graph) {
    record->node_count = graph->nodes.count;
    for (UseId use = 0; use < graph->uses.count; use++)
        VEC_PUSH(pool, record->inputs, graph->uses.items[use].value);
}

bool is_temporary(const Explainer *explainer, NodeId node) {
    const Analysis *analysis = explainer->plan->analysis;
    bool is_planned =
        node >= analysis->planned_from && !graph_has(analysis->graph, node, NODE_LIVE);
    return graph_made_for(analysis->graph, node) && !maker_of(explainer, node) && !is_planned;
}

void find_stand_ins(Explainer *explainer) {
    const Graph *graph = explainer->plan->graph;
    const IdVec *inputs = &explainer->record->inputs;
    for (UseId use = 1; use < inputs->count; use++) {
        NodeId value = graph->uses.items[use].value;
        if (value != inputs->items[use] && is_temporary(explainer, value))
            node_history(explainer, value)->stands_for = inputs->items[use];
    }
}

NodeId user_node(Explainer *explainer, NodeId node) {
    const Analysis *analysis = explainer->plan->analysis;
    // The search makes a node for a result that the graph never reads.
    bool is_unread = node >= analysis->planned_from && analysis_is_result(analysis, node);
    if (is_unread && !graph_has(analysis->graph, node, NODE_LIVE))
        return user_node(explainer, graph_input(analysis->graph, node, 0));
    if (!is_temporary(explainer, node))
        return node;
    NodeId stands_for = node_history(explainer, node)->stands_for;
    return stands_for ? stands_for : graph_made_for(analysis->graph, node);
}

static void describe(Explainer *explainer, Text *out, NodeId node) {
    Graph *graph = explainer->plan->graph;
    uint32_t count = graph_input_count(graph, node);
    NodeId *inputs = POOL_ARRAY(out->pool, NodeId, count);
    bool reads_temporary = false;
    for (uint32_t i = 0; i < count; i++) {
        NodeId input = graph_input(graph, node, i);
        reads_temporary |= is_temporary(explainer, input);
        inputs[i] = is_temporary(explainer, input) ? user_node(explainer, input) : input;
    }
    if (!reads_temporary) {
        graph_describe(out, graph, node);
        return;
    }
    NodeId copy = graph_make_from(graph, graph_node(graph, node)->call, inputs);
    graph_set_node_text(graph, copy, graph_node_text(graph, node));
    graph_describe(out, graph, copy);
    graph_discard_from(graph, copy);
}

static uint32_t line_at(Explanation *explanation, const Source *source, uint32_t offset) {
    IdVec *starts = &explanation->line_starts;
    if (explanation->source != source) {
        explanation->source = source;
        starts->count = 0;
        for (uint32_t i = 0; i <= source->size; i++)
            if (!i || source->text[i - 1] == '\n')
                VEC_PUSH(explanation->pool, *starts, i);
    }
    uint32_t low = 0;
    for (uint32_t high = starts->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (starts->items[middle] <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const char *source_of(Pool *pool, Analysis *analysis, NodeId node) {
    const char *line = graph_source_line(analysis->graph, node);
    if (line)
        return pool_strdup(pool, line);
    const Host *host = analysis->host;
    Value trace = host->meta ? host->meta(host->user, analysis, node, "stack_trace") : NONE_VALUE;
    return trace.kind == VALUE_STRING && trace.count ? quote_frame(pool, trace.text) : NULL;
}

const char *statement_of(Explainer *explainer, NodeId node) {
    Text text = {.pool = scratch_of(explainer)};
    describe(explainer, &text, node);
    return quote_short(text.pool, text_string(&text), LONGEST_STATEMENT);
}

uint32_t line_of(Explainer *explainer, NodeId node) {
    const Graph *graph = explainer->plan->graph;
    NodeText written = graph_node_text(graph, graph_origin(graph, node));
    if (!graph->source || !written.end)
        return 0;
    return line_at(explainer->explanation, graph->source, written.start);
}

Location locate(Explainer *explainer, NodeId node) {
    if (!node)
        return (Location){0};
    Pool *pool = explainer->explanation->pool;
    Analysis *analysis = explainer->plan->analysis;
    const Graph *graph = analysis->graph;
    node = user_node(explainer, node);
    NodeId origin = graph_origin(graph, node);
    const Rule *maker = maker_of(explainer, node);
    const char *name = graph_node_text(graph, node).name;
    PoolMark mark = pool_mark(analysis->scratch);
    Location location = {
        .text = pool_strdup(pool, statement_of(explainer, node)),
        .name = name ? pool_strdup(pool, name) : NULL,
        .graph = graph->name ? pool_strdup(pool, graph->name) : NULL,
        .line = line_of(explainer, node),
        .source = source_of(pool, analysis, origin),
        .made_by = maker ? maker->name : NULL,
        .order = pair_key(explainer->number, origin),
    };
    pool_release(analysis->scratch, mark);
    location.layer = layer_of(explainer, origin);
    location.file = location.line ? graph->source->name : NULL;
    return location;
}
