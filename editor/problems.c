// Checks and tests a file, and gives each diagnostic a range that an editor can show.
#include "check/test/test.h"
#include "editor/fixes.h"
#include "editor/query.h"

typedef struct CheckJob {
    Query *query;
    Checkup *checkup;
    const Program *program;
    VEC(Problem) problems;
    VEC(const Source *) faulty_imports;
    const Syntax *latest; // the declaration that the latest diagnostic was in, or NULL
} CheckJob;

// ---- Ranges ----

// The first of these siblings that has the offset, or NULL.
static const Syntax *sibling_around(const Syntax *first, uint32_t offset) {
    for (const Syntax *node = first; node; node = node->next)
        if (node->span.start <= offset && offset < node->span.end)
            return node;
    return NULL;
}

// The innermost node that has the span's start, or NULL. Diagnostics come mostly in the file's
// order, so the search goes on from where it last ended.
static const Syntax *node_around(CheckJob *job, const Syntax *tree, Span span) {
    const Syntax *latest = job->latest;
    bool goes_on = latest && latest->span.source == span.source && latest->span.start <= span.start;
    job->latest = sibling_around(goes_on ? latest : tree->first, span.start);
    const Syntax *innermost = NULL;
    for (const Syntax *node = job->latest; node; node = sibling_around(node->first, span.start))
        innermost = node;
    return innermost;
}

// A message points at a node's name or operator, but its span runs on to the node's end.
static bool points_at_token(const Syntax *node, Span span) {
    if (!node || node->at != span.start || node->span.end != span.end)
        return false;
    SyntaxKind kind = node->kind;
    bool is_marked = kind == SYNTAX_BINARY || kind == SYNTAX_IF || kind == SYNTAX_IMPORT;
    bool is_phrase =
        kind == SYNTAX_NAME || kind == SYNTAX_TYPE || kind == SYNTAX_CLAUSE || kind == SYNTAX_SPELL;
    return is_marked || (node->text && !is_phrase);
}

// A node's span also has the parentheses around it.
static Span without_unopened_brackets(Span span) {
    uint32_t depth = 0;
    uint32_t end = span.start;
    for (RuleToken token = rule_lex(span.source->text, span.start, span.end);
         token.kind != TOKEN_END; token = rule_token_after(span, token)) {
        if (is_closing_token(token.kind) && depth == 0 && end > span.start)
            return (Span){span.source, span.start, end};
        depth += is_opening_token(token.kind);
        depth -= is_closing_token(token.kind) && depth > 0;
        end = token.end;
    }
    return span;
}

static Span exact_span(CheckJob *job, const Syntax *tree, Span span) {
    RuleToken token = first_token(span.source, span.start);
    if (span.start == span.end)
        return token.start == span.start ? token_span(span.source, token) : span;
    if (points_at_token(node_around(job, tree, span), span))
        return token_span(span.source, token);
    return without_unopened_brackets(span);
}

// Its place in one of the user's rule files, or none.
static Span visible_span(CheckJob *job, const Diagnostic *diagnostic) {
    for (uint32_t i = 0; diagnostic->line && i < job->program->uses.count; i++) {
        const FileUse *use = &job->program->uses.items[i];
        if (use->tree && !source_is_shipped(use->source) && use->source == diagnostic->span.source)
            return exact_span(job, use->tree, diagnostic->span);
    }
    return NOWHERE;
}

// The path in the checked file's own `import` that leads to the source; or the file's start.
static Span import_leading_to(const CheckJob *job, const Source *source) {
    const Source *own = job->query->source;
    Span path = {own, 0, 0};
    for (uint32_t i = 0; i < job->program->uses.count; i++) {
        const FileUse *use = &job->program->uses.items[i];
        if (use->import && use->import->span.source == own)
            path = token_span(own, first_token(own, use->import->at));
        if (use->source == source)
            return path;
    }
    return (Span){own, 0, 0};
}

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

// The same for a diagnostic. A file that is no text has no source, and its import is lost.
static Span import_to_blame(const CheckJob *job, const Diagnostic *diagnostic) {
    const Source *own = job->query->source;
    for (uint32_t i = 0; i < job->program->lost.count; i++) {
        const Syntax *lost = job->program->lost.items[i];
        if (lost->kind != SYNTAX_IMPORT || !lost->text ||
            !same_text(base_name(lost->text), base_name(diagnostic->file)))
            continue;
        if (lost->span.source == own)
            return token_span(own, first_token(own, lost->at));
        return import_leading_to(job, lost->span.source);
    }
    return import_leading_to(job, diagnostic->span.source);
}

// ---- Problems ----

static void write_elsewhere(Text *out, const Diagnostic *diagnostic) {
    if (diagnostic->line)
        text_format(out, "%s:%u:%u: ", diagnostic->file, diagnostic->line, diagnostic->column);
    text_put(out, diagnostic->message);
}

// An error in an import keeps the file from being used, so the file shows it too, once.
static void flag_import(CheckJob *job, Span span, const Problem *cause) {
    Query *query = job->query;
    for (uint32_t i = 0; i < job->faulty_imports.count; i++)
        if (job->faulty_imports.items[i] == span.source)
            return;
    VEC_PUSH(query->pool, job->faulty_imports, span.source);
    ProblemNote note = {cause->place, cause->message};
    Problem problem = {
        .place = files_range(&query->files, import_leading_to(job, span.source)),
        .is_error = true,
        .message = pool_format(query->pool, "%s:%u: %s", span.source->name,
                               cause->place.range.start.line + 1, cause->message),
        .notes = {pool_copy(query->pool, &note, sizeof note), 1},
    };
    VEC_PUSH(query->pool, job->problems, problem);
}

// A diagnostic that is in the library, in a graph's file or nowhere is shown at its first note that
// can be, or else at the import that led to it.
static void add_problem(CheckJob *job, const Diagnostic *diagnostic) {
    Query *query = job->query;
    Problem problem = {.is_error = diagnostic->severity == SEVERITY_ERROR};
    Text message = {.pool = query->pool};
    Span span = visible_span(job, diagnostic);
    if (span.source) {
        text_put(&message, diagnostic->message);
        problem.fix = quick_fix_at(&query->files, span, diagnostic->fix);
    } else {
        write_elsewhere(&message, diagnostic);
    }
    VEC(ProblemNote) notes = {0};
    for (const Diagnostic *note = diagnostic->next; note && note->severity == SEVERITY_NOTE;
         note = note->next) {
        Span place = visible_span(job, note);
        if (!place.source) {
            text_char(&message, '\n');
            write_elsewhere(&message, note);
        } else if (!span.source) {
            span = place;
        } else {
            ProblemNote made = {files_range(&query->files, place),
                                pool_strdup(query->pool, note->message)};
            VEC_PUSH(query->pool, notes, made);
        }
    }
    if (!span.source)
        span = import_to_blame(job, diagnostic);
    problem.place = files_range(&query->files, span);
    problem.message = text_string(&message);
    problem.notes.items = notes.items;
    problem.notes.count = notes.count;
    VEC_PUSH(query->pool, job->problems, problem);
    if (problem.is_error && span.source != query->source)
        flag_import(job, span, &problem);
}

// ---- Checking ----

static bool goes_on(void *argument) {
    Checkup *checkup = argument;
    checkup->was_stopped = checkup->was_stopped || !checkup->keep_going(checkup->user);
    return !checkup->was_stopped;
}

static void poll_in_run(void *bridge) {
    report_poll(((Bridge *)bridge)->report);
}

static void define_params(Query *query, Program *program) {
    for (const char *const *pair = query->question->workspace->definitions; *pair; pair++) {
        size_t size = strcspn(*pair, "=");
        Setting setting = {pool_string(query->pool, *pair, size), .text = *pair + size + 1};
        for (uint32_t i = 0; i < program->declarations.count; i++) {
            const Syntax *declaration = program->declarations.items[i];
            if (declaration->kind == SYNTAX_PARAM && same_text(declaration->text, setting.name))
                VEC_PUSH(program->pool, program->settings, setting);
        }
    }
}

static void check_and_test(void *argument) {
    const CheckJob *job = argument;
    Query *query = job->query;
    rw_context *context = query->context;
    RuleSet *set = (RuleSet *)query->rules;
    query_prepare(query, &set->program, query->question->file);
    rw_rules_add_file(context, query->rules, query->question->file);
    define_params(query, &set->program);
    set->program.broken = false; // the declarations that could be read are checked
    const Workspace *workspace = query->question->workspace;
    rw_rules_compile(context, query->rules, workspace->host ? workspace->host->declare : NULL,
                     workspace->user);
    report_poll(&context->report);
    rw_rules_check(context, query->rules);
    if (context->report.errors)
        return;
    query->bridge.host.poll = poll_in_run;
    run_tests(&context->report, set, query->source->name, &query->bridge.host);
}

static void find_file(void *argument) {
    Query *query = argument;
    query->source = files_find(&query->files, query->question->file, NOWHERE);
}

// What is no text has no places, and so its one error is at the start.
static void add_reading_problem(CheckJob *job, const Diagnostic *diagnostic) {
    Query *query = job->query;
    Problem problem = {.place.file = query->question->file,
                       .is_error = true,
                       .message = pool_strdup(query->pool, diagnostic->message)};
    VEC_PUSH(query->pool, job->problems, problem);
}

static void add_problems(CheckJob *job) {
    Query *query = job->query;
    Report *report = &query->context->report;
    query->rules = rw_rules_new(query->context);
    if (!query->rules)
        report_leave(report);
    job->program = &((RuleSet *)query->rules)->program;
    report->keep_going = goes_on;
    report->user = job->checkup;
    report_guard(report, check_and_test, job);
    if (job->checkup->was_stopped)
        return;
    for (const Diagnostic *diagnostic = report->first; diagnostic; diagnostic = diagnostic->next)
        if (diagnostic->severity != SEVERITY_NOTE)
            add_problem(job, diagnostic);
}

static void find_problems(Query *query, void *answer) {
    CheckJob job = {.query = query, .checkup = answer};
    Report *report = &query->context->report;
    if (!report_guard(report, find_file, query) && report->first)
        add_reading_problem(&job, report->first);
    if (query->source && !source_is_shipped(query->source))
        add_problems(&job);
    job.checkup->problems.items = job.problems.items;
    job.checkup->problems.count = job.problems.count;
}

bool editor_check(rw_context *context, const Question *question, Checkup *checkup) {
    *checkup = (Checkup){checkup->keep_going, .user = checkup->user};
    return query_run_unread(context, question, find_problems, checkup);
}
