// Searches for one rule at one node, which leave the graph as it was.
#ifndef RW_CHECK_EXPLAIN_PROBE_H
#define RW_CHECK_EXPLAIN_PROBE_H

#include "check/explain/explainer.h"

typedef struct Probe {
    Explainer *explainer;
    const Rule *rule;
    NodeId anchor;
    uint32_t tolerance; // how many differences its matches have
    // Called for each match, with its number from 1, until it returns false.
    bool (*visit)(const struct Probe *probe, uint32_t ordinal);
    void *context;
} Probe;

// Returns the search steps that it took. An expression may fail on a match that no run would
// consider; that ends this probe quietly, and nothing else.
uint64_t run_probe(Probe probe);

// The next three are for a probe's `visit`, and are about its current match.
Obstacles find_obstacles(Explainer *explainer);
bool fires_if_precise(Plan *plan);
// With those that its differences show to stand for ops of the pattern.
IdVec matched_nodes(const Explainer *explainer, Pool *pool);

// How a node's op compares with those that a pattern can end in.
typedef enum RootFit { ROOT_FIT_NONE, ROOT_FIT_IN_PLACE, ROOT_FIT_SAME } RootFit;

RootFit root_fit(const CallInfo *info, const Pattern *pattern);

#endif
