// Finding a rule's nearest misses.
//
// Each node is tried as the rule's anchor, first with no differences, then with one, and so on.
// A node keeps its best match; nodes whose matches fail alike are one finding. Only the best
// findings are put into words, by running their searches again.
#include <stdlib.h>

#include "check/attempt.h"
#include "check/survey.h"

enum {
    MAX_TOLERANCE = 3,
    EXACT_BUDGET = 1000000, // search steps at one node
    NEAR_BUDGET = 100000,
    ROUND_BUDGET = 4000000,   // for one rule and one tolerance
    SHARED_BUDGET = 20000000, // for all rules and one tolerance
    SCAN_STEPS = 32,          // so that a budget is also a number of nodes
};

// The best match at one node.
typedef struct Nearest {
    NodeId anchor;
    uint32_t progress;
    uint32_t tolerance, ordinal; // which match it is; the ordinal is 0 while there is none
    bool is_final;               // more differences can explain no more
    Finding finding;             // without words
} Nearest;

typedef struct Anchors {
    Nearest *items;
    uint32_t count;
} Anchors;

// One search at one node.
typedef struct Scan {
    Survey *survey;
    Account *account;
    Nearest *nearest;
    uint32_t tolerance;
    // Called for each match, with its ordinal, until it returns false.
    bool (*visit)(struct Scan *scan, uint32_t ordinal);
} Scan;

static IdVec matched_nodes(const Survey *survey, Pool *pool) {
    const Search *search = survey->plan->search;
    IdVec nodes = {0};
    for (uint32_t i = 0; i < search->matched.count; i++)
        if (graph_has(survey->plan->graph, search->matched.items[i].node, NODE_LIVE))
            VEC_PUSH(pool, nodes, search->matched.items[i].node);
    return nodes;
}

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

static bool keep_chance(Scan *scan, uint32_t ordinal) {
    (void)ordinal;
    Survey *survey = scan->survey;
    Pool *pool = survey->plan->subject->pool;
    if (plan_consider(survey->plan).refusal || !survey->plan->pairs.count)
        return true;
    Chance chance = {scan->account, scan->nearest->anchor, count_matched(survey),
                     matched_nodes(survey, pool)};
    VEC_PUSH(pool, survey->chances, chance);
    return false;
}

static void visit_matches(void *argument) {
    Scan *scan = argument;
    Plan *plan = scan->survey->plan;
    Near *near = &scan->survey->near;
    const Rule *rule = scan->account->rule;
    near_start(near, rule, scan->nearest->anchor, scan->tolerance,
               runs_in(rule, plan->subject->stage), scan->tolerance ? NEAR_BUDGET : EXACT_BUDGET);
    for (uint32_t ordinal = 1, goes_on = true; goes_on && near_next(near); ordinal++) {
        PoolMark mark = pool_mark(plan->subject->scratch);
        NodeId planned = plan->graph->nodes.count;
        goes_on = scan->visit(scan, ordinal);
        plan->search->steps += plan->search->matched.count;
        plan_clear(plan);
        graph_discard_from(plan->graph, planned);
        pool_release(plan->subject->scratch, mark);
    }
}

// A match that no run would consider may make an expression fail: that ends the scan alone.
// Returns the steps that it took.
static uint64_t run_scan(Scan scan) {
    Plan *plan = scan.survey->plan;
    const Host *host = plan->subject->host;
    Host muted = without_externs(host);
    PoolMark mark = pool_mark(plan->subject->scratch);
    Mutation mode = plan->mutation;
    plan->subject->host = scan.tolerance ? &muted : host;
    scan.survey->near.over_budget = false;
    attempt_quietly(plan->subject->pool->report, visit_matches, &scan);
    plan->subject->host = host;
    plan->mutation = mode;
    plan_clear(plan);
    near_finish(&scan.survey->near);
    pool_release(plan->subject->scratch, mark);
    return plan->search->steps;
}

static bool has_op_of(const Meaning *meaning, const Pattern *pattern) {
    while (pattern->inner)
        pattern = pattern->inner;
    if (pattern->kind == PATTERN_EITHER)
        return has_op_of(meaning, pattern->children[0]) || has_op_of(meaning, pattern->children[1]);
    for (uint32_t i = 0; pattern->kind == PATTERN_CALL && i < pattern->call->count; i++)
        for (uint32_t j = 0; j < meaning->reading_count; j++)
            if (ref_covers(pattern->call->variants[i].named, &meaning->readings[j].op->ref))
                return true;
    return false;
}

// By meaning: whether a node has an op that the rule's anchor can end in.
static const bool *find_anchors(Subject *subject, const Rule *rule) {
    bool *anchors = POOL_ARRAY(subject->scratch, bool, subject->meanings.count);
    for (uint32_t i = 1; i < subject->meanings.count; i++)
        anchors[i] = has_op_of(subject->meanings.items[i], rule->roots[rule->anchor].pattern);
    return anchors;
}

// Whether a run would search for the rule at the node.
static bool is_labelled(const Survey *survey, const Rule *rule, NodeId node) {
    const State *state = labels_state(survey->plan->search->labels, node);
    for (uint32_t i = 0; i < state->rule_count; i++)
        if (state->rules[i] == rule)
            return true;
    return false;
}

static uint64_t round_budget(const Survey *survey) {
    uint64_t share = SHARED_BUDGET / survey->explanation->accounts.count;
    return share < ROUND_BUDGET ? share : ROUND_BUDGET;
}

void survey_chances(Survey *survey, Account *account) {
    Subject *subject = survey->plan->subject;
    PoolMark mark = pool_mark(subject->scratch);
    const bool *anchors = find_anchors(subject, account->rule);
    uint64_t steps = 0;
    FOR_EACH_NODE (subject->graph, node) {
        if (!anchors[subject->nodes.items[node].meaning])
            continue;
        account->root_occurs = true;
        if (steps < ROUND_BUDGET && is_labelled(survey, account->rule, node))
            steps +=
                run_scan((Scan){survey, account, &(Nearest){.anchor = node}, .visit = keep_chance});
    }
    pool_release(subject->scratch, mark);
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

static Finding *find_miss(const Account *account, uint64_t key) {
    for (uint32_t i = 0; i < account->misses.count; i++)
        if (account->misses.items[i]->key == key)
            return account->misses.items[i];
    return NULL;
}

static Finding *add_miss(Survey *survey, Account *account, const Finding *like) {
    Finding *finding = pool_copy(survey->explanation->pool, like, sizeof *like);
    VEC_PUSH(survey->explanation->pool, account->misses, finding);
    return finding;
}

static void add_place(Survey *survey, Finding *finding, NodeId node) {
    Spot spot = spot_of(survey, node);
    VEC_PUSH(survey->explanation->pool, finding->places, spot);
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
    IdVec nodes = matched_nodes(survey, survey->plan->subject->scratch);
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
        if (at->is_final || (tolerance != 1 && !at->progress))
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
    Subject *subject = survey->plan->subject;
    const bool *anchors = find_anchors(subject, account->rule);
    Anchors all = {pool_take(subject->scratch, subject->graph->live_count * sizeof(Nearest)), 0};
    uint64_t rooms[] = {round_budget(survey) / SCAN_STEPS, round_budget(survey) / SCAN_STEPS};
    FOR_EACH_NODE (subject->graph, node) {
        MeaningKind kind = subject_meaning(subject, node)->kind;
        bool has_op = anchors[subject->nodes.items[node].meaning];
        account->root_occurs |= has_op;
        if ((kind != MEANING_OP && kind != MEANING_OPAQUE) ||
            !(rooms[has_op] || (has_op && is_labelled(survey, account->rule, node))))
            continue;
        rooms[has_op] -= rooms[has_op] != 0;
        all.items[all.count++] = (Nearest){.anchor = node, .progress = has_op};
    }
    return all;
}

void survey_misses(Survey *survey, Account *account) {
    Subject *subject = survey->plan->subject;
    PoolMark mark = pool_mark(subject->scratch);
    Anchors all = list_anchors(survey, account);
    uint32_t most = runs_in(account->rule, subject->stage) ? MAX_TOLERANCE : 0;
    for (uint32_t tolerance = 0; tolerance <= most; tolerance++)
        run_round(survey, account, all, tolerance);
    record_misses(survey, account, all);
    pool_release(subject->scratch, mark);
}

// The latest node of the match that another rule rewrote, or 0 if the rule itself rewrote one.
static NodeId taken_node(Survey *survey, const Chance *chance) {
    NodeId taken = 0;
    for (uint32_t i = 0; i < chance->nodes.count; i++) {
        const Rule *taker = survey_history(survey, chance->nodes.items[i])->taker;
        if (taker == chance->account->rule)
            return 0;
        taken = taker && !taken ? chance->nodes.items[i] : taken;
    }
    return taken;
}

void survey_lost_chances(Survey *survey) {
    for (uint32_t i = 0; i < survey->chances.count; i++) {
        const Chance *chance = &survey->chances.items[i];
        NodeId taken = taken_node(survey, chance);
        if (!taken)
            continue;
        uint64_t key = mix_pointer(0, survey_history(survey, taken)->taker);
        Finding *finding = find_miss(chance->account, key);
        if (!finding) {
            Finding like = {key, 2 * REFUSED_POINTS, chance->matched, .exact = true};
            finding = add_miss(survey, chance->account, &like);
            VEC_PUSH(survey->explanation->pool, finding->reasons,
                     reason_of_taking(survey, chance->account->rule, chance->anchor, taken));
        }
        add_place(survey, finding, chance->anchor);
    }
}
