// Which values of a pre-grad graph have an overwrite in their history: on the way to them, autograd
// has saved a tensor that is then written, so a backward pass through them raises.
#ifndef RW_REWRITE_SAFETY_HISTORY_H
#define RW_REWRITE_SAFETY_HISTORY_H

#include "rewrite/safety/safety.h"

// For a live node. The first call makes a pass over the graph.
bool history_has_overwrite(Plan *plan, NodeId node);
// Passes what is known on to the nodes that a rewrite has just put in. It finds no new overwrite.
void history_follow_commit(Plan *plan);

#endif
