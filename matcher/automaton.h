// The automaton that all rules of a stage share: a bottom-up tree automaton.
//
// An item is a call pattern with its variables forgotten, so that a sub-pattern that many rules
// have is one item. A node's state is the set of items that may match at it, and follows from its
// CallInfo and its inputs' states. One pass from first node to last labels the graph, at one table
// lookup a node however many rules there are. Commutativity and alternatives make no copies: they
// are decided within a transition.
//
// The full table could be exponential, so runs build only the transitions that their graphs need
// (matcher/labels.h). What is compiled here is the index that makes building one cheap: each item
// is filed under its op and its rarest demand on an argument. A state says which rules are worth a
// search (matcher/search.h), which alone decides variables, kinds and guards.
#ifndef RW_MATCHER_AUTOMATON_H
#define RW_MATCHER_AUTOMATON_H

#include "dsl/program.h"

// One overload of an item, as it is filed in a Bucket.
typedef struct Candidate {
    const CallPattern *call;
    const Variant *variant;
    const struct Candidate *next;
} Candidate;

typedef struct Bucket {
    const Candidate *first;
    uint32_t count;
} Bucket;

typedef struct Item {
    const Pattern *pattern;  // one of those that it stands for; NULL if the stage has none
    VEC(const Rule *) rules; // those that are anchored at it
} Item;

// The part of the automaton that depends only on the rules. It is read-only once it is built, so
// runs on several threads share it; states and transitions lie in the cache that a run borrows.
typedef struct Automaton {
    const Program *program;
    Stage stage;
    Item *items;
    uint32_t item_count;
    Bucket *by_op; // every candidate of each op
    uint32_t op_count;
    Table by_demand; // Buckets, by demand_key
    uint32_t rule_count;
    uint32_t depth; // of the deepest pattern
    bool has_once;
    VEC(int64_t) phases; // those that have rules, in order
} Automaton;

void automaton_build(Automaton *automaton, const Program *program, Stage stage);

// A demand is an item that an argument must match, a constant that it must be, or 0 for none.
static inline uint64_t demand_of_item(uint32_t item) {
    return (uint64_t)item + 1;
}

static inline uint64_t demand_key(const Op *op, uint64_t demand) {
    return hash_mix(hash_mix(1, op->id), demand);
}

#endif
