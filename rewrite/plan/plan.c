// The life of a plan, and the small questions that all its stages ask.
#include "rewrite/plan/plan.h"

#include <assert.h>

const char refusal_names[REFUSAL_COUNT][WORD_SIZE] = {
    "", "guard", "users", "type", "cycle", "mutation", "alias", "effect", "autograd", "budget"};

Modes plan_modes(Plan *plan, NodeId node) {
    return graph_has(plan->graph, node, NODE_LIVE) ? memory_modes(plan->memory, node)
                                                   : plan->analysis->modes;
}

void plan_start(Plan *plan, const Rule *rule, NodeId anchor, uint64_t budget) {
    assert(!plan->marked.count); // the last plan has been cleared
    plan->analysis->planned_from = plan->graph->nodes.count;
    plan->analysis->origin = graph_origin(plan->graph, anchor);
    plan->analysis->modes = memory_modes(plan->memory, anchor);
    search_start(plan->search, rule, anchor, budget);
}

void plan_clear(Plan *plan) {
    for (uint32_t i = 0; i < plan->marked.count; i++)
        graph_node(plan->graph, plan->marked.items[i])->flags &= ~(uint32_t)MARKS;
    plan->marked.count = plan->matched.count = plan->pairs.count = plan->rewires.count = 0;
    plan->made.count = plan->retypes.count = plan->item_retypes.count = plan->placed.count = 0;
    plan->erased.count = plan->loosened.count = plan->alias_changes.count = 0;
    plan->lost_at = 0;
}
