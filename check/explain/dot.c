#include "check/explain/dot.h"

#include "check/common/quote.h"
#include "check/explain/explanation.h"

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

// ---- A match or a miss ----

enum { NODE_WIDTH = 48, TITLE_WIDTH = 72 };

static const char *style_of(SketchRole role, bool fired) {
    if (role == SKETCH_BLAMED)
        return DOT_RED;
    if (role == SKETCH_NEIGHBOUR)
        return DOT_GREY;
    return fired ? DOT_GREEN : DOT_BLUE;
}

// `number` keeps its nodes apart from those of other sketches.
static void draw_sketch(Text *out, Pool *pool, const Sketch *sketch, size_t number, bool fired) {
    for (uint32_t i = 0; i < sketch->nodes.count; i++) {
        const SketchNode *node = &sketch->nodes.items[i];
        Text label = {.pool = pool};
        if (node->line)
            text_format(&label, "%u: ", node->line);
        text_put(&label, node->text);
        if (node->type)
            text_format(&label, "\n%s", node->type);
        text_format(out, "    n%zu_%u [%s, label=", number, i, style_of(node->role, fired));
        dot_string(out, text_string(&label), NODE_WIDTH);
        text_put(out, "];\n");
    }
    for (uint32_t i = 0; i < sketch->nodes.count; i++)
        for (uint32_t j = 0; j < sketch->nodes.items[i].inputs.count; j++)
            text_format(out, "    n%zu_%u -> n%zu_%u;\n", number,
                        sketch->nodes.items[i].inputs.items[j], number, i);
    for (uint32_t i = 0; i < sketch->sequences.count; i++)
        text_format(out,
                    "    n%zu_%u -> n%zu_%u [style=dashed, color=\"#b91c1c\", "
                    "fontcolor=\"#b91c1c\", label=\" then\"];\n",
                    number, sketch->sequences.items[i].first, number,
                    sketch->sequences.items[i].then);
}

static void write_cluster(Text *out, Pool *pool, const RuleReport *rule_report,
                          const Finding *finding) {
    if (!finding->picture)
        return;
    size_t number = out->size;
    bool fired = finding == &rule_report->fired;
    Text title = {.pool = pool};
    text_format(&title, "%s %s at %u place%s", rule_report->rule->name, fired ? "fired" : "missed",
                finding->places.count, finding->places.count == 1 ? "" : "s");
    for (uint32_t i = 0; i < finding->reasons.count; i++)
        text_format(&title, "\n%s", finding->reasons.items[i].message);
    text_format(out, "  subgraph cluster_%zu {\n    color=\"#d1d5db\";\n    label=", number);
    dot_string(out, text_string(&title), TITLE_WIDTH);
    text_put(out, ";\n");
    draw_sketch(out, pool, finding->picture, number, fired);
    text_put(out, "  }\n");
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
