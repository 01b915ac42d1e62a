// What the files behind elements/formula/formula.h ask of each other.
#ifndef RW_ELEMENTS_FORMULA_DIAGRAM_H
#define RW_ELEMENTS_FORMULA_DIAGRAM_H

#include "elements/formula/formula.h"
#include "graph/polynomial.h"

// The height bounds the depth of every recursion, and the weight every walk through unknowns.
enum { MAX_FORMULA_HEIGHT = 96, MAX_UNKNOWN_WEIGHT = 128 };

// Which function an unknown applies. An operation that is exact has the subject 0, so that `x < y`
// is the same unknown wherever it is computed.
typedef struct Function {
    uint32_t subject;
    uint32_t op; // an Operator, or one of the next
    const Dtype *dtype;
} Function;

enum { FUNCTION_CAST = OPERATOR_NOT + 1, FUNCTION_ANY };

// A symbol that is not one of the graph's: an index, or an unknown. An unknown real never stands in
// a polynomial, but only alone as a leaf.
typedef struct Variable {
    const Formula *leaf;
    const Formula *extent; // of an index; NULL for an unknown
    Function function;     // an index has its distance from the last dimension as `op`
    FormulaList arguments; // leaves
    NodeId node;
    uint32_t weight;  // how many unknowns it is made of
    double magnitude; // no absolute value of it is larger
    bool is_real;
} Variable;

// elements/formula/diagram.c
// Counts a step. False once the subject's budget is spent.
bool take_step(Formulas *formulas);
// An INT, a REAL or a SIZE of `formulas->sizes`. NULL for UNKNOWN.
const Formula *leaf_of(Formulas *formulas, Value value);
// `then` where the leaf `test`, which is some formula's test, is at least 0.
const Formula *branch_on(Formulas *formulas, const Formula *test, const Formula *then,
                         const Formula *otherwise);
// The truth of `polynomial >= 0`.
const Formula *not_negative(Formulas *formulas, Value polynomial);

typedef const Formula *LeafFunction(Formulas *formulas, FormulaList leaves, const void *context);

// Applies a function to the leaves that the operands have in each case.
const Formula *map_leaves(Formulas *formulas, FormulaList operands, LeafFunction *function,
                          const void *context);

static inline const Formula *integer_leaf(Formulas *formulas, int64_t integer) {
    return leaf_of(formulas, value_int(integer));
}

static inline Value size_value(const Size *size) {
    return (Value){.kind = VALUE_SIZE, .size = size};
}

// elements/formula/cast.c
// The values of a bool or integer dtype that formulas model.
Range dtype_range(const Dtype *dtype);

// elements/formula/variable.c
// The variable that a value consists of, or NULL.
const Variable *lone_variable(const Formulas *formulas, Value value);
bool is_unknown_real(const Formulas *formulas, Value value);
// The unknown of an unknown's function for other arguments.
const Formula *unknown_like(Formulas *formulas, const Variable *like, FormulaList arguments);
// The unknown that a function gives at the current subject.
const Formula *unknown_of(Formulas *formulas, Function function, FormulaList arguments);
// A bound on the absolute value of an INT or a SIZE.
double magnitude_of(const Formulas *formulas, Value value);

typedef VEC(const Variable *) VariableVec;

// Adds the variables of a polynomial, but not those of its unknowns' arguments. It uses scratch.
void collect_variables(Formulas *formulas, Value value, VariableVec *found);

// elements/formula/substitute.c
// A size of the graph, with its minima and maxima as branches.
const Formula *import_size(Formulas *formulas, Value size);

// elements/formula/linear.c
// Whether no integers make all of the polynomials at least 0. False may also be "not known".
bool contradictory(Formulas *formulas, const Value *polynomials, uint32_t count);

#endif
