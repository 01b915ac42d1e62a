#include "passes/builtin/builtin.h"

#include "dsl/declarations.h"
#include "ops/cache.h"
#include "passes/builtin/edit.h"

static const BuiltinPass passes[] = {
    {"lift-params", lift_params, false},       {"thread-effects", thread_effects, true},
    {"drop-tokens", drop_tokens, true},        {"freeze", freeze_params, false},
    {"mark-constants", mark_constants, false},
};

const BuiltinPass *builtin_pass_named(Pool *pool, const char *name) {
    Suggestion suggestion = {.wrong = name};
    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        if (same_text(passes[i].name, name))
            return &passes[i];
        suggestion_offer(&suggestion, passes[i].name);
    }
    suggestion_fail(pool, &suggestion, NOWHERE,
                    pool_format(pool, "there is no built-in pass '%s'", name));
}

typedef struct PassRun {
    void (*pass)(Analysis *analysis);
    Graph *graph;
    const PassSetup *setup;
    Pool pool, scratch;
    OpTable ops;
} PassRun;

static void run_pass(void *argument) {
    PassRun *run = argument;
    const PassSetup *setup = run->setup;
    // The nodes that a pass makes have no counterpart in the host, so it cannot infer their types.
    Host host = *setup->host;
    host.infer = host.infer_undeclared = NULL;
    run->ops = ops_layer(&run->pool, setup->ops, host.declare, host.user);
    ops_borrow_cache(&run->ops);
    Analysis analysis;
    analysis_init(&analysis, run->graph, &run->ops, &host, setup->stage, &run->scratch);
    run->pass(&analysis);
}

static void run_as_one(void *argument) {
    PassRun *run = argument;
    edit_as_one(run->graph, run_pass, run);
}

void pass_run(void (*pass)(Analysis *analysis), Graph *graph, const PassSetup *setup) {
    Report *report = graph->pool.report;
    PassRun run = {pass, graph, setup, .pool = {.report = report}, .scratch = {.report = report}};
    bool finished = report_guard(report, run_as_one, &run);
    ops_return_cache(&run.ops);
    pool_free(&run.pool);
    pool_free(&run.scratch);
    if (!finished)
        report_leave(report);
}
