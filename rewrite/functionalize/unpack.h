// Lets patterns see a wrapped call that writes a list, or a view of a tensor.
#ifndef RW_REWRITE_FUNCTIONALIZE_UNPACK_H
#define RW_REWRITE_FUNCTIONALIZE_UNPACK_H

#include "eval/analysis.h"
#include "matcher/automaton.h"

typedef VEC(struct UnpackedCall *) UnpackedCalls;

// Gives each written tensor a node, in the calls of ops that the automaton's patterns name. False
// if there is no such call.
bool open_calls(Analysis *analysis, const Automaton *automaton, UnpackedCalls *unpacked);
// Once the rules are done, lets each new call that writes those views write their bases in place.
void fold_unpacked_calls(Analysis *analysis, const UnpackedCalls *all);
// Puts back each call that the rules left as it was. It must follow, even after a failure, and
// cannot fail.
void repack_calls(Analysis *analysis, const UnpackedCalls *all);

#endif
