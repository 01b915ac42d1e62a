#include "check/explain/probe.h"

#include "check/common/attempt.h"
#include "check/explain/guard_values.h"

enum { EXACT_BUDGET = 1000000, NEAR_BUDGET = 100000 }; // search steps at one node

// A host whose externs all answer "unknown". A user's extern must see only matches that a real run
// could show it.
static Host without_externs(const Host *host) {
    Host muted = *host;
    muted.call_extern = extern_unknown;
    return muted;
}

static void visit_matches(void *argument) {
    Probe *probe = argument;
    Plan *plan = probe->explainer->plan;
    NearSearch *near = &probe->explainer->near;
    const Rule *rule = probe->rule;
    near_start(near, rule, probe->anchor, probe->tolerance, runs_in(rule, plan->analysis->stage),
               probe->tolerance ? NEAR_BUDGET : EXACT_BUDGET);
    for (uint32_t ordinal = 1, goes_on = true; goes_on && near_next(near); ordinal++) {
        PoolMark mark = pool_mark(plan->analysis->scratch);
        NodeId planned = plan->graph->nodes.count;
        goes_on = probe->visit(probe, ordinal);
        plan->search->steps += plan->search->matched.count;
        plan_clear(plan);
        graph_discard_from(plan->graph, planned);
        pool_release(plan->analysis->scratch, mark);
    }
}

uint64_t run_probe(Probe probe) {
    Plan *plan = probe.explainer->plan;
    const Host *host = plan->analysis->host;
    Host muted = without_externs(host);
    PoolMark mark = pool_mark(plan->analysis->scratch);
    Mutation mode = plan->mutation;
    plan->analysis->host = probe.tolerance ? &muted : host;
    probe.explainer->near.over_budget = false;
    attempt_quietly(plan->analysis->pool->report, visit_matches, &probe);
    plan->analysis->host = host;
    plan->mutation = mode;
    plan_clear(plan);
    near_finish(&probe.explainer->near);
    pool_release(plan->analysis->scratch, mark);
    return plan->search->steps;
}

static uint32_t count_in(Obstacles *obstacles, const ExprVec *guards) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < guards->count; i++) {
        count += count_false_conjuncts(&obstacles->evaluator, guards->items[i], obstacles->frame);
        if (count && !obstacles->verdict.refusal)
            obstacles->verdict = (Verdict){.refusal = REFUSAL_GUARD, .expr = guards->items[i]};
    }
    return count;
}

// The first guard that is false becomes the verdict, if there is none.
static uint32_t count_false_guards(Explainer *explainer, Obstacles *obstacles) {
    const Search *search = explainer->plan->search;
    const Host *host = search->analysis->host;
    Host muted = without_externs(host);
    search->analysis->host = &muted;
    uint32_t count = 0;
    for (const Pending *at = search->pending; at; at = at->earlier)
        count += count_in(obstacles, at->guards);
    count += count_in(obstacles, &search->rule->guards);
    search->analysis->host = host;
    return count;
}

Obstacles find_obstacles(Explainer *explainer) {
    Obstacles obstacles = {.differences = explainer->near.differences};
    obstacles.frame = search_frame(explainer->plan->search, &obstacles.evaluator);
    if (!obstacles.differences) {
        obstacles.verdict = plan_consider(explainer->plan);
        obstacles.changes = explainer->plan->pairs.count != 0;
    }
    bool counts = obstacles.differences ? !obstacles.differences->unbinds
                                        : obstacles.verdict.refusal == REFUSAL_GUARD;
    obstacles.false_guards = counts ? count_false_guards(explainer, &obstacles) : 0;
    return obstacles;
}

bool fires_if_precise(Plan *plan) {
    Mutation mode = plan->mutation;
    NodeId planned = plan->graph->nodes.count;
    plan->mutation = MUTATION_PRECISE;
    bool fires = mode == MUTATION_BARRIER && !plan_consider(plan).refusal;
    plan->mutation = mode;
    plan_clear(plan);
    graph_discard_from(plan->graph, planned);
    return fires;
}

IdVec matched_nodes(const Explainer *explainer, Pool *pool) {
    const Search *search = explainer->plan->search;
    IdVec nodes = {0};
    for (uint32_t i = 0; i < search->matched.count; i++)
        if (search->matched.items[i].node < search->analysis->planned_from)
            VEC_PUSH(pool, nodes, search->matched.items[i].node);
    for (const Difference *at = explainer->near.differences; at; at = at->earlier)
        for (uint32_t i = 0; at->fusion && i < at->fusion->nodes.count; i++)
            VEC_PUSH(pool, nodes, at->fusion->nodes.items[i]);
    return nodes;
}

RootFit root_fit(const CallInfo *info, const Pattern *pattern) {
    FOR_EACH_FORM (pattern, form)
        if (root_fit(info, form->pattern) == ROOT_FIT_SAME)
            return ROOT_FIT_SAME;
    if (pattern->inner)
        return root_fit(info, pattern->inner);
    if (pattern->kind == PATTERN_EITHER) {
        RootFit first = root_fit(info, pattern->children[0]);
        RootFit second = root_fit(info, pattern->children[1]);
        return first > second ? first : second;
    }
    RootFit best = ROOT_FIT_NONE;
    for (uint32_t i = 0; pattern->kind == PATTERN_CALL && i < pattern->call->count; i++) {
        const OpRef *named = pattern->call->variants[i].named;
        for (uint32_t j = 0; j < info->bound_call_count; j++) {
            const OpRef *found = &info->bound_calls[j].op->ref;
            if (ref_covers(named, found))
                return ROOT_FIT_SAME;
            best = is_in_place_form(found->family, named->family) ? ROOT_FIT_IN_PLACE : best;
        }
    }
    return best;
}
