// The `autograd` refusal for a join: roots that had an op each, and are now computed by one.
//
// The backward pass of each root then visits the operands of all. Where it never went before, it
// may raise, or turn a gradient into NaN, or give zeros for a gradient that was None.
#include "rewrite/plan/heap.h"
#include "rewrite/safety/history.h"
#include "rewrite/safety/observers.h"

// Whether a gradient can flow back to a node. An answer is kept for the whole run, so all searches
// together are linear. A later rewrite may cut a path, but the original backward pass did take it.
typedef enum Flow { FLOW_UNKNOWN, FLOW_NONE, FLOW_ARRIVES } Flow;

// What is known of the gradient that comes back from one user.
static Flow flow_from(Plan *plan, NodeId user) {
    const Facts *facts = &analysis_call_info(plan->analysis, user)->facts;
    if (user == graph_last(plan->graph) || facts_write(facts))
        return FLOW_ARRIVES;
    if ((facts->certain_tags & TAG_DETACHES) || !may_need_grad(plan, user))
        return FLOW_NONE;
    return plan->flows.items[user];
}

// Searches depth first. `path` holds the use by which each node on it is left.
static bool is_idle(Plan *plan, NodeId root) {
    const Graph *graph = plan->graph;
    VEC_EXTEND(plan->analysis->pool, plan->flows, graph->nodes.count);
    IdVec path = {0};
    UseId use = graph_node(graph, root)->users;
    while (use || path.count) {
        if (!use) {
            use = path.items[--path.count];
            plan->flows.items[graph_user(graph, use)] = FLOW_NONE;
        }
        Flow flow = flow_from(plan, graph_user(graph, use));
        if (flow == FLOW_ARRIVES)
            break;
        if (flow == FLOW_NONE) {
            use = graph->uses.items[use].next;
            continue;
        }
        VEC_PUSH(plan->analysis->scratch, path, use);
        use = graph_node(graph, graph_user(graph, use))->users;
    }
    for (uint32_t i = 0; i < path.count; i++)
        plan->flows.items[graph_user(graph, path.items[i])] = FLOW_ARRIVES;
    return !use;
}

// A root that no backward pass goes through, if one may go through another; else 0.
static NodeId idle_root(Plan *plan) {
    NodeId idle = 0;
    bool some_is_read = false;
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        if (!graph_has(plan->graph, node, MARK_ROOT) || analysis_is_result(plan->analysis, node) ||
            !is_tracked(plan, node))
            continue;
        if (is_idle(plan, node))
            idle = node;
        else
            some_is_read = true;
    }
    return some_is_read ? idle : 0;
}

static void add_if_reader(Plan *plan, Table *readers, NodeId node) {
    for (uint32_t i = 0; i < graph_input_count(plan->graph, node); i++)
        if (table_get(readers, graph_input(plan->graph, node, i))) {
            table_add(plan->analysis->scratch, readers, node, plan);
            return;
        }
}

// Whether some root depends on the operand after the rewrite, but did not before it.
static bool is_gained(Plan *plan, NodeId operand) {
    Pool *scratch = plan->analysis->scratch;
    Table readers = {0};
    Heap matched = {.earliest_first = true};
    table_add(scratch, &readers, operand, plan);
    for (uint32_t i = 0; i < plan->matched.count; i++)
        if (plan->matched.items[i] != operand)
            heap_push(scratch, &matched, plan->graph, plan->matched.items[i]);
    while (matched.nodes.count)
        add_if_reader(plan, &readers, heap_pop(&matched, plan->graph));
    for (uint32_t i = 0; i < plan->made.count; i++)
        add_if_reader(plan, &readers, plan->made.items[i]);
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        if (table_get(&readers, plan->pairs.items[i].new) &&
            !table_get(&readers, plan->pairs.items[i].old))
            return true;
    return false;
}

// An operand of the replacement that passes the test and that some root gains, or 0.
static NodeId gained_operand(Plan *plan, bool (*passes)(Plan *, NodeId)) {
    const Graph *graph = plan->graph;
    NodeId harmless = 0;
    for (uint32_t i = 0; i < plan->made.count; i++)
        for (uint32_t j = 0; j < graph_input_count(graph, plan->made.items[i]); j++) {
            NodeId operand = graph_input(graph, plan->made.items[i], j);
            if (operand == harmless || !graph_has(graph, operand, NODE_LIVE) ||
                !passes(plan, operand))
                continue;
            if (is_gained(plan, operand))
                return operand;
            harmless = operand;
        }
    return 0;
}

Verdict check_join(Plan *plan) {
    if (plan->rule->root_count == 1 && search_root(plan->search, 0).kind != VALUE_LIST)
        return ACCEPTED;
    NodeId idle = idle_root(plan);
    if (idle && gained_operand(plan, may_need_grad))
        return refuse(REFUSAL_AUTOGRAD, "the backward pass would come to go through", idle);
    NodeId overwritten =
        plan->analysis->seen_writes ? gained_operand(plan, history_has_overwrite) : 0;
    return overwritten
               ? refuse(
                     REFUSAL_AUTOGRAD,
                     "a write has spoilt what the backward pass needs, and it would come to reach",
                     overwritten)
               : ACCEPTED;
}
