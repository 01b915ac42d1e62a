// A meaning is found once for each call and each list of its inputs' sorts. The usual case, with
// tensors alone, is looked up by the call's id.
#include "eval/analysis.h"

static bool same_meaning(const void *entry, const void *key) {
    const Meaning *a = entry;
    const Meaning *b = key;
    return a->call == b->call && a->is_bare == b->is_bare &&
           memcmp(a->input_sorts, b->input_sorts, a->input_count) == 0;
}

static const Meaning *add_meaning(Subject *subject, const Meaning *key, uint64_t hash) {
    Pool *pool = subject->pool;
    Meaning *meaning = pool_copy(pool, key, sizeof *key);
    meaning->input_sorts = pool_copy(pool, key->input_sorts, key->input_count);
    meaning_find(subject, meaning);
    meaning->id = subject->meanings.count;
    VEC_PUSH(pool, subject->meanings, meaning);
    table_add(pool, &subject->meaning_table, hash, meaning);
    subject->seen_tags |= meaning->facts.tags;
    subject->seen_writes |= facts_write(&meaning->facts);
    return meaning;
}

static uint32_t look_up(Subject *subject, NodeId node) {
    const Graph *graph = subject->graph;
    const Call *call = graph_call(graph, node);
    PoolMark mark = pool_mark(subject->scratch);
    uint8_t *sorts = pool_take(subject->scratch, call->input_count);
    uint64_t hash = call->id;
    bool plain = true;
    for (uint32_t i = 0; i < call->input_count; i++) {
        sorts[i] = (uint8_t)subject_meaning(subject, graph_input(graph, node, i))->sort;
        hash = hash_mix(hash, (uint64_t)sorts[i] << 32U);
        plain &= sorts[i] == SORT_TENSOR;
    }
    Meaning key = {.call = call->id, .input_count = call->input_count, .input_sorts = sorts};
    const Meaning *meaning = table_find(&subject->meaning_table, hash, same_meaning, &key);
    if (!meaning)
        meaning = add_meaning(subject, &key, hash);
    pool_release(subject->scratch, mark);
    if (plain)
        subject->plain_meanings.items[call->id] = meaning->id;
    return meaning->id;
}

static inline void resolve(Subject *subject, NodeId node) {
    const Graph *graph = subject->graph;
    const Node *at = graph_node(graph, node);
    const Use *inputs = graph->uses.items + at->inputs;
    uint32_t id = subject->plain_meanings.items[at->call];
    for (uint32_t i = 0, count = id ? subject->meanings.items[id]->input_count : 0; i < count; i++)
        if (subject_meaning(subject, inputs[i].value)->sort != SORT_TENSOR)
            id = 0;
    id = id ? id : look_up(subject, node);
    subject->nodes.items[node] = (NodeInfo){.meaning = id};
}

static void make_room(Subject *subject) {
    VEC_EXTEND(subject->pool, subject->plain_meanings, subject->graph->calls.count);
    VEC_COVER(subject->pool, subject->nodes, subject->graph->nodes.count);
}

void subject_resolve(Subject *subject, NodeId node) {
    make_room(subject);
    resolve(subject, node);
    if (node < subject->constness.count)
        subject->constness.items[node] = 0;
}

void subject_take_as_bare(Subject *subject, NodeId node) {
    const Meaning *wrapped = subject_meaning(subject, node);
    Meaning key = {.call = wrapped->call,
                   .input_count = wrapped->input_count,
                   .input_sorts = wrapped->input_sorts,
                   .is_bare = true};
    uint64_t hash = hash_mix(wrapped->call, wrapped->id);
    const Meaning *meaning = table_find(&subject->meaning_table, hash, same_meaning, &key);
    subject->nodes.items[node].meaning = (meaning ? meaning : add_meaning(subject, &key, hash))->id;
}

void subject_start(Subject *subject, Graph *graph, OpTable *ops, const Host *host, Stage stage,
                   Pool *scratch) {
    *subject = (Subject){.graph = graph,
                         .ops = ops,
                         .host = host,
                         .stage = stage,
                         .pool = ops->pool,
                         .scratch = scratch,
                         .planned_from = graph->nodes.count};
    VEC_PUSH(subject->pool, subject->meanings, NULL);
    VEC_RESERVE(subject->pool, subject->nodes, graph_room(graph));
    make_room(subject);
}

void subject_init(Subject *subject, Graph *graph, OpTable *ops, const Host *host, Stage stage,
                  Pool *scratch) {
    subject_start(subject, graph, ops, host, stage, scratch);
    FOR_EACH_NODE (graph, node)
        resolve(subject, node);
}

Sort nested_graph_sort(const Subject *outer, Graph *graph) {
    Subject inner;
    subject_init(&inner, graph, outer->ops, &(Host){0}, outer->stage, outer->scratch);
    if (inner.seen_writes)
        return SORT_OPAQUE_GRAPH;
    return inner.seen_tags & TAGS_OF_EFFECTS ? SORT_EFFECTFUL_GRAPH : SORT_PURE_GRAPH;
}
