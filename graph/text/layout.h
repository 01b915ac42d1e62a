// What a graph's text says beyond its nodes. The reader records it so that the writer can repeat
// it. A graph that was not read from text has none.
#ifndef RW_GRAPH_TEXT_LAYOUT_H
#define RW_GRAPH_TEXT_LAYOUT_H

#include "base/name_table.h"
#include "graph/graph.h"

typedef VEC(const char *) Strings;

// How the function's parameters become the graph's inputs.
typedef enum InputStyle {
    INPUTS_PLAIN,
    INPUTS_BOXED,     // x = next(args_iter)
    INPUTS_FLATTENED, // x, y, = fx_pytree.tree_flatten_spec(...)
    INPUTS_SHUFFLED,  // x, y, = self._in_shuffle_graph(...), from the parameters' leaves
} InputStyle;

// Rare details of how a node was written, kept apart so that NodeText stays small. Any may be zero.
typedef struct Detail {
    const char *alias;                     // the variable that an input is renamed to
    const char *remark;                    // the comment at the end of its line
    uint32_t stars;                        // of `*args` and `**kwargs`
    bool ends_positional, starts_keywords; // a `/` follows it; a lone `*` comes before it
} Detail;

// What a node was assigned to when it was read. Passes may change its NodeText since.
typedef struct Target {
    NameId name;
    bool was_annotated;
} Target;

// A comment that says where in the model the nodes from `node` on came from.
typedef struct Attribution {
    NodeId node;
    const char *place; // "model.py:9 in forward, code: ...", or NULL if FX knew none
} Attribution;

// What the host of an earlier run answered, from a comment above the graph. See passes/replay.h.
typedef struct RecordedAnswer {
    const char *question;
    const char *answer;
} RecordedAnswer;

// The text around a graph's statements: its imports, its class, its `def`, and how FX passes inputs
// and outputs. Passes do not update it. The writer checks that each part still fits the graph, and
// falls back on the plain form where it does not.
typedef struct SourceLayout {
    Strings preamble;       // the imports and comments above it
    Table imported;         // every word of those imports, by name
    Table record;           // the RecordedAnswers among those comments, by question
    const char *class_name; // NULL for a bare function
    Strings members;        // the class's lines above `forward`, indented as within it
    const char *function;
    bool has_self;
    bool expanded;      // each parameter has a line
    const char *result; // the annotation after `->`

    // In any style but the plain one, the parameters are not the inputs. The flattened and shuffled
    // styles hold only while the inputs, and the number of outputs, are the ones that were read.
    InputStyle style;
    Strings parameters;
    IdVec inputs;
    const char *unpacking; // the call that gives the inputs
    bool unpacks_self;     // its first result is `self`
    Strings leaves;        // the variables that the shuffling graphs are given
    const char *leaves_statement;
    bool unflattens; // the outputs go through pytree.tree_unflatten
    uint32_t output_count;
    Strings output_remarks; // empty, or one for each output, which then has a line

    Table details;                 // by node
    Table mangled;                 // targets written as FX's globals: "math.sqrt" as `math_sqrt`
    VEC(Attribution) attributions; // in the order of their nodes
    NameTable names;               // of the function's variables, and the globals that it mentions
    VEC(Target) targets;           // by node, for all that were read
} SourceLayout;

// Never NULL.
const SourceLayout *layout_of(const Graph *graph);
// The recorded answer, or NULL.
const char *layout_answer(const SourceLayout *layout, const char *question);
Detail layout_detail(const Graph *graph, NodeId node);
// The one in force where the node, or the origin of a made node, was read. NULL if none was.
const Attribution *layout_attribution(const Graph *graph, NodeId node);

static inline bool layout_was_read(const Graph *graph, NodeId node) {
    return node < layout_of(graph)->targets.count;
}

// The comment that carries what Python cannot say: `# rewright: static=a,b parameter=a`.
#define DIRECTIVE "# rewright:"
#define DIRECTIVE_GLOBAL "global" // its names are modules and constants, not nodes
#define DIRECTIVE_LIFTED "lifted" // `w:layer.weight`: an input, and the attribute that it was
// `# recorded: QUESTION => ANSWER`.
#define RECORD_PREFIX "# recorded: "
#define RECORD_ARROW " => "
// After a class header, the attribute that a nested graph has when that is no identifier.
#define ATTRIBUTE_REMARK "  # attribute: "
#define NO_ATTRIBUTION "# No stacktrace found for following nodes"

typedef struct FlagName {
    const char *name;
    NodeFlag flag;
} FlagName;

enum { FLAG_NAME_COUNT = 7 };
extern const FlagName flag_names[FLAG_NAME_COUNT];

static inline bool names_tangent(const char *name) {
    return starts_with(name, "tangents_");
}

#endif
