// Looking downwards: what happens to a storage, or to one tensor, as the plan would leave it.
#ifndef RW_REWRITE_SAFETY_TIMELINES_H
#define RW_REWRITE_SAFETY_TIMELINES_H

#include "rewrite/safety/events.h"

// Of a value and its aliases further down, through the users that survive the rewrite.
Timeline timeline_below(Plan *plan, NodeId node, AliasKind kind);
// Of all that stays an alias of `other` when the users of the pair's root leave it, or join it. It
// ends early if it is held.
Timeline timeline_apart_from(Plan *plan, const Pair *pair, NodeId other, AliasKind kind);
// Of all the value's aliases in the graph as it is, but not through `except`, which may be 0.
Timeline timeline_whole(Plan *plan, NodeId node, AliasKind kind, NodeId except);

static inline bool leads_to_output(Plan *plan, NodeId node, AliasKind kind) {
    return timeline_below(plan, node, kind).last[EVENT_ESCAPE] == graph_last(plan->graph);
}

// The uses that survive the rewrite, of each value that is added to the walk.
typedef struct UseWalk {
    AliasWalk values;
    UseId use; // the present one, which is the `index`th input of `user`
    NodeId user;
    uint32_t index;
} UseWalk;

UseWalk use_walk_from(Plan *plan, NodeId value, AliasKind kind);
// False at the end.
bool use_walk_next(Plan *plan, UseWalk *walk);

// Whether timeline_apart_from is held.
bool is_held_apart_from(Plan *plan, const Pair *pair, NodeId other, AliasKind kind);
// Each input counts as a tensor of its own here, as it does to the compiler.
bool is_written_input(Plan *plan, NodeId node);
// An input that the graph writes and that the value may be a view of, or 0. The value itself if it
// is too far to tell.
NodeId written_input_under(Plan *plan, NodeId node);

#endif
