// What may happen to a storage, or to one tensor.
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

// Each adds events to a timeline, for a walk of that kind and typing.
void record_use(Plan *plan, const AliasWalk *walk, Timeline *timeline, UseId use);
// Those of the node that makes an alias.
void record_making(Plan *plan, const AliasWalk *walk, Timeline *timeline, NodeId node);
void record_all(const Plan *plan, Timeline *timeline, const Timeline *more);

// Whether someone beyond the graph has it, and so may do anything with it.
static inline bool timeline_is_held(const Timeline *timeline) {
    return timeline->first[EVENT_OUTSIDE] || timeline->first[EVENT_ESCAPE];
}

// Whether the node makes a view that autograd lets no op write: one of several, or one made
// without grad mode.
bool makes_protected_view(Plan *plan, NodeId node);

#endif
