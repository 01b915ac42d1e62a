// A call in an expression, checked against the op, def, extern or built-in function that it names.
#include "dsl/compile.h"
#include "elements/functions.h"
#include "ops/shipped.h"

static const Expr *compile_marked(Scope *scope, ExprKind kind, const Syntax *syntax) {
    Expr *expr = expr_new(scope, kind, syntax, 1);
    expr->name = syntax->text;
    expr->children[0] = compile_expr(scope, syntax->first);
    return expr_finish(scope, expr);
}

const Expr *compile_item(Scope *scope, const Syntax *item) {
    return item->kind == SYNTAX_STAR ? compile_marked(scope, EXPR_STAR, item)
                                     : compile_expr(scope, item);
}

static const Expr *compile_argument(Scope *scope, const Syntax *argument) {
    if (argument->kind == SYNTAX_ELLIPSIS)
        scope_fail(scope, argument, "`...` has no value; match with `**rest` and pass that on");
    if (argument->kind == SYNTAX_KEYWORD)
        return compile_marked(scope, EXPR_KEYWORD, argument);
    return argument->kind == SYNTAX_DOUBLE_STAR ? compile_marked(scope, EXPR_REST, argument)
                                                : compile_item(scope, argument);
}

static void check_fit(const Scope *scope, const Syntax *call, const OpRef *ref) {
    for (uint32_t i = 0; i < ref->family->overloads.count; i++) {
        const Op *op = ref->family->overloads.items[i];
        if (ref_covers(ref, &op->ref) && call_fits(call, op, NULL))
            return;
    }
    fail_call(scope, call, ref);
}

static const Expr *compile_apply(Scope *scope, const Syntax *call) {
    Expr *expr = expr_new(scope, EXPR_APPLY, call, syntax_count(call));
    const Expr *callee = expr->children[0] = compile_expr(scope, call->first);
    if (callee->faulty)
        report_fail_again(scope->compiler->pool->report);
    if (callee->kind == EXPR_CONSTANT && callee->constant.kind == VALUE_OP)
        check_fit(scope, call, callee->constant.pointer);
    else if (!scope->compiler->missed &&
             (callee->kind == EXPR_CONSTANT || callee->kind == EXPR_ATTRIBUTE))
        scope_fail(scope, call->first, "this is no function; write it without parentheses");
    uint32_t count = 1;
    for (const Syntax *argument = call->first->next; argument; argument = argument->next)
        expr->children[count++] = compile_argument(scope, argument);
    return expr_finish(scope, expr);
}

static Expr *compile_arranged(Scope *scope, ExprKind kind, const Syntax *call,
                              const Signature *signature) {
    const Syntax **arguments = arrange_arguments(scope, call, signature);
    Expr *expr = expr_new(scope, kind, call, signature->count);
    for (uint32_t i = 0; i < signature->count; i++)
        expr->children[i] = arguments[i]
                                ? compile_expr(scope, arguments[i])
                                : expr_constant(scope, call, signature->parameters[i].fallback);
    return expr;
}

static const Expr *compile_global_call(Scope *scope, const Syntax *call, Global *global) {
    SyntaxKind kind = global->syntax->kind;
    if (kind == SYNTAX_PATTERN)
        scope_fail(scope, call->first, "the pattern '%s' can only be matched; a `def` makes values",
                   global->name);
    if (kind == SYNTAX_PARAM)
        return compile_apply(scope, call);
    global_prepare(scope->compiler, global, call->first);
    Expr *expr = compile_arranged(scope, kind == SYNTAX_DEF ? EXPR_DEF : EXPR_EXTERN, call,
                                  &global->signature);
    expr->global = global;
    return expr_finish(scope, expr);
}

static const Expr *compile_type_function(Scope *scope, const Syntax *call,
                                         const TypeFunction *function) {
    Parameter parameters[MAX_BUILTIN_PARAMETERS];
    Signature signature = {.parameters = parameters};
    for (uint32_t i = 0; i < MAX_BUILTIN_PARAMETERS && function->parameters[i]; i++)
        parameters[signature.count++] =
            (Parameter){.name = function->parameters[i],
                        .fallback = i < function->required ? (Value){0} : NONE_VALUE};
    signature.positional = signature.count;
    Expr *expr = compile_arranged(scope, EXPR_TYPE_FUNCTION, call, &signature);
    expr->function = function;
    return expr_finish(scope, expr);
}

static void require_count(const Scope *scope, const Syntax *call, uint32_t least, uint32_t most) {
    uint32_t count = syntax_count(call) - 1;
    if (count > most || count < least)
        scope_fail(scope, call->first, "too %s arguments for '%s'", count > most ? "many" : "few",
                   call->first->text);
}

static const Builtin *builtin_named(const char *module, const char *name) {
    for (uint32_t i = 0; i < builtin_count; i++)
        if (starts_with(builtins[i].name, module) &&
            same_text(builtins[i].name + strlen(module), name))
            return &builtins[i];
    return NULL;
}

static const Builtin *listed_function(const Builtin *list, const char *name) {
    for (; list->name; list++)
        if (same_text(list->name, name))
            return list;
    return NULL;
}

static const Builtin *builtin_or_listed(const Builtin *list, const char *name) {
    const Builtin *builtin = builtin_named("", name);
    return builtin ? builtin : listed_function(list, name);
}

const Builtin *common_function(const char *name) {
    return builtin_or_listed(element_questions, name);
}

static const Builtin *function_named(const Scope *scope, const Syntax *word) {
    bool in_op_file = !scope->compiler->globals && syntax_is_shipped(word);
    return builtin_or_listed(in_op_file ? formula_functions : element_questions, word->text);
}

const Builtin *math_function(const Scope *scope, const Syntax *callee) {
    bool in_math = callee->kind == SYNTAX_ATTRIBUTE && callee->first->kind == SYNTAX_NAME &&
                   same_text(callee->first->text, "math") && !scope_find(scope, "math");
    return in_math ? builtin_named("math.", callee->text) : NULL;
}

static const Expr *compile_builtin(Scope *scope, const Syntax *call, const Builtin *builtin) {
    require_count(scope, call, builtin->least, builtin->most);
    Expr *expr = expr_new(scope, EXPR_BUILTIN, call, syntax_count(call) - 1);
    uint32_t count = 0;
    expr->builtin = builtin;
    for (const Syntax *argument = call->first->next; argument; argument = argument->next) {
        if (argument->kind == SYNTAX_KEYWORD || argument->kind == SYNTAX_DOUBLE_STAR)
            scope_fail(scope, argument, "'%s' takes its arguments by position", builtin->name);
        expr->children[count++] = compile_item(scope, argument);
    }
    return expr_finish(scope, expr);
}

static const Expr *compile_isinstance(Scope *scope, const Syntax *call) {
    require_count(scope, call, 2, 2);
    Expr *expr = expr_new(scope, EXPR_IS_KIND, call, 1);
    expr->children[0] = compile_expr(scope, call->first->next);
    expr->kinds = kinds_named(scope->compiler->pool, call->last);
    return expr_finish(scope, expr);
}

const TypeFunction *type_function_named(const char *name) {
    for (uint32_t i = 0; i < type_function_count; i++)
        if (same_text(type_functions[i].name, name))
            return &type_functions[i];
    return NULL;
}

static _Noreturn void fail_function(Scope *scope, const Syntax *callee) {
    Compiler *compiler = scope->compiler;
    const char *name = callee->text;
    if (is_lost(compiler->globals, LOST_IMPORT))
        report_fail_again(compiler->pool->report);
    if (ops_family(compiler->ops, pool_format(compiler->pool, "aten::%s", name))) {
        Pool *pool = compiler->pool;
        Suggestion suggestion = {.wrong = name, .best = pool_format(pool, "aten.%s", name)};
        suggestion_fail(pool, &suggestion, syntax_place(callee),
                        pool_format(pool, "unknown name '%s'", name));
    }
    compiler->tolerant = false;
    scope_miss(scope, callee);
    report_leave(compiler->pool->report);
}

void require_function(Scope *scope, const Syntax *name) {
    Global *global = scope_global(scope, name);
    if (global)
        global_prepare(scope->compiler, global, name);
    else if (!function_named(scope, name) && !type_function_named(name->text) &&
             !same_text(name->text, "isinstance"))
        fail_function(scope, name);
}

static const Expr *compile_named_call(Scope *scope, const Syntax *call) {
    const char *name = call->first->text;
    Global *global = scope_global(scope, call->first);
    if (global)
        return compile_global_call(scope, call, global);
    const Builtin *builtin = function_named(scope, call->first);
    if (builtin)
        return compile_builtin(scope, call, builtin);
    const TypeFunction *function = type_function_named(name);
    if (function)
        return compile_type_function(scope, call, function);
    if (!same_text(name, "isinstance"))
        fail_function(scope, call->first);
    return compile_isinstance(scope, call);
}

static const Expr *compile_method(Scope *scope, const Syntax *call, ExprKind kind) {
    require_count(scope, call, 1, 1);
    Expr *expr = expr_new(scope, kind, call, 2);
    expr->children[0] = compile_expr(scope, call->first->first);
    expr->children[1] = compile_expr(scope, call->last);
    if (kind == EXPR_HAS_TAG && call->last->kind == SYNTAX_STRING && scope->compiler->globals)
        check_tag_name(scope->compiler->pool, call->last);
    return expr_finish(scope, expr);
}

static bool is_device_call(const Syntax *call) {
    const Syntax *object = call->first->first;
    return same_text(call->first->text, "device") && object->kind == SYNTAX_NAME &&
           same_text(object->text, "torch") && call->first->next == call->last &&
           call->last->kind == SYNTAX_STRING;
}

const Expr *compile_call(Scope *scope, const Syntax *call) {
    const Syntax *callee = call->first;
    // A variable named `min` or `sum` hides no function, unless it is an op variable.
    const Name *name = callee->kind == SYNTAX_NAME ? scope_find(scope, callee->text) : NULL;
    if (callee->kind == SYNTAX_NAME &&
        (!name || scope->compiler->op || (!name->ops.count && function_named(scope, callee))))
        return compile_named_call(scope, call);
    if (math_function(scope, callee))
        return compile_builtin(scope, call, math_function(scope, callee));
    if (callee->kind == SYNTAX_ATTRIBUTE && same_text(callee->text, "meta")) {
        // The library asks only what follows from the graph and from settings that keys cover.
        scope->compiler->ops->reads_meta |= !syntax_is_shipped(callee);
        return compile_method(scope, call, EXPR_META);
    }
    if (callee->kind == SYNTAX_ATTRIBUTE && same_text(callee->text, "has_tag"))
        return compile_method(scope, call, EXPR_HAS_TAG);
    if (callee->kind == SYNTAX_ATTRIBUTE && is_device_call(call))
        return expr_constant(scope, call, value_text(VALUE_DEVICE, call->last->text));
    return compile_apply(scope, call);
}
