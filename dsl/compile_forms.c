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

// ---- Reading a meaning as a pattern ----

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

// ---- Making forms ----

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

// ---- Rules that write an op out ----

// Compares the ops that a replacement makes with those of a call's forms.
typedef struct Opening {
    Compiler *compiler;
    const Family *family; // of the call
    Table seen; // the patterns and op families of the forms, and the expressions walked so far
    bool makes_some, makes_other;
} Opening;

static bool first_sight(Opening *opening, const void *thing) {
    if (table_get(&opening->seen, (uintptr_t)thing))
        return false;
    table_add(opening->compiler->pool, &opening->seen, (uintptr_t)thing, thing);
    return true;
}

static bool note_families(const Pattern *pattern, void *opening) {
    if (!first_sight(opening, pattern))
        return false;
    for (uint32_t i = 0; pattern->kind == PATTERN_CALL && i < pattern->call->count; i++)
        first_sight(opening, pattern->call->variants[i].op->ref.family);
    FOR_EACH_FORM (pattern, form)
        note_families(form->pattern, opening);
    return pattern_any_part(pattern, note_families, opening);
}

static void note_made(Opening *opening, const Expr *expr) {
    if (!first_sight(opening, expr))
        return;
    if (expr->kind == EXPR_DEF)
        note_made(opening, expr->global->body);
    const OpRef *ref = NULL;
    if (expr->kind == EXPR_CONSTANT && expr->constant.kind == VALUE_OP)
        ref = expr->constant.pointer;
    bool is_known =
        ref && ref->family != opening->family && table_get(&opening->seen, (uintptr_t)ref->family);
    opening->makes_some |= is_known;
    opening->makes_other |= ref && !is_known;
    for (uint32_t i = 0; i < expr->count; i++)
        note_made(opening, expr->children[i]);
}

void drop_forms_if_opening(Scope *scope, const Rule *rule) {
    if (rule->root_count != 1 || rule->replacements.count != 1)
        return;
    Pattern *call = (Pattern *)pattern_core(rule->roots[0].pattern);
    if (call->kind != PATTERN_CALL || !call->forms)
        return;
    for (uint32_t i = 0; i < call->count; i++)
        if (call->children[i]->depth)
            return;
    Opening opening = {.compiler = scope->compiler,
                       .family = call->call->variants[0].op->ref.family};
    FOR_EACH_FORM (call, form)
        note_families(form->pattern, &opening);
    note_made(&opening, rule->replacements.items[0]);
    if (opening.makes_some && !opening.makes_other)
        call->forms = NULL;
}
