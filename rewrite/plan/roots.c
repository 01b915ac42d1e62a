// What a rewrite replaces, what it makes, and what stays of the match.
//
// Each root is paired with the value that the rule gives for it. A matched node stays if something
// outside the match still reads it, or the replacement does, and so do the matched nodes beneath
// it. Of the nodes that evaluation planned, only those that a paired value needs are made.
#include <assert.h>

#include "rewrite/plan/plan.h"
#include "rewrite/plan/wide.h"

enum { MOST_SIZE_READERS = 64, FEW_PAIRS = 8 };

static void add_matched(Plan *plan, NodeId node, uint32_t marks) {
    if (!graph_has(plan->graph, node, MARK_MATCHED))
        VEC_PUSH(plan->analysis->pool, plan->matched, node);
    plan_mark(plan, node, MARK_MATCHED | marks);
}

// A superset of the nodes that pick the same result as the root, which `picks_same` sifts. An op
// may have thousands of results, each of them a root in its turn.
static IdVec other_picks(Plan *plan, NodeId root) {
    if (!analysis_is_result(plan->analysis, root))
        return (IdVec){0};
    return labels_picks(plan->search->labels, graph_input(plan->graph, root, 0),
                        analysis_result_index(plan->analysis, root));
}

static bool picks_same(Plan *plan, NodeId node, NodeId root) {
    return graph_has(plan->graph, node, NODE_LIVE) &&
           analysis_same_node(plan->analysis, node, root);
}

// The nodes that a root stands for: the node itself, any other that picks the same result, and
// the nodes that pick its own results.
static void mark_root(Plan *plan, NodeId root) {
    const Graph *graph = plan->graph;
    Analysis *analysis = plan->analysis;
    add_matched(plan, root, MARK_ROOT);
    IdVec picks = other_picks(plan, root);
    for (uint32_t i = 0; i < picks.count; i++)
        if (picks_same(plan, picks.items[i], root))
            add_matched(plan, picks.items[i], MARK_ROOT);
    if (analysis_call_info(analysis, root)->value_class != CLASS_TENSOR)
        FOR_EACH_USE (graph, root, use)
            if (analysis_is_result(analysis, graph_user(graph, use)))
                add_matched(plan, graph_user(graph, use), MARK_ROOT);
}

// An unread result, or a check of a type, has no reason to outlive its input.
static bool goes_with_input(const Plan *plan, NodeId user) {
    const CallInfo *info = analysis_call_info(plan->analysis, user);
    return !graph_node(plan->graph, user)->users && !graph_has(plan->graph, user, NODE_PINNED) &&
           (info->kind == CALL_RESULT || (info->facts.tags & TAG_ASSERTION));
}

// Whether a node only works out a size, which nothing but the match reads in the end.
static bool is_size_for_match(Plan *plan, NodeId node, uint32_t *steps) {
    const CallInfo *info = analysis_call_info(plan->analysis, node);
    bool reads_size = info->kind == CALL_ARITHMETIC || info->kind == CALL_RESULT ||
                      (info->facts.certain_tags & TAG_READS_TYPE_ONLY);
    if (!reads_size || (info->value_class != CLASS_SCALAR && info->value_class != CLASS_SCALARS) ||
        graph_has(plan->graph, node, NODE_PINNED))
        return false;
    FOR_EACH_USE (plan->graph, node, use) {
        NodeId user = graph_user(plan->graph, use);
        if (++*steps > MOST_SIZE_READERS ||
            !(graph_has(plan->graph, user, MARK_MATCHED) || is_size_for_match(plan, user, steps)))
            return false;
    }
    return true;
}

static void add_size_reader(Plan *plan, NodeId node) {
    if (graph_has(plan->graph, node, MARK_MATCHED))
        return;
    add_matched(plan, node, MARK_SIZE_READER);
    FOR_EACH_USE (plan->graph, node, use)
        add_size_reader(plan, graph_user(plan->graph, use));
}

static bool is_outside(const Plan *plan, UseId use) {
    NodeId user = graph_user(plan->graph, use);
    return !graph_has(plan->graph, user, MARK_MATCHED) && !goes_with_input(plan, user);
}

// An op may have thousands of unread results, and be matched for each of the others. So this goes
// on from the use that it found the last time, if that still reads the node, and only then from
// `next`.
static NodeId far_outside_user(Plan *plan, NodeId node, UseId next) {
    const Use *uses = plan->graph->uses.items;
    UseId *last = table_get(&plan->outside_uses, node);
    if (!last) {
        last = POOL_NEW(plan->analysis->pool, UseId);
        table_add(plan->analysis->pool, &plan->outside_uses, node, last);
    }
    bool still_reads =
        *last && uses[*last].value == node && graph_has(plan->graph, uses[*last].user, NODE_LIVE);
    UseId starts[] = {still_reads ? *last : 0, next};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        for (*last = starts[i]; *last; *last = uses[*last].next)
            if (is_outside(plan, *last))
                return uses[*last].user;
    }
    return 0;
}

// A user that the match does not account for, or 0.
static inline NodeId outside_user(Plan *plan, NodeId node) {
    uint32_t count = 0;
    FOR_EACH_USE (plan->graph, node, use) {
        if (is_outside(plan, use))
            return graph_user(plan->graph, use);
        if (++count == WIDE)
            return far_outside_user(plan, node, use);
    }
    return 0;
}

// The same for an inner node. Users that only work out a size for the match are added to the match.
static NodeId outside_user_but_sizes(Plan *plan, NodeId node) {
    NodeId user = outside_user(plan, node);
    for (; user && is_size_for_match(plan, user, &(uint32_t){0}); user = outside_user(plan, node))
        add_size_reader(plan, user);
    return user;
}

// Marks as shared all that is matched beneath a shared node. The search does not know them all: it
// enters a `let` only at its first use, and `shared` may stand at a later one.
static void share_beneath(Plan *plan) {
    const Graph *graph = plan->graph;
    for (uint32_t i = 0; i < plan->matched.count; i++)
        if (graph_has(graph, plan->matched.items[i], MARK_SHARED))
            VEC_PUSH(plan->analysis->pool, plan->stack, plan->matched.items[i]);
    while (plan->stack.count) {
        NodeId node = plan->stack.items[--plan->stack.count];
        for (uint32_t i = 0; i < graph_input_count(graph, node); i++) {
            NodeId input = graph_input(graph, node, i);
            if (graph_has(graph, input, MARK_MATCHED) && !graph_has(graph, input, MARK_SHARED)) {
                plan_mark(plan, input, MARK_SHARED);
                VEC_PUSH(plan->analysis->pool, plan->stack, input);
            }
        }
    }
}

Verdict check_users(Plan *plan) {
    const Search *search = plan->search;
    for (uint32_t i = 0; i < search->matched.count; i++)
        add_matched(plan, search->matched.items[i].node,
                    search->matched.items[i].shared ? MARK_SHARED : 0);
    share_beneath(plan);
    for (uint32_t i = 0; i < plan->rule->root_count; i++) {
        Value root = search_root(search, i);
        if (root.kind == VALUE_NODE)
            mark_root(plan, root.node);
        for (uint32_t j = 0; root.kind == VALUE_LIST && j < root.count; j++)
            mark_root(plan, root.items[j].node);
    }
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        if (graph_has(plan->graph, node, MARK_ROOT | MARK_SHARED))
            continue;
        NodeId user = outside_user_but_sizes(plan, node);
        if (user)
            return refuse(REFUSAL_USERS, "an inner node is also used by", user);
    }
    return ACCEPTED;
}

// Refuses a replacement that has no value. With no `why`, the evaluator gives the reason.
static Verdict no_value(const Plan *plan, const Expr *expr, const char *why) {
    UnknownCause unknown = plan->evaluator.unknown;
    if (why)
        return (Verdict){.refusal = REFUSAL_TYPE, .why = why, .expr = expr};
    return (Verdict){.refusal = REFUSAL_TYPE,
                     .why = unknown.why ? unknown.why : "the replacement is not known",
                     .expr = unknown.expr ? unknown.expr : expr};
}

// A value that is no node stands as node 0, which matters only if the old one turns out to be read.
static void add_pair(Plan *plan, const Expr *expr, NodeId old, Value value) {
    if (value.kind == VALUE_SIZE)
        value = emit_value(&plan->evaluator, expr, value);
    NodeId new = value.kind == VALUE_NODE ? value.node : 0;
    if (new &&analysis_same_node(plan->analysis, old, new)) {
        plan_mark(plan, old, MARK_KEPT);
    } else if (!graph_has(plan->graph, old, MARK_REPLACED)) {
        plan_mark(plan, old, MARK_REPLACED);
        VEC_PUSH(plan->analysis->pool, plan->pairs, (Pair){.old = old, .new = new});
    }
}

// Pairs each node that reads a result of the op.
static Verdict pair_results(Plan *plan, const Expr *expr, NodeId root, Value value) {
    const Graph *graph = plan->graph;
    Analysis *analysis = plan->analysis;
    int64_t count = analysis_result_count(analysis, root);
    int64_t given = -1;
    if (value_is_sequence(value))
        given = value.count;
    else if (value.kind == VALUE_NODE)
        given = analysis_result_count(analysis, value.node);
    if (count >= 0 && given >= 0 && count != given)
        return no_value(plan, expr,
                        "the replacement has not as many values as the root has results");
    FOR_EACH_USE (graph, root, use) {
        NodeId user = graph_user(graph, use);
        if (analysis_is_result(analysis, user))
            add_pair(plan, expr, user,
                     apply_index(&plan->evaluator, expr, value,
                                 value_int(analysis_result_index(analysis, user))));
    }
    return ACCEPTED;
}

static Verdict pair_root(Plan *plan, const Expr *expr, NodeId root, Value value) {
    Analysis *analysis = plan->analysis;
    add_pair(plan, expr, root, value);
    IdVec picks = other_picks(plan, root);
    for (uint32_t i = 0; i < picks.count; i++)
        if (picks_same(plan, picks.items[i], root))
            add_pair(plan, expr, picks.items[i], value);
    if (analysis_call_info(analysis, root)->value_class == CLASS_TENSOR)
        return ACCEPTED;
    return pair_results(plan, expr, root, value);
}

static Verdict pair_list(Plan *plan, const Expr *expr, Value roots, Value values) {
    values = as_sequence(&plan->evaluator, expr, values);
    if (values.kind == VALUE_UNKNOWN)
        return no_value(plan, expr, NULL);
    if (values.count != roots.count)
        return no_value(plan, expr, "there are not as many replacements as roots");
    Verdict verdict = ACCEPTED;
    for (uint32_t i = 0; i < roots.count && !verdict.refusal; i++) {
        if (roots.items[i].kind == VALUE_LIST)
            verdict = pair_list(plan, expr, roots.items[i], values.items[i]);
        else if (roots.items[i].kind == VALUE_NODE)
            verdict = pair_root(plan, expr, roots.items[i].node, values.items[i]);
    }
    return verdict;
}

static Verdict evaluate_pairs(Plan *plan) {
    const Rule *rule = plan->rule;
    for (uint32_t i = 0; i < rule->replacements.count; i++) {
        const Expr *expr = rule->replacements.items[i];
        Value root = rule->replacements.count == rule->root_count
                         ? search_root(plan->search, i)
                         : value_items(VALUE_LIST, plan->search->slots.items + rule->slot_count,
                                       rule->root_count);
        if (root.kind == VALUE_NONE)
            continue;
        Value value = evaluate(&plan->evaluator, expr, plan->frame);
        Verdict verdict = root.kind == VALUE_LIST ? pair_list(plan, expr, root, value)
                                                  : pair_root(plan, expr, root.node, value);
        if (verdict.refusal)
            return verdict;
    }
    return ACCEPTED;
}

// Gives `marks` to the stacked nodes and to the matched or planned nodes beneath them, but not
// through a node with any of `stop`.
static void mark_beneath(Plan *plan, uint32_t marks, uint32_t stop) {
    const Graph *graph = plan->graph;
    while (plan->stack.count) {
        NodeId node = plan->stack.items[--plan->stack.count];
        bool planned = !graph_has(graph, node, NODE_LIVE);
        if (graph_has(graph, node, MARK_STAYS) ||
            !(planned || graph_has(graph, node, MARK_MATCHED)))
            continue;
        plan_mark(plan, node, marks | (planned && !(marks & MARK_KEPT) ? MARK_NEW : 0));
        for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
            if (!graph_has(graph, graph_input(graph, node, i), stop))
                VEC_PUSH(plan->analysis->pool, plan->stack, graph_input(graph, node, i));
    }
}

static void find_kept(Plan *plan) {
    const Graph *graph = plan->graph;
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        bool is_read = graph_has(graph, node, MARK_SHARED) &&
                       !graph_has(graph, node, MARK_REPLACED) && outside_user(plan, node);
        if (graph_has(graph, node, NODE_LIVE) &&
            (is_read || graph_has(graph, node, MARK_KEPT | NODE_PINNED)))
            VEC_PUSH(plan->analysis->pool, plan->stack, node);
    }
    mark_beneath(plan, MARK_KEPT | MARK_STAYS, MARK_REPLACED);
}

// Drops the pairs whose old value no one will read. If that is all of them, the rewrite is of dead
// code, and those that can be made are made.
static Verdict find_rewires(Plan *plan) {
    const Graph *graph = plan->graph;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        Pair pair = plan->pairs.items[i];
        uint32_t before = plan->rewires.count;
        FOR_EACH_USE (graph, pair.old, use)
            if (plan_rewires(plan, graph_user(graph, use)))
                VEC_PUSH(plan->analysis->pool, plan->rewires, (Rewire){use, pair.new});
        if (plan->rewires.count == before)
            continue;
        if (!pair.new)
            return no_value(plan, plan->rule->replacements.items[0],
                            plan->evaluator.unknown.why ? NULL : "a replacement must be a node");
        plan->pairs.items[kept++] = pair;
    }
    bool had_pairs = plan->pairs.count > 0;
    for (uint32_t i = 0; !plan->rewires.count && i < plan->pairs.count; i++)
        if (plan->pairs.items[i].new &&graph_has(graph, plan->pairs.items[i].old, NODE_LIVE) &&
            !graph_has(graph, plan->pairs.items[i].old, MARK_STAYS))
            plan->pairs.items[kept++] = plan->pairs.items[i];
    plan->pairs.count = kept;
    if (had_pairs && !kept && plan->evaluator.unknown.why)
        return no_value(plan, NULL, NULL);
    return ACCEPTED;
}

static void index_pairs(Plan *plan) {
    if (plan->pairs.count <= FEW_PAIRS)
        return;
    VEC_COVER(plan->analysis->pool, plan->pair_of, plan->graph->nodes.count);
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        plan->pair_of.items[plan->pairs.items[i].old] = i;
}

const Pair *plan_pair_of(const Plan *plan, NodeId old) {
    if (!graph_has(plan->graph, old, MARK_REPLACED))
        return NULL;
    if (plan->pairs.count > FEW_PAIRS) {
        uint32_t i = plan->pair_of.items[old];
        bool is_there = i < plan->pairs.count && plan->pairs.items[i].old == old;
        return is_there ? &plan->pairs.items[i] : NULL;
    }
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        if (plan->pairs.items[i].old == old)
            return &plan->pairs.items[i];
    return NULL;
}

Verdict plan_replacements(Plan *plan) {
    assert(!plan->pairs.count && !plan->stack.count);
    Verdict paired = evaluate_pairs(plan);
    if (paired.refusal)
        return paired;
    find_kept(plan);
    Verdict rewired = find_rewires(plan);
    if (rewired.refusal)
        return rewired;
    index_pairs(plan);
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        VEC_PUSH(plan->analysis->pool, plan->stack, plan->pairs.items[i].new);
    mark_beneath(plan, MARK_STAYS, 0);
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        if (plan_erases(plan, node))
            graph_node(plan->graph, node)->flags |= MARK_ERASING;
        if (graph_has(plan->graph, node, MARK_SIZE_READER) &&
            graph_has(plan->graph, node, MARK_STAYS))
            return refuse(REFUSAL_USERS, "an inner node would stay for the size", node);
    }
    for (NodeId node = plan->analysis->planned_from; node < plan->graph->nodes.count; node++)
        if (graph_has(plan->graph, node, MARK_NEW))
            VEC_PUSH(plan->analysis->pool, plan->made, node);
    return ACCEPTED;
}
