// Graph text out.
#ifndef RW_GRAPH_TEXT_WRITE_H
#define RW_GRAPH_TEXT_WRITE_H

#include "graph/graph.h"

// Writes the graph and its children as valid Python, which graph_read reads back.
void graph_write(Text *out, const Graph *graph);

typedef struct TextSink {
    void (*take)(void *user, const char *text, size_t size);
    void *user;
} TextSink;

// The same in pieces, so that the whole text is never in memory. `buffer` starts and ends empty.
void graph_write_to(const TextSink *sink, Text *buffer, const Graph *graph);

// One node's call on one line, for a message: "x *= 2", "add = torch.add(x, y)".
void graph_describe(Text *out, const Graph *graph, NodeId node);

// Where in the model a node came from, as FX's comment above it says: "model.py:9 in forward,
// code: y = x * 2". A made node has its origin's. NULL if the text does not say.
const char *graph_source_line(const Graph *graph, NodeId node);

#endif
