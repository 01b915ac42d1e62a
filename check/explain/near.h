// Matches that are off by a few differences.
//
// This is the engine's own search, told to go on where it would have failed. A wrong constant or
// variable is passed over, and a wrong op is edited (edits.h). The same goes on within the
// written-out forms of the pattern's own ops.
#ifndef RW_CHECK_EXPLAIN_NEAR_H
#define RW_CHECK_EXPLAIN_NEAR_H

#include "check/explain/difference.h"

typedef struct Explainer Explainer;

// A search for the matches of one rule at one node that have exactly `tolerance` differences. It
// drives the plan's own search, which calls `handler` wherever it would fail. Start with
// `(NearSearch){.explainer = explainer}`.
typedef struct NearSearch {
    MissHandler handler; // first, so that the search's pointer to it leads back here
    Explainer *explainer;
    const Rule *rule;
    Rule lenient; // the rule, with optional roots
    Root roots[MAX_ROOTS];
    uint32_t tolerance;
    uint32_t progress; // the most nodes that were matched at any time
    bool over_budget;
    const Difference *differences; // of the current match, the latest first
} NearSearch;

// With a tolerance of 0, the matches are the engine's. `labelled` says that the automaton of the
// run has the rule.
void near_start(NearSearch *near, const Rule *rule, NodeId anchor, uint32_t tolerance,
                bool labelled, uint64_t budget);
// Finds the next match with exactly as many differences as the tolerance.
bool near_next(NearSearch *near);
// Puts the graph and the search back as they were.
void near_finish(NearSearch *near);

#endif
