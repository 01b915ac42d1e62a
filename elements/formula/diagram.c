// Making decision diagrams, and keeping their tests in order.
#include "elements/formula/diagram.h"

enum { STEPS_A_SUBJECT = 50000 };

Subject formulas_enter(Formulas *formulas, NodeId node) {
    Subject outer = formulas->subject;
    formulas->sizes.pool = formulas->pool;
    formulas->subject = (Subject){++formulas->subject_count, node, STEPS_A_SUBJECT};
    return outer;
}

bool take_step(Formulas *formulas) {
    if (!formulas->subject.steps_left)
        return false;
    formulas->subject.steps_left--;
    return true;
}

static bool same_formula(const void *entry, const void *key) {
    const Formula *a = entry;
    const Formula *b = key;
    if (a->test || b->test)
        return a->test == b->test && a->then == b->then && a->otherwise == b->otherwise;
    return value_identical(a->value, b->value);
}

static const Formula *intern(Formulas *formulas, const Formula *fields, uint64_t hash) {
    Formula *formula = table_find(&formulas->interned, hash, same_formula, fields);
    if (formula)
        return formula;
    formula = pool_copy(formulas->pool, fields, sizeof *fields);
    formula->id = formulas->interned.count;
    table_add(formulas->pool, &formulas->interned, hash, formula);
    return formula;
}

const Formula *leaf_of(Formulas *formulas, Value value) {
    if (value.kind != VALUE_REAL && !value_is_size(value))
        return NULL;
    return intern(formulas, &(Formula){.value = value}, value_hash(0, value));
}

const Formula *formula_number(Formulas *formulas, Value number) {
    if (number.kind == VALUE_SIZE)
        return import_size(formulas, number);
    if (number.kind == VALUE_BOOL)
        return integer_leaf(formulas, number.integer);
    return leaf_of(formulas, number);
}

// Of a test, or NULL, and the formula's first one: that which comes earlier.
static const Formula *earlier_test(const Formula *test, const Formula *formula) {
    if (!test || (formula->test && formula->test->id < test->id))
        return formula->test;
    return test;
}

// The formula where a test, which none of its own comes before, has this outcome.
static const Formula *cofactor(const Formula *formula, const Formula *test, bool outcome) {
    if (formula->test != test)
        return formula;
    return outcome ? formula->then : formula->otherwise;
}

const Formula *branch_on(Formulas *formulas, const Formula *test, const Formula *then,
                         const Formula *otherwise) {
    if (!then || !otherwise || !take_step(formulas))
        return NULL;
    if (then == otherwise)
        return then;
    const Formula *first = earlier_test(earlier_test(test, then), otherwise);
    const Formula *yes = cofactor(then, first, true);
    const Formula *no = cofactor(otherwise, first, false);
    if (first != test) {
        yes = branch_on(formulas, test, yes, cofactor(otherwise, first, true));
        no = branch_on(formulas, test, cofactor(then, first, false), no);
    }
    if (!yes || !no)
        return NULL;
    if (yes == no)
        return yes;
    uint32_t height = 1 + (yes->height > no->height ? yes->height : no->height);
    if (height > MAX_FORMULA_HEIGHT)
        return NULL;
    return intern(formulas,
                  &(Formula){.height = height, .test = first, .then = yes, .otherwise = no},
                  hash_mix(first->id, pair_key(yes->id, no->id)));
}

// Equal tests get one form: the coefficients have no common divisor, and the first is positive.
const Formula *not_negative(Formulas *formulas, Value polynomial) {
    if (!value_is_size(polynomial))
        return NULL;
    Truth negative = size_less(polynomial, value_int(0));
    if (negative != TRUTH_MAYBE)
        return integer_leaf(formulas, negative == TRUTH_NO);

    Polynomial sum;
    polynomial_set(&sum, polynomial);
    Term common = term_common(&sum.terms[0], &sum.terms[0]);
    for (uint32_t i = 1; i < sum.count && sum.terms[i].degree; i++)
        common = term_common(&common, &sum.terms[i]);
    Value test = polynomial;
    if (common.coefficient > 1)
        test = size_apply(&formulas->sizes, SIZE_DIVIDE, test, value_int(common.coefficient));
    bool flips = sum.terms[0].coefficient < 0;
    if (flips)
        test = size_apply(&formulas->sizes, SIZE_SUBTRACT, value_int(-1), test);
    if (test.kind != VALUE_SIZE)
        return NULL;
    return branch_on(formulas, leaf_of(formulas, test), integer_leaf(formulas, !flips),
                     integer_leaf(formulas, flips));
}

const Formula *map_leaves(Formulas *formulas, FormulaList operands, LeafFunction *function,
                          const void *context) {
    const Formula *test = NULL;
    for (uint32_t i = 0; i < operands.count; i++) {
        if (!operands.items[i])
            return NULL;
        test = earlier_test(test, operands.items[i]);
    }
    if (!take_step(formulas))
        return NULL;
    if (!test)
        return function(formulas, operands, context);

    PoolMark mark = pool_mark(formulas->scratch);
    const Formula **parts = POOL_ARRAY(formulas->scratch, const Formula *, operands.count);
    const Formula *outcomes[2];
    for (int outcome = 0; outcome < 2; outcome++) {
        for (uint32_t i = 0; i < operands.count; i++)
            parts[i] = cofactor(operands.items[i], test, outcome);
        outcomes[outcome] =
            map_leaves(formulas, (FormulaList){parts, operands.count}, function, context);
    }
    pool_release(formulas->scratch, mark);
    return branch_on(formulas, test, outcomes[1], outcomes[0]);
}

static const Formula *choose_leaf(Formulas *formulas, FormulaList leaves, const void *context) {
    (void)formulas;
    const Formula *const *choices = context;
    return choices[leaves.items[0]->value.integer];
}

const Formula *formula_choose(Formulas *formulas, const Formula *condition, const Formula *then,
                              const Formula *otherwise) {
    const Formula *truth =
        formula_apply(formulas, OPERATOR_NOT_EQUAL, condition, integer_leaf(formulas, 0));
    return map_leaves(formulas, (FormulaList){&truth, 1}, choose_leaf,
                      (const Formula *[]){otherwise, then});
}
