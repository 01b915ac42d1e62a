// The invariant of versions, as a compiled backward pass observes it.
//
// To save less, PyTorch may compute an elementwise op again in the backward pass. It does so even
// from an input that the forward pass has written by then. Whether it chooses to depends on all the
// graph, so no new op may give it the chance.
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/timelines.h"

static bool needs_gradient(Plan *plan, NodeId node) {
    return analysis_type(plan->analysis, node)->grad == GRAD_NEEDED;
}

// No rewrite changes whether an output needs a gradient, so one look serves the run.
static bool has_trained_output(Plan *plan) {
    NodeId output = graph_last(plan->graph);
    for (; plan->untrained_outputs < graph_input_count(plan->graph, output);
         plan->untrained_outputs++)
        if (needs_gradient(plan, graph_input(plan->graph, output, plan->untrained_outputs)))
            return true;
    return false;
}

// Whether the backward pass may read a root, or anything that is computed from one.
static bool feeds_backward(Plan *plan) {
    bool is_joint = plan->memory->backward.count;
    if (!is_joint && !has_trained_output(plan))
        return false;
    UseWalk walk = use_walk_from(plan, plan->pairs.items[0].old, ALIAS_STORAGE);
    for (uint32_t i = 1; i < plan->pairs.count; i++)
        alias_walk_add(&walk.values, plan->pairs.items[i].old);
    while (use_walk_next(plan, &walk)) {
        if (walk.user == graph_last(plan->graph))
            continue;
        if (is_joint ? memory_backward(plan->memory, walk.user) : needs_gradient(plan, walk.user))
            return true;
        alias_walk_add(&walk.values, walk.user);
    }
    return walk.values.ran_out;
}

// An input that the new node reads and that is written later, or 0.
static NodeId later_written_input(Plan *plan, NodeId node) {
    for (uint32_t i = 0; i < graph_input_count(plan->graph, node); i++) {
        NodeId operand = graph_input(plan->graph, node, i);
        if (graph_has(plan->graph, operand, NODE_LIVE) &&
            !memory_find_write(plan->memory, operand, plan->place, WRITES_ALL))
            continue;
        NodeId input = written_input_under(plan, operand);
        if (input && memory_find_write(plan->memory, input, plan->place, WRITES_ALL))
            return input;
    }
    return 0;
}

static bool may_be_recomputed(Plan *plan, NodeId node) {
    return (analysis_call_info(plan->analysis, node)->facts.tags & TAG_POINTWISE) &&
           !graph_has(plan->graph, node, MARK_BACKWARD);
}

Verdict check_compiled_saves(Plan *plan) {
    // Before the joint stage, only a host knows that there will be a backward pass.
    bool is_live_pre_grad = plan->analysis->stage == STAGE_PRE_GRAD && plan->analysis->host->infer;
    if (!plan->analysis->seen_writes || !(plan->memory->backward.count || is_live_pre_grad))
        return ACCEPTED;
    // h = x * 2; y = h.t() * w  →  y = (x.t() * 2) * w
    // x.add_(1); return h, y
    NodeId input = 0;
    for (uint32_t i = 0; i < plan->made.count && !input; i++)
        if (may_be_recomputed(plan, plan->made.items[i]))
            input = later_written_input(plan, plan->made.items[i]);
    if (!input || !feeds_backward(plan))
        return ACCEPTED;
    return violation("once compiled, the backward pass may read the written input", input);
}
