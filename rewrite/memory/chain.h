// Some of a graph's nodes, in graph order, with a way to find the last one before any node.
//
// Each stretch of order labels, about eight nodes' worth, remembers a link near it. Edits do not
// update these hints: a lookup that is not within a few steps of the last one walks from the hint,
// and corrects it.
#ifndef RW_REWRITE_MEMORY_CHAIN_H
#define RW_REWRITE_MEMORY_CHAIN_H

#include "graph/graph.h"

typedef uint32_t LinkId; // 0 is before all others

typedef struct Link {
    NodeId node; // 0 once it is removed; `previous` then still leads back to the chain
    LinkId previous, next;
} Link;

// `(Chain){.pool = pool, .graph = graph}` is empty.
typedef struct Chain {
    Pool *pool;
    const Graph *graph;
    VEC(Link) links;
    LinkId last;
    LinkId recent; // what the last lookup found
    IdVec hints;   // from the first lookup on; by stretch: a link plus 1, or 0 for the one before
} Chain;

// The last link whose node is `node` or before it.
LinkId chain_at(Chain *chain, NodeId node);
// The last node after `after`, and not after `last`, that has none of the flags; or 0.
NodeId chain_last_between(Chain *chain, NodeId after, NodeId last, uint32_t flags);
// The link of a live node, which is added if it is not there yet.
LinkId chain_insert(Chain *chain, NodeId node);
// The node need not be in the chain. It may have been erased, but no node has moved since.
void chain_remove(Chain *chain, NodeId node);

// To fill a chain in graph order, before its first lookup.
static inline LinkId chain_append(Chain *chain, NodeId node) {
    VEC_EXTEND(chain->pool, chain->links, 1U);
    LinkId link = chain->links.count;
    VEC_PUSH(chain->pool, chain->links, (Link){node, chain->last, 0});
    chain->links.items[chain->last].next = link;
    return chain->recent = chain->last = link;
}

// A link that is still in the chain: this one, or the nearest before it.
static inline LinkId chain_live(Chain *chain, LinkId link) {
    Link *links = chain->links.items;
    while (link && !links[link].node) {
        LinkId before = links[link].previous;
        if (before && !links[before].node) // halves the way for the next time
            links[link].previous = links[before].previous;
        link = links[link].previous;
    }
    return link;
}

static inline NodeId chain_node(const Chain *chain, LinkId link) {
    return link ? chain->links.items[link].node : 0;
}

static inline LinkId chain_previous(const Chain *chain, LinkId link) {
    return chain->links.items[link].previous;
}

#endif
