// The invariant of effects, as compiled code observes it.
//
// Between the joint stage and post-grad, PyTorch merges nodes that have the same op and operands,
// collectives too. So a rewrite may not make two collectives equal. A value's *twin* is a node of
// the graph that it comes to equal. Twins are followed from the replacement down through the
// root's users for as long as there are any. Constants are not compared, and a view stands for its
// base, so two nodes may be taken for twins that are none.
#include "rewrite/safety/assumptions.h"
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/locations.h"
#include "rewrite/safety/timelines.h"

typedef struct Twins {
    Plan *plan;
    Table of;          // by node
    NodeId lost;       // where there were too many views to follow, or 0
    NodeId collective; // the first that has a twin, or 0
} Twins;

static NodeId twin_or_self(const Twins *twins, NodeId node) {
    const NodeId *twin = table_get(&twins->of, node);
    return twin ? *twin : node;
}

// What the compiler finds an operand to be, or 0 if that is too far to tell.
static NodeId operand_of(const Twins *twins, NodeId node, uint32_t index) {
    return twin_or_self(twins, locate_operand(twins->plan, AFTER, node, index).base);
}

// The ops that survive the rewrite and read the value or an alias of it.
static IdVec readers_of(Twins *twins, NodeId value) {
    Plan *plan = twins->plan;
    IdVec readers = {0};
    UseWalk walk = use_walk_from(plan, value, ALIAS_COMPILED);
    while (use_walk_next(plan, &walk)) {
        alias_walk_follow(&walk.values, walk.use);
        if (!alias_walk_has(&walk.values, walk.user) &&
            analysis_call_info(plan->analysis, walk.user)->kind == CALL_OP)
            VEC_PUSH(plan->analysis->scratch, readers, walk.user);
    }
    if (walk.values.ran_out)
        twins->lost = value;
    return readers;
}

static bool are_twins(const Twins *twins, NodeId a, NodeId b) {
    const CallInfo *first = analysis_call_info(twins->plan->analysis, a);
    const CallInfo *second = analysis_call_info(twins->plan->analysis, b);
    if (a == b || first->bound_calls[0].op != second->bound_calls[0].op ||
        first->input_count != second->input_count)
        return false;
    for (uint32_t i = 0; i < first->input_count; i++)
        if (operand_of(twins, a, i) != locate_operand(twins->plan, BEFORE, b, i).base)
            return false;
    return true;
}

// It looks among the readers of the latest operand, since a weight may have thousands. 0 if there
// is none.
static NodeId find_twin(Twins *twins, NodeId node) {
    const Graph *graph = twins->plan->graph;
    const CallInfo *info = analysis_call_info(twins->plan->analysis, node);
    if (info->kind != CALL_OP || (info->facts.certain_tags & TAG_RANDOM))
        return 0;
    NodeId latest = 0;
    for (uint32_t i = 0; i < info->input_count; i++) {
        NodeId operand = operand_of(twins, node, i);
        if (!operand)
            twins->lost = node;
        if (!operand || !graph_has(graph, operand, NODE_LIVE))
            return 0;
        if (graph_before(graph, latest, operand))
            latest = operand;
    }
    IdVec readers = latest ? readers_of(twins, latest) : (IdVec){0};
    for (uint32_t i = 0; i < readers.count; i++)
        if (are_twins(twins, node, readers.items[i]))
            return readers.items[i];
    return 0;
}

static bool is_collective(Plan *plan, NodeId node) {
    const Facts *facts = &analysis_call_info(plan->analysis, node)->facts;
    return (facts->tags & TAG_COLLECTIVE) && !facts_write(facts);
}

// Whether the node turns out to have a twin, which is then noted.
static bool gets_twin(Twins *twins, NodeId node) {
    NodeId twin = table_get(&twins->of, node) ? 0 : find_twin(twins, node);
    if (!twin)
        return false;
    Pool *scratch = twins->plan->analysis->scratch;
    table_add(scratch, &twins->of, node, pool_copy(scratch, &twin, sizeof twin));
    if (!twins->collective && is_collective(twins->plan, node))
        twins->collective = node;
    return true;
}

// A write to a root that was only a part of a tensor, and may now be all of one; or 0. If that
// overwrites it, its gradient needs no tangent, and the forward pass may run what follows from it.
static NodeId gradient_cutting_write(Plan *plan) {
    NodeId write = 0;
    for (uint32_t i = 0; i < plan->pairs.count && !write; i++) {
        const Pair *pair = &plan->pairs.items[i];
        NodeId base = pair->origins[ALIAS_STORAGE].old.node;
        if (pair->origins[ALIAS_STORAGE].old.fresh && is_recorded(plan, pair->old) &&
            !same_shape(analysis_type(plan->analysis, base),
                        analysis_type(plan->analysis, pair->old)))
            write = timeline_below(plan, pair->old, ALIAS_STORAGE).first[EVENT_WRITE];
    }
    return write;
}

Verdict check_compiled_effects(Plan *plan) {
    if (!(plan->analysis->seen_tags & TAG_COLLECTIVE) || plan->analysis->stage == STAGE_POST_GRAD ||
        (plan->allowances & ALLOW_EFFECT))
        return ACCEPTED;
    // r = (all_reduce(x) * 2)[1]  →  r = all_reduce(x)[1] * 2
    // r.fill_(5)
    NodeId write = gradient_cutting_write(plan);
    if (write)
        return violation("once compiled, a collective may leave the backward pass because of",
                         write);
    Twins twins = {.plan = plan};
    for (uint32_t i = 0; i < plan->made.count; i++)
        gets_twin(&twins, plan->made.items[i]);
    IdVec changed = {0};
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        Move move = root_move(plan, &plan->pairs.items[i], ALIAS_COMPILED);
        NodeId base = twin_or_self(&twins, move.after.base);
        if (base != move.before.base && graph_has(plan->graph, base, NODE_LIVE))
            VEC_PUSH(plan->analysis->scratch, changed, plan->pairs.items[i].old);
    }
    for (uint32_t i = 0; i < changed.count && !twins.collective; i++) {
        IdVec readers = readers_of(&twins, changed.items[i]);
        for (uint32_t j = 0; j < readers.count; j++)
            if (gets_twin(&twins, readers.items[j]))
                VEC_PUSH(plan->analysis->scratch, changed, readers.items[j]);
    }
    // n = -(-x)  →  n = x
    // all_reduce(x); all_reduce(n)
    if (twins.collective)
        return violation("once compiled, an equal collective may take the place of",
                         twins.collective);
    return twins.lost ? violation("there are too many views to follow from", twins.lost) : ACCEPTED;
}
