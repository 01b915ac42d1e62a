// Rewrites at wide calls: those with many operands, or with many results that are read.
//
// A rewrite that makes such a call anew, has it typed again, or compares one operand with the rest,
// costs as much as the call is wide. One of those for each operand is quadratic, whatever their
// order. So a rule has a budget for such work, which grows with the graph. Once that is spent, the
// rule is refused at wide calls, and at values with as many users. The sharing of equal nodes has a
// budget of its own.
#ifndef RW_REWRITE_PLAN_WIDE_H
#define RW_REWRITE_PLAN_WIDE_H

#include "rewrite/plan/plan.h"

enum { WIDE = 64 };

bool has_many_inputs(const Graph *graph, NodeId node);
bool has_many_users(const Graph *graph, NodeId node);
bool has_many_results(const Analysis *analysis, NodeId node);

void plan_set_wide_budget(Plan *plan, uint32_t rule_count);
// For a plan that has been considered, whatever the verdict. Its nodes begin at `first_planned`.
void plan_charge_wide_work(Plan *plan, NodeId first_planned);
// For a check that has searched among the call's operands. It counts only if they are many.
void plan_charge_wide_search(Plan *plan, NodeId node, uint32_t steps);
// For each step of a search among a value's users. False if it is long, and the budget is spent.
bool plan_affords_step(Plan *plan, uint32_t steps_taken);
// Refuses work on the whole of a call, if that is wide and the rule's budget is spent.
Verdict check_wide_call(const Plan *plan, NodeId node);
// The same for each node of the search's match.
Verdict check_wide_match(const Plan *plan);

#endif
