// The order in which nodes are visited.
//
// Nodes where the automaton accepts are visited last to first. After a rewrite, labels are brought
// up to date, and the nodes above each change are visited again, as far as a pattern reaches.
#ifndef RW_REWRITE_WORKLIST_H
#define RW_REWRITE_WORKLIST_H

#include "rewrite/plan/heap.h"
#include "rewrite/plan/plan.h"

// A node at or above an edit, which is to be labelled and visited again.
typedef struct Change {
    NodeId node;
    uint32_t depth; // how many users further up to go, even if no label changes
} Change;

typedef struct Worklist {
    Pool *pool;
    const Graph *graph;
    Analysis *analysis;
    Labels *labels;
    uint32_t depth; // of the deepest pattern
    IdVec anchors;  // the first visits, in graph order
    Heap revisits;
    IdVec waiting; // tried, and did not fire
    IdVec put_off;
    VEC(uint8_t) visits; // by node
    VEC(Change) changes;
} Worklist;

void worklist_init(Worklist *list, Labels *labels, IdVec anchors, uint32_t depth);
// Queues the nodes that were kept waiting.
void worklist_start_round(Worklist *list);
// 0 at the end of the round.
NodeId worklist_next(Worklist *list);

// Unless no rule may match there, or it is put off.
void worklist_add(Worklist *list, NodeId node);
// Until all others have been visited; see rewrite/plan/snowball.h.
void worklist_put_off(Worklist *list, NodeId node);
bool worklist_is_put_off(const Worklist *list, NodeId node);
// Until the next round, or a change near it.
void worklist_keep_waiting(Worklist *list, NodeId node);
// For a plan that has been committed.
void worklist_revisit_around(Worklist *list, const Plan *plan);

#endif
