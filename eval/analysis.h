// A graph as the rules see it: what each node means, its type, and what it may write or alias.
// All of it is worked out on demand, remembered for the run, and kept out of the graph.
#ifndef RW_EVAL_ANALYSIS_H
#define RW_EVAL_ANALYSIS_H

#include "eval/call_info.h"
#include "graph/graph.h"

// The key of `meta` for a node's checkpoint and the like. Nodes that differ in it stay
// apart.
#define REGION_KEY "engine.region"

// The zone of a body's output, if the graph around it may write its operands or results.
enum { ZONE_WRITTEN_AROUND = -2 };

// What the host knows. Any function may be NULL, and any may fail.
typedef struct Host {
    void *user;
    Declarer *declare;
    const Type *(*type_of)(void *user, Analysis *analysis, NodeId node); // or NULL
    const Type *(*infer)(void *user, Analysis *analysis, NodeId node);   // or NULL
    Value (*meta)(void *user, Analysis *analysis, NodeId node, const char *key);
    Value (*call_extern)(void *user, Analysis *analysis, const char *name, Value arguments);
    Value (*constant)(void *user, Analysis *analysis, NodeId node);
    void (*poll)(void *user);
    int64_t (*zone_of)(void *user, Analysis *analysis, NodeId node); // below 0 if it is preserved
    // For a call that nothing else gives a type.
    const Type *(*infer_undeclared)(void *user, Analysis *analysis, NodeId node); // or NULL
} Host;

// A host that has only the functions that `host` has, each replaced by the one of `watchers`, which
// must have them all. Those get `user`, and pass the question on.
Host host_watched(const Host *host, const Host *watchers, void *user);

typedef struct NodeInfo {
    uint32_t info; // its place in `call_infos`
    uint32_t type; // 0 until it is asked for
} NodeInfo;

// Something that has been worked out of a node's elements. See elements/account.h.
typedef struct Conclusion {
    bool holds;
    VEC(struct Conclusion *) dependents; // those that were worked out from it
} Conclusion;

// The grad mode and autocast state at a place in the graph.
typedef struct Modes {
    Truth grad_off;
    Truth autocast;
    bool inference; // new tensors may be inference tensors
} Modes;

// What a value may have from all its inputs.
typedef enum Inherited {
    INHERITED_CONSTANT, // it is the same in every call of the graph
    INHERITED_UNIFORM, // a compiler may find that it holds one number throughout: zeros_like(x) + 1
    INHERITED_COUNT,
} Inherited;

// What one run knows of one graph. The graph holds only calls as they were written and the types
// that were stated; this holds each node's CallInfo and its worked-out type, in arrays by node, and
// the memos behind them. It also makes the detached nodes of a replacement, so that those can be
// asked about like any others. It lasts for one run of rules or one pass, in that run's pool.
struct Analysis {
    Graph *graph;
    OpTable *ops;
    const Host *host; // not NULL
    Stage stage;
    bool for_inference; // in pre-grad, a value needs a gradient only if its type says so
    Pool *pool;         // for the whole run: the op table's
    Pool *scratch;      // released by whoever marked it

    VEC(NodeInfo) nodes;
    VEC(CallInfo *) call_infos;
    IdVec plain_call_infos; // by call, for when every input is a tensor; 0 until it is met
    Table call_info_table;
    Tags seen_tags; // of every CallInfo so far
    bool seen_writes;
    bool caller_writes; // see analysis_let_caller_write
    Table typed;        // what is known of a CallInfo, given its inputs' types
    Table emitted;      // see eval/emitted.h
    Table answers;      // see eval/answers.c
    IdVec stack;
    VEC(uint8_t) inherited[INHERITED_COUNT]; // by node: 0 until asked
    // See elements/account.h.
    struct Accountant *accountant; // NULL until a guard asks for elements
    Table accounts;                // each begins with a Conclusion

    NodeId planned_from; // the nodes from this one on are being planned
    NodeId origin;       // of those nodes
    Modes modes;         // where they would go
    const OpRef *operators[OPERATOR_PLUS];
    Table size_sources; // where the graph's inputs offer each symbolic size
    bool has_size_sources;
};

// Finds the CallInfo of every node.
void analysis_init(Analysis *analysis, Graph *graph, OpTable *ops, const Host *host, Stage stage,
                   Pool *scratch);
// The same, but leaves it to the caller to resolve the nodes, in graph order.
void analysis_start(Analysis *analysis, Graph *graph, OpTable *ops, const Host *host, Stage stage,
                    Pool *scratch);
// Finds the CallInfo of a node that is new, or has a new call. Its inputs have theirs.
void analysis_resolve(Analysis *analysis, NodeId node);
// Has a call of a functionalizing wrapper stand for the plain call of its op.
void analysis_take_as_unwrapped(Analysis *analysis, NodeId node);
// Has the output stand for a caller that writes all that the graph takes and gives.
void analysis_let_caller_write(Analysis *analysis);

static inline const CallInfo *analysis_call_info(const Analysis *analysis, NodeId node) {
    return analysis->call_infos.items[analysis->nodes.items[node].info];
}

static inline bool analysis_is_result(const Analysis *analysis, NodeId node) {
    return analysis_call_info(analysis, node)->kind == CALL_RESULT;
}

// The op that a result belongs to, through any nesting; any other node itself.
static inline NodeId analysis_op_of(const Analysis *analysis, NodeId node) {
    while (analysis_is_result(analysis, node))
        node = graph_input(analysis->graph, node, 0);
    return node;
}

// See CallInfo.is_update.
static inline NodeId analysis_updated_input(const Analysis *analysis, NodeId node) {
    return graph_input(analysis->graph, node, analysis_call_info(analysis, node)->updated_input);
}

// eval/infer.c
const Type *scalar_type(Types *types, Value value);
bool same_shape(const Type *a, const Type *b);
// The type that an op's `returns` clauses give, whatever its annotation says.
const Type *analysis_declared_type(Analysis *analysis, NodeId node);
// The type of a call when the host does not infer it.
const Type *analysis_own_type(Analysis *analysis, NodeId node);
const Type *analysis_type_slowly(Analysis *analysis, NodeId wanted);

// Never NULL, but it may be of kind TYPE_UNKNOWN.
static inline const Type *analysis_type(Analysis *analysis, NodeId node) {
    uint32_t id = analysis->nodes.items[node].type;
    return id ? analysis->graph->types.all.items[id] : analysis_type_slowly(analysis, node);
}

// The facts of a node's CallInfo, made more exact by its inputs' types.
const Facts *analysis_typed_facts(Analysis *analysis, NodeId node);

static inline const Facts *analysis_facts(Analysis *analysis, NodeId node) {
    const CallInfo *info = analysis_call_info(analysis, node);
    return info->facts_need_types ? analysis_typed_facts(analysis, node) : &info->facts;
}

// eval/nodes.c
// A detached node, with its CallInfo.
NodeId analysis_make(Analysis *analysis, const Call *call);
NodeId analysis_make_from(Analysis *analysis, CallId call, const NodeId *inputs);
// How many results an op with several has, or -1 if that is not known.
int64_t analysis_result_count(Analysis *analysis, NodeId node);
// A node that picks that result: one in the graph, or else a detached one.
NodeId analysis_result(Analysis *analysis, NodeId node, int64_t index);
NodeId analysis_make_result(Analysis *analysis, NodeId node, int64_t index);
// Which result a RESULT node picks, counted from the first where that is known.
int64_t analysis_result_index(Analysis *analysis, NodeId result);
// The index of the result that holds a wrapped call's written argument, or -1.
int64_t analysis_written_result(const Analysis *analysis, NodeId node, const char *name);
// Whether two nodes stand for one value: they are the same, or pick the same result or attribute.
bool analysis_same_node(Analysis *analysis, NodeId a, NodeId b);
// Call when a node's elements or type may change. What was worked out from them is forgotten.
void analysis_forget_elements(Analysis *analysis, NodeId node);
// Call when one value gives way to another.
void analysis_note_replacement(Analysis *analysis, NodeId old, NodeId replacement);

// eval/inherited.c
bool analysis_inherits(Analysis *analysis, Inherited property, NodeId node);
// Call once the replacement has the old value's users.
void analysis_pass_on_inherited(Analysis *analysis, NodeId old, NodeId replacement);

static inline bool analysis_is_constant(Analysis *analysis, NodeId node) {
    return analysis_inherits(analysis, INHERITED_CONSTANT, node);
}

static inline bool analysis_may_be_uniform(Analysis *analysis, NodeId node) {
    return analysis_inherits(analysis, INHERITED_UNIFORM, node);
}

#endif
