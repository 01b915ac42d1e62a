// Guards that can never hold, such as `x.rank == 2 and x.rank > 3`.
//
// The guards are interpreted over three truth values. Expressions that are built alike get the same
// key, and one whose value is not known is a free term. A first pass collects the free terms, and
// for each the candidates that could matter: the constants that it is compared with, their
// neighbours, and one value that is unlike them all. Then each term in turn is assumed to have each
// of its candidates, with all else unknown. If the guards are false for every candidate of one
// term, they can never hold.
//
// Two free terms that are compared with each other count as one, whose candidates are less, equal,
// greater and unordered.
#include <math.h>

#include "check/common/attempt.h"
#include "check/common/quote.h"
#include "check/lint/lint.h"
#include "eval/eval.h"

enum { MAX_STEPS = 200000, MAX_CANDIDATES = 200 };

// The values that a term can have at all. A count is an integer that is not negative.
typedef enum Domain {
    DOMAIN_ANY,
    DOMAIN_COUNT,
    DOMAIN_DTYPE,
    DOMAIN_SHAPE,
    DOMAIN_STAGE,
    DOMAIN_ORDER
} Domain;
typedef enum Ordering { ORDER_LESS, ORDER_EQUAL, ORDER_GREATER, ORDER_NONE } Ordering;

// What is known of an expression.
typedef struct GuardTerm {
    uint64_t key;
    Value value; // or UNKNOWN
    uint32_t kinds;
    Domain domain;
    const Expr *expr;
    bool is_void; // it surely has no value
} GuardTerm;

// An expression whose value is not known, and the values to try for it.
typedef struct FreeTerm {
    GuardTerm term;
    ValueVec candidates;
    bool too_many; // the candidates do not cover it, so it proves nothing
} FreeTerm;

// The proof for one rule. While `collects` is set it gathers `unknowns`; after that, the term with
// the key `assumed` has the value `assumption`.
typedef struct GuardProver {
    Pool *pool;
    const KnownBindings *bindings;
    uint32_t stages;
    GuardTerm *frame;
    Evaluator evaluator;
    bool collects;
    VEC(FreeTerm *) unknowns;
    Table by_key;
    uint64_t assumed; // a key
    Value assumption;
    uint32_t steps;
    const Expr *false_guard; // the result: by this guard, all candidates have failed
    const FreeTerm *culprit;
} GuardProver;

// Stands for every number, or in a list for every list, that the guards do not mention.
static const Value unmentioned = {.kind = VALUE_INT, .integer = INT64_MAX - 1};

// Hashes the key before it adds the word, so that two small numbers cannot cancel out.
static uint64_t mix(uint64_t key, uint64_t word) {
    return hash_mix(hash_mix(UINT64_MAX, key), word);
}

static bool is_known(GuardTerm term) {
    return term.value.kind != VALUE_UNKNOWN;
}

static void offer(GuardProver *prover, FreeTerm *unknown, Value value) {
    Domain domain = unknown->term.domain;
    if ((domain == DOMAIN_COUNT && (value.kind != VALUE_INT || value.integer < 0)) ||
        (domain == DOMAIN_SHAPE && !value_is_sequence(value)) || domain == DOMAIN_STAGE ||
        (domain == DOMAIN_DTYPE && value.kind != VALUE_DTYPE) ||
        (value.kind == VALUE_NONE && !(unknown->term.kinds & KIND_NONE)))
        return;
    for (uint32_t i = 0; i < unknown->candidates.count; i++)
        if (value_identical(unknown->candidates.items[i], value))
            return;
    unknown->too_many |= unknown->candidates.count == MAX_CANDIDATES;
    if (!unknown->too_many)
        VEC_PUSH(prover->pool, unknown->candidates, value);
}

static void offer_around(GuardProver *prover, FreeTerm *unknown, Value value) {
    offer(prover, unknown, value);
    for (uint32_t i = 0; value_is_sequence(value) && i < value.count; i++)
        offer_around(prover, unknown, value.items[i]);
    if (!value_is_number(value))
        return;
    double real = real_of(value);
    offer(prover, unknown, value_real(nextafter(real, -INFINITY)));
    offer(prover, unknown, value_real(nextafter(real, INFINITY)));
    unknown->too_many |= isfinite(real) && fabs(real) > 0x1p52;
    for (int step = -1; step <= 1 && fabs(real) <= 0x1p52; step++)
        offer(prover, unknown, value_int((int64_t)real + step));
}

static FreeTerm *unknown_of(GuardProver *prover, GuardTerm term) {
    FreeTerm *unknown = table_get(&prover->by_key, term.key);
    if (unknown)
        return unknown;
    unknown = pool_copy(prover->pool, &(FreeTerm){.term = term}, sizeof *unknown);
    table_add(prover->pool, &prover->by_key, term.key, unknown);
    VEC_PUSH(prover->pool, prover->unknowns, unknown);
    if (term.domain == DOMAIN_ORDER) {
        for (Ordering order = ORDER_LESS; order <= ORDER_NONE; order++)
            offer(prover, unknown, value_int(order));
        return unknown;
    }
    for (Stage stage = 0; term.domain == DOMAIN_STAGE && stage < STAGE_COUNT; stage++)
        if (prover->stages & 1U << stage)
            VEC_PUSH(prover->pool, unknown->candidates,
                     value_text(VALUE_STRING, stage_names[stage]));
    for (int64_t code = 0; term.domain == DOMAIN_DTYPE && code <= INT8_MAX; code++)
        if (dtype_with_code(code))
            offer(prover, unknown, value_dtype(dtype_with_code(code)));
    Value others[] = {value_bool(false),
                      value_bool(true),
                      value_int(0),
                      unmentioned,
                      NONE_VALUE,
                      value_real(NAN),
                      value_items(VALUE_LIST, &unmentioned, 1),
                      value_items(VALUE_LIST, NULL, 0)};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        offer(prover, unknown, others[i]);
    return unknown;
}

static GuardTerm interpret(GuardProver *prover, const Expr *expr, GuardTerm *frame);

static Truth truth_at(GuardProver *prover, const Expr *expr, GuardTerm *frame, uint64_t *key) {
    GuardTerm term = interpret(prover, expr, frame);
    *key = mix(*key, term.key);
    if (prover->collects && !is_known(term))
        unknown_of(prover, term);
    return value_is_true(&prover->evaluator, expr, term.value);
}

// `and` and `or` give one of their operands, of which only the truth is known here. So the result
// is good only as a condition, and interpret_parts drops it elsewhere.
static Value interpret_logic(GuardProver *prover, const Expr *expr, GuardTerm *frame,
                             uint64_t *key) {
    Truth first = truth_at(prover, expr->children[0], frame, key);
    if (expr->op == OPERATOR_NOT)
        return value_truth(truth_not(first));
    Truth second = truth_at(prover, expr->children[1], frame, key);
    return value_truth(expr->op == OPERATOR_AND ? truth_and(first, second)
                                                : truth_or(first, second));
}

static bool is_logic(const Expr *expr) {
    return (expr->kind == EXPR_BINARY || expr->kind == EXPR_UNARY) && operator_is_logical(expr->op);
}

static bool order_satisfies(Ordering order, Operator op) {
    if (op == OPERATOR_NOT_EQUAL || op == OPERATOR_IS_NOT)
        return order != ORDER_EQUAL;
    if (order == ORDER_EQUAL)
        return op != OPERATOR_LESS && op != OPERATOR_GREATER;
    if (order == ORDER_LESS)
        return op == OPERATOR_LESS || op == OPERATOR_LESS_EQUAL;
    if (order == ORDER_GREATER)
        return op == OPERATOR_GREATER || op == OPERATOR_GREATER_EQUAL;
    return false;
}

static Value compare_unknowns(GuardProver *prover, const Expr *expr, GuardTerm a, GuardTerm b) {
    bool is_identity = expr->op == OPERATOR_IS || expr->op == OPERATOR_IS_NOT;
    if (a.key == b.key && (is_identity || a.domain != DOMAIN_ANY)) // any other may be NaN
        return value_bool(order_satisfies(ORDER_EQUAL, expr->op));
    bool flipped = a.key > b.key;
    GuardTerm pair = {mix(mix(is_identity, flipped ? b.key : a.key), flipped ? a.key : b.key),
                      .domain = DOMAIN_ORDER};
    if (prover->collects)
        unknown_of(prover, pair);
    if (pair.key != prover->assumed)
        return UNKNOWN_VALUE;
    Ordering order = (Ordering)prover->assumption.integer;
    return value_bool(order_satisfies(
        flipped && order != ORDER_NONE ? (Ordering)(ORDER_GREATER - order) : order, expr->op));
}

static Value interpret_comparison(GuardProver *prover, const Expr *expr, GuardTerm a, GuardTerm b) {
    bool is_membership = expr->op == OPERATOR_IN || expr->op == OPERATOR_NOT_IN;
    if (a.is_void || b.is_void)
        return value_bool(false); // it cannot be proved
    if (is_known(a) && is_known(b)) {
        bool orders = operator_is_ordering(expr->op);
        // The candidates cover neither the order of lists and strings, nor substrings.
        if ((orders && !value_is_number(a.value) && !value_is_number(b.value)) ||
            (is_membership && !value_is_sequence(b.value)))
            return UNKNOWN_VALUE;
        if (orders && value_is_number(a.value) != value_is_number(b.value))
            return value_bool(false); // it cannot be proved
        return apply_binary(&prover->evaluator, expr, expr->op, a.value, b.value);
    }
    if (!is_known(a) && !is_known(b))
        return is_membership ? UNKNOWN_VALUE : compare_unknowns(prover, expr, a, b);
    if (prover->collects && is_membership && is_known(a))
        unknown_of(prover, b)->too_many = true; // no small set of lists covers `in`
    else if (prover->collects)
        offer_around(prover, unknown_of(prover, is_known(a) ? b : a),
                     is_known(a) ? a.value : b.value);
    return UNKNOWN_VALUE;
}

static Domain domain_of(const Expr *expr) {
    if (expr->kind == EXPR_BUILTIN)
        return same_text(expr->builtin->name, "len") ? DOMAIN_COUNT : DOMAIN_ANY;
    if (expr->kind != EXPR_ATTRIBUTE)
        return expr->kind == EXPR_STAGE ? DOMAIN_STAGE : DOMAIN_ANY;
    Attribute attribute = expr->attribute;
    if (attribute == ATTRIBUTE_RANK || attribute == ATTRIBUTE_NUMEL)
        return DOMAIN_COUNT;
    if (attribute == ATTRIBUTE_SHAPE || attribute == ATTRIBUTE_STRIDES)
        return DOMAIN_SHAPE;
    return attribute == ATTRIBUTE_DTYPE ? DOMAIN_DTYPE : DOMAIN_ANY;
}

static bool is_comparison(const Expr *expr) {
    return expr->kind == EXPR_BINARY && operator_is_comparison(expr->op);
}

static Value interpret_list(GuardProver *prover, const Expr *expr, const GuardTerm *parts) {
    Value *items = POOL_ARRAY(prover->pool, Value, expr->count);
    for (uint32_t i = 0; i < expr->count; i++) {
        if (expr->children[i]->kind != EXPR_CONSTANT || !is_known(parts[i]))
            return UNKNOWN_VALUE;
        items[i] = parts[i].value;
    }
    return value_items(VALUE_LIST, items, expr->count);
}

// Arithmetic gives unknown, since the candidates do not cover its results. Only a sign on a
// constant is applied.
static Value interpret_operation(GuardProver *prover, const Expr *expr, const GuardTerm *parts) {
    if (is_comparison(expr))
        return interpret_comparison(prover, expr, parts[0], parts[1]);
    if (expr->kind == EXPR_LIST)
        return interpret_list(prover, expr, parts);
    if (expr->kind == EXPR_IS_KIND && !(parts[0].kinds & expr->kinds))
        return value_bool(false);
    if (expr->kind == EXPR_ATTRIBUTE && parts[0].domain == DOMAIN_DTYPE && prover->collects)
        unknown_of(prover, parts[0]);
    if (expr->kind == EXPR_ATTRIBUTE && parts[0].value.kind == VALUE_DTYPE)
        return get_attribute(&prover->evaluator, expr, parts[0].value);
    if (expr->kind == EXPR_UNARY && expr->children[0]->kind == EXPR_CONSTANT && is_known(parts[0]))
        return apply_unary(&prover->evaluator, expr, expr->op, parts[0].value);
    return UNKNOWN_VALUE;
}

static uint64_t key_of_head(const Expr *expr) {
    uint64_t key = mix(expr->kind, pair_key(expr->slot, expr->arity));
    switch (expr->kind) {
    case EXPR_CONSTANT:
        if (expr->syntax->kind == SYNTAX_NAME) // params differ, though their values may not
            key = value_hash(key, value_text(VALUE_STRING, expr->syntax->text));
        return value_hash(key, expr->constant);
    case EXPR_UNARY:
    case EXPR_BINARY:
    case EXPR_ATTRIBUTE:
    case EXPR_IS_KIND:
        return mix(key, expr->kinds);
    default:
        return mix(key, (uintptr_t)expr->name);
    }
}

static bool is_length_of_shape(const Expr *expr) {
    return expr->kind == EXPR_BUILTIN && same_text(expr->builtin->name, "len") &&
           expr->children[0]->kind == EXPR_ATTRIBUTE &&
           expr->children[0]->attribute == ATTRIBUTE_SHAPE;
}

static uint64_t key_of_attribute(Attribute attribute, uint64_t tensor) {
    return mix(key_of_head(&(Expr){.kind = EXPR_ATTRIBUTE, .attribute = attribute}), tensor);
}

// The assumed shape or rank of a tensor. UNSET if the assumption is about something else, or is the
// list that stands for all unmentioned ones.
static Value assumed_of(const GuardProver *prover, Attribute attribute, uint64_t tensor) {
    Value value = prover->assumption;
    bool is_unmentioned = value_is_sequence(value) && value.items == &unmentioned;
    return prover->assumed == key_of_attribute(attribute, tensor) && !is_unmentioned ? value
                                                                                     : (Value){0};
}

// The tensor of `x.rank` or `len(x.shape)`, or NULL.
static const Expr *ranked_tensor(const Expr *expr) {
    if (is_length_of_shape(expr))
        return expr->children[0]->children[0];
    return expr->kind == EXPR_ATTRIBUTE && expr->attribute == ATTRIBUTE_RANK ? expr->children[0]
                                                                             : NULL;
}

static void relate_rank(GuardProver *prover, uint64_t tensor, GuardTerm *rank) {
    Value shape = assumed_of(prover, ATTRIBUTE_SHAPE, tensor);
    rank->key = key_of_attribute(ATTRIBUTE_RANK, tensor);
    if (value_is_sequence(shape))
        rank->value = value_int(shape.count);
}

// `x.shape[2]`, or the same of the strides.
static void relate_size(GuardProver *prover, const GuardTerm *parts, GuardTerm *frame,
                        GuardTerm *size) {
    const Expr *sizes = size->expr->children[0];
    if (parts[0].domain != DOMAIN_SHAPE || parts[1].value.kind != VALUE_INT ||
        parts[1].key == prover->assumed)
        return;
    size->domain = DOMAIN_COUNT;
    if (sizes->kind != EXPR_ATTRIBUTE)
        return;
    uint64_t tensor = interpret(prover, sizes->children[0], frame).key;
    Value shape = assumed_of(prover, ATTRIBUTE_SHAPE, tensor);
    Value rank = value_is_sequence(shape) ? value_int(shape.count)
                                          : assumed_of(prover, ATTRIBUTE_RANK, tensor);
    int64_t index = parts[1].value.integer;
    size->is_void = rank.kind == VALUE_INT && (index >= rank.integer || index < -rank.integer);
    if (!size->is_void && value_is_sequence(shape) && sizes->attribute == ATTRIBUTE_SHAPE)
        size->value = shape.items[index < 0 ? index + rank.integer : index];
}

static GuardTerm interpret_parts(GuardProver *prover, const Expr *expr, GuardTerm *frame) {
    GuardTerm term = {key_of_head(expr), UNKNOWN_VALUE, ALL_KINDS, domain_of(expr), .expr = expr};
    if (is_logic(expr)) {
        term.value = interpret_logic(prover, expr, frame, &term.key);
        return term;
    }
    uint32_t room = expr->kind == EXPR_DEF ? expr->global->slot_count + 1 : expr->count;
    GuardTerm *parts = POOL_ARRAY(prover->pool, GuardTerm, room);
    for (uint32_t i = 0; i < expr->count; i++) {
        parts[i] = interpret(prover, expr->children[i], frame);
        if (is_logic(parts[i].expr) && parts[i].expr->op != OPERATOR_NOT)
            parts[i].value = UNKNOWN_VALUE;
        term.key = mix(term.key, parts[i].key);
    }
    if (expr->kind == EXPR_DEF)
        return interpret(prover, expr->global->body, parts);
    term.value = expr->kind == EXPR_CONSTANT && is_literal(expr->syntax)
                     ? expr->constant
                     : interpret_operation(prover, expr, parts);
    if (ranked_tensor(expr))
        relate_rank(prover, interpret(prover, ranked_tensor(expr), frame).key, &term);
    else if (expr->kind == EXPR_INDEX)
        relate_size(prover, parts, frame, &term);
    return term;
}

static GuardTerm interpret(GuardProver *prover, const Expr *expr, GuardTerm *frame) {
    if (++prover->steps > MAX_STEPS)
        report_leave(prover->pool->report);
    GuardTerm term = {mix(EXPR_EACH, prover->steps), UNKNOWN_VALUE, ALL_KINDS, DOMAIN_ANY,
                      .expr = expr};
    if (expr->kind == EXPR_LAZY)
        term = interpret(prover, expr->children[0], frame);
    else if (expr->kind == EXPR_SLOT && frame[expr->slot].key)
        term = frame[expr->slot];
    else if (expr->kind != EXPR_SLOT && expr->kind != EXPR_EACH)
        term = interpret_parts(prover, expr, frame);
    if (!term.expr)
        term.expr = expr;
    if (term.key == prover->assumed && !is_known(term))
        term.value = prover->assumption;
    return term;
}

// The number of the first guard that is false under the assumption, or the count of all.
static uint32_t first_false(GuardProver *prover) {
    const ExprVec *guards = &prover->bindings->guards;
    uint64_t key = 0;
    uint32_t i = 0;
    while (i < guards->count && truth_at(prover, guards->items[i], prover->frame, &key) != TRUTH_NO)
        i++;
    return i;
}

static void prove(void *argument) {
    GuardProver *prover = argument;
    const ExprVec *guards = &prover->bindings->guards;
    prover->collects = true;
    uint32_t last = first_false(prover);
    prover->collects = false;
    for (uint32_t i = 0; last == guards->count && i < prover->unknowns.count; i++) {
        const FreeTerm *unknown = prover->culprit = prover->unknowns.items[i];
        prover->assumed = unknown->term.key;
        last = unknown->too_many ? guards->count : 0;
        for (uint32_t j = 0; last < guards->count && j < unknown->candidates.count; j++) {
            PoolMark mark = pool_mark(prover->pool);
            prover->assumption = unknown->candidates.items[j];
            uint32_t first = first_false(prover);
            last = first > last ? first : last;
            pool_release(prover->pool, mark);
        }
    }
    prover->false_guard = last < guards->count ? guards->items[last] : NULL;
}

void lint_guards(Pool *pool, const Rule *rule, const KnownBindings *bindings) {
    GuardProver prover = {pool, bindings, rule->stages,
                          POOL_ARRAY(pool, GuardTerm, rule->slot_count),
                          .evaluator = {.scratch = pool}};
    for (uint32_t i = 0; i < rule->slot_count; i++) {
        Value value = bindings->values[i];
        prover.frame[i] = (GuardTerm){mix(EXPR_SLOT, i), value.kind ? value : UNKNOWN_VALUE,
                                      .kinds = bindings->kinds[i]};
    }
    if (!attempt_quietly(pool->report, prove, &prover) || !prover.false_guard)
        return;
    const Expr *culprit = prover.culprit ? prover.culprit->term.expr : NULL;
    report_add(pool->report, SEVERITY_WARNING, syntax_place(prover.false_guard->syntax),
               "this guard can never hold, so the rule '%s' never fires%s", rule->name,
               culprit ? pool_format(pool, ": no value of `%s` passes all the rule's conditions",
                                     quote_syntax(pool, culprit->syntax))
               : prover.culprit ? ": the rule's comparisons contradict each other"
                                : "");
}
