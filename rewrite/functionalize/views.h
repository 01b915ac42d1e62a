// The views that a functional graph takes of one tensor, and the ops that read them.
#ifndef RW_REWRITE_FUNCTIONALIZE_VIEWS_H
#define RW_REWRITE_FUNCTIONALIZE_VIEWS_H

#include "eval/alias.h"

// What the node may be a view of, or the list of views that it picks from; else 0.
NodeId viewed_by(Analysis *analysis, NodeId node);
// The node at the top of that chain.
NodeId base_of(Analysis *analysis, NodeId node);
// Lists the base and then all that may be views of it, in scratch memory. False if they are too
// many.
bool list_views(Analysis *analysis, NodeId base, IdVec *views);
// The type of a node that is certainly a view of the base, with its strides and with the offset
// that it has if the base's is `offset`. NULL if any of that is not known.
const Type *place_in(Analysis *analysis, NodeId node, NodeId base, Value offset);
// Whether the node takes values from its inputs, and cannot tell or show which storage holds them.
// It allocates nothing.
bool reads_only_values(const Analysis *analysis, NodeId node);

#endif
