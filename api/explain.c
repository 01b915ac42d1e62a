// Explanations and pictures.
#include "api/api.h"

#include "check/dot.h"
#include "check/explain.h"
#include "rewright_checking.h"

const char *rw_pipeline_explain(rw_context *context, const rw_pipeline *pipeline, rw_stage stage,
                                rw_graph *graph, const rw_host *host, void *user, const char *rule,
                                rw_format format) {
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    entry_require(&entry, is_stage(stage), __func__, "the stage is no rw_stage");
    entry_require(&entry, (unsigned)format <= RW_DOT, __func__, "the format is no rw_format");
    entry_require(&entry, graph_is_finished(entry.graph), __func__, "a graph has no output");
    entry_require(&entry, !entry.graph->visit.subject, __func__, "the graph is being rewritten");
    graph_set_report(entry.graph, entry.report);
    Bridge bridge;
    bridge_init(&bridge, entry.report, host, user);
    Text text = {.pool = context_outbox(context, OUTBOX_TEXT)};
    explain(&text, &(Question){(const Pipeline *)pipeline, (Stage)stage, entry.graph, &bridge.host,
                               rule, (Format)format});
    const char *answer = text_string(&text);
    entry_close(&entry);
    return answer;
}

const char *rw_rules_draw(rw_context *context, const rw_rules *rules) {
    const RuleSet *set = (const RuleSet *)rules;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    entry_require(&entry, set->state == RULES_COMPILED, __func__, "the rules are not compiled");
    Text text = {.pool = context_outbox(context, OUTBOX_TEXT)};
    draw_automaton(&text, set);
    const char *picture = text_string(&text);
    entry_close(&entry);
    return picture;
}
