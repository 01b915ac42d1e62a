// The `autograd` refusal: the backward pass must still find what it needs.
#include "rewrite/safety/observers.h"

enum { MOST_WRITES = 16 };

// Autograd needs a value to stay as it is once `saver` has run.
typedef struct Need {
    NodeId saver;
    bool only_tracked; // a write that autograd does not record does no harm
} Need;

// An unknown call, after `after`, that is given the node or a view of it; or 0.
static NodeId unknown_user(Plan *plan, NodeId node, NodeId after) {
    if (!(plan->analysis->seen_tags & TAG_OPAQUE) ||
        !memory_find_write(plan->memory, node, after, WRITES_ALL))
        return 0;
    NodeId last = observers_from(plan, node, ALIAS_STORAGE).last_write;
    return graph_before(plan->graph, after, last) ? last : 0;
}

static NodeId later_write(Plan *plan, Need need, NodeId node, NodeId after) {
    // Unless a gradient is known to be needed, an unknown call is taken to write only its
    // arguments.
    bool is_known = analysis_type(plan->analysis, need.saver)->grad == GRAD_NEEDED;
    WriteQuery query = {
        .kind = is_known ? WRITES_ALL : WRITES_DECLARED, .after = after, .ignored = MARK_MATCHED};
    NodeId write = memory_query_write(plan->memory, node, query);
    for (int count = 0;
         need.only_tracked && write && count < MOST_WRITES && !is_tracked(plan, write); count++) {
        query.last = graph_node(plan->graph, write)->previous;
        write = memory_query_write(plan->memory, node, query);
    }
    return write || is_known || need.only_tracked ? write : unknown_user(plan, node, after);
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
                (!need.only_tracked || is_tracked(plan, node)))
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

static void mark_written(Plan *plan) {
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        WriteQuery query = {.after = plan_op_of(plan, pair->old), .ignored = MARK_MATCHED};
        if (memory_query_write(plan->memory, pair->old, query))
            plan_mark(plan, pair->origins[ALIAS_STORAGE].new.node, MARK_WRITTEN_LATER);
    }
    for (uint32_t i = 0; i < plan->made.count; i++) {
        NodeId node = plan->made.items[i];
        Inputs writes = analysis_facts(plan->analysis, node)->writes;
        for (uint32_t j = 0; j < writes.count; j++)
            plan_mark(plan, storage_origin(plan, graph_input(plan->graph, node, writes.items[j])),
                      MARK_WRITTEN_LATER);
    }
}

// For a node of the replacement, whether new or taken from the match.
static Verdict check_saver(Plan *plan, NodeId node) {
    const Facts *facts = analysis_facts(plan->analysis, node);
    bool is_recorded = is_tracked(plan, node);
    Need need = {.saver = node};
    NodeId write = is_recorded && facts->saves_result ? overwriter_of_results(plan, need) : 0;
    for (uint32_t i = 0; is_recorded && i < facts->saves.count && !write; i++)
        write = overwriter(plan, need, graph_input(plan->graph, node, facts->saves.items[i]));
    if (write)
        return refuse(REFUSAL_AUTOGRAD,
                      "the replacement may save a tensor for backward that is then written by",
                      write);
    need.only_tracked = !is_recorded;
    write = makes_unwritable_view(plan, node) ? overwriter_of_results(plan, need) : 0;
    return write ? refuse(REFUSAL_AUTOGRAD,
                          "the replacement makes a view that autograd forbids to write by", write)
                 : ACCEPTED;
}

// If not, nothing that the replacement saves or views can be overwritten.
static bool meets_later_write(Plan *plan) {
    const Graph *graph = plan->graph;
    bool meets = plan->has_side_effects;
    for (uint32_t i = 0; i < plan->pairs.count && !meets; i++)
        meets = memory_find_write(plan->memory, plan->pairs.items[i].old, plan->first, WRITES_ALL);
    for (uint32_t i = 0; i < plan->made.count && !meets; i++)
        for (uint32_t j = 0; j < graph_input_count(graph, plan->made.items[i]) && !meets; j++)
            meets = memory_find_write(plan->memory, graph_input(graph, plan->made.items[i], j),
                                      plan->place, WRITES_ALL);
    return meets;
}

// Overwriting what a matched op saved makes the backward pass raise, unless autograd does not
// notice the write: the gradient then depends on what was saved. This gives such a write, or 0.
static NodeId unnoticed_write(Plan *plan) {
    NodeId write = 0;
    for (uint32_t i = 0; i < plan->matched.count && !write; i++) {
        NodeId node = plan->matched.items[i];
        NodeId op = plan_op_of(plan, node);
        if (!plan_erases(plan, node) || !is_tracked(plan, op))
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

static Verdict check_saved(Plan *plan) {
    NodeId write = plan->analysis->seen_tags & TAG_HIDES_WRITES ? unnoticed_write(plan) : 0;
    if (write)
        return refuse(REFUSAL_AUTOGRAD,
                      "a tensor that the match saves for backward may be changed unnoticed by",
                      write);
    if (!meets_later_write(plan))
        return ACCEPTED;
    mark_written(plan);
    Verdict verdict = ACCEPTED;
    for (uint32_t i = 0; i < plan->made.count && !verdict.refusal; i++)
        verdict = check_saver(plan, plan->made.items[i]);
    for (uint32_t i = 0; i < plan->matched.count && !verdict.refusal; i++) {
        NodeId node = plan->matched.items[i];
        if (plan_owns(plan, node) && graph_has(plan->graph, node, MARK_STAYS))
            verdict = check_saver(plan, node);
    }
    return verdict;
}

// The input that a value is a view of, if the graph writes that input; else 0.
static NodeId written_input_under(Plan *plan, NodeId node) {
    const Graph *graph = plan->graph;
    while (analysis_call_info(plan->analysis, node)->kind != CALL_INPUT) {
        Inputs aliases = analysis_facts(plan->analysis, node)->aliases;
        if (!aliases.count && !analysis_is_result(plan->analysis, node))
            return 0;
        node = graph_input(graph, node, aliases.count ? aliases.items[0] : 0);
    }
    FOR_EACH_USE (graph, node, use) {
        NodeId user = graph_user(graph, use);
        if (inputs_have(analysis_facts(plan->analysis, user)->writes, graph_use_index(graph, use)))
            return node;
    }
    return 0;
}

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

static bool is_backward(const Plan *plan, NodeId node) {
    return graph_has(plan->graph, node, MARK_NEW) ? graph_has(plan->graph, node, MARK_GRAD)
                                                  : memory_backward(plan->memory, node);
}

// In a joint graph, MARK_GRAD on a new node says that it depends on a tangent.
static Verdict check_joint(Plan *plan) {
    const Graph *graph = plan->graph;
    const char *gains = "the backward pass would read an input that the forward pass writes:";
    bool for_backward = plan->memory->tracks_storage && serves_backward(plan);
    for (uint32_t i = 0; i < plan->made.count; i++) {
        NodeId node = plan->made.items[i];
        for (uint32_t j = 0; j < graph_input_count(graph, node); j++)
            if (is_backward(plan, graph_input(graph, node, j)))
                plan_mark(plan, node, MARK_GRAD);
        bool counts = for_backward || (plan->memory->tracks_storage && is_backward(plan, node));
        for (uint32_t j = 0; counts && j < graph_input_count(graph, node); j++) {
            NodeId input = written_input_under(plan, graph_input(graph, node, j));
            if (input && !backward_read_before(plan, input, !is_backward(plan, node)))
                return refuse(REFUSAL_AUTOGRAD, gains, input);
        }
    }
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (is_backward(plan, pair->new) && !memory_backward(plan->memory, pair->old))
            return refuse(REFUSAL_AUTOGRAD, "a tangent would be needed for the forward value",
                          pair->old);
        NodeId input = plan->memory->tracks_storage ? written_input_under(plan, pair->new) : 0;
        if (input && written_input_under(plan, pair->old) != input &&
            observers_from(plan, pair->old, ALIAS_STORAGE).backward_reader)
            return refuse(REFUSAL_AUTOGRAD, gains, input);
    }
    return ACCEPTED;
}

Verdict check_autograd(Plan *plan) {
    if (plan->memory->backward.count)
        return check_joint(plan);
    if (plan->analysis->stage != STAGE_PRE_GRAD)
        return ACCEPTED;
    Verdict verdict = check_join(plan);
    return verdict.refusal || !plan->analysis->seen_writes ? verdict : check_saved(plan);
}
