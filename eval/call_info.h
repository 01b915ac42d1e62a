// What a call means: its op, its arguments in the schema's order, and its facts. Nodes that share
// a Call, and whose inputs are of the same sorts, share a Meaning.
#ifndef RW_EVAL_CALL_INFO_H
#define RW_EVAL_CALL_INFO_H

#include "eval/facts.h"
#include "graph/graph.h"

// As much of a node's type as choosing an overload needs, and as is known without asking a host.
typedef enum Sort {
    SORT_TENSOR,
    SORT_SCALAR,
    SORT_TENSORS, // several results
    SORT_SCALARS,
    SORT_ANY,
    SORT_OBJECT, // a dtype, a device, None
    // A nested graph, by the most that running it may do.
    SORT_PURE_GRAPH,
    SORT_EFFECTFUL_GRAPH,
    SORT_OPAQUE_GRAPH,
} Sort;

typedef enum MeaningKind {
    MEANING_OP,
    MEANING_RESULT,     // picks result `index` of its one input
    MEANING_ARITHMETIC, // a Python operator on numbers
    MEANING_INPUT,
    MEANING_ATTRIBUTE,
    MEANING_OUTPUT,
    MEANING_OPAQUE,
} MeaningKind;

// A call of one overload. The operands have holes for the node's inputs.
typedef struct Reading {
    const Op *op;
    const Value *operands;
    bool commutative;
} Reading;

typedef struct Typed Typed;

typedef struct Meaning {
    Sort sort;
    uint32_t input_count;
    uint32_t id;
    MeaningKind kind;
    CallId call;
    const uint8_t *input_sorts;
    const Reading *readings; // the call itself, then those that its `matches` clauses add
    uint32_t reading_count;
    int64_t index;
    // For a call within a functionalizing wrapper: the wrapper's tag, and by parameter, which
    // result holds the argument after the call, or -1. NULL if patterns cannot see the call.
    uint32_t wrapper;
    const int32_t *written_results;
    bool is_bare;          // the wrapper stands for a plain call, and has that call's writes
    uint32_t result_count; // with the written arguments
    Facts facts;           // true whatever the types
    bool facts_need_types; // they may be more exact for a node
    bool stands_alone;     // it writes nothing, and its one result is storage of its own
    // It extends input `extended`, a tensor, if all that it may do is view it, or else update it:
    // write its elements, whatever the types, and give back that tensor or nothing.
    bool extends_input, is_update;
    uint32_t extended;
    // It writes, has an effect, changes a mode, or may tie the storages of several values together:
    // what lies far from it may depend on it.
    bool is_landmark;
    Typed *last_typed; // a cache of eval/infer.c
} Meaning;

static inline bool meaning_has_several_results(const Meaning *meaning) {
    return meaning->kind == MEANING_OP && meaning->sort != SORT_TENSOR &&
           (meaning->wrapper || op_has_several_results(meaning->readings[0].op));
}

// Whether its result may be a view of several values, or of a whole list of them.
static inline bool meaning_ties_storages(const Meaning *meaning) {
    Inputs aliases = meaning->facts.aliases;
    return aliases.count > 1 ||
           (aliases.count && meaning->input_sorts[aliases.items[0]] != SORT_TENSOR);
}

static inline bool meaning_has_out_argument(const Meaning *meaning) {
    const Signature *signature =
        meaning->kind == MEANING_OP ? &meaning->readings[0].op->signature : NULL;
    return signature && signature->positional < signature->count &&
           signature->parameters[signature->count - 1].written;
}

// eval/call_info.c
// `meaning` has its call and its inputs' sorts; this fills in the rest.
void meaning_find(Subject *subject, Meaning *meaning);
// eval/analysis.c
Sort nested_graph_sort(const Subject *outer, Graph *graph);

// eval/wrapper.c
#define BASES_KEYWORD "_all_bases"

static inline bool wrapper_hides_call(const Meaning *meaning) {
    return meaning->wrapper && !meaning->written_results;
}

// The argument of that name, or UNSET.
Value wrapper_keyword(const Call *call, const char *name);
// Reads a call of a functionalizing wrapper as a call of the op within. False if that is unknown.
bool wrapper_read(Evaluator *evaluator, const Call *call, Meaning *meaning, Reading *inner);
// A call of the wrapper, for a bound call of an op that writes.
Value wrapper_make(Evaluator *evaluator, const Expr *expr, const Reading *reading);

#endif
