// A breadth-first walk over the aliases of a value, which notes how each is used. Walks are
// bounded: one that runs out assumes the worst.
#include "rewrite/safety/observers.h"

enum { MOST_VIEWS = 1024 };

typedef enum Extent {
    EXTENT_FROM,   // users only
    EXTENT_COPIES, // users, and those of copies of the whole storage
    EXTENT_AROUND, // inputs too, but not the users of the pair's root
    EXTENT_WHOLE,  // the graph as it is, whatever the plan
} Extent;

typedef struct AliasWalk {
    Plan *plan;
    const Pair *pair;
    AliasKind alias_kind;
    Extent extent;
    Observers observers;
} AliasWalk;

// The inputs that the results may be tied to.
static Inputs tied_inputs(const Facts *facts, AliasKind alias_kind) {
    return alias_kind == ALIAS_STORAGE || (facts->tags & TAG_RETURNS_ARGUMENT) ? facts->aliases
                                                                               : (Inputs){0};
}

// Whether the node picks a result that is tied to no other.
static bool is_lone_result(Plan *plan, NodeId node, AliasKind alias_kind) {
    NodeId op = plan_op_of(plan, node);
    return call_has_several_results(analysis_call_info(plan->analysis, op)) &&
           !tied_inputs(analysis_facts(plan->analysis, op), alias_kind).count;
}

Origin origin_of(Plan *plan, NodeId node, AliasKind alias_kind) {
    Analysis *analysis = plan->analysis;
    const Graph *graph = plan->graph;
    bool sure = true;
    bool unseen = true;
    while (graph_has(graph, node, MARK_MATCHED | MARK_NEW)) {
        unseen &= !graph_has(graph, node, MARK_KEPT);
        if (analysis_is_result(analysis, node)) {
            if (is_lone_result(plan, node, alias_kind))
                return (Origin){node, unseen && plan_owns(plan, plan_op_of(plan, node)), sure};
            node = graph_input(graph, node, 0);
            continue;
        }
        const Facts *facts = analysis_facts(analysis, node);
        Inputs tied = tied_inputs(facts, alias_kind);
        if (tied.count != 1)
            return (Origin){node, unseen && !tied.count, sure && !tied.count};
        sure &= facts->aliases_surely &&
                (alias_kind == ALIAS_STORAGE || (facts->certain_tags & TAG_RETURNS_ARGUMENT));
        node = graph_input(graph, node, tied.items[0]);
    }
    return (Origin){node, false, sure};
}

bool is_tracked(Plan *plan, NodeId node) {
    return plan->analysis->stage == STAGE_PRE_GRAD &&
           plan_modes(plan, node).grad_off != TRUTH_YES && may_need_grad(plan, node);
}

bool makes_unwritable_view(Plan *plan, NodeId node) {
    const Facts *facts = analysis_facts(plan->analysis, node);
    if (!facts->aliases.count || (facts->certain_tags & (TAG_RETURNS_ARGUMENT | TAG_DETACHES)))
        return false;
    return call_has_several_results(analysis_call_info(plan->analysis, node)) ||
           plan_modes(plan, node).grad_off != TRUTH_NO;
}

static void visit(Plan *plan, NodeId node) {
    if (graph_has(plan->graph, node, MARK_SEEN))
        return;
    plan_mark(plan, node, MARK_SEEN);
    VEC_PUSH(plan->analysis->pool, plan->walked, node);
}

// With new strides, facts that depend on types may no longer hold.
static const Facts *facts_after(Plan *plan, NodeId node) {
    return plan->retypes.count ? &analysis_call_info(plan->analysis, node)->facts
                               : analysis_facts(plan->analysis, node);
}

static bool may_save(const AliasWalk *walk, NodeId node) {
    Plan *plan = walk->plan;
    return walk->alias_kind == ALIAS_STORAGE && plan->memory->tracks_storage &&
           is_tracked(plan, node);
}

static void note_write(AliasWalk *walk, NodeId write) {
    Plan *plan = walk->plan;
    Observers *observers = &walk->observers;
    bool reshapes = memory_reshapes(plan->memory, write);
    if (walk->alias_kind == ALIAS_IDENTITY && !reshapes)
        return;
    if (!observers->first_write || graph_before(plan->graph, write, observers->first_write))
        observers->first_write = write;
    if (graph_before(plan->graph, observers->last_write, write))
        observers->last_write = write;
    if (!observers->tracked_write && is_tracked(plan, write))
        observers->tracked_write = write;
    // It may have made the tensor a leaf that needs a gradient.
    if (reshapes)
        observers->unwritable = write;
}

static void follow_use(AliasWalk *walk, UseId use) {
    Plan *plan = walk->plan;
    Observers *observers = &walk->observers;
    const Graph *graph = plan->graph;
    NodeId user = graph_user(graph, use);
    uint32_t index = graph_use_index(graph, use);
    CallKind kind = analysis_call_info(plan->analysis, user)->kind;
    const Facts *facts = facts_after(plan, user);
    if (kind == CALL_RESULT || inputs_have(tied_inputs(facts, walk->alias_kind), index) ||
        (walk->extent == EXTENT_COPIES && inputs_have(facts->copies, index)))
        visit(plan, user);
    if (kind == CALL_OUTPUT || (facts->tags & TAG_FORBIDS_ALIASES)) {
        observers->escapes_twice |= observers->escape != 0;
        observers->escape = user;
    }
    if (facts->tags & TAG_OPAQUE)
        observers->external = user;
    if (inputs_have(facts->writes, index))
        note_write(walk, user);
    if (inputs_have(facts->copies, index) && analysis_call_info(plan->analysis, user)->wrapper)
        observers->wrapped_write = user;
    if (facts->certain_tags & TAG_READS_STORAGE)
        observers->storage_reader = user;
    if (facts->tags & TAG_READS_OFFSET)
        observers->offset_reader = user;
    if ((facts->tags & TAG_READS_TYPE_ONLY) && walk->alias_kind == ALIAS_STORAGE)
        return;
    if (graph_before(graph, observers->last_read, user))
        observers->last_read = user;
    if (kind != CALL_OUTPUT && memory_backward(plan->memory, user))
        observers->backward_reader = user;
    if (!observers->saver && inputs_have(facts->saves, index) && may_save(walk, user))
        observers->saver = user;
}

// The caller may do anything with what it holds, so the rest of a walk cannot make that worse.
static bool is_settled(const AliasWalk *walk) {
    return walk->extent == EXTENT_AROUND && (walk->observers.external || walk->observers.escape);
}

static void follow_users(AliasWalk *walk, NodeId node) {
    Plan *plan = walk->plan;
    bool is_other_side =
        walk->extent == EXTENT_AROUND && analysis_same_node(plan->analysis, node, walk->pair->old);
    FOR_EACH_USE (plan->graph, node, use) {
        NodeId user = graph_user(plan->graph, use);
        if (walk->extent == EXTENT_WHOLE ||
            !(plan_erases(plan, user) || (is_other_side && plan_rewires(plan, user))))
            follow_use(walk, use);
        if (is_settled(walk))
            return;
    }
}

// Other nodes may pick the same result, or take all the results at once.
static void follow_twins(AliasWalk *walk, NodeId result) {
    Plan *plan = walk->plan;
    FOR_EACH_USE (plan->graph, graph_input(plan->graph, result, 0), use) {
        NodeId user = graph_user(plan->graph, use);
        if (analysis_same_node(plan->analysis, user, result))
            visit(plan, user);
        else if (!analysis_is_result(plan->analysis, user) && !plan_erases(plan, user))
            follow_use(walk, use);
    }
}

static void follow_inputs(AliasWalk *walk, NodeId node) {
    Plan *plan = walk->plan;
    const CallInfo *info = analysis_call_info(plan->analysis, node);
    const Facts *facts = analysis_facts(plan->analysis, node);
    if (info->kind == CALL_INPUT || info->kind == CALL_ATTRIBUTE || (facts->tags & TAG_OPAQUE))
        walk->observers.external = node;
    if (info->kind == CALL_RESULT && is_lone_result(plan, node, walk->alias_kind))
        follow_twins(walk, node);
    else if (info->kind == CALL_RESULT)
        visit(plan, graph_input(plan->graph, node, 0));
    Inputs tied = tied_inputs(facts, walk->alias_kind);
    for (uint32_t i = 0; i < tied.count; i++)
        visit(plan, graph_input(plan->graph, node, tied.items[i]));
    if (plan_erases(plan, node))
        return;
    NodeId op = plan_op_of(plan, node);
    if (analysis_facts(plan->analysis, op)->saves_result && may_save(walk, op))
        walk->observers.saver = op;
    if (walk->alias_kind == ALIAS_STORAGE && makes_unwritable_view(plan, node))
        walk->observers.unwritable = node;
}

// The users of another root are tied to the node if that root was, or will be.
static void follow_other_roots(AliasWalk *walk, NodeId node) {
    Plan *plan = walk->plan;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *other = &plan->pairs.items[i];
        const Origins *origins = &other->origins[walk->alias_kind];
        if (other != walk->pair && (origins->old.node == node || origins->new.node == node))
            visit(plan, other->old);
    }
}

static Observers worst_observers(const AliasWalk *walk, NodeId node) {
    const Plan *plan = walk->plan;
    Tags tags = plan->analysis->seen_tags;
    NodeId end = graph_last(plan->graph);
    NodeId write = memory_find_write(
        plan->memory, node, 0, walk->alias_kind == ALIAS_STORAGE ? WRITES_ALL : WRITES_RESHAPING);
    return (Observers){.first_write = write,
                       .last_write = write,
                       .last_read = end,
                       .tracked_write = write,
                       .escape = end,
                       .escapes_twice = true,
                       .external = node,
                       .saver = node,
                       .storage_reader = tags & TAG_READS_STORAGE ? node : 0,
                       .offset_reader = tags & TAG_READS_OFFSET ? node : 0,
                       .backward_reader = plan->memory->backward.count ? node : 0};
}

static Observers run_walk(AliasWalk walk, NodeId start) {
    Plan *plan = walk.plan;
    plan->walked.count = 0;
    visit(plan, start);
    for (uint32_t i = 0; i < plan->walked.count; i++) {
        NodeId node = plan->walked.items[i];
        if (i == MOST_VIEWS) {
            walk.observers = worst_observers(&walk, node);
            break;
        }
        if (walk.extent == EXTENT_AROUND || walk.extent == EXTENT_WHOLE)
            follow_inputs(&walk, node);
        if (is_settled(&walk))
            break;
        follow_users(&walk, node);
        if (walk.extent == EXTENT_AROUND)
            follow_other_roots(&walk, node);
    }
    for (uint32_t i = 0; i < plan->walked.count; i++)
        graph_node(plan->graph, plan->walked.items[i])->flags &= ~(uint32_t)MARK_SEEN;
    return walk.observers;
}

Observers observers_from(Plan *plan, NodeId node, AliasKind alias_kind) {
    return run_walk((AliasWalk){.plan = plan, .alias_kind = alias_kind, .extent = EXTENT_FROM},
                    node);
}

Observers observers_with_copies(Plan *plan, NodeId node) {
    return run_walk((AliasWalk){.plan = plan, .alias_kind = ALIAS_STORAGE, .extent = EXTENT_COPIES},
                    node);
}

Observers observers_around(Plan *plan, const Pair *pair, NodeId origin, AliasKind alias_kind) {
    return run_walk(
        (AliasWalk){.plan = plan, .pair = pair, .alias_kind = alias_kind, .extent = EXTENT_AROUND},
        origin);
}

Observers observers_beside(Plan *plan, NodeId view, NodeId input) {
    plan_mark(plan, view, MARK_SEEN);
    Observers observers = run_walk(
        (AliasWalk){.plan = plan, .alias_kind = ALIAS_STORAGE, .extent = EXTENT_WHOLE}, input);
    graph_node(plan->graph, view)->flags &= ~(uint32_t)MARK_SEEN;
    return observers;
}

NodeId outdating_reshape(Plan *plan, NodeId node) {
    if (plan->analysis->stage != STAGE_PRE_GRAD || !plan->memory->has_reshapes ||
        !memory_find_write(plan->memory, node, node, WRITES_RESHAPING))
        return 0;
    AliasWalk walk = {.plan = plan, .alias_kind = ALIAS_IDENTITY, .extent = EXTENT_WHOLE};
    NodeId last = run_walk(walk, node).last_write;
    return graph_before(plan->graph, node, last) ? last : 0;
}
