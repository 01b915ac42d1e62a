// Putting several inputs in the place of one that is made of them.
#ifndef RW_PASSES_BUILTIN_FLATTEN_H
#define RW_PASSES_BUILTIN_FLATTEN_H

#include "graph/graph.h"

typedef struct InputPart {
    const char *attribute; // or NULL, for the item at the part's index
    const Type *type;      // or NULL
    TypeKind hint;
    NodeId input; // set by flatten_input
} InputPart;

// `rebuild` is the function that makes the whole from the parts, or NULL for a list of them.
// If it fails, it has changed nothing.
void flatten_input(Graph *graph, NodeId whole, InputPart *parts, uint32_t count,
                   const char *rebuild, Pool *scratch);

#endif
