#include "passes/cache/snapshot.h"

#include "graph/polynomial.h"
#include "graph/text/layout.h"
#include "passes/builtin/edit.h"

// ---- Writing ----

// By id: the rank of a call or type, from 1, or 0 if it has not been mentioned.
typedef struct Ranks {
    uint32_t *of;
    uint32_t count;
} Ranks;

typedef struct Snapshot {
    Text *out;
    Graph *graph;
    Ranks calls, types;
    bool is_exact;
} Snapshot;

void put_number(Text *out, uint64_t number) {
    for (; number > 0x7F; number >>= 7U)
        text_char(out, (char)(number | 0x80U));
    text_char(out, (char)number);
}

// With its NUL, so that a reader need not copy it.
static void put_text(Text *out, const char *text, size_t size) {
    put_number(out, size + 1);
    text_append(out, text, size);
    text_char(out, '\0');
}

void put_string(Text *out, const char *string) {
    if (string)
        put_text(out, string, strlen(string));
    else
        put_number(out, 0);
}

// True if this is its first mention.
static bool put_rank(Text *out, Ranks *ranks, uint32_t id) {
    bool is_new = !ranks->of[id];
    if (is_new)
        ranks->of[id] = ++ranks->count;
    put_number(out, ranks->of[id] - 1);
    return is_new;
}

static void put_value(Snapshot *snapshot, Value value);

static void put_values(Snapshot *snapshot, const Value *values, uint32_t count) {
    put_number(snapshot->out, count);
    for (uint32_t i = 0; i < count; i++)
        put_value(snapshot, values[i]);
}

static void put_size(Snapshot *snapshot, Value size) {
    Sizes *sizes = &snapshot->graph->types.sizes;
    SizeOp op = SIZE_ADD;
    Value left;
    Value right;
    bool splits = size_split(sizes, size, &op, &left, &right);
    put_number(snapshot->out, splits);
    if (!splits) {
        put_text(snapshot->out, size.size->name, size.size->length);
        return;
    }
    // Bounds that were learnt since it was made may give it a simpler form.
    snapshot->is_exact &= value_identical(size_apply(sizes, op, left, right), size);
    put_number(snapshot->out, op);
    put_value(snapshot, left);
    put_value(snapshot, right);
}

// Whether the value's kind is all that a reader needs. Holes are numbered again as a call is made.
static bool is_kind_alone(Value value) {
    return value.kind == VALUE_UNSET || value.kind == VALUE_UNKNOWN || value.kind == VALUE_NONE ||
           value.kind == VALUE_ELLIPSIS || value.kind == VALUE_HOLE;
}

static void put_value(Snapshot *snapshot, Value value) {
    Text *out = snapshot->out;
    put_number(out, value.kind);
    if (value_is_number(value))
        put_number(out, (uint64_t)value.integer);
    else if (value_has_text(value))
        put_text(out, value.text, value.count);
    else if (value_has_items(value))
        put_values(snapshot, value.items, value.count);
    else if (value.kind == VALUE_DTYPE)
        put_string(out, value.dtype->name);
    else if (value.kind == VALUE_SIZE)
        put_size(snapshot, value);
    else
        snapshot->is_exact &= is_kind_alone(value);
}

static void put_call(Snapshot *snapshot, const Call *call) {
    Text *out = snapshot->out;
    if (!put_rank(out, &snapshot->calls, call->id))
        return;
    put_number(out, call->form);
    put_number(out, call->hint);
    put_string(out, call->target);
    put_values(snapshot, call->arguments, call->count);
    put_number(out, call->keyword_count);
    for (uint32_t i = 0; i < call->keyword_count; i++)
        put_string(out, call->keywords[i]);
}

static void put_type(Snapshot *snapshot, const Type *type) {
    Text *out = snapshot->out;
    if (!put_rank(out, &snapshot->types, type->id))
        return;
    put_number(out, type->kind);
    put_number(out, type->count);
    put_string(out, type->dtype ? type->dtype->name : NULL);
    put_number(out, type->strides != NULL);
    for (uint32_t i = 0; type->kind == TYPE_TENSOR && i < type->count; i++) {
        put_value(snapshot, type->shape[i]);
        if (type->strides)
            put_value(snapshot, type->strides[i]);
    }
    for (uint32_t i = 0; type->kind == TYPE_TUPLE && i < type->count; i++)
        put_type(snapshot, type->items[i]);
    put_number(out, type->strides_assumed);
    put_number(out, type->grad);
    put_value(snapshot, type->offset);
    put_value(snapshot, type->value);
    put_string(out, type->device);
    put_string(out, type->layout);
}

static void put_bounds(Text *out, const Table *symbols) {
    put_number(out, symbols->count);
    for (uint32_t i = 0; i < symbols->capacity; i++) {
        const Size *symbol = symbols->slots[i].entry;
        if (!symbol)
            continue;
        put_text(out, symbol->name, symbol->length);
        put_number(out, (uint64_t)symbol->bounds->low);
        put_number(out, (uint64_t)symbol->bounds->high);
    }
}

static void put_node(Snapshot *snapshot, NodeId node) {
    Text *out = snapshot->out;
    const Graph *graph = snapshot->graph;
    put_call(snapshot, graph_call(graph, node));
    for (uint32_t i = 0; i < graph_input_count(graph, node); i++)
        put_number(out, graph_input(graph, node, i));
    const Type *type = graph_type(graph, node);
    put_number(out, type != NULL);
    if (type)
        put_type(snapshot, type);
    put_number(out, graph_node(graph, node)->flags);
    put_number(out, graph_made_for(graph, node));
    put_string(out, graph_node_text(graph, node).name);
    put_string(out, graph_node_text(graph, node).annotation);
    put_string(out, layout_detail(graph, node).alias);
}

bool snapshot_write(Text *out, Graph *graph) {
    Snapshot snapshot = {out,
                         graph,
                         {.of = POOL_ARRAY(out->pool, uint32_t, graph->calls.count)},
                         {.of = POOL_ARRAY(out->pool, uint32_t, graph->types.all.count)},
                         true};
    put_number(out, graph->layout != NULL);
    put_bounds(out, &graph->types.sizes.symbols);
    put_number(out, graph->nodes.count);
    for (NodeId node = 1; node < graph->nodes.count; node++)
        put_node(&snapshot, node);
    put_number(out, graph->live_count);
    FOR_EACH_NODE (graph, node)
        put_number(out, node);
    put_number(out, graph->children.count);
    for (uint32_t i = 0; i < graph->children.count; i++) {
        put_string(out, graph->children.items[i]->name);
        snapshot.is_exact &= snapshot_write(out, graph->children.items[i]);
    }
    return snapshot.is_exact;
}

// ---- Restoring ----
//
// First every graph is read into an image, and given room for it. Only then, when nothing can fail
// any more, do the images take the place of the nodes.

typedef struct NodeImage {
    CallId call;
    NodeId *inputs;
    uint32_t type, flags;
    NodeId origin;
    NodeText written;
} NodeImage;

// One graph of a snapshot, decoded but not yet in place. Its calls and types are already interned
// in `graph`, which changes no node.
typedef struct GraphImage {
    Cursor *cursor;
    Graph *graph;
    IdVec calls;             // by rank
    VEC(const Type *) types; // by rank
    bool has_text;
    uint32_t node_count, live_count;
    NodeImage *nodes;
    NodeId *order;
    uint32_t old_child_count; // the graph's children after these were made for the image
    uint32_t child_count;
    struct GraphImage *children;
} GraphImage;

static void require(const Cursor *cursor, bool holds) {
    if (!holds)
        report_fail(cursor->pool->report, NOWHERE,
                    "an entry of the cache has a valid digest, but cannot be read");
}

static const char *take_bytes(Cursor *cursor, uint64_t size) {
    require(cursor, size <= cursor->rest.size);
    cursor->rest.size -= size;
    cursor->rest.data += size;
    return cursor->rest.data - size;
}

uint64_t take_number(Cursor *cursor) {
    uint64_t number = 0;
    for (uint32_t shift = 0;; shift += 7) {
        require(cursor, shift < 64);
        uint64_t byte = (unsigned char)*take_bytes(cursor, 1);
        number |= (byte & 0x7FU) << shift;
        if (byte <= 0x7F)
            return number;
    }
}

static uint32_t take_below(Cursor *cursor, uint64_t limit) {
    uint64_t number = take_number(cursor);
    require(cursor, number < limit && number <= UINT32_MAX);
    return (uint32_t)number;
}

// A count of things that follow. Each takes at least a byte, which bounds the count.
static uint32_t take_count(Cursor *cursor) {
    return take_below(cursor, cursor->rest.size);
}

static Value take_text(Cursor *cursor, ValueKind kind) {
    uint32_t size = take_count(cursor);
    const char *text = size ? take_bytes(cursor, size) : NULL;
    require(cursor, !size || !text[size - 1]);
    return (Value){.kind = (uint8_t)kind, .count = size ? size - 1 : 0, .text = text};
}

const char *take_string(Cursor *cursor) {
    return take_text(cursor, VALUE_STRING).text;
}

static const char *take_kept_string(const GraphImage *image) {
    const char *string = take_string(image->cursor);
    return string ? pool_strdup(&image->graph->pool, string) : NULL;
}

static const Dtype *take_dtype(Cursor *cursor) {
    const char *name = take_string(cursor);
    return name ? dtype_named(name) : NULL;
}

static Value take_symbol(const GraphImage *image) {
    Value name = take_text(image->cursor, VALUE_STRING);
    return size_symbol(&image->graph->types.sizes, name.text, name.count);
}

static Value take_value(const GraphImage *image);

static Value take_items(const GraphImage *image, ValueKind kind) {
    uint32_t count = take_count(image->cursor);
    Value *items = POOL_ARRAY(image->cursor->pool, Value, count);
    for (uint32_t i = 0; i < count; i++)
        items[i] = take_value(image);
    return value_items(kind, items, count);
}

static Value take_size(const GraphImage *image) {
    if (!take_number(image->cursor))
        return take_symbol(image);
    SizeOp op = (SizeOp)take_number(image->cursor);
    Value left = take_value(image);
    return size_apply(&image->graph->types.sizes, op, left, take_value(image));
}

// A hole comes back as a node, which is how a call is made.
static Value take_value(const GraphImage *image) {
    Value value = {.kind = (uint8_t)take_below(image->cursor, VALUE_SIZE + 1)};
    if (value_is_number(value))
        value.integer = (int64_t)take_number(image->cursor);
    else if (value_has_text(value))
        value = take_text(image->cursor, value.kind);
    else if (value_has_items(value))
        value = take_items(image, value.kind);
    else if (value.kind == VALUE_DTYPE)
        value.dtype = take_dtype(image->cursor);
    else if (value.kind == VALUE_SIZE)
        value = take_size(image);
    return value.kind == VALUE_HOLE ? value_node(0) : value;
}

static CallId take_call(GraphImage *image) {
    Cursor *cursor = image->cursor;
    uint32_t rank = take_below(cursor, image->calls.count + 1);
    if (rank < image->calls.count)
        return image->calls.items[rank];
    Call call = {.form = (Form)take_below(cursor, FORM_OUTPUT + 1)};
    call.hint = (TypeKind)take_below(cursor, TYPE_NONE + 1);
    call.target = take_string(cursor);
    Value arguments = take_items(image, VALUE_LIST);
    call.arguments = arguments.items;
    call.count = arguments.count;
    call.keyword_count = take_below(cursor, call.count + 1);
    const char **keywords = POOL_ARRAY(cursor->pool, const char *, call.keyword_count);
    for (uint32_t i = 0; i < call.keyword_count; i++)
        keywords[i] = take_string(cursor);
    call.keywords = keywords;
    NodeId made = graph_make(image->graph, &call);
    CallId id = graph_node(image->graph, made)->call;
    graph_discard_from(image->graph, made);
    VEC_PUSH(cursor->pool, image->calls, id);
    return id;
}

static void take_shape(const GraphImage *image, Type *tensor, bool has_strides) {
    Value *shape = POOL_ARRAY(image->cursor->pool, Value, 2 * tensor->count);
    for (uint32_t i = 0; i < tensor->count; i++) {
        shape[i] = take_value(image);
        if (has_strides)
            shape[tensor->count + i] = take_value(image);
    }
    tensor->shape = shape;
    tensor->strides = has_strides ? shape + tensor->count : NULL;
}

static const Type *take_type(GraphImage *image) {
    Cursor *cursor = image->cursor;
    uint32_t rank = take_below(cursor, image->types.count + 1);
    if (rank < image->types.count)
        return image->types.items[rank];
    VEC_PUSH(cursor->pool, image->types, image->graph->types.unknown);
    Type type = {.kind = (TypeKind)take_below(cursor, TYPE_NONE + 1)};
    type.count = take_count(cursor);
    type.dtype = take_dtype(cursor);
    bool has_strides = take_number(cursor) != 0;
    if (type.kind == TYPE_TENSOR)
        take_shape(image, &type, has_strides);
    if (type.kind == TYPE_TUPLE) {
        const Type **items = POOL_ARRAY(cursor->pool, const Type *, type.count);
        for (uint32_t i = 0; i < type.count; i++)
            items[i] = take_type(image);
        type.items = items;
    }
    type.strides_assumed = take_number(cursor) != 0;
    type.grad = (GradNeed)take_below(cursor, GRAD_NEEDED + 1);
    type.offset = take_value(image);
    type.value = take_value(image);
    type.device = take_string(cursor);
    type.layout = take_string(cursor);
    return image->types.items[rank] = type_intern(&image->graph->types, &type);
}

static void take_bounds(const GraphImage *image) {
    for (uint32_t count = take_count(image->cursor); count; count--) {
        Value symbol = take_symbol(image);
        int64_t low = (int64_t)take_number(image->cursor);
        size_bound(symbol, low, (int64_t)take_number(image->cursor));
    }
}

// Returns the number of its inputs.
static uint32_t take_node(GraphImage *image, NodeId id) {
    Cursor *cursor = image->cursor;
    NodeImage *node = &image->nodes[id];
    node->call = take_call(image);
    uint32_t count = image->graph->calls.items[node->call]->input_count;
    node->inputs = POOL_ARRAY(cursor->pool, NodeId, count);
    for (uint32_t i = 0; i < count; i++)
        node->inputs[i] = take_below(cursor, image->node_count);
    node->type = take_number(cursor) ? take_type(image)->id : 0;
    node->flags = take_below(cursor, UINT32_MAX);
    node->origin = take_below(cursor, image->node_count);
    node->written = image->has_text ? graph_node_text(image->graph, id) : (NodeText){0};
    node->written.name = take_kept_string(image);
    node->written.annotation = take_kept_string(image);
    take_string(cursor); // its alias, which passes may read but do not change
    return count;
}

static void take_image(GraphImage *image, Cursor *cursor, Graph *graph) {
    *image = (GraphImage){cursor, graph, .old_child_count = graph->children.count};
    image->has_text = take_number(cursor) != 0;
    take_bounds(image);
    image->node_count = take_count(cursor);
    image->nodes = POOL_ARRAY(cursor->pool, NodeImage, image->node_count);
    size_t use_count = 1;
    for (NodeId node = 1; node < image->node_count; node++)
        use_count += take_node(image, node);
    image->live_count = take_count(cursor);
    image->order = POOL_ARRAY(cursor->pool, NodeId, image->live_count);
    for (uint32_t i = 0; i < image->live_count; i++)
        image->order[i] = take_below(cursor, image->node_count);
    VEC_RESERVE(&graph->pool, graph->nodes, image->node_count);
    VEC_RESERVE(&graph->pool, graph->node_texts, image->node_count);
    VEC_RESERVE(&graph->pool, graph->origins, image->node_count);
    VEC_RESERVE(&graph->pool, graph->uses, use_count);

    uint32_t count = take_count(cursor);
    image->children = POOL_ARRAY(cursor->pool, GraphImage, count);
    while (image->child_count < count) {
        const char *name = take_string(cursor);
        Graph *child = graph_child(graph, name);
        child = child ? child : graph_add_child(graph, name);
        take_image(&image->children[image->child_count++], cursor, child);
    }
}

static void abandon(const GraphImage *image) {
    Graph *graph = image->graph;
    for (uint32_t i = 0; i < image->child_count; i++)
        abandon(&image->children[i]);
    while (graph->children.count > image->old_child_count)
        graph_free(graph->children.items[--graph->children.count]);
}

static void install(const GraphImage *image);

// Puts the graph's children in the image's order, and frees the rest.
static void install_children(const GraphImage *image) {
    Graph **children = image->graph->children.items;
    for (uint32_t i = 0; i < image->child_count; i++) {
        uint32_t place = i;
        while (children[place] != image->children[i].graph)
            place++;
        children[place] = children[i];
        children[i] = image->children[i].graph;
        install(&image->children[i]);
    }
    while (image->graph->children.count > image->child_count)
        graph_free(children[--image->graph->children.count]);
}

static void install(const GraphImage *image) {
    Graph *graph = image->graph;
    edit_forget_nodes(graph);
    if (!image->has_text)
        edit_forget_text(graph);
    for (NodeId id = 1; id < image->node_count; id++) {
        const NodeImage *from = &image->nodes[id];
        Node *node = graph_node(graph, graph_make_from(graph, from->call, from->inputs));
        node->type = from->type;
        node->flags = from->flags;
        if (from->origin)
            graph_set_origin(graph, id, from->origin);
        graph_set_node_text(graph, id, from->written);
    }
    for (uint32_t i = 0; i < image->live_count; i++)
        graph_attach(graph, image->order[i], graph_last(graph));
    graph->edited = true;
    install_children(image);
}

static void take_root(void *argument) {
    GraphImage *root = argument;
    take_image(root, root->cursor, root->graph);
}

void snapshot_restore(Cursor *cursor, Graph *graph) {
    GraphImage root = {.cursor = cursor, .graph = graph};
    if (!report_guard(cursor->pool->report, take_root, &root)) {
        abandon(&root);
        report_leave(cursor->pool->report);
    }
    install(&root);
}
