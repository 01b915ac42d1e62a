// A node's meaning and label both follow from its call and its inputs' labels, and a graph repeats
// a few hundred such cases. A small direct-mapped cache of them serves most nodes in one probe.
#include "matcher/scan.h"

enum { MOST_INPUTS = 3, LEAST_CASES = 64, MOST_CASES = 4096 };
enum { IS_ANCHOR = 1, IS_LANDMARK = 2 };

typedef struct Case {
    uint64_t key[2]; // all zeros is no call's
    uint32_t meaning, label;
    uint32_t lists;
} Case;

static uint32_t lists_of(const Labels *labels, NodeId node) {
    return (labels_anchor(labels, node) ? IS_ANCHOR : 0U) |
           (subject_meaning(labels->subject, node)->is_landmark ? IS_LANDMARK : 0U);
}

static inline void add_to_lists(Scan *scan, Pool *pool, NodeId node, uint32_t lists) {
    if (lists & IS_ANCHOR)
        VEC_PUSH(pool, scan->anchors, node);
    if (lists & IS_LANDMARK)
        VEC_PUSH(pool, scan->landmarks, node);
}

static Case work_out(Labels *labels, NodeId node, uint64_t first, uint64_t second) {
    subject_resolve(labels->subject, node);
    labels_update(labels, node);
    return (Case){{first, second},
                  labels->subject->nodes.items[node].meaning,
                  labels->by_node.items[node],
                  lists_of(labels, node)};
}

void scan_graph(Scan *scan, Labels *labels) {
    Subject *subject = labels->subject;
    const Graph *graph = subject->graph;
    uint32_t size = LEAST_CASES;
    while (size < MOST_CASES && size < graph->live_count)
        size *= 2;
    Case *cases = POOL_ARRAY(subject->pool, Case, size);
    // Nothing here makes a node, so these arrays stay where they are.
    const Node *nodes = graph->nodes.items;
    const Use *uses = graph->uses.items;
    const Call *const *calls = graph->calls.items;
    NodeInfo *infos = subject->nodes.items;
    uint32_t *by_node = labels->by_node.items;
    for (NodeId node = nodes[0].next; node; node = nodes[node].next) {
        const Use *inputs = uses + nodes[node].inputs;
        uint32_t count = calls[nodes[node].call]->input_count;
        uint64_t first = pair_key(count > 0 ? by_node[inputs[0].value] : 0, nodes[node].call + 1);
        uint64_t second = count > 1 ? by_node[inputs[1].value] : 0;
        if (count > 2)
            second |= pair_key(by_node[inputs[2].value], 0);
        uint64_t hash = first * 0x9E3779B97F4A7C15ULL + second * 0xC2B2AE3D27D4EB4FULL;
        Case *known = &cases[(hash >> 52U) & (size - 1)];
        if (known->key[0] != first || known->key[1] != second)
            *known = work_out(labels, node, count > MOST_INPUTS ? 0 : first, second);
        infos[node].meaning = known->meaning;
        by_node[node] = known->label;
        if (known->lists)
            add_to_lists(scan, subject->pool, node, known->lists);
    }
}

void scan_again(Scan *scan, Labels *labels) {
    scan->anchors.count = scan->landmarks.count = 0;
    FOR_EACH_NODE (labels->subject->graph, node) {
        labels_update(labels, node);
        add_to_lists(scan, labels->subject->pool, node, lists_of(labels, node));
    }
}
