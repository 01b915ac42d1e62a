#include "rewrite/memory/chain.h"

#include <assert.h>

enum { STRETCH_BITS = ORDER_STEP_BITS + 3, FEW_STEPS = 8 };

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

// Moves `*link` towards the last link at or before the order label. False if `steps` are too few.
static inline bool seek(const Chain *chain, LinkId *link, uint64_t order, uint32_t steps) {
    const Link *links = chain->links.items;
    const Node *nodes = chain->graph->nodes.items;
    for (; nodes[links[*link].node].order > order; *link = links[*link].previous)
        if (!steps--)
            return false;
    for (; links[*link].next && nodes[links[links[*link].next].node].order <= order;
         *link = links[*link].next)
        if (!steps--)
            return false;
    return true;
}

__attribute__((noinline)) static LinkId seek_from_hint(Chain *chain, uint64_t order) {
    uint32_t *hint = hint_for(chain, order);
    LinkId link = chain_live(chain, *hint - 1);
    seek(chain, &link, order, UINT32_MAX);
    *hint = link + 1;
    return link;
}

LinkId chain_at(Chain *chain, NodeId node) {
    if (!chain->last)
        return 0;
    uint64_t order = graph_node(chain->graph, node)->order;
    LinkId link = chain_live(chain, chain->recent);
    if (!seek(chain, &link, order, FEW_STEPS))
        link = seek_from_hint(chain, order);
    return chain->recent = link;
}

NodeId chain_last_between(Chain *chain, NodeId after, NodeId last, uint32_t flags) {
    const Graph *graph = chain->graph;
    // Most spans hold nothing but the match.
    while (graph_before(graph, after, last) && graph_has(graph, last, flags))
        last = graph_node(graph, last)->previous;
    if (!graph_before(graph, after, last))
        return 0;
    for (LinkId link = chain_at(chain, last); graph_before(graph, after, chain_node(chain, link));
         link = chain_previous(chain, link))
        if (!graph_has(graph, chain_node(chain, link), flags))
            return chain_node(chain, link);
    return 0;
}

static LinkId insert_within(Chain *chain, NodeId node) {
    LinkId after = chain_at(chain, node);
    if (chain_node(chain, after) == node)
        return after;
    LinkId link = chain->links.count;
    LinkId next = chain->links.items[after].next;
    VEC_PUSH(chain->pool, chain->links, (Link){node, after, next});
    chain->links.items[after].next = link;
    chain->links.items[next].previous = link;
    return link;
}

LinkId chain_insert(Chain *chain, NodeId node) {
    assert(graph_has(chain->graph, node, NODE_LIVE));
    bool is_last = graph_before(chain->graph, chain_node(chain, chain->last), node);
    LinkId link = is_last ? chain_append(chain, node) : insert_within(chain, node);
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
