// The parts of the graph writer, to each other.
#ifndef RW_GRAPH_TEXT_WRITER_H
#define RW_GRAPH_TEXT_WRITER_H

#include "graph/text/layout.h"
#include "graph/text/python.h"

typedef enum Notation {
    NOTATION_CALL,      // callee(a, b)
    NOTATION_PATH,      // callee
    NOTATION_METHOD,    // a.target(b)
    NOTATION_ATTRIBUTE, // a.b
    NOTATION_INDEX,     // a[b]
    NOTATION_PREFIX,    // -a
    NOTATION_INFIX,     // a + b
    NOTATION_AUGMENT,   // a += b
    NOTATION_SET_ITEM,  // a[b] = c
} Notation;

// How all the nodes of one Call are written.
typedef struct CalleeText {
    Notation notation;
    const char *callee;     // or the operator's symbol
    const Value *arguments; // the call's, with every name and label made valid Python
} CalleeText;

typedef struct WrittenInput {
    NodeId node;
    const char *name; // in the signature; `Writer.names` has what it is renamed to
} WrittenInput;

// The state for one function.
typedef struct Writer {
    Text *out;
    Pool *pool;
    const Graph *graph;
    const SourceLayout *layout;
    InputStyle style; // the framing's, if it still fits
    bool unflattens;

    const CalleeText **spellings; // by call
    Table words;                  // what globals and variables are called
    Strings undeclared;           // globals that a reader would take for misspelt variables
    const char **names;           // by node; without them, nodes go by their labels
    VEC(WrittenInput) inputs;

    uint32_t indent;
    const char **type_texts; // by type
} Writer;

// ---- write_names.c ----

// Keeps variables from hiding a global. `is_evident` if a reader needs no word that it is one.
void need_global(Writer *writer, const char *path, bool is_evident);
// Gives each node a name of its own. All globals must have been noted.
void choose_names(Writer *writer);
const char *name_of_node(const Writer *writer, NodeId node);
// The text with `_` for all that a Python word cannot have. It may be a keyword.
const char *make_word(Pool *pool, const char *text, size_t size);

// ---- write_call.c ----

// Notes the globals that it needs.
CalleeText spell_call(Writer *writer, const Call *call);
// As FX quotes annotations and attributes, unless the text needs escapes.
void write_double_quoted(Text *out, const char *text, size_t size);
// Writes a part of the node's spelling.
void write_argument(const Writer *writer, NodeId node, Value argument);
// Writes the node's expression, or its statement if it has to be one.
void write_call(const Writer *writer, NodeId node, const CalleeText *spelling);

static inline const CalleeText *spelling_of(const Writer *writer, NodeId node) {
    return writer->spellings[graph_node(writer->graph, node)->call];
}

// ---- write_inputs.c, write_body.c ----

// The `def`, and all that comes before the first node. True if a comment after it needs a gap.
bool write_inputs(Writer *writer);
void write_body(Writer *writer, bool needs_gap);
// ": annotation", or nothing.
void write_annotation(Writer *writer, NodeId node);
bool has_annotation(const Writer *writer, NodeId node);
void start_line(const Writer *writer);
// Ends the line, with a comment if `remark` is not NULL.
void end_line(const Writer *writer, const char *remark);

#endif
