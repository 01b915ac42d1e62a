#include "cli/summary.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/messages.h"

#define LINE_FORMAT "    %s (%s): %s\n"

// It is added if need be. NULL for a lack of memory.
static RuleTally *tally_of(Summary *summary, const char *rule) {
    for (size_t i = 0; i < summary->count; i++)
        if (strcmp(summary->tallies[i].rule, rule) == 0)
            return &summary->tallies[i];
    RuleTally *tallies = realloc(summary->tallies, (summary->count + 1) * sizeof *tallies);
    if (!tallies)
        return NULL;
    summary->tallies = tallies;
    tallies[summary->count] = (RuleTally){.rule = strdup(rule)};
    return tallies[summary->count].rule ? &tallies[summary->count++] : NULL;
}

static bool add_line(RuleTally *tally, const char *graph, const char *stage, const char *words) {
    size_t used = tally->lines ? strlen(tally->lines) : 0;
    size_t room = sizeof LINE_FORMAT + strlen(graph) + strlen(stage) + strlen(words);
    char *lines = realloc(tally->lines, used + room);
    if (!lines)
        return false;
    (void)snprintf(lines + used, room, LINE_FORMAT, graph, stage, words);
    tally->lines = lines;
    return true;
}

bool summary_add(Summary *summary, const char *graph, const Explained *explained) {
    summary->graphs++;
    for (size_t i = 0; i < explained->summary.count; i++) {
        const RuleOutcome *outcome = &explained->summary.items[i];
        RuleTally *tally = tally_of(summary, outcome->rule);
        if (!tally)
            return complain_of_memory();
        tally->has_fired |= outcome->has_fired;
        if (outcome->words && !add_line(tally, graph, explained->stage, outcome->words))
            return complain_of_memory();
    }
    return true;
}

void summary_print(const Summary *summary) {
    printf("Summary of %zu graphs:\n", summary->graphs);
    for (size_t i = 0; i < summary->count; i++)
        if (summary->tallies[i].lines)
            printf("  %s\n%s", summary->tallies[i].rule, summary->tallies[i].lines);
    size_t unfired = 0;
    for (size_t i = 0; i < summary->count; i++)
        if (!summary->tallies[i].has_fired)
            printf("%s%s", unfired++ ? ", " : "Never fired: ", summary->tallies[i].rule);
    if (unfired)
        (void)putchar('\n');
}

void summary_free(Summary *summary) {
    for (size_t i = 0; i < summary->count; i++) {
        free(summary->tallies[i].rule);
        free(summary->tallies[i].lines);
    }
    free(summary->tallies);
}
