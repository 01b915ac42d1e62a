// Python's built-in functions.
#include <math.h>

#include "eval/eval.h"

static Value length(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                    uint32_t count) {
    (void)count;
    if (arguments[0].kind == VALUE_STRING)
        return value_int(arguments[0].count);
    if (arguments[0].kind == VALUE_DICT)
        return value_int(arguments[0].count / 2);
    // Listing an op's results would make a node for each that the graph does not pick.
    bool is_node = arguments[0].kind == VALUE_NODE;
    int64_t results = is_node ? analysis_result_count(evaluator->analysis, arguments[0].node) : -1;
    if (results >= 0)
        return value_int(results);
    Value list = as_sequence(evaluator, expr, arguments[0]);
    return list.kind == VALUE_UNKNOWN ? list : value_int(list.count);
}

static Value range(Evaluator *evaluator, const Expr *expr, const Value *arguments, uint32_t count) {
    int64_t bounds[3] = {0, 0, 1};
    for (uint32_t i = 0; i < count; i++) {
        Value bound = as_number(evaluator, arguments[i]);
        if (bound.kind != VALUE_INT || (i == 2 && bound.integer == 0))
            return unknown_because(evaluator, expr,
                                   "a range needs constant integers, and a step that is not 0");
        bounds[count == 1 ? 1 : i] = bound.integer;
    }
    bool rises = bounds[2] > 0;
    uint64_t start = (uint64_t)bounds[0];
    uint64_t step = (uint64_t)bounds[2];
    uint64_t distance = rises ? (uint64_t)bounds[1] - start : start - (uint64_t)bounds[1];
    bool empty = rises ? bounds[0] >= bounds[1] : bounds[0] <= bounds[1];
    uint64_t size = empty ? 0 : (distance - 1) / (rises ? step : 0 - step) + 1;
    Value *items = list_items(evaluator, expr, size);
    for (uint64_t i = 0; i < size; i++)
        items[i] = value_int((int64_t)(start + i * step));
    return value_items(VALUE_LIST, items, (uint32_t)size);
}

static Value zip(Evaluator *evaluator, const Expr *expr, const Value *arguments, uint32_t count) {
    Value *lists = list_items(evaluator, expr, count);
    uint32_t size = UINT32_MAX;
    for (uint32_t i = 0; i < count; i++) {
        lists[i] = as_sequence(evaluator, expr, arguments[i]);
        if (lists[i].kind == VALUE_UNKNOWN)
            return lists[i];
        size = lists[i].count < size ? lists[i].count : size;
    }
    Value *rows = list_items(evaluator, expr, size);
    for (uint32_t row = 0; row < size; row++) {
        Value *items = list_items(evaluator, expr, count);
        for (uint32_t i = 0; i < count; i++)
            items[i] = lists[i].items[row];
        rows[row] = value_items(VALUE_LIST, items, count);
    }
    return make_list(evaluator, expr, rows, size);
}

static Value enumerate(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                       uint32_t count) {
    Value size = length(evaluator, expr, arguments, count);
    return zip(evaluator, expr, (Value[]){range(evaluator, expr, &size, 1), arguments[0]}, 2);
}

// Whether any item's truth is `wanted`.
static Truth any_is(Evaluator *evaluator, const Expr *expr, Value list, bool wanted) {
    list = as_sequence(evaluator, expr, list);
    Truth found = list.kind == VALUE_UNKNOWN ? TRUTH_MAYBE : TRUTH_NO;
    charge(evaluator, expr, list.count);
    for (uint32_t i = 0; i < list.count && found != TRUTH_YES; i++) {
        Truth truth = value_is_true(evaluator, expr, list.items[i]);
        found = truth_or(found, wanted ? truth : truth_not(truth));
    }
    return found;
}

static Value all(Evaluator *evaluator, const Expr *expr, const Value *arguments, uint32_t count) {
    (void)count;
    return value_truth(truth_not(any_is(evaluator, expr, arguments[0], false)));
}

static Value any(Evaluator *evaluator, const Expr *expr, const Value *arguments, uint32_t count) {
    (void)count;
    return value_truth(any_is(evaluator, expr, arguments[0], true));
}

// A sum of tensors starts with the first, not with `0 +`.
static Value fold(Evaluator *evaluator, const Expr *expr, Operator op, const Value *arguments,
                  uint32_t count) {
    Value list = as_sequence(evaluator, expr, arguments[0]);
    if (list.kind == VALUE_UNKNOWN)
        return list;
    bool skips = count == 1 && list.count && is_tensor(evaluator, list.items[0]);
    Value total = count == 2 ? arguments[1]
                  : skips    ? list.items[0]
                             : value_int(op == OPERATOR_MULTIPLY);
    charge(evaluator, expr, list.count);
    for (uint32_t i = skips; i < list.count; i++)
        total = apply_binary(evaluator, expr, op, total, list.items[i]);
    return total;
}

static Value sum(Evaluator *evaluator, const Expr *expr, const Value *arguments, uint32_t count) {
    return fold(evaluator, expr, OPERATOR_ADD, arguments, count);
}

static Value product(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                     uint32_t count) {
    return fold(evaluator, expr, OPERATOR_MULTIPLY, arguments, count);
}

// The running sums, as itertools has them.
static Value accumulate(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                        uint32_t count) {
    (void)count;
    Value list = as_sequence(evaluator, expr, arguments[0]);
    if (list.kind == VALUE_UNKNOWN)
        return list;
    Value *sums = list_items(evaluator, expr, list.count);
    for (uint32_t i = 0; i < list.count; i++) {
        sums[i] = list.items[i];
        if (i)
            sums[i] = apply_binary(evaluator, expr, OPERATOR_ADD, sums[i - 1], sums[i]);
    }
    return make_list(evaluator, expr, sums, list.count);
}

static Value extreme(Evaluator *evaluator, const Expr *expr, SizeOp op, const Value *arguments,
                     uint32_t count) {
    Value list = count == 1 ? as_sequence(evaluator, expr, arguments[0])
                            : value_items(VALUE_LIST, arguments, count);
    if (!list.count)
        return unknown_because(evaluator, expr, "the list is empty");
    charge(evaluator, expr, list.count);
    Value best = as_number(evaluator, list.items[0]);
    for (uint32_t i = 1; i < list.count; i++) {
        Value item = as_number(evaluator, list.items[i]);
        if (best.kind == VALUE_SIZE || item.kind == VALUE_SIZE) {
            best = size_apply(&evaluator->analysis->graph->types.sizes, op, best, item);
            continue;
        }
        Truth better = op == SIZE_MINIMUM ? value_less(evaluator, expr, item, best)
                                          : value_less(evaluator, expr, best, item);
        best = better == TRUTH_MAYBE ? UNKNOWN_VALUE : better == TRUTH_YES ? item : best;
    }
    return best;
}

static Value minimum(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                     uint32_t count) {
    return extreme(evaluator, expr, SIZE_MINIMUM, arguments, count);
}

static Value maximum(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                     uint32_t count) {
    return extreme(evaluator, expr, SIZE_MAXIMUM, arguments, count);
}

static Value absolute(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                      uint32_t count) {
    (void)count;
    if (arguments[0].kind == VALUE_REAL)
        return value_real(fabs(arguments[0].real));
    if (is_tensor(evaluator, arguments[0])) {
        const OpRef *ref =
            evaluator->in_rule ? ops_spelled(evaluator->analysis->ops, "operator.abs") : NULL;
        return ref ? emit_call(evaluator, expr, ref, &(Call){.count = 1, .arguments = arguments})
                   : unknown_because(evaluator, expr, "this is no number");
    }
    Value negated = apply_unary(evaluator, expr, OPERATOR_NEGATE, arguments[0]);
    return maximum(evaluator, expr, (Value[]){arguments[0], negated}, 2);
}

// By insertion: the lists are dimensions.
static Value sorted(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                    uint32_t count) {
    (void)count;
    Value list = as_sequence(evaluator, expr, arguments[0]);
    Value *items = list_items(evaluator, expr, list.count);
    for (uint32_t i = 0; i < list.count; i++) {
        uint32_t place = i;
        for (Truth less = TRUTH_YES; place && less == TRUTH_YES;) {
            less = value_less(evaluator, expr, list.items[i], items[place - 1]);
            if (less == TRUTH_MAYBE)
                return UNKNOWN_VALUE;
            place -= less == TRUTH_YES;
        }
        charge(evaluator, expr, i - place);
        memmove(items + place + 1, items + place, (i - place) * sizeof *items);
        items[place] = list.items[i];
    }
    return list.kind == VALUE_UNKNOWN ? list : value_items(VALUE_LIST, items, list.count);
}

// It is the same for values that `is` takes for one.
static uint64_t hash_identity(Evaluator *evaluator, Value value) {
    Analysis *analysis = evaluator->analysis;
    value = as_number(evaluator, value);
    uint64_t hash = 0;
    for (uint32_t i = 0; value_has_items(value) && i < value.count; i++)
        hash = hash_mix(hash, hash_identity(evaluator, value.items[i]));
    if (value_has_items(value) || value.kind == VALUE_OP)
        return hash;
    if (value.kind != VALUE_NODE)
        return value_equivalence_hash(value);
    if (analysis_is_result(analysis, value.node))
        return pair_key(analysis_op_of(analysis, value.node),
                        (uint32_t)analysis_result_index(analysis, value.node));
    if (analysis_call_info(analysis, value.node)->kind == CALL_ATTRIBUTE)
        return graph_node(analysis->graph, value.node)->call;
    return value.node;
}

typedef struct Sought {
    Evaluator *evaluator;
    Value value;
} Sought;

static bool is_sought(const void *entry, const void *key) {
    const Sought *sought = key;
    return values_same(sought->evaluator, *(const Value *)entry, sought->value);
}

// The items in their order, without those that `is` an earlier one.
static Value unique(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                    uint32_t count) {
    (void)count;
    Value list = as_sequence(evaluator, expr, arguments[0]);
    if (!value_is_known(list))
        return UNKNOWN_VALUE;
    Value *items = list_items(evaluator, expr, list.count);
    Table seen = {0};
    for (uint32_t i = 0; i < list.count; i++) {
        charge(evaluator, expr, 1);
        uint64_t hash = hash_identity(evaluator, list.items[i]);
        if (table_find(&seen, hash, is_sought, &(Sought){evaluator, list.items[i]}))
            continue;
        items[seen.count] = list.items[i];
        table_add(evaluator->scratch, &seen, hash, &items[seen.count]);
    }
    return value_items(VALUE_LIST, items, seen.count);
}

static Value to_bool(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                     uint32_t count) {
    (void)count;
    return value_truth(value_is_true(evaluator, expr, arguments[0]));
}

static Value to_list(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                     uint32_t count) {
    (void)count;
    return as_sequence(evaluator, expr, arguments[0]);
}

static Value reversed(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                      uint32_t count) {
    Value backwards[] = {NONE_VALUE, NONE_VALUE, value_int(-1)};
    return apply_index(evaluator, expr, to_list(evaluator, expr, arguments, count),
                       value_items(VALUE_SLICE, backwards, COUNT_OF(backwards)));
}

const Builtin builtins[] = {
    {"len", 1, 1, length},
    {"range", 1, 3, range},
    {"zip", 1, UINT32_MAX, zip},
    {"enumerate", 1, 1, enumerate},
    {"all", 1, 1, all},
    {"any", 1, 1, any},
    {"sum", 1, 2, sum},
    {"prod", 1, 2, product},
    {"accumulate", 1, 1, accumulate},
    {"min", 1, UINT32_MAX, minimum},
    {"max", 1, UINT32_MAX, maximum},
    {"abs", 1, 1, absolute},
    {"sorted", 1, 1, sorted},
    {"unique", 1, 1, unique},
    {"reversed", 1, 1, reversed},
    {"list", 1, 1, to_list},
    {"tuple", 1, 1, to_list},
    {"bool", 1, 1, to_bool},
    {"int", 1, 1, convert_number},
    {"float", 1, 1, convert_number},
    {"round", 1, 1, convert_number},
    {"math.floor", 1, 1, convert_number},
    {"math.ceil", 1, 1, convert_number},
    {"math.sqrt", 1, 1, convert_number},
    {"math.exp", 1, 1, convert_number},
    {"math.log", 1, 1, convert_number},
    {"math.log2", 1, 1, convert_number},
    {"math.prod", 1, 1, product},
};

const uint32_t builtin_count = COUNT_OF(builtins);
