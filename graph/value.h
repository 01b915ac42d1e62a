// Values: the arguments of calls, and everything that a rule's expressions compute.
#ifndef RW_GRAPH_VALUE_H
#define RW_GRAPH_VALUE_H

#include "base/text.h"
#include "graph/dtype.h"

typedef uint32_t NodeId; // 0 is no node

// Three-valued logic. In this order, `and` is the minimum and `or` the maximum.
typedef enum Truth { TRUTH_NO, TRUTH_MAYBE, TRUTH_YES } Truth;

// The predicates below rely on this order.
typedef enum ValueKind {
    VALUE_UNSET, // a variable with no value yet, or a parameter with no default
    VALUE_UNKNOWN,
    VALUE_NONE,
    VALUE_ELLIPSIS,
    VALUE_BOOL, // integer
    VALUE_INT,
    VALUE_REAL,
    VALUE_DTYPE,
    // `text`, of `count` bytes and a NUL.
    VALUE_STRING,
    VALUE_DEVICE, // "cpu", "cuda:0"
    VALUE_NAME,   // a named constant, "torch.strided", or an op, "aten::add.Tensor"
    VALUE_OPAQUE, // anything else with no node in it, as its Python text or a host's label
    // `count` of `items`.
    VALUE_LIST,
    VALUE_TUPLE,
    VALUE_SLICE,     // start, stop, step
    VALUE_DICT,      // key, value, key, value, ...
    VALUE_CONSTRUCT, // a NAME, a TUPLE of arguments and a DICT of keywords: `Point(x=a)`
    // References into a graph.
    VALUE_HOLE, // within a Call: the node's input number `count`
    VALUE_NODE,
    VALUE_SIZE, // an integer that is not constant
    VALUE_TYPE,
    // `pointer`, which only the evaluator of rules looks behind.
    VALUE_OP,
    VALUE_FORMULA,
    VALUE_APPLICATION,
} ValueKind;

// A tagged union that is passed by value. It borrows its text and items, and never changes them.
// All zeros is UNSET. UNKNOWN is the result of whatever cannot be worked out, and spreads.
typedef struct Value {
    uint8_t kind;
    bool has_holes; // it is a hole, or has one among its items at any depth
    uint32_t count;
    union {
        int64_t integer;
        double real;
        const char *text;
        const struct Value *items;
        NodeId node;
        const Dtype *dtype;
        const struct Size *size;
        const struct Type *type;
        const void *pointer;
    };
} Value;

typedef VEC(Value) ValueVec;

// Whoever makes values keeps their nesting within this, so that functions may recurse on them.
enum { MAX_VALUE_DEPTH = 64 };

#define NONE_VALUE ((Value){.kind = VALUE_NONE})
#define UNKNOWN_VALUE ((Value){.kind = VALUE_UNKNOWN})

static inline Value value_bool(bool truth) {
    return (Value){.kind = VALUE_BOOL, .integer = truth};
}

static inline Value value_int(int64_t integer) {
    return (Value){.kind = VALUE_INT, .integer = integer};
}

static inline Value value_real(double real) {
    return (Value){.kind = VALUE_REAL, .real = real};
}

static inline Value value_dtype(const Dtype *dtype) {
    return (Value){.kind = VALUE_DTYPE, .dtype = dtype};
}

static inline Value value_node(NodeId node) {
    return (Value){.kind = VALUE_NODE, .node = node};
}

static inline Value value_truth(Truth truth) {
    return truth == TRUTH_MAYBE ? UNKNOWN_VALUE : value_bool(truth == TRUTH_YES);
}

// These two borrow what they are given.
static inline Value value_text(ValueKind kind, const char *text) {
    return (Value){.kind = (uint8_t)kind, .count = (uint32_t)strlen(text), .text = text};
}
Value value_items(ValueKind kind, const Value *items, uint32_t count);

static inline bool value_is_known(Value value) {
    return value.kind != VALUE_UNSET && value.kind != VALUE_UNKNOWN;
}

// None, `...`, a number or a dtype: a constant with no text or items.
static inline bool value_is_atom(Value value) {
    return value.kind >= VALUE_NONE && value.kind <= VALUE_DTYPE;
}

static inline bool value_has_text(Value value) {
    return value.kind >= VALUE_STRING && value.kind <= VALUE_OPAQUE;
}

static inline bool value_has_items(Value value) {
    return value.kind >= VALUE_LIST && value.kind <= VALUE_CONSTRUCT;
}

static inline bool value_is_sequence(Value value) {
    return value.kind == VALUE_LIST || value.kind == VALUE_TUPLE;
}

static inline bool value_is_number(Value value) {
    return value.kind >= VALUE_BOOL && value.kind <= VALUE_REAL;
}

static inline bool value_is_int(Value value, int64_t integer) {
    return value.kind == VALUE_INT && value.integer == integer;
}

static inline Truth truth_of(bool fact) {
    return fact ? TRUTH_YES : TRUTH_NO;
}

static inline Truth truth_not(Truth a) {
    return (Truth)(TRUTH_YES - a);
}

static inline Truth truth_and(Truth a, Truth b) {
    return a < b ? a : b;
}

static inline Truth truth_or(Truth a, Truth b) {
    return a > b ? a : b;
}

// A copy that shares no text or items with `value`.
Value value_copy(Pool *pool, Value value);

// Written the same: 1 is not 1.0, a list is no tuple, and NaN is NaN.
bool value_identical(Value a, Value b);

// A quick test that implies value_identical: the two are one node, or one atom.
static inline bool value_plainly_identical(Value a, Value b) {
    if (a.kind != b.kind)
        return false;
    if (a.kind == VALUE_NODE)
        return a.node == b.node;
    return value_is_atom(a) && a.integer == b.integer;
}

uint64_t value_hash(uint64_t hash, Value value);

// The same constant to a pattern: 1 is 1.0 but not True, and a list is a tuple.
bool value_equivalent(Value a, Value b);
uint64_t value_equivalence_hash(Value value);

// Writes what stands for a hole, node, size, type or op.
typedef void ReferenceWriter(Text *out, Value reference, const void *context);

// Writes the value as FX prints it.
void value_write(Text *out, Value value, ReferenceWriter *write_reference, const void *context);

#endif
