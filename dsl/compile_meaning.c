// Reading the expression of a `means` clause as a pattern.
#include "dsl/compile.h"

static bool is_tensor_syntax(Scope *scope, const Syntax *syntax);

static const Global *called_def(const Scope *scope, const Syntax *call) {
    if (call->kind != SYNTAX_CALL || call->first->kind != SYNTAX_NAME)
        return NULL;
    const Global *global = scope_global(scope, call->first);
    return global && global->syntax->kind == SYNTAX_DEF ? global : NULL;
}

static Scope *add_deferred(Scope *scope, const char *name, const Syntax *meaning, Scope *where) {
    Scope *inner = scope_nested(scope);
    scope_add(inner, name, NAME_DEFERRED, meaning)->scope = where;
    return inner;
}

// The scope of a def's last expression at one call. NULL if it has a `let` that unpacks.
static Scope *enter_def(Scope *scope, const Syntax *call, const Global *def) {
    const Syntax **arguments = arrange_arguments(scope, call, &def->signature);
    Scope *body = POOL_NEW(scope->compiler->pool, Scope);
    *body = (Scope){.compiler = scope->compiler,
                    .locals = scope->locals,
                    .caller = scope,
                    .meaning = scope->meaning};
    for (uint32_t i = 0; i < def->signature.count; i++) {
        const Parameter *parameter = &def->signature.parameters[i];
        body = add_deferred(body, parameter->name, arguments[i] ? arguments[i] : call, scope);
        if (!arguments[i])
            body->names->expr = expr_constant(scope, call, parameter->fallback);
    }
    for (const Syntax *let = def->syntax->first->next; let->next; let = let->next) {
        if (let->integer)
            return NULL;
        body = add_deferred(body, let->first->first->text, let->last, body);
    }
    return body;
}

static bool names_tensor(Scope *scope, const Syntax *syntax) {
    const Name *name = scope_find(scope, syntax->text);
    if (!name || (name->expr && name->expr->kind == EXPR_CONSTANT))
        return false;
    if (name->scope)
        return is_tensor_syntax(name->scope, name->syntax);
    return name->root.pattern && name->root.pattern->kind == PATTERN_OPERAND;
}

static bool call_gives_tensor(Scope *scope, const Syntax *call) {
    const Global *def = called_def(scope, call);
    if (!def)
        return call->first->kind == SYNTAX_ATTRIBUTE && !math_function(scope, call->first) &&
               !same_text(call->first->text, "device") &&
               scope_constant(scope, call->first).kind == VALUE_OP;
    Scope *body = enter_def(scope, call, def);
    return body && is_tensor_syntax(body, def->syntax->last);
}

// Whether it is a parameter that is a tensor, or makes a node in a way that a pattern can follow.
static bool is_tensor_syntax(Scope *scope, const Syntax *syntax) {
    scope_add_parts(scope, syntax, 1);
    switch (syntax->kind) {
    case SYNTAX_NAME:
        return names_tensor(scope, syntax);
    case SYNTAX_CALL:
        return call_gives_tensor(scope, syntax);
    case SYNTAX_INDEX:
        return is_tensor_syntax(scope, syntax->first);
    case SYNTAX_UNARY:
    case SYNTAX_BINARY:
        if (!operator_applies_to_tensors(syntax->op) || syntax->op == OPERATOR_BIT_OR)
            return false;
        return is_tensor_syntax(scope, syntax->first) || is_tensor_syntax(scope, syntax->last);
    case SYNTAX_LIST:
        FOR_EACH_CHILD (syntax, item)
            if (is_tensor_syntax(scope, item))
                return true;
        return false;
    default:
        return false;
    }
}

static const Pattern *compile_computed(Scope *scope, const Syntax *syntax) {
    Pattern *pattern = pattern_new(scope, PATTERN_COMPUTED, syntax, NULL);
    pattern->slot = scope_new_slot(scope, syntax);
    pattern->expr = compile_expr(scope, syntax);
    VEC_PUSH(scope->compiler->pool, scope->meaning->computed, pattern);
    return pattern_finish(scope, pattern);
}

static bool is_new_axis(const Syntax *item) {
    return item->kind == SYNTAX_NAME && same_text(item->text, "None");
}

// The view that one item of an index takes at a dimension.
static const Pattern *compile_view(Scope *scope, const Pattern *tensor, const Syntax *item,
                                   int64_t dim) {
    const Pattern *arguments[5] = {tensor, pattern_constant(scope, item, value_int(dim))};
    uint32_t count = 2;
    const char *spelling = "engine.unsqueeze";
    if (item->kind == SYNTAX_SLICE) {
        const Syntax *step = item->last;
        if (item->first->kind == SYNTAX_EMPTY && item->first->next->kind == SYNTAX_EMPTY &&
            step->kind == SYNTAX_EMPTY)
            return tensor;
        spelling = "engine.slice";
        FOR_EACH_CHILD (item, bound)
            if (bound != step || step->kind != SYNTAX_EMPTY)
                arguments[count++] = compile_pattern(scope, bound);
    } else if (!is_new_axis(item)) {
        spelling = "engine.select";
        arguments[count++] = compile_pattern(scope, item);
    }
    return pattern_call(scope, item, ops_spelled(scope->compiler->ops, spelling), arguments, count);
}

// `x[a, ..., b]` is a view for each item, from left to right.
static const Pattern *compile_views(Scope *scope, const Syntax *syntax) {
    const Syntax *index = syntax->last;
    const Pattern *tensor = compile_pattern(scope, syntax->first);
    const Pattern *core = pattern_core(tensor);
    bool has_commas = index->kind == SYNTAX_LIST && index->integer;
    if (syntax->first->kind != SYNTAX_INDEX && core->kind == PATTERN_CALL &&
        tensor->kind != PATTERN_OPERAND && op_has_several_results(core->call->variants[0].op))
        return pattern_result(scope, syntax, tensor, compile_pattern(scope, index), 0);
    if (index->kind == SYNTAX_LIST && !has_commas)
        return compile_computed(scope, syntax);
    bool from_end = false;
    int64_t dim = 0;
    for (const Syntax *item = has_commas ? index->first : index; item; item = item->next) {
        if (item->kind == SYNTAX_ELLIPSIS) {
            from_end = true;
            continue;
        }
        int64_t place = from_end ? -1 : dim;
        for (const Syntax *later = item->next; from_end && later; later = later->next)
            place -= !is_new_axis(later);
        tensor = compile_view(scope, tensor, item, place);
        dim += item->kind == SYNTAX_SLICE || is_new_axis(item);
    }
    return tensor;
}

const Pattern *compile_meaning_part(Scope *scope, const Syntax *syntax) {
    if (!is_tensor_syntax(scope, syntax)) {
        if (syntax->kind != SYNTAX_LIST)
            return compile_computed(scope, syntax);
        FOR_EACH_CHILD (syntax, item)
            if (item->kind == SYNTAX_STAR)
                return compile_computed(scope, syntax);
        return NULL;
    }
    if (syntax->kind == SYNTAX_INDEX)
        return compile_views(scope, syntax);
    const Global *def = called_def(scope, syntax);
    return def ? compile_pattern(enter_def(scope, syntax, def), def->syntax->last) : NULL;
}
