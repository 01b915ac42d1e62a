// Tokens of graph text. A source has no NUL but its last byte, and no token spans lines, so the
// scanners need no bounds checks. Between lines the lexer steps over log prefixes and over the
// output of other programs.
#include "base/text.h"
#include "grammar/graph_lexer.h"
#include "grammar/graph_parser.h"

/*!re2c
re2c:define:YYCTYPE = "unsigned char";
re2c:define:YYCURSOR = cursor;
re2c:define:YYMARKER = marker;
re2c:yyfill:enable = 0;
re2c:flags:bit-vectors = 1;

any = [^\x00\n];
space = [ \t\f];

// Of the letters that Python allows beyond ASCII, the scripts in common use, as UTF-8.
tail = [\x80-\xBF];
latin = "\xC3" (tail \ [\x97\xB7]) | [\xC4-\xC9] tail;
greek = "\xCE" [\x91-\xA1\xA3-\xBF] | "\xCF" [\x80-\x89];
cyrillic = [\xD0\xD1] tail;
kana = "\xE3" ("\x81" [\x81-\xBF] | "\x82" [\x80-\x96\xA1-\xBF] | "\x83" [\x80-\xBA\xBC]);
han = "\xE4" [\xB8-\xBF] tail | [\xE5-\xE8] tail tail | "\xE9" [\x80-\xBE] tail;
hangul = "\xEA" [\xB0-\xBF] tail | [\xEB\xEC] tail tail | "\xED" [\x80-\x9D] tail;
letter = [a-zA-Z_] | latin | greek | cyrillic | kana | han | hangul;

word = letter (letter | [0-9])*;
ascii_word = [a-zA-Z_] [a-zA-Z_0-9]*;
digits = [0-9] ("_"? [0-9])*;
exponent = [eE] [+-]? digits;
real = (digits "." digits? | "." digits) exponent? | digits exponent;
imaginary = (real | digits) [jJ];
integer = [1-9] ("_"? [0-9])* | "0"+ | '0x' ("_"? [0-9a-fA-F])+ | '0o' ("_"? [0-7])+
        | '0b' ("_"? [01])+;
quoted = "'" (any \ ['\\] | "\\" any)* "'" | ["] (any \ ["\\] | "\\" any)* ["];
bytes = [bB] quoted;
control = "if" | "elif" | "else" | "for" | "while" | "with" | "try" | "except" | "finally"
        | "raise" | "assert" | "break" | "continue" | "lambda" | "yield" | "await" | "async"
        | "and" | "or";
unused = "import" | "from" | "as" | "global" | "nonlocal" | "in";
keyword = control | unused | "class" | "def" | "del" | "return" | "pass" | "not" | "is" | "None"
        | "True" | "False";
*/

typedef const unsigned char *Cursor;

// Ends a scanner that tests all of a text.
#define WHOLE (cursor == (Cursor)text + size)

bool is_python_word(const char *text, size_t size) {
    Cursor cursor = (Cursor)text;
    Cursor marker = cursor;
    /*!re2c
    word { return WHOLE; }
    * { return false; }
    */
}

bool is_python_keyword(const char *text, size_t size) {
    Cursor cursor = (Cursor)text;
    Cursor marker = cursor;
    /*!re2c
    keyword { return WHOLE; }
    * { return false; }
    */
}

bool is_python_import(const char *text, size_t size) {
    Cursor cursor = (Cursor)text;
    Cursor marker = cursor;
    /*!re2c
    module = ascii_word ("." ascii_word)*;
    imported = module (" as " ascii_word)?;
    ("from " module " ")? "import " imported ("," " "? imported)* { return WHOLE; }
    * { return false; }
    */
}

bool is_unusual_literal(const char *text, size_t size) {
    Cursor cursor = (Cursor)text;
    Cursor marker = cursor;
    /*!re2c
    part = "-"? (real | integer | "inf" | "nan");
    "-"? imaginary | "(" "-"? (real | integer) [+-] imaginary ")" | "complex(" part ", " part ")"
        | "-"? [1-9] [0-9]{18,} | bytes { return WHOLE; }
    * { return false; }
    */
}

// Whether a line that is indented less than the body still belongs to it.
static bool looks_like_statement(const char *text) {
    Cursor cursor = (Cursor)text;
    Cursor marker = cursor;
    /*!re2c
    name = [a-zA-Z_\x80-\xFF] [a-zA-Z_0-9\x80-\xFF]*;
    path = name ("." name)*;
    "#" | ["]{3} | keyword [ (:\n\x00] | path [([] | path " "* [-+*/%@&|^<>]{0,2} "="
        | name (": \"" | " : " | ",") any* " = " | name ": " path " = " { return true; }
    * { return false; }
    */
}

static bool looks_like_log_record(const char *text) {
    Cursor cursor = (Cursor)text;
    Cursor marker = cursor;
    /*!re2c
    "[rank" [0-9]+ "]:" | "["? [VDIWEC] [0-9]{3,4} " " [0-9]{2} ":" { return true; }
    * { return false; }
    */
}

static const char *source_text(const GraphLexer *lexer) {
    return lexer->parser->lines.source->text;
}

// Moves to the graph's next line. False if it has no more.
static bool enter_next_line(GraphLexer *lexer) {
    GraphParser *parser = lexer->parser;
    bool after_warning = false; // Python follows one with the line of code that raised it
    Line line = {.end = parser->at};
    while (lines_after(&parser->lines, line.end, &line)) {
        const char *text = line_text(&parser->lines, line);
        bool outside = !lexer->previous && line.indent < parser->body_indent;
        if (starts_with(text, "```") || starts_with(text, "~~~"))
            break;
        if (line.start == line.end || looks_like_log_record(text) ||
            (outside && (after_warning || !looks_like_statement(text)))) {
            after_warning = find_between(parser->lines.source, line.start, line.end, "Warning: ");
            continue;
        }
        if (!lexer->previous && *text != '#' && !parser->has_body) {
            parser->body_indent = line.indent;
            parser->has_body = true;
        }
        parser->at = line.start;
        return true;
    }
    return false;
}

static bool ends_operand(int kind) {
    return kind == GRAPH_NAME || kind == GRAPH_INTEGER || kind == GRAPH_REAL ||
           kind == GRAPH_STRING || kind == GRAPH_LITERAL || kind == GRAPH_REPR ||
           kind == GRAPH_ELLIPSIS || kind == GRAPH_CLOSE_PAREN || kind == GRAPH_CLOSE_BRACKET ||
           kind == GRAPH_CLOSE_BRACE;
}

static int scan_repr(GraphLexer *lexer) {
    const char *text = source_text(lexer);
    for (uint32_t depth = 1; depth; lexer->token.end++) {
        char c = text[lexer->token.end];
        if (!c || c == '\n')
            graph_lexer_fail(lexer, lexer->token.start, "this '<' is never closed");
        depth += c == '<';
        depth -= c == '>';
    }
    return GRAPH_REPR;
}

// Steps over a docstring, which FX prints to show a node's metadata.
static void skip_docstring(GraphLexer *lexer) {
    GraphParser *parser = lexer->parser;
    const Source *source = parser->lines.source;
    const char *quotes = source->text[lexer->token.start] == '"' ? "\"\"\"" : "'''";
    Line line = {.start = lexer->token.end, .end = line_end(source, lexer->token.end)};
    if (lexer->previous)
        graph_lexer_fail(lexer, lexer->token.start, "a graph has no strings in triple quotes");
    do {
        const char *close = find_between(source, line.start, line.end, quotes);
        if (close) {
            lexer->token.end = (uint32_t)(close - source->text) + 3;
            return;
        }
    } while (lines_after(&parser->lines, line.end, &line));
    graph_lexer_fail(lexer, lexer->token.start, "this string is never closed");
}

// FX prints a keyword where an overload or an argument has one for a name.
static int keyword_or_name(const GraphLexer *lexer, int kind) {
    const char *word = source_text(lexer) + lexer->token.start;
    int size = (int)(lexer->token.end - lexer->token.start);
    const char *next = word + size + strspn(word + size, " ");
    if (lexer->previous == GRAPH_DOT || (lexer->open_count && next[0] == '=' && next[1] != '='))
        return GRAPH_NAME;
    if (kind)
        return kind;
    const char *fault = starts_with(word, "class")
                            ? "a class begins before the graph's 'return'; was the graph cut off?"
                            : pool_format(lexer->parser->pool,
                                          "'%.*s' cannot be part of a graph, which is a list of "
                                          "calls with no control flow",
                                          size, word);
    graph_lexer_fail(lexer, lexer->token.start, fault);
}

static int open_bracket(GraphLexer *lexer, int kind) {
    if (!lexer->open_count++)
        lexer->outermost_open = lexer->token.start;
    return kind;
}

static int close_bracket(GraphLexer *lexer, int kind) {
    lexer->open_count -= lexer->open_count > 0;
    return kind;
}

static int with_operator(GraphLexer *lexer, int kind, Operator op) {
    const char *next = source_text(lexer) + lexer->token.end;
    lexer->token.op = op;
    if (kind == GRAPH_COMPARE || kind == GRAPH_TILDE || *next != '=')
        return kind;
    lexer->token.end++;
    return GRAPH_AUGMENT;
}

// What `scan` returns that is no token.
enum { SCANNED_SPACE = -1, SCANNED_COMMENT = -2, SCANNED_NEWLINE = -3, SCANNED_BACKSLASH = -4 };

static int scan_comment(GraphLexer *lexer) {
    lexer->token.end = line_text_end(lexer->parser->lines.source, lexer->token.start);
    return SCANNED_COMMENT;
}

// Ends the token at the cursor before `result`, which may read or extend it, is evaluated.
#define TOKEN(result) (lexer->token.end = (uint32_t)(cursor - text), (result))
#define OPERATOR(kind, op) TOKEN(with_operator(lexer, GRAPH_##kind, OPERATOR_##op))

static int scan(GraphLexer *lexer) {
    Cursor text = (Cursor)source_text(lexer);
    Cursor cursor = text + lexer->token.start;
    Cursor marker = cursor;
    /*!re2c
    [\x00\n] { return SCANNED_NEWLINE; }
    space+ { return TOKEN(SCANNED_SPACE); }
    "\\" [ \t]* / "\n" { return TOKEN(SCANNED_BACKSLASH); }
    "#" { return scan_comment(lexer); }
    "'''" | ["]{3} { return TOKEN((skip_docstring(lexer), SCANNED_SPACE)); }

    "def" { return TOKEN(keyword_or_name(lexer, GRAPH_DEF)); }
    "del" { return TOKEN(keyword_or_name(lexer, GRAPH_DEL)); }
    "return" { return TOKEN(keyword_or_name(lexer, GRAPH_RETURN)); }
    "pass" { return TOKEN(keyword_or_name(lexer, GRAPH_PASS)); }
    "not" { lexer->token.op = OPERATOR_NOT; return TOKEN(keyword_or_name(lexer, GRAPH_NOT)); }
    "is" { lexer->token.op = OPERATOR_IS; return TOKEN(keyword_or_name(lexer, GRAPH_COMPARE)); }
    "is" " "+ "not" / [ (] { return OPERATOR(COMPARE, IS_NOT); }
    control | unused | "class" { return TOKEN(keyword_or_name(lexer, 0)); }
    word { return TOKEN(GRAPH_NAME); }
    integer { return TOKEN(GRAPH_INTEGER); }
    real { return TOKEN(GRAPH_REAL); }
    [rRuU]? quoted { return TOKEN(GRAPH_STRING); }
    imaginary | bytes { return TOKEN(GRAPH_LITERAL); }
    "..." { return TOKEN(GRAPH_ELLIPSIS); }

    "(" { return TOKEN(open_bracket(lexer, GRAPH_OPEN_PAREN)); }
    "[" { return TOKEN(open_bracket(lexer, GRAPH_OPEN_BRACKET)); }
    "{" { return TOKEN(open_bracket(lexer, GRAPH_OPEN_BRACE)); }
    ")" { return TOKEN(close_bracket(lexer, GRAPH_CLOSE_PAREN)); }
    "]" { return TOKEN(close_bracket(lexer, GRAPH_CLOSE_BRACKET)); }
    "}" { return TOKEN(close_bracket(lexer, GRAPH_CLOSE_BRACE)); }
    "," { return TOKEN(GRAPH_COMMA); }
    ":" { return TOKEN(GRAPH_COLON); }
    ";" { return TOKEN(GRAPH_SEMICOLON); }
    "." { return TOKEN(GRAPH_DOT); }
    "=" { return TOKEN(GRAPH_EQUALS); }
    "->" { return TOKEN(GRAPH_ARROW); }

    "+" { return OPERATOR(SIGN, ADD); }
    "-" { return OPERATOR(SIGN, SUBTRACT); }
    "*" { return OPERATOR(STAR, MULTIPLY); }
    "/" { return OPERATOR(SLASH, DIVIDE); }
    "//" { return OPERATOR(PRODUCT, FLOOR_DIVIDE); }
    "%" { return OPERATOR(PRODUCT, MODULO); }
    "@" { return OPERATOR(PRODUCT, MATMUL); }
    "**" { return OPERATOR(POWER, POWER); }
    "|" { return OPERATOR(BAR, BIT_OR); }
    "&" { return OPERATOR(AMPERSAND, BIT_AND); }
    "^" { return OPERATOR(CARET, BIT_XOR); }
    "<<" { return OPERATOR(SHIFT, SHIFT_LEFT); }
    ">>" { return OPERATOR(SHIFT, SHIFT_RIGHT); }
    "~" { return OPERATOR(TILDE, INVERT); }
    "<" {
        return ends_operand(lexer->previous) ? OPERATOR(COMPARE, LESS) : TOKEN(scan_repr(lexer));
    }
    "<=" { return OPERATOR(COMPARE, LESS_EQUAL); }
    ">" { return OPERATOR(COMPARE, GREATER); }
    ">=" { return OPERATOR(COMPARE, GREATER_EQUAL); }
    "==" { return OPERATOR(COMPARE, EQUAL); }
    "!=" { return OPERATOR(COMPARE, NOT_EQUAL); }

    ['"] { graph_lexer_fail(lexer, lexer->token.start, "this string is never closed"); }
    "\xE2\x80" [\x98\x99\x9C\x9D] {
        graph_lexer_fail(lexer, lexer->token.start, "this is a typographic quote; use ' or \"");
    }
    * { graph_lexer_fail(lexer, lexer->token.start, "unexpected character"); }
    */
}

// Goes on to the next line if the logical line does. False if that, or the text, has ended.
static bool cross_line(GraphLexer *lexer, bool after_backslash) {
    if (lexer->previous && !lexer->open_count && !after_backslash)
        return false;
    if (enter_next_line(lexer))
        return true;
    if (lexer->open_count)
        graph_lexer_fail(lexer, lexer->outermost_open,
                         "this bracket is never closed; was the graph cut off?");
    if (after_backslash)
        graph_lexer_fail(lexer, lexer->token.start, "no line follows; was the graph cut off?");
    return false;
}

int graph_lexer_next(GraphLexer *lexer) {
    GraphParser *parser = lexer->parser;
    bool def_has_ended = lexer->in_def && lexer->previous == GRAPH_COLON && !lexer->open_count;
    while (!def_has_ended) {
        lexer->token = (GraphToken){.start = parser->at, .end = parser->at};
        int kind = scan(lexer);
        parser->at = lexer->token.end;
        if (kind > 0) {
            lexer->in_def |= kind == GRAPH_DEF;
            return lexer->previous = kind;
        }
        if (kind == SCANNED_COMMENT)
            phrase_add(lexer, lexer->previous ? &lexer->beside : &lexer->above,
                       phrase_new(lexer, PHRASE_COMMENT, lexer->token));
        else if (kind != SCANNED_SPACE && !cross_line(lexer, kind == SCANNED_BACKSLASH))
            break;
    }
    return 0;
}

const Phrase *start_graph_line(GraphParser *parser) {
    GraphLexer lexer = {.parser = parser};
    parser->phrase_count = 0;
    if (graph_lexer_next(&lexer))
        parser->at = lexer.token.start;
    return lexer.above.first;
}

// ---- Outlines ----
//
// Each scanner takes one part of the line. It returns where the next begins, or NULL.

static Extent extent_of(Cursor text, Cursor start, Cursor end) {
    return (Extent){(uint32_t)(start - text), (uint32_t)(end - text)};
}

static bool add_word(OutlineWords *words, Extent word) {
    if (words->count == MAX_OUTLINE_WORDS)
        return false;
    words->items[words->count++] = word;
    return true;
}

static Cursor outline_target(Cursor text, Cursor cursor, Outline *outline) {
    Cursor start = cursor;
    /*!re2c
    keyword { return NULL; }
    ascii_word { outline->target = extent_of(text, start, cursor); return cursor; }
    * { return NULL; }
    */
}

static Cursor outline_annotation(Cursor text, Cursor cursor, Outline *outline) {
    Cursor start = cursor;
    Cursor marker = cursor;
    /*!re2c
    " = " { outline->annotation = (Extent){0}; return cursor; }
    ": " quoted " = " {
        outline->annotation = extent_of(text, start + strlen(": "), cursor - strlen(" = "));
        return cursor;
    }
    * { return NULL; }
    */
}

// Two things are left to the parser, since a word in them is not always a mention: `<a repr>`, and
// `complex(inf, 0)`, which is one literal.
static Cursor outline_value(Cursor text, Cursor cursor, Outline *outline) {
    Cursor value = cursor;
    Cursor marker = cursor;
    outline->mentions.count = 0;
    for (;;) {
        Cursor start = cursor;
        /*!re2c
        [;\n] { outline->value = extent_of(text, value, start); return start; }
        "complex" { return NULL; }
        ascii_word {
            if (!add_word(&outline->mentions, extent_of(text, start, cursor)))
                return NULL;
            continue;
        }
        ascii_word " "? "=" / [^=] { continue; }
        ("." ascii_word)+ | quoted { continue; }
        [0-9 ,:()[\]{}+*/%@&|^~!=>-]+ | "." { continue; }
        * { return NULL; }
        */
    }
}

static Cursor outline_freed(Cursor text, Cursor cursor, Outline *outline) {
    Cursor marker = cursor;
    outline->freed.count = 0;
    if (*cursor == '\n')
        return cursor;
    for (cursor++;;) {
        Cursor start = cursor;
        /*!re2c
        " "+ { continue; }
        ascii_word " = " {
            if (!add_word(&outline->freed, extent_of(text, start, cursor - strlen(" = "))))
                return NULL;
            continue;
        }
        "None" / "\n" { return outline->freed.count ? cursor : NULL; }
        * { return NULL; }
        */
    }
}

bool outline_graph_line(const GraphParser *parser, Outline *outline) {
    Cursor text = (Cursor)parser->lines.source->text;
    Cursor cursor = outline_target(text, text + parser->at, outline);
    if (cursor)
        cursor = outline_annotation(text, cursor, outline);
    if (cursor)
        cursor = outline_value(text, cursor, outline);
    if (cursor)
        cursor = outline_freed(text, cursor, outline);
    if (cursor)
        outline->end = (uint32_t)(cursor - text);
    return cursor != NULL;
}
