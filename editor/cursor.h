// What surrounds a position, from tokens alone: the declaration that is being typed has no tree.
#ifndef RW_EDITOR_CURSOR_H
#define RW_EDITOR_CURSOR_H

#include "editor/names.h"

// A position among the tokens of its declaration. Between declarations, that is the one before.
typedef struct Cursor {
    Unit *unit;
    Span declaration;        // up to the next one
    const Syntax *syntax;    // its tree; NULL if it has a syntax error
    VEC(RuleToken) tokens;   // all of them
    uint32_t header_end;     // the index of the first bracket or `=`
    uint32_t parameters_end; // of their `)`; where there are none, the same as `header_end`
    uint32_t passed;         // how many come before `word`
    Span word;               // the word or string that the position is in; else empty, and at it
    bool in_string;
    bool in_comment;
    IdVec open; // the brackets that are open before the word, by their indices, outermost first
} Cursor;

Cursor cursor_at(Unit *unit, uint32_t offset);

// END outside the declaration, also for an index that has wrapped below 0.
static inline unsigned cursor_kind(const Cursor *cursor, uint32_t index) {
    return index < cursor->tokens.count ? cursor->tokens.items[index].kind : TOKEN_END;
}

const char *cursor_text(const Cursor *cursor, uint32_t index);
bool cursor_in_body(const Cursor *cursor);
// Whether the token looks like a variable or parameter where it is bound or plainly used.
bool cursor_is_variable(const Cursor *cursor, uint32_t index);
// The dotted name that ends at a token. It is empty if its head is a variable, or no name.
DottedName cursor_free_name(const Cursor *cursor, uint32_t last);
// What the parenthesis at that index calls.
Symbol cursor_callee(const Cursor *cursor, uint32_t parenthesis);

// The innermost call of something known that the cursor is in.
typedef struct OpenCall {
    Symbol callee;
    uint32_t positional;        // the arguments before the cursor's that have no keyword
    VEC(const char *) keywords; // of the others
    const char *keyword;        // of the cursor's own, or NULL
    bool at_start;              // the cursor's word begins an argument of this very call
} OpenCall;

OpenCall cursor_call(const Cursor *cursor);

// The name at a position. In a declaration with a syntax error, variables are not found.
Occurrence occurrence_at(Unit *unit, uint32_t offset);

#endif
