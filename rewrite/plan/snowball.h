// Rewrites that feed on each other's results, and grow.
//
// `cat([cat(xs), x])` → `cat([*xs, x])` takes in one piece and makes the whole list anew. Along a
// chain of n such calls, that is n²/2 edits. So it is where each rewrite moves all the users that
// the last one moved, or types again all the nodes that the last one typed.
//
// A line of rewrites that keeps growing is therefore put off, and the rest of the chain has its
// turn. The chain falls into pieces of like size. Each later turn joins a few of those, as a merge
// sort does, and the whole takes n log n edits. No other rewrite changes its place in the order.
#ifndef RW_REWRITE_PLAN_SNOWBALL_H
#define RW_REWRITE_PLAN_SNOWBALL_H

#include "rewrite/plan/plan.h"

// Whether a visit is to be put off until nothing else can fire. It is asked before the visit, and
// again of a plan that has passed its checks, which may continue a line through other nodes. The
// next time it goes ahead, unless others have added to the line meanwhile.
bool node_snowballs(Plan *plan, NodeId anchor);
bool plan_snowballs(Plan *plan);
// For a plan that is about to be committed.
void plan_extend_line(Plan *plan);

#endif
