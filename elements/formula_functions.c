// What an `elements` clause can call. rules/torch/elements_common.rw says what each is for.
#include "elements/account.h"
#include "elements/functions.h"

static FormulaList formulas_of(Evaluator *evaluator, Value list) {
    uint32_t count = value_is_sequence(list) ? list.count : 1;
    const Formula **items = POOL_ARRAY(evaluator->scratch, const Formula *, count);
    for (uint32_t i = 0; value_is_sequence(list) && i < count; i++)
        items[i] = as_formula(evaluator, list.items[i]);
    return (FormulaList){items, count};
}

static Value list_of(Evaluator *evaluator, const Expr *expr, FormulaList formulas) {
    Value *items = list_items(evaluator, expr, formulas.count);
    for (uint32_t i = 0; i < formulas.count; i++)
        items[i] = value_formula(formulas.items[i]);
    return value_items(VALUE_LIST, items, formulas.count);
}

// Of a tensor or a number.
static Account read_operand(Evaluator *evaluator, Value operand) {
    const Reading *reading = (const Reading *)evaluator;
    operand = as_number(evaluator, operand);
    if (operand.kind != VALUE_HOLE)
        return (Account){.formula = as_formula(evaluator, operand)};
    if (reading->operand)
        return *reading->operand;
    NodeId node = graph_input(evaluator->analysis->graph, evaluator->node, operand.count);
    return account_of(reading->accountant, node, reading->moment);
}

static Value element(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                     uint32_t count) {
    (void)expr;
    (void)count;
    Account account = read_operand(evaluator, arguments[0]);
    return value_formula(formula_substitute(evaluator->formulas, account.formula, account.indices,
                                            formulas_of(evaluator, arguments[1])));
}

static Value operand(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                     uint32_t count) {
    (void)expr;
    (void)count;
    Formulas *formulas = evaluator->formulas;
    Account account = read_operand(evaluator, arguments[0]);
    FormulaList at = formulas_of(evaluator, arguments[1]);
    uint32_t rank = account.indices.count;
    if (rank > at.count)
        return UNKNOWN_VALUE;
    const Formula **values = POOL_ARRAY(evaluator->scratch, const Formula *, rank);
    for (uint32_t i = 0; i < rank; i++)
        values[i] =
            formula_broadcast(formulas, account.indices.items[i], at.items[at.count - rank + i]);
    return value_formula(formula_substitute(formulas, account.formula, account.indices,
                                            (FormulaList){values, rank}));
}

static Value indices(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                     uint32_t count) {
    (void)count;
    Value shape = arguments[0];
    if (!value_is_sequence(shape))
        return UNKNOWN_VALUE;
    return list_of(evaluator, expr, formula_indices(evaluator->formulas, shape.items, shape.count));
}

static Value choose(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                    uint32_t count) {
    (void)expr;
    const Formula *chosen = as_formula(evaluator, arguments[count - 1]);
    for (uint32_t i = count - 1; i >= 2; i -= 2) {
        const Formula *condition = as_formula(evaluator, arguments[i - 2]);
        chosen = formula_choose(evaluator->formulas, condition,
                                as_formula(evaluator, arguments[i - 1]), chosen);
    }
    return value_formula(chosen);
}

static Value cast(Evaluator *evaluator, const Expr *expr, const Value *arguments, uint32_t count) {
    (void)expr;
    (void)count;
    if (arguments[1].kind != VALUE_DTYPE)
        return UNKNOWN_VALUE;
    return value_formula(
        formula_cast(evaluator->formulas, as_formula(evaluator, arguments[0]), arguments[1].dtype));
}

static Value function_of(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                         uint32_t count) {
    (void)expr;
    FormulaList all = formulas_of(evaluator, value_items(VALUE_LIST, arguments, count));
    return value_formula(formula_unknown(evaluator->formulas, NULL, all));
}

static Value holds(Evaluator *evaluator, const Expr *expr, const Value *arguments, uint32_t count) {
    (void)expr;
    (void)count;
    const Formula *claim = as_formula(evaluator, arguments[0]);
    return value_bool(
        formula_holds(evaluator->formulas, claim, formulas_of(evaluator, arguments[1])));
}

// From the last dimension on, so that each step divides by one size.
static Value unravel(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                     uint32_t count) {
    (void)count;
    Formulas *formulas = evaluator->formulas;
    const Formula *rest = as_formula(evaluator, arguments[0]);
    FormulaList shape = formulas_of(evaluator, arguments[1]);
    const Formula **at = POOL_ARRAY(evaluator->scratch, const Formula *, shape.count);
    uint32_t outermost = 0;
    while (outermost < shape.count && formula_is(shape.items[outermost], 1))
        outermost++;
    for (uint32_t i = shape.count; i-- > 0;) {
        at[i] =
            i <= outermost ? rest : formula_apply(formulas, OPERATOR_MODULO, rest, shape.items[i]);
        rest = i <= outermost
                   ? formula_number(formulas, value_int(0))
                   : formula_apply(formulas, OPERATOR_FLOOR_DIVIDE, rest, shape.items[i]);
    }
    return list_of(evaluator, expr, (FormulaList){at, shape.count});
}

static Value scatter(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                     uint32_t count) {
    (void)expr;
    (void)count;
    const Formula *before = as_formula(evaluator, arguments[0]);
    FormulaList at = formulas_of(evaluator, arguments[1]);
    Scatter write = {.sources = formulas_of(evaluator, arguments[2])};
    write.targets = formulas_of(evaluator, arguments[3]);
    write.value = as_formula(evaluator, arguments[4]);
    return value_formula(formula_scatter(evaluator->formulas, &write, at, before));
}

static const Formula *batch_index_at(Evaluator *evaluator, Value level) {
    if (level.kind != VALUE_INT || level.integer < 1 || level.integer > MAX_BATCH_LEVELS)
        return NULL;
    return formula_batch_index(evaluator->formulas, (uint32_t)level.integer);
}

static Value batch_index(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                         uint32_t count) {
    (void)expr;
    (void)count;
    return value_formula(batch_index_at(evaluator, arguments[0]));
}

static Value in_batch(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                      uint32_t count) {
    (void)expr;
    (void)count;
    const Formula *formula = as_formula(evaluator, arguments[0]);
    const Formula *index = batch_index_at(evaluator, arguments[1]);
    const Formula *value = as_formula(evaluator, arguments[2]);
    return value_formula(formula_substitute(evaluator->formulas, formula, (FormulaList){&index, 1},
                                            (FormulaList){&value, 1}));
}

const Builtin formula_functions[] = {
    {"element", 2, 2, element},   {"operand", 2, 2, operand},
    {"indices", 1, 1, indices},   {"choose", 1, UINT32_MAX, choose},
    {"cast", 2, 2, cast},         {"function_of", 1, UINT32_MAX, function_of},
    {"holds", 2, 2, holds},       {"unravel", 2, 2, unravel},
    {"scatter", 5, 5, scatter},   {"batch_index", 1, 1, batch_index},
    {"in_batch", 3, 3, in_batch}, {0},
};
