// What a call means: its op, its arguments in the schema's order, and its facts. Nodes that share
// a Call, and whose inputs are of the same value classes, share a CallInfo.
#ifndef RW_EVAL_CALL_INFO_H
#define RW_EVAL_CALL_INFO_H

#include "eval/facts.h"
#include "graph/graph.h"

// As much of a node's type as choosing an overload needs, and as is known without asking a host.
typedef enum ValueClass {
    CLASS_TENSOR,
    CLASS_SCALAR,
    CLASS_TENSORS, // several results
    CLASS_SCALARS,
    CLASS_ANY,
    CLASS_OBJECT, // a dtype, a device, None
    // A nested graph, by the most that running it may do.
    CLASS_PURE_GRAPH,
    CLASS_EFFECTFUL_GRAPH,
    CLASS_OPAQUE_GRAPH,
} ValueClass;

typedef enum CallKind {
    CALL_OP,
    CALL_RESULT,     // picks result `index` of its one input
    CALL_ARITHMETIC, // a Python operator on numbers
    CALL_INPUT,
    CALL_ATTRIBUTE,
    CALL_OUTPUT,
    CALL_OPAQUE,
} CallKind;

// A call of one overload. The operands have holes for the node's inputs.
typedef struct BoundCall {
    const Op *op;
    const Value *operands;
    bool commutative;
} BoundCall;

typedef struct Typed Typed;

// All that is known of a node without its inputs' types. A graph of a million nodes has a few
// hundred of these, so binding arguments and evaluating clauses is paid for only that often. The
// automaton labels a node from its `bound_calls`, and the safety checks read its `facts`.
typedef struct CallInfo {
    ValueClass value_class;
    uint32_t input_count;
    uint32_t id;
    CallKind kind;
    CallId call;
    const uint8_t *input_classes;
    const BoundCall *bound_calls; // the call itself, then those that its `matches` clauses add
    uint32_t bound_call_count;
    int64_t index;
    // For a call within a functionalizing wrapper: the wrapper's tag, and by parameter, which
    // result holds the argument after the call, or -1. NULL if patterns cannot see the call.
    Tags wrapper;
    const int32_t *written_results;
    bool is_unwrapped;     // the wrapper stands for a plain call, and has that call's writes
    uint32_t result_count; // with the written arguments
    Facts facts;           // true whatever the types
    bool facts_need_types; // they may be more exact for a node
    bool allocates_result; // it writes nothing, and its one result is storage of its own
    // All that it does is update input `updated_input`, a tensor: write its elements, whatever the
    // types, and give back that tensor or nothing.
    bool is_update;
    uint32_t updated_input;
    bool ties_storages; // its result may be a view of several values, or of a whole list of them
    // It writes, has an effect, changes a mode or ties storages: what lies far from it may depend
    // on it.
    bool has_side_effects;
    bool is_remembered; // its `bound_calls` outlive the run: see eval/call_memo.h
    Typed *last_typed;  // a cache of eval/infer.c
} CallInfo;

// Whether its value follows from its inputs by something that the engine knows.
static inline bool call_is_computed(const CallInfo *info) {
    return info->kind == CALL_OP || info->kind == CALL_RESULT || info->kind == CALL_ARITHMETIC;
}

// Whether a pattern can match such a node: it calls an op, or picks a result.
static inline bool call_is_matchable(const CallInfo *info) {
    return info->kind == CALL_OP || info->kind == CALL_RESULT;
}

static inline bool call_has_several_results(const CallInfo *info) {
    return info->kind == CALL_OP && info->value_class != CLASS_TENSOR &&
           (info->wrapper || op_has_several_results(info->bound_calls[0].op));
}

// As `x * 0` is: arithmetic with a literal 0, other than a sum that vanishes for it.
static inline bool call_may_annihilate(const CallInfo *info) {
    const BoundCall *call = &info->bound_calls[0];
    if (!(call->op->possible_tags & TAG_VANISHES) || (info->facts.tags & TAG_VANISHES))
        return false;
    for (uint32_t i = 0; i < call->op->signature.positional; i++) {
        Value operand = call->operands[i];
        if ((operand.kind == VALUE_INT || operand.kind == VALUE_BOOL) && !operand.integer)
            return true;
    }
    return false;
}

// Whether it makes a tensor from numbers and types alone, as `zeros` and `ones_like` do.
static inline bool call_may_be_uniform(const CallInfo *info) {
    if (info->kind != CALL_OP || info->value_class != CLASS_TENSOR || facts_act(&info->facts))
        return false;
    if ((info->facts.tags & TAG_READS_TYPE_ONLY) || call_may_annihilate(info))
        return true;
    for (uint32_t i = 0; i < info->input_count; i++)
        if (info->input_classes[i] != CLASS_SCALAR && info->input_classes[i] != CLASS_OBJECT)
            return false;
    return true;
}

static inline bool call_has_out_argument(const CallInfo *info) {
    const Signature *signature = info->kind == CALL_OP ? &info->bound_calls[0].op->signature : NULL;
    return signature && signature->positional < signature->count &&
           signature->parameters[signature->count - 1].written;
}

// eval/call_info.c
// `info` has its call and its inputs' value classes; this fills in the rest.
void call_info_find(Analysis *analysis, CallInfo *info);
// eval/analysis.c
ValueClass nested_graph_class(const Analysis *outer, Graph *graph);

// eval/wrapper.c
#define BASES_KEYWORD "_all_bases"

static inline bool wrapper_hides_call(const CallInfo *info) {
    return info->wrapper && !info->written_results;
}

// The argument of that name, or UNSET.
Value wrapper_keyword(const Call *call, const char *name);
// Reads a call of a functionalizing wrapper as a call of the op within. False if that is unknown.
bool wrapper_read(Evaluator *evaluator, const Call *call, CallInfo *info, BoundCall *inner);
// A call of the wrapper, for a bound call of an op that writes.
Value wrapper_make(Evaluator *evaluator, const Expr *expr, const BoundCall *bound);

#endif
