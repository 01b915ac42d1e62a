// What a Size is made of. It is for the files that implement graph/size.h, and for cache entries.
//
// An atom is a symbol, or an operation that has no simpler form. A term is a coefficient times a
// product of atoms, and a polynomial is a sum of terms. Atoms are ordered by how they are written,
// and terms by falling degree and then by their atoms, so no form depends on an address.
#ifndef RW_GRAPH_POLYNOMIAL_H
#define RW_GRAPH_POLYNOMIAL_H

#include "graph/size.h"

// The weight of a size counts its symbols and constants as written. It bounds every walk over one.
enum { MAX_SIZE_TERMS = 32, MAX_SIZE_DEGREE = 10, MAX_SIZE_NESTING = 12, MAX_SIZE_WEIGHT = 512 };

typedef struct Term {
    int64_t coefficient; // never INT64_MIN, so it can be negated
    uint32_t degree;
    const Size *factors[MAX_SIZE_DEGREE]; // atoms, in order
} Term;

// INT64_MIN as `low` and INT64_MAX as `high` are no bound.
typedef struct Range {
    int64_t low, high;
} Range;

typedef enum SizeKind { SIZE_SYMBOL, SIZE_OPERATION, SIZE_SUM } SizeKind;

struct Size {
    SizeKind kind;
    uint32_t nesting, weight;
    union {
        struct {
            const char *name;
            size_t length;
            Range *bounds;
        };
        struct {
            SizeOp op; // SIZE_DIVIDE or later
            Value left, right;
        };
        struct { // neither a constant nor a lone atom
            const Term *terms;
            uint32_t count;
        };
    };
};

// The form that arithmetic works on. No coefficient is zero.
typedef struct Polynomial {
    bool failed; // an operand was no size, or a limit was passed; it spreads to every result
    uint32_t count;
    Term terms[MAX_SIZE_TERMS];
} Polynomial;

static inline Term term_constant(int64_t constant) {
    return (Term){.coefficient = constant};
}

// A total order on INT and SIZE values, with constants first.
int size_order(Value a, Value b);
// False unless `divisor` divides `term` exactly.
bool term_divide(const Term *term, const Term *divisor, Term *quotient);
// The greatest term that divides both. Its coefficient is positive.
Term term_common(const Term *a, const Term *b);

void polynomial_clear(Polynomial *sum);
void polynomial_set(Polynomial *sum, Value size);
// These add to `sum`, which must not be the other operand.
void polynomial_add_term(Polynomial *sum, const Term *term);
void polynomial_add(Polynomial *sum, const Polynomial *other, const Term *scale);
void polynomial_add_size(Polynomial *sum, Value size, int64_t scale);
void polynomial_multiply(Polynomial *product, Value size);

// The INT or SIZE that it stands for, or UNKNOWN.
Value polynomial_value(Sizes *sizes, const Polynomial *sum);
// The atom `left op right`, as it is.
Value size_operation(Sizes *sizes, SizeOp op, Value left, Value right);

// Bounds on its value. `premise` may be NULL.
Range polynomial_range(const Polynomial *sum, const Premise *premise);

// Python's // and %, for a divisor that is not 0 and a quotient that fits.
static inline int64_t floor_divide(int64_t a, int64_t b) {
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline int64_t floor_modulo(int64_t a, int64_t b) {
    return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}

#endif
