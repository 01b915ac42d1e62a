// Truth, equality and order, each with a third answer for what cannot be proved.
#include "eval/eval.h"

static Truth unsure(Evaluator *evaluator, const Expr *expr, const char *why) {
    unknown_because(evaluator, expr, why);
    return TRUTH_MAYBE;
}

static Truth of_sizes(Evaluator *evaluator, const Expr *expr, Truth (*test)(Value, Value), Value a,
                      Value b) {
    Truth truth = test(a, b);
    return truth == TRUTH_MAYBE ? unsure(evaluator, expr, "a size is symbolic") : truth;
}

// Exact, though a large integer has no double of its own.
static bool number_less(Value a, Value b) {
    if (real_of(a) != real_of(b) || (a.kind == VALUE_REAL && b.kind == VALUE_REAL))
        return real_of(a) < real_of(b);
    if (real_of(a) >= 0x1p63 && (a.kind == VALUE_REAL || b.kind == VALUE_REAL))
        return b.kind == VALUE_REAL;
    return (a.kind == VALUE_REAL ? (int64_t)a.real : a.integer) <
           (b.kind == VALUE_REAL ? (int64_t)b.real : b.integer);
}

Truth value_is_true(Evaluator *evaluator, const Expr *expr, Value value) {
    if (value.kind == VALUE_BOOL)
        return truth_of(value.integer);
    value = as_number(evaluator, value);
    if (value_is_number(value))
        return truth_of(real_of(value) != 0);
    if (value.kind == VALUE_SIZE)
        return truth_not(of_sizes(evaluator, expr, size_equal, value, value_int(0)));
    if (value.kind == VALUE_UNKNOWN || value.kind == VALUE_FORMULA)
        return TRUTH_MAYBE;
    if (is_reference(value))
        return unsure(evaluator, expr, "a node's value is not known; `is None` tests for absence");
    if (value_is_sequence(value) || value.kind == VALUE_DICT || value.kind == VALUE_STRING)
        return truth_of(value.count);
    return truth_of(value.kind != VALUE_NONE);
}

static Truth items_equal(Evaluator *evaluator, const Expr *expr, Value a, Value b) {
    Truth all = truth_of(a.count == b.count);
    charge(evaluator, expr, a.count);
    for (uint32_t i = 0; i < a.count && all != TRUTH_NO; i++)
        all = truth_and(all, values_equal(evaluator, expr, a.items[i], b.items[i]));
    return all;
}

static bool is_arithmetic(const Evaluator *evaluator, Value value) {
    return value.kind == VALUE_NODE &&
           analysis_call_info(evaluator->analysis, value.node)->kind == CALL_ARITHMETIC;
}

// The `n` of PyTorch's `torch.sym_float(n)`, and of the `n * 1.0` that `float(n)` makes.
static Value before_conversion(Evaluator *evaluator, Value value) {
    if (value.kind != VALUE_NODE || is_tensor(evaluator, value))
        return value;
    Call call = graph_filled_call(evaluator->analysis->graph, value.node, evaluator->scratch);
    if (call.form == FORM_FUNCTION && call.count == 1 && same_text(call.target, "torch.sym_float"))
        return call.arguments[0];
    if (is_arithmetic(evaluator, value) && same_text(call.target, "operator.mul") &&
        call.count == 2 && value_equivalent(call.arguments[1], value_int(1)))
        return call.arguments[0];
    return value;
}

// A float that is made from a size has no value here, but equals one that is made in the same way.
static bool same_formula(Evaluator *evaluator, Value a, Value b, uint32_t depth) {
    enum { MOST_DEPTH = 8 };
    a = before_conversion(evaluator, a);
    b = before_conversion(evaluator, b);
    if (values_same(evaluator, a, b))
        return true;
    if (depth == MOST_DEPTH || !is_arithmetic(evaluator, a) || !is_arithmetic(evaluator, b))
        return false;
    Call first = graph_filled_call(evaluator->analysis->graph, a.node, evaluator->scratch);
    Call second = graph_filled_call(evaluator->analysis->graph, b.node, evaluator->scratch);
    bool same = first.count == second.count && same_text(first.target, second.target);
    for (uint32_t i = 0; same && i < first.count; i++)
        same = same_formula(evaluator, first.arguments[i], second.arguments[i], depth + 1);
    return same;
}

static Truth nodes_equal(Evaluator *evaluator, const Expr *expr, Value a, Value b) {
    if (evaluator->in_rule && is_tensor(evaluator, a) && is_tensor(evaluator, b))
        report_fail(evaluator->scratch->report, syntax_place(expr->syntax), TENSORS_COMPARED);
    if (same_formula(evaluator, a, b, 0))
        return TRUTH_YES;
    Value other = is_reference(a) ? b : a;
    if (other.kind == VALUE_NONE || other.kind == VALUE_ELLIPSIS || other.kind == VALUE_SLICE)
        return TRUTH_NO;
    return unsure(evaluator, expr, "a node's value is not known; aten.eq compares elements");
}

// A device that the annotations leave out is "", and equals only itself.
static Truth devices_equal(Evaluator *evaluator, const Expr *expr, Value a, Value b) {
    if (!value_has_text(a) || !value_has_text(b))
        return TRUTH_NO;
    if (same_text(a.text, b.text))
        return TRUTH_YES;
    return a.count && b.count ? TRUTH_NO : unsure(evaluator, expr, "the device is not known");
}

Truth values_equal(Evaluator *evaluator, const Expr *expr, Value a, Value b) {
    a = as_number(evaluator, a);
    b = as_number(evaluator, b);
    if (a.kind == VALUE_UNKNOWN || b.kind == VALUE_UNKNOWN)
        return TRUTH_MAYBE;
    if (is_reference(a) || is_reference(b))
        return nodes_equal(evaluator, expr, a, b);
    if (value_is_number(a) && value_is_number(b))
        return truth_of(real_of(a) == real_of(b) && !number_less(a, b) && !number_less(b, a));
    if ((a.kind == VALUE_SIZE || value_is_number(a)) &&
        (b.kind == VALUE_SIZE || value_is_number(b)))
        return of_sizes(evaluator, expr, size_equal, a, b);
    if (a.kind == VALUE_DEVICE || b.kind == VALUE_DEVICE)
        return devices_equal(evaluator, expr, a, b);
    if ((value_is_sequence(a) && value_is_sequence(b)) || (a.kind == b.kind && value_has_items(a)))
        return items_equal(evaluator, expr, a, b);
    return truth_of(values_same(evaluator, a, b));
}

static Truth items_less(Evaluator *evaluator, const Expr *expr, Value a, Value b) {
    charge(evaluator, expr, a.count);
    for (uint32_t i = 0; i < a.count && i < b.count; i++) {
        Truth equal = values_equal(evaluator, expr, a.items[i], b.items[i]);
        if (equal != TRUTH_YES)
            return equal == TRUTH_NO ? value_less(evaluator, expr, a.items[i], b.items[i]) : equal;
    }
    return truth_of(a.count < b.count);
}

Truth value_less(Evaluator *evaluator, const Expr *expr, Value a, Value b) {
    a = as_number(evaluator, a);
    b = as_number(evaluator, b);
    if (value_is_number(a) && value_is_number(b))
        return truth_of(number_less(a, b));
    if (value_is_sequence(a) && value_is_sequence(b))
        return items_less(evaluator, expr, a, b);
    if (a.kind == VALUE_SIZE || b.kind == VALUE_SIZE)
        return of_sizes(evaluator, expr, size_less, a, b);
    if (a.kind == VALUE_STRING && b.kind == VALUE_STRING) {
        charge(evaluator, expr, a.count / 16);
        return truth_of(strcmp(a.text, b.text) < 0);
    }
    return unsure(evaluator, expr, "these values have no known order");
}

bool values_same(Evaluator *evaluator, Value a, Value b) {
    if (a.kind == VALUE_NODE && b.kind == VALUE_NODE &&
        analysis_same_node(evaluator->analysis, a.node, b.node))
        return true;
    if (a.kind == VALUE_NONE || b.kind == VALUE_NONE)
        return a.kind == b.kind;
    if (a.kind == VALUE_OP && b.kind == VALUE_OP)
        return ref_covers(a.pointer, b.pointer);
    a = as_number(evaluator, a);
    b = as_number(evaluator, b);
    evaluator->steps += 1 + (value_has_text(a) ? a.count / 16 : 0);
    if (!value_has_items(a) || !value_has_items(b))
        return value_equivalent(a, b);
    bool same =
        a.count == b.count && (a.kind == b.kind || (value_is_sequence(a) && value_is_sequence(b)));
    for (uint32_t i = 0; same && i < a.count; i++)
        same = values_same(evaluator, a.items[i], b.items[i]);
    return same;
}
