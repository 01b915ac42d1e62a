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

static Verdict shows(Bond bond, Sign sign, NodeId blame) {
    static const char reasons[BOND_COUNT][SIGN_COUNT][96] = {
        {"the value would start or stop sharing storage that is then written by",
         "the value would start or stop sharing storage, and is written by",
         "the value would start or stop sharing storage that the caller has, and leaves through"},
        {"the value would start or stop being a tensor that is then changed in place by",
         "the value would start or stop being another tensor, and is changed in place by",
         "the value would start or stop being a tensor that the caller has, and leaves through",
         "the value would start or stop being another tensor, and its gradient may be seen by"}};
    return refuse(REFUSAL_ALIAS, reasons[bond][sign], blame);
}

// A write to the other side that the root's users would, or would no longer, see.
static NodeId write_under_root(Plan *plan, const Pair *pair, const Reach *root, NodeId other,
                               Bond bond) {
    if (!root->last_read)
        return 0;
    WriteQuery query = {.kind = bond == BOND_STORAGE ? WRITES_ALL : WRITES_RESHAPING,
                        .after = plan_op_of(plan, pair->old),
                        .last = root->escape || root->saver || root->external ? 0 : root->last_read,
                        .ignored = MARK_ERASING};
    return regions_query_write(plan->regions, other, query);
}

static Verdict check_side(Plan *plan, const Pair *pair, const Reach *root, Origin origin,
                          Bond bond) {
    if (origin.fresh)
        return ACCEPTED;
    // An origin within the rewrite that may be a view of several values.
    if (graph_has(plan->graph, origin.node, MARK_NEW))
        return root->escape || plan->regions->tracks_storage
                   ? refuse(REFUSAL_ALIAS, "there is no telling what shares storage with",
                            origin.node)
                   : ACCEPTED;
    NodeId write = write_under_root(plan, pair, root, origin.node, bond);
    if (write)
        return shows(bond, SIGN_ORIGIN_WRITTEN, write);
    // A hook, or a call that takes a gradient, tells one tensor from another that is equal.
    NodeId watcher = bond == BOND_IDENTITY && plan->subject->stage == STAGE_PRE_GRAD &&
                             root->external && may_need_grad(plan, pair->old)
                         ? root->external
                         : 0;
    if (!root->escape && !root->first_write && !watcher)
        return ACCEPTED;
    Reach other = reach_around(plan, pair, origin.node, bond);
    bool is_held = other.external || other.escape;
    if (root->first_write &&
        (is_held || other.saver || !graph_before(plan->graph, other.last_read, root->first_write)))
        return shows(bond, SIGN_ROOT_WRITTEN, root->first_write);
    if (watcher && (is_held || other.last_read))
        return shows(bond, SIGN_WATCHED, watcher);
    if (root->tracked_write && other.unwritable && bond == BOND_STORAGE)
        return refuse(REFUSAL_ALIAS, "the value would be one that autograd forbids to write by",
                      root->tracked_write);
    return root->escape && is_held ? shows(bond, SIGN_RETURNED, root->escape) : ACCEPTED;
}

static Verdict check_root(Plan *plan, const Pair *pair, Bond bond) {
    if (plan_keeps_origin(plan, pair, bond))
        return ACCEPTED;
    Reach root = reach_from(plan, pair->old, bond);
    Verdict verdict = check_side(plan, pair, &root, pair->origins[bond].new, bond);
    return verdict.refusal ? verdict : check_side(plan, pair, &root, pair->origins[bond].old, bond);
}

// The roots that have one origin, before the rewrite or after it.
typedef struct Group {
    const Pair *first;
    const Pair *returned; // the first so far that is
    bool divided;         // at the other time, they may not all have one origin
} Group;

typedef struct Grouping {
    Plan *plan;
    Bond bond;
    bool by_new;
    Table groups;
} Grouping;

static uint64_t origin_key(Plan *plan, Origin origin) {
    if (!subject_is_result(plan->subject, origin.node))
        return pair_key(origin.node, 0);
    return pair_key(graph_input(plan->graph, origin.node, 0),
                    (uint32_t)subject_result_index(plan->subject, origin.node) + 1);
}

static Group *group_of(Grouping *grouping, const Pair *pair) {
    const Origins *origins = &pair->origins[grouping->bond];
    uint64_t key = origin_key(grouping->plan, grouping->by_new ? origins->new : origins->old);
    Group *group = table_get(&grouping->groups, key);
    if (!group) {
        group = POOL_NEW(grouping->plan->subject->scratch, Group);
        group->first = pair;
        table_add(grouping->plan->subject->scratch, &grouping->groups, key, group);
    }
    return group;
}

// Whether two roots of a group may be tied at one time and not at the other.
static bool may_part(const Grouping *grouping, const Pair *a, const Pair *b) {
    Plan *plan = grouping->plan;
    const Origins *first = &a->origins[grouping->bond];
    const Origins *second = &b->origins[grouping->bond];
    if (subject_same_node(plan->subject, a->old, b->old))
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
        if (!group->divided || subject_meaning(plan->subject, pair->old)->sort == SORT_SCALAR)
            continue;
        Reach reach = reach_from(plan, pair->old, grouping.bond);
        if (reach.first_write)
            return shows(grouping.bond, SIGN_ROOT_WRITTEN, reach.first_write);
        if (reach.escape && group->returned && may_part(&grouping, group->returned, pair))
            return shows(grouping.bond, SIGN_RETURNED, reach.escape);
        if (reach.escape && !group->returned)
            group->returned = pair;
    }
    return ACCEPTED;
}

static Verdict check_bond(Plan *plan, Bond bond) {
    Verdict verdict = ACCEPTED;
    for (uint32_t i = 0; i < plan->pairs.count && !verdict.refusal; i++)
        if (subject_meaning(plan->subject, plan->pairs.items[i].old)->sort != SORT_SCALAR)
            verdict = check_root(plan, &plan->pairs.items[i], bond);
    if (verdict.refusal || plan->pairs.count == 1)
        return verdict;
    verdict = check_groups((Grouping){.plan = plan, .bond = bond});
    return verdict.refusal ? verdict
                           : check_groups((Grouping){.plan = plan, .bond = bond, .by_new = true});
}

// Whether the caller gets the roots' storage by more than one way.
static bool is_held_twice(Plan *plan) {
    uint32_t ways = 0;
    for (uint32_t i = 0; i < plan->pairs.count && ways < 2; i++) {
        const Pair *pair = &plan->pairs.items[i];
        const Origins *origins = &pair->origins[BOND_STORAGE];
        Reach root = reach_from(plan, pair->old, BOND_STORAGE);
        ways += root.escapes_twice ? 2 : root.escape != 0;
        for (int side = 0; side < 2; side++) {
            Origin origin = side ? origins->new : origins->old;
            Reach other =
                origin.fresh ? (Reach){0} : reach_around(plan, pair, origin.node, BOND_STORAGE);
            ways += other.external || other.escape;
        }
    }
    return ways > 1;
}

// Whether the caller gets what the node may be a view of, by another way than that node.
static bool is_base_held(Plan *plan, NodeId node) {
    Inputs aliases = subject_meaning(plan->subject, node)->facts.aliases;
    for (uint32_t i = 0; i < aliases.count; i++) {
        Reach base = reach_beside(plan, node, graph_input(plan->graph, node, aliases.items[i]));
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
        if (!retype->reshares || !reach_from(plan, retype->node, BOND_STORAGE).escape)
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
    Verdict verdict = check_bond(plan, BOND_STORAGE);
    if (!verdict.refusal)
        verdict = check_bond(plan, BOND_IDENTITY);
    return verdict.refusal ? verdict : check_retyped_users(plan);
}
