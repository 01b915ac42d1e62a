#include "check/test/test_block.h"

#include "check/common/attempt.h"
#include "check/common/graph_file.h"
#include "graph/text/read.h"
#include "passes/replay.h"

#define STRING_NAME "<the string at " // of a graph whose lines are not those of its rule file

static bool is_word(const Syntax *item, const char *word) {
    return item && item->kind == SYNTAX_NAME && same_text(item->text, word);
}

static bool is_final(const Syntax *item, SyntaxKind kind) {
    return item && item->kind == kind && !item->next;
}

static void read_graph_clause(Pool *pool, const Syntax *clause, const Syntax **kept) {
    if (!is_final(clause->last, SYNTAX_STRING) ||
        syntax_count(clause) != 1U + same_text(clause->text, "expect") + clause_names_file(clause))
        report_fail(pool->report, syntax_place(clause),
                    "`graph` takes one string: graph \"\"\"def forward(...): ...\"\"\", or graph "
                    "from \"FILE\"");
    if (*kept)
        report_fail(pool->report, syntax_place(clause), "a test has one `%s`",
                    same_text(clause->text, "expect") ? "expect graph" : "graph");
    *kept = clause;
}

const char test_option_words[TEST_OPTION_COUNT][WORD_SIZE] = {"barrier", "precise", "off",
                                                              "unchecked", "inference"};

static void read_options(Pool *pool, const Syntax *clause, TestBlock *block) {
    FOR_EACH_CHILD (clause, word) {
        uint32_t index =
            word_index(pool, word, test_option_words, TEST_OPTION_COUNT, "option of a test");
        if (index > MUTATION_OFF) {
            block->unchecked |= same_text(word->text, "unchecked");
            block->for_inference |= same_text(word->text, "inference");
            continue;
        }
        if (block->mode)
            report_fail(pool->report, syntax_place(word), "this test already runs with %s",
                        block->mode->text);
        block->mode = word;
        block->mutation = (Mutation)index;
    }
}

// NULL for a rule with a fault, which has been reported.
static const Rule *find_rule(Pool *pool, const Program *program, const Syntax *name) {
    const Syntax *found = program_find_rule(program, name->text, name);
    for (uint32_t i = 0; i < program->rules.count; i++)
        if (program->rules.items[i]->syntax == found)
            return program->rules.items[i];
    if (found)
        return NULL;
    Suggestion suggestion = {.wrong = name->text};
    for (uint32_t i = 0; i < program->declarations.count; i++) {
        const Syntax *declaration = program->declarations.items[i];
        if (declaration->kind == SYNTAX_RULE)
            suggestion_offer(&suggestion, declaration->text);
    }
    for (uint32_t i = 0; i < program->lost.count; i++)
        if (program->lost.items[i]->kind == SYNTAX_IMPORT ||
            same_text(program->lost.items[i]->text, name->text))
            return NULL;
    suggestion_fail(pool, &suggestion, syntax_place(name),
                    pool_format(pool, "there is no rule '%s'", name->text));
}

static ExpectedCount read_count(Pool *pool, const Program *program, const Syntax *clause) {
    const Syntax *first = clause->first;
    const Syntax *second = first->next;
    bool fires = is_word(second, "fires");
    if (first->kind != SYNTAX_NAME || !second || !is_final(second->next, SYNTAX_INT) ||
        clause->last->integer < 0 || !(fires || is_word(first, "refused")))
        report_fail(pool->report, syntax_place(first),
                    "expected `RULE fires N`, `refused REASON N` or `graph \"\"\"...\"\"\"`");
    ExpectedCount expectation = {.syntax = clause, .count = (uint64_t)clause->last->integer};
    if (fires)
        expectation.rule = find_rule(pool, program, first);
    else
        expectation.refusal =
            (Refusal)(REFUSAL_GUARD + word_index(pool, second, refusal_names + REFUSAL_GUARD,
                                                 REFUSAL_COUNT - REFUSAL_GUARD, "refusal"));
    return expectation;
}

typedef struct BlockReader {
    Pool *pool;
    const Program *program;
    const Syntax *part;
    TestBlock block;
} BlockReader;

static void read_stage(void *argument) {
    BlockReader *reader = argument;
    reader->block.stages |=
        1U << word_index(reader->pool, reader->part, stage_names, STAGE_COUNT, "stage");
}

static void read_clause(void *argument) {
    BlockReader *reader = argument;
    Pool *pool = reader->pool;
    const Syntax *clause = reader->part;
    TestBlock *block = &reader->block;
    if (same_text(clause->text, "graph")) {
        read_graph_clause(pool, clause, &block->graph);
    } else if (same_text(clause->text, "with")) {
        read_options(pool, clause, block);
    } else if (is_word(clause->first, "graph") && !is_word(clause->first->next, "fires")) {
        read_graph_clause(pool, clause, &block->goal);
    } else {
        ExpectedCount expectation = read_count(pool, reader->program, clause);
        VEC_PUSH(pool, block->expectations, expectation);
    }
}

static void read_each(BlockReader *reader, const Syntax *first, void (*read)(void *)) {
    for (reader->part = first; reader->part; reader->part = reader->part->next)
        if (!report_guard(reader->pool->report, read, reader))
            leave_if_fatal(reader->pool->report);
}

static void require_clause(Pool *pool, const Syntax *test, const char *word) {
    for (const Syntax *clause = test->first->next; clause; clause = clause->next)
        if (same_text(clause->text, word))
            return;
    report_add(pool->report, SEVERITY_ERROR, syntax_place(test), "this test has no `%s`", word);
}

TestBlock test_block_read(Pool *pool, const Program *program, const Syntax *syntax) {
    BlockReader reader = {.pool = pool, .program = program, .block = {.syntax = syntax}};
    read_each(&reader, syntax->first->first, read_stage);
    read_each(&reader, syntax->first->next, read_clause);
    require_clause(pool, syntax, "graph");
    require_clause(pool, syntax, "expect");
    return reader.block;
}

// Whether no escape makes or hides a line end, so that the string's lines are those of its file.
static bool is_in_step(const Syntax *string) {
    Span span = string->span;
    return count_line_ends(string->text, (size_t)string->integer) ==
           count_line_ends(span.source->text + span.start, span.end - span.start);
}

// The name of the source that a string's graph is read from.
static const char *name_of_string(Pool *pool, const Syntax *string) {
    const char *file = string->span.source->name;
    if (is_in_step(string))
        return file;
    return pool_format(pool, STRING_NAME "%s:%u>", file, span_position(string->span).line);
}

// The text is padded with empty lines, so that a fault in it gets its line number in the rule file.
// The lines of a string that is not in step are counted from its start.
static void read_string(Pool *pool, const Syntax *string, Graph *graph) {
    uint32_t line = is_in_step(string) ? span_position(string->span).line : 1;
    Text text = {.pool = pool};
    for (uint32_t i = 1; i < line; i++)
        text_char(&text, '\n');
    text_append(&text, string->text, (size_t)string->integer);
    text_char(&text, '\n'); // without it, the reader suspects a file that was cut off
    graph_read(graph, name_of_string(pool, string), text_string(&text), text.size, 0);
}

// What lies between a string's quotes.
static Span contents_of(const Syntax *string) {
    Span span = string->span;
    span.start += (uint32_t)strcspn(span.source->text + span.start, "\"'");
    const char *quote = span.source->text + span.start;
    uint32_t quotes =
        span.end - span.start >= 6 && quote[1] == *quote && quote[2] == *quote ? 3 : 1;
    return (Span){span.source, span.start + quotes, span.end - quotes};
}

// Where the rule file has what a diagnostic of the string's graph is about. That is the whole
// string if escapes have moved it, or it is about the whole graph.
static Span place_in_string(const Syntax *string, const Diagnostic *diagnostic) {
    Span contents = contents_of(string);
    const char *text = contents.source->text;
    uint32_t line = span_position(string->span).line;
    if (!is_in_step(string) || diagnostic->line < line)
        return string->span;
    uint32_t at = contents.start;
    for (; line < diagnostic->line && at < contents.end; at++)
        line += text[at] == '\n';
    for (uint32_t column = 1; column < diagnostic->column && at < contents.end; column++) {
        if (text[at] == '\\')
            return string->span;
        do
            at++;
        while (continues_character(text[at]));
    }
    if (at == contents.end)
        return string->span;
    uint32_t line_end = at + (uint32_t)strcspn(text + at, "\n");
    uint32_t end = at + (diagnostic->span.end - diagnostic->span.start);
    end = end < line_end ? end : line_end;
    return (Span){contents.source, at, end < contents.end ? end : contents.end};
}

void test_block_place(const Syntax *clause, Diagnostic *diagnostic) {
    if (!clause || clause_names_file(clause) || diagnostic->span.source == clause->span.source)
        return;
    if (same_text(diagnostic->file, clause->span.source->name) ||
        starts_with(diagnostic->file, STRING_NAME))
        diagnostic->span = place_in_string(clause->last, diagnostic);
}

void test_block_graph(Pool *pool, const Syntax *clause, Graph *graph) {
    if (clause_names_file(clause))
        graph_read_named(graph, clause->last);
    else
        read_string(pool, clause->last, graph);
}

// The stage that gives graphs like this one. After tracing, every op is named by its overload.
static Stage likely_stage(const Graph *graph) {
    bool is_traced = true;
    FOR_EACH_NODE (graph, node) {
        const Call *call = graph_call(graph, node);
        if (graph_has(graph, node, NODE_TANGENT))
            return STAGE_JOINT;
        const char *op = call->form == FORM_FUNCTION ? strstr(call->target, "::") : NULL;
        if (call->form == FORM_METHOD || call->form == FORM_MODULE ||
            (call->form == FORM_FUNCTION && !(op && strchr(op, '.')) &&
             !starts_with(call->target, "higher_order::") &&
             !same_text(call->target, "operator.getitem") && call->hint != TYPE_SCALAR))
            is_traced = false;
    }
    return is_traced ? STAGE_POST_GRAD : STAGE_PRE_GRAD;
}

uint32_t test_block_stages(const TestBlock *block, const Program *program, const Graph *graph) {
    if (block->stages)
        return block->stages;
    for (Stage stage = 0; stage < STAGE_COUNT; stage++)
        if (is_recorded_as(graph, QUESTION_STAGE, stage_names[stage]))
            return 1U << stage;
    uint32_t fitting = 0;
    for (uint32_t i = 0; i < program->rules.count; i++)
        fitting |= program->rules.items[i]->stages;
    for (uint32_t i = 0; i < block->expectations.count; i++) {
        const Rule *rule = block->expectations.items[i].rule;
        if (rule && (fitting & rule->stages))
            fitting &= rule->stages;
    }
    uint32_t likely = 1U << likely_stage(graph);
    if (!fitting || (fitting & likely))
        return likely;
    uint32_t traced = fitting & ~(1U << STAGE_PRE_GRAD);
    if (traced & 1U << STAGE_POST_GRAD)
        return 1U << STAGE_POST_GRAD;
    return traced ? traced : fitting;
}
