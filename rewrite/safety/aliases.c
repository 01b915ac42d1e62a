// The `alias` refusal: sharing of storage or identity may change only where no one can tell.
//
// A root's old and new value are each followed through the views within the rewrite, to their
// origins. If those are not plainly alike, the root's outside users (one side) start or stop
// sharing with the origin's other views (the other side). That shows if one side is written while
// the other is still to be read, returned or kept for the backward pass, or if the caller holds
// both. Identity goes the same way, with the ops that return their argument in the place of views,
// and changes of shape in the place of writes.
#include "rewrite/safety/observers.h"

typedef enum Sign {
    SIGN_ORIGIN_WRITTEN,
    SIGN_ROOT_WRITTEN,
    SIGN_RETURNED,
    SIGN_WATCHED,
    SIGN_COUNT
} Sign;

static Verdict shows(AliasKind alias_kind, Sign sign, NodeId blame) {
    static const char reasons[ALIAS_KIND_COUNT][SIGN_COUNT][96] = {
        {"the value would start or stop sharing storage that is then written by",
         "the value would start or stop sharing storage, and is written by",
         "the value would start or stop sharing storage that the caller has, and leaves through"},
        {"the value would start or stop being a tensor that is then changed in place by",
         "the value would start or stop being another tensor, and is changed in place by",
         "the value would start or stop being a tensor that the caller has, and leaves through",
         "the value would start or stop being another tensor, and its gradient may be seen by"}};
    return refuse(REFUSAL_ALIAS, reasons[alias_kind][sign], blame);
}

// A write to the other side that the root's users would, or would no longer, see.
static NodeId write_under_root(Plan *plan, const Pair *pair, const Observers *root, NodeId other,
                               AliasKind alias_kind) {
    if (!root->last_read)
        return 0;
    WriteQuery query = {.kind = alias_kind == ALIAS_STORAGE ? WRITES_ALL : WRITES_RESHAPING,
                        .after = plan_op_of(plan, pair->old),
                        .last = root->escape || root->saver || root->external ? 0 : root->last_read,
                        .ignored = MARK_ERASING};
    return memory_query_write(plan->memory, other, query);
}

static Verdict check_side(Plan *plan, const Pair *pair, const Observers *root, Origin origin,
                          AliasKind alias_kind) {
    if (origin.fresh)
        return ACCEPTED;
    // An origin within the rewrite that may be a view of several values.
    if (graph_has(plan->graph, origin.node, MARK_NEW))
        return root->escape || plan->memory->tracks_storage
                   ? refuse(REFUSAL_ALIAS, "there is no telling what shares storage with",
                            origin.node)
                   : ACCEPTED;
    NodeId write = write_under_root(plan, pair, root, origin.node, alias_kind);
    if (write)
        return shows(alias_kind, SIGN_ORIGIN_WRITTEN, write);
    // A hook, or a call that takes a gradient, tells one tensor from another that is equal.
    NodeId watcher = alias_kind == ALIAS_IDENTITY && plan->analysis->stage == STAGE_PRE_GRAD &&
                             root->external && may_need_grad(plan, pair->old)
                         ? root->external
                         : 0;
    if (!root->escape && !root->first_write && !watcher)
        return ACCEPTED;
    Observers other = observers_around(plan, pair, origin.node, alias_kind);
    bool is_held = other.external || other.escape;
    if (root->first_write &&
        (is_held || other.saver || !graph_before(plan->graph, other.last_read, root->first_write)))
        return shows(alias_kind, SIGN_ROOT_WRITTEN, root->first_write);
    if (watcher && (is_held || other.last_read))
        return shows(alias_kind, SIGN_WATCHED, watcher);
    if (root->tracked_write && other.unwritable && alias_kind == ALIAS_STORAGE)
        return refuse(REFUSAL_ALIAS, "the value would be one that autograd forbids to write by",
                      root->tracked_write);
    return root->escape && is_held ? shows(alias_kind, SIGN_RETURNED, root->escape) : ACCEPTED;
}

static Verdict check_root(Plan *plan, const Pair *pair, AliasKind alias_kind) {
    if (plan_keeps_origin(plan, pair, alias_kind))
        return ACCEPTED;
    Observers root = observers_from(plan, pair->old, alias_kind);
    Verdict verdict = check_side(plan, pair, &root, pair->origins[alias_kind].new, alias_kind);
    return verdict.refusal
               ? verdict
               : check_side(plan, pair, &root, pair->origins[alias_kind].old, alias_kind);
}

// The roots that have one origin, before the rewrite or after it.
typedef struct Group {
    const Pair *first;
    const Pair *returned; // the first so far that is
    bool divided;         // at the other time, they may not all have one origin
} Group;

typedef struct Grouping {
    Plan *plan;
    AliasKind alias_kind;
    bool by_new;
    Table groups;
} Grouping;

static uint64_t origin_key(Plan *plan, Origin origin) {
    if (!analysis_is_result(plan->analysis, origin.node))
        return pair_key(origin.node, 0);
    return pair_key(graph_input(plan->graph, origin.node, 0),
                    (uint32_t)analysis_result_index(plan->analysis, origin.node) + 1);
}

static Group *group_of(Grouping *grouping, const Pair *pair) {
    const Origins *origins = &pair->origins[grouping->alias_kind];
    uint64_t key = origin_key(grouping->plan, grouping->by_new ? origins->new : origins->old);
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
    const Origins *first = &a->origins[grouping->alias_kind];
    const Origins *second = &b->origins[grouping->alias_kind];
    if (analysis_same_node(plan->analysis, a->old, b->old))
        return false;
    return !(first->old.sure && first->new.sure && second->old.sure && second->new.sure) ||
           origin_key(plan, first->old) != origin_key(plan, second->old) ||
           origin_key(plan, first->new) != origin_key(plan, second->new);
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
        Observers observers = observers_from(plan, pair->old, grouping.alias_kind);
        if (observers.first_write)
            return shows(grouping.alias_kind, SIGN_ROOT_WRITTEN, observers.first_write);
        if (observers.escape && group->returned && may_part(&grouping, group->returned, pair))
            return shows(grouping.alias_kind, SIGN_RETURNED, observers.escape);
        if (observers.escape && !group->returned)
            group->returned = pair;
    }
    return ACCEPTED;
}

static Verdict check_alias_kind(Plan *plan, AliasKind alias_kind) {
    Verdict verdict = ACCEPTED;
    for (uint32_t i = 0; i < plan->pairs.count && !verdict.refusal; i++)
        if (analysis_call_info(plan->analysis, plan->pairs.items[i].old)->value_class !=
            CLASS_SCALAR)
            verdict = check_root(plan, &plan->pairs.items[i], alias_kind);
    if (verdict.refusal || plan->pairs.count == 1)
        return verdict;
    verdict = check_groups((Grouping){.plan = plan, .alias_kind = alias_kind});
    return verdict.refusal
               ? verdict
               : check_groups((Grouping){.plan = plan, .alias_kind = alias_kind, .by_new = true});
}

// Whether the caller gets the roots' storage by more than one way.
static bool is_held_twice(Plan *plan) {
    uint32_t ways = 0;
    for (uint32_t i = 0; i < plan->pairs.count && ways < 2; i++) {
        const Pair *pair = &plan->pairs.items[i];
        const Origins *origins = &pair->origins[ALIAS_STORAGE];
        Observers root = observers_from(plan, pair->old, ALIAS_STORAGE);
        ways += root.escapes_twice ? 2 : root.escape != 0;
        for (int side = 0; side < 2; side++) {
            Origin origin = side ? origins->new : origins->old;
            Observers other = origin.fresh
                                  ? (Observers){0}
                                  : observers_around(plan, pair, origin.node, ALIAS_STORAGE);
            ways += other.external || other.escape;
        }
    }
    return ways > 1;
}

// Whether the caller gets what the node may be a view of, by another way than that node.
static bool is_base_held(Plan *plan, NodeId node) {
    Inputs aliases = analysis_call_info(plan->analysis, node)->facts.aliases;
    for (uint32_t i = 0; i < aliases.count; i++) {
        Observers base =
            observers_beside(plan, node, graph_input(plan->graph, node, aliases.items[i]));
        if (base.escape || base.external)
            return true;
    }
    return false;
}

// With other strides, a user that made a copy may make a view, or the reverse.
static Verdict check_retyped_users(Plan *plan) {
    bool has_seen_roots = false;
    for (uint32_t i = 0; i < plan->retypes.count; i++) {
        const Retype *retype = &plan->retypes.items[i];
        if (!retype->reshares || !observers_from(plan, retype->node, ALIAS_STORAGE).escape)
            continue;
        if (is_base_held(plan, retype->node) || (!has_seen_roots && is_held_twice(plan)))
            return refuse(REFUSAL_ALIAS,
                          "the caller could tell a copy from a view in the result of",
                          retype->node);
        has_seen_roots = true;
    }
    return ACCEPTED;
}

Verdict check_aliases(Plan *plan) {
    if (plan->is_fresh && !plan->retypes.count)
        return ACCEPTED;
    Verdict verdict = check_alias_kind(plan, ALIAS_STORAGE);
    if (!verdict.refusal)
        verdict = check_alias_kind(plan, ALIAS_IDENTITY);
    return verdict.refusal ? verdict : check_retyped_users(plan);
}
