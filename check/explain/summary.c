// What each rule did in a graph, in a few words. The text and the page both show these.
#include "check/explain/explanation.h"
#include "rewrite/plan/options.h"

enum { LAYERS_NAMED = 3 };

const char fate_words[FATE_COUNT][WORD_SIZE] = {"fired", "refused", "missed"};

Fate fate_of(const Finding *miss) {
    for (Refusal refusal = REFUSAL_GUARD; miss->exact && refusal < REFUSAL_COUNT; refusal++)
        if (same_text(miss->reasons.items[0].kind, refusal_names[refusal]))
            return FATE_REFUSED;
    return FATE_MISSED;
}

// A weak miss is chance, unless its layer is odd. One of the kind `once` is the rule's own result.
static bool is_counted(const Finding *miss) {
    return (miss->is_odd || !miss->weak) && !same_text(miss->reasons.items[0].kind, "once");
}

// " (not layers.7)".
static void name_layers(Text *out, const char *opening, const Layers *layers) {
    text_format(out, " (%s ", opening);
    for (uint32_t i = 0; i < layers->count && i < LAYERS_NAMED; i++)
        text_format(out, "%s%s", i ? ", " : "", layers->items[i]->name);
    if (layers->count > LAYERS_NAMED)
        text_format(out, " and %u more", layers->count - LAYERS_NAMED);
    text_char(out, ')');
}

static void write_coverage(Text *out, const Coverage *coverage) {
    uint32_t usual = coverage->usual.count;
    uint32_t odd = coverage->odd.count;
    text_format(out, ", in %u of %u layers", usual, usual + odd);
    if (!odd)
        return;
    if (coverage->odd_ones_fired)
        name_layers(out, "fewer in", &coverage->odd);
    else if (odd <= usual)
        name_layers(out, "not", &coverage->odd);
    else
        name_layers(out, "only", &coverage->usual);
}

static uint64_t source_key(const Location *location) {
    return location->source ? hash_string(location->source) : 0;
}

// For a graph that tells of no layers: the misses that have the whole pattern, or are at a line of
// the model where the rule also fired.
static uint32_t count_missed_peers(Pool *pool, const RuleReport *rule_report) {
    Table sources = {0};
    for (uint32_t i = 0; i < rule_report->fired.places.count; i++) {
        const Location *place = &rule_report->fired.places.items[i];
        if (!table_get(&sources, source_key(place)))
            table_add(pool, &sources, source_key(place), place);
    }
    uint32_t count = 0;
    for (uint32_t i = 0; i < rule_report->misses.count; i++) {
        const Finding *miss = rule_report->misses.items[i];
        for (uint32_t j = 0; is_counted(miss) && j < miss->places.count; j++)
            count += miss->exact || table_get(&sources, source_key(&miss->places.items[j]));
    }
    return count;
}

static void summarize_firings(const Explanation *explanation, RuleReport *rule_report) {
    uint32_t count = rule_report->fired.places.count;
    if (!count)
        return;
    Text text = {.pool = explanation->pool};
    text_format(&text, "fired %u", count);
    uint32_t missed = count_missed_peers(explanation->pool, rule_report);
    if (rule_report->coverage.usual.count + rule_report->coverage.odd.count > 1)
        write_coverage(&text, &rule_report->coverage);
    else if (missed)
        text_format(&text, ", at %u of %u places", count, count + missed);
    rule_report->summary[FATE_FIRED] = (SummaryPart){count, text_string(&text)};
}

// Of the near misses with that fate: those whose first reason is of that kind, or all for NULL.
static uint32_t count_places(const RuleReport *rule_report, Fate fate, const char *kind) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < rule_report->misses.count; i++) {
        const Finding *miss = rule_report->misses.items[i];
        if (!is_counted(miss) || fate_of(miss) != fate)
            continue;
        if (!kind || same_text(kind, miss->reasons.items[0].kind))
            count += miss->places.count;
    }
    return count;
}

// "refused 3 (users)", or "refused 3 (users 1, guard 2)".
static void summarize_misses(Pool *pool, RuleReport *rule_report, Fate fate) {
    uint32_t count = count_places(rule_report, fate, NULL);
    if (!count)
        return;
    Text kinds = {.pool = pool};
    for (uint32_t i = 0; i < rule_report->misses.count; i++) {
        const char *kind = rule_report->misses.items[i]->reasons.items[0].kind;
        uint32_t share = count_places(rule_report, fate, kind);
        if (!share || strstr(text_string(&kinds), kind))
            continue;
        text_format(&kinds, "%s%s", kinds.size ? ", " : "", kind);
        if (share < count)
            text_format(&kinds, " %u", share);
    }
    rule_report->summary[fate] = (SummaryPart){
        count, pool_format(pool, "%s %u (%s)", fate_words[fate], count, text_string(&kinds))};
}

void summarize(const Explanation *explanation, RuleReport *rule_report) {
    summarize_firings(explanation, rule_report);
    // A rule for another stage often matches here too, and that is no news.
    if (rule_report->rule->stages && !runs_in(rule_report->rule, explanation->stage))
        return;
    summarize_misses(explanation->pool, rule_report, FATE_REFUSED);
    summarize_misses(explanation->pool, rule_report, FATE_MISSED);
}

RuleSummaries list_summaries(Pool *pool, const Explanation *explanation) {
    RuleSummaries summaries = {0};
    for (uint32_t i = 0; i < explanation->rule_reports.count; i++) {
        const RuleReport *rule_report = explanation->rule_reports.items[i];
        Text words = {.pool = pool};
        for (Fate fate = 0; fate < FATE_COUNT; fate++)
            if (rule_report->summary[fate].count)
                text_format(&words, "%s%s", words.size ? "; " : "",
                            rule_report->summary[fate].words);
        RuleSummary summary = {.rule = pool_strdup(pool, rule_report->rule->name),
                               .words = words.size ? text_string(&words) : NULL,
                               .has_fired = rule_report->fired.places.count > 0};
        VEC_PUSH(pool, summaries, summary);
    }
    return summaries;
}
