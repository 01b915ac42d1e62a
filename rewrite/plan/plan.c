// The life of a plan, and the small questions that all its stages ask.
#include "rewrite/plan/plan.h"

const char refusal_names[REFUSAL_COUNT][WORD_SIZE] = {
    "", "guard", "users", "type", "cycle", "mutation", "alias", "effect", "autograd", "budget"};

NodeId plan_op_of(const Plan *plan, NodeId node) {
    while (subject_is_result(plan->subject, node))
        node = graph_input(plan->graph, node, 0);
    return node;
}

Modes plan_modes(Plan *plan, NodeId node) {
    return graph_has(plan->graph, node, NODE_LIVE) ? regions_modes(plan->regions, node)
                                                   : plan->subject->modes;
}

bool plan_keeps_origin(Plan *plan, const Pair *pair, Bond bond) {
    const Origin *old = &pair->origins[bond].old;
    const Origin *new = &pair->origins[bond].new;
    if (old->fresh || new->fresh)
        return old->fresh && new->fresh;
    return old->sure && new->sure &&subject_same_node(plan->subject, old->node, new->node);
}

void plan_start(Plan *plan, const Rule *rule, NodeId anchor, uint64_t budget) {
    plan->subject->planned_from = plan->graph->nodes.count;
    plan->subject->origin = graph_origin(plan->graph, anchor);
    plan->subject->modes = regions_modes(plan->regions, anchor);
    search_start(plan->search, rule, anchor, budget);
}

void plan_clear(Plan *plan) {
    for (uint32_t i = 0; i < plan->marked.count; i++)
        graph_node(plan->graph, plan->marked.items[i])->flags &= ~(uint32_t)MARKS;
    plan->marked.count = plan->matched.count = plan->pairs.count = plan->rewires.count = 0;
    plan->made.count = plan->retypes.count = plan->placed.count = 0;
    plan->erased.count = plan->loosened.count = 0;
}
