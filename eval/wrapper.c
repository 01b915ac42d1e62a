// Calls of mutating ops within a functionalizing wrapper.
//
// Both versions take the op, then its arguments by name, and return its results (None in place of
// no result) and then new values for what it writes. In version 1 those are the written arguments.
// In version 2 they are the tensors of `_all_bases`, and a written argument `x` is given as
// `_x_base_index`, with further `_x_...` keywords if it is a view of that base or a list. Only
// version 1 has a result for a written argument that is None; so that rules match alike, version 2
// counts one after the last, which no graph reads.
#include "eval/wrapper.h"

static const char view_words[VIEW_NUMBERS][16] = {"size",      "stride",      "storage_offset",
                                                  "slice_dim", "slice_start", "slice_end"};

Value wrapper_keyword(const Call *call, const char *name) {
    for (uint32_t i = 0; i < call->keyword_count; i++)
        if (same_text(call->keywords[i], name))
            return call->arguments[call->count - call->keyword_count + i];
    return (Value){0};
}

static const char *keyword_for(Pool *pool, const char *name, const char *word) {
    return pool_format(pool, "_%s_%s", name, word);
}

Value wrapper_bases(const Call *call) {
    Value bases = wrapper_keyword(call, BASES_KEYWORD);
    return value_is_sequence(bases) ? bases : value_items(VALUE_LIST, NULL, 0);
}

Value wrapper_list_length(Pool *pool, const Call *call, const char *name) {
    Value length = wrapper_keyword(call, keyword_for(pool, name, "length"));
    bool valid = length.kind == VALUE_INT && (uint64_t)length.integer <= call->keyword_count;
    return valid || length.kind == VALUE_NONE ? length : (Value){0};
}

bool wrapper_placement(Pool *pool, const Call *call, const char *name, Placement *placement) {
    Value index = wrapper_keyword(call, keyword_for(pool, name, "base_index"));
    *placement = (Placement){.base = index.kind == VALUE_INT ? index.integer : NO_BASE};
    if (index.kind != VALUE_INT || (uint64_t)index.integer >= wrapper_bases(call).count)
        return index.kind == VALUE_NONE;
    uint32_t given = 0;
    for (uint32_t i = 0; i < VIEW_NUMBERS; i++) {
        placement->view[i] = wrapper_keyword(call, keyword_for(pool, name, view_words[i]));
        given |= (uint32_t)(placement->view[i].kind != VALUE_UNSET) << i;
    }
    const uint32_t three = 7;
    return !given || given == three << VIEW_SIZE || given == three << VIEW_DIM;
}

// A written argument of version 2, and its result. UNKNOWN unless it is None, or the whole of a
// base that no earlier argument has.
static Value read_base(Pool *pool, const Call *call, const Parameter *parameter, uint32_t first,
                       int32_t *written, uint32_t place) {
    Placement placement;
    if (parameter->is_list || !wrapper_placement(pool, call, parameter->name, &placement) ||
        placement_is_view(&placement))
        return UNKNOWN_VALUE;
    if (placement.base == NO_BASE)
        return NONE_VALUE;
    written[place] = (int32_t)(first + placement.base);
    for (uint32_t i = 0; i < place; i++)
        if (written[i] == written[place])
            return UNKNOWN_VALUE;
    return wrapper_bases(call).items[placement.base];
}

static bool writes_list(const Op *op) {
    for (uint32_t i = 0; i < op->signature.count; i++)
        if (op->signature.parameters[i].written && op->signature.parameters[i].is_list)
            return true;
    return false;
}

static bool gives_only_tensors(const Op *op, bool by_bases) {
    for (uint32_t i = 0; i < op->result_count; i++)
        if (op->results[i].is_list || op->results[i].kind != PARAMETER_TENSOR)
            return false;
    return by_bases || !writes_list(op);
}

bool wrapper_read(Evaluator *evaluator, const Call *call, CallInfo *info, BoundCall *inner) {
    Analysis *analysis = evaluator->analysis;
    bool names_op = call->count == call->keyword_count + 1 && call->arguments[0].kind == VALUE_NAME;
    const OpRef *ref = names_op ? ops_find(analysis->ops, call->arguments[0].text) : NULL;
    if (!ref || !ref->op)
        return false;
    const Signature *signature = &ref->op->signature;
    Value *operands = POOL_ARRAY(evaluator->scratch, Value, signature->count + 1);
    int32_t *written = POOL_ARRAY(analysis->pool, int32_t, signature->count);
    uint32_t first = wrapper_first_written(ref->op);
    bool by_bases = info->wrapper == TAG_FUNCTIONALIZES_V2;
    bool visible = true;
    info->result_count = first + (by_bases ? wrapper_bases(call).count : 0);
    for (uint32_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        written[i] = parameter->written && !by_bases ? (int32_t)info->result_count++ : -1;
        Value given = parameter->written && by_bases
                          ? read_base(evaluator->scratch, call, parameter, first, written, i)
                          : wrapper_keyword(call, parameter->name);
        if (parameter->written && by_bases && given.kind == VALUE_NONE)
            written[i] = (int32_t)info->result_count++;
        operands[i] = given.kind == VALUE_UNSET
                          ? parameter->fallback
                          : parameter_normalize(evaluator->scratch, parameter, given);
        visible &= operands[i].kind != VALUE_UNSET && operands[i].kind != VALUE_UNKNOWN;
    }
    info->written_results = visible ? written : NULL;
    info->value_class = gives_only_tensors(ref->op, by_bases) ? CLASS_TENSORS : CLASS_ANY;
    *inner = (BoundCall){.op = ref->op, .operands = operands};
    return true;
}

typedef struct WrapperArguments {
    Pool *pool;
    ValueVec values;
    VEC(const char *) keywords;
} WrapperArguments;

static WrapperArguments start_arguments(Pool *pool, const Op *op) {
    WrapperArguments arguments = {.pool = pool};
    VEC_PUSH(pool, arguments.values, value_text(VALUE_NAME, op->name));
    return arguments;
}

static void add_argument(WrapperArguments *arguments, const char *keyword, Value value) {
    VEC_PUSH(arguments->pool, arguments->keywords, keyword);
    VEC_PUSH(arguments->pool, arguments->values, value);
}

static void add_placement(WrapperArguments *arguments, const char *name,
                          const Placement *placement) {
    add_argument(arguments, keyword_for(arguments->pool, name, "base_index"),
                 placement->base == NO_BASE ? NONE_VALUE : value_int(placement->base));
    for (uint32_t i = 0; i < VIEW_NUMBERS; i++)
        if (placement->view[i].kind != VALUE_UNSET)
            add_argument(arguments, keyword_for(arguments->pool, name, view_words[i]),
                         placement->view[i]);
}

static Value make_wrapper(Evaluator *evaluator, const Expr *expr, const char *spelling,
                          const WrapperArguments *arguments) {
    const OpRef *wrapper = ops_spelled(evaluator->analysis->ops, spelling);
    if (!wrapper)
        return unknown_because(evaluator, expr, "there is no wrapper for an op that writes");
    Call call = {.form = FORM_FUNCTION,
                 .target = wrapper->family->name,
                 .count = arguments->values.count,
                 .keyword_count = arguments->keywords.count,
                 .arguments = arguments->values.items,
                 .keywords = arguments->keywords.items};
    return value_node(analysis_make(evaluator->analysis, &call));
}

Value wrapper_make_placed(Evaluator *evaluator, const Expr *expr, const BoundCall *bound,
                          const Placement *placements, Value bases) {
    const Signature *signature = &bound->op->signature;
    WrapperArguments arguments = start_arguments(evaluator->scratch, bound->op);
    for (uint32_t i = 0; i < signature->count; i++) {
        if (signature->parameters[i].written)
            add_placement(&arguments, signature->parameters[i].name, &placements[i]);
        else
            add_argument(&arguments, signature->parameters[i].name, bound->operands[i]);
    }
    add_argument(&arguments, BASES_KEYWORD, bases);
    return make_wrapper(evaluator, expr, "engine.functionalize_v2", &arguments);
}

// Version 1 if the graph already uses it, so that a graph keeps to one.
static bool prefers_bases(const Analysis *analysis) {
    for (uint32_t i = 1; i < analysis->call_infos.count; i++)
        if (analysis->call_infos.items[i]->wrapper)
            return analysis->call_infos.items[i]->wrapper == TAG_FUNCTIONALIZES_V2;
    return true;
}

// Whether a step along one dimension provably goes nowhere, or stays within the extent of another.
static bool overlaps_itself(Sizes *sizes, const Type *type) {
    for (uint32_t i = 0; i < type->count; i++) {
        if (size_less(value_int(1), type->shape[i]) == TRUTH_NO)
            continue;
        if (value_is_int(type->strides[i], 0))
            return true;
        for (uint32_t j = 0; j < type->count; j++) {
            Value steps = size_apply(sizes, SIZE_SUBTRACT, type->shape[j], value_int(1));
            Value extent = size_apply(sizes, SIZE_MULTIPLY, steps, type->strides[j]);
            if (j != i && size_less(type->strides[i], type->strides[j]) == TRUTH_NO &&
                size_less(extent, type->strides[i]) == TRUTH_NO)
                return true;
        }
    }
    return false;
}

// The wrapper's copy keeps a tensor's strides, and so any sharing among its elements.
static bool can_be_written(Evaluator *evaluator, Value value) {
    for (uint32_t i = 0; value_is_sequence(value) && i < value.count; i++)
        if (!can_be_written(evaluator, value.items[i]))
            return false;
    const Type *type = value.kind == VALUE_NODE ? value_type(evaluator, value) : NULL;
    return !type || type->kind != TYPE_TENSOR || !type->strides ||
           !overlaps_itself(&evaluator->analysis->graph->types.sizes, type);
}

Value wrapper_make(Evaluator *evaluator, const Expr *expr, const BoundCall *bound) {
    Pool *pool = evaluator->scratch;
    const Signature *signature = &bound->op->signature;
    for (uint32_t i = 0; i < signature->count; i++)
        if (signature->parameters[i].written && !can_be_written(evaluator, bound->operands[i]))
            return unknown_because(evaluator, expr,
                                   "the op would write a tensor whose elements overlap");
    // Only version 1 has a written list as one result.
    if (writes_list(bound->op) || !prefers_bases(evaluator->analysis)) {
        WrapperArguments arguments = start_arguments(pool, bound->op);
        for (uint32_t i = 0; i < signature->count; i++)
            add_argument(&arguments, signature->parameters[i].name, bound->operands[i]);
        return make_wrapper(evaluator, expr, "engine.functionalize_v1", &arguments);
    }
    Placement *placements = POOL_ARRAY(pool, Placement, signature->count);
    ValueVec bases = {0};
    for (uint32_t i = 0; i < signature->count; i++) {
        bool is_base = signature->parameters[i].written && bound->operands[i].kind != VALUE_NONE;
        placements[i].base = is_base ? (int64_t)bases.count : NO_BASE;
        if (is_base)
            VEC_PUSH(pool, bases, bound->operands[i]);
    }
    return wrapper_make_placed(evaluator, expr, bound, placements,
                               value_items(VALUE_LIST, bases.items, bases.count));
}
