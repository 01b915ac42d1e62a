// Values, and the graphs of tests, as JSON.
#include "check/describe_rules.h"

#include "graph/read.h"

static void write_items(Text *out, const Value *items, uint32_t count, const Graph *graph,
                        NodeId node) {
    text_char(out, '[');
    for (uint32_t i = 0; i < count; i++) {
        describe_next(out);
        describe_constant(out, items[i], graph, node);
    }
    text_char(out, ']');
}

// The one member of the object that stands for a value that JSON lacks.
static void write_tagged(Text *out, Value value, const Graph *graph, NodeId node) {
    if (value.kind == VALUE_REAL) {
        text_put(out, "\"float\":\"");
        text_real(out, value.real);
        text_char(out, '"');
    } else if (value.kind == VALUE_DTYPE) {
        describe_key(out, "dtype");
        describe_string(out, value.dtype->name);
    } else if (value.kind == VALUE_DEVICE || value.kind == VALUE_NAME) {
        describe_key(out, value.kind == VALUE_DEVICE ? "device" : "name");
        describe_string(out, value.text);
    } else if (value.kind == VALUE_OP) {
        const OpRef *ref = value.pointer;
        describe_key(out, "name");
        describe_string(out, ref->op ? ref->op->name : ref->family->name);
    } else if (value.kind == VALUE_TUPLE || value.kind == VALUE_SLICE) {
        describe_key(out, value.kind == VALUE_TUPLE ? "tuple" : "slice");
        write_items(out, value.items, value.count, graph, node);
    } else if (value.kind == VALUE_HOLE && graph) {
        text_format(out, "\"node\":%u", graph_input(graph, node, value.count));
    } else {
        text_put(out, value.kind == VALUE_ELLIPSIS ? "\"ellipsis\":null" : "\"unknown\":null");
    }
}

void describe_constant(Text *out, Value value, const Graph *graph, NodeId node) {
    if (value.kind == VALUE_NONE) {
        text_put(out, "null");
    } else if (value.kind == VALUE_BOOL) {
        text_put(out, value.integer ? "true" : "false");
    } else if (value.kind == VALUE_INT) {
        text_integer(out, value.integer);
    } else if (value.kind == VALUE_STRING) {
        text_json_string(out, value.text, value.count);
    } else if (value.kind == VALUE_LIST) {
        write_items(out, value.items, value.count, graph, node);
    } else {
        text_char(out, '{');
        write_tagged(out, value, graph, node);
        text_char(out, '}');
    }
}

static void write_node(Text *out, const Graph *graph, NodeId id) {
    static const char forms[][10] = {"input",  "attribute", "function",
                                     "method", "module",    "output"};
    const Call *call = graph_call(graph, id);
    const Node *node = graph_node(graph, id);
    const char *name = graph_label(graph, id).name;
    Text type = {.pool = out->pool};
    if (node->type)
        type_write(&type, graph->types.all.items[node->type], true);
    text_format(out, "{\"id\":%u,\"form\":\"%s\",\"constant\":%s,\"static\":%s", id,
                forms[call->form], node->flags & NODE_CONSTANT ? "true" : "false",
                node->flags & NODE_STATIC ? "true" : "false");
    describe_key(out, "name");
    describe_string(out, name ? name : "");
    describe_key(out, "type");
    describe_string(out, text_string(&type));
    describe_key(out, "target");
    describe_string(out, call->target ? call->target : "");
    describe_key(out, "arguments");
    write_items(out, call->arguments, call->count, graph, id);
    text_put(out, ",\"keywords\":[");
    for (uint32_t i = 0; i < call->keyword_count; i++) {
        describe_next(out);
        describe_string(out, call->keywords[i]);
    }
    text_put(out, "]}");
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
    text_char(job->out, '[');
    FOR_EACH_NODE (job->graph, node) {
        describe_next(job->out);
        write_node(job->out, job->graph, node);
    }
    text_char(job->out, ']');
}

void describe_graph_text(Text *out, const char *text, size_t size) {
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
        text_put(out, "null");
}
