// The invariant of versions: each read that survives sees the same writes.
//
// The ops of the graph can see it broken in two ways:
//
//   1. The rewrite's own ops read at another place than the matched ones did, or write.
//   2. A later op reads an alias that the root has gained or lost.
//
// Its other observers are in backward.c and compiled_reads.c.
#include "rewrite/safety/invariants.h"
#include "rewrite/safety/origins.h"
#include "rewrite/safety/timelines.h"

// 1. The rewrite's own ops.

// Whether a node other than `reader` could see the write through `node`: by reading it later, or
// by being a view of it.
static bool is_seen_after(Plan *plan, NodeId node, NodeId reader, NodeId write) {
    const Graph *graph = plan->graph;
    FOR_EACH_USE (graph, node, use) {
        NodeId user = graph_user(graph, use);
        if (user != reader &&
            (!graph_before(graph, user, write) || !graph_has(graph, user, MARK_MATCHED) ||
             alias_derive(plan->analysis, user, ALIAS_STORAGE, BY_TYPES).truth != TRUTH_NO))
            return true;
    }
    return false;
}

// The storage that a matched op writes must be allocated within the match, and be read after the
// write only through that op.
static bool writes_own_storage(Plan *plan, NodeId write, NodeId target) {
    for (NodeId reader = write;;) {
        if (!plan_owns(plan, target) || graph_has(plan->graph, target, MARK_ROOT) ||
            is_seen_after(plan, target, reader, write) ||
            (!plan_erases(plan, write) && replacement_reads(plan, target)))
            return false;
        Inputs sources = alias_derive(plan->analysis, target, ALIAS_STORAGE, BY_TYPES).sources;
        if (sources.count != 1)
            return origin_of(plan, target, ALIAS_STORAGE).fresh;
        reader = target;
        target = graph_input(plan->graph, target, sources.items[0]);
    }
}

// A new op may write what the replacement allocates, or a matched value that it alone reads.
static bool may_write(Plan *plan, NodeId target) {
    Origin origin = origin_of(plan, target, ALIAS_STORAGE);
    if (!origin.fresh || graph_has(plan->graph, origin.node, MARK_NEW))
        return origin.fresh;
    FOR_EACH_USE (plan->graph, origin.node, use)
        if (graph_has(plan->graph, graph_user(plan->graph, use), MARK_STAYS))
            return false;
    return replacement_reads(plan, origin.node) == 1;
}

static Verdict check_own_writes(Plan *plan) {
    const Graph *graph = plan->graph;
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        const Facts *facts = analysis_facts(plan->analysis, node);
        bool safe = !(facts->tags & TAG_OPAQUE);
        // What an unpacked call writes is read afterwards only through its results.
        bool is_unpacked = analysis_call_info(plan->analysis, node)->is_unwrapped;
        for (uint32_t j = 0; safe && !is_unpacked && j < facts->writes.count; j++)
            safe = writes_own_storage(plan, node, graph_input(graph, node, facts->writes.items[j]));
        // y = x.relu_()  →  y = x.relu()
        // x.sum()
        if (!safe)
            return violation("storage that is seen outside the match is written by", node);
    }
    for (uint32_t i = 0; i < plan->placed.count; i++) {
        NodeId node = plan->placed.items[i];
        const Facts *facts = analysis_facts(plan->analysis, node);
        bool moves = graph_has(graph, node, MARK_MOVING);
        bool safe = !(facts->tags & TAG_OPAQUE) && !(moves && facts->writes.count);
        for (uint32_t j = 0; safe && j < facts->writes.count; j++)
            safe = may_write(plan, graph_input(graph, node, facts->writes.items[j]));
        // y = x.relu()  →  y = x.relu_()
        // x.sum()
        if (!safe)
            return violation(moves ? "it would have to move the write"
                                   : "storage that is seen elsewhere would be written by",
                             node);
    }
    return ACCEPTED;
}

// A write within the span, and outside the match, that may reach the value; or 0.
static NodeId write_within(Plan *plan, NodeId value) {
    WriteQuery query = {.after = plan->first, .last = plan->last, .ignored = MARK_MATCHED};
    return memory_query_write(plan->memory, value, query);
}

static NodeId opaque_call_within(Plan *plan) {
    Chain *effects = &plan->memory->effects;
    LinkId link = plan->analysis->seen_tags & TAG_OPAQUE ? chain_at(effects, plan->last) : 0;
    for (; graph_before(plan->graph, plan->first, chain_node(effects, link));
         link = chain_previous(effects, link))
        if (analysis_call_info(plan->analysis, chain_node(effects, link))->facts.tags & TAG_OPAQUE)
            return chain_node(effects, link);
    return 0;
}

// A write within the span that may reach something that the rewrite reads, or 0.
static NodeId write_to_operands(Plan *plan) {
    NodeId write = opaque_call_within(plan);
    if (!write)
        write = find_among_operands(plan, &plan->matched, write_within);
    if (!write)
        write = find_among_operands(plan, &plan->placed, write_within);
    for (uint32_t i = 0; i < plan->pairs.count && !write; i++)
        write = write_within(plan, plan->pairs.items[i].new);
    return write;
}

Verdict check_span(Plan *plan) {
    if (!plan->analysis->seen_writes)
        return ACCEPTED;
    if (plan->has_side_effects) {
        Verdict verdict = check_own_writes(plan);
        if (verdict.why)
            return verdict;
    }
    // e = -x; x *= 3
    // e + y  →  y - x
    NodeId write = chain_last_between(&plan->memory->writes, plan->first, plan->last, MARK_MATCHED);
    if (write && plan->mutation != MUTATION_BARRIER)
        write = write_to_operands(plan);
    if (!write)
        return ACCEPTED;
    if (analysis_call_info(plan->analysis, write)->facts.tags & TAG_OPAQUE)
        return violation("it spans the unknown call", write);
    return violation("it spans the write", write);
}

// 2. Later ops. An alias change has two sides: the root's users, and the other value's remaining
// aliases. Neither may be written while the other is still to be read.

static Verdict check_shared_write(Plan *plan, const AliasChange *change) {
    const Pair *pair = change->pair;
    bool is_storage = change->kind == ALIAS_STORAGE;
    // y = x * 1  →  y = broadcast_tensors(x, z)[0]
    // z.add_(1)
    if (graph_has(plan->graph, change->other, MARK_NEW))
        return violation("there is no telling what shares storage with", change->other);
    if (!is_storage && !plan->memory->has_reshapes)
        return ACCEPTED;

    // y = x * 1  →  y = x
    // x.add_(1); y.sum()
    Timeline root = timeline_below(plan, pair->old, change->kind);
    WriteQuery query = {.kind = is_storage ? WRITES_ALL : WRITES_RESHAPING,
                        .after = plan_op_of(plan, pair->old),
                        .last = root.last[EVENT_READ],
                        .ignored = MARK_ERASING};
    NodeId write = query.last ? memory_query_write(plan->memory, change->other, query) : 0;
    if (write && is_storage)
        return violation("the value would start or stop sharing storage that is then written by",
                         write);
    if (write)
        return violation(
            "the value would start or stop being a tensor that is then changed in place by", write);

    // y = x * 1  →  y = x
    // y.add_(1); x.sum()
    write = root.first[EVENT_WRITE];
    if (!write)
        return ACCEPTED;
    Timeline other = timeline_apart_from(plan, pair, change->other, change->kind);
    bool is_seen = !graph_before(plan->graph, other.last[EVENT_READ], write);
    if (is_seen && is_storage)
        return violation("the value would start or stop sharing storage, and is written by", write);
    if (is_seen)
        return violation(
            "the value would start or stop being another tensor, and is changed in place by",
            write);

    // y = h.split(2)[0] * 1  →  y = h.split(2)[0]
    // y.add_(1)
    if (is_storage && root.first[EVENT_RECORDED_WRITE] && other.first[EVENT_PROTECT])
        return violation("the value would be one that autograd forbids to write by",
                         root.first[EVENT_RECORDED_WRITE]);
    return ACCEPTED;
}

Verdict check_shared_writes(Plan *plan) {
    for (uint32_t i = 0; i < plan->alias_changes.count && plan->memory->tracks_storage; i++) {
        Verdict verdict = check_shared_write(plan, &plan->alias_changes.items[i]);
        if (verdict.why)
            return verdict;
    }
    return ACCEPTED;
}
