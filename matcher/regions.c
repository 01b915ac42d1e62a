#include "matcher/regions.h"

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

uint32_t regions_storage(Regions *regions, NodeId node) {
    uint32_t id = node < regions->storage_of.count ? regions->storage_of.items[node] : 0;
    return id ? find(regions, id) : 0;
}

static uint32_t own_storage(Regions *regions, NodeId node) {
    if (!regions->storage_of.items[node])
        regions->storage_of.items[node] = new_storage(regions);
    return find(regions, regions->storage_of.items[node]);
}

static LinkId later(const Regions *regions, LinkId a, LinkId b) {
    a = chain_live(&regions->writes, a);
    b = chain_live(&regions->writes, b);
    return graph_before(regions->subject->graph, chain_node(&regions->writes, a),
                        chain_node(&regions->writes, b))
               ? b
               : a;
}

// The older class stands for both, so EXTERNAL always stands for itself.
static void join(Regions *regions, NodeId node, uint32_t id) {
    uint32_t held = regions_storage(regions, node);
    regions->storage_of.items[node] = id;
    if (!held || held == id)
        return;
    Storage *kept = &regions->storages.items[held < id ? held : id];
    Storage *merged = &regions->storages.items[held < id ? id : held];
    merged->parent = kept->parent;
    kept->write_count += merged->write_count;
    for (WriteKind kind = 0; kind < WRITE_KIND_COUNT; kind++)
        kept->last_write[kind] = later(regions, kept->last_write[kind], merged->last_write[kind]);
}

// A list that is passed whole stands for all the results in it.
static uint32_t input_storage(Regions *regions, NodeId node, uint32_t index) {
    const Subject *subject = regions->subject;
    NodeId input = graph_input(subject->graph, node, index);
    if (subject_meaning(subject, input)->sort != SORT_TENSOR)
        FOR_EACH_USE (subject->graph, input, use)
            if (subject_is_result(subject, graph_user(subject->graph, use)))
                join(regions, graph_user(subject->graph, use), own_storage(regions, input));
    return own_storage(regions, input);
}

void regions_share(Regions *regions, NodeId a, NodeId b) {
    if (regions->tracks_storage)
        join(regions, a, own_storage(regions, b));
}

static void add_result(Regions *regions, NodeId node) {
    Subject *subject = regions->subject;
    NodeId producer = graph_input(subject->graph, node, 0);
    if (!has_fresh_results(subject, producer) || regions->storage_of.items[producer]) {
        regions_share(regions, node, producer);
        return;
    }
    uint64_t key = pair_key(producer, (uint32_t)subject_result_index(subject, node));
    const NodeId *twin = table_get(&regions->results, key);
    if (twin)
        regions_share(regions, node, *twin);
    else
        table_add(subject->pool, &regions->results, key,
                  pool_copy(subject->pool, &node, sizeof node));
}

// An `out=` argument takes the shape of the result.
static bool resizes_output(Subject *subject, NodeId write) {
    const Meaning *meaning = subject_meaning(subject, write);
    const Signature *signature =
        meaning->kind == MEANING_OP ? &meaning->readings[0].op->signature : NULL;
    if (!signature || signature->positional == signature->count ||
        !signature->parameters[signature->count - 1].written)
        return false;
    const Type *results = subject_type(subject, write);
    Inputs writes = subject_facts(subject, write)->writes;
    for (uint32_t i = 0; i < writes.count; i++) {
        const Type *before =
            subject_type(subject, graph_input(subject->graph, write, writes.items[i]));
        const Type *after =
            results->kind == TYPE_TUPLE && i < results->count ? results->items[i] : results;
        if (before->kind == TYPE_TENSOR && after->kind == TYPE_TENSOR &&
            !same_shape(&subject->graph->types, before, after))
            return true;
    }
    return false;
}

bool regions_reshapes(Regions *regions, NodeId write) {
    return (subject_meaning(regions->subject, write)->facts.tags & TAG_RESHAPES) ||
           resizes_output(regions->subject, write);
}

static bool is_of_kind(Regions *regions, NodeId write, WriteKind kind) {
    if (kind == WRITES_RESHAPING)
        return regions_reshapes(regions, write);
    return kind == WRITES_ALL ||
           !(subject_meaning(regions->subject, write)->facts.tags & TAG_OPAQUE);
}

static void add_write(Regions *regions, NodeId node, const Facts *facts, LinkId link) {
    const Subject *subject = regions->subject;
    bool opaque = (facts->tags & TAG_OPAQUE) != 0;
    if (opaque)
        join(regions, node, EXTERNAL);
    for (uint32_t i = 0; i < (opaque ? 1 : facts->writes.count); i++) {
        uint32_t id = opaque ? EXTERNAL : input_storage(regions, node, facts->writes.items[i]);
        Storage *storage = &regions->storages.items[id];
        storage->write_count++;
        for (WriteKind kind = 0; kind < WRITE_KIND_COUNT; kind++)
            if (is_of_kind(regions, node, kind))
                storage->last_write[kind] = later(regions, storage->last_write[kind], link);
        regions->has_reshapes |= storage->last_write[WRITES_RESHAPING] != 0;
        regions->has_inner_writes |=
            opaque || !(facts->tags & TAG_UPDATES_INPUT) ||
            subject_meaning(subject, graph_input(subject->graph, node, facts->writes.items[i]))
                    ->kind < MEANING_INPUT;
    }
}

// `after` is the last write before the node. Returns the last write up to it.
static LinkId add_storage(Regions *regions, NodeId node, LinkId after) {
    Subject *subject = regions->subject;
    MeaningKind kind = subject_meaning(subject, node)->kind;
    if (kind == MEANING_RESULT)
        add_result(regions, node);
    if (kind == MEANING_INPUT || kind == MEANING_ATTRIBUTE) {
        bool apart = kind == MEANING_INPUT && graph_has(subject->graph, node, NODE_DISJOINT);
        if (!apart)
            join(regions, node, EXTERNAL);
    }
    const Facts *facts = subject_facts(subject, node);
    for (uint32_t i = 0; i < facts->aliases.count; i++)
        join(regions, node, input_storage(regions, node, facts->aliases.items[i]));
    if (!facts_write(facts))
        return after;
    LinkId link = chain_insert(subject->pool, &regions->writes, subject->graph, node, after);
    add_write(regions, node, facts, link);
    return link;
}

static void track_storage(Regions *regions) {
    Subject *subject = regions->subject;
    regions->tracks_storage = true;
    VEC_RESERVE(subject->pool, regions->storage_of, graph_room(subject->graph));
    VEC_EXTEND(subject->pool, regions->storage_of, subject->graph->nodes.count);
    while (regions->storages.count <= EXTERNAL)
        new_storage(regions);
    LinkId last = 0;
    FOR_EACH_NODE (subject->graph, node) {
        if (!subject_meaning(subject, node)->stands_alone)
            last = add_storage(regions, node, last);
        if (last)
            regions->writes.hints.items[node] = last;
    }
}

Modes regions_modes(Regions *regions, NodeId node) {
    LinkId link = chain_at(&regions->modes, regions->subject->graph, node);
    return link ? regions->modes_after.items[link] : regions->first_modes;
}

static Truth switched(Truth before, const Facts *facts, uint32_t on, uint32_t off) {
    if (facts->certain_tags & (on | off))
        return truth_of(facts->certain_tags & on);
    return facts->tags & (on | off) ? TRUTH_MAYBE : before;
}

static void add_mode(Regions *regions, NodeId node, const Facts *facts, LinkId after) {
    const Graph *graph = regions->subject->graph;
    Modes modes = after ? regions->modes_after.items[after] : regions->first_modes;
    if ((facts->tags & TAG_RESTORES) && graph_input_count(graph, node)) {
        NodeId entry = graph_input(graph, node, 0);
        uint32_t changed = subject_meaning(regions->subject, entry)->facts.tags;
        Modes outer = regions_modes(regions, graph_node(graph, entry)->previous);
        modes.grad_off = changed & (TAG_GRAD_ON | TAG_GRAD_OFF) ? outer.grad_off : modes.grad_off;
        modes.autocast =
            changed & (TAG_AUTOCAST_ON | TAG_AUTOCAST_OFF) ? outer.autocast : modes.autocast;
    }
    modes.grad_off = switched(modes.grad_off, facts, TAG_GRAD_OFF, TAG_GRAD_ON);
    modes.autocast = switched(modes.autocast, facts, TAG_AUTOCAST_ON, TAG_AUTOCAST_OFF);
    LinkId link = chain_insert(regions->subject->pool, &regions->modes, graph, node, after);
    VEC_EXTEND(regions->subject->pool, regions->modes_after, link + 1);
    regions->modes_after.items[link] = modes;
}

static void add_to_order(Regions *regions, NodeId node) {
    Subject *subject = regions->subject;
    const Graph *graph = subject->graph;
    const Facts *facts = &subject_meaning(subject, node)->facts;
    NodeId previous = graph_node(graph, node)->previous;
    chain_copy_hint(subject->pool, &regions->effects, node, previous);
    chain_copy_hint(subject->pool, &regions->modes, node, previous);
    if (facts->tags & TAGS_OF_EFFECTS)
        chain_insert(subject->pool, &regions->effects, graph, node,
                     chain_at(&regions->effects, graph, previous));
    if (facts->tags & TAG_MODE)
        add_mode(regions, node, facts, chain_at(&regions->modes, graph, previous));
}

static void add_direction(Regions *regions, NodeId node) {
    const Graph *graph = regions->subject->graph;
    bool backward = graph_has(graph, node, NODE_TANGENT);
    for (uint32_t i = 0; i < graph_input_count(graph, node) && !backward; i++)
        backward = regions_backward(regions, graph_input(graph, node, i));
    if (backward) {
        VEC_EXTEND(regions->subject->pool, regions->backward, node + 1);
        regions->backward.items[node] = true;
    }
}

static bool has_tangents(const Graph *graph) {
    FOR_EACH_NODE (graph, node)
        if (graph_call(graph, node)->form != FORM_INPUT || graph_has(graph, node, NODE_TANGENT))
            return graph_has(graph, node, NODE_TANGENT);
    return false;
}

// Grad mode is taken to be on at the start, unless the first change to it turns it on.
static Modes find_first_modes(const Subject *subject) {
    for (NodeId node = subject->seen_tags & TAG_GRAD_ON ? graph_node(subject->graph, 0)->next : 0;
         node; node = graph_node(subject->graph, node)->next) {
        uint32_t tags = subject_meaning(subject, node)->facts.tags & (TAG_GRAD_ON | TAG_GRAD_OFF);
        if (tags)
            return (Modes){tags == TAG_GRAD_ON ? TRUTH_MAYBE : TRUTH_NO, TRUTH_NO};
    }
    return (Modes){TRUTH_NO, TRUTH_NO};
}

void regions_init(Regions *regions, Subject *subject) {
    *regions = (Regions){.subject = subject, .first_modes = find_first_modes(subject)};
    if (subject->seen_writes)
        track_storage(regions);
    if (subject->seen_tags & (TAGS_OF_EFFECTS | TAG_MODE))
        FOR_EACH_NODE (subject->graph, node)
            add_to_order(regions, node);
    if (subject->stage == STAGE_JOINT && has_tangents(subject->graph))
        FOR_EACH_NODE (subject->graph, node)
            add_direction(regions, node);
}

void regions_add(Regions *regions, NodeId node) {
    Subject *subject = regions->subject;
    if (regions->tracks_storage) {
        NodeId previous = graph_node(subject->graph, node)->previous;
        VEC_EXTEND(subject->pool, regions->storage_of, subject->graph->nodes.count);
        chain_copy_hint(subject->pool, &regions->writes, node, previous);
        if (!subject_meaning(subject, node)->stands_alone)
            add_storage(regions, node, chain_at(&regions->writes, subject->graph, previous));
    }
    if (subject->seen_tags & (TAGS_OF_EFFECTS | TAG_MODE))
        add_to_order(regions, node);
    if (regions->backward.count)
        add_direction(regions, node);
}

void regions_settle(Regions *regions) {
    if (regions->subject->seen_writes && !regions->tracks_storage)
        track_storage(regions);
}

void regions_moved(Regions *regions, NodeId node) {
    add_to_order(regions, node);
}

void regions_remove(Regions *regions, NodeId node, bool moving) {
    chain_remove(&regions->effects, node);
    chain_remove(&regions->modes, node);
    if (moving || !regions->tracks_storage ||
        !facts_write(&subject_meaning(regions->subject, node)->facts))
        return;
    const Facts *facts = subject_facts(regions->subject, node);
    for (uint32_t i = 0; !(facts->tags & TAG_OPAQUE) && i < facts->writes.count; i++) {
        uint32_t id = regions_storage(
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
        if (regions_storage(
                regions, graph_input(regions->subject->graph, write, facts->writes.items[i])) == id)
            return true;
    return false;
}

NodeId regions_query_write(Regions *regions, NodeId node, WriteQuery query) {
    const Graph *graph = regions->subject->graph;
    Chain *writes = &regions->writes;
    uint32_t id = regions_storage(regions, node);
    const Storage *storage = id ? &regions->storages.items[id] : NULL;
    if (!storage || !storage->write_count)
        return 0;
    LinkId link = chain_live(writes, storage->last_write[query.kind]);
    if (query.last && graph_before(graph, query.last, chain_node(writes, link)))
        link = chain_at(writes, graph, query.last);
    for (; graph_before(graph, query.after, chain_node(writes, link));
         link = chain_previous(writes, link)) {
        NodeId write = chain_node(writes, link);
        if (!graph_has(graph, write, query.ignored) && writes_storage(regions, write, id) &&
            is_of_kind(regions, write, query.kind))
            return write;
    }
    return 0;
}
