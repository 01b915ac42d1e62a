// Rewright: a pattern-matching rewrite engine for compiler graphs.
//
// Ownership. Each rw_x_new has an rw_x_free, which accepts NULL. Objects may be freed in any order,
// though not by a callback of a call that is using them. Every function copies what it is given. A
// pointer that it returns belongs to the object that it came from, and says below how long it
// lasts.
//
// Errors. A function that can fail takes a context first, and returns false, NULL or 0 after adding
// an error to it. A NULL for an object or a string is such an error, unless it says otherwise
// below, so the result of a failed call may be passed on. Functions without a context answer 0,
// false or NULL for it. The library never prints, exits or aborts.
//
// Threads. Any object may move between threads, but is used by one at a time. Compiled rules, a
// cache, and a pipeline that is no longer being changed may be used by many at once. A thread that
// calls the library needs 1 MiB of stack for the deepest legal input, plus what its callbacks use.
#ifndef REWRIGHT_H
#define REWRIGHT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef RW_API
#define RW_API __attribute__((visibility("default")))
#endif

typedef struct rw_context rw_context;
typedef struct rw_rules rw_rules;
typedef struct rw_graph rw_graph;
typedef struct rw_pipeline rw_pipeline;
typedef struct rw_result rw_result;
typedef struct rw_cache rw_cache;

// A node of one graph. 0 is no node. Nodes that a host adds to a new graph count up from 1.
typedef uint32_t rw_node;

RW_API const char *rw_version(void);
// A digest of the engine's own sources: it differs between any two builds that may differ.
RW_API const char *rw_engine_key(void);

// ---- Contexts: where diagnostics collect ----

RW_API rw_context *rw_context_new(void);
RW_API void rw_context_free(rw_context *context);
// Every error and warning so far, as `file:line:column: error: ...` with the line and a caret.
// It lasts until the context is next used.
RW_API const char *rw_context_messages(rw_context *context);
// The same as JSON. It lasts until the context is next used.
RW_API const char *rw_context_json(rw_context *context);
// How many warnings there have been.
RW_API size_t rw_context_warnings(const rw_context *context);
RW_API void rw_context_clear(rw_context *context);

// ---- Values: the arguments of calls, parameters and externs ----

typedef enum rw_kind {
    RW_NONE,
    RW_BOOL,   // integer
    RW_INT,    // integer
    RW_REAL,   // real
    RW_STRING, // text, of `count` bytes; with 0, up to its NUL
    RW_DTYPE,  // text: "float32". One that the engine does not know is the RW_NAME "torch.TEXT"
    RW_DEVICE, // text: "cuda:0"
    RW_NAME,   // text: a named constant, "torch.strided", or an op, "aten::add.Tensor"
    RW_OPAQUE, // text: the host's label for any other object; equal labels are equal objects
    RW_ELLIPSIS,
    RW_LIST,    // `count` of items
    RW_TUPLE,   // `count` of items
    RW_SLICE,   // 3 items
    RW_DICT,    // `count` of items: key, value, key, value, ...
    RW_NODE,    // node
    RW_UNKNOWN, // to or from a callback: a value that is not known, such as a symbolic size
} rw_kind;

// A set or a named tuple in graph text is a tuple of its class's RW_NAME, an RW_TUPLE of arguments
// and an RW_DICT of keywords. Given back, it is what it was.
typedef struct rw_value {
    rw_kind kind;
    uint32_t count;
    union {
        int64_t integer;
        double real;
        const char *text; // ends in a NUL
        const struct rw_value *items;
        rw_node node;
    } as;
} rw_value;

// ---- Rules ----

typedef enum rw_stage { RW_PRE_GRAD, RW_JOINT, RW_POST_GRAD } rw_stage;

// Gives `op` declarations, in the rule language, for every overload of `name` ("demo::fused"), or
// sets `*text` to NULL. The text must last until the next callback. False stops the operation.
typedef bool rw_declare_fn(void *user, const char *name, const char **text);

RW_API rw_rules *rw_rules_new(rw_context *context);
RW_API void rw_rules_free(rw_rules *rules);

// A directory to search for imports, after the importing file's own.
RW_API bool rw_rules_add_directory(rw_context *context, rw_rules *rules, const char *path);
// Reads rules and op declarations, with their imports. "std/..." names the shipped library.
RW_API bool rw_rules_add_file(rw_context *context, rw_rules *rules, const char *path);
RW_API bool rw_rules_add_text(rw_context *context, rw_rules *rules, const char *name,
                              const char *text, size_t size);
// Sets a `param`: to a value, or from text as on a command line.
RW_API bool rw_rules_set_param(rw_context *context, rw_rules *rules, const char *name,
                               const rw_value *value);
RW_API bool rw_rules_set_param_text(rw_context *context, rw_rules *rules, const char *name,
                                    const char *text);
// Turns off each rule of that name, as `disable` does; for "std.NAME", only the library's.
RW_API bool rw_rules_disable(rw_context *context, rw_rules *rules, const char *name);
// Checks all that was added and builds the automata. The rules cannot change afterwards.
// `declare`, which may be NULL, is asked for each op that they name and nothing declares.
RW_API bool rw_rules_compile(rw_context *context, rw_rules *rules, rw_declare_fn *declare,
                             void *user);

// The rest is for compiled rules. Strings last as long as the rules do.
RW_API bool rw_rules_have_stage(const rw_rules *rules, rw_stage stage);
// A digest of what they mean: declarations and parameters, but not comments, layout or paths.
RW_API const char *rw_rules_digest(const rw_rules *rules);
// The name of each `extern`, then NULL.
RW_API const char *rw_rules_extern(const rw_rules *rules, size_t index);
// Whether an op that the rules name or declare ("demo::fused.default") may have the tag.
RW_API bool rw_rules_op_has_tag(const rw_rules *rules, const char *target, const char *tag);

// ---- Graphs ----

typedef enum rw_form {
    RW_INPUT,     // no arguments; no target, or the attribute that "lift-params" made it from
    RW_ATTRIBUTE, // target "layer.weight", or the name of a nested graph
    RW_FUNCTION,  // target "aten::add.Tensor", "aten::add", "torch.add", "operator.getitem"
    RW_METHOD,    // target "add"; the receiver is the first argument
    RW_MODULE,    // target "layer.0"
    RW_OUTPUT,    // no target, one argument; the graph's last node
} rw_form;

typedef struct rw_call {
    rw_form form;
    const char *target; // for none, a host may give NULL, and is given ""
    uint32_t count;     // of all arguments
    uint32_t keyword_count;
    const rw_value *arguments;
    const char *const *keywords; // the names of the last `keyword_count` arguments
} rw_call;

typedef enum rw_flag {
    // What an input or attribute is.
    RW_STATIC = 1 << 1, // its address is fixed
    RW_PARAMETER = 1 << 2,
    RW_TOKEN = 1 << 3,
    RW_TANGENT = 1 << 4, // a gradient that enters a joint graph
    RW_CONSTANT = 1 << 5,
    RW_DISJOINT = 1 << 6, // it shares storage with no other input or attribute
    // For any node.
    RW_PINNED = 1 << 7, // never erase it
    // What has been done to it since the latest run began. A node may be created and then erased.
    RW_CREATED = 1 << 8,
    RW_ERASED = 1 << 9,
    RW_CHANGED = 1 << 10, // its form, target or arguments
    RW_MOVED = 1 << 11,
    RW_RETYPED = 1 << 12,
    // Only for making a node: it is a number, not a tensor, whether or not it has a type.
    RW_SCALAR = 1 << 16,
} rw_flag;

// Types are text, as in PyTorch's annotations: "f32[s0, 8][8, 1]cpu", "Sym(2*s0)", "None", or
// "(f32[2], f32[3])" for several results. Strides and device may be left out. A tensor's type may
// go on with " offset=4", " grad" or " nograd", and " layout=sparse_coo".

// What a host knows better than the rules do. Any callback may be NULL. One that returns false
// stops the run with an error. What it hands back must last until the next callback. During a
// callback the graph may be read, and its symbols bounded, but it may not be changed.
typedef struct rw_host {
    size_t size; // sizeof(rw_host)
    // Asked for each op in the graph that nothing declares.
    rw_declare_fn *declare;
    // The type of a node that was added without one, or NULL. Asked once, and only when needed.
    bool (*type_of)(void *user, rw_graph *graph, rw_node node, const char **type);
    // The type of a node that a rewrite would make, from the types of its inputs, under the modes
    // in force at rw_node_origin; NULL if the call would fail. If the rewrite is refused, the
    // node's number is used again.
    bool (*infer)(void *user, rw_graph *graph, rw_node node, const char **type);
    // For `.meta("key")`. `*value` starts as None. Before two equal new nodes become one, each is
    // asked for "engine.region": its checkpoint, say. They stay apart if those differ.
    bool (*meta)(void *user, rw_graph *graph, rw_node node, const char *key, rw_value *value);
    bool (*call_extern)(void *user, rw_graph *graph, const char *name, const rw_value *arguments,
                        size_t count, rw_value *result);
    // Called now and then during a long run.
    bool (*keep_going)(void *user);
    // For the cache: text that changes whenever `declare`, `infer` or `call_extern` may answer
    // differently. Without it, a run that calls one of them is not stored. Nor is one that calls
    // `meta`, other than for a region that is None.
    const char *identity;
    // Where a node that no rule made runs: a number from 0 for each stream, memory pool or the
    // like.
    // `*zone` starts as 0. No match spans two zones, or holds a node whose zone is RW_PRESERVED.
    // Asked of the nodes of a match that passes every other check; with a cache, of all nodes.
    // A preserved output keeps the types of what it returns, whatever a rule allows. In pre-grad,
    // the output is asked first.
    bool (*zone_of)(void *user, rw_graph *graph, rw_node node, int64_t *zone);
    // The elements of an attribute with RW_CONSTANT, for guards: a list of up to 1,024 numbers in
    // row-major order, or one number that all of them equal. `*value` starts as None, for no
    // answer. A run that gets one, or that passes a constant to `call_extern`, is not stored.
    bool (*constant)(void *user, rw_graph *graph, rw_node node, rw_value *value);
    // As `infer`, for a host that leaves types to the declarations: it is asked only of a call, new
    // or not, to which they give none. It may take an input without strides to be contiguous.
    // `identity` must cover it.
    bool (*infer_undeclared)(void *user, rw_graph *graph, rw_node node, const char **type);
    // For finding the rewrite that is to blame for a fault. Only rw_pipeline_run asks, and then
    // uses no cache. `rule` has matched at `node` and passed every check: the rewrite is made at
    // once, unless `*allowed` is set to false. One that is turned down may be offered again.
    bool (*may_rewrite)(void *user, rw_graph *graph, const char *rule, rw_node node, bool *allowed);
} rw_host;

typedef enum rw_zone {
    RW_PRESERVED = -1, // the host will look for this very node again
    // Of a body's output, which is then preserved: the graph around it may write or reshape what
    // the body takes or gives.
    RW_WRITTEN_AROUND = -2,
} rw_zone;

RW_API rw_graph *rw_graph_new(rw_context *context);
// Reads what FX prints. Messages call it `name`. `choice` picks one of several graphs, from 1; with
// 0 there must be one.
RW_API rw_graph *rw_graph_read(rw_context *context, const char *name, const void *data, size_t size,
                               size_t choice);
RW_API void rw_graph_free(rw_graph *graph);
// The graph as text. It lasts until the context is next used. `size` may be NULL.
RW_API const char *rw_graph_write(rw_context *context, const rw_graph *graph, size_t *size);
RW_API bool rw_graph_verify(rw_context *context, const rw_graph *graph);

// Adds a node at the end. `name` and `type` may be NULL. The flags from RW_CREATED to RW_RETYPED
// are ignored.
RW_API rw_node rw_graph_add(rw_context *context, rw_graph *graph, const rw_call *call,
                            const char *name, const char *type, unsigned flags);
// Adds an empty graph that the attribute `name` stands for. It is freed with `graph`.
RW_API rw_graph *rw_graph_add_nested(rw_context *context, rw_graph *graph, const char *name);
// Says that low <= symbol <= high. INT64_MIN and INT64_MAX are no bound. Bounds only narrow: those
// that contradict what is known are ignored.
RW_API bool rw_graph_bound(rw_context *context, rw_graph *graph, const char *symbol, int64_t low,
                           int64_t high);

// The node after `node`, or the first for 0. 0 after the last.
RW_API rw_node rw_graph_next(const rw_graph *graph, rw_node node);
RW_API rw_node rw_graph_previous(const rw_graph *graph, rw_node node);
// Each nested graph, with the attribute that stands for it; then NULL. `name` may be NULL.
RW_API rw_graph *rw_graph_nested(const rw_graph *graph, size_t index, const char **name);

// These three return how many there are, and write the first `room` of them.
RW_API size_t rw_graph_inputs(const rw_graph *graph, rw_node *inputs, size_t room);
// The positions, among the inputs as they are now, of those that are RW_STATIC.
RW_API size_t rw_graph_static_inputs(const rw_graph *graph, size_t *positions, size_t room);
// The nodes that read `node`, once for each time that they do, in no set order.
RW_API size_t rw_node_users(const rw_graph *graph, rw_node node, rw_node *users, size_t room);

// What these two return lasts until the same function is next called with this context.
RW_API const rw_call *rw_node_call(rw_context *context, const rw_graph *graph, rw_node node);
// "?" if it is not known. During a run this may ask the host.
RW_API const char *rw_node_type(rw_context *context, rw_graph *graph, rw_node node);
// NULL if it has none. It lasts as long as the graph does.
RW_API const char *rw_node_name(const rw_graph *graph, rw_node node);
// Also for a node that has been erased.
RW_API unsigned rw_node_flags(const rw_graph *graph, rw_node node);
// For a node that a rule or pass made: the node of the first graph that it stands in for, or 0.
RW_API rw_node rw_node_origin(const rw_graph *graph, rw_node node);

// ---- Editing a graph, within a custom pass or between runs ----
//
// An edit is made whole or not at all, and fails if a node would read one that is not before it.
// Whether it keeps the graph's meaning is the caller's concern. A node keeps its number.

// Add and remove flags, of those up to RW_PINNED. A parameter is always static.
RW_API bool rw_node_mark(rw_context *context, rw_graph *graph, rw_node node, unsigned flags);
RW_API bool rw_node_unmark(rw_context *context, rw_graph *graph, rw_node node, unsigned flags);
// As rw_graph_add, but just before another node.
RW_API rw_node rw_graph_insert(rw_context *context, rw_graph *graph, rw_node before,
                               const rw_call *call, const char *name, const char *type,
                               unsigned flags);
// Gives a node another call, or another type; either may be NULL, to keep it. "?" is no type.
RW_API bool rw_node_change(rw_context *context, rw_graph *graph, rw_node node, const rw_call *call,
                           const char *type);
RW_API bool rw_node_move(rw_context *context, rw_graph *graph, rw_node node, rw_node before);
// Makes each user of `node`, other than `replacement` itself, read `replacement`.
RW_API bool rw_node_replace(rw_context *context, rw_graph *graph, rw_node node,
                            rw_node replacement);
// Removes a node that has no users, and is not pinned.
RW_API bool rw_node_erase(rw_context *context, rw_graph *graph, rw_node node);
// Forgets all nodes and comments, and frees the nested graphs, so that rw_graph_add counts up from
// 1 again.
RW_API bool rw_graph_clear(rw_context *context, rw_graph *graph);

// One of the values that an input is made of: an inner tensor of a subclass, a size, a list's item.
typedef struct rw_part {
    const char *attribute; // the graph reads it as `input.attribute`; for NULL, as `input[index]`
    const char *type;      // may be NULL
    unsigned flags;        // RW_SCALAR for a size that has no type
} rw_part;

// Puts an input for each part in the place of `input`, and writes them to `inputs`, which may be
// NULL. Tensors take on its flags; sizes do not. If the graph also reads the input whole, that node
// becomes a call of the function `rebuild` on the parts; with NULL, a list of them stands for it.
RW_API bool rw_graph_flatten(rw_context *context, rw_graph *graph, rw_node input,
                             const rw_part *parts, size_t count, const char *rebuild,
                             rw_node *inputs);

// ---- The cache: results of runs, in a folder that processes may share ----

typedef enum rw_cache_use {
    RW_CACHE_OFF,
    RW_CACHE_HIT,
    RW_CACHE_MISS,
    RW_CACHE_BYPASS, // something that the key does not cover had a say, so nothing was stored
} rw_cache_use;

// The folder is made when it is first written. The entries used least lately are removed to keep it
// within `max_bytes`; 0 stands for 1 GiB. Trouble with the folder is a warning, never an error.
RW_API rw_cache *rw_cache_new(rw_context *context, const char *folder, uint64_t max_bytes);
RW_API void rw_cache_free(rw_cache *cache);
// How many runs with this object ended in that way.
RW_API uint64_t rw_cache_count(const rw_cache *cache, rw_cache_use use);

// ---- Pipelines: what runs in each stage ----

typedef enum rw_mutation {
    RW_MUTATION_DEFAULT, // barrier in pre-grad, else off
    RW_MUTATION_BARRIER,
    RW_MUTATION_PRECISE,
    RW_MUTATION_OFF,
} rw_mutation;

typedef enum rw_option {
    RW_UNCHECKED = 1 << 0,   // accept a replacement whose type is not known
    RW_SKIP_NESTED = 1 << 1, // nested graphs only tell the effects of the ops that run them
    RW_INFERENCE = 1 << 2,   // no gradient will be taken through the graph
} rw_option;

RW_API rw_pipeline *rw_pipeline_new(rw_context *context);
RW_API void rw_pipeline_free(rw_pipeline *pipeline);

typedef enum rw_pass_status {
    RW_PASS_FAILED, // the run stops, with an error
    RW_PASS_DONE,
    RW_PASS_DONE_UNCACHED, // the graph does not hold all that it did, so the run is not stored
} rw_pass_status;

// A custom pass. It may edit the graph, but not run a pipeline on it, and must leave it an output.
typedef rw_pass_status rw_pass_fn(void *user, rw_context *context, rw_graph *graph);

// These three add a step at the end of a stage. The rules must be compiled.
RW_API bool rw_pipeline_add_rules(rw_context *context, rw_pipeline *pipeline, rw_stage stage,
                                  rw_rules *rules);
// "lift-params", "thread-effects", "drop-tokens", "freeze" or "mark-constants": see
// docs/pipelines.md.
RW_API bool rw_pipeline_add_builtin(rw_context *context, rw_pipeline *pipeline, rw_stage stage,
                                    const char *name);
// `identity` is text that changes whenever the pass may act differently on the same graph. With
// NULL or "", every stage bypasses the cache. `user` stays the caller's, and must outlast the runs.
RW_API bool rw_pipeline_add_custom(rw_context *context, rw_pipeline *pipeline, rw_stage stage,
                                   rw_pass_fn *pass, void *user, const char *identity);

RW_API bool rw_pipeline_configure(rw_context *context, rw_pipeline *pipeline, rw_stage stage,
                                  rw_mutation mutation, unsigned options);
// NULL, as at first, is no cache.
RW_API void rw_pipeline_set_cache(rw_pipeline *pipeline, rw_cache *cache);

// Runs a stage's steps on the graph, in place. `host` may be NULL. After a failure the graph is
// still valid, and holds the rewrites made so far, each of them whole. A cache hit runs no step,
// but leaves the same nodes, with the same numbers and flags, and gives the same counts.
RW_API rw_result *rw_pipeline_run(rw_context *context, const rw_pipeline *pipeline, rw_stage stage,
                                  rw_graph *graph, const rw_host *host, void *user);

// ---- Results ----

RW_API void rw_result_free(rw_result *result);
// The name of each rule that fired, or each reason for a refusal, with its count; then NULL.
// `count` may be NULL.
RW_API const char *rw_result_fired(const rw_result *result, size_t index, uint64_t *count);
RW_API const char *rw_result_refused(const rw_result *result, size_t index, uint64_t *count);
// The mode that was used: a graph with in-place ops cannot run in RW_MUTATION_OFF.
RW_API rw_mutation rw_result_mutation(const rw_result *result);
// The number of nodes, inputs and nested graphs included, before or after the run.
RW_API size_t rw_result_nodes_in(const rw_result *result);
RW_API size_t rw_result_nodes_out(const rw_result *result);
RW_API rw_cache_use rw_result_cache(const rw_result *result);

// ---- Checking and explaining rules: see docs/checker.md ----

// Adds every error and warning that the rules show by themselves. Rules that are not yet compiled
// are compiled first, with no `declare`, even if adding a file failed. False if there is an error.
RW_API bool rw_rules_check(rw_context *context, rw_rules *rules);
// Runs the `test` blocks of one file, named as when it was added, or of all files for NULL. `host`
// may be NULL. Each expectation that is not met is an error.
RW_API bool rw_rules_test(rw_context *context, const rw_rules *rules, const char *file,
                          const rw_host *host, void *user, size_t *passed, size_t *failed);

typedef enum rw_format { RW_TEXT, RW_JSON, RW_DOT, RW_HTML } rw_format;

// Rewrites the graph as rw_pipeline_run does, and says where each rule fired and where it nearly
// did; or only the rule of that name, unless `rule` is NULL. A node that was not read from text has
// its place in the model from the host's meta "stack_trace". The answer lasts until the context is
// next used. The last line of an RW_HTML page is all that it has of the graph: append that line to
// another page, and that one shows both.
RW_API const char *rw_pipeline_explain(rw_context *context, const rw_pipeline *pipeline,
                                       rw_stage stage, rw_graph *graph, const rw_host *host,
                                       void *user, const char *rule, rw_format format);
// Rewrites the graph as rw_pipeline_run does, and gives the text of the graph as it came, with the
// run's settings and all that the host answered. A run on that text needs no host to do the same.
// The text lasts until the context is next used.
RW_API const char *rw_pipeline_record(rw_context *context, const rw_pipeline *pipeline,
                                      rw_stage stage, rw_graph *graph, const rw_host *host,
                                      void *user);
// For a graph that was read from such text: the answer to "stage", to "mutation", or for an op's
// declarations to "op demo::fused". Else NULL. It lasts as long as the graph does.
RW_API const char *rw_graph_recorded(const rw_graph *graph, const char *question);
// The automaton of compiled rules, as DOT. It lasts until the context is next used.
RW_API const char *rw_rules_draw(rw_context *context, const rw_rules *rules);

// ---- For tools that test rules one by one: see docs/check-run.md ----

// Before compiling: forgets every rule that was added but this one, which becomes `once`, and
// is not disabled. Other declarations stay.
RW_API bool rw_rules_keep_only(rw_context *context, rw_rules *rules, const char *name);
// Compiled rules as JSON: their patterns, their guards and the graphs of their tests. Its "version"
// is 1. Later releases may add keys, and kinds of pattern and expression, so a reader must allow
// for those that it does not know. It lasts until the context is next used.
RW_API const char *rw_rules_describe(rw_context *context, const rw_rules *rules);
// Whether compiled rules have a `.meta(...)` outside the shipped library, and whether they name or
// declare "demo::fused".
RW_API bool rw_rules_read_meta(const rw_rules *rules);
RW_API bool rw_rules_have_op(const rw_rules *rules, const char *name);

#ifdef __cplusplus
}
#endif

#endif
