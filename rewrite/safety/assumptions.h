// What the checks assume where a graph does not say. "What graph text does not say" in
// docs/safety.md lists the same. Only missing strides are filled in earlier, by eval/infer.c, since
// guards see types too.
#ifndef RW_REWRITE_SAFETY_ASSUMPTIONS_H
#define RW_REWRITE_SAFETY_ASSUMPTIONS_H

#include "rewrite/plan/plan.h"

// Grad mode is on at the start, unless the first change to it turns it on.
Modes assume_first_modes(const Analysis *analysis, const IdVec *side_effects);
// A graph that was captured under autocast has no marker for it. This gives a matched op whose
// dtype shows it, or 0.
NodeId find_unmarked_autocast(Plan *plan);

// Any floating-point input may need a gradient, unless its type says otherwise.
bool may_need_grad(Plan *plan, NodeId node);
// Whether autograd may record the op.
bool is_recorded(Plan *plan, NodeId node);
// Has the types of new and retyped nodes say what the graph's text said about gradients, so that
// later rewrites know it too.
void plan_keep_stated_needs(Plan *plan);
// Whether an unknown call is taken to write every input, as far as what this op saves goes.
bool fears_unknown_calls(Plan *plan, NodeId saver);

// Whether the type's strides were never stated, so that a difference in them may be none.
static inline bool has_guessed_strides(const Type *type) {
    return type->kind == TYPE_TENSOR && (!type->strides || type->strides_assumed);
}

// Where a value begins in its storage: at `distance` from where `anchor` does.
typedef struct Offset {
    NodeId anchor;  // a value whose own offset is not known, or 0 for the start of the storage
    Value distance; // UNSET if the value is no tensor
} Offset;

// Whether the value is a copy of all the storage of its first input, and begins where that does.
bool copies_storage(Plan *plan, NodeId node);
// Inputs and other new storage begin at 0 unless their types say otherwise, and views follow from
// that. `top` is a tensor that the node is a view of, to serve as the anchor; or 0.
Offset assume_offset(Plan *plan, NodeId node, NodeId top);
bool may_have_offset(Plan *plan, NodeId value);

#endif
