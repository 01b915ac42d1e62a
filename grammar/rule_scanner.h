// The tokens of rule text, one declaration at a time.
#ifndef RW_GRAMMAR_RULE_SCANNER_H
#define RW_GRAMMAR_RULE_SCANNER_H

#include "base/report.h"
#include "grammar/rule_parser.h"

enum { TOKEN_END = 0 };

typedef struct RuleToken {
    uint32_t start, end;
    uint8_t kind;    // what it is here: a keyword may be a NAME, or the END of a declaration
    uint8_t written; // what it is on its own
} RuleToken;

// The first token in [start, end) of `text`; an empty END at `end` if there is none.
RuleToken rule_lex(const char *text, uint32_t start, uint32_t end);

// `(RuleScanner){.rest = span}` starts at the declaration at the start of `span`.
typedef struct RuleScanner {
    Span rest;           // starts where the previous token ends
    uint32_t depth;      // of open brackets
    uint8_t declaration; // the kind of its first token
    uint8_t previous;    // the kind of the previous token
    bool in_body;        // within the declaration's braces
    bool wildcard;       // it is a `spell` with a `*`
} RuleScanner;

// Gives END, and stays there, at the end of the text or at the next declaration's keyword.
RuleToken rule_scan(RuleScanner *scanner);

static inline RuleToken rule_token_after(Span span, RuleToken token) {
    return rule_lex(span.source->text, token.end, span.end);
}

bool rule_token_starts_line(Span span, RuleToken token);

// These rely on the order of the %token lines in rule_parser.y.
static inline bool is_declaration_word(unsigned kind) {
    return kind >= TOKEN_IMPORT && kind <= TOKEN_TEST;
}

static inline bool is_statement_word(unsigned kind) {
    return kind >= TOKEN_LET && kind <= TOKEN_RETURN;
}

static inline bool is_keyword_token(unsigned kind) {
    return kind >= TOKEN_IMPORT && kind <= TOKEN_FOR;
}

// A keyword that is also a fine name: any but those of expressions, such as `and` and `for`.
static inline bool is_soft_keyword(unsigned kind) {
    return is_keyword_token(kind) && kind < TOKEN_AND;
}

static inline bool is_opening_token(unsigned kind) {
    return kind >= TOKEN_LPAREN && kind <= TOKEN_LBRACE;
}

static inline bool is_closing_token(unsigned kind) {
    return kind >= TOKEN_RPAREN && kind <= TOKEN_RBRACE;
}

static inline bool ends_expression(unsigned kind) {
    return kind == TOKEN_NAME || kind == TOKEN_INT || kind == TOKEN_REAL || kind == TOKEN_STRING ||
           kind == TOKEN_ELLIPSIS || is_closing_token(kind);
}

static inline bool token_closes(unsigned closing, unsigned opening) {
    return closing - TOKEN_RPAREN == opening - TOKEN_LPAREN;
}

#endif
