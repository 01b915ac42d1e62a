// What the entry points share. Each of them has this shape, and does its work in other functions:
//
//     if (!GIVEN(context, graph))
//         return false;
//     Entry entry;
//     entry_open(&entry, context, pool, graph);
//     if (setjmp(entry.trap))
//         return entry_failed(&entry);
//     ...
//     return entry_close(&entry);
#ifndef RW_API_API_H
#define RW_API_API_H

#include "passes/pipeline.h"
#include "rewright.h"

// Memory for what one function hands back, which lasts until that function is next called.
typedef enum ReturnBuffer {
    RETURN_MESSAGES,
    RETURN_TEXT,
    RETURN_CALL,
    RETURN_TYPE,
    RETURN_WORK,
    RETURN_COUNT
} ReturnBuffer;

// One thread's state between calls: the diagnostics so far, and the memory of the strings and
// structs that the library has handed back. Graphs, rules and pipelines belong to no context.
struct rw_context {
    Report report; // first, for context_of
    Pool buffers[RETURN_COUNT];
    PoolMark buffer_starts[RETURN_COUNT];
};

// One call into the library, on its entry point's stack. While it is open, failures in the pool and
// the graph that the call works on go to the context's report, and jump to `trap`. A host's
// callback may call in again, with any context, so an entry keeps the trap and the reports that it
// displaced, and closing it puts them back.
typedef struct Entry {
    jmp_buf trap;
    Report *report;
    jmp_buf *outer_trap;
    Pool *pool;
    Report *pool_report;
    Graph *graph;
    Report *graph_report; // NULL, unless this call is within another that has the graph
    Graph *family;        // the outermost graph, after entry_take_family
} Entry;

// Whether none of these parameters, of which `context` is the first, is NULL. If one is, there is
// an error that names it.
#define GIVEN(...)                                                                                 \
    all_given(context, __func__, #__VA_ARGS__, (const void *[]){__VA_ARGS__},                      \
              COUNT_OF(((const void *[]){__VA_ARGS__})))

// Adds the error for one of `names`, which are written "a, b, c".
void refuse_null(rw_context *context, const char *function, const char *names, size_t index);

static inline bool all_given(rw_context *context, const char *function, const char *names,
                             const void *const *pointers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!pointers[i]) {
            refuse_null(context, function, names, i);
            return false;
        }
    }
    return true;
}

// Sends failures in the pool and in the graph, either of which may be NULL, to the context.
void entry_open(Entry *entry, rw_context *context, Pool *pool, const rw_graph *graph);
// The same for every graph that the entry's is nested in or with, and for those that are added.
void entry_take_family(Entry *entry);
bool entry_close(Entry *entry);  // true
bool entry_failed(Entry *entry); // false
void *entry_failed_null(Entry *entry);
// Fails with "FUNCTION: PROBLEM" unless the caller kept to the contract.
void entry_require(const Entry *entry, bool holds, const char *function, const char *problem);
// Puts the diagnostics in order of place, unless an outer call is still adding to them.
void entry_sort_diagnostics(const Entry *entry);
// Empties the buffer and returns it. What was last handed back from it is no longer valid.
Pool *context_return_buffer(rw_context *context, ReturnBuffer buffer);

static inline rw_context *context_of(Report *report) {
    return (rw_context *)report;
}

static inline Graph *graph_of(const rw_graph *graph) {
    return (Graph *)graph;
}

static inline bool is_stage(rw_stage stage) {
    return (unsigned)stage < STAGE_COUNT;
}

// api/convert.c: what a host gives for a node, checked. Failures name `function`.
enum {
    HOST_FLAGS =
        RW_STATIC | RW_PARAMETER | RW_TOKEN | RW_TANGENT | RW_CONSTANT | RW_DISJOINT | RW_PINNED
};

void require_editable(const Entry *entry, const char *function);
const Type *type_from_host(const Entry *entry, const char *function, const char *text); // or NULL
TypeKind hint_from_host(const Type *type, unsigned flags);
uint32_t flags_from_host(unsigned flags);
// Its arguments are in the graph's scratch pool. The nodes that it reads must come before `before`,
// unless that is 0.
Call call_from_host(const Entry *entry, const char *function, const rw_call *given, NodeId before);
// Adds a node before `before`, or for 0 at the end.
NodeId node_from_host(const Entry *entry, const char *function, NodeId before, const rw_call *given,
                      const char *name, const char *type, unsigned flags);

// Copies the value into the pool. Its nodes must be live in `graph`; with NULL there may be none.
Value value_from_host(Pool *pool, const Graph *graph, const rw_value *value);
rw_value value_for_host(Pool *pool, Value value);

// Presents a host's public callbacks as the engine's Host. Each function of `host` converts its
// arguments, calls the host, and fails the run if the host asks to stop.
typedef struct Bridge {
    Host host;
    Watcher watcher; // for `may_rewrite`
    rw_host callbacks;
    void *user;
    Report *report;
} Bridge;

// `callbacks` may be NULL. The bridge must not move afterwards.
void bridge_init(Bridge *bridge, Report *report, const rw_host *callbacks, void *user);

// api/pipeline.c
// Fails unless the stage can run on the entry's graph, and sets up the bridge.
void prepare_run(Entry *entry, const char *function, rw_stage stage, Bridge *bridge,
                 const rw_host *host, void *user);

#endif
