#include "check/explain/explain.h"

#include <stdlib.h>

#include "check/explain/explainer.h"

enum {
    FEW_MISSES = 3,
    MANY_MISSES = 10, // when one rule is asked for
    SCORE_RANGE = 12, // a miss that is further behind the best one is not near
};

// One call of `explain`: what lasts across all the graphs and rule sets of the stage.
typedef struct ExplainJob {
    const ExplainRequest *request;
    Text *out;
    Pool pool;
    Explanation explanation;
    Table rule_reports; // by the rule's address
    Explainer explainer;
} ExplainJob;

static RuleReport *report_on(const ExplainJob *job, const Rule *rule) {
    return table_get(&job->rule_reports, (uintptr_t)rule);
}

static void for_each_report(ExplainJob *job, void (*step)(Explainer *, RuleReport *)) {
    const Plan *plan = job->explainer.plan;
    const Program *program = plan->search->labels->automaton->program;
    const Host *host = plan->analysis->host;
    for (uint32_t i = 0; i < program->rules.count; i++) {
        RuleReport *rule_report = report_on(job, program->rules.items[i]);
        if (rule_report)
            step(&job->explainer, rule_report);
        if (rule_report && host->poll)
            host->poll(host->user);
    }
}

static void on_start(void *context, Plan *plan) {
    ExplainJob *job = context;
    job->explainer = (Explainer){.explanation = &job->explanation,
                                 .plan = plan,
                                 .near = {.plan = plan},
                                 .number = job->explainer.number + 1};
    note_graph_ops(&job->explainer);
    for_each_report(job, find_initial_matches);
}

static void on_firing(void *context, Plan *plan) {
    ExplainJob *job = context;
    Explainer *explainer = &job->explainer;
    RuleReport *rule_report = report_on(job, plan->rule);
    if (rule_report) {
        Finding *fired = &rule_report->fired;
        uint32_t matched = count_matched(explainer);
        fired->matched = matched > fired->matched ? matched : fired->matched;
        if (job->explanation.draws && !fired->picture)
            fired->picture = draw_match(explainer, &plan->matched, NULL);
        VEC_PUSH(&job->pool, fired->places, locate(explainer, plan->search->anchor));
    }
    for (uint32_t i = 0; i < plan->made.count; i++)
        node_history(explainer, plan->made.items[i])->maker = plan->rule;
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        if (!plan_erases(plan, node) && !graph_has(plan->graph, node, MARK_REPLACED))
            continue;
        node_history(explainer, node)->rewriter = plan->rule;
        node_history(explainer, node)->rewritten_at = plan->search->anchor;
    }
}

static void on_settling(void *context, Plan *plan) {
    (void)plan;
    ExplainJob *job = context;
    note_graph_ops(&job->explainer);
    record_preempted_matches(&job->explainer);
    for_each_report(job, find_misses);
}

static void open_reports(ExplainJob *job) {
    const ExplainRequest *request = job->request;
    const StagePlan *plan = &request->pipeline->stages[request->stage];
    Suggestion suggestion = {.wrong = request->rule};
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const RuleSet *set = plan->steps.items[i].rules;
        for (uint32_t j = 0; set && j < set->program.rules.count; j++) {
            const Rule *rule = set->program.rules.items[j];
            if (request->rule && !same_text(request->rule, rule->name)) {
                suggestion_offer(&suggestion, rule->name);
            } else if (!report_on(job, rule)) {
                RuleReport *rule_report =
                    pool_copy(&job->pool, &(RuleReport){.rule = rule}, sizeof(RuleReport));
                table_add(&job->pool, &job->rule_reports, (uintptr_t)rule, rule_report);
                VEC_PUSH(&job->pool, job->explanation.rule_reports, rule_report);
            }
        }
    }
    if (request->rule && !job->explanation.rule_reports.count)
        report_fail(job->pool.report, NOWHERE, "there is no rule '%s'%s", request->rule,
                    suggestion_text(&job->pool, &suggestion));
}

static int by_order(const void *a, const void *b) {
    uint64_t first = ((const Location *)a)->order;
    uint64_t second = ((const Location *)b)->order;
    return (first > second) - (first < second);
}

static int by_nearness(const void *a, const void *b) {
    const Finding *first = *(Finding *const *)a;
    const Finding *second = *(Finding *const *)b;
    if (first->score != second->score)
        return first->score > second->score ? -1 : 1;
    if (first->places.count != second->places.count)
        return first->places.count > second->places.count ? -1 : 1;
    return by_order(first->places.items, second->places.items);
}

// Whether a miss is worth showing. One that differs from the pattern must be about as good as the
// rule's best match or miss on this graph.
static bool is_near(const RuleReport *rule_report, const Finding *miss) {
    const Finding *best = rule_report->misses.items[0];
    uint32_t most =
        best->matched > rule_report->fired.matched ? best->matched : rule_report->fired.matched;
    if (miss->exact)
        return true;
    if (miss->weak)
        return miss == best && !rule_report->fired.places.count;
    return 2 * miss->matched > most && (best->exact || miss->score + SCORE_RANGE > best->score);
}

static void close_report(const Explanation *explanation, RuleReport *rule_report) {
    if (rule_report->fired.places.count)
        qsort(rule_report->fired.places.items, rule_report->fired.places.count, sizeof(Location),
              by_order);
    if (rule_report->misses.count)
        qsort((void *)rule_report->misses.items, rule_report->misses.count, sizeof(Finding *),
              by_nearness);
    uint32_t count = 0;
    for (uint32_t i = 0; i < rule_report->misses.count; i++)
        if (rule_report->misses.items[i]->reasons.count &&
            is_near(rule_report, rule_report->misses.items[i]))
            rule_report->misses.items[count++] = rule_report->misses.items[i];
    rule_report->has_more = count > explanation->limit;
    rule_report->misses.count = rule_report->has_more ? explanation->limit : count;
}

static void run_and_write(void *argument) {
    ExplainJob *job = argument;
    const ExplainRequest *request = job->request;
    Explanation *explanation = &job->explanation;
    open_reports(job);
    Watcher watcher = {
        .context = job, .starting = on_start, .firing = on_firing, .settled = on_settling};
    result_free(
        pipeline_run(request->pipeline, request->stage, request->graph, request->host, &watcher));
    for (uint32_t i = 0; i < explanation->rule_reports.count; i++)
        close_report(explanation, explanation->rule_reports.items[i]);
    // The host may have used the context, so `out` must not have been written before now.
    if (request->format == FORMAT_TEXT)
        explanation_write_text(job->out, explanation);
    else if (request->format == FORMAT_JSON)
        explanation_write_json(job->out, explanation);
    else
        explanation_write_dot(job->out, explanation);
}

void explain(Text *out, const ExplainRequest *request) {
    Report *report = out->pool->report;
    ExplainJob job = {.request = request, .out = out, .pool = {.report = report}};
    job.explanation = (Explanation){.pool = &job.pool,
                                    .stage = request->stage,
                                    .draws = request->format == FORMAT_DOT,
                                    .limit = request->rule ? MANY_MISSES : FEW_MISSES};
    bool finished = report_guard(report, run_and_write, &job);
    pool_free(&job.pool);
    if (!finished)
        report_leave(report);
}
