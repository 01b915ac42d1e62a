// A rule: its header, its roots, and what it makes of them.
#include "dsl/compile.h"

const char stage_names[STAGE_COUNT][WORD_SIZE] = {"pre_grad", "joint", "post_grad"};

// In the order of Allowance's bits.
static const char allowance_names[][WORD_SIZE] = {"shape",  "dtype",     "strides",
                                                  "effect", "unchecked", "fastmath"};

static void read_header(Scope *scope, const Syntax *header, Rule *rule) {
    Pool *pool = scope->compiler->pool;
    FOR_EACH_CHILD (header, clause) {
        for (const Syntax *earlier = header->first; earlier != clause; earlier = earlier->next)
            if (same_text(earlier->text, clause->text))
                scope_fail(scope, clause, "this rule already has `%s`", clause->text);
        rule->once |= same_text(clause->text, "once");
        FOR_EACH_CHILD (clause, item) {
            if (same_text(clause->text, "in"))
                rule->stages |= 1U << word_index(pool, item, stage_names, STAGE_COUNT, "stage");
            else if (same_text(clause->text, "priority"))
                rule->priority = compile_constant(scope, item).integer;
            else
                rule->allowances |= 1U << word_index(pool, item, allowance_names,
                                                     COUNT_OF(allowance_names), "check to allow");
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

static uint32_t choose_anchor(const Scope *scope, const Syntax *match, const Rule *rule) {
    for (uint32_t i = 0; i < rule->root_count; i++)
        if (!rule->roots[i].optional && ends_in_op(element_of(&rule->roots[i])) &&
            !is_within_another(scope, rule, i))
            return i;
    scope_fail(scope, match, "at least one root must not be optional");
}

typedef struct SlotSet {
    bool *has;
    bool adding;
} SlotSet;

// Adds the pattern's variable to the set, or tells whether the set has it.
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
            scope_fail(scope, rule->roots[i].pattern->syntax,
                       "this root shares no node or variable with the others");
}

static void read_roots(Scope *scope, const Syntax *match, Rule *rule) {
    RootVec roots = {0};
    FOR_EACH_CHILD (match, root)
        compile_roots(scope, root, &roots);
    rule->roots = roots.items;
    rule->root_count = roots.count;
    bool has_siblings = false;
    for (uint32_t i = 0; i < roots.count; i++) {
        const Pattern *pattern = roots.items[i].pattern;
        if (!is_valid_root(scope, rule, element_of(&roots.items[i])))
            scope_fail(scope, pattern->syntax, "a root must be an op, in every alternative");
        if (pattern->kind == PATTERN_EACH && has_siblings)
            scope_fail(scope, pattern->syntax, "a rule takes one list of siblings");
        has_siblings |= pattern->kind == PATTERN_EACH;
        rule->depth = pattern->depth > rule->depth ? pattern->depth : rule->depth;
    }
    rule->anchor = choose_anchor(scope, match, rule);
    if (roots.count > 1)
        check_connected(scope, rule);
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
    uint32_t count = rule->replacements.count;
    if (count != rule->root_count && !(count == 1 && may_be_several(rule->replacements.items[0])))
        scope_fail(scope, rewrite, "`match` has %u root%s, but `rewrite` has %u replacement%s",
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
    return (Compiler){
        .pool = outer->pool, .ops = outer->ops, .globals = outer->globals, .items = outer->items};
}

Rule *compile_rule(const Compiler *outer, const Syntax *syntax) {
    Compiler compiler = fresh_compiler(outer);
    Scope top = {.compiler = &compiler};
    Scope *scope = &top;
    Rule *rule = POOL_NEW(compiler.pool, Rule);
    *rule = (Rule){.name = syntax->text, .syntax = syntax};
    read_header(scope, syntax->first, rule);
    const Syntax *match = compile_prelude(&scope, syntax);
    if (syntax->last->kind != SYNTAX_REWRITE)
        scope_fail(scope, syntax, "the rule '%s' has no `rewrite`", rule->name);
    read_roots(scope, match, rule);
    compile_pending(&compiler);
    scope = compile_guards(scope, match->next, &rule->guards);
    read_replacements(scope, syntax->last, rule);
    rule->slot_count = compiler.slot_count;
    list_variables(scope, rule);
    return rule;
}

void check_named_pattern(const Compiler *outer, Global *global) {
    Compiler compiler = fresh_compiler(outer);
    compiler.alone = true;
    global_prepare(&compiler, global, global->syntax);
    Scope scope = {.compiler = &compiler, .inlining = global};
    for (uint32_t i = 0; i < global->signature.count; i++)
        scope_add_slot(&scope, global->signature.parameters[i].name, global->syntax);
    compile_pattern_body(&scope, global, false, &(RootVec){0});
    compile_pending(&compiler);
}
