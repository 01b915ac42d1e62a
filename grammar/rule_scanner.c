// Decides which words are keywords.
//
// Line breaks carry no meaning and most keywords are also fine names (`aten.where`, a variable
// `op`), so a word is a keyword only in the part of a declaration that has such a keyword, and only
// after a token that can end what came before it. There a name could not follow, and so the choice
// takes nothing away from the grammar.
#include "grammar/rule_scanner.h"

bool rule_token_starts_line(Span span, RuleToken token) {
    const char *text = span.source->text;
    uint32_t at = token.start;
    while (at > 0 && (text[at - 1] == ' ' || text[at - 1] == '\t'))
        at--;
    return at == 0 || text[at - 1] == '\n';
}

// In `-> Tensor param`, the last word names the result unless it has a declaration to begin.
static bool names_result(const RuleScanner *scanner, RuleToken word) {
    RuleToken next = rule_token_after(scanner->rest, word);
    if (scanner->declaration != TOKEN_OP || rule_token_starts_line(scanner->rest, word))
        return false;
    return next.kind == TOKEN_END || next.kind == TOKEN_LBRACE ||
           (is_declaration_word(next.kind) && rule_token_starts_line(scanner->rest, next));
}

static bool begins_next_declaration(const RuleScanner *scanner, RuleToken word) {
    unsigned previous = scanner->previous;
    if (scanner->depth > 0)
        return false;
    if (previous == TOKEN_STAR)
        return scanner->wildcard;
    return (ends_expression(previous) || previous == TOKEN_QUESTION || previous == TOKEN_BANG) &&
           !names_result(scanner, word);
}

static bool at_start_of_statement(const RuleScanner *scanner) {
    return scanner->in_body && scanner->depth == 1 &&
           (scanner->previous == TOKEN_LBRACE || ends_expression(scanner->previous));
}

// `and`, `in` and the like are names after a dot, as argument names, and where there are no
// expressions: in a schema or the body of a test.
static bool is_operator_word(const RuleScanner *scanner, RuleToken word) {
    if (scanner->previous == TOKEN_DOT)
        return false;
    if (scanner->declaration == (scanner->in_body ? TOKEN_TEST : TOKEN_OP))
        return false;
    bool starts_argument = scanner->previous == TOKEN_LPAREN || scanner->previous == TOKEN_COMMA;
    return !starts_argument || rule_token_after(scanner->rest, word).kind != TOKEN_ASSIGN;
}

static bool is_keyword_here(const RuleScanner *scanner, RuleToken word) {
    unsigned declaration = scanner->declaration;
    if (is_declaration_word(word.written))
        return declaration == TOKEN_END;
    if (is_statement_word(word.written))
        return declaration != TOKEN_OP && declaration != TOKEN_TEST &&
               at_start_of_statement(scanner);
    switch (word.written) {
    case TOKEN_PRIORITY:
    case TOKEN_PHASE:
    case TOKEN_ONCE:
    case TOKEN_ALLOW:
        return declaration == TOKEN_RULE && scanner->depth == 0 &&
               (scanner->previous == TOKEN_ONCE || ends_expression(scanner->previous));
    case TOKEN_GRAPH:
    case TOKEN_EXPECT:
    case TOKEN_WITH:
        return declaration == TOKEN_TEST && at_start_of_statement(scanner);
    default:
        return is_operator_word(scanner, word);
    }
}

static void pass(RuleScanner *scanner, RuleToken token) {
    if (scanner->declaration == TOKEN_END)
        scanner->declaration = token.kind;
    if (is_opening_token(token.kind) && scanner->depth++ == 0)
        scanner->in_body = token.kind == TOKEN_LBRACE;
    if (is_closing_token(token.kind) && scanner->depth > 0 && --scanner->depth == 0)
        scanner->in_body = false;
    if (token.kind == TOKEN_STAR && scanner->previous == TOKEN_DOT)
        scanner->wildcard = scanner->declaration == TOKEN_SPELL;
    scanner->previous = token.kind;
    scanner->rest.start = token.end;
}

RuleToken rule_scan(RuleScanner *scanner) {
    RuleToken token = rule_lex(scanner->rest.source->text, scanner->rest.start, scanner->rest.end);
    if (is_declaration_word(token.kind) && begins_next_declaration(scanner, token))
        token.kind = TOKEN_END;
    else if (is_keyword_token(token.kind) && !is_keyword_here(scanner, token))
        token.kind = TOKEN_NAME;
    if (token.kind != TOKEN_END)
        pass(scanner, token);
    return token;
}
