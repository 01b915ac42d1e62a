#include "passes/rule_set.h"

#include <assert.h>

RuleSet *rule_set_new(Report *report) {
    Pool pool = {.report = report};
    RuleSet *set = POOL_NEW(&pool, RuleSet);
    set->pool = pool;
    set->program.pool = &set->pool;
    atomic_init(&set->owners, 1);
    return set;
}

void rule_set_retain(RuleSet *set) {
    atomic_fetch_add(&set->owners, 1);
}

void rule_set_release(RuleSet *set) {
    if (!set || atomic_fetch_sub(&set->owners, 1) > 1)
        return;
    shelf_clear(&set->shelf);
    pool_free(&set->pool);
}

void rule_set_compile(RuleSet *set, Declarer *declare, void *user) {
    assert(set->state == RULES_OPEN);
    set->state = RULES_FAILED;
    program_compile(&set->program, declare, user);
    for (Stage stage = 0; stage < STAGE_COUNT; stage++)
        automaton_build(&set->automata[stage], &set->program, stage);
    set->program.ops.shelf = &set->shelf;
    set->state = RULES_COMPILED;
}
