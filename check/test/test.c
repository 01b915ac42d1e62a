#include "check/test/test.h"

#include "check/common/attempt.h"
#include "check/test/compare.h"
#include "check/test/test_block.h"
#include "graph/text/read.h"
#include "graph/text/write.h"

enum { MAX_NOTE = 1800 }; // a longer diff takes several, since a message has a limit

// One test. It owns the pool and the graphs.
typedef struct Trial {
    const Program *program;
    const Automaton *automata; // NULL to read the test, and not run it
    const Host *host;
    const Syntax *syntax;
    Pool pool;
    TestBlock block;
    Graph *graph, *goal;
    Stage stage;
    Tally tally;
} Trial;

static Graph *renew(Trial *trial, Graph **graph) {
    Graph *empty = graph_new(trial->pool.report);
    graph_free(*graph);
    return *graph = empty;
}

static void read_graph(Trial *trial, const Syntax *string, Graph **graph) {
    test_block_graph(&trial->pool, string, renew(trial, graph));
}

static void rewrite_nested(Trial *trial, Graph *graph, const RewriteOptions *options) {
    for (uint32_t i = 0; i < graph->children.count; i++)
        rewrite_nested(trial, graph->children.items[i], options);
    rewrite_graph(&trial->automata[trial->stage], graph, options, &trial->tally);
}

static const char *failure(Trial *trial) {
    return pool_format(&trial->pool, "test \"%s\" failed in %s", trial->syntax->text,
                       stage_names[trial->stage]);
}

static const char *summary(Trial *trial) {
    Text text = {.pool = &trial->pool};
    for (uint32_t i = 0; i < trial->program->rules.count; i++)
        if (trial->tally.fired[i])
            text_format(&text, "%s%s fires %llu", text.size ? ", " : "",
                        trial->program->rules.items[i]->name,
                        (unsigned long long)trial->tally.fired[i]);
    for (Refusal refusal = REFUSAL_GUARD; refusal < REFUSAL_COUNT; refusal++)
        if (trial->tally.refused[refusal])
            text_format(&text, "%srefused %s %llu", text.size ? ", " : "", refusal_names[refusal],
                        (unsigned long long)trial->tally.refused[refusal]);
    return text.size ? text_string(&text) : "nothing matched";
}

static void add_notes(Trial *trial, const char *title, const char *lines) {
    while (*lines) {
        size_t size = strcspn(lines, "\n");
        while (lines[size] && lines[size + 1] && size + strcspn(lines + size + 1, "\n") < MAX_NOTE)
            size += 1 + strcspn(lines + size + 1, "\n");
        report_add(trial->pool.report, SEVERITY_NOTE, NOWHERE, "%s\n%.*s", title, (int)size, lines);
        lines += size + (lines[size] != '\0');
        title = "continued:";
    }
}

static void check_count(Trial *trial, const Expectation *expectation) {
    const Rule *rule = expectation->rule;
    uint64_t count =
        rule ? trial->tally.fired[rule->index] : trial->tally.refused[expectation->refusal];
    if (count == expectation->count)
        return;
    const char *what = rule ? pool_format(&trial->pool, "%s fired", rule->name)
                            : pool_format(&trial->pool, "the refusal '%s' came",
                                          refusal_names[expectation->refusal]);
    report_add(trial->pool.report, SEVERITY_ERROR, syntax_place(expectation->syntax),
               "%s: %s %llu time%s, not %llu (%s)", failure(trial), what, (unsigned long long)count,
               count == 1 ? "" : "s", (unsigned long long)expectation->count, summary(trial));
}

// The graph is written and read back, so that a diff shows new nodes as `rewright opt` names them.
static void check_goal(Trial *trial) {
    Pool *pool = &trial->pool;
    Text text = {.pool = pool};
    graph_write(&text, trial->graph);
    graph_read(renew(trial, &trial->graph), "<the rewritten graph>", text_string(&text), text.size,
               0);
    Comparison comparison = {pool, trial->program, trial->host, trial->stage, {.pool = pool}};
    if (graphs_agree(&comparison, trial->goal, trial->graph))
        return;
    report_add(pool->report, SEVERITY_ERROR, trial->block.goal->span,
               "%s: the rewritten graph is not the expected one (%s)", failure(trial),
               summary(trial));
    add_notes(trial, "expected (-) and rewritten (+):", text_string(&comparison.diff));
}

static void run_stage(Trial *trial) {
    const TestBlock *block = &trial->block;
    Mutation usual = trial->stage == STAGE_PRE_GRAD ? MUTATION_BARRIER : MUTATION_OFF;
    RewriteOptions options = {.mutation = block->mode ? block->mutation : usual,
                              .unchecked = block->unchecked,
                              .host = trial->host};
    trial->tally =
        (Tally){.fired = POOL_ARRAY(&trial->pool, uint64_t, trial->program->rules.count)};
    read_graph(trial, block->graph, &trial->graph);
    rewrite_nested(trial, trial->graph, &options);
    graph_verify(trial->graph);
    for (uint32_t i = 0; i < block->expectations.count; i++)
        check_count(trial, &block->expectations.items[i]);
    if (block->goal)
        check_goal(trial);
}

static void read_block(void *argument) {
    Trial *trial = argument;
    trial->block = test_block_read(&trial->pool, trial->program, trial->syntax);
}

static void read_input(void *argument) {
    Trial *trial = argument;
    if (trial->block.graph)
        read_graph(trial, trial->block.graph, &trial->graph);
}

static void read_goal(void *argument) {
    Trial *trial = argument;
    if (trial->block.goal)
        read_graph(trial, trial->block.goal, &trial->goal);
}

static void run_stages(void *argument) {
    Trial *trial = argument;
    uint32_t stages = test_block_stages(&trial->block, trial->program, trial->graph);
    uint32_t errors = trial->pool.report->errors;
    for (; trial->stage < STAGE_COUNT; trial->stage++)
        if ((stages & 1U << trial->stage) && trial->pool.report->errors == errors)
            run_stage(trial);
}

static void take_step(Report *report, Trial *trial, void (*step)(void *)) {
    if (!report_is_fatal(report) && !report_guard(report, step, trial) && !report_is_fatal(report))
        report_add(report, SEVERITY_NOTE, syntax_place(trial->syntax), "in this test");
}

static bool passes(Report *report, Trial trial) {
    uint32_t errors = report->errors;
    trial.pool.report = report;
    take_step(report, &trial, read_block);
    take_step(report, &trial, read_input);
    take_step(report, &trial, read_goal);
    if (trial.automata && report->errors == errors)
        take_step(report, &trial, run_stages);
    graph_free(trial.graph);
    graph_free(trial.goal);
    pool_free(&trial.pool);
    leave_if_fatal(report);
    return report->errors == errors;
}

// A file of the shipped library may be named without its suffix.
static bool is_in_file(const Syntax *syntax, const char *file) {
    const char *name = syntax->span.source->name;
    return same_text(name, file) || (starts_with(name, "std/") && starts_with(name, file) &&
                                     same_text(name + strlen(file), ".rw"));
}

Score run_tests(Report *report, const RuleSet *set, const char *file, const Host *host) {
    const Program *program = &set->program;
    Score score = {0};
    for (uint32_t i = 0; i < program->tests.count; i++) {
        Trial trial = {.program = program,
                       .automata = set->automata,
                       .host = host,
                       .syntax = program->tests.items[i]};
        if (!file || is_in_file(trial.syntax, file))
            ++*(passes(report, trial) ? &score.passed : &score.failed);
    }
    return score;
}

void check_test_blocks(Report *report, const Program *program) {
    for (uint32_t i = 0; i < program->tests.count; i++)
        passes(report, (Trial){.program = program, .syntax = program->tests.items[i]});
}
