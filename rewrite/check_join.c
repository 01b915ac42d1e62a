// The `autograd` refusal for roots that one op comes to compute.
//
// The backward pass of each then visits the operands of all. That is harmless, unless a write has
// spoilt something that was saved in an operand's history: a pass that never went there now raises.
#include "rewrite/reach.h"

enum { MOST_IDLE_NODES = 32 };

static bool saves_in_vain(Plan *plan, NodeId node) {
    Subject *subject = plan->subject;
    NodeId op = plan_op_of(plan, node);
    Inputs saves = subject_facts(subject, node)->saves;
    NodeId write = subject_facts(subject, op)->saves_result
                       ? regions_find_write(plan->regions, node, op, WRITES_DECLARED)
                       : 0;
    for (uint32_t i = 0; i < saves.count && !write; i++)
        write = regions_find_write(plan->regions, graph_input(plan->graph, node, saves.items[i]),
                                   node, WRITES_DECLARED);
    return write != 0;
}

// Autograd keeps one history for a tensor and its views, so it is noted at their base.
static void trace_node(Plan *plan, NodeId node, NodeId *bases) {
    const Graph *graph = plan->graph;
    bool *spoilt = plan->spoilt.items;
    const Facts *facts = subject_facts(plan->subject, node);
    bool is_opaque = (facts->tags & TAG_OPAQUE) != 0;
    bool is_piece = subject_is_result(plan->subject, node) &&
                    !has_fresh_results(plan->subject, graph_input(graph, node, 0));
    bases[node] = is_piece ? bases[graph_input(graph, node, 0)]
                  : facts->aliases.count && !is_opaque
                      ? bases[graph_input(graph, node, facts->aliases.items[0])]
                      : node;
    bool inherits = false;
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
        inherits |= spoilt[bases[graph_input(graph, node, i)]];
    if (!(inherits || saves_in_vain(plan, node)) || !is_tracked(plan, node))
        return;
    spoilt[bases[node]] = true;
    for (uint32_t i = 0; i < facts->writes.count && !is_opaque; i++)
        spoilt[bases[graph_input(graph, node, facts->writes.items[i])]] = true;
}

// Once in a run: no rewrite spoils what was sound.
static void trace_histories(Plan *plan) {
    const Graph *graph = plan->graph;
    NodeId *bases = POOL_ARRAY(plan->subject->scratch, NodeId, graph->nodes.count);
    VEC_EXTEND(plan->subject->pool, plan->spoilt, graph->nodes.count);
    FOR_EACH_NODE (graph, node)
        trace_node(plan, node, bases);
    FOR_EACH_NODE (graph, node)
        plan->spoilt.items[node] = plan->spoilt.items[bases[node]];
}

void plan_inherit_histories(Plan *plan) {
    const Graph *graph = plan->graph;
    VEC_COVER(plan->subject->pool, plan->spoilt, graph->nodes.count);
    for (uint32_t i = 0; i < plan->made.count; i++) {
        NodeId node = plan->made.items[i];
        for (uint32_t j = 0; j < graph_input_count(graph, node); j++)
            plan->spoilt.items[node] |= plan->spoilt.items[graph_input(graph, node, j)];
    }
}

static void add_reader(Plan *plan, Table *readers, NodeId node) {
    if (table_get(readers, node))
        return;
    table_add(plan->subject->scratch, readers, node, plan);
    VEC_PUSH(plan->subject->pool, plan->walked, node);
}

// Whether some root comes to be computed from the operand, and was not.
static bool is_gained(Plan *plan, NodeId operand) {
    const Graph *graph = plan->graph;
    Table readers = {0};
    plan->walked.count = 0;
    add_reader(plan, &readers, operand);
    for (uint32_t i = 0; i < plan->walked.count; i++)
        FOR_EACH_USE (graph, plan->walked.items[i], use)
            if (graph_has(graph, graph_user(graph, use), MARK_MATCHED))
                add_reader(plan, &readers, graph_user(graph, use));
    for (uint32_t i = 0; i < plan->made.count; i++)
        for (uint32_t j = 0; j < graph_input_count(graph, plan->made.items[i]); j++) {
            NodeId input = graph_input(graph, plan->made.items[i], j);
            if (table_get(&readers, input))
                add_reader(plan, &readers, plan->made.items[i]);
        }
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        if (table_get(&readers, plan->pairs.items[i].new) &&
            !table_get(&readers, plan->pairs.items[i].old))
            return true;
    return false;
}

static NodeId gained_spoilt_operand(Plan *plan) {
    const Graph *graph = plan->graph;
    if (!plan->spoilt.count)
        trace_histories(plan);
    NodeId harmless = 0;
    for (uint32_t i = 0; i < plan->made.count; i++)
        for (uint32_t j = 0; j < graph_input_count(graph, plan->made.items[i]); j++) {
            NodeId operand = graph_input(graph, plan->made.items[i], j);
            if (operand == harmless || !graph_has(graph, operand, NODE_LIVE) ||
                !plan->spoilt.items[operand])
                continue;
            if (is_gained(plan, operand))
                return operand;
            harmless = operand;
        }
    return 0;
}

// Whether the node leads to no output and no write. Past the allowance it is taken to lead to one.
static bool is_idle(Plan *plan, NodeId node, uint32_t *allowance) {
    if (!*allowance || node == graph_last(plan->graph))
        return false;
    --*allowance;
    FOR_EACH_USE (plan->graph, node, use) {
        NodeId user = graph_user(plan->graph, use);
        if (facts_write(&subject_meaning(plan->subject, user)->facts) ||
            !is_idle(plan, user, allowance))
            return false;
    }
    return true;
}

// No backward pass goes through an idle root, so an unknown call may have spoilt what lies behind
// it. This gives such a root, or 0.
static NodeId idle_root(Plan *plan) {
    NodeId idle = 0;
    bool some_is_read = false;
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        uint32_t allowance = MOST_IDLE_NODES;
        if (!graph_has(plan->graph, node, MARK_ROOT) || subject_is_result(plan->subject, node) ||
            !may_need_grad(plan, node))
            continue;
        if (is_idle(plan, node, &allowance))
            idle = node;
        else
            some_is_read = true;
    }
    return some_is_read ? idle : 0;
}

Verdict check_join(Plan *plan) {
    if (!plan->made.count ||
        (plan->rule->root_count == 1 && search_root(plan->search, 0).kind != VALUE_LIST))
        return ACCEPTED;
    NodeId operand = gained_spoilt_operand(plan);
    if (operand)
        return refuse(REFUSAL_AUTOGRAD,
                      "a write has spoilt what the backward pass needs, and it would come to reach",
                      operand);
    NodeId idle = plan->subject->seen_tags & TAG_OPAQUE ? idle_root(plan) : 0;
    return idle ? refuse(REFUSAL_AUTOGRAD, "the backward pass might come to reach the unused value",
                         idle)
                : ACCEPTED;
}
