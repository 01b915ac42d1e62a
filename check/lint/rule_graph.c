// Which rules could be part of a loop, going by ops alone.
//
// Think of a graph with an edge from each rule to those whose anchor op it can produce. A rewrite
// uses up the op at its anchor, so a rule can fire for ever only if it has an edge from a rule that
// does. Rules with no incoming edge are removed until none is left to remove.
#include "check/lint/lint.h"

typedef VEC(const Family *) Families;

// Collects the op families that one rule's replacement can produce.
typedef struct OpCollector {
    Pool *pool;
    OpTable *ops;
    Table seen; // expressions and families
    Families made;
    const Rule *rule;
    bool *names_node; // by slot
    bool keeps;       // the replacement may have a node or an op of the match
} OpCollector;

static bool is_new(OpCollector *collector, const void *thing) {
    if (table_get(&collector->seen, (uintptr_t)thing))
        return false;
    table_add(collector->pool, &collector->seen, (uintptr_t)thing, thing);
    return true;
}

static void walk(OpCollector *collector, const Expr *expr, bool in_rule);

// Adds the family, and those that its `matches` and `emits` clauses name.
static void add_family(OpCollector *collector, const Family *family) {
    if (!is_new(collector, family))
        return;
    VEC_PUSH(collector->pool, collector->made, family);
    for (uint32_t i = 0; i < family->overloads.count; i++) {
        const Op *op = family->overloads.items[i];
        for (uint32_t j = 0; j < op->clauses.count; j++) {
            const Clause *clause = &op->clauses.items[j];
            bool names_equals = clause->kind == CLAUSE_MATCHES || clause->kind == CLAUSE_EMITS;
            for (uint32_t k = 0; names_equals && k < clause->count; k++)
                walk(collector, clause->items[k], false);
        }
    }
}

static void walk(OpCollector *collector, const Expr *expr, bool in_rule) {
    if (!is_new(collector, expr))
        return;
    const OpRef *ref = NULL;
    if (expr->kind == EXPR_CONSTANT && expr->constant.kind == VALUE_OP)
        ref = expr->constant.pointer;
    else if ((expr->kind == EXPR_BINARY || expr->kind == EXPR_UNARY) &&
             operator_applies_to_tensors(expr->op))
        ref = ops_operator(collector->ops, expr->op);
    else if (expr->kind == EXPR_DEF)
        walk(collector, expr->global->body, false);
    if (ref)
        add_family(collector, ref->family);
    collector->keeps |= in_rule && expr->kind == EXPR_SLOT && collector->names_node[expr->slot];
    for (uint32_t i = 0; i < expr->count; i++)
        walk(collector, expr->children[i], in_rule);
}

static bool note_names(const Pattern *pattern, void *context) {
    OpCollector *collector = context;
    if (pattern->kind == PATTERN_LET || pattern->kind == PATTERN_NAMED)
        collector->names_node[pattern->slot] = true;
    if (pattern->kind == PATTERN_CALL && pattern->call->op_slot != NO_SLOT)
        collector->names_node[pattern->call->op_slot] = true;
    collector->keeps |= pattern->kind == PATTERN_EACH; // it may collect nodes
    return false;
}

static bool add_matched(const Pattern *pattern, void *collector) {
    for (uint32_t i = 0; pattern->kind == PATTERN_CALL && i < pattern->call->count; i++)
        add_family(collector, pattern->call->variants[i].op->ref.family);
    return false;
}

static void for_each_pattern(OpCollector *collector, bool (*visit)(const Pattern *, void *)) {
    const Rule *rule = collector->rule;
    bool *seen = POOL_ARRAY(collector->pool, bool, rule->slot_count);
    for (uint32_t i = 0; i < rule->root_count; i++)
        pattern_any(rule->roots[i].pattern, seen, visit, collector);
}

static Families made_by(Pool *pool, OpTable *ops, const Rule *rule) {
    OpCollector collector = {pool, ops, .rule = rule,
                             .names_node = POOL_ARRAY(pool, bool, rule->slot_count)};
    for_each_pattern(&collector, note_names);
    for (uint32_t i = 0; i < rule->replacements.count; i++)
        walk(&collector, rule->replacements.items[i], true);
    if (collector.keeps)
        for_each_pattern(&collector, add_matched);
    return collector.made;
}

// `producers` has a count of rules for each family, by the number of its first op.
static bool has_producer(const Pattern *pattern, const uint32_t *producers) {
    while (pattern->inner)
        pattern = pattern->inner;
    if (pattern->kind == PATTERN_EITHER)
        return has_producer(pattern->children[0], producers) ||
               has_producer(pattern->children[1], producers);
    for (uint32_t i = 0; pattern->kind == PATTERN_CALL && i < pattern->call->count; i++)
        if (producers[pattern->call->variants[i].op->ref.family->overloads.items[0]->id])
            return true;
    return false;
}

bool *find_loop_candidates(Pool *pool, const Program *program) {
    uint32_t count = program->rules.count;
    OpTable ops = ops_layer(pool, &program->ops, NULL, NULL);
    Families *made = POOL_ARRAY(pool, Families, count);
    bool *may_loop = POOL_ARRAY(pool, bool, count);
    for (uint32_t i = 0; i < count; i++)
        made[i] = made_by(pool, &ops, program->rules.items[i]);
    uint32_t *producers = POOL_ARRAY(pool, uint32_t, ops.op_count);
    for (uint32_t i = 0; i < count; i++) {
        may_loop[i] = true;
        for (uint32_t j = 0; j < made[i].count; j++)
            producers[made[i].items[j]->overloads.items[0]->id]++;
    }
    for (bool struck = true; struck;) {
        struck = false;
        for (uint32_t i = 0; i < count; i++) {
            const Rule *rule = program->rules.items[i];
            if (!may_loop[i] || has_producer(rule->roots[rule->anchor].pattern, producers))
                continue;
            may_loop[i] = false;
            struck = true;
            for (uint32_t j = 0; j < made[i].count; j++)
                producers[made[i].items[j]->overloads.items[0]->id]--;
        }
    }
    return may_loop;
}
