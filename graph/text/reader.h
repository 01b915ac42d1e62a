// What the files of the graph reader share.
//
// The reader runs a function's statements on symbols: a variable holds a Value, and a call makes a
// node. So Python's own rules settle renames, reassignment and nested expressions.
#ifndef RW_GRAPH_TEXT_READER_H
#define RW_GRAPH_TEXT_READER_H

#include "graph/text/layout.h"
#include "graph/text/python.h"

typedef struct Annotation {
    const char *text; // as written
    uint32_t type;
    TypeKind hint;
} Annotation;

typedef enum VariableState {
    VARIABLE_UNSET,
    VARIABLE_SET,
    VARIABLE_FREED,  // by `del`, or by FX's `;  x = None`
    VARIABLE_GLOBAL, // not the function's: a module, say
} VariableState;

typedef struct PythonVariable {
    const char *name; // in the graph's pool, for the nodes' texts to share
    NameId id;
    VariableState state;
    Value value;
    const Annotation *declared; // for the next node that gets this name
    const char *remark;         // of that declaration
} PythonVariable;

enum { MAX_READ_NODES = 1 << 22 };

// The limits that a graph shares with those nested in it.
typedef struct Quota {
    uint64_t items_left; // of lists
    uint32_t nodes_used;
} Quota;

// The calls that have been read, by the shape of their text: see read_memo.c. All but `shapes` is
// of the current line, and is kept from its look-up until it has been run and can be learnt from.
typedef struct LineMemo {
    Table shapes;
    bool is_pending; // it has a shape, which is new
    Extent value;
    Text shape;
    NodeId inputs[MAX_OUTLINE_WORDS];
    uint32_t input_count;
    uint64_t items_left; // of the quota, before it was run
} LineMemo;

// The state for one function. The parser hands over a line at a time, and the reader appends nodes
// to `graph` as it runs that line's statements, so no tree of the whole function ever exists. What
// the writer needs to repeat the text, and no node holds, goes in `layout`.
typedef struct Reader {
    Graph *graph;
    SourceLayout *layout;
    const Source *source;
    Pool *pool; // lasts for the function. `parser.pool` lasts for a line, once the inputs are made
    GraphParser parser;
    bool has_inputs;

    GraphLine line;
    NodeId first_of_line;    // the nodes from this one on are its
    const Phrase *statement; // the current one, of `line`
    const Phrase *named;     // the expression whose node will be called `name`
    PythonVariable *name;

    VEC(PythonVariable *) variables; // in order of first mention, as in `layout->names`
    Table annotations;               // by their text
    Table strings;                   // comments, so that each is kept once
    Text comment;                    // lines that wait for the next node
    VEC(Span) directives;
    bool frees_values; // the text has FX's `;  x = None`
    Quota *quota;
    LineMemo memo;
} Reader;

// ---- reader.c: places, variables and nodes ----

static inline Span place_of(const Reader *reader, const Phrase *phrase) {
    return (Span){reader->source, phrase->start, phrase->end};
}

#define FAIL_AT(reader, phrase, ...)                                                               \
    report_fail((reader)->pool->report, place_of(reader, phrase), __VA_ARGS__)

bool phrase_is(const Reader *reader, const Phrase *phrase, const char *text);
bool phrase_calls(const Reader *reader, const Phrase *phrase, const char *callee);
bool phrases_match(const Reader *reader, const Phrase *a, const Phrase *b);
// Its text without log prefixes, in the graph's pool.
const char *phrase_text(Reader *reader, const Phrase *phrase);

// NULL if the text has not yet mentioned it.
PythonVariable *variable_find(const Reader *reader, Extent name);
// Where the search for it starts, for __builtin_prefetch.
const void *variable_first_slot(const Reader *reader, Extent name);
// These two make the variable if it is new.
PythonVariable *variable_named(Reader *reader, const char *name, size_t size);
PythonVariable *variable_of(Reader *reader, const Phrase *name);
// The same for a target, whose annotation it takes.
PythonVariable *variable_declare(Reader *reader, const Phrase *name);
void variable_set(Reader *reader, PythonVariable *variable, Value value);

// Fails if the value is past the limits on nesting and items.
void check_value(Reader *reader, const Phrase *place, Value value);
// Appends a node, which takes `name` if that is not NULL.
NodeId add_node(Reader *reader, const Phrase *place, Call call, PythonVariable *name);
// The same for a call that the graph has, and that is all the value of a statement. The caller has
// seen to the limits.
NodeId add_node_like(Reader *reader, const Phrase *statement, const Call *call,
                     const NodeId *inputs, PythonVariable *name);
Detail *detail_of(Reader *reader, NodeId node);
// Adds to one of the layout's sets, which table_named searches.
void remember_name(Reader *reader, Table *set, const char *name);

// ---- read_comments.c ----

// Keeps a comment for the next node, or follows it if it is a directive.
void read_comment(Reader *reader, Span comment);
void read_comments(Reader *reader, const Phrase *comments);
// The waiting comment, which from now on is `node`'s. NULL if there is none.
const char *take_comment(Reader *reader, NodeId node);
// The first of the line's comments between two offsets, or NULL.
const char *take_remark(Reader *reader, uint32_t from, uint32_t to);
// Sets the flags that directives named, once all nodes exist.
void apply_directives(Reader *reader);

// ---- read_names.c: what is not a variable ----

// Writes the dotted name that the phrase spells. False if it is none, or starts with a value.
bool read_path(Reader *reader, const Phrase *phrase, Text *path);
// The constant or the attribute that a path stands for.
Value path_value(Reader *reader, const Phrase *phrase, const char *path);
// Sets the form and target of a call, whose arguments are already read, from its callee's path.
void path_callee(Reader *reader, const Phrase *phrase, const char *path, Call *call);

// ---- read_expression.c ----

// What an expression is to the one around it.
typedef enum ExpressionRole {
    ROLE_VALUE,    // all of a statement's value
    ROLE_OPERAND,  // a part that keeps its exact Python type
    ROLE_ARGUMENT, // within a call's argument, where a torch.Size is as good as a tuple
} ExpressionRole;

Value read_expression(Reader *reader, const Phrase *phrase, ExpressionRole role);
// Appends the value of an item, or those of a starred one.
void evaluate_item(Reader *reader, const Phrase *item, ExpressionRole role, ValueVec *values);
// The value of something whose method or item may change it.
Value evaluate_receiver(Reader *reader, const Phrase *phrase);
Value evaluate_string(Reader *reader, const Phrase *string);
// Adds the node for an expression, with the statement's name if it is the named one.
Value add_call(Reader *reader, const Phrase *phrase, Call call);

static inline Call function_call(const char *target, const Value *arguments, uint32_t count) {
    return (Call){.form = FORM_FUNCTION, .target = target, .arguments = arguments, .count = count};
}

// ---- read_memo.c ----

// Reads the line that has been started, and the comments above it, if an earlier line shows what it
// does. If not, it changes nothing but the memo.
bool read_known_line(Reader *reader, const Phrase *comments);
// Learns from the line that has just been parsed and run.
void remember_line(Reader *reader);

// ---- read_function.c ----

// Reads from the `def` to the `return`.
void read_function(Reader *reader);

#endif
