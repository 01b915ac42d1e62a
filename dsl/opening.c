// Rules that *open* an op: they replace a call with the ops of its written-out form. Such a rule
// loses its forms, since it has nothing to do where the op is written out already.
#include "dsl/compile.h"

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
