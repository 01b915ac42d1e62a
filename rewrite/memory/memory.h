// Where a graph writes, has effects and changes modes, and which values may share storage.
//
// All of it follows from the graph's landmarks, so a graph with none costs nothing here, and each
// rewrite updates it. Storage classes only ever merge, so they stay conservative: two values in
// different classes share no storage. All inputs and attributes are in one class, but for those
// that the host calls disjoint.
#ifndef RW_REWRITE_MEMORY_MEMORY_H
#define RW_REWRITE_MEMORY_MEMORY_H

#include "eval/analysis.h"
#include "rewrite/memory/chain.h"

typedef enum Mutation { MUTATION_BARRIER, MUTATION_PRECISE, MUTATION_OFF } Mutation;

// Each kind takes in those after it.
typedef enum WriteKind {
    WRITES_ALL,
    WRITES_DECLARED,  // not those of opaque calls
    WRITES_RESHAPING, // those that change a tensor itself, and not only its elements
    WRITE_KIND_COUNT,
} WriteKind;

typedef struct WriteQuery {
    WriteKind kind;
    NodeId after, last; // it is after the one, and not after the other; a `last` of 0 is no end
    uint32_t ignored;   // nodes with any of these flags do not count
} WriteQuery;

typedef struct Storage {
    uint32_t parent;                     // itself, for the one that stands for its class
    uint32_t write_count;                // inexact, but not 0 while it has a write
    LinkId last_write[WRITE_KIND_COUNT]; // no such write to it is later
} Storage;

// A graph's landmarks, in graph order. An update is sorted by its base: the first node that extends
// no other, on the way up from it.
typedef struct Landmarks {
    IdVec updates;       // all of them
    IdVec input_updates; // those whose base is an input or an attribute
    IdVec urgent;        // updates whose base is neither that nor stands alone, and all the rest
} Landmarks;

typedef struct Regions {
    Subject *subject;
    Chain writes, effects, modes;
    Modes first_modes;
    VEC(Modes) modes_after; // by link of `modes`
    Value autocast_device;  // the first that a switch named
    bool autocasts_several; // a switch has named another
    bool tracks_storage;    // from the first write on
    bool has_reshapes;      // some write changes a tensor itself
    IdVec storage_of;       // by node; 0 until it is wanted
    IdVec unspread;         // nodes that have a class that their users may lack
    VEC(Storage) storages;
    Table results;      // the first node that picks each result
    VEC(bool) backward; // by node, in a joint graph: it depends on a tangent
} Regions;

void regions_init(Regions *regions, Subject *subject, const Landmarks *landmarks);
// For nodes that have just been attached or moved, in graph order.
void regions_add(Regions *regions, NodeId node);
void regions_moved(Regions *regions, NodeId node);
// For a node that is about to move, and for a landmark that has been erased.
void regions_lift(Regions *regions, NodeId node);
void regions_remove(Regions *regions, NodeId node);
// Ends a rewrite's updates. The first write that a graph gets starts the tracking of storage.
void regions_settle(Regions *regions);
// Says that two values may now share storage.
void regions_share(Regions *regions, NodeId a, NodeId b);
// Says that the users of one value now read another.
void regions_replace(Regions *regions, NodeId old, NodeId replacement);
// For each of the uses that it concerns.
void regions_rewired(Regions *regions, UseId use);

Modes regions_modes(Regions *regions, NodeId node);
// A node that is only planned shares with itself alone.
bool regions_may_share(Regions *regions, NodeId a, NodeId b);
// The last write that the query allows and that may reach the node's storage, or 0.
NodeId regions_query_write(Regions *regions, NodeId node, WriteQuery query);
// Whether some write is not a functional graph's update of an input.
bool regions_has_inner_writes(Regions *regions);
// Whether a write may change the shape, strides or storage of a tensor.
bool regions_reshapes(Regions *regions, NodeId write);

static inline NodeId regions_find_write(Regions *regions, NodeId node, NodeId after,
                                        WriteKind kind) {
    return regions_query_write(regions, node, (WriteQuery){.kind = kind, .after = after});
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
