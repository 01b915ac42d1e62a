// Deciding whether a match may be rewritten. docs/safety.md says what each check is for.
#ifndef RW_REWRITE_SAFETY_SAFETY_H
#define RW_REWRITE_SAFETY_SAFETY_H

#include "rewrite/plan/plan.h"

// Judges the search's current match. A rewrite that would change nothing has no pairs. It
// allocates in the analysis's scratch pool, and must be followed by plan_clear.
Verdict plan_consider(Plan *plan);

// rewrite/safety/types.c
Verdict check_types(Plan *plan);
Verdict check_reshaped_inputs(Plan *plan);
// rewrite/safety/gradients.c
bool may_need_grad(Plan *plan, NodeId node);
// Has the types of new and retyped nodes say what the graph's text said about gradients, so that
// later rewrites know it too.
void plan_keep_stated_needs(Plan *plan);
// rewrite/safety/retype.c
Verdict plan_retypes(Plan *plan);
// rewrite/safety/offsets.c
Verdict check_offsets(Plan *plan);
// rewrite/safety/order.c
Verdict check_mutation(Plan *plan);
Verdict check_effects(Plan *plan);
Verdict check_zones(Plan *plan);
// rewrite/safety/aliases.c
Verdict check_aliases(Plan *plan);
// rewrite/safety/lowering.c
Verdict check_lowering(Plan *plan);
// Whether the node's storage may be an output's, once the compiler has dropped the idle copies.
bool may_be_returned_once_lowered(Plan *plan, NodeId node);
// rewrite/safety/autograd.c
Verdict check_autograd(Plan *plan);
// rewrite/safety/join.c
Verdict check_join(Plan *plan);

#endif
