#include "rewrite/lineage.h"

static const Ancestor *ancestors_of(const Lineage *lineage, NodeId node) {
    return node < lineage->by_node.count ? lineage->by_node.items[node] : NULL;
}

static bool has_rule(const Ancestor *ancestors, const Rule *rule) {
    while (ancestors && ancestors->rule != rule)
        ancestors = ancestors->next;
    return ancestors != NULL;
}

static const Ancestor *with_rule(Pool *pool, const Ancestor *ancestors, const Rule *rule) {
    if (has_rule(ancestors, rule))
        return ancestors;
    return pool_copy(pool, &(Ancestor){rule, ancestors}, sizeof(Ancestor));
}

bool lineage_forbids(const Lineage *lineage, const Search *search) {
    for (uint32_t i = 0; search->rule->once && i < search->matched.count; i++)
        if (has_rule(ancestors_of(lineage, search->matched.items[i].node), search->rule))
            return true;
    return false;
}

void lineage_record(Lineage *lineage, const Plan *plan) {
    Pool *pool = plan->analysis->pool;
    const Ancestor *all = plan->rule->once ? with_rule(pool, NULL, plan->rule) : NULL;
    for (uint32_t i = 0; i < plan->matched.count; i++)
        for (const Ancestor *at = ancestors_of(lineage, plan->matched.items[i]); at; at = at->next)
            all = with_rule(pool, all, at->rule);
    if (!all)
        return;
    VEC_EXTEND(pool, lineage->by_node, plan->graph->nodes.count);
    for (uint32_t i = 0; i < plan->made.count; i++)
        lineage->by_node.items[plan->made.items[i]] = all;
    // A root that the replacement reads is now a part of it.
    for (uint32_t i = 0; i < plan->matched.count; i++)
        if (graph_has(plan->graph, plan->matched.items[i], MARK_REPLACED))
            lineage->by_node.items[plan->matched.items[i]] = all;
}

void lineage_merge(Lineage *lineage, const Plan *plan) {
    Pool *pool = plan->analysis->pool;
    const Pair *pair = plan->pairs.items;
    for (const Ancestor *at = ancestors_of(lineage, pair->old); at; at = at->next) {
        VEC_EXTEND(pool, lineage->by_node, plan->graph->nodes.count);
        const Ancestor **all = &lineage->by_node.items[pair->new];
        *all = with_rule(pool, *all, at->rule);
    }
}
