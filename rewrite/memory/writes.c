// The writes to each storage class.
#include "rewrite/memory/storage.h"

enum { SHORT_WALK = 16 };

static LinkId later(Regions *regions, LinkId a, LinkId b) {
    a = chain_live(&regions->writes, a);
    b = chain_live(&regions->writes, b);
    return graph_before(regions->subject->graph, chain_node(&regions->writes, a),
                        chain_node(&regions->writes, b))
               ? b
               : a;
}

void writes_merge(Regions *regions, Storage *kept, const Storage *merged) {
    kept->write_count += merged->write_count;
    for (WriteKind kind = 0; kind < WRITE_KIND_COUNT; kind++)
        kept->last_write[kind] = later(regions, kept->last_write[kind], merged->last_write[kind]);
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

bool regions_reshapes(Regions *regions, NodeId write) {
    const Meaning *meaning = subject_meaning(regions->subject, write);
    return (meaning->facts.tags & TAG_RESHAPES) ||
           (meaning_has_out_argument(meaning) && resizes_output(regions->subject, write));
}

static inline WriteKind narrowest_kind(Regions *regions, NodeId write) {
    if (regions_reshapes(regions, write))
        return WRITES_RESHAPING;
    return subject_meaning(regions->subject, write)->facts.tags & TAG_OPAQUE ? WRITES_ALL
                                                                             : WRITES_DECLARED;
}

static inline void raise_write(Regions *regions, LinkId *last, LinkId link) {
    *last = *last && link != regions->writes.last ? later(regions, *last, link) : link;
}

// `link` is that of the last of `count` writes. Each is of all the kinds up to `kind`.
static inline void note_writes(Regions *regions, uint32_t id, uint32_t count, LinkId link,
                               WriteKind kind) {
    Storage *storage = &regions->storages.items[id];
    storage->write_count += count;
    for (WriteKind each = 0; each <= kind; each++)
        raise_write(regions, &storage->last_write[each], link);
}

void writes_note_updates(Regions *regions, uint32_t id, uint32_t count, NodeId last) {
    note_writes(regions, id, count, chain_insert(&regions->writes, last), WRITES_DECLARED);
}

static bool updates_inputs(Subject *subject, NodeId write) {
    const Facts *facts = subject_facts(subject, write);
    bool updates = (facts->tags & (TAG_UPDATES_INPUT | TAG_OPAQUE)) == TAG_UPDATES_INPUT;
    for (uint32_t i = 0; updates && i < facts->writes.count; i++)
        updates =
            subject_meaning(subject, graph_input(subject->graph, write, facts->writes.items[i]))
                ->kind >= MEANING_INPUT;
    return updates;
}

bool regions_has_inner_writes(Regions *regions) {
    const Chain *writes = &regions->writes;
    for (LinkId link = writes->last; link; link = chain_previous(writes, link))
        if (!updates_inputs(regions->subject, chain_node(writes, link)))
            return true;
    return false;
}

static inline void add_write(Regions *regions, NodeId node, const Facts *facts) {
    LinkId link = chain_insert(&regions->writes, node);
    WriteKind kind = narrowest_kind(regions, node);
    regions->has_reshapes |= kind == WRITES_RESHAPING;
    if (facts->tags & TAG_OPAQUE) {
        storage_merge(regions, storage_own(regions, node), STORAGE_EXTERNAL);
        note_writes(regions, STORAGE_EXTERNAL, 1, link, kind);
        return;
    }
    for (uint32_t i = 0; i < facts->writes.count; i++)
        note_writes(regions, storage_of_input(regions, node, facts->writes.items[i]), 1, link,
                    kind);
}

void writes_add(Regions *regions, NodeId node) {
    const Meaning *meaning = subject_meaning(regions->subject, node);
    const Facts *facts = subject_facts(regions->subject, node);
    if (meaning_ties_storages(meaning))
        for (uint32_t i = 0; i < facts->aliases.count; i++)
            storage_merge(regions, storage_of_input(regions, node, facts->aliases.items[i]),
                          storage_own(regions, node));
    if (meaning->is_update) {
        chain_insert(&regions->writes, node);
        storage_own(regions, node);
    } else if (facts_write(facts)) {
        add_write(regions, node, facts);
    }
}

// No spreading leads from one input to another, so their class must know its last write from the
// start. The earlier ones can wait, since a query walks back from that one.
static void find_last_input_update(Regions *regions, const IdVec *updates) {
    for (uint32_t i = updates->count; i-- > 0;) {
        if (storage_is_external(regions, updates->items[i])) {
            writes_note_updates(regions, STORAGE_EXTERNAL, 1, updates->items[i]);
            return;
        }
        storage_own(regions, updates->items[i]); // so that its views are followed only once
    }
}

void writes_start(Regions *regions, const Landmarks *landmarks) {
    const IdVec *urgent = &landmarks->urgent;
    regions->tracks_storage = true;
    storage_start(regions, urgent->count);
    chain_fill(&regions->writes, &landmarks->updates, urgent->count);
    for (uint32_t i = 0; i < urgent->count; i++) {
        subject_prefetch(regions->subject, urgent->items + i, urgent->count - i, 1);
        if (subject_meaning(regions->subject, urgent->items[i])->is_update)
            storage_own(regions, urgent->items[i]);
        else
            writes_add(regions, urgent->items[i]);
    }
    find_last_input_update(regions, &landmarks->input_updates);
}

static void forget_write(Regions *regions, NodeId written) {
    Storage *storage = &regions->storages.items[storage_given(regions, written)];
    storage->write_count -= storage->write_count > 0;
}

void writes_remove(Regions *regions, NodeId node) {
    const Facts *facts = subject_facts(regions->subject, node);
    if (subject_meaning(regions->subject, node)->is_update)
        forget_write(regions, node);
    else if (!(facts->tags & TAG_OPAQUE))
        for (uint32_t i = 0; i < facts->writes.count; i++)
            forget_write(regions,
                         graph_input(regions->subject->graph, node, facts->writes.items[i]));
    chain_remove(&regions->writes, node);
}

static bool writes_storage(Regions *regions, NodeId write, uint32_t id) {
    const Facts *facts = subject_facts(regions->subject, write);
    if (facts->tags & TAG_OPAQUE)
        return id == STORAGE_EXTERNAL;
    for (uint32_t i = 0; i < facts->writes.count; i++)
        if (storage_if_any(
                regions, graph_input(regions->subject->graph, write, facts->writes.items[i])) == id)
            return true;
    return false;
}

static NodeId query_class(Regions *regions, uint32_t id, const WriteQuery *query) {
    const Graph *graph = regions->subject->graph;
    Chain *writes = &regions->writes;
    const Storage *storage = &regions->storages.items[id];
    if (!storage->write_count)
        return 0;
    LinkId link = chain_live(writes, storage->last_write[query->kind]);
    if (query->last && graph_before(graph, query->last, chain_node(writes, link)))
        link = chain_at(writes, query->last);
    for (; graph_before(graph, query->after, chain_node(writes, link));
         link = chain_previous(writes, link)) {
        NodeId write = chain_node(writes, link);
        if (!graph_has(graph, write, query->ignored) && writes_storage(regions, write, id) &&
            (query->kind == WRITES_ALL || narrowest_kind(regions, write) >= query->kind))
            return write;
    }
    return 0;
}

static inline bool answers(const Graph *graph, const WriteQuery *query, NodeId update) {
    return graph_before(graph, query->after, update) && query->kind != WRITES_RESHAPING &&
           !(query->last && graph_before(graph, query->last, update)) &&
           !graph_has(graph, update, query->ignored);
}

// Most storages have a base that stands alone, and so few views and updates that it is quicker to
// look at them all than to make a class. False if that does not settle the query.
static inline bool query_nearby(const Subject *subject, NodeId node, const WriteQuery *query,
                                NodeId *write) {
    const Graph *graph = subject->graph;
    int allowance = SHORT_WALK;
    while (subject_meaning(subject, node)->extends_input && --allowance)
        node = subject_extended(subject, node);
    if (!subject_meaning(subject, node)->stands_alone)
        return false;
    bool may_be_apart = false; // the types might show one of the views to be a copy
    NodeId unvisited[SHORT_WALK];
    for (int count = 0;; node = unvisited[--count]) {
        FOR_EACH_USE (graph, node, use) {
            NodeId user = graph_user(graph, use);
            const Meaning *meaning = subject_meaning(subject, user);
            if (--allowance < 0 || !(meaning->stands_alone || meaning->extends_input))
                return false;
            if (meaning->stands_alone || use != graph_node(graph, user)->inputs + meaning->extended)
                continue;
            unvisited[count++] = user;
            may_be_apart |= meaning->facts_need_types;
            if (meaning->is_update && answers(graph, query, user) &&
                graph_before(graph, *write, user))
                *write = user;
        }
        if (!count)
            return !(*write && may_be_apart);
    }
}

NodeId regions_query_write(Regions *regions, NodeId node, WriteQuery query) {
    NodeId write = 0;
    if (!regions->tracks_storage || !graph_has(regions->subject->graph, node, NODE_LIVE) ||
        query_nearby(regions->subject, node, &query, &write))
        return write;
    return query_class(regions, storage_if_any(regions, node), &query);
}
