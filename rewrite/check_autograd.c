// The `autograd` refusal: the backward pass must still find what it needs.
#include "rewrite/plan.h"

// A call that nothing declares counts as a write only where a gradient is known to be needed.
static NodeId later_write(Plan *plan, NodeId node, NodeId after, NodeId saver) {
    if (subject_type(plan->subject, saver)->grad == GRAD_NEEDED)
        return regions_write_to(plan->regions, node, after, 0, MARK_ERASING);
    return regions_declared_write_to(plan->regions, node, after, MARK_ERASING);
}

// A write, after the new node `saver`, to a tensor that it keeps; or 0.
static NodeId write_to_saved(Plan *plan, NodeId saver, NodeId saved) {
    Origin origin = origin_of(plan, saved);
    NodeId write = origin.fresh ? 0 : later_write(plan, origin.node, plan->place, saver);
    // The users of a root go on to write its replacement.
    bool is_written = graph_has(plan->graph, origin.node, MARK_WRITTEN_LATER);
    for (uint32_t i = 0; is_written && !write && i < plan->pairs.count; i++)
        if (plan->pairs.items[i].new_origin.node == origin.node)
            write = later_write(plan, plan->pairs.items[i].old,
                                plan_op_of(plan, plan->pairs.items[i].old), saver);
    for (uint32_t i = plan->made.count;
         is_written && !write && i-- > 0 && plan->made.items[i] > saver;) {
        Inputs writes = subject_facts(plan->subject, plan->made.items[i])->writes;
        for (uint32_t j = 0; j < writes.count; j++)
            if (origin_of(plan, graph_input(plan->graph, plan->made.items[i], writes.items[j]))
                    .node == origin.node)
                write = plan->made.items[i];
    }
    return write;
}

static NodeId write_to_result(Plan *plan, uint32_t place) {
    NodeId node = plan->made.items[place];
    NodeId write = write_to_saved(plan, node, node);
    bool has_results = meaning_has_several_results(subject_meaning(plan->subject, node));
    for (uint32_t i = place + 1; has_results && !write && i < plan->made.count; i++)
        if (plan_op_of(plan, plan->made.items[i]) == node)
            write = write_to_saved(plan, node, plan->made.items[i]);
    return write;
}

static void mark_written(Plan *plan) {
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (regions_write_to(plan->regions, pair->old, plan_op_of(plan, pair->old), 0,
                             MARK_ERASING))
            plan_mark(plan, pair->new_origin.node, MARK_WRITTEN_LATER);
    }
    for (uint32_t i = 0; i < plan->made.count; i++) {
        Inputs writes = subject_facts(plan->subject, plan->made.items[i])->writes;
        for (uint32_t j = 0; j < writes.count; j++)
            plan_mark(
                plan,
                origin_of(plan, graph_input(plan->graph, plan->made.items[i], writes.items[j]))
                    .node,
                MARK_WRITTEN_LATER);
    }
}

static Verdict check_saved(Plan *plan) {
    mark_written(plan);
    for (uint32_t i = 0; i < plan->made.count; i++) {
        NodeId node = plan->made.items[i];
        if (!may_need_grad(plan, node))
            continue;
        const Facts *facts = subject_facts(plan->subject, node);
        // Autograd also forbids a write to one of several views that an op returns together.
        bool gives_views = facts->aliases.count &&
                           meaning_has_several_results(subject_meaning(plan->subject, node));
        NodeId write = facts->saves_result || gives_views ? write_to_result(plan, i) : 0;
        for (uint32_t j = 0; j < facts->saves.count && !write; j++)
            write =
                write_to_saved(plan, node, graph_input(plan->graph, node, facts->saves.items[j]));
        if (write)
            return refuse(REFUSAL_AUTOGRAD,
                          "a new op may save a tensor for backward that is then written by", write);
    }
    return ACCEPTED;
}

// The input that a value is a view of, if the graph writes that input; else 0.
static NodeId written_input_under(Plan *plan, NodeId node) {
    const Graph *graph = plan->graph;
    while (subject_meaning(plan->subject, node)->kind != MEANING_INPUT) {
        Inputs aliases = subject_facts(plan->subject, node)->aliases;
        if (!aliases.count && !subject_is_result(plan->subject, node))
            return 0;
        node = graph_input(graph, node, aliases.count ? aliases.items[0] : 0);
    }
    FOR_EACH_USE (graph, node, use) {
        NodeId user = graph_user(graph, use);
        if (inputs_have(subject_facts(plan->subject, user)->writes,
                        use - graph_node(graph, user)->inputs))
            return node;
    }
    return 0;
}

static bool backward_read_before(Plan *plan, NodeId input) {
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        for (uint32_t j = 0;
             regions_backward(plan->regions, node) && j < graph_input_count(plan->graph, node); j++)
            if (written_input_under(plan, graph_input(plan->graph, node, j)) == input)
                return true;
    }
    return false;
}

static bool is_backward(const Plan *plan, NodeId node) {
    return graph_has(plan->graph, node, MARK_NEW) ? graph_has(plan->graph, node, MARK_GRAD)
                                                  : regions_backward(plan->regions, node);
}

// In a joint graph, MARK_GRAD on a new node says that it depends on a tangent.
static Verdict check_joint(Plan *plan) {
    const Graph *graph = plan->graph;
    const char *gains = "the backward pass would read an input that the forward pass writes:";
    for (uint32_t i = 0; i < plan->made.count; i++) {
        NodeId node = plan->made.items[i];
        for (uint32_t j = 0; j < graph_input_count(graph, node); j++)
            if (is_backward(plan, graph_input(graph, node, j)))
                plan_mark(plan, node, MARK_GRAD);
        for (uint32_t j = 0; plan->regions->tracks_storage && is_backward(plan, node) &&
                             j < graph_input_count(graph, node);
             j++) {
            NodeId input = written_input_under(plan, graph_input(graph, node, j));
            if (input && !backward_read_before(plan, input))
                return refuse(REFUSAL_AUTOGRAD, gains, input);
        }
    }
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (is_backward(plan, pair->new) && !regions_backward(plan->regions, pair->old))
            return refuse(REFUSAL_AUTOGRAD, "a tangent would be needed for the forward value",
                          pair->old);
        NodeId input = plan->regions->tracks_storage ? written_input_under(plan, pair->new) : 0;
        if (input && written_input_under(plan, pair->old) != input &&
            reach_of_root(plan, pair->old).backward_reader)
            return refuse(REFUSAL_AUTOGRAD, gains, input);
    }
    return ACCEPTED;
}

Verdict check_autograd(Plan *plan) {
    if (plan->regions->backward.count)
        return check_joint(plan);
    bool may_save =
        plan->subject->stage == STAGE_PRE_GRAD && plan->subject->modes.grad_off != TRUTH_YES;
    return may_save && plan->subject->seen_writes ? check_saved(plan) : ACCEPTED;
}
