// The invariant of sharing, as an op observes it among its operands.
#include "rewrite/plan/wide.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/layouts.h"
#include "rewrite/safety/memos.h"
#include "rewrite/safety/timelines.h"

// The first node that may have given this very tensor.
static NodeId first_identity(Plan *plan, NodeId value) {
    Question question = {TOPIC_FIRST_ALIAS, ALIAS_IDENTITY, BY_TYPES};
    return memo_top(plan, value, question, climb_to_source);
}

// Whether the user's operand may be the other tensor, and is none of the walk's values.
static bool is_other(Plan *plan, const UseWalk *walk, NodeId operand, NodeId other) {
    return !alias_walk_has(&walk->values, operand) &&
           first_identity(plan, operand) == first_identity(plan, other);
}

// PyTorch's test for a write that overlaps a read gives up on gaps, unless the two are one tensor.
static bool writes_with_other(Plan *plan, const UseWalk *walk, NodeId other) {
    const CallInfo *info = analysis_call_info(plan->analysis, walk->user);
    WriteQuery here = {.kind = WRITES_ALL,
                       .after = graph_node(plan->graph, walk->user)->previous,
                       .last = walk->user};
    if (!inputs_have(info->facts.writes, walk->index) &&
        !memory_query_write(plan->memory, other, here))
        return false;
    plan_charge_wide_search(plan, walk->user, info->input_count);
    for (uint32_t i = 0; i < info->input_count; i++)
        if (is_other(plan, walk, graph_input(plan->graph, walk->user, i), other))
            return true;
    return false;
}

// Whether all the user's operands are one tensor, if the walk's values are the other.
static bool joins_with_other(Plan *plan, const UseWalk *walk, NodeId other) {
    bool takes_other = false;
    for (uint32_t i = 0; i < graph_input_count(plan->graph, walk->user); i++) {
        NodeId operand = graph_input(plan->graph, walk->user, i);
        plan_charge_wide_search(plan, walk->user, 1);
        if (is_other(plan, walk, operand, other))
            takes_other = true;
        else if (!alias_walk_has(&walk->values, operand))
            return false;
    }
    return takes_other;
}

static Verdict check_user(Plan *plan, const UseWalk *walk, NodeId other) {
    const Facts *facts = &analysis_call_info(plan->analysis, walk->user)->facts;
    bool joins = is_untraced_join(plan, walk->user);
    if (!joins && !facts->writes.count)
        return ACCEPTED;
    Verdict verdict = check_wide_call(plan, walk->user);
    if (verdict.why)
        return verdict;
    // v = h[::2]; y = v.t().t()  →  y = v
    // v.index_put_([i], y), or cat([v, y])
    if (joins ? joins_with_other(plan, walk, other) : writes_with_other(plan, walk, other))
        return violation("whether two operands are one tensor matters to", walk->user);
    return ACCEPTED;
}

static Verdict check_identity_change(Plan *plan, const AliasChange *change) {
    // No op can tell if the tensor is contiguous.
    const Type *type = analysis_type(plan->analysis, change->pair->old);
    if (type->kind != TYPE_TENSOR || type_is_contiguous(&plan->graph->types, type) == TRUTH_YES)
        return ACCEPTED;
    UseWalk walk = use_walk_from(plan, change->pair->old, ALIAS_IDENTITY);
    while (use_walk_next(plan, &walk)) {
        Verdict verdict = check_user(plan, &walk, change->other);
        if (verdict.why)
            return verdict;
        alias_walk_follow(&walk.values, walk.use);
    }
    if (walk.values.ran_out)
        return violation("there are too many views to follow from", change->pair->old);
    return ACCEPTED;
}

Verdict check_operands(Plan *plan) {
    if (!plan->analysis->seen_writes && !(plan->analysis->seen_tags & TAG_JOINS))
        return ACCEPTED;
    Verdict verdict = ACCEPTED;
    for (uint32_t i = 0; i < plan->alias_changes.count && !verdict.why; i++)
        if (plan->alias_changes.items[i].kind == ALIAS_IDENTITY)
            verdict = check_identity_change(plan, &plan->alias_changes.items[i]);
    return verdict;
}
