// Binding a call's arguments to a schema, as Python's argument parser does.
#include "eval/eval.h"

static bool accepts_reference(const Evaluator *evaluator, const Parameter *parameter,
                              ValueClass value_class) {
    switch (parameter->kind) {
    case PARAMETER_TENSOR:
        return value_class == CLASS_TENSOR || value_class == CLASS_ANY;
    case PARAMETER_SCALAR:
    case PARAMETER_INT:
    case PARAMETER_REAL:
    case PARAMETER_BOOL:
        // A new node may not pass a symbol where the op would need its value.
        return (value_class == CLASS_SCALAR || value_class == CLASS_ANY) &&
               (parameter->symbolic || !evaluator->in_rule);
    default:
        return value_class == CLASS_OBJECT || value_class == CLASS_ANY;
    }
}

static bool accepts_item(const Evaluator *evaluator, const Parameter *parameter, Value value) {
    ParameterKind kind = parameter->kind;
    if (kind == PARAMETER_ANY)
        return true;
    if (is_reference(value) || value.kind == VALUE_SIZE)
        return evaluator &&
               accepts_reference(evaluator, parameter,
                                 is_reference(value) ? reference_class(evaluator, value)
                                                     : CLASS_SCALAR);
    switch (value.kind) {
    case VALUE_BOOL:
        return kind == PARAMETER_BOOL || kind == PARAMETER_SCALAR;
    case VALUE_INT:
        return kind == PARAMETER_INT || kind == PARAMETER_REAL || kind == PARAMETER_SCALAR ||
               kind == PARAMETER_DEVICE;
    case VALUE_REAL:
        return kind == PARAMETER_REAL || kind == PARAMETER_SCALAR;
    case VALUE_STRING:
        return kind == PARAMETER_STRING || kind == PARAMETER_DEVICE;
    case VALUE_DTYPE:
        return kind == PARAMETER_DTYPE;
    case VALUE_DEVICE:
        return kind == PARAMETER_DEVICE;
    case VALUE_NAME:
        return kind == PARAMETER_LAYOUT || kind == PARAMETER_MEMORY_FORMAT ||
               kind == PARAMETER_OBJECT;
    default:
        return value.kind == VALUE_OPAQUE && (kind == PARAMETER_OBJECT || kind == PARAMETER_SCALAR);
    }
}

bool parameter_accepts(const Evaluator *evaluator, const Parameter *parameter, Value value) {
    if (value.kind == VALUE_NONE && parameter->optional)
        return true;
    if (!parameter->is_list)
        return accepts_item(evaluator, parameter, value);
    if (value_is_sequence(value)) {
        for (uint32_t i = 0; i < value.count; i++)
            if (!(value.items[i].kind == VALUE_NONE && parameter->items_optional) &&
                !accepts_item(evaluator, parameter, value.items[i]))
                return false;
        return true;
    }
    ValueClass value_class = is_reference(value) ? reference_class(evaluator, value) : CLASS_OBJECT;
    if (value_class == CLASS_ANY ||
        value_class == (parameter->kind == PARAMETER_TENSOR ? CLASS_TENSORS : CLASS_SCALARS))
        return true;
    return parameter->length && accepts_item(evaluator, parameter, value);
}

static Value repeat(Pool *pool, const Parameter *parameter, Value item) {
    uint32_t count = parameter->length ? parameter->length : 1;
    Value *items = pool_take(pool, count * sizeof *items);
    for (uint32_t i = 0; i < count; i++)
        items[i] = item;
    return value_items(VALUE_LIST, items, count);
}

Value parameter_normalize(Pool *pool, const Parameter *parameter, Value value) {
    if (parameter->kind == PARAMETER_DEVICE && value.kind == VALUE_STRING)
        value.kind = VALUE_DEVICE;
    if (!parameter->is_list || parameter->kind != PARAMETER_INT)
        return value;
    if (value.kind == VALUE_INT || value.kind == VALUE_SIZE)
        return repeat(pool, parameter, value);
    return value_is_sequence(value) && value.count == 1 && parameter->length > 1
               ? repeat(pool, parameter, value.items[0])
               : value;
}

static bool is_one_number(const Evaluator *evaluator, Value value) {
    return value_is_number(value) || value.kind == VALUE_SIZE ||
           (is_reference(value) && reference_class(evaluator, value) == CLASS_SCALAR);
}

// The parameter that takes the rest of the positional arguments, as in `x.view(2, 3)`; or -1.
static int gathering_parameter(const Evaluator *evaluator, const Signature *signature,
                               const Call *call) {
    if (!signature->positional)
        return -1;
    uint32_t last = signature->positional - 1;
    const Parameter *parameter = &signature->parameters[last];
    bool spread = parameter->is_list && parameter->kind == PARAMETER_INT &&
                  last <= (signature->parameters[0].kind == PARAMETER_TENSOR) &&
                  last < call->count - call->keyword_count &&
                  is_one_number(evaluator, call->arguments[last]);
    return parameter->takes_rest || spread ? (int)last : -1;
}

static int keyword_place(const Signature *signature, const char *name) {
    static const char synonyms[][2][10] = {
        {"input", "self"}, {"axis", "dim"}, {"keepdims", "keepdim"}};
    int place = signature_find(signature, name);
    for (size_t i = 0; place < 0 && i < COUNT_OF(synonyms); i++)
        if (same_text(synonyms[i][0], name))
            place = signature_find(signature, synonyms[i][1]);
    return place;
}

// Python's functions take these beyond their schemas, and with these values they change nothing.
static bool is_idle_keyword(const char *name, Value value) {
    if (same_text(name, "out"))
        return value.kind == VALUE_NONE;
    return same_text(name, "requires_grad") && value.kind == VALUE_BOOL && !value.integer;
}

// A variadic op's further arguments go in one operand: a tuple of them, then a dict of keywords.
static bool place_arguments(Evaluator *evaluator, const Signature *signature, const Call *call,
                            Value *operands) {
    uint32_t given = call->count - call->keyword_count;
    int gathering = gathering_parameter(evaluator, signature, call);
    uint32_t direct = gathering >= 0 ? (uint32_t)gathering : signature->positional;
    direct = given < direct ? given : direct;
    for (uint32_t i = 0; i < signature->count; i++)
        operands[i] = i < direct ? call->arguments[i] : (Value){0};
    Value rest =
        value_items(VALUE_LIST, given > direct ? call->arguments + direct : NULL, given - direct);
    if (gathering >= 0) {
        operands[gathering] = rest;
        rest = value_items(VALUE_LIST, NULL, 0);
    }
    ValueVec others = {0};
    for (uint32_t i = 0; i < call->keyword_count; i++) {
        int place = keyword_place(signature, call->keywords[i]);
        if (place < 0 && is_idle_keyword(call->keywords[i], call->arguments[given + i]))
            continue;
        if (place >= 0 ? operands[place].kind != VALUE_UNSET : !signature->variadic)
            return false;
        if (place >= 0) {
            operands[place] = call->arguments[given + i];
        } else {
            VEC_PUSH(evaluator->scratch, others, value_text(VALUE_STRING, call->keywords[i]));
            VEC_PUSH(evaluator->scratch, others, call->arguments[given + i]);
        }
    }
    if (!signature->variadic)
        return rest.count == 0;
    Value parts[] = {rest, value_items(VALUE_DICT, others.items, others.count)};
    operands[signature->count] =
        value_items(VALUE_TUPLE, pool_copy(evaluator->scratch, parts, sizeof parts), 2);
    return true;
}

bool bind_signature(Evaluator *evaluator, const Signature *signature, Tags tags, bool chosen,
                    const Call *call, Value *operands) {
    if (!place_arguments(evaluator, signature, call, operands))
        return false;
    for (uint32_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        Value value = operands[i];
        if (value.kind == VALUE_UNSET) {
            operands[i] = parameter->fallback;
            if (parameter->fallback.kind == VALUE_UNSET)
                return false;
            continue;
        }
        bool is_number = is_one_number(evaluator, value);
        bool wrapped = (tags & TAG_WRAPS_NUMBERS) && parameter->kind == PARAMETER_TENSOR &&
                       !parameter->is_list && !parameter->written && is_number;
        if (!chosen && !wrapped && !parameter_accepts(evaluator, parameter, value))
            return false;
        operands[i] = is_number && parameter->is_list
                          ? repeat(evaluator->scratch, parameter, value)
                          : parameter_normalize(evaluator->scratch, parameter, value);
    }
    return true;
}

static bool bind_overload(Evaluator *evaluator, const Op *op, bool chosen, const Call *call,
                          BoundCall *bound) {
    Value *operands = pool_take(evaluator->scratch, (op->signature.count + 1) * sizeof *operands);
    *bound = (BoundCall){.op = op, .operands = operands};
    return bind_signature(evaluator, &op->signature, op->possible_tags, chosen, call, operands);
}

bool bind_call(Evaluator *evaluator, const OpRef *ref, const Call *call, BoundCall *bound) {
    if (ref->op)
        return bind_overload(evaluator, ref->op, !evaluator->in_rule, call, bound);
    for (uint32_t i = 0; i < ref->family->overloads.count; i++)
        if (bind_overload(evaluator, ref->family->overloads.items[i], false, call, bound))
            return true;
    return false;
}
