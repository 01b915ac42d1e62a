// Calls. FX prints some constants as calls too, such as `slice(1, 3, None)`: within another
// expression those are values, and every other call is a node.
#include <math.h>

#include "graph/text/reader.h"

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

static Value constant_call(Pool *pool, const Call *call, VariableRole role) {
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

Value evaluate_call(Reader *reader, const Phrase *phrase, VariableRole role) {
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
