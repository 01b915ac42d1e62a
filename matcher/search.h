// Finding the matches of one rule at one node, one after another, by backtracking.
//
// The machine keeps a list of goals, a stack of choices, and a trail of the variables that were
// set. Alternatives and commutativity push a choice; a goal that fails returns to the latest one.
// The automaton's labels prune every choice that the ops and constants beneath it rule out. Nothing
// recurses, so lists may be of any length.
#ifndef RW_MATCHER_SEARCH_H
#define RW_MATCHER_SEARCH_H

#include "matcher/equal.h"
#include "matcher/labels.h"

typedef struct Goal Goal;

// An op or result node that the pattern matched. A node may be listed more than once.
typedef struct Matched {
    NodeId node;
    bool shared;
    const Pattern *pattern;
} Matched;

// The guards of a named pattern that the match went through, and those before them.
typedef struct Pending {
    const ExprVec *guards;
    const struct Pending *earlier;
} Pending;

// A point to come back to: the goals to go on with, and how much of each stack to keep.
typedef struct Choice {
    const Goal *goals;
    PoolMark mark;
    uint32_t trail, matched;
    const Pending *pending;
} Choice;

// An entry of the trail: what a slot held before it was set.
typedef struct Undo {
    uint32_t slot;
    Value value;
} Undo;

typedef struct Search Search;

// Lets an explanation take a difference for a match. Each returns whether the search goes on.
typedef struct MissHandler {
    // `wanted` is the constant, or what a repeated variable holds; else it is UNSET.
    bool (*value)(Search *search, const Goal *goal, Value wanted);
    bool (*guard)(Search *search, const Expr *guard); // of one item of a list, or of a form
} MissHandler;

// One of the nodes that a root of the form `[p for x in xs]` matches, with what it bound.
typedef struct Sibling {
    uint64_t order;
    Value node;
    Value *targets;
    const Matched *matched;
    uint32_t matched_count;
} Sibling;

typedef enum Outcome { OUTCOME_MATCH, OUTCOME_EXHAUSTED, OUTCOME_OVER_BUDGET } Outcome;

// The state of the machine. A run has one, which search_start points at a rule and a node. Each
// search_next then runs goals until none is left, which is a match, and the next call backtracks
// from there. So the caller may refuse a match and ask for another, as long as it has not edited
// the graph. A match has the right shape, but its guards are the caller's to check.
struct Search {
    Labels *labels;
    Analysis *analysis;
    Pool *work; // goals and lists; released on the way back
    Pool *kept; // what outlives a step back, until the next search
    PoolMark work_start, kept_start;
    Evaluator evaluator;

    // The match, after OUTCOME_MATCH.
    const Rule *rule;
    NodeId anchor;
    ValueVec slots; // the rule's variables, then a value for each root
    VEC(Matched) matched;
    const Pending *pending;

    NodeId first_new; // the nodes from here on were made in this run

    // The machine.
    const Goal *goals;
    VEC(Choice) choices;
    VEC(Undo) trail;
    NodeId cursor; // where a climb from a known node towards a root has got to
    VEC(Sibling) siblings;
    Table seen_siblings;
    bool in_batch;     // the siblings share no tensor
    uint64_t likeness; // then, of what the first one collects
    uint64_t group;    // of the siblings that are being gathered, or 0; see matcher/climb.c
    Table refused_groups;
    Table dead_ends;        // climbs from busy nodes, for the whole run
    Table number_indexes;   // for the whole run; see matcher/numbered_users.c
    Table batches;          // by rule; see matcher/batches.c
    uint32_t known_refusal; // the greatest of the refused groups that this search has met, or 0
    bool has_narrowed;      // it has used a number index, and so has not seen all of a climb
    bool in_order;          // roots of one form must lie in graph order
    bool skips_forms;       // calls match only as themselves, and not written out
    bool tries_results;     // it has come to a choice among the anchor's results
    NodeId only_result;     // if the caller sets it, the one that is chosen there
    bool resumes;           // search_next has been called before, so it must backtrack first
    uint64_t steps, budget;

    MissHandler *miss; // if it is set, labels prune nothing
};

// The two pools are the search's own, and the caller frees them.
void search_init(Search *search, Labels *labels, Pool *work, Pool *kept);
// Unread results that the search meets become detached nodes of the analysis.
void search_start(Search *search, const Rule *rule, NodeId anchor, uint64_t budget);
Outcome search_next(Search *search);

// Has the batches of siblings found again when next wanted, which takes a pass over the graph.
static inline void search_forget_batches(Search *search) {
    search->batches = (Table){0};
}

// Many siblings that are refused at one of them would be gathered again at each of the others. So
// the caller tells why it refuses a match, and searches pass that group over until it is forgotten.
void search_note_refusal(Search *search, uint32_t refusal);

static inline void search_forget_refusals(Search *search) {
    search->refused_groups = (Table){0};
}

// A node, None for an absent optional root, or a list of siblings.
static inline Value search_root(const Search *search, uint32_t index) {
    return search->slots.items[search->rule->slot_count + index];
}

// A copy of the variables, in the analysis's scratch memory, and an evaluator for the match.
Value *search_frame(const Search *search, Evaluator *evaluator);
// The first guard of the match that is not provably true, or NULL.
const Expr *search_failed_guard(const Search *search, Evaluator *evaluator, Value *frame);

#endif
