#include "graph/text/layout.h"

const FlagName flag_names[FLAG_NAME_COUNT] = {
    {"static", NODE_STATIC},   {"parameter", NODE_PARAMETER}, {"token", NODE_TOKEN},
    {"tangent", NODE_TANGENT}, {"constant", NODE_CONSTANT},   {"disjoint", NODE_DISJOINT},
    {"pinned", NODE_PINNED},
};

const SourceLayout *layout_of(const Graph *graph) {
    static const SourceLayout plain = {
        .class_name = "GraphModule", .function = "forward", .has_self = true};
    return graph->layout ? graph->layout : &plain;
}

const char *layout_answer(const SourceLayout *layout, const char *question) {
    const RecordedAnswer *recorded = table_named(&layout->record, question);
    return recorded ? recorded->answer : NULL;
}

Detail layout_detail(const Graph *graph, NodeId node) {
    const Detail *detail = table_get(&layout_of(graph)->details, node);
    return detail ? *detail : (Detail){0};
}

// The reader numbers nodes in the order of the text.
const Attribution *layout_attribution(const Graph *graph, NodeId node) {
    const SourceLayout *layout = layout_of(graph);
    node = graph_origin(graph, node);
    uint32_t low = 0;
    uint32_t high = layout_was_read(graph, node) ? layout->attributions.count : 0;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (layout->attributions.items[middle].node <= node)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &layout->attributions.items[low - 1] : NULL;
}
