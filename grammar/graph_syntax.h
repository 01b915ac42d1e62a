// The syntax of graph text: straight-line Python, parsed one logical line at a time.
#ifndef RW_GRAMMAR_GRAPH_SYNTAX_H
#define RW_GRAMMAR_GRAPH_SYNTAX_H

#include "grammar/graph_lines.h"
#include "grammar/syntax.h"

// Each kind is followed by its children. A phrase holds no text, only its place in the source.
typedef enum PhraseKind {
    PHRASE_NAME,
    PHRASE_INTEGER,
    PHRASE_REAL,
    PHRASE_STRING,
    PHRASE_LITERAL, // an imaginary number or bytes
    PHRASE_REPR,    // `<object at 0x7f>`, which FX prints although it is not Python
    PHRASE_ELLIPSIS,
    PHRASE_EMPTY,
    PHRASE_GROUP,       // the expression in parentheses
    PHRASE_TUPLE,       // items
    PHRASE_LIST,        // items
    PHRASE_SET,         // items
    PHRASE_DICT,        // key, value, key, value, ...
    PHRASE_SLICE,       // start, stop, step; each may be EMPTY
    PHRASE_ATTRIBUTE,   // object, NAME
    PHRASE_INDEX,       // object, index
    PHRASE_CALL,        // callee, argument*
    PHRASE_KEYWORD,     // NAME, value
    PHRASE_STAR,        // value; among parameters a NAME, or nothing for a lone `*`
    PHRASE_DOUBLE_STAR, // value
    PHRASE_SLASH,       // among parameters
    PHRASE_UNARY,       // operand
    PHRASE_BINARY,      // left, right

    // Statements. An expression may be one too.
    PHRASE_DEF,     // NAME, parameter*: a NAME, KEYWORD, STAR, DOUBLE_STAR or SLASH
    PHRASE_DECLARE, // a target with an annotation and no value
    PHRASE_ASSIGN,  // target+, value
    PHRASE_AUGMENT, // target, value
    PHRASE_DELETE,  // target
    PHRASE_RETURN,  // [value]
    PHRASE_PASS,

    PHRASE_LINE, // statement*
    PHRASE_COMMENT,
} PhraseKind;

// A node of the tree of one line. `start` and `end` are offsets into the source.
typedef struct Phrase {
    PhraseKind kind;
    Operator op; // of UNARY, BINARY and AUGMENT
    uint32_t start, end;
    uint32_t depth, count; // of the tree beneath it, and of its children
    struct Phrase *first, *last;
    struct Phrase *next;
    const struct Phrase *annotation; // of a target, a parameter's NAME, or a DEF's result
} Phrase;

// A logical line. A DEF is a line of its own, even if its body follows at once.
typedef struct GraphLine {
    const Phrase *statements; // NULL when the text has ended
    const Phrase *above;      // the COMMENTs before it
    const Phrase *beside;     // those within it and at its end
} GraphLine;

// Reads one function. Start with `(GraphParser){pool, lines, offset of the def, its indent + 1}`.
typedef struct GraphParser {
    Pool *pool; // for phrases; it may be released between lines
    Lines lines;
    uint32_t at;
    uint32_t body_indent; // a line with less may be someone else's output
    bool has_body;
} GraphParser;

// Fails at the first fault.
GraphLine parse_graph_line(GraphParser *parser);

// The text of a STRING with its escapes resolved, and a NUL.
const char *phrase_string(Pool *pool, const Source *source, const Phrase *string, uint32_t *size);

// Each of these looks at all `size` bytes. A NUL must follow them somewhere.
bool is_python_word(const char *text, size_t size); // an identifier or a keyword
bool is_python_keyword(const char *text, size_t size);
bool is_python_import(const char *text, size_t size);
// A constant that has no Value of its own: a complex number, bytes, or an integer past 64 bits.
bool is_unusual_literal(const char *text, size_t size);

#endif
