#include "passes/pipeline.h"

#include <assert.h>

#include "passes/replay.h"

typedef struct StageJob {
    const Pipeline *pipeline;
    const StagePlan *plan;
    Stage stage;
    Graph *graph;
    RewriteOptions options;
    Result *result;
    Replay replay;
} StageJob;

Pipeline *pipeline_new(Report *report) {
    Pool pool = {.report = report};
    Pipeline *pipeline = POOL_NEW(&pool, Pipeline);
    pipeline->pool = pool;
    for (Stage stage = 0; stage < STAGE_COUNT; stage++)
        pipeline->stages[stage].mutation = default_mutation(stage);
    return pipeline;
}

void pipeline_free(Pipeline *pipeline) {
    if (!pipeline)
        return;
    for (Stage stage = 0; stage < STAGE_COUNT; stage++)
        for (uint32_t i = 0; i < pipeline->stages[stage].steps.count; i++)
            rule_set_release(pipeline->stages[stage].steps.items[i].rules);
    cache_release(pipeline->cache);
    pool_free(&pipeline->pool);
}

void pipeline_add(Pipeline *pipeline, Stage stage, PipelineStep step) {
    assert((step.rules != NULL) + (step.builtin != NULL) + (step.custom != NULL) == 1);
    VEC_PUSH(&pipeline->pool, pipeline->stages[stage].steps, step);
}

void pipeline_add_rules(Pipeline *pipeline, Stage stage, RuleSet *rules) {
    assert(rules->state == RULES_COMPILED);
    pipeline_add(pipeline, stage,
                 (PipelineStep){.rules = rules, .identity = rules->program.digest});
    rule_set_retain(rules);
}

void pipeline_set_cache(Pipeline *pipeline, Cache *cache) {
    if (cache)
        cache_retain(cache);
    cache_release(pipeline->cache);
    pipeline->cache = cache;
}

static size_t count_nodes(const Graph *graph) {
    size_t count = graph->live_count;
    for (uint32_t i = 0; i < graph->children.count; i++)
        count += count_nodes(graph->children.items[i]);
    return count;
}

// Children first, so that a graph sees the effects that its nested graphs end up with.
void rewrite_nested(const Automaton *automaton, Graph *graph, const RewriteOptions *options,
                    Tally *tally) {
    if (graph->children.count && !is_recorded_as(graph, QUESTION_NESTED, ANSWER_YES)) {
        RewriteOptions within = options_for_bodies(automaton, graph, options);
        for (uint32_t i = 0; i < graph->children.count; i++)
            rewrite_nested(automaton, graph->children.items[i], &within, tally);
    }
    rewrite_graph(automaton, graph, options, tally);
}

void result_add_fired(Result *result, const char *name, uint64_t times) {
    FiredCount *count = table_named(&result->fired_by_name, name);
    if (!count) {
        count = POOL_NEW(&result->pool, FiredCount);
        count->name = pool_strdup(&result->pool, name);
        VEC_PUSH(&result->pool, result->fired, count);
        table_add_named(&result->pool, &result->fired_by_name, count);
    }
    count->count += times;
}

static void run_rules(const StageJob *job, const RuleSet *rules) {
    Result *result = job->result;
    const Program *program = &rules->program;
    Tally tally = {.fired = POOL_ARRAY(&result->pool, uint64_t, program->rules.count)};
    const Automaton *automaton = &rules->automata[job->stage];
    if (job->plan->skips_nested)
        rewrite_graph(automaton, job->graph, &job->options, &tally);
    else
        rewrite_nested(automaton, job->graph, &job->options, &tally);
    for (uint32_t i = 0; i < program->rules.count; i++)
        if (tally.fired[i])
            result_add_fired(result, program->rules.items[i]->name, tally.fired[i]);
    for (Refusal refusal = 0; refusal < REFUSAL_COUNT; refusal++)
        result->refused[refusal] += tally.refused[refusal];
    if (tally.fell_back)
        result->mutation = MUTATION_BARRIER;
}

// The declarations of the last rules before a step, else of the first after it, else of any
// stage's.
static const OpTable *nearest_ops(const StageJob *job, const PipelineStep *step) {
    const RuleSet *rules = NULL;
    for (uint32_t i = 0; i < job->plan->steps.count; i++) {
        const PipelineStep *other = &job->plan->steps.items[i];
        rules = other->rules && (other < step || !rules) ? other->rules : rules;
    }
    for (Stage stage = 0; stage < STAGE_COUNT; stage++)
        for (uint32_t i = 0; !rules && i < job->pipeline->stages[stage].steps.count; i++)
            rules = job->pipeline->stages[stage].steps.items[i].rules;
    return rules ? &rules->program.ops : NULL;
}

static void run_builtin(const StageJob *job, const PipelineStep *step, Graph *graph) {
    bool enters = step->builtin->enters_nested && !job->plan->skips_nested;
    for (uint32_t i = 0; enters && i < graph->children.count; i++)
        run_builtin(job, step, graph->children.items[i]);
    pass_run(step->builtin->run, graph,
             &(PassSetup){nearest_ops(job, step), job->options.host, job->stage});
}

static void run_custom(const StageJob *job, const PipelineStep *step) {
    Report *report = job->graph->pool.report;
    job->graph->in_custom_pass = true;
    CustomStatus status = step->custom(step->closure, job->graph);
    job->graph->in_custom_pass = false;
    job->result->uncacheable |= status == CUSTOM_DONE_UNCACHED;
    if (status == CUSTOM_FAILED || !graph_is_finished(job->graph))
        report_fail(report, NOWHERE, "the custom pass that is step %td of the %s stage %s",
                    step - job->plan->steps.items + 1, stage_names[job->stage],
                    status == CUSTOM_FAILED ? "failed" : "left a graph with no output");
}

void result_warn_of_mode(const Result *result, const Pipeline *pipeline, Stage stage,
                         Report *report) {
    if (result->mutation != pipeline->stages[stage].mutation)
        report_add(
            report, SEVERITY_WARNING, NOWHERE,
            "the graph has in-place ops or unknown calls, so the %s stage ran in barrier mode",
            stage_names[stage]);
}

static void run_steps(void *argument) {
    StageJob *job = argument;
    replay_start(&job->replay, job->graph, &job->options);
    job->result->nodes_in = count_nodes(job->graph);
    graph_forget_edits(job->graph);
    for (uint32_t i = 0; i < job->plan->steps.count; i++) {
        const PipelineStep *step = &job->plan->steps.items[i];
        if (step->rules)
            run_rules(job, step->rules);
        else if (step->builtin)
            run_builtin(job, step, job->graph);
        else
            run_custom(job, step);
    }
    job->result->nodes_out = count_nodes(job->graph);
    result_warn_of_mode(job->result, job->pipeline, job->stage, job->graph->pool.report);
}

Result *pipeline_run(const Pipeline *pipeline, Stage stage, Graph *graph, const Host *host,
                     const Watcher *watcher) {
    const StagePlan *plan = &pipeline->stages[stage];
    Report *report = graph->pool.report;
    Result *result = result_new(report);
    result->mutation = plan->mutation;
    StageJob job = {pipeline,
                    plan,
                    stage,
                    graph,
                    {.mutation = plan->mutation,
                     .unchecked = plan->unchecked,
                     .for_inference = plan->for_inference,
                     .host = host,
                     .watcher = watcher},
                    .result = result};
    if (!report_guard(report, run_steps, &job)) {
        result_free(result);
        report_leave(report);
    }
    return result;
}

Result *result_new(Report *report) {
    Pool pool = {.report = report};
    Result *result = POOL_NEW(&pool, Result);
    result->pool = pool;
    return result;
}

void result_free(Result *result) {
    if (result)
        pool_free(&result->pool);
}
