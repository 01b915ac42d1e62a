// Looking downwards: what happens to a storage, or to one tensor, and in what order.
//
// Each use of an alias is an event. Two observers come after all the ops: the caller, which reads
// all that it holds, and the backward pass, which reads all that was saved. So those count as reads
// by the graph's last node, and "is it written before it is last read?" covers them too.
#ifndef RW_REWRITE_SAFETY_EVENTS_H
#define RW_REWRITE_SAFETY_EVENTS_H

#include "rewrite/plan/plan.h"

typedef enum Event {
    EVENT_READ,           // x.sin(), but not zeros_like(x)
    EVENT_BACKWARD_READ,  // in a joint graph, by a node that depends on a tangent
    EVENT_STORAGE_READ,   // x.as_strided(…), which sees beyond x
    EVENT_OFFSET_READ,    // view_as_complex(x), which fails at an odd offset
    EVENT_WRITE,          // x.add_(1). To an identity, only a change of shape, as by x.t_()
    EVENT_RECORDED_WRITE, // one that autograd may record
    EVENT_WRAPPED_WRITE,  // auto_functionalized(op, dst=x) writes a copy with the same strides
    EVENT_SAVE,           // for the backward pass
    EVENT_PROTECT,        // from here on, autograd lets no op write it
    EVENT_OUTSIDE,        // it is an input or an attribute, or an unknown call has it
    EVENT_ESCAPE,         // it is returned, or given to a higher-order op that compares operands
    EVENT_COUNT,
} Event;

// The events of a set of aliases, as the first and last node of each kind, or 0. Of the saves and
// recorded writes it has only one. If there are too many aliases to follow, it has every event at
// every time.
typedef struct Timeline {
    NodeId first[EVENT_COUNT], last[EVENT_COUNT];
    uint32_t escapes;
} Timeline;

// Of a value and its aliases further down, through the users that survive the rewrite.
Timeline timeline_below(Plan *plan, NodeId node, AliasKind kind);
// Of all that stays an alias of `other` when the users of the pair's root leave it, or join it. It
// ends early if it is held.
Timeline timeline_apart_from(Plan *plan, const Pair *pair, NodeId other, AliasKind kind);
// Of all the value's aliases in the graph as it is, but not through `except`, which may be 0.
Timeline timeline_whole(Plan *plan, NodeId node, AliasKind kind, NodeId except);

// Whether someone beyond the graph has it, and so may do anything with it.
static inline bool timeline_is_held(const Timeline *timeline) {
    return timeline->first[EVENT_OUTSIDE] || timeline->first[EVENT_ESCAPE];
}

// The same question for timeline_apart_from.
bool is_held_apart_from(Plan *plan, const Pair *pair, NodeId other, AliasKind kind);
// Whether the pair's new value comes down a chain of aliases that nothing else leads off, so that
// none of them is held. It is for a long chain, and may say no where it could say yes.
bool is_sole_way(Plan *plan, const Pair *pair, AliasKind kind);

// Each input counts as a tensor of its own here, as it does to the compiler.
bool is_written_input(Plan *plan, NodeId node);

// Whether the node makes a view that autograd lets no op write: one of several, or one made
// without grad mode.
bool makes_protected_view(Plan *plan, NodeId node);

#endif
