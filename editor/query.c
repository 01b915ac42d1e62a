#include "editor/query.h"

#include <ctype.h>

#include "check/common/attempt.h"
#include "format/format.h"
#include "ops/shipped.h"

const char *editor_format(rw_context *context, const char *name, const void *data, size_t size) {
    Entry entry;
    entry_open(&entry, context, NULL, NULL);
    if (setjmp(entry.trap))
        return entry_failed_null(&entry);
    Text text = {.pool = context_return_buffer(context, RETURN_TEXT)};
    format_rules(&text, source_from_bytes(text.pool, name, data, size));
    const char *formatted = text_string(&text);
    entry_close(&entry);
    return formatted;
}

typedef struct QueryJob {
    Query query;
    bool reads_file;
    Answerer *answerer;
    void *answer;
} QueryJob;

static void answer_question(void *argument) {
    QueryJob *job = argument;
    Query *query = &job->query;
    const Question *question = query->question;
    const Workspace *workspace = question->workspace;
    query->pool = context_return_buffer(query->context, RETURN_TEXT);
    bridge_init(&query->bridge, query->pool->report, workspace->host, workspace->user);
    files_start(&query->files, query->pool, workspace);
    if (job->reads_file && question->file) {
        query->source = files_find(&query->files, question->file, NOWHERE);
        if (!query->source)
            return;
        query->offset = files_offset(&query->files, query->source, question->position);
    }
    job->answerer(query, job->answer);
}

static bool run_job(rw_context *context, const Question *question, QueryJob job) {
    Report *report = &context->report;
    job.query = (Query){.context = context, .question = question, .scratch.report = report};
    report_guard(report, answer_question, &job);
    pool_free(&job.query.scratch);
    rw_rules_free(job.query.rules);
    bool had_memory = !report->out_of_memory;
    report_clear(report);
    return had_memory;
}

bool query_run(rw_context *context, const Question *question, Answerer *answerer, void *answer) {
    return run_job(context, question,
                   (QueryJob){.reads_file = true, .answerer = answerer, .answer = answer});
}

bool query_run_unread(rw_context *context, const Question *question, Answerer *answerer,
                      void *answer) {
    return run_job(context, question, (QueryJob){.answerer = answerer, .answer = answer});
}

static void add_directories(Program *program, const char *const *folders) {
    for (; *folders; folders++)
        VEC_PUSH(program->pool, program->directories, *folders);
}

void query_prepare(Query *query, Program *program, const char *file) {
    const Workspace *workspace = query->question->workspace;
    program->find_file = files_find;
    program->finder = &query->files;
    if (file[0] != '/') // nothing is beside a file that has never been saved
        add_directories(program, workspace->folders);
    add_directories(program, workspace->includes);
}

// ---- Units ----

typedef struct NamedDeclaration {
    const char *name;
    const Syntax *syntax;
} NamedDeclaration;

static void index_global(Unit *unit, const Syntax *syntax) {
    SyntaxKind kind = syntax->kind;
    bool is_global = kind == SYNTAX_PARAM || kind == SYNTAX_EXTERN || kind == SYNTAX_DEF ||
                     kind == SYNTAX_PATTERN;
    if (!is_global || table_named(&unit->globals, syntax->text))
        return;
    NamedDeclaration entry = {syntax->text, syntax};
    table_add_named(unit->pool, &unit->globals, pool_copy(unit->pool, &entry, sizeof entry));
}

bool lost_has_name(const Syntax *lost) {
    RuleToken keyword = first_token(lost->span.source, lost->span.start);
    RuleToken name = rule_token_after(lost->span, keyword);
    bool is_named_by_word = keyword.kind >= TOKEN_PARAM && keyword.kind <= TOKEN_RULE;
    return is_named_by_word && is_word_token(name);
}

WordKind declaration_word_kind(const Syntax *declaration) {
    switch (first_token(declaration->span.source, declaration->span.start).kind) {
    case TOKEN_OP:
    case TOKEN_SPELL:
        return WORD_OP;
    case TOKEN_PARAM:
        return WORD_PARAM;
    case TOKEN_PATTERN:
        return WORD_PATTERN;
    case TOKEN_RULE:
        return WORD_RULE;
    case TOKEN_TEST:
        return WORD_TEST;
    default:
        return WORD_FUNCTION;
    }
}

void unit_index(Unit *unit) {
    const Program *program = &unit->program;
    unit->globals = (Table){0};
    for (uint32_t i = 0; i < program->declarations.count; i++)
        index_global(unit, program->declarations.items[i]);
    for (uint32_t i = 0; i < program->lost.count; i++)
        if (lost_has_name(program->lost.items[i]))
            index_global(unit, program->lost.items[i]);
}

static void read_unit(void *argument) {
    Unit *unit = argument;
    program_add_file(&unit->program, files_name(&unit->query->files, unit->source));
}

Unit *unit_load(Query *query, Pool *pool, const Source *source) {
    Unit *unit = POOL_NEW(pool, Unit);
    *unit = (Unit){query, pool, source, .program.pool = pool};
    Program *program = &unit->program;
    query_prepare(query, program, files_name(&query->files, source));
    if (!report_guard(pool->report, read_unit, unit))
        leave_if_fatal(pool->report);
    unit->tree = program->uses.count ? program->uses.items[0].tree : POOL_NEW(pool, Syntax);
    // The op table loads these by itself, and would have them twice.
    if (syntax_describes_torch(unit->tree))
        program->declarations.count = 0;
    unit_index(unit);
    return unit;
}

const Syntax *unit_global(Unit *unit, const char *name, const Source *from) {
    if (syntax_describes_torch(&(Syntax){.span.source = from}))
        return ops_shipped_def(unit_ops(unit), name);
    const NamedDeclaration *global = table_named(&unit->globals, name);
    if (!global || (source_is_shipped(from) && !syntax_is_shipped(global->syntax)))
        return NULL;
    return global->syntax;
}

OpTable *unit_ops(Unit *unit) {
    Bridge *bridge = &unit->query->bridge;
    if (!unit->has_ops)
        program_declare(&unit->program, bridge->host.declare, bridge);
    unit->has_ops = true;
    return &unit->program.ops;
}

const Family *unit_family(Unit *unit, const char *name) {
    return ops_family(unit_ops(unit), name);
}

bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

bool span_has_word(Span span, const char *word) {
    const char *text = span.source->text;
    size_t size = strlen(word);
    for (uint32_t at = span.start; at + size <= span.end; at++) {
        if (text[at] != word[0] || memcmp(text + at, word, size) != 0)
            continue;
        if (!is_word_character(text[at + size]) && (at == 0 || !is_word_character(text[at - 1])))
            return true;
    }
    return false;
}
