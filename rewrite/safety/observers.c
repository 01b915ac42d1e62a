// Walks are bounded: one that runs out assumes the worst.
#include "rewrite/safety/observers.h"

enum { MOST_VIEWS = 1024 };

typedef enum Extent {
    EXTENT_FROM,   // users only
    EXTENT_COPIES, // users, and those of copies of the whole storage
    EXTENT_AROUND, // inputs too, but not the users of the pair's root
    EXTENT_WHOLE,  // the graph as it is, whatever the plan
} Extent;

typedef struct Walk {
    Plan *plan;
    const Pair *pair;
    Bond bond;
    Extent extent;
    Reach reach;
} Walk;

// The inputs that the results may be tied to.
static Inputs tied_inputs(const Facts *facts, Bond bond) {
    return bond == BOND_STORAGE || (facts->tags & TAG_RETURNS_ARGUMENT) ? facts->aliases
                                                                        : (Inputs){0};
}

// Whether the node picks a result that is tied to no other.
static bool is_lone_result(Plan *plan, NodeId node, Bond bond) {
    NodeId op = plan_op_of(plan, node);
    return meaning_has_several_results(subject_meaning(plan->subject, op)) &&
           !tied_inputs(subject_facts(plan->subject, op), bond).count;
}

Origin origin_of(Plan *plan, NodeId node, Bond bond) {
    Subject *subject = plan->subject;
    const Graph *graph = plan->graph;
    bool sure = true;
    bool unseen = true;
    while (graph_has(graph, node, MARK_MATCHED | MARK_NEW)) {
        unseen &= !graph_has(graph, node, MARK_KEPT);
        if (subject_is_result(subject, node)) {
            if (is_lone_result(plan, node, bond))
                return (Origin){node, unseen && plan_owns(plan, plan_op_of(plan, node)), sure};
            node = graph_input(graph, node, 0);
            continue;
        }
        const Facts *facts = subject_facts(subject, node);
        Inputs tied = tied_inputs(facts, bond);
        if (tied.count != 1)
            return (Origin){node, unseen && !tied.count, sure && !tied.count};
        sure &= facts->aliases_surely &&
                (bond == BOND_STORAGE || (facts->certain_tags & TAG_RETURNS_ARGUMENT));
        node = graph_input(graph, node, tied.items[0]);
    }
    return (Origin){node, false, sure};
}

bool is_tracked(Plan *plan, NodeId node) {
    return plan->subject->stage == STAGE_PRE_GRAD && plan_modes(plan, node).grad_off != TRUTH_YES &&
           may_need_grad(plan, node);
}

bool makes_unwritable_view(Plan *plan, NodeId node) {
    const Facts *facts = subject_facts(plan->subject, node);
    if (!facts->aliases.count || (facts->certain_tags & (TAG_RETURNS_ARGUMENT | TAG_DETACHES)))
        return false;
    return meaning_has_several_results(subject_meaning(plan->subject, node)) ||
           plan_modes(plan, node).grad_off != TRUTH_NO;
}

static void visit(Plan *plan, NodeId node) {
    if (graph_has(plan->graph, node, MARK_SEEN))
        return;
    plan_mark(plan, node, MARK_SEEN);
    VEC_PUSH(plan->subject->pool, plan->walked, node);
}

// With new strides, facts that depend on types may no longer hold.
static const Facts *facts_after(Plan *plan, NodeId node) {
    return plan->retypes.count ? &subject_meaning(plan->subject, node)->facts
                               : subject_facts(plan->subject, node);
}

static bool may_save(const Walk *walk, NodeId node) {
    Plan *plan = walk->plan;
    return walk->bond == BOND_STORAGE && plan->regions->tracks_storage && is_tracked(plan, node);
}

static void note_write(Walk *walk, NodeId write) {
    Plan *plan = walk->plan;
    Reach *reach = &walk->reach;
    bool reshapes = regions_reshapes(plan->regions, write);
    if (walk->bond == BOND_IDENTITY && !reshapes)
        return;
    if (!reach->first_write || graph_before(plan->graph, write, reach->first_write))
        reach->first_write = write;
    if (graph_before(plan->graph, reach->last_write, write))
        reach->last_write = write;
    if (!reach->tracked_write && is_tracked(plan, write))
        reach->tracked_write = write;
    // It may have made the tensor a leaf that needs a gradient.
    if (reshapes)
        reach->unwritable = write;
}

static void follow_use(Walk *walk, UseId use) {
    Plan *plan = walk->plan;
    Reach *reach = &walk->reach;
    const Graph *graph = plan->graph;
    NodeId user = graph_user(graph, use);
    uint32_t index = use - graph_node(graph, user)->inputs;
    MeaningKind kind = subject_meaning(plan->subject, user)->kind;
    const Facts *facts = facts_after(plan, user);
    if (kind == MEANING_RESULT || inputs_have(tied_inputs(facts, walk->bond), index) ||
        (walk->extent == EXTENT_COPIES && inputs_have(facts->copies, index)))
        visit(plan, user);
    if (kind == MEANING_OUTPUT || (facts->tags & TAG_FORBIDS_ALIASES)) {
        reach->escapes_twice |= reach->escape != 0;
        reach->escape = user;
    }
    if (facts->tags & TAG_OPAQUE)
        reach->external = user;
    if (inputs_have(facts->writes, index))
        note_write(walk, user);
    if (inputs_have(facts->copies, index) && subject_meaning(plan->subject, user)->wrapper)
        reach->wrapped_write = user;
    if (facts->certain_tags & TAG_READS_STORAGE)
        reach->storage_reader = user;
    if (facts->tags & TAG_READS_OFFSET)
        reach->offset_reader = user;
    if ((facts->tags & TAG_READS_TYPE_ONLY) && walk->bond == BOND_STORAGE)
        return;
    if (graph_before(graph, reach->last_read, user))
        reach->last_read = user;
    if (kind != MEANING_OUTPUT && regions_backward(plan->regions, user))
        reach->backward_reader = user;
    if (!reach->saver && inputs_have(facts->saves, index) && may_save(walk, user))
        reach->saver = user;
}

// The caller may do anything with what it holds, so the rest of a walk cannot make that worse.
static bool is_settled(const Walk *walk) {
    return walk->extent == EXTENT_AROUND && (walk->reach.external || walk->reach.escape);
}

static void follow_users(Walk *walk, NodeId node) {
    Plan *plan = walk->plan;
    bool is_other_side =
        walk->extent == EXTENT_AROUND && subject_same_node(plan->subject, node, walk->pair->old);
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
static void follow_twins(Walk *walk, NodeId result) {
    Plan *plan = walk->plan;
    FOR_EACH_USE (plan->graph, graph_input(plan->graph, result, 0), use) {
        NodeId user = graph_user(plan->graph, use);
        if (subject_same_node(plan->subject, user, result))
            visit(plan, user);
        else if (!subject_is_result(plan->subject, user) && !plan_erases(plan, user))
            follow_use(walk, use);
    }
}

static void follow_inputs(Walk *walk, NodeId node) {
    Plan *plan = walk->plan;
    const Meaning *meaning = subject_meaning(plan->subject, node);
    const Facts *facts = subject_facts(plan->subject, node);
    if (meaning->kind == MEANING_INPUT || meaning->kind == MEANING_ATTRIBUTE ||
        (facts->tags & TAG_OPAQUE))
        walk->reach.external = node;
    if (meaning->kind == MEANING_RESULT && is_lone_result(plan, node, walk->bond))
        follow_twins(walk, node);
    else if (meaning->kind == MEANING_RESULT)
        visit(plan, graph_input(plan->graph, node, 0));
    Inputs tied = tied_inputs(facts, walk->bond);
    for (uint32_t i = 0; i < tied.count; i++)
        visit(plan, graph_input(plan->graph, node, tied.items[i]));
    if (plan_erases(plan, node))
        return;
    NodeId op = plan_op_of(plan, node);
    if (subject_facts(plan->subject, op)->saves_result && may_save(walk, op))
        walk->reach.saver = op;
    if (walk->bond == BOND_STORAGE && makes_unwritable_view(plan, node))
        walk->reach.unwritable = node;
}

// The users of another root are tied to the node if that root was, or will be.
static void follow_other_roots(Walk *walk, NodeId node) {
    Plan *plan = walk->plan;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *other = &plan->pairs.items[i];
        const Origins *origins = &other->origins[walk->bond];
        if (other != walk->pair && (origins->old.node == node || origins->new.node == node))
            visit(plan, other->old);
    }
}

static Reach worst_reach(const Walk *walk, NodeId node) {
    const Plan *plan = walk->plan;
    uint32_t tags = plan->subject->seen_tags;
    NodeId end = graph_last(plan->graph);
    NodeId write = regions_find_write(plan->regions, node, 0,
                                      walk->bond == BOND_STORAGE ? WRITES_ALL : WRITES_RESHAPING);
    return (Reach){.first_write = write,
                   .last_write = write,
                   .last_read = end,
                   .tracked_write = write,
                   .escape = end,
                   .escapes_twice = true,
                   .external = node,
                   .saver = node,
                   .storage_reader = tags & TAG_READS_STORAGE ? node : 0,
                   .offset_reader = tags & TAG_READS_OFFSET ? node : 0,
                   .backward_reader = plan->regions->backward.count ? node : 0};
}

static Reach run_walk(Walk walk, NodeId start) {
    Plan *plan = walk.plan;
    plan->walked.count = 0;
    visit(plan, start);
    for (uint32_t i = 0; i < plan->walked.count; i++) {
        NodeId node = plan->walked.items[i];
        if (i == MOST_VIEWS) {
            walk.reach = worst_reach(&walk, node);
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
    return walk.reach;
}

Reach reach_from(Plan *plan, NodeId node, Bond bond) {
    return run_walk((Walk){.plan = plan, .bond = bond, .extent = EXTENT_FROM}, node);
}

Reach reach_with_copies(Plan *plan, NodeId node) {
    return run_walk((Walk){.plan = plan, .bond = BOND_STORAGE, .extent = EXTENT_COPIES}, node);
}

Reach reach_around(Plan *plan, const Pair *pair, NodeId origin, Bond bond) {
    return run_walk((Walk){.plan = plan, .pair = pair, .bond = bond, .extent = EXTENT_AROUND},
                    origin);
}

Reach reach_beside(Plan *plan, NodeId view, NodeId input) {
    plan_mark(plan, view, MARK_SEEN);
    Reach reach =
        run_walk((Walk){.plan = plan, .bond = BOND_STORAGE, .extent = EXTENT_WHOLE}, input);
    graph_node(plan->graph, view)->flags &= ~(uint32_t)MARK_SEEN;
    return reach;
}

NodeId outdating_reshape(Plan *plan, NodeId node) {
    if (plan->subject->stage != STAGE_PRE_GRAD || !plan->regions->has_reshapes ||
        !regions_find_write(plan->regions, node, node, WRITES_RESHAPING))
        return 0;
    Walk walk = {.plan = plan, .bond = BOND_IDENTITY, .extent = EXTENT_WHOLE};
    NodeId last = run_walk(walk, node).last_write;
    return graph_before(plan->graph, node, last) ? last : 0;
}
