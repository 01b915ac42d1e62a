// The automata of a rule set as one picture. An item is a box, with `_` for each argument that it
// leaves open and a number for each that other items must match; arrows lead from those up to it,
// and from it to the rules that are anchored there.
#include "check/common/quote.h"
#include "check/explain/dot.h"

enum { ITEM_WIDTH = 40 };

typedef struct Sketch {
    Text *out;
    Pool *pool;
    bool *drawn; // by item
    Table edges;
} Sketch;

static void draw_item(Sketch *sketch, const Pattern *call);

// Draws an arrow to `target` from each item that the pattern can be. Gives the text for the rest.
static const char *draw_demand(Sketch *sketch, const Pattern *pattern, const char *target,
                               const char *mark) {
    Pool *pool = sketch->pool;
    if (!pattern->shape && !pattern->depth)
        return "_";
    if (pattern->inner)
        return draw_demand(sketch, pattern->inner, target, mark);
    if (pattern->kind == PATTERN_CONSTANT)
        return quote_value(pool, NULL, pattern->constant);
    if (pattern->kind == PATTERN_CALL) {
        const char *edge =
            pool_format(pool, "  i%u -> %s [label=\" %s\"];\n", pattern->call->item, target, mark);
        uint32_t before = sketch->edges.count;
        table_intern(pool, &sketch->edges, edge, strlen(edge));
        if (sketch->edges.count > before)
            text_put(sketch->out, edge);
        draw_item(sketch, pattern);
        return mark;
    }
    Text text = {.pool = pool};
    for (uint32_t i = 0; i < pattern->count; i++) {
        const char *part = draw_demand(sketch, pattern->children[i], target, mark);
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

static void draw_item(Sketch *sketch, const Pattern *call) {
    uint32_t item = call->call->item;
    if (sketch->drawn[item])
        return;
    sketch->drawn[item] = true;
    Pool *pool = sketch->pool;
    const char *name = pool_format(pool, "i%u", item);
    Text label = {.pool = pool};
    text_format(&label, "%s(", quote_ops(pool, call));
    for (uint32_t i = 0; i < call->count; i++)
        text_format(&label, "%s%s%s", i ? ", " : "", keyword_of(pool, call, i),
                    draw_demand(sketch, call->children[i], name, pool_format(pool, "#%u", i + 1)));
    text_put(&label, !call->call->open ? ")" : call->count ? ", ...)" : "...)");
    text_format(sketch->out, "  %s [" DOT_BLUE ", label=", name);
    dot_string(sketch->out, text_string(&label), ITEM_WIDTH);
    text_put(sketch->out, "];\n");
}

static void draw_rule(Sketch *sketch, const Rule *rule) {
    Pool *pool = sketch->pool;
    const char *name = pool_format(pool, "r%u", rule->index);
    bool is_everywhere = rule->stages == (1U << STAGE_COUNT) - 1;
    text_format(sketch->out, "  %s [" DOT_GREEN ", peripheries=2, label=", name);
    dot_string(sketch->out,
               is_everywhere ? rule->name
                             : pool_format(pool, "%s\nin %s", rule->name,
                                           quote_words(pool, rule->stages, stage_names, ", ")),
               ITEM_WIDTH);
    text_put(sketch->out, "];\n");
    for (uint32_t i = 0; i < rule->root_count; i++)
        draw_demand(sketch, rule->roots[i].pattern, name, i == rule->anchor ? "" : "other root");
}

void draw_automaton(Text *out, const RuleSet *set) {
    const Program *program = &set->program;
    Sketch sketch = {out, out->pool, POOL_ARRAY(out->pool, bool, program->items.count), {0}};
    dot_begin(out, "automaton");
    text_put(out, "  rankdir=BT;\n");
    for (uint32_t i = 0; i < program->rules.count; i++)
        draw_rule(&sketch, program->rules.items[i]);
    text_put(out, "}\n");
}
