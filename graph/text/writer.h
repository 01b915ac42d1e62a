// What the files of the graph writer share.
#ifndef RW_GRAPH_TEXT_WRITER_H
#define RW_GRAPH_TEXT_WRITER_H

#include "graph/text/layout.h"
#include "graph/text/python.h"
#include "graph/text/write.h"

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

// Where an input's name goes in a call's text.
typedef struct Blank {
    size_t offset;
    uint32_t input;
} Blank;

typedef VEC(Blank) Blanks;

// How all the nodes of one Call are written.
typedef struct CallSpelling {
    Notation notation;
    const char *callee;     // or the operator's symbol
    const Value *arguments; // the call's, with every name and opaque value made valid Python
    Text text;              // the whole call without its inputs; empty for an input or the output
    Blanks blanks;
} CallSpelling;

typedef struct WrittenInput {
    NodeId node;
    const char *name; // in the signature; `Writer.names` has what it is renamed to
} WrittenInput;

// The state for one function. It is written in three steps: each distinct call is spelt, which
// shows what globals the code needs; the nodes get names that hide none of those; and then the
// statements go out.
typedef struct Writer {
    Text *out;
    Pool *pool;
    const Graph *graph;
    const SourceLayout *layout;
    InputStyle style; // the layout's, if it still fits
    bool unflattens;

    const CallSpelling **spellings; // by call
    Table words;                    // globals, and names that the text did not have
    bool *is_taken;                 // by NameId, for the names that it had
    Strings undeclared;             // globals that a reader would take for misspelt variables
    const char **names;             // by node; without them, nodes go by the names they were given
    VEC(WrittenInput) inputs;

    const TextSink *sink; // takes the lines from `out` as they come; may be NULL
    uint32_t indent;
    const char **type_texts; // by type
} Writer;

// ---- write.c ----

// Hands the text so far to the sink, if there is one and enough text. Call it between lines.
void drain_lines(const Writer *writer);

// ---- write_names.c ----

// Keeps variables from hiding a global. Unless `is_evident`, or it is standard or imported, a
// directive will declare it, so that a reader does not take it for a misspelt variable.
void need_global(Writer *writer, const char *path, bool is_evident);
// Gives each node a name of its own. All globals must have been noted.
void choose_names(Writer *writer);
const char *name_of_node(const Writer *writer, NodeId node);
// The text with `_` for all that a Python word cannot have. It may be a keyword.
const char *make_word(Pool *pool, const char *text, size_t size);

// ---- write_call.c ----

// Notes the globals that it needs.
CallSpelling spell_call(Writer *writer, const Call *call);
// As FX quotes annotations and attributes, unless the text needs escapes.
void write_double_quoted(Text *out, const char *text, size_t size);
// Writes a part of the node's spelling.
void write_argument(const Writer *writer, NodeId node, Value argument);
// Writes the node's expression, or its statement if it has to be one.
void write_call(const Writer *writer, NodeId node, const CallSpelling *spelling);

static inline const CallSpelling *spelling_of(const Writer *writer, NodeId node) {
    return writer->spellings[graph_node(writer->graph, node)->call];
}

// ---- write_function.c ----

// Writes from the `def` to the `return`.
void write_function(Writer *writer);
void start_line(const Writer *writer);
// Ends the line, with a comment if `remark` is not NULL.
void end_line(const Writer *writer, const char *remark);

#endif
