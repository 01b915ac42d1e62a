// The invariant of sharing, as an op observes it among its operands.
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/memos.h"
#include "rewrite/safety/timelines.h"

// The first node that may have given this very tensor.
static NodeId first_identity(Plan *plan, NodeId value) {
    Question question = {TOPIC_FIRST_ALIAS, ALIAS_IDENTITY, BY_TYPES};
    return memo_top(plan, value, question, climb_to_source);
}

// Whether the user's operand may be the other tensor, and is none of the walk's values.
static bool is_other(Plan *plan, const UseWalk *walk, uint32_t index, NodeId other) {
    NodeId input = graph_input(plan->graph, walk->user, index);
    return !alias_walk_has(&walk->values, input) &&
           first_identity(plan, input) == first_identity(plan, other);
}

// Whether the user works in another way if the two are one tensor. PyTorch's test for a write that
// overlaps a read then no longer gives up. And Inductor makes a `cat` of one tensor with itself
// into a copy, whose strides follow that tensor's.
static bool compares_operands(Plan *plan, const UseWalk *walk, NodeId other) {
    const CallInfo *info = analysis_call_info(plan->analysis, walk->user);
    bool joins = plan->analysis->stage == STAGE_PRE_GRAD && (info->facts.tags & TAG_JOINS);
    if (!joins && !info->facts.writes.count)
        return false;
    bool takes_other = false;
    for (uint32_t i = 0; i < info->input_count; i++) {
        if (is_other(plan, walk, i, other))
            takes_other = true;
        else if (joins && !alias_walk_has(&walk->values, graph_input(plan->graph, walk->user, i)))
            return false;
    }
    return takes_other;
}

// An op that can tell whether the two are one tensor, or 0. None can if they are contiguous.
static NodeId comparer_of_both(Plan *plan, const AliasChange *change) {
    const Type *type = analysis_type(plan->analysis, change->pair->old);
    if (type->kind != TYPE_TENSOR || type_is_contiguous(&plan->graph->types, type) == TRUTH_YES)
        return 0;
    if (!plan->analysis->seen_writes && !(plan->analysis->seen_tags & TAG_JOINS))
        return 0;
    UseWalk walk = use_walk_from(plan, change->pair->old, ALIAS_IDENTITY);
    while (use_walk_next(plan, &walk)) {
        if (compares_operands(plan, &walk, change->other))
            return walk.user;
        alias_walk_follow(&walk.values, walk.use);
    }
    return walk.values.ran_out ? walk.user : 0;
}

Verdict check_operands(Plan *plan) {
    for (uint32_t i = 0; i < plan->alias_changes.count; i++) {
        const AliasChange *change = &plan->alias_changes.items[i];
        // v = h[::2]; y = v.t().t()  →  y = v
        // v.index_put_([i], y)
        NodeId comparer = change->kind == ALIAS_IDENTITY ? comparer_of_both(plan, change) : 0;
        if (comparer)
            return violation("whether two operands are one tensor matters to", comparer);
    }
    return ACCEPTED;
}
