// Patterns with several roots, named patterns, and the statements around a `match`.
#include "dsl/compile.h"

Global *named_pattern_of(const Scope *scope, const Syntax *syntax) {
    if (syntax->kind != SYNTAX_CALL || syntax->first->kind != SYNTAX_NAME)
        return NULL;
    const Name *name = scope_find(scope, syntax->first->text);
    Global *global = name && name->ops.count ? NULL : scope_global(scope, syntax->first);
    return global && global->syntax->kind == SYNTAX_PATTERN ? global : NULL;
}

const Syntax *modifier_argument(const Scope *scope, const Syntax *call, const char *word) {
    if (call->kind != SYNTAX_CALL || call->first->kind != SYNTAX_NAME ||
        !same_text(call->first->text, word))
        return NULL;
    if (syntax_count(call) != 2)
        scope_fail(scope, call->first, "'%s' takes one pattern", word);
    return call->last;
}

static void add_root(Scope *scope, RootVec *roots, Root root) {
    if (roots->count == MAX_ROOTS)
        scope_fail_limit(scope, root.pattern->syntax, "more roots", MAX_ROOTS);
    VEC_PUSH(scope->compiler->pool, *roots, root);
}

bool roots_are_countable(RootVec roots) {
    for (uint32_t i = 0; i < roots.count; i++) {
        const Pattern *core = pattern_core(roots.items[i].pattern);
        if (core->faulty && (core->kind == PATTERN_ANY || core->kind == PATTERN_EITHER))
            return false;
    }
    return true;
}

// `(a, b) | (c, d)` is `a | c, b | d`, where both take the same branch.
static void compile_either(Scope *scope, const Syntax *syntax, RootVec *roots) {
    RootVec first = {0};
    RootVec second = {0};
    compile_roots(scope, syntax->first, &first);
    compile_roots(scope, syntax->last, &second);
    if (first.count != second.count && !(roots_are_countable(first) && roots_are_countable(second)))
        report_fail_again(scope->compiler->pool->report);
    if (first.count != second.count)
        scope_fail(scope, syntax, "one side has %u roots, the other %u", first.count, second.count);
    uint32_t slot = first.count > 1 ? scope_new_slot(scope, syntax) : NO_SLOT;
    for (uint32_t i = 0; i < first.count; i++) {
        Root a = first.items[i];
        Root b = second.items[i];
        add_root(scope, roots,
                 (Root){.pattern = pattern_either(scope, syntax, a.pattern, b.pattern, slot),
                        .optional = a.optional || b.optional});
    }
}

static void add_roots(Scope *scope, const Syntax *syntax, void *result) {
    RootVec *roots = result;
    Global *named = named_pattern_of(scope, syntax);
    const Syntax *optional = named ? NULL : modifier_argument(scope, syntax, "optional");
    Name *name = syntax->kind == SYNTAX_NAME ? scope_find(scope, syntax->text) : NULL;
    if (named) {
        inline_pattern(scope, syntax, named, true, roots);
    } else if (optional) {
        uint32_t first = roots->count;
        compile_roots(scope, optional, roots);
        for (uint32_t i = first; i < roots->count; i++)
            roots->items[i].optional = true;
    } else if (name) {
        name->mentions++;
        add_root(scope, roots, pattern_of_name(name, syntax));
    } else if (syntax->kind == SYNTAX_LIST && syntax->first && syntax->first->kind != SYNTAX_STAR) {
        FOR_EACH_CHILD (syntax, item)
            compile_roots(scope, item, roots);
    } else if (syntax->kind == SYNTAX_BINARY && syntax->op == OPERATOR_BIT_OR) {
        compile_either(scope, syntax, roots);
    } else {
        // `[*p]` stands for all the results of p, as p itself does.
        const Pattern *pattern = compile_pattern(scope, syntax);
        add_root(
            scope, roots,
            (Root){.pattern = pattern->kind == PATTERN_ALL_RESULTS ? pattern->inner : pattern});
    }
}

void compile_roots(Scope *scope, const Syntax *syntax, RootVec *roots) {
    scope_check_depth(scope, syntax, ++scope->compiler->depth);
    if (!scope_attempt(scope, syntax, add_roots, roots))
        add_root(scope, roots, (Root){.pattern = salvage_pattern(scope, syntax)});
    scope->compiler->depth--;
}

static void unpack_pattern(Scope *before, const Syntax *let, void *result) {
    Scope *scope = result;
    uint32_t count = syntax_count(let->first);
    RootVec roots = {0};
    compile_roots(before, let->last, &roots);
    if (roots.count != count && !roots_are_countable(roots))
        report_fail_again(scope->compiler->pool->report);
    const Pattern *whole = NULL;
    if (roots.count == 1)
        whole = pattern_wrap(scope, PATTERN_LET, let->last, roots.items[0].pattern,
                             scope_new_slot(scope, let));
    else if (roots.count != count)
        scope_fail(scope, let->last, "this has %u roots, but there are %u names", roots.count,
                   count);
    uint32_t index = 0;
    FOR_EACH_CHILD (let->first, target) {
        Root root = whole ? (Root){0} : roots.items[index];
        if (whole)
            root.pattern = pattern_result(scope, target, whole,
                                          pattern_constant(scope, target, value_int(index)), count);
        if (!same_text(target->text, "_"))
            scope_add(scope, target->text, NAME_DEFERRED, target)->root = root;
        index++;
    }
}

static void unpack_holes(Scope *scope, const Syntax *let) {
    FOR_EACH_CHILD (let->first, target) {
        if (same_text(target->text, "_"))
            continue;
        Name *name = scope_add(scope, target->text, NAME_DEFERRED, target);
        name->root.pattern = pattern_hole(scope, target);
        name->expr = expr_hole(scope, target);
    }
}

// Each `let` opens a scope, so that its meaning sees only the names before it.
static Scope *add_pattern_let(Scope *before, const Syntax *let) {
    FOR_EACH_CHILD (let->first, target)
        if (scope_find(before, target->text))
            scope_error(before, target, "'%s' is already a name here", target->text);
    Scope *scope = scope_nested(before);
    if (let->integer) {
        if (!scope_attempt(before, let, unpack_pattern, scope))
            unpack_holes(scope, let);
    } else {
        Name *name = scope_add(scope, let->first->first->text, NAME_DEFERRED, let->last);
        name->scope = before;
        name_fold(name);
    }
    return scope;
}

const Syntax *compile_prelude(Scope **scope, const Syntax *declaration) {
    const Syntax *statement = declaration->first->next;
    for (uint32_t count = 0; statement && statement->kind == SYNTAX_LET;
         statement = statement->next) {
        if (++count > MAX_SLOTS)
            scope_fail_limit(*scope, statement, "more variables", MAX_SLOTS);
        *scope = add_pattern_let(*scope, statement);
    }
    if (!statement || statement->kind != SYNTAX_MATCH)
        scope_fail(*scope, statement ? statement : declaration,
                   "expected `match`, with only `let` before it");
    for (const Syntax *later = statement->next; later; later = later->next) {
        if (later->kind == SYNTAX_MATCH)
            scope_fail(*scope, later, "one `match` lists all the roots");
        if (later->kind == SYNTAX_REWRITE && (declaration->kind != SYNTAX_RULE || later->next))
            scope_fail(*scope, later, "`rewrite` can only end a rule");
    }
    return statement;
}

static void bind_argument(Scope *body, const Syntax *call, const Syntax *declared,
                          const Parameter *parameter, const Syntax *argument) {
    Scope *caller = body->caller;
    Name *name = scope_add(body, parameter->name, NAME_DEFERRED, argument ? argument : call);
    name->scope = caller;
    if (!argument) {
        name->expr = expr_constant(caller, call, parameter->fallback);
        name->root.pattern = pattern_constant(caller, call, parameter->fallback);
        return;
    }
    name_fold(name);
    if (declared->first->kind == SYNTAX_TYPE && !name->root.pattern) {
        const Pattern *inner = compile_pattern(caller, argument);
        Pattern *kinded = pattern_new(body, PATTERN_KINDED, argument, inner);
        kinded->kinds = kinds_named(body->compiler->pool, declared->first);
        name->root.pattern = pattern_finish(body, kinded);
    }
}

void compile_pattern_body(Scope *body, const Global *global, bool as_roots, RootVec *roots) {
    const Syntax *match = compile_prelude(&body, global->syntax);
    uint32_t first = roots->count;
    FOR_EACH_CHILD (match, root) {
        if (as_roots || match->first != match->last || named_pattern_of(body, root))
            compile_roots(body, root, roots);
        else
            add_root(body, roots, (Root){.pattern = compile_pattern(body, root)});
    }
    const ExprVec *guards = match->next ? defer_guards(body, match->next) : NULL;
    for (uint32_t i = first; guards && i < roots->count; i++)
        roots->items[i].pattern = pattern_guarded(body, roots->items[i].pattern, guards);
}

void inline_pattern(Scope *scope, const Syntax *call, Global *global, bool as_roots,
                    RootVec *roots) {
    Compiler *compiler = scope->compiler;
    for (const Scope *outer = scope; outer; outer = outer->caller) {
        if (outer->inlining == global) {
            global->state = GLOBAL_BROKEN; // so that the others in the cycle add no error
            scope_fail(scope, call->first, "'%s' uses itself; there is no recursion", global->name);
        }
    }
    global_prepare(compiler, global, call->first);
    scope_check_depth(scope, call, ++compiler->depth);
    scope_add_parts(scope, call, 1);
    const Signature *signature = &global->signature;
    const Syntax **arguments = arrange_arguments(scope, call, signature);
    Scope *body = POOL_NEW(compiler->pool, Scope);
    *body =
        (Scope){.compiler = compiler, .locals = scope->locals, .inlining = global, .caller = scope};
    FOR_EACH_CHILD (global->syntax->first, declared) {
        int i = signature_find(signature, declared->text);
        if (i >= 0)
            bind_argument(body, call, declared, &signature->parameters[i], arguments[i]);
    }
    compile_pattern_body(body, global, as_roots, roots);
    compiler->depth--;
}

Scope *compile_guards(Scope *outer, const Syntax *first, ExprVec *guards) {
    Scope *scope = scope_nested(outer);
    for (const Syntax *at = first; at && at->kind != SYNTAX_REWRITE; at = at->next) {
        if (at->kind == SYNTAX_LET) {
            compile_let(scope, at);
        } else {
            const Expr *guard = compile_for_match(scope, at->kind == SYNTAX_WHERE ? at->first : at);
            VEC_PUSH(scope->compiler->pool, *guards, guard);
        }
    }
    return scope;
}

const ExprVec *defer_guards(Scope *scope, const Syntax *first) {
    Compiler *compiler = scope->compiler;
    ExprVec *guards = POOL_NEW(compiler->pool, ExprVec);
    VEC_PUSH(compiler->pool, compiler->pending, (PendingGuards){scope, first, guards});
    return guards;
}

void compile_pending(Compiler *compiler, uint32_t first) {
    for (uint32_t i = first; i < compiler->pending.count; i++) {
        PendingGuards pending = compiler->pending.items[i];
        compile_guards(pending.scope, pending.first, pending.guards);
    }
    compiler->pending.count = first;
}
