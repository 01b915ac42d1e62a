// Which values of a graph may be written, or may reach its caller, themselves or through a view.
#ifndef RW_PASSES_BUILTIN_EXPOSURE_H
#define RW_PASSES_BUILTIN_EXPOSURE_H

#include "eval/analysis.h"

// By node, in the analysis's pool. Unlike in rewrite/memory/memory.h, inputs count as separate
// tensors.
const bool *find_exposed(Analysis *analysis);

#endif
