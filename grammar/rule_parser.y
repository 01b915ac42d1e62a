// The grammar of one declaration of a rule file, or of one expression. It builds the trees of
// grammar/syntax.h. Keywords that are used as names arrive as NAME: see rule_scanner.c.

%name RuleEngine
%token_prefix TOKEN_
%token_type {RuleToken}
%default_type {Syntax *}
%extra_context {RuleParse *p}
%start_symbol input
%stack_size 1200 // a level of a tree takes up to six entries

%include {
#include "grammar/rule_tree.h"

#define RuleEngine_ENGINEALWAYSONSTACK
#define YYNOERRORRECOVERY

#define NO_TOKEN ((RuleToken){0})
}

%syntax_error { p->rejected = true; }
%stack_overflow { tree_too_deep(p, p->token.start); }

// rule_scanner.h relies on this order.
%token IMPORT OP SPELL PARAM EXTERN DEF PATTERN RULE DISABLE TEST.
%token LET MATCH WHERE REWRITE RETURN.
%token PRIORITY PHASE ONCE ALLOW GRAPH EXPECT WITH.
%token AND OR NOT IN IS IF ELSE FOR.
%token LPAREN LBRACKET LBRACE RPAREN RBRACKET RBRACE.
%token IS_NOT BAD_NUMBER BAD_STRING BAD_MARK.

%left OR.
%left AND.
%right NOT.
%left BAR.
%left CARET.
%left AMPERSAND.
%left SHIFT_LEFT SHIFT_RIGHT.
%left PLUS MINUS.
%left STAR SLASH SLASHES PERCENT AT.
%right TILDE.
%right POWER.
%left DOT LPAREN LBRACKET.

input ::= declaration(D). { p->result = D; }
input ::= EXPRESSION expression(E). { p->result = E; }

comma ::= .
comma ::= COMMA.

// ---- Rules, patterns and definitions ----

declaration(A) ::= RULE NAME(N) headers(H) LBRACE statements(S) RBRACE.
    { A = tree_block(p, SYNTAX_RULE, N, H, S); }

headers(A) ::= . { A = tree_list(p, NULL); }
headers(A) ::= headers(A) header(H). { tree_add(p, A, H); }
header(A) ::= IN|ALLOW|FOR(W) names(N). { A = tree_block(p, SYNTAX_CLAUSE, W, NULL, N); }
header(A) ::= PRIORITY|PHASE(W) integer(I). { A = tree_word(p, SYNTAX_CLAUSE, W, I, NULL); }
header(A) ::= ONCE(W). { A = tree_word(p, SYNTAX_CLAUSE, W, NULL, NULL); }

declaration(A) ::= DISABLE(W) rule_names(N). { A = tree_block(p, SYNTAX_DISABLE, W, NULL, N); }
rule_names(A) ::= rule_name(N). { A = tree_list(p, N); }
rule_names(A) ::= rule_names(A) COMMA rule_name(N). { tree_add(p, A, N); }
rule_name(A) ::= path(N). { A = tree_phrase(p, SYNTAX_NAME, N, NULL, NULL); }

integer(A) ::= INT(I). { A = tree_integer(p, I); }
integer(A) ::= MINUS(S) INT(I). { A = tree_unary(p, S, tree_integer(p, I)); }

name(A) ::= NAME(N). { A = tree_word(p, SYNTAX_NAME, N, NULL, NULL); }
names(A) ::= name(N). { A = tree_list(p, N); }
names(A) ::= names(A) COMMA name(N). { tree_add(p, A, N); }

declaration(A) ::= PATTERN NAME(N) parameters(P) ASSIGN roots(R).
    { A = tree_word(p, SYNTAX_PATTERN, N, P, tree_convert(p, SYNTAX_MATCH, NO_TOKEN, NULL, R)); }
declaration(A) ::= PATTERN NAME(N) parameters(P) LBRACE statements(S) statement(L) RBRACE.
    { A = tree_block(p, SYNTAX_PATTERN, N, P, tree_add(p, S, L)); }

declaration(A) ::= DEF NAME(N) parameters(P) ASSIGN values(V).
    { A = tree_word(p, SYNTAX_DEF, N, P, V); }
declaration(A) ::= DEF NAME(N) parameters(P) LBRACE lets(L) RETURN values(V) RBRACE.
    { A = tree_block(p, SYNTAX_DEF, N, P, tree_add(p, L, V)); }

statements(A) ::= . { A = tree_list(p, NULL); }
statements(A) ::= statements(A) statement(S). { tree_add(p, A, S); }
statement(A) ::= let(A).
statement(A) ::= MATCH(W) roots(R). { A = tree_convert(p, SYNTAX_MATCH, W, NULL, R); }
statement(A) ::= WHERE(W) expression(E). { A = tree_node(p, SYNTAX_WHERE, W, E, NULL); }
statement(A) ::= REWRITE(W) expressions(E). { A = tree_convert(p, SYNTAX_REWRITE, W, NULL, E); }

roots(A) ::= labelled(E). { A = tree_list(p, E); }
roots(A) ::= roots(A) COMMA labelled(E). { tree_add(p, A, E); }

lets(A) ::= . { A = tree_list(p, NULL); }
lets(A) ::= lets(A) let(L). { tree_add(p, A, L); }
let(A) ::= LET(W) targets(T) ASSIGN values(V). { A = tree_binding(p, SYNTAX_LET, W, T, V); }

targets(A) ::= name(A).
targets(A) ::= name(N) COMMA. { A = tree_list(p, N); }
targets(A) ::= name(N) COMMA names(R) comma. { A = tree_convert(p, SYNTAX_LIST, NO_TOKEN, N, R); }
targets(A) ::= LPAREN(L) targets(T) RPAREN(R). { A = tree_cover(T, tree_range(L, R)); }
targets(A) ::= LBRACKET(L) names(N) comma RBRACKET(R). { A = tree_cover(N, tree_range(L, R)); }

values(A) ::= expression(A).
values(A) ::= expression(E) COMMA expressions(R).
    { A = tree_convert(p, SYNTAX_LIST, NO_TOKEN, E, R); }

parameters(A) ::= LPAREN(L) RPAREN(R).
    { A = tree_node(p, SYNTAX_LIST, tree_range(L, R), NULL, NULL); }
parameters(A) ::= LPAREN(L) parameter_list(P) comma RPAREN(R).
    { A = tree_cover(P, tree_range(L, R)); }
parameter_list(A) ::= parameter(P). { A = tree_list(p, P); }
parameter_list(A) ::= parameter_list(A) COMMA parameter(P). { tree_add(p, A, P); }
parameter(A) ::= NAME(N) default(D). { A = tree_parameter(p, N, NULL, D); }
parameter(A) ::= NAME(N) COLON type(T) default(D). { A = tree_parameter(p, N, T, D); }
parameter(A) ::= STAR(S). { A = tree_parameter(p, S, NULL, NULL); }
parameter(A) ::= STAR(S) NAME(N). { A = tree_parameter(p, tree_range(S, N), NULL, NULL); }

default(A) ::= . { A = tree_empty(p); }
default(A) ::= ASSIGN expression(E). { A = E; }

// ---- Imports, what the host supplies, and tests ----

declaration(A) ::= IMPORT STRING(S). { A = tree_titled(p, SYNTAX_IMPORT, S, NULL, NULL); }
declaration(A) ::= PARAM NAME(N) COLON type(T) default(D).
    { A = tree_word(p, SYNTAX_PARAM, N, T, D); }
declaration(A) ::= EXTERN NAME(N) parameters(P) ARROW type(T).
    { A = tree_word(p, SYNTAX_EXTERN, N, P, T); }

declaration(A) ::= TEST STRING(N) stages(S) LBRACE test_clauses(C) RBRACE.
    { A = tree_titled(p, SYNTAX_TEST, N, S, C); }

stages(A) ::= . { A = tree_list(p, NULL); }
stages(A) ::= IN names(N). { A = N; }

test_clauses(A) ::= . { A = tree_list(p, NULL); }
test_clauses(A) ::= test_clauses(A) test_clause(C). { tree_add(p, A, C); }
test_clause(A) ::= GRAPH|EXPECT|WITH(W) test_item(I).
    { A = tree_word(p, SYNTAX_CLAUSE, W, I, NULL); }
test_clause(A) ::= test_clause(A) test_item(I). { tree_add(p, A, I); }
test_item(A) ::= name(A).
test_item(A) ::= integer(A).
test_item(A) ::= REAL(R). { A = tree_real(p, R); }
test_item(A) ::= STRING(S). { A = tree_string(p, S); }

// ---- Spellings ----

%type path {RuleToken}
path(A) ::= NAME(A).
path(A) ::= path(P) DOT NAME(N). { A = tree_range(P, N); }

declaration(A) ::= SPELL path(N) ASSIGN expression(E).
    { A = tree_phrase(p, SYNTAX_SPELL, N, tree_empty(p), E); }
declaration(A) ::= SPELL path(N) parameters(P) ASSIGN expression(E).
    { A = tree_phrase(p, SYNTAX_SPELL, N, P, E); }
declaration(A) ::= SPELL path(N) DOT STAR(S) ASSIGN wildcard(W).
    { A = tree_phrase(p, SYNTAX_SPELL, tree_range(N, S), tree_empty(p), W); }

wildcard(A) ::= NAME(N) DOT STAR. { A = tree_wildcard(p, N, NO_TOKEN); }
wildcard(A) ::= NAME(N) DOT NAME(P) STAR. { A = tree_wildcard(p, N, P); }

// ---- Ops, in PyTorch's schema syntax ----

declaration(A) ::= OP op_names(N) comma LBRACE clauses(C) RBRACE. { A = tree_op(p, N, NULL, C); }
declaration(A) ::= OP op_name(N) signature(S) op_body(C). { A = tree_op(p, tree_list(p, N), S, C); }

op_names(A) ::= op_name(N). { A = tree_list(p, N); }
op_names(A) ::= op_names(A) COMMA op_name(N). { tree_add(p, A, N); }
op_name(A) ::= NAME(F) COLON COLON NAME(L).
    { A = tree_phrase(p, SYNTAX_NAME, tree_range(F, L), NULL, NULL); }
op_name(A) ::= NAME(F) COLON COLON NAME DOT NAME(L).
    { A = tree_phrase(p, SYNTAX_NAME, tree_range(F, L), NULL, NULL); }

op_body(A) ::= . { A = tree_list(p, NULL); }
op_body(A) ::= LBRACE clauses(C) RBRACE. { A = C; }
clauses(A) ::= . { A = tree_list(p, NULL); }
clauses(A) ::= clauses(A) NAME(W) expressions(E).
    { tree_add(p, A, tree_block(p, SYNTAX_CLAUSE, W, NULL, E)); }

signature(A) ::= LPAREN(L) inputs(I) RPAREN ARROW results(R).
    { A = tree_node(p, SYNTAX_SIGNATURE, L, I, R); }

inputs(A) ::= . { A = tree_list(p, NULL); }
inputs(A) ::= input_list(A) comma.
input_list(A) ::= op_input(I). { A = tree_list(p, I); }
input_list(A) ::= input_list(A) COMMA op_input(I). { tree_add(p, A, I); }
op_input(A) ::= type(T) NAME(N) default(D). { A = tree_parameter(p, N, T, D); }
op_input(A) ::= type(T) NAME(N) ASSIGN device(D). { A = tree_parameter(p, N, T, D); }
op_input(A) ::= STAR|ELLIPSIS(M). { A = tree_parameter(p, M, NULL, NULL); }

// PyTorch prints a default device without quotes.
device(A) ::= NAME(F) COLON INT(L). { A = tree_bare_string(p, tree_range(F, L)); }

// A parenthesis after the arrow opens the list of results, never a tuple's type.
results(A) ::= result(R). { A = tree_list(p, R); }
results(A) ::= LPAREN(L) RPAREN(R). { A = tree_node(p, SYNTAX_LIST, tree_range(L, R), NULL, NULL); }
results(A) ::= LPAREN(L) result_list(I) comma RPAREN(R). { A = tree_cover(I, tree_range(L, R)); }
result_list(A) ::= any_result(R). { A = tree_list(p, R); }
result_list(A) ::= result_list(A) COMMA any_result(R). { tree_add(p, A, R); }
any_result(A) ::= result(A).
any_result(A) ::= tuple_type(T) result_name(N). { A = tree_parameter(p, N, tree_type(p, T), NULL); }
result(A) ::= named_type(T) result_name(N). { A = tree_parameter(p, N, tree_type(p, T), NULL); }
result(A) ::= ELLIPSIS(M). { A = tree_parameter(p, M, NULL, NULL); }

%type result_name {RuleToken}
result_name(A) ::= . { A = NO_TOKEN; }
result_name(A) ::= NAME(A).

// A type is kept as text, so its rules only find where it ends.
type(A) ::= named_type(T). { A = tree_type(p, T); }
type(A) ::= tuple_type(T). { A = tree_type(p, T); }

%type named_type {RuleToken}
named_type(A) ::= path(A).
named_type(A) ::= named_type(T) type_suffix(S). { A = tree_range(T, S); }

%type tuple_type {RuleToken}
tuple_type(A) ::= LPAREN(L) RPAREN(R). { A = tree_range(L, R); }
tuple_type(A) ::= LPAREN(L) type_parts RPAREN(R). { A = tree_range(L, R); }
tuple_type(A) ::= tuple_type(T) type_suffix(S). { A = tree_range(T, S); }

%type type_suffix {RuleToken}
type_suffix(A) ::= QUESTION|BANG(S). { A = S; }
type_suffix(A) ::= LBRACKET RBRACKET(R). { A = R; }
type_suffix(A) ::= LBRACKET type_parts RBRACKET(R). { A = R; }
type_suffix(A) ::= LPAREN type_parts RPAREN(R). { A = R; }

// The arguments of `Dict(str, t)` and `int[2]`, and the alias sets of `Tensor(a! -> a|b)`.
type_parts ::= type_part.
type_parts ::= type_parts COMMA|BAR|ARROW type_part.
type_part ::= named_type.
type_part ::= tuple_type.
type_part ::= STAR|BANG|INT|ELLIPSIS.

// ---- Expressions and patterns ----

expressions(A) ::= expression(E). { A = tree_list(p, E); }
expressions(A) ::= expressions(A) COMMA expression(E). { tree_add(p, A, E); }

labelled(A) ::= expression(A).
labelled(A) ::= NAME(N) WALRUS labelled(V). { A = tree_word(p, SYNTAX_NAMED, N, V, NULL); }
labelled(A) ::= NAME(N) COLON name(K). { A = tree_word(p, SYNTAX_KINDED, N, K, NULL); }

expression(A) ::= logic(A).
expression(A) ::= logic(V) IF(W) logic(C). { A = tree_conditional(p, V, W, C, NULL); }
expression(A) ::= logic(V) IF(W) logic(C) ELSE expression(E).
    { A = tree_conditional(p, V, W, C, E); }

logic(A) ::= term(A).
logic(A) ::= comparison(A).
logic(A) ::= NOT(S) logic(E). { A = tree_unary(p, S, E); }
logic(A) ::= logic(L) AND(S) logic(R). { A = tree_binary(p, L, S, R); }
logic(A) ::= logic(L) OR(S) logic(R). { A = tree_binary(p, L, S, R); }

comparison(A) ::= term(L) relation(S) term(R). { A = tree_binary(p, L, S, R); }
comparison(A) ::= comparison(L) relation(S) term(R). { A = tree_chain(p, L, S, R); }

%type relation {RuleToken}
relation(A) ::= LESS|LESS_EQUAL|GREATER|GREATER_EQUAL|EQUAL|NOT_EQUAL|IN(S). { A = S; }
relation(A) ::= IS(A).
relation(A) ::= NOT(A) IN.
relation(A) ::= IS(A) NOT. { A.kind = TOKEN_IS_NOT; }

term(A) ::= term(L) BAR(S) term(R). { A = tree_binary(p, L, S, R); }
term(A) ::= term(L) CARET(S) term(R). { A = tree_binary(p, L, S, R); }
term(A) ::= term(L) AMPERSAND(S) term(R). { A = tree_binary(p, L, S, R); }
term(A) ::= term(L) SHIFT_LEFT|SHIFT_RIGHT(S) term(R). { A = tree_binary(p, L, S, R); }
term(A) ::= term(L) PLUS|MINUS(S) term(R). { A = tree_binary(p, L, S, R); }
term(A) ::= term(L) STAR|SLASH|SLASHES|PERCENT|AT(S) term(R). { A = tree_binary(p, L, S, R); }
term(A) ::= PLUS|MINUS|TILDE(S) term(E). [TILDE] { A = tree_unary(p, S, E); }
term(A) ::= term(L) POWER(S) term(R). { A = tree_binary(p, L, S, R); }

term(A) ::= term(E) DOT NAME(N). { A = tree_word(p, SYNTAX_ATTRIBUTE, N, E, NULL); }
term(A) ::= term(E) LPAREN arguments(I) RPAREN(R). { A = tree_call(p, E, I, R); }
term(A) ::= term(E) LBRACKET index(I) RBRACKET(R).
    { A = tree_convert(p, SYNTAX_INDEX, R, E, tree_list(p, I)); }

term(A) ::= NAME(N). { A = tree_word(p, SYNTAX_NAME, N, NULL, NULL); }
term(A) ::= INT(I). { A = tree_integer(p, I); }
term(A) ::= REAL(R). { A = tree_real(p, R); }
term(A) ::= STRING(S). { A = tree_string(p, S); }
term(A) ::= ELLIPSIS(E). { A = tree_node(p, SYNTAX_ELLIPSIS, E, NULL, NULL); }
term(A) ::= LPAREN(L) labelled(E) RPAREN(R). { A = tree_cover(E, tree_range(L, R)); }
term(A) ::= LPAREN(L) each(E) RPAREN(R). { A = tree_cover(E, tree_range(L, R)); }
term(A) ::= LPAREN(L) tuple(I) RPAREN(R).
    { A = tree_tuple(tree_convert(p, SYNTAX_LIST, tree_range(L, R), NULL, I)); }
term(A) ::= LBRACKET(L) each(E) RBRACKET(R).
    { A = tree_convert(p, SYNTAX_EACH, tree_range(L, R), NULL, E); }
term(A) ::= LBRACKET(L) items(I) RBRACKET(R).
    { A = tree_convert(p, SYNTAX_LIST, tree_range(L, R), NULL, I); }

item(A) ::= labelled(A).
item(A) ::= STAR(S) labelled(E). { A = tree_node(p, SYNTAX_STAR, S, E, NULL); }
item_list(A) ::= item(I). { A = tree_list(p, I); }
item_list(A) ::= item_list(A) COMMA item(I). { tree_add(p, A, I); }
items(A) ::= . { A = tree_list(p, NULL); }
items(A) ::= item_list(A) comma.
tuple(A) ::= . { A = tree_list(p, NULL); }
tuple(A) ::= item(F) COMMA items(R). { A = tree_convert(p, SYNTAX_LIST, NO_TOKEN, F, R); }

each(A) ::= labelled(E) loop(L).
    { A = tree_convert(p, SYNTAX_EACH, NO_TOKEN, E, tree_list(p, L)); }
each(A) ::= each(A) loop(L). { tree_add(p, A, L); }
loop(A) ::= FOR(W) targets(T) IN logic(E). { A = tree_binding(p, SYNTAX_FOR, W, T, E); }
loop(A) ::= loop(A) IF logic(C). { tree_add(p, A, C); }

arguments(A) ::= . { A = tree_list(p, NULL); }
arguments(A) ::= each(E). { A = tree_list(p, E); }
arguments(A) ::= argument_list(A).
arguments(A) ::= argument_list(A) COMMA.
argument_list(A) ::= argument(I). { A = tree_list(p, I); }
argument_list(A) ::= argument_list(A) COMMA argument(I). { tree_add(p, A, I); }
argument(A) ::= item(A).
argument(A) ::= NAME(N) ASSIGN labelled(V). { A = tree_word(p, SYNTAX_KEYWORD, N, V, NULL); }
argument(A) ::= POWER(S) expression(E). { A = tree_node(p, SYNTAX_DOUBLE_STAR, S, E, NULL); }

index(A) ::= subscript(A).
index(A) ::= subscript(F) COMMA. { A = tree_tuple(tree_list(p, F)); }
index(A) ::= subscript(F) COMMA subscripts(R) comma.
    { A = tree_tuple(tree_convert(p, SYNTAX_LIST, NO_TOKEN, F, R)); }
subscripts(A) ::= subscript(S). { A = tree_list(p, S); }
subscripts(A) ::= subscripts(A) COMMA subscript(S). { tree_add(p, A, S); }
subscript(A) ::= expression(A).
subscript(A) ::= bound(F) COLON(C) bound(T). { A = tree_slice(p, F, C, T, NULL); }
subscript(A) ::= bound(F) COLON(C) bound(T) COLON(D) bound(S).
    { A = tree_slice(p, F, tree_range(C, D), T, S); }
bound(A) ::= . { A = tree_empty(p); }
bound(A) ::= expression(A).

%code {
// False once the parse has failed.
static bool feed(yyParser *engine, RuleParse *parse, RuleToken token) {
    parse->token = token;
    RuleEngine(engine, token.kind, token);
    return !parse->rejected && !parse->fault;
}

void rule_parse(RuleParse *parse) {
    yyParser engine;
    RuleEngineInit(&engine, parse);
    if (parse->scanner.declaration == TOKEN_EXPRESSION)
        feed(&engine, parse, (RuleToken){.kind = TOKEN_EXPRESSION});
    while (feed(&engine, parse, rule_scan(&parse->scanner)) && parse->token.kind != TOKEN_END)
        continue;
}

// Lemon's tables cannot tell what a state admits, since they reduce by default. But no token is
// shifted unless it can continue the input, and no action sees one before the next has come.
bool rule_parse_admits(RuleParse *parse, uint32_t at, uint8_t first, uint8_t second) {
    yyParser engine;
    RuleEngineInit(&engine, parse);
    for (RuleToken token = rule_scan(&parse->scanner); token.kind != TOKEN_END && token.start < at;
         token = rule_scan(&parse->scanner))
        if (!feed(&engine, parse, token))
            return false;
    if (feed(&engine, parse, (RuleToken){at, at, first, first}) && second != TOKEN_END)
        feed(&engine, parse, (RuleToken){at, at, second, second});
    return !parse->rejected;
}
}
