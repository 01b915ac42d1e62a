#include "graph/polynomial.h"
#include "graph/text/layout.h"
#include "passes/cache/snapshot.h"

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
        snapshot->is_exact &= value.kind <= VALUE_HOLE;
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
    put_number(out, graph_node(graph, node)->origin);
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
