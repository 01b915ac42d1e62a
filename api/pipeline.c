// Pipelines, their caches, and the results of running them.
#include "api/api.h"

#define NO_STAGE "the stage is no rw_stage"

_Static_assert((int)RW_POST_GRAD == (int)STAGE_POST_GRAD, "the stages are the same");
_Static_assert(RW_MUTATION_OFF - RW_MUTATION_BARRIER == MUTATION_OFF,
               "the modes are in the same order");
_Static_assert((int)RW_PASS_DONE_UNCACHED == (int)CUSTOM_DONE_UNCACHED,
               "the statuses are the same");

rw_pipeline *rw_pipeline_new(rw_context *context) {
    if (!GIVEN(context))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    Pipeline *pipeline = pipeline_new(entry.report);
    entry_close(&entry);
    return (rw_pipeline *)pipeline;
}

void rw_pipeline_free(rw_pipeline *pipeline) {
    pipeline_free((Pipeline *)pipeline);
}

bool rw_pipeline_add_rules(rw_context *context, rw_pipeline *pipeline, rw_stage stage,
                           rw_rules *rules) {
    if (!GIVEN(context, pipeline, rules))
        return false;
    Entry entry;
    entry_open(&entry, context, &((Pipeline *)pipeline)->pool, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    entry_require(&entry, is_stage(stage), __func__, NO_STAGE);
    entry_require(&entry, ((RuleSet *)rules)->state == RULES_COMPILED, __func__,
                  "the rules are not compiled");
    pipeline_add_rules((Pipeline *)pipeline, (Stage)stage, (RuleSet *)rules);
    return entry_close(&entry);
}

bool rw_pipeline_add_builtin(rw_context *context, rw_pipeline *pipeline, rw_stage stage,
                             const char *name) {
    if (!GIVEN(context, pipeline, name))
        return false;
    Entry entry;
    entry_open(&entry, context, &((Pipeline *)pipeline)->pool, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    entry_require(&entry, is_stage(stage), __func__, NO_STAGE);
    const BuiltinPass *builtin = builtin_pass_named(entry.pool, name);
    pipeline_add((Pipeline *)pipeline, (Stage)stage,
                 (PipelineStep){.builtin = builtin, .identity = builtin->name});
    return entry_close(&entry);
}

typedef struct Closure {
    rw_pass_fn *pass;
    void *user;
} Closure;

static CustomStatus call_pass(const void *argument, Graph *graph) {
    const Closure *closure = argument;
    rw_pass_status status =
        closure->pass(closure->user, context_of(graph->pool.report), (rw_graph *)graph);
    return (unsigned)status <= RW_PASS_DONE_UNCACHED ? (CustomStatus)status : CUSTOM_FAILED;
}

bool rw_pipeline_add_custom(rw_context *context, rw_pipeline *pipeline, rw_stage stage,
                            rw_pass_fn *pass, void *user, const char *identity) {
    if (!GIVEN(context, pipeline))
        return false;
    Entry entry;
    entry_open(&entry, context, &((Pipeline *)pipeline)->pool, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    entry_require(&entry, is_stage(stage), __func__, NO_STAGE);
    entry_require(&entry, pass != NULL, __func__, "the pass is NULL");
    pipeline_add((Pipeline *)pipeline, (Stage)stage,
                 (PipelineStep){
                     .custom = call_pass,
                     .closure = pool_copy(entry.pool, &(Closure){pass, user}, sizeof(Closure)),
                     .identity = identity && *identity ? pool_strdup(entry.pool, identity) : NULL});
    return entry_close(&entry);
}

void rw_pipeline_set_cache(rw_pipeline *pipeline, rw_cache *cache) {
    if (pipeline)
        pipeline_set_cache((Pipeline *)pipeline, (Cache *)cache);
}

bool rw_pipeline_configure(rw_context *context, rw_pipeline *pipeline, rw_stage stage,
                           rw_mutation mutation, unsigned options) {
    if (!GIVEN(context, pipeline))
        return false;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    entry_require(&entry, is_stage(stage), __func__, NO_STAGE);
    entry_require(&entry, (unsigned)mutation <= RW_MUTATION_OFF, __func__,
                  "the mode is no rw_mutation");
    entry_require(&entry, !(options & ~(unsigned)(RW_UNCHECKED | RW_SKIP_NESTED | RW_INFERENCE)),
                  __func__, "an option is no rw_option");
    StagePlan *plan = &((Pipeline *)pipeline)->stages[stage];
    plan->mutation =
        mutation ? (Mutation)(mutation - RW_MUTATION_BARRIER) : default_mutation((Stage)stage);
    plan->unchecked = (options & RW_UNCHECKED) != 0;
    plan->for_inference = (options & RW_INFERENCE) != 0;
    plan->skips_nested = (options & RW_SKIP_NESTED) != 0;
    return entry_close(&entry);
}

void prepare_run(Entry *entry, const char *function, rw_stage stage, Bridge *bridge,
                 const rw_host *host, void *user) {
    entry_require(entry, is_stage(stage), function, NO_STAGE);
    entry_require(entry, graph_is_finished(entry->graph), function, "a graph has no output");
    require_editable(entry, function);
    entry_require(entry, !entry->graph_report, function, "a custom pass has the graph");
    entry_take_family(entry);
    bridge_init(bridge, entry->report, host, user);
}

static Result *run_stage(const Pipeline *pipeline, Stage stage, Graph *graph,
                         const Bridge *bridge) {
    // No key covers which rewrites the host will turn down.
    if (bridge->callbacks.may_rewrite)
        return pipeline_run(pipeline, stage, graph, &bridge->host, &bridge->watcher);
    return pipeline_run_cached(pipeline, stage, graph, &bridge->host, bridge->callbacks.identity);
}

rw_result *rw_pipeline_run(rw_context *context, const rw_pipeline *pipeline, rw_stage stage,
                           rw_graph *graph, const rw_host *host, void *user) {
    if (!GIVEN(context, pipeline, graph))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    Bridge bridge;
    prepare_run(&entry, __func__, stage, &bridge, host, user);
    Result *result = run_stage((const Pipeline *)pipeline, (Stage)stage, entry.graph, &bridge);
    entry_close(&entry);
    return (rw_result *)result;
}

// ---- Caches ----

_Static_assert((int)RW_CACHE_BYPASS == (int)CACHE_BYPASS, "the uses are the same");

rw_cache *rw_cache_new(rw_context *context, const char *folder, uint64_t max_bytes) {
    if (!GIVEN(context, folder))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    entry_require(&entry, *folder, __func__, "the folder has no name");
    Cache *cache = cache_new(entry.report, folder, max_bytes);
    entry_close(&entry);
    return (rw_cache *)cache;
}

void rw_cache_free(rw_cache *cache) {
    cache_release((Cache *)cache);
}

uint64_t rw_cache_count(const rw_cache *cache, rw_cache_use use) {
    if (!cache)
        return 0;
    return (unsigned)use < CACHE_USE_COUNT ? atomic_load(&((Cache *)cache)->counts[use]) : 0;
}

// ---- Results ----

static const Result *result_of(const rw_result *result) {
    static const Result none = {0};
    return result ? (const Result *)result : &none;
}

static const char *counted(const char *name, uint64_t times, uint64_t *count) {
    if (count)
        *count = times;
    return name;
}

void rw_result_free(rw_result *result) {
    result_free((Result *)result);
}

const char *rw_result_fired(const rw_result *result, size_t index, uint64_t *count) {
    if (index >= result_of(result)->fired.count)
        return NULL;
    const FiredCount *fired = result_of(result)->fired.items[index];
    return counted(fired->name, fired->count, count);
}

const char *rw_result_refused(const rw_result *result, size_t index, uint64_t *count) {
    const uint64_t *refused = result_of(result)->refused;
    for (Refusal refusal = REFUSAL_GUARD; refusal < REFUSAL_COUNT; refusal++)
        if (refused[refusal] && index-- == 0)
            return counted(refusal_names[refusal], refused[refusal], count);
    return NULL;
}

rw_mutation rw_result_mutation(const rw_result *result) {
    return result ? (rw_mutation)(RW_MUTATION_BARRIER + result_of(result)->mutation)
                  : RW_MUTATION_DEFAULT;
}

size_t rw_result_nodes_in(const rw_result *result) {
    return result_of(result)->nodes_in;
}

size_t rw_result_nodes_out(const rw_result *result) {
    return result_of(result)->nodes_out;
}

rw_cache_use rw_result_cache(const rw_result *result) {
    return (rw_cache_use)result_of(result)->cache;
}
