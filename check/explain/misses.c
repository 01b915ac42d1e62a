// Finding the places where a rule nearly fires.
//
// Each node is tried as the rule's anchor, first with no differences, then with one, and so on. A
// node keeps its nearest match; nodes whose matches fail alike are one finding. Only the nearest
// findings are put into words.
//
// A model repeats its layers, and matching with differences is slow. So of the nodes that look
// alike (likeness.c) only the first few, the leaders, are tried in that way. The others follow
// them: they are tried only if a leader's miss is recorded, and then first for the very same match.
#include <assert.h>
#include <stdlib.h>

#include "check/explain/probe.h"

enum {
    MAX_TOLERANCE = 3,
    ROUND_BUDGET = 4000000,          // search steps for one rule and one tolerance
    SHARED_BUDGET = 20000000,        // for all rules and one tolerance
    PROBE_STEPS = 32,                // so that a budget is also a number of nodes
    MOST_PEERS = 64,                 // that are looked at for one miss
    LEADERS = 3,                     // among nodes that look alike
    MOST_FOLLOWERS = 100000,         // for one rule
    FOLLOWER_BUDGET = 8000000,       // search steps for one rule
    WEAK_BUDGET = 2000000,           // what weak misses may take of that
    MOST_RECORDED = 2 * MANY_MISSES, // in one search; some will turn out not to be near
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

// The nodes of one likeness that are candidates for a miss.
typedef struct Lookalikes {
    uint32_t leaders;
    uint64_t key; // of the latest leader's match without differences, or 0
    VEC(BestMatch) followers;
} Lookalikes;

// The search for one rule's misses.
typedef struct MissSearch {
    Explainer *explainer;
    RuleReport *rule_report;
    Sightings *sightings; // or NULL
    BestMatch *all;       // but for the followers
    uint32_t count;
    Lookalikes *lookalikes; // by likeness
    uint64_t follower_steps;
    const Finding *nearest, *latest; // of those that it has recorded
    BestMatch *best;                 // the one that is being probed
    const BestMatch *leader;         // the one in `all` that is being recorded, or that it follows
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

// ---- Finding the nearest match at a node ----

// Whether a match strains the pattern, only to fail the guard that one which fits it fails too.
static bool is_strained(const Finding *match, const Finding *best) {
    return best->has_shape && !match->has_shape && match->guard && match->guard == best->guard;
}

static bool keep_best(const Probe *probe, uint32_t ordinal) {
    Explainer *explainer = probe->explainer;
    BestMatch *best = ((MissSearch *)probe->context)->best;
    Finding finding = score_pattern(explainer);
    if (!finding.matched)
        return true;
    if (best->ordinal && !finding.exact && !is_nearer(&finding, &best->finding))
        return true;
    Obstacles obstacles = find_obstacles(explainer);
    if (obstacles.verdict.refusal && !runs_in(probe->rule, explainer->explanation->stage))
        return true;
    score_obstacles(&finding, &obstacles);
    if (best->ordinal &&
        (!is_nearer(&finding, &best->finding) || is_strained(&finding, &best->finding)))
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

// Returns the search steps that it took.
static uint64_t try_tolerance(MissSearch *search, BestMatch *at, uint32_t tolerance) {
    Explainer *explainer = search->explainer;
    // Every node gets one difference, which may be its own op. Else some op must have matched.
    bool is_promising = tolerance == 1 || at->progress || (tolerance && at->is_in_place);
    if (at->is_final || !is_promising)
        return 0;
    uint64_t steps = probe_at(search, at, tolerance, keep_best);
    at->progress = tolerance ? explainer->near.progress : at->progress;
    if (!tolerance && explainer->near.over_budget) {
        record_over_budget(explainer, search->rule_report, at->anchor);
        *at = (BestMatch){at->anchor, .is_final = true};
    }
    return steps;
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

static Lookalikes *lookalikes_of(const MissSearch *search, NodeId node) {
    return &search->lookalikes[search->explainer->likenesses.items[node]];
}

// How many more nodes may be listed. Nodes that have the rule's root op and nodes that lack it each
// get their own share of leaders.
typedef struct Room {
    uint64_t with_op, without_op, followers;
} Room;

static void enlist(MissSearch *search, const BestMatch *match, Room *room) {
    Lookalikes *lookalikes = lookalikes_of(search, match->anchor);
    if (lookalikes->leaders >= LEADERS && lookalikes->key == match->finding.key) {
        if (room->followers)
            VEC_PUSH(scratch_of(search->explainer), lookalikes->followers, *match);
        room->followers -= room->followers != 0;
        return;
    }
    uint64_t *share = match->progress || match->is_in_place ? &room->with_op : &room->without_op;
    if (!*share && !match->ordinal)
        return;
    *share -= *share != 0;
    lookalikes->leaders++;
    lookalikes->key = match->finding.key;
    search->all[search->count++] = *match;
}

// Finds the matches without differences, and lists the nodes at which to look for the others. A
// rule for another stage is of interest only where it would fire.
static void list_anchors(MissSearch *search) {
    Explainer *explainer = search->explainer;
    const Rule *rule = search->rule_report->rule;
    Analysis *analysis = explainer->plan->analysis;
    const RootFit *fits = find_root_fits(analysis, rule);
    bool runs = runs_in(rule, analysis->stage);
    search->all = pool_take(analysis->scratch, analysis->graph->live_count * sizeof(BestMatch));
    search->lookalikes = POOL_ARRAY(analysis->scratch, Lookalikes, explainer->likeness_count);
    uint64_t share = round_budget(explainer) / PROBE_STEPS;
    Room room = {share, share, MOST_FOLLOWERS};
    uint64_t steps = 0;
    FOR_EACH_NODE (analysis->graph, node) {
        CallKind kind = analysis_call_info(analysis, node)->kind;
        RootFit fit = fits[analysis->nodes.items[node].info];
        if (kind != CALL_OP && kind != CALL_OPAQUE)
            continue;
        BestMatch match = {.anchor = node,
                           .progress = fit == ROOT_FIT_SAME,
                           .is_in_place = fit == ROOT_FIT_IN_PLACE};
        if (match.progress && steps < (runs ? ROUND_BUDGET : round_budget(explainer)) &&
            (!runs || is_labelled(explainer, rule, node)))
            steps += try_tolerance(search, &match, 0);
        // What comes of the rule's own rewrite is bound to resemble its pattern.
        bool is_own = comes_of(explainer, node, rule);
        match.is_final |= is_own && match.ordinal;
        if (match.is_final)
            search->all[search->count++] = match;
        else if (runs && !is_own)
            enlist(search, &match, &room);
    }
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
    qsort(search->all, search->count, sizeof(BestMatch), by_progress);
    uint64_t steps = 0;
    uint64_t budget = round_budget(search->explainer);
    for (BestMatch *at = search->all; at < search->all + search->count && steps < budget; at++)
        steps += try_tolerance(search, at, tolerance);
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
    const BestMatch *next = search->leader + 1;
    for (const BestMatch *at = next; at < end && at < next + MOST_PEERS; at++) {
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
        finding.picture = sketch_match(explainer, nodes, &obstacles);
    return add_miss(explainer, search->rule_report, &finding);
}

static bool record_best(const Probe *probe, uint32_t ordinal) {
    MissSearch *search = probe->context;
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
    search->latest = finding;
    if (!search->nearest)
        search->nearest = finding;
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

// `most` is how many findings the rule may have.
static void record_miss(MissSearch *search, BestMatch *at, uint32_t most) {
    const RuleReport *rule_report = search->rule_report;
    search->latest = NULL;
    if (at->ordinal &&
        (rule_report->misses.count < most || find_miss(rule_report, at->finding.key)))
        probe_at(search, at, at->tolerance, record_best);
}

// Goes straight to the match that has the leader's number, and records it if it fails alike.
static bool record_if_alike(const Probe *probe, uint32_t ordinal) {
    MissSearch *search = probe->context;
    BestMatch *follower = search->best;
    if (ordinal != search->leader->ordinal)
        return true;
    keep_best(probe, ordinal);
    follower->is_final = follower->ordinal && follower->finding.key == search->leader->finding.key;
    return follower->is_final && record_best(probe, ordinal);
}

static void record_follower(MissSearch *search, BestMatch follower, uint32_t most) {
    uint32_t tolerance = search->leader->tolerance;
    uint64_t budget = search->leader->finding.weak ? WEAK_BUDGET : FOLLOWER_BUDGET;
    if (tolerance && search->follower_steps < budget) {
        BestMatch same = {.anchor = follower.anchor};
        search->follower_steps += probe_at(search, &same, tolerance, record_if_alike);
        if (same.is_final)
            return;
        for (tolerance = 1; tolerance <= MAX_TOLERANCE; tolerance++)
            search->follower_steps += try_tolerance(search, &follower, tolerance);
    }
    record_miss(search, &follower, most);
}

static void record_followers(MissSearch *search, uint32_t most) {
    Lookalikes *lookalikes = lookalikes_of(search, search->leader->anchor);
    for (uint32_t i = 0; i < lookalikes->followers.count; i++)
        record_follower(search, lookalikes->followers.items[i], most);
    lookalikes->followers.count = 0;
}

static void record_misses(MissSearch *search) {
    qsort(search->all, search->count, sizeof(BestMatch), by_nearness);
    uint32_t most = search->rule_report->misses.count + MOST_RECORDED;
    for (BestMatch *at = search->all; at < search->all + search->count; at++) {
        search->leader = at;
        record_miss(search, at, most);
        bool leads = at->tolerance || !at->is_final;
        if (leads && search->latest && may_be_shown(search->latest, search->nearest))
            record_followers(search, most);
    }
}

void find_misses(Explainer *explainer, RuleReport *rule_report, Sightings *sightings) {
    Analysis *analysis = explainer->plan->analysis;
    PoolMark mark = pool_mark(analysis->scratch);
    MissSearch search = {explainer, rule_report, .sightings = sightings};
    const Pattern *root = pattern_core(rule_report->rule->roots[0].pattern);
    rule_report->is_no_op = root->kind == PATTERN_CALL && is_dropped(explainer, root) == TRUTH_YES;
    explainer->claim++;
    list_anchors(&search);
    for (uint32_t tolerance = 1; tolerance <= MAX_TOLERANCE; tolerance++)
        run_round(&search, tolerance);
    record_misses(&search);
    pool_release(analysis->scratch, mark);
}
