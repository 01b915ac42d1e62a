// What long searches along aliases have found, kept until a rewrite changes what they passed.
//
// Without it, each rewrite in a chain of n views or copies would follow the whole chain. A search
// takes its first steps itself, and so sees the plan. Only one that has taken LONG_SEARCH of them,
// and has left the match behind, comes here for the rest of its way. A memo is of the graph as it
// is, and is exact however long the way.
//
// A memo of what lies above a node rests on that of the node's source, and one of what lies below
// it on those of its aliases. So forgetting goes along the graph for as long as it meets memos, and
// costs no more than making them did. Since nodes are visited last to first, most are made once.
#ifndef RW_REWRITE_SAFETY_MEMOS_H
#define RW_REWRITE_SAFETY_MEMOS_H

#include "rewrite/plan/plan.h"

enum { LONG_SEARCH = 16 };

typedef enum Topic {
    // Of what lies above a node.
    TOPIC_FIRST_ALIAS,
    TOPIC_LOCATION,
    TOPIC_REUSE,
    TOPIC_SOLE_WAY,
    TOPIC_OFFSET,
    TOPIC_GRADIENT_SOURCE,
    TOPIC_UNRECORDED_VIEW,
    // Of what lies below it.
    TOPIC_TIMELINE,
    TOPIC_UNRETURNED,
    TOPIC_HELD,
} Topic;

typedef struct Question {
    Topic topic;
    AliasKind kind;
    Typing typing;
} Question;

// NULL if there is none. The node is live.
const void *memo_find(const Plan *plan, NodeId node, Question question);
void memo_keep(Plan *plan, NodeId node, Question question, const void *answer, size_t size);
// Keeps a bare yes, if the node has many users, each of which may come to ask. It lasts until the
// node's own users change, and so suits only a yes that leads to a refusal.
void memo_keep_if_wide(Plan *plan, NodeId node, Question question);

// The next node on a way up, which is an input of the node or of its op; or 0 at the top.
typedef NodeId ClimbStep(Plan *plan, NodeId node, AliasKind kind);
// To the one value that the node may be an alias of.
NodeId climb_to_source(Plan *plan, NodeId node, AliasKind kind);

// A question whose answer for a node follows from that for the next one up.
typedef struct Climb {
    Question question;
    ClimbStep *step;
    // Turns the answer for `source` into that for the node. At the top, both of those are 0.
    void (*descend)(Plan *plan, NodeId node, NodeId source, AliasKind kind, void *answer);
    size_t size; // of an answer
} Climb;

const void *memo_climb(Plan *plan, NodeId node, const Climb *climb);
// Where the steps end. It takes the first ones itself, so the node may be a planned one.
NodeId memo_top(Plan *plan, NodeId node, Question question, ClimbStep *step);

#endif
