// The instructions of the search machine, and what the files that carry them out share.
#ifndef RW_MATCHER_GOAL_H
#define RW_MATCHER_GOAL_H

#include "matcher/search.h"

typedef enum GoalKind {
    // matcher/descend.c: from a value down through a pattern.
    GOAL_MATCH,
    GOAL_BRANCH,    // take the second branch of an EITHER
    GOAL_CALL,      // try the ways to read a call, from way `index` on
    GOAL_ITEM_DONE, // item `index` has matched: check its guards, those after `pending`, and go on
    GOAL_FORM,      // try the OpForm in `data`, and then those after it
    GOAL_FORM_DONE, // that OpForm's pattern has matched: match the call's arguments
    // matcher/climb.c: from what is known up to the other roots.
    GOAL_ROOTS,     // find the roots whose bits are in `index`
    GOAL_ANY_ORDER, // the same, once there is no match with roots of one form in graph order
    GOAL_ABSENT,    // leave out optional root `index`
    GOAL_CLIMB,     // put each node that might match the pattern in the cursor
    GOAL_USERS,     // move the cursor to each user that might match
    GOAL_USER,      // move it to the user in `mark`
    GOAL_RESULTS,   // move the cursor to each result that might match
    GOAL_TAKE_ROOT, // match the cursor as root `index`
    GOAL_CLIMBED,   // a climb from busy nodes has no more candidates
    GOAL_SIBLING,   // record a sibling
    GOAL_BATCH,     // try the members of a batch as siblings, from member `mark` on
    GOAL_ALONE,     // give up the batch, and keep only the first sibling
    GOAL_SIBLINGS_DONE,
} GoalKind;

static inline bool goal_descends(GoalKind kind) {
    return kind < GOAL_ROOTS;
}

// Something that must still hold for the search to match. Goals form a list through `next`. They
// never change once pushed, so a Choice keeps the whole list by one pointer.
struct Goal {
    GoalKind kind;
    bool shared;    // it is beneath a `shared`
    bool in_form;   // it is within the pattern of an OpForm
    uint32_t index; // see GoalKind
    uint32_t mark;  // CLIMB: the node to start at, or 0. SIBLING: where its matched nodes start
    const Pattern *pattern;
    Value value;      // what is to match the pattern
    const Site *site; // where that value is an argument, or NULL
    const Pending *pending;
    void *data; // an EACH's columns, an OpForm, a DeadEnd, a batch, or a place in a list of users
    const Goal *next;
};

// Each step returns false to backtrack.
bool step_descend(Search *search, const Goal *goal);
bool step_climb(Search *search, const Goal *goal);

// Makes a goal the next one. Inlined, it builds the goal in place, which saves a slow copy.
__attribute__((always_inline)) static inline void push_goal(Search *search, Goal goal) {
    goal.next = search->goals;
    Goal *copy = pool_take(search->work, sizeof *copy);
    *copy = goal;
    search->goals = copy;
}

static inline void set_slot(Search *search, uint32_t slot, Value value) {
    VEC_PUSH(search->analysis->pool, search->trail, (Undo){slot, search->slots.items[slot]});
    search->slots.items[slot] = value;
}

// If what follows fails, the search goes on with this goal instead.
void push_choice(Search *search, Goal alternative);
// Unsets the variables that belong to one item of a list.
void clear_locals(Search *search, const EachPattern *each);
// Checks and drops the pending guards that came after `earlier`.
bool settle_guards(Search *search, const Pending *earlier);
// After a form's pattern has matched: the call that it stands for, or NULL if a guard fails. It
// checks and drops the pending guards that came after `earlier`.
const BoundCall *form_call(Search *search, const OpForm *form, const Pending *earlier);
// Matches the lists that a comprehension collected: `columns` has `length` values for each name.
void match_collections(Search *search, const EachPattern *each, const Value *columns,
                       uint32_t length);
// False, unless an explanation wants the search to go on as if the goal held.
bool miss(Search *search, const Goal *goal, Value wanted);

// matcher/numbered_users.c
// If an integer that the match has bound leaves few of a busy value's users for the call, this
// leaves a choice for each of them and is true.
bool offer_numbered_users(Search *search, NodeId value, const CallPattern *call);

// matcher/batches.c
// The nodes that may be the anchor's siblings if they share no tensor, with the anchor itself. NULL
// if the rule has come to be tried at the anchor since its batches were found.
const IdVec *batch_of_anchor(Search *search);
// Adds to a hash what the members of a batch must agree in: the dtype, shape, device and need of a
// gradient of each tensor, and which values are None.
uint64_t batch_likeness(Analysis *analysis, uint64_t hash, Value value);

#endif
