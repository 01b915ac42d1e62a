// Formulas: numbers as piecewise functions of indices, symbolic sizes and unknown values.
//
// A formula is an ordered decision diagram. Each inner node tests whether a polynomial is at least
// 0, and each leaf is a constant, a polynomial, or an unknown real. A truth value is 0 or 1. The
// element [i, j] of an additive causal mask is
//
//     0 if i - j >= 0 else -inf
//
// whatever the length, and however it was computed. Formulas are interned, so pointers compare.
//
// Arithmetic on integers is exact, and on reals it is that of doubles; only `formula_cast` rounds
// or overflows. A result that no leaf can state becomes an *unknown*: some function, of which
// nothing else is said, applied to the operands. A polynomial does not tell 0 from -0.0.
//
// NULL is no formula: a limit was passed. Every function takes it, and then gives it.
#ifndef RW_ELEMENTS_FORMULA_FORMULA_H
#define RW_ELEMENTS_FORMULA_FORMULA_H

#include "grammar/syntax.h"
#include "graph/size.h"

typedef struct Formula Formula;

struct Formula {
    uint32_t id;     // a test with a smaller id stands nearer the root
    uint32_t height; // 0 for a leaf
    Value value;     // of a leaf: INT, REAL or SIZE
    // `test` is a leaf. `then` is the value where it is at least 0.
    const Formula *test, *then, *otherwise;
};

typedef struct FormulaList {
    const Formula *const *items;
    uint32_t count;
} FormulaList;

// What is being described. The unknowns that arise belong to it: two casts of one tensor may round
// differently, on two devices, so their results are not taken to be equal.
typedef struct Subject {
    uint32_t id;
    NodeId node;
    uint32_t steps_left;
} Subject;

// The formulas of one run. Set the two pools; the rest starts as zeros.
typedef struct Formulas {
    Pool *pool, *scratch;
    Sizes sizes; // its own, so that the graph gains no symbol
    Table interned;
    Table variables, variables_by_symbol;
    Subject subject;
    uint32_t subject_count;
} Formulas;

// Starts a subject, with a fresh budget of steps. The caller puts back the one that this returns.
Subject formulas_enter(Formulas *formulas, NodeId node);

// elements/formula/diagram.c
// A BOOL, INT or REAL, or a SIZE of the graph.
const Formula *formula_number(Formulas *formulas, Value number);
// `then` where the condition is not 0.
const Formula *formula_choose(Formulas *formulas, const Formula *condition, const Formula *then,
                              const Formula *otherwise);

static inline bool formula_is(const Formula *formula, int64_t integer) {
    return formula && !formula->height && value_is_int(formula->value, integer);
}

// elements/formula/arithmetic.c
// Python's `+ - * // % & | ^` and its six comparisons.
const Formula *formula_apply(Formulas *formulas, Operator op, const Formula *a, const Formula *b);

// elements/formula/cast.c
// Whether a formula can hold the values of this dtype, other than as unknowns.
bool formula_models(const Dtype *dtype);
const Formula *formula_cast(Formulas *formulas, const Formula *formula, const Dtype *dtype);

// elements/formula/variable.c
// One variable for each dimension, from 0 to below its size; or 0 where the size is 1. The list is
// in scratch memory.
FormulaList formula_indices(Formulas *formulas, const Value *shape, uint32_t rank);
// The index of the dimension that is hidden at a level of batching.
const Formula *formula_batch_index(Formulas *formulas, uint32_t level);
// What an operand's index is where the result's is `at`: the same, unless the operand's size is 1.
const Formula *formula_broadcast(Formulas *formulas, const Formula *index, const Formula *at);
// Some value of the dtype, or with NULL some real, that depends only on the subject and the
// arguments.
const Formula *formula_unknown(Formulas *formulas, const Dtype *dtype, FormulaList arguments);
// The node of the subject of an unknown that the formula mentions, or 0.
NodeId formula_unknown_node(Formulas *formulas, const Formula *formula);
// A leaf that mentions no index or unknown, as a constant or a size of the graph. Else UNKNOWN.
Value formula_value(Formulas *formulas, const Formula *formula, Sizes *graph_sizes);

// elements/formula/substitute.c
// Replaces all of `indices` at once. Where a value is outside its index's range, the result may be
// anything.
const Formula *formula_substitute(Formulas *formulas, const Formula *formula, FormulaList indices,
                                  FormulaList values);

// A write of `value` to the place `targets`, for all of `sources`. The two depend on those indices.
typedef struct Scatter {
    FormulaList sources, targets;
    const Formula *value;
} Scatter;

// What the place `at` holds after the write, given what it held. NULL unless each source can be
// read off one of the targets, so that no place is written twice.
const Formula *formula_scatter(Formulas *formulas, const Scatter *scatter, FormulaList at,
                               const Formula *before);

// elements/formula/simplify.c
// An equal formula, while the indices are within their ranges, without the branches that cannot be
// taken there.
const Formula *formula_simplify(Formulas *formulas, const Formula *formula, FormulaList indices);
// Whether it is provably not 0 while the indices are within their ranges.
bool formula_holds(Formulas *formulas, const Formula *formula, FormulaList indices);

#endif
