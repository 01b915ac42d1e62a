// Twins are nodes with the same call and the same inputs. The made nodes are swept first to last,
// so by the time that a node is looked at, its inputs have been shared, and the twin that stays is
// the earlier one: nothing moves. A later twin gives way if
//
// - both are plain values: they have no effect, and no one writes them or can tell them apart;
// - nothing between the two changes an input or a mode, and the host has them in one zone and
//   region;
// - the compiler will not run an op in place on the one while that op reads the other.
//
// Each node is compared only with the twin before it, so a sweep takes linear time.
#include "rewrite/share.h"

#include "rewrite/safety/invariants.h"
#include "rewrite/safety/timelines.h"

// A run of twins that have become one node.
typedef struct Twins {
    NodeId kept;
    NodeId checked_to; // up to here, `kept` is known to be what the call would give
    bool is_plain;     // `kept` has been found so
} Twins;

typedef struct TwinKey {
    const Graph *graph;
    NodeId node;
} TwinKey;

static uint64_t twin_hash(const Graph *graph, NodeId node) {
    uint64_t hash = graph_node(graph, node)->call;
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
        hash = hash_mix(hash, (uint64_t)graph_input(graph, node, i) << 32U);
    return hash;
}

static bool is_twin(const void *entry, const void *wanted) {
    const TwinKey *key = wanted;
    const Graph *graph = key->graph;
    NodeId kept = ((const Twins *)entry)->kept;
    if (graph_node(graph, kept)->call != graph_node(graph, key->node)->call)
        return false;
    for (uint32_t i = 0; i < graph_input_count(graph, kept); i++)
        if (graph_input(graph, kept, i) != graph_input(graph, key->node, i))
            return false;
    return true;
}

// The twins that came before the node. If there are none, it starts a run of its own.
static Twins *earlier_twins(Sharing *sharing, NodeId node) {
    const Graph *graph = sharing->plan->graph;
    uint64_t hash = twin_hash(graph, node);
    Twins *twins = table_find(&sharing->twins, hash, is_twin, &(TwinKey){graph, node});
    if (twins)
        return twins;
    Twins own = {.kept = node, .checked_to = node};
    table_add(sharing->pool, &sharing->twins, hash, pool_copy(sharing->pool, &own, sizeof own));
    return NULL;
}

// Most new nodes are the only reader of some input, and so are ruled out without hashing.
static bool may_have_twin(const Graph *graph, NodeId node) {
    const Use *inputs = graph->uses.items + graph_node(graph, node)->inputs;
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
        if (!inputs[i].next && !inputs[i].previous)
            return false;
    return true;
}

static bool has_twins(Sharing *sharing) {
    const Graph *graph = sharing->plan->graph;
    for (NodeId node = sharing->first_made; node < graph->nodes.count; node++)
        if (graph_has(graph, node, NODE_LIVE) && may_have_twin(graph, node) &&
            earlier_twins(sharing, node))
            return true;
    return false;
}

bool sharing_start(Sharing *sharing, Plan *plan, Pool *pool, NodeId first_made) {
    *sharing = (Sharing){.plan = plan, .pool = pool, .first_made = first_made};
    if (!has_twins(sharing))
        return false;
    plan->rule = NULL;
    sharing->twins = (Table){0};
    sharing->next = graph_node(plan->graph, 0)->next;
    return true;
}

static bool is_plain_value(Plan *plan, NodeId node) {
    const CallInfo *info = analysis_call_info(plan->analysis, node);
    if (!call_is_computed(info) || info->wrapper || facts_act(&info->facts))
        return false;
    if (info->facts.tags & (TAG_UNINITIALIZED | TAG_HIGHER_ORDER))
        return false;
    if (info->value_class == CLASS_SCALAR)
        return true;
    // Its storage may be handed to another tensor, as by `set_`.
    if (info->allocates_result && memory_find_write(plan->memory, node, node, WRITES_DECLARED))
        return false;
    Timeline own = timeline_below(plan, node, ALIAS_STORAGE);
    // A buffer that a wrapped call writes would have to be copied for each call.
    if (own.first[EVENT_WRITE] || own.first[EVENT_WRAPPED_WRITE])
        return false;
    if (timeline_is_held(&own))
        return false;
    // return a.clone(), b.clone()
    return timeline_below(plan, node, ALIAS_COMPILED).last[EVENT_ESCAPE] != graph_last(plan->graph);
}

// Whether the call gives at `node` what it gave at `after`.
static bool gives_the_same(Sharing *sharing, NodeId after, NodeId node) {
    Plan *plan = sharing->plan;
    if (graph_before(plan->graph, after, sharing->barrier))
        return false;
    WriteQuery query = {.after = after, .last = node};
    for (uint32_t i = 0; i < graph_input_count(plan->graph, node); i++)
        if (memory_query_write(plan->memory, graph_input(plan->graph, node, i), query))
            return false;
    return true;
}

static bool in_one_zone(Analysis *analysis, NodeId a, NodeId b) {
    const Host *host = analysis->host;
    if (!host->zone_of)
        return true;
    return host->zone_of(host->user, analysis, graph_origin(analysis->graph, a)) ==
           host->zone_of(host->user, analysis, graph_origin(analysis->graph, b));
}

static bool in_one_region(Analysis *analysis, NodeId a, NodeId b) {
    const Host *host = analysis->host;
    if (!host->meta)
        return true;
    PoolMark mark = pool_mark(analysis->scratch);
    Value first = host->meta(host->user, analysis, a, REGION_KEY);
    Value second = host->meta(host->user, analysis, b, REGION_KEY);
    bool same = first.kind != VALUE_UNKNOWN && value_identical(first, second);
    pool_release(analysis->scratch, mark);
    return same;
}

static bool can_give_way(Sharing *sharing, Twins *twins, NodeId node) {
    Plan *plan = sharing->plan;
    twins->is_plain = twins->is_plain || is_plain_value(plan, twins->kept);
    return twins->is_plain && gives_the_same(sharing, twins->checked_to, node) &&
           in_one_zone(plan->analysis, twins->kept, node) &&
           in_one_region(plan->analysis, twins->kept, node);
}

static void plan_replacement(Plan *plan, NodeId old, NodeId kept) {
    Pool *pool = plan->analysis->pool;
    Pair pair = {.old = old, .new = kept};
    for (AliasKind kind = 0; (int)kind < PLANNED_ALIAS_KINDS; kind++)
        pair.origins[kind] = (Origins){.old.node = old, .new.node = kept};
    VEC_PUSH(pool, plan->pairs, pair);
    VEC_PUSH(pool, plan->matched, old);
    plan_mark(plan, old, MARK_MATCHED | MARK_ROOT | MARK_REPLACED);
    FOR_EACH_USE (plan->graph, old, use)
        VEC_PUSH(pool, plan->rewires, (Rewire){use, kept});
    plan->first = plan->last = plan->place = old;
    plan->has_side_effects = false;
}

// Whether the node gives way to an earlier twin. If so, that is now the plan.
static bool plan_sharing(Sharing *sharing, NodeId node) {
    Plan *plan = sharing->plan;
    Twins *twins = earlier_twins(sharing, node);
    if (!twins || !is_plain_value(plan, node))
        return false;
    if (can_give_way(sharing, twins, node)) {
        // The node is about to go. What stands before it is settled, and stays.
        twins->checked_to = graph_node(plan->graph, node)->previous;
        plan_replacement(plan, node, twins->kept);
        if (!check_compiled_reads(plan).why)
            return true;
        plan_clear(plan);
    }
    *twins = (Twins){.kept = node, .checked_to = node, .is_plain = true};
    return false;
}

bool sharing_plan_next(Sharing *sharing) {
    Analysis *analysis = sharing->plan->analysis;
    bool is_planned = false;
    while (sharing->next && !is_planned) {
        NodeId node = sharing->next;
        sharing->next = graph_node(analysis->graph, node)->next;
        if (analysis_call_info(analysis, node)->facts.tags & (TAG_MODE | TAG_OPAQUE))
            sharing->barrier = node;
        if (node < sharing->first_made)
            continue;
        PoolMark mark = pool_mark(analysis->scratch);
        is_planned = plan_sharing(sharing, node);
        pool_release(analysis->scratch, mark);
    }
    return is_planned;
}
