// Parses each declaration on its own, so that a fault in one leaves the others whole.
#include "base/text.h"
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

// The first word may itself be the mistake, so what follows it helps to tell the kind.
static SyntaxKind likely_kind(const RuleToken *tokens) {
    unsigned word = tokens[0].kind;
    unsigned mark = tokens[2].kind;
    if (word == TOKEN_RULE || word == TOKEN_DISABLE || word == TOKEN_TEST)
        return SYNTAX_RULE;
    if (word == TOKEN_IMPORT ||
        (tokens[1].kind == TOKEN_STRING && mark != TOKEN_LBRACE && mark != TOKEN_IN))
        return SYNTAX_IMPORT;
    if (mark == TOKEN_COLON)
        return tokens[3].kind == TOKEN_COLON ? SYNTAX_OP : SYNTAX_PARAM;
    if (word == TOKEN_PARAM)
        return SYNTAX_PARAM;
    return is_declaration_word(word) || mark == TOKEN_LPAREN ? SYNTAX_DEF : SYNTAX_RULE;
}

static const char *token_text(Pool *pool, Span span, RuleToken token) {
    return pool_string(pool, span.source->text + token.start, token.end - token.start);
}

static void note_lost(Pool *pool, Span span, LostDeclarations *lost) {
    RuleToken tokens[5] = {rule_lex(span.source->text, span.start, span.end)};
    for (size_t i = 1; i < COUNT_OF(tokens); i++)
        tokens[i] = rule_token_after(span, tokens[i - 1]);
    Syntax *syntax = POOL_NEW(pool, Syntax);
    *syntax = (Syntax){.kind = likely_kind(tokens),
                       .span = span,
                       .at = span.start,
                       .text = token_text(pool, span, tokens[1])};
    if (syntax->kind == SYNTAX_OP)
        syntax->text = pool_format(pool, "%s::%s", syntax->text, token_text(pool, span, tokens[4]));
    VEC_PUSH(pool, *lost, syntax);
}

// A declaration whose first word is misspelled goes down with the one before it.
static void note_all_lost(Pool *pool, Span skipped, LostDeclarations *lost) {
    const char *text = skipped.source->text;
    for (RuleToken token = rule_lex(text, skipped.start, skipped.end); token.kind != TOKEN_END;
         token = rule_token_after(skipped, token))
        if (token.start == skipped.start ||
            (token.kind == TOKEN_NAME && text[token.start - 1] == '\n'))
            note_lost(pool, (Span){skipped.source, token.start, skipped.end}, lost);
}

const Syntax *parse_rules(Pool *pool, Span span) {
    return parse_rules_noting(pool, span, &(LostDeclarations){0});
}

const Syntax *parse_rules_noting(Pool *pool, Span span, LostDeclarations *lost) {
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
        uint32_t start = rest.start;
        Syntax *declaration = parse_declaration(pool, &rest, &file->integer);
        if (declaration) {
            add_declaration(file, declaration);
        } else {
            note_all_lost(pool, (Span){span.source, start, rest.start}, lost);
            errors++;
        }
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
