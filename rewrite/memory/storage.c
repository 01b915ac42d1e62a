// Storage classes.
//
// A node's class is found when it is first wanted, by following views up to a node that has one.
// From each node that gets a class, it spreads down to that node's views and updates. An update is
// noted as it gets its class, so it costs nothing here until a check asks about its storage. Only
// the side effects that this spreading might miss, SideEffects.eager, get their classes beforehand.
#include "rewrite/memory/storage.h"

#include <assert.h>

static uint32_t new_storage(Memory *memory) {
    uint32_t id = memory->storages.count;
    VEC_PUSH(memory->analysis->pool, memory->storages, (Storage){.parent = id});
    return id;
}

void storage_start(Memory *memory, uint32_t expected_classes) {
    VEC_RESERVE(memory->analysis->pool, memory->storages,
                (size_t)expected_classes + STORAGE_EXTERNAL + 1);
    VEC_RESERVE(memory->analysis->pool, memory->storage_of, graph_room(memory->analysis->graph));
    while (memory->storages.count <= STORAGE_EXTERNAL)
        new_storage(memory);
}

// The first node that was seen to pick the same result as this one, which may be itself.
static NodeId first_twin(Memory *memory, NodeId result) {
    Analysis *analysis = memory->analysis;
    uint64_t key = pair_key(graph_input(analysis->graph, result, 0),
                            (uint32_t)analysis_result_index(analysis, result));
    const NodeId *twin = table_get(&memory->results, key);
    if (!twin)
        table_add(analysis->pool, &memory->results, key,
                  pool_copy(analysis->pool, &result, sizeof result));
    return twin ? *twin : result;
}

// The node whose storage this one shares, or itself.
static inline NodeId base_of(Memory *memory, NodeId node) {
    Analysis *analysis = memory->analysis;
    const CallInfo *info = analysis_call_info(analysis, node);
    if (info->allocates_result)
        return node;
    if (info->is_update)
        return analysis_aliased_input(analysis, node);
    if (info->kind == CALL_RESULT) {
        NodeId producer = graph_input(analysis->graph, node, 0);
        if (!has_fresh_results(analysis, producer))
            return producer;
        // Such an op has a class only once its results have been passed on as one list.
        NodeId twin = first_twin(memory, node);
        return twin == node && storage_has(memory, producer) ? producer : twin;
    }
    Inputs aliases = analysis_facts(analysis, node)->aliases;
    return aliases.count ? graph_input(analysis->graph, node, aliases.items[0]) : node;
}

static bool is_external(const Analysis *analysis, NodeId node) {
    CallKind kind = analysis_call_info(analysis, node)->kind;
    return kind == CALL_ATTRIBUTE ||
           (kind == CALL_INPUT && !graph_has(analysis->graph, node, NODE_DISJOINT));
}

static void assign(Memory *memory, NodeId node, uint32_t id) {
    VEC_COVER(memory->analysis->pool, memory->storage_of, node + 1);
    memory->storage_of.items[node] = id;
}

// Gives the class to the unspread nodes, and to their views and updates that have none.
static void spread_class(Memory *memory, uint32_t id) {
    Analysis *analysis = memory->analysis;
    IdVec *unspread = &memory->unspread;
    uint32_t updates = 0;
    NodeId last_update = 0;
    for (uint32_t i = 0; i < unspread->count; i++)
        assign(memory, unspread->items[i], id);
    while (unspread->count) {
        NodeId node = unspread->items[--unspread->count];
        if (analysis_call_info(analysis, node)->is_update) {
            updates++;
            last_update = graph_before(analysis->graph, last_update, node) ? node : last_update;
        }
        FOR_EACH_USE (analysis->graph, node, use) {
            NodeId user = graph_user(analysis->graph, use);
            if (analysis_call_info(analysis, user)->aliases_one_input &&
                !storage_has(memory, user) && base_of(memory, user) == node) {
                assign(memory, user, id);
                VEC_PUSH(analysis->pool, *unspread, user);
            }
        }
    }
    if (updates)
        writes_note_updates(memory, id, updates, last_update);
}

uint32_t storage_give(Memory *memory, NodeId node) {
    assert(!storage_has(memory, node));
    uint32_t id = 0;
    while (!id) {
        VEC_PUSH(memory->analysis->pool, memory->unspread, node);
        NodeId base = base_of(memory, node);
        if (base == node)
            id = is_external(memory->analysis, node) ? STORAGE_EXTERNAL : new_storage(memory);
        else
            id = storage_given(memory, node = base);
    }
    spread_class(memory, id);
    return id;
}

bool storage_is_external(Memory *memory, NodeId node) {
    while (!storage_has(memory, node)) {
        NodeId base = base_of(memory, node);
        if (base == node)
            return is_external(memory->analysis, node);
        node = base;
    }
    return storage_given(memory, node) == STORAGE_EXTERNAL;
}

uint32_t storage_if_any(Memory *memory, NodeId node) {
    uint32_t id = storage_given(memory, node);
    bool may_have_one = !id && memory->tracks_storage &&
                        graph_has(memory->analysis->graph, node, NODE_LIVE) &&
                        !has_fresh_results(memory->analysis, node);
    return may_have_one ? storage_give(memory, node) : id;
}

bool memory_may_share(Memory *memory, NodeId a, NodeId b) {
    if (a == b)
        return true;
    uint32_t storage = storage_if_any(memory, a);
    return storage && storage == storage_if_any(memory, b);
}

// The older class stands for both, so STORAGE_EXTERNAL always stands for itself.
void storage_merge(Memory *memory, uint32_t a, uint32_t b) {
    a = storage_find(memory, a);
    b = storage_find(memory, b);
    if (a == b)
        return;
    Storage *kept = &memory->storages.items[a < b ? a : b];
    Storage *merged = &memory->storages.items[a < b ? b : a];
    merged->parent = kept->parent;
    writes_merge(memory, kept, merged);
}

uint32_t storage_of_input(Memory *memory, NodeId node, uint32_t index) {
    const Analysis *analysis = memory->analysis;
    NodeId input = graph_input(analysis->graph, node, index);
    uint32_t id = storage_own(memory, input);
    if (analysis_call_info(analysis, node)->input_classes[index] == CLASS_TENSOR)
        return id;
    FOR_EACH_USE (analysis->graph, input, use)
        if (analysis_is_result(analysis, graph_user(analysis->graph, use)))
            storage_merge(memory, storage_own(memory, graph_user(analysis->graph, use)), id);
    return storage_find(memory, id);
}

void memory_share(Memory *memory, NodeId a, NodeId b) {
    if (memory->tracks_storage)
        storage_merge(memory, storage_own(memory, a), storage_own(memory, b));
}

void memory_replace(Memory *memory, NodeId old, NodeId replacement) {
    uint32_t id = storage_given(memory, old);
    if (!id)
        return;
    if (storage_has(memory, replacement) ||
        !analysis_call_info(memory->analysis, replacement)->allocates_result) {
        storage_merge(memory, storage_own(memory, replacement), id);
    } else {
        VEC_PUSH(memory->analysis->pool, memory->unspread, replacement);
        spread_class(memory, id);
    }
}

// There may be updates below the user that no class has met. If the value is a fresh allocation
// with no class yet, its class will spread to them in time. Otherwise they must get theirs now.
void memory_rewired(Memory *memory, UseId use) {
    const Analysis *analysis = memory->analysis;
    Use rewired = analysis->graph->uses.items[use];
    if (memory->tracks_storage && graph_has(analysis->graph, rewired.user, NODE_LIVE) &&
        analysis_call_info(analysis, rewired.user)->aliases_one_input &&
        (!analysis_call_info(analysis, rewired.value)->allocates_result ||
         storage_has(memory, rewired.value)))
        storage_own(memory, rewired.user);
}
