#include "rewrite/safety/origins.h"

Origin origin_of(Plan *plan, NodeId node, AliasKind kind) {
    const Graph *graph = plan->graph;
    bool sure = true;
    bool unseen = true;
    while (graph_has(graph, node, MARK_MATCHED | MARK_NEW)) {
        unseen &= !graph_has(graph, node, MARK_KEPT);
        Derivation derivation = alias_derive(plan->analysis, node, kind, BY_TYPES);
        if (derivation.truth == TRUTH_NO)
            return (Origin){node, unseen && plan_owns(plan, plan_op_of(plan, node)), sure};
        if (derivation.sources.count > 1)
            return (Origin){node, false, false};
        sure &= derivation.truth == TRUTH_YES;
        node = graph_input(graph, node, derivation.sources.items[0]);
    }
    return (Origin){node, false, sure};
}

bool keeps_origin(Plan *plan, const Pair *pair, AliasKind kind) {
    const Origin *old = &pair->origins[kind].old;
    const Origin *new = &pair->origins[kind].new;
    if (old->fresh || new->fresh)
        return old->fresh && new->fresh;
    if (!old->sure || !new->sure)
        return false;
    return analysis_same_node(plan->analysis, old->node, new->node);
}

static void add_change(Plan *plan, const Pair *pair, AliasKind kind, Origin other) {
    if (!other.fresh)
        VEC_PUSH(plan->analysis->pool, plan->alias_changes, (AliasChange){pair, kind, other.node});
}

// A value that has storage of its own is also a tensor of its own.
static inline Origin identity_of(Plan *plan, NodeId node, Origin storage) {
    return storage.fresh && storage.node == node ? storage : origin_of(plan, node, ALIAS_IDENTITY);
}

void find_origins(Plan *plan) {
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        Pair *pair = &plan->pairs.items[i];
        Origins storage = {origin_of(plan, pair->old, ALIAS_STORAGE),
                           origin_of(plan, pair->new, ALIAS_STORAGE)};
        pair->origins[ALIAS_STORAGE] = storage;
        pair->origins[ALIAS_IDENTITY] = (Origins){identity_of(plan, pair->old, storage.old),
                                                  identity_of(plan, pair->new, storage.new)};
        for (AliasKind kind = 0; (int)kind < PLANNED_ALIAS_KINDS; kind++) {
            if (keeps_origin(plan, pair, kind) ||
                analysis_call_info(plan->analysis, pair->old)->value_class == CLASS_SCALAR)
                continue;
            add_change(plan, pair, kind, pair->origins[kind].new);
            add_change(plan, pair, kind, pair->origins[kind].old);
        }
    }
}

uint64_t value_key(Plan *plan, NodeId node) {
    if (!analysis_is_result(plan->analysis, node))
        return pair_key(node, 0);
    return pair_key(graph_input(plan->graph, node, 0),
                    (uint32_t)analysis_result_index(plan->analysis, node) + 1);
}

uint32_t replacement_reads(const Plan *plan, NodeId node) {
    uint32_t count = 0;
    if (plan_erases(plan, node))
        return 0;
    for (uint32_t i = 0; i < plan->made.count; i++)
        for (uint32_t j = 0; j < graph_input_count(plan->graph, plan->made.items[i]); j++)
            count += graph_input(plan->graph, plan->made.items[i], j) == node;
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        count += plan->pairs.items[i].new == node;
    return count;
}
