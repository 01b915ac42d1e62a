// The invariant of versions, as the backward pass observes it. That pass runs after all the writes
// of the graph, so nothing that a rewrite gives it to read may be written later.
#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/origins.h"
#include "rewrite/safety/timelines.h"

// In pre-grad, it reads what the ops have saved.

// Autograd needs a value to stay as it is once `saver` has run.
typedef struct Need {
    NodeId saver;
    bool only_recorded; // a write that autograd does not record does no harm
} Need;

// A write of the graph, after `after`, that breaks the need by reaching the node; or 0.
static NodeId later_write(Plan *plan, Need need, NodeId node, NodeId after) {
    WriteQuery query = {.after = after, .ignored = MARK_MATCHED};
    NodeId write = memory_query_write(plan->memory, node, query);
    if (!write)
        return 0;
    bool is_lenient =
        (plan->analysis->seen_tags & TAG_OPAQUE) && !fears_unknown_calls(plan, need.saver);
    if (is_lenient) {
        query.kind = WRITES_DECLARED;
        write = memory_query_write(plan->memory, node, query);
    }
    if (need.only_recorded) {
        for (int step = 0; write && step < MOST_ALIASES && !is_recorded(plan, write); step++) {
            query.last = graph_node(plan->graph, write)->previous;
            write = memory_query_write(plan->memory, node, query);
        }
    } else if (!write) {
        // An unknown call that is given the node, or an alias of it.
        write = timeline_whole(plan, node, ALIAS_STORAGE, 0).last[EVENT_WRITE];
    }
    return graph_before(plan->graph, after, write) ? write : 0;
}

static NodeId storage_origin(Plan *plan, NodeId node) {
    return origin_of(plan, node, ALIAS_STORAGE).node;
}

// A new op, after the saver, that writes the storage; or 0.
static NodeId new_write(Plan *plan, Need need, NodeId origin) {
    for (uint32_t i = plan->made.count; i-- > 0 && plan->made.items[i] > need.saver;) {
        NodeId node = plan->made.items[i];
        Inputs writes = analysis_facts(plan->analysis, node)->writes;
        for (uint32_t j = 0; j < writes.count; j++)
            if (storage_origin(plan, graph_input(plan->graph, node, writes.items[j])) == origin &&
                (!need.only_recorded || is_recorded(plan, node)))
                return node;
    }
    return 0;
}

// A write that would overwrite the value after it is saved, or 0.
static NodeId overwriter(Plan *plan, Need need, NodeId value) {
    Origin origin = origin_of(plan, value, ALIAS_STORAGE);
    if (origin.fresh && !graph_has(plan->graph, origin.node, MARK_WRITTEN_LATER))
        return 0;
    NodeId write = origin.fresh ? new_write(plan, need, origin.node) : 0;
    if (!origin.fresh && graph_has(plan->graph, need.saver, MARK_NEW))
        write = later_write(plan, need, origin.node, plan->place);
    // The users of a root go on to write its replacement.
    for (uint32_t i = 0; !write && i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        NodeId shared = pair->origins[ALIAS_STORAGE].new.node;
        if (graph_has(plan->graph, shared, MARK_WRITTEN_LATER) &&
            memory_may_share(plan->memory, shared, origin.node))
            write = later_write(plan, need, pair->old, plan_op_of(plan, pair->old));
    }
    return write;
}

static NodeId overwriter_of_results(Plan *plan, Need need) {
    NodeId write = overwriter(plan, need, need.saver);
    if (!call_has_several_results(analysis_call_info(plan->analysis, need.saver)))
        return write;
    const IdVec *lists[] = {&plan->made, &plan->matched};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (uint32_t j = 0; j < lists[i]->count && !write; j++)
            if (plan_op_of(plan, lists[i]->items[j]) == need.saver)
                write = overwriter(plan, need, lists[i]->items[j]);
    return write;
}

// Marks the origins of the replacement's values whose storage is written later: by the users of a
// root, by a new op, or from elsewhere in the graph. False if there are none.
static bool mark_written(Plan *plan) {
    const Graph *graph = plan->graph;
    bool is_any = false;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        WriteQuery query = {.after = plan_op_of(plan, pair->old), .ignored = MARK_MATCHED};
        if (memory_query_write(plan->memory, pair->old, query)) {
            plan_mark(plan, pair->origins[ALIAS_STORAGE].new.node, MARK_WRITTEN_LATER);
            is_any = true;
        }
    }
    for (uint32_t i = 0; i < plan->made.count; i++) {
        NodeId node = plan->made.items[i];
        Inputs writes = analysis_call_info(plan->analysis, node)->facts.writes;
        for (uint32_t j = 0, count = graph_input_count(graph, node); j < count; j++) {
            NodeId input = graph_input(graph, node, j);
            if (inputs_have(writes, j) ||
                memory_find_write(plan->memory, input, plan->place, WRITES_ALL)) {
                plan_mark(plan, storage_origin(plan, input), MARK_WRITTEN_LATER);
                is_any = true;
            }
        }
    }
    return is_any;
}

// For a node of the replacement, whether new or taken from the match.
static Verdict check_saver(Plan *plan, NodeId node) {
    const Facts *facts = analysis_facts(plan->analysis, node);
    bool saves = is_recorded(plan, node);
    Need need = {.saver = node};
    NodeId write = saves && facts->saves_result ? overwriter_of_results(plan, need) : 0;
    for (uint32_t i = 0; saves && i < facts->saves.count && !write; i++)
        write = overwriter(plan, need, graph_input(plan->graph, node, facts->saves.items[i]));
    // y = h.clamp(min=0)  →  y = h.relu()
    // y.add_(1)
    if (write)
        return violation("the replacement may save a tensor for backward that is then written by",
                         write);
    // y = x * 1  →  y = stack([x]).unbind()[0]
    // y.add_(1)
    need.only_recorded = !saves;
    write = makes_protected_view(plan, node) ? overwriter_of_results(plan, need) : 0;
    return write
               ? violation("the replacement makes a view that autograd forbids to write by", write)
               : ACCEPTED;
}

// Overwriting what a matched op saved makes the backward pass raise, unless autograd does not
// notice the write: the gradient then depends on what was saved. This gives such a write, or 0.
static NodeId unnoticed_write(Plan *plan) {
    NodeId write = 0;
    for (uint32_t i = 0; i < plan->matched.count && !write; i++) {
        NodeId node = plan->matched.items[i];
        NodeId op = plan_op_of(plan, node);
        if (!plan_erases(plan, node) || !is_recorded(plan, op))
            continue;
        WriteQuery query = {.kind = WRITES_DECLARED, .after = op, .ignored = MARK_MATCHED};
        Inputs saves = analysis_facts(plan->analysis, node)->saves;
        if (analysis_facts(plan->analysis, op)->saves_result)
            write = memory_query_write(plan->memory, node, query);
        for (uint32_t j = 0; j < saves.count && !write; j++)
            write = memory_query_write(plan->memory, graph_input(plan->graph, node, saves.items[j]),
                                       query);
    }
    return write;
}

// Once its base is written, a view that autograd protects makes any op raise that records it. This
// gives such a write before the new nodes, or 0.
static NodeId invalidating_write(Plan *plan, NodeId value) {
    AliasWalk walk = {.analysis = plan->analysis, .kind = ALIAS_IDENTITY, .goes_up = true};
    alias_walk_add(&walk, value);
    for (NodeId alias = alias_walk_next(&walk); alias; alias = alias_walk_next(&walk)) {
        if (!makes_protected_view(plan, plan_op_of(plan, alias)) || !may_need_grad(plan, value))
            continue;
        WriteQuery query = {.after = alias, .last = plan->place, .ignored = MARK_MATCHED};
        NodeId write = memory_query_write(plan->memory, value, query);
        if (write)
            return write;
    }
    return walk.ran_out ? value : 0;
}

// The graph ran, so such a view can be the operand only of a matched call that records nothing.
static NodeId invalidated_operand(Plan *plan) {
    NodeId write = 0;
    for (uint32_t i = 0; i < plan->matched.count && plan->made.count && !write; i++) {
        NodeId node = plan->matched.items[i];
        const CallInfo *info = analysis_call_info(plan->analysis, node);
        if (info->input_count && (info->facts.tags & (TAG_RETURNS_ARGUMENT | TAG_READS_TYPE_ONLY)))
            write = invalidating_write(plan, graph_input(plan->graph, node, 0));
    }
    return write;
}

// Lists the node if check_saver could find anything in it.
static void add_if_saver(Plan *plan, IdVec *savers, NodeId node) {
    const Facts *facts = analysis_facts(plan->analysis, node);
    if (facts->saves.count || facts->saves_result || facts->aliases.count)
        VEC_PUSH(plan->analysis->scratch, *savers, node);
}

static Verdict check_saved(Plan *plan) {
    // y = x.abs() * z.abs()  →  y = (x * z).abs()
    // x.data.add_(1)
    NodeId write = plan->analysis->seen_tags & TAG_HIDES_WRITES ? unnoticed_write(plan) : 0;
    if (write)
        return violation("a tensor that the match saves for backward may be changed unnoticed by",
                         write);
    // v = x.unbind()[0]; x.detach().add_(1)
    // v.flatten()  →  v * 1
    write = invalidated_operand(plan);
    if (write)
        return violation("autograd lets no op read a view whose base may have been written by",
                         write);
    IdVec savers = {0};
    for (uint32_t i = 0; i < plan->made.count; i++)
        add_if_saver(plan, &savers, plan->made.items[i]);
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        if (plan_owns(plan, node) && graph_has(plan->graph, node, MARK_STAYS))
            add_if_saver(plan, &savers, node);
    }
    if (!savers.count || !mark_written(plan))
        return ACCEPTED;
    Verdict verdict = ACCEPTED;
    for (uint32_t i = 0; i < savers.count && !verdict.why; i++)
        verdict = check_saver(plan, savers.items[i]);
    return verdict;
}

// In a joint graph, the backward pass runs after the forward pass has updated the inputs.

// Whether only the backward pass needs the roots. It may then be the one to compute all that leads
// to them, with a tangent or without.
static bool serves_backward(Plan *plan) {
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        NodeId root = plan->pairs.items[i].old;
        if (memory_backward(plan->memory, root))
            continue;
        FOR_EACH_USE (plan->graph, root, use) {
            NodeId user = graph_user(plan->graph, use);
            if (user == graph_last(plan->graph) || !memory_backward(plan->memory, user))
                return false;
        }
    }
    return true;
}

// With `loosely`, a matched node that needs no tangent counts too, if it leads only to the roots.
static bool backward_read_before(Plan *plan, NodeId input, bool loosely) {
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        bool counts = memory_backward(plan->memory, node) || (loosely && plan_owns(plan, node));
        for (uint32_t j = 0; counts && j < graph_input_count(plan->graph, node); j++)
            if (written_input_under(plan, graph_input(plan->graph, node, j)) == input)
                return true;
    }
    return false;
}

static Verdict check_updated_inputs(Plan *plan) {
    const Graph *graph = plan->graph;
    const char *why = "the backward pass would read an input that the forward pass writes:";
    bool for_backward = serves_backward(plan);
    for (uint32_t i = 0; i < plan->made.count; i++) {
        NodeId node = plan->made.items[i];
        bool needs_tangent = graph_has(graph, node, MARK_BACKWARD);
        if (!needs_tangent && !for_backward)
            continue;
        // h = x @ w; x.copy_(n)
        // tangent @ h.t()  →  (tangent @ w.t()) @ x.t()
        for (uint32_t j = 0; j < graph_input_count(graph, node); j++) {
            NodeId input = written_input_under(plan, graph_input(graph, node, j));
            if (input && !backward_read_before(plan, input, !needs_tangent))
                return violation(why, input);
        }
    }
    // h = x * 1  →  h = x
    // tangent * h; x.copy_(n)
    for (uint32_t i = 0; i < plan->alias_changes.count; i++) {
        const Pair *pair = plan->alias_changes.items[i].pair;
        NodeId input = written_input_under(plan, pair->new);
        if (input && written_input_under(plan, pair->old) != input &&
            timeline_below(plan, pair->old, ALIAS_STORAGE).first[EVENT_BACKWARD_READ])
            return violation(why, input);
    }
    return ACCEPTED;
}

Verdict check_backward_reads(Plan *plan) {
    if (!plan->analysis->seen_writes)
        return ACCEPTED;
    if (plan->memory->backward.count)
        return check_updated_inputs(plan);
    return plan->analysis->stage == STAGE_PRE_GRAD ? check_saved(plan) : ACCEPTED;
}
