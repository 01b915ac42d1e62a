// Telling when a miss comes of a float that torch.compile has left dynamic.
#ifndef RW_CHECK_EXPLAIN_DYNAMIC_FLOATS_H
#define RW_CHECK_EXPLAIN_DYNAMIC_FLOATS_H

#include "eval/analysis.h"

#define DYNAMIC_FLOAT_HINT                                                                         \
    "a dynamic float has no value here. A pass within torch.compile makes it static where it "     \
    "can; else set `torch._dynamo.config.specialize_float = True`"

// Whether the value is a float that is not known, or the tensor of rank 0 that carries one.
bool is_dynamic_float(Analysis *analysis, Value value);
// Whether a variable that the expression names is one. `expr` may be NULL.
bool names_dynamic_float(Analysis *analysis, const Expr *expr, const Value *frame);

#endif
