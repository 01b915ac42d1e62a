// Finding the places where a rule nearly fires.
//
// Each node is tried as the rule's anchor, first with no differences, then with one, and so on. A
// node keeps its nearest match; nodes whose matches fail alike are one finding. Only the nearest
// findings are put into words.
#include <assert.h>
#include <stdlib.h>

#include "check/explain/probe.h"

enum {
    MAX_TOLERANCE = 3,
    ROUND_BUDGET = 4000000,   // search steps for one rule and one tolerance
    SHARED_BUDGET = 20000000, // for all rules and one tolerance
    PROBE_STEPS = 32,         // so that a budget is also a number of nodes
    MOST_PEERS = 64,          // that are looked at for one miss
};

// The best match so far at one node. It is not stored, only numbered: a probe with the same
// tolerance finds it again as its match number `ordinal`.
typedef struct BestMatch {
    NodeId anchor;
    uint32_t progress;           // the most nodes that a probe has matched here
    uint32_t tolerance, ordinal; // which match it is; the ordinal is 0 while there is none
    bool is_in_place;            // the node has the in-place form of the root op
    bool is_final;               // allowing more differences would find nothing nearer
    Finding finding;             // without words
} BestMatch;

// The search for one rule's misses.
typedef struct MissSearch {
    Explainer *explainer;
    RuleReport *rule_report;
    Sightings *sightings; // or NULL
    BestMatch *all;
    uint32_t count;
    BestMatch *best; // the one that is being probed
} MissSearch;

static uint64_t probe_at(MissSearch *search, BestMatch *best, uint32_t tolerance,
                         bool (*visit)(const Probe *, uint32_t)) {
    search->best = best;
    return run_probe((Probe){search->explainer, search->rule_report->rule, best->anchor, tolerance,
                             visit, search});
}

Finding *find_miss(const RuleReport *rule_report, uint64_t key) {
    for (uint32_t i = 0; i < rule_report->misses.count; i++)
        if (rule_report->misses.items[i]->key == key)
            return rule_report->misses.items[i];
    return NULL;
}

Finding *add_miss(Explainer *explainer, RuleReport *rule_report, const Finding *like) {
    Finding *finding = pool_copy(explainer->explanation->pool, like, sizeof *like);
    VEC_PUSH(explainer->explanation->pool, rule_report->misses, finding);
    return finding;
}

static void add_place(Explainer *explainer, Finding *finding, NodeId node) {
    Location location = locate(explainer, node);
    VEC_PUSH(explainer->explanation->pool, finding->places, location);
}

// ---- Choosing the nodes to probe ----

static uint64_t round_budget(const Explainer *explainer) {
    assert(explainer->explanation->rule_reports.count > 0);
    uint64_t share = SHARED_BUDGET / explainer->explanation->rule_reports.count;
    return share < ROUND_BUDGET ? share : ROUND_BUDGET;
}

// How each call fits the rule's anchor, by the id of its CallInfo.
static const RootFit *find_root_fits(Analysis *analysis, const Rule *rule) {
    RootFit *fits = POOL_ARRAY(analysis->scratch, RootFit, analysis->call_infos.count);
    for (uint32_t i = 1; i < analysis->call_infos.count; i++)
        fits[i] = root_fit(analysis->call_infos.items[i], rule->roots[rule->anchor].pattern);
    return fits;
}

// Whether the automaton offers the rule at the node, so that a run would search there.
static bool is_labelled(const Explainer *explainer, const Rule *rule, NodeId node) {
    const State *state = labels_state(explainer->plan->search->labels, node);
    for (uint32_t i = 0; i < state->rule_count; i++)
        if (state->rules[i] == rule)
            return true;
    return false;
}

// The nodes to probe: every one where the rule may match, and as many others as the budget allows.
// Nodes that have the rule's root op and nodes that lack it each get their own share.
static void list_anchors(MissSearch *search) {
    Explainer *explainer = search->explainer;
    const Rule *rule = search->rule_report->rule;
    Analysis *analysis = explainer->plan->analysis;
    const RootFit *fits = find_root_fits(analysis, rule);
    search->all = pool_take(analysis->scratch, analysis->graph->live_count * sizeof(BestMatch));
    uint64_t rooms[] = {round_budget(explainer) / PROBE_STEPS,
                        round_budget(explainer) / PROBE_STEPS};
    FOR_EACH_NODE (analysis->graph, node) {
        CallKind kind = analysis_call_info(analysis, node)->kind;
        RootFit fit = fits[analysis->nodes.items[node].info];
        bool has_op = fit != ROOT_FIT_NONE;
        if ((kind != CALL_OP && kind != CALL_OPAQUE) ||
            !(rooms[has_op] || (has_op && is_labelled(explainer, rule, node))))
            continue;
        rooms[has_op] -= rooms[has_op] != 0;
        search->all[search->count++] = (BestMatch){.anchor = node,
                                                   .progress = fit == ROOT_FIT_SAME,
                                                   .is_in_place = fit == ROOT_FIT_IN_PLACE};
    }
}

// ---- Finding the nearest match at each ----

static bool keep_best(const Probe *probe, uint32_t ordinal) {
    Explainer *explainer = probe->explainer;
    BestMatch *best = ((MissSearch *)probe->context)->best;
    Finding finding = score_pattern(explainer);
    if (!finding.matched)
        return true;
    if (best->ordinal && !finding.exact && !is_nearer(&finding, &best->finding))
        return true;
    Obstacles obstacles = find_obstacles(explainer);
    score_obstacles(&finding, &obstacles);
    if (best->ordinal && !is_nearer(&finding, &best->finding))
        return true;
    best->finding = finding;
    best->tolerance = probe->tolerance;
    best->ordinal = ordinal;
    best->is_final = obstacles.verdict.refusal != REFUSAL_GUARD &&
                     (finding.exact || !obstacles.differences->unbinds);
    bool would_fire = finding.exact && !obstacles.verdict.refusal && obstacles.changes;
    return !would_fire;
}

static void record_over_budget(Explainer *explainer, RuleReport *rule_report, NodeId anchor) {
    Finding *finding = find_miss(rule_report, REFUSAL_BUDGET);
    if (!finding) {
        finding = add_miss(explainer, rule_report,
                           &(Finding){REFUSAL_BUDGET, checks_score(REFUSAL_NONE), .exact = true});
        VEC_PUSH(explainer->explanation->pool, finding->reasons,
                 reason_of_budget(explainer, rule_report->rule, anchor));
    }
    add_place(explainer, finding, anchor);
}

static int by_progress(const void *a, const void *b) {
    const BestMatch *first = a;
    const BestMatch *second = b;
    if (first->progress != second->progress)
        return first->progress > second->progress ? -1 : 1;
    return first->anchor < second->anchor ? -1 : 1;
}

// The nodes that got furthest go first, in case the budget runs out.
static void run_round(MissSearch *search, uint32_t tolerance) {
    Explainer *explainer = search->explainer;
    qsort(search->all, search->count, sizeof(BestMatch), by_progress);
    uint64_t steps = 0;
    uint64_t budget = tolerance ? round_budget(explainer) : ROUND_BUDGET;
    for (BestMatch *at = search->all; at < search->all + search->count && steps < budget; at++) {
        // Every node gets one difference, which may be its own op. Else some op must have matched.
        bool is_promising = tolerance == 1 || at->progress || (tolerance && at->is_in_place);
        if (at->is_final || !is_promising)
            continue;
        steps += probe_at(search, at, tolerance, keep_best);
        at->progress = tolerance ? explainer->near.progress : at->progress;
        if (!tolerance && explainer->near.over_budget) {
            record_over_budget(explainer, search->rule_report, at->anchor);
            *at = (BestMatch){at->anchor, .is_final = true};
        }
    }
}

// ---- Recording the nearest of those ----

bool claim_nodes(Explainer *explainer, const IdVec *nodes, int score) {
    uint32_t claimed = 0;
    for (uint32_t i = 0; i < nodes->count; i++) {
        const NodeHistory *history = node_history(explainer, nodes->items[i]);
        claimed += history->claim == explainer->claim && history->claim_score >= score;
    }
    if (2 * claimed > nodes->count)
        return false;
    for (uint32_t i = 0; i < nodes->count; i++) {
        NodeHistory *history = node_history(explainer, nodes->items[i]);
        history->claim = explainer->claim;
        history->claim_score = score;
    }
    return true;
}

// Whether the current match only shows what became of a miss in the graph as it came.
static bool is_told_as_taken(Explainer *explainer, int score) {
    for (const Difference *at = explainer->near.differences; at; at = at->earlier) {
        const NodeHistory *history = node_history(explainer, at->taken);
        if (history->lost_by == explainer->near.rule && history->lost_score >= score)
            return true;
    }
    return false;
}

static NodeId find_peer(const MissSearch *search) {
    const BestMatch *best = search->best;
    const BestMatch *end = search->all + search->count;
    for (const BestMatch *at = best + 1; at < end && at < best + MOST_PEERS; at++) {
        bool is_claimed =
            node_history(search->explainer, at->anchor)->claim == search->explainer->claim;
        if (at->ordinal && at->finding.key == best->finding.key && !is_claimed)
            return at->anchor;
    }
    return 0;
}

static Finding *describe_best(const MissSearch *search, const IdVec *nodes) {
    Explainer *explainer = search->explainer;
    Finding finding = search->best->finding;
    bool needs_precise = finding.exact && fires_if_precise(explainer->plan);
    Obstacles obstacles = find_obstacles(explainer);
    obstacles.needs_precise = needs_precise;
    obstacles.peer = find_peer(search);
    finding.would_fire = search->sightings && finding.exact && !obstacles.verdict.refusal &&
                         obstacles.changes && rule_is_on(explainer->plan, explainer->near.rule);
    if (!finding.would_fire)
        add_reasons(explainer, &finding, &obstacles);
    if (explainer->explanation->draws)
        finding.picture = draw_match(explainer, nodes, &obstacles);
    return add_miss(explainer, search->rule_report, &finding);
}

static bool record_best(const Probe *probe, uint32_t ordinal) {
    const MissSearch *search = probe->context;
    const BestMatch *best = search->best;
    if (ordinal != best->ordinal)
        return true;
    Explainer *explainer = probe->explainer;
    Pool *pool = explainer->plan->analysis->pool;
    IdVec nodes = matched_nodes(explainer, search->sightings ? pool : scratch_of(explainer));
    if (is_told_as_taken(explainer, best->finding.score) ||
        !claim_nodes(explainer, &nodes, best->finding.score))
        return false;
    Finding *finding = find_miss(search->rule_report, best->finding.key);
    if (!finding)
        finding = describe_best(search, &nodes);
    add_place(explainer, finding, best->anchor);
    if (search->sightings)
        VEC_PUSH(pool, *search->sightings,
                 (Sighting){finding, best->anchor, VEC_LAST(finding->places), nodes});
    return false;
}

static int by_nearness(const void *a, const void *b) {
    const BestMatch *first = a;
    const BestMatch *second = b;
    if (is_nearer(&first->finding, &second->finding))
        return -1;
    if (is_nearer(&second->finding, &first->finding))
        return 1;
    return first->anchor < second->anchor ? -1 : 1;
}

static void record_misses(MissSearch *search) {
    const RuleReport *rule_report = search->rule_report;
    qsort(search->all, search->count, sizeof(BestMatch), by_nearness);
    // Twice the limit, as some will turn out not to be near.
    uint32_t most = rule_report->misses.count + 2 * search->explainer->explanation->limit;
    for (BestMatch *at = search->all; at < search->all + search->count; at++)
        if (at->ordinal &&
            (rule_report->misses.count < most || find_miss(rule_report, at->finding.key)))
            probe_at(search, at, at->tolerance, record_best);
}

void find_misses(Explainer *explainer, RuleReport *rule_report, Sightings *sightings) {
    Analysis *analysis = explainer->plan->analysis;
    PoolMark mark = pool_mark(analysis->scratch);
    MissSearch search = {explainer, rule_report, .sightings = sightings};
    const Pattern *root = pattern_core(rule_report->rule->roots[0].pattern);
    rule_report->is_no_op = root->kind == PATTERN_CALL && is_dropped(explainer, root) == TRUTH_YES;
    explainer->claim++;
    list_anchors(&search);
    uint32_t most = runs_in(rule_report->rule, analysis->stage) ? MAX_TOLERANCE : 0;
    for (uint32_t tolerance = 0; tolerance <= most; tolerance++)
        run_round(&search, tolerance);
    record_misses(&search);
    pool_release(analysis->scratch, mark);
}
