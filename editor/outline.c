// The declarations of a file, or of a project.
#include <stdlib.h>

#include "editor/project.h"

typedef VEC(OutlineItem) OutlineItems;

static void add_item(Query *query, OutlineItems *items, const Syntax *declaration, const char *name,
                     Span name_span) {
    OutlineItem item = {pool_strdup(query->pool, name), declaration_word_kind(declaration),
                        files_range(&query->files, declaration->span),
                        files_range(&query->files, name_span).range};
    VEC_PUSH(query->pool, *items, item);
}

static void add_declaration(Query *query, OutlineItems *items, const Syntax *declaration) {
    SyntaxKind kind = declaration->kind;
    if (kind == SYNTAX_IMPORT || kind == SYNTAX_DISABLE)
        return;
    if (kind == SYNTAX_OP) {
        FOR_EACH_CHILD (declaration->first, name)
            add_item(query, items, declaration, name->text, name->span);
        return;
    }
    Span name = declared_name(declaration);
    // Editors reject an item whose name is blank, which a test's title may be.
    bool is_blank = !declaration->text[strspn(declaration->text, " \t\n")];
    add_item(query, items, declaration, is_blank ? span_text(query->pool, name) : declaration->text,
             name);
}

static int compare_starts(const void *first, const void *second) {
    TextPosition a = ((const OutlineItem *)first)->name_range.start;
    TextPosition b = ((const OutlineItem *)second)->name_range.start;
    if (a.line != b.line)
        return a.line < b.line ? -1 : 1;
    return (a.character > b.character) - (a.character < b.character);
}

// The rule that is being typed keeps its place in the outline.
static void add_file(Query *query, OutlineItems *items, const Source *source) {
    uint32_t first = items->count;
    LostDeclarations lost = {0};
    const Syntax *file =
        parse_rules_noting(&query->scratch, (Span){source, 0, source->size}, &lost);
    FOR_EACH_CHILD (file, declaration)
        add_declaration(query, items, declaration);
    uint32_t parsed = items->count;
    for (uint32_t i = 0; i < lost.count; i++)
        if (lost_has_name(lost.items[i]) && lost.items[i]->kind != SYNTAX_OP)
            add_declaration(query, items, lost.items[i]);
    if (items->count > parsed)
        qsort(items->items + first, items->count - first, sizeof(OutlineItem), compare_starts);
    pool_free(&query->scratch);
}

static void find_outline(Query *query, void *answer) {
    OutlineItems items = {0};
    if (query->source) {
        add_file(query, &items, query->source);
    } else {
        Project project = project_find(query);
        for (uint32_t i = 0; i < project.sources.count; i++)
            add_file(query, &items, project.sources.items[i]);
    }
    *(Outline *)answer = (Outline){items.items, items.count};
}

bool editor_outline(rw_context *context, const Question *question, Outline *outline) {
    *outline = (Outline){0};
    return query_run(context, question, find_outline, outline);
}
