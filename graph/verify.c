// Checks the invariants of graph/graph.h, in one pass over the nodes and their uses.
#include "graph/graph.h"

static void require(const Graph *graph, NodeId node, bool holds, const char *fault) {
    if (holds)
        return;
    NodeText written = graph_node_text(graph, node);
    Span span = {written.end ? graph->source : NULL, written.start, written.end};
    report_fail(graph->pool.report, span, "invalid graph: node %u (%s) %s", node,
                written.name ? written.name : "unnamed", fault);
}

static void verify_inputs(const Graph *graph, NodeId node) {
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++) {
        Use use = graph->uses.items[graph_node(graph, node)->inputs + i];
        require(graph, node, use.user == node, "has an input that belongs to another node");
        require(graph, node,
                use.value && use.value < graph->nodes.count &&
                    graph_has(graph, use.value, NODE_LIVE),
                "reads a node that is not in the graph");
        require(graph, node, graph_before(graph, use.value, node), "reads a later node");
    }
}

// Returns the number of uses.
static uint64_t verify_users(const Graph *graph, NodeId node) {
    uint64_t count = 0;
    UseId previous = 0;
    FOR_EACH_USE (graph, node, id) {
        Use use = graph->uses.items[id];
        require(graph, node, use.value == node && use.previous == previous,
                "has a broken list of uses");
        require(graph, node, graph_has(graph, use.user, NODE_LIVE), "is used by an erased node");
        previous = id;
        count++;
    }
    return count;
}

void graph_verify(const Graph *graph) {
    uint64_t inputs = 0;
    uint64_t uses = 0;
    uint32_t count = 0;
    NodeId previous = 0;
    FOR_EACH_NODE (graph, node) {
        require(graph, node, graph_has(graph, node, NODE_LIVE), "is erased, but in the list");
        require(graph, node,
                graph_node(graph, node)->previous == previous &&
                    graph_before(graph, previous, node),
                "is out of order");
        require(graph, node, graph_node(graph, node)->type < graph->types.all.count,
                "has a type of another graph");
        require(graph, node,
                graph_call(graph, node)->form != FORM_OUTPUT || node == graph_last(graph),
                "is an output, but not the last node");
        verify_inputs(graph, node);
        inputs += graph_input_count(graph, node);
        uses += verify_users(graph, node);
        previous = node;
        count++;
    }
    require(graph, previous, previous && graph_call(graph, previous)->form == FORM_OUTPUT,
            "ends the graph, but is no output");
    require(graph, previous, previous == graph_last(graph) && count == graph->live_count,
            "ends a list of the wrong length");
    require(graph, previous, inputs == uses, "ends a graph whose use lists miss a use");
    for (uint32_t i = 0; i < graph->children.count; i++)
        graph_verify(graph->children.items[i]);
}
