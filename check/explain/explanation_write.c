// An explanation as text and as JSON.
#include "base/json.h"
#include "check/common/quote.h"
#include "check/explain/explanation.h"

enum { PLACES_SHOWN = 6, EXCERPT_REACH = 80 };

static const char *plural(uint32_t count) {
    return count == 1 ? "" : "s";
}

const char *note_on(const Explanation *explanation, const RuleReport *rule_report) {
    Pool *pool = explanation->pool;
    const Rule *rule = rule_report->rule;
    if (!rule->stages)
        return "it is disabled";
    if (!runs_in(rule, explanation->stage))
        return pool_format(pool, "it runs in %s, and this stage is %s",
                           quote_words(pool, rule->stages, stage_names, " and "),
                           stage_names[explanation->stage]);
    if (rule_report->fired.places.count)
        return NULL;
    const Finding *nearest = rule_report->misses.count ? rule_report->misses.items[0] : NULL;
    if (rule_report->is_no_op && !(nearest && nearest->exact))
        return pool_format(pool, "`%s` changes nothing, and PyTorch drops such ops after pre_grad",
                           quote_syntax(pool, rule->roots[0].pattern->syntax));
    // That an op is absent is beside the point where the nearest miss shows what became of it.
    if (nearest && (nearest->cause == CAUSE_FUSED || nearest->cause == CAUSE_UNFUSED ||
                    nearest->cause == CAUSE_FOLDED))
        return NULL;
    bool has_near_miss = nearest && !nearest->weak;
    const char *absent = say_absent_op(explanation, rule, !has_near_miss);
    return absent || nearest ? absent : "nothing in the graph is near its pattern";
}

static void write_location(Text *out, const char *label, const Location *location) {
    if (!location->text)
        return;
    text_format(out, "    %-7s", label);
    if (location->line)
        text_format(out, "%s:%u: ", location->file, location->line);
    else if (location->graph)
        text_format(out, "%s: ", location->graph);
    text_put(out, location->text);
    if (location->layer)
        text_format(out, "  (in %s)", location->layer->name);
    if (location->made_by)
        text_format(out, "  (made by %s)", location->made_by);
    text_char(out, '\n');
    if (location->source)
        text_format(out, "    %-7s%s\n", "model", location->source);
}

// The rule's line without its indentation, and a caret.
static void write_excerpt(Text *out, Span span) {
    Position position = span_position(span);
    const char *at = span.source->text + span.start;
    const char *start = span.source->text + position.line_start;
    while (start < at && (*start == ' ' || *start == '\t' || at - start > EXCERPT_REACH ||
                          !utf8_length(start, (size_t)(at - start))))
        start++;
    text_format(out, "    %-7s%s:%u:%u\n%13s", "rule", span.source->name, position.line,
                position.column, "");
    int indent = 13;
    for (const char *end = at + strcspn(at, "\r\n"); start < end; start++) {
        bool begins = utf8_length(start, (size_t)(end - start)) != 0;
        if (begins && start - at > EXCERPT_REACH)
            break;
        text_char(out, (char)((unsigned char)*start < ' ' ? ' ' : *start));
        indent += begins && start < at;
    }
    text_format(out, "\n%*s^\n", indent, "");
}

static void write_places(Text *out, const char *label, const Finding *finding, uint32_t from) {
    uint32_t count = finding->places.count;
    if (from >= count)
        return;
    text_format(out, "    %-7s", label);
    for (uint32_t i = from; i < count && i < from + PLACES_SHOWN; i++) {
        const Location *location = &finding->places.items[i];
        text_format(out, "%s%s", i > from ? ", " : "",
                    location->name ? location->name : "a new node");
        if (location->line)
            text_format(out, " (line %u)", location->line);
    }
    if (count > from + PLACES_SHOWN)
        text_format(out, " and %u more", count - from - PLACES_SHOWN);
    text_char(out, '\n');
}

static void write_miss(Text *out, const Finding *miss) {
    text_format(out, "  miss at %u place%s", miss->places.count, plural(miss->places.count));
    if (!miss->exact)
        text_format(out, ", where %u op%s", miss->matched,
                    miss->matched == 1 ? " matches" : "s match");
    for (uint32_t i = 0; i < miss->reasons.count; i++) {
        const Reason *reason = &miss->reasons.items[i];
        text_format(out, "%s[%s] %s\n", i ? "  and " : ": ", reason->kind, reason->message);
        if (reason->syntax->kind != SYNTAX_RULE)
            write_excerpt(out, syntax_place(reason->syntax));
        write_location(out, "graph", &reason->node);
        write_location(out, "blame", &reason->blame);
        text_format(out, "    %-7s%s\n", "hint", reason->hint);
    }
    if (miss->places.count > 1)
        write_places(out, "places", miss, 0);
}

static void write_rule_report(Text *out, const Explanation *explanation,
                              const RuleReport *rule_report) {
    uint32_t fired = rule_report->fired.places.count;
    const char *note = note_on(explanation, rule_report);
    text_format(out, "%s (%s): ", rule_report->rule->name,
                quote_line(explanation->pool, syntax_place(rule_report->rule->syntax)));
    if (fired) {
        text_format(out, "fired %u time%s\n", fired, plural(fired));
        write_location(out, "graph", rule_report->fired.places.items);
        write_places(out, "also", &rule_report->fired, 1);
    } else {
        text_format(out, "did not fire%s%s\n", note ? ": " : "", note ? note : "");
    }
    for (uint32_t i = 0; i < rule_report->misses.count; i++)
        write_miss(out, rule_report->misses.items[i]);
    if (rule_report->has_more)
        text_put(out, "  and there are more misses, none of them nearer\n");
}

void explanation_write_summary(Text *out, const Explanation *explanation) {
    RuleSummaries summaries = list_summaries(explanation->pool, explanation);
    if (!summaries.count)
        return;
    Text unfired = {.pool = explanation->pool};
    text_format(out, "\nSummary of %s:\n", stage_names[explanation->stage]);
    for (uint32_t i = 0; i < summaries.count; i++) {
        RuleSummary summary = summaries.items[i];
        if (summary.words)
            text_format(out, "  %s: %s\n", summary.rule, summary.words);
        if (!summary.has_fired)
            text_format(&unfired, "%s%s", unfired.size ? ", " : "", summary.rule);
    }
    if (unfired.size)
        text_format(out, "Never fired: %s\n", text_string(&unfired));
}

void explanation_write_text(Text *out, const Explanation *explanation) {
    bool was_long = false;
    for (uint32_t i = 0; i < explanation->rule_reports.count; i++) {
        const RuleReport *rule_report = explanation->rule_reports.items[i];
        bool is_long = rule_report->fired.places.count || rule_report->misses.count;
        if (i && (is_long || was_long))
            text_char(out, '\n');
        write_rule_report(out, explanation, rule_report);
        was_long = is_long;
    }
    if (!explanation->rule_reports.count)
        text_put(out, "there are no rules\n");
}

static void json_location(Text *out, const char *key, const Location *location) {
    if (!location->text) {
        json_text(out, key, NULL);
        return;
    }
    json_open(out, key, '{');
    json_text(out, "name", location->name);
    json_text(out, "text", location->text);
    json_text(out, "graph", location->graph);
    json_text(out, "file", location->file);
    json_int(out, "line", location->line);
    json_text(out, "source", location->source);
    json_text(out, "made_by", location->made_by);
    json_close(out, '}');
}

static void json_places(Text *out, const char *key, const Finding *finding) {
    json_open(out, key, '[');
    for (uint32_t i = 0; i < finding->places.count; i++)
        json_location(out, NULL, &finding->places.items[i]);
    json_close(out, ']');
}

static void json_miss(Text *out, const Finding *miss) {
    json_open(out, NULL, '{');
    json_int(out, "matched", miss->matched);
    json_open(out, "reasons", '[');
    for (uint32_t i = 0; i < miss->reasons.count; i++) {
        const Reason *reason = &miss->reasons.items[i];
        json_open(out, NULL, '{');
        json_text(out, "kind", reason->kind);
        json_text(out, "message", reason->message);
        json_text(out, "hint", reason->hint);
        json_place(out, syntax_place(reason->syntax));
        json_location(out, "node", &reason->node);
        json_location(out, "blame", &reason->blame);
        json_close(out, '}');
    }
    json_close(out, ']');
    json_places(out, "places", miss);
    json_close(out, '}');
}

void explanation_write_json(Text *out, const Explanation *explanation) {
    json_open(out, NULL, '{');
    json_int(out, "version", JSON_VERSION);
    json_text(out, "stage", stage_names[explanation->stage]);
    json_open(out, "rules", '[');
    for (uint32_t i = 0; i < explanation->rule_reports.count; i++) {
        const RuleReport *rule_report = explanation->rule_reports.items[i];
        json_open(out, NULL, '{');
        json_text(out, "name", rule_report->rule->name);
        json_place(out, syntax_place(rule_report->rule->syntax));
        json_text(out, "note", note_on(explanation, rule_report));
        json_places(out, "fired", &rule_report->fired);
        json_open(out, "misses", '[');
        for (uint32_t j = 0; j < rule_report->misses.count; j++)
            json_miss(out, rule_report->misses.items[j]);
        json_close(out, ']');
        json_close(out, '}');
    }
    json_close(out, ']');
    json_close(out, '}');
    text_char(out, '\n');
}
