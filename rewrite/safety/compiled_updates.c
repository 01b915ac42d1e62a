// The invariant of sharing, where compiled code computes a value within an input that the graph
// updates anyway.
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/itemwise.h"
#include "rewrite/safety/locations.h"
#include "rewrite/safety/timelines.h"

// Whether a reader that outlasts the inputs' updates comes to read what is computed in one of them.
static bool comes_to_read_reused(Plan *plan, NodeId reader, uint32_t operand) {
    if (reader != graph_last(plan->graph) && !reads_late(plan, reader, operand))
        return false;
    NodeId input = reused_input(plan, AFTER, locate_operand(plan, AFTER, reader, operand));
    if (!input || reused_input(plan, BEFORE, locate_operand(plan, BEFORE, reader, operand)))
        return false;
    // To compute an input's new value within it is what the compiler means to do.
    Inputs writes = analysis_call_info(plan->analysis, reader)->facts.writes;
    for (uint32_t i = 0; i < writes.count; i++)
        if (graph_input(plan->graph, reader, writes.items[i]) == input)
            return false;
    return true;
}

// Adds what the user may compute in the storage of the operand.
static void add_reusing_results(Plan *plan, UseWalk *walk) {
    const Facts *facts = analysis_facts(plan->analysis, walk->user);
    if (!inputs_have(facts->reusable, walk->index))
        return;
    Labels *labels = plan->search->labels;
    bool is_apart = facts_reuse_inputs(facts) && labels_only_picked(labels, walk->user);
    int64_t place = is_apart ? itemwise_place(plan->analysis, walk->user, walk->index) : -1;
    if (place < 0) {
        alias_walk_add(&walk->values, walk->user);
        return;
    }
    IdVec picks = labels_picks(labels, walk->user, place);
    for (uint32_t i = 0; i < picks.count; i++)
        if (graph_has(plan->graph, picks.items[i], NODE_LIVE))
            alias_walk_add(&walk->values, picks.items[i]);
}

// Whether such a reader lies below the root, or below what may be computed in its storage.
static bool leads_to_reused_read(Plan *plan, NodeId root) {
    UseWalk walk = use_walk_from(plan, root, ALIAS_COMPILED);
    while (use_walk_next(plan, &walk)) {
        if (comes_to_read_reused(plan, walk.user, walk.index))
            return true;
        add_reusing_results(plan, &walk);
        alias_walk_follow(&walk.values, walk.use);
    }
    return walk.values.ran_out;
}

// Whether the caller gets an idle copy of the root, which then lies at `after`.
static bool is_copy_returned(Plan *plan, NodeId root, Location after) {
    uint32_t views = after.copies ? 0 : timeline_below(plan, root, ALIAS_STORAGE).escapes;
    Timeline compiled = timeline_below(plan, root, ALIAS_COMPILED);
    return compiled.escapes > views && compiled.last[EVENT_ESCAPE] == graph_last(plan->graph);
}

static bool shows_reuse(Plan *plan, const Pair *pair) {
    Location after = locate_value(plan, AFTER, pair->new, ALIAS_COMPILED);
    bool is_reused = reused_input(plan, AFTER, after);
    if (!is_reused && !is_written_input(plan, after.base))
        return false;
    // In a chain of updates to a cache, what is computed in the root lay in that input before.
    // n = -(-x)  →  n = x
    // x.copy_(h); return n.index_put([i], v)
    Location before = locate_value(plan, BEFORE, pair->old, ALIAS_COMPILED);
    if ((is_reused || after.base != before.base) && !reused_input(plan, BEFORE, before) &&
        leads_to_reused_read(plan, pair->old))
        return true;
    // Inductor drops a returned copy of what a call has written, though it then runs that call in
    // the input. A graph with such a copy is right only by accident, which any view may be.
    // op(dst=x); k = x.clone(); v = k.expand_as(k)  →  v = k
    // return v.copy_(v)
    bool may_be_alias =
        !pair->origins[ALIAS_STORAGE].old.fresh || may_move_once_compiled(plan, pair);
    return may_be_alias && after.base && is_copy_returned(plan, pair->old, after);
}

Verdict check_compiled_updates(Plan *plan) {
    if (!plan->memory->tracks_storage ||
        !(plan->analysis->seen_tags & (TAG_REINPLACED | TAG_COPIES_STORAGE)))
        return ACCEPTED;
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        if (shows_reuse(plan, &plan->pairs.items[i]))
            return shared_with_caller(plan);
    return ACCEPTED;
}
