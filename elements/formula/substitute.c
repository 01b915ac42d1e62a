// Putting formulas in the place of indices, and the inverse of that for a write.
#include "elements/formula/diagram.h"

typedef struct Substitution {
    Formulas *formulas;
    FormulaList indices, values;
} Substitution;

static const Formula *in_size(const Substitution *substitution, Value size);

static const Formula *in_variable(const Substitution *substitution, const Variable *variable) {
    Formulas *formulas = substitution->formulas;
    for (uint32_t i = 0; i < substitution->indices.count; i++)
        if (substitution->indices.items[i] == variable->leaf)
            return substitution->values.items[i];
    if (variable->extent)
        return variable->leaf;
    uint32_t count = variable->arguments.count;
    const Formula **arguments = POOL_ARRAY(formulas->scratch, const Formula *, count);
    for (uint32_t i = 0; i < count; i++)
        arguments[i] = in_size(substitution, variable->arguments.items[i]->value);
    return unknown_like(formulas, variable, (FormulaList){arguments, count});
}

static const Formula *apply_size_op(Formulas *formulas, SizeOp op, const Formula *a,
                                    const Formula *b) {
    static const Operator operators[] = {
        [SIZE_ADD] = OPERATOR_ADD,           [SIZE_SUBTRACT] = OPERATOR_SUBTRACT,
        [SIZE_MULTIPLY] = OPERATOR_MULTIPLY, [SIZE_DIVIDE] = OPERATOR_FLOOR_DIVIDE,
        [SIZE_MODULO] = OPERATOR_MODULO,     [SIZE_MINIMUM] = OPERATOR_LESS,
        [SIZE_MAXIMUM] = OPERATOR_GREATER};
    const Formula *result = formula_apply(formulas, operators[op], a, b);
    if (op == SIZE_MINIMUM || op == SIZE_MAXIMUM)
        return formula_choose(formulas, result, a, b);
    return result;
}

static const Formula *in_size(const Substitution *substitution, Value size) {
    Formulas *formulas = substitution->formulas;
    const Variable *variable = lone_variable(formulas, size);
    SizeOp op = SIZE_ADD;
    Value left;
    Value right;
    if (!take_step(formulas))
        return NULL;
    if (variable)
        return in_variable(substitution, variable);
    if (size.kind != VALUE_SIZE || !size_split(&formulas->sizes, size, &op, &left, &right))
        return leaf_of(formulas, size);
    const Formula *first = in_size(substitution, left);
    return apply_size_op(formulas, op, first, in_size(substitution, right));
}

const Formula *import_size(Formulas *formulas, Value size) {
    return in_size(&(Substitution){.formulas = formulas}, size);
}

static const Formula *in_formula(const Substitution *substitution, const Formula *formula) {
    Formulas *formulas = substitution->formulas;
    if (!formula->test)
        return in_size(substitution, formula->value);
    const Formula *test = in_size(substitution, formula->test->value);
    test = formula_apply(formulas, OPERATOR_GREATER_EQUAL, test, integer_leaf(formulas, 0));
    if (!test)
        return NULL;
    const Formula *then = formula_is(test, 0) ? NULL : in_formula(substitution, formula->then);
    const Formula *otherwise =
        formula_is(test, 1) ? NULL : in_formula(substitution, formula->otherwise);
    return formula_choose(formulas, test, then, otherwise);
}

const Formula *formula_substitute(Formulas *formulas, const Formula *formula, FormulaList indices,
                                  FormulaList values) {
    if (!formula || indices.count != values.count)
        return NULL;
    bool changes = false;
    for (uint32_t i = 0; i < indices.count; i++) {
        if (!indices.items[i] || !values.items[i])
            return NULL;
        changes |= indices.items[i] != values.items[i] && !formula_is(indices.items[i], 0);
    }
    return changes ? in_formula(&(Substitution){formulas, indices, values}, formula) : formula;
}

// The formula where one source is `value` and the others are 0.
static const Formula *at_source(Formulas *formulas, const Formula *formula, FormulaList sources,
                                uint32_t source, int64_t value) {
    const Formula **values = POOL_ARRAY(formulas->scratch, const Formula *, sources.count);
    for (uint32_t i = 0; i < sources.count; i++)
        values[i] = integer_leaf(formulas, i == source ? value : 0);
    return formula_substitute(formulas, formula, sources, (FormulaList){values, sources.count});
}

// The only value of a source that could write to `at`. It is read off a target of the form
// `start + step * source`.
static const Formula *solve_for(Formulas *formulas, const Scatter *scatter, uint32_t source,
                                FormulaList at) {
    FormulaList sources = scatter->sources;
    for (uint32_t i = 0; i < at.count; i++) {
        const Formula *target = scatter->targets.items[i];
        const Formula *start = at_source(formulas, target, sources, source, 0);
        const Formula *next = at_source(formulas, target, sources, source, 1);
        const Formula *step = formula_apply(formulas, OPERATOR_SUBTRACT, next, start);
        if (!step || step->value.kind != VALUE_INT || formula_is(step, 0))
            continue;
        const Formula *way =
            formula_apply(formulas, OPERATOR_MULTIPLY, step, sources.items[source]);
        if (formula_apply(formulas, OPERATOR_ADD, start, way) != target)
            continue;
        way = formula_apply(formulas, OPERATOR_SUBTRACT, at.items[i], start);
        return formula_apply(formulas, OPERATOR_FLOOR_DIVIDE, way, step);
    }
    return NULL;
}

static const Formula *and_compare(Formulas *formulas, const Formula *truth, const Formula *a,
                                  Operator op, const Formula *b) {
    return formula_apply(formulas, OPERATOR_BIT_AND, truth, formula_apply(formulas, op, a, b));
}

const Formula *formula_scatter(Formulas *formulas, const Scatter *scatter, FormulaList at,
                               const Formula *before) {
    FormulaList sources = scatter->sources;
    if (scatter->targets.count != at.count)
        return NULL;
    const Formula **found = POOL_ARRAY(formulas->scratch, const Formula *, sources.count);
    const Formula *zero = integer_leaf(formulas, 0);
    const Formula *hit = integer_leaf(formulas, 1);
    for (uint32_t i = 0; i < sources.count; i++) {
        if (!sources.items[i])
            return NULL;
        const Variable *index = lone_variable(formulas, sources.items[i]->value);
        found[i] = index ? solve_for(formulas, scatter, i, at) : zero;
        hit = and_compare(formulas, hit, found[i], OPERATOR_GREATER_EQUAL, zero);
        if (index)
            hit = and_compare(formulas, hit, found[i], OPERATOR_LESS, index->extent);
    }
    FormulaList place = {found, sources.count};
    for (uint32_t i = 0; i < at.count; i++) {
        const Formula *target =
            formula_substitute(formulas, scatter->targets.items[i], sources, place);
        hit = and_compare(formulas, hit, target, OPERATOR_EQUAL, at.items[i]);
    }
    return formula_choose(formulas, hit,
                          formula_substitute(formulas, scatter->value, sources, place), before);
}
