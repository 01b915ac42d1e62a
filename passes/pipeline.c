#include "passes/pipeline.h"

typedef struct Job {
    const StagePlan *plan;
    Stage stage;
    Graph *graph;
    RewriteOptions options;
    Result *result;
} Job;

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
    pool_free(&pipeline->pool);
}

void pipeline_add_rules(Pipeline *pipeline, Stage stage, RuleSet *rules) {
    VEC_PUSH(&pipeline->pool, pipeline->stages[stage].steps, (Step){.rules = rules});
    rule_set_retain(rules);
}

static size_t count_nodes(const Graph *graph) {
    size_t count = graph->live_count;
    for (uint32_t i = 0; i < graph->children.count; i++)
        count += count_nodes(graph->children.items[i]);
    return count;
}

// Children first, so that a graph sees the effects that its nested graphs end up with.
static void rewrite_nested(const Job *job, const Automaton *automaton, Graph *graph, Tally *tally) {
    for (uint32_t i = 0; !job->plan->skips_nested && i < graph->children.count; i++)
        rewrite_nested(job, automaton, graph->children.items[i], tally);
    rewrite_graph(automaton, graph, &job->options, tally);
}

static void add_fired(Result *result, const char *name, uint64_t times) {
    Count *count = table_named(&result->fired_by_name, name);
    if (!count) {
        count = POOL_NEW(&result->pool, Count);
        count->name = pool_strdup(&result->pool, name);
        VEC_PUSH(&result->pool, result->fired, count);
        table_add_named(&result->pool, &result->fired_by_name, count);
    }
    count->count += times;
}

static void run_rules(const Job *job, const RuleSet *rules) {
    Result *result = job->result;
    const Program *program = &rules->program;
    Tally tally = {.fired = POOL_ARRAY(&result->pool, uint64_t, program->rules.count)};
    rewrite_nested(job, &rules->automata[job->stage], job->graph, &tally);
    for (uint32_t i = 0; i < program->rules.count; i++)
        if (tally.fired[i])
            add_fired(result, program->rules.items[i]->name, tally.fired[i]);
    for (Refusal refusal = 0; refusal < REFUSAL_COUNT; refusal++)
        result->refused[refusal] += tally.refused[refusal];
    if (tally.fell_back)
        result->mutation = MUTATION_BARRIER;
}

static void run_steps(void *argument) {
    const Job *job = argument;
    job->result->nodes_in = count_nodes(job->graph);
    graph_forget_edits(job->graph);
    for (uint32_t i = 0; i < job->plan->steps.count; i++)
        run_rules(job, job->plan->steps.items[i].rules);
    job->result->nodes_out = count_nodes(job->graph);
    if (job->result->mutation != job->plan->mutation)
        report_add(
            job->graph->pool.report, SEVERITY_WARNING, NOWHERE,
            "the graph has in-place ops or unknown calls, so the %s stage ran in barrier mode",
            stage_names[job->stage]);
}

Result *pipeline_run(const Pipeline *pipeline, Stage stage, Graph *graph, const Host *host,
                     const Watcher *watcher) {
    const StagePlan *plan = &pipeline->stages[stage];
    Pool pool = {.report = graph->pool.report};
    Result *result = POOL_NEW(&pool, Result);
    *result = (Result){.pool = pool, .mutation = plan->mutation};
    Job job = {plan,
               stage,
               graph,
               {.mutation = plan->mutation,
                .unchecked = plan->unchecked,
                .host = host,
                .watcher = watcher},
               result};
    if (!report_guard(pool.report, run_steps, &job)) {
        result_free(result);
        report_leave(pool.report);
    }
    return result;
}

void result_free(Result *result) {
    if (result)
        pool_free(&result->pool);
}
