// Operators on formulas, leaf by leaf.
#include <math.h>

#include "elements/formula/diagram.h"

static bool is_constant(Value value) {
    return value.kind != VALUE_SIZE;
}

static double constant_real(Value value) {
    return value.kind == VALUE_REAL ? value.real : (double)value.integer;
}

// The INT or polynomial that equals a leaf, or UNKNOWN.
static Value as_integer(const Formulas *formulas, Value value) {
    if (value.kind != VALUE_REAL)
        return is_unknown_real(formulas, value) ? UNKNOWN_VALUE : value;
    if (fabs(value.real) <= 0x1p53 && value.real == floor(value.real))
        return value_int((int64_t)value.real);
    return UNKNOWN_VALUE;
}

static const Formula *unknown_result(Formulas *formulas, Operator op, FormulaList leaves) {
    return unknown_of(formulas, (Function){formulas->subject.id, op, NULL}, leaves);
}

// `a < b`, or `a <= b`, where one is a real constant and the other an integer of at most 64 bits.
static const Formula *order_with_real(Formulas *formulas, bool strict, Value a, Value b) {
    bool real_first = a.kind == VALUE_REAL;
    double real = real_first ? a.real : b.real;
    if (isnan(real))
        return integer_leaf(formulas, 0);
    if (fabs(real) > 0x1p63)
        return integer_leaf(formulas, (real < 0) == real_first);
    if (fabs(real) > 0x1p62)
        return NULL;
    // 2.5 < x is 2 < x, and 2.5 <= x is 3 <= x.
    int64_t bound = (int64_t)(strict == real_first ? floor(real) : ceil(real));
    Value gap = real_first ? size_apply(&formulas->sizes, SIZE_SUBTRACT, b, value_int(bound))
                           : size_apply(&formulas->sizes, SIZE_SUBTRACT, value_int(bound), a);
    return not_negative(formulas,
                        size_apply(&formulas->sizes, SIZE_SUBTRACT, gap, value_int(strict)));
}

// `a < b`, or `a <= b`. Neither is an unknown real.
static const Formula *order(Formulas *formulas, bool strict, Value a, Value b) {
    if (a.kind == VALUE_REAL && b.kind == VALUE_REAL)
        return integer_leaf(formulas, strict ? a.real < b.real : a.real <= b.real);
    if (a.kind == VALUE_REAL || b.kind == VALUE_REAL)
        return order_with_real(formulas, strict, a, b);
    if (a.kind == VALUE_INT && b.kind == VALUE_INT)
        return integer_leaf(formulas, strict ? a.integer < b.integer : a.integer <= b.integer);
    Value gap = size_apply(&formulas->sizes, SIZE_SUBTRACT, b, a);
    return not_negative(formulas,
                        size_apply(&formulas->sizes, SIZE_SUBTRACT, gap, value_int(strict)));
}

// For `<`, `<=` and `==`.
static const Formula *compare(Formulas *formulas, Operator op, FormulaList leaves) {
    Value a = leaves.items[0]->value;
    Value b = leaves.items[1]->value;
    if (is_unknown_real(formulas, a) || is_unknown_real(formulas, b))
        return unknown_of(formulas, (Function){0, op, dtype_named("bool")}, leaves);
    if (op != OPERATOR_EQUAL)
        return order(formulas, op == OPERATOR_LESS, a, b);
    return formula_apply(formulas, OPERATOR_BIT_AND, order(formulas, false, a, b),
                         order(formulas, false, b, a));
}

static const Formula *on_bits(Formulas *formulas, Operator op, FormulaList leaves) {
    Value a = leaves.items[0]->value;
    Value b = leaves.items[1]->value;
    if (a.kind != VALUE_INT || b.kind != VALUE_INT)
        return unknown_result(formulas, op, leaves);
    uint64_t x = (uint64_t)a.integer;
    uint64_t y = (uint64_t)b.integer;
    if (op == OPERATOR_BIT_AND)
        return integer_leaf(formulas, (int64_t)(x & y));
    return integer_leaf(formulas, (int64_t)(op == OPERATOR_BIT_OR ? x | y : x ^ y));
}

// UNKNOWN for `//` and `%`.
static Value on_reals(Operator op, double a, double b) {
    switch (op) {
    case OPERATOR_ADD:
        return value_real(a + b);
    case OPERATOR_SUBTRACT:
        return value_real(a - b);
    case OPERATOR_MULTIPLY:
        return value_real(a * b);
    default:
        return UNKNOWN_VALUE;
    }
}

static bool is_remainder(Formulas *formulas, Value rest, Value divisor) {
    VariableVec found = {0};
    collect_variables(formulas, rest, &found);
    const Formula **indices = POOL_ARRAY(formulas->scratch, const Formula *, found.count);
    for (uint32_t i = 0; i < found.count; i++)
        indices[i] = found.items[i]->leaf;
    const Formula *within = formula_apply(formulas, OPERATOR_BIT_AND, not_negative(formulas, rest),
                                          order(formulas, true, rest, divisor));
    return formula_holds(formulas, within, (FormulaList){indices, found.count});
}

// (i*s + j) // s is i where j is an index below s, which a size's own bounds cannot say.
static Value divide(Formulas *formulas, SizeOp op, Value a, Value b) {
    Sizes *sizes = &formulas->sizes;
    if (a.kind != VALUE_SIZE || b.kind != VALUE_SIZE)
        return size_apply(sizes, op, a, b);
    Polynomial sum;
    Polynomial quotient;
    polynomial_set(&sum, b);
    Term divisor = sum.terms[0];
    polynomial_set(&sum, a);
    polynomial_clear(&quotient);
    for (uint32_t i = 0; i < sum.count; i++) {
        Term part;
        if (term_divide(&sum.terms[i], &divisor, &part))
            polynomial_add_term(&quotient, &part);
    }
    Value whole = polynomial_value(sizes, &quotient);
    Value rest = size_apply(sizes, SIZE_SUBTRACT, a, size_apply(sizes, SIZE_MULTIPLY, whole, b));
    if (!is_remainder(formulas, rest, b))
        return size_apply(sizes, op, a, b);
    return op == SIZE_DIVIDE ? whole : rest;
}

// UNKNOWN where no polynomial is the result.
static Value on_integers(Formulas *formulas, Operator op, Value a, Value b) {
    switch (op) {
    case OPERATOR_ADD:
        return size_apply(&formulas->sizes, SIZE_ADD, a, b);
    case OPERATOR_SUBTRACT:
        return size_apply(&formulas->sizes, SIZE_SUBTRACT, a, b);
    case OPERATOR_MULTIPLY:
        return size_apply(&formulas->sizes, SIZE_MULTIPLY, a, b);
    case OPERATOR_FLOOR_DIVIDE:
        return divide(formulas, SIZE_DIVIDE, a, b);
    default:
        return divide(formulas, SIZE_MODULO, a, b);
    }
}

// For `+ - * // %`.
static const Formula *compute(Formulas *formulas, Operator op, FormulaList leaves) {
    Value a = leaves.items[0]->value;
    Value b = leaves.items[1]->value;
    Value result;
    if (is_constant(a) && is_constant(b) && (a.kind == VALUE_REAL || b.kind == VALUE_REAL))
        result = on_reals(op, constant_real(a), constant_real(b));
    else
        result = on_integers(formulas, op, as_integer(formulas, a), as_integer(formulas, b));
    if (result.kind == VALUE_UNKNOWN)
        return unknown_result(formulas, op, leaves);
    return leaf_of(formulas, result);
}

static const Formula *apply_to_leaves(Formulas *formulas, FormulaList leaves, const void *context) {
    Operator op = *(const Operator *)context;
    switch (op) {
    case OPERATOR_ADD:
    case OPERATOR_SUBTRACT:
    case OPERATOR_MULTIPLY:
    case OPERATOR_FLOOR_DIVIDE:
    case OPERATOR_MODULO:
        return compute(formulas, op, leaves);
    case OPERATOR_BIT_AND:
    case OPERATOR_BIT_OR:
    case OPERATOR_BIT_XOR:
        return on_bits(formulas, op, leaves);
    case OPERATOR_LESS:
    case OPERATOR_LESS_EQUAL:
    case OPERATOR_EQUAL:
        return compare(formulas, op, leaves);
    default:
        return NULL;
    }
}

const Formula *formula_apply(Formulas *formulas, Operator op, const Formula *a, const Formula *b) {
    if (op == OPERATOR_GREATER)
        return formula_apply(formulas, OPERATOR_LESS, b, a);
    if (op == OPERATOR_GREATER_EQUAL)
        return formula_apply(formulas, OPERATOR_LESS_EQUAL, b, a);
    if (op == OPERATOR_NOT_EQUAL)
        return formula_apply(formulas, OPERATOR_BIT_XOR,
                             formula_apply(formulas, OPERATOR_EQUAL, a, b),
                             integer_leaf(formulas, 1));
    return map_leaves(formulas, (FormulaList){(const Formula *[]){a, b}, 2}, apply_to_leaves, &op);
}
