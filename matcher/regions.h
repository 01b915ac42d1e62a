// Where a graph writes, has effects and changes modes, and which values may share storage.
//
// A graph with none of these costs nothing here. Otherwise one pass finds them, and each rewrite
// updates them. Storage classes only ever merge, so they stay conservative: two values in different
// classes share no storage. All inputs and attributes are in one class, but for those that the host
// calls disjoint.
#ifndef RW_MATCHER_REGIONS_H
#define RW_MATCHER_REGIONS_H

#include "dsl/subject.h"
#include "matcher/chain.h"

typedef enum Mutation { MUTATION_BARRIER, MUTATION_PRECISE, MUTATION_OFF } Mutation;

typedef struct Storage {
    uint32_t parent; // itself, for the one that stands for its class
    uint32_t write_count;
    LinkId last_write;          // no write to it is later
    LinkId last_declared_write; // the same, but for opaque calls
    bool reshaped;              // some op changes the shape or strides of a tensor in it
} Storage;

typedef struct Regions {
    Subject *subject;
    Chain writes, effects, modes;
    VEC(Modes) modes_after; // by link of `modes`
    bool tracks_storage;    // from the first write on
    bool has_inner_writes;  // some write is not a functional graph's update of an input
    IdVec storage_of;       // by node; 0 for one that no other node shares or writes
    VEC(Storage) storages;
    Table results;      // the first node that picks each result
    VEC(bool) backward; // by node, in a joint graph: it depends on a tangent
} Regions;

void regions_init(Regions *regions, Subject *subject);
// For nodes that have just been attached or moved, in graph order.
void regions_add(Regions *regions, NodeId node);
void regions_moved(Regions *regions, NodeId node);
// For a node that has been erased; or, with `moving`, that is about to be told as moved.
void regions_remove(Regions *regions, NodeId node, bool moving);
// Ends a rewrite's updates. The first write that a graph gets starts the tracking of storage.
void regions_settle(Regions *regions);
// Says that two values may now share storage.
void regions_share(Regions *regions, NodeId a, NodeId b);

Modes regions_modes(Regions *regions, NodeId node);
// The class of a live node's storage, or 0.
uint32_t regions_storage(Regions *regions, NodeId node);
// A write after `after`, and not after `last`, that may reach the node's storage; or 0. With
// `last` 0 there is no end. Nodes with any of the `ignored` flags do not count.
NodeId regions_write_to(Regions *regions, NodeId node, NodeId after, NodeId last, uint32_t ignored);
// The same with no end, for writes that are declared.
NodeId regions_declared_write_to(Regions *regions, NodeId node, NodeId after, uint32_t ignored);

static inline bool regions_reshaped(Regions *regions, NodeId node) {
    uint32_t storage = regions_storage(regions, node);
    return storage && regions->storages.items[storage].reshaped;
}

static inline bool regions_backward(const Regions *regions, NodeId node) {
    return node < regions->backward.count && regions->backward.items[node];
}

// Whether each result of the node is a storage of its own.
static inline bool has_fresh_results(Subject *subject, NodeId node) {
    return meaning_has_several_results(subject_meaning(subject, node)) &&
           !subject_facts(subject, node)->aliases.count;
}

#endif
