// The state of explaining one run over one graph, which the files of this folder share.
#ifndef RW_CHECK_EXPLAIN_EXPLAINER_H
#define RW_CHECK_EXPLAIN_EXPLAINER_H

#include "check/explain/explanation.h"
#include "check/explain/near.h"
#include "rewrite/safety/safety.h"

typedef VEC(const Rule *) Rules;

// What the run and the search for misses have done with one node.
typedef struct NodeHistory {
    const Rule *rewriter;  // the rule that erased or replaced it, or NULL
    NodeId rewritten_at;   // the anchor of that rewrite
    NodeId replaces;       // if a rule made it: the root whose place it took, or 0
    const Rules *ancestry; // if a rule made it: that one, and those that made what it matched
    NodeId stands_for;     // if the engine made it: the user's node whose readers it has, or 0
    const Rule *lost_by;   // the latest rule that had a miss with it before it was rewritten
    int lost_score;        // of that miss
    uint32_t claim;        // the latest search that has shown a miss with it
    int claim_score;       // of that miss
    uint32_t stamp;        // for counting each node once
    const Pattern *part;   // that matched it, as of that stamp
} NodeHistory;

// What lasts of one graph over all the runs on it.
typedef struct GraphRecord {
    uint32_t node_count;      // as it came
    IdVec inputs;             // by use: what it read in the graph as it came
    VEC(const Rule *) makers; // by node
    Layers layers;            // by node, once one is wanted
} GraphRecord;

// A match or a miss in the graph as it came. It is told if another rule rewrites one of its nodes.
typedef struct Sighting {
    const Finding *finding;
    NodeId anchor;
    Location place;
    IdVec nodes;
} Sighting;

typedef VEC(Sighting) Sightings;

// Explains one run of one rule set over one graph. It borrows the run's Plan, and with it the
// search and the safety checks, so it judges a match just as the run does. Its own arrays are in
// the analysis's pool and end with the run; whatever must last is copied into `explanation`.
struct Explainer {
    Explanation *explanation;
    GraphRecord *record;
    Plan *plan;
    NearSearch near;
    Idioms idioms;
    VEC(NodeHistory) history; // by node
    VEC(Sightings) sightings; // by the rule's index
    IdVec likenesses;         // by node: a number that those which look alike share
    uint32_t likeness_count;
    uint32_t stamp;  // of the latest count_matched
    uint32_t claim;  // of the latest find_misses
    uint32_t number; // of the run, from 1; it orders the locations of different graphs
};

// What stands between the search's current match and a rewrite.
typedef struct Obstacles {
    const Difference *differences;
    Verdict verdict; // for a match with differences, only a guard that is false
    uint32_t false_guards;
    Evaluator evaluator;
    Value *frame;
    bool changes;       // the rewrite would change the graph
    bool needs_precise; // it would fire in the mutation mode `precise`
    NodeId peer;        // the anchor of another match that fails alike, or 0
} Obstacles;

static inline NodeHistory *node_history(Explainer *explainer, NodeId node) {
    VEC_EXTEND(explainer->plan->analysis->pool, explainer->history, node + 1);
    return &explainer->history.items[node];
}

// The score of a match of the whole pattern, which got as far as that check. One check more counts
// for more than any number of ops.
static inline int checks_score(uint32_t refusal) {
    return (int)((refusal + 1) << 24U);
}

// Whether the run tries the rule at all.
static inline bool rule_is_on(const Plan *plan, const Rule *rule) {
    return runs_in(rule, plan->analysis->stage) &&
           (!rule->for_inference || plan->options->for_inference);
}

// The rule that made the node, or NULL.
static inline const Rule *maker_of(const Explainer *explainer, NodeId node) {
    const GraphRecord *record = explainer->record;
    return node < record->makers.count ? record->makers.items[node] : NULL;
}

static inline Pool *scratch_of(const Explainer *explainer) {
    return explainer->plan->analysis->scratch;
}

// check/explain/misses.c
// Adds the rule's nearest misses on the graph as it is now. With `sightings`, the rules have not
// run yet: matches that would fire are found too, and each place is also listed there.
void find_misses(Explainer *explainer, RuleReport *rule_report, Sightings *sightings);
// Marks the nodes as shown in a miss of the latest search. False if most of them already are, in a
// miss that is as near: this one is then the same place, matched in a worse way.
bool claim_nodes(Explainer *explainer, const IdVec *nodes, int score);
Finding *find_miss(const RuleReport *rule_report, uint64_t key); // or NULL
Finding *add_miss(Explainer *explainer, RuleReport *rule_report, const Finding *like);

// check/explain/taken.c
// Before anything fires: notes the rule's matches and misses, since other rules may take them.
void sight_matches(Explainer *explainer, RuleReport *rule_report);
// Notes what the plan, which is about to be committed, makes and rewrites.
void note_rewrite(Explainer *explainer);
// Whether the node comes of a rewrite by the rule, perhaps through later ones.
bool comes_of(Explainer *explainer, NodeId node, const Rule *rule);
// After the run: adds the rule's misses on the final graph, and those that other rules took.
void collect_misses(Explainer *explainer, RuleReport *rule_report);

// check/explain/nearness.c
// The number of ops in the search's current match.
uint32_t count_matched(Explainer *explainer);
// How near the search's current match is, by its pattern alone. Obstacles can only lower the score
// of one with differences.
Finding score_pattern(Explainer *explainer);
void score_obstacles(Finding *finding, Obstacles *obstacles);
bool is_nearer(const Finding *first, const Finding *second);
// Sorts a rule's misses, and keeps those that are near enough to show.
void rank_misses(const Explanation *explanation, RuleReport *rule_report);
// Whether a miss may still be shown, now that one as near as `best` is known.
bool may_be_shown(const Finding *miss, const Finding *best);

// check/explain/likeness.c
// For the graph as it is now.
void find_likenesses(Explainer *explainer);

// check/explain/layers.c
// Of a node of the graph as it came, or NULL.
const Layer *layer_of(Explainer *explainer, NodeId node);

// check/explain/causes.c
// Fills in the cause of a difference at a call of the pattern.
void find_cause(Explainer *explainer, Difference *difference);
// Whether the call is one that changes nothing, and is gone after pre-grad. It may depend on the
// graph.
Truth is_dropped(Explainer *explainer, const Pattern *call);
// The call that writes the argument which the pattern picks, if the value is near that; else 0.
NodeId find_writer(const Analysis *analysis, const Pattern *result, NodeId value);

// check/explain/absent_ops.c
// Notes the ops that the graph has now.
void note_graph_ops(Explainer *explainer);

// check/explain/location.c
// Notes what the graph's nodes read, before any run has changed that.
void record_graph(Pool *pool, GraphRecord *record, const Graph *graph);
// At the start of a run: finds what the engine's own nodes stand for.
void find_stand_ins(Explainer *explainer);
// Whether the engine has made the node for the length of the run, in unpacking a call that writes.
bool is_temporary(const Explainer *explainer, NodeId node);
// The node of the user's graph, or the one that a rule made, that this is or is a part of.
NodeId user_node(Explainer *explainer, NodeId node);
// The location of that node. All zeros for the node 0.
Location locate(Explainer *explainer, NodeId node);
// Two members of that, for a node that user_node gave. The statement is in scratch memory.
const char *statement_of(Explainer *explainer, NodeId node);
uint32_t line_of(Explainer *explainer, NodeId node);

// check/explain/reasons.c
// Words the obstacles of the search's current match.
void add_reasons(Explainer *explainer, Finding *finding, const Obstacles *obstacles);
Reason reason_of_budget(Explainer *explainer, const Rule *rule, NodeId anchor);
// `taken` is the node that another rule rewrote. `matched` says that the rule would have fired.
Reason reason_of_taking(Explainer *explainer, const Rule *rule, NodeId anchor, NodeId taken,
                        bool matched);

// check/explain/sketch.c
// The nodes with their neighbours. `obstacles` is NULL for a match that fires.
const Sketch *sketch_match(Explainer *explainer, const IdVec *nodes, const Obstacles *obstacles);
// The plan that is about to be committed.
const Sketch *sketch_rewrite(Explainer *explainer);

#endif
