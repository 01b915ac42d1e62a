// The state of explaining one run over one graph, which the files of this folder share.
#ifndef RW_CHECK_EXPLAIN_EXPLAINER_H
#define RW_CHECK_EXPLAIN_EXPLAINER_H

#include "check/explain/explanation.h"
#include "check/explain/near.h"

// What the run and the search for misses have done with one node.
typedef struct NodeHistory {
    const Rule *maker;    // the rule that made it, or NULL
    const Rule *rewriter; // the rule that erased or replaced it, or NULL
    NodeId rewritten_at;  // the anchor of that rewrite
    const Rule *missed;   // the latest rule that has shown a miss with it
    uint32_t stamp;       // for counting each node once
} NodeHistory;

// A match that would have fired on the graph as it came. It is preempted if another rule then
// rewrites one of its nodes.
typedef struct InitialMatch {
    RuleReport *rule_report;
    NodeId anchor;
    uint32_t matched; // ops
    IdVec nodes;
} InitialMatch;

// Explains one run of one rule set over one graph. It borrows the run's Plan, and with it the
// search and the safety checks, so it judges a match just as the run does. Its own arrays are in
// the analysis's pool and end with the run; whatever must last is copied into `explanation`.
typedef struct Explainer {
    Explanation *explanation;
    Plan *plan;
    NearSearch near;
    VEC(NodeHistory) history; // by node
    VEC(InitialMatch) initial_matches;
    uint32_t stamp;  // of the latest count_matched
    uint32_t number; // of the run, from 1; it orders the locations of different graphs
} Explainer;

// What stands between the search's current match and a rewrite.
typedef struct Obstacles {
    const Difference *differences;
    Verdict verdict; // for a match with differences, only a guard that is false
    uint32_t false_guards;
    Evaluator evaluator;
    Value *frame;
    bool changes;       // the rewrite would change the graph
    bool needs_precise; // it would fire in the mutation mode `precise`
} Obstacles;

static inline NodeHistory *node_history(Explainer *explainer, NodeId node) {
    VEC_EXTEND(explainer->plan->analysis->pool, explainer->history, node + 1);
    return &explainer->history.items[node];
}

#define SAY(explainer, ...) pool_format((explainer)->explanation->pool, __VA_ARGS__)

static inline Pool *scratch_of(const Explainer *explainer) {
    return explainer->plan->analysis->scratch;
}

// check/explain/misses.c
// Before anything fires: notes where the rule would fire on the graph as it came.
void find_initial_matches(Explainer *explainer, RuleReport *rule_report);
// After the run: turns the initial matches whose nodes another rule rewrote into misses.
void record_preempted_matches(Explainer *explainer);
// After the run: adds the rule's nearest misses on the final graph.
void find_misses(Explainer *explainer, RuleReport *rule_report);
// The number of ops in the search's current match.
uint32_t count_matched(Explainer *explainer);

// check/explain/absent_ops.c
// Notes the ops that the graph has now.
void note_graph_ops(Explainer *explainer);

// check/explain/location.c
// All zeros for the node 0.
Location locate(Explainer *explainer, NodeId node);

// check/explain/reasons.c
// Words the obstacles of the search's current match.
void add_reasons(Explainer *explainer, Finding *finding, const Obstacles *obstacles);
Reason reason_of_budget(Explainer *explainer, const Rule *rule, NodeId anchor);
// `taken` is the node of the match that another rule rewrote.
Reason reason_of_preemption(Explainer *explainer, const Rule *rule, NodeId anchor, NodeId taken);

// check/explain/dot.c
// Draws the nodes with their neighbours. `obstacles` is NULL for a match that fires.
const char *draw_match(Explainer *explainer, const IdVec *nodes, const Obstacles *obstacles);

#endif
