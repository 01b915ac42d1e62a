// Looking at one graph for an explanation: what the files that do so share.
#ifndef RW_CHECK_EXPLAIN_SURVEY_H
#define RW_CHECK_EXPLAIN_SURVEY_H

#include "check/explain/explanation.h"
#include "check/explain/near.h"

// The rules that made a node, and that rewrote it.
typedef struct History {
    const Rule *maker, *taker;
    NodeId taken_at;    // the anchor of that rewrite
    const Rule *missed; // the latest rule that has shown a miss with it
    uint32_t stamp;     // for counting each node once
} History;

// A match that would have fired on the graph as it came.
typedef struct Chance {
    Account *account;
    NodeId anchor;
    uint32_t matched; // ops
    IdVec nodes;
} Chance;

// It lasts for one run over one graph, and allocates in the analysis's pool.
typedef struct Survey {
    Explanation *explanation;
    Plan *plan;
    Near near;
    VEC(History) history; // by node
    VEC(Chance) chances;
    uint32_t stamp;
    uint32_t number; // of the run
} Survey;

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

static inline History *survey_history(Survey *survey, NodeId node) {
    VEC_EXTEND(survey->plan->analysis->pool, survey->history, node + 1);
    return &survey->history.items[node];
}

#define SAY(survey, ...) pool_format((survey)->explanation->pool, __VA_ARGS__)

static inline Pool *scratch_of(const Survey *survey) {
    return survey->plan->analysis->scratch;
}

static inline bool runs_in(const Rule *rule, Stage stage) {
    return (rule->stages & 1U << stage) != 0;
}

// check/explain/chances.c
void survey_chances(Survey *survey, Account *account); // before anything fires
void survey_lost_chances(Survey *survey);              // after everything has

// check/explain/misses.c
void survey_misses(Survey *survey, Account *account);

// check/explain/absence.c
// Notes the ops that the graph has now.
void survey_ops(Survey *survey);

// check/explain/score.c
enum { REFUSED_POINTS = 1000 }; // for a match whose pattern and guards hold

// These four are for the search's current match.
uint32_t count_matched(Survey *survey); // its ops
Finding score_pattern(Survey *survey);
Obstacles find_obstacles(Survey *survey);
void score_obstacles(Finding *finding, Obstacles *obstacles);
uint64_t mix_pointer(uint64_t hash, const void *pointer);
Host without_externs(const Host *host);

// check/explain/spot.c
Spot spot_of(Survey *survey, NodeId node);

// check/explain/reasons.c
// Words the obstacles of the search's current match.
void add_reasons(Survey *survey, Finding *finding, const Obstacles *obstacles);

// check/explain/refusals.c
Reason reason_of_refusal(Survey *survey, const Verdict *verdict, bool needs_precise);
Reason reason_of_idleness(Survey *survey, bool changes);
Reason reason_of_budget(Survey *survey, const Rule *rule, NodeId anchor);
Reason reason_of_taking(Survey *survey, const Rule *rule, NodeId anchor, NodeId taken);

// check/explain/dot_match.c
// Draws the nodes with their neighbours. `obstacles` is NULL for a match that fires.
const char *draw_match(Survey *survey, const IdVec *nodes, const Obstacles *obstacles);

#endif
