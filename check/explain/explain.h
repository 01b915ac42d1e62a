// Running a stage in order to say where each rule fired, and why it did not elsewhere.
//
// The pipeline runs as usual, with a Watcher. Before each run over a graph, the explainer notes
// where each rule would fire; at each firing, it notes the place; and once the graph has settled,
// it looks for each rule's nearest misses (misses.c, near.c) and words them (reasons.c). What it
// finds is an Explanation, which is then written as text, JSON or DOT.
#ifndef RW_CHECK_EXPLAIN_EXPLAIN_H
#define RW_CHECK_EXPLAIN_EXPLAIN_H

#include "passes/pipeline.h"

typedef enum Format { FORMAT_TEXT, FORMAT_JSON, FORMAT_DOT } Format;

typedef struct ExplainRequest {
    const Pipeline *pipeline;
    Stage stage;
    Graph *graph; // it is rewritten
    const Host *host;
    const char *rule; // NULL for all
    Format format;
} ExplainRequest;

void explain(Text *out, const ExplainRequest *request);

#endif
