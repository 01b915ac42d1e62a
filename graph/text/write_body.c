// Statements, with their annotations, their comments, and FX's freeing of each value at its last
// use.
#include "graph/text/writer.h"

typedef struct Body {
    Writer *writer;
    NodeId *last_users;             // by node; 0 once it is freed
    bool *comment_is_taken;         // by node: a made node has the comment of this erased one
    const Attribution *attribution; // the one in force in the text so far
    bool needs_gap;
} Body;

void start_line(const Writer *writer) {
    for (uint32_t i = 0; i < writer->indent; i++)
        text_append(writer->out, "    ", 4);
}

void end_line(const Writer *writer, const char *remark) {
    if (remark)
        text_format(writer->out, "  %s", remark);
    text_char(writer->out, '\n');
}

static bool is_from_host(const Graph *graph, NodeId node) {
    return !layout_was_read(graph, node) && !graph_node(graph, node)->origin;
}

// The type to write for a node with no annotation. One that was only inferred stays unwritten.
static const Type *type_to_write(const Graph *graph, NodeId node) {
    const Type *type = graph_type(graph, node);
    if (!type || type->kind == TYPE_UNKNOWN)
        return NULL;
    if (layout_was_read(graph, node) && !layout_of(graph)->was_annotated.items[node] &&
        !graph_has(graph, node, NODE_RETYPED))
        return NULL;
    bool is_simple = type->kind == TYPE_TENSOR || type->kind == TYPE_SCALAR;
    return is_simple || is_from_host(graph, node) ? type : NULL;
}

static const char *type_text(Pool *pool, const Type *type, bool whole) {
    Text text = {.pool = pool};
    type_write(&text, type, whole);
    Text quoted = {.pool = pool};
    write_double_quoted(&quoted, text.data, text.size);
    return text_string(&quoted);
}

bool has_annotation(const Writer *writer, NodeId node) {
    const Graph *graph = writer->graph;
    return graph_node_text(graph, node).annotation || type_to_write(graph, node) ||
           (is_from_host(graph, node) && graph_call(graph, node)->hint == TYPE_SCALAR);
}

static const char *annotation_from_type(Writer *writer, NodeId node) {
    const Type *type = type_to_write(writer->graph, node);
    Form form = graph_call(writer->graph, node)->form;
    if (!type)
        return "\"Sym(?)\"";
    if (is_from_host(writer->graph, node) && (form == FORM_INPUT || form == FORM_ATTRIBUTE))
        return type_text(writer->pool, type, true);
    if (!writer->type_texts[type->id])
        writer->type_texts[type->id] = type_text(writer->pool, type, false);
    return writer->type_texts[type->id];
}

void write_annotation(Writer *writer, NodeId node) {
    if (!has_annotation(writer, node))
        return;
    const char *text = graph_node_text(writer->graph, node).annotation;
    text = text ? text : annotation_from_type(writer, node);
    text_put(writer->out, *text == '"' || *text == '\'' ? ": " : " : ");
    text_put(writer->out, text);
}

static void write_comment(const Writer *writer, const char *comment) {
    while (*comment) {
        size_t size = strcspn(comment, "\n");
        start_line(writer);
        text_append(writer->out, comment, size);
        end_line(writer, NULL);
        comment += size + (comment[size] != '\0');
    }
}

// A comment that points into the model holds for all nodes up to the next, so it is written
// wherever it changes. Any other comment goes with its node, or with the first that replaces it.
static void write_comments(Body *body, NodeId node) {
    const Graph *graph = body->writer->graph;
    const Attribution *attribution = layout_attribution(graph, node);
    bool is_output = graph_call(graph, node)->form == FORM_OUTPUT;
    if (attribution != body->attribution &&
        (!is_output || (attribution && attribution->node == node))) {
        text_put(body->writer->out, body->needs_gap ? "\n" : "");
        write_comment(body->writer, attribution ? graph_node_text(graph, attribution->node).comment
                                                : NO_ATTRIBUTION);
        body->attribution = attribution;
    }
    NodeId origin = graph_node(graph, node)->origin;
    NodeId owner = origin && !graph_has(graph, origin, NODE_LIVE) ? origin : node;
    const char *comment = graph_node_text(graph, owner).comment;
    if (comment && !body->comment_is_taken[owner] && !(attribution && attribution->node == owner))
        write_comment(body->writer, comment);
    body->comment_is_taken[owner] = true;
    body->needs_gap = true;
}

static void write_target(Writer *writer, NodeId node) {
    text_put(writer->out, writer->names[node]);
    write_annotation(writer, node);
    text_put(writer->out, " = ");
}

static bool is_written_as_tensor(const Graph *graph, NodeId node) {
    const Type *type = type_to_write(graph, node);
    return graph_node_text(graph, node).annotation ? graph_call(graph, node)->hint == TYPE_TENSOR
                                                   : type && type->kind == TYPE_TENSOR;
}

// `v += 1` binds `v` to the result. That does no harm if `v` is not used again, or is the result.
static bool may_rebind(const Body *body, NodeId node, const CalleeText *spelling) {
    const Graph *graph = body->writer->graph;
    if (spelling->arguments[0].kind != VALUE_HOLE)
        return false;
    NodeId operand = graph_input(graph, node, 0);
    return body->last_users[operand] == node ||
           (is_written_as_tensor(graph, operand) && !same_text(spelling->callee, "@"));
}

static void write_assignment(const Body *body, NodeId node) {
    Writer *writer = body->writer;
    const CalleeText *spelling = spelling_of(writer, node);
    bool augments = spelling->notation == NOTATION_AUGMENT;
    if (augments && !may_rebind(body, node, spelling)) {
        write_target(writer, node);
        write_argument(writer, node, spelling->arguments[0]);
        text_format(writer->out, ";  %s %s= ", writer->names[node], spelling->callee);
        write_argument(writer, node, spelling->arguments[1]);
    } else if (augments || spelling->notation == NOTATION_SET_ITEM) {
        write_call(writer, node, spelling);
        text_put(writer->out, ";  ");
        write_target(writer, node);
        write_argument(writer, node, spelling->arguments[0]);
    } else {
        write_target(writer, node);
        write_call(writer, node, spelling);
    }
}

static void write_freeing(Body *body, NodeId node) {
    const Writer *writer = body->writer;
    const Graph *graph = writer->graph;
    uint32_t count = graph_input_count(graph, node);
    bool frees = false;
    for (uint32_t i = 0; i <= count; i++) {
        NodeId value = i < count ? graph_input(graph, node, i) : node;
        if (body->last_users[value] != node)
            continue;
        text_put(writer->out, frees ? "" : ";  ");
        text_put(writer->out, writer->names[value]);
        text_put(writer->out, " = ");
        body->last_users[value] = 0;
        frees = true;
    }
    text_put(writer->out, frees ? "None" : "");
}

static void write_described_outputs(const Writer *writer, NodeId node, Value outputs) {
    text_put(writer->out, outputs.kind == VALUE_LIST ? "[\n" : "(\n");
    for (uint32_t i = 0; i < outputs.count; i++) {
        start_line(writer);
        text_put(writer->out, "    ");
        write_argument(writer, node, outputs.items[i]);
        text_char(writer->out, ',');
        end_line(writer, writer->layout->output_remarks.items[i]);
    }
    start_line(writer);
    text_char(writer->out, outputs.kind == VALUE_LIST ? ']' : ')');
}

static void write_shuffled_outputs(const Writer *writer, NodeId node, Value outputs) {
    const Strings *leaves = &writer->layout->leaves;
    text_put(writer->out, "self._out_shuffle_graph(");
    for (uint32_t i = 0; i < leaves->count; i++)
        text_format(writer->out, "%s, ", leaves->items[i]);
    for (uint32_t i = 0; i < outputs.count; i++) {
        text_put(writer->out, i ? ", " : "");
        write_argument(writer, node, outputs.items[i]);
    }
    text_char(writer->out, ')');
}

static void write_return(const Writer *writer, NodeId node) {
    bool has_value = graph_call(writer->graph, node)->count > 0;
    Value outputs = has_value ? spelling_of(writer, node)->arguments[0] : NONE_VALUE;
    uint32_t count = value_is_sequence(outputs) ? outputs.count : 0;
    text_put(writer->out, writer->unflattens ? "return pytree.tree_unflatten(" : "return ");
    if (writer->style == INPUTS_SHUFFLED)
        write_shuffled_outputs(writer, node, outputs);
    else if (count && count == writer->layout->output_remarks.count)
        write_described_outputs(writer, node, outputs);
    else
        write_argument(writer, node, outputs);
    text_put(writer->out, writer->unflattens ? ", self._out_spec)" : "");
}

// A node that nothing reads is its own last user.
static NodeId *find_last_users(Pool *pool, const Graph *graph) {
    NodeId *last_users = POOL_ARRAY(pool, NodeId, graph->nodes.count);
    FOR_EACH_NODE (graph, node) {
        last_users[node] = node;
        for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
            last_users[graph_input(graph, node, i)] = node;
    }
    return last_users;
}

void write_body(Writer *writer, bool needs_gap) {
    const Graph *graph = writer->graph;
    Body body = {.writer = writer,
                 .last_users = find_last_users(writer->pool, graph),
                 .comment_is_taken = POOL_ARRAY(writer->pool, bool, graph->nodes.count),
                 .needs_gap = needs_gap};
    FOR_EACH_NODE (graph, node) {
        Form form = graph_call(graph, node)->form;
        if (form == FORM_INPUT)
            continue;
        write_comments(&body, node);
        start_line(writer);
        if (form == FORM_OUTPUT) {
            write_return(writer, node);
        } else {
            write_assignment(&body, node);
            write_freeing(&body, node);
        }
        end_line(writer, layout_detail(graph, node).remark);
    }
    if (!body.needs_gap) { // a host has added nothing but inputs yet
        start_line(writer);
        text_put(writer->out, "pass\n");
    }
}
