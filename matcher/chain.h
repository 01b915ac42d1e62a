// Some of a graph's nodes, in graph order, with a way to find the last one before any node.
//
// Each node remembers the link that was last before it. Edits do not update those hints: a lookup
// corrects the one that it uses, by as many steps as links were added or removed nearby.
#ifndef RW_MATCHER_CHAIN_H
#define RW_MATCHER_CHAIN_H

#include "graph/graph.h"

typedef uint32_t LinkId; // 0 is before all others

typedef struct Link {
    NodeId node; // 0 once it is removed; `previous` then still leads back to the chain
    LinkId previous, next;
} Link;

// All zeros is empty.
typedef struct Chain {
    VEC(Link) links;
    IdVec hints; // by node; it may be shorter than the graph
} Chain;

// The last link whose node is `node` or before it.
LinkId chain_at(Chain *chain, const Graph *graph, NodeId node);
// A link that is still in the chain: this one, or the nearest before it.
LinkId chain_live(const Chain *chain, LinkId link);
// Adds a live node, whose place is just after the link `after`.
LinkId chain_insert(Pool *pool, Chain *chain, const Graph *graph, NodeId node, LinkId after);
// For a node that was inserted; it need not be in the graph any more.
void chain_remove(Chain *chain, NodeId node);
// Gives a new node the hint of its neighbour.
void chain_copy_hint(Pool *pool, Chain *chain, NodeId node, NodeId neighbour);

static inline NodeId chain_node(const Chain *chain, LinkId link) {
    return link ? chain->links.items[link].node : 0;
}

static inline LinkId chain_previous(const Chain *chain, LinkId link) {
    return chain->links.items[link].previous;
}

#endif
