// One logical line of graph text. Operators bind as they do in Python.

%name GraphParse
%token_prefix GRAPH_
%token_type { GraphToken }
%default_type { Phrase * }
%extra_context { GraphLexer *lexer }
%start_symbol line

// A level of nesting takes at most five entries: `{ items , key :`.
%stack_size 1024
%stack_overflow { graph_lexer_fail_too_deep(lexer); }
%syntax_error { graph_lexer_fail_at_token(lexer); }

%include {
#include "grammar/graph_lexer.h"

#define GraphParse_ENGINEALWAYSONSTACK
#define YYNOERRORRECOVERY

static Phrase *nothing(GraphLexer *lexer) {
    uint32_t at = lexer->token.start;
    return phrase_new(lexer, PHRASE_EMPTY, (GraphToken){.start = at, .end = at});
}

static Phrase *prefixed(GraphLexer *lexer, PhraseKind kind, GraphToken mark, Phrase *operand) {
    return phrase_add(lexer, phrase_new(lexer, kind, mark), operand);
}

static Phrase *infix(GraphLexer *lexer, PhraseKind kind, Phrase *a, GraphToken mark, Phrase *b) {
    Phrase *phrase = phrase_over(lexer, kind, a, b);
    phrase->op = mark.op;
    return phrase;
}

static Phrase *signed_operand(GraphLexer *lexer, GraphToken sign, Phrase *operand) {
    sign.op = sign.op == OPERATOR_ADD ? OPERATOR_PLUS : OPERATOR_NEGATE;
    return prefixed(lexer, PHRASE_UNARY, sign, operand);
}

// Items with no comma after them are a tuple only if there are several.
static Phrase *lone_or_tuple(Phrase *items) {
    return items->count == 1 ? items->first : items;
}

static Phrase *annotated(Phrase *target, const Phrase *annotation) {
    target->annotation = annotation;
    return target;
}

static Phrase *ending_at(Phrase *phrase, GraphToken close) {
    phrase->end = close.end;
    return phrase;
}
}

%code {
GraphLine parse_graph_line(GraphParser *parser) {
    GraphLexer lexer = {.parser = parser};
    yyParser engine;
    GraphParseInit(&engine, &lexer);
    int kind = graph_lexer_next(&lexer);
    if (!kind)
        return (GraphLine){0};
    for (; kind; kind = graph_lexer_next(&lexer))
        GraphParse(&engine, kind, lexer.token);
    GraphParse(&engine, 0, lexer.token);
    return (GraphLine){lexer.line->first, lexer.beside.first};
}
}

%right NOT.
%nonassoc COMPARE.
%left BAR.
%left CARET.
%left AMPERSAND.
%left SHIFT.
%left SIGN.
%left STAR SLASH PRODUCT.
%right TILDE.
%right POWER.

line ::= statements(A) maybe_semicolon. { lexer->line = A; }
line ::= def(A) result(B) COLON. {
    lexer->line = phrase_over(lexer, PHRASE_LINE, annotated(A, B), NULL);
}

maybe_semicolon ::= .
maybe_semicolon ::= SEMICOLON.
maybe_comma ::= .
maybe_comma ::= COMMA.

def(R) ::= def_open(A) CLOSE_PAREN(B). { R = ending_at(A, B); }
def(R) ::= def_parameters(A) maybe_comma CLOSE_PAREN(B). { R = ending_at(A, B); }
def_open(R) ::= DEF(A) name(B) OPEN_PAREN. { R = prefixed(lexer, PHRASE_DEF, A, B); }
def_parameters(R) ::= def_open(A) parameter(B). { R = phrase_add(lexer, A, B); }
def_parameters(R) ::= def_parameters(A) COMMA parameter(B). { R = phrase_add(lexer, A, B); }

result(R) ::= . { R = NULL; }
result(R) ::= ARROW expression(A). { R = A; }

parameter(R) ::= declared(A). { R = A; }
parameter(R) ::= declared(A) EQUALS expression(B). { R = phrase_over(lexer, PHRASE_KEYWORD, A, B); }
parameter(R) ::= STAR(A) declared(B). { R = prefixed(lexer, PHRASE_STAR, A, B); }
parameter(R) ::= POWER(A) declared(B). { R = prefixed(lexer, PHRASE_DOUBLE_STAR, A, B); }
parameter(R) ::= STAR(A). { R = phrase_new(lexer, PHRASE_STAR, A); }
parameter(R) ::= SLASH(A). { R = phrase_new(lexer, PHRASE_SLASH, A); }

declared(R) ::= name(A). { R = A; }
declared(R) ::= name(A) COLON expression(B). { R = annotated(A, B); }

statements(R) ::= statement(A). { R = phrase_over(lexer, PHRASE_LINE, A, NULL); }
statements(R) ::= statements(A) SEMICOLON statement(B). { R = phrase_add(lexer, A, B); }

statement(R) ::= values(A). { R = A; }
statement(R) ::= assignment(A). { R = A; }
statement(R) ::= values(A) COLON expression(B). {
    R = phrase_over(lexer, PHRASE_DECLARE, annotated(A, B), NULL);
}
statement(R) ::= values(A) COLON expression(B) EQUALS values(C). {
    R = phrase_over(lexer, PHRASE_ASSIGN, annotated(A, B), C);
}
statement(R) ::= values(A) AUGMENT(B) values(C). { R = infix(lexer, PHRASE_AUGMENT, A, B, C); }
statement(R) ::= DEL(A) values(B). { R = prefixed(lexer, PHRASE_DELETE, A, B); }
statement(R) ::= RETURN(A) values(B). { R = prefixed(lexer, PHRASE_RETURN, A, B); }
statement(R) ::= RETURN(A). { R = phrase_new(lexer, PHRASE_RETURN, A); }
statement(R) ::= PASS(A). { R = phrase_new(lexer, PHRASE_PASS, A); }

assignment(R) ::= values(A) EQUALS values(B). { R = phrase_over(lexer, PHRASE_ASSIGN, A, B); }
assignment(R) ::= assignment(A) EQUALS values(B). { R = phrase_add(lexer, A, B); }

values(R) ::= items(A). { R = lone_or_tuple(A); }
values(R) ::= items(A) COMMA(B). { R = ending_at(A, B); }

items(R) ::= item(A). { R = phrase_over(lexer, PHRASE_TUPLE, A, NULL); }
items(R) ::= items(A) COMMA item(B). { R = phrase_add(lexer, A, B); }

item(R) ::= expression(A). { R = A; }
item(R) ::= STAR(A) expression(B). { R = prefixed(lexer, PHRASE_STAR, A, B); }

expression(R) ::= primary(A). { R = A; }
expression(R) ::= NOT(A) expression(B). { R = prefixed(lexer, PHRASE_UNARY, A, B); }
expression(R) ::= TILDE(A) expression(B). { R = prefixed(lexer, PHRASE_UNARY, A, B); }
expression(R) ::= SIGN(A) expression(B). [TILDE] { R = signed_operand(lexer, A, B); }
expression(R) ::= expression(A) COMPARE(B) expression(C). {
    R = infix(lexer, PHRASE_BINARY, A, B, C);
}
expression(R) ::= expression(A) BAR(B) expression(C). { R = infix(lexer, PHRASE_BINARY, A, B, C); }
expression(R) ::= expression(A) CARET(B) expression(C). {
    R = infix(lexer, PHRASE_BINARY, A, B, C);
}
expression(R) ::= expression(A) AMPERSAND(B) expression(C). {
    R = infix(lexer, PHRASE_BINARY, A, B, C);
}
expression(R) ::= expression(A) SHIFT(B) expression(C). {
    R = infix(lexer, PHRASE_BINARY, A, B, C);
}
expression(R) ::= expression(A) SIGN(B) expression(C). { R = infix(lexer, PHRASE_BINARY, A, B, C); }
expression(R) ::= expression(A) STAR|SLASH|PRODUCT(B) expression(C). {
    R = infix(lexer, PHRASE_BINARY, A, B, C);
}
expression(R) ::= expression(A) POWER(B) expression(C). {
    R = infix(lexer, PHRASE_BINARY, A, B, C);
}

name(R) ::= NAME(A). { R = phrase_new(lexer, PHRASE_NAME, A); }

primary(R) ::= name(A). { R = A; }
primary(R) ::= INTEGER(A). { R = phrase_new(lexer, PHRASE_INTEGER, A); }
primary(R) ::= REAL(A). { R = phrase_new(lexer, PHRASE_REAL, A); }
primary(R) ::= STRING(A). { R = phrase_new(lexer, PHRASE_STRING, A); }
primary(R) ::= LITERAL(A). { R = phrase_new(lexer, PHRASE_LITERAL, A); }
primary(R) ::= REPR(A). { R = phrase_new(lexer, PHRASE_REPR, A); }
primary(R) ::= ELLIPSIS(A). { R = phrase_new(lexer, PHRASE_ELLIPSIS, A); }

primary(R) ::= OPEN_PAREN(A) CLOSE_PAREN(B). {
    R = phrase_enclose(nothing(lexer), PHRASE_TUPLE, A, B);
}
primary(R) ::= OPEN_PAREN(A) items(B) COMMA CLOSE_PAREN(C). {
    R = phrase_enclose(B, PHRASE_TUPLE, A, C);
}
primary(R) ::= OPEN_PAREN(A) items(B) CLOSE_PAREN(C). {
    R = phrase_enclose(B, B->count == 1 ? PHRASE_GROUP : PHRASE_TUPLE, A, C);
}
primary(R) ::= OPEN_BRACKET(A) CLOSE_BRACKET(B). {
    R = phrase_enclose(nothing(lexer), PHRASE_LIST, A, B);
}
primary(R) ::= OPEN_BRACKET(A) items(B) maybe_comma CLOSE_BRACKET(C). {
    R = phrase_enclose(B, PHRASE_LIST, A, C);
}
primary(R) ::= OPEN_BRACE(A) CLOSE_BRACE(B). {
    R = phrase_enclose(nothing(lexer), PHRASE_DICT, A, B);
}
primary(R) ::= OPEN_BRACE(A) pairs(B) maybe_comma CLOSE_BRACE(C). {
    R = phrase_enclose(B, PHRASE_DICT, A, C);
}
primary(R) ::= OPEN_BRACE(A) items(B) maybe_comma CLOSE_BRACE(C). {
    R = phrase_enclose(B, PHRASE_SET, A, C);
}

primary(R) ::= primary(A) DOT name(B). { R = phrase_over(lexer, PHRASE_ATTRIBUTE, A, B); }
primary(R) ::= primary(A) OPEN_BRACKET index(B) CLOSE_BRACKET(C). {
    R = ending_at(phrase_over(lexer, PHRASE_INDEX, A, B), C);
}
primary(R) ::= call_open(A) CLOSE_PAREN(B). { R = ending_at(A, B); }
primary(R) ::= call_arguments(A) maybe_comma CLOSE_PAREN(B). { R = ending_at(A, B); }

pairs(R) ::= expression(A) COLON expression(B). { R = phrase_over(lexer, PHRASE_DICT, A, B); }
pairs(R) ::= pairs(A) COMMA expression(B) COLON expression(C). {
    R = phrase_add(lexer, phrase_add(lexer, A, B), C);
}

call_open(R) ::= primary(A) OPEN_PAREN. { R = phrase_over(lexer, PHRASE_CALL, A, NULL); }
call_arguments(R) ::= call_open(A) argument(B). { R = phrase_add(lexer, A, B); }
call_arguments(R) ::= call_arguments(A) COMMA argument(B). { R = phrase_add(lexer, A, B); }

argument(R) ::= item(A). { R = A; }
argument(R) ::= name(A) EQUALS expression(B). { R = phrase_over(lexer, PHRASE_KEYWORD, A, B); }
argument(R) ::= POWER(A) expression(B). { R = prefixed(lexer, PHRASE_DOUBLE_STAR, A, B); }

index(R) ::= subscripts(A). { R = lone_or_tuple(A); }
index(R) ::= subscripts(A) COMMA. { R = A; }
subscripts(R) ::= subscript(A). { R = phrase_over(lexer, PHRASE_TUPLE, A, NULL); }
subscripts(R) ::= subscripts(A) COMMA subscript(B). { R = phrase_add(lexer, A, B); }

subscript(R) ::= expression(A). { R = A; }
subscript(R) ::= bound(A) COLON bound(B) step(C). {
    R = phrase_add(lexer, phrase_over(lexer, PHRASE_SLICE, A, B), C);
}
bound(R) ::= . { R = nothing(lexer); }
bound(R) ::= expression(A). { R = A; }
step(R) ::= . { R = nothing(lexer); }
step(R) ::= COLON bound(A). { R = A; }
