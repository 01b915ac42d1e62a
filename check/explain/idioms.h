// What a part of a graph stands for, whatever the rules ask: an op that is written out there, or
// ops that it is a fusion of. The knowledge is in rules/explain.rw.
#ifndef RW_CHECK_EXPLAIN_IDIOMS_H
#define RW_CHECK_EXPLAIN_IDIOMS_H

#include "dsl/program.h"
#include "matcher/search.h"

// One of the fusions of rules/explain.rw, where a graph has one of its two roots.
typedef struct Fusion {
    const Pattern *other; // the root that the graph lacks
    IdVec nodes;
    uint32_t computing; // those of them that are no views
    NodeId core;        // one of those
} Fusion;

// What is known of the value of one node.
typedef struct Reading {
    const OpRef *op;     // the largest op that is written out and ends here, or NULL
    NodeId input;        // that op's first argument
    IdVec nodes;         // and the nodes of its form
    VEC(Fusion) fused;   // those whose first root is here
    VEC(Fusion) unfused; // and those whose second is
} Reading;

// The rules of rules/explain.rw, compiled on top of one run's op table, and a search of their own,
// so that a node can be read in the middle of another search.
typedef struct Idioms {
    Program program;
    Search search;
    MissHandler strict;
    Table readings; // by node
    uint64_t steps;
} Idioms;

// The names of op families that rules/explain.rw lists.
typedef struct OpLists {
    Table idle, decomposable;
} OpLists;

void op_lists_read(Pool *pool, OpLists *lists);
bool op_list_has(const Table *list, const Op *op);

// `work` and `kept` are for the search, and the caller frees them.
void idioms_init(Idioms *idioms, const Search *of_run, Pool *work, Pool *kept);
// Call when the graph has changed.
void idioms_forget(Idioms *idioms);
// Never NULL. On a very large graph, the nodes that are asked about last read as nothing.
const Reading *read_value(Idioms *idioms, Value value);

#endif
