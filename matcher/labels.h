// One run of an automaton over a graph: the state of each node, and the transitions built so far.
#ifndef RW_MATCHER_LABELS_H
#define RW_MATCHER_LABELS_H

#include "eval/analysis.h"
#include "matcher/automaton.h"

// A set of items: those that may match at a node. Each set is one object in a run.
typedef struct State {
    uint32_t id; // 0 is the empty state
    uint32_t item_count;
    const uint32_t *items; // sorted
    const Rule **rules;    // anchored at those items, in the order to try them
    uint32_t rule_count;
} State;

// One of the users of a value that may match an item. See labels_users.
typedef struct UserLink {
    NodeId user;
    struct UserLink *next;
} UserLink;

enum { STATE_SHIFT = 4 };
_Static_assert(CLASS_OPAQUE_GRAPH < 1 << STATE_SHIFT, "a label has room for any value class");

// The automaton as far as graphs have needed it. It lies in the CallMemo of the run's cache
// (ops/cache.h), so a run builds only what the runs before it have not.
typedef struct BuiltAutomaton {
    VEC(const State *) states; // by id
    Table state_table;         // the states, by their items
    Table transitions;         // from the CallInfos that the memo holds
} BuiltAutomaton;

// Where each node of one graph stands in the automaton. A node's label is its state's id, and below
// that its ValueClass: all that its users' CallInfos and labels depend on. A node that picks a
// result has the state of the op.
//
// Labels may say too much but never too little: if a node's state lacks an item, no pattern of that
// item matches there. To keep that true, whoever edits the graph calls labels_update on each new or
// rewired node, and then on the users of each node whose state changed.
typedef struct Labels {
    const Automaton *automaton;
    Analysis *analysis;
    IdVec by_node;
    BuiltAutomaton *built;
    Table transitions; // from the other CallInfos, which are this run's alone
    Table user_lists;  // by value and item; see labels_users
    Table picks;       // by op and index; see labels_picks
    IdVec found;       // scratch: the items of the state that is being built
    uint64_t version;  // grows whenever a node is labelled again
} Labels;

// No node has a label yet; see rewrite/scan.h.
void labels_init(Labels *labels, const Automaton *automaton, Analysis *analysis);
// Labels a node that is new or has a new input. True if its state changed.
bool labels_update(Labels *labels, NodeId node);
// For a use that reads another value. True if that is all there is to do: the user has so many
// inputs that its label depends on none.
bool labels_keep(Labels *labels, UseId use);

static inline const State *labels_state(const Labels *labels, NodeId node) {
    uint32_t label = node < labels->by_node.count ? labels->by_node.items[node] : 0;
    return labels->built->states.items[label >> STATE_SHIFT];
}

// Whether some rule is worth a search at the node.
static inline bool labels_anchor(const Labels *labels, NodeId node) {
    return labels_state(labels, node)->rule_count && !analysis_is_result(labels->analysis, node);
}

// Which operand of a call faces a pattern's argument, if the first two may be swapped.
static inline uint32_t operand_place(uint32_t argument, bool swapped) {
    return swapped && argument < 2 ? 1 - argument : argument;
}

// Whether the item may match at the node.
bool labels_have(const Labels *labels, NodeId node, uint32_t item);
// Whether the node, read in this way, may match the variant, with its first two arguments swapped
// or not.
bool labels_allow(const Labels *labels, NodeId node, const BoundCall *bound, const Variant *variant,
                  bool swapped);

// matcher/users.c
// For a value with very many users: the place that heads a list of those that may match the item.
UserLink **labels_users(Labels *labels, NodeId value, uint32_t item);
// The first link from `place` on that is still true, or NULL. Stale ones are dropped.
UserLink *labels_next_user(const Labels *labels, UserLink **place, NodeId value, uint32_t item);
// The nodes that pick that result of the op. The list may have repeats, and nodes that have since
// been erased or changed.
IdVec labels_picks(Labels *labels, NodeId op, int64_t index);
// Whether the op has only ever been read by picking a result, counted from the first.
bool labels_only_picked(Labels *labels, NodeId op);
// Adds a node that has just been labelled to the lists of the values that it reads.
void labels_note_user(Labels *labels, NodeId user);
void labels_note_use(Labels *labels, UseId use);
void labels_note_pick(Labels *labels, UseId use);

#endif
