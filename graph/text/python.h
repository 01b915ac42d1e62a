// What the reader and the writer both know of Python, and of the scope that FX's code runs in.
#ifndef RW_GRAPH_TEXT_PYTHON_H
#define RW_GRAPH_TEXT_PYTHON_H

#include "grammar/graph_syntax.h"

typedef struct PythonOperator {
    const char *target;   // "operator.add"
    const char *in_place; // "operator.iadd", or NULL
    const char *symbol;   // "+", or NULL if FX writes it as a call
    uint32_t operands;
} PythonOperator;

const PythonOperator *python_operator(Operator op);
// The operator that has this target, in either form, or NULL.
const PythonOperator *python_operator_called(const char *target);

// Whether a word is one of `words`, which has a space before and after each.
bool is_among(const char *word, size_t size, const char *words);

bool is_identifier(const char *text, size_t size);
bool is_builtin(const char *name);
// Whether graph text may name it with no import: `torch`, `math`, `float`.
bool is_standard_global(const char *name, size_t size);
// Whether a dotted name is spelt like a member of an enum, whose class FX puts in scope.
bool looks_like_enum_member(const char *path);

// What stands for a value that has no Python text: `opaque('<function f at 0x7f>')`.
#define OPAQUE_FUNCTION "opaque"

// A named tuple, or an object that is printed as the call that makes it. FX's name for a class
// from outside PyTorch is its path with `_` for each dot.
bool is_constructor(const char *target);

#endif
