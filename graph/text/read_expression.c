// Expressions to values, in Python's order of evaluation.
//
// FX prints some constants as calls, such as `slice(1, 3, None)`. Within another expression those
// are values, and every other call is a node.
#include <math.h>

#include "graph/text/reader.h"

// ---- Calls ----

typedef struct WrittenArguments {
    ValueVec values;
    Strings keywords;
    Table seen;
} WrittenArguments;

static void add_keyword(Reader *reader, const Phrase *place, WrittenArguments *arguments,
                        const char *name, Value value) {
    Pool *pool = reader->parser.pool;
    uint32_t known = arguments->seen.count;
    name = table_intern(pool, &arguments->seen, name, strlen(name));
    if (arguments->seen.count == known)
        FAIL_AT(reader, place, "the argument '%s' is given twice", name);
    VEC_PUSH(pool, arguments->keywords, name);
    VEC_PUSH(pool, arguments->values, value);
}

static void add_keywords(Reader *reader, const Phrase *phrase, WrittenArguments *arguments) {
    Value dict = read_expression(reader, phrase->first, ROLE_ARGUMENT);
    bool is_fit = dict.kind == VALUE_DICT;
    for (uint32_t i = 0; is_fit && i < dict.count; i += 2) {
        Value key = dict.items[i];
        is_fit = key.kind == VALUE_STRING && strlen(key.text) == key.count;
        if (is_fit)
            add_keyword(reader, phrase, arguments, key.text, dict.items[i + 1]);
    }
    if (!is_fit)
        FAIL_AT(reader, phrase, "only a dict of names that is written out can follow '**'");
}

// Appends to the arguments that `call` has, which is at most a receiver.
static void read_arguments(Reader *reader, const Phrase *phrase, Call *call) {
    Pool *pool = reader->parser.pool;
    WrittenArguments arguments = {0};
    VEC_RESERVE(pool, arguments.values, phrase->count);
    if (call->count)
        VEC_PUSH(pool, arguments.values, call->arguments[0]);
    for (const Phrase *argument = phrase->first->next; argument; argument = argument->next) {
        const Phrase *name = argument->first;
        if (argument->kind == PHRASE_KEYWORD)
            add_keyword(
                reader, argument, &arguments,
                pool_string(pool, reader->source->text + name->start, name->end - name->start),
                read_expression(reader, argument->last, ROLE_ARGUMENT));
        else if (argument->kind == PHRASE_DOUBLE_STAR)
            add_keywords(reader, argument, &arguments);
        else if (arguments.keywords.count)
            FAIL_AT(reader, argument, "an argument with no name follows one with a name");
        else
            evaluate_item(reader, argument, ROLE_ARGUMENT, &arguments.values);
    }
    call->arguments = arguments.values.items;
    call->count = arguments.values.count;
    call->keywords = arguments.keywords.items;
    call->keyword_count = arguments.keywords.count;
}

static bool has_one(const Call *call, ValueKind kind) {
    return call->count == 1 && !call->keyword_count && call->arguments[0].kind == kind;
}

// UNSET if it is not given.
static Value argument(const Call *call, uint32_t position, const char *keyword) {
    uint32_t positional = call->count - call->keyword_count;
    for (uint32_t i = 0; i < call->keyword_count; i++)
        if (same_text(call->keywords[i], keyword))
            return call->arguments[positional + i];
    return position < positional ? call->arguments[position] : (Value){0};
}

// Each of these gives UNSET for arguments that make no constant.
static Value device_constant(Pool *pool, const Call *call) {
    Value type = argument(call, 0, "type");
    Value index = argument(call, 1, "index");
    if (type.kind != VALUE_STRING || call->count != (index.kind == VALUE_UNSET ? 1 : 2))
        return (Value){0};
    if (index.kind == VALUE_INT && index.integer >= 0)
        type.text = pool_format(pool, "%s:%lld", type.text, (long long)index.integer);
    else if (index.kind != VALUE_UNSET && index.kind != VALUE_NONE)
        return (Value){0};
    const char *rest = type.text + strcspn(type.text, ":");
    size_t digits = *rest ? strspn(rest + 1, "0123456789") : 0;
    bool is_valid = !*rest || (digits && digits < 10 && !rest[1 + digits]);
    return is_valid ? value_text(VALUE_DEVICE, type.text) : (Value){0};
}

static Value slice_constant(Pool *pool, const Call *call) {
    if (call->keyword_count || !call->count || call->count > 3)
        return (Value){0};
    Value *parts = POOL_ARRAY(pool, Value, 3);
    parts[0] = parts[1] = parts[2] = NONE_VALUE;
    memcpy(parts + (call->count == 1), call->arguments, call->count * sizeof(Value));
    return value_items(VALUE_SLICE, parts, 3);
}

static Value float_constant(Value text) {
    if (same_text(text.text, "nan"))
        return value_real(NAN);
    if (same_text(text.text + (*text.text == '-' || *text.text == '+'), "inf"))
        return value_real(*text.text == '-' ? -INFINITY : INFINITY);
    return (Value){0};
}

static Value construction(Pool *pool, const Call *call) {
    uint32_t positional = call->count - call->keyword_count;
    Value *parts = POOL_ARRAY(pool, Value, 3 + 2 * call->keyword_count);
    for (uint32_t i = 0; i < call->keyword_count; i++) {
        if (!is_identifier(call->keywords[i], strlen(call->keywords[i])))
            return (Value){0};
        parts[3 + 2 * i] = value_text(VALUE_STRING, call->keywords[i]);
        parts[4 + 2 * i] = call->arguments[positional + i];
    }
    parts[0] = value_text(VALUE_NAME, call->target);
    parts[1] = value_items(VALUE_TUPLE, call->arguments, positional);
    parts[2] = value_items(VALUE_DICT, parts + 3, 2 * call->keyword_count);
    return value_items(VALUE_CONSTRUCT, parts, 3);
}

static Value constant_call(Pool *pool, const Call *call, ExpressionRole role) {
    const char *target = call->target;
    if (has_one(call, VALUE_STRING) && same_text(target, OPAQUE_FUNCTION))
        return value_text(VALUE_OPAQUE, call->arguments[0].text);
    if (has_one(call, VALUE_STRING) && same_text(target, "float"))
        return float_constant(call->arguments[0]);
    if (role == ROLE_VALUE)
        return (Value){0};
    if (same_text(target, "device") || same_text(target, "torch.device"))
        return device_constant(pool, call);
    if (same_text(target, "slice"))
        return slice_constant(pool, call);
    if (role == ROLE_ARGUMENT && same_text(target, "torch.Size") &&
        (has_one(call, VALUE_LIST) || has_one(call, VALUE_TUPLE)))
        return value_items(VALUE_TUPLE, call->arguments[0].items, call->arguments[0].count);
    return is_constructor(target) ? construction(pool, call) : (Value){0};
}

// FX prints a tensor that is an argument as `torch.Tensor(size=[2], dtype=float32)`.
static bool is_tensor_summary(const Reader *reader, const Phrase *phrase) {
    const Phrase *size = phrase->first->next;
    return phrase->count == 3 && size->kind == PHRASE_KEYWORD &&
           phrase_is(reader, size->first, "size") && phrase_calls(reader, phrase, "torch.Tensor");
}

// A method, or a call of a value.
static Value call_on_value(Reader *reader, const Phrase *phrase) {
    const Phrase *callee = phrase->first;
    bool is_method = callee->kind == PHRASE_ATTRIBUTE;
    Value receiver = evaluate_receiver(reader, is_method ? callee->first : callee);
    Call call = {.form = FORM_METHOD, .target = "__call__", .arguments = &receiver, .count = 1};
    if (is_method)
        call.target = pool_string(reader->parser.pool, reader->source->text + callee->last->start,
                                  callee->last->end - callee->last->start);
    else if (receiver.kind == VALUE_OPAQUE)
        call = function_call(receiver.text, NULL, 0);
    read_arguments(reader, phrase, &call);
    return add_call(reader, phrase, call);
}

// What the writer makes of a method whose name is no identifier: `getattr(x, 'in')(y)`.
static bool is_named_method(Reader *reader, const Phrase *callee) {
    return callee->count == 3 && phrase_calls(reader, callee, "getattr") &&
           callee->last->kind == PHRASE_STRING &&
           variable_of(reader, callee->first)->state != VARIABLE_SET;
}

static Value call_named_method(Reader *reader, const Phrase *phrase) {
    Value receiver = evaluate_receiver(reader, phrase->first->first->next);
    Call call = {.form = FORM_METHOD, .arguments = &receiver, .count = 1};
    call.target = evaluate_string(reader, phrase->first->last).text;
    read_arguments(reader, phrase, &call);
    return add_call(reader, phrase, call);
}

static Value evaluate_call(Reader *reader, const Phrase *phrase, ExpressionRole role) {
    Text path = {.pool = reader->parser.pool};
    if (read_path(reader, phrase, &path))
        return path_value(reader, phrase, text_string(&path));
    if (!read_path(reader, phrase->first, &path))
        return is_named_method(reader, phrase->first) ? call_named_method(reader, phrase)
                                                      : call_on_value(reader, phrase);
    if (is_tensor_summary(reader, phrase))
        return value_text(VALUE_OPAQUE, phrase_text(reader, phrase));
    Call call = {0};
    read_arguments(reader, phrase, &call);
    path_callee(reader, phrase->first, text_string(&path), &call);
    Value constant = {0};
    if (call.form == FORM_FUNCTION)
        constant = constant_call(path.pool, &call, role);
    return constant.kind == VALUE_UNSET ? add_call(reader, phrase, call) : constant;
}

// ---- All other expressions ----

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

// For the second character of an integer.
static int base_of_letter(int letter) {
    if (strchr("xX", letter))
        return 16;
    if (strchr("oO", letter))
        return 8;
    return strchr("bB", letter) ? 2 : 10;
}

// False if it does not fit.
static bool parse_integer(const Reader *reader, const Phrase *digits, int sign, int64_t *value) {
    const char *at = reader->source->text + digits->start;
    const char *end = reader->source->text + digits->end;
    int letter = end - at > 2 ? at[1] : '0';
    int base = base_of_letter(letter);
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

void evaluate_item(Reader *reader, const Phrase *item, ExpressionRole role, ValueVec *values) {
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
                            ExpressionRole role) {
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

Value read_expression(Reader *reader, const Phrase *phrase, ExpressionRole role) {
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
