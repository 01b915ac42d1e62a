// Checked expressions. Names have become slots of a frame, constants, or what they call.
#ifndef RW_OPS_EXPR_H
#define RW_OPS_EXPR_H

#include "ops/builtin.h"
#include "ops/table.h"

typedef enum Stage { STAGE_PRE_GRAD, STAGE_JOINT, STAGE_POST_GRAD, STAGE_COUNT } Stage;

enum { WORD_SIZE = 10 }; // room for a word of the language, in tables that need no relocation

extern const char stage_names[STAGE_COUNT][WORD_SIZE];

// Each kind is followed by its members, then by its children.
typedef enum ExprKind {
    EXPR_CONSTANT,  // constant
    EXPR_SLOT,      // slot; None while it is unset
    EXPR_LAZY,      // slot: the value, computed at first use
    EXPR_UNPACK,    // slot is the index, `arity` how many there must be: the list
    EXPR_LIST,      // items; with `arity` 1, those that are None are left out
    EXPR_SLICE,     // start, stop, step
    EXPR_STAR,      // the list to splice
    EXPR_REST,      // the keywords to splice
    EXPR_KEYWORD,   // name: value
    EXPR_EACH,      // element, FOR+
    EXPR_FOR,       // `arity` slots from `slot`: iterable, condition*
    EXPR_ATTRIBUTE, // attribute: object
    EXPR_WRITTEN,   // name: the call
    EXPR_META,      // object, key
    EXPR_HAS_TAG,   // object, tag
    EXPR_IS_KIND,   // kinds: object
    EXPR_INDEX,     // object, index
    EXPR_UNARY,     // op: operand
    EXPR_BINARY,    // op: left, right
    EXPR_IF,        // value, condition, otherwise
    EXPR_STAGE,
    EXPR_BUILTIN,       // builtin: arguments
    EXPR_TYPE_FUNCTION, // function: one argument a parameter
    EXPR_DEF,           // global: one argument a parameter
    EXPR_EXTERN,        // global: one argument a parameter
    EXPR_APPLY,         // the op, arguments
} ExprKind;

typedef enum Attribute {
    ATTRIBUTE_SHAPE,
    ATTRIBUTE_STRIDES,
    ATTRIBUTE_OFFSET,
    ATTRIBUTE_RANK,
    ATTRIBUTE_NUMEL,
    ATTRIBUTE_DTYPE,
    ATTRIBUTE_DEVICE,
    ATTRIBUTE_IS_CONTIGUOUS,
    ATTRIBUTE_REQUIRES_GRAD,
    ATTRIBUTE_IS_INPUT, // from here, of a node
    ATTRIBUTE_IS_STATIC,
    ATTRIBUTE_IS_CONSTANT,
    ATTRIBUTE_USERS,
    ATTRIBUTE_IS_FLOAT, // from here, of a dtype
    ATTRIBUTE_IS_INTEGER,
    ATTRIBUTE_IS_COMPLEX,
    ATTRIBUTE_IS_BOOL,
    ATTRIBUTE_ITEMSIZE,
    ATTRIBUTE_TYPE,  // of a device
    ATTRIBUTE_START, // from here, of a slice
    ATTRIBUTE_STOP,
    ATTRIBUTE_STEP,
    ATTRIBUTE_COUNT,
} Attribute;

// What an attribute is asked of.
typedef enum AttributeOwner {
    OWNER_TENSOR,
    OWNER_NODE,
    OWNER_DTYPE,
    OWNER_DEVICE,
    OWNER_SLICE,
} AttributeOwner;

static inline AttributeOwner attribute_owner(Attribute attribute) {
    if (attribute >= ATTRIBUTE_START)
        return OWNER_SLICE;
    if (attribute >= ATTRIBUTE_TYPE)
        return OWNER_DEVICE;
    if (attribute >= ATTRIBUTE_IS_FLOAT)
        return OWNER_DTYPE;
    return attribute >= ATTRIBUTE_IS_INPUT ? OWNER_NODE : OWNER_TENSOR;
}

// What `(x: Tensor)` and `isinstance` can ask for, as bits.
typedef enum Kind {
    KIND_TENSOR = 1 << 0,
    KIND_BOOL = 1 << 1,
    KIND_INT = 1 << 2,
    KIND_REAL = 1 << 3,
    KIND_STRING = 1 << 4,
    KIND_LIST = 1 << 5,
    KIND_SLICE = 1 << 6,
    KIND_DTYPE = 1 << 7,
    KIND_DEVICE = 1 << 8,
    KIND_TUPLE = 1 << 9, // a tuple is a list too; as an index, it means something else
    KIND_SCALAR = KIND_BOOL | KIND_INT | KIND_REAL,
} Kind;

typedef enum GlobalState { GLOBAL_FRESH, GLOBAL_BUSY, GLOBAL_READY, GLOBAL_BROKEN } GlobalState;

// A param, extern, def or named pattern; `syntax` tells which.
typedef struct Global {
    const char *name;
    const Syntax *syntax;
    GlobalState state;
    Value value;         // of a param
    Signature signature; // of the others
    Parameter result;    // of a param or an extern
    const Expr *body;    // of a def; it finds parameter i in slot i
    uint32_t slot_count;
} Global;

typedef struct Evaluator Evaluator;

typedef struct Builtin {
    const char *name;
    uint32_t least, most; // arguments
    // No argument is UNKNOWN, though an item of one may be.
    Value (*call)(Evaluator *evaluator, const Expr *expr, const Value *arguments, uint32_t count);
} Builtin;

// How closely an expression looks at a variable that holds a node. Each includes those before it.
typedef enum Look {
    LOOK_AT_ABSENCE, // `x is None`
    LOOK_AT_TYPE,    // `x.shape`
    LOOK_AT_ALL,     // `x is y`, `x.users`, or any other use
} Look;

enum { MOST_READS = 8 };

// The variables that decide an expression's value. Two matches whose variables look the same get
// the same value, so a run works it out once. An expression that calls an op or an extern has none.
typedef struct Reads {
    uint32_t count;
    uint32_t slots[MOST_READS];
    Look looks[MOST_READS];
} Reads;

// One part of a guard, a replacement, a def or a clause. eval/eval.c gives its value in a frame. A
// `let` that is used twice is one Expr with two parents, behind an EXPR_LAZY.
struct Expr {
    ExprKind kind;
    uint32_t slot, arity;
    uint32_t depth; // of its evaluation, through lets and defs
    uint32_t count;
    bool faulty;       // it has a hole: see dsl/recovery.c
    bool counts_users; // it is a comparison such as `len(x.users) == 1`, of a variable `x`
    const Expr **children;
    const Syntax *syntax;
    const Reads *reads; // of a whole guard, or an operand of an OpForm; or NULL
    union {
        Value constant;
        Operator op;
        Attribute attribute;
        uint32_t kinds;
        const char *name;
        const Builtin *builtin;
        const TypeFunction *function;
        const Global *global;
    };
};

extern const Builtin builtins[];
extern const uint32_t builtin_count;
extern const char attribute_names[ATTRIBUTE_COUNT][16];

#endif
