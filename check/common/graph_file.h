// The graph of a `test` block that is kept in a file: `graph from "layer.py"`.
#ifndef RW_CHECK_COMMON_GRAPH_FILE_H
#define RW_CHECK_COMMON_GRAPH_FILE_H

#include "grammar/syntax.h"
#include "graph/graph.h"

// Whether the clause ends in `from` and a string.
bool clause_names_file(const Syntax *clause);
// Fills an empty graph from the file that the string names, beside the rule file.
void graph_read_named(Graph *graph, const Syntax *string);

#endif
