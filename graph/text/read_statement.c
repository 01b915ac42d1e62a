// The statements of a body. FX spells a node that writes in place as two statements on one line,
// `v += 1;  v_1 = v`, of which the second only names it.
#include "graph/text/reader.h"

void next_statement(Reader *reader) {
    if (reader->statement && reader->statement->next) {
        reader->statement = reader->statement->next;
        return;
    }
    if (reader->has_inputs)
        pool_release(reader->parser.pool, (PoolMark){0});
    reader->line = parse_graph_line(&reader->parser);
    reader->statement = reader->line.statements;
    reader->named = NULL;
    for (const Phrase *comment = reader->line.above; comment; comment = comment->next)
        read_comment(reader, place_of(reader, comment));
    if (!reader->statement)
        report_fail(reader->pool->report,
                    (Span){reader->source, reader->parser.at, reader->parser.at},
                    "the graph ends here, with no 'return'; was it cut off?");
}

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
static void keep_remark(Reader *reader, NodeId first_of_line) {
    const Phrase *comment = reader->line.beside;
    if (graph_last(reader->graph) >= first_of_line) {
        detail_of(reader, graph_last(reader->graph))->remark = phrase_text(reader, comment);
        return;
    }
    for (const Phrase *each = comment; each; each = each->next)
        read_comment(reader, place_of(reader, each));
}

void read_body(Reader *reader) {
    NodeId first_of_line = reader->graph->nodes.count;
    while (reader->statement->kind != PHRASE_RETURN) {
        read_statement(reader, reader->statement);
        if (!reader->statement->next) {
            if (reader->line.beside)
                keep_remark(reader, first_of_line);
            first_of_line = reader->graph->nodes.count;
        }
        next_statement(reader);
    }
}
