// Checked patterns and rules. Named patterns have been inlined, so a pattern is a DAG.
#ifndef RW_DSL_PATTERN_H
#define RW_DSL_PATTERN_H

#include "ops/expr.h"

typedef struct Pattern Pattern;

#define NO_SLOT UINT32_MAX

typedef enum PatternKind {
    PATTERN_ANY,
    PATTERN_VARIABLE, // binds `slot`, or equals what it holds
    PATTERN_CONSTANT,
    PATTERN_COMPUTED, // in an OpForm: equals `expr`, once the rest of the form has matched
    PATTERN_CALL,     // call; the children are its arguments as written
    PATTERN_EITHER,   // two children; if it has a `slot`, all that share it take the same branch
    PATTERN_LIST,     // children, of which one may be a SPLICE
    // The rest have one child, `inner`.
    PATTERN_KINDED,  // kinds
    PATTERN_NAMED,   // `inner`, and as VARIABLE
    PATTERN_LET,     // as NAMED, but `inner` is matched only while `slot` is unset
    PATTERN_OPERAND, // in an OpForm: as VARIABLE. `inner` is matched later, and here guides the
                     // search
    PATTERN_SHARED,
    PATTERN_GUARDED, // guards
    PATTERN_RESULT,  // `index` or `written`; `arity`, unless 0, is how many results there must be
    PATTERN_ALL_RESULTS,
    PATTERN_SPLICE, // the items that the others leave, as a list
    PATTERN_EACH,   // each
} PatternKind;

// One overload that a call can be, with its arguments in the schema's order.
typedef struct Variant {
    const Op *op;
    const OpRef *named;       // what an op variable gets
    const Pattern **operands; // NULL where `...`, `*rest` or `**rest` stands for anything
} Variant;

typedef struct CallPattern {
    const Variant *variants;
    uint32_t count;
    uint32_t op_slot;       // or NO_SLOT, as the next two
    uint32_t star_slot;     // `*rest`
    uint32_t keywords_slot; // `**rest`
    uint32_t item;          // calls that differ only in their variables have the same number
    bool open;              // it has `...`, `*rest` or `**rest`
} CallPattern;

typedef struct EachPattern {
    uint32_t count;
    const uint32_t *targets;     // the slot of each name after `for`
    const Pattern **collections; // and what the list of its values must match
    IdVec locals;                // slots that start unset at each item
} EachPattern;

typedef VEC(const Expr *) ExprVec;

// What a parameter is where an OpForm's pattern does not bind it, as `fast` is True in the first
// branch of `f(x) if fast else g(x)`.
typedef struct Assumption {
    uint32_t choice; // the slot of an EITHER; NO_SLOT if it always applies
    uint32_t branch; // of that EITHER
    uint32_t slot;
    Value value;
} Assumption;

typedef enum FormKind {
    FORM_WRITTEN_OUT,
    FORM_ELIDED,        // the call did nothing and left no node, so `pattern` is its argument
    FORM_ELIDED_WITHIN, // the same, but only within another form
} FormKind;

// Other ops that a call also matches: what tracing makes of the op, or its `means` clause. The
// search matches `pattern`, works out the op's arguments from that, and then matches those as if it
// had found the call. dsl/compile_forms.c makes them.
typedef struct OpForm {
    FormKind kind;
    const Pattern *pattern;
    const Pattern *call;
    const Variant *variant;
    uint32_t stages;       // a bit for each
    const Expr **operands; // for each parameter; NULL for its default
    ExprVec guards;
    ExprVec late_guards; // these read a variable of the rule, and so wait for the whole match
    VEC(const Pattern *) computed;
    VEC(Assumption) assumptions; // the first that applies to a parameter counts
    const struct OpForm *next;
} OpForm;

// A part of a `means` clause that keeps a call from matching where its op is written out.
typedef struct MeaningFault {
    const Syntax *part; // NULL if there is none
    const Op *op;
    const char *reason;
} MeaningFault;

// One part of a rule's left side. Names are gone: a variable is a slot of the rule's frame, a named
// pattern is inlined, and a `let` that is used twice is one Pattern with two parents. A call has
// been checked against the op's overloads, and has a Variant for each that fits. The measures are
// taken once, when the pattern is made, for the compiler's limits and the automaton.
struct Pattern {
    PatternKind kind;
    uint32_t slot;
    uint32_t depth;  // in nodes
    uint32_t height; // in patterns
    uint32_t weight; // the size of the tree that the DAG stands for, down to its calls
    uint32_t count;
    bool faulty;    // it has a hole: see dsl/recovery.c
    uint64_t shape; // a hash of all that it demands of ops and constants; 0 if it demands nothing
    const Syntax *syntax;
    const Pattern *inner;
    const Pattern **children;
    const OpForm *forms; // of a CALL, or a RESULT of one. They are not among its parts
    union {
        Value constant;
        uint32_t kinds;
        const Expr *expr;
        const CallPattern *call;
        const EachPattern *each;
        const ExprVec *guards;
        struct {
            const Pattern *index;
            const char *written;
            uint32_t arity;
        };
    };
};

typedef struct Root {
    const Pattern *pattern; // an EACH stands for all the siblings that match its element
    bool optional;
    uint32_t form; // roots that differ only in their variables have the same; 0 if it is alone
} Root;

enum { MAX_ROOTS = 32 };

typedef enum Allowance {
    ALLOW_SHAPE = 1 << 0,
    ALLOW_DTYPE = 1 << 1,
    ALLOW_STRIDES = 1 << 2,
    ALLOW_EFFECT = 1 << 3,
    ALLOW_UNCHECKED = 1 << 4,
    ALLOW_FASTMATH = 1 << 5,
} Allowance;

enum { KIND_WORD_COUNT = 11, ALLOWANCE_WORD_COUNT = 6 };

// In the order of the bits of Kind and of Allowance. The last kind, "Scalar", has several bits.
extern const char kind_words[KIND_WORD_COUNT][WORD_SIZE];
extern const char allowance_words[ALLOWANCE_WORD_COUNT][WORD_SIZE];

// A name that a rule's own text binds.
typedef struct Variable {
    const char *name;
    const Syntax *syntax;
    uint32_t slot;     // or NO_SLOT
    uint32_t mentions; // after the first
} Variable;

// A compiled rule. The search fills a frame of `slot_count` Values from the roots' patterns; the
// guards and then the replacements are evaluated in that frame. It is read-only, and belongs to its
// Program.
typedef struct Rule {
    const char *name;
    const Syntax *syntax;
    uint32_t index; // its place in the files
    int64_t priority;
    int64_t phase;
    uint32_t stages;      // a bit for each; none if it is disabled
    uint32_t form_stages; // those in which some op of its pattern has a written-out form
    uint32_t allowances;
    bool once;
    bool for_inference;
    bool lacks_forms; // there was no room for them
    bool has_twins;   // some roots have the same form
    const Root *roots;
    uint32_t root_count;
    uint32_t anchor; // the root that is looked for at the visited node
    uint32_t depth;
    ExprVec guards;
    ExprVec replacements; // one a root, or a single one that gives them all
    uint32_t slot_count;
    VEC(Variable) variables;
    MeaningFault meaning_fault; // the first, for `check`
} Rule;

#define FOR_EACH_FORM(pattern, form)                                                               \
    for (const OpForm *form = (pattern)->forms; form; (form) = (form)->next)

// Whether it matches the same value as its `inner`, and only names, marks or tests that.
static inline bool pattern_is_modifier(const Pattern *pattern) {
    return pattern->kind >= PATTERN_KINDED && pattern->kind <= PATTERN_GUARDED;
}

// The pattern beneath all its modifiers.
static inline const Pattern *pattern_core(const Pattern *pattern) {
    while (pattern_is_modifier(pattern))
        pattern = pattern->inner;
    return pattern;
}

// How the children of a LIST pattern line up with the items of a list.
typedef struct ListFit {
    bool fits;        // the list's length suits the pattern; if not, the rest means nothing
    uint32_t splice;  // the child that is a SPLICE, or the number of children if none is
    uint32_t spliced; // how many items that child takes
} ListFit;

static inline ListFit list_fit(const Pattern *list, uint32_t length) {
    for (uint32_t i = 0; i < list->count; i++)
        if (list->children[i]->kind == PATTERN_SPLICE)
            return (ListFit){length + 1 >= list->count, i, length + 1 - list->count};
    return (ListFit){length == list->count, list->count, 0};
}

// The item that a child stands for. For the splice, it is the first of them.
static inline uint32_t list_fit_item(ListFit fit, uint32_t child) {
    return child <= fit.splice ? child : child + fit.spliced - 1;
}

// Calls `visit` for each direct part of a pattern, until it returns true.
bool pattern_any_part(const Pattern *pattern, bool (*visit)(const Pattern *, void *),
                      void *context);

// The same for the pattern and all that is beneath it. A LET is entered once: `seen` has a flag
// for each slot, and starts false.
bool pattern_any(const Pattern *pattern, bool *seen, bool (*visit)(const Pattern *, void *),
                 void *context);

// Which of the words the syntax's text is. If none, an error that calls them `what`.
uint32_t word_index(Pool *pool, const Syntax *word, const char (*words)[WORD_SIZE], size_t count,
                    const char *what);

#endif
