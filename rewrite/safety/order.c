// The `mutation` and `effect` refusals: reads, writes and effects keep their order.
#include "rewrite/safety/observers.h"

enum { SHORT_SPAN = 8 };

// The last node of the chain after `after` and not after `last` that has none of the marks, or 0.
static NodeId last_between(Plan *plan, Chain *chain, NodeId after, NodeId last, uint32_t marks) {
    const Graph *graph = plan->graph;
    for (LinkId link = chain_at(chain, last); graph_before(graph, after, chain_node(chain, link));
         link = chain_previous(chain, link))
        if (!graph_has(graph, chain_node(chain, link), marks))
            return chain_node(chain, link);
    return 0;
}

// Whether a node other than `reader` could see the write through `node`: by reading it later, or
// by being a view of it.
static bool is_seen_after(Plan *plan, NodeId node, NodeId reader, NodeId write) {
    const Graph *graph = plan->graph;
    FOR_EACH_USE (graph, node, use) {
        NodeId user = graph_user(graph, use);
        if (user != reader &&
            (!graph_before(graph, user, write) || !graph_has(graph, user, MARK_MATCHED) ||
             analysis_facts(plan->analysis, user)->aliases.count))
            return true;
    }
    return false;
}

// How often new nodes read a node, or it is a replacement itself.
static uint32_t reads_by_replacement(const Plan *plan, NodeId node) {
    uint32_t count = 0;
    if (!graph_has(plan->graph, node, MARK_STAYS))
        return 0;
    for (uint32_t i = 0; i < plan->made.count; i++)
        for (uint32_t j = 0; j < graph_input_count(plan->graph, plan->made.items[i]); j++)
            count += graph_input(plan->graph, plan->made.items[i], j) == node;
    for (uint32_t i = 0; i < plan->pairs.count; i++)
        count += plan->pairs.items[i].new == node;
    return count;
}

// The storage that a matched op writes must be allocated within the match, and be read after the
// write only through that op.
static bool writes_own_storage(Plan *plan, NodeId write, NodeId target) {
    for (NodeId reader = write;;) {
        if (!plan_owns(plan, target) || graph_has(plan->graph, target, MARK_ROOT) ||
            is_seen_after(plan, target, reader, write) ||
            (!plan_erases(plan, write) && reads_by_replacement(plan, target)))
            return false;
        const Facts *facts = analysis_facts(plan->analysis, target);
        bool is_result = analysis_is_result(plan->analysis, target);
        if (is_result ? has_fresh_results(plan->analysis, graph_input(plan->graph, target, 0))
                      : !facts->aliases.count)
            return true;
        if (facts->aliases.count > 1)
            return false;
        reader = target;
        target = graph_input(plan->graph, target, is_result ? 0 : facts->aliases.items[0]);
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
    return reads_by_replacement(plan, origin.node) == 1;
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
        if (!safe)
            return refuse(REFUSAL_MUTATION, "storage that is seen outside the match is written by",
                          node);
    }
    for (uint32_t i = 0; i < plan->placed.count; i++) {
        NodeId node = plan->placed.items[i];
        const Facts *facts = analysis_facts(plan->analysis, node);
        bool moves = graph_has(graph, node, MARK_MOVING);
        bool safe = !(facts->tags & TAG_OPAQUE) && !(moves && facts->writes.count);
        for (uint32_t j = 0; safe && j < facts->writes.count; j++)
            safe = may_write(plan, graph_input(graph, node, facts->writes.items[j]));
        if (!safe)
            return refuse(REFUSAL_MUTATION,
                          moves ? "it would have to move the write"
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

static NodeId write_to_inputs(Plan *plan, const IdVec *nodes) {
    NodeId write = 0;
    for (uint32_t i = 0; i < nodes->count && !write; i++)
        for (uint32_t j = 0; j < graph_input_count(plan->graph, nodes->items[i]) && !write; j++)
            write = write_within(plan, graph_input(plan->graph, nodes->items[i], j));
    return write;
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

// Most spans are a few nodes that were just looked at, and no chain need be asked about those.
static bool is_plainly_quiet(const Plan *plan) {
    NodeId node = plan->last;
    for (int count = 0; count < SHORT_SPAN && node != plan->first; count++) {
        if (!node || analysis_call_info(plan->analysis, node)->has_side_effects)
            return false;
        node = graph_node(plan->graph, node)->previous;
    }
    return node == plan->first && !plan->has_side_effects;
}

Verdict check_mutation(Plan *plan) {
    if (!plan->analysis->seen_writes || is_plainly_quiet(plan))
        return ACCEPTED;
    Verdict verdict = plan->has_side_effects ? check_own_writes(plan) : ACCEPTED;
    if (verdict.refusal)
        return verdict;
    NodeId write = last_between(plan, &plan->memory->writes, plan->first, plan->last, MARK_MATCHED);
    if (write && plan->mutation != MUTATION_BARRIER) {
        write = opaque_call_within(plan);
        write = write ? write : write_to_inputs(plan, &plan->matched);
        write = write ? write : write_to_inputs(plan, &plan->placed);
        for (uint32_t i = 0; i < plan->pairs.count && !write; i++)
            write = write_within(plan, plan->pairs.items[i].new);
    }
    if (!write)
        return ACCEPTED;
    bool opaque = (analysis_call_info(plan->analysis, write)->facts.tags & TAG_OPAQUE) != 0;
    return refuse(REFUSAL_MUTATION, opaque ? "it spans the unknown call" : "it spans the write",
                  write);
}

typedef struct Effects {
    uint32_t count;
    Tags tags;
    NodeId node;
} Effects;

static void count_effect(Plan *plan, Effects *effects, NodeId node) {
    Tags tags = analysis_facts(plan->analysis, node)->tags & (TAGS_OF_EFFECTS | TAG_MODE);
    if (tags && !(analysis_call_info(plan->analysis, node)->facts.tags & TAG_ASSERTION))
        *effects = (Effects){effects->count + 1, tags, node};
}

Verdict check_effects(Plan *plan) {
    if (!(plan->analysis->seen_tags & (TAGS_OF_EFFECTS | TAG_MODE)) ||
        (plan->allowances & ALLOW_EFFECT) || is_plainly_quiet(plan))
        return ACCEPTED;
    NodeId marker = last_between(plan, &plan->memory->modes, plan->first, plan->last, 0);
    if (marker)
        return refuse(REFUSAL_EFFECT, "it spans the change of mode", marker);
    Effects lost = {0};
    Effects made = {0};
    Effects moved = {0};
    for (uint32_t i = 0; i < plan->matched.count; i++)
        if (plan_erases(plan, plan->matched.items[i]))
            count_effect(plan, &lost, plan->matched.items[i]);
    for (uint32_t i = 0; i < plan->placed.count; i++)
        count_effect(plan,
                     graph_has(plan->graph, plan->placed.items[i], MARK_MOVING) ? &moved : &made,
                     plan->placed.items[i]);

    // One effect may give way to one of its kind. With more, nothing says which stands for which.
    if (lost.count > made.count || lost.tags != made.tags || (lost.tags & TAG_MODE))
        return lost.count ? refuse(REFUSAL_EFFECT, "it would lose the effect of", lost.node)
                          : refuse(REFUSAL_EFFECT, "it would add the effect of", made.node);
    if (made.count > lost.count)
        return refuse(REFUSAL_EFFECT, "it would repeat the effect of", lost.node);
    NodeId shifted = moved.count ? moved.node : lost.node;
    if (made.count + moved.count > 1)
        return refuse(REFUSAL_EFFECT, "it might reorder the effect of", shifted);
    NodeId crossed =
        shifted ? last_between(plan, &plan->memory->effects, shifted, plan->place, 0) : 0;
    return crossed ? refuse(REFUSAL_EFFECT, "it would move an effect past", crossed) : ACCEPTED;
}

// For example, `with one: a = x.min()` and `with two: b = x.max()` may not become one call. Picking
// a result and working out a size run nowhere.
Verdict check_zones(Plan *plan) {
    const Host *host = plan->analysis->host;
    int64_t first = -1;
    for (uint32_t i = 0; host->zone_of && i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        const CallInfo *info = analysis_call_info(plan->analysis, node);
        if (info->kind != CALL_OP ||
            (info->facts.certain_tags & TAG_READS_TYPE_ONLY && info->value_class != CLASS_TENSOR))
            continue;
        int64_t zone = host->zone_of(host->user, plan->analysis, graph_origin(plan->graph, node));
        if (zone < 0)
            return refuse(REFUSAL_EFFECT, "the host has a later use for", node);
        if (first < 0)
            first = zone;
        if (zone != first && !(plan->allowances & ALLOW_EFFECT))
            return refuse(REFUSAL_EFFECT, "it spans two streams or memory pools, at", node);
    }
    return ACCEPTED;
}
