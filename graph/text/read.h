// Graph text in: what FX's code generator prints, alone or within a log.
#ifndef RW_GRAPH_TEXT_READ_H
#define RW_GRAPH_TEXT_READ_H

#include "graph/graph.h"

// Fills an empty graph from a file's bytes. `choice` picks one of the file's graphs, from 1; with
// 0 the file must hold exactly one, and the failure lists them if it has more.
void graph_read(Graph *graph, const char *name, const void *data, size_t size, uint32_t choice);
// The same for a source that lasts as long as the graph.
void graph_read_source(Graph *graph, const Source *source, uint32_t choice);

// The type that `text` stands for, in any form that type_write gives. NULL if it is no type.
const Type *type_read(Types *types, const char *text, size_t size);

#endif
