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

// A key for tables, which is the same for two nodes that pick one result.
uint64_t value_key(Plan *plan, NodeId node);

// How often new nodes read a node, or it is a replacement itself.
uint32_t replacement_reads(const Plan *plan, NodeId node);

#endif
