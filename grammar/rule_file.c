// Parses each declaration on its own, so that a fault in one leaves the others whole.
#include "grammar/rule_tree.h"

enum { MAX_SYNTAX_ERRORS = 100 };

static void add_declaration(Syntax *file, Syntax *declaration) {
    *(file->last ? &file->last->next : &file->first) = declaration;
    file->last = declaration;
    if (declaration->depth >= file->depth)
        file->depth = declaration->depth + 1;
}

// Parses the declaration that `rest` starts with, and takes it off. NULL after an error.
static Syntax *parse_declaration(Pool *pool, Span *rest, int64_t *nodes) {
    PoolMark mark = pool_mark(pool);
    RuleParse parse = {
        .pool = pool, .start = rest->start, .scanner = {.rest = *rest}, .nodes = (size_t)*nodes};
    rule_parse(&parse);
    *nodes = (int64_t)parse.nodes;
    if (parse.rejected || parse.fault) {
        rest->start = rule_parse_report(&parse, *rest);
        pool_release(pool, mark);
        return NULL;
    }
    parse.result->span = (Span){rest->source, rest->start, parse.scanner.rest.start};
    rest->start = parse.token.start;
    return parse.result;
}

const Syntax *parse_rules(Pool *pool, Span span) {
    Syntax *file = POOL_NEW(pool, Syntax);
    *file = (Syntax){.kind = SYNTAX_FILE, .span = span, .at = span.start, .depth = 1};
    Span rest = span;
    rest.start = rule_lex(span.source->text, span.start, span.end).start;
    for (uint32_t errors = 0; rest.start < rest.end && file->integer <= MAX_SYNTAX_NODES;) {
        if (errors == MAX_SYNTAX_ERRORS) {
            report_add(pool->report, SEVERITY_NOTE, rest,
                       "the rest is not read (the limit is %d syntax errors)", MAX_SYNTAX_ERRORS);
            break;
        }
        Syntax *declaration = parse_declaration(pool, &rest, &file->integer);
        if (declaration)
            add_declaration(file, declaration);
        else
            errors++;
    }
    return file;
}

const Syntax *parse_expression(Pool *pool, Span span) {
    RuleParse parse = {.pool = pool,
                       .start = span.start,
                       .scanner = {.rest = span, .declaration = TOKEN_EXPRESSION}};
    rule_parse(&parse);
    bool whole = !parse.rejected && !parse.fault && parse.token.written == TOKEN_END;
    return whole ? parse.result : NULL;
}
