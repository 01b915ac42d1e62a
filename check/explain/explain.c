#include "check/explain/explain.h"

#include "check/explain/explainer.h"

// One call of `explain`: what lasts across all the graphs and rule sets of the stage.
typedef struct ExplainJob {
    const ExplainRequest *request;
    Text *out;
    Pool pool;
    Pool work, kept; // for the search that reads idioms
    Explanation explanation;
    Table rule_reports; // by the rule's address
    Table records;      // by the graph's address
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

static GraphRecord *record_of(ExplainJob *job, const Graph *graph) {
    GraphRecord *record = table_get(&job->records, (uintptr_t)graph);
    if (record)
        return record;
    record = POOL_NEW(&job->pool, GraphRecord);
    record_graph(&job->pool, record, graph);
    table_add(&job->pool, &job->records, (uintptr_t)graph, record);
    for (uint32_t i = 0; i < graph->children.count; i++)
        record_of(job, graph->children.items[i]);
    return record;
}

static void on_start(void *context, Plan *plan) {
    ExplainJob *job = context;
    Explainer *explainer = &job->explainer;
    *explainer = (Explainer){.explanation = &job->explanation,
                             .record = record_of(job, plan->graph),
                             .plan = plan,
                             .near = {.explainer = explainer},
                             .number = explainer->number + 1};
    idioms_init(&explainer->idioms, plan->search, &job->work, &job->kept);
    find_stand_ins(explainer);
    find_likenesses(explainer);
    note_graph_ops(explainer);
    for_each_report(job, sight_matches);
}

static void on_firing(void *context, Plan *plan) {
    ExplainJob *job = context;
    Explainer *explainer = &job->explainer;
    RuleReport *rule_report = report_on(job, plan->rule);
    if (rule_report) {
        Finding *fired = &rule_report->fired;
        uint32_t matched = count_matched(explainer);
        fired->matched = matched > fired->matched ? matched : fired->matched;
        Location place = locate(explainer, plan->search->anchor);
        if (job->request->format == FORMAT_DOT && !fired->picture)
            fired->picture = sketch_match(explainer, &plan->matched, NULL);
        if (job->request->format == FORMAT_HTML)
            place.rewrite = sketch_rewrite(explainer);
        VEC_PUSH(&job->pool, fired->places, place);
    }
    note_rewrite(explainer);
}

static void on_settling(void *context, Plan *plan) {
    (void)plan;
    ExplainJob *job = context;
    note_graph_ops(&job->explainer);
    idioms_forget(&job->explainer.idioms);
    find_likenesses(&job->explainer);
    for_each_report(job, collect_misses);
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
        suggestion_fail(&job->pool, &suggestion, NOWHERE,
                        pool_format(&job->pool, "there is no rule '%s'", request->rule));
}

static void conclude(const Explanation *explanation, RuleReport *rule_report) {
    rule_report->coverage = find_coverage(explanation, &rule_report->fired);
    rank_misses(explanation, rule_report);
    summarize(explanation, rule_report);
    rule_report->has_more = rule_report->misses.count > explanation->limit;
    if (rule_report->has_more)
        rule_report->misses.count = explanation->limit;
}

static void write_text(const ExplainJob *job) {
    explanation_write_text(job->out, &job->explanation);
    if (job->request->summaries)
        *job->request->summaries = list_summaries(job->out->pool, &job->explanation);
    else
        explanation_write_summary(job->out, &job->explanation);
}

static void run_and_write(void *argument) {
    ExplainJob *job = argument;
    const ExplainRequest *request = job->request;
    Explanation *explanation = &job->explanation;
    open_reports(job);
    op_lists_read(&job->pool, &explanation->lists);
    record_of(job, request->graph);
    Watcher watcher = {
        .context = job, .starting = on_start, .firing = on_firing, .settled = on_settling};
    result_free(
        pipeline_run(request->pipeline, request->stage, request->graph, request->host, &watcher));
    for (uint32_t i = 0; i < explanation->rule_reports.count; i++)
        conclude(explanation, explanation->rule_reports.items[i]);
    // The host may have used the context, so `out` must not have been written before now.
    if (request->format == FORMAT_TEXT)
        write_text(job);
    else if (request->format == FORMAT_JSON)
        explanation_write_json(job->out, explanation);
    else if (request->format == FORMAT_DOT)
        explanation_write_dot(job->out, explanation);
    else
        explanation_write_page(job->out, explanation,
                               request->graph->source ? request->graph->source->name : NULL);
}

void explain(Text *out, const ExplainRequest *request) {
    Report *report = out->pool->report;
    Pool empty = {.report = report};
    ExplainJob job = {.request = request, .out = out, .pool = empty, .work = empty, .kept = empty};
    bool is_page = request->format == FORMAT_HTML;
    job.explanation = (Explanation){.pool = &job.pool,
                                    .stage = request->stage,
                                    .draws = is_page || request->format == FORMAT_DOT,
                                    .limit = is_page || request->rule ? MANY_MISSES : FEW_MISSES};
    bool finished = report_guard(report, run_and_write, &job);
    pool_free(&job.pool);
    pool_free(&job.work);
    pool_free(&job.kept);
    if (!finished)
        report_leave(report);
}
