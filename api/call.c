// Calls, types and flags from a host.
#include "api/api.h"

#include "graph/text/read.h"

void require_editable(const Entry *entry, const char *function) {
    bool editable = !entry->graph_report;
    for (const Graph *graph = entry->graph; graph && !editable; graph = graph->parent)
        editable = graph->in_custom_pass;
    entry_require(entry, editable, function, "the graph is being rewritten");
}

const Type *type_from_host(const Entry *entry, const char *function, const char *text) {
    const Type *type = text ? type_read(&entry->graph->types, text, strlen(text)) : NULL;
    if (text && !type)
        report_fail(entry->report, NOWHERE, "%s: '%s' is no type", function, text);
    return type;
}

TypeKind hint_from_host(const Type *type, unsigned flags) {
    if (flags & RW_SCALAR)
        return TYPE_SCALAR;
    return call_hint_of(type);
}

uint32_t flags_from_host(unsigned flags) {
    return (flags & HOST_FLAGS) | (flags & RW_PARAMETER ? NODE_STATIC : 0);
}

static void check_call(const Entry *entry, const char *function, const rw_call *call) {
    bool has_target = call->form != RW_INPUT && call->form != RW_OUTPUT;
    entry_require(entry, (unsigned)call->form <= RW_OUTPUT, function, "the form is no rw_form");
    entry_require(entry, !has_target || (call->target && call->target[0]), function,
                  "the call has no target");
    entry_require(entry,
                  call->keyword_count <= call->count && (call->arguments || !call->count) &&
                      (call->keywords || !call->keyword_count),
                  function, "the call's counts do not fit its arrays");
    for (uint32_t i = 0; call->keywords && i < call->keyword_count; i++)
        entry_require(entry, call->keywords[i] && *call->keywords[i], function,
                      "a keyword has no name");
    uint32_t positional = call->count - call->keyword_count;
    entry_require(entry, call->form != RW_METHOD || positional, function,
                  "a method needs a receiver");
    entry_require(entry, call->form != RW_OUTPUT || (call->count == 1 && positional), function,
                  "an output has one argument");
    entry_require(entry, call->form > RW_ATTRIBUTE || !call->count, function,
                  "an input or attribute has no arguments");
}

static bool reads_before(const Graph *graph, Value value, NodeId place) {
    for (uint32_t i = 0; value_has_items(value) && i < value.count; i++)
        if (!reads_before(graph, value.items[i], place))
            return false;
    return value.kind != VALUE_NODE || graph_before(graph, value.node, place);
}

Call call_from_host(const Entry *entry, const char *function, const rw_call *given, NodeId before) {
    Graph *graph = entry->graph;
    check_call(entry, function, given);
    rw_value list = {.kind = RW_LIST, .count = given->count, .as.items = given->arguments};
    Value arguments = value_from_host(&graph->scratch, graph, &list);
    entry_require(entry, !before || reads_before(graph, arguments, before), function,
                  "the node would read one that is not before it");
    return (Call){.form = (Form)given->form,
                  .target = given->form == RW_OUTPUT ? "" : given->target,
                  .count = given->count,
                  .keyword_count = given->keyword_count,
                  .arguments = arguments.items,
                  .keywords = given->keywords};
}

NodeId node_from_host(const Entry *entry, const char *function, NodeId before, const rw_call *given,
                      const char *name, const char *type, unsigned flags) {
    Graph *graph = entry->graph;
    unsigned history = RW_CREATED | RW_ERASED | RW_CHANGED | RW_MOVED | RW_RETYPED;
    entry_require(entry, !(flags & ~(HOST_FLAGS | RW_SCALAR | history)), function,
                  "a flag is no rw_flag");
    const Type *known = type_from_host(entry, function, type);
    PoolMark mark = pool_mark(&graph->scratch);
    Call call = call_from_host(entry, function, given, before);
    call.hint = hint_from_host(known, flags);
    NodeId node = graph_make(graph, &call);
    pool_release(&graph->scratch, mark);
    if (name)
        graph_set_node_text(graph, node, (NodeText){.name = pool_strdup(&graph->pool, name)});
    graph_node(graph, node)->type = known ? known->id : 0;
    graph_node(graph, node)->flags = flags_from_host(flags);
    graph_attach(graph, node, graph_node(graph, before)->previous);
    return node;
}
