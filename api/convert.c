// Checking what a host gives, and converting between its structs and the engine's.
#include "api/api.h"
#include "graph/text/python.h"
#include "graph/text/read.h"

// ---- Values ----

// In the order of rw_kind.
static const ValueKind kinds[] = {VALUE_NONE,   VALUE_BOOL,     VALUE_INT,    VALUE_REAL,
                                  VALUE_STRING, VALUE_DTYPE,    VALUE_DEVICE, VALUE_NAME,
                                  VALUE_OPAQUE, VALUE_ELLIPSIS, VALUE_LIST,   VALUE_TUPLE,
                                  VALUE_SLICE,  VALUE_DICT,     VALUE_NODE,   VALUE_UNKNOWN};

static void require(Pool *pool, bool holds, const char *problem) {
    if (!holds)
        report_fail(pool->report, NOWHERE, "invalid value: %s", problem);
}

static Value text_from_host(Pool *pool, const rw_value *given) {
    require(pool, given->as.text != NULL, "its text is NULL");
    const Dtype *dtype = given->kind == RW_DTYPE ? dtype_named(given->as.text) : NULL;
    if (dtype)
        return value_dtype(dtype);
    if (given->kind == RW_DTYPE)
        return value_text(VALUE_NAME, pool_format(pool, "torch.%s", given->as.text));
    Value value = value_text(kinds[given->kind], given->as.text);
    if (given->kind == RW_STRING && given->count)
        value.count = given->count;
    return value_copy(pool, value);
}

// Whether it is what value_for_host makes of a set or a named tuple.
static bool stands_for_construct(Value value) {
    const Value *parts = value.items;
    if (value.kind != VALUE_TUPLE || value.count != 3 || parts[0].kind != VALUE_NAME ||
        parts[1].kind != VALUE_TUPLE || parts[2].kind != VALUE_DICT)
        return false;
    for (uint32_t i = 0; i < parts[2].count; i += 2) {
        Value key = parts[2].items[i];
        if (key.kind != VALUE_STRING || !is_identifier(key.text, key.count))
            return false;
    }
    return is_constructor(parts[0].text);
}

static Value convert(Pool *pool, const Graph *graph, const rw_value *given, uint32_t depth) {
    require(pool, (size_t)given->kind < COUNT_OF(kinds), "its kind is no rw_kind");
    Value value = {.kind = (uint8_t)kinds[given->kind]};
    if (given->kind == RW_NODE) {
        rw_node node = given->as.node;
        require(pool, graph && node < graph->nodes.count && graph_has(graph, node, NODE_LIVE),
                "it names a node that is not in the graph");
        return value_node(node);
    }
    if (value_is_number(value))
        return given->kind == RW_REAL  ? value_real(given->as.real)
               : given->kind == RW_INT ? value_int(given->as.integer)
                                       : value_bool(given->as.integer);
    if (value_has_text(value) || given->kind == RW_DTYPE)
        return text_from_host(pool, given);
    if (!value_has_items(value))
        return value;
    if (depth == MAX_VALUE_DEPTH)
        report_fail(pool->report, NOWHERE, "a value nests deeper than the limit of %d",
                    MAX_VALUE_DEPTH);
    require(pool, given->as.items || !given->count, "its items are NULL");
    require(pool, given->kind != RW_SLICE || given->count == 3, "a slice has 3 items");
    require(pool, given->kind != RW_DICT || given->count % 2 == 0,
            "a dict has a value for each key");
    Value *items = pool_take(pool, given->count * sizeof *items);
    for (uint32_t i = 0; i < given->count; i++)
        items[i] = convert(pool, graph, &given->as.items[i], depth + 1);
    value = value_items(value.kind, items, given->count);
    return stands_for_construct(value) ? value_items(VALUE_CONSTRUCT, items, value.count) : value;
}

Value value_from_host(Pool *pool, const Graph *graph, const rw_value *value) {
    return convert(pool, graph, value, 0);
}

rw_value value_for_host(Pool *pool, Value value) {
    rw_value out = {.kind = RW_NONE};
    if (value.kind == VALUE_CONSTRUCT) // a host sees its name, arguments and keywords
        value.kind = VALUE_TUPLE;
    while (out.kind != RW_UNKNOWN && kinds[out.kind] != value.kind)
        out.kind++;
    if (value.kind == VALUE_DTYPE)
        value = value_text(VALUE_STRING, value.dtype->name);
    if (value_has_text(value)) {
        out.count = value.count;
        out.as.text = value.text;
    } else if (value_has_items(value)) {
        rw_value *items = pool_take(pool, value.count * sizeof *items);
        for (uint32_t i = 0; i < value.count; i++)
            items[i] = value_for_host(pool, value.items[i]);
        out.count = value.count;
        out.as.items = items;
    } else if (value.kind == VALUE_NODE) {
        out.as.node = value.node;
    } else if (value.kind == VALUE_REAL) {
        out.as.real = value.real;
    } else if (value_is_number(value)) {
        out.as.integer = value.integer;
    }
    return out;
}

// ---- Calls, types and flags ----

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
    bool takes_arguments = call->form != RW_INPUT && call->form != RW_ATTRIBUTE;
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
    entry_require(entry, takes_arguments || !call->count, function,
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
