// Compiled rules as JSON, for tools that build graphs from them.
// python/rewright/_run/description.py reads it.
#ifndef RW_CHECK_DESCRIBE_RULES_H
#define RW_CHECK_DESCRIBE_RULES_H

#include "dsl/program.h"
#include "graph/graph.h"

void describe_rules(Text *out, const Program *program);

// check/describe_graph.c
// `graph` and `node` give the meaning of holes; the graph may be NULL if the value has none.
void describe_constant(Text *out, Value value, const Graph *graph, NodeId node);
// The nodes of a graph text as a JSON list, or null if the text has a fault.
void describe_graph_text(Text *out, const char *text, size_t size);

static inline void describe_string(Text *out, const char *text) {
    text_json_string(out, text, strlen(text));
}

// The comma that goes before any item of a JSON list or object but the first.
static inline void describe_next(Text *out) {
    char last = out->data[out->size - 1];
    if (last != '[' && last != '{')
        text_char(out, ',');
}

static inline void describe_key(Text *out, const char *key) {
    describe_next(out);
    describe_string(out, key);
    text_char(out, ':');
}

#endif
