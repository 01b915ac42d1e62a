// A rule: its header, its roots, and what it makes of them.
#include "dsl/compile.h"

const char allowance_words[ALLOWANCE_WORD_COUNT][WORD_SIZE] = {"shape",  "dtype",     "strides",
                                                               "effect", "unchecked", "fastmath"};

static void read_stage(Scope *scope, const Syntax *word, void *rule) {
    ((Rule *)rule)->stages |=
        1U << word_index(scope->compiler->pool, word, stage_names, STAGE_COUNT, "stage");
}

static void read_allowance(Scope *scope, const Syntax *word, void *rule) {
    ((Rule *)rule)->allowances |= 1U << word_index(scope->compiler->pool, word, allowance_words,
                                                   COUNT_OF(allowance_words), "check to allow");
}

static void read_purpose(Scope *scope, const Syntax *word, void *rule) {
    static const char words[][WORD_SIZE] = {"inference"};
    word_index(scope->compiler->pool, word, words, COUNT_OF(words), "purpose of a rule");
    ((Rule *)rule)->for_inference = true;
}

static void read_header(Scope *scope, const Syntax *header, Rule *rule) {
    FOR_EACH_CHILD (header, clause) {
        const Syntax *first = header->first;
        while (!same_text(first->text, clause->text))
            first = first->next;
        if (first != clause)
            scope_error(scope, clause, "this rule already has `%s`", clause->text);
        rule->once |= same_text(clause->text, "once");
        FOR_EACH_CHILD (clause, item) {
            if (same_text(clause->text, "priority"))
                rule->priority = compile_constant(scope, item).integer;
            else if (same_text(clause->text, "phase"))
                rule->phase = compile_constant(scope, item).integer;
            else if (same_text(clause->text, "for"))
                scope_attempt(scope, item, read_purpose, rule);
            else
                scope_attempt(scope, item,
                              same_text(clause->text, "in") ? read_stage : read_allowance, rule);
        }
    }
    if (!rule->stages)
        rule->stages = (1U << STAGE_COUNT) - 1;
}

// Whether every way to match the pattern ends in an op.
static bool ends_in_op(const Pattern *pattern) {
    pattern = pattern_core(pattern);
    if (pattern->kind == PATTERN_EITHER)
        return ends_in_op(pattern->children[0]) && ends_in_op(pattern->children[1]);
    return pattern->kind == PATTERN_RESULT ? ends_in_op(pattern->inner)
                                           : pattern->kind == PATTERN_CALL;
}

static const Pattern *element_of(const Root *root) {
    return root->pattern->kind == PATTERN_EACH ? root->pattern->inner : root->pattern;
}

static bool any_within(const Scope *scope, const Pattern *pattern,
                       bool (*visit)(const Pattern *, void *), void *context) {
    Pool *pool = scope->compiler->pool;
    PoolMark mark = pool_mark(pool);
    bool found =
        pattern_any(pattern, POOL_ARRAY(pool, bool, scope->compiler->slot_count), visit, context);
    pool_release(pool, mark);
    return found;
}

static bool is_pattern(const Pattern *pattern, void *wanted) {
    return pattern == wanted;
}

static bool names_op(const Pattern *pattern, void *slot) {
    return pattern->kind == PATTERN_NAMED && pattern->slot == *(uint32_t *)slot &&
           ends_in_op(pattern);
}

// A root may also be a name that `:=` gives to an op within another root.
static bool is_valid_root(const Scope *scope, const Rule *rule, const Pattern *pattern) {
    const Pattern *core = pattern_core(pattern);
    uint32_t slot = core->slot;
    if (core->kind == PATTERN_EITHER)
        return is_valid_root(scope, rule, core->children[0]) &&
               is_valid_root(scope, rule, core->children[1]);
    for (uint32_t i = 0; core->kind == PATTERN_VARIABLE && i < rule->root_count; i++)
        if (any_within(scope, rule->roots[i].pattern, names_op, &slot))
            return true;
    return ends_in_op(core);
}

static bool is_within_another(const Scope *scope, const Rule *rule, uint32_t index) {
    const Pattern *core = pattern_core(rule->roots[index].pattern);
    for (uint32_t i = 0; i < rule->root_count; i++) {
        const Pattern *other = pattern_core(rule->roots[i].pattern);
        if (other != core && !rule->roots[i].optional &&
            any_within(scope, other, is_pattern, (void *)core))
            return true;
    }
    return false;
}

static bool may_be_anchor(const Scope *scope, const Rule *rule, uint32_t index) {
    return !rule->roots[index].optional && ends_in_op(element_of(&rule->roots[index])) &&
           !is_within_another(scope, rule, index);
}

// A pattern's shape leaves out which result it picks, so this adds that.
static bool hash_form(const Pattern *pattern, void *context) {
    uint64_t *hash = context;
    if (pattern->shape && !pattern_is_modifier(pattern))
        *hash = hash_mix(*hash, pattern->shape);
    if (pattern->kind == PATTERN_RESULT && pattern->written)
        *hash = hash_mix(*hash, hash_string(pattern->written));
    return false;
}

static bool add_form_stages(const Pattern *pattern, void *stages) {
    FOR_EACH_FORM (pattern, form)
        *(uint32_t *)stages |= form->stages;
    return false;
}

static void find_twins(const Scope *scope, Rule *rule, Root *roots) {
    uint64_t forms[MAX_ROOTS] = {0};
    for (uint32_t i = 0; i < rule->root_count; i++) {
        if (roots[i].pattern->kind == PATTERN_EACH || !may_be_anchor(scope, rule, i))
            continue;
        any_within(scope, roots[i].pattern, hash_form, &forms[i]);
        for (uint32_t j = 0; j < i && !roots[i].form; j++) {
            if (forms[j] == forms[i]) {
                roots[i].form = roots[j].form = j + 1;
                rule->has_twins = true;
            }
        }
    }
}

// Nodes are visited last to first, so the last root of a form is the one to meet first.
static uint32_t last_twin(const Rule *rule, uint32_t index) {
    uint32_t form = rule->roots[index].form;
    for (uint32_t i = index; form && i < rule->root_count; i++)
        if (rule->roots[i].form == form)
            index = i;
    return index;
}

static uint32_t choose_anchor(const Scope *scope, const Syntax *match, const Rule *rule) {
    for (uint32_t i = 0; i < rule->root_count; i++)
        if (may_be_anchor(scope, rule, i))
            return i;
    scope_fail(scope, match, "at least one root must not be optional");
}

typedef struct SlotSet {
    bool *has;
    bool adding;
} SlotSet;

// A visitor that either collects variables in a set, or looks for one that the set has.
static bool visit_slots(const Pattern *pattern, void *context) {
    SlotSet *set = context;
    if (pattern->slot != NO_SLOT && pattern->kind != PATTERN_EITHER) {
        if (!set->adding && set->has[pattern->slot])
            return true;
        set->has[pattern->slot] |= set->adding;
    }
    return false;
}

static void check_connected(const Scope *scope, const Rule *rule) {
    SlotSet set = {POOL_ARRAY(scope->compiler->pool, bool, scope->compiler->slot_count), true};
    bool reached[MAX_ROOTS] = {false};
    reached[rule->anchor] = true;
    any_within(scope, rule->roots[rule->anchor].pattern, visit_slots, &set);
    for (bool grew = true; grew;) {
        grew = false;
        for (uint32_t i = 0; i < rule->root_count; i++) {
            if (!reached[i] && any_within(scope, rule->roots[i].pattern, visit_slots,
                                          &(SlotSet){set.has, false})) {
                any_within(scope, rule->roots[i].pattern, visit_slots, &set);
                reached[i] = grew = true;
            }
        }
    }
    for (uint32_t i = 0; i < rule->root_count; i++)
        if (!reached[i])
            scope_error(scope, rule->roots[i].pattern->syntax,
                        "this root shares no node or variable with the others");
}

static void check_each_root(Scope *scope, Rule *rule, Root *roots) {
    bool has_siblings = false;
    for (uint32_t i = 0; i < rule->root_count; i++) {
        const Pattern *pattern = rule->roots[i].pattern;
        if (!is_valid_root(scope, rule, element_of(&rule->roots[i]))) {
            scope_error(scope, pattern->syntax, "a root must be an op, in every alternative");
            roots[i].pattern = pattern_hole(scope, pattern->syntax);
        }
        if (pattern->kind == PATTERN_EACH && has_siblings)
            scope_error(scope, pattern->syntax, "a rule takes one list of siblings");
        has_siblings |= pattern->kind == PATTERN_EACH;
        rule->depth = pattern->depth > rule->depth ? pattern->depth : rule->depth;
    }
}

static void join_roots(Scope *scope, const Syntax *match, void *argument) {
    Rule *rule = argument;
    rule->anchor = choose_anchor(scope, match, rule);
    if (rule->root_count > 1)
        check_connected(scope, rule);
    rule->anchor = last_twin(rule, rule->anchor);
}

static RootVec read_roots(Scope *scope, const Syntax *match, Rule *rule) {
    RootVec roots = {0};
    FOR_EACH_CHILD (match, root)
        compile_roots(scope, root, &roots);
    rule->roots = roots.items;
    rule->root_count = roots.count;
    if (!pattern_is_at_fault(scope))
        check_each_root(scope, rule, roots.items);
    if (!pattern_is_at_fault(scope) && roots.count > 1)
        find_twins(scope, rule, roots.items);
    if (!pattern_is_at_fault(scope))
        scope_attempt(scope, match, join_roots, rule);
    return roots;
}

static bool may_be_several(const Expr *expr) {
    if (expr->kind != EXPR_APPLY || expr->children[0]->kind != EXPR_CONSTANT)
        return expr->kind != EXPR_UNARY && expr->kind != EXPR_SLOT && expr->kind != EXPR_BINARY;
    const Family *family = ((const OpRef *)expr->children[0]->constant.pointer)->family;
    for (uint32_t i = 0; i < family->overloads.count; i++)
        if (op_has_several_results(family->overloads.items[i]))
            return true;
    return false;
}

static void read_replacements(Scope *scope, const Syntax *rewrite, Rule *rule) {
    FOR_EACH_CHILD (rewrite, item) {
        const Expr *replacement = compile_expr(scope, item);
        VEC_PUSH(scope->compiler->pool, rule->replacements, replacement);
    }
}

static bool has_fixed_length(const Expr *expr) {
    bool fixed = expr->kind == EXPR_LIST && !expr->arity;
    for (uint32_t i = 0; fixed && i < expr->count; i++)
        fixed = expr->children[i]->kind != EXPR_STAR;
    return fixed;
}

static void check_count(const Scope *scope, const Syntax *rewrite, const Rule *rule) {
    uint32_t count = rule->replacements.count;
    const Expr *only = count == 1 && rule->root_count > 1 ? rule->replacements.items[0] : NULL;
    if (only && has_fixed_length(only))
        count = only->count;
    else if (only && may_be_several(only))
        return;
    if (count != rule->root_count)
        scope_error(scope, rewrite, "`match` has %u root%s, but `rewrite` has %u replacement%s",
                    rule->root_count, rule->root_count == 1 ? "" : "s", count,
                    count == 1 ? "" : "s");
}

static void list_variables(const Scope *scope, Rule *rule) {
    for (; scope; scope = scope->outer)
        for (const Name *name = scope->names; name; name = name->next)
            VEC_PUSH(scope->compiler->pool, rule->variables,
                     (Variable){name->name, name->syntax, name->slot, name->mentions});
}

static Compiler fresh_compiler(const Compiler *outer) {
    return (Compiler){.pool = outer->pool,
                      .ops = outer->ops,
                      .globals = outer->globals,
                      .items = outer->items,
                      .form_patterns = outer->form_patterns};
}

static void read_rule(Compiler *compiler, void *result) {
    const Syntax *syntax = compiler->rule;
    Scope top = {.compiler = compiler};
    Scope *scope = &top;
    Rule *rule = POOL_NEW(compiler->pool, Rule);
    *rule = (Rule){.name = syntax->text, .syntax = syntax};
    read_header(scope, syntax->first, rule);
    compiler->stages = rule->stages;
    const Syntax *match = compile_prelude(&scope, syntax);
    const Syntax *rewrite = syntax->last->kind == SYNTAX_REWRITE ? syntax->last : NULL;
    if (!rewrite)
        scope_error(scope, syntax, "the rule '%s' has no `rewrite`", rule->name);
    RootVec roots = read_roots(scope, match, rule);
    compile_pending(compiler, 0);
    scope = compile_guards(scope, match->next, &rule->guards);
    if (rewrite)
        read_replacements(scope, rewrite, rule);
    if (rewrite && roots_are_countable(roots))
        check_count(scope, rewrite, rule);
    drop_forms_if_opening(scope, rule);
    for (uint32_t i = 0; rule->roots && i < rule->root_count; i++)
        any_within(scope, rule->roots[i].pattern, add_form_stages, &rule->form_stages);
    rule->slot_count = compiler->slot_count;
    rule->lacks_forms = compiler->lacks_forms;
    rule->meaning_fault = compiler->meaning_fault;
    list_variables(scope, rule);
    *(Rule **)result = rule;
}

bool compile_rule(const Compiler *outer, const Syntax *syntax, Rule **rule) {
    Compiler compiler = fresh_compiler(outer);
    compiler.rule = syntax;
    *rule = NULL;
    if (!compile_or_diagnose(&compiler, read_rule, (void *)rule))
        return false;
    // Which casts may be absent shows only in the whole rule, so one that has some is read again.
    find_round_trips(&compiler, *rule);
    return !compiler.elidable.count || compile_or_diagnose(&compiler, read_rule, (void *)rule);
}

static void read_named_pattern(Compiler *compiler, void *argument) {
    const Global *global = argument;
    Scope scope = {.compiler = compiler, .inlining = global};
    for (uint32_t i = 0; i < global->signature.count; i++)
        scope_add_slot(&scope, global->signature.parameters[i].name, global->syntax);
    compile_pattern_body(&scope, global, false, &(RootVec){0});
    compile_pending(compiler, 0);
}

bool check_named_pattern(const Compiler *outer, Global *global) {
    Compiler compiler = fresh_compiler(outer);
    compiler.alone = true;
    global_prepare(&compiler, global, global->syntax);
    uint32_t errors = compiler.pool->report->errors;
    compile_or_diagnose(&compiler, read_named_pattern, global); // it may stop with no fault
    return compiler.pool->report->errors == errors;
}
