#include "check/explain/guard_values.h"

static bool is_operation(const Expr *expr, Operator op) {
    return (expr->kind == EXPR_BINARY || expr->kind == EXPR_UNARY) && expr->op == op;
}

static bool holds(Evaluator *evaluator, const Expr *expr, Value *frame) {
    return evaluate_truth(evaluator, expr, frame) == TRUTH_YES;
}

static Value *frame_of_def(Evaluator *evaluator, const Expr *call, Value *frame) {
    Value *own = POOL_ARRAY(evaluator->scratch, Value, call->global->slot_count + 1);
    for (uint32_t i = 0; i < call->count; i++)
        own[i] = evaluate(evaluator, call->children[i], frame);
    return own;
}

uint32_t count_false_conjuncts(Evaluator *evaluator, const Expr *guard, Value *frame) {
    if (guard->kind == EXPR_DEF)
        return count_false_conjuncts(evaluator, guard->global->body,
                                     frame_of_def(evaluator, guard, frame));
    if (guard->kind != EXPR_LAZY && !is_operation(guard, OPERATOR_AND))
        return evaluate_truth(evaluator, guard, frame) == TRUTH_NO;
    uint32_t count = 0;
    for (uint32_t i = 0; i < guard->count; i++)
        count += count_false_conjuncts(evaluator, guard->children[i], frame);
    return count;
}

// The operand to blame in an `and` that does not hold: a false one before an unknown one, and else
// the first.
static const Expr *weaker_operand(Evaluator *evaluator, const Expr *expr, Value *frame) {
    Truth first = evaluate_truth(evaluator, expr->children[0], frame);
    return expr->children[first != TRUTH_NO &&
                          evaluate_truth(evaluator, expr->children[1], frame) < first];
}

static void add_value(Evaluator *evaluator, NamedValues *values, const Syntax *syntax,
                      Value value) {
    VEC_PUSH(evaluator->scratch, *values, (NamedValue){syntax, value});
}

static void add_operand(Evaluator *evaluator, NamedValues *values, const Expr *expr, Value *frame) {
    if (expr->kind == EXPR_STAR)
        expr = expr->children[0];
    // Of constants, only a param has a value that its text does not show.
    if (expr->kind != EXPR_CONSTANT || expr->syntax->kind == SYNTAX_NAME)
        add_value(evaluator, values, expr->syntax, evaluate(evaluator, expr, frame));
}

// For `all([p for x in xs])`: sets `x` to the first item that fails, and gives `p`. Else NULL.
static const Expr *failing_item(Evaluator *evaluator, const Expr *expr, Value *frame,
                                NamedValues *values) {
    if (expr->kind != EXPR_BUILTIN || !same_text(expr->builtin->name, "all") || expr->count != 1)
        return NULL;
    const Expr *each = expr->children[0];
    const Expr *loop = each->kind == EXPR_EACH && each->count == 2 ? each->children[1] : NULL;
    if (!loop || loop->arity != 1 || loop->count != 1 || each->children[0]->kind == EXPR_STAR)
        return NULL;
    Value items = as_sequence(evaluator, loop, evaluate(evaluator, loop->children[0], frame));
    for (uint32_t i = 0; items.kind != VALUE_UNKNOWN && i < items.count; i++) {
        frame[loop->slot] = items.items[i];
        if (holds(evaluator, each->children[0], frame))
            continue;
        add_value(evaluator, values, loop->syntax->first, items.items[i]);
        return each->children[0];
    }
    return NULL;
}

static void narrow(Evaluator *evaluator, GuardFault *fault, Value **frame) {
    for (const Expr *inner = fault->expr; inner;) {
        const Expr *expr = fault->expr = inner;
        if (expr->kind == EXPR_DEF) {
            fault->through = fault->through ? fault->through : expr;
            *frame = frame_of_def(evaluator, expr, *frame);
            inner = expr->global->body;
        } else if (expr->kind == EXPR_LAZY) {
            inner = expr->children[0];
        } else if (is_operation(expr, OPERATOR_AND)) {
            inner = weaker_operand(evaluator, expr, *frame);
        } else {
            inner = failing_item(evaluator, expr, *frame, &fault->values);
        }
    }
}

static bool is_logical(const Expr *expr) {
    return (expr->kind == EXPR_BINARY || expr->kind == EXPR_UNARY) && operator_is_logical(expr->op);
}

static void add_values(Evaluator *evaluator, NamedValues *values, const Expr *expr, Value *frame) {
    if (is_operation(expr, OPERATOR_AND) && !holds(evaluator, expr, frame)) {
        add_values(evaluator, values, weaker_operand(evaluator, expr, frame), frame);
    } else if (is_logical(expr)) {
        for (uint32_t i = 0; i < expr->count; i++)
            add_values(evaluator, values, expr->children[i], frame);
    } else if (expr->kind == EXPR_SLOT || expr->kind == EXPR_CONSTANT || expr->kind == EXPR_LAZY ||
               expr->kind == EXPR_EACH || expr->kind == EXPR_META) {
        add_operand(evaluator, values, expr, frame);
    } else {
        for (uint32_t i = 0; i < expr->count; i++)
            add_operand(evaluator, values, expr->children[i], frame);
    }
}

GuardFault find_guard_fault(Evaluator *evaluator, const Expr *guard, Value *frame) {
    GuardFault fault = {.expr = guard};
    narrow(evaluator, &fault, &frame);
    evaluator->unknown = (UnknownCause){0};
    fault.truth = evaluate_truth(evaluator, fault.expr, frame);
    fault.unknown = fault.truth == TRUTH_MAYBE ? evaluator->unknown.why : NULL;
    add_values(evaluator, &fault.values, fault.expr, frame);
    return fault;
}
