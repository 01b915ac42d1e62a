// A match or a miss as a picture: its nodes, their neighbours, and the node to blame.
#include "check/common/quote.h"
#include "check/explain/dot.h"
#include "check/explain/survey.h"

enum { MAX_DRAWN = 60, USERS_DRAWN = 3, NODE_WIDTH = 48, TITLE_WIDTH = 72 };

typedef struct Drawing {
    Survey *survey;
    const Graph *graph;
    uint32_t number;
    IdVec nodes;
    Text out;
} Drawing;

static bool is_drawn(const Drawing *drawing, NodeId node) {
    for (uint32_t i = 0; i < drawing->nodes.count; i++)
        if (drawing->nodes.items[i] == node)
            return true;
    return false;
}

// A node keeps the first style that it is given.
static void draw_node(Drawing *drawing, NodeId node, const char *style) {
    if (!node || !graph_has(drawing->graph, node, NODE_LIVE) || is_drawn(drawing, node) ||
        drawing->nodes.count == MAX_DRAWN)
        return;
    Pool *pool = drawing->out.pool;
    VEC_PUSH(pool, drawing->nodes, node);
    Spot spot = spot_of(drawing->survey, node);
    const Type *type = analysis_type(drawing->survey->plan->analysis, node);
    Text label = {.pool = pool};
    if (spot.line)
        text_format(&label, "%u: ", spot.line);
    for (const char *at = spot.text; *at;) {
        size_t prefix = starts_with(at, "torch.ops.") ? strlen("torch.ops.") : 0;
        text_append(&label, at, !prefix);
        at += prefix ? prefix : 1;
    }
    if (type->kind == TYPE_TENSOR)
        text_format(&label, "\n%s", quote_type(pool, type, false));
    text_format(&drawing->out, "    n%u_%u [%s, label=", drawing->number, node, style);
    dot_string(&drawing->out, text_string(&label), NODE_WIDTH);
    text_put(&drawing->out, "];\n");
}

static void draw_inputs(Drawing *drawing, NodeId node) {
    for (uint32_t i = 0; i < graph_input_count(drawing->graph, node); i++)
        draw_node(drawing, graph_input(drawing->graph, node, i), DOT_GREY);
}

static void draw_users(Drawing *drawing, NodeId node) {
    uint32_t most = drawing->nodes.count + USERS_DRAWN;
    FOR_EACH_USE (drawing->graph, node, use)
        if (drawing->nodes.count < most)
            draw_node(drawing, graph_user(drawing->graph, use), DOT_GREY);
}

static void draw_edge(Drawing *drawing, NodeId from, NodeId to, const char *style) {
    if (is_drawn(drawing, from) && is_drawn(drawing, to))
        text_format(&drawing->out, "    n%u_%u -> n%u_%u%s;\n", drawing->number, from,
                    drawing->number, to, style);
}

// Shows that a write or an effect lies between two nodes of the match.
static void draw_order(Drawing *drawing, const IdVec *nodes, NodeId blame) {
    static const char style[] = " [style=dashed, color=\"#b91c1c\", fontcolor=\"#b91c1c\", "
                                "label=\" then\"]";
    const Graph *graph = drawing->graph;
    NodeId before = 0;
    NodeId after = 0;
    for (uint32_t i = 0; i < nodes->count; i++) {
        NodeId node = nodes->items[i];
        if (graph_before(graph, node, blame) && graph_before(graph, before, node))
            before = node;
        if (graph_before(graph, blame, node) && (!after || graph_before(graph, node, after)))
            after = node;
    }
    draw_edge(drawing, before, blame, style);
    draw_edge(drawing, blame, after, style);
}

const char *draw_match(Survey *survey, const IdVec *nodes, const Obstacles *obstacles) {
    const Graph *graph = survey->plan->graph;
    Drawing drawing = {survey, graph, ++survey->explanation->pictures,
                       .out = {.pool = survey->explanation->pool}};
    NodeId blame = obstacles ? obstacles->verdict.blame : 0;
    draw_node(&drawing, blame, DOT_RED);
    for (const Difference *at = obstacles ? obstacles->differences : NULL; at; at = at->earlier)
        draw_node(&drawing, difference_node(at), DOT_RED);
    for (uint32_t i = 0; i < nodes->count; i++)
        draw_node(&drawing, nodes->items[i], obstacles ? DOT_BLUE : DOT_GREEN);
    for (uint32_t i = 0, count = drawing.nodes.count; i < count; i++) {
        if (drawing.nodes.items[i] != graph_last(graph))
            draw_inputs(&drawing, drawing.nodes.items[i]);
        draw_users(&drawing, drawing.nodes.items[i]);
    }
    for (uint32_t i = 0; i < drawing.nodes.count; i++)
        for (uint32_t j = 0; j < graph_input_count(graph, drawing.nodes.items[i]); j++)
            draw_edge(&drawing, graph_input(graph, drawing.nodes.items[i], j),
                      drawing.nodes.items[i], "");
    if (is_drawn(&drawing, blame) && obstacles && obstacles->verdict.refusal > REFUSAL_CYCLE)
        draw_order(&drawing, nodes, blame);
    return text_string(&drawing.out);
}

static void write_cluster(Text *out, Pool *pool, const Account *account, const Finding *finding) {
    if (!finding->picture)
        return;
    Text title = {.pool = pool};
    text_format(&title, "%s %s at %u place%s", account->rule->name,
                finding == &account->fired ? "fired" : "missed", finding->places.count,
                finding->places.count == 1 ? "" : "s");
    for (uint32_t i = 0; i < finding->reasons.count; i++)
        text_format(&title, "\n%s", finding->reasons.items[i].message);
    text_format(out, "  subgraph cluster_%zu {\n    color=\"#d1d5db\";\n    label=", out->size);
    dot_string(out, text_string(&title), TITLE_WIDTH);
    text_format(out, ";\n%s  }\n", finding->picture);
}

void explanation_write_dot(Text *out, const Explanation *explanation) {
    dot_begin(out, "explanation");
    for (uint32_t i = 0; i < explanation->accounts.count; i++) {
        const Account *account = explanation->accounts.items[i];
        write_cluster(out, explanation->pool, account, &account->fired);
        for (uint32_t j = 0; j < account->misses.count; j++)
            write_cluster(out, explanation->pool, account, account->misses.items[j]);
    }
    text_put(out, "}\n");
}
