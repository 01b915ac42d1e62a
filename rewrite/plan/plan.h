// One rewrite, from a match to its commit. Until the commit, the graph has only gained detached
// nodes and marks, so a refusal leaves nothing behind. docs/safety.md says what each check is for.
#ifndef RW_REWRITE_PLAN_PLAN_H
#define RW_REWRITE_PLAN_PLAN_H

#include "matcher/search.h"
#include "rewrite/plan/options.h"

// Kept in Node.flags, above NodeFlag's bits, while a plan lasts.
typedef enum Mark {
    MARK_SIZE_READER = 1 << 15, // works out an inner node's size, for the match alone
    MARK_MATCHED = 1 << 16,
    MARK_SHARED = 1 << 17, // matched beneath `shared`, so it may have users outside the match
    MARK_ROOT = 1 << 18,
    MARK_REPLACED = 1 << 19, // a root whose outside users get another value
    MARK_KEPT = 1 << 20,     // matched, but needed by nodes outside the match
    MARK_STAYS = 1 << 21,    // kept, or read by the replacement
    MARK_NEW = 1 << 22,      // planned, and needed by the replacement
    MARK_MOVING = 1 << 23,   // in the graph, but must move behind the new nodes
    MARK_VISITING = 1 << 24, // these two are the states of the sort in plan_place
    MARK_PLACED = 1 << 25,
    MARK_BACKWARD = 1 << 26,   // new, and depends on a tangent
    MARK_GRAD_KNOWN = 1 << 27, // may_need_grad has been asked, and the next mark is its answer
    MARK_GRAD = 1 << 28,
    MARK_WRITTEN_LATER = 1 << 29, // an origin whose storage is written after it is made
    MARK_ERASING = 1 << 30,       // plan_erases, for searches that skip marked nodes
    MARKS = 0x7FFF8000,
} Mark;

_Static_assert(NODE_EDITS < (MARKS & -MARKS), "marks lie above the flags of the graph");

// Why a match was not rewritten.
typedef struct Verdict {
    Refusal refusal;
    Allowance property;              // of a type that differs, by the word that allows it; or 0
    const char *why;                 // a clause that the blamed node's description may follow
    NodeId blame;                    // or 0
    const Expr *expr;                // the guard, or the expression with no value; or NULL
    const Type *old_type, *new_type; // where they differ
} Verdict;

#define ACCEPTED ((Verdict){0})

static inline Verdict refuse(Refusal refusal, const char *why, NodeId blame) {
    return (Verdict){.refusal = refusal, .why = why, .blame = blame};
}

// What a value is an alias of, for one AliasKind, as far as the match and its replacement show.
typedef struct Origin {
    NodeId node; // where following aliases upwards stops
    bool fresh;  // that node is made within the rewrite, and has no alias outside it
    bool sure;   // the value must be an alias of that node, and of no other
} Origin;

typedef struct Origins {
    Origin old, new;
} Origins;

// A plan follows the first two kinds: ALIAS_STORAGE and ALIAS_IDENTITY.
enum { PLANNED_ALIAS_KINDS = ALIAS_IDENTITY + 1 };

// A root, or one of its results, and the value that takes its place.
typedef struct Pair {
    NodeId old, new;
    Origins origins[PLANNED_ALIAS_KINDS];
} Pair;

// The users of a root start or stop reading an alias of `other`, which outlives the rewrite.
typedef struct AliasChange {
    const Pair *pair;
    AliasKind kind;
    NodeId other;
} AliasChange;

// A use that is to read another value.
typedef struct Rewire {
    UseId use;
    NodeId value;
} Rewire;

// A user whose type changes. `copy` is a detached node with its new type, and perhaps a new call.
typedef struct Retype {
    NodeId node, copy;
    bool shows;    // its annotation changes
    bool reshares; // it may start or stop being a view
} Retype;

// A call with TAG_ITEMWISE, of whose results only this one changes its type.
typedef struct ItemRetype {
    NodeId node;
    uint32_t index;
    const Type *type;
    bool shows;
} ItemRetype;

// A rewrite that is being considered. A run has one Plan, whose lists serve each match in turn:
//
//   1. check_users marks the matched nodes, and the roots among them.
//   2. plan_replacements evaluates the replacement into detached nodes, pairs each root with its
//      new value, and lists the uses to rewire.
//   3. The type check lists the users whose types change, and plan_place orders the new nodes.
//   4. The other checks only read the plan.
//   5. plan_commit makes the edits, unless something refused.
//   6. plan_clear takes the marks off and empties the lists.
//
// What a node is to the plan is kept as Marks on the node, so that asking costs one load.
struct Plan {
    // For the whole run.
    Analysis *analysis;
    Graph *graph;
    Memory *memory;
    Search *search;
    const RewriteOptions *options;
    Mutation mutation; // the mode in force, which may be stricter than that of the options
    uint64_t wide_budget, *wide_work; // the latter by rule; see rewrite/plan/wide.h
    Table outside_uses;               // see rewrite/plan/roots.c
    uint32_t untrained_outputs;       // see rewrite/safety/compiled_saves.c
    Table input_writers;              // see rewrite/safety/compiled_reads.c
    Table own_items;                  // see rewrite/commit.c

    // By node, for the whole run, once wanted.
    VEC(bool) overwritten;       // see rewrite/safety/gradients.c
    VEC(uint8_t) flows;          // the same
    VEC(uint8_t) input_writes;   // see rewrite/safety/timelines.c
    VEC(struct NodeMemos) memos; // see rewrite/safety/memos.c
    VEC(struct Line *) lines;    // see rewrite/plan/snowball.c

    // The match.
    const Rule *rule;    // NULL where a node gives way to its twin
    uint32_t allowances; // the rule's, and the options'
    Evaluator evaluator;
    Value *frame;  // the rule's variables
    IdVec marked;  // each node that has a Mark
    IdVec matched; // each once

    // The replacement.
    VEC(Pair) pairs;
    IdVec pair_of; // by root, if there are many: its place in `pairs`, unless that has another
    VEC(AliasChange) alias_changes;
    VEC(Rewire) rewires;
    IdVec made; // the new nodes that are needed, inputs first
    VEC(Retype) retypes;
    VEC(ItemRetype) item_retypes;

    // Where it goes.
    NodeId first, last;    // the span: from the first matched op to the last, or to `place`
    NodeId place;          // new and moving nodes go after it
    IdVec placed;          // in this order
    bool has_side_effects; // among the matched and the placed nodes

    NodeId lost_at;         // a walk from here found too many aliases to follow
    IdVec stack;            // scratch
    IdVec erased, loosened; // by the commit: nodes that are gone, and nodes that lost a user
};

// Starts the search for a rule at a node. Planned nodes begin at the analysis's `planned_from`.
void plan_start(Plan *plan, const Rule *rule, NodeId anchor, uint64_t budget);
void plan_clear(Plan *plan);

static inline void plan_mark(Plan *plan, NodeId node, uint32_t marks) {
    if (!graph_has(plan->graph, node, MARKS))
        VEC_PUSH(plan->analysis->pool, plan->marked, node);
    graph_node(plan->graph, node)->flags |= marks;
}

// Whether the node is in the graph now, and will not be afterwards.
static inline bool plan_erases(const Plan *plan, NodeId node) {
    uint32_t flags = graph_node(plan->graph, node)->flags;
    return (flags & (NODE_LIVE | MARK_MATCHED | MARK_STAYS)) == (NODE_LIVE | MARK_MATCHED);
}

// Whether a node's uses of replaced roots are to be rewired.
static inline bool plan_rewires(const Plan *plan, NodeId user) {
    return !graph_has(plan->graph, user, MARK_MATCHED) || graph_has(plan->graph, user, MARK_KEPT);
}

// Whether, after the rewrite, nothing outside it will read the node but as a replacement.
static inline bool plan_owns(const Plan *plan, NodeId node) {
    return graph_has(plan->graph, node, MARK_MATCHED | MARK_NEW) &&
           !graph_has(plan->graph, node, MARK_KEPT);
}

static inline NodeId plan_op_of(const Plan *plan, NodeId node) {
    return analysis_op_of(plan->analysis, node);
}

// The modes where a node is, or would go.
Modes plan_modes(Plan *plan, NodeId node);

// rewrite/plan/roots.c
// Marks the match, and refuses it if a node that is neither a root nor shared has another user.
Verdict check_users(Plan *plan);
// Fills in `pairs`, `rewires` and `made`.
Verdict plan_replacements(Plan *plan);
// The pair that replaces the node, or NULL.
const Pair *plan_pair_of(const Plan *plan, NodeId old);
// rewrite/plan/place.c
// Fills in the span, `place` and `placed`. It refuses a cycle.
Verdict plan_place(Plan *plan);

#endif
