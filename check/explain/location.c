// Where a node is: in the graph's text, and in the model.
#include "check/common/quote.h"
#include "check/explain/explainer.h"
#include "graph/text/write.h"

enum { LONGEST_STATEMENT = 200 };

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

Location locate(Explainer *explainer, NodeId node) {
    if (!node)
        return (Location){0};
    Pool *pool = explainer->explanation->pool;
    Analysis *analysis = explainer->plan->analysis;
    const Graph *graph = analysis->graph;
    NodeId origin = graph_node(graph, node)->origin ? graph_node(graph, node)->origin : node;
    const Rule *maker = node_history(explainer, node)->maker;
    const char *name = graph_node_text(graph, node).name;
    PoolMark mark = pool_mark(analysis->scratch);
    Text text = {.pool = analysis->scratch};
    graph_describe(&text, graph, node);
    Location location = {
        .text = pool_strdup(pool, quote_short(text.pool, text_string(&text), LONGEST_STATEMENT)),
        .name = name ? pool_strdup(pool, name) : NULL,
        .graph = graph->name ? pool_strdup(pool, graph->name) : NULL,
        .source = source_of(pool, analysis, origin),
        .made_by = maker ? maker->name : NULL,
        .order = pair_key(explainer->number, origin),
    };
    pool_release(analysis->scratch, mark);
    NodeText written = graph_node_text(graph, origin);
    if (graph->source && written.end) {
        location.file = graph->source->name;
        location.line = line_at(explainer->explanation, graph->source, written.start);
    }
    return location;
}
