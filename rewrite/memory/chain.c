#include "rewrite/memory/chain.h"

#include <assert.h>

enum { STRETCH_BITS = ORDER_STEP_BITS + 3 };

static inline uint32_t stretch_of(const Chain *chain, uint64_t order) {
    uint64_t stretch = order >> STRETCH_BITS;
    return stretch < chain->hints.count ? (uint32_t)stretch : chain->hints.count - 1;
}

static inline void leave_hint(Chain *chain, LinkId link) {
    uint64_t order = graph_node(chain->graph, chain_node(chain, link))->order;
    chain->hints.items[stretch_of(chain, order)] = link + 1;
}

static void make_hints(Chain *chain) {
    uint64_t stretches = graph_node(chain->graph, graph_last(chain->graph))->order >> STRETCH_BITS;
    uint32_t most = chain->graph->nodes.count;
    VEC_EXTEND(chain->pool, chain->hints, (stretches < most ? (uint32_t)stretches : most) + 1);
    chain->hints.items[0] = 1;
    for (LinkId link = chain->links.items[0].next; link; link = chain->links.items[link].next)
        leave_hint(chain, link);
}

static uint32_t *hint_for(Chain *chain, uint64_t order) {
    if (!chain->hints.count)
        make_hints(chain);
    uint32_t *hints = chain->hints.items;
    uint32_t stretch = stretch_of(chain, order);
    uint32_t known = stretch;
    while (!hints[known])
        known--;
    for (; known < stretch; known++)
        hints[known + 1] = hints[known];
    return &hints[stretch];
}

static uint64_t distance_to(const Chain *chain, LinkId link, uint64_t order) {
    uint64_t own = graph_node(chain->graph, chain_node(chain, link))->order;
    return own < order ? order - own : own - order;
}

LinkId chain_at(Chain *chain, NodeId node) {
    if (!chain->last)
        return 0;
    const Graph *graph = chain->graph;
    const Link *links = chain->links.items;
    uint64_t order = graph_node(graph, node)->order;
    uint32_t *hint = hint_for(chain, order);
    LinkId link = chain_live(chain, *hint - 1);
    LinkId recent = chain_live(chain, chain->recent);
    if (distance_to(chain, recent, order) < distance_to(chain, link, order))
        link = recent;
    while (graph_node(graph, links[link].node)->order > order)
        link = links[link].previous;
    while (links[link].next && graph_node(graph, links[links[link].next].node)->order <= order)
        link = links[link].next;
    *hint = link + 1;
    return chain->recent = link;
}

void chain_fill(Chain *chain, const IdVec *nodes, uint32_t more) {
    assert(!chain->last);
    uint32_t count = nodes->count;
    VEC_RESERVE(chain->pool, chain->links, (size_t)count + more + 1);
    Link *links = chain->links.items;
    links[0] = (Link){.next = 1};
    for (LinkId link = 1; link <= count; link++)
        links[link] = (Link){nodes->items[link - 1], link - 1, link + 1};
    links[count].next = 0;
    chain->last = count;
    chain->links.count = count + 1;
}

LinkId chain_insert(Chain *chain, NodeId node) {
    assert(graph_has(chain->graph, node, NODE_LIVE));
    VEC_EXTEND(chain->pool, chain->links, 1U);
    LinkId after = graph_before(chain->graph, chain_node(chain, chain->last), node)
                       ? chain->last
                       : chain_at(chain, node);
    if (chain_node(chain, after) == node)
        return after;
    VEC_RESERVE(chain->pool, chain->links, (size_t)chain->links.count + 1);
    Link *links = chain->links.items;
    LinkId link = chain->links.count++;
    LinkId next = links[after].next;
    links[link] = (Link){node, after, next};
    links[after].next = link;
    if (next)
        links[next].previous = link;
    else
        chain->last = link;
    if (chain->hints.count)
        leave_hint(chain, link);
    return link;
}

void chain_remove(Chain *chain, NodeId node) {
    LinkId id = chain_at(chain, node);
    if (chain_node(chain, id) != node)
        return;
    Link *links = chain->links.items;
    Link *link = &links[id];
    link->node = 0;
    links[link->previous].next = link->next;
    if (link->next)
        links[link->next].previous = link->previous;
    else
        chain->last = link->previous;
}
