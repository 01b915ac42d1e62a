// The `def`, and the statements with which FX unpacks its parameters into the graph's inputs.
#include "graph/text/reader.h"

// The NAME of a parameter, or NULL for a lone `*` or `/`.
static const Phrase *name_of(const Phrase *parameter) {
    return parameter->kind == PHRASE_NAME ? parameter : parameter->first;
}

static NodeId add_input(Reader *reader, const Phrase *name, const Phrase *fallback) {
    Graph *graph = reader->graph;
    Call call = {.form = FORM_INPUT};
    Value value = {0};
    if (fallback) {
        value = read_expression(reader, fallback, ROLE_OPERAND);
        call.arguments = &value;
        call.count = 1;
    }
    PythonVariable *variable = variable_declare(reader, name);
    if (variable->state == VARIABLE_SET)
        FAIL_AT(reader, name, "two inputs are called '%s'", variable->name);
    NodeId node = add_node(reader, name, call, variable);
    if (graph_input_count(graph, node))
        FAIL_AT(reader, fallback ? fallback : name, "the default of an input must be a constant");
    if (names_tangent(variable->name))
        graph_node(graph, node)->flags |= NODE_TANGENT;
    if (variable->remark)
        detail_of(reader, node)->remark = variable->remark;
    variable_set(reader, variable, value_node(node));
    VEC_PUSH(&graph->pool, reader->layout->inputs, node);
    return node;
}

static void read_parameter_remarks(Reader *reader, const Phrase *parameters) {
    for (const Phrase *parameter = parameters; parameter; parameter = parameter->next) {
        const char *remark = take_remark(reader, parameter->start,
                                         parameter->next ? parameter->next->start : UINT32_MAX);
        if (remark && name_of(parameter))
            variable_of(reader, name_of(parameter))->remark = remark;
    }
}

static void add_plain_inputs(Reader *reader, const Phrase *parameters) {
    NodeId node = 0;
    bool starts_keywords = false;
    for (const Phrase *parameter = parameters; parameter; parameter = parameter->next) {
        if (parameter->kind == PHRASE_SLASH && node)
            detail_of(reader, node)->ends_positional = true;
        if (!name_of(parameter)) {
            starts_keywords |= parameter->kind == PHRASE_STAR;
            continue;
        }
        bool has_default = parameter->kind == PHRASE_KEYWORD;
        node = add_input(reader, name_of(parameter), has_default ? parameter->last : NULL);
        if (parameter->kind == PHRASE_STAR || parameter->kind == PHRASE_DOUBLE_STAR)
            detail_of(reader, node)->stars = parameter->kind == PHRASE_STAR ? 1 : 2;
        else if (starts_keywords)
            detail_of(reader, node)->starts_keywords = true;
        starts_keywords = false;
    }
}

// The target of the current statement, if that is `target = callee(...)`.
static const Phrase *assigned_from(const Reader *reader, PhraseKind kind, const char *callee) {
    const Phrase *statement = reader->statement;
    bool matches = statement->kind == PHRASE_ASSIGN && statement->count == 2 &&
                   statement->first->kind == kind && phrase_calls(reader, statement->last, callee);
    return matches ? statement->first : NULL;
}

static void read_declarations(Reader *reader) {
    while (reader->statement->kind == PHRASE_DECLARE) {
        PythonVariable *variable = variable_declare(reader, reader->statement->first);
        if (!reader->statement->next && reader->line.beside)
            variable->remark = take_remark(reader, 0, UINT32_MAX);
        next_statement(reader);
    }
}

static void read_unpacking(Reader *reader, InputStyle style) {
    const Phrase *targets = reader->statement->first->first;
    reader->layout->style = style;
    reader->layout->unpacking = phrase_text(reader, reader->statement->last);
    reader->layout->unpacks_self = targets && phrase_is(reader, targets, "self");
    for (const Phrase *target = reader->layout->unpacks_self ? targets->next : targets; target;
         target = target->next)
        add_input(reader, target, NULL);
    next_statement(reader);
}

static void read_shuffling(Reader *reader) {
    SourceLayout *layout = reader->layout;
    layout->leaves_statement = phrase_text(reader, reader->statement);
    for (const Phrase *leaf = reader->statement->first->first; leaf; leaf = leaf->next) {
        const char *name = variable_declare(reader, leaf)->name;
        VEC_PUSH(&reader->graph->pool, layout->leaves, name);
    }
    next_statement(reader);
    read_declarations(reader);
    if (!assigned_from(reader, PHRASE_TUPLE, "self._in_shuffle_graph"))
        FAIL_AT(reader, reader->statement, "expected the inputs, from self._in_shuffle_graph");
    read_unpacking(reader, INPUTS_SHUFFLED);
}

static void read_unboxing(Reader *reader) {
    reader->layout->style = INPUTS_BOXED;
    for (next_statement(reader); assigned_from(reader, PHRASE_NAME, "next"); next_statement(reader))
        add_input(reader, reader->statement->first, NULL);
    if (!phrase_is(reader, reader->statement, "args_list.clear()"))
        FAIL_AT(reader, reader->statement, "expected another input, or args_list.clear()");
    next_statement(reader);
}

// Returns its parameters after `self`.
static const Phrase *read_def(Reader *reader) {
    SourceLayout *layout = reader->layout;
    next_statement(reader);
    const Phrase *def = reader->statement;
    if (def->kind != PHRASE_DEF)
        FAIL_AT(reader, def, "expected a 'def'");
    const Phrase *parameters = def->first->next;
    layout->function = phrase_text(reader, def->first);
    layout->result = def->annotation ? phrase_text(reader, def->annotation) : NULL;
    layout->expanded = line_end(reader->source, def->start) < def->end;
    layout->has_self = parameters && phrase_is(reader, parameters, "self");
    parameters = layout->has_self ? parameters->next : parameters;
    read_parameter_remarks(reader, parameters);
    return parameters;
}

static void keep_parameters(Reader *reader, const Phrase *parameters) {
    for (const Phrase *parameter = parameters; parameter; parameter = parameter->next) {
        Phrase whole = *parameter;
        const Phrase *name = name_of(parameter);
        if (name && name->annotation && name->annotation->end > whole.end)
            whole.end = name->annotation->end;
        const char *text = phrase_text(reader, &whole);
        VEC_PUSH(&reader->graph->pool, reader->layout->parameters, text);
    }
}

void read_inputs(Reader *reader) {
    const Phrase *parameters = read_def(reader);
    next_statement(reader);
    read_declarations(reader);
    if (assigned_from(reader, PHRASE_TUPLE, "fx_pytree.tree_flatten_spec"))
        read_unpacking(reader, INPUTS_FLATTENED);
    else if (assigned_from(reader, PHRASE_TUPLE, "pytree.tree_leaves"))
        read_shuffling(reader);
    else if (phrase_is(reader, reader->statement, "args_iter = iter(args_list)"))
        read_unboxing(reader);
    else
        add_plain_inputs(reader, parameters);
    if (reader->layout->style != INPUTS_PLAIN)
        keep_parameters(reader, parameters);
    reader->has_inputs = true;
}
