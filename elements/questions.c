// What a guard can ask about a tensor's elements. docs/language.md has the three functions.
#include "elements/account.h"
#include "elements/functions.h"

enum { MAX_BOUNDS = 16 };

typedef struct Question {
    Evaluator *evaluator;
    const Expr *expr;
    Formulas *formulas;
    NodeId node;
    Account account;
    NodeId nan_source; // if it is not 0, the account is only for the case that this node is NaN
} Question;

// False if there is no account to ask about; the evaluator then has the reason.
static bool start(Question *question, Evaluator *evaluator, const Expr *expr, Value tensor,
                  bool supposes_nans) {
    *question = (Question){.evaluator = evaluator, .expr = expr};
    if (!evaluator->first_matched || tensor.kind != VALUE_NODE || !is_tensor(evaluator, tensor)) {
        unknown_because(evaluator, expr, "this is no tensor of a rule");
        return false;
    }
    Analysis *analysis = evaluator->analysis;
    Accountant *accountant = accountant_start(analysis);
    accountant->supposes_nans = supposes_nans;
    NodeId moment = graph_node(analysis->graph, evaluator->first_matched)->previous;
    question->formulas = &accountant->formulas;
    question->node = tensor.node;
    question->account = account_of(accountant, tensor.node, moment);
    question->nan_source = accountant->nan_source;
    if (!question->account.formula)
        unknown_because(evaluator, expr, "the type is not known");
    return question->account.formula != NULL;
}

// Blames the node whose elements are not known, if there is one.
static Value no_answer(const Question *question, const char *otherwise) {
    Evaluator *evaluator = question->evaluator;
    Analysis *analysis = evaluator->analysis;
    formulas_enter(question->formulas, 0);
    NodeId node = question->nan_source;
    if (!node)
        node = formula_unknown_node(question->formulas, question->account.formula);
    if (!node)
        return unknown_because(evaluator, question->expr, otherwise);
    if (!graph_has(analysis->graph, node, NODE_LIVE))
        return unknown_because(evaluator, question->expr, "the elements are not known");
    Text why = {.pool = analysis->pool};
    bool writes = facts_write(&analysis_call_info(analysis, node)->facts);
    text_put(&why, writes ? "the elements after the write " : "the elements of ");
    describe_value(&why, analysis, value_node(node));
    text_put(&why, " are not known");
    return unknown_because(evaluator, question->expr, text_string(&why));
}

static Value all_true(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                      uint32_t count) {
    (void)count;
    Question question;
    // Most questions are about data, and NaN refutes them in a few steps.
    if (!start(&question, evaluator, expr, arguments[0], true))
        return UNKNOWN_VALUE;
    if (question.nan_source && formula_is(question.account.formula, 0))
        return no_answer(&question, NULL);
    if (question.nan_source && !start(&question, evaluator, expr, arguments[0], false))
        return UNKNOWN_VALUE;
    if (formula_holds(question.formulas, question.account.formula, question.account.indices))
        return value_bool(true);
    return no_answer(&question, "some element may be false");
}

// Candidates for one edge of a band. Each is a diagonal that no true element lies beyond.
typedef struct Edges {
    Operator within; // how the diagonal of a true element compares with an edge
    Value values[MAX_BOUNDS];
    const Formula *truths[MAX_BOUNDS]; // that an element is within the edge
    uint32_t count;
} Edges;

typedef struct Band {
    const Question *question;
    const Formula *is_true, *diagonal;
    FormulaList origin; // each index is 0
    Edges low, high;
} Band;

static bool implies(const Question *question, const Formula *premise, const Formula *conclusion) {
    Formulas *formulas = question->formulas;
    return formula_holds(formulas,
                         formula_apply(formulas, OPERATOR_LESS_EQUAL, premise, conclusion),
                         question->account.indices);
}

static void offer_edge(const Band *band, Edges *edges, const Formula *edge) {
    Formulas *formulas = band->question->formulas;
    Sizes *sizes = &band->question->evaluator->analysis->graph->types.sizes;
    Value value = formula_value(formulas, edge, sizes);
    if (!value_is_size(value) || edges->count == MAX_BOUNDS)
        return;
    const Formula *truth = formula_apply(formulas, edges->within, band->diagonal, edge);
    for (uint32_t i = 0; i < edges->count; i++)
        if (edges->truths[i] == truth)
            return;
    if (!implies(band->question, band->is_true, truth))
        return;
    edges->values[edges->count] = value;
    edges->truths[edges->count++] = truth;
}

// An edge shows in some test, as `c + diagonal >= 0` or `c - diagonal >= 0`, with either outcome.
static void offer_tests(Band *band, const Formula *formula, uint32_t *tests_left) {
    Formulas *formulas = band->question->formulas;
    if (!formula->test || !*tests_left)
        return;
    --*tests_left;
    const Formula *c =
        formula_substitute(formulas, formula->test, band->question->account.indices, band->origin);
    const Formula *one = formula_number(formulas, value_int(1));
    const Formula *next = formula_apply(formulas, OPERATOR_ADD, c, one);
    const Formula *minus_one = formula_number(formulas, value_int(-1));
    offer_edge(band, &band->low, formula_apply(formulas, OPERATOR_MULTIPLY, c, minus_one));
    offer_edge(band, &band->low, next);
    offer_edge(band, &band->high, c);
    offer_edge(band, &band->high, formula_apply(formulas, OPERATOR_MULTIPLY, next, minus_one));
    offer_tests(band, formula->then, tests_left);
    offer_tests(band, formula->otherwise, tests_left);
}

// No edge comes first, and then the main diagonal, so those are the answer wherever they fit.
static Band start_band(const Question *question) {
    Formulas *formulas = question->formulas;
    FormulaList indices = question->account.indices;
    const Formula *zero = formula_number(formulas, value_int(0));
    const Formula *one = formula_number(formulas, value_int(1));
    const Formula **origin = POOL_ARRAY(formulas->scratch, const Formula *, indices.count);
    for (uint32_t i = 0; i < indices.count; i++)
        origin[i] = zero;
    Band band = {
        .question = question,
        .is_true = formula_apply(formulas, OPERATOR_NOT_EQUAL, question->account.formula, zero),
        .diagonal = formula_apply(formulas, OPERATOR_SUBTRACT, indices.items[indices.count - 1],
                                  indices.items[indices.count - 2]),
        .origin = {origin, indices.count},
        .low = {OPERATOR_GREATER_EQUAL, {NONE_VALUE}, {one}, 1},
        .high = {OPERATOR_LESS_EQUAL, {NONE_VALUE}, {one}, 1}};
    offer_edge(&band, &band.low, zero);
    offer_edge(&band, &band.high, zero);
    return band;
}

// The first pair of edges between which all is true, or UNKNOWN.
static Value filled_band(const Band *band) {
    const Question *question = band->question;
    for (uint32_t i = 0; i < band->low.count; i++) {
        for (uint32_t j = 0; j < band->high.count; j++) {
            const Formula *within = formula_apply(question->formulas, OPERATOR_BIT_AND,
                                                  band->low.truths[i], band->high.truths[j]);
            if (!implies(question, within, band->is_true))
                continue;
            Value *edges = list_items(question->evaluator, question->expr, 2);
            edges[0] = band->low.values[i];
            edges[1] = band->high.values[j];
            return value_items(VALUE_LIST, edges, 2);
        }
    }
    return UNKNOWN_VALUE;
}

static Value diagonals(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                       uint32_t count) {
    (void)count;
    Question question;
    if (!start(&question, evaluator, expr, arguments[0], false))
        return UNKNOWN_VALUE;
    if (question.account.indices.count < 2)
        return unknown_because(evaluator, expr, "this has fewer than two dimensions");
    Band band = start_band(&question);
    Value edges = filled_band(&band);
    if (edges.kind == VALUE_UNKNOWN && band.is_true) {
        offer_tests(&band, band.is_true, &(uint32_t){2 * MAX_BOUNDS});
        edges = filled_band(&band);
    }
    if (edges.kind == VALUE_UNKNOWN)
        return no_answer(&question, "the true elements may be no band");
    return edges;
}

static Value element_value(const Question *question, const Formula **at) {
    Formulas *formulas = question->formulas;
    const Account *account = &question->account;
    formulas_enter(formulas, 0);
    const Formula *element = formula_substitute(formulas, account->formula, account->indices,
                                                (FormulaList){at, account->indices.count});
    Value value =
        formula_value(formulas, element, &question->evaluator->analysis->graph->types.sizes);
    if (account->type->dtype->class == DTYPE_INTEGER)
        return value;
    if (!value_is_number(value))
        return UNKNOWN_VALUE;
    if (account->type->dtype->class == DTYPE_BOOL)
        return value_bool(value.integer != 0);
    return value_real(real_of(value));
}

// The part of the tensor whose first indices are the `fixed` ones in `at`.
static Value part_value(const Question *question, const Formula **at, uint32_t fixed) {
    if (fixed == question->account.indices.count)
        return element_value(question, at);
    uint32_t size = (uint32_t)question->account.type->shape[fixed].integer;
    Value *items = list_items(question->evaluator, question->expr, size);
    for (uint32_t i = 0; i < size; i++) {
        at[fixed] = formula_number(question->formulas, value_int(i));
        items[i] = part_value(question, at, fixed + 1);
        if (items[i].kind == VALUE_UNKNOWN)
            return UNKNOWN_VALUE;
    }
    return value_items(VALUE_LIST, items, size);
}

static bool is_small(const Type *type) {
    int64_t lists = 1;
    for (uint32_t i = 0; i < type->count; i++) {
        Value size = type->shape[i];
        if (size.kind != VALUE_INT || size.integer < 0 || size.integer > MAX_LISTED_ELEMENTS)
            return false;
        lists *= size.integer;
        if (lists > MAX_LISTED_ELEMENTS)
            return false;
    }
    return type->count <= MAX_VALUE_DEPTH / 2;
}

static Value value_of(Evaluator *evaluator, const Expr *expr, const Value *arguments,
                      uint32_t count) {
    (void)count;
    Value number = as_number(evaluator, arguments[0]);
    if (value_is_number(number) || number.kind == VALUE_SIZE)
        return number;
    Question question;
    if (!start(&question, evaluator, expr, arguments[0], false))
        return UNKNOWN_VALUE;
    if (!is_small(question.account.type))
        return unknown_because(evaluator, expr, "this may have more than 1,024 elements");
    const Formula *at[MAX_RANK];
    Value value = part_value(&question, at, 0);
    if (value.kind == VALUE_UNKNOWN)
        return no_answer(&question, "the elements depend on a symbolic size");
    return value;
}

const Builtin element_questions[] = {
    {"all_true", 1, 1, all_true},
    {"diagonals", 1, 1, diagonals},
    {"value_of", 1, 1, value_of},
    {0},
};
