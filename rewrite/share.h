// Sharing equal nodes that rules have made, so that 32 layers read one table.
#ifndef RW_REWRITE_SHARE_H
#define RW_REWRITE_SHARE_H

#include "rewrite/plan/plan.h"

// One sweep over the nodes that a run has made. Its memory is in `pool`.
typedef struct Sharing {
    Plan *plan;
    Pool *pool;
    NodeId first_made; // the made nodes are the live ones from this id on
    NodeId next;       // the node that the sweep has come to, or 0 at the end
    NodeId barrier;    // the latest change of mode or unknown call before it, or 0
    Table twins;       // by call and inputs
} Sharing;

// False if no two of the made nodes are equal.
bool sharing_start(Sharing *sharing, Plan *plan, Pool *pool, NodeId first_made);
// Plans to replace the next node that an earlier one can stand for, as the plan's one pair. The
// caller commits and clears the plan. False when there is none left.
bool sharing_plan_next(Sharing *sharing);

#endif
