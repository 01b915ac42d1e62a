// What runs in each stage, in order, and what came of a run.
#ifndef RW_PASSES_PIPELINE_H
#define RW_PASSES_PIPELINE_H

#include "passes/builtin/builtin.h"
#include "passes/cache/cache.h"
#include "passes/rule_set.h"
#include "rewrite/rewrite.h"

typedef enum CustomStatus { CUSTOM_FAILED, CUSTOM_DONE, CUSTOM_DONE_UNCACHED } CustomStatus;

// One step of a stage: a rule set, a built-in pass or a host's pass. Exactly one of `rules`,
// `builtin` and `custom` is set.
typedef struct PipelineStep {
    RuleSet *rules;
    const BuiltinPass *builtin;
    CustomStatus (*custom)(const void *closure, Graph *graph);
    const void *closure;
    const char *identity; // what stands for it in a cache's key, or NULL
} PipelineStep;

// The steps of one stage, and the options that they run with.
typedef struct StagePlan {
    VEC(PipelineStep) steps;
    Mutation mutation;
    bool unchecked;
    bool for_inference;
    bool skips_nested;
} StagePlan;

// What to run in each stage. It holds a reference to each of its rule sets and to its cache. A run
// only reads it, so threads may share one.
typedef struct Pipeline {
    Pool pool;
    StagePlan stages[STAGE_COUNT];
    Cache *cache; // or NULL
} Pipeline;

typedef struct FiredCount {
    const char *name;
    uint64_t count;
} FiredCount;

// The counts of one run of one stage, over a graph and its nested graphs. It lives in its own pool
// and copies the rules' names, so it may outlast the pipeline.
typedef struct Result {
    Pool pool;
    VEC(FiredCount *) fired; // in the order of the rules
    Table fired_by_name;
    uint64_t refused[REFUSAL_COUNT];
    Mutation mutation; // the mode that it ran in, which may be stricter than the plan's
    size_t nodes_in, nodes_out;
    bool uncacheable; // a custom pass said so
    CacheUse cache;
} Result;

static inline Mutation default_mutation(Stage stage) {
    return stage == STAGE_PRE_GRAD ? MUTATION_BARRIER : MUTATION_OFF;
}

// Rewrites the graph and all that are nested in it, unless its record says that those were not.
void rewrite_nested(const Automaton *automaton, Graph *graph, const RewriteOptions *options,
                    Tally *tally);

Pipeline *pipeline_new(Report *report);
void pipeline_free(Pipeline *pipeline);
void pipeline_add(Pipeline *pipeline, Stage stage, PipelineStep step);
void pipeline_add_rules(Pipeline *pipeline, Stage stage, RuleSet *rules);
void pipeline_set_cache(Pipeline *pipeline, Cache *cache);

// Runs the steps, whether or not there is a cache. Failures go to the graph's report. `watcher` may
// be NULL.
Result *pipeline_run(const Pipeline *pipeline, Stage stage, Graph *graph, const Host *host,
                     const Watcher *watcher);
// passes/cached_run.c: the same through the cache, if there is one. `host_identity` may be NULL.
Result *pipeline_run_cached(const Pipeline *pipeline, Stage stage, Graph *graph, const Host *host,
                            const char *host_identity);

Result *result_new(Report *report);
void result_free(Result *result);
void result_add_fired(Result *result, const char *name, uint64_t times);
// Warns if the run could not keep to the stage's mutation mode.
void result_warn_of_mode(const Result *result, const Pipeline *pipeline, Stage stage,
                         Report *report);

#endif
