// An explanation with its summary as data.
#include "check/explain/explain.h"
#include "api/api.h"
#include "editor/editor.h"

static Explained explain_apart(Pool *pool, ExplainRequest request) {
    Text text = {.pool = pool};
    RuleSummaries summaries = {0};
    request.summaries = &summaries;
    explain(&text, &request);
    RuleOutcome *outcomes = POOL_ARRAY(pool, RuleOutcome, summaries.count);
    for (uint32_t i = 0; i < summaries.count; i++) {
        RuleSummary summary = summaries.items[i];
        outcomes[i] = (RuleOutcome){summary.rule, summary.words, summary.has_fired};
    }
    return (Explained){text_string(&text), stage_names[request.stage], {outcomes, summaries.count}};
}

bool editor_explain(rw_context *context, const rw_pipeline *pipeline, rw_stage stage,
                    rw_graph *graph, const rw_host *host, void *user, const char *rule,
                    Explained *explained) {
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    Bridge bridge;
    prepare_run(&entry, __func__, stage, &bridge, host, user);
    ExplainRequest request = {
        (const Pipeline *)pipeline, (Stage)stage, entry.graph, &bridge.host, rule,
        .format = FORMAT_TEXT};
    *explained = explain_apart(context_return_buffer(context, RETURN_TEXT), request);
    return entry_close(&entry);
}
