// Keeps a `once` rule from matching its own output, even after other rules have rewritten that:
// each node lists the `once` rules that it descends from.
#ifndef RW_REWRITE_LINEAGE_H
#define RW_REWRITE_LINEAGE_H

#include "rewrite/plan/plan.h"

typedef struct Ancestor {
    const Rule *rule;
    const struct Ancestor *next;
} Ancestor;

// All zeros is empty.
typedef struct Lineage {
    VEC(const Ancestor *) by_node;
} Lineage;

// Whether the match has a node that descends from its own `once` rule.
bool lineage_forbids(const Lineage *lineage, const Search *search);
// Hands the match's ancestors, and its rule, down to what a committed plan made or left in place.
void lineage_record(Lineage *lineage, const Plan *plan);
// For a committed plan that shared a node: the one that stays descends from all that either did.
void lineage_merge(Lineage *lineage, const Plan *plan);

#endif
