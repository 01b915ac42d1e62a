// The ways in which a graph can differ from a pattern, and what may have brought that about.
#ifndef RW_CHECK_EXPLAIN_DIFFERENCE_H
#define RW_CHECK_EXPLAIN_DIFFERENCE_H

#include "matcher/search.h"

typedef enum DifferenceKind {
    DIFFERENCE_VALUE,    // a constant, a kind, a result, or what a repeated variable holds
    DIFFERENCE_GUARD,    // of one item of a list, or the condition of a `means` clause
    DIFFERENCE_OP,       // another op, on the same inputs
    DIFFERENCE_EXTRA,    // the graph has an op that the pattern lacks
    DIFFERENCE_MISSING,  // the pattern has an op that the graph lacks
    DIFFERENCE_PART,     // nothing here is like this part of the pattern
    DIFFERENCE_ROOT,     // a root was not found
    DIFFERENCE_WRITTEN,  // the pattern picks a written argument, and the graph has no node for that
    DIFFERENCE_REPLACED, // a rule has replaced the node that had the pattern's op
} DifferenceKind;

// Why the graph may differ from the pattern although the model does not.
typedef enum Cause {
    CAUSE_NONE,
    CAUSE_OVERLOAD,       // it has another overload of the pattern's op
    CAUSE_IN_PLACE,       // it has the in-place form of that op
    CAUSE_FUNCTIONALIZED, // the pattern's op writes in place, and tracing has replaced such ops
    CAUSE_DECOMPOSED,     // the pattern's op is gone by this stage, and has no form to match
    CAUSE_DROPPED,        // the pattern's op changes nothing, and such ops are gone
    CAUSE_FOLDED,         // this part of the pattern is a constant, which has been worked out
    CAUSE_FUSED,          // several ops of the pattern are one op of the graph
    CAUSE_UNFUSED,        // one op of the pattern is several of the graph
    CAUSE_TAKEN,          // the graph had the pattern's op here, until another rule rewrote it
    CAUSE_COUNT,
} Cause;

// One way in which the graph differs from the pattern. Those of a match form a list, the latest
// first, whose tails are shared so that backtracking costs nothing.
typedef struct Difference {
    DifferenceKind kind;
    const Pattern *pattern; // NULL for a guard
    Value found, wanted;
    Site site;           // all zeros at a root
    const Pattern *form; // the rule's call, if `pattern` is a part of one of its written-out forms
    bool is_whole;       // `found` is taken together with the rest of the written-out op it ends
    const Expr *guard;
    Value *frame; // the guard's

    Cause cause;
    uint32_t accounted; // how many ops of the pattern the cause shows the model to have had
    NodeId taken;       // for CAUSE_TAKEN: the node that had the op

    const struct Fusion *fusion; // for CAUSE_FUSED and CAUSE_UNFUSED

    uint32_t count; // of this one and the earlier ones
    bool unbinds;   // one of them left variables without a value
    const struct Difference *earlier;
} Difference;

// The node to show for a difference, or 0.
static inline NodeId difference_node(const Difference *difference) {
    bool is_argument = difference->kind == DIFFERENCE_VALUE && difference->site.node;
    return difference->found.kind == VALUE_NODE && !is_argument ? difference->found.node
                                                                : difference->site.node;
}

// The op of a value that is a call, or NULL.
static inline const Op *op_at(const Analysis *analysis, Value value) {
    const CallInfo *info =
        value.kind == VALUE_NODE ? analysis_call_info(analysis, value.node) : NULL;
    return info && info->bound_call_count ? info->bound_calls[0].op : NULL;
}

// PyTorch drops `cat` of one tensor, but a pattern for such an op is hardly meant for that.
static inline bool takes_list(const Op *op) {
    return op->signature.count && op->signature.parameters[0].is_list;
}

static inline bool is_in_place_form(const Family *form, const Family *of) {
    return starts_with(form->name, of->name) && same_text(form->name + strlen(of->name), "_");
}

#endif
