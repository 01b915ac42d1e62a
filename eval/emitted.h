// What a run remembers of the calls that rules have made, so that making one again on other
// tensors binds no arguments and interns nothing.
#ifndef RW_EVAL_EMITTED_H
#define RW_EVAL_EMITTED_H

#include "eval/analysis.h"

// A detached node for the call, or 0 if none like it is remembered.
NodeId emitted_repeat(Analysis *analysis, const OpRef *ref, const Call *call);
// Says that the call made this one node, and would whatever its tensors were.
void emitted_remember(Analysis *analysis, const OpRef *ref, const Call *call, NodeId made);

#endif
