// Where a rewrite's nodes go.
//
// They go together, at the first place that follows the first root and all that they read. Users
// of a root that lie before that place move behind it, with whatever depends on them up to there.
// The search is bounded by those two positions, as in Pearce and Kelly's algorithm, and a cycle
// shows while the new and the moving nodes are sorted.
#include <assert.h>
#include <stdlib.h>

#include "rewrite/plan/plan.h"

static void raise_to(const Graph *graph, NodeId *bound, NodeId node) {
    if (graph_has(graph, node, NODE_LIVE) && graph_before(graph, *bound, node))
        *bound = node;
}

static void lower_to(const Graph *graph, NodeId *bound, NodeId node) {
    if (!*bound || graph_before(graph, node, *bound))
        *bound = node;
}

static void find_bounds(Plan *plan) {
    const Graph *graph = plan->graph;
    plan->first = plan->last = plan->place = 0;
    plan->has_side_effects = false;
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        lower_to(graph, &plan->place, plan_op_of(plan, plan->pairs.items[i].old));
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        const CallInfo *info = analysis_call_info(plan->analysis, node);
        if (info->kind == CALL_RESULT)
            continue;
        plan->has_side_effects |= info->has_side_effects;
        lower_to(graph, &plan->first, node);
        raise_to(graph, &plan->last, node);
        // An effect that is made again keeps its place.
        if ((info->facts.tags & TAGS_OF_EFFECTS) && plan_erases(plan, node))
            raise_to(graph, &plan->place, node);
    }
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        raise_to(graph, &plan->place, plan->pairs.items[i].new);
    for (uint32_t i = 0; i < plan->made.count; i++) {
        const CallInfo *info = analysis_call_info(plan->analysis, plan->made.items[i]);
        plan->has_side_effects |= info->has_side_effects;
        for (uint32_t j = 0; j < info->input_count; j++)
            raise_to(graph, &plan->place, graph_input(graph, plan->made.items[i], j));
    }
    raise_to(graph, &plan->last, plan->place);
}

// A node of the graph that must move behind the new nodes.
typedef struct Mover {
    uint64_t order;
    NodeId node;
} Mover;

typedef VEC(Mover) MoverVec;

static void add_mover(Plan *plan, MoverVec *movers, NodeId node) {
    if (graph_before(plan->graph, plan->place, node) || graph_has(plan->graph, node, MARK_MOVING) ||
        plan_erases(plan, node))
        return;
    plan_mark(plan, node, MARK_MOVING);
    plan->has_side_effects |= analysis_call_info(plan->analysis, node)->has_side_effects;
    VEC_PUSH(plan->analysis->scratch, *movers, (Mover){graph_node(plan->graph, node)->order, node});
}

static int compare_movers(const void *a, const void *b) {
    return ((const Mover *)a)->order < ((const Mover *)b)->order ? -1 : 1;
}

// The rewires of the moving nodes, by use.
static Table index_rewires(Plan *plan) {
    Table table = {0};
    for (uint32_t i = 0; i < plan->rewires.count; i++)
        if (graph_has(plan->graph, graph_user(plan->graph, plan->rewires.items[i].use),
                      MARK_MOVING))
            table_add(plan->analysis->scratch, &table, plan->rewires.items[i].use,
                      &plan->rewires.items[i]);
    return table;
}

// Pushes the node's inputs that still need a place. If one closes a cycle, gives a node on that.
static NodeId push_inputs(Plan *plan, const Table *rewires, NodeId node) {
    const Graph *graph = plan->graph;
    for (uint32_t i = graph_input_count(graph, node); i-- > 0;) {
        const Rewire *rewire = table_get(rewires, graph_node(graph, node)->inputs + i);
        NodeId input = rewire ? rewire->value : graph_input(graph, node, i);
        if (!graph_has(graph, input, MARK_NEW | MARK_MOVING) ||
            graph_has(graph, input, MARK_PLACED))
            continue;
        if (graph_has(graph, input, MARK_VISITING))
            return graph_has(graph, input, MARK_MOVING) ? input : node;
        VEC_PUSH(plan->analysis->pool, plan->stack, input);
    }
    return 0;
}

// Places a node after its inputs, as far as a cycle allows. Returns a node on a cycle, or 0.
static NodeId place_node(Plan *plan, const Table *rewires, NodeId start) {
    NodeId on_cycle = 0;
    VEC_PUSH(plan->analysis->pool, plan->stack, start);
    while (plan->stack.count) {
        NodeId node = VEC_LAST(plan->stack);
        if (!graph_has(plan->graph, node, MARK_VISITING)) {
            plan_mark(plan, node, MARK_VISITING);
            NodeId found = push_inputs(plan, rewires, node);
            on_cycle = on_cycle ? on_cycle : found;
            continue;
        }
        plan->stack.count--;
        if (!graph_has(plan->graph, node, MARK_PLACED))
            VEC_PUSH(plan->analysis->pool, plan->placed, node);
        plan_mark(plan, node, MARK_PLACED);
    }
    return on_cycle;
}

Verdict plan_place(Plan *plan) {
    const Graph *graph = plan->graph;
    find_bounds(plan);
    MoverVec movers = {0};
    for (uint32_t i = 0; i < plan->rewires.count; i++)
        add_mover(plan, &movers, graph_user(graph, plan->rewires.items[i].use));
    if (!movers.count) {
        for (uint32_t i = 0; i < plan->made.count; i++)
            VEC_PUSH(plan->analysis->pool, plan->placed, plan->made.items[i]);
        return ACCEPTED;
    }
    for (uint32_t i = 0; i < movers.count; i++)
        FOR_EACH_USE (graph, movers.items[i].node, use)
            add_mover(plan, &movers, graph_user(graph, use));
    qsort(movers.items, movers.count, sizeof *movers.items, compare_movers);
    Table rewires = index_rewires(plan);
    NodeId on_cycle = 0;
    for (uint32_t i = 0; i < plan->made.count + movers.count; i++) {
        NodeId node =
            i < plan->made.count ? plan->made.items[i] : movers.items[i - plan->made.count].node;
        NodeId found = place_node(plan, &rewires, node);
        on_cycle = on_cycle ? on_cycle : found;
    }
    // s = a + b
    // s + s.relu()  →  one op for both sums
    if (on_cycle)
        return refuse(REFUSAL_CYCLE, "the replacement would depend on itself, through", on_cycle);
    assert(plan->placed.count == plan->made.count + movers.count);
    return ACCEPTED;
}
