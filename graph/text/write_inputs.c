// The `def`, and what turns its parameters into the graph's inputs.
#include "graph/text/writer.h"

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

bool write_inputs(Writer *writer) {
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
