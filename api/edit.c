// A host's own edits to a graph.
#include "api/api.h"

#include "passes/builtin/edit.h"
#include "passes/builtin/flatten.h"

#define OUT_OF_ORDER "a node would read one that is not before it"
#define OUTPUT_IS_FIXED "the output must stay, as the graph's last node"

static void require_live(const Entry *entry, const char *function, rw_node node) {
    require_editable(entry, function);
    entry_require(entry,
                  graph_holds(entry->graph, node) && graph_has(entry->graph, node, NODE_LIVE),
                  function, "the graph has no such node");
}

static bool change_flags(rw_context *context, rw_graph *graph, const char *function, rw_node node,
                         unsigned added, unsigned removed) {
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    require_live(&entry, function, node);
    entry_require(&entry, !((added | removed) & ~(unsigned)HOST_FLAGS), function,
                  "only the engine sets those flags");
    Node *marked = graph_node(entry.graph, node);
    marked->flags &= ~(removed | (removed & RW_STATIC ? NODE_PARAMETER : 0));
    marked->flags |= flags_from_host(added);
    return entry_close(&entry);
}

bool rw_node_mark(rw_context *context, rw_graph *graph, rw_node node, unsigned flags) {
    if (!GIVEN(context, graph))
        return false;
    return change_flags(context, graph, __func__, node, flags, 0);
}

bool rw_node_unmark(rw_context *context, rw_graph *graph, rw_node node, unsigned flags) {
    if (!GIVEN(context, graph))
        return false;
    return change_flags(context, graph, __func__, node, 0, flags);
}

rw_node rw_graph_insert(rw_context *context, rw_graph *graph, rw_node before, const rw_call *call,
                        const char *name, const char *type, unsigned flags) {
    if (!GIVEN(context, graph, call))
        return 0;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    require_live(&entry, __func__, before);
    entry_require(&entry, call->form != RW_OUTPUT, __func__, OUTPUT_IS_FIXED);
    NodeId node = node_from_host(&entry, __func__, before, call, name, type, flags);
    edit_note(entry.graph, node, NODE_CREATED);
    entry_close(&entry);
    return node;
}

static void change(const Entry *entry, rw_node node, const rw_call *given, const char *text) {
    const char *function = "rw_node_change";
    Graph *graph = entry->graph;
    require_live(entry, function, node);
    const Type *type = type_from_host(entry, function, text);
    PoolMark mark = pool_mark(&graph->scratch);
    Call call = given ? call_from_host(entry, function, given, node)
                      : graph_filled_call(graph, node, &graph->scratch);
    entry_require(entry, (call.form == FORM_OUTPUT) == has_form(graph, node, FORM_OUTPUT), function,
                  OUTPUT_IS_FIXED);
    call.hint = type ? hint_from_host(type, 0) : graph_call(graph, node)->hint;
    if (given || call.hint != graph_call(graph, node)->hint)
        edit_set_call(graph, node, &call);
    if (!form_is_source(call.form))
        graph_node(graph, node)->flags &= ~(uint32_t)INPUT_FLAGS;
    if (type)
        edit_set_type(graph, node, type);
    pool_release(&graph->scratch, mark);
}

bool rw_node_change(rw_context *context, rw_graph *graph, rw_node node, const rw_call *call,
                    const char *type) {
    if (!GIVEN(context, graph))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    change(&entry, node, call, type);
    return entry_close(&entry);
}

// Whether every user of the node, except `ignored`, is at `place` or after it.
static bool is_unread_before(const Graph *graph, NodeId node, NodeId place, NodeId ignored) {
    FOR_EACH_USE (graph, node, use)
        if (graph_user(graph, use) != ignored && graph_before(graph, graph_user(graph, use), place))
            return false;
    return true;
}

static bool may_precede(const Graph *graph, NodeId node, NodeId place) {
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
        if (!graph_before(graph, graph_input(graph, node, i), place))
            return false;
    return is_unread_before(graph, node, place, 0);
}

bool rw_node_move(rw_context *context, rw_graph *graph, rw_node node, rw_node before) {
    if (!GIVEN(context, graph))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    require_live(&entry, __func__, node);
    require_live(&entry, __func__, before);
    entry_require(&entry, !has_form(entry.graph, node, FORM_OUTPUT), __func__, OUTPUT_IS_FIXED);
    entry_require(&entry, may_precede(entry.graph, node, before), __func__, OUT_OF_ORDER);
    graph_move(entry.graph, node, graph_node(entry.graph, before)->previous);
    return entry_close(&entry);
}

bool rw_node_replace(rw_context *context, rw_graph *graph, rw_node node, rw_node replacement) {
    if (!GIVEN(context, graph))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    require_live(&entry, __func__, node);
    require_live(&entry, __func__, replacement);
    entry_require(&entry, is_unread_before(entry.graph, node, replacement, replacement), __func__,
                  OUT_OF_ORDER);
    if (node != replacement)
        edit_replace(entry.graph, node, replacement, replacement);
    return entry_close(&entry);
}

bool rw_node_erase(rw_context *context, rw_graph *graph, rw_node node) {
    if (!GIVEN(context, graph))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    require_live(&entry, __func__, node);
    entry_require(&entry, !has_form(entry.graph, node, FORM_OUTPUT), __func__, OUTPUT_IS_FIXED);
    entry_require(&entry, !graph_node(entry.graph, node)->users, __func__, "the node has users");
    entry_require(&entry, !graph_has(entry.graph, node, NODE_PINNED), __func__,
                  "the node is pinned");
    graph_erase(entry.graph, node);
    return entry_close(&entry);
}

bool rw_graph_clear(rw_context *context, rw_graph *graph) {
    if (!GIVEN(context, graph))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    require_editable(&entry, __func__);
    edit_forget_nodes(entry.graph);
    edit_forget_text(entry.graph);
    while (entry.graph->children.count)
        graph_free(entry.graph->children.items[--entry.graph->children.count]);
    return entry_close(&entry);
}

static void flatten(const Entry *entry, Pool *scratch, rw_node input, const rw_part *given,
                    size_t count, const char *rebuild, rw_node *inputs) {
    const char *function = "rw_graph_flatten";
    require_live(entry, function, input);
    entry_require(entry, has_form(entry->graph, input, FORM_INPUT), function,
                  "the node is no input");
    entry_require(entry, count < MAX_NODES && (given || !count), function,
                  "the count does not fit the parts");
    entry_require(entry, !rebuild || *rebuild, function, "the function to rebuild with is empty");
    InputPart *parts = POOL_ARRAY(scratch, InputPart, count);
    for (size_t i = 0; given && i < count; i++) {
        const Type *type = type_from_host(entry, function, given[i].type);
        parts[i] =
            (InputPart){given[i].attribute, type, .hint = hint_from_host(type, given[i].flags)};
    }
    flatten_input(entry->graph, input, parts, (uint32_t)count, rebuild, scratch);
    for (size_t i = 0; inputs && i < count; i++)
        inputs[i] = parts[i].input;
}

bool rw_graph_flatten(rw_context *context, rw_graph *graph, rw_node input, const rw_part *parts,
                      size_t count, const char *rebuild, rw_node *inputs) {
    if (!GIVEN(context, graph))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    flatten(&entry, context_return_buffer(context, RETURN_WORK), input, parts, count, rebuild,
            inputs);
    return entry_close(&entry);
}
