// Calls of mutating ops within a functionalizing wrapper.
//
// Both versions take the op, then its arguments by name, and return its results (None in place of
// no result) and then new values for what it writes. In version 1 those are the written arguments.
// In version 2 they are the tensors of `_all_bases`, and a written argument `x` is given as
// `_x_base_index`, with further `_x_...` keywords if it is a view of that base or a list.
#include "dsl/eval.h"

Value wrapper_keyword(const Call *call, const char *name) {
    for (uint32_t i = 0; i < call->keyword_count; i++)
        if (same_text(call->keywords[i], name))
            return call->arguments[call->count - call->keyword_count + i];
    return (Value){0};
}

// Which base a written argument is: -1 for None, and -2 unless it is the whole of one.
static int64_t base_index(Pool *pool, const Call *call, const char *name, Value bases) {
    static const char view_keywords[][10] = {"size", "slice_dim"};
    for (size_t i = 0; i < COUNT_OF(view_keywords); i++)
        if (wrapper_keyword(call, pool_format(pool, "_%s_%s", name, view_keywords[i])).kind !=
            VALUE_UNSET)
            return -2;
    Value index = wrapper_keyword(call, pool_format(pool, "_%s_base_index", name));
    if (index.kind == VALUE_NONE)
        return -1;
    bool valid = index.kind == VALUE_INT && value_is_sequence(bases) &&
                 (uint64_t)index.integer < bases.count;
    return valid ? index.integer : -2;
}

bool wrapper_read(Evaluator *evaluator, const Call *call, Meaning *meaning, Reading *inner) {
    Subject *subject = evaluator->subject;
    bool names_op = call->count == call->keyword_count + 1 && call->arguments[0].kind == VALUE_NAME;
    const OpRef *ref = names_op ? ops_find(subject->ops, call->arguments[0].text) : NULL;
    if (!ref || !ref->op)
        return false;
    const Signature *signature = &ref->op->signature;
    Value *operands = POOL_ARRAY(evaluator->scratch, Value, signature->count + 1);
    int32_t *written = POOL_ARRAY(subject->pool, int32_t, signature->count);
    Value bases = wrapper_keyword(call, BASES_KEYWORD);
    uint32_t first = ref->op->result_count ? ref->op->result_count : 1;
    bool by_bases = meaning->wrapper == TAG_FUNCTIONALIZES_V2;
    bool visible = true;
    meaning->result_count = first + (by_bases && value_is_sequence(bases) ? bases.count : 0);
    for (uint32_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        Value given = wrapper_keyword(call, parameter->name);
        written[i] = parameter->written && !by_bases ? (int32_t)meaning->result_count++ : -1;
        if (parameter->written && by_bases) {
            int64_t base = base_index(evaluator->scratch, call, parameter->name, bases);
            given = base >= 0 ? bases.items[base] : base == -1 ? NONE_VALUE : UNKNOWN_VALUE;
            written[i] = base >= 0 ? (int32_t)(first + base) : -1;
            for (uint32_t j = 0; base >= 0 && j < i; j++)
                visible &= written[j] != written[i];
        }
        operands[i] = given.kind == VALUE_UNSET
                          ? parameter->fallback
                          : parameter_normalize(evaluator->scratch, parameter, given);
        visible &= operands[i].kind > VALUE_UNKNOWN;
    }
    meaning->written_results = visible ? written : NULL;
    *inner = (Reading){.op = ref->op, .operands = operands};
    return true;
}

// Version 1 if the graph already uses it, so that a graph keeps to one.
static bool prefers_bases(const Subject *subject) {
    for (uint32_t i = 1; i < subject->meanings.count; i++)
        if (subject->meanings.items[i]->wrapper)
            return subject->meanings.items[i]->wrapper == TAG_FUNCTIONALIZES_V2;
    return true;
}

Value wrapper_make(Evaluator *evaluator, const Expr *expr, const Reading *reading) {
    Pool *pool = evaluator->scratch;
    const Signature *signature = &reading->op->signature;
    bool by_bases = prefers_bases(evaluator->subject);
    for (uint32_t i = 0; i < signature->count; i++)
        by_bases &= !(signature->parameters[i].written && signature->parameters[i].is_list);
    const OpRef *wrapper = ops_spelled(
        evaluator->subject->ops, by_bases ? "engine.functionalize_v2" : "engine.functionalize_v1");
    if (!wrapper)
        return doubt(evaluator, expr, "there is no wrapper for an op that writes");

    Value *arguments = POOL_ARRAY(pool, Value, signature->count + 2);
    const char **keywords = POOL_ARRAY(pool, const char *, signature->count + 1);
    ValueVec bases = {0};
    arguments[0] = value_text(VALUE_NAME, reading->op->name);
    for (uint32_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        bool is_base = by_bases && parameter->written;
        keywords[i] =
            is_base ? pool_format(pool, "_%s_base_index", parameter->name) : parameter->name;
        arguments[i + 1] = reading->operands[i];
        if (is_base && reading->operands[i].kind != VALUE_NONE) {
            arguments[i + 1] = value_int(bases.count);
            VEC_PUSH(pool, bases, reading->operands[i]);
        }
    }
    keywords[signature->count] = BASES_KEYWORD;
    arguments[signature->count + 1] = value_items(VALUE_LIST, bases.items, bases.count);
    uint32_t keyword_count = signature->count + by_bases;
    return value_node(subject_make(evaluator->subject, &(Call){.form = FORM_FUNCTION,
                                                               .target = wrapper->family->name,
                                                               .count = keyword_count + 1,
                                                               .keyword_count = keyword_count,
                                                               .arguments = arguments,
                                                               .keywords = keywords}));
}
