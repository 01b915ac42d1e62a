// Reads a line without parsing it, if an earlier one had the same call.
//
// A value's shape is its text with a hole for each variable that holds a node. These have one:
//
//     a: "f32[8]" = torch.ops.aten.add.Tensor(x, y, alpha = 2);  x = None
//     b: "i64[2, 4]" = torch.ops.aten.add.Tensor(a, a, alpha = 2)
//
// The first is parsed and run as any line is. If that makes one node, whose inputs are what filled
// the holes, the memo maps the shape to the node's Call. The second then needs only an outline.
//
// So nothing here knows what a value means, and a value with a fault never gets into the memo. A
// shape means the same each time, because the words that stay in it are not the function's
// variables. A line that mentions a freed variable, or one that holds a constant, has no shape.
#include "graph/text/reader.h"

enum { HOLE = '\n' }; // no line has one

typedef struct KnownShape {
    const char *text;
    size_t size;
    const Call *call;
    uint64_t items; // what it takes from the quota
} KnownShape;

static bool has_text(const void *entry, const void *key) {
    const KnownShape *known = entry;
    const Text *shape = key;
    return known->size == shape->size && memcmp(known->text, shape->data, shape->size) == 0;
}

// Sets the memo's shape and inputs. False if the value has no shape.
static bool find_shape(Reader *reader, const Outline *outline) {
    LineMemo *memo = &reader->memo;
    const char *text = reader->source->text;
    uint32_t copied = outline->value.start;
    memo->shape.size = 0;
    memo->input_count = 0;
    for (uint32_t i = 0; i < outline->mentions.count; i++) {
        Extent mention = outline->mentions.items[i];
        const PythonVariable *variable = variable_find(reader, mention);
        if (!variable || variable->state == VARIABLE_UNSET || variable->state == VARIABLE_GLOBAL)
            continue;
        if (variable->state == VARIABLE_FREED || variable->value.kind != VALUE_NODE)
            return false;
        text_append(&memo->shape, text + copied, mention.start - copied);
        text_char(&memo->shape, HOLE);
        copied = mention.end;
        memo->inputs[memo->input_count++] = variable->value.node;
    }
    text_append(&memo->shape, text + copied, outline->value.end - copied);
    return true;
}

static Phrase phrase_at(PhraseKind kind, Extent extent) {
    return (Phrase){.kind = kind, .start = extent.start, .end = extent.end};
}

static bool is_target(const Reader *reader, const Outline *outline, Extent name) {
    Phrase target = phrase_at(PHRASE_NAME, outline->target);
    Phrase other = phrase_at(PHRASE_NAME, name);
    return phrases_match(reader, &target, &other);
}

// The variables that the line frees, with NULL for a target that is new. False if one of them holds
// nothing: `;  x = None` may then be an assignment.
static bool find_freed(const Reader *reader, const Outline *outline, PythonVariable **freed) {
    for (uint32_t i = 0; i < outline->freed.count; i++) {
        Extent name = outline->freed.items[i];
        freed[i] = variable_find(reader, name);
        bool is_set = freed[i] && freed[i]->state == VARIABLE_SET;
        if (!is_set && !is_target(reader, outline, name))
            return false;
    }
    return true;
}

// The parser's path reports a limit that is passed.
static bool fits_quota(const Quota *quota, const KnownShape *known) {
    return quota->nodes_used < MAX_READ_NODES && known->items <= quota->items_left;
}

// Returns the target.
static PythonVariable *assign_known(Reader *reader, const Outline *outline,
                                    const KnownShape *known) {
    Phrase annotation = phrase_at(PHRASE_STRING, outline->annotation);
    Phrase name = phrase_at(PHRASE_NAME, outline->target);
    name.annotation = annotation.end ? &annotation : NULL;
    Phrase statement = phrase_at(PHRASE_ASSIGN, (Extent){name.start, outline->value.end});

    PythonVariable *target = variable_declare(reader, &name);
    reader->quota->items_left -= known->items;
    NodeId node = add_node_like(reader, &statement, known->call, reader->memo.inputs, target);
    variable_set(reader, target, value_node(node));
    return target;
}

bool read_known_line(Reader *reader, const Phrase *comments) {
    LineMemo *memo = &reader->memo;
    Outline outline;
    memo->is_pending = false;
    if (!outline_graph_line(&reader->parser, &outline))
        return false;
    __builtin_prefetch(variable_first_slot(reader, outline.target)); // a new name's is in no cache
    if (!find_shape(reader, &outline))
        return false;
    uint64_t hash = hash_bytes(memo->shape.data, memo->shape.size);
    const KnownShape *known = table_find(&memo->shapes, hash, has_text, &memo->shape);
    if (!known) {
        memo->is_pending = true;
        memo->value = outline.value;
        memo->items_left = reader->quota->items_left;
        return false;
    }
    PythonVariable *freed[MAX_OUTLINE_WORDS];
    if (!fits_quota(reader->quota, known) || !find_freed(reader, &outline, freed))
        return false;

    read_comments(reader, comments);
    PythonVariable *target = assign_known(reader, &outline, known);
    for (uint32_t i = 0; i < outline.freed.count; i++) {
        (freed[i] ? freed[i] : target)->state = VARIABLE_FREED;
        reader->frees_values = true;
    }
    reader->parser.at = outline.end;
    return true;
}

// Whether the parser found what the outline did, and running it made the node that the shape shows.
static bool bears_out_shape(const Reader *reader) {
    const LineMemo *memo = &reader->memo;
    const Graph *graph = reader->graph;
    const Phrase *value = reader->line.statements->last;
    NodeId node = reader->first_of_line;
    if (value->start != memo->value.start || value->end != memo->value.end)
        return false; // `a = b = f(x)`
    if (graph->nodes.count != node + 1 || !graph_node_text(graph, node).name)
        return false; // `a = f(g(x))`, `a = [f(x)]`
    if (graph_input_count(graph, node) != memo->input_count)
        return false; // `a = f(b'x')`, where `b` is also a variable
    for (uint32_t i = 0; i < memo->input_count; i++)
        if (graph_input(graph, node, i) != memo->inputs[i])
            return false;
    return true;
}

void remember_line(Reader *reader) {
    const LineMemo *memo = &reader->memo;
    if (!memo->is_pending || !bears_out_shape(reader))
        return;
    KnownShape known = {.text = pool_copy(reader->pool, memo->shape.data, memo->shape.size),
                        .size = memo->shape.size,
                        .call = graph_call(reader->graph, reader->first_of_line),
                        .items = memo->items_left - reader->quota->items_left};
    table_add(reader->pool, &reader->memo.shapes, hash_bytes(known.text, known.size),
              pool_copy(reader->pool, &known, sizeof known));
}
