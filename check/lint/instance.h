// The instances of a rule's pattern: for each choice among its alternatives, the most general
// piece of a graph that it matches.
#ifndef RW_CHECK_LINT_INSTANCE_H
#define RW_CHECK_LINT_INSTANCE_H

#include "dsl/pattern.h"
#include "graph/graph.h"

typedef enum PartKind { PART_SYMBOL, PART_CONSTANT, PART_CALL, PART_RESULT, PART_LIST } PartKind;

// A node of an instance, which is a DAG: a variable that the pattern uses twice is one part with
// two uses. A symbol stands for any value, and equals only itself.
typedef struct InstancePart {
    PartKind kind;
    const Pattern *pattern; // of a call, a result or a named symbol
    const OpRef *named;     // of a call: which of the pattern's ops it is
    Value constant;         // of a result, its index or UNSET
    uint32_t kinds;         // that a symbol is known to have, or 0
    VEC(struct InstancePart *) children;
    bool open;     // a list whose items are only examples
    bool shared;   // nodes outside the match may use it
    uint32_t uses; // by other parts
    // Scratch space for the code that walks the instance.
    uint32_t visits;
    Value value;
} InstancePart;

// An iterator over the instances of a rule, and the current one. Each `|`, and each choice of op,
// is a digit of a counter (`choices`, below `limits`), and each instance is built afresh from one
// value of it. Start with `(Instances){.pool = pool, .rule = rule}`.
typedef struct Instances {
    Pool *pool;
    const Rule *rule;
    InstancePart *roots[MAX_ROOTS]; // NULL for an optional root; for siblings, an open list
    bool faithful;                  // false if the parts could not say all that the pattern does

    InstancePart **slots;
    IdVec branches; // by slot: 1 + the branch that was taken
    IdVec choices, limits;
    uint32_t chosen, lists, graphs;
    bool started;
} Instances;

// Makes the next instance. False after the last.
bool instances_next(Instances *instances);

// Whether a call may be this overload of its pattern.
bool part_may_be(const InstancePart *call, const Variant *variant);
// The part for an argument of that overload. NULL if the pattern leaves it open.
InstancePart *part_operand(Pool *pool, const InstancePart *call, const Variant *variant,
                           uint32_t place);
InstancePart *part_constant(Pool *pool, Value constant);

// check/lint/subsumption.c
// The call of a `matches` clause that always holds and only passes arguments on, or NULL.
const Expr *plain_equal(const Clause *clause);
// Whether the rule, at the same anchor, matches every graph that the instance stands for, and
// would not be refused for the users of a node.
bool subsumes_instance(Pool *pool, const Rule *earlier, const Instances *instance);

// check/lint/example.c
enum { EXAMPLE_TYPES = 7 }; // the last is what the guards seem to ask for

// Fills an empty graph with an example of the instance, whose tensors have one of several types.
void instance_graph(Instances *instance, uint32_t type, Graph *graph);

#endif
