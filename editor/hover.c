// What a name stands for, written in the rule language.
#include "editor/callees.h"
#include "editor/cursor.h"
#include "ops/shipped.h"

// The start of the comment lines just above a declaration, or else its own.
static uint32_t start_with_comments(Span span) {
    const char *text = span.source->text;
    uint32_t start = span.start;
    while (start > 0 && text[start - 1] == '\n') {
        uint32_t above = start - 1;
        while (above > 0 && text[above - 1] != '\n')
            above--;
        if (text[above] != '#')
            break;
        start = above;
    }
    return start;
}

static void write_declaration(Text *out, const Syntax *declaration) {
    Span span = declaration->span;
    span.start = start_with_comments(span);
    while (strchr(" \t\n", span.source->text[span.end - 1])) // one with a syntax error runs on
        span.end--;
    text_append(out, span.source->text + span.start, span.end - span.start);
}

// The statement that binds a variable.
static void write_binding(Text *out, const Symbol *variable) {
    FOR_EACH_CHILD (variable->declaration, part)
        if (part->span.start <= variable->definition.start &&
            variable->definition.end <= part->span.end)
            write_on_one_line(out, part->span);
}

static bool is_aliased(const Op *op, const Parameter *parameter) {
    for (uint32_t i = 0; parameter->alias && i < op->result_count; i++)
        if (op->results[i].alias == parameter->alias)
            return true;
    return false;
}

// Writes the clause that the schema's marks amount to. False if they amount to none.
static bool write_implied_clause(Text *out, const Op *op, ClauseKind kind) {
    bool has_any = false;
    for (uint32_t i = 0; i < op->signature.count; i++) {
        const Parameter *parameter = &op->signature.parameters[i];
        if (kind == CLAUSE_WRITES ? !parameter->written : !is_aliased(op, parameter))
            continue;
        if (has_any)
            text_format(out, ", %s", parameter->name);
        else
            text_format(out, "\n    %s %s", clause_words[kind], parameter->name);
        has_any = true;
    }
    return has_any;
}

static void write_clauses(Text *out, const Op *op, ClauseKind kind) {
    for (uint32_t i = 0; i < op->clauses.count; i++) {
        if (op->clauses.items[i].kind != kind)
            continue;
        text_put(out, "\n    ");
        write_on_one_line(out, op->clauses.items[i].syntax->span);
    }
}

// A `writes` clause adds to what the schema says, and an `aliases` clause replaces it.
static void write_effect(Text *out, const Op *op, ClauseKind kind) {
    bool is_stated = op_has_clause(op, kind);
    bool is_implied = (kind == CLAUSE_WRITES || !is_stated) && write_implied_clause(out, op, kind);
    write_clauses(out, op, kind);
    if (!is_stated && !is_implied)
        text_format(out, "\n    %s nothing", clause_words[kind]);
}

static void write_overload(Text *out, Overload overload) {
    Span span = overload.declaration->span;
    uint32_t comments =
        syntax_is_shipped(overload.declaration) ? span.start : start_with_comments(span);
    text_put(out, out->size ? "\n" : "");
    text_append(out, span.source->text + comments, span.start - comments);
    text_format(out, "op %s {", declaration_label(out->pool, overload.declaration).text);
    write_effect(out, overload.op, CLAUSE_WRITES);
    write_effect(out, overload.op, CLAUSE_ALIASES);
    write_clauses(out, overload.op, CLAUSE_TAGS);
    text_put(out, "\n}");
}

static void write_op_parameter(Text *out, Overload overload, const char *name) {
    text_put(out, out->size ? "\n" : "");
    write_on_one_line(out, schema_parameter(overload.declaration, name)->span);
    text_format(out, "  # of %s", op_dotted(out->pool, overload.op->name));
}

static void write_symbol(Text *out, Unit *unit, const Symbol *symbol) {
    Overloads overloads = overloads_of(unit, symbol);
    switch (symbol->kind) {
    case SYMBOL_OP:
        for (uint32_t i = 0; i < overloads.count; i++)
            write_overload(out, overloads.items[i]);
        break;
    case SYMBOL_OP_PARAMETER:
        for (uint32_t i = 0; i < overloads.count; i++)
            write_op_parameter(out, overloads.items[i], symbol->name);
        break;
    case SYMBOL_GLOBAL:
    case SYMBOL_RULE:
        write_declaration(out, symbol->declaration);
        break;
    case SYMBOL_PARAMETER:
        text_format(out, "%s  # of %s", symbol->name,
                    declaration_label(out->pool, symbol->declaration).text);
        break;
    case SYMBOL_VARIABLE:
        write_binding(out, symbol);
        break;
    case SYMBOL_BUILTIN: {
        CalleeLabels labels = labels_of(unit, symbol);
        text_format(out, "%s  # built in", labels.count ? labels.items[0].text : symbol->name);
        break;
    }
    default:
        break;
    }
}

static void find_hover(Query *query, void *answer) {
    Unit *unit = unit_load(query, query->pool, query->source);
    Occurrence occurrence = occurrence_at(unit, query->offset);
    Text text = {.pool = query->pool};
    write_symbol(&text, unit, &occurrence.symbol);
    if (text.size)
        *(Hover *)answer =
            (Hover){files_range(&query->files, occurrence.span).range, text_string(&text)};
}

bool editor_hover(rw_context *context, const Question *question, Hover *hover) {
    *hover = (Hover){0};
    return query_run(context, question, find_hover, hover);
}
