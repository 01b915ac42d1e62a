// Where a graph writes, has effects and changes modes, and which values may share storage.
//
// This is the filter of the memory model: it answers in about constant time, and may say too much.
// Two values in different storage classes share no storage, and classes only ever merge. All inputs
// and attributes are in one class, but for those that the host calls disjoint. A graph that writes
// nothing has no classes. The exact answers are those of rewrite/safety/timelines.h.
#ifndef RW_REWRITE_MEMORY_MEMORY_H
#define RW_REWRITE_MEMORY_MEMORY_H

#include "eval/alias.h"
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

// What the safety checks know about the graph beyond one match; there is one for a run. Three
// chains list the nodes that write, have an effect or change a mode, so that a check finds those
// within a span without walking it. Storage classes say which of the writes may reach a value. A
// commit keeps all this true through the functions from memory_add to memory_rewired, and ends with
// memory_settle. Planned nodes are not in it.
typedef struct Memory {
    Analysis *analysis;
    Chain writes, effects, modes;
    Modes first_modes;        // at the start of the graph
    VEC(Modes) modes_after;   // by link of `modes`
    Value autocast_device;    // the first that a switch named
    bool autocasts_several;   // a switch has named another
    bool tracks_storage;      // from the first write on
    bool has_reshapes;        // some write changes a tensor itself
    LinkId last_unknown_call; // in `writes`
    IdVec last_reshapes;      // by storage class, as far as any has one: a link of `writes`
    Table results;            // the first node that picks each result
    VEC(bool) backward;       // by node, in a joint graph: it depends on a tangent
} Memory;

// `side_effects` are the nodes that CallInfo.has_side_effects picks, in graph order.
void memory_init(Memory *memory, Analysis *analysis, const IdVec *side_effects, Modes first_modes);
// For nodes that have just been attached or moved, in graph order.
void memory_add(Memory *memory, NodeId node);
void memory_moved(Memory *memory, NodeId node);
// For a node that is about to move, and for a side effect that has been erased.
void memory_lift(Memory *memory, NodeId node);
void memory_remove(Memory *memory, NodeId node);
// For a node whose inputs have other types, so that it may have turned from a copy into a view.
void memory_retyped(Memory *memory, NodeId node);
// For a use that now reads another value.
void memory_rewired(Memory *memory, UseId use);
// Ends a rewrite's updates. The first write that a graph gets starts the tracking of storage.
void memory_settle(Memory *memory);

Modes memory_modes(Memory *memory, NodeId node);
// A node that is only planned shares with itself alone.
bool memory_may_share(Memory *memory, NodeId a, NodeId b);
// Whether some write is not a functional graph's update of an input.
bool memory_has_inner_writes(Memory *memory);
// Whether a write may reach an operand or a result of a higher-order op, after that op.
bool memory_writes_around_bodies(Memory *memory);
// Whether a write may change the shape, strides or storage of a tensor.
bool memory_reshapes(Memory *memory, NodeId write);

NodeId storage_find_write(Memory *memory, NodeId node, WriteQuery query);

// The last write that the query allows and that may reach the node's storage, or 0.
static inline NodeId memory_query_write(Memory *memory, NodeId node, WriteQuery query) {
    if (!memory->tracks_storage || !graph_has(memory->analysis->graph, node, NODE_LIVE))
        return 0;
    // Entering a write gives a class to the base of what it writes.
    if (!graph_node(memory->analysis->graph, node)->storage &&
        analysis_call_info(memory->analysis, node)->allocates_result)
        return 0;
    return storage_find_write(memory, node, query);
}

static inline NodeId memory_find_write(Memory *memory, NodeId node, NodeId after, WriteKind kind) {
    return memory_query_write(memory, node, (WriteQuery){.kind = kind, .after = after});
}

static inline bool memory_backward(const Memory *memory, NodeId node) {
    return node < memory->backward.count && memory->backward.items[node];
}

#endif
