// Expressions to values, in Python's order of evaluation. Calls are in read_call.c.
#include "graph/text/reader.h"

Value add_call(Reader *reader, const Phrase *phrase, Call call) {
    return value_node(
        add_node(reader, phrase, call, phrase == reader->named ? reader->name : NULL));
}

Value evaluate_string(Reader *reader, const Phrase *string) {
    Value value = {.kind = VALUE_STRING};
    value.text = phrase_string(reader->parser.pool, reader->source, string, &value.count);
    return value;
}

static Value opaque_text(Reader *reader, const Phrase *phrase) {
    return value_text(VALUE_OPAQUE,
                      pool_string(reader->parser.pool, reader->source->text + phrase->start,
                                  phrase->end - phrase->start));
}

static bool is_unusual(const Reader *reader, const Phrase *phrase) {
    return is_unusual_literal(reader->source->text + phrase->start, phrase->end - phrase->start);
}

// False if it does not fit.
static bool parse_integer(const Reader *reader, const Phrase *digits, int sign, int64_t *value) {
    const char *at = reader->source->text + digits->start;
    const char *end = reader->source->text + digits->end;
    int letter = end - at > 2 ? at[1] : '0';
    int base = strchr("xX", letter) ? 16 : strchr("oO", letter) ? 8 : strchr("bB", letter) ? 2 : 10;
    *value = 0;
    for (at += base == 10 ? 0 : 2; at < end; at++) {
        int digit = *at <= '9' ? *at - '0' : *at >= 'a' ? *at - 'a' + 10 : *at - 'A' + 10;
        if (*at != '_' && (__builtin_mul_overflow(*value, base, value) ||
                           __builtin_add_overflow(*value, sign * digit, value)))
            return false;
    }
    return true;
}

static Value evaluate_integer(Reader *reader, const Phrase *phrase) {
    bool is_negative = phrase->kind == PHRASE_UNARY;
    int64_t integer = 0;
    if (parse_integer(reader, is_negative ? phrase->first : phrase, is_negative ? -1 : 1, &integer))
        return value_int(integer);
    if (!is_unusual(reader, phrase))
        FAIL_AT(reader, phrase, "write an integer past 64 bits in plain decimal digits");
    return opaque_text(reader, phrase);
}

// FX prints a builtin type, as in `dtype=float`, by its repr.
static Value evaluate_repr(Reader *reader, const Phrase *phrase) {
    Value repr = opaque_text(reader, phrase);
    if (!starts_with(repr.text, "<class '"))
        return repr;
    const char *name = repr.text + strlen("<class '");
    size_t size = strcspn(name, "'");
    return is_among(name, size, " bool int float complex str list tuple dict NoneType ")
               ? value_text(VALUE_NAME, pool_string(reader->parser.pool, name, size))
               : repr;
}

void evaluate_item(Reader *reader, const Phrase *item, VariableRole role, ValueVec *values) {
    bool is_starred = item->kind == PHRASE_STAR;
    Value value = read_expression(reader, is_starred ? item->first : item, role);
    if (!is_starred) {
        VEC_PUSH(reader->parser.pool, *values, value);
        return;
    }
    if (!value_is_sequence(value))
        FAIL_AT(reader, item, "only a list that is written out can be unpacked with '*'");
    for (uint32_t i = 0; i < value.count; i++)
        VEC_PUSH(reader->parser.pool, *values, value.items[i]);
}

static Value evaluate_items(Reader *reader, const Phrase *phrase, ValueKind kind,
                            VariableRole role) {
    ValueVec values = {0};
    VEC_RESERVE(reader->parser.pool, values, phrase->count);
    for (const Phrase *item = phrase->first; item; item = item->next)
        evaluate_item(reader, item, role == ROLE_VALUE ? ROLE_OPERAND : role, &values);
    return value_items(kind, values.items, values.count);
}

static Value evaluate_set(Reader *reader, const Phrase *phrase) {
    Value *parts = POOL_ARRAY(reader->parser.pool, Value, 4);
    parts[3] = evaluate_items(reader, phrase, VALUE_LIST, ROLE_OPERAND);
    parts[0] = value_text(VALUE_NAME, "set");
    parts[1] = value_items(VALUE_TUPLE, &parts[3], 1);
    parts[2] = value_items(VALUE_DICT, NULL, 0);
    return value_items(VALUE_CONSTRUCT, parts, 3);
}

static Value evaluate_unary(Reader *reader, const Phrase *phrase) {
    bool negates = phrase->op == OPERATOR_NEGATE;
    if (negates && phrase->first->kind == PHRASE_INTEGER)
        return evaluate_integer(reader, phrase);
    if (is_unusual(reader, phrase))
        return opaque_text(reader, phrase);
    Value operand = read_expression(reader, phrase->first, ROLE_OPERAND);
    if (negates && operand.kind == VALUE_REAL)
        return value_real(-operand.real);
    if (negates && operand.kind == VALUE_INT && operand.integer != INT64_MIN)
        return value_int(-operand.integer);
    if (phrase->op == OPERATOR_PLUS && (operand.kind == VALUE_INT || operand.kind == VALUE_REAL))
        return operand;
    return add_call(reader, phrase,
                    function_call(python_operator(phrase->op)->target, &operand, 1));
}

static Value evaluate_pair(Reader *reader, const Phrase *phrase, const char *target) {
    Value operands[2];
    operands[0] = read_expression(reader, phrase->first, ROLE_OPERAND);
    operands[1] = read_expression(reader, phrase->last, ROLE_OPERAND);
    return add_call(reader, phrase, function_call(target, operands, 2));
}

static Value evaluate_name(Reader *reader, const Phrase *phrase) {
    const PythonVariable *variable =
        phrase->kind == PHRASE_NAME ? variable_of(reader, phrase) : NULL;
    if (variable && variable->state == VARIABLE_SET) {
        check_value(reader, phrase, variable->value);
        return variable->value;
    }
    Text path = {.pool = reader->parser.pool};
    if (read_path(reader, phrase, &path))
        return path_value(reader, phrase, text_string(&path));
    if (variable) // None, True or False
        return path_value(reader, phrase, variable->name);
    Value operands[2];
    operands[0] = read_expression(reader, phrase->first, ROLE_OPERAND);
    operands[1] = value_text(VALUE_STRING, opaque_text(reader, phrase->last).text);
    return add_call(reader, phrase, function_call("getattr", operands, 2));
}

Value evaluate_receiver(Reader *reader, const Phrase *phrase) {
    Value value = read_expression(reader, phrase, ROLE_OPERAND);
    while (phrase->kind == PHRASE_GROUP)
        phrase = phrase->first;
    if (phrase->kind == PHRASE_NAME && (value.kind == VALUE_LIST || value.kind == VALUE_DICT))
        FAIL_AT(reader, phrase, "a graph cannot change a list or a dict; write it out whole");
    return value;
}

Value read_expression(Reader *reader, const Phrase *phrase, VariableRole role) {
    switch (phrase->kind) {
    case PHRASE_NAME:
    case PHRASE_ATTRIBUTE:
        return evaluate_name(reader, phrase);
    case PHRASE_INTEGER:
        return evaluate_integer(reader, phrase);
    case PHRASE_REAL:
        return value_real(parse_real(reader->parser.pool, reader->source->text + phrase->start,
                                     phrase->end - phrase->start));
    case PHRASE_STRING:
        return evaluate_string(reader, phrase);
    case PHRASE_LITERAL:
        return opaque_text(reader, phrase);
    case PHRASE_REPR:
        return evaluate_repr(reader, phrase);
    case PHRASE_ELLIPSIS:
        return (Value){.kind = VALUE_ELLIPSIS};
    case PHRASE_EMPTY:
        return NONE_VALUE;
    case PHRASE_GROUP:
        return is_unusual(reader, phrase) ? opaque_text(reader, phrase)
                                          : read_expression(reader, phrase->first, role);
    case PHRASE_TUPLE:
        return evaluate_items(reader, phrase, VALUE_TUPLE, role);
    case PHRASE_LIST:
        return evaluate_items(reader, phrase, VALUE_LIST, role);
    case PHRASE_DICT:
        return evaluate_items(reader, phrase, VALUE_DICT, role);
    case PHRASE_SLICE:
        return evaluate_items(reader, phrase, VALUE_SLICE, role);
    case PHRASE_SET:
        return evaluate_set(reader, phrase);
    case PHRASE_INDEX:
        return evaluate_pair(reader, phrase, "operator.getitem");
    case PHRASE_BINARY:
        return evaluate_pair(reader, phrase, python_operator(phrase->op)->target);
    case PHRASE_UNARY:
        return evaluate_unary(reader, phrase);
    case PHRASE_CALL:
        return is_unusual(reader, phrase) ? opaque_text(reader, phrase)
                                          : evaluate_call(reader, phrase, role);
    default:
        FAIL_AT(reader, phrase, "expected a value");
    }
}
