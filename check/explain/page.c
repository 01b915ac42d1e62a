// An explanation as a page: page.html, and then one line with the graph's data.
//
// The page shows every such line that follows it, so a host makes one report of many graphs by
// appending them. The data is private to the page. It is JSON in which `<` is always escaped, so no
// user's text can end its element, and page.html puts it into the document only as text.
#include "base/json.h"
#include "check/explain/explanation.h"
#include "ops/shipped.h"

enum { LINES_AROUND = 4 };

static const char role_words[SKETCH_ROLE_COUNT][WORD_SIZE] = {"neighbour", "matched", "blamed",
                                                              "erased", "new"};

static void write_slice(Text *out, const char *key, const Source *source, uint32_t start,
                        uint32_t end) {
    json_key(out, key);
    text_json_string(out, source->text + start, end - start);
}

// The lines of a span, with some around them that are within `bounds`.
static void write_excerpt(Text *out, Span span, Span bounds) {
    const char *text = span.source->text;
    bool is_within =
        span.source == bounds.source && span.start >= bounds.start && span.end <= bounds.end;
    uint32_t around = is_within ? LINES_AROUND : 0;
    uint32_t start = span.start;
    for (uint32_t lines = 0; start; start--)
        if (text[start - 1] == '\n' && (lines++ == around || start <= bounds.start))
            break;
    uint32_t end = span.end;
    for (uint32_t lines = 0; end < span.source->size; end++)
        if (text[end] == '\n' && (lines++ == around || end >= bounds.end))
            break;
    json_open(out, "excerpt", '{');
    json_place(out, (Span){span.source, start, start});
    write_slice(out, "before", span.source, start, span.start);
    write_slice(out, "marked", span.source, span.start, span.end);
    write_slice(out, "after", span.source, span.end, end);
    json_close(out, '}');
}

// There is one for each rewrite, so a node is a list and has no keys.
static void write_sketch(Text *out, const Sketch *sketch) {
    if (!sketch)
        return;
    json_open(out, "sketch", '{');
    json_bool(out, "cut", sketch->is_cut);
    json_open(out, "nodes", '[');
    for (uint32_t i = 0; i < sketch->nodes.count; i++) {
        const SketchNode *node = &sketch->nodes.items[i];
        json_open(out, NULL, '[');
        json_text(out, NULL, role_words[node->role]);
        json_text(out, NULL, node->label);
        json_text(out, NULL, node->text);
        json_text(out, NULL, node->type);
        for (uint32_t j = 0; j < node->inputs.count; j++)
            json_int(out, NULL, node->inputs.items[j]);
        json_close(out, ']');
    }
    json_close(out, ']');
    json_open(out, "sequences", '[');
    for (uint32_t i = 0; i < sketch->sequences.count; i++) {
        json_open(out, NULL, '[');
        json_int(out, NULL, sketch->sequences.items[i].first);
        json_int(out, NULL, sketch->sequences.items[i].then);
        json_close(out, ']');
    }
    json_close(out, ']');
    json_close(out, '}');
}

// Writes the data of one graph. Lines of the model recur in every layer, so each is written once.
typedef struct PageWriter {
    Text *out;
    const Explanation *explanation;
    Table sources_by_text;
    VEC(const char *) sources;
} PageWriter;

typedef struct NumberedSource {
    const char *text;
    uint32_t number;
} NumberedSource;

static uint32_t source_number(PageWriter *writer, const char *text) {
    const NumberedSource *known = table_named(&writer->sources_by_text, text);
    if (known)
        return known->number;
    Pool *pool = writer->explanation->pool;
    NumberedSource source = {text, writer->sources.count};
    table_add_named(pool, &writer->sources_by_text, pool_copy(pool, &source, sizeof source));
    VEC_PUSH(pool, writer->sources, text);
    return source.number;
}

// Leaves out what is not known.
static void write_location(PageWriter *writer, const char *key, const Location *location) {
    Text *out = writer->out;
    if (!location->text)
        return;
    json_open(out, key, '{');
    if (key)
        json_text(out, "text", location->text);
    if (location->name)
        json_text(out, "name", location->name);
    if (location->made_by)
        json_text(out, "made_by", location->made_by);
    if (location->line)
        json_int(out, "line", location->line);
    if (location->source)
        json_int(out, "source", source_number(writer, location->source));
    if (location->layer)
        json_int(out, "layer", location->layer->index);
    write_sketch(out, location->rewrite);
    json_close(out, '}');
}

static void write_places(PageWriter *writer, const char *key, const Finding *finding) {
    json_open(writer->out, key, '[');
    for (uint32_t i = 0; i < finding->places.count; i++)
        write_location(writer, NULL, &finding->places.items[i]);
    json_close(writer->out, ']');
}

static void write_miss(PageWriter *writer, const Rule *rule, const Finding *miss) {
    Text *out = writer->out;
    json_open(out, NULL, '{');
    json_text(out, "fate", fate_words[fate_of(miss)]);
    json_bool(out, "odd", miss->is_odd);
    json_open(out, "reasons", '[');
    for (uint32_t i = 0; i < miss->reasons.count; i++) {
        const Reason *reason = &miss->reasons.items[i];
        Span span = reason->syntax->span;
        if (reason->syntax == rule->syntax)
            span.end = span.start;
        json_open(out, NULL, '{');
        json_text(out, "kind", reason->kind);
        json_text(out, "message", reason->message);
        json_text(out, "hint", reason->hint);
        write_excerpt(out, span, rule->syntax->span);
        write_location(writer, "node", &reason->node);
        write_location(writer, "blame", &reason->blame);
        json_close(out, '}');
    }
    json_close(out, ']');
    write_places(writer, "places", miss);
    write_sketch(out, miss->picture);
    json_close(out, '}');
}

static void write_summary(Text *out, const RuleReport *rule_report) {
    json_open(out, "summary", '[');
    for (Fate fate = 0; fate < FATE_COUNT; fate++) {
        if (!rule_report->summary[fate].count)
            continue;
        json_open(out, NULL, '{');
        json_text(out, "fate", fate_words[fate]);
        json_int(out, "count", rule_report->summary[fate].count);
        json_text(out, "words", rule_report->summary[fate].words);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_open(out, "odd", '[');
    for (uint32_t i = 0; i < rule_report->coverage.odd.count; i++)
        json_int(out, NULL, rule_report->coverage.odd.items[i]->index);
    json_close(out, ']');
}

static void write_rule(PageWriter *writer, const RuleReport *rule_report) {
    Text *out = writer->out;
    const Rule *rule = rule_report->rule;
    Span span = rule->syntax->span;
    json_open(out, NULL, '{');
    json_text(out, "name", rule->name);
    json_place(out, span);
    write_slice(out, "text", span.source, span.start, span.end);
    json_bool(out, "runs", runs_in(rule, writer->explanation->stage));
    json_text(out, "note", note_on(writer->explanation, rule_report));
    write_summary(out, rule_report);
    write_places(writer, "fired", &rule_report->fired);
    json_open(out, "misses", '[');
    for (uint32_t i = 0; i < rule_report->misses.count; i++)
        write_miss(writer, rule, rule_report->misses.items[i]);
    json_close(out, ']');
    json_bool(out, "more", rule_report->has_more);
    json_close(out, '}');
}

static void write_graph(Text *out, const Explanation *explanation, const char *title) {
    PageWriter writer = {.out = out, .explanation = explanation};
    json_open(out, NULL, '{');
    json_text(out, "title", title);
    json_text(out, "stage", stage_names[explanation->stage]);
    json_open(out, "rules", '[');
    for (uint32_t i = 0; i < explanation->rule_reports.count; i++)
        write_rule(&writer, explanation->rule_reports.items[i]);
    json_close(out, ']');
    json_open(out, "layers", '[');
    for (uint32_t i = 0; i < explanation->layers.count; i++) {
        json_open(out, NULL, '{');
        json_text(out, "name", explanation->layers.items[i]->name);
        json_text(out, "stack", explanation->layers.items[i]->stack);
        json_int(out, "number", (int64_t)explanation->layers.items[i]->number);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_open(out, "sources", '[');
    for (uint32_t i = 0; i < writer.sources.count; i++)
        json_text(out, NULL, writer.sources.items[i]);
    json_close(out, ']');
    json_close(out, '}');
}

void explanation_write_page(Text *out, const Explanation *explanation, const char *title) {
    Text data = {.pool = explanation->pool};
    write_graph(&data, explanation, title);
    text_put(out, shipped_page);
    text_put(out, "<script type=\"application/json\">");
    const char *rest = text_string(&data);
    for (const char *at; (at = strchr(rest, '<')); rest = at + 1) {
        text_append(out, rest, (size_t)(at - rest));
        text_put(out, "\\u003c");
    }
    text_put(out, rest);
    text_put(out, "</script>\n");
}
