// Running a stage in order to say where each rule fired, and why it did not elsewhere.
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
