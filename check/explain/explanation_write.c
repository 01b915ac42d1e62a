// An explanation as text and as JSON.
#include "base/json.h"
#include "check/common/quote.h"
#include "check/explain/explanation.h"

enum { PLACES_SHOWN = 6, EXCERPT_REACH = 80 };

static const char *plural(uint32_t count) {
    return count == 1 ? "" : "s";
}

// What there is to say of a rule as a whole, or NULL.
static const char *note_on(const Explanation *explanation, const Account *account) {
    Pool *pool = explanation->pool;
    const Rule *rule = account->rule;
    if (!(rule->stages & 1U << explanation->stage))
        return pool_format(pool, "it runs in %s, and this stage is %s",
                           quote_words(pool, rule->stages, stage_names, " and "),
                           stage_names[explanation->stage]);
    if (account->fired.places.count)
        return NULL;
    bool has_near_miss = account->misses.count && !account->misses.items[0]->weak;
    const char *absent = say_absent_op(explanation, rule, !has_near_miss);
    return absent || account->misses.count ? absent : "nothing in the graph is near its pattern";
}

static void write_spot(Text *out, const char *label, const Spot *spot) {
    if (!spot->text)
        return;
    text_format(out, "    %-7s", label);
    if (spot->line)
        text_format(out, "%s:%u: ", spot->file, spot->line);
    else if (spot->graph)
        text_format(out, "%s: ", spot->graph);
    text_put(out, spot->text);
    if (spot->made_by)
        text_format(out, "  (made by %s)", spot->made_by);
    text_char(out, '\n');
    if (spot->source)
        text_format(out, "    %-7s%s\n", "model", spot->source);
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
        const Spot *spot = &finding->places.items[i];
        text_format(out, "%s%s", i > from ? ", " : "", spot->name ? spot->name : "a new node");
        if (spot->line)
            text_format(out, " (line %u)", spot->line);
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
        write_spot(out, "graph", &reason->node);
        write_spot(out, "blame", &reason->blame);
        text_format(out, "    %-7s%s\n", "hint", reason->hint);
    }
    if (miss->places.count > 1)
        write_places(out, "places", miss, 0);
}

static void write_account(Text *out, const Explanation *explanation, const Account *account) {
    uint32_t fired = account->fired.places.count;
    const char *note = note_on(explanation, account);
    text_format(out, "%s (%s): ", account->rule->name,
                quote_line(explanation->pool, syntax_place(account->rule->syntax)));
    if (fired) {
        text_format(out, "fired %u time%s\n", fired, plural(fired));
        write_spot(out, "graph", account->fired.places.items);
        write_places(out, "also", &account->fired, 1);
    } else {
        text_format(out, "did not fire%s%s\n", note ? ": " : "", note ? note : "");
    }
    for (uint32_t i = 0; i < account->misses.count; i++)
        write_miss(out, account->misses.items[i]);
    if (account->has_more)
        text_put(out, "  and there are more misses, none of them nearer\n");
}

void explanation_write_text(Text *out, const Explanation *explanation) {
    bool was_long = false;
    for (uint32_t i = 0; i < explanation->accounts.count; i++) {
        const Account *account = explanation->accounts.items[i];
        bool is_long = account->fired.places.count || account->misses.count;
        if (i && (is_long || was_long))
            text_char(out, '\n');
        write_account(out, explanation, account);
        was_long = is_long;
    }
    if (!explanation->accounts.count)
        text_put(out, "there are no rules\n");
}

static void json_spot(Text *out, const char *key, const Spot *spot) {
    if (!spot->text) {
        json_string(out, key, NULL);
        return;
    }
    json_open(out, key, '{');
    json_string(out, "name", spot->name);
    json_string(out, "text", spot->text);
    json_string(out, "graph", spot->graph);
    json_string(out, "file", spot->file);
    json_integer(out, "line", spot->line);
    json_string(out, "source", spot->source);
    json_string(out, "made_by", spot->made_by);
    text_char(out, '}');
}

static void json_places(Text *out, const char *key, const Finding *finding) {
    json_open(out, key, '[');
    for (uint32_t i = 0; i < finding->places.count; i++)
        json_spot(out, NULL, &finding->places.items[i]);
    text_char(out, ']');
}

static void json_miss(Text *out, const Finding *miss) {
    json_open(out, NULL, '{');
    json_integer(out, "matched", miss->matched);
    json_open(out, "reasons", '[');
    for (uint32_t i = 0; i < miss->reasons.count; i++) {
        const Reason *reason = &miss->reasons.items[i];
        json_open(out, NULL, '{');
        json_string(out, "kind", reason->kind);
        json_string(out, "message", reason->message);
        json_string(out, "hint", reason->hint);
        json_place(out, syntax_place(reason->syntax));
        json_spot(out, "node", &reason->node);
        json_spot(out, "blame", &reason->blame);
        text_char(out, '}');
    }
    text_char(out, ']');
    json_places(out, "places", miss);
    text_char(out, '}');
}

void explanation_write_json(Text *out, const Explanation *explanation) {
    json_open(out, NULL, '{');
    json_integer(out, "version", JSON_VERSION);
    json_string(out, "stage", stage_names[explanation->stage]);
    json_open(out, "rules", '[');
    for (uint32_t i = 0; i < explanation->accounts.count; i++) {
        const Account *account = explanation->accounts.items[i];
        json_open(out, NULL, '{');
        json_string(out, "name", account->rule->name);
        json_place(out, syntax_place(account->rule->syntax));
        json_string(out, "note", note_on(explanation, account));
        json_places(out, "fired", &account->fired);
        json_open(out, "misses", '[');
        for (uint32_t j = 0; j < account->misses.count; j++)
            json_miss(out, account->misses.items[j]);
        text_put(out, "]}");
    }
    text_put(out, "]}\n");
}
