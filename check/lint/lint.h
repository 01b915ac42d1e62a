// Faults that show in the rules themselves, with no PyTorch and no graph of the user's.
#ifndef RW_CHECK_LINT_LINT_H
#define RW_CHECK_LINT_LINT_H

#include "passes/rule_set.h"

// Adds errors and warnings to the report. The set has been through rule_set_compile, which may
// have failed: the rules that it did compile are checked.
void lint_rules(Report *report, const RuleSet *set);

// The rest is for the files that lint_rules calls. Warnings go to the pool's report.

// check/lint/unused.c
void lint_unused_in_rule(Pool *pool, const Rule *rule);
// For a named pattern, or the body of a def.
void lint_unused_in_global(Pool *pool, const Program *program, const Syntax *declaration);

// check/lint/lint.c
// Whether a constant is written out, so that no param can change it.
bool is_literal(const Syntax *syntax);

enum { KIND_NONE = 1 << 20, ALL_KINDS = (1 << 21) - 1 };

// What holds of a rule's variables in every match, whichever alternatives it takes. lint_pattern
// works it out from the pattern, and the lints of kinds and guards start from it.
typedef struct KnownBindings {
    uint32_t *kinds; // by slot: those that it may have
    Value *values;   // by slot: a constant, or UNSET
    ExprVec guards;  // with those of named patterns
} KnownBindings;

// check/lint/pattern.c
// The kinds that an op takes for one of its parameters.
uint32_t kinds_taken(const Op *op, uint32_t place);
// False if it has warned that the pattern can never match.
bool lint_pattern(Pool *pool, const Rule *rule, KnownBindings *bindings);
// check/lint/kinds.c
void lint_kinds(Pool *pool, const Rule *rule, const KnownBindings *bindings);
void lint_kinds_in_def(Pool *pool, const Global *def);
// check/lint/guards.c
void lint_guards(Pool *pool, const Rule *rule, const KnownBindings *bindings);
// check/lint/stages.c
void lint_stages(Pool *pool, const Rule *rule);
// check/lint/shadows.c
void lint_shadows(Pool *pool, const Program *program);
// check/lint/rule_graph.c
// By rule: false if it cannot be part of a loop.
bool *find_loop_candidates(Pool *pool, const Program *program);
// check/lint/loops.c
void lint_loops(Pool *pool, const Automaton automata[STAGE_COUNT]);

#endif
