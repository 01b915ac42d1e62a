// Finding every fault of a declaration.
//
// A declaration is compiled at full speed, and its first fault ends that. It is then read a second
// time, with a guard around each pattern and expression. One that fails becomes a *hole*, which is
// marked `faulty` and fits anywhere, and its operands are read for faults of their own. What could
// be a mere consequence of a hole is not reported.
#include "dsl/compile.h"

struct Recovery {
    Table read;            // the syntax that has been tried, by its place
    bool pattern_at_fault; // so a name may lack its binding
};

typedef struct Pass {
    Compiler compiler;
    CompileBody *body;
    void *argument;
} Pass;

static void run_pass(void *argument) {
    Pass *pass = argument;
    pass->body(&pass->compiler, pass->argument);
}

void leave_if_hopeless(const OpTable *ops) {
    Report *report = ops->pool->report;
    if (report_is_fatal(report) || ops->parts > MAX_PARTS)
        report_leave(report);
}

bool compile_or_diagnose(const Compiler *fresh, CompileBody *body, void *argument) {
    Report *report = fresh->pool->report;
    uint32_t errors = report->errors;
    Pass pass = {*fresh, body, argument};
    if (report_guard(report, run_pass, &pass))
        return true;
    leave_if_hopeless(fresh->ops);
    if (report->errors > errors && !pass.compiler.past_limit) {
        pass.compiler = *fresh;
        pass.compiler.recovery = POOL_NEW(fresh->pool, Recovery);
        if (!report_guard(report, run_pass, &pass))
            leave_if_hopeless(fresh->ops);
    }
    return false;
}

typedef struct StepAttempt {
    Scope *scope;
    const Syntax *syntax;
    CompileStep *step;
    void *result;
} StepAttempt;

static void run_attempt(void *argument) {
    const StepAttempt *attempt = argument;
    attempt->step(attempt->scope, attempt->syntax, attempt->result);
}

static uint64_t place_key(const Syntax *syntax) {
    return hash_mix(hash_mix(0, (uintptr_t)syntax->span.source),
                    pair_key(syntax->at, syntax->kind));
}

static bool was_read(const Scope *scope, const Syntax *syntax) {
    return table_get(&scope->compiler->recovery->read, place_key(syntax)) != NULL;
}

bool scope_attempt(Scope *scope, const Syntax *syntax, CompileStep *step, void *result) {
    Compiler *compiler = scope->compiler;
    if (!compiler->recovery) {
        step(scope, syntax, result);
        return true;
    }
    if (!was_read(scope, syntax))
        table_add(compiler->pool, &compiler->recovery->read, place_key(syntax), syntax);
    uint32_t depth = compiler->depth;
    if (report_guard(compiler->pool->report, run_attempt,
                     &(StepAttempt){scope, syntax, step, result}))
        return true;
    leave_if_hopeless(compiler->ops);
    if (compiler->past_limit)
        report_leave(compiler->pool->report);
    compiler->depth = depth;
    return false;
}

static bool is_path(const Syntax *syntax) {
    while (syntax->kind == SYNTAX_ATTRIBUTE)
        syntax = syntax->first;
    return syntax->kind == SYNTAX_NAME;
}

static void read_operand(Scope *scope, const Syntax *operand, bool as_pattern) {
    if (was_read(scope, operand))
        return;
    if (as_pattern)
        compile_pattern(scope, operand);
    else if (!names_kinds(operand))
        compile_expr(scope, operand);
}

// The ops of `(f := aten.amax | aten.amin)(x)`.
static void read_ops(Scope *scope, const Syntax *callee) {
    if (callee->kind == SYNTAX_ATTRIBUTE)
        read_operand(scope, callee, false);
    else if (callee->kind == SYNTAX_NAMED || callee->kind == SYNTAX_BINARY)
        FOR_EACH_CHILD (callee, part)
            read_ops(scope, part);
}

// A dotted name is one thing, and a comprehension's operands need its scope.
static void read_operands(Scope *scope, const Syntax *syntax, bool as_pattern) {
    if (is_path(syntax) || syntax->kind == SYNTAX_EACH || syntax->kind == SYNTAX_KINDED)
        return;
    FOR_EACH_CHILD (syntax, child) {
        SyntaxKind kind = child->kind;
        bool is_callee = syntax->kind == SYNTAX_CALL && child == syntax->first;
        if (is_callee && as_pattern && (kind == SYNTAX_NAMED || kind == SYNTAX_BINARY))
            read_ops(scope, child);
        else if (is_callee || kind == SYNTAX_KEYWORD || kind == SYNTAX_STAR ||
                 kind == SYNTAX_DOUBLE_STAR || kind == SYNTAX_SLICE)
            read_operands(scope, child, as_pattern);
        else if (kind != SYNTAX_ELLIPSIS)
            read_operand(scope, child, as_pattern);
    }
}

const Expr *expr_hole(Scope *scope, const Syntax *syntax) {
    Expr *hole = expr_new(scope, EXPR_CONSTANT, syntax, 0);
    hole->constant = UNKNOWN_VALUE;
    hole->faulty = true;
    return hole;
}

const Pattern *pattern_hole(Scope *scope, const Syntax *syntax) {
    Pattern *hole = pattern_new(scope, PATTERN_ANY, syntax, NULL);
    hole->faulty = scope->compiler->recovery->pattern_at_fault = true;
    return pattern_finish(scope, hole);
}

const Expr *salvage_expr(Scope *scope, const Syntax *syntax) {
    read_operands(scope, syntax, false);
    return expr_hole(scope, syntax);
}

const Pattern *salvage_pattern(Scope *scope, const Syntax *syntax) {
    const Pattern *hole = pattern_hole(scope, syntax);
    scope_check_depth(scope, syntax, ++scope->compiler->depth);
    read_operands(scope, syntax, true);
    scope->compiler->depth--;
    return hole;
}

// Whether the name stands in the syntax where a pattern could bind it.
static bool could_bind(const Syntax *syntax, const char *name) {
    SyntaxKind kind = syntax->kind;
    if ((kind == SYNTAX_NAME || kind == SYNTAX_NAMED || kind == SYNTAX_KINDED) &&
        same_text(syntax->text, name))
        return true;
    FOR_EACH_CHILD (syntax, child)
        if (!(kind == SYNTAX_CALL && child == syntax->first && child->kind == SYNTAX_NAME) &&
            could_bind(child, name))
            return true;
    return false;
}

bool pattern_is_at_fault(const Scope *scope) {
    return scope->compiler->recovery && scope->compiler->recovery->pattern_at_fault;
}

void scope_excuse_name(const Scope *scope, const char *name) {
    const Compiler *compiler = scope->compiler;
    const Syntax *declaration = scope->inlining ? scope->inlining->syntax : compiler->rule;
    if (!pattern_is_at_fault(scope) || !declaration)
        return;
    for (const Syntax *statement = declaration->first->next; statement;
         statement = statement->kind == SYNTAX_LET ? statement->next : NULL)
        if (could_bind(statement, name))
            report_fail_again(compiler->pool->report);
}

bool is_lost(const Table *globals, const char *name) {
    const Global *global = globals ? table_named(globals, name) : NULL;
    return global && global->state == GLOBAL_BROKEN;
}
