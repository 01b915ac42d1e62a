// Why a guard does not hold: the part of it to blame, and the values in that part.
#ifndef RW_CHECK_EXPLAIN_GUARD_VALUES_H
#define RW_CHECK_EXPLAIN_GUARD_VALUES_H

#include "eval/eval.h"

// A part of a guard, and its value.
typedef struct NamedValue {
    const Syntax *syntax;
    Value value;
} NamedValue;

typedef VEC(NamedValue) NamedValues;

typedef struct GuardFault {
    const Expr *expr;    // the smallest part that must hold, and does not
    const Expr *through; // the outermost call of a def that it is within, or NULL
    Truth truth;
    const char *unknown; // why that is not known, or NULL
    NamedValues values;  // in the evaluator's scratch memory
} GuardFault;

GuardFault find_guard_fault(Evaluator *evaluator, const Expr *guard, Value *frame);

// How many operands of the guard's `and`s, through defs and lets, are certainly false.
uint32_t count_false_conjuncts(Evaluator *evaluator, const Expr *guard, Value *frame);

#endif
