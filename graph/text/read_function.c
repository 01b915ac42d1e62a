// A function's statements: the `def` and what FX unpacks its parameters with, the body, and the
// `return`. FX spells a node that writes in place as two statements on one line,
// `v += 1;  v_1 = v`, of which the second only names it.
#include "graph/text/reader.h"

// Returns the comments above it.
static const Phrase *start_next_line(Reader *reader) {
    if (reader->has_inputs)
        pool_release(reader->parser.pool, (PoolMark){0});
    return start_graph_line(&reader->parser);
}

// Moves to the next statement that has to be run. Fails if there is none: only `return` may be the
// last.
static void next_statement(Reader *reader) {
    if (reader->statement && reader->statement->next) {
        reader->statement = reader->statement->next;
        return;
    }
    const Phrase *comments = start_next_line(reader);
    while (reader->has_inputs && read_known_line(reader, comments))
        comments = start_next_line(reader);
    reader->line = parse_graph_line(&reader->parser);
    reader->statement = reader->line.statements;
    reader->named = NULL;
    reader->first_of_line = reader->graph->nodes.count;
    read_comments(reader, comments);
    if (!reader->statement)
        report_fail(reader->pool->report,
                    (Span){reader->source, reader->parser.at, reader->parser.at},
                    "the graph ends here, with no 'return'; was it cut off?");
}

// ---- The inputs ----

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

// Reads up to the body's first statement.
static void read_inputs(Reader *reader) {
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

// ---- The body ----

static bool is_simple_assignment(const Phrase *statement) {
    return statement && statement->kind == PHRASE_ASSIGN && statement->count == 2 &&
           statement->first->kind == PHRASE_NAME;
}

// The variable that the next statement on the line sets to `written`, if there is one.
static PythonVariable *following_name(Reader *reader, const Phrase *written) {
    const Phrase *next = reader->statement->next;
    if (!is_simple_assignment(next) || !phrases_match(reader, next->last, written))
        return NULL;
    return variable_declare(reader, next->first);
}

static void free_variable(Reader *reader, const Phrase *target) {
    if (target->kind == PHRASE_TUPLE) {
        for (const Phrase *item = target->first; item; item = item->next)
            free_variable(reader, item);
    } else {
        variable_declare(reader, target)->state = VARIABLE_FREED;
    }
}

// The operands of an item or an attribute that is assigned to.
static void evaluate_place(Reader *reader, const Phrase *target, Value operands[2]) {
    const Phrase *key = target->last;
    operands[0] = evaluate_receiver(reader, target->first);
    if (target->kind == PHRASE_INDEX)
        operands[1] = read_expression(reader, key, ROLE_OPERAND);
    else
        operands[1] = value_text(VALUE_STRING, variable_of(reader, key)->name);
}

static void store(Reader *reader, const Phrase *target, const Value operands[3]) {
    bool is_item = target->kind == PHRASE_INDEX;
    bool is_whole = target == reader->statement->first && reader->statement->count == 2;
    PythonVariable *name = is_item && is_whole ? following_name(reader, target->first) : NULL;
    add_node(reader, target, function_call(is_item ? "operator.setitem" : "setattr", operands, 3),
             name);
    if (name) {
        variable_set(reader, name, operands[0]);
        next_statement(reader);
    }
}

static bool is_place(const Phrase *target) {
    return target->kind == PHRASE_INDEX || target->kind == PHRASE_ATTRIBUTE;
}

static void assign(Reader *reader, const Phrase *target, Value value);

static void unpack(Reader *reader, const Phrase *targets, Value value) {
    if (value.kind != VALUE_NODE && (!value_is_sequence(value) || value.count != targets->count))
        FAIL_AT(reader, targets, "the value cannot be unpacked into %u variables", targets->count);
    uint32_t index = 0;
    for (const Phrase *target = targets->first; target; target = target->next) {
        if (value.kind != VALUE_NODE) {
            assign(reader, target, value.items[index++]);
            continue;
        }
        Value operands[] = {value, value_int(index++)};
        PythonVariable *name =
            target->kind == PHRASE_NAME ? variable_declare(reader, target) : NULL;
        Call item = function_call("operator.getitem", operands, 2);
        assign(reader, target, value_node(add_node(reader, target, item, name)));
    }
}

static void assign(Reader *reader, const Phrase *target, Value value) {
    if (target->kind == PHRASE_TUPLE || target->kind == PHRASE_LIST) {
        unpack(reader, target, value);
    } else if (is_place(target)) {
        Value operands[3] = {[2] = value};
        evaluate_place(reader, target, operands);
        store(reader, target, operands);
    } else {
        variable_set(reader, variable_declare(reader, target), value);
    }
}

// FX's `;  a = b = None`.
static bool is_freeing(Reader *reader, const Phrase *statement) {
    if (statement == reader->line.statements || !phrase_is(reader, statement->last, "None"))
        return false;
    for (const Phrase *target = statement->first; target->next; target = target->next)
        if (target->kind != PHRASE_NAME || variable_of(reader, target)->state == VARIABLE_UNSET)
            return false;
    return true;
}

// `v_1 = v;  v_1 += 1` leaves `v` as it was if it is a number.
static bool prepares_augmenting(const Reader *reader, const Phrase *statement) {
    const Phrase *next = statement->next;
    return next && next->kind == PHRASE_AUGMENT &&
           phrases_match(reader, next->first, statement->first);
}

// Before any other node, a second name for an input is FX's renaming of it.
static void note_alias(Reader *reader, const PythonVariable *name, Value value) {
    const Graph *graph = reader->graph;
    if (value.kind == VALUE_NODE && graph->live_count == reader->layout->inputs.count &&
        name->state != VARIABLE_SET && !layout_detail(graph, value.node).alias)
        detail_of(reader, value.node)->alias = name->name;
}

static void read_assignment(Reader *reader, const Phrase *statement) {
    if (is_freeing(reader, statement)) {
        for (const Phrase *target = statement->first; target->next; target = target->next)
            variable_of(reader, target)->state = VARIABLE_FREED;
        reader->frees_values = true;
        return;
    }
    bool gives_name =
        statement->first->kind == PHRASE_NAME && !prepares_augmenting(reader, statement);
    if (gives_name) {
        reader->name = variable_declare(reader, statement->first);
        reader->named = statement->last;
        while (reader->named->kind == PHRASE_GROUP)
            reader->named = reader->named->first;
    }
    Value value = read_expression(reader, statement->last, ROLE_VALUE);
    check_value(reader, statement->last, value);
    if (gives_name) {
        note_alias(reader, reader->name, value);
        variable_set(reader, reader->name, value);
        reader->name->declared = NULL;
    }
    for (const Phrase *target = gives_name ? statement->first->next : statement->first;
         target->next; target = target->next)
        assign(reader, target, value);
}

static void augment_place(Reader *reader, const Phrase *statement, const char *target) {
    const Phrase *place = statement->first;
    Value operands[3];
    evaluate_place(reader, place, operands);
    const char *getter = place->kind == PHRASE_INDEX ? "operator.getitem" : "getattr";
    bool is_global = operands[0].kind == VALUE_NAME && place->kind == PHRASE_ATTRIBUTE;
    Value pair[2];
    pair[0] = is_global ? read_expression(reader, place, ROLE_OPERAND)
                        : add_call(reader, place, function_call(getter, operands, 2));
    pair[1] = read_expression(reader, statement->last, ROLE_OPERAND);
    operands[2] = add_call(reader, statement, function_call(target, pair, 2));
    store(reader, place, operands);
}

static void read_augmented(Reader *reader, const Phrase *statement) {
    const char *target = python_operator(statement->op)->in_place;
    if (is_place(statement->first)) {
        augment_place(reader, statement, target);
        return;
    }
    PythonVariable *variable = variable_declare(reader, statement->first);
    Value operands[2];
    operands[0] = read_expression(reader, statement->first, ROLE_OPERAND);
    operands[1] = read_expression(reader, statement->last, ROLE_OPERAND);
    PythonVariable *name = following_name(reader, statement->first);
    Value result = value_node(
        add_node(reader, statement, function_call(target, operands, 2), name ? name : variable));
    // A tensor is its own result, so FX's later uses of the old name can stay with the old node.
    bool stays = name && operands[0].kind == VALUE_NODE && statement->op != OPERATOR_MATMUL &&
                 graph_call(reader->graph, operands[0].node)->hint == TYPE_TENSOR;
    if (!stays)
        variable_set(reader, variable, result);
    if (name) {
        variable_set(reader, name, result);
        next_statement(reader);
    }
}

static void read_statement(Reader *reader, const Phrase *statement) {
    switch (statement->kind) {
    case PHRASE_ASSIGN:
        read_assignment(reader, statement);
        break;
    case PHRASE_AUGMENT:
        read_augmented(reader, statement);
        break;
    case PHRASE_DECLARE:
        variable_declare(reader, statement->first);
        break;
    case PHRASE_DELETE:
        free_variable(reader, statement->first);
        break;
    case PHRASE_PASS:
        break;
    case PHRASE_DEF:
        FAIL_AT(reader, statement,
                "a function begins before the graph's 'return'; was the graph cut off?");
    default:
        read_expression(reader, statement, ROLE_VALUE);
    }
}

// A comment at the end of a line stays there if the line made a node, and else joins the next.
static void keep_remark(Reader *reader) {
    const Phrase *comment = reader->line.beside;
    if (graph_last(reader->graph) >= reader->first_of_line)
        detail_of(reader, graph_last(reader->graph))->remark = phrase_text(reader, comment);
    else
        read_comments(reader, comment);
}

// Reads up to the `return`.
static void read_body(Reader *reader) {
    reader->first_of_line = reader->graph->nodes.count;
    while (reader->statement->kind != PHRASE_RETURN) {
        read_statement(reader, reader->statement);
        if (!reader->statement->next) {
            if (reader->line.beside)
                keep_remark(reader);
            remember_line(reader);
        }
        next_statement(reader);
    }
}

// ---- The `return` ----

// Steps inside `pytree.tree_unflatten(outputs, self._out_spec)`.
static const Phrase *unwrap(Reader *reader, const Phrase *value) {
    reader->layout->unflattens = value->count == 3 &&
                                 phrase_calls(reader, value, "pytree.tree_unflatten") &&
                                 phrase_is(reader, value->last, "self._out_spec");
    return reader->layout->unflattens ? value->first->next : value;
}

// The arguments of `self._out_shuffle_graph(leaves..., outputs...)` that follow the leaves.
static Value evaluate_shuffled(Reader *reader, const Phrase *call) {
    const Strings *leaves = &reader->layout->leaves;
    if (!reader->layout->unflattens || !phrase_calls(reader, call, "self._out_shuffle_graph"))
        FAIL_AT(reader, call, "expected the outputs to go through self._out_shuffle_graph");
    const Phrase *argument = call->first->next;
    for (uint32_t i = 0; i < leaves->count; i++, argument = argument->next)
        if (!argument || !phrase_is(reader, argument, leaves->items[i]))
            FAIL_AT(reader, argument ? argument : call, "expected '%s'", leaves->items[i]);
    ValueVec outputs = {0};
    for (const Phrase *output = argument; output; output = output->next)
        evaluate_item(reader, output, ROLE_OPERAND, &outputs);
    return value_items(VALUE_TUPLE, outputs.items, outputs.count);
}

// FX may give each output a line, with a comment that describes it.
static void read_output_remarks(Reader *reader, const Phrase *outputs) {
    bool is_list = outputs->kind == PHRASE_TUPLE || outputs->kind == PHRASE_LIST;
    if (!is_list || !reader->line.beside)
        return;
    Strings remarks = {0};
    for (const Phrase *output = outputs->first; output; output = output->next) {
        const char *remark =
            take_remark(reader, output->start, output->next ? output->next->start : outputs->end);
        VEC_PUSH(&reader->graph->pool, remarks, remark);
        if (remark || reader->layout->output_remarks.count)
            reader->layout->output_remarks = remarks;
    }
}

// A file that stops at `return add` may have been cut within `add_1`. It was if a result is left
// over that FX would have freed, or whose name goes on from the file's last word.
static void check_not_cut_off(Reader *reader, const Phrase *statement, Value value) {
    const Graph *graph = reader->graph;
    const char *text = reader->source->text;
    uint32_t end = statement->end;
    if (end + strspn(text + end, " \t") < reader->source->size || strchr(")]}", text[end - 1]))
        return;
    const Phrase *last = statement;
    while (last->last)
        last = last->last;
    bool is_cut = !statement->first || value.kind == VALUE_NAME;
    for (uint32_t i = 0; i < reader->variables.count && !is_cut; i++) {
        const PythonVariable *variable = reader->variables.items[i];
        NodeId node = variable->value.kind == VALUE_NODE ? variable->value.node : 0;
        if (variable->state == VARIABLE_SET && node && !graph_node(graph, node)->users &&
            graph_call(graph, node)->form != FORM_INPUT)
            is_cut = reader->frees_values ||
                     strncmp(variable->name, text + last->start, last->end - last->start) == 0;
    }
    if (is_cut)
        report_fail(reader->pool->report, (Span){reader->source, end, end},
                    "the file seems to be cut off within the 'return'; if it is whole, end it with "
                    "a newline");
}

static void read_output(Reader *reader) {
    const Phrase *statement = reader->statement;
    Value value = NONE_VALUE;
    if (statement->first) {
        const Phrase *outputs = unwrap(reader, statement->first);
        bool is_shuffled = reader->layout->style == INPUTS_SHUFFLED;
        value = is_shuffled ? evaluate_shuffled(reader, outputs)
                            : read_expression(reader, outputs, ROLE_OPERAND);
        read_output_remarks(reader, outputs);
    }
    reader->layout->output_count = value_is_sequence(value) ? value.count : 1;
    Call call = {.form = FORM_OUTPUT, .arguments = &value, .count = 1};
    NodeId node = add_node(reader, statement, call, NULL);
    const char *remark = take_remark(reader, statement->end, UINT32_MAX);
    if (remark)
        detail_of(reader, node)->remark = remark;
    check_not_cut_off(reader, statement, value);
}

void read_function(Reader *reader) {
    read_inputs(reader);
    read_body(reader);
    read_output(reader);
}
