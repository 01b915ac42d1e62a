#include "editor/references.h"

#include "editor/callees.h"
#include "editor/cursor.h"

static bool is_same_start(const void *entry, const void *key) {
    const Span *a = entry;
    const Span *b = key;
    return a->source == b->source && a->start == b->start;
}

bool references_have(const ReferenceSet *set, Span span) {
    return table_find(&set->places, span.start, is_same_start, &span) != NULL;
}

static void add_reference(ReferenceSet *set, Span span, bool is_definition) {
    Query *query = set->query;
    bool is_in_file = source_is_shipped(span.source) || files_have(&query->files, span.source);
    if (!is_in_file || references_have(set, span)) // what a host declares is in none
        return;
    table_add(query->pool, &set->places, span.start, pool_copy(query->pool, &span, sizeof span));
    Reference reference = {files_range(&query->files, span), is_definition};
    VEC_PUSH(query->pool, set->list, reference);
}

static void add_definitions(ReferenceSet *set, Unit *unit, const Symbol *symbol) {
    if (symbol->definition.source)
        add_reference(set, symbol->definition, true);
    Overloads overloads = overloads_of(unit, symbol);
    for (uint32_t i = 0; i < overloads.count; i++) {
        const Syntax *declaration = overloads.items[i].declaration;
        Span name = declaration->first->first->span;
        if (symbol->kind == SYMBOL_OP_PARAMETER) {
            uint32_t at = schema_parameter(declaration, symbol->name)->at;
            name = token_span(name.source, first_token(name.source, at));
        }
        add_reference(set, name, true);
    }
}

static Occurrences find_candidates(Unit *unit, const Symbol *symbol) {
    if (symbol->kind != SYMBOL_VARIABLE)
        return find_mentions(unit, symbol->kind == SYMBOL_FILE ? "import" : symbol->name, NULL);
    Occurrences found = {0};
    find_occurrences(unit, symbol->declaration, &found);
    return found;
}

// `only` is the one file to look in, or NULL.
static void add_uses(ReferenceSet *set, Unit *unit, const Symbol *symbol, const Source *only) {
    Occurrences found = find_candidates(unit, symbol);
    for (uint32_t i = 0; i < found.count; i++) {
        const Occurrence *occurrence = &found.items[i];
        if ((!only || occurrence->span.source == only) && symbol_is(&occurrence->symbol, symbol))
            add_reference(set, occurrence->span, occurrence->is_definition);
    }
}

Project references_collect(ReferenceSet *set, Unit *unit, const Symbol *symbol) {
    add_uses(set, unit, symbol, NULL);
    if (symbol->kind == SYMBOL_VARIABLE)
        return (Project){0};
    Project project = project_find(set->query);
    for (uint32_t i = 0; i < project.sources.count; i++)
        if (project.sources.items[i] != unit->source)
            add_uses(set, project_unit(&project, i), symbol, NULL);
    return project;
}

// Most uses of an op name no overload, so its plain schema stands for all of them.
static Symbol sought_symbol(Unit *unit) {
    Occurrence occurrence = occurrence_at(unit, unit->query->offset);
    Symbol symbol = occurrence.symbol;
    bool is_plain = symbol.overload && same_text(symbol.overload, "default");
    if (is_plain && occurrence.is_definition)
        symbol.overload = NULL;
    return symbol;
}

static void hand_over(const ReferenceSet *set, References *references) {
    *references = (References){set->list.items, set->list.count};
}

static void find_definitions(Query *query, void *answer) {
    Unit *unit = unit_load(query, query->pool, query->source);
    Symbol symbol = occurrence_at(unit, query->offset).symbol;
    ReferenceSet set = {.query = query};
    add_definitions(&set, unit, &symbol);
    hand_over(&set, answer);
}

static void find_references(Query *query, void *answer) {
    Unit *unit = unit_load(query, query->pool, query->source);
    Symbol symbol = sought_symbol(unit);
    if (symbol.kind == SYMBOL_NONE)
        return;
    ReferenceSet set = {.query = query};
    add_definitions(&set, unit, &symbol);
    references_collect(&set, unit, &symbol);
    hand_over(&set, answer);
}

static void find_highlights(Query *query, void *answer) {
    Unit *unit = unit_load(query, query->pool, query->source);
    Symbol symbol = sought_symbol(unit);
    if (symbol.kind == SYMBOL_NONE)
        return;
    ReferenceSet set = {.query = query};
    add_uses(&set, unit, &symbol, query->source);
    hand_over(&set, answer);
}

bool editor_definitions(rw_context *context, const Question *question, References *references) {
    *references = (References){0};
    return query_run(context, question, find_definitions, references);
}

bool editor_references(rw_context *context, const Question *question, References *references) {
    *references = (References){0};
    return query_run(context, question, find_references, references);
}

bool editor_highlights(rw_context *context, const Question *question, References *references) {
    *references = (References){0};
    return query_run(context, question, find_highlights, references);
}
