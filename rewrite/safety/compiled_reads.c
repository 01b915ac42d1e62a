// The invariant of versions, as compiled code observes it.
#include "rewrite/plan/wide.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/locations.h"
#include "rewrite/safety/timelines.h"

// The way up ends without an answer at a call that may pass on any of several operands.
static bool is_known(Plan *plan, Location at) {
    return at.base &&
           alias_derive(plan->analysis, at.base, ALIAS_COMPILED, BY_TYPES).sources.count <= 1;
}

static bool is_input(const Plan *plan, NodeId node) {
    return form_is_source(graph_call(plan->graph, node)->form);
}

// An op runs in place on an input only if the graph updates that input anyway.
static bool is_in_constant_input(Plan *plan, Location at) {
    return at.base && is_input(plan, at.base) && !is_written_input(plan, at.base);
}

static bool may_overlap(Plan *plan, When when, NodeId call, uint32_t first, uint32_t second) {
    Location a = locate_operand(plan, when, call, first);
    Location b = locate_operand(plan, when, call, second);
    bool is_constant = is_in_constant_input(plan, a);
    if ((!a.copies && is_constant) || (!b.copies && is_in_constant_input(plan, b)))
        return false;
    if (!is_known(plan, a) || !is_known(plan, b))
        return when == AFTER;
    if (!analysis_same_node(plan->analysis, a.base, b.base))
        return false;
    if (a.part && b.part && plan_op_of(plan, a.part) == plan_op_of(plan, b.part) &&
        !analysis_same_node(plan->analysis, a.part, b.part))
        return false;
    // A copy that both have on their way may stay, and is then no input.
    if (when == AFTER && a.copy && b.copy && analysis_same_node(plan->analysis, a.copy, b.copy))
        return true;
    return !is_constant;
}

// The operands that the call may write once compiled. If there are none, it may write any.
static Inputs written_operands(const CallInfo *info) {
    if (wrapper_hides_call(info))
        return (Inputs){0};
    return info->facts.writes.count ? info->facts.writes : info->facts.copies;
}

// Whether the call may write one of the two operands while it reads the other.
static bool may_clash(const CallInfo *info, uint32_t first, uint32_t second) {
    if (info->input_classes[first] == CLASS_SCALAR || info->input_classes[second] == CLASS_SCALAR)
        return false;
    Inputs written = written_operands(info);
    if (!written.count)
        return first != second;
    return inputs_have(written, first) != inputs_have(written, second);
}

static bool operands_come_to_clash(Plan *plan, NodeId call, uint32_t first, uint32_t second) {
    return may_clash(analysis_call_info(plan->analysis, call), first, second) &&
           may_overlap(plan, AFTER, call, first, second) &&
           !may_overlap(plan, BEFORE, call, first, second);
}

// As an optimizer's step does. No rewrite replaces an input, so the answer is kept for the run.
static bool writes_only_inputs(Plan *plan, NodeId call) {
    bool *answer = table_get(&plan->input_writers, call);
    if (answer)
        return *answer;
    Inputs written = written_operands(analysis_call_info(plan->analysis, call));
    answer = POOL_NEW(plan->analysis->pool, bool);
    *answer = written.count;
    for (uint32_t i = 0; i < written.count; i++)
        *answer &= is_input(plan, graph_input(plan->graph, call, written.items[i]));
    table_add(plan->analysis->pool, &plan->input_writers, call, answer);
    return *answer;
}

// For a call with thousands of operands: tries only those that are found by going down from where
// this one comes to lie. MAYBE if that walk cannot find them all.
static Truth clashes_below_base(Plan *plan, NodeId call, uint32_t operand) {
    Analysis *analysis = plan->analysis;
    Location at = locate_operand(plan, AFTER, call, operand);
    NodeId base = at.base;
    if (!base || analysis_call_info(analysis, base)->kind == CALL_ATTRIBUTE)
        return TRUTH_MAYBE;
    if (is_known(plan, at) && !is_input(plan, base) && writes_only_inputs(plan, call))
        return TRUTH_NO;
    UseWalk walk = use_walk_from(plan, base, ALIAS_COMPILED);
    if (analysis_is_result(analysis, base)) {
        NodeId op = graph_input(plan->graph, base, 0);
        if (analysis_is_result(analysis, op) || !graph_has(plan->graph, op, NODE_LIVE))
            return TRUTH_MAYBE;
        IdVec picks = labels_picks(plan->search->labels, op, analysis_result_index(analysis, base));
        for (uint32_t i = 0; i < picks.count; i++)
            alias_walk_add(&walk.values, picks.items[i]);
    }
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        alias_walk_add(&walk.values, plan->pairs.items[i].old);
    while (use_walk_next(plan, &walk)) {
        plan_charge_wide_search(plan, call, 1);
        if (walk.user == call && operands_come_to_clash(plan, call, operand, walk.index))
            return TRUTH_YES;
        alias_walk_follow(&walk.values, walk.use);
    }
    return walk.values.ran_out ? TRUTH_MAYBE : TRUTH_NO;
}

static bool clashes_with_some_operand(Plan *plan, NodeId call, uint32_t operand) {
    const CallInfo *info = analysis_call_info(plan->analysis, call);
    if (facts_reuse_inputs(&info->facts)) {
        Location at = locate_operand(plan, AFTER, call, operand);
        if (is_known(plan, at) && !is_input(plan, at.base))
            return false;
    }
    if (has_many_inputs(plan->graph, call)) {
        Truth clashes = clashes_below_base(plan, call, operand);
        if (clashes != TRUTH_MAYBE)
            return clashes == TRUTH_YES;
    }
    plan_charge_wide_search(plan, call, info->input_count);
    for (uint32_t i = 0; i < info->input_count; i++)
        if (operands_come_to_clash(plan, call, operand, i))
            return true;
    return false;
}

// Whether such a reader comes to read a copy of an input that is updated.
static bool comes_to_read_late(Plan *plan, NodeId reader, uint32_t operand) {
    if (!plan->analysis->seen_writes || !reads_late(plan, reader, operand))
        return false;
    Location after = locate_operand(plan, AFTER, reader, operand);
    if (!after.base)
        return true;
    if (!after.copies || after.base == locate_operand(plan, BEFORE, reader, operand).base)
        return false;
    return is_written_input(plan, after.base);
}

static Verdict check_compiled_use(Plan *plan, NodeId user, uint32_t index) {
    bool is_reinplaced = analysis_call_info(plan->analysis, user)->facts.tags & TAG_REINPLACED;
    Verdict verdict = is_reinplaced ? check_wide_call(plan, user) : ACCEPTED;
    if (verdict.why)
        return verdict;
    // n = -(-h)  →  n = h
    // auto_functionalized(op, src=h, dst=n)
    if (is_reinplaced && clashes_with_some_operand(plan, user, index))
        return violation("once compiled, one storage may be read and written by", user);
    // t = (x * 1).clone()  →  t = x.clone()
    // x.add_(1); y.copy_(t)
    if (comes_to_read_late(plan, user, index))
        return violation("once compiled, an input may be overwritten before it is read by", user);
    return ACCEPTED;
}

// Whether the root's readers find it where it was, as in a chain of writes to one buffer, or it
// has storage of its own both times. One that leaves an input comes to be written in place.
static bool keeps_location(Plan *plan, const Pair *pair) {
    if (!may_move_once_compiled(plan, pair) &&
        alias_derive(plan->analysis, pair->old, ALIAS_COMPILED, BY_TYPES).truth == TRUTH_NO)
        return true;
    Move move = root_move(plan, pair, ALIAS_COMPILED);
    return move.before.base && move.before.base == move.after.base &&
           move.before.part == move.after.part && move.before.copy == move.after.copy;
}

static Verdict check_compiled_readers(Plan *plan, NodeId root) {
    UseWalk walk = use_walk_from(plan, root, ALIAS_COMPILED);
    while (use_walk_next(plan, &walk)) {
        Verdict verdict = check_compiled_use(plan, walk.user, walk.index);
        if (verdict.why)
            return verdict;
        alias_walk_follow(&walk.values, walk.use);
    }
    return walk.values.ran_out ? violation("there are too many views to follow from", root)
                               : ACCEPTED;
}

static bool is_whole(Plan *plan, NodeId call, uint32_t operand) {
    NodeId base = locate_operand(plan, AFTER, call, operand).base;
    const Type *type = analysis_type(plan->analysis, graph_input(plan->graph, call, operand));
    return !base || same_shape(type, analysis_type(plan->analysis, base));
}

// A rule may give a new call two different parts of one buffer: its author has seen them both.
static bool new_call_clashes(Plan *plan, NodeId call) {
    const CallInfo *info = analysis_call_info(plan->analysis, call);
    for (uint32_t i = 0; (info->facts.tags & TAG_REINPLACED) && i < info->input_count; i++)
        for (uint32_t j = 0; j < info->input_count; j++) {
            if (!may_clash(info, i, j) || !may_overlap(plan, AFTER, call, i, j))
                continue;
            if (graph_input(plan->graph, call, i) == graph_input(plan->graph, call, j) ||
                is_whole(plan, call, i))
                return true;
        }
    return false;
}

// After pre-grad the compiler takes every value for constant: it merges equal ones when it divides
// a joint graph, and drops idle copies, even if they are then written.
static bool writes_constant(Plan *plan, NodeId node) {
    const CallInfo *info = analysis_call_info(plan->analysis, node);
    if (plan->analysis->stage == STAGE_PRE_GRAD || info->is_unwrapped)
        return false;
    Inputs writes = info->facts.writes;
    for (uint32_t i = 0; i < writes.count; i++)
        if (plan->memory->backward.count ||
            locate_operand(plan, AFTER, node, writes.items[i]).copies)
            return true;
    return false;
}

static Verdict overwritten_through(NodeId wait) {
    return violation("once compiled, the value may be overwritten through the result of", wait);
}

static Verdict check_not_awaited(Plan *plan, NodeId value) {
    UseWalk walk = use_walk_from(plan, value, ALIAS_COMPILED);
    while (use_walk_next(plan, &walk)) {
        if (is_wait(plan, walk.user))
            return overwritten_through(walk.user);
        alias_walk_follow(&walk.values, walk.use);
    }
    return walk.values.ran_out ? overwritten_through(value) : ACCEPTED;
}

// An op may run in place on the result of a wait, whoever still reads its operand. So the rewrite
// may not let others read that operand.
static Verdict check_waits(Plan *plan, const Pair *pair) {
    if (!may_move_once_compiled(plan, pair))
        return ACCEPTED;
    Location after = locate_value(plan, AFTER, pair->new, ALIAS_COMPILED);
    NodeId known_base = after.wait ? after.wait : after.base;
    if (!known_base)
        return overwritten_through(pair->old);
    if (graph_has(plan->graph, known_base, MARK_NEW))
        return ACCEPTED;
    Verdict verdict = check_not_awaited(plan, pair->old);
    return verdict.why ? verdict : check_not_awaited(plan, known_base);
}

Verdict check_compiled_reads(Plan *plan) {
    // y = x * 2  →  y = x.clone().mul_(2)
    // x.sum()
    for (uint32_t i = 0; i < plan->made.count && plan->has_side_effects; i++)
        if (writes_constant(plan, plan->made.items[i]))
            return violation("once compiled, another value may be overwritten by",
                             plan->made.items[i]);
    // n = -(-h)  →  n = h
    // all_reduce(wait_tensor(h)); n.sum()
    for (uint32_t i = 0; i < plan->pairs.count && (plan->analysis->seen_tags & TAG_COLLECTIVE);
         i++) {
        Verdict verdict = check_waits(plan, &plan->pairs.items[i]);
        if (verdict.why)
            return verdict;
    }
    if (!(plan->analysis->seen_tags & (TAG_REINPLACED | TAG_UPDATES_INPUT)))
        return ACCEPTED;
    // g(h)  →  op(src=h, dst=h.clone())
    for (uint32_t i = 0; i < plan->made.count; i++)
        if (new_call_clashes(plan, plan->made.items[i]))
            return violation("once compiled, one storage may be read and written by",
                             plan->made.items[i]);
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (keeps_location(plan, pair))
            continue;
        Verdict verdict = check_compiled_readers(plan, pair->old);
        if (verdict.why)
            return verdict;
    }
    return ACCEPTED;
}
