// State that eager mode keeps beside a tensor, and that no type shows: autocast's cast of it, and
// whether it was made in inference mode. A traced graph has neither.
#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/origins.h"
#include "rewrite/safety/timelines.h"

// Autocast casts a leaf that needs a gradient once, and goes on using that cast after a write.

// The dtypes tell, even where autocast was turned on outside the graph.
static bool casts(Analysis *analysis, NodeId op, NodeId operand) {
    if (!(analysis_call_info(analysis, op)->facts.tags & TAG_AUTOCASTS))
        return false;
    return analysis_type(analysis, op)->dtype != analysis_type(analysis, operand)->dtype;
}

static bool is_cast(Plan *plan, NodeId value) {
    AliasWalk walk = {.analysis = plan->analysis, .kind = ALIAS_IDENTITY};
    alias_walk_add(&walk, value);
    for (NodeId alias = alias_walk_next(&walk); alias; alias = alias_walk_next(&walk))
        FOR_EACH_USE (plan->graph, alias, use) {
            if (casts(plan->analysis, graph_user(plan->graph, use), alias))
                return true;
            alias_walk_follow(&walk, use);
        }
    return walk.ran_out;
}

static bool has_cached_cast(Plan *plan, NodeId value) {
    return form_is_source(graph_call(plan->graph, value)->form) && may_need_grad(plan, value) &&
           is_cast(plan, value);
}

// A write after which autocast may hold a stale cast of the value, or 0.
static NodeId outdating_write(Plan *plan, NodeId value) {
    NodeId possible = memory_find_write(plan->memory, value, 0, WRITES_DECLARED);
    if (!possible)
        return 0;
    AliasWalk walk = {.analysis = plan->analysis, .kind = ALIAS_IDENTITY, .goes_up = true};
    alias_walk_add(&walk, value);
    for (NodeId alias = alias_walk_next(&walk); alias; alias = alias_walk_next(&walk)) {
        if (!has_cached_cast(plan, alias))
            continue;
        NodeId write = timeline_below(plan, alias, ALIAS_STORAGE).first[EVENT_WRITE];
        if (write)
            return write;
    }
    return walk.ran_out ? possible : 0;
}

Verdict check_cached_casts(Plan *plan) {
    const Analysis *analysis = plan->analysis;
    if (analysis->stage != STAGE_PRE_GRAD || !analysis->seen_writes)
        return ACCEPTED;
    // A leaf that needs a gradient can be written only without grad mode, or once it is detached.
    if (!(analysis->seen_tags & TAG_AUTOCASTS) ||
        !(analysis->seen_tags & (TAG_MODE | TAG_DETACHES)))
        return ACCEPTED;
    // x @ w; w.detach().add_(1)
    // x @ (w * 1)  →  x @ w
    NodeId write = find_among_operands(plan, &plan->matched, outdating_write);
    if (write)
        return violation("autocast may keep a cast of an operand that is written by", write);
    return ACCEPTED;
}

// An inference tensor, or a view of one, may be neither saved for backward nor written once the
// mode has ended.

// Inputs and attributes are taken to be normal tensors.
static Truth is_inference_tensor(Plan *plan, NodeId value) {
    bool some_is = false;
    bool some_is_not = false;
    AliasWalk walk = {.analysis = plan->analysis, .kind = ALIAS_STORAGE};
    alias_walk_add(&walk, value);
    for (NodeId alias = alias_walk_next(&walk); alias; alias = alias_walk_next(&walk)) {
        Derivation derivation = alias_derive(plan->analysis, alias, ALIAS_STORAGE, BY_TYPES);
        for (uint32_t i = 0; i < derivation.sources.count; i++)
            alias_walk_add(&walk, graph_input(plan->graph, alias, derivation.sources.items[i]));
        if (derivation.truth == TRUTH_YES)
            continue;
        bool is_source = form_is_source(graph_call(plan->graph, alias)->form);
        if (!is_source && plan_modes(plan, alias).inference)
            some_is = true;
        else
            some_is_not = true;
    }
    return walk.ran_out || (some_is && some_is_not) ? TRUTH_MAYBE : truth_of(some_is);
}

// Whether anyone has the root after the mode in which it is made has ended.
static bool is_used_outside_inference(Plan *plan, NodeId root) {
    NodeId last = timeline_below(plan, root, ALIAS_STORAGE).last[EVENT_READ];
    if (!last)
        return false;
    if (last == graph_last(plan->graph) || !plan->analysis->modes.inference)
        return true;
    return chain_last_between(&plan->memory->modes, plan->place, last, 0) != 0;
}

Verdict check_inference_tensors(Plan *plan) {
    if (!(plan->analysis->seen_tags & TAG_INFERENCE))
        return ACCEPTED;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (keeps_origin(plan, pair, ALIAS_STORAGE))
            continue;
        // c = inferred.clone()  →  c = inferred
        // c.add_(1)
        if (is_inference_tensor(plan, pair->new) != TRUTH_NO &&
            is_inference_tensor(plan, pair->old) != TRUTH_YES &&
            is_used_outside_inference(plan, pair->old))
            return violation("an inference tensor may take the place of", pair->old);
    }
    for (uint32_t i = 0; i < plan->made.count; i++) {
        NodeId node = plan->made.items[i];
        Inputs saves = analysis_facts(plan->analysis, node)->saves;
        for (uint32_t j = 0; j < saves.count && is_recorded(plan, node); j++) {
            // (inferred + b) * w  →  inferred * w + b * w
            NodeId saved = graph_input(plan->graph, node, saves.items[j]);
            if (is_inference_tensor(plan, saved) != TRUTH_NO)
                return violation("the replacement may save for backward the inference tensor",
                                 saved);
        }
    }
    return ACCEPTED;
}
