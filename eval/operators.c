// Python's operators: computed on numbers, sizes and lists, and planned as nodes on tensors.
#include <math.h>

#include "eval/eval.h"
#include "graph/polynomial.h"

#define OVERFLOWS "this overflows 64 bits"
#define DIVIDES_BY_ZERO "this divides by zero"
#define WRONG_OPERANDS "the operator does not apply to these values"

static Value on_tensors(Evaluator *evaluator, const Expr *expr, Operator op, const Value *operands,
                        uint32_t count) {
    Analysis *analysis = evaluator->analysis;
    if (!evaluator->in_rule || !operator_applies_to_tensors(op))
        return unknown_because(evaluator, expr, WRONG_OPERANDS);
    if (operator_is_ordering(op) && !is_tensor(evaluator, operands[0]))
        return on_tensors(evaluator, expr, mirrored_order(op), (Value[]){operands[1], operands[0]},
                          2); // `0 < x` is `x > 0`
    if (!analysis->operators[op])
        analysis->operators[op] = ops_operator(analysis->ops, op);
    if (!analysis->operators[op])
        return unknown_because(evaluator, expr, WRONG_OPERANDS);
    return emit_call(evaluator, expr, analysis->operators[op],
                     &(Call){.count = count, .arguments = operands});
}

static bool integer_power(int64_t base, int64_t exponent, int64_t *result) {
    *result = 1;
    for (; exponent; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*result, base, result))
            return false;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base))
            return false;
    }
    return true;
}

static Value divide_integers(Evaluator *evaluator, const Expr *expr, Operator op, int64_t a,
                             int64_t b) {
    if (b == 0)
        return unknown_because(evaluator, expr, DIVIDES_BY_ZERO);
    if (b == -1 && op == OPERATOR_MODULO)
        return value_int(0);
    if (b == -1 && a == INT64_MIN)
        return unknown_because(evaluator, expr, OVERFLOWS);
    return value_int(op == OPERATOR_MODULO ? floor_modulo(a, b) : floor_divide(a, b));
}

static Value on_integers(Evaluator *evaluator, const Expr *expr, Operator op, int64_t a,
                         int64_t b) {
    int64_t result = 0;
    bool fits = true;
    switch (op) {
    case OPERATOR_ADD:
        fits = !__builtin_add_overflow(a, b, &result);
        break;
    case OPERATOR_SUBTRACT:
        fits = !__builtin_sub_overflow(a, b, &result);
        break;
    case OPERATOR_MULTIPLY:
        fits = !__builtin_mul_overflow(a, b, &result);
        break;
    case OPERATOR_POWER:
        fits = integer_power(a, b, &result);
        break;
    case OPERATOR_FLOOR_DIVIDE:
    case OPERATOR_MODULO:
        return divide_integers(evaluator, expr, op, a, b);
    case OPERATOR_BIT_OR:
        return value_int((int64_t)((uint64_t)a | (uint64_t)b));
    case OPERATOR_BIT_AND:
        return value_int((int64_t)((uint64_t)a & (uint64_t)b));
    case OPERATOR_BIT_XOR:
        return value_int((int64_t)((uint64_t)a ^ (uint64_t)b));
    case OPERATOR_SHIFT_LEFT:
        fits = b >= 0;
        for (result = a; fits && result && b > 0; b--)
            fits = !__builtin_mul_overflow(result, 2, &result);
        break;
    case OPERATOR_SHIFT_RIGHT:
        if (b > 62)
            return value_int(a < 0 ? -1 : 0);
        if (b >= 0 && integer_power(2, b, &result))
            return divide_integers(evaluator, expr, OPERATOR_FLOOR_DIVIDE, a, result);
        return unknown_because(evaluator, expr, WRONG_OPERANDS);
    default:
        return unknown_because(evaluator, expr, WRONG_OPERANDS);
    }
    return fits ? value_int(result) : unknown_because(evaluator, expr, OVERFLOWS);
}

static double real_modulo(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static Value on_reals(Evaluator *evaluator, const Expr *expr, Operator op, double a, double b) {
    bool divides = op == OPERATOR_DIVIDE || op == OPERATOR_FLOOR_DIVIDE || op == OPERATOR_MODULO;
    if ((divides && b == 0) || (op == OPERATOR_POWER && a == 0 && b < 0))
        return unknown_because(evaluator, expr, DIVIDES_BY_ZERO);
    double result = 0;
    switch (op) {
    case OPERATOR_ADD:
        result = a + b;
        break;
    case OPERATOR_SUBTRACT:
        result = a - b;
        break;
    case OPERATOR_MULTIPLY:
        result = a * b;
        break;
    case OPERATOR_DIVIDE:
        result = a / b;
        break;
    case OPERATOR_FLOOR_DIVIDE:
        result = nearbyint((a - real_modulo(a, b)) / b);
        break;
    case OPERATOR_MODULO:
        result = real_modulo(a, b);
        break;
    case OPERATOR_POWER:
        result = pow(a, b);
        break;
    default:
        return unknown_because(evaluator, expr, WRONG_OPERANDS);
    }
    if (!isfinite(result) && isfinite(a) && isfinite(b))
        return unknown_because(evaluator, expr, NOT_FINITE);
    return value_real(result);
}

static Value on_numbers(Evaluator *evaluator, const Expr *expr, Operator op, Value a, Value b) {
    if (a.kind == VALUE_REAL || b.kind == VALUE_REAL || op == OPERATOR_DIVIDE ||
        (op == OPERATOR_POWER && b.integer < 0))
        return on_reals(evaluator, expr, op, real_of(a), real_of(b));
    Value result = on_integers(evaluator, expr, op, a.integer, b.integer);
    if (a.kind == VALUE_BOOL && b.kind == VALUE_BOOL && operator_is_bitwise(op))
        result.kind = VALUE_BOOL;
    return result;
}

static Value on_sizes(Evaluator *evaluator, const Expr *expr, Operator op, Value a, Value b) {
    enum { HIGHEST_POWER = 8 };
    Sizes *sizes = &evaluator->analysis->graph->types.sizes;
    Value result = UNKNOWN_VALUE;
    if (op == OPERATOR_POWER && b.kind == VALUE_INT && b.integer >= 0 &&
        b.integer <= HIGHEST_POWER) {
        result = value_int(1);
        for (int64_t i = 0; i < b.integer; i++)
            result = size_apply(sizes, SIZE_MULTIPLY, result, a);
    }
    for (SizeOp known = SIZE_ADD; known <= SIZE_MODULO; known++)
        if (size_operator(known) == op)
            result = size_apply(sizes, known, a, b);
    return result.kind == VALUE_UNKNOWN ? unknown_because(evaluator, expr, "a size is symbolic")
                                        : result;
}

static Value on_lists(Evaluator *evaluator, const Expr *expr, Operator op, Value a, Value b) {
    if (op == OPERATOR_MULTIPLY && a.kind == VALUE_INT)
        return on_lists(evaluator, expr, op, b, a);
    bool repeats = op == OPERATOR_MULTIPLY && b.kind == VALUE_INT;
    if (!repeats && !(op == OPERATOR_ADD && value_is_sequence(a) && value_is_sequence(b)))
        return unknown_because(evaluator, expr, WRONG_OPERANDS);
    uint64_t times = !repeats                ? 1
                     : b.integer < 0         ? 0
                     : b.integer > INT32_MAX ? INT32_MAX
                                             : (uint64_t)b.integer;
    uint64_t count = a.count * times + (repeats ? 0 : b.count);
    Value *items = list_items(evaluator, expr, count);
    for (uint64_t i = 0; i < count; i++)
        items[i] = i < a.count * times ? a.items[i % a.count] : b.items[i - a.count];
    return make_list(evaluator, expr, items, (uint32_t)count);
}

static Value join_strings(Evaluator *evaluator, const Expr *expr, Value a, Value b) {
    charge(evaluator, expr, (uint64_t)a.count + b.count);
    Text joined = {.pool = evaluator->scratch};
    text_append(&joined, a.text, a.count);
    text_append(&joined, b.text, b.count);
    return (Value){.kind = VALUE_STRING, .count = a.count + b.count, .text = text_string(&joined)};
}

static Truth contains(Evaluator *evaluator, const Expr *expr, Value item, Value whole) {
    if (item.kind == VALUE_STRING && whole.kind == VALUE_STRING) {
        charge(evaluator, expr, whole.count);
        return truth_of(strstr(whole.text, item.text) != NULL);
    }
    bool has_keys = whole.kind == VALUE_DICT;
    whole = has_keys ? whole : as_sequence(evaluator, expr, whole);
    if (whole.kind == VALUE_UNKNOWN)
        return TRUTH_MAYBE;
    charge(evaluator, expr, whole.count);
    Truth found = TRUTH_NO;
    for (uint32_t i = 0; i < whole.count && found != TRUTH_YES; i += has_keys ? 2 : 1) {
        Value other = whole.items[i];
        bool by_node = is_tensor(evaluator, item) || is_tensor(evaluator, other);
        found = truth_or(found, by_node && other.kind != VALUE_UNKNOWN
                                    ? truth_of(values_same(evaluator, item, other))
                                    : values_equal(evaluator, expr, item, other));
    }
    return found;
}

static Truth compare(Evaluator *evaluator, const Expr *expr, Operator op, Value a, Value b) {
    switch (op) {
    case OPERATOR_EQUAL:
        return values_equal(evaluator, expr, a, b);
    case OPERATOR_IS:
        return truth_of(values_same(evaluator, a, b));
    case OPERATOR_IN:
        return contains(evaluator, expr, a, b);
    case OPERATOR_LESS:
        return value_less(evaluator, expr, a, b);
    case OPERATOR_GREATER:
        return value_less(evaluator, expr, b, a);
    case OPERATOR_LESS_EQUAL:
        if (value_is_number(a) && value_is_number(b) && (isnan(real_of(a)) || isnan(real_of(b))))
            return TRUTH_NO;
        return truth_not(value_less(evaluator, expr, b, a));
    case OPERATOR_GREATER_EQUAL:
        return compare(evaluator, expr, OPERATOR_LESS_EQUAL, b, a);
    default: // each negated operator follows the plain one
        return truth_not(compare(evaluator, expr, op - 1, a, b));
    }
}

const Formula *as_formula(Evaluator *evaluator, Value value) {
    if (value.kind == VALUE_FORMULA)
        return value.pointer;
    return formula_number(evaluator->formulas, as_number(evaluator, value));
}

static Value on_formulas(Evaluator *evaluator, Operator op, Value a, Value b) {
    const Formula *left = as_formula(evaluator, a);
    const Formula *right = as_formula(evaluator, b);
    if (op == OPERATOR_IS)
        return value_bool(left == right);
    return value_formula(formula_apply(evaluator->formulas, op, left, right));
}

Value apply_binary(Evaluator *evaluator, const Expr *expr, Operator op, Value a, Value b) {
    if (a.kind == VALUE_UNKNOWN || b.kind == VALUE_UNKNOWN)
        return UNKNOWN_VALUE;
    if (a.kind == VALUE_FORMULA || b.kind == VALUE_FORMULA)
        return on_formulas(evaluator, op, a, b);
    if (operator_is_equality(op))
        return value_truth(compare(evaluator, expr, op, a, b));
    a = a.kind == VALUE_NODE ? as_operand(evaluator, expr, a) : a;
    b = b.kind == VALUE_NODE ? as_operand(evaluator, expr, b) : b;
    if (is_tensor(evaluator, a) || is_tensor(evaluator, b))
        return on_tensors(evaluator, expr, op, (Value[]){a, b}, 2);
    a = as_number(evaluator, a);
    b = as_number(evaluator, b);
    if (operator_is_ordering(op))
        return value_truth(compare(evaluator, expr, op, a, b));
    if (value_is_number(a) && value_is_number(b))
        return on_numbers(evaluator, expr, op, a, b);
    if (value_is_sequence(a) || value_is_sequence(b))
        return on_lists(evaluator, expr, op, a, b);
    Value real = emit_real(evaluator, expr, op, a, b);
    if (real.kind != VALUE_UNKNOWN)
        return real;
    if (a.kind == VALUE_SIZE || b.kind == VALUE_SIZE)
        return on_sizes(evaluator, expr, op, a, b);
    if (op == OPERATOR_ADD && a.kind == VALUE_STRING && b.kind == VALUE_STRING)
        return join_strings(evaluator, expr, a, b);
    return unknown_because(evaluator, expr, WRONG_OPERANDS);
}

Value apply_unary(Evaluator *evaluator, const Expr *expr, Operator op, Value operand) {
    if (op == OPERATOR_NOT)
        return value_truth(truth_not(value_is_true(evaluator, expr, operand)));
    if (op == OPERATOR_PLUS)
        return operand;
    if (is_tensor(evaluator, operand))
        return on_tensors(evaluator, expr, op, &operand, 1);
    if (op == OPERATOR_NEGATE && operand.kind == VALUE_REAL)
        return value_real(-operand.real);
    return apply_binary(evaluator, expr, OPERATOR_SUBTRACT,
                        value_int(op == OPERATOR_NEGATE ? 0 : -1), operand);
}

// One end of a slice of `length` items, as Python clamps it.
static bool slice_end(Value given, int64_t length, int64_t step, int64_t fallback, int64_t *end) {
    *end = fallback;
    if (given.kind != VALUE_INT)
        return given.kind == VALUE_NONE;
    int64_t low = step < 0 ? -1 : 0;
    *end = given.integer < 0 ? given.integer + length : given.integer;
    *end = *end < low ? low : *end > length + low ? length + low : *end;
    return true;
}

static Value slice_list(Evaluator *evaluator, const Expr *expr, Value list, const Value *slice) {
    int64_t length = list.count;
    int64_t step = slice[2].kind == VALUE_INT ? slice[2].integer : slice[2].kind == VALUE_NONE;
    step = step > INT32_MAX ? INT32_MAX : step < INT32_MIN ? INT32_MIN : step;
    int64_t start = 0;
    int64_t stop = 0;
    if (!step || !slice_end(slice[0], length, step, step < 0 ? length - 1 : 0, &start) ||
        !slice_end(slice[1], length, step, step < 0 ? -1 : length, &stop))
        return unknown_because(evaluator, expr, "a slice needs integers, and a step that is not 0");
    int64_t distance = step < 0 ? start - stop : stop - start;
    Value *items = list_items(evaluator, expr, distance > 0 ? (uint64_t)distance : 0);
    uint32_t count = 0;
    for (int64_t i = start; step < 0 ? i > stop : i < stop; i += step)
        items[count++] = list.items[i];
    return value_items(VALUE_LIST, items, count);
}

static Value pick_result(Evaluator *evaluator, const Expr *expr, NodeId node, int64_t index) {
    int64_t count = analysis_result_count(evaluator->analysis, node);
    index += index < 0 && count > 0 ? count : 0;
    if (index < 0 || (count >= 0 && index >= count))
        return unknown_because(evaluator, expr, "the op has no such result");
    return value_node(analysis_result(evaluator->analysis, node, index));
}

Value apply_index(Evaluator *evaluator, const Expr *expr, Value object, Value index) {
    index = as_number(evaluator, index);
    if (is_tensor(evaluator, object) && reference_class(evaluator, object) == CLASS_TENSOR)
        return unknown_because(evaluator, expr, "this is one tensor, not several results");
    object = as_number(evaluator, object);
    if (object.kind == VALUE_NODE && index.kind == VALUE_INT &&
        reference_class(evaluator, object) != CLASS_SCALAR)
        return pick_result(evaluator, expr, object.node, index.integer);
    for (uint32_t i = 0; object.kind == VALUE_DICT && i < object.count; i += 2)
        if (value_equivalent(object.items[i], index))
            return object.items[i + 1];
    object = as_sequence(evaluator, expr, object);
    if (object.kind == VALUE_UNKNOWN || index.kind == VALUE_UNKNOWN)
        return UNKNOWN_VALUE;
    if (index.kind == VALUE_SLICE)
        return slice_list(evaluator, expr, object, index.items);
    if (index.kind != VALUE_INT && index.kind != VALUE_BOOL)
        return unknown_because(evaluator, expr, "the index is no integer");
    int64_t place = index.integer < 0 ? index.integer + object.count : index.integer;
    if (place < 0 || place >= object.count)
        return unknown_because(evaluator, expr, "the index is out of range");
    return object.items[place];
}
