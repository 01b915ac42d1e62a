// The parse of one declaration, and the functions that the grammar's actions build its tree with.
//
// A node's span grows to cover its children and the tokens that it is given. A child that is NULL
// is left out. After a fault, each function still returns a whole node.
#ifndef RW_GRAMMAR_RULE_TREE_H
#define RW_GRAMMAR_RULE_TREE_H

#include "grammar/rule_scanner.h"
#include "grammar/syntax.h"

typedef struct RuleParse {
    Pool *pool;
    uint32_t start; // of the declaration
    RuleScanner scanner;
    RuleToken token; // the latest that the grammar was given
    Syntax *result;
    bool rejected;     // the grammar has no place for `token`
    const char *fault; // the first fault of any other kind
    uint32_t fault_at;
    const char *fault_fix; // what to put in place of the token there, or NULL
    size_t nodes;          // made for the file so far
    size_t copies;         // nodes that were copied for chained comparisons
} RuleParse;

// ---- rule_parser.y ----

// Parses up to END or the first fault. A scanner that starts as EXPRESSION reads an expression.
void rule_parse(RuleParse *parse);

// Could the tokens before the offset `at` go on with `first`, and then `second` unless it is END?
bool rule_parse_admits(RuleParse *parse, uint32_t at, uint8_t first, uint8_t second);

// ---- rule_error.c ----

enum { DECLARATION_WORD_COUNT = 10 };
extern const char *const declaration_words[DECLARATION_WORD_COUNT];

// Where the declaration after the one at the start of `span` starts, even if that one has a fault.
uint32_t rule_next_declaration(Span span);

// Reports why the declaration at the start of `span` failed. Returns where the next one starts.
uint32_t rule_parse_report(const RuleParse *parse, Span span);

// ---- rule_literal.c ----

Syntax *tree_integer(RuleParse *parse, RuleToken literal);
Syntax *tree_real(RuleParse *parse, RuleToken literal);
Syntax *tree_string(RuleParse *parse, RuleToken literal);
// A STRING of text that has no quotes.
Syntax *tree_bare_string(RuleParse *parse, RuleToken range);

// ---- rule_tree.c ----

void tree_fault(RuleParse *parse, uint32_t at, const char *message);
void tree_too_deep(RuleParse *parse, uint32_t at);

// A token that stands for all those from `first` to `last`.
static inline RuleToken tree_range(RuleToken first, RuleToken last) {
    first.end = last.end;
    return first;
}

static inline Syntax *tree_tuple(Syntax *list) {
    list->integer = 1;
    return list;
}

Syntax *tree_empty(RuleParse *parse);
Syntax *tree_list(RuleParse *parse, Syntax *first);
Syntax *tree_add(RuleParse *parse, Syntax *parent, Syntax *child);
// A node that messages point at by `mark`.
Syntax *tree_node(RuleParse *parse, SyntaxKind kind, RuleToken mark, Syntax *first, Syntax *second);
// The same, with the word as its text.
Syntax *tree_word(RuleParse *parse, SyntaxKind kind, RuleToken word, Syntax *first, Syntax *second);
// The same, with the tokens of a range as its text, and nothing between them.
Syntax *tree_phrase(RuleParse *parse, SyntaxKind kind, RuleToken range, Syntax *first,
                    Syntax *second);
Syntax *tree_type(RuleParse *parse, RuleToken range);
Syntax *tree_cover(Syntax *node, RuleToken range);

// These turn `list` into a node of another kind, whose children are `head` and then the items.
Syntax *tree_convert(RuleParse *parse, SyntaxKind kind, RuleToken range, Syntax *head,
                     Syntax *list);
Syntax *tree_block(RuleParse *parse, SyntaxKind kind, RuleToken word, Syntax *head, Syntax *list);

Syntax *tree_unary(RuleParse *parse, RuleToken sign, Syntax *operand);
Syntax *tree_binary(RuleParse *parse, Syntax *left, RuleToken sign, Syntax *right);
// `a < b` followed by `< c`.
Syntax *tree_chain(RuleParse *parse, Syntax *comparison, RuleToken sign, Syntax *right);
Syntax *tree_call(RuleParse *parse, Syntax *callee, Syntax *arguments, RuleToken closing);
Syntax *tree_conditional(RuleParse *parse, Syntax *value, RuleToken word, Syntax *condition,
                         Syntax *otherwise);
Syntax *tree_slice(RuleParse *parse, Syntax *start, RuleToken colon, Syntax *stop, Syntax *step);
// A LET or a FOR. `targets` is a LIST of names to unpack into, or one NAME.
Syntax *tree_binding(RuleParse *parse, SyntaxKind kind, RuleToken word, Syntax *targets,
                     Syntax *value);
// `type` and `value` may be NULL. With an empty `name` it is an unnamed result.
Syntax *tree_parameter(RuleParse *parse, RuleToken name, Syntax *type, Syntax *value);
// The NAME "space::prefix". `prefix` may be an empty token.
Syntax *tree_wildcard(RuleParse *parse, RuleToken space, RuleToken prefix);
Syntax *tree_op(RuleParse *parse, Syntax *names, Syntax *signature, Syntax *clauses);
// Turns `list`, which may be NULL, into a declaration that is named by a string.
Syntax *tree_titled(RuleParse *parse, SyntaxKind kind, RuleToken title, Syntax *head, Syntax *list);

#endif
