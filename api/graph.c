// Making, reading and writing whole graphs.
#include "api/api.h"

#include "graph/read.h"
#include "graph/write.h"

enum {
    HOST_FLAGS =
        RW_STATIC | RW_PARAMETER | RW_TOKEN | RW_TANGENT | RW_CONSTANT | RW_DISJOINT | RW_PINNED
};

_Static_assert((int)RW_STATIC == (int)NODE_STATIC && (int)RW_RETYPED == (int)NODE_RETYPED,
               "the flags are the same");
_Static_assert((int)RW_OUTPUT == (int)FORM_OUTPUT, "the forms are the same");

rw_graph *rw_graph_new(rw_context *context) {
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    Graph *graph = graph_new(entry.report);
    entry_close(&entry);
    return (rw_graph *)graph;
}

static bool fill(rw_context *context, rw_graph *graph, const char *name, const void *data,
                 size_t size, size_t choice) {
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    graph_read(entry.graph, name, data, size, choice < UINT32_MAX ? (uint32_t)choice : UINT32_MAX);
    return entry_close(&entry);
}

rw_graph *rw_graph_read(rw_context *context, const char *name, const void *data, size_t size,
                        size_t choice) {
    rw_graph *graph = rw_graph_new(context);
    if (graph && fill(context, graph, name, data, size, choice))
        return graph;
    rw_graph_free(graph);
    return NULL;
}

void rw_graph_free(rw_graph *graph) {
    if (graph && !graph_of(graph)->parent)
        graph_free(graph_of(graph));
}

static const char *write_text(rw_context *context, Graph *graph, size_t *size) {
    Text text = {.pool = context_outbox(context, OUTBOX_TEXT)};
    graph_set_report(graph, &context->report);
    graph_write(&text, graph);
    if (size)
        *size = text.size;
    return text_string(&text);
}

const char *rw_graph_write(rw_context *context, const rw_graph *graph, size_t *size) {
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    entry_require(&entry, graph_is_finished(entry.graph), __func__, "a graph has no output");
    const char *text = write_text(context, entry.graph, size);
    entry_close(&entry);
    return text;
}

bool rw_graph_verify(rw_context *context, const rw_graph *graph) {
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    graph_set_report(entry.graph, entry.report);
    graph_verify(entry.graph);
    return entry_close(&entry);
}

static void check_call(const Entry *entry, const rw_call *call) {
    const char *function = "rw_graph_add";
    const Graph *graph = entry->graph;
    NodeId last = graph_last(graph);
    bool has_target = call->form != RW_INPUT && call->form != RW_OUTPUT;
    entry_require(entry, !graph->visit.subject, function, "the graph is being rewritten");
    entry_require(entry, !last || graph_call(graph, last)->form != FORM_OUTPUT, function,
                  "the graph already has its output");
    entry_require(entry, (unsigned)call->form <= RW_OUTPUT, function, "the form is no rw_form");
    entry_require(entry, !has_target || (call->target && call->target[0]), function,
                  "the call has no target");
    entry_require(entry,
                  call->keyword_count <= call->count && (call->arguments || !call->count) &&
                      (call->keywords || !call->keyword_count),
                  function, "the call's counts do not fit its arrays");
    uint32_t positional = call->count - call->keyword_count;
    entry_require(entry, call->form != RW_METHOD || positional, function,
                  "a method needs a receiver");
    entry_require(entry, call->form != RW_OUTPUT || (call->count == 1 && positional), function,
                  "an output has one argument");
    entry_require(entry, call->form > RW_ATTRIBUTE || !call->count, function,
                  "an input or attribute has no arguments");
}

static NodeId add_node(Graph *graph, const rw_call *given, const char *name, const char *text,
                       unsigned flags) {
    const Type *type = text ? type_read(&graph->types, text, strlen(text)) : NULL;
    if (text && !type)
        report_fail(graph->pool.report, NOWHERE, "rw_graph_add: '%s' is no type", text);
    PoolMark mark = pool_mark(&graph->scratch);
    rw_value list = {.kind = RW_LIST, .count = given->count, .as.items = given->arguments};
    TypeKind hint = flags & RW_SCALAR                   ? TYPE_SCALAR
                    : type && type->kind <= TYPE_SCALAR ? type->kind
                                                        : TYPE_UNKNOWN;
    Call call = {.form = (Form)given->form,
                 .hint = hint,
                 .target = given->form == RW_INPUT || given->form == RW_OUTPUT ? "" : given->target,
                 .count = given->count,
                 .keyword_count = given->keyword_count,
                 .arguments = value_from_host(&graph->scratch, graph, &list).items,
                 .keywords = given->keywords};
    NodeId node = graph_make(graph, &call);
    pool_release(&graph->scratch, mark);
    if (name)
        graph_set_label(graph, node, (Label){.name = pool_strdup(&graph->pool, name)});
    graph_node(graph, node)->type = type ? type->id : 0;
    graph_node(graph, node)->flags = flags & HOST_FLAGS;
    graph_attach(graph, node, graph_last(graph));
    return node;
}

rw_node rw_graph_add(rw_context *context, rw_graph *graph, const rw_call *call, const char *name,
                     const char *type, unsigned flags) {
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    check_call(&entry, call);
    rw_node node = add_node(entry.graph, call, name, type, flags);
    entry_close(&entry);
    return node;
}

rw_graph *rw_graph_add_nested(rw_context *context, rw_graph *graph, const char *name) {
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    entry_require(&entry, !graph_child(entry.graph, name), __func__,
                  "a nested graph already has that name");
    Graph *child = graph_add_child(entry.graph, name);
    entry_close(&entry);
    return (rw_graph *)child;
}

bool rw_graph_bound(rw_context *context, rw_graph *graph, const char *symbol, int64_t low,
                    int64_t high) {
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    entry_require(&entry, low <= high, __func__, "the low bound is above the high one");
    size_bound(size_symbol(&entry.graph->types.sizes, symbol, strlen(symbol)), low, high);
    return entry_close(&entry);
}

bool rw_node_mark(rw_context *context, rw_graph *graph, rw_node node, unsigned flags) {
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    entry_require(&entry, graph_holds(entry.graph, node), __func__, "the graph has no such node");
    entry_require(&entry, !(flags & ~(unsigned)HOST_FLAGS), __func__,
                  "only the engine sets those flags");
    graph_node(entry.graph, node)->flags |= flags;
    return entry_close(&entry);
}
