// What is remembered of the events along a long chain of aliases; see memos.h.
#ifndef RW_REWRITE_SAFETY_SUMMARIES_H
#define RW_REWRITE_SAFETY_SUMMARIES_H

#include "rewrite/safety/events.h"

// The timeline below a node, as a memo has it.
typedef struct Summary {
    Timeline timeline;
    bool is_whole;  // not unless the aliases form a tree, since one might be counted twice
    bool has_saves; // they are left out until the graph has a write
} Summary;

// Of the graph as it is, for a walk of that kind and typing.
const Summary *summary_below(Plan *plan, const AliasWalk *walk, NodeId top);

// Whether the pair's new value comes down a chain of aliases that nothing else leads off, so that
// none of them is held. It is for a long chain, and may say no where it could say yes.
bool is_sole_way(Plan *plan, const Pair *pair, AliasKind kind);

#endif
