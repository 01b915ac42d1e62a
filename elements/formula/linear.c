// Refuting a system of inequalities over the integers, by Fourier-Motzkin elimination.
//
// Each product of atoms is one column, so the system is linear. A column brings its own bounds, and
// a quotient or remainder what defines it. Columns are then eliminated one by one, by adding each
// row that bounds one from below to each that bounds it from above. Every row is divided by the
// common divisor of its coefficients, and its constant rounded down, which only integers allow. A
// row that says `0 >= 1` is the contradiction. The time does not depend on the sizes of numbers.
//
// A row that overflows, or finds no room, is left out. That can only lose a contradiction.
#include <stdlib.h>

#include "elements/formula/diagram.h"

enum { MAX_COLUMNS = 32, MAX_ROWS = 160, ROWS_A_STEP = 16 };

// The sum of the constant and of each coefficient times its column is at least 0.
typedef struct Row {
    int64_t coefficients[MAX_COLUMNS];
    int64_t constant;
} Row;

typedef struct System {
    Formulas *formulas;
    Term columns[MAX_COLUMNS];
    uint32_t column_count;
    Row rows[MAX_ROWS];
    uint32_t row_count;
    bool is_refuted;
} System;

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : llabs(a);
}

static void add_row(System *system, Row *row) {
    int64_t divisor = 0;
    for (uint32_t i = 0; i < system->column_count; i++)
        divisor = common_divisor(divisor, row->coefficients[i]);
    if (!divisor) {
        system->is_refuted |= row->constant < 0;
        return;
    }
    for (uint32_t i = 0; i < system->column_count; i++)
        row->coefficients[i] /= divisor;
    row->constant = floor_divide(row->constant, divisor);

    size_t size = system->column_count * sizeof *row->coefficients;
    for (Row *other = system->rows; other < system->rows + system->row_count; other++) {
        if (memcmp(other->coefficients, row->coefficients, size) != 0)
            continue;
        if (row->constant < other->constant)
            other->constant = row->constant;
        return;
    }
    if (system->row_count < MAX_ROWS)
        system->rows[system->row_count++] = *row;
}

// The column of a term's atoms, or MAX_COLUMNS if there is no room for it.
static uint32_t column_of(System *system, const Term *term) {
    Term product = *term;
    Term quotient;
    product.coefficient = 1;
    for (uint32_t i = 0; i < system->column_count; i++)
        if (system->columns[i].degree == term->degree &&
            term_divide(&product, &system->columns[i], &quotient))
            return i;
    if (system->column_count == MAX_COLUMNS)
        return MAX_COLUMNS;
    system->columns[system->column_count] = product;
    return system->column_count++;
}

static void add_inequality(System *system, Value polynomial) {
    Polynomial sum;
    Row row = {0};
    polynomial_set(&sum, polynomial);
    if (sum.failed)
        return;
    for (const Term *term = sum.terms; term < sum.terms + sum.count; term++) {
        if (!term->degree) {
            row.constant = term->coefficient;
            continue;
        }
        uint32_t column = column_of(system, term);
        if (column == MAX_COLUMNS)
            return;
        row.coefficients[column] = term->coefficient;
    }
    add_row(system, &row);
}

static void add_order(System *system, Value lesser, Value greater) {
    add_inequality(system, size_apply(&system->formulas->sizes, SIZE_SUBTRACT, greater, lesser));
}

// For x // k and x % k with a positive k: x less k times the quotient is the remainder, below k.
static void define_division(System *system, const Size *atom) {
    Sizes *sizes = &system->formulas->sizes;
    if (size_less(value_int(0), atom->right) != TRUTH_YES)
        return;
    Value quotient = size_apply(sizes, SIZE_DIVIDE, atom->left, atom->right);
    Value rest = size_apply(sizes, SIZE_SUBTRACT, atom->left,
                            size_apply(sizes, SIZE_MULTIPLY, quotient, atom->right));
    add_order(system, value_int(0), rest);
    add_order(system, rest, size_apply(sizes, SIZE_SUBTRACT, atom->right, value_int(1)));
    if (atom->op == SIZE_MODULO) {
        add_order(system, rest, size_value(atom));
        add_order(system, size_value(atom), rest);
    }
}

static void define_column(System *system, uint32_t column) {
    const Term *term = &system->columns[column];
    Polynomial alone;
    polynomial_clear(&alone);
    polynomial_add_term(&alone, term);
    Range range = polynomial_range(&alone, NULL);
    Row above = {.constant = range.low == INT64_MIN ? 0 : -range.low};
    Row below = {.constant = range.high};
    above.coefficients[column] = 1;
    below.coefficients[column] = -1;
    if (range.low != INT64_MIN)
        add_row(system, &above);
    if (range.high != INT64_MAX)
        add_row(system, &below);

    const Size *atom = term->factors[0];
    if (term->degree == 1 && atom->kind == SIZE_OPERATION)
        define_division(system, atom);
}

// `a * x + b * y`. False unless that fits, and can be negated.
static bool combine(int64_t a, int64_t x, int64_t b, int64_t y, int64_t *sum) {
    return !__builtin_mul_overflow(a, x, &x) && !__builtin_mul_overflow(b, y, &y) &&
           !__builtin_add_overflow(x, y, sum) && *sum != INT64_MIN;
}

static void add_combination(System *system, const Row *lower, const Row *upper, uint32_t column) {
    int64_t a = -upper->coefficients[column];
    int64_t b = lower->coefficients[column];
    Row row = {0};
    bool fits = combine(a, lower->constant, b, upper->constant, &row.constant);
    for (uint32_t i = 0; fits && i < system->column_count; i++)
        fits = combine(a, lower->coefficients[i], b, upper->coefficients[i], &row.coefficients[i]);
    if (fits)
        add_row(system, &row);
}

// The column to eliminate next, or MAX_COLUMNS if none is left. One whose coefficients are all 1 or
// -1 on one side loses nothing over the integers, so those go first; then that with fewest pairs.
static uint32_t best_column(const System *system) {
    uint32_t best = MAX_COLUMNS;
    uint32_t least_cost = UINT32_MAX;
    for (uint32_t column = 0; column < system->column_count; column++) {
        uint32_t counts[2] = {0, 0};
        bool scaled[2] = {false, false};
        for (uint32_t i = 0; i < system->row_count; i++) {
            int64_t coefficient = system->rows[i].coefficients[column];
            counts[coefficient > 0] += coefficient != 0;
            scaled[coefficient > 0] |= llabs(coefficient) > 1;
        }
        uint32_t cost = counts[0] * counts[1];
        if (scaled[0] && scaled[1])
            cost += MAX_ROWS * MAX_ROWS;
        if (counts[0] + counts[1] && cost < least_cost) {
            best = column;
            least_cost = cost;
        }
    }
    return best;
}

// False if the steps ran out. `bounds` is room for the rows that mention the column.
static bool eliminate(System *system, uint32_t column, Row *bounds) {
    uint32_t bound_count = 0;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < system->row_count; i++) {
        if (system->rows[i].coefficients[column])
            bounds[bound_count++] = system->rows[i];
        else
            system->rows[kept++] = system->rows[i];
    }
    system->row_count = kept;
    uint32_t made = 0;
    for (const Row *lower = bounds; lower < bounds + bound_count; lower++) {
        for (const Row *upper = bounds; upper < bounds + bound_count; upper++) {
            if (lower->coefficients[column] < 0 || upper->coefficients[column] > 0)
                continue;
            if (made++ % ROWS_A_STEP == 0 && !take_step(system->formulas))
                return false;
            add_combination(system, lower, upper, column);
        }
    }
    return true;
}

bool contradictory(Formulas *formulas, const Value *polynomials, uint32_t count) {
    PoolMark mark = pool_mark(formulas->scratch);
    System *system = pool_take(formulas->scratch, sizeof *system);
    Row *bounds = pool_take(formulas->scratch, sizeof system->rows);
    system->formulas = formulas;
    system->column_count = system->row_count = 0;
    system->is_refuted = false;
    for (uint32_t i = 0; i < count; i++)
        add_inequality(system, polynomials[i]);
    for (uint32_t column = 0; column < system->column_count; column++)
        define_column(system, column);

    while (!system->is_refuted) {
        uint32_t column = best_column(system);
        if (column == MAX_COLUMNS || !eliminate(system, column, bounds))
            break;
    }
    bool is_refuted = system->is_refuted;
    pool_release(formulas->scratch, mark);
    return is_refuted;
}
