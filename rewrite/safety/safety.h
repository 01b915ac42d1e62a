// Deciding whether a match may be rewritten. docs/safety.md is the contract, and invariants.h says
// how it is kept.
#ifndef RW_REWRITE_SAFETY_SAFETY_H
#define RW_REWRITE_SAFETY_SAFETY_H

#include "rewrite/plan/plan.h"

// Judges the search's current match. A rewrite that would change nothing has no pairs. It
// allocates in the analysis's scratch pool, and must be followed by plan_clear.
Verdict plan_consider(Plan *plan);
// After a commit, tells the new nodes which of them lead to an overwritten saved tensor.
void plan_pass_on_overwrites(Plan *plan);
// After a commit, forgets what searches along aliases have found near it.
void plan_forget_memos(Plan *plan);

#endif
