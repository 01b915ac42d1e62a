#include "check/explain/scan.h"

#include "check/common/attempt.h"

enum { EXACT_BUDGET = 1000000, NEAR_BUDGET = 100000 }; // search steps at one node

IdVec matched_nodes(const Survey *survey, Pool *pool) {
    const Search *search = survey->plan->search;
    IdVec nodes = {0};
    for (uint32_t i = 0; i < search->matched.count; i++)
        if (graph_has(survey->plan->graph, search->matched.items[i].node, NODE_LIVE))
            VEC_PUSH(pool, nodes, search->matched.items[i].node);
    return nodes;
}

static void visit_matches(void *argument) {
    Scan *scan = argument;
    Plan *plan = scan->survey->plan;
    Near *near = &scan->survey->near;
    const Rule *rule = scan->account->rule;
    near_start(near, rule, scan->nearest->anchor, scan->tolerance,
               runs_in(rule, plan->analysis->stage), scan->tolerance ? NEAR_BUDGET : EXACT_BUDGET);
    for (uint32_t ordinal = 1, goes_on = true; goes_on && near_next(near); ordinal++) {
        PoolMark mark = pool_mark(plan->analysis->scratch);
        NodeId planned = plan->graph->nodes.count;
        goes_on = scan->visit(scan, ordinal);
        plan->search->steps += plan->search->matched.count;
        plan_clear(plan);
        graph_discard_from(plan->graph, planned);
        pool_release(plan->analysis->scratch, mark);
    }
}

uint64_t run_scan(Scan scan) {
    Plan *plan = scan.survey->plan;
    const Host *host = plan->analysis->host;
    Host muted = without_externs(host);
    PoolMark mark = pool_mark(plan->analysis->scratch);
    Mutation mode = plan->mutation;
    plan->analysis->host = scan.tolerance ? &muted : host;
    scan.survey->near.over_budget = false;
    attempt_quietly(plan->analysis->pool->report, visit_matches, &scan);
    plan->analysis->host = host;
    plan->mutation = mode;
    plan_clear(plan);
    near_finish(&scan.survey->near);
    pool_release(plan->analysis->scratch, mark);
    return plan->search->steps;
}

static Anchorage anchorage_of(const CallInfo *info, const Pattern *pattern) {
    while (pattern->inner)
        pattern = pattern->inner;
    if (pattern->kind == PATTERN_EITHER) {
        Anchorage first = anchorage_of(info, pattern->children[0]);
        Anchorage second = anchorage_of(info, pattern->children[1]);
        return first > second ? first : second;
    }
    Anchorage best = ANCHORAGE_NONE;
    for (uint32_t i = 0; pattern->kind == PATTERN_CALL && i < pattern->call->count; i++) {
        const OpRef *named = pattern->call->variants[i].named;
        for (uint32_t j = 0; j < info->bound_call_count; j++) {
            const OpRef *found = &info->bound_calls[j].op->ref;
            if (ref_covers(named, found))
                return ANCHORAGE_SAME;
            best = is_in_place_form(found->family, named->family) ? ANCHORAGE_IN_PLACE : best;
        }
    }
    return best;
}

const Anchorage *find_anchors(Analysis *analysis, const Rule *rule) {
    Anchorage *anchors = POOL_ARRAY(analysis->scratch, Anchorage, analysis->call_infos.count);
    for (uint32_t i = 1; i < analysis->call_infos.count; i++)
        anchors[i] = anchorage_of(analysis->call_infos.items[i], rule->roots[rule->anchor].pattern);
    return anchors;
}

bool is_labelled(const Survey *survey, const Rule *rule, NodeId node) {
    const State *state = labels_state(survey->plan->search->labels, node);
    for (uint32_t i = 0; i < state->rule_count; i++)
        if (state->rules[i] == rule)
            return true;
    return false;
}

Finding *find_miss(const Account *account, uint64_t key) {
    for (uint32_t i = 0; i < account->misses.count; i++)
        if (account->misses.items[i]->key == key)
            return account->misses.items[i];
    return NULL;
}

Finding *add_miss(Survey *survey, Account *account, const Finding *like) {
    Finding *finding = pool_copy(survey->explanation->pool, like, sizeof *like);
    VEC_PUSH(survey->explanation->pool, account->misses, finding);
    return finding;
}

void add_place(Survey *survey, Finding *finding, NodeId node) {
    Spot spot = spot_of(survey, node);
    VEC_PUSH(survey->explanation->pool, finding->places, spot);
}
