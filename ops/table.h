// Op declarations: schemas, the clauses of `op` blocks, and Python spellings. See docs/ops.md.
//
// A table loads a shipped or host declaration when its name is first asked for. Compiled rules
// keep theirs read-only; each run puts tables on top for the other ops in its graph.
#ifndef RW_OPS_TABLE_H
#define RW_OPS_TABLE_H

#include "base/table.h"
#include "grammar/syntax.h"
#include "graph/value.h"

typedef struct Expr Expr;
typedef struct Family Family;
typedef struct Op Op;
typedef struct OpShelf OpShelf;

// A set of the tags that mean something to the engine. They are macros because an enumerator has
// only 31 bits. ops/tags.c has their names, and says how to add one.
typedef uint64_t Tags;

#define TAG_COMMUTATIVE ((Tags)1 << 0)
#define TAG_WRAPS_NUMBERS ((Tags)1 << 1)
#define TAG_RANDOM ((Tags)1 << 2)
#define TAG_COLLECTIVE ((Tags)1 << 3)
#define TAG_STATEFUL ((Tags)1 << 4)
#define TAG_OPAQUE ((Tags)1 << 5)
#define TAG_HIGHER_ORDER ((Tags)1 << 6)
#define TAG_FUNCTIONALIZES_V1 ((Tags)1 << 7)
#define TAG_FUNCTIONALIZES_V2 ((Tags)1 << 8)
#define TAG_UPDATES_INPUT ((Tags)1 << 9)
#define TAG_RESHAPES ((Tags)1 << 10)
#define TAG_READS_STRIDES ((Tags)1 << 11)
#define TAG_READS_STORAGE ((Tags)1 << 12)
#define TAG_READS_TYPE_ONLY ((Tags)1 << 13)
#define TAG_DETACHES ((Tags)1 << 14)
#define TAG_UNINITIALIZED ((Tags)1 << 15)
#define TAG_AUTOCASTS ((Tags)1 << 16)
#define TAG_ASSERTION ((Tags)1 << 17)
#define TAG_MODE ((Tags)1 << 18)
#define TAG_GRAD_ON ((Tags)1 << 19)
#define TAG_GRAD_OFF ((Tags)1 << 20)
#define TAG_AUTOCAST_ON ((Tags)1 << 21)
#define TAG_AUTOCAST_OFF ((Tags)1 << 22)
#define TAG_RESTORES ((Tags)1 << 23)
#define TAG_ADDS_DIM ((Tags)1 << 24)
#define TAG_SLICES ((Tags)1 << 25)
#define TAG_LITERAL_DIMS ((Tags)1 << 26)
#define TAG_RETURNS_ARGUMENT ((Tags)1 << 27)
#define TAG_READS_OFFSET ((Tags)1 << 28)
#define TAG_FORBIDS_ALIASES ((Tags)1 << 29)
#define TAG_HIDES_WRITES ((Tags)1 << 30)
#define TAG_POINTWISE ((Tags)1 << 31)
#define TAG_COMPOSITE ((Tags)1 << 32)
#define TAG_FAILS ((Tags)1 << 33)
#define TAG_TOKENLESS ((Tags)1 << 34)
#define TAG_COPIES_STORAGE ((Tags)1 << 35)
#define TAG_TAKES_ALIASES ((Tags)1 << 36)
#define TAG_ELIDABLE ((Tags)1 << 37)
#define TAG_REINPLACED ((Tags)1 << 38)
#define TAG_BATCHES ((Tags)1 << 39)
#define TAG_DECOMPOSED ((Tags)1 << 40)
#define TAG_INFERENCE ((Tags)1 << 41)
#define TAG_VANISHES ((Tags)1 << 42)
#define TAG_JOINS ((Tags)1 << 43)
#define TAG_ITEMWISE ((Tags)1 << 44)

#define TAGS_OF_EFFECTS (TAG_RANDOM | TAG_COLLECTIVE | TAG_STATEFUL)

typedef enum ParameterKind {
    PARAMETER_ANY,
    PARAMETER_TENSOR,
    PARAMETER_SCALAR,
    PARAMETER_INT,
    PARAMETER_REAL,
    PARAMETER_BOOL,
    PARAMETER_STRING,
    PARAMETER_DTYPE,
    PARAMETER_DEVICE,
    PARAMETER_LAYOUT,
    PARAMETER_MEMORY_FORMAT,
    PARAMETER_OBJECT, // a generator, a stream, a storage
} ParameterKind;

// `Scalar`, `int`, `float` or `bool`.
static inline bool parameter_kind_is_number(ParameterKind kind) {
    return kind >= PARAMETER_SCALAR && kind <= PARAMETER_BOOL;
}

// What an integer argument counts, where different numbers may mean the same: dimension -1 is
// `rank - 1`, a start of None is 0, and an end past the size is the size.
typedef enum Role { ROLE_PLAIN, ROLE_DIM, ROLE_START, ROLE_END } Role;

// A parameter or a result.
typedef struct Parameter {
    const char *name;
    const char *type; // as written
    ParameterKind kind;
    Role role;
    bool is_list, optional, items_optional, symbolic, keyword_only, written;
    bool takes_rest; // a spelling's `*rest`
    uint32_t alias;  // the letter in `Tensor(a)`, a hash of a longer name, or 0
    uint32_t length; // the N of `int[N]`, or 0
    Value fallback;  // its default; UNSET if it has none
} Parameter;

enum { MAX_PARAMETERS = 256 };

typedef struct Signature {
    Parameter *parameters;
    uint32_t count;
    uint32_t positional; // how many come before the keyword-only ones
    bool variadic;       // it ends in `...`: a bound call has one more operand, holding the rest
} Signature;

// What a name such as `aten.add` or `aten.add.Tensor` stands for.
typedef struct OpRef {
    const Family *family;
    const Op *op; // NULL for any overload
} OpRef;

typedef enum ClauseKind {
    CLAUSE_RETURNS,
    CLAUSE_TAGS,
    CLAUSE_WRITES,
    CLAUSE_ALIASES,
    CLAUSE_SAVES,
    CLAUSE_MATCHES,
    CLAUSE_EMITS,
    CLAUSE_MEANS,
    CLAUSE_ELEMENTS,
} ClauseKind;

// What an `elements` clause finds in the slots after the parameters.
typedef enum ElementsSlot { SLOT_AT, SLOT_RESULT, SLOT_WHICH, ELEMENTS_SLOT_COUNT } ElementsSlot;

// One line of an `op` block. Its expressions find parameter i in slot i.
typedef struct Clause {
    ClauseKind kind;
    const Syntax *syntax;
    const Expr *condition; // or NULL
    const Expr **items;    // returns, matches, emits and means
    const char **words;    // tags
    // writes, aliases and saves. One past the last stands for the result, and two past for `...`.
    uint32_t *parameters;
    uint32_t count; // of whichever it has
    Tags tags;
    uint32_t slot_count;
} Clause;

typedef VEC(Clause) ClauseVec;

static inline bool clause_has_expressions(const Clause *clause) {
    return clause->kind == CLAUSE_RETURNS || clause->kind == CLAUSE_MATCHES ||
           clause->kind == CLAUSE_EMITS || clause->kind == CLAUSE_MEANS ||
           clause->kind == CLAUSE_ELEMENTS;
}

// One overload: its schema, and the clauses of every `op` block that names it, in file order. All
// that the engine knows of a callee is here. Facts that depend on the arguments are worked out from
// the clauses for each call; see eval/facts.h.
struct Op {
    const char *name; // "aten::add.Tensor", "aten::relu.default"
    const char *overload;
    OpRef ref;
    uint32_t id; // unique over a table and those beneath it, and below its `op_count`
    Signature signature;
    Parameter *results;
    uint32_t result_count;
    Tags possible_tags; // under any condition
    ClauseVec clauses;
    // Its `elements` clauses, which only the shipped files have. Few runs ask for them, so they
    // stay as they were written until one does.
    VEC(const Syntax *) elements;
};

// The overloads of one name, in the order in which a call tries them.
struct Family {
    const char *name; // "aten::add"
    OpRef ref;
    VEC(Op *) overloads;
};

static inline bool op_has_clause(const Op *op, ClauseKind kind) {
    for (uint32_t i = 0; i < op->clauses.count; i++)
        if (op->clauses.items[i].kind == kind)
            return true;
    return false;
}

static inline const char *ref_name(const OpRef *ref) {
    return ref->op ? ref->op->name : ref->family->name;
}

// A Python name for a call of an op: `spell Tensor.float(self) = aten.to(self, torch.float32)`.
typedef struct Spelling {
    const Signature *signature; // NULL if the arguments pass as they are
    const Expr *meaning;
    uint32_t slot_count;
    const char *prefix; // of a `*` spelling: "aten::linalg_"
} Spelling;

typedef struct Spellings {
    const char *name;
    VEC(Spelling) list;
    uint32_t own_count; // those of rule files, which come first
} Spellings;

// Gives `op` declarations for a family, or NULL. It may fail.
typedef const char *Declarer(void *user, const char *name);

typedef struct OpTable OpTable;

// Turns the syntax of a declaration into what a table holds. Declarations have expressions in them,
// so this is the rule compiler's work; a table calls up to it whenever it loads one.
typedef struct DeclarationCompiler {
    void (*signature)(OpTable *ops, const Syntax *parameters, Signature *signature);
    // Adds a block's clauses to one op, or with no `only`, to a whole family.
    void (*clauses)(OpTable *ops, const Table *globals, const Syntax *declaration, Family *family,
                    const Op *only);
    Spelling (*spelling)(OpTable *ops, const Table *globals, const Syntax *declaration);
    // Compiles one of an op's `elements`. False if it mentions a name that the op lacks.
    bool (*elements)(OpTable *ops, const Op *op, const Syntax *syntax, Clause *clause);
} DeclarationCompiler;

// The ops and spellings that have been asked for so far.
//
// Tables stack. Compiled rules own the lowest, which holds what their files declare and mention,
// and which no run changes. Each run puts its own on top, for what its host declares. Between the
// two it borrows a third, where the other shipped ops of its graph are loaded and outlast it: see
// ops/cache.h. `ops_layer` in dsl/declarations.h makes a table.
struct OpTable {
    Pool *pool;
    const OpTable *parent; // or NULL
    OpTable *cache;        // the one beneath that loads shipped declarations; NULL if this one does
    OpShelf *shelf;        // of compiled rules: the caches for their runs; or NULL
    const DeclarationCompiler *compiler;
    uint32_t op_count;   // the next id
    uint32_t unfinished; // loads that are under way, or that a failure has left half done
    uint64_t parts;      // of all that has been compiled against this table, but for forms
    uint64_t form_parts;
    bool reads_meta; // some of that asks for `.meta`
    Table families, spellings, defs;
    Table parsed;   // shipped declarations, by their places
    Table elements; // ClauseVecs, by op
    Declarer *declare;
    void *user;
    uint64_t host_questions;       // grows with each answer that another host might give otherwise
    VEC(const Syntax *) from_host; // the files that `declare` gave
};

// These give NULL when there is none.
const Family *ops_family(OpTable *ops, const char *name);
const OpRef *ops_find(OpTable *ops, const char *target); // "aten::add" or "aten::add.Tensor"
const Spellings *ops_spellings(OpTable *ops, const char *name);
// The op of a spelling that passes its arguments as they are.
const OpRef *ops_spelled(OpTable *ops, const char *name);
const OpRef *ops_operator(OpTable *ops, Operator op);
const char *operator_callee(Operator op); // "operator.add"
const Syntax *ops_shipped_def(OpTable *ops, const char *name);
// An op's `elements` clauses, compiled. Never NULL.
const ClauseVec *ops_elements(OpTable *ops, const Op *op);

// A rule file's declarations, in two steps, as clauses may name ops that come later.
// `globals` are the file's defs and params.
void ops_add_schema(OpTable *ops, const Syntax *declaration);
void ops_add_clauses(OpTable *ops, const Table *globals, const Syntax *declaration);
void ops_add_spelling(OpTable *ops, const Table *globals, const Syntax *declaration);

// Whether any op that has been loaded writes a parameter of that name.
bool ops_write_parameter(const OpTable *ops, const char *name);
_Noreturn void ops_fail_unknown(OpTable *ops, Span span, const char *name, const char *overload);

// ops/op.c
int signature_find(const Signature *signature, const char *name); // or -1
// The place of a named result of an op with several, or -1.
int op_find_result(const Op *op, const char *name);
// "aten.add", from "aten::add".
const char *op_dotted(Pool *pool, const char *name);
// Whether it writes arguments that it does not return, and so is traced through a wrapper.
bool op_needs_wrapper(const Op *op);

// ops/tags.c
Tags tag_named(const char *name); // its bit, or 0
// The name of an item of a `tags` clause. Fails unless it is a word or a known `engine.NAME`.
const char *tag_read(Pool *pool, const Syntax *item);
// Warns of a word that is nearly the name of one of the engine's tags.
void check_tag_name(Pool *pool, const Syntax *word);
// Whether a clause gives the tag, under any condition.
bool op_may_have_tag(const Op *op, const char *tag);
bool clause_gives_tag(const Clause *clause, const char *tag);

static inline bool op_has_several_results(const Op *op) {
    return op->result_count > 1 || (op->result_count == 1 && op->results[0].is_list);
}

static inline bool ref_covers(const OpRef *a, const OpRef *b) {
    return a->family == b->family && (!a->op || !b->op || a->op == b->op);
}

#endif
