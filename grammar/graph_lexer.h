// Between the lexer and the parser of graph text.
#ifndef RW_GRAMMAR_GRAPH_LEXER_H
#define RW_GRAMMAR_GRAPH_LEXER_H

#include "grammar/graph_syntax.h"

typedef struct GraphToken {
    uint32_t start, end;
    Operator op;
} GraphToken;

// The state of one logical line.
typedef struct GraphLexer {
    GraphParser *parser;
    int previous; // the kind of the last token; 0 before the first
    GraphToken token;
    bool in_def;
    uint32_t open_count, outermost_open; // of brackets
    Phrase above, beside;                // their children are the comments
    const Phrase *line;                  // the parser's result
} GraphLexer;

// Sets `lexer->token` and returns its kind, or 0 at the end of the logical line.
int graph_lexer_next(GraphLexer *lexer);

_Noreturn void graph_lexer_fail(const GraphLexer *lexer, uint32_t at, const char *message);
_Noreturn void graph_lexer_fail_at_token(const GraphLexer *lexer);
_Noreturn void graph_lexer_fail_too_deep(const GraphLexer *lexer);

Phrase *phrase_new(GraphLexer *lexer, PhraseKind kind, GraphToken token);
// These return `parent`, whose place grows to cover what is added.
Phrase *phrase_add(GraphLexer *lexer, Phrase *parent, Phrase *child);
Phrase *phrase_enclose(Phrase *parent, PhraseKind kind, GraphToken open, GraphToken close);
// A new phrase with one child, or two.
Phrase *phrase_over(GraphLexer *lexer, PhraseKind kind, Phrase *first, Phrase *second);

#endif
