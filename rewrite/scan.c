// A node's CallInfo and label both follow from its call and its inputs' labels, and a graph repeats
// a few hundred such cases. A small direct-mapped cache of them serves most nodes in one probe.
#include "rewrite/scan.h"

enum { MOST_INPUTS = 3, LEAST_CASES = 64, MOST_CASES = 4096 };
// The lists of a GraphScan that a node belongs in.
enum { IS_ANCHOR = 1, IS_SIDE_EFFECT = 2 };

typedef struct Case {
    uint64_t key[2]; // the call plus 1, and its inputs' labels; all zeros in an empty entry
    uint32_t info, label;
    uint32_t lists;
} Case;

static uint32_t lists_of(const Labels *labels, NodeId node) {
    uint32_t lists = labels_anchor(labels, node) ? IS_ANCHOR : 0U;
    if (analysis_call_info(labels->analysis, node)->has_side_effects)
        lists |= IS_SIDE_EFFECT;
    return lists;
}

static inline void add_to_lists(GraphScan *scan, Pool *pool, NodeId node, uint32_t lists) {
    if (lists & IS_ANCHOR)
        VEC_PUSH(pool, scan->anchors, node);
    if (lists & IS_SIDE_EFFECT)
        VEC_PUSH(pool, scan->side_effects, node);
}

static Case work_out_case(Labels *labels, NodeId node, uint64_t first, uint64_t second) {
    analysis_resolve(labels->analysis, node);
    labels_update(labels, node);
    return (Case){.key = {first, second},
                  .info = labels->analysis->nodes.items[node].info,
                  .label = labels->by_node.items[node],
                  .lists = lists_of(labels, node)};
}

// Inlined into its caller, the loop would be short of registers.
__attribute__((noinline)) void scan_graph(GraphScan *scan, Labels *labels) {
    Analysis *analysis = labels->analysis;
    const Graph *graph = analysis->graph;
    uint32_t size = LEAST_CASES;
    while (size < MOST_CASES && size < graph->live_count)
        size *= 2;
    Case *cases = POOL_ARRAY(analysis->pool, Case, size);
    // Nothing here makes a node, so these arrays stay where they are.
    const Node *nodes = graph->nodes.items;
    const Use *uses = graph->uses.items;
    const Call *const *calls = graph->calls.items;
    NodeInfo *infos = analysis->nodes.items;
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
            *known = work_out_case(labels, node, count > MOST_INPUTS ? 0 : first, second);
        infos[node].info = known->info;
        by_node[node] = known->label;
        if (known->lists)
            add_to_lists(scan, analysis->pool, node, known->lists);
    }
}

void scan_again(GraphScan *scan, Labels *labels) {
    *scan = (GraphScan){0};
    FOR_EACH_NODE (labels->analysis->graph, node) {
        labels_update(labels, node);
        add_to_lists(scan, labels->analysis->pool, node, lists_of(labels, node));
    }
}
