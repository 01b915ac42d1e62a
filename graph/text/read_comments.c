// Comments: those that are only kept, those that point into the model, and directives.
#include "graph/text/reader.h"

typedef struct NamedNode {
    const char *name;
    NodeId node;
} NamedNode;

// A directive's `key=a,b`, a name at a time.
typedef struct DirectiveItem {
    Span key, name;
} DirectiveItem;

static const char *span_text(Reader *reader, Span span) {
    return pool_string(reader->pool, span.source->text + span.start, span.end - span.start);
}

static Span word_after(Span directive, uint32_t at) {
    const char *text = directive.source->text;
    at += (uint32_t)strspn(text + at, " \t,");
    return (Span){directive.source, at, at + (uint32_t)strcspn(text + at, " \t,=\n")};
}

static bool next_entry(Reader *reader, Span directive, DirectiveItem *entry) {
    uint32_t at = entry->name.end ? entry->name.end : directive.start + sizeof DIRECTIVE - 1;
    entry->name = word_after(directive, at);
    if (entry->name.start >= directive.end)
        return false;
    if (directive.source->text[entry->name.end] == '=') {
        entry->key = entry->name;
        entry->name = word_after(directive, entry->key.end + 1);
    }
    if (!entry->key.source || entry->name.start == entry->name.end)
        report_fail(reader->pool->report, entry->name,
                    "expected a flag with its names, such as 'static=a,b'");
    return true;
}

// `key` ends in its `=`.
static bool has_key(const DirectiveItem *entry, const char *key) {
    return starts_with(entry->key.source->text + entry->key.start, key);
}

static void read_directive(Reader *reader, Span directive) {
    VEC_PUSH(reader->pool, reader->directives, directive);
    for (DirectiveItem entry = {0}; next_entry(reader, directive, &entry);) {
        PythonVariable *variable = variable_named(reader, directive.source->text + entry.name.start,
                                                  entry.name.end - entry.name.start);
        if (has_key(&entry, DIRECTIVE_GLOBAL "=") && variable->state == VARIABLE_UNSET)
            variable->state = VARIABLE_GLOBAL;
    }
}

void read_comment(Reader *reader, Span comment) {
    const char *text = comment.source->text + comment.start;
    if (starts_with(text, DIRECTIVE)) {
        read_directive(reader, comment);
        return;
    }
    if (reader->comment.size)
        text_char(&reader->comment, '\n');
    text_append(&reader->comment, text, comment.end - comment.start);
}

void read_comments(Reader *reader, const Phrase *comments) {
    for (const Phrase *comment = comments; comment; comment = comment->next)
        read_comment(reader, place_of(reader, comment));
}

static const char *shared_copy(Reader *reader, const char *text, size_t size) {
    return table_intern(&reader->graph->pool, &reader->strings, text, size);
}

const char *take_comment(Reader *reader, NodeId node) {
    if (!reader->comment.size)
        return NULL;
    const char *comment = shared_copy(reader, reader->comment.data, reader->comment.size);
    reader->comment.size = 0;
    const char *place = strstr(comment, " File: ");
    if (place) {
        place += strlen(" File: ");
        place = strchr(place, '\n') ? shared_copy(reader, place, strcspn(place, "\n")) : place;
    }
    if (place || strstr(comment, &NO_ATTRIBUTION[1]))
        VEC_PUSH(&reader->graph->pool, reader->layout->attributions, (Attribution){node, place});
    return comment;
}

const char *take_remark(Reader *reader, uint32_t from, uint32_t to) {
    const Phrase *comment = reader->line.beside;
    while (comment && comment->start < from)
        comment = comment->next;
    reader->line.beside = comment;
    if (!comment || comment->start >= to)
        return NULL;
    reader->line.beside = comment->next;
    return phrase_text(reader, comment);
}

static NodeFlag flag_of(Reader *reader, Span key) {
    Suggestion suggestion = {.wrong = span_text(reader, key)};
    for (size_t i = 0; i < FLAG_NAME_COUNT; i++) {
        if (same_text(flag_names[i].name, suggestion.wrong))
            return flag_names[i].flag;
        suggestion_offer(&suggestion, flag_names[i].name);
    }
    suggestion_fail(reader->pool, &suggestion, key,
                    pool_format(reader->pool, "there is no flag '%s'", suggestion.wrong));
}

static void add_name(Reader *reader, Table *nodes, const char *name, NodeId node) {
    if (name && !table_named(nodes, name))
        table_add_named(reader->pool, nodes,
                        pool_copy(reader->pool, &(NamedNode){name, node}, sizeof(NamedNode)));
}

static NodeId node_named(Reader *reader, const Table *nodes, Span span) {
    const char *name = span_text(reader, span);
    const NamedNode *named = table_named(nodes, name);
    if (!named)
        report_fail(reader->pool->report, span, "the graph has no node '%s'", name);
    return named->node;
}

static void apply_lifted(Reader *reader, const Table *nodes, Span entry) {
    Graph *graph = reader->graph;
    const char *text = span_text(reader, entry);
    uint32_t size = (uint32_t)strcspn(text, ":");
    NodeId node = node_named(reader, nodes, (Span){entry.source, entry.start, entry.start + size});
    Call call = *graph_call(graph, node);
    if (call.form != FORM_INPUT || !text[size] || !text[size + 1])
        report_fail(reader->pool->report, entry,
                    "expected an input and its attribute, such as 'w:layer.weight'");
    call.target = text + size + 1;
    NodeId made = graph_make(graph, &call);
    graph_node(graph, node)->call = graph_node(graph, made)->call;
    graph_discard_from(graph, made);
}

static void apply_flag(Reader *reader, const Table *nodes, const DirectiveItem *entry) {
    NodeFlag flag = flag_of(reader, entry->key);
    graph_node(reader->graph, node_named(reader, nodes, entry->name))->flags |=
        flag | (flag == NODE_PARAMETER ? NODE_STATIC : 0);
}

static void apply_directive(Reader *reader, const Table *nodes, Span directive) {
    for (DirectiveItem entry = {0}; next_entry(reader, directive, &entry);) {
        if (has_key(&entry, DIRECTIVE_LIFTED "="))
            apply_lifted(reader, nodes, entry.name);
        else if (!has_key(&entry, DIRECTIVE_GLOBAL "="))
            apply_flag(reader, nodes, &entry);
    }
}

void apply_directives(Reader *reader) {
    if (!reader->directives.count)
        return;
    Table nodes = {0};
    FOR_EACH_NODE (reader->graph, node)
        add_name(reader, &nodes, graph_node_text(reader->graph, node).name, node);
    FOR_EACH_NODE (reader->graph, node)
        add_name(reader, &nodes, layout_detail(reader->graph, node).alias, node);
    for (uint32_t i = 0; i < reader->directives.count; i++)
        apply_directive(reader, &nodes, reader->directives.items[i]);
}
