#include "check/explain/dot.h"

#include "check/common/quote.h"
#include "check/explain/explainer.h"

#define DOT_BLUE "style=\"filled,rounded\", fillcolor=\"#dbeafe\", color=\"#1d4ed8\""
#define DOT_GREEN "style=\"filled,rounded\", fillcolor=\"#dcfce7\", color=\"#15803d\""
#define DOT_RED "style=\"filled,rounded\", fillcolor=\"#fee2e2\", color=\"#b91c1c\", penwidth=2"
#define DOT_GREY "style=rounded, color=\"#9ca3af\", fontcolor=\"#4b5563\""

// Opens a digraph, and sets its fonts.
static void dot_begin(Text *out, const char *name) {
    text_format(out,
                "digraph %s {\n"
                "  graph [fontname=Helvetica, fontsize=12, labeljust=l, ranksep=0.35];\n"
                "  node [shape=box, fontname=Helvetica, fontsize=10];\n"
                "  edge [fontname=Helvetica, fontsize=9, arrowsize=0.7];\n",
                name);
}

// A quoted string that shows `text` as it is, in lines of at most about `width` characters.
static void dot_string(Text *out, const char *text, uint32_t width) {
    const char *end = text + strlen(text);
    bool has_lines = false;
    text_char(out, '"');
    for (size_t column = 0, size = 0; text < end; text += size ? size : 1, column++) {
        size = utf8_length(text, (size_t)(end - text));
        if (*text == '\n' || (*text == ' ' && column + strcspn(text + 1, " \n") >= width)) {
            text_put(out, "\\l");
            has_lines = true;
            column = 0;
        } else if (*text == '"' || *text == '\\') {
            text_format(out, "\\%c", *text);
        } else if (*text == '&') {
            text_put(out, "&amp;");
        } else if (!size || (unsigned char)*text < ' ') {
            text_char(out, '?');
        } else {
            text_append(out, text, size);
        }
    }
    text_put(out, has_lines ? "\\l\"" : "\"");
}

// ---- The automaton ----
//
// An item is a box, with `_` for each argument that it leaves open and a number for each that other
// items must match. Arrows lead from those items up to it, and from it to the rules that are
// anchored there.

enum { ITEM_WIDTH = 40 };

typedef struct AutomatonDrawing {
    Text *out;
    Pool *pool;
    bool *drawn; // by item
    Table edges;
} AutomatonDrawing;

static void draw_item(AutomatonDrawing *drawing, const Pattern *call);

// Draws an arrow to `target` from each item that the pattern can be. Gives the text for the rest.
static const char *draw_operand(AutomatonDrawing *drawing, const Pattern *pattern,
                                const char *target, const char *mark) {
    Pool *pool = drawing->pool;
    if (!pattern->shape && !pattern->depth)
        return "_";
    if (pattern->inner)
        return draw_operand(drawing, pattern->inner, target, mark);
    if (pattern->kind == PATTERN_CONSTANT)
        return quote_value(pool, NULL, pattern->constant);
    if (pattern->kind == PATTERN_CALL) {
        const char *edge =
            pool_format(pool, "  i%u -> %s [label=\" %s\"];\n", pattern->call->item, target, mark);
        uint32_t before = drawing->edges.count;
        table_intern(pool, &drawing->edges, edge, strlen(edge));
        if (drawing->edges.count > before)
            text_put(drawing->out, edge);
        draw_item(drawing, pattern);
        return mark;
    }
    Text text = {.pool = pool};
    for (uint32_t i = 0; i < pattern->count; i++) {
        const char *part = draw_operand(drawing, pattern->children[i], target, mark);
        if (pattern->kind == PATTERN_LIST || !i || !same_text(part, text_string(&text)))
            text_format(&text, "%s%s",
                        !i                              ? ""
                        : pattern->kind == PATTERN_LIST ? ", "
                                                        : " | ",
                        part);
    }
    return pattern->kind == PATTERN_LIST ? pool_format(pool, "[%s]", text_string(&text))
                                         : text_string(&text);
}

// "alpha=", for an argument that does not stand in its own place.
static const char *keyword_of(Pool *pool, const Pattern *call, uint32_t index) {
    const Variant *variant = call->call->variants;
    const Signature *signature = &variant->op->signature;
    bool is_in_place =
        index < signature->positional && variant->operands[index] == call->children[index];
    for (uint32_t i = 0; !is_in_place && i < signature->count; i++)
        if (variant->operands[i] == call->children[index])
            return pool_format(pool, "%s=", signature->parameters[i].name);
    return "";
}

static void draw_item(AutomatonDrawing *drawing, const Pattern *call) {
    uint32_t item = call->call->item;
    if (drawing->drawn[item])
        return;
    drawing->drawn[item] = true;
    Pool *pool = drawing->pool;
    const char *name = pool_format(pool, "i%u", item);
    Text label = {.pool = pool};
    text_format(&label, "%s(", quote_ops(pool, call));
    for (uint32_t i = 0; i < call->count; i++)
        text_format(
            &label, "%s%s%s", i ? ", " : "", keyword_of(pool, call, i),
            draw_operand(drawing, call->children[i], name, pool_format(pool, "#%u", i + 1)));
    text_put(&label, !call->call->open ? ")" : call->count ? ", ...)" : "...)");
    text_format(drawing->out, "  %s [" DOT_BLUE ", label=", name);
    dot_string(drawing->out, text_string(&label), ITEM_WIDTH);
    text_put(drawing->out, "];\n");
}

static void draw_rule(AutomatonDrawing *drawing, const Rule *rule) {
    Pool *pool = drawing->pool;
    const char *name = pool_format(pool, "r%u", rule->index);
    bool is_everywhere = rule->stages == (1U << STAGE_COUNT) - 1;
    text_format(drawing->out, "  %s [" DOT_GREEN ", peripheries=2, label=", name);
    dot_string(drawing->out,
               is_everywhere ? rule->name
                             : pool_format(pool, "%s\nin %s", rule->name,
                                           quote_words(pool, rule->stages, stage_names, ", ")),
               ITEM_WIDTH);
    text_put(drawing->out, "];\n");
    for (uint32_t i = 0; i < rule->root_count; i++)
        draw_operand(drawing, rule->roots[i].pattern, name, i == rule->anchor ? "" : "other root");
}

void draw_automaton(Text *out, const RuleSet *set) {
    const Program *program = &set->program;
    AutomatonDrawing drawing = {
        out, out->pool, POOL_ARRAY(out->pool, bool, program->items.count), {0}};
    dot_begin(out, "automaton");
    text_put(out, "  rankdir=BT;\n");
    for (uint32_t i = 0; i < program->rules.count; i++)
        draw_rule(&drawing, program->rules.items[i]);
    text_put(out, "}\n");
}

// ---- A match or a miss: its nodes, their neighbours, and the node to blame ----

enum { MAX_DRAWN = 60, USERS_DRAWN = 3, NODE_WIDTH = 48, TITLE_WIDTH = 72 };

typedef struct MatchDrawing {
    Explainer *explainer;
    const Graph *graph;
    uint32_t number;
    IdVec nodes;
    Text out;
} MatchDrawing;

static bool is_drawn(const MatchDrawing *drawing, NodeId node) {
    for (uint32_t i = 0; i < drawing->nodes.count; i++)
        if (drawing->nodes.items[i] == node)
            return true;
    return false;
}

// A node keeps the first style that it is given.
static void draw_node(MatchDrawing *drawing, NodeId node, const char *style) {
    if (!node || !graph_has(drawing->graph, node, NODE_LIVE) || is_drawn(drawing, node) ||
        drawing->nodes.count == MAX_DRAWN)
        return;
    Pool *pool = drawing->out.pool;
    VEC_PUSH(pool, drawing->nodes, node);
    Location location = locate(drawing->explainer, node);
    const Type *type = analysis_type(drawing->explainer->plan->analysis, node);
    Text label = {.pool = pool};
    if (location.line)
        text_format(&label, "%u: ", location.line);
    for (const char *at = location.text; *at;) {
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

static void draw_inputs(MatchDrawing *drawing, NodeId node) {
    for (uint32_t i = 0; i < graph_input_count(drawing->graph, node); i++)
        draw_node(drawing, graph_input(drawing->graph, node, i), DOT_GREY);
}

static void draw_users(MatchDrawing *drawing, NodeId node) {
    uint32_t most = drawing->nodes.count + USERS_DRAWN;
    FOR_EACH_USE (drawing->graph, node, use)
        if (drawing->nodes.count < most)
            draw_node(drawing, graph_user(drawing->graph, use), DOT_GREY);
}

static void draw_edge(MatchDrawing *drawing, NodeId from, NodeId to, const char *style) {
    if (is_drawn(drawing, from) && is_drawn(drawing, to))
        text_format(&drawing->out, "    n%u_%u -> n%u_%u%s;\n", drawing->number, from,
                    drawing->number, to, style);
}

// Whether the node that such a refusal blames matters for where it stands among those of the match.
static bool is_about_order(Refusal refusal) {
    return refusal == REFUSAL_MUTATION || refusal == REFUSAL_ALIAS || refusal == REFUSAL_EFFECT ||
           refusal == REFUSAL_AUTOGRAD || refusal == REFUSAL_BUDGET;
}

// Shows that a write or an effect lies between two nodes of the match.
static void draw_order(MatchDrawing *drawing, const IdVec *nodes, NodeId blame) {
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

const char *draw_match(Explainer *explainer, const IdVec *nodes, const Obstacles *obstacles) {
    const Graph *graph = explainer->plan->graph;
    MatchDrawing drawing = {explainer, graph, ++explainer->explanation->pictures,
                            .out = {.pool = explainer->explanation->pool}};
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
    if (is_drawn(&drawing, blame) && obstacles && is_about_order(obstacles->verdict.refusal))
        draw_order(&drawing, nodes, blame);
    return text_string(&drawing.out);
}

static void write_cluster(Text *out, Pool *pool, const RuleReport *rule_report,
                          const Finding *finding) {
    if (!finding->picture)
        return;
    Text title = {.pool = pool};
    text_format(&title, "%s %s at %u place%s", rule_report->rule->name,
                finding == &rule_report->fired ? "fired" : "missed", finding->places.count,
                finding->places.count == 1 ? "" : "s");
    for (uint32_t i = 0; i < finding->reasons.count; i++)
        text_format(&title, "\n%s", finding->reasons.items[i].message);
    text_format(out, "  subgraph cluster_%zu {\n    color=\"#d1d5db\";\n    label=", out->size);
    dot_string(out, text_string(&title), TITLE_WIDTH);
    text_format(out, ";\n%s  }\n", finding->picture);
}

void explanation_write_dot(Text *out, const Explanation *explanation) {
    dot_begin(out, "explanation");
    for (uint32_t i = 0; i < explanation->rule_reports.count; i++) {
        const RuleReport *rule_report = explanation->rule_reports.items[i];
        write_cluster(out, explanation->pool, rule_report, &rule_report->fired);
        for (uint32_t j = 0; j < rule_report->misses.count; j++)
            write_cluster(out, explanation->pool, rule_report, rule_report->misses.items[j]);
    }
    text_put(out, "}\n");
}
