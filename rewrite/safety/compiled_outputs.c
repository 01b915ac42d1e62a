// The invariant of sharing, as the caller of compiled code observes it.
#include "rewrite/plan/wide.h"
#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/layouts.h"
#include "rewrite/safety/locations.h"
#include "rewrite/safety/memos.h"
#include "rewrite/safety/origins.h"
#include "rewrite/safety/summaries.h"
#include "rewrite/safety/timelines.h"

// Whether the root's way to an output now begins at another base, which it then gives.
static bool is_returned_anew(Plan *plan, const Pair *pair, AliasKind kind, Location *after) {
    if (!may_move_once_compiled(plan, pair) || !leads_to_output(plan, pair->old, kind))
        return false;
    Move move = root_move(plan, pair, kind);
    *after = move.after;
    return !after->base || after->base != move.before.base;
}

// Whether the caller has or gets the base of the new value, other than through the root.
static bool is_base_held(Plan *plan, const Pair *pair, Location after, AliasKind kind) {
    if (graph_has(plan->graph, after.base, MARK_NEW))
        return false;
    if (after.is_far && is_sole_way(plan, pair, kind))
        return false;
    Question held = {TOPIC_HELD, kind, BY_TYPES};
    if (memo_find(plan, after.base, held))
        return true;
    if (!is_held_apart_from(plan, pair, after.base, kind))
        return false;
    memo_keep_if_wide(plan, after.base, held);
    return true;
}

static bool leads_to_returned_copy(Plan *plan, NodeId value) {
    return timeline_below(plan, value, ALIAS_COMPILED).escapes >
           timeline_below(plan, value, ALIAS_STORAGE).escapes;
}

// Whether two copies may lie on one way from the base through the root to an output.
static bool is_copied_twice(Plan *plan, NodeId root, Location after) {
    if (after.copies)
        return after.copies > 1 || leads_to_returned_copy(plan, root);
    UseWalk walk = use_walk_from(plan, root, ALIAS_STORAGE);
    while (use_walk_next(plan, &walk)) {
        alias_walk_follow(&walk.values, walk.use);
        Inputs elided = analysis_facts(plan->analysis, walk.user)->elided;
        if (elided.count && !alias_walk_has(&walk.values, walk.user) &&
            leads_to_returned_copy(plan, walk.user))
            return true;
    }
    return walk.values.ran_out;
}

// Whether the caller gets the base, or what is sure to be a view of it, other than by the root.
static bool is_surely_returned(Plan *plan, const Pair *pair, NodeId base) {
    Question unreturned = {TOPIC_UNRETURNED, ALIAS_STORAGE, BY_TYPES};
    if (memo_find(plan, base, unreturned))
        return false;
    UseWalk walk = use_walk_from(plan, base, ALIAS_STORAGE);
    for (uint32_t step = 0; plan_affords_step(plan, step) && use_walk_next(plan, &walk); step++) {
        if (walk.user == graph_last(plan->graph))
            return true;
        if (walk.user != pair->old &&
            alias_derive(plan->analysis, walk.user, ALIAS_STORAGE, BY_TYPES).truth == TRUTH_YES)
            alias_walk_follow(&walk.values, walk.use);
    }
    memo_keep_if_wide(plan, base, unreturned);
    return false;
}

// Inductor keeps a `clone` of what the caller has or gets, but not always a `clone` of that. It
// must be sure, so it is not enough that the base may be an alias of an input, as the result of a
// higher-order op may.
static bool keeps_copies(Plan *plan, const Pair *pair, Location after) {
    if (is_copied_twice(plan, pair->old, after))
        return false;
    if (!after.copies && leads_to_output(plan, pair->old, ALIAS_STORAGE))
        return true;
    if (graph_has(plan->graph, after.base, MARK_NEW))
        return false;
    if (form_is_source(graph_call(plan->graph, after.base)->form))
        return true;
    if (alias_derive(plan->analysis, after.base, ALIAS_STORAGE, BY_TYPES).sources.count)
        return false;
    return is_surely_returned(plan, pair, after.base);
}

// Whether dropping the copies of that kind would give the caller one storage twice.
static bool comes_to_return_twice(Plan *plan, AliasKind kind) {
    Table bases = {0}; // by new base: the first root that leads from it to an output
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        Location after;
        if (!is_returned_anew(plan, pair, kind, &after))
            continue;
        if (!after.base)
            return true;
        if (kind == ALIAS_COMPILED && keeps_copies(plan, pair, after))
            continue;
        uint64_t key = value_key(plan, after.part ? after.part : after.base);
        const Pair *first = table_get(&bases, key);
        if (first && !analysis_same_node(plan->analysis, first->old, pair->old))
            return true;
        if (!first)
            table_add(plan->analysis->scratch, &bases, key, pair);
        if (is_base_held(plan, pair, after, kind))
            return true;
    }
    return false;
}

static bool strides_differ(Plan *plan, NodeId before, NodeId after) {
    const Type *old = analysis_type(plan->analysis, before);
    const Type *new = analysis_type(plan->analysis, after);
    if (old->plain == new->plain || old->kind != TYPE_TENSOR || new->kind != TYPE_TENSOR)
        return false;
    return type_same_strides(old, new) == TRUTH_NO;
}

static bool same_dtype(Plan *plan, NodeId a, NodeId b) {
    return analysis_type(plan->analysis, a)->dtype == analysis_type(plan->analysis, b)->dtype;
}

// Whether an output comes to be an idle copy of a view, and so to take that view's offset.
static bool comes_to_shift_output(Plan *plan, const Pair *pair) {
    Location after;
    if (!is_returned_anew(plan, pair, ALIAS_COMPILED, &after) || !after.copies)
        return false;
    if (after.base && (!after.has_views || keeps_copies(plan, pair, after)))
        return false;
    AliasWalk walk = {.analysis = plan->analysis, .kind = ALIAS_COMPILED, .goes_up = true};
    alias_walk_add(&walk, pair->new);
    for (NodeId alias = alias_walk_next(&walk); alias; alias = alias_walk_next(&walk)) {
        NodeId source = alias_source(plan->analysis, alias, ALIAS_COMPILED, BY_TYPES);
        if (!source || !is_copy(plan, alias))
            continue;
        // A `clone` is all that a rule can write to give a part of its result storage of its own.
        if (graph_has(plan->graph, alias, MARK_NEW))
            return false;
        // This copy stays, and has storage of its own.
        if (same_shape(analysis_type(plan->analysis, source),
                       analysis_type(plan->analysis, alias)) &&
            strides_differ(plan, source, alias))
            return false;
        if (may_have_offset(plan, source))
            return same_dtype(plan, source, pair->new) || leads_to_returned_copy(plan, pair->old);
    }
    return walk.ran_out;
}

// Whether the root's storage would reach the caller twice if all its idle copies were dropped.
static bool has_copies_to_drop(Plan *plan, const Pair *pair) {
    uint32_t views = timeline_below(plan, pair->old, ALIAS_STORAGE).escapes;
    if (timeline_below(plan, pair->old, ALIAS_COMPILED).escapes >= views + 2)
        return true;
    if (timeline_below(plan, pair->old, ALIAS_RETURNED).escapes <= views)
        return false;
    Origin origin = pair->origins[ALIAS_STORAGE].new;
    return views || (!origin.fresh && is_held_apart_from(plan, pair, origin.node, ALIAS_RETURNED));
}

// A copy is idle only if it has the strides of what it copies. So one that stayed may now go.
static bool comes_to_drop_copies(Plan *plan) {
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (strides_differ(plan, pair->old, pair->new) && has_copies_to_drop(plan, pair))
            return true;
    }
    return false;
}

// Whether what the value is a view of may be an idle copy. Tracing makes one of a write.
static bool may_view_copy(Plan *plan, const Pair *pair) {
    if (plan->analysis->stage == STAGE_PRE_GRAD &&
        memory_find_write(plan->memory, pair->old, 0, WRITES_ALL))
        return true;
    AliasWalk walk = {.analysis = plan->analysis, .kind = ALIAS_STORAGE, .goes_up = true};
    alias_walk_add(&walk, pair->old);
    for (NodeId alias = alias_walk_next(&walk); alias; alias = alias_walk_next(&walk))
        if (alias_elided(plan->analysis, alias, analysis_facts(plan->analysis, alias)->elided)
                .count)
            return true;
    return walk.ran_out;
}

// Inductor keeps a copy of what the caller gets. But once it has dropped an idle copy, it knows
// that only of the views that were made of that copy. So such a view may not go.
static bool comes_to_copy_a_copy(Plan *plan, const Pair *pair) {
    if (pair->origins[ALIAS_STORAGE].old.fresh)
        return false;
    if (!leads_to_returned_copy(plan, pair->old))
        return false;
    return may_view_copy(plan, pair) && timeline_whole(plan, pair->old, ALIAS_STORAGE, 0).escapes;
}

// Whether the value is an output, and the caller gets its storage once more.
static bool is_one_of_two_outputs(Plan *plan, NodeId value) {
    FOR_EACH_USE (plan->graph, value, use)
        if (graph_user(plan->graph, use) == graph_last(plan->graph))
            return timeline_whole(plan, value, ALIAS_STORAGE, 0).escapes > 1;
    return false;
}

// After pre-grad, each output gets back the strides that it was traced with, by a copy of its own.
static bool comes_to_part_outputs(Plan *plan) {
    if (plan->analysis->stage == STAGE_PRE_GRAD)
        return false;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (strides_differ(plan, pair->old, pair->new) && is_one_of_two_outputs(plan, pair->old))
            return true;
    }
    for (uint32_t i = 0; i < plan->retypes.count; i++) {
        const Retype *user = &plan->retypes.items[i];
        if (strides_differ(plan, user->node, user->copy) && is_one_of_two_outputs(plan, user->node))
            return true;
    }
    return false;
}

Verdict check_compiled_outputs(Plan *plan) {
    NodeId output = graph_last(plan->graph);
    Tags seen = plan->analysis->seen_tags;
    // n = -(-h)  →  n = h
    // return h.clone(), n.clone()
    if ((seen & (TAG_ELIDABLE | TAG_UPDATES_INPUT)) && graph_input_count(plan->graph, output) > 1 &&
        comes_to_return_twice(plan, ALIAS_COMPILED))
        return shared_with_caller(plan);
    // m = x * 1; n = -(-m)  →  n = m
    // return n
    if ((seen & TAG_VANISHES) && comes_to_return_twice(plan, ALIAS_RETURNED))
        return shared_with_caller(plan);
    // v = (x @ w)[:, 0]  →  v = x @ w[:, 0]
    // return v, v * 1
    if ((seen & TAG_ELIDABLE) && comes_to_drop_copies(plan))
        return shared_with_caller(plan);
    for (uint32_t i = 0; i < plan->pairs.count && (seen & TAG_ELIDABLE); i++) {
        // k = h.clone(); v = k.t().t()  →  v = k
        // return k, v.clone()
        if (comes_to_copy_a_copy(plan, &plan->pairs.items[i]))
            return shared_with_caller(plan);
        // k = h[2:].clone(); n = -(-k)  →  n = k
        // return n
        if (comes_to_shift_output(plan, &plan->pairs.items[i]))
            return violation("once compiled, a copy may take a view's storage offset in", output);
    }
    // f = x - 2  →  the same, transposed in memory
    // return f, f[2:]
    if (allows_other_types(plan) && comes_to_part_outputs(plan))
        return violation("once compiled, a copy may part two results of", output);
    return ACCEPTED;
}
