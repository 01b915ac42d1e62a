// The invariant of sharing: the values that someone compares are grouped alike, by storage and by
// identity.
//
// The caller can compare all that it holds, and so can a higher-order op its operands. An alias
// change has two sides: the root's users, and the other value's remaining aliases. It shows if both
// are held. What a write shows is the matter of versions.c.
#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/events.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/origins.h"

static Verdict caller_could_tell(AliasKind kind, NodeId escape) {
    if (kind == ALIAS_IDENTITY)
        return violation(
            "the value would start or stop being a tensor that the caller has, and leaves through",
            escape);
    return violation(
        "the value would start or stop sharing storage that the caller has, and leaves through",
        escape);
}

// An unknown call that could tell the root from an equal tensor by its gradient, or 0.
static NodeId gradient_watcher(Plan *plan, const AliasChange *change, const Timeline *root) {
    if (change->kind != ALIAS_IDENTITY || plan->analysis->stage != STAGE_PRE_GRAD)
        return 0;
    NodeId call = root->first[EVENT_OUTSIDE];
    return call && may_need_grad(plan, change->pair->old) ? call : 0;
}

static Verdict check_change(Plan *plan, const AliasChange *change) {
    Timeline root = timeline_below(plan, change->pair->old, change->kind);
    NodeId escape = root.last[EVENT_ESCAPE];
    // return y * 1  →  return broadcast_tensors(x, y)[1]
    if (graph_has(plan->graph, change->other, MARK_NEW))
        return escape ? violation("there is no telling what shares storage with", change->other)
                      : ACCEPTED;
    NodeId watcher = gradient_watcher(plan, change, &root);
    if (!escape && !watcher)
        return ACCEPTED;
    Timeline other = timeline_apart_from(plan, change->pair, change->other, change->kind);
    // y = h.view(h.shape)  →  y = h
    // y.register_hook(f); h.sin()
    if (watcher && other.last[EVENT_READ])
        return violation(
            "the value would start or stop being another tensor, and its gradient may be seen by",
            watcher);
    // y = x * 1  →  y = x
    // return y
    if (escape && timeline_is_held(&other))
        return caller_could_tell(change->kind, escape);
    return ACCEPTED;
}

// The roots that have one origin, before the rewrite or after it.
typedef struct Group {
    const Pair *first;
    const Pair *returned; // the first so far that is
    bool divided;         // at the other time, they may not all have one origin
} Group;

typedef struct Grouping {
    Plan *plan;
    AliasKind kind;
    bool by_new;
    Table groups;
} Grouping;

// The same for two nodes that pick one result.
static uint64_t value_key(Plan *plan, NodeId node) {
    if (!analysis_is_result(plan->analysis, node))
        return pair_key(node, 0);
    return pair_key(graph_input(plan->graph, node, 0),
                    (uint32_t)analysis_result_index(plan->analysis, node) + 1);
}

static Group *group_of(Grouping *grouping, const Pair *pair) {
    const Origins *origins = &pair->origins[grouping->kind];
    uint64_t key =
        value_key(grouping->plan, grouping->by_new ? origins->new.node : origins->old.node);
    Group *group = table_get(&grouping->groups, key);
    if (!group) {
        group = POOL_NEW(grouping->plan->analysis->scratch, Group);
        group->first = pair;
        table_add(grouping->plan->analysis->scratch, &grouping->groups, key, group);
    }
    return group;
}

// Whether two roots of a group may be tied at one time and not at the other.
static bool may_part(const Grouping *grouping, const Pair *a, const Pair *b) {
    Plan *plan = grouping->plan;
    const Origins *first = &a->origins[grouping->kind];
    const Origins *second = &b->origins[grouping->kind];
    if (analysis_same_node(plan->analysis, a->old, b->old))
        return false;
    if (!first->old.sure || !first->new.sure || !second->old.sure || !second->new.sure)
        return true;
    return value_key(plan, first->old.node) != value_key(plan, second->old.node) ||
           value_key(plan, first->new.node) != value_key(plan, second->new.node);
}

static Verdict check_groups(Grouping grouping) {
    Plan *plan = grouping.plan;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        Group *group = group_of(&grouping, &plan->pairs.items[i]);
        group->divided |= may_part(&grouping, group->first, &plan->pairs.items[i]);
    }
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        Group *group = group_of(&grouping, pair);
        if (!group->divided ||
            analysis_call_info(plan->analysis, pair->old)->value_class == CLASS_SCALAR)
            continue;
        Timeline root = timeline_below(plan, pair->old, grouping.kind);
        // a = x.sin(); b = x.sin()  →  a = b = x.sin()
        // b.add_(1)
        if (root.first[EVENT_WRITE])
            return violation("the value would start or stop being an alias of another root, and "
                             "is changed in place by",
                             root.first[EVENT_WRITE]);
        NodeId escape = root.last[EVENT_ESCAPE];
        // a = x.sin(); b = x.sin()  →  a = b = x.sin()
        // return a, b
        if (escape && group->returned && may_part(&grouping, group->returned, pair))
            return caller_could_tell(grouping.kind, escape);
        if (escape && !group->returned)
            group->returned = pair;
    }
    return ACCEPTED;
}

static Verdict check_among_roots(Plan *plan) {
    Verdict verdict = ACCEPTED;
    for (AliasKind kind = 0; (int)kind < PLANNED_ALIAS_KINDS && !verdict.why; kind++) {
        verdict = check_groups((Grouping){.plan = plan, .kind = kind});
        if (!verdict.why)
            verdict = check_groups((Grouping){.plan = plan, .kind = kind, .by_new = true});
    }
    return verdict;
}

static bool is_held(Plan *plan, const Pair *pair, NodeId base, AliasKind kind) {
    Timeline others = timeline_apart_from(plan, pair, base, kind);
    return timeline_is_held(&others);
}

static bool is_origin_held(Plan *plan, const Pair *pair, Origin origin) {
    return !origin.fresh && is_held(plan, pair, origin.node, ALIAS_STORAGE);
}

// Whether the caller gets the roots' storage by more than one way.
static bool is_held_twice(Plan *plan) {
    uint32_t ways = 0;
    for (uint32_t i = 0; i < plan->pairs.count && ways < 2; i++) {
        const Pair *pair = &plan->pairs.items[i];
        ways += timeline_below(plan, pair->old, ALIAS_STORAGE).escapes;
        ways += is_origin_held(plan, pair, pair->origins[ALIAS_STORAGE].old);
        ways += is_origin_held(plan, pair, pair->origins[ALIAS_STORAGE].new);
    }
    return ways > 1;
}

// Whether the caller gets what the node may be a view of, by another way than that node.
static bool is_source_held(Plan *plan, NodeId node) {
    Inputs sources = alias_derive(plan->analysis, node, ALIAS_STORAGE, FOR_ANY_TYPES).sources;
    for (uint32_t i = 0; i < sources.count; i++) {
        NodeId source = graph_input(plan->graph, node, sources.items[i]);
        Timeline others = timeline_whole(plan, source, ALIAS_STORAGE, node);
        if (timeline_is_held(&others))
            return true;
    }
    return false;
}

// With other strides, a user that made a copy may make a view, or the reverse.
static Verdict check_retyped_users(Plan *plan) {
    bool has_seen_roots = false;
    for (uint32_t i = 0; i < plan->retypes.count; i++) {
        const Retype *retype = &plan->retypes.items[i];
        if (!retype->reshares || !timeline_below(plan, retype->node, ALIAS_STORAGE).escapes)
            continue;
        // f = g(x)  →  the same, transposed in memory
        // return f.contiguous(), f.contiguous()
        if (is_source_held(plan, retype->node) || (!has_seen_roots && is_held_twice(plan)))
            return violation("the caller could tell a copy from a view in the result of",
                             retype->node);
        has_seen_roots = true;
    }
    return ACCEPTED;
}

Verdict check_sharing(Plan *plan) {
    for (uint32_t i = 0; i < plan->alias_changes.count; i++) {
        Verdict verdict = check_change(plan, &plan->alias_changes.items[i]);
        if (verdict.why)
            return verdict;
    }
    if (plan->pairs.count > 1) {
        Verdict verdict = check_among_roots(plan);
        if (verdict.why)
            return verdict;
    }
    return check_retyped_users(plan);
}

// The caller of compiled code. Inductor makes outputs share storage in three ways.

static bool leads_to_output(Plan *plan, NodeId root, AliasKind kind) {
    return timeline_below(plan, root, kind).last[EVENT_ESCAPE] == graph_last(plan->graph);
}

// Whether the root's way to an output now begins at another base, which it then gives.
static bool is_returned_anew(Plan *plan, const Pair *pair, AliasKind kind, Location *after) {
    if (!may_move_once_compiled(plan, pair) || !leads_to_output(plan, pair->old, kind))
        return false;
    *after = compiled_location(plan, AFTER, pair->new, kind);
    return !after->base || after->base != compiled_location(plan, BEFORE, pair->old, kind).base;
}

// Inductor keeps a `clone` of what the caller has or gets.
static bool keeps_copies(Plan *plan, const Pair *pair, Location after) {
    if (!after.is_copied && leads_to_output(plan, pair->old, ALIAS_STORAGE))
        return true;
    return !graph_has(plan->graph, after.base, MARK_NEW) &&
           is_held(plan, pair, after.base, ALIAS_STORAGE);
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
        if (!graph_has(plan->graph, after.base, MARK_NEW) && is_held(plan, pair, after.base, kind))
            return true;
    }
    return false;
}

// The operands of its op in whose storage the value may be computed. Each result of a wrapped call
// has its own.
static Inputs reusable_for(Plan *plan, NodeId value) {
    NodeId op = plan_op_of(plan, value);
    const CallInfo *info = analysis_call_info(plan->analysis, op);
    Inputs all = alias_reusable(analysis_facts(plan->analysis, op));
    if (op == value || !info->written_results)
        return all;
    const BoundCall *call = &info->bound_calls[0];
    int64_t result = analysis_result_index(plan->analysis, value);
    for (uint32_t i = 0; i < call->op->signature.count; i++) {
        if (info->written_results[i] != result)
            continue;
        const Value *operand = &call->operands[i];
        return operand->kind == VALUE_HOLE ? (Inputs){&operand->count, 1} : all;
    }
    return (Inputs){0};
}

// Whether the value may be computed in place, in an input that the graph updates anyway.
static bool may_lie_in_input(Plan *plan, When when, NodeId value) {
    AliasWalk bases = {.analysis = plan->analysis};
    NodeId own = compiled_location(plan, when, value, ALIAS_COMPILED).base;
    if (!own)
        return when == AFTER;
    alias_walk_add(&bases, own);
    for (NodeId base = alias_walk_next(&bases); base; base = alias_walk_next(&bases)) {
        if (base != own && is_written_input(plan, base))
            return true;
        NodeId op = plan_op_of(plan, base);
        Inputs reusable = reusable_for(plan, base);
        for (uint32_t i = 0; i < reusable.count; i++) {
            NodeId operand = operand_at(plan, when, op, reusable.items[i]);
            NodeId next = compiled_location(plan, when, operand, ALIAS_COMPILED).base;
            if (!next)
                return when == AFTER;
            alias_walk_add(&bases, next);
        }
    }
    return bases.ran_out && when == AFTER;
}

static bool comes_to_return_input(Plan *plan) {
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (leads_to_output(plan, pair->old, ALIAS_COMPILED) &&
            may_lie_in_input(plan, AFTER, pair->new) && !may_lie_in_input(plan, BEFORE, pair->old))
            return true;
    }
    return false;
}

Verdict check_compiled_outputs(Plan *plan) {
    const char *why = "once compiled, the value may share storage with an input or a result of";
    NodeId output = graph_last(plan->graph);
    Tags seen = plan->analysis->seen_tags;
    // n = -(-h)  →  n = h
    // return h.clone(), n.clone()
    if ((seen & TAG_ELIDABLE) && graph_input_count(plan->graph, output) > 1 &&
        comes_to_return_twice(plan, ALIAS_COMPILED))
        return violation(why, output);
    // m = x * 1; n = -(-m)  →  n = m
    // return n
    if ((seen & TAG_VANISHES) && comes_to_return_twice(plan, ALIAS_RETURNED))
        return violation(why, output);
    // p = x.index_put([i], v); n = -(-p)  →  n = p
    // x.copy_(p); return n
    if (plan->memory->tracks_storage && (seen & (TAG_REINPLACED | TAG_COPIES_STORAGE)) &&
        comes_to_return_input(plan))
        return violation(why, output);
    return ACCEPTED;
}
