// A function's statements: the `def` and what turns its parameters into the graph's inputs, then a
// line for each node, with its annotation, its comments, and FX's freeing of values at their last
// use.
#include "graph/text/writer.h"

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
    return !layout_was_read(graph, node) && !graph_made_for(graph, node);
}

// The type to write for a node with no annotation. One that was only inferred stays unwritten.
static const Type *type_to_write(const Graph *graph, NodeId node) {
    const Type *type = graph_type(graph, node);
    if (!type || type->kind == TYPE_UNKNOWN)
        return NULL;
    if (layout_was_read(graph, node) && !layout_of(graph)->targets.items[node].was_annotated &&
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

static bool has_annotation(const Writer *writer, NodeId node) {
    const Graph *graph = writer->graph;
    return graph_node_text(graph, node).annotation || type_to_write(graph, node) ||
           (is_from_host(graph, node) && graph_call(graph, node)->hint == TYPE_SCALAR);
}

static const char *annotation_from_type(Writer *writer, NodeId node) {
    const Type *type = type_to_write(writer->graph, node);
    Form form = graph_call(writer->graph, node)->form;
    if (!type)
        return "\"Sym(?)\"";
    if (is_from_host(writer->graph, node) && form_is_source(form))
        return type_text(writer->pool, type, true);
    if (!writer->type_texts[type->id])
        writer->type_texts[type->id] = type_text(writer->pool, type, false);
    return writer->type_texts[type->id];
}

// ": annotation", or nothing.
static void write_annotation(Writer *writer, NodeId node) {
    if (!has_annotation(writer, node))
        return;
    const char *text = graph_node_text(writer->graph, node).annotation;
    text = text ? text : annotation_from_type(writer, node);
    text_put(writer->out, *text == '"' || *text == '\'' ? ": " : " : ");
    text_put(writer->out, text);
}

// ---- The inputs ----

static void start_parameter(const Writer *writer, bool *is_first) {
    if (writer->layout->expanded) {
        start_line(writer);
        text_put(writer->out, "    ");
    } else if (!*is_first) {
        text_put(writer->out, ", ");
    }
    *is_first = false;
}

static void end_parameter(const Writer *writer, const char *remark) {
    if (writer->layout->expanded) {
        text_char(writer->out, ',');
        end_line(writer, remark);
    }
}

static void write_fixed_parameter(const Writer *writer, const char *text, bool *is_first) {
    start_parameter(writer, is_first);
    text_put(writer->out, text);
    end_parameter(writer, NULL);
}

// The first input that may have a default: in Python, all positional ones after it must have one.
static uint32_t first_optional(const Writer *writer) {
    uint32_t first = 0;
    for (uint32_t i = 0; i < writer->inputs.count; i++) {
        NodeId node = writer->inputs.items[i].node;
        Detail detail = layout_detail(writer->graph, node);
        if (detail.stars || detail.starts_keywords)
            break;
        if (!graph_call(writer->graph, node)->count)
            first = i + 1;
    }
    return first;
}

static void write_plain_parameters(Writer *writer, bool *is_first) {
    uint32_t optional = first_optional(writer);
    for (uint32_t i = 0; i < writer->inputs.count; i++) {
        WrittenInput input = writer->inputs.items[i];
        Detail detail = layout_detail(writer->graph, input.node);
        if (detail.starts_keywords)
            write_fixed_parameter(writer, "*", is_first);
        start_parameter(writer, is_first);
        text_append(writer->out, "**", detail.stars);
        text_put(writer->out, input.name);
        write_annotation(writer, input.node);
        if (i >= optional && graph_call(writer->graph, input.node)->count) {
            text_put(writer->out, " = ");
            write_argument(writer, input.node, spelling_of(writer, input.node)->arguments[0]);
        }
        end_parameter(writer, detail.remark);
        if (detail.ends_positional)
            write_fixed_parameter(writer, "/", is_first);
    }
}

// A pass may give a bare function its first attribute.
static bool needs_self(const Graph *graph) {
    bool needs = layout_of(graph)->has_self || graph->children.count;
    for (NodeId node = graph_last(graph); node && !needs; node = graph_node(graph, node)->previous)
        needs = graph_call(graph, node)->form == FORM_ATTRIBUTE &&
                graph_has(graph, node, NODE_CONSTANT);
    return needs;
}

static void write_def(Writer *writer) {
    const SourceLayout *layout = writer->layout;
    const Graph *graph = writer->graph;
    bool is_first = true;
    start_line(writer);
    text_format(writer->out, "def %s(%s", graph->children.count ? "forward" : layout->function,
                layout->expanded ? "\n" : "");
    if (needs_self(graph))
        write_fixed_parameter(writer, "self", &is_first);
    if (writer->style == INPUTS_PLAIN)
        write_plain_parameters(writer, &is_first);
    for (uint32_t i = 0; writer->style != INPUTS_PLAIN && i < layout->parameters.count; i++)
        write_fixed_parameter(writer, layout->parameters.items[i], &is_first);
    if (layout->expanded)
        start_line(writer);
    text_format(writer->out, ")%s%s:\n", layout->result ? " -> " : "",
                layout->result ? layout->result : "");
}

static void add_entry(Text *directive, const char *key, const char *name, bool *has_key) {
    if (*has_key)
        text_char(directive, ',');
    else
        text_format(directive, " %s=", key);
    text_put(directive, name);
    *has_key = true;
}

static void add_flag(const Writer *writer, Text *directive, FlagName flag) {
    bool has_key = false;
    const WrittenInput *input = writer->inputs.items;
    FOR_EACH_NODE (writer->graph, node) {
        bool is_input = graph_call(writer->graph, node)->form == FORM_INPUT;
        const char *name = is_input ? input++->name : writer->names[node];
        if (name && graph_has(writer->graph, node, flag.flag) &&
            !(flag.flag == NODE_TANGENT && is_input && names_tangent(name)))
            add_entry(directive, flag.name, name, &has_key);
    }
}

// An attribute whose path the comment cannot hold is left out.
static void add_lifted(const Writer *writer, Text *directive) {
    bool has_key = false;
    for (uint32_t i = 0; i < writer->inputs.count; i++) {
        WrittenInput input = writer->inputs.items[i];
        const char *path = graph_call(writer->graph, input.node)->target;
        const char *end = path;
        while (*end > ' ' && *end <= '~' && !strchr(",=", *end))
            end++;
        if (*path && !*end)
            add_entry(directive, DIRECTIVE_LIFTED,
                      pool_format(writer->pool, "%s:%s", input.name, path), &has_key);
    }
}

static void write_directive(const Writer *writer) {
    Text directive = {.pool = writer->pool};
    uint32_t flags = 0;
    FOR_EACH_NODE (writer->graph, node)
        flags |= graph_node(writer->graph, node)->flags;
    for (size_t i = 0; i < FLAG_NAME_COUNT; i++)
        if (flags & flag_names[i].flag)
            add_flag(writer, &directive, flag_names[i]);
    add_lifted(writer, &directive);
    bool has_key = false;
    for (uint32_t i = 0; i < writer->undeclared.count; i++)
        add_entry(&directive, DIRECTIVE_GLOBAL, writer->undeclared.items[i], &has_key);
    if (directive.size) {
        start_line(writer);
        text_format(writer->out, DIRECTIVE "%s\n", text_string(&directive));
    }
}

static void write_line(const Writer *writer, const char *text) {
    start_line(writer);
    text_put(writer->out, text);
    end_line(writer, NULL);
}

static void write_declarations(Writer *writer) {
    bool is_expanded = writer->layout->expanded;
    bool is_first = true;
    for (uint32_t i = 0; i < writer->inputs.count; i++) {
        WrittenInput input = writer->inputs.items[i];
        if (!has_annotation(writer, input.node))
            continue;
        if (is_first || is_expanded)
            start_line(writer);
        else
            text_put(writer->out, "; ");
        text_put(writer->out, input.name);
        write_annotation(writer, input.node);
        if (is_expanded)
            end_line(writer, layout_detail(writer->graph, input.node).remark);
        is_first = false;
    }
    if (!is_first && !is_expanded)
        text_put(writer->out, ";\n\n");
}

static void write_unpacking(Writer *writer) {
    write_declarations(writer);
    if (writer->style == INPUTS_SHUFFLED)
        write_line(writer, writer->layout->leaves_statement);
    start_line(writer);
    text_put(writer->out, writer->layout->unpacks_self ? "self, " : "");
    text_put(writer->out, writer->layout->unpacks_self || writer->inputs.count ? "" : "() ");
    for (uint32_t i = 0; i < writer->inputs.count; i++)
        text_format(writer->out, "%s, ", writer->inputs.items[i].name);
    text_format(writer->out, "= %s\n", writer->layout->unpacking);
}

static void write_unboxing(Writer *writer) {
    write_line(writer, "args_iter = iter(args_list)");
    for (uint32_t i = 0; i < writer->inputs.count; i++) {
        start_line(writer);
        text_put(writer->out, writer->inputs.items[i].name);
        write_annotation(writer, writer->inputs.items[i].node);
        text_put(writer->out, " = next(args_iter)\n");
    }
    write_line(writer, "args_list.clear()");
}

// The `def`, and all that comes before the first node. True if a comment after it needs a gap.
static bool write_inputs(Writer *writer) {
    write_def(writer);
    writer->indent++;
    write_directive(writer);
    if (writer->style == INPUTS_BOXED)
        write_unboxing(writer);
    else if (writer->style != INPUTS_PLAIN)
        write_unpacking(writer);
    bool renames = false;
    for (uint32_t i = 0; i < writer->inputs.count; i++) {
        WrittenInput input = writer->inputs.items[i];
        if (writer->names[input.node] == input.name)
            continue;
        start_line(writer);
        text_format(writer->out, "%s = %s\n", writer->names[input.node], input.name);
        renames = true;
    }
    return renames;
}

// ---- The body ----

typedef struct Body {
    Writer *writer;
    NodeId *last_users;             // by node; 0 once it is freed
    bool *comment_is_taken;         // by node: a made node has the comment of this erased one
    const Attribution *attribution; // the one in force in the text so far
    bool needs_gap;
} Body;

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
    NodeId origin = graph_made_for(graph, node);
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
static bool may_rebind(const Body *body, NodeId node, const CallSpelling *spelling) {
    const Graph *graph = body->writer->graph;
    if (spelling->arguments[0].kind != VALUE_HOLE)
        return false;
    NodeId operand = graph_input(graph, node, 0);
    return body->last_users[operand] == node ||
           (is_written_as_tensor(graph, operand) && !same_text(spelling->callee, "@"));
}

static void write_assignment(const Body *body, NodeId node) {
    Writer *writer = body->writer;
    const CallSpelling *spelling = spelling_of(writer, node);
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

static void write_body(Writer *writer, bool needs_gap) {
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
        drain_lines(writer);
    }
    if (!body.needs_gap) { // a host has added nothing but inputs yet
        start_line(writer);
        text_put(writer->out, "pass\n");
    }
}

void write_function(Writer *writer) {
    bool needs_gap = write_inputs(writer);
    write_body(writer, needs_gap);
}
