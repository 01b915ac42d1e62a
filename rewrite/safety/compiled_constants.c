// What the caller can tell once the compiler has folded constants.
//
// Inductor finds the values that are *uniform*, or full of one number, by following elementwise ops
// and views. It makes each anew with `full`, and drops a sum with zeros or a product with ones.
#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/locations.h"
#include "rewrite/safety/origins.h"
#include "rewrite/safety/timelines.h"

// The operand, if it is a tensor from outside the match that the replacement does not read; or 0.
static NodeId lost_operand(Plan *plan, NodeId operand) {
    if (graph_has(plan->graph, operand, MARK_MATCHED) ||
        analysis_call_info(plan->analysis, operand)->value_class == CLASS_SCALAR)
        return 0;
    return replacement_reads(plan, operand) ? 0 : operand;
}

static bool are_elementwise_or_views(Plan *plan, const IdVec *nodes) {
    for (uint32_t i = 0; i < nodes->count; i++) {
        const Facts *facts = &analysis_call_info(plan->analysis, nodes->items[i])->facts;
        if (!(facts->tags & TAG_POINTWISE) && !facts->aliases.count)
            return false;
    }
    return true;
}

// Whether the old value is uniform whenever the new one is.
static bool folds_alike(Plan *plan) {
    if (!are_elementwise_or_views(plan, &plan->matched) ||
        !are_elementwise_or_views(plan, &plan->made))
        return false;
    for (uint32_t i = 0; i < plan->made.count; i++)
        if (call_may_be_uniform(analysis_call_info(plan->analysis, plan->made.items[i])))
            return false;
    return !find_among_operands(plan, &plan->matched, lost_operand);
}

// Whether the user would give the caller its other operand if this one were uniform, and the caller
// has that anyway.
static bool may_return_other_operand(Plan *plan, const Pair *pair, NodeId user, uint32_t index) {
    if (analysis_facts(plan->analysis, user)->elided.count != 2)
        return false;
    return leads_to_output(plan, user, ALIAS_RETURNED) &&
           is_held_apart_from(plan, pair, graph_input(plan->graph, user, 1 - index),
                              ALIAS_RETURNED);
}

// Whether the user is uniform once the walk's values are.
static bool comes_to_be_uniform(Plan *plan, const AliasWalk *walk, NodeId user) {
    if (!call_is_computed(analysis_call_info(plan->analysis, user)))
        return false;
    for (uint32_t i = 0; i < graph_input_count(plan->graph, user); i++) {
        NodeId input = graph_input(plan->graph, user, i);
        if (!alias_walk_has(walk, input) && !analysis_may_be_uniform(plan->analysis, input))
            return false;
    }
    return true;
}

// For a use of a value that comes to be uniform, by a user that does not.
static Verdict check_use(Plan *plan, const Pair *pair, NodeId user, uint32_t index) {
    NodeId output = graph_last(plan->graph);
    // d = x - x  →  d = zeros_like(x)
    // return d[1:]
    if (user == output && may_have_offset(plan, graph_input(plan->graph, user, index)))
        return violation("once compiled, a constant may lose its storage offset in", output);
    // d = x - x  →  d = zeros_like(x)
    // return y + d
    if (may_return_other_operand(plan, pair, user, index))
        return shared_with_caller(plan);
    return ACCEPTED;
}

static Verdict check_uniform_root(Plan *plan, const Pair *pair) {
    UseWalk walk = use_walk_from(plan, pair->old, ALIAS_STORAGE);
    while (use_walk_next(plan, &walk)) {
        if (comes_to_be_uniform(plan, &walk.values, walk.user)) {
            alias_walk_add(&walk.values, walk.user);
            continue;
        }
        Verdict verdict = check_use(plan, pair, walk.user, walk.index);
        if (verdict.why)
            return verdict;
    }
    if (walk.values.ran_out)
        return violation("there are too many constants to follow from", pair->old);
    return ACCEPTED;
}

static bool may_be_folded(Plan *plan, const Pair *pair) {
    return analysis_may_be_uniform(plan->analysis, pair->new) &&
           analysis_call_info(plan->analysis, pair->old)->value_class != CLASS_SCALAR;
}

Verdict check_compiled_constants(Plan *plan) {
    if (!(plan->analysis->seen_tags & TAG_VANISHES))
        return ACCEPTED;
    uint32_t first = 0;
    while (first < plan->pairs.count && !may_be_folded(plan, &plan->pairs.items[first]))
        first++;
    if (first == plan->pairs.count || folds_alike(plan))
        return ACCEPTED;
    Verdict verdict = ACCEPTED;
    for (uint32_t i = first; i < plan->pairs.count && !verdict.why; i++)
        if (may_be_folded(plan, &plan->pairs.items[i]))
            verdict = check_uniform_root(plan, &plan->pairs.items[i]);
    return verdict;
}
