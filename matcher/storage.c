// Storage classes, and the writes to each.
//
// A node's class is found when it is first wanted, by following views up to a node that has one.
// Only landmarks are placed beforehand: a write, so that its class knows of it, and a view of
// several values, which merges their classes. So a base that has no class has no write either.
#include "matcher/storage.h"

enum { EXTERNAL = 1 }; // the class of inputs and attributes

static uint32_t new_storage(Regions *regions) {
    uint32_t id = regions->storages.count;
    VEC_PUSH(regions->subject->pool, regions->storages, (Storage){.parent = id});
    return id;
}

static uint32_t find(Regions *regions, uint32_t id) {
    Storage *storages = regions->storages.items;
    while (storages[id].parent != id)
        id = storages[id].parent = storages[storages[id].parent].parent;
    return id;
}

// The class that the node has been given, or 0.
static inline uint32_t given_storage(Regions *regions, NodeId node) {
    uint32_t id = node < regions->storage_of.count ? regions->storage_of.items[node] : 0;
    return id ? find(regions, id) : 0;
}

// The first node that was seen to pick the same result as this one, which may be itself.
static NodeId first_twin(Regions *regions, NodeId result) {
    Subject *subject = regions->subject;
    uint64_t key = pair_key(graph_input(subject->graph, result, 0),
                            (uint32_t)subject_result_index(subject, result));
    const NodeId *twin = table_get(&regions->results, key);
    if (!twin)
        table_add(subject->pool, &regions->results, key,
                  pool_copy(subject->pool, &result, sizeof result));
    return twin ? *twin : result;
}

// The node whose storage this one shares, or itself.
static inline NodeId base_of(Regions *regions, NodeId node) {
    Subject *subject = regions->subject;
    const Meaning *meaning = subject_meaning(subject, node);
    if (meaning->stands_alone)
        return node;
    if (meaning->kind == MEANING_RESULT) {
        NodeId producer = graph_input(subject->graph, node, 0);
        if (!has_fresh_results(subject, producer))
            return producer;
        // Such an op has a class only once its results have been passed on as one list.
        NodeId twin = first_twin(regions, node);
        return twin == node && regions->storage_of.items[producer] ? producer : twin;
    }
    Inputs aliases = subject_facts(subject, node)->aliases;
    return aliases.count ? graph_input(subject->graph, node, aliases.items[0]) : node;
}

static bool is_external(const Subject *subject, NodeId node) {
    MeaningKind kind = subject_meaning(subject, node)->kind;
    return kind == MEANING_ATTRIBUTE ||
           (kind == MEANING_INPUT && !graph_has(subject->graph, node, NODE_DISJOINT));
}

// Gives a class to the node, and to all the views on the way to its base.
static uint32_t give_storage(Regions *regions, NodeId node) {
    Subject *subject = regions->subject;
    uint32_t *storage_of = regions->storage_of.items;
    // Until the base is found, each view on the way holds the one that led to it.
    NodeId view = 0;
    uint32_t id = 0;
    while (!id) {
        NodeId base = base_of(regions, node);
        storage_of[node] = view;
        view = node;
        if (base == node)
            id = is_external(subject, node) ? EXTERNAL : new_storage(regions);
        else
            id = given_storage(regions, node = base);
    }
    while (view) {
        NodeId next = storage_of[view];
        storage_of[view] = id;
        view = next;
    }
    return id;
}

static inline uint32_t own_storage(Regions *regions, NodeId node) {
    uint32_t id = given_storage(regions, node);
    return id ? id : give_storage(regions, node);
}

// For a query, which must not give a class to an op whose results are each storage of their own.
static uint32_t storage_if_live(Regions *regions, NodeId node) {
    uint32_t id = given_storage(regions, node);
    bool may_have_one = !id && regions->tracks_storage &&
                        graph_has(regions->subject->graph, node, NODE_LIVE) &&
                        !has_fresh_results(regions->subject, node);
    return may_have_one ? give_storage(regions, node) : id;
}

bool regions_may_share(Regions *regions, NodeId a, NodeId b) {
    uint32_t storage = storage_if_live(regions, a);
    return a == b || (storage && storage == storage_if_live(regions, b));
}

static LinkId later(Regions *regions, LinkId a, LinkId b) {
    a = chain_live(&regions->writes, a);
    b = chain_live(&regions->writes, b);
    return graph_before(regions->subject->graph, chain_node(&regions->writes, a),
                        chain_node(&regions->writes, b))
               ? b
               : a;
}

// The older class stands for both, so EXTERNAL always stands for itself.
static void merge(Regions *regions, uint32_t a, uint32_t b) {
    a = find(regions, a);
    b = find(regions, b);
    if (a == b)
        return;
    Storage *kept = &regions->storages.items[a < b ? a : b];
    Storage *merged = &regions->storages.items[a < b ? b : a];
    merged->parent = kept->parent;
    kept->write_count += merged->write_count;
    for (WriteKind kind = 0; kind < WRITE_KIND_COUNT; kind++)
        kept->last_write[kind] = later(regions, kept->last_write[kind], merged->last_write[kind]);
}

// A list that is passed whole stands for all the results in it.
static uint32_t list_storage(Regions *regions, NodeId input) {
    const Subject *subject = regions->subject;
    uint32_t id = own_storage(regions, input);
    FOR_EACH_USE (subject->graph, input, use)
        if (subject_is_result(subject, graph_user(subject->graph, use)))
            merge(regions, own_storage(regions, graph_user(subject->graph, use)), id);
    return find(regions, id);
}

static inline uint32_t input_storage(Regions *regions, NodeId node, const Meaning *meaning,
                                     uint32_t index) {
    NodeId input = graph_input(regions->subject->graph, node, index);
    return meaning->input_sorts[index] == SORT_TENSOR ? own_storage(regions, input)
                                                      : list_storage(regions, input);
}

void regions_share(Regions *regions, NodeId a, NodeId b) {
    if (regions->tracks_storage)
        merge(regions, own_storage(regions, a), own_storage(regions, b));
}

void regions_replace(Regions *regions, NodeId old, NodeId replacement) {
    uint32_t id = given_storage(regions, old);
    if (id)
        merge(regions, own_storage(regions, replacement), id);
}

static bool has_out_argument(const Meaning *meaning) {
    const Signature *signature =
        meaning->kind == MEANING_OP ? &meaning->readings[0].op->signature : NULL;
    return signature && signature->positional < signature->count &&
           signature->parameters[signature->count - 1].written;
}

// An `out=` argument takes the shape of the result.
static bool resizes_output(Subject *subject, NodeId write) {
    const Type *results = subject_type(subject, write);
    Inputs writes = subject_facts(subject, write)->writes;
    for (uint32_t i = 0; i < writes.count; i++) {
        const Type *before =
            subject_type(subject, graph_input(subject->graph, write, writes.items[i]));
        const Type *after =
            results->kind == TYPE_TUPLE && i < results->count ? results->items[i] : results;
        if (before->kind == TYPE_TENSOR && after->kind == TYPE_TENSOR && !same_shape(before, after))
            return true;
    }
    return false;
}

static inline bool reshapes(Subject *subject, NodeId write, const Meaning *meaning) {
    return (meaning->facts.tags & TAG_RESHAPES) ||
           (has_out_argument(meaning) && resizes_output(subject, write));
}

bool regions_reshapes(Regions *regions, NodeId write) {
    return reshapes(regions->subject, write, subject_meaning(regions->subject, write));
}

static bool is_of_kind(Regions *regions, NodeId write, WriteKind kind) {
    if (kind == WRITES_RESHAPING)
        return regions_reshapes(regions, write);
    return kind == WRITES_ALL ||
           !(subject_meaning(regions->subject, write)->facts.tags & TAG_OPAQUE);
}

static inline void raise_write(Regions *regions, LinkId *last, LinkId link) {
    *last = link == regions->writes.last ? link : later(regions, *last, link);
}

static bool updates_inputs(const Subject *subject, NodeId write, const Facts *facts) {
    bool updates = (facts->tags & (TAG_UPDATES_INPUT | TAG_OPAQUE)) == TAG_UPDATES_INPUT;
    for (uint32_t i = 0; updates && i < facts->writes.count; i++)
        updates =
            subject_meaning(subject, graph_input(subject->graph, write, facts->writes.items[i]))
                ->kind >= MEANING_INPUT;
    return updates;
}

static void add_write(Regions *regions, NodeId node, const Meaning *meaning, const Facts *facts) {
    LinkId link = chain_insert(&regions->writes, node);
    bool opaque = (facts->tags & TAG_OPAQUE) != 0;
    bool changes_shape = reshapes(regions->subject, node, meaning);
    regions->has_reshapes |= changes_shape;
    regions->has_inner_writes =
        regions->has_inner_writes || !updates_inputs(regions->subject, node, facts);
    if (opaque)
        merge(regions, own_storage(regions, node), EXTERNAL);
    for (uint32_t i = 0; i < (opaque ? 1 : facts->writes.count); i++) {
        uint32_t id =
            opaque ? EXTERNAL : input_storage(regions, node, meaning, facts->writes.items[i]);
        Storage *storage = &regions->storages.items[id];
        storage->write_count++;
        raise_write(regions, &storage->last_write[WRITES_ALL], link);
        if (!opaque)
            raise_write(regions, &storage->last_write[WRITES_DECLARED], link);
        if (changes_shape)
            raise_write(regions, &storage->last_write[WRITES_RESHAPING], link);
    }
}

void storage_start(Regions *regions, uint32_t landmark_count) {
    Subject *subject = regions->subject;
    regions->tracks_storage = true;
    VEC_RESERVE(subject->pool, regions->storage_of, graph_room(subject->graph));
    VEC_EXTEND(subject->pool, regions->storage_of, subject->graph->nodes.count);
    VEC_RESERVE(subject->pool, regions->storages, (size_t)landmark_count + EXTERNAL + 1);
    chain_reserve(&regions->writes, landmark_count);
    while (regions->storages.count <= EXTERNAL)
        new_storage(regions);
}

void storage_add(Regions *regions, NodeId node) {
    const Meaning *meaning = subject_meaning(regions->subject, node);
    const Facts *facts = subject_facts(regions->subject, node);
    if (meaning_ties_storages(meaning))
        for (uint32_t i = 0; i < facts->aliases.count; i++)
            merge(regions, input_storage(regions, node, meaning, facts->aliases.items[i]),
                  own_storage(regions, node));
    if (facts_write(facts))
        add_write(regions, node, meaning, facts);
}

void storage_remove(Regions *regions, NodeId node) {
    const Facts *facts = subject_facts(regions->subject, node);
    for (uint32_t i = 0; !(facts->tags & TAG_OPAQUE) && i < facts->writes.count; i++) {
        uint32_t id = given_storage(
            regions, graph_input(regions->subject->graph, node, facts->writes.items[i]));
        regions->storages.items[id].write_count -= regions->storages.items[id].write_count > 0;
    }
    chain_remove(&regions->writes, node);
}

static bool writes_storage(Regions *regions, NodeId write, uint32_t id) {
    const Facts *facts = subject_facts(regions->subject, write);
    if (facts->tags & TAG_OPAQUE)
        return id == EXTERNAL;
    for (uint32_t i = 0; i < facts->writes.count; i++)
        if (storage_if_live(
                regions, graph_input(regions->subject->graph, write, facts->writes.items[i])) == id)
            return true;
    return false;
}

// The class of the node's storage, unless it is plain that nothing writes it; else 0.
static inline uint32_t storage_if_written(Regions *regions, NodeId node) {
    uint32_t id = given_storage(regions, node);
    if (id || subject_meaning(regions->subject, node)->stands_alone)
        return id;
    return storage_if_live(regions, node);
}

bool regions_written_after(Regions *regions, NodeId node, NodeId after) {
    uint32_t id = storage_if_written(regions, node);
    LinkId last =
        id ? chain_live(&regions->writes, regions->storages.items[id].last_write[WRITES_ALL]) : 0;
    return last && graph_before(regions->subject->graph, after, chain_node(&regions->writes, last));
}

NodeId regions_query_write(Regions *regions, NodeId node, WriteQuery query) {
    const Graph *graph = regions->subject->graph;
    Chain *writes = &regions->writes;
    uint32_t id = storage_if_written(regions, node);
    const Storage *storage = id ? &regions->storages.items[id] : NULL;
    if (!storage || !storage->write_count)
        return 0;
    LinkId link = chain_live(writes, storage->last_write[query.kind]);
    if (query.last && graph_before(graph, query.last, chain_node(writes, link)))
        link = chain_at(writes, query.last);
    for (; graph_before(graph, query.after, chain_node(writes, link));
         link = chain_previous(writes, link)) {
        NodeId write = chain_node(writes, link);
        if (!graph_has(graph, write, query.ignored) && writes_storage(regions, write, id) &&
            is_of_kind(regions, write, query.kind))
            return write;
    }
    return 0;
}
