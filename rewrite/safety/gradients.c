// Which values may need a gradient, where their types do not say.
#include "rewrite/safety/safety.h"

enum { MOST_VIEWS = 16 };

// What the node's type says, or MAYBE.
static Truth stated_need(Analysis *analysis, NodeId node) {
    const Type *type = analysis_type(analysis, node);
    if (type->grad != GRAD_UNKNOWN)
        return truth_of(type->grad == GRAD_NEEDED);
    if (analysis->for_inference && graph_has(analysis->graph, node, NODE_LIVE))
        return TRUTH_NO;
    bool is_exact = type->kind == TYPE_TENSOR && type->dtype->class != DTYPE_FLOAT &&
                    type->dtype->class != DTYPE_COMPLEX;
    return is_exact || analysis_call_info(analysis, node)->value_class == CLASS_SCALAR
               ? TRUTH_NO
               : TRUTH_MAYBE;
}

// Whether the node's op gives a result without a gradient, whatever its inputs need.
static bool cuts_gradient(Plan *plan, NodeId node) {
    const CallInfo *info = analysis_call_info(plan->analysis, node);
    if (info->kind != CALL_OP)
        return false;
    if ((info->facts.certain_tags & TAG_DETACHES) || !info->input_count)
        return true;
    bool is_off = plan->analysis->for_inference || plan_modes(plan, node).grad_off == TRUTH_YES;
    return is_off && !analysis_facts(plan->analysis, node)->aliases.count;
}

// Whether a write in grad mode may give the node's storage a gradient.
static bool may_gain_gradient(Plan *plan, NodeId node) {
    Memory *memory = plan->memory;
    NodeId write = memory_find_write(memory, node, node, WRITES_DECLARED);
    return write && (memory_modes(memory, write).grad_off != TRUTH_YES ||
                     chain_at(&memory->modes, write) != chain_at(&memory->modes, node));
}

static bool some_input_may_need(Plan *plan, NodeId node) {
    for (uint32_t i = 0; i < graph_input_count(plan->graph, node); i++)
        if (stated_need(plan->analysis, graph_input(plan->graph, node, i)) != TRUTH_NO)
            return true;
    return !graph_input_count(plan->graph, node);
}

// For a node outside the match: it follows views to their base, and looks one step further. Writes
// are the dearest to ask about, so they come last.
static bool far_node_may_need(Plan *plan, NodeId node, int depth) {
    const CallInfo *info = analysis_call_info(plan->analysis, node);
    Truth stated = stated_need(plan->analysis, node);
    if (stated != TRUTH_MAYBE)
        return stated == TRUTH_YES;
    if (!call_is_computed(info) || depth == MOST_VIEWS)
        return true;
    if (cuts_gradient(plan, node))
        return may_gain_gradient(plan, node);
    // It is itself a write that may give its input a gradient.
    if (info->is_update && plan_modes(plan, node).grad_off != TRUTH_YES &&
        stated_need(plan->analysis, analysis_aliased_input(plan->analysis, node)) == TRUTH_MAYBE)
        return true;
    Inputs aliases = analysis_facts(plan->analysis, node)->aliases;
    bool is_view = aliases.count == 1 &&
                   (info->input_count == 1 || plan_modes(plan, node).grad_off == TRUTH_YES);
    bool inherits =
        is_view || info->kind == CALL_RESULT
            ? far_node_may_need(
                  plan, graph_input(plan->graph, node, is_view ? aliases.items[0] : 0), depth + 1)
            : some_input_may_need(plan, node);
    return inherits || may_gain_gradient(plan, node);
}

static bool work_out_need(Plan *plan, NodeId node) {
    const Graph *graph = plan->graph;
    if (graph_has(graph, node, NODE_LIVE) && !graph_has(graph, node, MARK_MATCHED))
        return far_node_may_need(plan, node, 0);
    Truth stated = stated_need(plan->analysis, node);
    if (stated != TRUTH_MAYBE || cuts_gradient(plan, node))
        return stated == TRUTH_YES;
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
        if (may_need_grad(plan, graph_input(graph, node, i)))
            return true;
    return !plan->analysis->for_inference &&
           analysis_call_info(plan->analysis, node)->kind > CALL_ARITHMETIC;
}

// New nodes are asked inputs first, which keeps the recursion shallow.
bool may_need_grad(Plan *plan, NodeId node) {
    if (!graph_has(plan->graph, node, MARK_GRAD_KNOWN))
        plan_mark(plan, node, MARK_GRAD_KNOWN | (work_out_need(plan, node) ? MARK_GRAD : 0));
    return graph_has(plan->graph, node, MARK_GRAD);
}

static void state_need(Analysis *analysis, NodeId planned, GradNeed need) {
    Type fields = *analysis_type(analysis, planned);
    if (fields.kind != TYPE_TENSOR || fields.grad != GRAD_UNKNOWN ||
        (need == GRAD_NEEDED && stated_need(analysis, planned) == TRUTH_NO))
        return;
    fields.grad = need;
    analysis->nodes.items[planned].type = type_intern(&analysis->graph->types, &fields)->id;
}

static void pass_need(Analysis *analysis, NodeId old, NodeId planned) {
    GradNeed need = analysis_type(analysis, old)->grad;
    if (need != GRAD_UNKNOWN)
        state_need(analysis, planned, need);
}

static bool some_input_states_need(Analysis *analysis, NodeId node) {
    for (uint32_t i = 0; i < graph_input_count(analysis->graph, node); i++)
        if (analysis_type(analysis, graph_input(analysis->graph, node, i))->grad != GRAD_UNKNOWN)
            return true;
    return false;
}

void plan_keep_stated_needs(Plan *plan) {
    Analysis *analysis = plan->analysis;
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        if (graph_has(plan->graph, plan->pairs.items[i].new, MARK_NEW))
            pass_need(analysis, plan->pairs.items[i].old, plan->pairs.items[i].new);
    for (uint32_t i = 0; i < plan->retypes.count; i++)
        pass_need(analysis, plan->retypes.items[i].node, plan->retypes.items[i].copy);
    for (uint32_t i = 0; i < plan->made.count; i++)
        if (!may_need_grad(plan, plan->made.items[i]) &&
            some_input_states_need(analysis, plan->made.items[i]))
            state_need(analysis, plan->made.items[i], GRAD_NOT_NEEDED);
}
