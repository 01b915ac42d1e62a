// Renaming. Whether a new name is safe is found by trying it: in each unit that has one of the
// places, the trees get the new name there, and every name must then stand for what it did before.
#include "editor/cursor.h"
#include "editor/references.h"
#include "ops/shipped.h"

typedef struct RenameJob {
    Query *query;
    Symbol symbol;
    const char *name; // the new one
    ReferenceSet places;
} RenameJob;

static const char *place_text(Query *query, Span span) {
    return pool_format(query->pool, "%s:%u", span.source->name, span_position(span).line);
}

static const char *why_symbol_is_fixed(const Symbol *symbol) {
    switch (symbol->kind) {
    case SYMBOL_NONE:
        return "there is nothing to rename here, or its declaration has a syntax error";
    case SYMBOL_OP:
    case SYMBOL_OP_PARAMETER:
        return "an op and its parameters have the names that graphs call them by";
    case SYMBOL_FILE:
        return "an import has the name of its file";
    case SYMBOL_BUILTIN:
        return "this function is built in";
    default:
        break;
    }
    if (source_is_shipped(symbol->definition.source))
        return "this is defined in the shipped library";
    if (symbol->kind == SYMBOL_PARAMETER && symbol->declaration->kind == SYNTAX_SPELL)
        return "a spelling's parameters have the names that graphs call them by";
    return NULL;
}

static const char *why_name_is_unfit(const RenameJob *job) {
    Pool *pool = job->query->pool;
    size_t size = strlen(job->name);
    RuleToken token = rule_lex(job->name, 0, (uint32_t)size);
    if (!is_word_token(token) || token.start != 0 || token.end != size)
        return pool_format(pool, "'%s' is no name", job->name);
    if (token.kind != TOKEN_NAME || is_literal_name(job->name))
        return pool_format(pool, "'%s' is a word of the language", job->name);
    if (job->symbol.kind == SYMBOL_GLOBAL && starts_with(job->name, "std_"))
        return "names that begin with 'std_' are kept for the shipped library";
    return NULL;
}

static bool is_local(const Symbol *symbol) {
    return symbol->kind == SYMBOL_VARIABLE || symbol->kind == SYMBOL_PARAMETER;
}

// Two parameters, or two `let`s of a pattern, may not share a name even if neither hides a use.
static const Occurrence *find_namesake(const RenameJob *job, Occurrences found) {
    for (uint32_t i = 0; is_local(&job->symbol) && i < found.count; i++) {
        const Symbol *other = &found.items[i].symbol;
        bool is_beside = is_local(other) && other->declaration == job->symbol.declaration;
        if (is_beside && same_text(other->name, job->name))
            return &found.items[i];
    }
    return NULL;
}

// The trees are this query's own. False if the unit has none of the places.
static bool try_name(const RenameJob *job, Unit *unit, Occurrences found) {
    bool has_any = false;
    for (uint32_t i = 0; i < found.count; i++) {
        if (!references_have(&job->places, found.items[i].span))
            continue;
        ((Syntax *)found.items[i].syntax)->text = job->name;
        has_any = true;
    }
    unit_index(unit);
    return has_any;
}

static const Occurrence *first_difference(Occurrences before, Occurrences after) {
    for (uint32_t i = 0; i < before.count; i++) {
        const Occurrence *old = &before.items[i];
        if (i == after.count)
            return old;
        const Occurrence *new = &after.items[i];
        if (new->syntax != old->syntax)
            return new->span.start < old->span.start ? new : old;
        if (!symbol_is(&new->symbol, &old->symbol))
            return old;
    }
    return after.count > before.count ? &after.items[before.count] : NULL;
}

static bool has_file(const Unit *unit, const Source *source) {
    for (uint32_t i = 0; i < unit->program.uses.count; i++)
        if (unit->program.uses.items[i].source == source)
            return true;
    return false;
}

// A declaration with a syntax error that may use the symbol, or NULL.
static const Syntax *find_unread_use(const RenameJob *job, const Unit *unit) {
    if (job->symbol.kind == SYMBOL_VARIABLE || !has_file(unit, job->symbol.definition.source))
        return NULL;
    for (uint32_t i = 0; i < unit->program.lost.count; i++) {
        const Syntax *lost = unit->program.lost.items[i];
        const char *word = job->symbol.name;
        if (job->symbol.kind == SYMBOL_PARAMETER) // only a call can name it
            word = job->symbol.declaration->text;
        bool is_failed_import = lost->kind == SYNTAX_IMPORT && lost->at != lost->span.start;
        if (!is_failed_import && span_has_word(lost->span, word))
            return lost;
    }
    return NULL;
}

static const char *why_unit_would_break(const RenameJob *job, Unit *unit) {
    Query *query = job->query;
    const Syntax *lost = find_unread_use(job, unit);
    if (lost)
        return pool_format(query->pool,
                           "the declaration at %s may use '%s', but has a syntax error",
                           place_text(query, lost->span), job->symbol.name);
    Occurrences before = find_mentions(unit, job->symbol.name, job->name);
    const Occurrence *clash = find_namesake(job, before);
    if (!clash && try_name(job, unit, before))
        clash = first_difference(before, find_mentions(unit, job->symbol.name, job->name));
    if (!clash)
        return NULL;
    return pool_format(query->pool, "the name '%s' would change what '%s' means at %s", job->name,
                       span_text(query->pool, clash->span), place_text(query, clash->span));
}

static const char *why_project_would_break(RenameJob *job, Unit *unit) {
    Project project = references_collect(&job->places, unit, &job->symbol);
    if (project.is_partial)
        return "the project's folders hold too many files to find every use";
    if (same_text(job->name, job->symbol.name))
        return NULL;
    const char *refusal = why_unit_would_break(job, unit);
    for (uint32_t i = 0; !refusal && i < project.sources.count; i++)
        if (project.sources.items[i] != unit->source)
            refusal = why_unit_would_break(job, project_unit(&project, i));
    return refusal;
}

static void find_renaming(Query *query, void *answer) {
    Renaming *renaming = answer;
    Unit *unit = unit_load(query, query->pool, query->source);
    Occurrence occurrence = occurrence_at(unit, query->offset);
    RenameJob job = {query, occurrence.symbol, renaming->name, .places.query = query};
    const char *refusal = why_symbol_is_fixed(&job.symbol);
    if (!refusal)
        renaming->range = files_range(&query->files, occurrence.span).range;
    if (!refusal && job.name)
        refusal = why_name_is_unfit(&job);
    if (!refusal && job.name)
        refusal = why_project_would_break(&job, unit);
    renaming->refusal = refusal;
    renaming->places = (References){job.places.list.items, job.places.list.count};
}

bool editor_rename(rw_context *context, const Question *question, Renaming *renaming) {
    *renaming = (Renaming){renaming->name, .refusal = "the file cannot be read"};
    return query_run(context, question, find_renaming, renaming);
}
