#include "check/explain/explain.h"

#include <stdlib.h>

#include "check/explain/survey.h"

enum {
    FEW_MISSES = 3,
    MANY_MISSES = 10, // when one rule is asked for
    SCORE_RANGE = 12, // a miss that is further behind the best one is not near
};

typedef struct Inquiry {
    const Question *question;
    Text *out;
    Pool pool;
    Explanation explanation;
    Table accounts; // by the rule's address
    Survey survey;
} Inquiry;

static Account *account_of(const Inquiry *inquiry, const Rule *rule) {
    return table_get(&inquiry->accounts, (uintptr_t)rule);
}

static void for_each_account(Inquiry *inquiry, void (*step)(Survey *, Account *)) {
    const Plan *plan = inquiry->survey.plan;
    const Program *program = plan->search->labels->automaton->program;
    const Host *host = plan->analysis->host;
    for (uint32_t i = 0; i < program->rules.count; i++) {
        Account *account = account_of(inquiry, program->rules.items[i]);
        if (account)
            step(&inquiry->survey, account);
        if (account && host->poll)
            host->poll(host->user);
    }
}

static void on_start(void *context, Plan *plan) {
    Inquiry *inquiry = context;
    inquiry->survey = (Survey){.explanation = &inquiry->explanation,
                               .plan = plan,
                               .near = {.plan = plan},
                               .number = inquiry->survey.number + 1};
    survey_ops(&inquiry->survey);
    for_each_account(inquiry, survey_chances);
}

static void on_firing(void *context, Plan *plan) {
    Inquiry *inquiry = context;
    Survey *survey = &inquiry->survey;
    Account *account = account_of(inquiry, plan->rule);
    if (account) {
        Finding *fired = &account->fired;
        uint32_t matched = count_matched(survey);
        fired->matched = matched > fired->matched ? matched : fired->matched;
        if (inquiry->explanation.draws && !fired->picture)
            fired->picture = draw_match(survey, &plan->matched, NULL);
        VEC_PUSH(&inquiry->pool, fired->places, spot_of(survey, plan->search->anchor));
    }
    for (uint32_t i = 0; i < plan->made.count; i++)
        survey_history(survey, plan->made.items[i])->maker = plan->rule;
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        if (!plan_erases(plan, node) && !graph_has(plan->graph, node, MARK_REPLACED))
            continue;
        survey_history(survey, node)->taker = plan->rule;
        survey_history(survey, node)->taken_at = plan->search->anchor;
    }
}

static void on_settling(void *context, Plan *plan) {
    (void)plan;
    Inquiry *inquiry = context;
    survey_ops(&inquiry->survey);
    survey_lost_chances(&inquiry->survey);
    for_each_account(inquiry, survey_misses);
}

static void open_accounts(Inquiry *inquiry) {
    const Question *question = inquiry->question;
    const StagePlan *plan = &question->pipeline->stages[question->stage];
    Suggestion suggestion = {.wrong = question->rule};
    for (uint32_t i = 0; i < plan->steps.count; i++) {
        const RuleSet *set = plan->steps.items[i].rules;
        for (uint32_t j = 0; set && j < set->program.rules.count; j++) {
            const Rule *rule = set->program.rules.items[j];
            if (question->rule && !same_text(question->rule, rule->name)) {
                suggestion_offer(&suggestion, rule->name);
            } else if (!account_of(inquiry, rule)) {
                Account *account =
                    pool_copy(&inquiry->pool, &(Account){.rule = rule}, sizeof(Account));
                table_add(&inquiry->pool, &inquiry->accounts, (uintptr_t)rule, account);
                VEC_PUSH(&inquiry->pool, inquiry->explanation.accounts, account);
            }
        }
    }
    if (question->rule && !inquiry->explanation.accounts.count)
        report_fail(inquiry->pool.report, NOWHERE, "there is no rule '%s'%s", question->rule,
                    suggestion_text(&inquiry->pool, &suggestion));
}

static int by_order(const void *a, const void *b) {
    uint64_t first = ((const Spot *)a)->order;
    uint64_t second = ((const Spot *)b)->order;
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

// A miss of the pattern is near only beside the best that the rule does on this graph.
static bool is_near(const Account *account, const Finding *miss) {
    const Finding *best = account->misses.items[0];
    uint32_t most = best->matched > account->fired.matched ? best->matched : account->fired.matched;
    if (miss->exact)
        return true;
    if (miss->weak)
        return miss == best && !account->fired.places.count;
    return 2 * miss->matched > most && (best->exact || miss->score + SCORE_RANGE > best->score);
}

static void close_account(const Explanation *explanation, Account *account) {
    if (account->fired.places.count)
        qsort(account->fired.places.items, account->fired.places.count, sizeof(Spot), by_order);
    if (account->misses.count)
        qsort((void *)account->misses.items, account->misses.count, sizeof(Finding *), by_nearness);
    uint32_t count = 0;
    for (uint32_t i = 0; i < account->misses.count; i++)
        if (account->misses.items[i]->reasons.count && is_near(account, account->misses.items[i]))
            account->misses.items[count++] = account->misses.items[i];
    account->has_more = count > explanation->limit;
    account->misses.count = account->has_more ? explanation->limit : count;
}

static void inquire(void *argument) {
    Inquiry *inquiry = argument;
    const Question *question = inquiry->question;
    Explanation *explanation = &inquiry->explanation;
    open_accounts(inquiry);
    Watcher watcher = {
        .context = inquiry, .starting = on_start, .firing = on_firing, .settled = on_settling};
    result_free(pipeline_run(question->pipeline, question->stage, question->graph, question->host,
                             &watcher));
    for (uint32_t i = 0; i < explanation->accounts.count; i++)
        close_account(explanation, explanation->accounts.items[i]);
    // The host may have used the context, so `out` must not have been written before now.
    if (question->format == FORMAT_TEXT)
        explanation_write_text(inquiry->out, explanation);
    else if (question->format == FORMAT_JSON)
        explanation_write_json(inquiry->out, explanation);
    else
        explanation_write_dot(inquiry->out, explanation);
}

void explain(Text *out, const Question *question) {
    Report *report = out->pool->report;
    Inquiry inquiry = {.question = question, .out = out, .pool = {.report = report}};
    inquiry.explanation = (Explanation){.pool = &inquiry.pool,
                                        .stage = question->stage,
                                        .draws = question->format == FORMAT_DOT,
                                        .limit = question->rule ? MANY_MISSES : FEW_MISSES};
    bool finished = report_guard(report, inquire, &inquiry);
    pool_free(&inquiry.pool);
    if (!finished)
        report_leave(report);
}
