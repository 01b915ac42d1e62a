// Finding a rule's nearest misses.
//
// Each node is tried as the rule's anchor, first with no differences, then with one, and so on.
// A node keeps its best match; nodes whose matches fail alike are one finding. Only the best
// findings are put into words, by running their searches again.
#include <stdlib.h>

#include "check/explain/scan.h"

enum {
    MAX_TOLERANCE = 3,
    SHARED_BUDGET = 20000000, // for all rules and one tolerance
    SCAN_STEPS = 32,          // so that a budget is also a number of nodes
};

typedef struct Anchors {
    Nearest *items;
    uint32_t count;
} Anchors;

static bool keep_best(Scan *scan, uint32_t ordinal) {
    Survey *survey = scan->survey;
    Nearest *nearest = scan->nearest;
    Finding finding = score_pattern(survey);
    if (!finding.matched ||
        (nearest->ordinal && !finding.exact && finding.score <= nearest->finding.score))
        return true;
    Obstacles obstacles = find_obstacles(survey);
    score_obstacles(&finding, &obstacles);
    if (nearest->ordinal && finding.score <= nearest->finding.score)
        return true;
    nearest->finding = finding;
    nearest->tolerance = scan->tolerance;
    nearest->ordinal = ordinal;
    nearest->is_final = obstacles.verdict.refusal != REFUSAL_GUARD &&
                        (finding.exact || !obstacles.differences->unbinds);
    return true;
}

static uint64_t round_budget(const Survey *survey) {
    uint64_t share = SHARED_BUDGET / survey->explanation->accounts.count;
    return share < ROUND_BUDGET ? share : ROUND_BUDGET;
}

static int by_progress(const void *a, const void *b) {
    const Nearest *first = a;
    const Nearest *second = b;
    if (first->progress != second->progress)
        return first->progress > second->progress ? -1 : 1;
    return first->anchor < second->anchor ? -1 : 1;
}

static int by_score(const void *a, const void *b) {
    const Nearest *first = a;
    const Nearest *second = b;
    if (first->finding.score != second->finding.score)
        return first->finding.score > second->finding.score ? -1 : 1;
    return first->anchor < second->anchor ? -1 : 1;
}

// False if most of the nodes belong to a nearer miss: this is then a worse reading of that place.
static bool claim_nodes(Survey *survey, const Rule *rule, IdVec nodes, bool exact) {
    uint32_t claimed = 0;
    for (uint32_t i = 0; i < nodes.count; i++)
        claimed += survey_history(survey, nodes.items[i])->missed == rule;
    if (!exact && 2 * claimed > nodes.count)
        return false;
    for (uint32_t i = 0; i < nodes.count; i++)
        survey_history(survey, nodes.items[i])->missed = rule;
    return true;
}

static bool fires_if_precise(Plan *plan) {
    Mutation mode = plan->mutation;
    NodeId planned = plan->graph->nodes.count;
    plan->mutation = MUTATION_PRECISE;
    bool fires = mode == MUTATION_BARRIER && !plan_consider(plan).refusal;
    plan->mutation = mode;
    plan_clear(plan);
    graph_discard_from(plan->graph, planned);
    return fires;
}

static bool record_best(Scan *scan, uint32_t ordinal) {
    const Nearest *nearest = scan->nearest;
    if (ordinal != nearest->ordinal)
        return true;
    Survey *survey = scan->survey;
    IdVec nodes = matched_nodes(survey, survey->plan->analysis->scratch);
    if (!claim_nodes(survey, scan->account->rule, nodes, nearest->finding.exact))
        return false;
    Finding *finding = find_miss(scan->account, nearest->finding.key);
    if (!finding) {
        Finding worded = nearest->finding;
        bool needs_precise = worded.exact && fires_if_precise(survey->plan);
        Obstacles obstacles = find_obstacles(survey);
        obstacles.needs_precise = needs_precise;
        add_reasons(survey, &worded, &obstacles);
        worded.picture = survey->explanation->draws ? draw_match(survey, &nodes, &obstacles) : NULL;
        finding = add_miss(survey, scan->account, &worded);
    }
    add_place(survey, finding, nearest->anchor);
    return false;
}

static void record_over_budget(Survey *survey, Account *account, NodeId anchor) {
    Finding *finding = find_miss(account, REFUSAL_BUDGET);
    if (!finding) {
        finding =
            add_miss(survey, account, &(Finding){REFUSAL_BUDGET, REFUSED_POINTS, .exact = true});
        VEC_PUSH(survey->explanation->pool, finding->reasons,
                 reason_of_budget(survey, account->rule, anchor));
    }
    add_place(survey, finding, anchor);
}

// The nodes that got furthest go first, in case the budget runs out.
static void run_round(Survey *survey, Account *account, Anchors all, uint32_t tolerance) {
    qsort(all.items, all.count, sizeof(Nearest), by_progress);
    uint64_t steps = 0;
    uint64_t budget = tolerance ? round_budget(survey) : ROUND_BUDGET;
    for (Nearest *at = all.items; at < all.items + all.count && steps < budget; at++) {
        if (at->is_final || (tolerance != 1 && !at->progress && !(tolerance && at->is_in_place)))
            continue;
        steps += run_scan((Scan){survey, account, at, tolerance, .visit = keep_best});
        at->progress = tolerance ? survey->near.progress : at->progress;
        if (!tolerance && survey->near.over_budget) {
            record_over_budget(survey, account, at->anchor);
            *at = (Nearest){at->anchor, .is_final = true};
        }
    }
}

static void record_misses(Survey *survey, Account *account, Anchors all) {
    qsort(all.items, all.count, sizeof(Nearest), by_score);
    // Twice the limit, as some will turn out not to be near.
    uint32_t most = account->misses.count + 2 * survey->explanation->limit;
    for (Nearest *at = all.items; at < all.items + all.count; at++)
        if (at->ordinal && (account->misses.count < most || find_miss(account, at->finding.key)))
            run_scan((Scan){survey, account, at, at->tolerance, record_best});
}

// Every node where the rule may match, and as many others as the budget allows: with its root op,
// and without.
static Anchors list_anchors(Survey *survey, Account *account) {
    Analysis *analysis = survey->plan->analysis;
    const Anchorage *anchors = find_anchors(analysis, account->rule);
    Anchors all = {pool_take(analysis->scratch, analysis->graph->live_count * sizeof(Nearest)), 0};
    uint64_t rooms[] = {round_budget(survey) / SCAN_STEPS, round_budget(survey) / SCAN_STEPS};
    FOR_EACH_NODE (analysis->graph, node) {
        CallKind kind = analysis_call_info(analysis, node)->kind;
        Anchorage anchorage = anchors[analysis->nodes.items[node].info];
        bool has_op = anchorage != ANCHORAGE_NONE;
        if ((kind != CALL_OP && kind != CALL_OPAQUE) ||
            !(rooms[has_op] || (has_op && is_labelled(survey, account->rule, node))))
            continue;
        rooms[has_op] -= rooms[has_op] != 0;
        all.items[all.count++] = (Nearest){.anchor = node,
                                           .progress = anchorage == ANCHORAGE_SAME,
                                           .is_in_place = anchorage == ANCHORAGE_IN_PLACE};
    }
    return all;
}

void survey_misses(Survey *survey, Account *account) {
    Analysis *analysis = survey->plan->analysis;
    PoolMark mark = pool_mark(analysis->scratch);
    Anchors all = list_anchors(survey, account);
    uint32_t most = runs_in(account->rule, analysis->stage) ? MAX_TOLERANCE : 0;
    for (uint32_t tolerance = 0; tolerance <= most; tolerance++)
        run_round(survey, account, all, tolerance);
    record_misses(survey, account, all);
    pool_release(analysis->scratch, mark);
}
