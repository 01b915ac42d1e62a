// Running a stage in order to say where each rule fired, and why it did not elsewhere.
//
// The pipeline runs as usual, with a Watcher. Before each run over a graph, and again once it has
// settled, the explainer looks for each rule's nearest misses; at each firing it notes the place.
//
// Finding is apart from wording. near.c yields matches with Differences, causes.c says what brought
// those about, nearness.c scores them, and misses.c and taken.c choose. Only then do reasons.c and
// the word_*.c put the chosen ones into words. The result is an Explanation, which is written as
// text, JSON, DOT or a page.
#ifndef RW_CHECK_EXPLAIN_EXPLAIN_H
#define RW_CHECK_EXPLAIN_EXPLAIN_H

#include "passes/pipeline.h"

typedef enum Format { FORMAT_TEXT, FORMAT_JSON, FORMAT_DOT, FORMAT_HTML } Format;

// What one rule did in one graph.
typedef struct RuleSummary {
    const char *rule;
    const char *words; // "fired 3; refused 1 (users)"; NULL if it neither fired nor nearly did
    bool has_fired;
} RuleSummary;

typedef VEC(RuleSummary) RuleSummaries;

typedef struct ExplainRequest {
    const Pipeline *pipeline;
    Stage stage;
    Graph *graph; // it is rewritten
    const Host *host;
    const char *rule; // NULL for all
    Format format;
    // Takes the summary that text would end in, in `out`'s pool; or NULL.
    RuleSummaries *summaries;
} ExplainRequest;

void explain(Text *out, const ExplainRequest *request);

#endif
