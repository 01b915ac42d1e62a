// How near a match is to firing. This one measure chooses among the alternatives of a pattern, the
// pairings of its roots, and the places in the graph.
//
// A match of the whole pattern whose guards hold is nearest, and the more so the more checks it has
// passed. Any other earns points for each op that the graph has, or that a cause shows the model to
// have had, and loses some for each difference and each guard that is false. Of two with the same
// score, the one that lies closer together is nearer. Matches that fail alike get the same key.
#include <stdlib.h>

#include "check/explain/explainer.h"
#include "check/explain/guard_values.h"

enum {
    OP_POINTS = 4,
    GUARD_COST = 5,
    UNBOUND_COST = 2, // there is no telling whether the guards would hold
    // A difference within a written-out form makes the graph less like the op than one in the
    // rule's own text does. An op that differs there takes two that match to make up for it.
    FORM_VALUE_COST = 1,
    FORM_SHAPE_COST = 5,
    WHOLE_OP_POINTS = 1, // a written-out op explains more nodes than one of its parts
    // If the graph shows that PyTorch made every difference, the model had the whole pattern.
    EXPLAINED_POINTS = 8,
    SCORE_RANGE = 12, // a miss that is further behind the best one is not near
};

static const int difference_costs[] = {
    [DIFFERENCE_VALUE] = 6, [DIFFERENCE_GUARD] = 5,   [DIFFERENCE_OP] = 6,
    [DIFFERENCE_EXTRA] = 6, [DIFFERENCE_MISSING] = 7, [DIFFERENCE_PART] = 6,
    [DIFFERENCE_ROOT] = 5,  [DIFFERENCE_WRITTEN] = 1, [DIFFERENCE_REPLACED] = 1};

// What a cause takes off the cost, besides the points for the ops that it accounts for.
static const int cause_points[CAUSE_COUNT] = {
    [CAUSE_OVERLOAD] = 2, [CAUSE_IN_PLACE] = 2, [CAUSE_FUNCTIONALIZED] = 2, [CAUSE_UNFUSED] = 2,
    [CAUSE_DROPPED] = 3,  [CAUSE_FOLDED] = 2,   [CAUSE_FUSED] = 2};

// Counts the nodes of the match, and in `*parts` the ops of the pattern. Two of those may match one
// node, and are no worse for that.
static uint32_t count_nodes(Explainer *explainer, uint32_t *parts) {
    const Search *search = explainer->plan->search;
    uint32_t count = 0;
    explainer->stamp++;
    for (uint32_t i = 0; i < search->matched.count; i++) {
        const Matched *matched = &search->matched.items[i];
        if (analysis_is_result(search->analysis, matched->node))
            continue;
        NodeHistory *history = node_history(explainer, matched->node);
        bool is_new = history->stamp != explainer->stamp;
        bool is_call = matched->pattern->kind == PATTERN_CALL;
        count += is_new;
        *parts += is_new || (is_call && history->part != matched->pattern);
        history->stamp = explainer->stamp;
        history->part = matched->pattern;
    }
    return count;
}

uint32_t count_matched(Explainer *explainer) {
    return count_nodes(explainer, &(uint32_t){0});
}

static uint64_t mix_pointer(uint64_t hash, const void *pointer) {
    return hash_mix(hash + 1, (uintptr_t)pointer);
}

// Adds a difference to a finding's key. Which node was found does not count; its op does, unless
// the difference is one of value.
static uint64_t mix_difference(uint64_t hash, Explainer *explainer, const Difference *at) {
    // Whatever stands in place of a decomposed op, the reason is the same.
    if (at->cause == CAUSE_DECOMPOSED)
        return mix_pointer(hash, at->pattern);
    hash = mix_pointer(hash + pair_key(at->cause, at->kind),
                       at->pattern ? (const void *)at->pattern : at->guard);
    if (at->found.kind != VALUE_NODE)
        return at->wanted.kind == VALUE_NODE || value_has_items(at->found)
                   ? hash
                   : value_hash(hash, at->found);
    // Many written-out ops end in the same one.
    if (at->is_whole)
        return mix_pointer(hash, read_value(&explainer->idioms, at->found)->op->family);
    const Analysis *analysis = explainer->plan->analysis;
    const Op *op = at->kind == DIFFERENCE_VALUE ? NULL : op_at(analysis, at->found);
    return op ? hash_mix(hash, op->id) : hash;
}

// Whether the graph has another shape than the pattern there, and not just another value.
static bool is_structural(const Difference *difference) {
    DifferenceKind kind = difference->kind;
    if (kind == DIFFERENCE_GUARD || kind == DIFFERENCE_WRITTEN || kind == DIFFERENCE_REPLACED)
        return false;
    if (kind != DIFFERENCE_VALUE)
        return true;
    Value wanted = difference->wanted;
    Value found = difference->found;
    // None, as for a bias that is left out, is as much a value of the argument as a tensor is.
    if (wanted.kind == VALUE_UNSET || wanted.kind == VALUE_NONE || found.kind == VALUE_NONE)
        return false;
    return (wanted.kind == VALUE_NODE) != (found.kind == VALUE_NODE);
}

static int cost_of(const Rule *rule, const Difference *difference) {
    int cost = difference_costs[difference->kind] - cause_points[difference->cause];
    if (difference->kind == DIFFERENCE_VALUE && is_structural(difference))
        cost++;
    // The roots of a rule belong together only through the tensors that they share.
    if (difference->kind == DIFFERENCE_VALUE && difference->wanted.kind == VALUE_NODE)
        cost += rule->root_count > 1;
    // One op is too little to say that it went into a fusion.
    if (difference->cause == CAUSE_FUSED && difference->accounted == 1)
        cost += cause_points[CAUSE_FUSED];
    if (difference->is_whole)
        cost -= WHOLE_OP_POINTS;
    if (difference->form)
        cost += is_structural(difference) ? FORM_SHAPE_COST : FORM_VALUE_COST;
    return cost;
}

// How many ops that match it takes for the difference not to look like chance.
static uint32_t doubt_of(const Difference *difference) {
    if (!is_structural(difference))
        return 0;
    if (difference->cause == CAUSE_FUSED || difference->cause == CAUSE_UNFUSED)
        return difference->accounted == 1;
    if (difference->accounted)
        return 0;
    return difference->form ? 2 : 1;
}

// Whether an op of the pattern is absent, and the graph does not show what became of it.
static bool loses_op(const Difference *difference) {
    DifferenceKind kind = difference->kind;
    bool is_absent = kind == DIFFERENCE_OP || kind == DIFFERENCE_MISSING || kind == DIFFERENCE_PART;
    return is_absent && !difference->accounted && difference->cause != CAUSE_DROPPED;
}

// A pattern with many optional views and casts finds a few of those anywhere. So where it has lost
// several ops, only those that compute something speak for the match.
static bool is_by_chance(const Explainer *explainer) {
    const Search *search = explainer->plan->search;
    uint32_t lost = 0;
    for (const Difference *at = explainer->near.differences; at; at = at->earlier)
        lost += loses_op(at);
    if (lost < 2)
        return false;
    uint32_t computing = 0;
    for (uint32_t i = 0; i < search->matched.count; i++) {
        const CallInfo *info = analysis_call_info(search->analysis, search->matched.items[i].node);
        computing += info->kind == CALL_OP && !info->facts.aliases.count;
    }
    return computing < 2 * lost;
}

// How far apart the roots lie.
static uint64_t spread_of(const Search *search) {
    const Graph *graph = search->analysis->graph;
    NodeId anchor = graph_origin(graph, search->anchor);
    uint64_t spread = 0;
    for (uint32_t i = 0; i < search->rule->root_count; i++) {
        Value root = search_root(search, i);
        NodeId node = root.kind == VALUE_NODE ? graph_origin(graph, root.node) : anchor;
        spread += node > anchor ? node - anchor : anchor - node;
    }
    return spread;
}

// Decides between differences that cost the same.
static uint32_t strain_of(const Analysis *analysis, const Difference *difference) {
    if (!difference->pattern)
        return 0;
    // Of an optional op and what it wraps, it is the latter that the graph lacks.
    uint32_t strain = difference->pattern->depth;
    // One pointwise op is more likely meant for another than for a view or a reduction.
    const Op *found = difference->kind == DIFFERENCE_OP ? op_at(analysis, difference->found) : NULL;
    const Op *wanted = found ? difference->pattern->call->variants[0].op : NULL;
    if (found && ((found->possible_tags ^ wanted->possible_tags) & TAG_POINTWISE))
        strain++;
    return strain;
}

Finding score_pattern(Explainer *explainer) {
    const Search *search = explainer->plan->search;
    const Difference *differences = explainer->near.differences;
    uint32_t parts = 0;
    Finding finding = {.matched = count_nodes(explainer, &parts),
                       .exact = !differences,
                       .has_shape = true,
                       .spread = spread_of(search)};
    uint32_t doubt = 0;
    bool is_explained = differences != NULL;
    for (const Difference *at = differences; at; at = at->earlier) {
        finding.matched += at->accounted;
        parts += at->accounted;
        finding.score -= cost_of(search->rule, at);
        finding.spread += strain_of(search->analysis, at);
        finding.key = mix_difference(finding.key, explainer, at);
        if (at->accounted)
            finding.cause = at->cause;
        doubt += doubt_of(at);
        is_explained &= at->accounted != 0;
        if (at->kind == DIFFERENCE_GUARD)
            finding.guard = at->guard;
        else
            finding.has_shape = false;
    }
    finding.score += OP_POINTS * (int)parts;
    finding.score += is_explained && !doubt && parts > 1 ? EXPLAINED_POINTS : 0;
    finding.score -= differences && differences->unbinds ? UNBOUND_COST : 0;
    finding.weak = doubt >= finding.matched;
    if (is_by_chance(explainer)) {
        finding.weak = true;
        finding.score -= SCORE_RANGE;
    }
    finding.matched = doubt > finding.matched ? 0 : finding.matched;
    return finding;
}

void score_obstacles(Finding *finding, Obstacles *obstacles) {
    Verdict verdict = obstacles->verdict;
    if (verdict.refusal == REFUSAL_GUARD) {
        finding->score -=
            GUARD_COST + (obstacles->false_guards > 1) + (obstacles->false_guards > 2);
        verdict.expr = find_guard_fault(&obstacles->evaluator, verdict.expr, obstacles->frame).expr;
        finding->guard = finding->guard ? finding->guard : verdict.expr;
    } else if (finding->exact) {
        finding->score += checks_score(verdict.refusal ? verdict.refusal : REFUSAL_COUNT);
    }
    // Why a guard or an expression has no value may name a node, which differs in each layer.
    const char *why = verdict.expr ? NULL : verdict.why;
    finding->key = mix_pointer(mix_pointer(finding->key + verdict.refusal, why), verdict.expr);
}

bool is_nearer(const Finding *first, const Finding *second) {
    if (first->score != second->score)
        return first->score > second->score;
    return first->spread < second->spread;
}

static int by_order(const void *a, const void *b) {
    uint64_t first = ((const Location *)a)->order;
    uint64_t second = ((const Location *)b)->order;
    return (first > second) - (first < second);
}

static int by_nearness(const void *a, const void *b) {
    const Finding *first = *(Finding *const *)a;
    const Finding *second = *(Finding *const *)b;
    if (first->is_odd != second->is_odd)
        return first->is_odd ? -1 : 1;
    if (first->score != second->score)
        return first->score > second->score ? -1 : 1;
    if (first->places.count != second->places.count)
        return first->places.count > second->places.count ? -1 : 1;
    return by_order(first->places.items, second->places.items);
}

// Whether a miss is worth showing. One that differs from the pattern must be about as good as the
// rule's best match or miss on this graph.
static bool is_near(const RuleReport *rule_report, const Finding *miss, const Finding *best) {
    uint32_t most =
        best->matched > rule_report->fired.matched ? best->matched : rule_report->fired.matched;
    if (miss->exact || miss->is_odd)
        return true;
    if (miss->weak)
        return miss == best && !rule_report->fired.places.count;
    return 2 * miss->matched > most && (best->exact || miss->score + SCORE_RANGE > best->score);
}

bool may_be_shown(const Finding *miss, const Finding *best) {
    if (miss->exact || miss->score >= best->score)
        return true;
    return !miss->weak && 2 * miss->matched > best->matched;
}

static void sort_misses(RuleReport *rule_report) {
    qsort((void *)rule_report->misses.items, rule_report->misses.count, sizeof(Finding *),
          by_nearness);
}

void rank_misses(const Explanation *explanation, RuleReport *rule_report) {
    if (rule_report->fired.places.count)
        qsort(rule_report->fired.places.items, rule_report->fired.places.count, sizeof(Location),
              by_order);
    if (!rule_report->misses.count)
        return;
    sort_misses(rule_report);
    const Finding *best = rule_report->misses.items[0];
    mark_odd_misses(explanation, rule_report);
    sort_misses(rule_report);
    uint32_t count = 0;
    for (uint32_t i = 0; i < rule_report->misses.count; i++)
        if (rule_report->misses.items[i]->reasons.count &&
            is_near(rule_report, rule_report->misses.items[i], best))
            rule_report->misses.items[count++] = rule_report->misses.items[i];
    rule_report->misses.count = count;
    // The first place is the one that the reasons are about.
    for (uint32_t i = 0; i < count; i++) {
        Finding *miss = rule_report->misses.items[i];
        qsort(miss->places.items + 1, miss->places.count - 1, sizeof(Location), by_order);
    }
}
