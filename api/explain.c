// Explanations.
#include "api/api.h"

#include "check/explain/explain.h"

const char *rw_pipeline_explain(rw_context *context, const rw_pipeline *pipeline, rw_stage stage,
                                rw_graph *graph, const rw_host *host, void *user, const char *rule,
                                rw_format format) {
    if (!GIVEN(context, pipeline, graph))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    entry_require(&entry, (unsigned)format <= RW_DOT, __func__, "the format is no rw_format");
    Bridge bridge;
    prepare_run(&entry, __func__, stage, &bridge, host, user);
    Text text = {.pool = context_return_buffer(context, RETURN_TEXT)};
    explain(&text, &(Question){(const Pipeline *)pipeline, (Stage)stage, entry.graph, &bridge.host,
                               rule, (Format)format});
    const char *answer = text_string(&text);
    entry_close(&entry);
    return answer;
}
