// The invariant of sharing: the values that someone compares are grouped alike, by storage and by
// identity.
//
// The caller can compare all that it holds, and so can a higher-order op its operands. An alias
// change has two sides: the root's users, and the other value's remaining aliases. It shows if both
// are held. What a write shows is the matter of versions.c.
#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/origins.h"
#include "rewrite/safety/timelines.h"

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

static bool is_origin_held(Plan *plan, const Pair *pair, Origin origin) {
    return !origin.fresh && is_held_apart_from(plan, pair, origin.node, ALIAS_STORAGE);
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
