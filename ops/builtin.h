// Functions that expressions can call by name.
#ifndef RW_OPS_BUILTIN_H
#define RW_OPS_BUILTIN_H

#include "graph/type.h"

// What a function on types has to work with.
typedef struct TypeScope {
    Types *types;
    Pool *scratch;      // for the lists that it returns
    const char *device; // of the first tensor that the op being typed takes, or NULL
} TypeScope;

enum { MAX_BUILTIN_PARAMETERS = 6 };

// A function of types, sizes and constants. Where the caller passed a tensor it gets a TYPE of kind
// TYPE_TENSOR; for a symbolic integer, a SIZE; for another symbolic number, a TYPE of kind
// TYPE_SCALAR; for what is not known, UNKNOWN; in lists too. A parameter left out is None.
// It returns UNKNOWN when it has no answer, whatever it was given.
typedef struct TypeFunction {
    const char *name;
    uint32_t required;
    bool tells_strides; // its answer is about the first argument's strides, and is no type
    const char *parameters[MAX_BUILTIN_PARAMETERS]; // unused ones are NULL
    Value (*call)(const TypeScope *scope, const Value *arguments);
} TypeFunction;

extern const TypeFunction type_functions[];
extern const uint32_t type_function_count;

#endif
