#include "rewrite/safety/locations.h"

#include "rewrite/safety/invariants.h"
#include "rewrite/safety/memos.h"
#include "rewrite/safety/origins.h"
#include "rewrite/safety/timelines.h"

bool is_wait(Plan *plan, NodeId node) {
    const Facts *facts = &analysis_call_info(plan->analysis, node)->facts;
    return (facts->tags & TAG_COLLECTIVE) && facts->aliases.count && !facts->writes.count;
}

static NodeId operand_at(const Plan *plan, When when, NodeId user, uint32_t index) {
    NodeId input = graph_input(plan->graph, user, index);
    if (when == BEFORE || !graph_has(plan->graph, input, MARK_REPLACED))
        return input;
    if (!graph_has(plan->graph, user, NODE_LIVE) || !plan_rewires(plan, user))
        return input;
    const Pair *pair = plan_pair_of(plan, input);
    return pair ? pair->new : input;
}

// Whether the plan changes nothing above the node.
static bool precedes_match(const Plan *plan, NodeId node) {
    return graph_has(plan->graph, node, NODE_LIVE) && graph_before(plan->graph, node, plan->first);
}

bool is_copy(Plan *plan, NodeId alias) {
    return alias_derive(plan->analysis, alias, ALIAS_STORAGE, BY_TYPES).truth == TRUTH_NO;
}

// What one alias adds to a way up.
static Location step_from(Plan *plan, NodeId alias, NodeId source) {
    bool copies = is_copy(plan, alias);
    return (Location){.base = source,
                      .part = analysis_is_result(plan->analysis, alias) ? alias : 0,
                      .wait = is_wait(plan, alias) ? alias : 0,
                      .copy = copies ? alias : 0,
                      .copies = copies,
                      .has_views = !copies};
}

// One way up, and then another from where it ends.
static Location joined(Location lower, Location upper) {
    return (Location){.base = upper.base,
                      .part = upper.part ? upper.part : lower.part,
                      .wait = lower.wait ? lower.wait : upper.wait,
                      .copy = upper.copy ? upper.copy : lower.copy,
                      .copies = lower.copies + upper.copies,
                      .has_views = lower.has_views || upper.has_views};
}

static void descend_location(Plan *plan, NodeId node, NodeId source, AliasKind kind, void *answer) {
    (void)kind;
    Location *at = answer;
    *at = source ? joined(step_from(plan, node, source), *at) : (Location){.base = node};
}

// Goes on from a place above the match.
static Location far_location(Plan *plan, Location lower, AliasKind kind) {
    Climb climb = {
        {TOPIC_LOCATION, kind, BY_TYPES}, climb_to_source, descend_location, sizeof(Location)};
    Location at = joined(lower, *(const Location *)memo_climb(plan, lower.base, &climb));
    at.is_far = true;
    return at;
}

Location locate_value(Plan *plan, When when, NodeId value, AliasKind kind) {
    Analysis *analysis = plan->analysis;
    Location at = {.base = value};
    for (int step = 0; step < MOST_ALIASES; step++) {
        Inputs sources = alias_derive(analysis, at.base, kind, BY_TYPES).sources;
        if (sources.count != 1)
            return at;
        // A copy that the rewrite erases might have been kept.
        if (plan_erases(plan, at.base) && is_copy(plan, at.base))
            return at;
        if (step >= LONG_SEARCH && precedes_match(plan, at.base))
            return far_location(plan, at, kind);
        NodeId source = operand_at(plan, when, at.base, sources.items[0]);
        at = joined(at, step_from(plan, at.base, source));
    }
    return (Location){.copies = MOST_ALIASES};
}

bool may_move_once_compiled(Plan *plan, const Pair *pair) {
    Origin origin = pair->origins[ALIAS_STORAGE].new;
    if (!origin.fresh)
        return !keeps_origin(plan, pair, ALIAS_STORAGE);
    // Another root may have the same new storage.
    if (plan->pairs.count > 1)
        return true;
    return alias_derive(plan->analysis, origin.node, ALIAS_COMPILED, BY_TYPES).truth != TRUTH_NO;
}

Move root_move(Plan *plan, const Pair *pair, AliasKind kind) {
    return (Move){locate_value(plan, BEFORE, pair->old, kind),
                  locate_value(plan, AFTER, pair->new, kind)};
}

Location locate_operand(Plan *plan, When when, NodeId user, uint32_t index) {
    return locate_value(plan, when, operand_at(plan, when, user, index), ALIAS_COMPILED);
}

// The operands of its op in whose storage the value may be computed. Each result of a wrapped or
// itemwise call has its own.
static Inputs reusable_for(Plan *plan, NodeId value) {
    NodeId op = plan_op_of(plan, value);
    const CallInfo *info = analysis_call_info(plan->analysis, op);
    Inputs all = analysis_facts(plan->analysis, op)->reusable;
    if (op == value || !all.count)
        return all;
    int64_t result = analysis_result_index(plan->analysis, value);
    if (facts_reuse_inputs(&info->facts) && result >= 0 && result < all.count)
        return (Inputs){&all.items[result], 1};
    if (!info->written_results)
        return all;
    const BoundCall *call = &info->bound_calls[0];
    for (uint32_t i = 0; i < call->op->signature.count; i++) {
        if (info->written_results[i] != result)
            continue;
        const Value *operand = &call->operands[i];
        return operand->kind == VALUE_HOLE ? (Inputs){&operand->count, 1} : all;
    }
    return (Inputs){0};
}

// The one value in whose storage this one may lie or be computed; 0 if there is none, or several.
static NodeId climb_to_reused(Plan *plan, NodeId value, AliasKind kind) {
    NodeId source = climb_to_source(plan, value, kind);
    if (source)
        return source;
    Inputs reusable = reusable_for(plan, value);
    if (reusable.count != 1)
        return 0;
    return graph_input(plan->graph, plan_op_of(plan, value), reusable.items[0]);
}

NodeId reused_input(Plan *plan, When when, Location location) {
    NodeId worst = when == AFTER ? graph_last(plan->graph) : 0;
    AliasWalk bases = {.analysis = plan->analysis};
    NodeId own = location.base;
    if (!own)
        return worst;
    alias_walk_add(&bases, own);
    for (NodeId base = alias_walk_next(&bases); base; base = alias_walk_next(&bases)) {
        if (base != own && is_written_input(plan, base))
            return base;
        NodeId op = plan_op_of(plan, base);
        Inputs reusable = reusable_for(plan, base);
        for (uint32_t i = 0; i < reusable.count; i++) {
            NodeId next = locate_operand(plan, when, op, reusable.items[i]).base;
            if (!next)
                return worst;
            if (precedes_match(plan, next))
                next = memo_top(plan, next, (Question){TOPIC_REUSE, ALIAS_COMPILED, BY_TYPES},
                                climb_to_reused);
            alias_walk_add(&bases, next);
        }
    }
    return bases.ran_out ? worst : 0;
}

bool reads_late(Plan *plan, NodeId reader, uint32_t operand) {
    const Facts *facts = &analysis_call_info(plan->analysis, reader)->facts;
    bool updates = (facts->tags & TAG_UPDATES_INPUT) && !inputs_have(facts->writes, operand);
    return updates || memory_backward(plan->memory, reader);
}

Verdict shared_with_caller(Plan *plan) {
    return violation("once compiled, the value may share storage with an input or a result of",
                     graph_last(plan->graph));
}
