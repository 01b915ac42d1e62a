// Following storage through views, and a tensor through the ops that return it, near one rewrite.
#ifndef RW_REWRITE_SAFETY_OBSERVERS_H
#define RW_REWRITE_SAFETY_OBSERVERS_H

#include "rewrite/safety/safety.h"

// Who observes a set of aliases: values that share storage, or are one tensor. Each field is a node
// that observes them in that way, or 0. For identity, only a change of shape counts as a write.
typedef struct Observers {
    NodeId first_write, last_write, last_read;
    NodeId tracked_write; // a write that autograd may record
    NodeId wrapped_write; // writes a copy of one that has the same strides
    NodeId escape;        // returns one, or can otherwise tell what it shares storage with
    bool escapes_twice;
    NodeId external;   // is an input or an attribute, or an unknown call that takes one
    NodeId saver;      // may keep one for the backward pass
    NodeId unwritable; // makes one that autograd lets no op write
    NodeId storage_reader, offset_reader, backward_reader;
} Observers;

Origin origin_of(Plan *plan, NodeId node, AliasKind alias_kind);

// From a node on, through the users that stay.
Observers observers_from(Plan *plan, NodeId node, AliasKind alias_kind);
// The same for storage, and on through the ops that copy the whole of it.
Observers observers_with_copies(Plan *plan, NodeId node);
// Everything else that is tied to one of the pair's origins: all but the users of its root.
Observers observers_around(Plan *plan, const Pair *pair, NodeId origin, AliasKind alias_kind);
// All that shares storage with one of a view's inputs, in the graph as it is, but for that view.
Observers observers_beside(Plan *plan, NodeId view, NodeId input);
// A pre-grad graph has one type for a tensor, even if its shape changes. This gives an op after the
// node that may change it, or 0.
NodeId outdating_reshape(Plan *plan, NodeId node);

// Whether autograd may record the op.
bool is_tracked(Plan *plan, NodeId node);
// Whether the node makes a view that autograd lets no op write: one of several, or one made
// without grad mode.
bool makes_unwritable_view(Plan *plan, NodeId node);

#endif
