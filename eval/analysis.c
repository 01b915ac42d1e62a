// A CallInfo is found once for each call and each list of its inputs' value classes. The usual
// case, with tensors alone, is looked up by the call's id.
#include "eval/analysis.h"

#include <assert.h>

#include "eval/call_memo.h"

static bool same_call_info(const void *entry, const void *key) {
    const CallInfo *a = entry;
    const CallInfo *b = key;
    return a->call == b->call && a->is_unwrapped == b->is_unwrapped &&
           memcmp(a->input_classes, b->input_classes, a->input_count) == 0;
}

static void let_write_inputs(Analysis *analysis, CallInfo *info) {
    uint32_t *inputs = POOL_ARRAY(analysis->pool, uint32_t, info->input_count);
    for (uint32_t i = 0; i < info->input_count; i++)
        inputs[i] = i;
    info->facts.writes = (Inputs){inputs, info->input_count};
    info->has_side_effects = true;
}

void analysis_let_caller_write(Analysis *analysis) {
    uint32_t id = analysis->nodes.items[graph_last(analysis->graph)].info;
    let_write_inputs(analysis, analysis->call_infos.items[id]);
    analysis->caller_writes = analysis->seen_writes = true;
}

static const CallInfo *add_call_info(Analysis *analysis, const CallInfo *key, uint64_t hash) {
    Pool *pool = analysis->pool;
    CallInfo *info = pool_copy(pool, key, sizeof *key);
    info->input_classes = pool_copy(pool, key->input_classes, key->input_count);
    call_info_recall(analysis, info);
    if (info->kind == CALL_OUTPUT && analysis->caller_writes)
        let_write_inputs(analysis, info);
    info->id = analysis->call_infos.count;
    VEC_PUSH(pool, analysis->call_infos, info);
    table_add(pool, &analysis->call_info_table, hash, info);
    analysis->seen_tags |= info->facts.tags;
    // With such an operand, a sum or a product may be one that changes nothing.
    if (call_may_be_uniform(info))
        analysis->seen_tags |= TAG_ELIDABLE | TAG_VANISHES;
    analysis->seen_writes |= facts_write(&info->facts);
    return info;
}

static uint32_t look_up(Analysis *analysis, NodeId node) {
    const Graph *graph = analysis->graph;
    const Call *call = graph_call(graph, node);
    PoolMark mark = pool_mark(analysis->scratch);
    uint8_t *classes = pool_take(analysis->scratch, call->input_count);
    uint64_t hash = call->id;
    bool plain = true;
    for (uint32_t i = 0; i < call->input_count; i++) {
        classes[i] =
            (uint8_t)analysis_call_info(analysis, graph_input(graph, node, i))->value_class;
        hash = hash_mix(hash, (uint64_t)classes[i] << 32U);
        plain &= classes[i] == CLASS_TENSOR;
    }
    CallInfo key = {.call = call->id, .input_count = call->input_count, .input_classes = classes};
    const CallInfo *info = table_find(&analysis->call_info_table, hash, same_call_info, &key);
    if (!info)
        info = add_call_info(analysis, &key, hash);
    pool_release(analysis->scratch, mark);
    if (plain)
        analysis->plain_call_infos.items[call->id] = info->id;
    return info->id;
}

static inline void resolve(Analysis *analysis, NodeId node) {
    const Graph *graph = analysis->graph;
    const Node *at = graph_node(graph, node);
    const Use *inputs = graph->uses.items + at->inputs;
    uint32_t id = analysis->plain_call_infos.items[at->call];
    for (uint32_t i = 0, count = id ? analysis->call_infos.items[id]->input_count : 0; i < count;
         i++)
        if (analysis_call_info(analysis, inputs[i].value)->value_class != CLASS_TENSOR)
            id = 0;
    id = id ? id : look_up(analysis, node);
    analysis->nodes.items[node] = (NodeInfo){.info = id};
}

static void make_room(Analysis *analysis) {
    VEC_EXTEND(analysis->pool, analysis->plain_call_infos, analysis->graph->calls.count);
    VEC_COVER(analysis->pool, analysis->nodes, analysis->graph->nodes.count);
}

void analysis_resolve(Analysis *analysis, NodeId node) {
    assert(graph_holds(analysis->graph, node));
    make_room(analysis);
    resolve(analysis, node);
    for (Inherited property = 0; property < INHERITED_COUNT; property++)
        if (node < analysis->inherited[property].count)
            analysis->inherited[property].items[node] = 0;
}

void analysis_take_as_unwrapped(Analysis *analysis, NodeId node) {
    const CallInfo *wrapped = analysis_call_info(analysis, node);
    assert(wrapped->wrapper);
    CallInfo key = {.call = wrapped->call,
                    .input_count = wrapped->input_count,
                    .input_classes = wrapped->input_classes,
                    .is_unwrapped = true};
    uint64_t hash = hash_mix(wrapped->call, wrapped->id);
    const CallInfo *info = table_find(&analysis->call_info_table, hash, same_call_info, &key);
    analysis->nodes.items[node].info = (info ? info : add_call_info(analysis, &key, hash))->id;
}

Host host_watched(const Host *host, const Host *watchers, void *user) {
    return (Host){.user = user,
                  .declare = host->declare ? watchers->declare : NULL,
                  .type_of = host->type_of ? watchers->type_of : NULL,
                  .infer = host->infer ? watchers->infer : NULL,
                  .infer_undeclared = host->infer_undeclared ? watchers->infer_undeclared : NULL,
                  .meta = host->meta ? watchers->meta : NULL,
                  .call_extern = host->call_extern ? watchers->call_extern : NULL,
                  .constant = host->constant ? watchers->constant : NULL,
                  .poll = host->poll ? watchers->poll : NULL,
                  .zone_of = host->zone_of ? watchers->zone_of : NULL};
}

void analysis_start(Analysis *analysis, Graph *graph, OpTable *ops, const Host *host, Stage stage,
                    Pool *scratch) {
    *analysis = (Analysis){.graph = graph,
                           .ops = ops,
                           .host = host,
                           .stage = stage,
                           .pool = ops->pool,
                           .scratch = scratch,
                           .planned_from = graph->nodes.count};
    VEC_PUSH(analysis->pool, analysis->call_infos, NULL);
    VEC_RESERVE(analysis->pool, analysis->nodes, graph_room(graph));
    make_room(analysis);
}

void analysis_init(Analysis *analysis, Graph *graph, OpTable *ops, const Host *host, Stage stage,
                   Pool *scratch) {
    analysis_start(analysis, graph, ops, host, stage, scratch);
    FOR_EACH_NODE (graph, node)
        resolve(analysis, node);
}

ValueClass nested_graph_class(const Analysis *outer, Graph *graph) {
    Analysis inner;
    analysis_init(&inner, graph, outer->ops, &(Host){0}, outer->stage, outer->scratch);
    if (inner.seen_writes)
        return CLASS_OPAQUE_GRAPH;
    return inner.seen_tags & TAGS_OF_EFFECTS ? CLASS_EFFECTFUL_GRAPH : CLASS_PURE_GRAPH;
}
