// Where a graph writes, has effects and changes modes, and which values may share storage.
//
// All of it follows from the graph's side effects, so a graph with none costs nothing here, and
// each rewrite updates it. Storage classes only ever merge, so they stay conservative: two values
// in different classes share no storage. All inputs and attributes are in one class, but for those
// that the host calls disjoint.
#ifndef RW_REWRITE_MEMORY_MEMORY_H
#define RW_REWRITE_MEMORY_MEMORY_H

#include "eval/analysis.h"
#include "rewrite/memory/chain.h"

typedef enum Mutation { MUTATION_BARRIER, MUTATION_PRECISE, MUTATION_OFF } Mutation;

// Each kind includes those after it.
typedef enum WriteKind {
    WRITES_ALL,
    WRITES_DECLARED,  // not those of opaque calls
    WRITES_RESHAPING, // those that change a tensor itself, and not only its elements
    WRITE_KIND_COUNT,
} WriteKind;

static inline bool write_kind_includes(WriteKind wide, WriteKind narrow) {
    return wide <= narrow;
}

typedef struct WriteQuery {
    WriteKind kind;
    NodeId after, last; // the span, without `after` but with `last`; a `last` of 0 is no end
    uint32_t ignored;   // nodes with any of these flags do not count
} WriteQuery;

// A storage class: an element of a union-find, whose root sums up the writes to the whole class.
typedef struct Storage {
    uint32_t parent;                     // itself, for the one that stands for its class
    uint32_t write_count;                // inexact, but not 0 while it has a write
    LinkId last_write[WRITE_KIND_COUNT]; // no such write to it is later
} Storage;

// A graph's side effects, in graph order. An update (see CallInfo.is_update) is listed by its base:
// the node that is reached by following views and other updates upwards from it.
typedef struct SideEffects {
    IdVec updates;       // all of them
    IdVec input_updates; // those whose base is an input or an attribute
    // What memory_init must look at: each side effect that is no update, and each update whose base
    // is neither an input, an attribute nor a fresh allocation.
    IdVec eager;
} SideEffects;

// What the safety checks know about the graph beyond one match; there is one for a run. Three
// chains list the nodes that write, have an effect or change a mode, so that a check finds those
// within a span without walking it. Storage classes say which of the writes may reach a value. A
// commit keeps all this true through the functions from memory_add to memory_rewired, and ends with
// memory_settle. Planned nodes are not in it.
typedef struct Memory {
    Analysis *analysis;
    Chain writes, effects, modes;
    Modes first_modes;      // at the start of the graph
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
} Memory;

void memory_init(Memory *memory, Analysis *analysis, const SideEffects *side_effects);
// For nodes that have just been attached or moved, in graph order.
void memory_add(Memory *memory, NodeId node);
void memory_moved(Memory *memory, NodeId node);
// For a node that is about to move, and for a side effect that has been erased.
void memory_lift(Memory *memory, NodeId node);
void memory_remove(Memory *memory, NodeId node);
// Ends a rewrite's updates. The first write that a graph gets starts the tracking of storage.
void memory_settle(Memory *memory);
// Says that two values may now share storage.
void memory_share(Memory *memory, NodeId a, NodeId b);
// Says that the users of one value now read another.
void memory_replace(Memory *memory, NodeId old, NodeId replacement);
// After memory_replace, for each use that now reads the replacement.
void memory_rewired(Memory *memory, UseId use);

Modes memory_modes(Memory *memory, NodeId node);
// A node that is only planned shares with itself alone.
bool memory_may_share(Memory *memory, NodeId a, NodeId b);
// The last write that the query allows and that may reach the node's storage, or 0.
NodeId memory_query_write(Memory *memory, NodeId node, WriteQuery query);
// Whether some write is not a functional graph's update of an input.
bool memory_has_inner_writes(Memory *memory);
// Whether a write may change the shape, strides or storage of a tensor.
bool memory_reshapes(Memory *memory, NodeId write);

static inline NodeId memory_find_write(Memory *memory, NodeId node, NodeId after, WriteKind kind) {
    return memory_query_write(memory, node, (WriteQuery){.kind = kind, .after = after});
}

static inline bool memory_backward(const Memory *memory, NodeId node) {
    return node < memory->backward.count && memory->backward.items[node];
}

// Whether each result of the node is a storage of its own.
static inline bool has_fresh_results(Analysis *analysis, NodeId node) {
    return call_has_several_results(analysis_call_info(analysis, node)) &&
           !analysis_facts(analysis, node)->aliases.count;
}

#endif
