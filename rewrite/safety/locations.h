// Where values lie once the graph is compiled.
//
// Inductor drops a copy that changes nothing, and runs an op that works on a copy in place if no
// later node reads the original. It looks neither at that op's other operands nor at writes to what
// was copied. So the checks for compiled code take such a copy for a view, and refuse where the
// rewrite would bring about one of those faults. Where the graph has it already, they do not.
#ifndef RW_REWRITE_SAFETY_LOCATIONS_H
#define RW_REWRITE_SAFETY_LOCATIONS_H

#include "rewrite/plan/plan.h"

typedef enum When { BEFORE, AFTER } When;

// Where a value lies once the compiler has dropped every idle copy on the way to it.
typedef struct Location {
    NodeId base; // or 0 if it is too far to tell
    NodeId part; // the result of a split that it lies in, or 0
    NodeId wait; // the nearest `wait_tensor` on the way, or 0
    NodeId copy; // the farthest copy on the way, or 0. If that is not idle, the value lies there
    uint32_t copies; // on the way
    bool has_views;  // the same
    bool is_far;     // the way is long, and a memo gave the rest of it
} Location;

// Where a root's users find their operand.
typedef struct Move {
    Location before, after;
} Move;

// `kind` is ALIAS_COMPILED or ALIAS_RETURNED.
Location locate_value(Plan *plan, When when, NodeId value, AliasKind kind);
// Of what an input of the node is at that time.
Location locate_operand(Plan *plan, When when, NodeId user, uint32_t index);

// Whether the root's users may come to lie in storage that something else has.
bool may_move_once_compiled(Plan *plan, const Pair *pair);
Move root_move(Plan *plan, const Pair *pair, AliasKind kind);

// An input that the graph updates anyway, and in which what lies there may therefore be computed;
// or 0. If that is too far to tell, the output node after the rewrite, and 0 before it.
NodeId reused_input(Plan *plan, When when, Location location);

// Of an alias in compiled code: whether the graph gives it storage of its own.
bool is_copy(Plan *plan, NodeId alias);
// Such a call gives back its operand, and Inductor takes the result for a tensor of its own.
bool is_wait(Plan *plan, NodeId node);
// Whether the operand may be read once the graph's inputs have been updated.
bool reads_late(Plan *plan, NodeId reader, uint32_t operand);

Verdict shared_with_caller(Plan *plan);

#endif
