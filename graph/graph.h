// The graph IR: nodes in a list, each a Call applied to earlier nodes.
//
// A Call is a call as it was written, with holes where its arguments name nodes. Calls are
// interned, so whatever depends only on the callee and the constants is worked out once for all
// the nodes that share one. The graph does not know what any callee means.
//
// A node starts detached: it has inputs, but is in no list and counts as no one's user. Making
// nodes allocates; attaching, moving, rewiring and erasing them never does, so an edit that is
// prepared first cannot fail halfway. The id of a node that was ever attached is never reused.
#ifndef RW_GRAPH_GRAPH_H
#define RW_GRAPH_GRAPH_H

#include "graph/type.h"

typedef uint32_t CallId;
typedef uint32_t UseId; // 0 is no use

// The kinds of FX's nodes. Beside each is what a Call of that form has as its target.
typedef enum Form {
    FORM_INPUT,     // no target; its one argument, if it has one, is its default
    FORM_ATTRIBUTE, // "layer.weight", or the name of a nested graph
    FORM_FUNCTION,  // "aten::add.Tensor", "aten::add", "torch.add", "operator.add", "getattr"
    FORM_METHOD,    // "add"; the receiver is the first argument
    FORM_MODULE,    // "layer.0"
    FORM_OUTPUT,    // no target; one argument
} Form;

// Whether such a node brings a value into the graph, and so has no inputs.
static inline bool form_is_source(Form form) {
    return form == FORM_INPUT || form == FORM_ATTRIBUTE;
}

// What a node does, apart from which nodes it reads: `aten.add(_, _, alpha=2)`. Constants stand in
// `arguments` as they are, and each mention of a node is a VALUE_HOLE, at any depth. A graph has
// one copy of each distinct Call, which never changes; `id` is its place in Graph.calls. On its way
// into graph_make, and out of graph_filled_call, a Call has nodes in place of its holes.
typedef struct Call {
    Form form;
    TypeKind hint; // what the reader or the host knows of the result, without its whole type
    const char *target;
    uint32_t count; // of all arguments
    uint32_t keyword_count;
    const Value *arguments;
    const char *const *keywords; // the names of the last `keyword_count` arguments
    uint32_t input_count;        // holes are numbered from 0, in the order written
    CallId id;
    uint64_t hash; // in a graph's own copy, of all that call_identical compares
} Call;

typedef enum NodeFlag {
    NODE_LIVE = 1U << 0U, // attached, and not erased
    // What an input or an attribute is.
    NODE_STATIC = 1U << 1U,
    NODE_PARAMETER = 1U << 2U,
    NODE_TOKEN = 1U << 3U,
    NODE_TANGENT = 1U << 4U,
    NODE_CONSTANT = 1U << 5U,
    NODE_DISJOINT = 1U << 6U, // it shares storage with no other input or attribute
    NODE_PINNED = 1U << 7U,   // never erased: it binds a symbol, say
    // What has happened to it since graph_forget_edits.
    NODE_CREATED = 1U << 8U,
    NODE_ERASED = 1U << 9U,
    NODE_CHANGED = 1U << 10U, // its call or an input
    NODE_MOVED = 1U << 11U,
    NODE_RETYPED = 1U << 12U,
    NODE_EDITS = NODE_CREATED | NODE_ERASED | NODE_CHANGED | NODE_MOVED | NODE_RETYPED,
} NodeFlag;

// One application of a Call, and the value that it gives. An op with several results is one node,
// and each result is picked by a `getitem` node. A node is first detached, then live, and perhaps
// at last erased; it keeps its call and its inputs throughout. This struct holds only what every
// pass needs. All else, such as its text, its CallInfo and its label, is in arrays by NodeId.
typedef struct Node {
    CallId call;
    UseId inputs; // the first of the call's `input_count` consecutive uses
    NodeId next, previous;
    uint64_t order;   // grows along the list; any insertion may renumber
    UseId users;      // the head of the list of its uses
    uint32_t type;    // an id in `types`; 0 when no one has asked or said
    uint32_t flags;   // NodeFlags; the bits above them are for a rewrite in progress
    uint32_t storage; // for a run of rules: see rewrite/memory/storage.c
} Node;

// An edge: `user` reads `value`. It is in the value's list of uses while the user is live.
typedef struct Use {
    NodeId value, user;
    UseId next, previous; // among the uses of `value`
} Use;

// How a node was written. Any member may be zero.
typedef struct NodeText {
    const char *name;
    const char *annotation; // as written; a made node has none, and is written with its type
    const char *comment;    // the comment lines above it
    uint32_t start, end;    // its statement within Graph.source
} NodeText;

typedef struct Graph Graph;

// Set while a run is calling its host, which may then look at the graph but not change it.
typedef struct HostCall {
    void *run;    // opaque here: what the API needs to answer the host's questions
    NodeId asked; // the node whose type the host is giving, or 0
} HostCall;

// One function: a list of nodes in the order of execution, which ends in the output. Each node
// reads only earlier ones. Nodes, uses, calls and types lie in arrays and refer to each other by
// index, and all of them belong to `pool`, so a graph is freed at once and an erased node's slot is
// not reused. A nested graph, such as a branch of `cond`, is a child with arrays of its own; the
// parent refers to it only through an attribute node of that name.
struct Graph {
    Pool pool;
    Types types;
    VEC(Node) nodes; // nodes[0] closes the list into a ring
    VEC(Use) uses;
    VEC(const Call *) calls;
    Table call_table;
    VEC(NodeText) node_texts; // by node; it may be shorter than `nodes`
    IdVec origins;            // by node, from `first_origin` on; see graph_made_for
    NodeId first_origin;
    uint32_t live_count;
    bool has_storages; // some Node.storage may not be 0
    bool edited;       // some node may have one of NODE_EDITS; whoever sets such a flag sets this
    IdVec gathered;    // scratch for graph_make
    Pool scratch;

    const char *name; // of a nested graph: the attribute that stands for it
    Graph *parent;
    VEC(Graph *) children;

    HostCall host_call;
    bool in_custom_pass;               // a custom pass has the graph, and may edit it
    const Source *source;              // the text that it was read from, or NULL
    const struct SourceLayout *layout; // the text around its statements; see graph/text/layout.h
};

enum { MAX_GRAPH_DEPTH = 32, MAX_NODES = 1 << 26 };
enum { ORDER_STEP_BITS = 32 }; // between the order labels of nodes that were added at the end

#define FOR_EACH_NODE(graph, node)                                                                 \
    for (NodeId node = (graph)->nodes.items[0].next; node; (node) = (graph)->nodes.items[node].next)

#define FOR_EACH_USE(graph, node, use)                                                             \
    for (UseId use = (graph)->nodes.items[node].users; use; (use) = (graph)->uses.items[use].next)

Graph *graph_new(Report *report);
Graph *graph_add_child(Graph *graph, const char *name);
Graph *graph_child(const Graph *graph, const char *name); // or NULL
void graph_free(Graph *graph);                            // with its children
// Sends failures in this graph and its children to `report`.
void graph_set_report(Graph *graph, Report *report);

// Whether it and its children end in an output.
bool graph_is_finished(const Graph *graph);

static inline bool graph_holds(const Graph *graph, NodeId node) {
    return node && node < graph->nodes.count;
}

// Making a node moves the arrays: keep ids, not these pointers, across anything that may.
static inline Node *graph_node(const Graph *graph, NodeId node) {
    return &graph->nodes.items[node];
}

static inline const Call *graph_call(const Graph *graph, NodeId node) {
    return graph->calls.items[graph->nodes.items[node].call];
}

static inline uint32_t graph_input_count(const Graph *graph, NodeId node) {
    return graph_call(graph, node)->input_count;
}

static inline NodeId graph_input(const Graph *graph, NodeId node, uint32_t index) {
    return graph->uses.items[graph->nodes.items[node].inputs + index].value;
}

// Which of its user's inputs a use is.
static inline uint32_t graph_use_index(const Graph *graph, UseId use) {
    return use - graph->nodes.items[graph->uses.items[use].user].inputs;
}

static inline NodeId graph_user(const Graph *graph, UseId use) {
    return graph->uses.items[use].user;
}

static inline bool graph_has(const Graph *graph, NodeId node, uint32_t flags) {
    return (graph->nodes.items[node].flags & flags) != 0;
}

// If a rule made the node: the node of the original graph that it stands for. Else 0.
static inline NodeId graph_made_for(const Graph *graph, NodeId node) {
    uint32_t place = node - graph->first_origin; // it wraps round for an earlier node
    return place < graph->origins.count ? graph->origins.items[place] : 0;
}

// The node of the original graph that this one stands for: itself, unless a rule made it.
static inline NodeId graph_origin(const Graph *graph, NodeId node) {
    NodeId origin = graph_made_for(graph, node);
    return origin ? origin : node;
}

// For live nodes. Node 0 is before all others.
static inline bool graph_before(const Graph *graph, NodeId a, NodeId b) {
    return graph->nodes.items[a].order < graph->nodes.items[b].order;
}

static inline NodeId graph_last(const Graph *graph) {
    return graph->nodes.items[0].previous;
}

// How many nodes an array that is kept by node should have room for, so that it seldom moves.
static inline size_t graph_room(const Graph *graph) {
    return (size_t)graph->nodes.count + graph->nodes.count / 4 + 64;
}

// NULL when no one has asked or said.
static inline const Type *graph_type(const Graph *graph, NodeId node) {
    return graph->types.all.items[graph->nodes.items[node].type];
}

NodeText graph_node_text(const Graph *graph, NodeId node);
void graph_set_node_text(Graph *graph, NodeId node, NodeText written); // borrows the strings

// For the newest node, or for one that has been given an origin, which allocates nothing.
void graph_set_origin(Graph *graph, NodeId node, NodeId origin);

// Makes a detached node. The arguments of `written` hold NODE values where holes will be.
NodeId graph_make(Graph *graph, const Call *written);
// The graph's one copy of a call that already has its holes.
CallId graph_intern_call(Graph *graph, const Call *call);
// These take a call by its contents, whichever graph it is of.
bool call_identical(const Call *a, const Call *b);
Call call_copy(Pool *pool, const Call *call);
// Makes a detached node from a call of this graph.
NodeId graph_make_from(Graph *graph, CallId call, const NodeId *inputs);
// Forgets the nodes from `first` on. None of them was ever attached.
void graph_discard_from(Graph *graph, NodeId first);

// A part of a node's call, with its holes filled. New items go in `pool`.
Value graph_fill_items(const Graph *graph, NodeId node, Value part, Pool *pool);

static inline Value graph_fill(const Graph *graph, NodeId node, Value part, Pool *pool) {
    if (part.kind == VALUE_HOLE)
        return value_node(graph_input(graph, node, part.count));
    return part.has_holes ? graph_fill_items(graph, node, part, pool) : part;
}

// The whole call, with its holes filled.
Call graph_filled_call(const Graph *graph, NodeId node, Pool *pool);

// With `after` 0, these put the node first.
void graph_attach(Graph *graph, NodeId node, NodeId after);
void graph_move(Graph *graph, NodeId node, NodeId after);
// Makes a use, by a live node, read another value.
void graph_rewire(Graph *graph, UseId use, NodeId value);
// Removes a node that has no users, or that is attached again at once. Its inputs can still be
// read.
void graph_erase(Graph *graph, NodeId node);
// Clears NODE_EDITS everywhere, nested graphs too.
void graph_forget_edits(Graph *graph);

// Fails, naming the node, unless the graph and its children keep every invariant above.
void graph_verify(const Graph *graph);

#endif
