#include "passes/builtin/edit.h"

#include <assert.h>

NodeId origin_for(const Graph *graph, NodeId node) {
    NodeId origin = graph_made_for(graph, node);
    return origin || graph_has(graph, node, NODE_CREATED) ? origin : node;
}

NodeId last_leading_input(const Graph *graph) {
    FOR_EACH_NODE (graph, node)
        if (!has_form(graph, node, FORM_INPUT))
            return graph_node(graph, node)->previous;
    return graph_last(graph);
}

void edit_note(Graph *graph, NodeId node, NodeFlag edit) {
    graph_node(graph, node)->flags |= edit;
    graph->edited = true;
}

void edit_attach(Graph *graph, NodeId node, NodeId after, const Type *type) {
    graph_node(graph, node)->type = (type ? type : graph->types.unknown)->id;
    graph_attach(graph, node, after);
    edit_note(graph, node, NODE_CREATED);
}

void edit_set_call(Graph *graph, NodeId node, const Call *written) {
    // A temporary node is made, for its interned call and its uses. This node takes those over.
    NodeId made = graph_make(graph, written);
    Node *changed = graph_node(graph, node);
    Node before = *changed;
    graph_erase(graph, node);
    changed->call = graph_node(graph, made)->call;
    changed->inputs = graph_node(graph, made)->inputs;
    assert(made == graph->nodes.count - 1);
    graph->nodes.count--;
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
        graph->uses.items[changed->inputs + i].user = node;
    graph_attach(graph, node, before.previous);
    changed->flags = before.flags;
    edit_note(graph, node, NODE_CHANGED);
}

void edit_set_type(Graph *graph, NodeId node, const Type *type) {
    graph_node(graph, node)->type = (type ? type : graph->types.unknown)->id;
    if (node < graph->node_texts.count)
        graph->node_texts.items[node].annotation = NULL;
    edit_note(graph, node, NODE_RETYPED);
}

void edit_set_name(Graph *graph, NodeId node, const char *name) {
    NodeText written = graph_node_text(graph, node);
    written.name = pool_strdup(&graph->pool, name);
    graph_set_node_text(graph, node, written);
}

void edit_replace(Graph *graph, NodeId node, NodeId from, NodeId replacement) {
    for (UseId use = graph_node(graph, node)->users, next = 0; use; use = next) {
        next = graph->uses.items[use].next;
        if (graph_before(graph, from, graph_user(graph, use)))
            graph_rewire(graph, use, replacement);
    }
}

void edit_forget_nodes(Graph *graph) {
    graph->nodes.items[0] = (Node){0};
    graph->nodes.count = graph->uses.count = 1;
    graph->node_texts.count = graph->origins.count = graph->live_count = 0;
}

void edit_forget_text(Graph *graph) {
    graph->source = NULL;
    graph->layout = NULL;
}

// A copy of a graph's nodes, uses and labels, to put back if a series of edits fails.
typedef struct Transaction {
    Pool pool;
    Graph *graph;
    Graph saved; // has `nodes` only once all the arrays are copied
    void (*body)(void *);
    void *argument;
} Transaction;

#define COPY_OF(pool, vec) pool_copy(pool, (vec).items, (vec).count * sizeof *(vec).items)
#define PUT_BACK(vec, saved)                                                                       \
    ((vec).count = (saved).count,                                                                  \
     (void)((saved).count &&                                                                       \
            memcpy((vec).items, (saved).items, (saved).count * sizeof *(vec).items)))

static void save_and_run(void *argument) {
    Transaction *transaction = argument;
    Graph saved = *transaction->graph;
    saved.nodes.items = COPY_OF(&transaction->pool, saved.nodes);
    saved.uses.items = COPY_OF(&transaction->pool, saved.uses);
    saved.node_texts.items = COPY_OF(&transaction->pool, saved.node_texts);
    saved.origins.items = COPY_OF(&transaction->pool, saved.origins);
    transaction->saved = saved;
    transaction->body(transaction->argument);
}

void edit_as_one(Graph *graph, void (*body)(void *), void *argument) {
    Report *report = graph->pool.report;
    Transaction transaction = {{.report = report}, graph, .body = body, .argument = argument};
    bool finished = report_guard(report, save_and_run, &transaction);
    if (!finished && transaction.saved.nodes.items) {
        PUT_BACK(graph->nodes, transaction.saved.nodes);
        PUT_BACK(graph->uses, transaction.saved.uses);
        PUT_BACK(graph->node_texts, transaction.saved.node_texts);
        PUT_BACK(graph->origins, transaction.saved.origins);
        graph->first_origin = transaction.saved.first_origin;
        graph->live_count = transaction.saved.live_count;
    }
    pool_free(&transaction.pool);
    if (!finished)
        report_leave(report);
}
