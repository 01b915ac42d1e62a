// How a search for near matches goes on at a wrong op.
//
// There is a choice, as in an edit distance of trees: take it for the right one, step over an op of
// the graph, step over an op of the pattern, give that part of the pattern up, or go back to the
// node that a rule replaced. An op of the graph is one node, or all the nodes of a written-out op.
#ifndef RW_CHECK_EXPLAIN_EDITS_H
#define RW_CHECK_EXPLAIN_EDITS_H

#include "check/explain/difference.h"
#include "matcher/goal.h"

// Makes the next edit at a call that does not match, and fills in the difference. False to
// backtrack. The search's handler is a NearSearch.
bool forgive_op(Search *search, const Goal *goal, Difference *difference);

// Has the search go on, in place of `parent`, with this pattern and value.
void push_match(Search *search, const Goal *parent, const Pattern *pattern, Value value,
                const Site *site);
bool is_at_root(const Search *search, const Goal *goal);

#endif
