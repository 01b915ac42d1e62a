// Explanations and pictures: see docs/checker.md.
#ifndef REWRIGHT_CHECKING_H
#define REWRIGHT_CHECKING_H

#include "rewright.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum rw_format { RW_TEXT, RW_JSON, RW_DOT } rw_format;

// Rewrites the graph as rw_pipeline_run does, and says where each rule fired and where it nearly
// did; or only the rule of that name, unless `rule` is NULL. A node that was not read from text has
// its place in the model from the host's meta "stack_trace". The answer lasts until the context is
// next used.
RW_API const char *rw_pipeline_explain(rw_context *context, const rw_pipeline *pipeline,
                                       rw_stage stage, rw_graph *graph, const rw_host *host,
                                       void *user, const char *rule, rw_format format);
// The automaton of compiled rules, as DOT. It lasts until the context is next used.
RW_API const char *rw_rules_draw(rw_context *context, const rw_rules *rules);

#ifdef __cplusplus
}
#endif

#endif
