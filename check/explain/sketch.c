#include "check/explain/sketch.h"

#include "check/explain/wording.h"
#include "graph/text/write.h"

enum { MOST_NODES = 80, MOST_NEW_NODES = 40, USERS_DRAWN = 3, ABSENT = MOST_NODES };

typedef struct Sketcher {
    Explainer *explainer;
    Graph *graph;
    Pool *pool;
    Sketch *sketch;
    bool is_unpacked; // it shows calls that write as the engine has unpacked them
    IdVec named;      // nodes that have a name only while they are worded
} Sketcher;

static Sketcher start_sketch(Explainer *explainer) {
    Pool *pool = explainer->explanation->pool;
    return (Sketcher){explainer, explainer->plan->graph, pool, .sketch = POOL_NEW(pool, Sketch)};
}

// ---- Choosing the nodes ----

// The user's own node, unless an earlier pass erased that, so that this run knows nothing of it.
static NodeId shown_node(const Sketcher *sketcher, NodeId node) {
    if (sketcher->is_unpacked || graph_has(sketcher->graph, node, MARK_NEW))
        return node;
    NodeId own = user_node(sketcher->explainer, node);
    return analysis_call_info(sketcher->explainer->plan->analysis, own) ? own : node;
}

// Or ABSENT.
static uint32_t position_of(const Sketcher *sketcher, NodeId node) {
    node = shown_node(sketcher, node);
    for (uint32_t i = 0; i < sketcher->sketch->nodes.count; i++)
        if (sketcher->sketch->nodes.items[i].id == node)
            return i;
    return ABSENT;
}

// A node keeps the first role that it is given.
static void add_node(Sketcher *sketcher, NodeId node, SketchRole role) {
    Sketch *sketch = sketcher->sketch;
    bool exists = node && (role == SKETCH_NEW || graph_has(sketcher->graph, node, NODE_LIVE));
    if (!exists || position_of(sketcher, node) != ABSENT)
        return;
    if (sketch->nodes.count == MOST_NODES) {
        sketch->is_cut |= role != SKETCH_NEIGHBOUR;
        return;
    }
    VEC_PUSH(sketcher->pool, sketch->nodes,
             (SketchNode){.id = shown_node(sketcher, node), .role = role});
}

static void add_inputs(Sketcher *sketcher, NodeId node) {
    if (node == graph_last(sketcher->graph))
        return;
    for (uint32_t i = 0; i < graph_input_count(sketcher->graph, node); i++)
        add_node(sketcher, graph_input(sketcher->graph, node, i), SKETCH_NEIGHBOUR);
}

static void add_users(Sketcher *sketcher, NodeId node) {
    uint32_t count = 0;
    FOR_EACH_USE (sketcher->graph, node, use) {
        if (++count > USERS_DRAWN)
            break;
        add_node(sketcher, graph_user(sketcher->graph, use), SKETCH_NEIGHBOUR);
    }
}

// The new nodes keep their order. So does a call that is out of the graph while it is unpacked.
static bool comes_before(const Graph *graph, const SketchNode *node, const SketchNode *other) {
    if (node->role == SKETCH_NEW || other->role == SKETCH_NEW)
        return node->role != SKETCH_NEW;
    if (!graph_has(graph, node->id, NODE_LIVE) || !graph_has(graph, other->id, NODE_LIVE))
        return node->id < other->id;
    return graph_before(graph, node->id, other->id);
}

static void sort_nodes(Sketcher *sketcher) {
    SketchNode *nodes = sketcher->sketch->nodes.items;
    for (uint32_t i = 1; i < sketcher->sketch->nodes.count; i++) {
        SketchNode node = nodes[i];
        uint32_t place = i;
        for (; place && comes_before(sketcher->graph, &node, &nodes[place - 1]); place--)
            nodes[place] = nodes[place - 1];
        nodes[place] = node;
    }
}

// ---- Wording them ----

// The graph's own pool has the name, since a failure would leave it in place.
static void lend_name(Sketcher *sketcher, NodeId node, const char *name) {
    NodeText text = graph_node_text(sketcher->graph, node);
    if (text.name)
        return;
    text.name = pool_strdup(&sketcher->graph->pool, name);
    graph_set_node_text(sketcher->graph, node, text);
    VEC_PUSH(scratch_of(sketcher->explainer), sketcher->named, node);
}

// Nodes that rules make have no names, and would be mistaken for each other.
static void lend_names(Sketcher *sketcher, bool to_new_nodes) {
    uint32_t number = 0;
    for (uint32_t i = 0; i < sketcher->sketch->nodes.count; i++) {
        const SketchNode *node = &sketcher->sketch->nodes.items[i];
        bool is_named = graph_node_text(sketcher->graph, node->id).name != NULL;
        if (is_named || (node->role == SKETCH_NEW) != to_new_nodes)
            continue;
        lend_name(sketcher, node->id,
                  pool_format(scratch_of(sketcher->explainer), "%s_%u",
                              to_new_nodes ? "new" : "made", ++number));
    }
}

static void take_names_back(Sketcher *sketcher) {
    for (uint32_t i = 0; i < sketcher->named.count; i++) {
        NodeText text = graph_node_text(sketcher->graph, sketcher->named.items[i]);
        text.name = NULL;
        graph_set_node_text(sketcher->graph, sketcher->named.items[i], text);
    }
}

static const char *without_prefixes(Pool *pool, const char *statement) {
    static const char prefix[] = "torch.ops.";
    Text text = {.pool = pool};
    for (const char *at; (at = strstr(statement, prefix)); statement = at + strlen(prefix))
        text_append(&text, statement, (size_t)(at - statement));
    text_put(&text, statement);
    return text_string(&text);
}

// Once names are lent.
static const char *name_of(const Sketcher *sketcher, NodeId node) {
    const char *name = graph_node_text(sketcher->graph, shown_node(sketcher, node)).name;
    if (name)
        return pool_strdup(sketcher->pool, name);
    return word_value(sketcher->explainer, value_node(node));
}

static const char *statement_in(const Sketcher *sketcher, NodeId node) {
    if (!sketcher->is_unpacked)
        return statement_of(sketcher->explainer, node);
    Text text = {.pool = scratch_of(sketcher->explainer)};
    graph_describe(&text, sketcher->graph, node);
    return text_string(&text);
}

// Its op, or for a value that is only read or given, its name.
static const char *label_of(const Sketcher *sketcher, const SketchNode *node) {
    const CallInfo *info = analysis_call_info(sketcher->explainer->plan->analysis, node->id);
    if (info->kind == CALL_OUTPUT)
        return "return";
    if (node->role == SKETCH_NEIGHBOUR || info->kind == CALL_INPUT || info->kind == CALL_ATTRIBUTE)
        return name_of(sketcher, node->id);
    if (info->kind == CALL_RESULT)
        return "getitem";
    if (info->kind == CALL_OP && info->bound_call_count)
        return op_dotted(sketcher->pool, info->bound_calls[0].op->ref.family->name);
    return op_dotted(sketcher->pool, graph_call(sketcher->graph, node->id)->target);
}

static void word_node(Sketcher *sketcher, SketchNode *node) {
    Explainer *explainer = sketcher->explainer;
    const Type *type = analysis_type(explainer->plan->analysis, node->id);
    node->text = without_prefixes(sketcher->pool, statement_in(sketcher, node->id));
    node->label = label_of(sketcher, node);
    node->type = type->kind == TYPE_TENSOR ? quote_type(sketcher->pool, type, false) : NULL;
    node->line = line_of(explainer, node->id);
    for (uint32_t i = 0; i < graph_input_count(sketcher->graph, node->id); i++) {
        uint32_t input = position_of(sketcher, graph_input(sketcher->graph, node->id, i));
        if (input != ABSENT && &sketcher->sketch->nodes.items[input] != node)
            VEC_PUSH(sketcher->pool, node->inputs, input);
    }
}

static void word_nodes(Sketcher *sketcher) {
    for (uint32_t i = 0; i < sketcher->sketch->nodes.count; i++)
        word_node(sketcher, &sketcher->sketch->nodes.items[i]);
}

// ---- A match or a miss ----

// Whether the node that such a refusal blames matters for where it stands among those of the match.
static bool is_about_order(Refusal refusal) {
    return refusal == REFUSAL_MUTATION || refusal == REFUSAL_ALIAS || refusal == REFUSAL_EFFECT ||
           refusal == REFUSAL_AUTOGRAD || refusal == REFUSAL_BUDGET;
}

static void add_sequence(Sketcher *sketcher, NodeId first, NodeId then) {
    if (!first || !then)
        return;
    Sequence sequence = {position_of(sketcher, first), position_of(sketcher, then)};
    if (sequence.first != ABSENT && sequence.then != ABSENT)
        VEC_PUSH(sketcher->pool, sketcher->sketch->sequences, sequence);
}

// Shows that a write or an effect lies between two nodes of the match.
static void add_order(Sketcher *sketcher, const IdVec *nodes, NodeId blame) {
    const Graph *graph = sketcher->graph;
    NodeId before = 0;
    NodeId after = 0;
    for (uint32_t i = 0; i < nodes->count; i++) {
        NodeId node = nodes->items[i];
        if (graph_before(graph, node, blame) && graph_before(graph, before, node))
            before = node;
        if (graph_before(graph, blame, node) && (!after || graph_before(graph, node, after)))
            after = node;
    }
    add_sequence(sketcher, before, blame);
    add_sequence(sketcher, blame, after);
}

const Sketch *sketch_match(Explainer *explainer, const IdVec *nodes, const Obstacles *obstacles) {
    Sketcher sketcher = start_sketch(explainer);
    NodeId blame = obstacles ? obstacles->verdict.blame : 0;
    add_node(&sketcher, blame, SKETCH_BLAMED);
    for (const Difference *at = obstacles ? obstacles->differences : NULL; at; at = at->earlier)
        add_node(&sketcher, difference_node(at), SKETCH_BLAMED);
    for (uint32_t i = 0; i < nodes->count; i++)
        add_node(&sketcher, nodes->items[i], SKETCH_MATCHED);
    for (uint32_t i = 0, count = sketcher.sketch->nodes.count; i < count; i++) {
        add_inputs(&sketcher, sketcher.sketch->nodes.items[i].id);
        add_users(&sketcher, sketcher.sketch->nodes.items[i].id);
    }
    sort_nodes(&sketcher);
    lend_names(&sketcher, false);
    word_nodes(&sketcher);
    take_names_back(&sketcher);
    if (blame && graph_has(sketcher.graph, blame, NODE_LIVE) &&
        is_about_order(obstacles->verdict.refusal))
        add_order(&sketcher, nodes, blame);
    return sketcher.sketch;
}

// ---- A rewrite ----

// Where no new node has taken a root's name, a statement such as `old = x` says what became of it.
static void add_assignment(Sketcher *sketcher, const Pair *pair) {
    const char *old = name_of(sketcher, pair->old);
    const char *new = name_of(sketcher, pair->new);
    if (same_text(old, new) || !graph_has(sketcher->graph, pair->old, NODE_LIVE))
        return;
    SketchNode node = {
        .role = SKETCH_NEW, .text = pool_format(sketcher->pool, "%s = %s", old, new), .label = old};
    if (position_of(sketcher, pair->new) != ABSENT)
        VEC_PUSH(sketcher->pool, node.inputs, position_of(sketcher, pair->new));
    VEC_PUSH(sketcher->pool, sketcher->sketch->nodes, node);
}

// A view that a call writes has no node in the user's graph, so a diff could not speak of it.
static bool has_written_view(Explainer *explainer) {
    const Plan *plan = explainer->plan;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        NodeId root = plan->pairs.items[i].old;
        if (is_temporary(explainer, root) && !node_history(explainer, root)->stands_for)
            return true;
    }
    return false;
}

// A root's new value gets its name, which its readers then show as they did.
static void pass_names_on(Sketcher *sketcher) {
    const Plan *plan = sketcher->explainer->plan;
    for (uint32_t i = 0; i < plan->pairs.count; i++) {
        const Pair *pair = &plan->pairs.items[i];
        if (graph_has(plan->graph, pair->new, MARK_NEW) && plan_erases(plan, pair->old))
            lend_name(sketcher, pair->new, name_of(sketcher, pair->old));
    }
}

const Sketch *sketch_rewrite(Explainer *explainer) {
    const Plan *plan = explainer->plan;
    Sketcher sketcher = start_sketch(explainer);
    sketcher.is_unpacked = has_written_view(explainer);
    sketcher.sketch->is_cut = plan->made.count > MOST_NEW_NODES;
    for (uint32_t i = 0; i < plan->made.count && i < MOST_NEW_NODES; i++)
        add_node(&sketcher, plan->made.items[i], SKETCH_NEW);
    for (uint32_t i = 0; i < plan->matched.count; i++) {
        NodeId node = plan->matched.items[i];
        add_node(&sketcher, node, plan_erases(plan, node) ? SKETCH_ERASED : SKETCH_MATCHED);
    }
    for (uint32_t i = 0, count = sketcher.sketch->nodes.count; i < count; i++)
        add_inputs(&sketcher, sketcher.sketch->nodes.items[i].id);
    sort_nodes(&sketcher);
    lend_names(&sketcher, false);
    pass_names_on(&sketcher);
    lend_names(&sketcher, true);
    word_nodes(&sketcher);
    for (uint32_t i = 0; i < plan->pairs.count && !sketcher.sketch->is_cut; i++)
        add_assignment(&sketcher, &plan->pairs.items[i]);
    take_names_back(&sketcher);
    return sketcher.sketch;
}
