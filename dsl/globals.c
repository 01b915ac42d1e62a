// Params, externs and defs: each is checked when it is first used, and at most once.
#include "dsl/compile.h"

static void prepare_param(Scope *scope, Global *global) {
    Pool *pool = scope->compiler->pool;
    const Syntax *syntax = global->syntax;
    parameter_read_type(pool, syntax->first, &global->result);
    if (global->value.kind == VALUE_UNSET && syntax->last->kind == SYNTAX_EMPTY)
        scope_fail(scope, syntax, "the param '%s' has no default, and was not set", global->name);
    if (global->value.kind == VALUE_UNSET)
        global->value = compile_constant(scope, syntax->last);
    if (!parameter_accepts(NULL, &global->result, global->value)) {
        Text value = {.pool = pool};
        describe_value(&value, NULL, global->value);
        scope_fail(scope, syntax, "the param '%s' is of type %s, and cannot be %s", global->name,
                   global->result.type, text_string(&value));
    }
    if (global->result.kind == PARAMETER_REAL && global->value.kind == VALUE_INT)
        global->value = value_real((double)global->value.integer);
}

static void prepare_def(Scope *scope, Global *global) {
    for (uint32_t i = 0; i < global->signature.count; i++)
        scope_add_slot(scope, global->signature.parameters[i].name, global->syntax);
    const Syntax *statement = global->syntax->first->next;
    for (; statement->next; statement = statement->next)
        compile_let(scope, statement);
    global->body = compile_expr(scope, statement);
    global->slot_count = scope->compiler->slot_count;
}

static void prepare(Compiler *compiler, void *argument) {
    Global *global = argument;
    const Syntax *syntax = global->syntax;
    Scope scope = {.compiler = compiler};
    scope_check_depth(&scope, syntax, compiler->depth);
    if (syntax->kind == SYNTAX_PARAM) {
        prepare_param(&scope, global);
        return;
    }
    const Signature *signature = &global->signature;
    signature_read(compiler->ops, syntax->first, &global->signature);
    if (signature->variadic ||
        (signature->positional && signature->parameters[signature->positional - 1].takes_rest))
        scope_fail(&scope, syntax, "'%s' must name each of its parameters", global->name);
    if (syntax->kind == SYNTAX_EXTERN)
        parameter_read_type(compiler->pool, syntax->last, &global->result);
    else if (syntax->kind == SYNTAX_DEF)
        prepare_def(&scope, global);
}

void global_prepare(const Compiler *outer, Global *global, const Syntax *from) {
    Report *report = outer->pool->report;
    if (global->state == GLOBAL_BUSY)
        report_fail(report, syntax_place(from), "'%s' uses itself; there is no recursion",
                    global->name);
    if (global->state == GLOBAL_FRESH) {
        // Catching a failure takes a large stack frame, so it counts as several levels.
        Compiler compiler = {.pool = outer->pool,
                             .ops = outer->ops,
                             .globals = outer->globals,
                             .depth = outer->depth + 4};
        global->state = GLOBAL_BUSY;
        global->state =
            compile_or_diagnose(&compiler, prepare, global) ? GLOBAL_READY : GLOBAL_BROKEN;
    }
    if (global->state == GLOBAL_BROKEN)
        report_fail_again(report);
}

static void check_keywords(const Scope *scope, const Syntax *call, const Signature *signature) {
    Pool *pool = scope->compiler->pool;
    bool known = true;
    for (const Syntax *argument = call->first->next; argument; argument = argument->next) {
        if (argument->kind != SYNTAX_KEYWORD || signature_find(signature, argument->text) >= 0)
            continue;
        Suggestion suggestion = {.wrong = argument->text};
        for (uint32_t i = 0; i < signature->count; i++)
            suggestion_offer(&suggestion, signature->parameters[i].name);
        suggestion_report(
            pool, &suggestion, SEVERITY_ERROR, syntax_place(argument),
            pool_format(pool, "'%s' has no parameter '%s'", call->first->text, argument->text));
        scope_go_on(scope);
        known = false;
    }
    if (!known)
        report_leave(pool->report);
}

const Syntax **arrange_arguments(const Scope *scope, const Syntax *call,
                                 const Signature *signature) {
    const Syntax **arranged = POOL_ARRAY(scope->compiler->pool, const Syntax *, signature->count);
    const char *callee = call->first->text;
    uint32_t next = 0;
    check_keywords(scope, call, signature);
    for (const Syntax *argument = call->first->next; argument; argument = argument->next) {
        bool named = argument->kind == SYNTAX_KEYWORD;
        if (argument->kind == SYNTAX_STAR || argument->kind == SYNTAX_DOUBLE_STAR)
            scope_fail(scope, argument, "'%s' takes its arguments one by one", callee);
        if (!named && next == signature->positional)
            scope_fail(scope, argument, "'%s' takes %u argument%s", callee, signature->positional,
                       signature->positional == 1 ? "" : "s");
        uint32_t place = named ? (uint32_t)signature_find(signature, argument->text) : next++;
        if (arranged[place])
            scope_fail(scope, argument, "'%s' is given twice", signature->parameters[place].name);
        arranged[place] = named ? argument->first : argument;
    }
    for (uint32_t i = 0; i < signature->count; i++)
        if (!arranged[i] && signature->parameters[i].fallback.kind == VALUE_UNSET)
            scope_fail(scope, call->first, "'%s' needs the argument '%s'", callee,
                       signature->parameters[i].name);
    return arranged;
}
