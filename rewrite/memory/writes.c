// The writes to each storage class.
#include "rewrite/memory/storage.h"

enum { SHORT_WALK = 16 };

static LinkId later(Memory *memory, LinkId a, LinkId b) {
    a = chain_live(&memory->writes, a);
    b = chain_live(&memory->writes, b);
    return graph_before(memory->analysis->graph, chain_node(&memory->writes, a),
                        chain_node(&memory->writes, b))
               ? b
               : a;
}

void writes_merge(Memory *memory, Storage *kept, const Storage *merged) {
    kept->write_count += merged->write_count;
    for (WriteKind kind = 0; kind < WRITE_KIND_COUNT; kind++)
        kept->last_write[kind] = later(memory, kept->last_write[kind], merged->last_write[kind]);
}

// An `out=` argument takes the shape of the result.
static bool resizes_output(Analysis *analysis, NodeId write) {
    const Type *results = analysis_type(analysis, write);
    Inputs writes = analysis_facts(analysis, write)->writes;
    for (uint32_t i = 0; i < writes.count; i++) {
        const Type *before =
            analysis_type(analysis, graph_input(analysis->graph, write, writes.items[i]));
        const Type *after =
            results->kind == TYPE_TUPLE && i < results->count ? results->items[i] : results;
        if (before->kind == TYPE_TENSOR && after->kind == TYPE_TENSOR && !same_shape(before, after))
            return true;
    }
    return false;
}

bool memory_reshapes(Memory *memory, NodeId write) {
    const CallInfo *info = analysis_call_info(memory->analysis, write);
    return (info->facts.tags & TAG_RESHAPES) ||
           (call_has_out_argument(info) && resizes_output(memory->analysis, write));
}

static inline WriteKind narrowest_kind(Memory *memory, NodeId write) {
    if (memory_reshapes(memory, write))
        return WRITES_RESHAPING;
    return analysis_call_info(memory->analysis, write)->facts.tags & TAG_OPAQUE ? WRITES_ALL
                                                                                : WRITES_DECLARED;
}

static inline void raise_write(Memory *memory, LinkId *last, LinkId link) {
    *last = *last && link != memory->writes.last ? later(memory, *last, link) : link;
}

// `link` is that of the last of `count` writes. Each is of all the kinds up to `kind`.
static inline void note_writes(Memory *memory, uint32_t id, uint32_t count, LinkId link,
                               WriteKind kind) {
    Storage *storage = &memory->storages.items[id];
    storage->write_count += count;
    for (WriteKind each = 0; each <= kind; each++)
        raise_write(memory, &storage->last_write[each], link);
}

void writes_note_updates(Memory *memory, uint32_t id, uint32_t count, NodeId last) {
    note_writes(memory, id, count, chain_insert(&memory->writes, last), WRITES_DECLARED);
}

static bool updates_inputs(Analysis *analysis, NodeId write) {
    const Facts *facts = analysis_facts(analysis, write);
    bool updates = (facts->tags & (TAG_UPDATES_INPUT | TAG_OPAQUE)) == TAG_UPDATES_INPUT;
    for (uint32_t i = 0; updates && i < facts->writes.count; i++)
        updates = !call_is_computed(analysis_call_info(
            analysis, graph_input(analysis->graph, write, facts->writes.items[i])));
    return updates;
}

bool memory_has_inner_writes(Memory *memory) {
    const Chain *writes = &memory->writes;
    for (LinkId link = writes->last; link; link = chain_previous(writes, link))
        if (!updates_inputs(memory->analysis, chain_node(writes, link)))
            return true;
    return false;
}

static inline void add_write(Memory *memory, NodeId node, const Facts *facts) {
    LinkId link = chain_insert(&memory->writes, node);
    WriteKind kind = narrowest_kind(memory, node);
    memory->has_reshapes |= kind == WRITES_RESHAPING;
    if (facts->tags & TAG_OPAQUE) {
        storage_merge(memory, storage_own(memory, node), STORAGE_EXTERNAL);
        note_writes(memory, STORAGE_EXTERNAL, 1, link, kind);
        return;
    }
    for (uint32_t i = 0; i < facts->writes.count; i++)
        note_writes(memory, storage_of_input(memory, node, facts->writes.items[i]), 1, link, kind);
}

void writes_add(Memory *memory, NodeId node) {
    const CallInfo *info = analysis_call_info(memory->analysis, node);
    const Facts *facts = analysis_facts(memory->analysis, node);
    if (call_ties_storages(info))
        for (uint32_t i = 0; i < facts->aliases.count; i++)
            storage_merge(memory, storage_of_input(memory, node, facts->aliases.items[i]),
                          storage_own(memory, node));
    if (info->is_update) {
        chain_insert(&memory->writes, node);
        storage_own(memory, node);
    } else if (facts_write(facts)) {
        add_write(memory, node, facts);
    }
}

// No spreading leads from one input to another, so their class must know its last write from the
// start. The earlier ones can wait, since a query walks back from that one.
static void find_last_input_update(Memory *memory, const IdVec *updates) {
    for (uint32_t i = updates->count; i-- > 0;) {
        if (storage_is_external(memory, updates->items[i])) {
            writes_note_updates(memory, STORAGE_EXTERNAL, 1, updates->items[i]);
            return;
        }
        storage_own(memory, updates->items[i]); // so that its views are followed only once
    }
}

void writes_start(Memory *memory, const SideEffects *side_effects) {
    const IdVec *eager = &side_effects->eager;
    memory->tracks_storage = true;
    storage_start(memory, eager->count);
    chain_fill(&memory->writes, &side_effects->updates, eager->count);
    for (uint32_t i = 0; i < eager->count; i++) {
        analysis_prefetch(memory->analysis, eager->items + i, eager->count - i, 1);
        if (analysis_call_info(memory->analysis, eager->items[i])->is_update)
            storage_own(memory, eager->items[i]);
        else
            writes_add(memory, eager->items[i]);
    }
    find_last_input_update(memory, &side_effects->input_updates);
}

static void forget_write(Memory *memory, NodeId written) {
    Storage *storage = &memory->storages.items[storage_given(memory, written)];
    storage->write_count -= storage->write_count > 0;
}

void writes_remove(Memory *memory, NodeId node) {
    const Facts *facts = analysis_facts(memory->analysis, node);
    if (analysis_call_info(memory->analysis, node)->is_update)
        forget_write(memory, node);
    else if (!(facts->tags & TAG_OPAQUE))
        for (uint32_t i = 0; i < facts->writes.count; i++)
            forget_write(memory,
                         graph_input(memory->analysis->graph, node, facts->writes.items[i]));
    chain_remove(&memory->writes, node);
}

static bool writes_storage(Memory *memory, NodeId write, uint32_t id) {
    const Facts *facts = analysis_facts(memory->analysis, write);
    if (facts->tags & TAG_OPAQUE)
        return id == STORAGE_EXTERNAL;
    for (uint32_t i = 0; i < facts->writes.count; i++)
        if (storage_if_any(
                memory, graph_input(memory->analysis->graph, write, facts->writes.items[i])) == id)
            return true;
    return false;
}

static NodeId query_class(Memory *memory, uint32_t id, const WriteQuery *query) {
    const Graph *graph = memory->analysis->graph;
    Chain *writes = &memory->writes;
    const Storage *storage = &memory->storages.items[id];
    if (!storage->write_count)
        return 0;
    LinkId link = chain_live(writes, storage->last_write[query->kind]);
    if (query->last && graph_before(graph, query->last, chain_node(writes, link)))
        link = chain_at(writes, query->last);
    for (; graph_before(graph, query->after, chain_node(writes, link));
         link = chain_previous(writes, link)) {
        NodeId write = chain_node(writes, link);
        if (!graph_has(graph, write, query->ignored) && writes_storage(memory, write, id) &&
            (query->kind == WRITES_ALL ||
             write_kind_includes(query->kind, narrowest_kind(memory, write))))
            return write;
    }
    return 0;
}

static inline bool answers(const Graph *graph, const WriteQuery *query, NodeId update) {
    return graph_before(graph, query->after, update) && query->kind != WRITES_RESHAPING &&
           !(query->last && graph_before(graph, query->last, update)) &&
           !graph_has(graph, update, query->ignored);
}

// Most storages are a fresh allocation with so few views and updates that it is quicker to look at
// them all than to make a class. False if that does not settle the query.
static inline bool query_nearby(const Analysis *analysis, NodeId node, const WriteQuery *query,
                                NodeId *write) {
    const Graph *graph = analysis->graph;
    int allowance = SHORT_WALK;
    while (analysis_call_info(analysis, node)->aliases_one_input && --allowance)
        node = analysis_aliased_input(analysis, node);
    if (!analysis_call_info(analysis, node)->allocates_result)
        return false;
    bool may_be_apart = false; // the types might show one of the views to be a copy
    NodeId unvisited[SHORT_WALK];
    for (int count = 0;; node = unvisited[--count]) {
        FOR_EACH_USE (graph, node, use) {
            NodeId user = graph_user(graph, use);
            const CallInfo *info = analysis_call_info(analysis, user);
            if (--allowance < 0 || !(info->allocates_result || info->aliases_one_input))
                return false;
            if (info->allocates_result ||
                use != graph_node(graph, user)->inputs + info->aliased_input)
                continue;
            unvisited[count++] = user;
            may_be_apart |= info->facts_need_types;
            if (info->is_update && answers(graph, query, user) && graph_before(graph, *write, user))
                *write = user;
        }
        if (!count)
            return !(*write && may_be_apart);
    }
}

NodeId memory_query_write(Memory *memory, NodeId node, WriteQuery query) {
    NodeId write = 0;
    if (!memory->tracks_storage || !graph_has(memory->analysis->graph, node, NODE_LIVE) ||
        query_nearby(memory->analysis, node, &query, &write))
        return write;
    return query_class(memory, storage_if_any(memory, node), &query);
}
