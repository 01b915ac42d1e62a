#include "check/test/test.h"

#include "check/common/attempt.h"
#include "check/test/compare.h"
#include "check/test/test_block.h"
#include "graph/text/read.h"
#include "graph/text/write.h"
#include "passes/pipeline.h"
#include "passes/replay.h"

enum { MAX_NOTE = 1800 }; // a longer diff takes several, since a message has a limit

// One `test` block being read and run. It owns the pool and the graphs. `graph` is read afresh for
// each stage, since running rewrites it.
typedef struct TestRun {
    const Program *program;
    const Automaton *automata; // NULL to read the test, and not run it
    const Host *host;
    const Syntax *syntax;
    Pool pool;
    TestBlock block;
    Graph *graph, *goal;
    Stage stage;
    Tally tally;
} TestRun;

static Graph *renew(TestRun *test, Graph **graph) {
    Graph *empty = graph_new(test->pool.report);
    graph_free(*graph);
    return *graph = empty;
}

static void read_graph(TestRun *test, const Syntax *clause, Graph **graph) {
    test_block_graph(&test->pool, clause, renew(test, graph));
}

static const char *failure(TestRun *test) {
    return pool_format(&test->pool, "test \"%s\" failed in %s", test->syntax->text,
                       stage_names[test->stage]);
}

static const char *summary(TestRun *test) {
    Text text = {.pool = &test->pool};
    for (uint32_t i = 0; i < test->program->rules.count; i++)
        if (test->tally.fired[i])
            text_format(&text, "%s%s fires %llu", text.size ? ", " : "",
                        test->program->rules.items[i]->name,
                        (unsigned long long)test->tally.fired[i]);
    for (Refusal refusal = REFUSAL_GUARD; refusal < REFUSAL_COUNT; refusal++)
        if (test->tally.refused[refusal])
            text_format(&text, "%srefused %s %llu", text.size ? ", " : "", refusal_names[refusal],
                        (unsigned long long)test->tally.refused[refusal]);
    return text.size ? text_string(&text) : "nothing matched";
}

static void add_notes(TestRun *test, const char *title, const char *lines) {
    while (*lines) {
        size_t size = strcspn(lines, "\n");
        while (lines[size] && lines[size + 1] && size + strcspn(lines + size + 1, "\n") < MAX_NOTE)
            size += 1 + strcspn(lines + size + 1, "\n");
        report_add(test->pool.report, SEVERITY_NOTE, NOWHERE, "%s\n%.*s", title, (int)size, lines);
        lines += size + (lines[size] != '\0');
        title = "continued:";
    }
}

static void check_count(TestRun *test, const ExpectedCount *expectation) {
    const Rule *rule = expectation->rule;
    uint64_t count =
        rule ? test->tally.fired[rule->index] : test->tally.refused[expectation->refusal];
    if (count == expectation->count)
        return;
    const char *what = rule ? pool_format(&test->pool, "%s fired", rule->name)
                            : pool_format(&test->pool, "the refusal '%s' came",
                                          refusal_names[expectation->refusal]);
    report_add(test->pool.report, SEVERITY_ERROR, syntax_place(expectation->syntax),
               "%s: %s %llu time%s, not %llu (%s)", failure(test), what, (unsigned long long)count,
               count == 1 ? "" : "s", (unsigned long long)expectation->count, summary(test));
}

// The graph is written and read back, so that a diff shows new nodes as `rewright opt` names them.
static void check_goal(TestRun *test) {
    Pool *pool = &test->pool;
    Text text = {.pool = pool};
    graph_write(&text, test->graph);
    graph_read(renew(test, &test->graph), "<the rewritten graph>", text_string(&text), text.size,
               0);
    RewriteOptions options = {.host = test->host};
    Replay replay;
    replay_start(&replay, test->graph, &options);
    Comparison comparison = {pool, test->program, options.host, test->stage, {.pool = pool}};
    if (graphs_agree(&comparison, test->goal, test->graph))
        return;
    report_add(pool->report, SEVERITY_ERROR, test->block.goal->last->span,
               "%s: the rewritten graph is not the expected one (%s)", failure(test),
               summary(test));
    add_notes(test, "expected (-) and rewritten (+):", text_string(&comparison.diff));
}

static Mutation mutation_of(const TestRun *test) {
    if (test->block.mode)
        return test->block.mutation;
    for (Mutation mutation = 0; mutation <= MUTATION_OFF; mutation++)
        if (is_recorded_as(test->graph, QUESTION_MUTATION, mutation_words[mutation]))
            return mutation;
    return default_mutation(test->stage);
}

static void run_stage(TestRun *test) {
    const TestBlock *block = &test->block;
    RewriteOptions options = {.mutation = mutation_of(test),
                              .unchecked = block->unchecked,
                              .for_inference = block->for_inference,
                              .host = test->host};
    test->tally = (Tally){.fired = POOL_ARRAY(&test->pool, uint64_t, test->program->rules.count)};
    read_graph(test, block->graph, &test->graph);
    Replay replay;
    replay_start(&replay, test->graph, &options);
    rewrite_nested(&test->automata[test->stage], test->graph, &options, &test->tally);
    graph_verify(test->graph);
    for (uint32_t i = 0; i < block->expectations.count; i++)
        check_count(test, &block->expectations.items[i]);
    if (block->goal)
        check_goal(test);
}

static void read_block(void *argument) {
    TestRun *test = argument;
    test->block = test_block_read(&test->pool, test->program, test->syntax);
}

static void read_input(void *argument) {
    TestRun *test = argument;
    if (test->block.graph)
        read_graph(test, test->block.graph, &test->graph);
}

static void read_goal(void *argument) {
    TestRun *test = argument;
    if (test->block.goal)
        read_graph(test, test->block.goal, &test->goal);
}

static void run_stages(void *argument) {
    TestRun *test = argument;
    uint32_t stages = test_block_stages(&test->block, test->program, test->graph);
    uint32_t errors = test->pool.report->errors;
    for (; test->stage < STAGE_COUNT; test->stage++)
        if ((stages & 1U << test->stage) && test->pool.report->errors == errors)
            run_stage(test);
}

// Gives the diagnostics from `first` on their places in the rule file. The goal has no source until
// it has been read.
static void place_diagnostics(const TestRun *test, Diagnostic *first, bool reads_goal) {
    for (Diagnostic *diagnostic = first; diagnostic; diagnostic = diagnostic->next) {
        bool is_of_goal =
            reads_goal || (test->goal && diagnostic->span.source == test->goal->source);
        test_block_place(is_of_goal ? test->block.goal : test->block.graph, diagnostic);
    }
}

static void take_step(Report *report, TestRun *test, void (*step)(void *)) {
    if (report_is_fatal(report))
        return;
    const Diagnostic *earlier = report->last;
    bool finished = report_guard(report, step, test);
    place_diagnostics(test, earlier ? earlier->next : report->first, step == read_goal);
    if (!finished && !report_is_fatal(report))
        report_add(report, SEVERITY_NOTE, syntax_place(test->syntax), "in this test");
}

static bool passes(Report *report, TestRun test) {
    uint32_t errors = report->errors;
    test.pool.report = report;
    report_poll(report);
    take_step(report, &test, read_block);
    take_step(report, &test, read_input);
    take_step(report, &test, read_goal);
    if (test.automata && report->errors == errors)
        take_step(report, &test, run_stages);
    graph_free(test.graph);
    graph_free(test.goal);
    pool_free(&test.pool);
    leave_if_fatal(report);
    return report->errors == errors;
}

// A file of the shipped library may be named without its suffix.
static bool is_in_file(const Syntax *syntax, const char *file) {
    const char *name = syntax->span.source->name;
    return same_text(name, file) || (starts_with(name, "std/") && starts_with(name, file) &&
                                     same_text(name + strlen(file), ".rw"));
}

TestCounts run_tests(Report *report, const RuleSet *set, const char *file, const Host *host) {
    const Program *program = &set->program;
    TestCounts counts = {0};
    for (uint32_t i = 0; i < program->tests.count; i++) {
        TestRun test = {.program = program,
                        .automata = set->automata,
                        .host = host,
                        .syntax = program->tests.items[i]};
        if (!file || is_in_file(test.syntax, file))
            ++*(passes(report, test) ? &counts.passed : &counts.failed);
    }
    return counts;
}

void check_test_blocks(Report *report, const Program *program) {
    for (uint32_t i = 0; i < program->tests.count; i++)
        passes(report, (TestRun){.program = program, .syntax = program->tests.items[i]});
}
