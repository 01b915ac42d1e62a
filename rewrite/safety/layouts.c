#include "rewrite/safety/layouts.h"

#include "graph/strides.h"
#include "rewrite/plan/wide.h"
#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/timelines.h"

bool looks_same(const Type *old, const Type *new) {
    if (old->plain == new->plain)
        return true;
    if (old->kind != new->kind || old->count != new->count)
        return false;
    bool same = old->kind != TYPE_SCALAR || value_identical(old->value, new->value);
    for (uint32_t i = 0; same && old->kind == TYPE_TUPLE && i < old->count; i++)
        same = looks_same(old->items[i], new->items[i]);
    if (old->kind != TYPE_TENSOR)
        return same;
    return old->dtype == new->dtype &&same_shape(old, new) &&
           ((!old->strides && !new->strides) || type_same_strides(old, new) == TRUTH_YES);
}

bool idle_strides_differ(const Type *old, const Type *new) {
    if (has_guessed_strides(old) || has_guessed_strides(new))
        return false;
    for (uint32_t i = 0; i < old->count; i++) {
        if (old->kind == TYPE_TUPLE && idle_strides_differ(old->items[i], new->items[i]))
            return true;
        if (old->kind == TYPE_TENSOR && !value_identical(old->strides[i], new->strides[i]))
            return true;
    }
    return false;
}

bool has_known_strides(const Type *type) {
    for (uint32_t i = 0; type->kind == TYPE_TUPLE && i < type->count; i++)
        if (!has_known_strides(type->items[i]))
            return false;
    return type->kind != TYPE_UNKNOWN && !has_guessed_strides(type);
}

bool joins_alike(Plan *plan, NodeId user, NodeId node, NodeId stand_in) {
    const CallInfo *info = analysis_call_info(plan->analysis, user);
    if (!(info->facts.certain_tags & TAG_JOINS) || !has_many_inputs(plan->graph, user))
        return false;
    const Type *old = analysis_type(plan->analysis, node);
    const Type *new = analysis_type(plan->analysis, stand_in);
    if (old->kind != TYPE_TENSOR || new->kind != TYPE_TENSOR || plan->memory->has_reshapes)
        return false;
    if (old->dtype != new->dtype || !same_shape(old, new) || old->layout || new->layout)
        return false;
    Truth was = strides_suggest_channels_last(&plan->graph->types, old);
    return was != TRUTH_MAYBE && was == strides_suggest_channels_last(&plan->graph->types, new);
}

bool is_untraced_join(Plan *plan, NodeId node) {
    return plan->analysis->stage == STAGE_PRE_GRAD &&
           (analysis_call_info(plan->analysis, node)->facts.tags & TAG_JOINS);
}

static bool joins_one_tensor(Plan *plan, NodeId user) {
    if (!is_untraced_join(plan, user))
        return false;
    for (uint32_t i = 1; i < graph_input_count(plan->graph, user); i++)
        if (graph_input(plan->graph, user, i) != graph_input(plan->graph, user, 0))
            return false;
    return true;
}

bool can_tell(Plan *plan, NodeId user) {
    const Facts *facts = &analysis_call_info(plan->analysis, user)->facts;
    if (!allows_other_types(plan))
        return (facts->tags & TAG_READS_STORAGE) || joins_one_tensor(plan, user) ||
               ((facts->tags & TAG_READS_STRIDES) &&
                (!facts->aliases_surely || facts_write(facts)));
    if (facts->certain_tags & TAG_READS_STORAGE)
        return true;
    // Its body was traced for the old types. One that is declared to read strides is a kernel.
    if (facts->tags & TAG_HIGHER_ORDER)
        return !(facts->certain_tags & TAG_READS_STRIDES);
    return (facts->certain_tags & TAG_RANDOM) && (facts->tags & TAG_READS_STRIDES);
}

static Inputs possible_sources(Analysis *analysis, NodeId user) {
    if (analysis_is_result(analysis, user))
        return (Inputs){0}; // its op decides
    return alias_derive(analysis, user, ALIAS_STORAGE, FOR_ANY_TYPES).sources;
}

static Truth is_view(Analysis *analysis, NodeId node) {
    return alias_derive(analysis, node, ALIAS_STORAGE, BY_TYPES).truth;
}

bool may_reshare(Analysis *analysis, NodeId user, NodeId copy) {
    Inputs viewed = possible_sources(analysis, user);
    bool changes = !looks_same(analysis_type(analysis, user), analysis_type(analysis, copy));
    for (uint32_t i = 0; i < viewed.count && !changes; i++)
        changes = graph_input(analysis->graph, user, viewed.items[i]) !=
                  graph_input(analysis->graph, copy, viewed.items[i]);
    Truth before = is_view(analysis, user);
    return changes && (before == TRUTH_MAYBE || before != is_view(analysis, copy));
}

bool may_cut_gradient(Plan *plan, NodeId user) {
    Inputs viewed = possible_sources(plan->analysis, user);
    if (plan->analysis->stage != STAGE_PRE_GRAD ||
        memory_modes(plan->memory, user).grad_off == TRUTH_NO)
        return false;
    for (uint32_t i = 0; i < viewed.count; i++)
        if (may_need_grad(plan, graph_input(plan->graph, user, viewed.items[i])))
            return true;
    return false;
}

bool may_shift(Plan *plan, NodeId user, NodeId copy) {
    Analysis *analysis = plan->analysis;
    Value before = analysis_type(analysis, user)->offset;
    Value after = analysis_type(analysis, copy)->offset;
    if (before.kind != VALUE_UNSET && after.kind != VALUE_UNSET && !value_identical(before, after))
        return true;
    return is_view(analysis, user) != TRUTH_NO && is_view(analysis, copy) != TRUTH_NO;
}

NodeId write_around(Plan *plan, NodeId user) {
    Inputs aliases = possible_sources(plan->analysis, user);
    NodeId write = memory_find_write(plan->memory, user, user, WRITES_ALL);
    for (uint32_t i = 0; i < aliases.count && !write; i++)
        write = memory_find_write(plan->memory, graph_input(plan->graph, user, aliases.items[i]),
                                  user, WRITES_ALL);
    return write;
}

// Whether two elements may lie in one place.
static bool may_overlap(Types *types, const Type *type) {
    if (type->kind != TYPE_TENSOR || type_is_contiguous(types, type) == TRUTH_YES)
        return false;
    for (uint32_t i = 0; i < type->count; i++)
        if (!type->strides || type->shape[i].kind != VALUE_INT ||
            type->strides[i].kind != VALUE_INT)
            return true;
    // Each dimension must step over all that the finer ones reach.
    for (uint32_t i = 0; i < type->count; i++) {
        double reached = 0;
        for (uint32_t j = 0; j < type->count; j++)
            if (j != i && type->strides[j].integer <= type->strides[i].integer)
                reached += ((double)type->shape[j].integer - 1) * (double)type->strides[j].integer;
        if (type->shape[i].integer > 1 && (double)type->strides[i].integer <= reached)
            return true;
    }
    return false;
}

Verdict check_overlap(Plan *plan, NodeId root, const Type *old, const Type *new) {
    Types *types = &plan->graph->types;
    if (!may_overlap(types, old) && !may_overlap(types, new))
        return ACCEPTED;
    // r = x.repeat(4, 1)  →  r = (x * 1).expand(4, 4)
    // r[0].add_(1)
    Timeline timeline = timeline_below(plan, root, ALIAS_STORAGE);
    NodeId write = timeline.first[EVENT_WRITE];
    if (!write)
        write = timeline.first[EVENT_WRAPPED_WRITE];
    return write
               ? violation("the value's elements may start or stop overlapping, and are written by",
                           write)
               : ACCEPTED;
}
