#include "matcher/chain.h"

LinkId chain_at(Chain *chain, NodeId node) {
    const Graph *graph = chain->graph;
    if (!chain->last || !graph_has(graph, node, NODE_LIVE))
        return 0;
    VEC_EXTEND(chain->pool, chain->hints, graph->nodes.count);
    uint32_t *hints = chain->hints.items;
    NodeId known = node;
    while (!hints[known])
        known = graph_node(graph, known)->previous;
    const Link *links = chain->links.items;
    LinkId link = chain_live(chain, hints[known] - 1);
    while (link && graph_before(graph, node, links[link].node))
        link = links[link].previous;
    while (links[link].next && !graph_before(graph, node, links[links[link].next].node))
        link = links[link].next;
    hints[node] = link + 1;
    for (; node != known; node = graph_node(graph, node)->previous)
        hints[node] = link + 1;
    return link;
}

LinkId chain_insert(Chain *chain, NodeId node) {
    const Graph *graph = chain->graph;
    if (!chain->links.count) {
        VEC_PUSH(chain->pool, chain->links, (Link){0});
        VEC_RESERVE(chain->pool, chain->hints, graph_room(graph));
        VEC_PUSH(chain->pool, chain->hints, 1);
    }
    VEC_EXTEND(chain->pool, chain->hints, graph->nodes.count);
    LinkId after = graph_before(graph, chain->links.items[chain->last].node, node)
                       ? chain->last
                       : chain_at(chain, graph_node(graph, node)->previous);
    LinkId link = chain->links.count;
    LinkId next = chain->links.items[after].next;
    VEC_PUSH(chain->pool, chain->links, (Link){node, after, next});
    chain->links.items[after].next = link;
    *(next ? &chain->links.items[next].previous : &chain->last) = link;
    chain->hints.items[node] = link + 1;
    return link;
}

void chain_remove(Chain *chain, NodeId node) {
    Link *links = chain->links.items;
    uint32_t hint = node < chain->hints.count ? chain->hints.items[node] : 0;
    if (!hint || links[hint - 1].node != node)
        return;
    Link *link = &links[hint - 1];
    link->node = 0;
    links[link->previous].next = link->next;
    *(link->next ? &links[link->next].previous : &chain->last) = link->previous;
}
