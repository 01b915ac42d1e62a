// The instances of a rule's pattern: for each choice among its alternatives, the most general
// piece of a graph that it matches.
#ifndef RW_CHECK_LINT_INSTANCE_H
#define RW_CHECK_LINT_INSTANCE_H

#include "dsl/pattern.h"
#include "graph/graph.h"

typedef enum PartKind { PART_SYMBOL, PART_CONSTANT, PART_CALL, PART_RESULT, PART_LIST } PartKind;

typedef struct Part {
    PartKind kind;
    const Pattern *pattern; // of a call, a result or a named symbol
    const OpRef *named;     // of a call: which of the pattern's ops it is
    Value constant;         // of a result, its index or UNSET
    uint32_t kinds;         // that a symbol is known to have, or 0
    VEC(struct Part *) children;
    bool open;     // a list whose items are only examples
    bool shared;   // nodes outside the match may use it
    uint32_t uses; // by other parts
    // For whoever uses the instance.
    uint32_t visits;
    Value value;
} Part;

// Start with `(Instances){.pool = pool, .rule = rule}`.
typedef struct Instances {
    Pool *pool;
    const Rule *rule;
    Part *roots[MAX_ROOTS]; // NULL for an optional root; for siblings, an open list
    bool faithful;          // false if the parts could not say all that the pattern does

    Part **slots;
    IdVec branches; // by slot: 1 + the branch that was taken
    IdVec choices, limits;
    uint32_t chosen, lists, graphs;
    bool started;
} Instances;

// Makes the next instance. False after the last.
bool instances_next(Instances *instances);

// Whether a call may be this overload of its pattern.
bool part_may_be(const Part *call, const Variant *variant);
// The part for an argument of that overload. NULL if the pattern leaves it open.
Part *part_operand(Pool *pool, const Part *call, const Variant *variant, uint32_t place);
Part *part_constant(Pool *pool, Value constant);

// check/lint/cover.c
// The call of a `matches` clause that always holds and only passes arguments on, or NULL.
const Expr *plain_equal(const Clause *clause);
// Whether the rule, at the same anchor, matches every graph that the instance stands for, and
// would not be refused for the users of a node.
bool takes_instance(Pool *pool, const Rule *earlier, const Instances *instance);

// check/lint/example.c
enum { EXAMPLE_TYPES = 7 }; // the last is what the guards seem to ask for

// Fills an empty graph with an example of the instance, whose tensors have one of several types.
void instance_graph(Instances *instance, uint32_t type, Graph *graph);

#endif
