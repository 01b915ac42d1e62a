#include "matcher/chain.h"

LinkId chain_live(const Chain *chain, LinkId link) {
    while (link && !chain->links.items[link].node)
        link = chain->links.items[link].previous;
    return link;
}

LinkId chain_at(Chain *chain, const Graph *graph, NodeId node) {
    if (!chain->links.count)
        return 0;
    const Link *links = chain->links.items;
    bool has_hint = node < chain->hints.count;
    LinkId link = chain_live(chain, has_hint ? chain->hints.items[node] : 0);
    while (link && graph_before(graph, node, links[link].node))
        link = links[link].previous;
    while (links[link].next && !graph_before(graph, node, links[links[link].next].node))
        link = links[link].next;
    if (has_hint)
        chain->hints.items[node] = link;
    return link;
}

LinkId chain_insert(Pool *pool, Chain *chain, const Graph *graph, NodeId node, LinkId after) {
    if (!chain->links.count) {
        VEC_EXTEND(pool, chain->links, 1U);
        VEC_RESERVE(pool, chain->hints, graph_room(graph));
    }
    VEC_EXTEND(pool, chain->hints, graph->nodes.count);
    LinkId link = chain->links.count;
    LinkId next = chain->links.items[after].next;
    VEC_PUSH(pool, chain->links, (Link){node, after, next});
    chain->links.items[after].next = link;
    if (next)
        chain->links.items[next].previous = link;
    return chain->hints.items[node] = link;
}

void chain_remove(Chain *chain, NodeId node) {
    Link *links = chain->links.items;
    Link *link = node < chain->hints.count ? &links[chain->hints.items[node]] : NULL;
    if (!link || link->node != node)
        return;
    link->node = 0;
    links[link->previous].next = link->next;
    if (link->next)
        links[link->next].previous = link->previous;
}

void chain_copy_hint(Pool *pool, Chain *chain, NodeId node, NodeId neighbour) {
    if (!chain->links.count)
        return;
    VEC_EXTEND(pool, chain->hints, (node > neighbour ? node : neighbour) + 1);
    chain->hints.items[node] = chain->hints.items[neighbour];
}
