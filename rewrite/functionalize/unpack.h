// Lets patterns see the tensors that a call writes in place, where the graph has no nodes for them.
// A run unpacks such calls before it matches, then folds and repacks them.
#ifndef RW_REWRITE_FUNCTIONALIZE_UNPACK_H
#define RW_REWRITE_FUNCTIONALIZE_UNPACK_H

#include "eval/analysis.h"
#include "matcher/labels.h"

typedef VEC(struct UnpackedCall *) UnpackedCalls;

// Gives each written tensor a node, in the calls of ops that the automaton's patterns name. False
// if there is no such call.
bool unpack_calls(Analysis *analysis, const Automaton *automaton, UnpackedCalls *unpacked);
// Lets the readers of a written view read it from the call, where a pattern wants that. False if
// none does. The labels are those of the unpacked graph, and must then be found again.
bool take_shortcuts(Labels *labels, const UnpackedCalls *all);
// Undoes that, as far as the rules allow. It comes before folding and repacking, and cannot fail.
void restore_detours(Analysis *analysis, const UnpackedCalls *all);
// Once the rules are done, lets each new call that writes those views write their bases in place.
void fold_unpacked_calls(Analysis *analysis, const UnpackedCalls *all);
// The same for the calls, from node `first` on, whose views a rule has made or matched.
void rebase_new_calls(Analysis *analysis, NodeId first);
// Puts back each call that the rules left as it was. It must follow, even after a failure, and
// cannot fail.
void repack_calls(Analysis *analysis, const UnpackedCalls *all);

#endif
