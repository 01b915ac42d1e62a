// Looking upwards: what the values of a rewrite are aliases of, before it and after it.
#ifndef RW_REWRITE_SAFETY_ORIGINS_H
#define RW_REWRITE_SAFETY_ORIGINS_H

#include "rewrite/plan/plan.h"

// Follows the value's sources as far as the match and its replacement go.
Origin origin_of(Plan *plan, NodeId node, AliasKind kind);
// Fills in the origins of the plan's pairs, and its `alias_changes`.
void find_origins(Plan *plan);
// Whether the new value must be an alias of just what the old one was.
bool keeps_origin(Plan *plan, const Pair *pair, AliasKind kind);

typedef enum When { BEFORE, AFTER } When;

// Where a value lies once the compiler has dropped every idle copy on the way to it.
typedef struct Location {
    NodeId base; // or 0 if it is too far to tell
    NodeId part; // the result of a split that it lies in, or 0
    bool is_copied;
} Location;

// What an input of a node is at that time.
NodeId operand_at(const Plan *plan, When when, NodeId user, uint32_t index);
// `kind` is ALIAS_COMPILED or ALIAS_RETURNED.
Location compiled_location(Plan *plan, When when, NodeId value, AliasKind kind);
// Whether the root's users may come to lie, once compiled, in storage that something else has.
bool may_move_once_compiled(Plan *plan, const Pair *pair);

#endif
