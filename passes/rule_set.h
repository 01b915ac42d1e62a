// Rules with their automata. Once compiled, a set is read-only but for its owners and its shelf.
#ifndef RW_PASSES_RULE_SET_H
#define RW_PASSES_RULE_SET_H

#include <stdatomic.h>

#include "matcher/automaton.h"
#include "ops/cache.h"

typedef enum RuleSetState { RULES_OPEN, RULES_FAILED, RULES_COMPILED } RuleSetState;

// What an rw_rules is: a program, and for each stage the automaton of the rules that run there.
// Files and params are added while it is open; it is then compiled once. The host and each pipeline
// that has it count as owners, and the last to release it frees the pool.
typedef struct RuleSet {
    Pool pool;
    atomic_uint owners;
    RuleSetState state;
    Program program;
    Automaton automata[STAGE_COUNT];
    OpShelf shelf;
} RuleSet;

RuleSet *rule_set_new(Report *report);
void rule_set_retain(RuleSet *set);
void rule_set_release(RuleSet *set);
void rule_set_compile(RuleSet *set, Declarer *declare, void *user);

#endif
