// Syntax to checked expressions, in which names are slots or constants. Calls are in
// dsl/compile_call.c.
#include "dsl/compile.h"
#include "ops/shipped.h"

Expr *expr_new(Scope *scope, ExprKind kind, const Syntax *syntax, uint32_t count) {
    Pool *pool = scope->compiler->pool;
    scope_add_parts(scope, syntax, 1 + count / 16);
    Expr *expr = pool_take(pool, sizeof *expr);
    *expr = (Expr){.kind = kind, .syntax = syntax, .count = count};
    expr->children = POOL_ARRAY(pool, const Expr *, count);
    return expr;
}

const Expr *expr_finish(Scope *scope, Expr *expr) {
    uint32_t depth = expr->kind == EXPR_DEF ? expr->global->body->depth : 0;
    for (uint32_t i = 0; i < expr->count; i++) {
        depth = expr->children[i]->depth > depth ? expr->children[i]->depth : depth;
        expr->faulty |= expr->children[i]->faulty;
    }
    expr->depth = depth + (expr->kind == EXPR_EACH ? expr->count : 1);
    scope_check_depth(scope, expr->syntax, expr->depth);
    return expr;
}

const Expr *expr_constant(Scope *scope, const Syntax *syntax, Value value) {
    Expr *expr = expr_new(scope, EXPR_CONSTANT, syntax, 0);
    expr->constant = value;
    return expr;
}

static const Expr *slot_expr(Scope *scope, const Syntax *syntax, uint32_t slot) {
    Expr *expr = expr_new(scope, EXPR_SLOT, syntax, 0);
    expr->slot = slot;
    return expr;
}

static const Expr *lazy(Scope *scope, const Expr *value) {
    if (value->kind == EXPR_CONSTANT)
        return value;
    Expr *expr = expr_new(scope, EXPR_LAZY, value->syntax, 1);
    expr->slot = scope_new_slot(scope, value->syntax);
    expr->children[0] = value;
    return expr_finish(scope, expr);
}

static const Expr *compile_bound_name(Scope *scope, const Syntax *syntax, Name *name) {
    name->mentions++;
    if (name->kind == NAME_SLOT || (name->matched && name->slot != NO_SLOT))
        return slot_expr(scope, syntax, name->slot);
    if (!name->expr && pattern_is_at_fault(scope))
        return expr_hole(scope, syntax); // the faulty part may have been meant to match it
    if (!name->expr && !name->scope)
        scope_fail(scope, syntax, "'%s' is no part of what the rule matches; add it to `match`",
                   name->name);
    if (!name->expr)
        name->expr = lazy(name->home, compile_expr(name->scope, name->syntax));
    return name->expr;
}

// The op's tensor and number arguments.
static const Expr *compile_operands(Scope *scope, const Syntax *syntax) {
    const Signature *signature = &scope->compiler->op->signature;
    Expr *list = expr_new(scope, EXPR_LIST, syntax, signature->positional);
    list->count = 0;
    list->arity = 1;
    for (uint32_t i = 0; i < signature->positional; i++) {
        const Parameter *parameter = &signature->parameters[i];
        if (!parameter->is_list &&
            (parameter->kind == PARAMETER_TENSOR || parameter->kind == PARAMETER_SCALAR))
            list->children[list->count++] = slot_expr(scope, syntax, i);
    }
    return expr_finish(scope, list);
}

static const Expr *compile_name(Scope *scope, const Syntax *syntax) {
    const char *text = syntax->text;
    Name *name = scope_find(scope, text);
    if (name)
        return compile_bound_name(scope, syntax, name);
    Value constant = scope_constant(scope, syntax);
    if (constant.kind != VALUE_UNSET)
        return expr_constant(scope, syntax, constant);
    if (same_text(text, "unknown"))
        return expr_constant(scope, syntax, UNKNOWN_VALUE);
    if (same_text(text, "stage"))
        return expr_new(scope, EXPR_STAGE, syntax, 0);
    if (scope->compiler->op && same_text(text, "operands"))
        return compile_operands(scope, syntax);
    if (same_text(text, "_"))
        scope_fail(scope, syntax, "`_` matches anything, but has no value; name it in the pattern");
    if (scope->compiler->globals && scope_global(scope, syntax) && !scope->compiler->tolerant)
        scope_fail(scope, syntax, "'%s' has no value of its own; call it", text);
    scope_miss(scope, syntax);
    return expr_constant(scope, syntax, UNKNOWN_VALUE);
}

// Where a call of the op has a result of that name, or -1.
static int named_result(const Expr *call, const char *name) {
    call = call->kind == EXPR_LAZY ? call->children[0] : call;
    if (call->kind != EXPR_APPLY || call->children[0]->kind != EXPR_CONSTANT ||
        call->children[0]->constant.kind != VALUE_OP)
        return -1;
    const OpRef *ref = call->children[0]->constant.pointer;
    int place = -1;
    for (uint32_t i = 0; place < 0 && i < ref->family->overloads.count; i++) {
        const Op *op = ref->family->overloads.items[i];
        if (ref_covers(ref, &op->ref) && call_fits(call->syntax, op, NULL))
            place = op_find_result(op, name);
    }
    return place;
}

static _Noreturn void fail_attribute(const Scope *scope, const Syntax *syntax) {
    static const char habits[][2][18] = {{"ndim", "rank"},
                                         {"dim", "rank"},
                                         {"size", "shape"},
                                         {"stride", "strides"},
                                         {"is_floating_point", "is_float"},
                                         {"storage_offset", "offset"}};
    Pool *pool = scope->compiler->pool;
    Suggestion suggestion = {.wrong = syntax->text};
    for (size_t i = 0; i < COUNT_OF(habits); i++)
        if (same_text(habits[i][0], syntax->text))
            suggestion.best = habits[i][1];
    if (!suggestion.best) {
        scope_check_method(scope, syntax);
        for (size_t i = 0; i < ATTRIBUTE_COUNT; i++)
            suggestion_offer(&suggestion, attribute_names[i]);
    }
    suggestion_fail(pool, &suggestion, syntax_place(syntax),
                    pool_format(pool, "unknown attribute '%s'", syntax->text));
}

// The same for a name that a pattern gives to a call.
static int matched_result(const Scope *scope, const Syntax *object, const char *result) {
    const Name *name = object->kind == SYNTAX_NAME ? scope_find(scope, object->text) : NULL;
    return name && name->root.pattern ? pattern_find_result(name->root.pattern, result) : -1;
}

static const Expr *compile_attribute(Scope *scope, const Syntax *syntax) {
    Value constant = scope_constant(scope, syntax);
    if (constant.kind != VALUE_UNSET)
        return expr_constant(scope, syntax, constant);
    Expr *expr = expr_new(scope, EXPR_ATTRIBUTE, syntax, 1);
    expr->children[0] = compile_expr(scope, syntax->first);
    int result = expr->children[0]->kind == EXPR_SLOT
                     ? matched_result(scope, syntax->first, syntax->text)
                     : named_result(expr->children[0], syntax->text);
    if (result >= 0) {
        Expr *index = expr_new(scope, EXPR_INDEX, syntax, 2);
        index->children[0] = expr->children[0];
        index->children[1] = expr_constant(scope, syntax, value_int(result));
        return expr_finish(scope, index);
    }
    for (expr->attribute = 0; expr->attribute < ATTRIBUTE_COUNT; expr->attribute++)
        if (same_text(attribute_names[expr->attribute], syntax->text))
            return expr_finish(scope, expr);
    if (ops_write_parameter(scope->compiler->ops, syntax->text)) {
        expr->kind = EXPR_WRITTEN;
        expr->name = syntax->text;
        return expr_finish(scope, expr);
    }
    if (expr->children[0]->kind == EXPR_CONSTANT && expr->children[0]->faulty)
        return expr->children[0]; // the name may be that of a result
    fail_attribute(scope, syntax);
}

static const Expr *compile_for(Scope *scope, const Syntax *syntax) {
    Expr *loop = expr_new(scope, EXPR_FOR, syntax, syntax_count(syntax) - 1);
    const Syntax *iterable = syntax->first->next;
    loop->children[0] = compile_expr(scope, iterable);
    loop->slot = scope->compiler->slot_count;
    FOR_EACH_CHILD (syntax->first, target) {
        scope_add_slot(scope, target->text, target);
        loop->arity++;
    }
    uint32_t count = 1;
    for (const Syntax *condition = iterable->next; condition; condition = condition->next)
        loop->children[count++] = compile_expr(scope, condition);
    return expr_finish(scope, loop);
}

static const Expr *compile_each(Scope *outer, const Syntax *syntax) {
    Scope *scope = scope_nested(outer);
    Expr *each = expr_new(scope, EXPR_EACH, syntax, syntax_count(syntax));
    uint32_t count = 1;
    for (const Syntax *loop = syntax->first->next; loop; loop = loop->next)
        each->children[count++] = compile_for(scope, loop);
    each->children[0] = compile_expr(scope, syntax->first);
    return expr_finish(scope, each);
}

static bool compares_user_count(const Expr *binary) {
    Operator op = binary->op;
    if (!operator_is_ordering(op) && op != OPERATOR_EQUAL && op != OPERATOR_NOT_EQUAL)
        return false;
    const Expr *call = binary->children[0];
    if (call->kind != EXPR_BUILTIN || call->count != 1 || !same_text(call->builtin->name, "len"))
        return false;
    const Expr *users = call->children[0];
    if (users->kind != EXPR_ATTRIBUTE || users->attribute != ATTRIBUTE_USERS)
        return false;
    return users->children[0]->kind == EXPR_SLOT;
}

static const Expr *compile_children(Scope *scope, ExprKind kind, const Syntax *syntax) {
    Expr *expr = expr_new(scope, kind, syntax, syntax_count(syntax));
    uint32_t count = 0;
    expr->op = syntax->op;
    FOR_EACH_CHILD (syntax, child)
        expr->children[count++] =
            kind == EXPR_LIST ? compile_item(scope, child) : compile_expr(scope, child);
    expr->counts_users = kind == EXPR_BINARY && compares_user_count(expr);
    return expr_finish(scope, expr);
}

static bool is_surely_tensor(const Scope *scope, const Syntax *syntax) {
    const Name *name = syntax->kind == SYNTAX_NAME ? scope_find(scope, syntax->text) : NULL;
    const Pattern *pattern = name ? name->root.pattern : NULL;
    if (pattern && pattern->kind == PATTERN_KINDED)
        return pattern->kinds == KIND_TENSOR;
    if (!pattern || pattern_core(pattern)->kind != PATTERN_CALL)
        return false;
    const Op *op = pattern_core(pattern)->call->variants[0].op;
    return op->result_count == 1 && op->results[0].kind == PARAMETER_TENSOR;
}

static const Expr *compile_binary(Scope *scope, const Syntax *syntax) {
    if ((syntax->op == OPERATOR_EQUAL || syntax->op == OPERATOR_NOT_EQUAL) &&
        (is_surely_tensor(scope, syntax->first) || is_surely_tensor(scope, syntax->last)))
        scope_fail(scope, syntax, TENSORS_COMPARED);
    return compile_children(scope, EXPR_BINARY, syntax);
}

static const Expr *compile_by_kind(Scope *scope, const Syntax *syntax) {
    switch (syntax->kind) {
    case SYNTAX_NAME:
        return compile_name(scope, syntax);
    case SYNTAX_INT:
        return expr_constant(scope, syntax, value_int(syntax->integer));
    case SYNTAX_REAL:
        return expr_constant(scope, syntax, value_real(syntax->real));
    case SYNTAX_STRING:
        return expr_constant(scope, syntax,
                             (Value){.kind = VALUE_STRING,
                                     .count = (uint32_t)syntax->integer,
                                     .text = syntax->text});
    case SYNTAX_ELLIPSIS:
        return expr_constant(scope, syntax, (Value){.kind = VALUE_ELLIPSIS});
    case SYNTAX_EMPTY:
        return expr_constant(scope, syntax, NONE_VALUE);
    case SYNTAX_LIST:
        return compile_children(scope, EXPR_LIST, syntax);
    case SYNTAX_SLICE:
        return compile_children(scope, EXPR_SLICE, syntax);
    case SYNTAX_INDEX:
        return compile_children(scope, EXPR_INDEX, syntax);
    case SYNTAX_UNARY:
        return compile_children(scope, EXPR_UNARY, syntax);
    case SYNTAX_BINARY:
        return compile_binary(scope, syntax);
    case SYNTAX_IF:
        if (syntax->first->next == syntax->last)
            scope_fail(scope, syntax, "this `if` needs an `else`");
        return compile_children(scope, EXPR_IF, syntax);
    case SYNTAX_EACH:
        return compile_each(scope, syntax);
    case SYNTAX_ATTRIBUTE:
        return compile_attribute(scope, syntax);
    case SYNTAX_CALL:
        return compile_call(scope, syntax);
    case SYNTAX_NAMED:
        scope_fail(scope, syntax, "`:=` belongs in a pattern; here, use `let`");
    case SYNTAX_KINDED:
        scope_fail(scope, syntax, "a kind belongs in a pattern; here, use isinstance");
    default:
        scope_fail(scope, syntax, "expected a value");
    }
}

static void compile_step(Scope *scope, const Syntax *syntax, void *expr) {
    *(const Expr **)expr = compile_by_kind(scope, syntax);
}

const Expr *compile_expr(Scope *scope, const Syntax *syntax) {
    const Expr *expr = NULL;
    scope_check_depth(scope, syntax, ++scope->compiler->depth);
    if (!scope->compiler->recovery)
        expr = compile_by_kind(scope, syntax);
    else if (!scope_attempt(scope, syntax, compile_step, (void *)&expr))
        expr = salvage_expr(scope, syntax);
    scope->compiler->depth--;
    return expr;
}

void compile_let(Scope *scope, const Syntax *let) {
    const Expr *value = lazy(scope, compile_expr(scope, let->last));
    uint32_t arity = syntax_count(let->first);
    uint32_t index = 0;
    FOR_EACH_CHILD (let->first, target) {
        const Expr *part = value;
        if (let->integer) {
            Expr *unpack = expr_new(scope, EXPR_UNPACK, target, 1);
            unpack->children[0] = value;
            unpack->slot = index++;
            unpack->arity = arity;
            part = lazy(scope, expr_finish(scope, unpack));
        }
        if (!same_text(target->text, "_"))
            scope_add(scope, target->text, NAME_VALUE, target)->expr = part;
    }
}

static bool is_known(Value value) {
    bool known = value.kind != VALUE_UNKNOWN && value.kind != VALUE_APPLICATION;
    for (uint32_t i = 0; known && value_has_items(value) && i < value.count; i++)
        known = is_known(value.items[i]);
    return known;
}

Value compile_constant(Scope *scope, const Syntax *syntax) {
    enum { STEPS_A_PART = 4 };
    Pool *pool = scope->compiler->pool;
    const Expr *expr = compile_expr(scope, syntax);
    if (expr->faulty)
        report_fail_again(pool->report);
    if (expr->kind == EXPR_CONSTANT && is_known(expr->constant))
        return expr->constant;
    Evaluator evaluator = {.scratch = pool, .steps = scope->compiler->slot_count};
    // An evaluation that fails does not return, so it is charged in full beforehand.
    scope->compiler->ops->parts += MAX_EVAL_STEPS / STEPS_A_PART;
    Value value = evaluate(&evaluator, expr, POOL_ARRAY(pool, Value, scope->compiler->slot_count));
    scope->compiler->ops->parts -= MAX_EVAL_STEPS / STEPS_A_PART;
    scope_add_parts(scope, syntax, evaluator.steps / STEPS_A_PART);
    if (is_known(value))
        return value;
    if (evaluator.unknown.expr)
        scope_fail(scope, evaluator.unknown.expr->syntax, "this must be a constant, but %s",
                   evaluator.unknown.why);
    scope_fail(scope, syntax, "this must be a constant");
}
