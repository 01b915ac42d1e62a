// Places, variables and nodes, for all parts of the reader.
#include "graph/text/reader.h"

#include "graph/text/read.h"

bool phrase_is(const Reader *reader, const Phrase *phrase, const char *text) {
    size_t size = phrase->end - phrase->start;
    return size == strlen(text) && memcmp(reader->source->text + phrase->start, text, size) == 0;
}

bool phrase_calls(const Reader *reader, const Phrase *phrase, const char *callee) {
    return phrase->kind == PHRASE_CALL && phrase_is(reader, phrase->first, callee);
}

bool phrases_match(const Reader *reader, const Phrase *a, const Phrase *b) {
    const char *text = reader->source->text;
    return a->end - a->start == b->end - b->start &&
           memcmp(text + a->start, text + b->start, a->end - a->start) == 0;
}

const char *phrase_text(Reader *reader, const Phrase *phrase) {
    const char *source = reader->source->text;
    Text text = {.pool = reader->parser.pool};
    Line line = {.start = phrase->start, .end = phrase->end};
    if (memchr(source + line.start, '\n', line.end - line.start))
        line.end = line_end(reader->source, line.start);
    while (line.end < phrase->end) {
        text_append(&text, source + line.start, line.end - line.start);
        text_char(&text, '\n');
        lines_after(&reader->parser.lines, line.end, &line);
    }
    text_append(&text, source + line.start, phrase->end - line.start);
    return pool_strdup(&reader->graph->pool, text_string(&text));
}

static HashedName name_at(const Reader *reader, Extent name) {
    return name_hashed(reader->source->text + name.start, name.end - name.start);
}

PythonVariable *variable_find(const Reader *reader, Extent name) {
    NameId id = name_table_find(&reader->layout->names, name_at(reader, name));
    return id ? reader->variables.items[id - 1] : NULL;
}

const void *variable_first_slot(const Reader *reader, Extent name) {
    return name_table_first_slot(&reader->layout->names, name_at(reader, name));
}

PythonVariable *variable_named(Reader *reader, const char *name, size_t size) {
    NameTable *names = &reader->layout->names;
    HashedName key = name_hashed(name, size);
    NameId id = name_table_find(names, key);
    if (id)
        return reader->variables.items[id - 1];
    PythonVariable *variable = POOL_NEW(reader->pool, PythonVariable);
    variable->id = name_table_add(&reader->graph->pool, names, key);
    variable->name = name_table_text(names, variable->id);
    VEC_PUSH(reader->pool, reader->variables, variable);
    return variable;
}

PythonVariable *variable_of(Reader *reader, const Phrase *name) {
    return variable_named(reader, reader->source->text + name->start, name->end - name->start);
}

static TypeKind hint_of(const char *text, size_t size) {
    if (starts_with(text, "Sym(") ||
        is_among(text, size, " int float bool torch.SymInt torch.SymFloat torch.SymBool "))
        return TYPE_SCALAR;
    return is_among(text, size, " Tensor torch.Tensor ") ? TYPE_TENSOR : TYPE_UNKNOWN;
}

static void interpret(Reader *reader, const Phrase *phrase, Annotation *annotation) {
    bool is_string = phrase->kind == PHRASE_STRING;
    Value text =
        is_string ? evaluate_string(reader, phrase) : value_text(VALUE_STRING, annotation->text);
    const Type *type = is_string ? type_read(&reader->graph->types, text.text, text.count) : NULL;
    annotation->type = type && type->kind != TYPE_UNKNOWN ? type->id : 0;
    annotation->hint = call_hint_of(type);
    if (annotation->hint == TYPE_UNKNOWN && strlen(text.text) == text.count)
        annotation->hint = hint_of(text.text, text.count);
}

static bool annotation_spells(const void *entry, const void *key) {
    const char *text = ((const Annotation *)entry)->text;
    const Span *span = key;
    size_t size = span->end - span->start;
    return strncmp(text, span->source->text + span->start, size) == 0 && !text[size];
}

static const Annotation *read_annotation(Reader *reader, const Phrase *phrase) {
    Span span = place_of(reader, phrase);
    uint64_t hash = hash_bytes(span.source->text + span.start, span.end - span.start);
    Annotation *annotation = table_find(&reader->annotations, hash, annotation_spells, &span);
    if (!annotation) {
        annotation = POOL_NEW(reader->pool, Annotation);
        annotation->text = phrase_text(reader, phrase);
        interpret(reader, phrase, annotation);
        if (annotation_spells(annotation, &span)) // not if it has several lines
            table_add(reader->pool, &reader->annotations, hash, annotation);
    }
    return annotation;
}

PythonVariable *variable_declare(Reader *reader, const Phrase *name) {
    if (name->kind != PHRASE_NAME)
        FAIL_AT(reader, name, "expected the name of a variable");
    PythonVariable *variable = variable_of(reader, name);
    if (is_python_keyword(variable->name, name->end - name->start))
        FAIL_AT(reader, name, "'%s' cannot be the name of a variable", variable->name);
    if (name->annotation)
        variable->declared = read_annotation(reader, name->annotation);
    return variable;
}

void variable_set(Reader *reader, PythonVariable *variable, Value value) {
    variable->value = value_copy(reader->pool, value);
    variable->state = VARIABLE_SET;
}

static void check_items(Reader *reader, const Phrase *place, Value value, uint32_t depth) {
    if (depth >= MAX_VALUE_DEPTH)
        FAIL_AT(reader, place, "lists nest deeper than the limit of %d", MAX_VALUE_DEPTH);
    if (value.count > reader->quota->items_left)
        FAIL_AT(reader, place,
                "the lists that variables hold have grown past the limit on list items");
    reader->quota->items_left -= value.count;
    for (uint32_t i = 0; i < value.count; i++)
        if (value_has_items(value.items[i]))
            check_items(reader, place, value.items[i], depth + 1);
}

void check_value(Reader *reader, const Phrase *place, Value value) {
    if (value_has_items(value))
        check_items(reader, place, value, 0);
}

static Annotation declared_for(const PythonVariable *name) {
    return name && name->declared ? *name->declared : (Annotation){0};
}

static void append_node(Reader *reader, NodeId node, const Phrase *extent, PythonVariable *name) {
    Graph *graph = reader->graph;
    Annotation annotation = declared_for(name);
    reader->quota->nodes_used++;
    graph_attach(graph, node, graph_last(graph));
    graph_node(graph, node)->type = annotation.type;

    bool is_input = graph_call(graph, node)->form == FORM_INPUT;
    const char *comment = is_input ? NULL : take_comment(reader, node);
    graph_set_node_text(
        graph, node,
        (NodeText){name ? name->name : NULL, annotation.text, comment, extent->start, extent->end});
    VEC_EXTEND(&graph->pool, reader->layout->targets, node + 1);
    reader->layout->targets.items[node] = (Target){name ? name->id : 0, annotation.text != NULL};
    if (name)
        name->declared = NULL;
}

NodeId add_node(Reader *reader, const Phrase *place, Call call, PythonVariable *name) {
    for (uint32_t i = 0; i < call.count; i++)
        check_value(reader, place, call.arguments[i]);
    if (reader->quota->nodes_used == MAX_READ_NODES)
        FAIL_AT(reader, place, "the text has more nodes than the limit of %d", MAX_READ_NODES);
    call.hint = declared_for(name).hint;
    NodeId node = graph_make(reader->graph, &call);
    append_node(reader, node, call.form == FORM_INPUT ? place : reader->statement, name);
    return node;
}

NodeId add_node_like(Reader *reader, const Phrase *statement, const Call *call,
                     const NodeId *inputs, PythonVariable *name) {
    Call hinted = *call;
    hinted.hint = declared_for(name).hint;
    CallId id = hinted.hint == call->hint ? call->id : graph_intern_call(reader->graph, &hinted);
    NodeId node = graph_make_from(reader->graph, id, inputs);
    append_node(reader, node, statement, name);
    return node;
}

Detail *detail_of(Reader *reader, NodeId node) {
    Detail *detail = table_get(&reader->layout->details, node);
    if (!detail) {
        detail = POOL_NEW(&reader->graph->pool, Detail);
        table_add(&reader->graph->pool, &reader->layout->details, node, detail);
    }
    return detail;
}

void remember_name(Reader *reader, Table *set, const char *name) {
    Pool *pool = &reader->graph->pool;
    if (table_named(set, name))
        return;
    name = pool_strdup(pool, name);
    table_add_named(pool, set, pool_copy(pool, &name, sizeof name));
}
