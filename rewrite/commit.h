// Making a rewrite that has been planned and accepted.
#ifndef RW_REWRITE_COMMIT_H
#define RW_REWRITE_COMMIT_H

#include "rewrite/plan/plan.h"

// Edits the graph, updates the memory model, and fills in `erased` and `loosened`.
void plan_commit(Plan *plan);

#endif
