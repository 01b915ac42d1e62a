// The words, literals and marks of rule text. Which keywords count as such is up to rule_scanner.c.
#include "grammar/rule_scanner.h"

/*!re2c
    re2c:api = custom;
    re2c:api:style = free-form;
    re2c:yyfill:enable = 0;
    re2c:define:YYCTYPE = "unsigned char";
    re2c:define:YYPEEK = "(cursor < end ? (unsigned char)text[cursor] : 0)";
    re2c:define:YYSKIP = "cursor++;";
    re2c:define:YYBACKUP = "marker = cursor;";
    re2c:define:YYRESTORE = "cursor = marker;";
    re2c:define:YYSHIFT = "cursor += (uint32_t)@@{shift};";

    blank = ([ \t\r\n\f] | "\\\n")+ | ("#" | "```") [^\n\x00]*; // a Markdown fence is skipped
    name = [A-Za-z_] [A-Za-z0-9_]*;

    digits = [0-9] ("_"? [0-9])*;
    integer = [1-9] ("_"? [0-9])* | "0" ("_"? "0")*
            | '0x' ("_"? [0-9A-Fa-f])+ | '0o' ("_"? [0-7])+ | '0b' ("_"? [01])+;
    point = digits "." digits? | "." digits;
    real = point | (point | digits) 'e' [+-]? digits;

    escape = "\\" [^\x00];
    in_single = [^'\\\n\x00] | escape;
    in_double = [^"\\\n\x00] | escape;
    long_single = ("'"{0,2} (in_single | "\n"))*;
    long_double = (["]{0,2} (in_double | "\n"))*;
    string = "'" in_single* "'" | "'''" long_single "'''"
           | ["] in_double* ["] | ["]{3} long_double ["]{3};
    open_string = "'" in_single* | "'''" long_single | ["] in_double* | ["]{3} long_double;
*/

static inline RuleToken token(uint8_t kind, uint32_t start, uint32_t end) {
    return (RuleToken){start, end, kind, kind};
}

RuleToken rule_lex(const char *text, uint32_t start, uint32_t end) {
    uint32_t cursor = start;
    uint32_t marker = start;
    for (; cursor < end; start = cursor) {
        /*!re2c
        blank { continue; }

        "import"   { return token(TOKEN_IMPORT, start, cursor); }
        "op"       { return token(TOKEN_OP, start, cursor); }
        "spell"    { return token(TOKEN_SPELL, start, cursor); }
        "param"    { return token(TOKEN_PARAM, start, cursor); }
        "extern"   { return token(TOKEN_EXTERN, start, cursor); }
        "def"      { return token(TOKEN_DEF, start, cursor); }
        "pattern"  { return token(TOKEN_PATTERN, start, cursor); }
        "rule"     { return token(TOKEN_RULE, start, cursor); }
        "disable"  { return token(TOKEN_DISABLE, start, cursor); }
        "test"     { return token(TOKEN_TEST, start, cursor); }
        "let"      { return token(TOKEN_LET, start, cursor); }
        "match"    { return token(TOKEN_MATCH, start, cursor); }
        "where"    { return token(TOKEN_WHERE, start, cursor); }
        "rewrite"  { return token(TOKEN_REWRITE, start, cursor); }
        "return"   { return token(TOKEN_RETURN, start, cursor); }
        "priority" { return token(TOKEN_PRIORITY, start, cursor); }
        "phase"    { return token(TOKEN_PHASE, start, cursor); }
        "once"     { return token(TOKEN_ONCE, start, cursor); }
        "allow"    { return token(TOKEN_ALLOW, start, cursor); }
        "graph"    { return token(TOKEN_GRAPH, start, cursor); }
        "expect"   { return token(TOKEN_EXPECT, start, cursor); }
        "with"     { return token(TOKEN_WITH, start, cursor); }
        "and"      { return token(TOKEN_AND, start, cursor); }
        "or"       { return token(TOKEN_OR, start, cursor); }
        "not"      { return token(TOKEN_NOT, start, cursor); }
        "in"       { return token(TOKEN_IN, start, cursor); }
        "is"       { return token(TOKEN_IS, start, cursor); }
        "if"       { return token(TOKEN_IF, start, cursor); }
        "else"     { return token(TOKEN_ELSE, start, cursor); }
        "for"      { return token(TOKEN_FOR, start, cursor); }
        name       { return token(TOKEN_NAME, start, cursor); }

        // The least integer has no positive counterpart to negate.
        "-9223372036854775808" / [^0-9A-Za-z_.] { return token(TOKEN_INT, start, cursor); }
        integer                        { return token(TOKEN_INT, start, cursor); }
        real                           { return token(TOKEN_REAL, start, cursor); }
        (real | [0-9]) [0-9A-Za-z_]*   { return token(TOKEN_BAD_NUMBER, start, cursor); }
        'r'? string                    { return token(TOKEN_STRING, start, cursor); }
        'r'? open_string               { return token(TOKEN_BAD_STRING, start, cursor); }

        "("   { return token(TOKEN_LPAREN, start, cursor); }
        "["   { return token(TOKEN_LBRACKET, start, cursor); }
        "{"   { return token(TOKEN_LBRACE, start, cursor); }
        ")"   { return token(TOKEN_RPAREN, start, cursor); }
        "]"   { return token(TOKEN_RBRACKET, start, cursor); }
        "}"   { return token(TOKEN_RBRACE, start, cursor); }
        ","   { return token(TOKEN_COMMA, start, cursor); }
        "."   { return token(TOKEN_DOT, start, cursor); }
        "..." { return token(TOKEN_ELLIPSIS, start, cursor); }
        ":"   { return token(TOKEN_COLON, start, cursor); }
        ":="  { return token(TOKEN_WALRUS, start, cursor); }
        "="   { return token(TOKEN_ASSIGN, start, cursor); }
        "->"  { return token(TOKEN_ARROW, start, cursor); }
        "?"   { return token(TOKEN_QUESTION, start, cursor); }
        "!"   { return token(TOKEN_BANG, start, cursor); }
        "+"   { return token(TOKEN_PLUS, start, cursor); }
        "-"   { return token(TOKEN_MINUS, start, cursor); }
        "*"   { return token(TOKEN_STAR, start, cursor); }
        "**"  { return token(TOKEN_POWER, start, cursor); }
        "/"   { return token(TOKEN_SLASH, start, cursor); }
        "//"  { return token(TOKEN_SLASHES, start, cursor); }
        "%"   { return token(TOKEN_PERCENT, start, cursor); }
        "@"   { return token(TOKEN_AT, start, cursor); }
        "|"   { return token(TOKEN_BAR, start, cursor); }
        "&"   { return token(TOKEN_AMPERSAND, start, cursor); }
        "^"   { return token(TOKEN_CARET, start, cursor); }
        "~"   { return token(TOKEN_TILDE, start, cursor); }
        "<<"  { return token(TOKEN_SHIFT_LEFT, start, cursor); }
        ">>"  { return token(TOKEN_SHIFT_RIGHT, start, cursor); }
        "<"   { return token(TOKEN_LESS, start, cursor); }
        "<="  { return token(TOKEN_LESS_EQUAL, start, cursor); }
        ">"   { return token(TOKEN_GREATER, start, cursor); }
        ">="  { return token(TOKEN_GREATER_EQUAL, start, cursor); }
        "=="  { return token(TOKEN_EQUAL, start, cursor); }
        "!="  { return token(TOKEN_NOT_EQUAL, start, cursor); }

        // PyTorch prints `Tensor!` as `Tensor($0! -> )`.
        "$" digits "!" " "* "->" { return token(TOKEN_BANG, start, cursor); }

        "&&" | "||" | "/*" | "=>" | [\xC0-\xFF] [\x80-\xBF]{1,3} {
            return token(TOKEN_BAD_MARK, start, cursor);
        }
        * { return token(TOKEN_BAD_MARK, start, cursor); }
        */
    }
    return token(TOKEN_END, end, end);
}
