// The other ops that a call in a pattern also matches.
//
// An OpForm has three sources. rules/torch/traced*.rw have a pattern `traced_NAME` for what
// PyTorch's tracing makes of `aten.NAME`. An op that tracing removes and that has no such pattern
// may be a second name of another, by a `matches` clause. And a `means` clause is an expression
// that is read as a pattern. Each is compiled anew at each call, with the op's parameters as its
// variables. Calls within it get forms in their turn, so a meaning is found in every stage.
//
// The shipped library names the very ops that it wants, and its calls get no forms.
#include <assert.h>

#include "dsl/compile.h"
#include "ops/shipped.h"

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
                compile_for_match(scope, pool_copy(scope->compiler->pool, &name, sizeof name));
    }
}

static void add_form(Pattern *pattern, OpForm *form) {
    form->next = pattern->forms;
    pattern->forms = form;
    pattern->shape = hash_mix(pattern->shape + 1, form->pattern->shape);
    if (form->pattern->depth > pattern->depth)
        pattern->depth = form->pattern->depth;
}

static bool is_within_form_of(const Scope *scope, const Op *op) {
    for (; scope; scope = scope->caller)
        if (scope->meaning && scope->meaning->variant->op == op)
            return true;
    return false;
}

static bool is_number(const Pattern *pattern) {
    for (; pattern && pattern_is_modifier(pattern); pattern = pattern->inner)
        if (pattern->kind == PATTERN_KINDED)
            return !(pattern->kinds & KIND_TENSOR);
    return pattern && pattern->kind == PATTERN_CONSTANT;
}

// The pattern `PREFIX_NAME` or `PREFIX_NAME_OVERLOAD` of rules/torch/, if the op is `aten.NAME`.
static const Global *find_form_pattern(const Compiler *compiler, const Op *op, const char *prefix) {
    const char *family = op->ref.family->name;
    if (!starts_with(family, "aten::"))
        return NULL;
    const char *name = pool_format(compiler->pool, "%s_%s", prefix, family + strlen("aten::"));
    const Global *global = shipped_global(compiler->ops, name);
    if (global)
        return global;
    return shipped_global(compiler->ops, pool_format(compiler->pool, "%s_%s", name, op->overload));
}

// Most ops have none, and each call of one would look again.
static const Global *form_pattern(const Compiler *compiler, const Op *op, const char *prefix) {
    uint64_t key = hash_mix(hash_string(prefix), op->id);
    const Global **known = table_get(compiler->form_patterns, key);
    if (!known) {
        known = POOL_NEW(compiler->pool, const Global *);
        *known = find_form_pattern(compiler, op, prefix);
        table_add(compiler->pool, compiler->form_patterns, key, (const void *)known);
    }
    return *known;
}

// That pattern, if the op has its parameters.
static const Global *shipped_form(const Scope *scope, const Variant *variant, const char *prefix) {
    const Op *op = variant->op;
    const Global *global = form_pattern(scope->compiler, op, prefix);
    if (!global)
        return NULL;
    for (uint32_t i = 0; i < op->signature.count; i++)
        if (op->signature.parameters[i].written)
            return NULL;
    FOR_EACH_CHILD (global->syntax->first, parameter) {
        int place = signature_find(&op->signature, parameter->text);
        if (place < 0)
            return NULL;
        if (parameter->first->kind == SYNTAX_TYPE && !is_number(variant->operands[place]))
            return NULL;
    }
    return global;
}

static bool is_inlining(const Scope *scope, const Global *global) {
    for (; scope; scope = scope->caller)
        if (scope->inlining == global)
            return true;
    return false;
}

// A copy of the form's variant, whose operands may be changed.
static const Pattern **own_operands(Pool *pool, OpForm *form) {
    Variant *variant = pool_copy(pool, form->variant, sizeof *variant);
    size_t size = variant->op->signature.count * sizeof(const Pattern *);
    variant->operands = (const Pattern **)pool_copy(pool, (void *)variant->operands, size);
    form->variant = variant;
    return variant->operands;
}

// A form of rules/torch/ with its pattern, and as yet no guards.
typedef struct FormDraft {
    OpForm *form;
    Scope *scope;
    const Syntax *statements; // those after `match`
    // A tensor parameter of which tracing leaves no trace, as `other` of type_as; or NULL.
    Name *lost;
} FormDraft;

static FormDraft draft_form(Scope *caller, const Global *global, const OpForm *start) {
    OpForm *form = start_form(caller, start->call, start->variant, start->stages);
    form->kind = start->kind;
    Scope *scope = form_scope(caller);
    scope->inlining = global;
    const Signature *signature = &form->variant->op->signature;
    FOR_EACH_CHILD (global->syntax->first, parameter)
        add_parameter(scope, form, (uint32_t)signature_find(signature, parameter->text));
    Name *parameters = scope->names;
    const Syntax *match = compile_prelude(&scope, global->syntax);
    form->pattern = compile_pattern(scope, match->first);
    FormDraft draft = {form, scope, match->next, NULL};
    for (Name *name = parameters; name; name = name->next)
        if (name->kind == NAME_DEFERRED && !name->mentions)
            draft.lost = name;
    return draft;
}

// The lost tensor is one that the rest of the rule binds, and the form's guards test that.
static void borrow_lost(FormDraft draft, Pattern *call) {
    OpForm *form = draft.form;
    int place = signature_find(&form->variant->op->signature, draft.lost->name);
    const Pattern *argument = form->variant->operands[place];
    while (argument && argument->slot == NO_SLOT && pattern_is_modifier(argument))
        argument = argument->inner;
    if (!argument || argument->slot == NO_SLOT || argument->kind == PATTERN_EITHER)
        return;
    draft.lost->slot = argument->slot;
    own_operands(draft.scope->compiler->pool, form)[place] = NULL;
    read_operands(compile_guards(draft.scope, draft.statements, &form->late_guards), form);
    add_form(call, form);
}

static bool names_overload(const Pattern *call, const Op *op) {
    const Syntax *callee = call->syntax->first;
    return callee && callee->kind == SYNTAX_ATTRIBUTE && same_text(callee->text, op->overload);
}

// `start` has the form's kind, call, variant and stages. False if there is no such pattern.
static bool add_shipped_form(Scope *caller, Pattern *call, const OpForm *start) {
    const char *prefix = start->kind == FORM_WRITTEN_OUT ? "traced" : "elided";
    const Global *global = shipped_form(caller, start->variant, prefix);
    if (!global && start->kind == FORM_WRITTEN_OUT && !names_overload(call, start->variant->op))
        global = shipped_form(caller, start->variant, "bare");
    if (!global)
        return false;
    if (is_inlining(caller, global))
        return true;
    FormDraft draft = draft_form(caller, global, start);
    if (draft.lost) {
        borrow_lost(draft, call);
        if (start->kind != FORM_WRITTEN_OUT)
            return true;
        draft = draft_form(caller, global, start);
    }
    // Where the rule does not bind it, the form's own result has what is wanted of it.
    if (draft.lost) {
        draft.form->pattern = pattern_wrap(draft.scope, PATTERN_NAMED, call->syntax,
                                           draft.form->pattern, draft.lost->slot);
    }
    read_operands(compile_guards(draft.scope, draft.statements, &draft.form->guards), draft.form);
    add_form(call, draft.form);
    return true;
}

// A meaning says nothing of an argument that it does not mention, so the call's pattern for that is
// left out. But where it is the op's whole meaning, an argument with a default has that.
static void free_unmentioned(Scope *scope, OpForm *form, bool is_partial) {
    const Signature *signature = &form->variant->op->signature;
    const Pattern **operands = own_operands(scope->compiler->pool, form);
    for (uint32_t i = 0; i < signature->count; i++) {
        const Parameter *parameter = &signature->parameters[i];
        bool has_default = !is_partial && parameter->fallback.kind != VALUE_UNSET;
        if (!has_default && !scope_find(scope, parameter->name)->mentions)
            operands[i] = NULL;
    }
}

// `which` counts the op's results, and then the arguments that it writes.
static void add_meaning(Scope *caller, Pattern *pattern, const Variant *variant,
                        const Clause *clause, uint32_t which) {
    const Pattern *call = pattern->kind == PATTERN_CALL ? pattern : pattern_core(pattern->inner);
    uint32_t stages = clause->kind == CLAUSE_MEANS ? EVERY_STAGE : TRACED_STAGES;
    OpForm *form = start_form(caller, call, variant, stages);
    Scope *scope = form_scope(caller);
    scope->meaning = form;
    for (uint32_t i = 0; i < variant->op->signature.count; i++)
        add_parameter(scope, form, i);
    if (!compile_meaning(scope, clause, which))
        return;
    free_unmentioned(scope, form, clause->count > 1);
    read_operands(scope, form);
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

// An op with an `emits` clause, such as `aten.to`, is matched under its later name anyway.
static bool is_traced_away(const Op *op) {
    const Family *family = op->ref.family;
    for (uint32_t i = 0; i < family->overloads.count; i++)
        if (op_has_clause(family->overloads.items[i], CLAUSE_EMITS))
            return false;
    return (op->possible_tags & (TAG_COMPOSITE | TAG_DECOMPOSED)) != 0;
}

// `aten.concat` becomes the `aten.cat` that it `matches`.
static void add_first_names(Scope *scope, Pattern *call, const Variant *variant) {
    const Op *op = variant->op;
    if (op->result_count != 1 || !is_traced_away(op) || is_within_form_of(scope, op))
        return;
    for (uint32_t i = 0; i < op->clauses.count; i++) {
        const Clause *clause = &op->clauses.items[i];
        if (clause->kind == CLAUSE_MATCHES && syntax_is_shipped(clause->syntax))
            add_meaning(scope, call, variant, clause, 0);
    }
}

static void add_forms_of_torch(Scope *scope, Pattern *call, const Variant *variant) {
    const FormKind *elision = table_get(&scope->compiler->elidable, (uintptr_t)call->syntax);
    if (scope->meaning)
        add_shipped_form(scope, call,
                         &(OpForm){FORM_ELIDED, NULL, call, variant, .stages = EVERY_STAGE});
    else if (elision)
        add_shipped_form(scope, call,
                         &(OpForm){*elision, NULL, call, variant, .stages = TRACED_STAGES});
    if (!(scope->compiler->stages & TRACED_STAGES))
        return;
    OpForm traced = {FORM_WRITTEN_OUT, NULL, call, variant, .stages = TRACED_STAGES};
    if (!add_shipped_form(scope, call, &traced))
        add_first_names(scope, call, variant);
}

static void add_forms(Scope *scope, Pattern *pattern) {
    const Pattern *call = pattern->kind == PATTERN_CALL ? pattern : pattern->inner;
    if (call->kind == PATTERN_LET)
        call = call->inner;
    for (uint32_t i = call->kind == PATTERN_CALL ? call->call->count : 0; i-- > 0;) {
        add_meanings(scope, pattern, &call->call->variants[i]);
        if (call == pattern)
            add_forms_of_torch(scope, pattern, &call->call->variants[i]);
    }
}

// Rules that are within the limits as they are written must load, however large their forms are. So
// forms have a limit on parts to themselves, and half of those on one rule.
static bool has_room_for_forms(const Compiler *compiler) {
    return compiler->ops->form_parts < MAX_PARTS && compiler->slot_count < MAX_SLOTS / 2 &&
           compiler->patterns < MAX_PATTERN_SIZE / 2;
}

// For a call in the rule's own text.
static void add_outermost_forms(Scope *scope, Pattern *pattern) {
    Compiler *compiler = scope->compiler;
    OpTable *ops = compiler->ops;
    uint64_t own_parts = ops->parts;
    uint32_t pending = compiler->pending.count;
    ops->parts = 0;
    compiler->in_form = true;
    add_forms(scope, pattern);
    compile_pending(compiler, pending);
    compiler->in_form = false;
    ops->form_parts += ops->parts;
    ops->parts = own_parts;
}

const Pattern *pattern_with_forms(Scope *scope, Pattern *pattern) {
    Compiler *compiler = scope->compiler;
    bool in_library =
        syntax_is_shipped(pattern->syntax) && !syntax_describes_torch(pattern->syntax);
    if (!compiler->rule || compiler->recovery || in_library)
        return pattern;
    if (compiler->in_form)
        add_forms(scope, pattern);
    else if (has_room_for_forms(compiler))
        add_outermost_forms(scope, pattern);
    else if (compiler->ops->form_parts)
        compiler->lacks_forms = true;
    return pattern;
}
