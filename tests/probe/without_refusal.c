// Rewrites a pre-grad graph in precise mode with one refusal turned off, and prints the result, so
// that a test can show what the refusal prevents.
//
//     without_refusal REFUSAL RULES GRAPH
#include <stdio.h>

#include "base/source.h"
#include "graph/text/read.h"
#include "graph/text/write.h"
#include "rewrite/plan/plan.h"
#include "rewrite/rewrite.h"

typedef struct Probe {
    const char *rules_path, *graph_path;
    uint32_t waived;
    Report report;
    Pool pool;
    Graph *graph;
} Probe;

// The engine must not go on with a graph that has a cycle.
static void verify(void *context, Plan *plan) {
    (void)context;
    graph_verify(plan->graph);
}

static void rewrite_file(void *argument) {
    Probe *probe = argument;
    Program program = {.pool = &probe->pool};
    program_add_file(&program, probe->rules_path);
    program_compile(&program, NULL, NULL);
    Automaton automaton = {0};
    automaton_build(&automaton, &program, STAGE_PRE_GRAD);

    const Source *source = source_from_file(&probe->pool, probe->graph_path, NOWHERE);
    probe->graph = graph_new(&probe->report);
    graph_read(probe->graph, source->name, source->text, source->size, 0);
    RewriteOptions options = {.mutation = MUTATION_PRECISE,
                              .waived = probe->waived,
                              .host = &(Host){0},
                              .watcher = &(Watcher){.firing = verify, .settled = verify}};
    Tally tally = {.fired = POOL_ARRAY(&probe->pool, uint64_t, program.rules.count)};
    rewrite_graph(&automaton, probe->graph, &options, &tally);

    Text out = {.pool = &probe->pool};
    graph_write(&out, probe->graph);
    (void)fputs(text_string(&out), stdout);
}

int main(int count, char **arguments) {
    Probe probe = {0};
    for (Refusal refusal = REFUSAL_GUARD; count == 4 && refusal < REFUSAL_BUDGET; refusal++)
        if (same_text(refusal_names[refusal], arguments[1]))
            probe.waived = 1U << refusal;
    if (!probe.waived) {
        (void)fputs("usage: without_refusal REFUSAL RULES GRAPH\n", stderr);
        return 2;
    }
    probe.rules_path = arguments[2];
    probe.graph_path = arguments[3];
    probe.pool.report = &probe.report;
    int status = !report_guard(&probe.report, rewrite_file, &probe);

    for (const Diagnostic *each = probe.report.first; each; each = each->next)
        (void)fprintf(stderr, "%s\n", each->rendered);
    if (probe.graph)
        graph_free(probe.graph);
    pool_free(&probe.pool);
    report_clear(&probe.report);
    return status;
}
