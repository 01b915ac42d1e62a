// Values, and the graphs of tests, as JSON.
#include "check/export/describe_rules.h"

#include "graph/text/read.h"

// The node whose holes a value has. The graph is NULL if it has none.
typedef struct Holder {
    const Graph *graph;
    NodeId node;
} Holder;

static void write_value(Text *out, const char *key, Value value, Holder holder);

static void write_items(Text *out, const char *key, Value list, Holder holder) {
    json_open(out, key, '[');
    for (uint32_t i = 0; i < list.count; i++)
        write_value(out, NULL, list.items[i], holder);
    json_close(out, ']');
}

// The one member of the object that stands for a value that JSON lacks.
static void write_tagged(Text *out, Value value, Holder holder) {
    if (value.kind == VALUE_REAL) {
        json_open(out, "float", '"');
        text_real(out, value.real);
        text_char(out, '"');
    } else if (value.kind == VALUE_DTYPE) {
        json_string(out, "dtype", value.dtype->name);
    } else if (value.kind == VALUE_DEVICE || value.kind == VALUE_NAME) {
        json_string(out, value.kind == VALUE_DEVICE ? "device" : "name", value.text);
    } else if (value.kind == VALUE_OP) {
        const OpRef *ref = value.pointer;
        json_string(out, "name", ref_name(ref));
    } else if (value.kind == VALUE_TUPLE || value.kind == VALUE_SLICE) {
        write_items(out, value.kind == VALUE_TUPLE ? "tuple" : "slice", value, holder);
    } else if (value.kind == VALUE_HOLE && holder.graph) {
        json_integer(out, "node", graph_input(holder.graph, holder.node, value.count));
    } else {
        json_string(out, value.kind == VALUE_ELLIPSIS ? "ellipsis" : "unknown", NULL);
    }
}

static void write_value(Text *out, const char *key, Value value, Holder holder) {
    if (value.kind == VALUE_NONE) {
        json_string(out, key, NULL);
    } else if (value.kind == VALUE_BOOL) {
        json_bool(out, key, value.integer);
    } else if (value.kind == VALUE_INT) {
        json_integer(out, key, value.integer);
    } else if (value.kind == VALUE_STRING) {
        json_key(out, key);
        text_json_string(out, value.text, value.count);
    } else if (value.kind == VALUE_LIST) {
        write_items(out, key, value, holder);
    } else {
        json_open(out, key, '{');
        write_tagged(out, value, holder);
        json_close(out, '}');
    }
}

void describe_constant(Text *out, const char *key, Value value) {
    write_value(out, key, value, (Holder){0});
}

static void write_node(Text *out, const Graph *graph, NodeId id) {
    static const char forms[][10] = {"input",  "attribute", "function",
                                     "method", "module",    "output"};
    const Call *call = graph_call(graph, id);
    const Node *node = graph_node(graph, id);
    const char *name = graph_node_text(graph, id).name;
    Text type = {.pool = out->pool};
    if (node->type)
        type_write(&type, graph->types.all.items[node->type], true);
    json_open(out, NULL, '{');
    json_integer(out, "id", id);
    json_string(out, "form", forms[call->form]);
    json_bool(out, "constant", node->flags & NODE_CONSTANT);
    json_bool(out, "static", node->flags & NODE_STATIC);
    json_string(out, "name", name ? name : "");
    json_string(out, "type", text_string(&type));
    json_string(out, "target", call->target ? call->target : "");
    write_items(out, "arguments", value_items(VALUE_LIST, call->arguments, call->count),
                (Holder){graph, id});
    json_open(out, "keywords", '[');
    for (uint32_t i = 0; i < call->keyword_count; i++)
        json_string(out, NULL, call->keywords[i]);
    json_close(out, ']');
    json_close(out, '}');
}

typedef struct GraphJob {
    Text *out;
    const char *text;
    size_t size;
    Report faults; // of the text, which are for the runner of tests to report
    Graph *graph;
} GraphJob;

static void read_graph(void *argument) {
    GraphJob *job = argument;
    job->graph = graph_new(&job->faults);
    graph_read(job->graph, "test", job->text, job->size, 0);
}

static void write_graph(void *argument) {
    const GraphJob *job = argument;
    json_open(job->out, NULL, '[');
    FOR_EACH_NODE (job->graph, node)
        write_node(job->out, job->graph, node);
    json_close(job->out, ']');
}

// The nodes as a list, or null if the text has a fault.
static void write_graph_text(Text *out, const char *text, size_t size) {
    Report *report = out->pool->report;
    GraphJob job = {.out = out, .text = text, .size = size};
    bool is_read = report_guard(&job.faults, read_graph, &job);
    bool failed = is_read && !report_guard(report, write_graph, &job);
    bool out_of_memory = job.faults.out_of_memory;
    if (job.graph)
        graph_free(job.graph);
    report_clear(&job.faults);
    if (out_of_memory)
        report_out_of_memory(report);
    if (failed)
        report_leave(report);
    if (!is_read)
        json_string(out, NULL, NULL);
}

void describe_test(Text *out, const Syntax *test) {
    json_open(out, NULL, '{');
    json_string(out, "name", test->text);
    json_open(out, "words", '[');
    FOR_EACH_CHILD (test, clause)
        FOR_EACH_CHILD (clause, item)
            if (clause->kind == SYNTAX_CLAUSE && item->kind == SYNTAX_NAME)
                json_string(out, NULL, item->text);
    json_close(out, ']');
    json_open(out, "graphs", '[');
    FOR_EACH_CHILD (test, clause)
        if (clause->kind == SYNTAX_CLAUSE && same_text(clause->text, "graph") &&
            clause->first->kind == SYNTAX_STRING)
            write_graph_text(out, clause->first->text, (size_t)clause->first->integer);
    json_close(out, ']');
    json_close(out, '}');
}
