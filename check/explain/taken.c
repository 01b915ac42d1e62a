// Misses whose nodes another rule rewrote.
//
// The final graph no longer shows them, so each rule's matches and misses are also found in the
// graph as it came. After the run, those that lost a node to another rule join the rule's misses.
#include "check/explain/explainer.h"

static Sightings *sightings_of(Explainer *explainer, const Rule *rule) {
    VEC_EXTEND(explainer->plan->analysis->pool, explainer->sightings, rule->index + 1);
    return &explainer->sightings.items[rule->index];
}

void sight_matches(Explainer *explainer, RuleReport *rule_report) {
    const Rule *rule = rule_report->rule;
    bool has_rivals = explainer->plan->search->labels->automaton->program->rules.count > 1;
    if (has_rivals)
        find_misses(explainer, &(RuleReport){.rule = rule}, sightings_of(explainer, rule));
}

static bool has_rule(const Rules *rules, const Rule *rule) {
    for (uint32_t i = 0; rules && i < rules->count; i++)
        if (rules->items[i] == rule)
            return true;
    return false;
}

bool comes_of(Explainer *explainer, NodeId node, const Rule *rule) {
    return maker_of(explainer, node) && has_rule(node_history(explainer, node)->ancestry, rule);
}

// Of the nodes that the plan makes.
static const Rules *find_ancestry(Explainer *explainer) {
    const Plan *plan = explainer->plan;
    Rules *rules = POOL_NEW(plan->analysis->pool, Rules);
    VEC_PUSH(plan->analysis->pool, *rules, plan->rule);
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        const Rules *earlier = node_history(explainer, plan->matched.items[i])->ancestry;
        for (uint32_t j = 0; earlier && j < earlier->count; j++)
            if (!has_rule(rules, earlier->items[j]))
                VEC_PUSH(plan->analysis->pool, *rules, earlier->items[j]);
    }
    return rules;
}

void note_rewrite(Explainer *explainer) {
    const Plan *plan = explainer->plan;
    GraphRecord *record = explainer->record;
    VEC_EXTEND(explainer->explanation->pool, record->makers, plan->graph->nodes.count);
    const Rules *ancestry = find_ancestry(explainer);
    for (uint32_t i = 0; i < plan->made.count; i++) {
        record->makers.items[plan->made.items[i]] = plan->rule;
        node_history(explainer, plan->made.items[i])->ancestry = ancestry;
    }
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (graph_has(plan->graph, pair->new, MARK_NEW))
            node_history(explainer, pair->new)->replaces = pair->old;
    }
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        if (!plan_erases(plan, node) && !graph_has(plan->graph, node, MARK_REPLACED))
            continue;
        node_history(explainer, node)->rewriter = plan->rule;
        node_history(explainer, node)->rewritten_at = plan->search->anchor;
    }
}

// The latest node of the sighting that another rule rewrote, or 0 if the rule itself rewrote one.
// A miss loses its anchor too where it is only the anchor's op that differs.
static NodeId taken_node(Explainer *explainer, const Rule *rule, const Sighting *sighting) {
    NodeId taken = 0;
    for (uint32_t i = 0; i <= sighting->nodes.count; i++) {
        NodeId node = i < sighting->nodes.count ? sighting->nodes.items[i] : sighting->anchor;
        const Rule *rewriter = node_history(explainer, node)->rewriter;
        if (rewriter == rule)
            return 0;
        if (rewriter && !taken)
            taken = node;
    }
    return taken;
}

static void add_taken(Explainer *explainer, RuleReport *rule_report, const Sighting *sighting,
                      NodeId taken) {
    Pool *pool = explainer->explanation->pool;
    Finding like = *sighting->finding;
    if (like.would_fire) {
        like.key = (uintptr_t)node_history(explainer, taken)->rewriter;
        like.score = checks_score(REFUSAL_COUNT + 1);
    } else if (!claim_nodes(explainer, &sighting->nodes, like.score)) {
        return; // the final graph has a miss there that is as near
    }
    Finding *finding = find_miss(rule_report, like.key);
    if (!finding) {
        finding = add_miss(explainer, rule_report,
                           &(Finding){like.key, like.score, like.matched, like.exact, like.weak,
                                      .cause = like.cause, .picture = like.picture});
        for (uint32_t i = 0; i < like.reasons.count; i++)
            VEC_PUSH(pool, finding->reasons, like.reasons.items[i]);
        VEC_PUSH(pool, finding->reasons,
                 reason_of_taking(explainer, rule_report->rule, sighting->anchor, taken,
                                  like.would_fire));
    }
    VEC_PUSH(pool, finding->places, sighting->place);
}

void collect_misses(Explainer *explainer, RuleReport *rule_report) {
    const Rule *rule = rule_report->rule;
    const Sightings sightings = *sightings_of(explainer, rule);
    // The nearest come last, and so have the last word on a node.
    for (uint32_t i = sightings.count; i-- > 0;) {
        const Sighting *sighting = &sightings.items[i];
        for (uint32_t j = 0; j < sighting->nodes.count; j++) {
            NodeHistory *history = node_history(explainer, sighting->nodes.items[j]);
            history->lost_by = rule;
            history->lost_score = sighting->finding->score;
        }
    }
    find_misses(explainer, rule_report, NULL);
    for (uint32_t i = 0; i < sightings.count; i++) {
        NodeId taken = taken_node(explainer, rule, &sightings.items[i]);
        if (taken)
            add_taken(explainer, rule_report, &sightings.items[i], taken);
    }
}
