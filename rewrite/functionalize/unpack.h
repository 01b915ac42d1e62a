// Lets patterns see the tensors that a call writes in place, where the graph has no nodes for them.
// A run unpacks such calls before it matches, then folds and repacks them.
#ifndef RW_REWRITE_FUNCTIONALIZE_UNPACK_H
#define RW_REWRITE_FUNCTIONALIZE_UNPACK_H

#include "eval/analysis.h"
#include "matcher/automaton.h"

typedef VEC(struct UnpackedCall *) UnpackedCalls;

// Gives each written tensor a node, in the calls of ops that the automaton's patterns name. False
// if there is no such call.
bool unpack_calls(Analysis *analysis, const Automaton *automaton, UnpackedCalls *unpacked);
// Once the rules are done, lets each new call that writes those views write their bases in place.
void fold_unpacked_calls(Analysis *analysis, const UnpackedCalls *all);
// Puts back each call that the rules left as it was. It must follow, even after a failure, and
// cannot fail.
void repack_calls(Analysis *analysis, const UnpackedCalls *all);

#endif
