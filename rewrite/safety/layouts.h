// What one node can tell of the layout of a value that it reads. retype.c asks this of each user
// that a difference reaches.
//
// The stride of a dimension of size 1 is *idle*: it places no element, and no caller or kernel is
// taken to mind it.
#ifndef RW_REWRITE_SAFETY_LAYOUTS_H
#define RW_REWRITE_SAFETY_LAYOUTS_H

#include "rewrite/plan/plan.h"

static inline bool allows_other_types(const Plan *plan) {
    return plan->allowances & (ALLOW_STRIDES | ALLOW_SHAPE | ALLOW_DTYPE);
}

bool looks_same(const Type *old, const Type *new);
// For two types that look the same.
bool idle_strides_differ(const Type *old, const Type *new);
bool has_known_strides(const Type *type);

// Inductor traces a `cat` whose operands are all one tensor as a copy, whose strides follow that
// tensor's. This says whether the node is a `cat` that is still to be traced.
bool is_untraced_join(Plan *plan, NodeId node);
// Whether the user is a long `cat` or the like, whose type stays when it reads the stand-in. To
// type it again for each of its inputs would take quadratic time.
bool joins_alike(Plan *plan, NodeId user, NodeId node, NodeId stand_in);
// Whether what the user computes, and not only its result's type, may depend on strides.
bool can_tell(Plan *plan, NodeId user);

// `copy` is a detached node like the user, which reads the new values.

// Whether the user may make a copy where it made a view, or the reverse.
bool may_reshare(Analysis *analysis, NodeId user, NodeId copy);
// Whether the user's result may begin elsewhere in its storage. The offset that a graph states for
// a view may be missing or wrong.
bool may_shift(Plan *plan, NodeId user, NodeId copy);

// Without grad mode, a tensor that is given back keeps its gradient, and a copy has none.
bool may_cut_gradient(Plan *plan, NodeId user);
// A later write to the user's result, or to what that may be a view of; or 0.
NodeId write_around(Plan *plan, NodeId user);
// Refuses a root whose elements may overlap in one of its two types, if it is written.
Verdict check_overlap(Plan *plan, NodeId root, const Type *old, const Type *new);

#endif
