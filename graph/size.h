// Symbolic integers, in a normal form: equal expressions are one object.
//
// Every function takes and returns Values: INT for a constant, SIZE for a polynomial over symbols
// and over terms that have no simpler form (a floor division, a maximum), and UNKNOWN. An operand
// of another kind, an overflow, a division by zero or a polynomial past the limits gives UNKNOWN.
#ifndef RW_GRAPH_SIZE_H
#define RW_GRAPH_SIZE_H

#include "base/table.h"
#include "graph/value.h"

typedef struct Size Size;

// `(Sizes){.pool = pool}` is empty.
typedef struct Sizes {
    Pool *pool;
    Table interned;
    Table symbols;
} Sizes;

typedef enum SizeOp {
    SIZE_ADD,
    SIZE_SUBTRACT,
    SIZE_MULTIPLY,
    SIZE_DIVIDE, // rounds down, as Python's //
    SIZE_MODULO,
    SIZE_MINIMUM,
    SIZE_MAXIMUM,
} SizeOp;

// A symbol starts with no bounds. Its name may be any text that no other value has.
Value size_symbol(Sizes *sizes, const char *name, size_t length);
// Records that low <= size <= high, when `size` is a lone symbol. INT64_MIN and MAX are no bound.
void size_bound(Value size, int64_t low, int64_t high);

Value size_apply(Sizes *sizes, SizeOp op, Value a, Value b);
Truth size_equal(Value a, Value b);
Truth size_less(Value a, Value b);

// What a comparison may take for granted beyond the bounds: that the lone symbols among `sizes` are
// at least `least`. Without `sizes`, that all symbols are.
typedef struct Premise {
    int64_t least;
    const Value *sizes;
    uint32_t count;
} Premise;

Truth size_equal_given(const Premise *premise, Value a, Value b);
Truth size_less_given(const Premise *premise, Value a, Value b);

static inline bool value_is_size(Value value) {
    return value.kind == VALUE_INT || value.kind == VALUE_SIZE;
}

// Splits a SIZE as `left op right`, both simpler than it. False for a lone symbol.
bool size_split(Sizes *sizes, Value size, SizeOp *op, Value *left, Value *right);

// As PyTorch prints sizes: "2*s0 + 1".
void size_write(Text *out, Value size);

#endif
