#include "passes/builtin/flatten.h"

#include "passes/builtin/edit.h"
#include "passes/builtin/names.h"

typedef struct Flattening {
    Graph *graph;
    NodeId whole;
    InputPart *parts;
    uint32_t count;
    const char *rebuild;
    Pool *scratch;
} Flattening;

// Adds an input for each part, and returns them as a list.
static Value add_inputs(const Flattening *job) {
    Graph *graph = job->graph;
    Names names = names_of_nodes(graph, job->scratch);
    const char *name = graph_node_text(graph, job->whole).name;
    uint32_t flags = graph_node(graph, job->whole)->flags & (INPUT_FLAGS | NODE_CONSTANT);
    Value *items = POOL_ARRAY(job->scratch, Value, job->count);
    for (uint32_t i = 0; i < job->count; i++) {
        InputPart *part = &job->parts[i];
        const char *suffix = part->attribute ? part->attribute : pool_format(job->scratch, "%u", i);
        const char *stem = pool_format(job->scratch, "%s_%s", name ? name : "arg", suffix);
        part->input = graph_make(graph, &(Call){.form = FORM_INPUT, .hint = part->hint});
        edit_attach(graph, part->input, graph_node(graph, job->whole)->previous, part->type);
        edit_set_name(graph, part->input, names_take(&names, stem));
        // The parts of one value may share storage with each other.
        if (part->hint != TYPE_SCALAR)
            graph_node(graph, part->input)->flags |= flags & ~(uint32_t)NODE_DISJOINT;
        items[i] = value_node(part->input);
    }
    return value_items(VALUE_LIST, items, job->count);
}

// The input for the part that a user of the whole takes, or 0.
static NodeId part_taken(const Flattening *job, NodeId user) {
    const Call *call = graph_call(job->graph, user);
    if (call->form != FORM_FUNCTION || call->count != 2 || call->arguments[0].kind != VALUE_HOLE)
        return 0;
    Value key = call->arguments[1];
    bool by_name = key.kind == VALUE_STRING && same_text(call->target, "getattr");
    bool by_index = same_text(call->target, "operator.getitem");
    for (uint32_t i = 0; i < job->count; i++) {
        const char *attribute = job->parts[i].attribute;
        if (attribute ? by_name && same_text(key.text, attribute)
                      : by_index && value_is_int(key, i))
            return job->parts[i].input;
    }
    return 0;
}

static Value with_list(const Flattening *job, Value value, Value list, uint32_t depth) {
    if (value.kind == VALUE_NODE && value.node == job->whole) {
        if (depth > MAX_VALUE_DEPTH)
            report_fail(job->scratch->report, NOWHERE, "a value nests deeper than the limit of %d",
                        MAX_VALUE_DEPTH);
        return list;
    }
    if (!value_has_items(value))
        return value;
    Value *items = POOL_ARRAY(job->scratch, Value, value.count);
    for (uint32_t i = 0; i < value.count; i++)
        items[i] = with_list(job, value.items[i], list, depth + 1);
    return value_items(value.kind, items, value.count);
}

static void pass_list(const Flattening *job, NodeId user, Value list) {
    Call call = graph_filled_call(job->graph, user, job->scratch);
    call.arguments =
        with_list(job, value_items(VALUE_LIST, call.arguments, call.count), list, 0).items;
    edit_set_call(job->graph, user, &call);
}

static void flatten(void *argument) {
    const Flattening *job = argument;
    Graph *graph = job->graph;
    Value list = add_inputs(job);
    for (UseId use = graph_node(graph, job->whole)->users, next = 0; use; use = next) {
        NodeId user = graph_user(graph, use);
        NodeId part = part_taken(job, user);
        next = graph->uses.items[use].next;
        if (part) {
            edit_replace(graph, user, 0, part);
            graph_erase(graph, user);
        }
    }
    while (!job->rebuild && graph_node(graph, job->whole)->users)
        pass_list(job, graph_user(graph, graph_node(graph, job->whole)->users), list);
    if (!graph_node(graph, job->whole)->users) {
        graph_erase(graph, job->whole);
        return;
    }
    NodeId last = last_leading_input(graph);
    edit_set_call(graph, job->whole,
                  &(Call){.form = FORM_FUNCTION,
                          .hint = graph_call(graph, job->whole)->hint,
                          .target = job->rebuild,
                          .count = list.count,
                          .arguments = list.items});
    graph_node(graph, job->whole)->flags &= ~(uint32_t)INPUT_FLAGS;
    if (graph_before(graph, job->whole, last))
        graph_move(graph, job->whole, last);
}

void flatten_input(Graph *graph, NodeId whole, InputPart *parts, uint32_t count,
                   const char *rebuild, Pool *scratch) {
    edit_as_one(graph, flatten, &(Flattening){graph, whole, parts, count, rebuild, scratch});
}
