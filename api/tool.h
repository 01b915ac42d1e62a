// Graph text without copies of it, for the tool. The library does not export these.
#ifndef RW_API_TOOL_H
#define RW_API_TOOL_H

#include "rewright.h"

// As rw_graph_read. The data has room for a byte more than `size`, may be changed, and must outlive
// the graph.
rw_graph *tool_graph_read(rw_context *context, const char *name, char *data, size_t size,
                          size_t choice);

// As rw_graph_write, but it hands the text to `take` in pieces.
bool tool_graph_write(rw_context *context, const rw_graph *graph,
                      void (*take)(void *user, const char *text, size_t size), void *user);

#endif
