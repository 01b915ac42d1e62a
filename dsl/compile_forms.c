// The other ops that a call in a pattern also matches.
//
// An OpForm has two sources. rules/torch/traced.rw has a pattern `traced_NAME` for what PyTorch's
// tracing makes of `aten.NAME`, and a `means` clause is an expression that is read as a pattern.
// Either is compiled anew at each call, with the op's parameters as its variables. Calls within it
// get forms in their turn, so a meaning is found in every stage.
//
// The shipped library names the very ops that it wants, and its calls get no forms.
#include "dsl/compile.h"
#include "ops/shipped.h"

enum {
    EVERY_STAGE = (1U << STAGE_COUNT) - 1,
    TRACED_STAGES = EVERY_STAGE & ~(1U << STAGE_PRE_GRAD)
};

static OpForm *start_form(Scope *scope, const Pattern *call, const Variant *variant,
                          uint32_t stages) {
    Pool *pool = scope->compiler->pool;
    OpForm *form = POOL_NEW(pool, OpForm);
    *form = (OpForm){.call = call, .variant = variant, .stages = stages};
    form->operands = POOL_ARRAY(pool, const Expr *, variant->op->signature.count);
    return form;
}

static Scope *form_scope(Scope *caller) {
    Scope scope = {.compiler = caller->compiler, .locals = caller->locals, .caller = caller};
    return pool_copy(caller->compiler->pool, &scope, sizeof scope);
}

// A tensor's variable carries the call's own pattern for it, by which the automaton filters and the
// search climbs.
static void add_parameter(Scope *scope, const OpForm *form, uint32_t place) {
    const Parameter *parameter = &form->variant->op->signature.parameters[place];
    const Syntax *syntax = form->call->syntax;
    Name *name = scope_add_slot(scope, parameter->name, syntax);
    if (parameter->kind != PARAMETER_TENSOR)
        return;
    const Pattern *argument = form->variant->operands[place];
    if (!argument)
        argument = pattern_wrap(scope, PATTERN_ANY, syntax, NULL, NO_SLOT);
    name->kind = NAME_DEFERRED;
    name->matched = true;
    name->root.pattern = pattern_wrap(scope, PATTERN_OPERAND, syntax, argument, name->slot);
}

// Each argument is what its parameter's name stands for at the end of the form.
static void read_operands(Scope *scope, OpForm *form) {
    const Signature *signature = &form->variant->op->signature;
    for (uint32_t i = 0; i < signature->count; i++) {
        Syntax name = {.kind = SYNTAX_NAME,
                       .span = form->call->syntax->span,
                       .at = form->call->syntax->at,
                       .text = signature->parameters[i].name};
        if (scope_find(scope, name.text))
            form->operands[i] =
                compile_expr(scope, pool_copy(scope->compiler->pool, &name, sizeof name));
    }
}

static void add_form(Pattern *pattern, OpForm *form) {
    form->next = pattern->forms;
    pattern->forms = form;
    pattern->shape = hash_mix(pattern->shape + 1, form->pattern->shape);
    if (form->pattern->depth > pattern->depth)
        pattern->depth = form->pattern->depth;
}

// Whether the search can start from it: every way to match it ends in an op.
static bool is_anchored(const Pattern *pattern) {
    pattern = pattern_core(pattern);
    FOR_EACH_FORM (pattern, form)
        if (!is_anchored(form->pattern))
            return false;
    if (pattern->kind == PATTERN_EITHER)
        return is_anchored(pattern->children[0]) && is_anchored(pattern->children[1]);
    if (pattern->kind == PATTERN_RESULT)
        return is_anchored(pattern->inner);
    return pattern->kind == PATTERN_CALL;
}

static bool is_within_form_of(const Scope *scope, const Op *op) {
    for (; scope; scope = scope->caller)
        if (scope->meaning && scope->meaning->variant->op == op)
            return true;
    return false;
}

// The pattern `PREFIX_NAME` or `PREFIX_NAME_OVERLOAD` of rules/torch/, if the op is `aten.NAME` and
// has its parameters.
static const Global *shipped_form(const Scope *scope, const Op *op, const char *prefix) {
    const char *family = op->ref.family->name;
    if (!starts_with(family, "aten::"))
        return NULL;
    Compiler *compiler = scope->compiler;
    const char *name = pool_format(compiler->pool, "%s_%s", prefix, family + strlen("aten::"));
    const Global *global = shipped_global(compiler->ops, name);
    if (!global)
        global =
            shipped_global(compiler->ops, pool_format(compiler->pool, "%s_%s", name, op->overload));
    if (!global)
        return NULL;
    for (uint32_t i = 0; i < op->signature.count; i++)
        if (op->signature.parameters[i].written)
            return NULL;
    FOR_EACH_CHILD (global->syntax->first, parameter)
        if (signature_find(&op->signature, parameter->text) < 0)
            return NULL;
    for (; scope; scope = scope->caller)
        if (scope->inlining == global)
            return NULL;
    return global;
}

static void add_shipped_form(Scope *caller, Pattern *call, const Variant *variant,
                             const char *prefix, uint32_t stages) {
    if (!(stages & caller->compiler->stages))
        return;
    const Global *global = shipped_form(caller, variant->op, prefix);
    if (!global)
        return;
    OpForm *form = start_form(caller, call, variant, stages);
    Scope *scope = form_scope(caller);
    scope->inlining = global;
    FOR_EACH_CHILD (global->syntax->first, parameter)
        add_parameter(scope, form,
                      (uint32_t)signature_find(&variant->op->signature, parameter->text));
    const Syntax *match = compile_prelude(&scope, global->syntax);
    form->pattern = compile_pattern(scope, match->first);
    read_operands(compile_guards(scope, match->next, &form->guards), form);
    add_form(call, form);
}

// A meaning says nothing of an argument that it does not mention, so the call's pattern for that is
// left out. But where it is the op's whole meaning, an argument with a default has that.
static void free_unmentioned(Scope *scope, OpForm *form, bool is_partial) {
    Pool *pool = scope->compiler->pool;
    const Signature *signature = &form->variant->op->signature;
    Variant *variant = pool_copy(pool, form->variant, sizeof *variant);
    variant->operands = POOL_ARRAY(pool, const Pattern *, signature->count);
    for (uint32_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        bool has_default = !is_partial && parameter->fallback.kind != VALUE_UNSET;
        if (has_default || scope_find(scope, parameter->name)->mentions)
            variant->operands[i] = form->variant->operands[i];
    }
    form->variant = variant;
}

// `which` counts the op's results, and then the arguments that it writes.
static void add_meaning(Scope *caller, Pattern *pattern, const Variant *variant,
                        const Clause *clause, uint32_t which) {
    const Pattern *call = pattern->kind == PATTERN_CALL ? pattern : pattern_core(pattern->inner);
    OpForm *form = start_form(caller, call, variant, EVERY_STAGE);
    Scope *scope = form_scope(caller);
    scope->meaning = form;
    for (uint32_t i = 0; i < variant->op->signature.count; i++)
        add_parameter(scope, form, i);
    const Syntax *item = clause->syntax->first;
    for (uint32_t i = 0; i < which; i++)
        item = item->next;
    if (clause->condition && !item->next)
        item = item->first;
    form->pattern = compile_pattern(scope, item);
    if (clause->condition) {
        const Expr *condition = compile_expr(scope, clause->syntax->last->last);
        VEC_PUSH(scope->compiler->pool, form->guards, condition);
    }
    free_unmentioned(scope, form, clause->count > 1);
    read_operands(scope, form);
    if (is_anchored(form->pattern))
        add_form(pattern, form);
}

// The item of a `means` clause that the pattern stands for, or -1.
static int64_t meant_item(const Pattern *pattern, const Op *op) {
    if (pattern->kind == PATTERN_CALL)
        return op->result_count == 1 && !op_needs_wrapper(op) ? 0 : -1;
    if (pattern->index) {
        const Pattern *index = pattern->index;
        if (index->kind != PATTERN_CONSTANT || index->constant.kind != VALUE_INT ||
            (op->result_count == 1 && op->results[0].is_list))
            return -1;
        int64_t place = index->constant.integer;
        return place < 0 ? place + op->result_count : place;
    }
    int place = signature_find(&op->signature, pattern->written);
    int64_t item = op->result_count;
    for (int i = 0; i < place; i++)
        item += op->signature.parameters[i].written;
    return place < 0 ? -1 : item;
}

static void add_meanings(Scope *scope, Pattern *pattern, const Variant *variant) {
    const Op *op = variant->op;
    if (!op_has_clause(op, CLAUSE_MEANS) || is_within_form_of(scope, op))
        return;
    int64_t which = meant_item(pattern, op);
    for (uint32_t i = op->clauses.count; i-- > 0;) {
        const Clause *clause = &op->clauses.items[i];
        if (clause->kind == CLAUSE_MEANS && which >= 0 && which < clause->count)
            add_meaning(scope, pattern, variant, clause, (uint32_t)which);
    }
}

const Pattern *pattern_with_forms(Scope *scope, Pattern *pattern) {
    const Compiler *compiler = scope->compiler;
    bool in_library =
        syntax_is_shipped(pattern->syntax) && !syntax_describes_torch(pattern->syntax);
    if (!compiler->rule || compiler->recovery || in_library)
        return pattern;
    const Pattern *call = pattern->kind == PATTERN_CALL ? pattern : pattern->inner;
    if (call->kind == PATTERN_LET)
        call = call->inner;
    for (uint32_t i = call->kind == PATTERN_CALL ? call->call->count : 0; i-- > 0;) {
        const Variant *variant = &call->call->variants[i];
        add_meanings(scope, pattern, variant);
        if (call != pattern)
            continue;
        if (scope->meaning)
            add_shipped_form(scope, pattern, variant, "elided", EVERY_STAGE);
        add_shipped_form(scope, pattern, variant, "traced", TRACED_STAGES);
    }
    return pattern;
}
