// The syntax tree of a rule file. Patterns and expressions share it, and are told apart later.
#ifndef RW_GRAMMAR_SYNTAX_H
#define RW_GRAMMAR_SYNTAX_H

#include "base/pool.h"

// Each kind is followed by its members, then by its children in order.
typedef enum SyntaxKind {
    // Expressions. Parentheses leave no trace.
    SYNTAX_NAME,        // text; also `True`, `None`, `inf` and `_`
    SYNTAX_INT,         // integer, not negative but for the one literal -9223372036854775808
    SYNTAX_REAL,        // real
    SYNTAX_STRING,      // text, with its escapes resolved; integer is its size
    SYNTAX_ELLIPSIS,    //
    SYNTAX_LIST,        // integer is 1 for `(a, b)` or the index of `x[a, b]`: items
    SYNTAX_EACH,        // element, FOR+: in brackets, or as a call's only argument
    SYNTAX_FOR,         // LIST of NAMEs, iterable, condition*
    SYNTAX_ATTRIBUTE,   // text: object
    SYNTAX_INDEX,       // object, index (a SLICE, or a LIST if there are commas)
    SYNTAX_SLICE,       // start, stop, step; each is EMPTY if left out
    SYNTAX_CALL,        // callee, argument*
    SYNTAX_KEYWORD,     // text: value
    SYNTAX_STAR,        // `*value`, in a list or a call
    SYNTAX_DOUBLE_STAR, // `**value`, in a call
    SYNTAX_UNARY,       // op: operand
    SYNTAX_BINARY,      // op: left, right. `a < b < c` arrives as AND of two, with `b` copied
    SYNTAX_IF,          // value, condition, [otherwise]: the `else` may be missing
    SYNTAX_NAMED,       // text: value. `text := value`
    SYNTAX_KINDED,      // text: NAME of the kind. `text: Kind`
    SYNTAX_EMPTY,

    // Schemas, and the parameters of other declarations.
    SYNTAX_TYPE,      // text is the whole type without spaces: "Tensor(a!)[]?", "int[2]"
    SYNTAX_PARAMETER, // text ("" for an unnamed result; "*" and "..." for those marks, and "*name"
                      // for the rest of the positional arguments): TYPE or EMPTY, default or EMPTY
    SYNTAX_SIGNATURE, // LIST of PARAMETERs, LIST of results as PARAMETERs

    // Statements.
    SYNTAX_LET,     // integer is 1 if it unpacks: LIST of NAMEs, value (a LIST for `= a, b`)
    SYNTAX_MATCH,   // root+
    SYNTAX_WHERE,   // condition
    SYNTAX_REWRITE, // replacement+
    SYNTAX_CLAUSE,  // text is its first word: item*

    // Declarations.
    SYNTAX_IMPORT,  // text
    SYNTAX_OP,      // LIST of NAMEs ("aten::add.Tensor"), SIGNATURE or EMPTY, CLAUSE*
    SYNTAX_SPELL,   // text ("torch.nn.functional.relu", or "torch.*"): LIST of PARAMETERs or EMPTY,
                    // meaning. In `spell torch.linalg.* = aten.linalg_*` the meaning is the NAME
                    // "aten::linalg_"
    SYNTAX_PARAM,   // text: TYPE, default or EMPTY
    SYNTAX_EXTERN,  // text: LIST of PARAMETERs, TYPE
    SYNTAX_DEF,     // text: LIST of PARAMETERs, LET*, value
    SYNTAX_PATTERN, // text: LIST of PARAMETERs, statement+. `= p` arrives as one MATCH
    SYNTAX_RULE,    // text: LIST of CLAUSEs (in, for, phase, priority, once, allow), statement*
    SYNTAX_DISABLE, // NAME+, each as "fuse" or "std.fuse"
    SYNTAX_TEST,    // text: LIST of stage NAMEs, CLAUSE*. The items of each are its words, numbers
                    // and strings up to the next `graph`, `expect` or `with`
    SYNTAX_FILE,    // integer is how many nodes it has: declaration*
} SyntaxKind;

typedef enum Operator {
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_FLOOR_DIVIDE,
    OPERATOR_MODULO,
    OPERATOR_POWER,
    OPERATOR_MATMUL,
    OPERATOR_BIT_OR,
    OPERATOR_BIT_AND,
    OPERATOR_BIT_XOR,
    OPERATOR_SHIFT_LEFT,
    OPERATOR_SHIFT_RIGHT,
    OPERATOR_LESS,
    OPERATOR_LESS_EQUAL,
    OPERATOR_GREATER,
    OPERATOR_GREATER_EQUAL,
    OPERATOR_NEGATE,
    OPERATOR_INVERT,
    OPERATOR_PLUS,
    OPERATOR_EQUAL,
    OPERATOR_NOT_EQUAL,
    OPERATOR_IN,
    OPERATOR_NOT_IN,
    OPERATOR_IS,
    OPERATOR_IS_NOT,
    OPERATOR_AND,
    OPERATOR_OR,
    OPERATOR_NOT,
} Operator;

// `+`, `-`, `*`, `/`, `//`, `%` and `**`.
static inline bool operator_is_arithmetic(Operator op) {
    return op <= OPERATOR_POWER;
}

static inline bool operator_divides(Operator op) {
    return op >= OPERATOR_DIVIDE && op <= OPERATOR_MODULO;
}

// `|`, `&` and `^`.
static inline bool operator_is_bitwise(Operator op) {
    return op >= OPERATOR_BIT_OR && op <= OPERATOR_BIT_XOR;
}

// `<`, `<=`, `>` and `>=`.
static inline bool operator_is_ordering(Operator op) {
    return op >= OPERATOR_LESS && op <= OPERATOR_GREATER_EQUAL;
}

// `==`, `in`, `is` and their negations.
static inline bool operator_is_equality(Operator op) {
    return op >= OPERATOR_EQUAL && op <= OPERATOR_IS_NOT;
}

static inline bool operator_is_comparison(Operator op) {
    return operator_is_ordering(op) || operator_is_equality(op);
}

static inline bool operator_is_logical(Operator op) {
    return op == OPERATOR_AND || op == OPERATOR_OR || op == OPERATOR_NOT;
}

// Whether it stands for an op when an operand is a tensor.
static inline bool operator_applies_to_tensors(Operator op) {
    return op < OPERATOR_PLUS;
}

// A node of the tree. One struct serves every kind: SyntaxKind says which members and children each
// has. A tree is read-only once it is parsed, and compiled rules point into it for their messages.
typedef struct Syntax {
    SyntaxKind kind;
    Operator op;
    Span span;      // all of it
    uint32_t at;    // where a message points: its name or operator if it has one, else its start
    uint32_t depth; // of the tree beneath it
    const char *text;
    union {
        int64_t integer;
        double real;
    };
    struct Syntax *first, *last; // children
    struct Syntax *next;
} Syntax;

// No tree is deeper, so that functions may recurse on one.
enum { MAX_SYNTAX_DEPTH = 200 };

enum { MAX_SYNTAX_NODES = 4000000 };
#define TOO_MANY_NODES "the rule text has more names, literals and operators than the limit of %d"

#define FOR_EACH_CHILD(parent, child)                                                              \
    for (const Syntax *child = (parent)->first; child; (child) = (child)->next)

static inline Span syntax_place(const Syntax *syntax) {
    return (Span){syntax->span.source, syntax->at, syntax->span.end};
}

static inline uint32_t syntax_count(const Syntax *parent) {
    uint32_t count = 0;
    FOR_EACH_CHILD (parent, child)
        count++;
    return count;
}

// Parses the declarations within `span` into a FILE. Each one with a fault is reported as an error
// and left out, and parsing goes on with the next.
const Syntax *parse_rules(Pool *pool, Span span);

// Declarations that could not be read. Each has only a kind, a place, and a name as its text.
typedef VEC(const Syntax *) LostDeclarations;

// The same, and adds to `lost` what seems to have been left out.
const Syntax *parse_rules_noting(Pool *pool, Span span, LostDeclarations *lost);

// Parses all of `span` as one expression. NULL, with nothing reported, if it is none.
const Syntax *parse_expression(Pool *pool, Span span);

#endif
