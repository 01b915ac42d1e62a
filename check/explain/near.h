// Matches that are off by a few differences.
//
// This is the engine's own search, told to go on where it would have failed. A wrong constant or
// variable is passed over. At a wrong op there is a choice, as in an edit distance of trees: take
// it for the right one, step over a node of the graph, step over an op of the pattern, or give that
// part of the pattern up.
#ifndef RW_CHECK_EXPLAIN_NEAR_H
#define RW_CHECK_EXPLAIN_NEAR_H

#include "rewrite/safety/safety.h"

typedef enum DifferenceKind {
    DIFFERENCE_VALUE,   // a constant, a kind, a result, or what a repeated variable holds
    DIFFERENCE_GUARD,   // of one item of a list
    DIFFERENCE_OP,      // another op, on the same inputs
    DIFFERENCE_EXTRA,   // the graph has a node that the pattern lacks
    DIFFERENCE_MISSING, // the pattern has an op that the graph lacks
    DIFFERENCE_PART,    // nothing here is like this part of the pattern
    DIFFERENCE_ROOT,    // a root was not found
} DifferenceKind;

// One way in which the graph differs from the pattern. Those of a match form a list, the latest
// first, whose tails are shared so that backtracking costs nothing.
typedef struct Difference {
    DifferenceKind kind;
    const Pattern *pattern; // NULL for a guard
    Value found, wanted;
    Site site; // all zeros at a root
    const Expr *guard;
    Value *frame;   // the guard's
    uint32_t count; // of this one and the earlier ones
    bool unbinds;   // one of them left variables without a value
    const struct Difference *earlier;
} Difference;

// Whether the graph has another shape than the pattern there, and not just another value.
static inline bool difference_is_structural(const Difference *difference) {
    return difference->kind != DIFFERENCE_VALUE && difference->kind != DIFFERENCE_GUARD;
}

// The node to show for a difference, or 0.
static inline NodeId difference_node(const Difference *difference) {
    bool is_argument = difference->kind == DIFFERENCE_VALUE && difference->site.node;
    return difference->found.kind == VALUE_NODE && !is_argument ? difference->found.node
                                                                : difference->site.node;
}

// For another op in place of the pattern's: whether it is an overload or the in-place form of it.
typedef enum OpRelation { RELATION_NONE, RELATION_OVERLOAD, RELATION_IN_PLACE } OpRelation;
OpRelation difference_relation(const Analysis *analysis, const Difference *difference);
static inline bool is_in_place_form(const Family *form, const Family *of) {
    return starts_with(form->name, of->name) && same_text(form->name + strlen(of->name), "_");
}

// The op of a value that is a call, or NULL.
const Op *op_at(const Analysis *analysis, Value value);

// A search for the matches of one rule at one node that have exactly `tolerance` differences. It
// drives the plan's own search, which calls `handler` wherever it would fail. Start with
// `(NearSearch){.plan = plan}`.
typedef struct NearSearch {
    MissHandler handler; // first, so that the search's pointer to it leads back here
    Plan *plan;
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
