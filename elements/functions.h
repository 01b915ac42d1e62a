// The functions on elements that expressions can call by name. Each list ends with a NULL name.
#ifndef RW_ELEMENTS_FUNCTIONS_H
#define RW_ELEMENTS_FUNCTIONS_H

#include "ops/expr.h"

extern const Builtin element_questions[]; // for rules
extern const Builtin formula_functions[]; // for `elements` clauses, in the shipped op files

#endif
