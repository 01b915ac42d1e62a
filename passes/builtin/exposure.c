#include "passes/builtin/exposure.h"

#include "eval/alias.h"
#include "passes/builtin/edit.h"

// Whether a nested graph may write or return an input. `known` remembers that, by graph.
static bool exposes_an_input(Analysis *outer, Graph *body, Table *known) {
    const bool *answer = table_get(known, (uintptr_t)body);
    if (answer)
        return *answer;
    const Host no_host = {0};
    Analysis inner;
    analysis_init(&inner, body, outer->ops, &no_host, outer->stage, outer->scratch);
    const bool *exposed = find_exposed(&inner);
    bool exposes = false;
    FOR_EACH_NODE (body, node)
        exposes |= exposed[node] && has_form(body, node, FORM_INPUT);
    table_add(outer->pool, known, (uintptr_t)body,
              pool_copy(outer->pool, &exposes, sizeof exposes));
    return exposes;
}

// Whether the node runs nested graphs, none of which writes or returns an input. An attribute that
// is not known to be a tensor may be a graph that the text left out, so it counts against.
static bool runs_only_unexposing_graphs(Analysis *analysis, NodeId node, Table *known) {
    const Graph *graph = analysis->graph;
    if (!(analysis_call_info(analysis, node)->facts.tags & TAG_HIGHER_ORDER))
        return false;
    bool runs_any = false;
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++) {
        NodeId input = graph_input(graph, node, i);
        if (!has_form(graph, input, FORM_ATTRIBUTE))
            continue;
        Graph *body = graph_child(graph, graph_call(graph, input)->target);
        if (body ? exposes_an_input(analysis, body, known)
                 : analysis_type(analysis, input)->kind != TYPE_TENSOR)
            return false;
        runs_any |= body != NULL;
    }
    return runs_any;
}

static void expose(const Graph *graph, bool *exposed, NodeId node, Inputs inputs) {
    for (uint32_t i = 0; i < inputs.count; i++)
        exposed[graph_input(graph, node, inputs.items[i])] = true;
}

const bool *find_exposed(Analysis *analysis) {
    const Graph *graph = analysis->graph;
    bool *exposed = POOL_ARRAY(analysis->pool, bool, graph->nodes.count);
    Table known = {0};
    for (NodeId node = graph_last(graph); node; node = graph_node(graph, node)->previous) {
        if (runs_only_unexposing_graphs(analysis, node, &known))
            continue;
        CallKind kind = analysis_call_info(analysis, node)->kind;
        const Facts *facts = analysis_facts(analysis, node);
        // An op that reshapes what it writes may give it the storage of any other argument.
        // A list holds its results, even those that are new.
        bool exposes_all = kind == CALL_OUTPUT || (kind == CALL_RESULT && exposed[node]) ||
                           (facts->tags & TAG_RESHAPES);
        for (uint32_t i = 0; exposes_all && i < graph_input_count(graph, node); i++)
            exposed[graph_input(graph, node, i)] = true;
        expose(graph, exposed, node, facts->writes);
        if (exposed[node])
            expose(graph, exposed, node,
                   alias_derive(analysis, node, ALIAS_STORAGE, BY_TYPES).sources);
    }
    return exposed;
}
