// Types. Those of one graph are interned, so pointers compare, but for those of type_own_tuple.
#ifndef RW_GRAPH_TYPE_H
#define RW_GRAPH_TYPE_H

#include "graph/size.h"

typedef enum TypeKind {
    TYPE_UNKNOWN,
    TYPE_TENSOR,
    TYPE_SCALAR, // a symbolic or constant number
    TYPE_TUPLE,  // the results of an op that has several
    TYPE_NONE,
} TypeKind;

typedef enum GradNeed { GRAD_UNKNOWN, GRAD_NOT_NEEDED, GRAD_NEEDED } GradNeed;

enum { MAX_RANK = 64 };

// What is known of a value. A field that is zero is not known, so two types that differ only in how
// much they say are two objects; `plain` compares them without their gradients and offsets.
typedef struct Type {
    uint32_t id; // its place in Types.all, from 1
    TypeKind kind;
    uint32_t count;       // a tensor's rank, or a tuple's length
    const Dtype *dtype;   // always known for a tensor; a scalar has bool, int64 or float64
    const Value *shape;   // always known for a tensor; each is an INT or a SIZE
    const Value *strides; // the same, but NULL when not known
    bool strides_assumed; // they follow from taking the graph's inputs as contiguous
    GradNeed grad;
    Value offset;       // into the storage: INT, SIZE or UNSET
    const char *device; // interned
    const char *layout; // interned, as "sparse_coo" or a tensor subclass; NULL is a plain tensor
    Value value;        // of a scalar: BOOL, INT, REAL, SIZE or UNSET
    const struct Type *const *items; // of a tuple
    // Of a tensor: the type with only its dtype, shape, strides, device and layout. Else itself.
    const struct Type *plain;
} Type;

// A graph's types, and the symbolic sizes in them.
typedef struct Types {
    Pool *pool;
    Sizes sizes;
    Table interned;
    Table names;
    Table texts; // annotations that have been read
    VEC(const Type *) all;
    const Type *unknown;
} Types;

// What a Call keeps of its node's type, which may be NULL: only whether it is a tensor or a number.
static inline TypeKind call_hint_of(const Type *type) {
    if (type && (type->kind == TYPE_TENSOR || type->kind == TYPE_SCALAR))
        return type->kind;
    return TYPE_UNKNOWN;
}

void types_init(Types *types, Pool *pool);

// The one type with these fields. It copies what `fields` points to, and ignores its `id`
// and `plain`.
// Symbols that stand alone in a shape become known as not negative.
const Type *type_intern(Types *types, const Type *fields);
// A tuple with a new id, which is not interned and borrows `items`. So one item of thousands can
// change at little cost, once nothing has this type any more.
const Type *type_own_tuple(Types *types, const Type *const *items, uint32_t count);

// "f32[s0, 8][8, 1]cpu", "Sym(2*s0)", "(f32[2], None)", or "?" when unknown. Assumed strides are
// left out. With `whole`, what is known beyond PyTorch's annotation follows it:
// " offset=4", " grad" or " nograd", " layout=sparse_coo".
void type_write(Text *out, const Type *type, bool whole);

// The product of the shape. UNKNOWN unless it is a tensor.
Value type_numel(Types *types, const Type *tensor);
// MAYBE when the strides are not known; assumed strides count as known.
Truth type_is_contiguous(Types *types, const Type *tensor);
// For tensors of one shape. Dimensions of size 1 do not count, and empty tensors are all alike.
Truth type_same_strides(const Type *a, const Type *b);
// Writes `rank` strides.
void type_contiguous_strides(Types *types, const Value *shape, uint32_t rank, Value *strides);

#endif
