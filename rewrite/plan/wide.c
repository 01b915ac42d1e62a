#include "rewrite/plan/wide.h"

enum {
    // Work is counted in operands and results.
    WORK_PER_USE = 16,
    LEAST_WORK = 1000000,
    HOSTED_WEIGHT = 50, // a host that types new nodes takes far longer over each
};

bool has_many_inputs(const Graph *graph, NodeId node) {
    return graph_input_count(graph, node) > WIDE;
}

bool has_many_users(const Graph *graph, NodeId node) {
    uint32_t count = 0;
    FOR_EACH_USE (graph, node, use)
        if (++count > WIDE)
            return true;
    return false;
}

bool has_many_results(const Analysis *analysis, NodeId node) {
    return call_has_several_results(analysis_call_info(analysis, node)) &&
           has_many_users(analysis->graph, node);
}

// Of an operand or result that is made or typed anew, against one that is only looked at.
static uint64_t weight(const Plan *plan) {
    return plan->analysis->host->infer ? HOSTED_WEIGHT : 1;
}

void plan_set_wide_budget(Plan *plan, uint32_t rule_count) {
    plan->wide_budget = LEAST_WORK + weight(plan) * WORK_PER_USE * plan->graph->uses.count;
    plan->wide_work = POOL_ARRAY(plan->analysis->pool, uint64_t, rule_count + 1);
}

static uint64_t *work_done(const Plan *plan) {
    return &plan->wide_work[plan->rule ? plan->rule->index + 1 : 0];
}

void plan_charge_wide_work(Plan *plan, NodeId first_planned) {
    const Graph *graph = plan->graph;
    uint64_t *work = work_done(plan);
    if (plan->matched.count > WIDE)
        *work += weight(plan) * plan->matched.count;
    if (first_planned == graph->nodes.count ||
        graph->uses.count - graph_node(graph, first_planned)->inputs <= WIDE)
        return; // they have few inputs between them
    for (NodeId node = first_planned; node < graph->nodes.count; node++)
        if (has_many_inputs(graph, node))
            *work += weight(plan) * graph_input_count(graph, node);
}

void plan_charge_wide_search(Plan *plan, NodeId node, uint32_t steps) {
    if (has_many_inputs(plan->graph, node))
        *work_done(plan) += steps;
}

static bool is_spent(const Plan *plan) {
    return *work_done(plan) > plan->wide_budget;
}

bool plan_affords_step(Plan *plan, uint32_t steps_taken) {
    return steps_taken <= WIDE || ++*work_done(plan) <= plan->wide_budget;
}

Verdict check_wide_call(const Plan *plan, NodeId node) {
    if (!is_spent(plan))
        return ACCEPTED;
    if (!has_many_inputs(plan->graph, node) && !has_many_results(plan->analysis, node))
        return ACCEPTED;
    return refuse(REFUSAL_BUDGET, "the rule has spent its budget for calls as wide as", node);
}

Verdict check_wide_match(const Plan *plan) {
    const Search *search = plan->search;
    Verdict verdict = ACCEPTED;
    for (uint32_t i = 0; is_spent(plan) && i < search->matched.count && !verdict.refusal; i++)
        verdict = check_wide_call(plan, search->matched.items[i].node);
    return verdict;
}
