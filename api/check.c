// The tools for rule writers: checking, testing, drawing, describing and explaining.
#include "api/api.h"
#include "check/common/attempt.h"
#include "check/explain/dot.h"
#include "check/explain/explain.h"
#include "check/export/describe_rules.h"
#include "check/export/record.h"
#include "check/lint/lint.h"
#include "check/test/test.h"
#include "graph/text/layout.h"

static const RuleSet *require_compiled(const Entry *entry, const rw_rules *rules,
                                       const char *function) {
    const RuleSet *set = (const RuleSet *)rules;
    entry_require(entry, set->state == RULES_COMPILED, function, "the rules are not compiled");
    return set;
}

static void compile(void *set) {
    rule_set_compile(set, NULL, NULL);
}

// Compiles even if a file had syntax errors, which are reported already, so as to find the faults
// in its other declarations.
static void compile_what_was_read(Report *report, RuleSet *set) {
    bool broken = set->program.broken;
    set->pool.report = report;
    set->program.broken = false;
    bool finished = report_guard(report, compile, set);
    set->program.broken = broken;
    if (broken)
        set->state = RULES_FAILED;
    if (!finished)
        leave_if_fatal(report);
}

bool rw_rules_check(rw_context *context, rw_rules *rules) {
    if (!GIVEN(context, rules))
        return false;
    RuleSet *set = (RuleSet *)rules;
    uint32_t errors = context->report.errors;
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    if (set->state == RULES_OPEN)
        compile_what_was_read(entry.report, set);
    lint_rules(entry.report, set);
    entry_sort_diagnostics(&entry);
    entry_require(&entry, set->state == RULES_COMPILED || entry.report->errors, __func__,
                  "the rules had faults");
    return entry_close(&entry) && set->state == RULES_COMPILED && entry.report->errors == errors;
}

bool rw_rules_test(rw_context *context, const rw_rules *rules, const char *file,
                   const rw_host *host, void *user, size_t *passed, size_t *failed) {
    if (!GIVEN(context, rules, passed, failed))
        return false;
    Entry entry;
    *passed = *failed = 0;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed(&entry);
    Bridge bridge;
    bridge_init(&bridge, entry.report, host, user);
    TestCounts counts =
        run_tests(entry.report, require_compiled(&entry, rules, __func__), file, &bridge.host);
    *passed = counts.passed;
    *failed = counts.failed;
    return entry_close(&entry) && !counts.failed;
}

static const char *write_rules(rw_context *context, const rw_rules *rules, const char *function,
                               void (*write)(Text *, const RuleSet *)) {
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    const RuleSet *set = require_compiled(&entry, rules, function);
    Text text = {.pool = context_return_buffer(context, RETURN_TEXT)};
    write(&text, set);
    const char *written = text_string(&text);
    entry_close(&entry);
    return written;
}

const char *rw_rules_draw(rw_context *context, const rw_rules *rules) {
    return GIVEN(context, rules) ? write_rules(context, rules, __func__, draw_automaton) : NULL;
}

const char *rw_rules_describe(rw_context *context, const rw_rules *rules) {
    return GIVEN(context, rules) ? write_rules(context, rules, __func__, describe_rules) : NULL;
}

const char *rw_pipeline_explain(rw_context *context, const rw_pipeline *pipeline, rw_stage stage,
                                rw_graph *graph, const rw_host *host, void *user, const char *rule,
                                rw_format format) {
    if (!GIVEN(context, pipeline, graph))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    entry_require(&entry, (unsigned)format <= RW_HTML, __func__, "the format is no rw_format");
    Bridge bridge;
    prepare_run(&entry, __func__, stage, &bridge, host, user);
    Text text = {.pool = context_return_buffer(context, RETURN_TEXT)};
    explain(&text, &(ExplainRequest){(const Pipeline *)pipeline, (Stage)stage, entry.graph,
                                     &bridge.host, rule, .format = (Format)format});
    const char *answer = text_string(&text);
    entry_close(&entry);
    return answer;
}

const char *rw_pipeline_record(rw_context *context, const rw_pipeline *pipeline, rw_stage stage,
                               rw_graph *graph, const rw_host *host, void *user) {
    if (!GIVEN(context, pipeline, graph))
        return NULL;
    Entry entry;
    entry_open(&entry, context, NULL, graph);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    Bridge bridge;
    prepare_run(&entry, __func__, stage, &bridge, host, user);
    Text text = {.pool = context_return_buffer(context, RETURN_TEXT)};
    record_run(&text, (const Pipeline *)pipeline, (Stage)stage, entry.graph, &bridge.host);
    const char *answer = text_string(&text);
    entry_close(&entry);
    return answer;
}

const char *rw_graph_recorded(const rw_graph *graph, const char *question) {
    return graph && question ? layout_answer(layout_of(graph_of(graph)), question) : NULL;
}
