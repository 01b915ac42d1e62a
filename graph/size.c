// Arithmetic on sizes, and how they are written.
//
// Sums and products are those of polynomials. A division by a constant k is brought to one form:
// multiples of k leave it, so that every coefficient within is in [0, k); a common divisor cancels;
// and a division directly within it merges with it. So (s0 - 1)//2 + 1 is (s0 + 1)//2. A division
// by a size is carried out when it is exact, and otherwise loses only its common factors.
#include "graph/polynomial.h"

static Value constant_apply(SizeOp op, int64_t a, int64_t b) {
    int64_t result = 0;
    switch (op) {
    case SIZE_ADD:
        return __builtin_add_overflow(a, b, &result) ? UNKNOWN_VALUE : value_int(result);
    case SIZE_SUBTRACT:
        return __builtin_sub_overflow(a, b, &result) ? UNKNOWN_VALUE : value_int(result);
    case SIZE_MULTIPLY:
        return __builtin_mul_overflow(a, b, &result) ? UNKNOWN_VALUE : value_int(result);
    case SIZE_DIVIDE:
        return !b || (a == INT64_MIN && b == -1) ? UNKNOWN_VALUE : value_int(floor_divide(a, b));
    case SIZE_MODULO:
        return b ? value_int(b == -1 ? 0 : floor_modulo(a, b)) : UNKNOWN_VALUE;
    case SIZE_MINIMUM:
        return value_int(a < b ? a : b);
    default:
        return value_int(a > b ? a : b);
    }
}

static Value negated(Sizes *sizes, Value size) {
    return size_apply(sizes, SIZE_MULTIPLY, size, value_int(-1));
}

// Applies `op` to each coefficient and a positive constant.
static Value map_coefficients(Sizes *sizes, SizeOp op, Value size, int64_t constant) {
    Polynomial sum;
    Polynomial result;
    polynomial_set(&sum, size);
    polynomial_clear(&result);
    result.failed = sum.failed;
    for (uint32_t i = 0; i < sum.count; i++) {
        Term *term = &sum.terms[i];
        term->coefficient = constant_apply(op, term->coefficient, constant).integer;
        polynomial_add_term(&result, term);
    }
    return polynomial_value(sizes, &result);
}

static Range size_bounds(Value size) {
    Polynomial sum;
    polynomial_set(&sum, size);
    return polynomial_range(&sum, NULL);
}

// What divides both `common` and each term of `size`, leaving out a constant term if asked.
static Term common_factor(Term common, Value size, bool with_constant) {
    Polynomial sum;
    polynomial_set(&sum, size);
    for (uint32_t i = 0; i < sum.count; i++)
        if (with_constant || sum.terms[i].degree)
            common = term_common(&common, &sum.terms[i]);
    return common;
}

static Term leading_term(Value size) {
    if (size.kind == VALUE_INT)
        return term_constant(size.integer);
    return size.size->kind == SIZE_SUM ? size.size->terms[0] : (Term){1, 1, {size.size}};
}

// A term of `size` that is just x//k for a constant k, or NULL.
static const Size *inner_division(const Size *size) {
    if (size->kind == SIZE_OPERATION)
        return size->op == SIZE_DIVIDE && size->right.kind == VALUE_INT ? size : NULL;
    for (uint32_t i = 0; size->kind == SIZE_SUM && i < size->count; i++) {
        const Term *term = &size->terms[i];
        if (term->coefficient == 1 && term->degree == 1 && inner_division(term->factors[0]))
            return term->factors[0];
    }
    return NULL;
}

// For a dividend whose coefficients are all in [0, divisor).
static Value divide_reduced(Sizes *sizes, Value size, int64_t divisor) {
    if (size.kind != VALUE_SIZE)
        return size_apply(sizes, SIZE_DIVIDE, size, value_int(divisor));
    Range range = size_bounds(size);
    if (range.low >= 0 && range.high < divisor)
        return value_int(0);
    int64_t common = common_factor(term_constant(divisor), size, false).coefficient;
    if (common > 1)
        return divide_reduced(sizes, map_coefficients(sizes, SIZE_DIVIDE, size, common),
                              divisor / common);
    const Size *inner = inner_division(size.size);
    if (!inner)
        return size_operation(sizes, SIZE_DIVIDE, size, value_int(divisor));
    // (x//m + y)//k is (x + m*y)//(m*k).
    Value rest = size_apply(sizes, SIZE_SUBTRACT, size, (Value){.kind = VALUE_SIZE, .size = inner});
    Value scaled = size_apply(sizes, SIZE_MULTIPLY, rest, inner->right);
    return size_apply(sizes, SIZE_DIVIDE, size_apply(sizes, SIZE_ADD, inner->left, scaled),
                      constant_apply(SIZE_MULTIPLY, inner->right.integer, divisor));
}

static Value divide_by_constant(Sizes *sizes, SizeOp op, Value size, int64_t divisor) {
    if (!divisor || divisor == INT64_MIN)
        return UNKNOWN_VALUE;
    if (divisor < 0) {
        Value result = size_apply(sizes, op, negated(sizes, size), value_int(-divisor));
        return op == SIZE_MODULO ? negated(sizes, result) : result;
    }
    Value remainder = map_coefficients(sizes, SIZE_MODULO, size, divisor);
    if (op == SIZE_DIVIDE)
        return size_apply(sizes, SIZE_ADD, map_coefficients(sizes, SIZE_DIVIDE, size, divisor),
                          divide_reduced(sizes, remainder, divisor));
    Range range = size_bounds(remainder);
    if (remainder.kind != VALUE_SIZE || (range.low >= 0 && range.high < divisor))
        return remainder;
    return size_operation(sizes, SIZE_MODULO, remainder, value_int(divisor));
}

// Long division. UNKNOWN if it leaves a remainder.
static Value divide_exactly(Sizes *sizes, Value a, const Polynomial *divisor) {
    Polynomial rest;
    Polynomial quotient;
    polynomial_set(&rest, a);
    polynomial_clear(&quotient);
    while (rest.count && !rest.failed && !quotient.failed) {
        Term step;
        if (!term_divide(&rest.terms[0], &divisor->terms[0], &step))
            return UNKNOWN_VALUE;
        polynomial_add_term(&quotient, &step);
        step.coefficient = -step.coefficient;
        polynomial_add(&rest, divisor, &step);
    }
    return rest.failed ? UNKNOWN_VALUE : polynomial_value(sizes, &quotient);
}

static Value divide_by_size(Sizes *sizes, SizeOp op, Value a, Value b) {
    Polynomial divisor;
    polynomial_set(&divisor, b);
    Value quotient = divide_exactly(sizes, a, &divisor);
    if (value_is_size(quotient))
        return op == SIZE_DIVIDE ? quotient : value_int(0);
    if (size_less(a, value_int(0)) == TRUTH_NO && size_less(a, b) == TRUTH_YES)
        return op == SIZE_DIVIDE ? value_int(0) : a;
    Term common = common_factor(common_factor(leading_term(b), b, true), a, true);
    if (op == SIZE_MODULO || (!common.degree && common.coefficient == 1))
        return size_operation(sizes, op, a, b);
    polynomial_clear(&divisor);
    polynomial_add_term(&divisor, &common);
    return size_apply(sizes, op, divide_exactly(sizes, a, &divisor),
                      divide_exactly(sizes, b, &divisor));
}

static Value pick(Sizes *sizes, SizeOp op, Value a, Value b) {
    if (size_less(a, b) == TRUTH_NO)
        return op == SIZE_MINIMUM ? b : a;
    if (size_less(b, a) == TRUTH_NO)
        return op == SIZE_MINIMUM ? a : b;
    return size_order(a, b) < 0 ? size_operation(sizes, op, a, b) : size_operation(sizes, op, b, a);
}

static Value ring_apply(Sizes *sizes, SizeOp op, Value a, Value b) {
    Polynomial result;
    polynomial_set(&result, a);
    if (op == SIZE_MULTIPLY)
        polynomial_multiply(&result, b);
    else
        polynomial_add_size(&result, b, op == SIZE_ADD ? 1 : -1);
    return polynomial_value(sizes, &result);
}

Value size_apply(Sizes *sizes, SizeOp op, Value a, Value b) {
    if (a.kind == VALUE_INT && b.kind == VALUE_INT)
        return constant_apply(op, a.integer, b.integer);
    if (!value_is_size(a) || !value_is_size(b))
        return UNKNOWN_VALUE;
    if (op == SIZE_MINIMUM || op == SIZE_MAXIMUM)
        return pick(sizes, op, a, b);
    if (op != SIZE_DIVIDE && op != SIZE_MODULO)
        return ring_apply(sizes, op, a, b);
    return b.kind == VALUE_INT ? divide_by_constant(sizes, op, a, b.integer)
                               : divide_by_size(sizes, op, a, b);
}

static Value term_value(Sizes *sizes, const Term *term) {
    Polynomial sum;
    polynomial_clear(&sum);
    polynomial_add_term(&sum, term);
    return polynomial_value(sizes, &sum);
}

static void split_term(Sizes *sizes, Term term, Value *left, Value *right) {
    if (term.coefficient == 1)
        *right = (Value){.kind = VALUE_SIZE, .size = term.factors[--term.degree]};
    else
        *right = value_int(term.coefficient);
    term.coefficient = 1;
    *left = term_value(sizes, &term);
}

bool size_split(Sizes *sizes, Value size, SizeOp *op, Value *left, Value *right) {
    const Size *form = size.size;
    if (size.kind != VALUE_SIZE || form->kind == SIZE_SYMBOL)
        return false;
    if (form->kind == SIZE_OPERATION) {
        *op = form->op;
        *left = form->left;
        *right = form->right;
    } else if (form->count == 1) {
        *op = SIZE_MULTIPLY;
        split_term(sizes, form->terms[0], left, right);
    } else {
        Term last = form->terms[form->count - 1];
        *left = size_apply(sizes, SIZE_SUBTRACT, size, term_value(sizes, &last));
        *op = last.coefficient < 0 ? SIZE_SUBTRACT : SIZE_ADD;
        last.coefficient *= last.coefficient < 0 ? -1 : 1;
        *right = term_value(sizes, &last);
    }
    return true;
}

static void write_operand(Text *out, Value size) {
    bool bare = size.kind == VALUE_INT ? size.integer >= 0 : size.size->kind != SIZE_SUM;
    text_put(out, bare ? "" : "(");
    size_write(out, size);
    text_put(out, bare ? "" : ")");
}

static void write_operation(Text *out, const Size *size) {
    static const char *const openings[] = {
        [SIZE_MODULO] = "Mod(", [SIZE_MINIMUM] = "Min(", [SIZE_MAXIMUM] = "Max("};
    if (size->op == SIZE_DIVIDE) {
        text_char(out, '(');
        write_operand(out, size->left);
        text_put(out, "//");
        write_operand(out, size->right);
    } else {
        text_put(out, openings[size->op]);
        size_write(out, size->left);
        text_put(out, ", ");
        size_write(out, size->right);
    }
    text_char(out, ')');
}

static void write_term(Text *out, const Term *term, bool is_first) {
    if (term->coefficient < 0)
        text_put(out, is_first ? "-" : " - ");
    else
        text_put(out, is_first ? "" : " + ");
    int64_t magnitude = term->coefficient < 0 ? -term->coefficient : term->coefficient;
    if (magnitude != 1 || !term->degree)
        text_integer(out, magnitude);
    for (uint32_t i = 0, power = 0; i < term->degree; i += power) {
        for (power = 1; i + power < term->degree && term->factors[i + power] == term->factors[i];)
            power++;
        text_put(out, i || magnitude != 1 ? "*" : "");
        size_write(out, (Value){.kind = VALUE_SIZE, .size = term->factors[i]});
        if (power > 1)
            text_format(out, "**%u", power);
    }
}

void size_write(Text *out, Value size) {
    if (size.kind == VALUE_INT)
        text_integer(out, size.integer);
    else if (size.kind != VALUE_SIZE)
        text_char(out, '?');
    else if (size.size->kind == SIZE_SYMBOL)
        text_append(out, size.size->name, size.size->length);
    else if (size.size->kind == SIZE_OPERATION)
        write_operation(out, size.size);
    else
        for (uint32_t i = 0; i < size.size->count; i++)
            write_term(out, &size.size->terms[i], i == 0);
}
