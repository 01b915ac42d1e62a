// Dropping the branches that cannot be taken. A proof is a simplification that leaves only 1.
//
// The walk goes down the diagram of the indices' ranges, and from each of its true leaves down the
// formula's. It keeps the outcomes of the tests on its way, and turns back where they contradict
// each other.
#include "elements/formula/diagram.h"

typedef struct Walk {
    Formulas *formulas;
    Value path[2 * MAX_FORMULA_HEIGHT]; // each is at least 0
    uint32_t length;
    bool is_proof; // it fails at the first 0 that it reaches
    bool failed;
} Walk;

static const Formula *descend(Walk *walk, const Formula *domain, const Formula *formula);

// No other test says anything about an unknown truth value, so either outcome is possible.
static bool is_unknown_truth(Formulas *formulas, Value fact) {
    VariableVec found = {0};
    collect_variables(formulas, fact, &found);
    return found.count == 1 && found.items[0]->function.dtype == dtype_named("bool");
}

static const Formula *descend_given(Walk *walk, Value fact, const Formula *domain,
                                    const Formula *formula) {
    if (formula_is(domain, 0))
        return NULL;
    walk->failed |= fact.kind == VALUE_UNKNOWN || !take_step(walk->formulas);
    if (walk->failed)
        return NULL;
    if (is_unknown_truth(walk->formulas, fact))
        return descend(walk, domain, formula);
    walk->path[walk->length++] = fact;
    const Formula *result = NULL;
    if (!contradictory(walk->formulas, walk->path, walk->length))
        result = descend(walk, domain, formula);
    walk->length--;
    return result;
}

// NULL if no point of the domain is on the path.
static const Formula *descend(Walk *walk, const Formula *domain, const Formula *formula) {
    const Formula *test = domain->test ? domain->test : formula->test;
    if (!test) {
        walk->failed |= walk->is_proof && formula_is(formula, 0);
        return formula;
    }
    Value denial = size_apply(&walk->formulas->sizes, SIZE_SUBTRACT, value_int(-1), test->value);
    const Formula *then = NULL;
    const Formula *otherwise = NULL;
    if (domain->test) {
        then = descend_given(walk, test->value, domain->then, formula);
        otherwise = descend_given(walk, denial, domain->otherwise, formula);
    } else {
        then = descend_given(walk, test->value, domain, formula->then);
        otherwise = descend_given(walk, denial, domain, formula->otherwise);
    }
    if (!then)
        return otherwise;
    if (!otherwise)
        return then;
    const Formula *both = branch_on(walk->formulas, test, then, otherwise);
    walk->failed |= !both;
    return both;
}

// That each index is below its extent. Its symbol's bounds say the rest.
static const Formula *domain_of(Formulas *formulas, FormulaList indices) {
    const Formula *domain = integer_leaf(formulas, 1);
    for (uint32_t i = 0; i < indices.count; i++) {
        const Variable *index =
            indices.items[i] ? lone_variable(formulas, indices.items[i]->value) : NULL;
        if (index && index->extent)
            domain =
                formula_apply(formulas, OPERATOR_BIT_AND, domain,
                              formula_apply(formulas, OPERATOR_LESS, index->leaf, index->extent));
    }
    return domain;
}

static const Formula *simplified(Formulas *formulas, const Formula *formula, FormulaList indices,
                                 bool is_proof) {
    if (!formula || !formula->test)
        return formula;
    const Formula *domain = domain_of(formulas, indices);
    if (!domain)
        return NULL;
    Walk walk = {.formulas = formulas, .is_proof = is_proof};
    const Formula *simple = descend(&walk, domain, formula);
    if (walk.failed)
        return NULL;
    return simple ? simple : formula;
}

const Formula *formula_simplify(Formulas *formulas, const Formula *formula, FormulaList indices) {
    return simplified(formulas, formula, indices, false);
}

bool formula_holds(Formulas *formulas, const Formula *formula, FormulaList indices) {
    const Formula *truth =
        formula_apply(formulas, OPERATOR_NOT_EQUAL, formula, integer_leaf(formulas, 0));
    return formula_is(simplified(formulas, truth, indices, true), 1);
}
