// Finding the places where a rule nearly fired.
//
// There are two kinds. A miss is a match on the final graph that differs from the pattern, fails a
// guard or is refused. A preempted match would have fired on the graph as it came, but another rule
// rewrote its nodes first. Both are found by probes: searches for one rule at one node, which leave
// the graph as it was.
#include <assert.h>
#include <stdlib.h>

#include "check/common/attempt.h"
#include "check/explain/explainer.h"
#include "check/explain/guard_values.h"

// ---- Scoring a match ----
//
// A match earns points for each op, and loses some for each difference and each guard that is
// false. Matches that fail alike get the same key. The functions here are about the search's
// current match.

enum {
    OP_POINTS = 4,
    REFUSED_POINTS = 1000, // for a match whose pattern and guards hold
    GUARD_COST = 5,
    UNBOUND_COST = 2,    // there is no telling whether the guards would hold
    RELATED_OP_COST = 2, // the op is right, but for its overload or its writing in place
};

static const int difference_costs[] = {
    [DIFFERENCE_VALUE] = 6,   [DIFFERENCE_GUARD] = 5, [DIFFERENCE_OP] = 6,  [DIFFERENCE_EXTRA] = 6,
    [DIFFERENCE_MISSING] = 7, [DIFFERENCE_PART] = 6,  [DIFFERENCE_ROOT] = 5};

uint32_t count_matched(Explainer *explainer) {
    const Search *search = explainer->plan->search;
    uint32_t count = 0;
    explainer->stamp++;
    for (uint32_t i = 0; i < search->matched.count; i++) {
        NodeId node = search->matched.items[i].node;
        if (analysis_is_result(search->analysis, node))
            continue;
        count += node_history(explainer, node)->stamp != explainer->stamp;
        node_history(explainer, node)->stamp = explainer->stamp;
    }
    return count;
}

// A host whose externs all answer "unknown". A user's extern must see only matches that a real run
// could show it.
static Host without_externs(const Host *host) {
    Host muted = *host;
    muted.call_extern = extern_unknown;
    return muted;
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

static Obstacles find_obstacles(Explainer *explainer) {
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

static uint64_t mix_pointer(uint64_t hash, const void *pointer) {
    return hash_mix(hash + 1, (uintptr_t)pointer);
}

// Adds a difference to a finding's key. Which node was found does not count; its op does, unless
// the difference is one of value.
static uint64_t mix_difference(uint64_t hash, const Analysis *analysis, const Difference *at) {
    hash = mix_pointer(hash + at->kind, at->pattern ? (const void *)at->pattern : at->guard);
    if (at->found.kind != VALUE_NODE)
        return at->wanted.kind == VALUE_NODE || value_has_items(at->found)
                   ? hash
                   : value_hash(hash, at->found);
    const Op *op = at->kind == DIFFERENCE_VALUE ? NULL : op_at(analysis, at->found);
    return op ? hash_mix(hash, op->id) : hash;
}

static Finding score_pattern(Explainer *explainer) {
    const Analysis *analysis = explainer->plan->analysis;
    const Difference *differences = explainer->near.differences;
    Finding finding = {.matched = count_matched(explainer), .exact = !differences};
    finding.score = OP_POINTS * (int)finding.matched;
    uint32_t structural = 0;
    for (const Difference *at = differences; at; at = at->earlier) {
        bool is_related = difference_relation(analysis, at) != RELATION_NONE;
        bool swaps_kinds = at->kind == DIFFERENCE_VALUE && at->wanted.kind != VALUE_UNSET &&
                           (at->wanted.kind == VALUE_NODE) != (at->found.kind == VALUE_NODE);
        finding.matched += is_related;
        finding.score -= is_related ? RELATED_OP_COST : difference_costs[at->kind] + swaps_kinds;
        finding.key = mix_difference(finding.key, analysis, at);
        structural += swaps_kinds || (difference_is_structural(at) && !is_related);
    }
    finding.score -= differences && differences->unbinds ? UNBOUND_COST : 0;
    finding.weak = structural >= finding.matched;
    finding.matched = structural > finding.matched ? 0 : finding.matched;
    return finding;
}

static void score_obstacles(Finding *finding, Obstacles *obstacles) {
    Verdict verdict = obstacles->verdict;
    if (verdict.refusal == REFUSAL_GUARD) {
        finding->score -=
            GUARD_COST + (obstacles->false_guards > 1) + (obstacles->false_guards > 2);
        verdict.expr = find_guard_fault(&obstacles->evaluator, verdict.expr, obstacles->frame).expr;
    } else if (finding->exact) {
        finding->score += REFUSED_POINTS + (int)(verdict.refusal ? verdict.refusal : REFUSAL_COUNT);
    }
    finding->key =
        mix_pointer(mix_pointer(finding->key + verdict.refusal, verdict.why), verdict.expr);
}

// ---- Probing one rule at one node ----

enum { ROUND_BUDGET = 4000000 }; // search steps for one rule and one tolerance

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

// One search at one node.
typedef struct Probe {
    Explainer *explainer;
    RuleReport *rule_report;
    BestMatch *best;
    uint32_t tolerance;
    // Called for each match, with its ordinal, until it returns false.
    bool (*visit)(struct Probe *probe, uint32_t ordinal);
} Probe;

// How a node's op compares with those that the rule's anchor can end in.
typedef enum RootFit { ROOT_FIT_NONE, ROOT_FIT_IN_PLACE, ROOT_FIT_SAME } RootFit;

enum { EXACT_BUDGET = 1000000, NEAR_BUDGET = 100000 }; // search steps at one node

static IdVec matched_nodes(const Explainer *explainer, Pool *pool) {
    const Search *search = explainer->plan->search;
    IdVec nodes = {0};
    for (uint32_t i = 0; i < search->matched.count; i++)
        if (graph_has(explainer->plan->graph, search->matched.items[i].node, NODE_LIVE))
            VEC_PUSH(pool, nodes, search->matched.items[i].node);
    return nodes;
}

static void visit_matches(void *argument) {
    Probe *probe = argument;
    Plan *plan = probe->explainer->plan;
    NearSearch *near = &probe->explainer->near;
    const Rule *rule = probe->rule_report->rule;
    near_start(near, rule, probe->best->anchor, probe->tolerance,
               runs_in(rule, plan->analysis->stage), probe->tolerance ? NEAR_BUDGET : EXACT_BUDGET);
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

// Returns the search steps that it took. An expression may fail on a match that no run would
// consider; that ends this probe quietly, and nothing else.
static uint64_t run_probe(Probe probe) {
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

static RootFit root_fit(const CallInfo *info, const Pattern *pattern) {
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

static Finding *find_miss(const RuleReport *rule_report, uint64_t key) {
    for (uint32_t i = 0; i < rule_report->misses.count; i++)
        if (rule_report->misses.items[i]->key == key)
            return rule_report->misses.items[i];
    return NULL;
}

static Finding *add_miss(Explainer *explainer, RuleReport *rule_report, const Finding *like) {
    Finding *finding = pool_copy(explainer->explanation->pool, like, sizeof *like);
    VEC_PUSH(explainer->explanation->pool, rule_report->misses, finding);
    return finding;
}

static void add_place(Explainer *explainer, Finding *finding, NodeId node) {
    Location location = locate(explainer, node);
    VEC_PUSH(explainer->explanation->pool, finding->places, location);
}

// ---- Preempted matches ----

static bool keep_initial_match(Probe *probe, uint32_t ordinal) {
    (void)ordinal;
    Explainer *explainer = probe->explainer;
    Pool *pool = explainer->plan->analysis->pool;
    if (plan_consider(explainer->plan).refusal || !explainer->plan->pairs.count)
        return true;
    InitialMatch match = {probe->rule_report, probe->best->anchor, count_matched(explainer),
                          matched_nodes(explainer, pool)};
    VEC_PUSH(pool, explainer->initial_matches, match);
    return false;
}

void find_initial_matches(Explainer *explainer, RuleReport *rule_report) {
    Analysis *analysis = explainer->plan->analysis;
    if (rule_report->rule->for_inference && !explainer->plan->options->for_inference)
        return;
    PoolMark mark = pool_mark(analysis->scratch);
    const RootFit *fits = find_root_fits(analysis, rule_report->rule);
    uint64_t steps = 0;
    FOR_EACH_NODE (analysis->graph, node) {
        if (fits[analysis->nodes.items[node].info] == ROOT_FIT_SAME && steps < ROUND_BUDGET &&
            is_labelled(explainer, rule_report->rule, node))
            steps += run_probe((Probe){explainer, rule_report, &(BestMatch){.anchor = node},
                                       .visit = keep_initial_match});
    }
    pool_release(analysis->scratch, mark);
}

// The latest node of the match that another rule rewrote, or 0 if the rule itself rewrote one.
static NodeId preempted_node(Explainer *explainer, const InitialMatch *match) {
    NodeId taken = 0;
    for (uint32_t i = 0; i < match->nodes.count; i++) {
        const Rule *rewriter = node_history(explainer, match->nodes.items[i])->rewriter;
        if (rewriter == match->rule_report->rule)
            return 0;
        taken = rewriter && !taken ? match->nodes.items[i] : taken;
    }
    return taken;
}

void record_preempted_matches(Explainer *explainer) {
    for (uint32_t i = 0; i < explainer->initial_matches.count; i++) {
        const InitialMatch *match = &explainer->initial_matches.items[i];
        NodeId taken = preempted_node(explainer, match);
        if (!taken)
            continue;
        uint64_t key = mix_pointer(0, node_history(explainer, taken)->rewriter);
        Finding *finding = find_miss(match->rule_report, key);
        if (!finding) {
            Finding like = {key, 2 * REFUSED_POINTS, match->matched, .exact = true};
            finding = add_miss(explainer, match->rule_report, &like);
            VEC_PUSH(
                explainer->explanation->pool, finding->reasons,
                reason_of_preemption(explainer, match->rule_report->rule, match->anchor, taken));
        }
        add_place(explainer, finding, match->anchor);
    }
}

// ---- The nearest misses ----
//
// Each node is tried as the rule's anchor, first with no differences, then with one, and so on. A
// node keeps its best match; nodes whose matches fail alike are one finding. Only the best findings
// are put into words, by running their probes again.

enum {
    MAX_TOLERANCE = 3,
    SHARED_BUDGET = 20000000, // for all rules and one tolerance
    PROBE_STEPS = 32,         // so that a budget is also a number of nodes
};

typedef struct BestMatches {
    BestMatch *items;
    uint32_t count;
} BestMatches;

static bool keep_best(Probe *probe, uint32_t ordinal) {
    Explainer *explainer = probe->explainer;
    BestMatch *best = probe->best;
    Finding finding = score_pattern(explainer);
    if (!finding.matched ||
        (best->ordinal && !finding.exact && finding.score <= best->finding.score))
        return true;
    Obstacles obstacles = find_obstacles(explainer);
    score_obstacles(&finding, &obstacles);
    if (best->ordinal && finding.score <= best->finding.score)
        return true;
    best->finding = finding;
    best->tolerance = probe->tolerance;
    best->ordinal = ordinal;
    best->is_final = obstacles.verdict.refusal != REFUSAL_GUARD &&
                     (finding.exact || !obstacles.differences->unbinds);
    return true;
}

static uint64_t round_budget(const Explainer *explainer) {
    assert(explainer->explanation->rule_reports.count > 0);
    uint64_t share = SHARED_BUDGET / explainer->explanation->rule_reports.count;
    return share < ROUND_BUDGET ? share : ROUND_BUDGET;
}

static int by_progress(const void *a, const void *b) {
    const BestMatch *first = a;
    const BestMatch *second = b;
    if (first->progress != second->progress)
        return first->progress > second->progress ? -1 : 1;
    return first->anchor < second->anchor ? -1 : 1;
}

static int by_score(const void *a, const void *b) {
    const BestMatch *first = a;
    const BestMatch *second = b;
    if (first->finding.score != second->finding.score)
        return first->finding.score > second->finding.score ? -1 : 1;
    return first->anchor < second->anchor ? -1 : 1;
}

// Marks the nodes as shown in a miss of the rule. False if most of them already are, in a nearer
// miss: this one is then the same place, matched in a worse way.
static bool claim_nodes(Explainer *explainer, const Rule *rule, IdVec nodes, bool exact) {
    uint32_t claimed = 0;
    for (uint32_t i = 0; i < nodes.count; i++)
        claimed += node_history(explainer, nodes.items[i])->missed == rule;
    if (!exact && 2 * claimed > nodes.count)
        return false;
    for (uint32_t i = 0; i < nodes.count; i++)
        node_history(explainer, nodes.items[i])->missed = rule;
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

static bool record_best(Probe *probe, uint32_t ordinal) {
    const BestMatch *best = probe->best;
    if (ordinal != best->ordinal)
        return true;
    Explainer *explainer = probe->explainer;
    IdVec nodes = matched_nodes(explainer, explainer->plan->analysis->scratch);
    if (!claim_nodes(explainer, probe->rule_report->rule, nodes, best->finding.exact))
        return false;
    Finding *finding = find_miss(probe->rule_report, best->finding.key);
    if (!finding) {
        Finding worded = best->finding;
        bool needs_precise = worded.exact && fires_if_precise(explainer->plan);
        Obstacles obstacles = find_obstacles(explainer);
        obstacles.needs_precise = needs_precise;
        add_reasons(explainer, &worded, &obstacles);
        worded.picture =
            explainer->explanation->draws ? draw_match(explainer, &nodes, &obstacles) : NULL;
        finding = add_miss(explainer, probe->rule_report, &worded);
    }
    add_place(explainer, finding, best->anchor);
    return false;
}

static void record_over_budget(Explainer *explainer, RuleReport *rule_report, NodeId anchor) {
    Finding *finding = find_miss(rule_report, REFUSAL_BUDGET);
    if (!finding) {
        finding = add_miss(explainer, rule_report,
                           &(Finding){REFUSAL_BUDGET, REFUSED_POINTS, .exact = true});
        VEC_PUSH(explainer->explanation->pool, finding->reasons,
                 reason_of_budget(explainer, rule_report->rule, anchor));
    }
    add_place(explainer, finding, anchor);
}

// The nodes that got furthest go first, in case the budget runs out.
static void run_round(Explainer *explainer, RuleReport *rule_report, BestMatches all,
                      uint32_t tolerance) {
    qsort(all.items, all.count, sizeof(BestMatch), by_progress);
    uint64_t steps = 0;
    uint64_t budget = tolerance ? round_budget(explainer) : ROUND_BUDGET;
    for (BestMatch *at = all.items; at < all.items + all.count && steps < budget; at++) {
        if (at->is_final || (tolerance != 1 && !at->progress && !(tolerance && at->is_in_place)))
            continue;
        steps += run_probe((Probe){explainer, rule_report, at, tolerance, .visit = keep_best});
        at->progress = tolerance ? explainer->near.progress : at->progress;
        if (!tolerance && explainer->near.over_budget) {
            record_over_budget(explainer, rule_report, at->anchor);
            *at = (BestMatch){at->anchor, .is_final = true};
        }
    }
}

static void record_misses(Explainer *explainer, RuleReport *rule_report, BestMatches all) {
    qsort(all.items, all.count, sizeof(BestMatch), by_score);
    // Twice the limit, as some will turn out not to be near.
    uint32_t most = rule_report->misses.count + 2 * explainer->explanation->limit;
    for (BestMatch *at = all.items; at < all.items + all.count; at++)
        if (at->ordinal &&
            (rule_report->misses.count < most || find_miss(rule_report, at->finding.key)))
            run_probe((Probe){explainer, rule_report, at, at->tolerance, record_best});
}

// The nodes to probe: every one where the rule may match, and as many others as the budget allows.
// Nodes that have the rule's root op and nodes that lack it each get their own share.
static BestMatches list_anchors(Explainer *explainer, RuleReport *rule_report) {
    Analysis *analysis = explainer->plan->analysis;
    const RootFit *fits = find_root_fits(analysis, rule_report->rule);
    BestMatches all = {
        pool_take(analysis->scratch, analysis->graph->live_count * sizeof(BestMatch)), 0};
    uint64_t rooms[] = {round_budget(explainer) / PROBE_STEPS,
                        round_budget(explainer) / PROBE_STEPS};
    FOR_EACH_NODE (analysis->graph, node) {
        CallKind kind = analysis_call_info(analysis, node)->kind;
        RootFit fit = fits[analysis->nodes.items[node].info];
        bool has_op = fit != ROOT_FIT_NONE;
        if ((kind != CALL_OP && kind != CALL_OPAQUE) ||
            !(rooms[has_op] || (has_op && is_labelled(explainer, rule_report->rule, node))))
            continue;
        rooms[has_op] -= rooms[has_op] != 0;
        all.items[all.count++] = (BestMatch){.anchor = node,
                                             .progress = fit == ROOT_FIT_SAME,
                                             .is_in_place = fit == ROOT_FIT_IN_PLACE};
    }
    return all;
}

void find_misses(Explainer *explainer, RuleReport *rule_report) {
    Analysis *analysis = explainer->plan->analysis;
    PoolMark mark = pool_mark(analysis->scratch);
    BestMatches all = list_anchors(explainer, rule_report);
    uint32_t most = runs_in(rule_report->rule, analysis->stage) ? MAX_TOLERANCE : 0;
    for (uint32_t tolerance = 0; tolerance <= most; tolerance++)
        run_round(explainer, rule_report, all, tolerance);
    record_misses(explainer, rule_report, all);
    pool_release(analysis->scratch, mark);
}
