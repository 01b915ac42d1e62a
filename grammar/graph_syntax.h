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
    const Phrase *beside;     // the COMMENTs within it and at its end
} GraphLine;

// Reads one function. Start with `(GraphParser){pool, lines, offset of the def, its indent + 1}`.
// For each line, call start_graph_line. Then either parse it, or set `at` to its outline's end.
typedef struct GraphParser {
    Pool *pool; // for phrases; it may be released between lines
    Lines lines;
    uint32_t at;
    uint32_t body_indent; // a line with less may be someone else's output
    bool has_body;
    uint32_t phrase_count; // of the current line
} GraphParser;

// Moves to the first token of the next logical line, and returns the COMMENTs before it.
const Phrase *start_graph_line(GraphParser *parser);
// Fails at the first fault.
GraphLine parse_graph_line(GraphParser *parser);

// The bytes [start, end) of the parser's source.
typedef struct Extent {
    uint32_t start, end;
} Extent;

enum { MAX_OUTLINE_WORDS = 32 };

typedef struct OutlineWords {
    uint32_t count;
    Extent items[MAX_OUTLINE_WORDS];
} OutlineWords;

// The parts of a line that has the form in which FX prints nearly every node:
//
//     target: "annotation" = value;  freed = freed = None
//
// Making an outline is no parse. It says nothing of whether the value is an expression, or a valid
// one, and what it takes for a mention may be the end of `1e5` or the start of `b'x'`. But it
// misses no name that the value reads.
typedef struct Outline {
    Extent target;
    Extent annotation; // empty if there is none
    Extent value;
    OutlineWords mentions; // the value's words, but for attributes and the names of arguments
    OutlineWords freed;
    uint32_t end; // of the line
} Outline;

// False if the line that has been started has another form. It does not move the parser.
bool outline_graph_line(const GraphParser *parser, Outline *outline);

// The text of a STRING with its escapes resolved, and a NUL.
const char *phrase_string(Pool *pool, const Source *source, const Phrase *string, uint32_t *size);

// Each of these looks at all `size` bytes. A NUL must follow them somewhere.
bool is_python_word(const char *text, size_t size); // an identifier or a keyword
bool is_python_keyword(const char *text, size_t size);
bool is_python_import(const char *text, size_t size);
// A constant that has no Value of its own: a complex number, bytes, or an integer past 64 bits.
bool is_unusual_literal(const char *text, size_t size);

#endif
