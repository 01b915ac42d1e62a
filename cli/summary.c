#include "cli/summary.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HEADING "\nSummary of "
#define UNFIRED "Never fired: "

// Takes over `words`, which is NULL to say that the rule never fired in one graph.
static bool add_line(Summary *summary, const char *rule, size_t size, char *words) {
    SummaryLine *lines = realloc(summary->lines, (summary->count + 1) * sizeof *lines);
    char *name = lines ? strndup(rule, size) : NULL;
    if (lines)
        summary->lines = lines;
    if (!name) {
        free(words);
        return complain_of_memory();
    }
    lines[summary->count++] = (SummaryLine){name, words};
    return true;
}

static bool add_rule(Summary *summary, const char *graph, const char *stage, const char *line) {
    const char *rule = line + strspn(line, " ");
    const char *rest = rule + strcspn(rule, ":");
    int stage_size = (int)strcspn(stage, ":");
    int rest_size = (int)strcspn(rest, "\n");
    size_t size = strlen(graph) + (size_t)stage_size + (size_t)rest_size + sizeof " ()";
    char *words = malloc(size);
    if (!words)
        return complain_of_memory();
    (void)snprintf(words, size, "%s (%.*s)%.*s", graph, stage_size, stage, rest_size, rest);
    return add_line(summary, rule, (size_t)(rest - rule), words);
}

static bool add_unfired(Summary *summary, const char *names) {
    for (size_t size; (size = strcspn(names, ",\n")); names += strspn(names, ", ")) {
        if (!add_line(summary, names, size, NULL))
            return false;
        names += size;
    }
    return true;
}

bool summary_take(Summary *summary, const char *graph, const char *explanation) {
    const char *heading = NULL;
    for (const char *at = explanation; (at = strstr(at, HEADING)); at++)
        heading = at;
    printf("==> %s <==\n", graph);
    (void)fwrite(explanation, 1, heading ? (size_t)(heading - explanation) : strlen(explanation),
                 stdout);
    (void)putchar('\n');
    summary->graphs++;
    if (!heading)
        return true;
    const char *stage = heading + strlen(HEADING);
    const char *line = strchr(stage, '\n') + 1;
    for (; *line == ' '; line = strchr(line, '\n') + 1)
        if (!add_rule(summary, graph, stage, line))
            return false;
    return !*line || add_unfired(summary, line + strlen(UNFIRED));
}

// How many of the first `end` lines are of the same rule and kind as `line`.
static size_t count_like(const Summary *summary, const SummaryLine *line, size_t end) {
    size_t count = 0;
    for (const SummaryLine *other = summary->lines; other < summary->lines + end; other++)
        count += !other->words == !line->words && strcmp(other->rule, line->rule) == 0;
    return count;
}

static void print_rule(const Summary *summary, const char *rule) {
    printf("  %s\n", rule);
    for (const SummaryLine *line = summary->lines; line < summary->lines + summary->count; line++)
        if (line->words && strcmp(line->rule, rule) == 0)
            printf("    %s\n", line->words);
}

void summary_print(const Summary *summary) {
    printf("Summary of %zu graphs:\n", summary->graphs);
    for (size_t i = 0; i < summary->count; i++)
        if (summary->lines[i].words && !count_like(summary, &summary->lines[i], i))
            print_rule(summary, summary->lines[i].rule);
    size_t unfired = 0;
    for (size_t i = 0; i < summary->count; i++)
        if (!summary->lines[i].words &&
            count_like(summary, &summary->lines[i], i + 1) == summary->graphs)
            printf("%s%s", unfired++ ? ", " : UNFIRED, summary->lines[i].rule);
    if (unfired)
        (void)putchar('\n');
}

void summary_free(Summary *summary) {
    for (size_t i = 0; i < summary->count; i++) {
        free(summary->lines[i].rule);
        free(summary->lines[i].words);
    }
    free(summary->lines);
}
