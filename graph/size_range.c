// Comparing sizes, by bounding their difference.
//
// Plain interval arithmetic forgets that two terms share an atom, so it is sharpened in three ways:
// - Each atom is measured from its lower bound, which shows that s0*s1 - s0 >= 0 when s1 >= 1.
// - A minimum or maximum is replaced by each of its operands, which shows that Min(4, s0) <= s0.
// - k*(x//k) is replaced by x less a remainder, which shows that s0//2 <= s0.
// The last two call for more ranges, so a budget of steps limits them. Each can only narrow a
// range that is already true.
#include "graph/polynomial.h"

enum { MAX_SHARPENINGS = 24 };

// A bound this large is cut back, so that no `low` is INT64_MAX and no `high` is INT64_MIN.
#define LARGEST_BOUND (INT64_C(1) << 62U)
#define ANY_RANGE ((Range){INT64_MIN, INT64_MAX})

typedef struct SizeProver {
    const Premise *premise;
    uint32_t steps_left;
} SizeProver;

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static bool is_infinite(int64_t bound) {
    return bound == INT64_MIN || bound == INT64_MAX;
}

static Range range_of(int64_t low, int64_t high) {
    return (Range){smaller(low, LARGEST_BOUND), larger(high, -LARGEST_BOUND)};
}

static Range range_meet(Range a, Range b) {
    return (Range){larger(a.low, b.low), smaller(a.high, b.high)};
}

static Range range_pick(SizeOp op, Range a, Range b) {
    if (op == SIZE_MINIMUM)
        return (Range){smaller(a.low, b.low), smaller(a.high, b.high)};
    return (Range){larger(a.low, b.low), larger(a.high, b.high)};
}

static int64_t bound_add(int64_t a, int64_t b) {
    if (is_infinite(a) || is_infinite(b))
        return is_infinite(a) ? a : b;
    int64_t sum = 0;
    if (__builtin_add_overflow(a, b, &sum))
        return a < 0 ? INT64_MIN : INT64_MAX;
    return sum;
}

static Range range_add(Range a, Range b) {
    return range_of(bound_add(a.low, b.low), bound_add(a.high, b.high));
}

static int64_t bound_multiply(int64_t a, int64_t b) {
    int64_t product = 0;
    if (a && b && (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &product)))
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    return product;
}

static Range range_multiply(Range a, Range b) {
    int64_t p = bound_multiply(a.low, b.low);
    int64_t q = bound_multiply(a.low, b.high);
    int64_t r = bound_multiply(a.high, b.low);
    int64_t s = bound_multiply(a.high, b.high);
    return range_of(smaller(smaller(p, q), smaller(r, s)), larger(larger(p, q), larger(r, s)));
}

// A division that has a value has no zero divisor, so one that is not negative is at least 1.
static Range range_divide(Range a, Range b) {
    if (b.low < 0 || b.high < 1)
        return ANY_RANGE;
    int64_t least = larger(b.low, 1);
    return (Range){is_infinite(a.low) ? a.low : floor_divide(a.low, a.low < 0 ? least : b.high),
                   is_infinite(a.high) ? a.high
                                       : floor_divide(a.high, a.high < 0 ? b.high : least)};
}

static Range range_modulo(Range a, Range b) {
    if (b.low < 0 || b.high < 1)
        return ANY_RANGE;
    int64_t high = bound_add(b.high, -1);
    return (Range){0, a.low >= 0 ? smaller(a.high, high) : high};
}

static bool premise_covers(const Premise *premise, const Size *symbol) {
    for (uint32_t i = 0; i < premise->count; i++)
        if (premise->sizes[i].kind == VALUE_SIZE && premise->sizes[i].size == symbol)
            return true;
    return !premise->sizes;
}

static Range sum_range(SizeProver *prover, const Polynomial *sum);

static Range difference_range(SizeProver *prover, Value a, Value b) {
    Polynomial difference;
    polynomial_set(&difference, a);
    polynomial_add_size(&difference, b, -1);
    return sum_range(prover, &difference);
}

static Range terms_range(const Premise *premise, const Term *terms, uint32_t count);

static Range size_range(const Premise *premise, const Size *size);

static Range value_range(const Premise *premise, Value size) {
    return size.kind == VALUE_INT ? range_of(size.integer, size.integer)
                                  : size_range(premise, size.size);
}

static Range size_range(const Premise *premise, const Size *size) {
    if (size->kind == SIZE_SUM)
        return terms_range(premise, size->terms, size->count);
    if (size->kind == SIZE_SYMBOL) {
        Range bounds = *size->bounds;
        if (premise && premise->least <= bounds.high && premise_covers(premise, size))
            bounds.low = larger(bounds.low, premise->least);
        return bounds;
    }
    Range left = value_range(premise, size->left);
    Range right = value_range(premise, size->right);
    if (size->op == SIZE_DIVIDE)
        return range_divide(left, right);
    return size->op == SIZE_MODULO ? range_modulo(left, right) : range_pick(size->op, left, right);
}

static Range terms_range(const Premise *premise, const Term *terms, uint32_t count) {
    Range total = {0, 0};
    for (const Term *term = terms; term < terms + count; term++) {
        Range product = range_of(term->coefficient, term->coefficient);
        for (uint32_t i = 0; i < term->degree; i++)
            product = range_multiply(product, size_range(premise, term->factors[i]));
        total = range_add(total, product);
    }
    return total;
}

// Where an atom is measured from.
static int64_t origin(Range range) {
    return is_infinite(range.low) ? 0 : range.low;
}

// Adds `term`, with each atom standing for its distance from its origin.
static void add_shifted(const Premise *premise, Polynomial *sum, const Term *term) {
    Polynomial product;
    polynomial_set(&product, value_int(term->coefficient));
    for (uint32_t i = 0; i < term->degree; i++) {
        Term parts[] = {{1, 1, {term->factors[i]}},
                        term_constant(origin(size_range(premise, term->factors[i])))};
        Size shifted = {.kind = SIZE_SUM, .terms = parts, .count = COUNT_OF(parts)};
        polynomial_multiply(&product, (Value){.kind = VALUE_SIZE, .size = &shifted});
    }
    polynomial_add(sum, &product, &(Term){.coefficient = 1});
}

static Range shifted_range(const Premise *premise, const Polynomial *sum) {
    Polynomial shifted;
    polynomial_clear(&shifted);
    for (uint32_t i = 0; i < sum->count; i++)
        add_shifted(premise, &shifted, &sum->terms[i]);
    if (shifted.failed)
        return ANY_RANGE;
    Range total = {0, 0};
    for (const Term *term = shifted.terms; term < shifted.terms + shifted.count; term++) {
        Range product = range_of(term->coefficient, term->coefficient);
        for (uint32_t i = 0; i < term->degree; i++) {
            Range atom = size_range(premise, term->factors[i]);
            product =
                range_multiply(product, range_add(atom, range_of(-origin(atom), -origin(atom))));
        }
        total = range_add(total, product);
    }
    return total;
}

static Range substituted_range(SizeProver *prover, const Polynomial *sum, const Size *atom,
                               Value by) {
    Polynomial result;
    Polynomial product;
    polynomial_clear(&result);
    for (const Term *term = sum->terms; term < sum->terms + sum->count; term++) {
        polynomial_set(&product, value_int(1));
        Term rest = *term;
        Term quotient;
        while (term_divide(&rest, &(Term){1, 1, {atom}}, &quotient)) {
            rest = quotient;
            polynomial_multiply(&product, by);
        }
        polynomial_add(&result, &product, &rest);
    }
    return sum_range(prover, &result);
}

// The atom's coefficient, if it is no factor of a product; else 0.
static int64_t linear_coefficient(const Polynomial *sum, const Size *atom) {
    for (const Term *term = sum->terms; term < sum->terms + sum->count; term++)
        for (uint32_t i = 0; i < term->degree; i++)
            if (term->factors[i] == atom)
                return term->degree == 1 ? term->coefficient : 0;
    return 0;
}

static Range range_by_cases(SizeProver *prover, const Polynomial *sum, const Size *atom) {
    bool is_minimum = atom->op == SIZE_MINIMUM;
    Range gap = difference_range(prover, atom->left, atom->right);
    if (gap.low >= 0 || gap.high <= 0)
        return substituted_range(prover, sum, atom,
                                 (gap.high <= 0) == is_minimum ? atom->left : atom->right);
    Range left = substituted_range(prover, sum, atom, atom->left);
    Range right = substituted_range(prover, sum, atom, atom->right);
    int64_t coefficient = linear_coefficient(sum, atom);
    if (!coefficient)
        return (Range){smaller(left.low, right.low), larger(left.high, right.high)};
    return range_pick((coefficient > 0) == is_minimum ? SIZE_MINIMUM : SIZE_MAXIMUM, left, right);
}

// For sum = rest + c*(x//k), bounds k*sum = k*rest + c*x - c*remainder.
static Range range_undivided(SizeProver *prover, const Polynomial *sum, const Term *term) {
    const Size *atom = term->factors[0];
    int64_t divisor = atom->right.integer;
    Polynomial scaled;
    polynomial_clear(&scaled);
    polynomial_add(&scaled, sum, &(Term){.coefficient = divisor});
    if (scaled.failed)
        return ANY_RANGE;
    polynomial_add_term(&scaled, &(Term){-term->coefficient * divisor, 1, {atom}});
    polynomial_add_size(&scaled, atom->left, term->coefficient);
    Range lost =
        range_multiply(range_of(-term->coefficient, -term->coefficient), (Range){0, divisor - 1});
    Range range = range_add(sum_range(prover, &scaled), lost);
    return (Range){is_infinite(range.low) ? range.low : -floor_divide(-range.low, divisor),
                   is_infinite(range.high) ? range.high : floor_divide(range.high, divisor)};
}

static Range sharpened_range(SizeProver *prover, const Polynomial *sum) {
    for (const Term *term = sum->terms; term < sum->terms + sum->count; term++) {
        for (uint32_t i = 0; i < term->degree; i++) {
            const Size *atom = term->factors[i];
            if (atom->kind != SIZE_OPERATION || atom->op == SIZE_MODULO)
                continue;
            if (atom->op != SIZE_DIVIDE)
                return range_by_cases(prover, sum, atom);
            if (term->degree == 1 && atom->right.kind == VALUE_INT)
                return range_undivided(prover, sum, term);
        }
    }
    return ANY_RANGE;
}

static Range sum_range(SizeProver *prover, const Polynomial *sum) {
    if (sum->failed)
        return ANY_RANGE;
    Range range = terms_range(prover->premise, sum->terms, sum->count);
    if (sum->count > 1 && sum->terms[0].degree > 1)
        range = range_meet(range, shifted_range(prover->premise, sum));
    if (range.low < range.high && prover->steps_left) {
        prover->steps_left--;
        range = range_meet(range, sharpened_range(prover, sum));
    }
    return range;
}

Range polynomial_range(const Polynomial *sum, const Premise *premise) {
    return sum_range(&(SizeProver){premise, MAX_SHARPENINGS}, sum);
}

// A bound that contradicts those before it is dropped: an empty range would prove anything.
void size_bound(Value size, int64_t low, int64_t high) {
    if (size.kind != VALUE_SIZE || size.size->kind != SIZE_SYMBOL)
        return;
    Range bounds = range_meet(*size.size->bounds, range_of(low, high));
    if (bounds.low <= bounds.high)
        *size.size->bounds = bounds;
}

// Whether the constant term is no multiple of what divides all others, as in 2*s0 - 1.
static bool never_zero(const Polynomial *sum) {
    if (sum->failed || sum->count < 2 || sum->terms[sum->count - 1].degree)
        return false;
    Term common = sum->terms[0];
    for (uint32_t i = 1; i + 1 < sum->count; i++)
        common = term_common(&common, &sum->terms[i]);
    return sum->terms[sum->count - 1].coefficient % common.coefficient != 0;
}

Truth size_equal_given(const Premise *premise, Value a, Value b) {
    if (a.kind == VALUE_INT && b.kind == VALUE_INT)
        return truth_of(a.integer == b.integer);
    if (a.kind == VALUE_SIZE && b.kind == VALUE_SIZE && a.size == b.size)
        return TRUTH_YES;
    Polynomial difference;
    polynomial_set(&difference, a);
    polynomial_add_size(&difference, b, -1);
    Range range = polynomial_range(&difference, premise);
    if (range.low > 0 || range.high < 0 || never_zero(&difference))
        return TRUTH_NO;
    return range.low == range.high ? TRUTH_YES : TRUTH_MAYBE;
}

Truth size_less_given(const Premise *premise, Value a, Value b) {
    if (a.kind == VALUE_INT && b.kind == VALUE_INT)
        return truth_of(a.integer < b.integer);
    // A size fits in 64 bits, and so INT64_MAX, which is how a slice says "to the end", is no less.
    if (value_is_int(a, INT64_MAX) && b.kind == VALUE_SIZE)
        return TRUTH_NO;
    Range range = difference_range(&(SizeProver){premise, MAX_SHARPENINGS}, a, b);
    if (range.low >= 0)
        return TRUTH_NO;
    return range.high < 0 ? TRUTH_YES : TRUTH_MAYBE;
}

Truth size_equal(Value a, Value b) {
    return size_equal_given(NULL, a, b);
}

Truth size_less(Value a, Value b) {
    return size_less_given(NULL, a, b);
}
