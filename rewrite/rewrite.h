// Running a stage's automaton over one graph until nothing fires.
#ifndef RW_REWRITE_REWRITE_H
#define RW_REWRITE_REWRITE_H

#include "matcher/automaton.h"
#include "rewrite/plan/options.h"

// A run adds to these.
typedef struct Tally {
    uint64_t *fired; // by the rule's index
    uint64_t refused[REFUSAL_COUNT];
    bool fell_back; // the graph has in-place ops, so it ran in barrier mode though that was off
} Tally;

// The options, with what the graph does around the graphs that are nested in it.
RewriteOptions options_for_bodies(const Automaton *automaton, Graph *graph,
                                  const RewriteOptions *options);
// Does not enter nested graphs.
void rewrite_graph(const Automaton *automaton, Graph *graph, const RewriteOptions *options,
                   Tally *tally);

#endif
