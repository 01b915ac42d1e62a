// Both graphs are value-numbered in one table: a node's key is its overload, its arguments in the
// schema's order with each input's number, and the number of the last write before it (for an op
// with an effect, of the last effect). Nodes with the same number are partners, and the graphs
// agree if every node has one.
//
// One difference changes the numbers of all that follows it. So that a diff shows only the cause,
// a second round pairs the nodes that differ in nothing but inputs without partners.
#include "check/test/compare.h"

#include "eval/eval.h"
#include "graph/text/write.h"

enum { CONTEXT_LINES = 2 };

// One value number, and the nodes of the expected graph that have it and wait for a partner.
typedef struct ValueKey {
    const char *text;
    uint32_t number;
    IdVec waiting; // the expected graph's nodes, in order
    uint32_t taken;
} ValueKey;

// One of the two graphs, with each node's value number and its partner in the other, or 0.
typedef struct GraphSide {
    Analysis analysis;
    uint32_t *numbers; // by node; in the second round, 0 for one that had no partner
    NodeId *partners;
} GraphSide;

typedef struct Pairing {
    Comparison *comparison;
    GraphSide expected, actual;
    Table keys;
    bool loose; // the second round
} Pairing;

// Where a walk over one graph has got to.
typedef struct KeyWalk {
    const GraphSide *side;
    NodeId node, last_write, last_effect;
    uint32_t inputs;
    bool follows_difference;
    Text key;
} KeyWalk;

typedef struct DiffLine {
    char mark;
    GraphSide *side;
    NodeId node;
} DiffLine;

typedef VEC(DiffLine) DiffLines;

static void write_number(KeyWalk *walk, NodeId node) {
    walk->follows_difference |= node && !walk->side->numbers[node];
    text_format(&walk->key, "#%u", node ? walk->side->numbers[node] : UINT32_MAX);
}

static void write_operand(KeyWalk *walk, Value value) {
    if (value.kind == VALUE_HOLE) {
        write_number(walk, graph_input(walk->side->analysis.graph, walk->node, value.count));
    } else if (value_has_items(value)) {
        text_format(&walk->key, "[%d ", value_is_sequence(value) ? VALUE_LIST : value.kind);
        for (uint32_t i = 0; i < value.count; i++)
            write_operand(walk, value.items[i]);
        text_char(&walk->key, ']');
    } else {
        describe_value(&walk->key, NULL, value);
    }
    text_char(&walk->key, ',');
}

static void write_as_written(KeyWalk *walk, const Call *call) {
    text_format(&walk->key, "%d %s(", call->form, call->target ? call->target : "");
    uint32_t positional = call->count - call->keyword_count;
    for (uint32_t i = 0; i < call->count; i++) {
        text_put(&walk->key, i < positional ? "" : call->keywords[i - positional]);
        write_operand(walk, call->arguments[i]);
    }
}

static void write_key(KeyWalk *walk) {
    const Analysis *analysis = &walk->side->analysis;
    const CallInfo *info = analysis_call_info(analysis, walk->node);
    if (info->kind == CALL_INPUT) {
        text_format(&walk->key, "input %u", walk->inputs++);
        return;
    }
    if (info->kind == CALL_OP && (!info->wrapper || info->written_results)) {
        const Op *op = info->bound_calls[0].op;
        text_format(&walk->key, "%llu %s(", (unsigned long long)info->wrapper, op->name);
        for (uint32_t i = 0; i < op->signature.count + op->signature.variadic; i++)
            write_operand(walk, info->bound_calls[0].operands[i]);
    } else {
        write_as_written(walk, graph_call(analysis->graph, walk->node));
    }
    bool acts = facts_act(&info->facts);
    if (info->kind != CALL_RESULT && info->kind != CALL_ATTRIBUTE)
        write_number(walk, acts ? walk->last_effect : walk->last_write);
    if (acts)
        walk->last_effect = walk->node;
    if (facts_write(&info->facts) || (info->facts.tags & TAG_MODE))
        walk->last_write = walk->node;
}

static ValueKey *intern_key(Pairing *pairing, const char *text) {
    Pool *pool = pairing->comparison->pool;
    ValueKey *key = table_named(&pairing->keys, text);
    if (!key) {
        key = POOL_NEW(pool, ValueKey);
        *key = (ValueKey){.text = pool_strdup(pool, text), .number = pairing->keys.count + 1};
        table_add_named(pool, &pairing->keys, key);
    }
    return key;
}

static void pair_side(Pairing *pairing, GraphSide *side) {
    Pool *pool = pairing->comparison->pool;
    KeyWalk walk = {.side = side, .key = {.pool = pool}};
    FOR_EACH_NODE (side->analysis.graph, node) {
        walk.node = node;
        walk.key.size = 0;
        walk.follows_difference = false;
        write_key(&walk);
        if (pairing->loose && (side->partners[node] || !walk.follows_difference))
            continue;
        ValueKey *key = intern_key(pairing, text_string(&walk.key));
        if (!pairing->loose)
            side->numbers[node] = key->number;
        if (side == &pairing->expected) {
            VEC_PUSH(pool, key->waiting, node);
        } else if (key->taken < key->waiting.count) {
            side->partners[node] = key->waiting.items[key->taken++];
            pairing->expected.partners[side->partners[node]] = node;
        }
    }
}

// Returns how many nodes have no partner, and takes their numbers away.
static uint32_t forget_lone_nodes(GraphSide *side) {
    uint32_t count = 0;
    FOR_EACH_NODE (side->analysis.graph, node) {
        count += !side->partners[node];
        side->numbers[node] = side->partners[node] ? side->numbers[node] : 0;
    }
    return count;
}

// The types belong to different graphs, so they are compared as text. What the expected type leaves
// out may be anything.
static bool type_fits(Pool *pool, const Type *expected, const Type *actual) {
    if (!expected || expected->kind == TYPE_UNKNOWN)
        return true;
    if (expected->kind == TYPE_TUPLE) {
        bool fits = actual->kind == TYPE_TUPLE && actual->count == expected->count;
        for (uint32_t i = 0; fits && i < expected->count; i++)
            fits = type_fits(pool, expected->items[i], actual->items[i]);
        return fits;
    }
    Type shown = *actual;
    shown.strides = expected->strides && !expected->strides_assumed ? shown.strides : NULL;
    shown.strides_assumed = false;
    shown.device = expected->device ? shown.device : NULL;
    shown.offset = value_is_size(expected->offset) ? shown.offset : (Value){0};
    shown.grad = expected->grad ? shown.grad : GRAD_UNKNOWN;
    Text texts[] = {{.pool = pool}, {.pool = pool}};
    type_write(&texts[0], expected, true);
    type_write(&texts[1], &shown, true);
    return same_text(text_string(&texts[0]), text_string(&texts[1]));
}

// Separates the partners whose type is not the annotated one, and returns how many there are.
static uint32_t unpair_by_type(Pairing *pairing) {
    GraphSide *expected = &pairing->expected;
    uint32_t count = 0;
    FOR_EACH_NODE (expected->analysis.graph, node) {
        NodeId partner = expected->partners[node];
        if (!partner || !graph_node_text(expected->analysis.graph, node).annotation ||
            type_fits(pairing->comparison->pool, graph_type(expected->analysis.graph, node),
                      analysis_type(&pairing->actual.analysis, partner)))
            continue;
        expected->partners[node] = pairing->actual.partners[partner] = 0;
        count++;
    }
    return count;
}

// The actual graph's nodes in order, with the lone expected ones among them.
static DiffLines merge_lines(Pairing *pairing) {
    Pool *pool = pairing->comparison->pool;
    GraphSide *expected = &pairing->expected;
    const Graph *graph = expected->analysis.graph;
    DiffLines lines = {0};
    NodeId next = graph_node(graph, 0)->next;
    FOR_EACH_NODE (pairing->actual.analysis.graph, node) {
        NodeId partner = pairing->actual.partners[node];
        bool is_last = node == graph_last(pairing->actual.analysis.graph);
        for (; next && (is_last || !expected->partners[next] ||
                        (partner && !graph_before(graph, partner, next)));
             next = graph_node(graph, next)->next) {
            if (!expected->partners[next])
                VEC_PUSH(pool, lines, (DiffLine){'-', expected, next});
            else if (next == partner && !is_last)
                break;
        }
        VEC_PUSH(pool, lines, (DiffLine){partner ? ' ' : '+', &pairing->actual, node});
        next = next && next == partner ? graph_node(graph, next)->next : next;
    }
    return lines;
}

static void write_line(Text *out, DiffLine line) {
    const Type *type = analysis_type(&line.side->analysis, line.node);
    text_format(out, "  %c ", line.mark);
    graph_describe(out, line.side->analysis.graph, line.node);
    if (line.mark != ' ' && type->kind != TYPE_UNKNOWN) {
        text_put(out, "  # ");
        type_write(out, type, false);
    }
    text_char(out, '\n');
}

static void write_diff(Pairing *pairing) {
    Text *out = &pairing->comparison->diff;
    DiffLines lines = merge_lines(pairing);
    const char *name = pairing->actual.analysis.graph->name;
    if (name)
        text_format(out, "    class %s:\n", name);
    bool skipping = false;
    for (uint32_t i = 0; i < lines.count; i++) {
        bool is_near = false;
        for (uint32_t j = i < CONTEXT_LINES ? 0 : i - CONTEXT_LINES;
             j < lines.count && j <= i + CONTEXT_LINES; j++)
            is_near |= lines.items[j].mark != ' ';
        if (is_near)
            write_line(out, lines.items[i]);
        else if (!skipping)
            text_put(out, "    ...\n");
        skipping = !is_near;
    }
}

static void start_side(GraphSide *side, const Comparison *comparison, OpTable *ops, Graph *graph) {
    Pool *pool = comparison->pool;
    analysis_init(&side->analysis, graph, ops, comparison->host, comparison->stage,
                  &graph->scratch);
    side->numbers = POOL_ARRAY(pool, uint32_t, graph->nodes.count);
    side->partners = POOL_ARRAY(pool, NodeId, graph->nodes.count);
}

static bool nodes_agree(Comparison *comparison, Graph *expected, Graph *actual) {
    OpTable ops = ops_layer(comparison->pool, &comparison->program->ops, comparison->host->declare,
                            comparison->host->user);
    Pairing pairing = {.comparison = comparison};
    start_side(&pairing.expected, comparison, &ops, expected);
    start_side(&pairing.actual, comparison, &ops, actual);
    pair_side(&pairing, &pairing.expected);
    pair_side(&pairing, &pairing.actual);
    uint32_t lone = forget_lone_nodes(&pairing.expected) + forget_lone_nodes(&pairing.actual);
    if (!lone && !unpair_by_type(&pairing))
        return true;
    pairing.loose = true;
    pair_side(&pairing, &pairing.expected);
    pair_side(&pairing, &pairing.actual);
    write_diff(&pairing);
    return false;
}

static bool has_children_of(Comparison *comparison, const Graph *graph, const Graph *other,
                            char mark) {
    bool has_all = true;
    for (uint32_t i = 0; i < other->children.count; i++) {
        const char *name = other->children.items[i]->name;
        if (!graph_child(graph, name)) {
            text_format(&comparison->diff, "  %c class %s\n", mark, name);
            has_all = false;
        }
    }
    return has_all;
}

bool graphs_agree(Comparison *comparison, Graph *expected, Graph *actual) {
    bool agree = nodes_agree(comparison, expected, actual);
    agree &= has_children_of(comparison, actual, expected, '-');
    agree &= has_children_of(comparison, expected, actual, '+');
    for (uint32_t i = 0; i < expected->children.count; i++) {
        Graph *twin = graph_child(actual, expected->children.items[i]->name);
        agree &= !twin || graphs_agree(comparison, expected->children.items[i], twin);
    }
    return agree;
}
