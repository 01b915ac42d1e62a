// Version 2 of the functionalizing wrapper takes a written view as its base and some numbers, and
// returns the base, so a pattern finds no node for the argument, before the call or after. For the
// length of a run, such a call is unpacked into what version 1 would have traced:
//
//     call = wrapper(op, base, numbers)          view = slice(base)
//     result = call[1]                     ->    call = wrapper(op, view)
//                                                written = call[1]
//                                                result = slice_scatter(base, written)
//
// An unwrapped call, as in a pre-grad graph, is unpacked too if it returns nothing and writes only
// tensors that have no views. Their later readers then read the wrapper's results. To the checks it
// is still a write, so a match that leaves it out is judged as if it had not been unpacked.
//
// Unpacking sets no edit flag on a node that stays. Repacking revives the old nodes, so a call that
// no rule touched shows no edit; for any other call, it sets the flags that were held back.
#ifndef RW_REWRITE_FUNCTIONALIZE_UNPACKED_CALL_H
#define RW_REWRITE_FUNCTIONALIZE_UNPACKED_CALL_H

#include "eval/wrapper.h"
#include "rewrite/functionalize/unpack.h"

// A use that reads a written view as the call gives it, and the node that it read before.
typedef struct Shortcut {
    UseId use;
    NodeId detour;
} Shortcut;

// A tensor that the call writes.
typedef struct View {
    Placement placement;
    uint32_t parameter;
    int64_t item; // within that parameter's list, or -1
    NodeId base;
    const Type *base_type; // when the call was unpacked
    NodeId node;           // the base, if all of it is written as it is
    const OpRef *undo;     // the op that gives the base from the view's new value; else NULL
    Value undo_arguments;  // the list of its arguments after that value
    bool scatters;         // it takes the old base first
    NodeId undone;         // the last call of `undo` that was made, or 0
    // See rewrite/functionalize/shortcuts.c.
    VEC(Shortcut) shortcuts;
    struct View *earlier; // the same view in the call before, whose `undone` has been taken out
} View;

// The view's new value, as `undone` now reads it.
static inline NodeId view_written(const Graph *graph, const View *view) {
    return graph_input(graph, view->undone, view->scatters);
}

typedef struct UnpackedResult {
    NodeId old, stand_in; // for an unwrapped call, `old` is the written tensor, which stays
    NodeId original;      // what its readers read before any call was unpacked
} UnpackedResult;

// What repacking needs to know of one call. The nodes that unpacking made have consecutive ids from
// `first` to `last`: the views, the new `call`, its lists of results up to `last_list`, and then
// for each old result the nodes that end in its stand-in.
typedef struct UnpackedCall {
    NodeId old;     // the original call, erased while it is unpacked
    bool unwrapped; // it had no wrapper
    bool goes_back; // repacking has decided so
    NodeId first, call, last_list, last;
    VEC(View) views;
    VEC(UnpackedResult) results;
    IdVec inputs;    // of the made nodes, in order, as they were made
    UseId *new_uses; // by input of `old`: a new use that reads the same value, or 0
} UnpackedCall;

// rewrite/functionalize/geometry.c
// Fills in a view from its placement and base. False if it can have no node.
bool view_plan(Evaluator *evaluator, View *view);
// Plans `undone`, which is 0 if it cannot be made.
NodeId view_undo(Evaluator *evaluator, View *view, NodeId base, NodeId written);
// Whether two views of one base provably have no element in common.
bool views_are_disjoint(Evaluator *evaluator, const View *a, const View *b);
// Whether the view has its node still, and its placement is true of what that node now reads.
bool view_is_intact(const Analysis *analysis, const View *view);

// rewrite/functionalize/unwrapped.c
bool has_functional_form(const Op *op);
// Whether a call that writes the tensor in place changes only what its later readers see.
bool is_private_until(Analysis *analysis, NodeId tensor, NodeId call);
// The same after the rules have run, when nothing may need the value from before the call.
bool may_write_again(Analysis *analysis, NodeId tensor, NodeId call, bool is_replacement);

// rewrite/functionalize/unpack.c
// Gives a planned node, which may be 0, the type of another.
NodeId typed_like(Analysis *analysis, NodeId node, NodeId model);
// Attaches the nodes with ids from `first` to `last`, in that order.
void attach_new_nodes(Analysis *analysis, NodeId first, NodeId last, NodeId after);
// Does not flag the user.
void rewire_quietly(Graph *graph, UseId use, NodeId value);
// Gives the users of one node to another without flagging them, and erases it.
void replace_quietly(Graph *graph, NodeId from, NodeId to);
void erase_if_unused(Graph *graph, NodeId node);
void flag_users_changed(Graph *graph, NodeId node);
bool is_only_user(const Graph *graph, NodeId node, NodeId user);

#endif
