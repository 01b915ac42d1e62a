// Storage classes.
//
// A node's class is found when it is first wanted, by following views up to a node that has one.
// From each node that gets a class, it spreads down to the users that extend that node. An update
// is noted as it gets its class, so it costs nothing here until a check asks about its storage.
// Only the urgent landmarks, which that spreading might miss, are placed beforehand.
#include "rewrite/memory/storage.h"

static uint32_t new_storage(Regions *regions) {
    uint32_t id = regions->storages.count;
    VEC_PUSH(regions->subject->pool, regions->storages, (Storage){.parent = id});
    return id;
}

void storage_start(Regions *regions, uint32_t expected_classes) {
    VEC_RESERVE(regions->subject->pool, regions->storages,
                (size_t)expected_classes + STORAGE_EXTERNAL + 1);
    VEC_RESERVE(regions->subject->pool, regions->storage_of, graph_room(regions->subject->graph));
    while (regions->storages.count <= STORAGE_EXTERNAL)
        new_storage(regions);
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
    if (meaning->is_update)
        return subject_extended(subject, node);
    if (meaning->kind == MEANING_RESULT) {
        NodeId producer = graph_input(subject->graph, node, 0);
        if (!has_fresh_results(subject, producer))
            return producer;
        // Such an op has a class only once its results have been passed on as one list.
        NodeId twin = first_twin(regions, node);
        return twin == node && storage_has(regions, producer) ? producer : twin;
    }
    Inputs aliases = subject_facts(subject, node)->aliases;
    return aliases.count ? graph_input(subject->graph, node, aliases.items[0]) : node;
}

static bool is_external(const Subject *subject, NodeId node) {
    MeaningKind kind = subject_meaning(subject, node)->kind;
    return kind == MEANING_ATTRIBUTE ||
           (kind == MEANING_INPUT && !graph_has(subject->graph, node, NODE_DISJOINT));
}

static void assign(Regions *regions, NodeId node, uint32_t id) {
    VEC_COVER(regions->subject->pool, regions->storage_of, node + 1);
    regions->storage_of.items[node] = id;
}

// Gives the class to the unspread nodes, and to all that extends them and has none.
static void spread_class(Regions *regions, uint32_t id) {
    Subject *subject = regions->subject;
    IdVec *unspread = &regions->unspread;
    uint32_t updates = 0;
    NodeId last_update = 0;
    for (uint32_t i = 0; i < unspread->count; i++)
        assign(regions, unspread->items[i], id);
    while (unspread->count) {
        NodeId node = unspread->items[--unspread->count];
        if (subject_meaning(subject, node)->is_update) {
            updates++;
            last_update = graph_before(subject->graph, last_update, node) ? node : last_update;
        }
        FOR_EACH_USE (subject->graph, node, use) {
            NodeId user = graph_user(subject->graph, use);
            if (subject_meaning(subject, user)->extends_input && !storage_has(regions, user) &&
                base_of(regions, user) == node) {
                assign(regions, user, id);
                VEC_PUSH(subject->pool, *unspread, user);
            }
        }
    }
    if (updates)
        writes_note_updates(regions, id, updates, last_update);
}

uint32_t storage_give(Regions *regions, NodeId node) {
    uint32_t id = 0;
    while (!id) {
        VEC_PUSH(regions->subject->pool, regions->unspread, node);
        NodeId base = base_of(regions, node);
        if (base == node)
            id = is_external(regions->subject, node) ? STORAGE_EXTERNAL : new_storage(regions);
        else
            id = storage_given(regions, node = base);
    }
    spread_class(regions, id);
    return id;
}

bool storage_is_external(Regions *regions, NodeId node) {
    while (!storage_has(regions, node)) {
        NodeId base = base_of(regions, node);
        if (base == node)
            return is_external(regions->subject, node);
        node = base;
    }
    return storage_given(regions, node) == STORAGE_EXTERNAL;
}

uint32_t storage_if_any(Regions *regions, NodeId node) {
    uint32_t id = storage_given(regions, node);
    bool may_have_one = !id && regions->tracks_storage &&
                        graph_has(regions->subject->graph, node, NODE_LIVE) &&
                        !has_fresh_results(regions->subject, node);
    return may_have_one ? storage_give(regions, node) : id;
}

bool regions_may_share(Regions *regions, NodeId a, NodeId b) {
    if (a == b)
        return true;
    uint32_t storage = storage_if_any(regions, a);
    return storage && storage == storage_if_any(regions, b);
}

// The older class stands for both, so STORAGE_EXTERNAL always stands for itself.
void storage_merge(Regions *regions, uint32_t a, uint32_t b) {
    a = storage_find(regions, a);
    b = storage_find(regions, b);
    if (a == b)
        return;
    Storage *kept = &regions->storages.items[a < b ? a : b];
    Storage *merged = &regions->storages.items[a < b ? b : a];
    merged->parent = kept->parent;
    writes_merge(regions, kept, merged);
}

uint32_t storage_of_input(Regions *regions, NodeId node, uint32_t index) {
    const Subject *subject = regions->subject;
    NodeId input = graph_input(subject->graph, node, index);
    uint32_t id = storage_own(regions, input);
    if (subject_meaning(subject, node)->input_sorts[index] == SORT_TENSOR)
        return id;
    FOR_EACH_USE (subject->graph, input, use)
        if (subject_is_result(subject, graph_user(subject->graph, use)))
            storage_merge(regions, storage_own(regions, graph_user(subject->graph, use)), id);
    return storage_find(regions, id);
}

void regions_share(Regions *regions, NodeId a, NodeId b) {
    if (regions->tracks_storage)
        storage_merge(regions, storage_own(regions, a), storage_own(regions, b));
}

void regions_replace(Regions *regions, NodeId old, NodeId replacement) {
    uint32_t id = storage_given(regions, old);
    if (!id)
        return;
    if (storage_has(regions, replacement) ||
        !subject_meaning(regions->subject, replacement)->stands_alone) {
        storage_merge(regions, storage_own(regions, replacement), id);
    } else {
        VEC_PUSH(regions->subject->pool, regions->unspread, replacement);
        spread_class(regions, id);
    }
}

// There may be updates below the user that no class has met. If the value stands alone and has no
// class yet, its class will spread to them in time. Otherwise they must get theirs now.
void regions_rewired(Regions *regions, UseId use) {
    const Subject *subject = regions->subject;
    Use rewired = subject->graph->uses.items[use];
    if (regions->tracks_storage && graph_has(subject->graph, rewired.user, NODE_LIVE) &&
        subject_meaning(subject, rewired.user)->extends_input &&
        (!subject_meaning(subject, rewired.value)->stands_alone ||
         storage_has(regions, rewired.value)))
        storage_own(regions, rewired.user);
}
