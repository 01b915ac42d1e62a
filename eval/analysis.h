// A graph as the rules see it: what each node means, its type, and what it may write or alias.
// All of it is worked out on demand, remembered for the run, and kept out of the graph.
#ifndef RW_EVAL_ANALYSIS_H
#define RW_EVAL_ANALYSIS_H

#include "eval/call_info.h"
#include "graph/graph.h"

// What the host knows. Any function may be NULL, and any may fail.
typedef struct Host {
    void *user;
    Declarer *declare;
    const Type *(*type_of)(void *user, Subject *subject, NodeId node); // or NULL
    const Type *(*infer)(void *user, Subject *subject, NodeId node);   // or NULL
    Value (*meta)(void *user, Subject *subject, NodeId node, const char *key);
    Value (*call_extern)(void *user, Subject *subject, const char *name, Value arguments);
    void (*poll)(void *user);
} Host;

typedef struct NodeInfo {
    uint32_t meaning;
    uint32_t type; // 0 until it is asked for
} NodeInfo;

// The grad mode and autocast state at a place in the graph.
typedef struct Modes {
    Truth grad_off;
    Truth autocast;
} Modes;

struct Subject {
    Graph *graph;
    OpTable *ops;
    const Host *host; // not NULL
    Stage stage;
    Pool *pool;    // for the whole run: the op table's
    Pool *scratch; // released by whoever marked it

    VEC(NodeInfo) nodes;
    VEC(Meaning *) meanings;
    IdVec plain_meanings; // by call, for when every input is a tensor; 0 until it is met
    Table meaning_table;
    uint32_t seen_tags; // of every meaning so far
    bool seen_writes;
    Table typed;   // what is known of a meaning, given its inputs' types
    Table emitted; // see eval/emitted.h
    IdVec stack;
    VEC(uint8_t) constness; // by node: 0 until asked

    NodeId planned_from; // the nodes from this one on are being planned
    NodeId origin;       // of those nodes
    Modes modes;         // where they would go
    const OpRef *operators[OPERATOR_PLUS];
    Table size_sources; // where the graph's inputs offer each symbolic size
    bool has_size_sources;
};

// Finds the meaning of every node.
void subject_init(Subject *subject, Graph *graph, OpTable *ops, const Host *host, Stage stage,
                  Pool *scratch);
// The same, but leaves it to the caller to resolve the nodes, in graph order.
void subject_start(Subject *subject, Graph *graph, OpTable *ops, const Host *host, Stage stage,
                   Pool *scratch);
// Finds the meaning of a node that is new, or has a new call. Its inputs have theirs.
void subject_resolve(Subject *subject, NodeId node);
// Has a call of a functionalizing wrapper stand for the plain call of its op.
void subject_take_as_bare(Subject *subject, NodeId node);

static inline const Meaning *subject_meaning(const Subject *subject, NodeId node) {
    return subject->meanings.items[subject->nodes.items[node].meaning];
}

static inline bool subject_is_result(const Subject *subject, NodeId node) {
    return subject_meaning(subject, node)->kind == MEANING_RESULT;
}

// The input that the node extends; see Meaning.extends_input.
static inline NodeId subject_extended(const Subject *subject, NodeId node) {
    return graph_input(subject->graph, node, subject_meaning(subject, node)->extended);
}

// On a large graph, visiting a list of nodes would mostly wait for memory. This fetches one that is
// due soon, with its neighbours, and returns it or 0. `next` is due now, of `left`, and `step`
// leads to the one after it. GCC would drop a call that only prefetches.
__attribute__((always_inline)) static inline NodeId
subject_prefetch(const Subject *subject, const NodeId *next, uint32_t left, ptrdiff_t step) {
    enum { FAR = 6, NEAR = 3, BEFORE = 4, AFTER = 2 };
    const Graph *graph = subject->graph;
    NodeId far = left > FAR ? next[FAR * step] : 0;
    if (far < BEFORE || far + AFTER >= graph->nodes.count)
        return 0;
    for (NodeId node = far - BEFORE; node <= far + AFTER; node++)
        __builtin_prefetch(graph_node(graph, node));
    __builtin_prefetch(subject->nodes.items + far - BEFORE);
    __builtin_prefetch(subject->nodes.items + far + AFTER);

    UseId inputs = graph_node(graph, next[NEAR * step])->inputs;
    if (inputs < 2 * BEFORE || inputs + BEFORE > graph->uses.count)
        return far;
    for (UseId use = inputs - 2 * BEFORE; use <= inputs + BEFORE; use += BEFORE)
        __builtin_prefetch(graph->uses.items + use);
    return far;
}

// eval/infer.c
const Type *scalar_type(Types *types, Value value);
bool same_shape(const Type *a, const Type *b);
// The type that an op's `returns` clauses give, whatever its annotation says.
const Type *subject_declared_type(Subject *subject, NodeId node);
const Type *subject_type_slowly(Subject *subject, NodeId wanted);

// Never NULL, but it may be of kind TYPE_UNKNOWN.
static inline const Type *subject_type(Subject *subject, NodeId node) {
    uint32_t id = subject->nodes.items[node].type;
    return id ? subject->graph->types.all.items[id] : subject_type_slowly(subject, node);
}

// The facts of a node's meaning, made more exact by its inputs' types.
const Facts *subject_typed_facts(Subject *subject, NodeId node);

static inline const Facts *subject_facts(Subject *subject, NodeId node) {
    const Meaning *meaning = subject_meaning(subject, node);
    return meaning->facts_need_types ? subject_typed_facts(subject, node) : &meaning->facts;
}

// eval/nodes.c
// A detached node, with its meaning.
NodeId subject_make(Subject *subject, const Call *call);
NodeId subject_make_from(Subject *subject, CallId call, const NodeId *inputs);
// How many results an op with several has, or -1 if that is not known.
int64_t subject_result_count(Subject *subject, NodeId node);
// A node that picks that result: one in the graph, or else a detached one.
NodeId subject_result(Subject *subject, NodeId node, int64_t index);
NodeId subject_make_result(Subject *subject, NodeId node, int64_t index);
// Which result a RESULT node picks, counted from the first where that is known.
int64_t subject_result_index(Subject *subject, NodeId result);
// The index of the result that holds a wrapped call's written argument, or -1.
int64_t subject_written_result(const Subject *subject, NodeId node, const char *name);
// Whether two nodes stand for one value: they are the same, or pick the same result or attribute.
bool subject_same_node(Subject *subject, NodeId a, NodeId b);
bool subject_is_constant(Subject *subject, NodeId node);
// Call when one value gives way to another.
void subject_note_replacement(Subject *subject, NodeId old, NodeId replacement);

#endif
