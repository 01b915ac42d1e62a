// A rewrite is legal if five things are the same before it and after it. Each has a file:
//
//   types.c      Each property of a type that someone reads is unchanged.
//   versions.c   Each read that survives sees the same writes.
//   sharing.c    The values that someone compares are grouped alike, by storage and by identity.
//   effects.c    Effects and modes keep their order.
//   gradients.c  Each root depends on the same gradient sources and tangents.
//
// "Someone" is an *observer*: an op of the graph, the caller, the backward pass, or the code that a
// compiler makes of the graph. Each check holds one invariant for one observer, and says only what
// would go wrong; the table in safety.c has the reason that is reported. The checks ask origins.h
// what a value is an alias of, timelines.h what then happens to it, and assumptions.h for all that
// the graph does not say. Three observers have files of their own: backward.c, compiled_*.c, and
// eager.c for the state that eager mode keeps.
#ifndef RW_REWRITE_SAFETY_INVARIANTS_H
#define RW_REWRITE_SAFETY_INVARIANTS_H

#include "rewrite/plan/plan.h"

static inline Verdict violation(const char *why, NodeId blame) {
    return (Verdict){.why = why, .blame = blame};
}

// Asks about each operand of the nodes, and gives the first answer that is not 0.
static inline NodeId find_among_operands(Plan *plan, const IdVec *nodes,
                                         NodeId (*find)(Plan *plan, NodeId operand)) {
    NodeId found = 0;
    for (uint32_t i = 0; i < nodes->count && !found; i++)
        for (uint32_t j = 0; j < graph_input_count(plan->graph, nodes->items[i]) && !found; j++)
            found = find(plan, graph_input(plan->graph, nodes->items[i], j));
    return found;
}

// rewrite/safety/types.c
// It also fills in the plan's `retypes`, through rewrite/safety/retype.c.
Verdict check_types(Plan *plan);
Verdict plan_retypes(Plan *plan);
Verdict check_offsets(Plan *plan);
Verdict check_recorded_types(Plan *plan);
// A pre-grad graph has one type for a tensor, even if its shape changes. This gives an op after the
// node that may change it, or 0.
NodeId outdating_reshape(Plan *plan, NodeId node);

// rewrite/safety/versions.c
Verdict check_span(Plan *plan);
Verdict check_shared_writes(Plan *plan);

// rewrite/safety/backward.c
Verdict check_backward_reads(Plan *plan);

// rewrite/safety/compiled_reads.c
Verdict check_compiled_reads(Plan *plan);

// rewrite/safety/compiled_outputs.c
Verdict check_compiled_outputs(Plan *plan);

// rewrite/safety/compiled_updates.c
Verdict check_compiled_updates(Plan *plan);

// rewrite/safety/compiled_constants.c
Verdict check_compiled_constants(Plan *plan);

// rewrite/safety/compiled_writes.c
Verdict check_compiled_writes(Plan *plan);

// rewrite/safety/compiled_saves.c
Verdict check_compiled_saves(Plan *plan);

// rewrite/safety/compiled_effects.c
Verdict check_compiled_effects(Plan *plan);

// rewrite/safety/eager.c
Verdict check_cached_casts(Plan *plan);
Verdict check_inference_tensors(Plan *plan);

// rewrite/safety/sharing.c
Verdict check_sharing(Plan *plan);

// rewrite/safety/operands.c
Verdict check_operands(Plan *plan);

// rewrite/safety/effects.c
Verdict check_effects(Plan *plan);

// rewrite/safety/gradients.c
Verdict check_requires_grad(Plan *plan);
Verdict check_gradient_sources(Plan *plan);

#endif
