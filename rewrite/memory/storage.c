// Storage classes, and the writes to each.
//
// The classes are a union-find in which the parent of a view is, at first, simply its source in the
// graph: a find goes up by alias_derive, and leaves its answer on the way. So a plain view costs
// nothing until a find passes it. All else is entered at once: each write, and each op that ties
// several storages together. A class knows a bound on its last write, and a query walks the graph's
// chain of writes back from there.
//
// The union-find lies in Node.storage, which whoever asks about a node has fetched anyway. On a
// large graph, an array of its own would cost more in fresh pages than all the checks do.
#include "rewrite/memory/storage.h"

// A storage class, as the node that stands for it.
typedef NodeId Storage;
// The class of inputs and attributes, with all that an unknown call has had.
enum { STORAGE_EXTERNAL = 0 };

// Node.storage is 0 until a find passes the node. From then on it has one of the first two flags,
// and a number.
enum {
    ENTRY_MEMBER = 1 << 30,    // the number is a node that is nearer to the one that stands for it
    ENTRY_CLASS = 1 << 29,     // it is a link of `writes`: no declared write to the class is later
    ENTRY_HAS_INPUT = 1 << 28, // of a class: an unknown call may write it without being given it
    ENTRY_NUMBER = ENTRY_HAS_INPUT - 1,
};

static inline uint32_t *entry_of(const Memory *memory, NodeId node) {
    return &graph_node(memory->analysis->graph, node)->storage;
}

// For a node that a find has passed.
static inline Storage find(Memory *memory, NodeId node) {
    Node *nodes = memory->analysis->graph->nodes.items;
    while (nodes[node].storage & ENTRY_MEMBER) {
        uint32_t above = nodes[nodes[node].storage & ENTRY_NUMBER].storage;
        if (above & ENTRY_MEMBER) // halves the way for the next time
            nodes[node].storage = above;
        node = nodes[node].storage & ENTRY_NUMBER;
    }
    return node;
}

static inline bool has_input(const Memory *memory, Storage storage) {
    return (*entry_of(memory, storage) & ENTRY_HAS_INPUT) != 0;
}

// No write of that kind to the class is later than this link, but an unknown call's.
static inline LinkId last_write(const Memory *memory, Storage storage, WriteKind kind) {
    if (kind != WRITES_RESHAPING)
        return *entry_of(memory, storage) & ENTRY_NUMBER;
    return storage < memory->last_reshapes.count ? memory->last_reshapes.items[storage] : 0;
}

static inline void set_last_write(Memory *memory, Storage storage, WriteKind kind, LinkId link) {
    if (kind != WRITES_RESHAPING) {
        uint32_t *entry = entry_of(memory, storage);
        *entry = (*entry & ~(uint32_t)ENTRY_NUMBER) | link;
    } else if (link != last_write(memory, storage, kind)) {
        VEC_EXTEND(memory->analysis->pool, memory->last_reshapes, storage + 1);
        memory->last_reshapes.items[storage] = link;
    }
}

// A new result goes with the first node that picks it, and that with its list if the list has been
// used as a whole.
__attribute__((noinline)) static NodeId parent_of_result(Memory *memory, NodeId result) {
    Analysis *analysis = memory->analysis;
    NodeId list = graph_input(analysis->graph, result, 0);
    uint64_t key = pair_key(list, (uint32_t)analysis_result_index(analysis, result));
    const NodeId *first = table_get(&memory->results, key);
    if (first)
        return *first;
    table_add(analysis->pool, &memory->results, key,
              pool_copy(analysis->pool, &result, sizeof result));
    return *entry_of(memory, list) || analysis_is_result(analysis, list) ? list : 0;
}

static inline uint32_t entry_for_base(const Memory *memory, NodeId base, CallKind kind) {
    if (kind != CALL_INPUT && kind != CALL_ATTRIBUTE)
        return ENTRY_CLASS;
    if (kind == CALL_INPUT && graph_has(memory->analysis->graph, base, NODE_DISJOINT))
        return ENTRY_CLASS | ENTRY_HAS_INPUT;
    return ENTRY_MEMBER | STORAGE_EXTERNAL;
}

// 0 for a base.
static inline NodeId parent_of(Memory *memory, NodeId node, const CallInfo *info) {
    if (info->allocates_result)
        return 0;
    NodeId parent = alias_source(memory->analysis, node, ALIAS_STORAGE, BY_TYPES);
    return !parent && info->kind == CALL_RESULT ? parent_of_result(memory, node) : parent;
}

// For a node that no find has passed. Until the class is known, the entry of each node on the way
// holds the node below it.
static Storage find_by_sources(Memory *memory, NodeId node) {
    NodeId below = 0;
    do {
        const CallInfo *info = analysis_call_info(memory->analysis, node);
        NodeId parent = parent_of(memory, node, info);
        if (!parent) {
            *entry_of(memory, node) = entry_for_base(memory, node, info->kind);
            break;
        }
        *entry_of(memory, node) = below;
        below = node;
        node = parent;
    } while (!*entry_of(memory, node));
    Storage storage = find(memory, node);
    for (node = below; node; node = below) {
        below = *entry_of(memory, node);
        *entry_of(memory, node) = ENTRY_MEMBER | storage;
    }
    return storage;
}

// For a live node.
static inline Storage class_of(Memory *memory, NodeId node) {
    return *entry_of(memory, node) ? find(memory, node) : find_by_sources(memory, node);
}

static LinkId later(Memory *memory, LinkId a, LinkId b) {
    if (!a)
        return b;
    Chain *writes = &memory->writes;
    a = chain_live(writes, a);
    b = chain_live(writes, b);
    return graph_before(writes->graph, chain_node(writes, a), chain_node(writes, b)) ? b : a;
}

// The earlier node stands for both, so STORAGE_EXTERNAL always stands for itself.
static Storage merge(Memory *memory, Storage a, Storage b) {
    if (a == b)
        return a;
    Storage kept = a < b ? a : b;
    Storage merged = a < b ? b : a;
    for (WriteKind kind = WRITES_DECLARED; kind < WRITE_KIND_COUNT; kind++) {
        LinkId last = later(memory, last_write(memory, a, kind), last_write(memory, b, kind));
        set_last_write(memory, kept, kind, last);
    }
    *entry_of(memory, kept) |= *entry_of(memory, merged) & ENTRY_HAS_INPUT;
    *entry_of(memory, merged) = ENTRY_MEMBER | kept;
    return kept;
}

// Whoever views or writes a whole list of results may reach any of them.
static Storage class_of_list(Memory *memory, NodeId list) {
    const Graph *graph = memory->analysis->graph;
    Storage id = class_of(memory, list);
    FOR_EACH_USE (graph, list, use)
        if (analysis_is_result(memory->analysis, graph_user(graph, use)))
            id = merge(memory, class_of(memory, graph_user(graph, use)), id);
    return id;
}

static inline Storage class_of_operand(Memory *memory, NodeId user, uint32_t index) {
    NodeId operand = graph_input(memory->analysis->graph, user, index);
    if (analysis_call_info(memory->analysis, operand)->value_class != CLASS_TENSOR)
        return class_of_list(memory, operand);
    return class_of(memory, operand);
}

static void join_operand(Memory *memory, NodeId user, uint32_t index) {
    Storage id = class_of_operand(memory, user, index);
    merge(memory, class_of(memory, user), id);
}

void storage_join_sources(Memory *memory, NodeId node, Typing typing) {
    Inputs sources = alias_derive(memory->analysis, node, ALIAS_STORAGE, typing).sources;
    for (uint32_t i = 0; i < sources.count; i++)
        join_operand(memory, node, sources.items[i]);
}

bool memory_may_share(Memory *memory, NodeId a, NodeId b) {
    const Graph *graph = memory->analysis->graph;
    if (a == b)
        return true;
    if (!memory->tracks_storage || !graph_has(graph, a, NODE_LIVE) ||
        !graph_has(graph, b, NODE_LIVE))
        return false;
    return class_of(memory, a) == class_of(memory, b);
}

// An `out=` argument takes the shape of the result.
__attribute__((noinline)) static bool resizes_output(Analysis *analysis, NodeId write) {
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

static inline WriteKind write_kind(Memory *memory, NodeId write) {
    const CallInfo *info = analysis_call_info(memory->analysis, write);
    if (info->is_update)
        return WRITES_DECLARED;
    if (info->facts.tags & TAG_RESHAPES)
        return WRITES_RESHAPING;
    if (call_has_out_argument(info) && resizes_output(memory->analysis, write))
        return WRITES_RESHAPING;
    return analysis_facts(memory->analysis, write)->tags & TAG_OPAQUE ? WRITES_ALL
                                                                      : WRITES_DECLARED;
}

bool memory_reshapes(Memory *memory, NodeId write) {
    return write_kind(memory, write) == WRITES_RESHAPING;
}

// An unknown call has no part in a class's bounds: `last_unknown_call` stands for it.
static inline void note_write(Memory *memory, Storage id, LinkId link, WriteKind narrowest) {
    bool is_last = link == memory->writes.last;
    for (WriteKind kind = WRITES_DECLARED; write_kind_includes(kind, narrowest); kind++)
        set_last_write(memory, id, kind,
                       is_last ? link : later(memory, last_write(memory, id, kind), link));
}

static inline LinkId enter_write(Memory *memory, NodeId node, bool is_last) {
    return is_last ? chain_append(&memory->writes, node) : chain_insert(&memory->writes, node);
}

// For a write. An output is one if the caller may write.
static inline bool writes_all_inputs(const Memory *memory, NodeId write, const Facts *facts) {
    return (facts->tags & TAG_OPAQUE) || write == graph_last(memory->analysis->graph);
}

static void add_side_effect(Memory *memory, NodeId node, bool is_last) {
    const CallInfo *info = analysis_call_info(memory->analysis, node);
    if (info->ties_storages)
        storage_join_sources(memory, node, BY_TYPES);
    const Facts *facts = analysis_facts(memory->analysis, node);
    if (!facts_write(facts))
        return;
    LinkId link = enter_write(memory, node, is_last);
    WriteKind kind = write_kind(memory, node);
    if (kind == WRITES_RESHAPING)
        memory->has_reshapes = true;
    if (facts->tags & TAG_OPAQUE)
        merge(memory, class_of(memory, node), STORAGE_EXTERNAL);
    if (writes_all_inputs(memory, node, facts))
        memory->last_unknown_call = later(memory, memory->last_unknown_call, link);
    for (uint32_t i = 0; i < facts->writes.count; i++)
        note_write(memory, class_of_operand(memory, node, facts->writes.items[i]), link, kind);
}

void storage_add(Memory *memory, NodeId node) {
    add_side_effect(memory, node, false);
}

// What add_side_effect comes to for the commonest write.
static inline void append_update(Memory *memory, NodeId node) {
    LinkId link = chain_append(&memory->writes, node);
    Storage id = class_of(memory, analysis_updated_input(memory->analysis, node));
    note_write(memory, id, link, WRITES_DECLARED);
}

enum { PREFETCHED = 16 };

// On a large graph, entering the writes would mostly wait for memory. This fetches one that is due
// soon, and the uses of a nearer one. What a node writes tends to stand just before it.
__attribute__((always_inline)) static inline void prefetch_write(const Graph *graph,
                                                                 const NodeId *next) {
    const Node *far = graph_node(graph, next[PREFETCHED]);
    __builtin_prefetch(&far->storage);
    __builtin_prefetch(far - 1);
    __builtin_prefetch(&far[-2].inputs);
    __builtin_prefetch(graph->uses.items + graph_node(graph, next[PREFETCHED / 2])->inputs);
}

void storage_start(Memory *memory, const IdVec *side_effects) {
    Graph *graph = memory->analysis->graph;
    for (NodeId node = 0; graph->has_storages && node < graph->nodes.count; node++)
        *entry_of(memory, node) = 0; // an earlier run's
    graph->has_storages = memory->tracks_storage = true;
    *entry_of(memory, STORAGE_EXTERNAL) = ENTRY_CLASS | ENTRY_HAS_INPUT;
    VEC_RESERVE(memory->analysis->pool, memory->writes.links, (size_t)side_effects->count + 1);
    for (uint32_t i = 0; i < side_effects->count; i++) {
        if (i + PREFETCHED < side_effects->count)
            prefetch_write(graph, &side_effects->items[i]);
        NodeId node = side_effects->items[i];
        if (analysis_call_info(memory->analysis, node)->is_update)
            append_update(memory, node);
        else
            add_side_effect(memory, node, true);
    }
}

void memory_rewired(Memory *memory, UseId use) {
    Analysis *analysis = memory->analysis;
    NodeId user = graph_user(analysis->graph, use);
    if (!memory->tracks_storage || analysis_call_info(analysis, user)->allocates_result ||
        !graph_has(analysis->graph, user, NODE_LIVE))
        return;
    uint32_t index = graph_use_index(analysis->graph, use);
    // A view that no find has passed will be led to its new source by the graph.
    bool is_entered = *entry_of(memory, user) || analysis_call_info(analysis, user)->ties_storages;
    if (is_entered &&
        inputs_have(alias_derive(analysis, user, ALIAS_STORAGE, BY_TYPES).sources, index))
        join_operand(memory, user, index);
    if (inputs_have(analysis_facts(analysis, user)->writes, index))
        note_write(memory, class_of_operand(memory, user, index),
                   chain_insert(&memory->writes, user), write_kind(memory, user));
}

static inline bool writes_class(Memory *memory, NodeId write, Storage id, WriteKind kind) {
    if (kind != WRITES_ALL && !write_kind_includes(kind, write_kind(memory, write)))
        return false;
    const Facts *facts = analysis_facts(memory->analysis, write);
    if (writes_all_inputs(memory, write, facts) && has_input(memory, id))
        return true;
    if (facts->tags & TAG_OPAQUE)
        return false;
    for (uint32_t i = 0; i < facts->writes.count; i++)
        if (class_of(memory, graph_input(memory->analysis->graph, write, facts->writes.items[i])) ==
            id)
            return true;
    return false;
}

NodeId storage_find_write(Memory *memory, NodeId node, WriteQuery query) {
    const Graph *graph = memory->analysis->graph;
    Chain *writes = &memory->writes;
    Storage id = class_of(memory, node);
    LinkId link = chain_live(writes, last_write(memory, id, query.kind));
    set_last_write(memory, id, query.kind, link);
    if (query.kind == WRITES_ALL && has_input(memory, id))
        link = chain_live(writes, later(memory, memory->last_unknown_call, link));
    if (query.last && graph_before(graph, query.last, chain_node(writes, link)))
        link = chain_at(writes, query.last);
    for (; link && graph_before(graph, query.after, chain_node(writes, link));
         link = chain_previous(writes, link)) {
        NodeId write = chain_node(writes, link);
        bool reaches = writes_class(memory, write, id, query.kind);
        if (reaches && !graph_has(graph, write, query.ignored))
            return write;
        // The class's last write was erased. No later query need come this way.
        if (!reaches && link == last_write(memory, id, query.kind))
            set_last_write(memory, id, query.kind, chain_previous(writes, link));
    }
    return 0;
}
