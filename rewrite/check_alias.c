// The `alias` refusal: sharing of storage or identity may change only where no one can tell.
//
// A root's old and new value are each followed through the views within the rewrite, to their
// origins. If those are not plainly alike, the root's outside users (one side) start or stop
// sharing with the origin's other views (the other side). That shows if one side is written while
// the other is still to be read, returned or kept for the backward pass, or if the caller holds
// both.
#include "rewrite/plan.h"

static bool keeps_origin(Plan *plan, const Pair *pair) {
    const Origin *old = &pair->old_origin;
    const Origin *new = &pair->new_origin;
    if (old->fresh || new->fresh)
        return old->fresh && new->fresh;
    return old->sure && new->sure &&subject_same_node(plan->subject, old->node, new->node);
}

// A write to the other side that the root's users would, or would no longer, see.
static NodeId write_under_root(Plan *plan, const Pair *pair, const Reach *root, NodeId other) {
    if (!root->last_read)
        return 0;
    NodeId until = root->escape || root->saver || root->external ? 0 : root->last_read;
    NodeId from = plan_op_of(plan, pair->old);
    return regions_write_to(plan->regions, other, from, until, MARK_ERASING);
}

static Verdict check_side(Plan *plan, const Pair *pair, const Reach *root, Origin origin) {
    if (origin.fresh)
        return ACCEPTED;
    // An origin within the rewrite that may be a view of several values.
    if (graph_has(plan->graph, origin.node, MARK_NEW))
        return root->escape || plan->regions->tracks_storage
                   ? refuse(REFUSAL_ALIAS, "there is no telling what shares storage with",
                            origin.node)
                   : ACCEPTED;
    NodeId write = write_under_root(plan, pair, root, origin.node);
    if (write)
        return refuse(REFUSAL_ALIAS,
                      "the value would start or stop sharing storage that is then written by",
                      write);
    if (!root->escape && !root->first_write)
        return ACCEPTED;
    Reach other = reach_around(plan, origin.node);
    bool is_held = other.external || other.escape;
    if (root->first_write &&
        (is_held || other.saver || !graph_before(plan->graph, other.last_read, root->first_write)))
        return refuse(REFUSAL_ALIAS,
                      "the value would start or stop sharing storage, and is written by",
                      root->first_write);
    if (root->escape && is_held)
        return refuse(
            REFUSAL_ALIAS,
            "the value would start or stop sharing storage that the caller has, and leaves through",
            root->escape);
    return ACCEPTED;
}

// Whether the node itself, and not a view of it, may be returned: many ops may give back their
// argument as it is.
static bool is_returned(Plan *plan, NodeId node, uint32_t depth) {
    enum { DEEPEST = 8 };
    FOR_EACH_USE (plan->graph, node, use) {
        NodeId user = graph_user(plan->graph, use);
        const Meaning *meaning = subject_meaning(plan->subject, user);
        bool may_pass = meaning->facts.aliases.count &&
                        (!meaning->facts.aliases_surely || meaning->facts.writes.count);
        if (meaning->kind == MEANING_OUTPUT ||
            (may_pass && depth < DEEPEST && !plan_erases(plan, user) &&
             is_returned(plan, user, depth + 1)))
            return true;
    }
    return false;
}

static Verdict check_identity(Plan *plan, const Pair *pair) {
    if (!graph_has(plan->graph, pair->new, NODE_LIVE) || !is_returned(plan, pair->old, 0))
        return ACCEPTED;
    MeaningKind kind = subject_meaning(plan->subject, pair->new)->kind;
    if (kind == MEANING_INPUT || kind == MEANING_ATTRIBUTE || is_returned(plan, pair->new, 0))
        return refuse(REFUSAL_ALIAS, "the caller would get back the very tensor", pair->new);
    return ACCEPTED;
}

static uint64_t origin_key(Plan *plan, Origin origin) {
    if (!subject_is_result(plan->subject, origin.node))
        return pair_key(origin.node, 0);
    return pair_key(graph_input(plan->graph, origin.node, 0),
                    (uint32_t)subject_result_index(plan->subject, origin.node) + 1);
}

// The first pair with this key; it becomes that if there is none.
static const Pair *first_with(Plan *plan, Table *table, uint64_t key, const Pair *pair) {
    const Pair *first = table_get(table, key);
    if (!first)
        table_add(plan->subject->scratch, table, key, pair);
    return first ? first : pair;
}

static Verdict check_two_roots(Plan *plan, const Pair *a, const Pair *b) {
    if (a == b || subject_same_node(plan->subject, a->old, b->old))
        return ACCEPTED;
    Reach first = reach_of_root(plan, a->old);
    Reach second = reach_of_root(plan, b->old);
    if (first.first_write || second.first_write)
        return refuse(REFUSAL_ALIAS,
                      "two roots would start or stop sharing storage, which is written by",
                      first.first_write ? first.first_write : second.first_write);
    // The first root of a group stands for all the others, so it counts as returned if they are.
    if (second.escape && (first.escape || graph_has(plan->graph, a->old, MARK_RETURNED)))
        return refuse(REFUSAL_ALIAS,
                      "two roots would start or stop sharing storage, and leave through",
                      second.escape);
    if (second.escape)
        plan_mark(plan, a->old, MARK_RETURNED);
    return ACCEPTED;
}

static Verdict check_among_roots(Plan *plan) {
    Table by_old = {0};
    Table by_new = {0};
    Table by_value = {0};
    Verdict verdict = ACCEPTED;
    for (uint32_t i = 0; i < plan->pairs.count && !verdict.refusal; i++) {
        const Pair *pair = &plan->pairs.items[i];
        const Pair *old = first_with(plan, &by_old, origin_key(plan, pair->old_origin), pair);
        const Pair *new = first_with(plan, &by_new, origin_key(plan, pair->new_origin), pair);
        const Pair *twin = first_with(plan, &by_value, pair->new, pair);
        bool sure = pair->old_origin.sure && pair->new_origin.sure && old->old_origin.sure &&
                    new->new_origin.sure;
        if (old != new || !sure)
            verdict = check_two_roots(plan, old, pair);
        if (old != new && !verdict.refusal)
            verdict = check_two_roots(plan, new, pair);
        if (!verdict.refusal)
            verdict = check_two_roots(plan, twin, pair);
    }
    return verdict;
}

Verdict check_aliases(Plan *plan) {
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (subject_meaning(plan->subject, pair->old)->sort == SORT_SCALAR)
            continue;
        Verdict verdict = ACCEPTED;
        if (!keeps_origin(plan, pair)) {
            Reach root = reach_of_root(plan, pair->old);
            verdict = check_side(plan, pair, &root, pair->new_origin);
            if (!verdict.refusal)
                verdict = check_side(plan, pair, &root, pair->old_origin);
        }
        if (!verdict.refusal)
            verdict = check_identity(plan, pair);
        if (verdict.refusal)
            return verdict;
    }
    return plan->pairs.count > 1 ? check_among_roots(plan) : ACCEPTED;
}
