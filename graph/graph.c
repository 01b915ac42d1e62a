// A graph's life, and the making of its nodes.
#include "graph/graph.h"

#include <assert.h>

typedef struct NewGraph {
    Pool pool;
    Graph *graph;
} NewGraph;

static void initialize(void *argument) {
    NewGraph *fresh = argument;
    Graph *graph = fresh->graph = POOL_NEW(&fresh->pool, Graph);
    graph->pool = fresh->pool;
    graph->scratch.report = graph->pool.report;
    types_init(&graph->types, &graph->pool);
    VEC_EXTEND(&graph->pool, graph->nodes, 1U);
    VEC_EXTEND(&graph->pool, graph->uses, 1U);
}

Graph *graph_new(Report *report) {
    NewGraph fresh = {.pool = {.report = report}};
    if (!report_guard(report, initialize, &fresh)) {
        graph_free(fresh.graph);
        report_leave(report);
    }
    return fresh.graph;
}

void graph_free(Graph *graph) {
    if (!graph)
        return;
    for (uint32_t i = 0; i < graph->children.count; i++)
        graph_free(graph->children.items[i]);
    pool_free(&graph->scratch);
    pool_free(&graph->pool);
}

Graph *graph_add_child(Graph *graph, const char *name) {
    uint32_t depth = 1;
    for (const Graph *outer = graph->parent; outer; outer = outer->parent)
        depth++;
    if (depth >= MAX_GRAPH_DEPTH)
        report_fail(graph->pool.report, NOWHERE, "graphs nest deeper than the limit of %d",
                    MAX_GRAPH_DEPTH);
    name = pool_strdup(&graph->pool, name);
    VEC_RESERVE(&graph->pool, graph->children, graph->children.count + 1);
    Graph *child = graph_new(graph->pool.report);
    child->name = name;
    child->parent = graph;
    graph->children.items[graph->children.count++] = child;
    return child;
}

Graph *graph_child(const Graph *graph, const char *name) {
    for (uint32_t i = 0; i < graph->children.count; i++)
        if (same_text(graph->children.items[i]->name, name))
            return graph->children.items[i];
    return NULL;
}

void graph_set_report(Graph *graph, Report *report) {
    graph->pool.report = graph->scratch.report = report;
    for (uint32_t i = 0; i < graph->children.count; i++)
        graph_set_report(graph->children.items[i], report);
}

bool graph_is_finished(const Graph *graph) {
    bool finished = graph_last(graph) && graph_call(graph, graph_last(graph))->form == FORM_OUTPUT;
    for (uint32_t i = 0; finished && i < graph->children.count; i++)
        finished = graph_is_finished(graph->children.items[i]);
    return finished;
}

NodeText graph_node_text(const Graph *graph, NodeId node) {
    return node < graph->node_texts.count ? graph->node_texts.items[node] : (NodeText){0};
}

void graph_set_node_text(Graph *graph, NodeId node, NodeText written) {
    VEC_EXTEND(&graph->pool, graph->node_texts, node + 1);
    graph->node_texts.items[node] = written;
}

static Value punch_holes(Graph *graph, Value value);

static const Value *punch_each(Graph *graph, const Value *values, uint32_t count) {
    Value *punched = pool_take(&graph->scratch, count * sizeof *punched);
    for (uint32_t i = 0; i < count; i++)
        punched[i] = punch_holes(graph, values[i]);
    return punched;
}

// Replaces each node by a hole, and gathers the nodes.
static Value punch_holes(Graph *graph, Value value) {
    if (value.kind == VALUE_NODE) {
        VEC_PUSH(&graph->pool, graph->gathered, value.node);
        return (Value){.kind = VALUE_HOLE, .has_holes = true, .count = graph->gathered.count - 1};
    }
    if (!value_has_items(value))
        return value;
    return value_items(value.kind, punch_each(graph, value.items, value.count), value.count);
}

static uint64_t call_hash(const Call *call) {
    uint64_t hash = hash_mix(hash_string(call->target), pair_key(call->form, call->hint));
    for (uint32_t i = 0; i < call->count; i++)
        hash = value_hash(hash, call->arguments[i]);
    for (uint32_t i = 0; i < call->keyword_count; i++)
        hash = hash_mix(hash, hash_string(call->keywords[i]));
    return hash;
}

bool call_identical(const Call *a, const Call *b) {
    if (a->form != b->form || a->hint != b->hint || a->keyword_count != b->keyword_count ||
        a->count != b->count || !same_text(a->target, b->target))
        return false;
    for (uint32_t i = 0; i < a->count; i++)
        if (!value_identical(a->arguments[i], b->arguments[i]))
            return false;
    for (uint32_t i = 0; i < a->keyword_count; i++)
        if (!same_text(a->keywords[i], b->keywords[i]))
            return false;
    return true;
}

Call call_copy(Pool *pool, const Call *call) {
    Call copy = *call;
    const char **keywords = POOL_ARRAY(pool, const char *, call->keyword_count);
    for (uint32_t i = 0; i < call->keyword_count; i++)
        keywords[i] = pool_strdup(pool, call->keywords[i]);
    copy.keywords = keywords;
    copy.target = pool_strdup(pool, call->target);
    copy.arguments = value_copy(pool, value_items(VALUE_LIST, call->arguments, call->count)).items;
    return copy;
}

static bool same_call(const void *entry, const void *key) {
    return call_identical(entry, key);
}

CallId graph_intern_call(Graph *graph, const Call *call) {
    Pool *pool = &graph->pool;
    uint64_t hash = call_hash(call);
    const Call *known = table_find(&graph->call_table, hash, same_call, call);
    if (known)
        return known->id;

    Call *copy = POOL_NEW(pool, Call);
    *copy = call_copy(pool, call);
    copy->id = graph->calls.count;
    copy->hash = hash;
    VEC_PUSH(pool, graph->calls, copy);
    table_add(pool, &graph->call_table, hash, copy);
    return copy->id;
}

NodeId graph_make(Graph *graph, const Call *written) {
    PoolMark mark = pool_mark(&graph->scratch);
    Call call = *written;
    graph->gathered.count = 0;
    call.target = call.target ? call.target : "";
    call.arguments = punch_each(graph, written->arguments, written->count);
    call.input_count = graph->gathered.count;
    CallId id = graph_intern_call(graph, &call);
    pool_release(&graph->scratch, mark);
    return graph_make_from(graph, id, graph->gathered.items);
}

NodeId graph_make_from(Graph *graph, CallId call, const NodeId *inputs) {
    assert(call < graph->calls.count);
    uint32_t count = graph->calls.items[call]->input_count;
    NodeId node = graph->nodes.count;
    if (node >= MAX_NODES)
        report_fail(graph->pool.report, NOWHERE, "the graph has more nodes than the limit of %d",
                    MAX_NODES);
    VEC_RESERVE(&graph->pool, graph->uses, (size_t)graph->uses.count + count);
    VEC_PUSH(&graph->pool, graph->nodes, (Node){.call = call, .inputs = graph->uses.count});
    for (uint32_t i = 0; i < count; i++)
        graph->uses.items[graph->uses.count++] = (Use){.value = inputs[i], .user = node};
    return node;
}

void graph_discard_from(Graph *graph, NodeId first) {
    if (first >= graph->nodes.count)
        return;
    assert(first && !graph_has(graph, first, NODE_LIVE));
    graph->uses.count = graph->nodes.items[first].inputs;
    graph->nodes.count = first;
    if (graph->node_texts.count > first)
        graph->node_texts.count = first;
    uint32_t kept = first > graph->first_origin ? first - graph->first_origin : 0;
    if (graph->origins.count > kept)
        graph->origins.count = kept;
}

void graph_set_origin(Graph *graph, NodeId node, NodeId origin) {
    IdVec *origins = &graph->origins;
    if (!origins->count)
        graph->first_origin = node;
    assert(node >= graph->first_origin);
    uint32_t place = node - graph->first_origin;
    if (place < origins->count) {
        origins->items[place] = origin;
        return;
    }
    VEC_EXTEND(&graph->pool, *origins, place);
    VEC_PUSH(&graph->pool, *origins, origin);
}

Value graph_fill_items(const Graph *graph, NodeId node, Value part, Pool *pool) {
    Value *items = pool_take(pool, part.count * sizeof *items);
    for (uint32_t i = 0; i < part.count; i++)
        items[i] = graph_fill(graph, node, part.items[i], pool);
    return (Value){.kind = part.kind, .count = part.count, .items = items};
}

Call graph_filled_call(const Graph *graph, NodeId node, Pool *pool) {
    Call call = *graph_call(graph, node);
    Value arguments = value_items(VALUE_LIST, call.arguments, call.count);
    call.arguments = graph_fill(graph, node, arguments, pool).items;
    return call;
}
