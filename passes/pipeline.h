// What runs in each stage, in order, and what came of a run.
#ifndef RW_PASSES_PIPELINE_H
#define RW_PASSES_PIPELINE_H

#include "passes/rule_set.h"
#include "rewrite/rewrite.h"

typedef struct Step {
    RuleSet *rules;
} Step;

typedef struct StagePlan {
    VEC(Step) steps;
    Mutation mutation;
    bool unchecked;
    bool skips_nested;
} StagePlan;

typedef struct Pipeline {
    Pool pool;
    StagePlan stages[STAGE_COUNT];
} Pipeline;

typedef struct Count {
    const char *name;
    uint64_t count;
} Count;

typedef struct Result {
    Pool pool;
    VEC(Count *) fired; // in the order of the rules
    Table fired_by_name;
    uint64_t refused[REFUSAL_COUNT];
    Mutation mutation;
    size_t nodes_in, nodes_out;
} Result;

static inline Mutation default_mutation(Stage stage) {
    return stage == STAGE_PRE_GRAD ? MUTATION_BARRIER : MUTATION_OFF;
}

Pipeline *pipeline_new(Report *report);
void pipeline_free(Pipeline *pipeline);
void pipeline_add_rules(Pipeline *pipeline, Stage stage, RuleSet *rules);

// Failures go to the graph's report. `watcher` may be NULL.
Result *pipeline_run(const Pipeline *pipeline, Stage stage, Graph *graph, const Host *host,
                     const Watcher *watcher);
void result_free(Result *result);

#endif
