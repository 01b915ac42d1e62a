// The tokens of a rule file, each with the white space that the style wants before it.
#ifndef RW_FORMAT_TOKENS_H
#define RW_FORMAT_TOKENS_H

#include "grammar/rule_scanner.h"
#include "grammar/syntax.h"

enum { LINE_WIDTH = 100, BLANK_LINE = 2 };

// The tree has lost comments, parentheses and the spelling of literals, so it is the tokens that
// are printed. The tree only tells what some of them are for. Comments stay in the gaps between
// tokens, and the last token is an empty END, so that each comment comes before one.
typedef struct LaidToken {
    uint32_t gap; // where the token before it ends
    uint32_t start, end;
    uint32_t closer; // of an opening bracket: the index of the token that closes it
    uint8_t kind;
    uint8_t breaks; // the line ends just before it, up to BLANK_LINE
    uint8_t spaces; // before it, if there are no breaks
    bool follows_comment;
    bool starts_declaration;
    bool starts_statement; // or a clause
    bool continues_type;
    bool follows_annotation; // the `=` of `a: int = 1`
} LaidToken;

typedef VEC(LaidToken) LaidTokens;

// `file` has no syntax error.
LaidTokens lay_tokens(Pool *pool, const Syntax *file);

// The next comment in a gap, without white space at its end; or with none, the empty stretch at the
// gap's end. `breaks` are the line ends before it, up to BLANK_LINE.
typedef struct Comment {
    uint32_t start, end;
    uint8_t breaks;
} Comment;

Comment next_comment(const char *text, uint32_t from, uint32_t gap_end);

// The characters from the token at `first` to the next line end, without a comment.
uint32_t line_width(const char *text, const LaidToken *first);

#endif
