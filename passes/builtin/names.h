// Free names for the inputs and attributes that a pass makes.
#ifndef RW_PASSES_BUILTIN_NAMES_H
#define RW_PASSES_BUILTIN_NAMES_H

#include "graph/graph.h"

// Names that are taken. `(Names){.pool = pool}` is empty.
typedef struct Names {
    Pool *pool;
    Table taken;
} Names;

Names names_of_nodes(const Graph *graph, Pool *pool);
void names_add(Names *names, const char *name, size_t size);
// Takes the first free one of `stem`, `stem_1`, ..., made into a Python name.
const char *names_take(Names *names, const char *stem);

#endif
