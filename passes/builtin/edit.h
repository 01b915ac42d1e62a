// Edits to a finished graph that no rule makes. Each notes itself in the nodes' flags, and is made
// whole or not at all. The caller sees to it that every node still comes after its inputs.
#ifndef RW_PASSES_BUILTIN_EDIT_H
#define RW_PASSES_BUILTIN_EDIT_H

#include "graph/graph.h"

enum { INPUT_FLAGS = NODE_STATIC | NODE_PARAMETER | NODE_TOKEN | NODE_TANGENT | NODE_DISJOINT };

static inline bool has_form(const Graph *graph, NodeId node, Form form) {
    return graph_call(graph, node)->form == form;
}

// The origin to give a node that is made on behalf of this one: the original node that both stem
// from, or 0.
NodeId origin_for(const Graph *graph, NodeId node);
// The last of the inputs that start the graph, or 0.
NodeId last_leading_input(const Graph *graph);

void edit_note(Graph *graph, NodeId node, NodeFlag edit);
// Attaches a detached node. `type` may be NULL.
void edit_attach(Graph *graph, NodeId node, NodeId after, const Type *type);
void edit_set_call(Graph *graph, NodeId node, const Call *written);
// With NULL, the type is not known.
void edit_set_type(Graph *graph, NodeId node, const Type *type);
void edit_set_name(Graph *graph, NodeId node, const char *name);
// Makes the users of `node` that come after `from` read `replacement`.
void edit_replace(Graph *graph, NodeId node, NodeId from, NodeId replacement);
// Removes all of the graph's own nodes. Its nested graphs stay.
void edit_forget_nodes(Graph *graph);
// Forgets the text that the graph was read from.
void edit_forget_text(Graph *graph);

// Runs several edits as one: if `body` fails, the graph's own nodes are put back as they were.
void edit_as_one(Graph *graph, void (*body)(void *), void *argument);

#endif
