// Calls with TAG_ITEMWISE, such as `_foreach_add(xs, ys)`, taken apart into a call for each item.
#ifndef RW_REWRITE_SAFETY_ITEMWISE_H
#define RW_REWRITE_SAFETY_ITEMWISE_H

#include "eval/analysis.h"

// The place of one of the node's inputs in its list. It is -1 if the input is in none, or if not
// all the call's lists are written out and of one length.
int64_t itemwise_place(const Analysis *analysis, NodeId node, uint32_t input);
// A detached node like this one, whose lists have only the item at that place. `stand_ins` has, by
// node, a NodeId to read instead.
NodeId itemwise_narrow(Analysis *analysis, NodeId node, uint32_t place, const Table *stand_ins);

#endif
